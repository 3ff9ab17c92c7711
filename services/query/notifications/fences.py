"""The region of a subscription: a point-in-region test, and a bounding box for the index."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from hubbub.cells import METRES_PER_DEGREE
from hubbub.config.area import Box
from hubbub.errors import CallError
from hubbub.services.query import filters
from hubbub.services.query.errors import check_argument
from hubbub.store.listings import to_unit_vector
from hubbub.v1.query_pb2 import Circle
from hubbub.v1.subscriptions_pb2 import Subscription

WORLD: Box = (-90, -180, 90, 180)


@dataclass(frozen=True)
class Fence:
    bounds: Box
    contains_point: Callable[[float, float], bool]  # of a latitude and a longitude


def create_fence(subscription: Subscription) -> Fence | None:
    """Return None if `subscription` has no region. Raise `CallError` if it is invalid."""
    if subscription.HasField("circle"):
        return _create_circle_fence(subscription.circle)
    return _create_polygon_fence(subscription.polygon) if subscription.HasField("polygon") else None


def get_total_bounds(fences: Sequence[Fence | None]) -> Box | None:
    """Return the box that contains `fences`, or None if one of them is None, and so unbounded."""
    if None in fences:
        return None
    south, west, north, east = zip(*(fence.bounds for fence in fences if fence), strict=True)
    return min(south), min(west), max(north), max(east)


def _create_circle_fence(circle: Circle) -> Fence:
    filters.validate_circle(circle)
    degrees = min(circle.radius_metres / METRES_PER_DEGREE, 180)
    centre, max_chord = (
        to_unit_vector(circle.lat, circle.lon),
        2 * math.sin(math.radians(degrees / 2)),
    )
    return Fence(
        filters.get_circle_bounds(circle),
        lambda lat, lon: math.dist(to_unit_vector(lat, lon), centre) <= max_chord,
    )


def _create_polygon_fence(geojson: str) -> Fence:
    import shapely  # slow to import

    try:
        # Parse with `json` first: it rejects nesting deep enough to overflow GEOS's stack.
        polygons = _list_polygons(shapely.from_geojson(json.dumps(json.loads(geojson))))
    except (ValueError, RecursionError, shapely.errors.ShapelyError) as error:
        raise CallError(f"polygon is not valid GeoJSON: {str(error)[:200]}", "polygon") from None
    check_argument(polygons, "polygon contains no Polygon or MultiPolygon", "polygon")
    west, south, east, north = zip(*(polygon.bounds for polygon in polygons), strict=True)
    bounds = min(south), min(west), max(north), max(east)
    filters.validate_coordinates(*bounds[:2])
    filters.validate_coordinates(*bounds[2:])
    return Fence(
        bounds, lambda lat, lon: True in shapely.intersects_xy(polygons, lon, lat).tolist()
    )


def _list_polygons(shape: Any) -> list[Any]:
    import shapely

    if isinstance(shape, shapely.MultiPolygon | shapely.GeometryCollection):
        return [polygon for part in shape.geoms for polygon in _list_polygons(part)]
    return [shape] if isinstance(shape, shapely.Polygon) and not shape.is_empty else []
