"""Selects the posts of a worldwide text feed that name a location in one of a source's areas."""

from collections.abc import Sequence

from hubbub.config.area import Area
from hubbub.errors import InputError
from hubbub.gazetteer.loading import get_geoparser


class AreaTextFilter:
    """Only filters: each area then locates the kept posts with its own geoparser."""

    def __init__(self, source_name: str, areas: Sequence[Area]) -> None:
        self._geoparsers = []
        for area in areas:
            if not (geoparser := get_geoparser(area.gazetteer, True, area.keywords)):
                raise InputError(
                    f"sources.{source_name} has no coordinates, so areas.{area.name} needs a"
                    " gazetteer; `hubbub init` fetches one"
                )
            self._geoparsers.append(geoparser)

    def is_located(self, text: str) -> bool:
        return any(geoparser.locate_text(text) for geoparser in self._geoparsers)
