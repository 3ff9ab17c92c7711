import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubbub.cells import OUTSIDE, ROW_STRIDE, assign_shards, create_cell_index, project_to_metres
from hubbub.config.area import Area
from hubbub.errors import InputError

coordinates = st.tuples(st.floats(-80, 80), st.floats(-179.99, 179.99))
cell_sizes = st.sampled_from([20, 500, 20_000])


def locate_points(cells, *points):
    return cells.locate_points(*np.array(points, float).T)


@given(coordinates, cell_sizes)
def test_globe_cell_is_square_and_contains_its_point(point, size):
    grid = create_cell_index(Area(cell_size=size))
    south, west, north, east = grid.get_bounds(locate_points(grid, point))[0]
    assert south - 1e-9 <= point[0] <= north + 1e-9
    assert west - 1e-9 <= point[1] <= east + 1e-9
    assert project_to_metres(north, east, south, west) == pytest.approx((size, size), rel=0.02)


@given(coordinates, cell_sizes)
def test_globe_cell_neighbours_are_adjacent(point, size):
    grid = create_cell_index(Area(cell_size=size))
    cell = locate_points(grid, point)
    adjacent = [other for other in grid.get_neighbours(cell)[0] if other != OUTSIDE]
    assert len(set(adjacent) - {cell[0]}) == len(adjacent) >= 4
    east, north = project_to_metres(
        *grid.get_bounds(np.array(adjacent))[:, :2].T, *grid.get_bounds(cell)[0, :2]
    )
    assert max(np.abs([*east, *north])) < 1.05 * size


def test_box_grid_includes_edges_and_excludes_outside_points():
    grid = create_cell_index(Area(bbox=(0, 0, 2, 4), grid=(2, 4)))
    cell_ids = locate_points(grid, (0, 0), (1.5, 2.5), (2, 4), (2.1, 1), (np.nan, np.nan))
    assert cell_ids.tolist() == [0, ROW_STRIDE + 2, ROW_STRIDE + 3, OUTSIDE, OUTSIDE]
    assert set(grid.get_neighbours(cell_ids[:1])[0]) == {OUTSIDE, 1, ROW_STRIDE, ROW_STRIDE + 1}


def test_polygon_index_locates_points_neighbours_and_bounds(tmp_path):
    rings = [[[[x, 50], [x + 1, 50], [x + 1, 51], [x, 51], [x, 50]]] for x in (0, 1, 5, 7)]
    shapes = [{"type": "Polygon", "coordinates": ring} for ring in rings[:2]]
    shapes.append({"type": "MultiPolygon", "coordinates": rings[2:]})
    features = [{"type": "Feature", "properties": {}, "geometry": shape} for shape in shapes]
    path = tmp_path / "districts.geojson"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    cells = create_cell_index(Area(polygons=path))
    cell_ids = locate_points(
        cells, (50.5, 1.5), (50.5, 1), (50.5, 7.5), (50.5, 6.5), (np.nan, np.nan)
    )
    assert cell_ids.tolist() == [1, 0, 2, OUTSIDE, OUTSIDE]
    assert cells.get_neighbours(np.arange(3)).tolist() == [[1], [0], [OUTSIDE]]
    assert cells.get_bounds(np.array([1])).tolist() == [[50, 1, 51, 2]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b", "not GeoJSON"),
        ('{"type": "Feature", "geometry": null}', "a feature has no geometry"),
        ('{"type": "Point", "coordinates": [1, 2]}', "must be a polygon"),
        ('{"type": "Polygon", "coordinates": [[[0,0],[9e5,0],[0,9e5],[0,0]]]}', "degrees"),
    ],
)
def test_invalid_polygon_file_error_names_the_cause(tmp_path, text, cause):
    (tmp_path / "cells.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        create_cell_index(Area(polygons=tmp_path / "cells.json"))


def test_utf16_polygon_file_error_names_the_encoding(tmp_path):
    (tmp_path / "cells.json").write_text("{}", "utf-16")
    with pytest.raises(InputError, match="in UTF-8"):
        create_cell_index(Area(polygons=tmp_path / "cells.json"))


def test_assign_shards_balances_a_grid():
    cells = (np.arange(25)[:, None] * ROW_STRIDE + np.arange(25)).ravel()
    assert np.ptp(np.bincount(assign_shards(cells, 8))) < 16
