"""The feed connectors.

Each connector is a module of this package that is named for its `kind` and defines
`create_connector(name, settings, areas, config)`, which returns a `Source`. A connector imports
only the shared library, `collector.batch`, field parsing (`fields`, `platforms`), the collector's
clock and this package.
"""

from collections.abc import Sequence
from importlib import import_module

from hubbub.config import sources
from hubbub.config.area import Area, Box
from hubbub.config.deployment import Config
from hubbub.errors import InputError
from hubbub.services.collector.batch import Source

# These have one instance per area, instead of one for all of the source's areas.
PER_AREA_KINDS = ("flickr",)  # a search accepts one bounding box


def create_connectors(
    name: str, settings: sources.Source, areas: Sequence[Area], config: Config
) -> list[tuple[Sequence[Area], Source]]:
    """Return the connector instances of source `name`, each with the `areas` that it feeds."""
    module = import_module(f"{__name__}.{settings.kind}")  # lazily: aiokafka is slow to import
    groups = [[area] for area in areas] if settings.kind in PER_AREA_KINDS else [list(areas)]
    return [(group, module.create_connector(name, settings, group, config)) for group in groups]


def require_bbox(name: str, area: Area) -> Box:
    """Return the bounding box of `area`, which source `name` requires."""
    if area.bbox is None:
        raise InputError(f"sources.{name} searches by box, so areas.{area.name} needs a bbox")
    return area.bbox
