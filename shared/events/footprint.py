"""An event's footprint: the convex hull of the grid squares that contain its posts."""

from collections.abc import Sequence
from math import cos, floor, radians

import numpy as np

from hubbub.cells import METRES_PER_DEGREE
from hubbub.events.posts import Point, Post, wrap_longitude
from hubbub.v1.events_pb2 import Event, Vertex

# About 55 m of latitude. Events outlive their posts, so no vertex may be a post's own location.
GRID_DEGREES = 0.0005

_CORNER_OFFSETS = np.array([(0, 0), (0, 1), (1, 0), (1, 1)])


def compute_footprint(posts: Sequence[Post]) -> list[Vertex]:
    """Return four or more vertices, counterclockwise."""
    import shapely  # slow to import

    origin = posts[0].lon  # longitudes are unwrapped around it, to cross longitude 180
    squares = {
        (floor((origin + wrap_longitude(lon - origin)) / GRID_DEGREES), floor(lat / GRID_DEGREES))
        for lat, lon in {(post.lat, post.lon) for post in posts}
    }
    corners = (np.array(sorted(squares), float)[:, None] + _CORNER_OFFSETS).reshape(-1, 2)
    hull = shapely.orient_polygons(shapely.convex_hull(shapely.linestrings(corners)))
    return [
        Vertex(
            lat=min(round(y * GRID_DEGREES, 4), 90), lon=round(wrap_longitude(x * GRID_DEGREES), 4)
        )
        for x, y in shapely.get_coordinates(hull)[:-1].tolist()
    ]


def get_footprint_distance(event: Event, point: Point) -> float:
    """Return the distance in metres from `point` to the footprint of `event`; zero inside it."""
    import shapely

    east_scale = cos(radians(point[0]))
    offsets = [
        (wrap_longitude(vertex.lon - point[1]) * east_scale, vertex.lat - point[0])
        for vertex in event.footprint or [Vertex(lat=event.lat, lon=event.lon)]
    ]
    hull = shapely.convex_hull(shapely.multipoints(offsets))
    return METRES_PER_DEGREE * float(shapely.distance(hull, shapely.Point(0, 0)))
