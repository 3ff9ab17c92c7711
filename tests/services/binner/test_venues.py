import pytest

from hubbub.config.area import Area
from hubbub.services.binner.stage import Binner
from hubbub.services.collector.files.reader import ReadOptions, read_posts
from hubbub.services.collector.files.replay import iter_file_records
from tests.services.binner.test_binner import SINGLE_ROW_GRID, make_city_record

POINT_LON = 4.5


def find_centroids(db, area, records):
    binner = Binner(area)
    for record in records:
        list(binner.process_message(record, db))
    return binner.profile.centroids


@pytest.mark.parametrize(
    ("name", "is_centroid"),
    [
        *((name, True) for name in ("", "Vancouver, British Columbia", "合肥", "부산광역시")),
        *(
            (name, False)
            for name in ("Penn Station", "Köln Hauptbahnhof", "合肥南站", "JFK Airport")
        ),
    ],
)
def test_point_named_as_a_station_is_no_centroid(db, name, is_centroid):
    record = make_city_record(lambda hour: 10, 3)
    record.columns.venue[:] = [name * (lon == POINT_LON) for lon in record.columns.lon]
    assert bool(find_centroids(db, Area(**SINGLE_ROW_GRID), [record])) == is_centroid


def test_centroid_may_have_busy_surroundings(db):
    record = make_city_record(lambda hour: 10, 3)
    for index in range(0, len(lons := record.columns.lon), 8):
        lons[index] = POINT_LON + index / len(lons) / 1000
    assert find_centroids(db, Area(**SINGLE_ROW_GRID), [record])


def test_point_with_its_own_daily_seasonality_is_no_centroid(db):
    record = make_city_record(lambda hour: 8 if hour % 24 < 5 else 30, 3)
    assert not find_centroids(db, Area(**SINGLE_ROW_GRID), [record])


@pytest.mark.parametrize(
    ("path", "box", "zone", "expected"),
    [
        ("nyc-checkins-2012", (40.74, -74.01, 40.76, -73.97), "America/New_York", []),
        ("hefei-weibo-2022", (31, 117, 33, 118), "Asia/Shanghai", [31.863]),
    ],
    ids=["Penn Station and Grand Central", "the centroid of Hefei"],
)
def test_real_stations_and_centroids(db, research_data, path, box, zone, expected):
    area = Area(bbox=box, timezone=zone)
    options = ReadOptions(bbox=box, timezone=zone)
    with read_posts([research_data / path / "posts.csv"], options) as post_file:
        points = find_centroids(db, area, iter_file_records(post_file, area))
    assert [round(point.real, 3) for point in points] == expected
