"""A cell index over the polygons of a GeoJSON file. Cell ids follow the file order."""

import json
from pathlib import Path
from typing import Any, Self

import numpy as np
import shapely

from hubbub.arrays import Floats, Ints
from hubbub.cells import OUTSIDE
from hubbub.errors import InputError

ADJACENCY_TOLERANCE_DEGREES = 1e-4  # about 10 m: digitized borders seldom coincide


class PolygonIndex:
    def __init__(self, shapes: np.ndarray) -> None:
        self.shapes = shapes
        self.tree = shapely.STRtree(shapes)
        cell, other = self.tree.query(
            shapes, predicate="dwithin", distance=ADJACENCY_TOLERANCE_DEGREES
        )
        cell, other = cell[cell != other], other[cell != other]
        neighbour_index = np.arange(len(cell)) - np.searchsorted(cell, cell)
        self.adjacency = np.full((len(shapes), neighbour_index.max(initial=0) + 1), OUTSIDE)
        self.adjacency[cell, neighbour_index] = other

    @classmethod
    def read_geojson(cls, path: Path) -> Self:
        # An invalid byte can only be in a property, and those are not used.
        text = path.read_text("utf-8-sig", errors="replace")
        try:
            json.loads(text, object_hook=_check_geometry)  # its messages are clearer than GEOS's
            shapes = shapely.get_parts(shapely.from_geojson(text))
        except (ValueError, RecursionError, shapely.errors.GEOSException) as error:
            raise InputError(f"{path} is not GeoJSON polygons in UTF-8: {error}") from None
        if not len(shapes) or not np.all(shapely.get_dimensions(shapes) == 2):
            raise InputError(f"every feature of {path} must be a polygon")
        if np.any(np.abs(shapely.total_bounds(shapes)) > [180, 90, 180, 90]):
            raise InputError(f"{path} must be in degrees of longitude and latitude (WGS 84)")
        return cls(shapes)

    def locate_points(self, lat: Floats, lon: Floats) -> Ints:
        """Return the cell id of each point. Where polygons overlap or meet, the lowest id wins."""
        point, cell = self.tree.query(shapely.points(lon, lat), predicate="intersects")
        cell_ids = np.full(len(lat), len(self.shapes))
        np.minimum.at(cell_ids, point, cell)
        return np.where(cell_ids < len(self.shapes), cell_ids, OUTSIDE)

    def get_bounds(self, cells: Ints) -> Floats:
        return shapely.bounds(self.shapes[cells])[:, [1, 0, 3, 2]]

    def get_neighbours(self, cells: Ints) -> Ints:
        return self.adjacency[cells]


def _check_geometry(member: dict[str, Any]) -> dict[str, Any]:
    if member.get("type") == "Feature" and member.get("geometry", {}) is None:
        raise ValueError("a feature has no geometry")
    return member
