"""Builds the sea from coastlines, which OpenStreetMap draws with the land on their left."""

import numpy as np
import shapely

GRID_METRES = 0.1
SAMPLE_OFFSET_METRES = 0.5
MIN_SEA_VOTE_RATIO = 10  # a face that lies on both sides of a coastline has a gap in its outline


def build_sea(coastlines: np.ndarray, extent: shapely.Polygon) -> shapely.Geometry:
    """Return the parts of `extent` that `coastlines` enclose on their right. Units are metres."""
    # An extract may cut a coastline short of `extent`, so its loose ends are joined to the outline.
    ends = shapely.get_parts(shapely.multilinestrings(coastlines).boundary)
    connections = shapely.shortest_line(ends[shapely.within(ends, extent)], extent.exterior)
    lines = [*shapely.intersection(coastlines, extent), *connections, extent.exterior]
    outlines = shapely.union_all(lines, grid_size=GRID_METRES)
    faces = shapely.get_parts(shapely.polygonize(shapely.get_parts(outlines)))
    vertices, line_indices = shapely.get_coordinates(coastlines, return_index=True)
    is_segment = line_indices[1:] == line_indices[:-1]
    starts, steps = vertices[:-1][is_segment], np.diff(vertices, axis=0)[is_segment]
    lengths = np.maximum(np.hypot(*steps.T), 1e-9)[:, None]
    to_right = steps[:, ::-1] * (1, -1) / lengths * SAMPLE_OFFSET_METRES
    right_votes, left_votes = (
        _count_points(faces, starts + steps / 2 + offset) for offset in (to_right, -to_right)
    )
    return shapely.multipolygons(faces[right_votes > MIN_SEA_VOTE_RATIO * left_votes])


def _count_points(faces: np.ndarray, points: np.ndarray) -> np.ndarray:
    face_indices, _ = shapely.STRtree(shapely.points(points)).query(faces, "contains")
    return np.bincount(face_indices, minlength=len(faces))
