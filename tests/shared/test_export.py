import csv
import json
from datetime import datetime
from zoneinfo import ZoneInfo

import geopandas
import openpyxl
import polars as pl
import pytest
import shapely

from hubbub.export_frames import build_event_posts_frame, build_events_frame
from hubbub.v1.events_pb2 import CATEGORY_SPORT, Event
from hubbub.writers import WRITERS, workbook, write_frame

FOOTPRINT = [(-0.2, 51.4), (0.0, 51.4), (-0.1, 51.6)]
EVENT = Event(
    id="e1",
    title='=HYPERLINK("x") [bold]derby\x1b[2J',
    venue="@home",
    keywords=["+1", "goal"],
    lat=51.5,
    lon=-0.1,
    category=CATEGORY_SPORT,
    start_time={"seconds": 86_400},
    post_ids=["a", "b"],
    severity=70,
    kind="football",
    recurring=True,
    parent_id="e0",
    place_name="Wembley",
    footprint=[{"lon": lon, "lat": lat} for lon, lat in FOOTPRINT],
)
BARE_EVENT = Event(id="e2", lat=1, lon=2)


@pytest.fixture
def export_events(tmp_path):
    def write_events(name, events=(EVENT,)):
        frame = build_events_frame(events, {"": ZoneInfo("Asia/Kolkata")})
        write_frame(frame, tmp_path / name, "events")
        return tmp_path / name

    return write_events


def test_csv_export_escapes_formulas(export_events):
    with export_events("events.csv").open(newline="") as file:
        [row] = csv.DictReader(file)
    assert (row["title"][:2], row["venue"], row["keywords"]) == ("'=", "'@home", "'+1;goal")
    assert (row["lon"], row["category"], row["post_ids"]) == ("-0.1", "sport", "a;b")
    assert shapely.from_wkt(row["footprint"]) == shapely.Polygon(FOOTPRINT)


def test_geojson_export_has_longitude_first_and_unescaped_text(export_events):
    [feature] = json.loads(export_events("events.GeoJSON").read_text())["features"]
    assert feature["geometry"] == {"type": "Point", "coordinates": [-0.1, 51.5]}
    expected = {
        "title": EVENT.title,
        "start_time": "1970-01-02T00:00:00Z",
        "local_start_time": "1970-01-02T05:30:00",
        "timezone": "Asia/Kolkata",
        "end_time": None,
        "severity": 70,
        "kind": "football",
        "recurring": True,
        "parent_id": "e0",
        "attribution": "© OpenStreetMap contributors",
    }
    assert expected.items() <= feature["properties"].items()
    assert shapely.geometry.shape(feature["properties"]["footprint"]) == shapely.Polygon(FOOTPRINT)


def test_geopandas_reads_points_and_footprints(export_events):
    parquet = geopandas.read_parquet(export_events("events.parquet", [EVENT, BARE_EVENT]))
    package_path = export_events("events.gpkg", [EVENT, BARE_EVENT])
    package = geopandas.read_file(package_path, layer="events")
    for frame in (parquet, package):
        assert frame.crs.equals("EPSG:4326", ignore_axis_order=True)
        assert list(frame.geometry) == [shapely.Point(-0.1, 51.5), shapely.Point(2, 1)]
        assert (frame["title"][0], frame["start_time"][0].timestamp()) == (EVENT.title, 86_400)
    assert list(parquet["footprint"]) == [shapely.Polygon(FOOTPRINT), None]
    footprints = geopandas.read_file(package_path, layer="footprints")
    assert footprints[["id", "geometry"]].values.tolist() == [["e1", shapely.Polygon(FOOTPRINT)]]


@pytest.mark.parametrize("title", ["=1+1", "{=1}", "007", "https://a.example", "<r><t>a</t></r>"])
def test_workbook_text_stays_text(export_events, title):
    event = Event(title=title, start_time={"seconds": 86_400}, users=3)
    header, row = openpyxl.load_workbook(export_events("events.xlsx", [event]))["events"].rows
    cells = {name.value: cell for name, cell in zip(header, row, strict=True)}
    assert (cells["title"].value, cells["title"].data_type) == (title, "s")
    assert cells["title"].hyperlink is None
    assert cells["local_start_time"].value == datetime(1970, 1, 2, 5, 30)
    assert cells["users"].value == 3


def test_workbook_continues_on_further_sheets(export_events, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_SHEET_ROWS", 1)
    book = openpyxl.load_workbook(export_events("events.xlsx", [EVENT, BARE_EVENT]))
    assert {sheet.title: sheet["A2"].value for sheet in book} == {"events": "e1", "events 2": "e2"}


@pytest.mark.parametrize("suffix", WRITERS)
def test_empty_export_is_readable(export_events, suffix):
    path = export_events(f"events{suffix}", [])
    readers = {".parquet": geopandas.read_parquet, ".jsonl": lambda path: path.read_text()}
    assert len(readers.get(suffix, geopandas.read_file)(path)) <= (suffix == ".xlsx")


def test_reused_id_joins_the_post_nearest_to_the_event():
    times = {"start_time": {"seconds": 100}, "end_time": {"seconds": 200}}
    event = Event(id="e", lat=1, lon=1, post_ids=["7"], post_sources=["file"], **times)
    posts = pl.DataFrame({"time": [0, 150, 160], "lat": [1.0, 5.0, 1.1], "row_index": [0, 1, 2]})
    posts = posts.with_columns(id=pl.lit("7"), source=pl.lit("file"), user=1, lon=1.0, precision=0)
    assert build_event_posts_frame([event], posts, ZoneInfo("UTC"))["row_index"].to_list() == [2]
