"""Builds each geoparser once per process.

The imports are deferred because Shapely is slow to import, and most runs have no gazetteer.
"""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hubbub.gazetteer.geoparser import Geoparser


@lru_cache(64)
def get_geoparser(
    gazetteer: Path | None, is_worldwide: bool = False, area_keywords: tuple[str, ...] = ()
) -> "Geoparser | None":
    """Return the process's geoparser for these settings, or None if `gazetteer` is None."""
    if gazetteer is None:
        return None
    from hubbub.gazetteer.cache import load_gazetteer
    from hubbub.gazetteer.geoparser import Geoparser

    return Geoparser(
        load_gazetteer(gazetteer), "worldwide" if is_worldwide else "local", area_keywords
    )
