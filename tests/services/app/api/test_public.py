"""Tests of the names that `hubbub` exports, and of the commands' agreement with them."""

import json
import os
import resource
import subprocess
import sys
from pathlib import Path

import geopandas
import nbformat
import pandas as pd
import polars as pl
import pyarrow
import pytest
from nbclient import NotebookClient
from playwright.sync_api import expect

import hubbub
from hubbub.services.app.api.arguments import convert_tables
from hubbub.services.collector.files.reader import ReadOptions, read_posts
from hubbub.services.simulator.city import CitySimulator
from hubbub.services.simulator.plan import SimulationPlan
from tests.servers.browser import launch_chromium

PLAN = SimulationPlan(seed=3, days=3, posts_per_day=800, grid=(6, 6))
EXAMPLES = Path(__file__).parents[4] / "examples"


@pytest.fixture(scope="module")
def posts_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("city")
    CitySimulator(PLAN).write_files(directory / "posts.csv", directory / "truth.json")
    return directory / "posts.csv"


@pytest.fixture(scope="module")
def shuffled_table(posts_path):
    return pd.read_csv(posts_path, parse_dates=["time"]).sample(frac=1, random_state=0)


@pytest.fixture(scope="module")
def detection(shuffled_table):
    with hubbub.detect_events(shuffled_table, timezone=PLAN.timezone) as result:
        yield result


def test_import_loads_no_slow_library():
    program = "import sys, hubbub; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"polars", "numpy", "pydantic", "google", "hubbub.services"} & set(modules)


def test_every_public_name_resolves():
    assert all(getattr(hubbub, name).__name__ == name for name in hubbub.__all__)
    assert not hasattr(hubbub, "detect")


def test_posts_join_back_to_the_input(detection, shuffled_table):
    posts = detection.posts
    rows = shuffled_table.iloc[posts["row_index"]]
    assert rows["id"].tolist() == posts["id"].to_list()
    assert rows["text"].fillna("").tolist() == posts["text"].to_list()
    members = detection.events.select("id", "post_ids").explode("post_ids")
    assert members.height > 50
    assert posts.select("event_id", "id").rows() == members.rows()


def test_candidates_and_counts_cover_the_events(detection):
    candidates, counts = detection.candidates, detection.counts
    assert set(detection.events["id"]) < set(candidates["id"])
    assert "rejected" in candidates["state"]
    largest = detection.events.sort("users").row(-1, named=True)
    nearby = counts.filter(
        (pl.col("lat") - largest["lat"]).abs() < 0.005,
        (pl.col("lon") - largest["lon"]).abs() < 0.007,
        pl.col("time").is_between(
            largest["start_time"].replace(minute=0, second=0), largest["end_time"]
        ),
    )
    assert nearby["users"].sum() >= largest["users"] > nearby["expected_users"].sum()


def test_result_converts_and_renders(detection, tmp_path):
    assert (
        detection.to_pandas("posts")["row_index"].tolist() == detection.posts["row_index"].to_list()
    )
    events = detection.to_geopandas()
    assert events.geometry.y.tolist() == detection.events["lat"].to_list()
    assert events["footprint"].intersects(events.geometry).all()
    detection.write_report(tmp_path / "report.html")
    for page in ((tmp_path / "report.html").read_text(), detection._repr_html_()):
        assert detection.events["id"][0] in page


def test_notebook_map_shows_the_events_in_a_browser(detection, tmp_path):
    (path := tmp_path / "notebook.html").write_text(detection._repr_html_(), "utf-8")
    with launch_chromium() as browser:
        page = browser.new_page()
        errors = []
        page.on("pageerror", errors.append)
        page.goto(path.as_uri())
        frame = page.frame_locator("iframe")
        event = detection.events.row(-1, named=True)
        frame.locator(f"a[href*='{event['id']}']").first.click(timeout=60_000)
        text = detection.posts.filter(id=event["top_post_ids"][0])["text"][0]
        expect(frame.locator("body")).to_contain_text(text)
    assert not errors


def test_command_writes_the_same_tables(detection, posts_path, run_hubbub, tmp_path):
    outputs = ["--out", "a.parquet", "--out", "b.geojson", "--posts-out", "c.xlsx"]
    run_hubbub("detect", posts_path, "--timezone", PLAN.timezone, *outputs, cwd=tmp_path)
    events = pl.read_parquet(tmp_path / "a.parquet").drop("geometry", "footprint", strict=False)
    assert events.equals(detection.events.drop("footprint"))
    assert len(json.loads((tmp_path / "b.geojson").read_bytes())["features"]) == events.height
    posts = pd.read_excel(tmp_path / "c.xlsx")
    assert len(posts) == detection.posts.height
    assert pd.read_csv(posts_path)["id"][posts["row_index"]].tolist() == posts["id"].tolist()


@pytest.mark.parametrize("option", ["--out", "--report", "--posts-out", "--rejects"])
def test_command_refuses_one_path_twice(posts_path, run_hubbub, tmp_path, option):
    arguments = ["--out", "a.csv", option, tmp_path / "a.csv"]
    error = run_hubbub("detect", posts_path, *arguments, cwd=tmp_path, fails=True).stderr
    assert "a.csv is given for two outputs" in error


def test_full_scratch_directory_gives_one_line(posts_path, run_hubbub, tmp_path):
    error = run_hubbub(
        "detect",
        posts_path,
        fails=True,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000)),
    ).stderr
    assert error.startswith(f"hubbub: no room for temporary files in {tmp_path};")
    assert error.count("\n") == 1


def to_geoframe(table):
    points = geopandas.points_from_xy(table["lon"], table["lat"], crs=4326)
    return geopandas.GeoDataFrame(table.drop(columns=["lat", "lon"]), geometry=points).to_crs(3857)


TABLE_CONVERTERS = {
    "Polars": pl.from_pandas,
    "lazy": lambda table: pl.from_pandas(table).lazy(),
    "Arrow": pyarrow.Table.from_pandas,
    "GeoPandas": to_geoframe,
    "time index": lambda table: table.set_index("time").tz_convert("+05:30"),
    "objects": lambda table: table.astype(object),
    "mixed objects": lambda table: table.assign(
        time=[str(time) if n % 2 else time for n, time in enumerate(table["time"])],
        extra=[{"a": 1}, [2], 3.5, None] + [b"\xff"] * (len(table) - 4),
    ),
    "categories": lambda table: table.astype({"user": "category", "lat": "Float64"}),
    "two parts": lambda table: [table[:100], pl.from_pandas(table[100:])],
}


@pytest.mark.parametrize("kind", TABLE_CONVERTERS)
def test_table_gives_the_posts_of_its_file(kind, shuffled_table, posts_path):
    frames = []
    for source in (TABLE_CONVERTERS[kind](shuffled_table), posts_path):
        with read_posts(convert_tables(source), ReadOptions(pseudonym_key=b"key")) as posts:
            frames.append(posts.to_frame().with_columns(pl.col("lat", "lon").round(6)))
    assert frames[0].equals(frames[1])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"columns": {"time": "moment"}}, r"no 'moment' column .* columns={'time': 'moment'}"),
        ({"cell_size": 1}, "^cell_size: "),
        ({"timezone": "Mars"}, "^timezone: unknown time zone"),
        ({"cellsize": 100}, "^cellsize: unknown setting"),
    ],
)
def test_invalid_option_raises_input_error_silently(shuffled_table, options, cause, capfd):
    with pytest.raises(hubbub.InputError, match=cause):
        hubbub.detect_events(shuffled_table, **options)
    assert capfd.readouterr() == ("", "")


def test_closing_deletes_temporary_files(shuffled_table, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with hubbub.detect_events(shuffled_table[:200]) as result:
        assert list(tmp_path.iterdir())
    assert not list(tmp_path.iterdir())
    with pytest.raises(hubbub.InputError, match="closed"):
        result.write_report(tmp_path / "report.html")


def test_forecast_counts_takes_a_frame():
    times = pd.date_range("2024-05-01", periods=4 * 24, freq="h")
    counts = pd.DataFrame({"series": "=a", "time": times, "count": 100})
    table = hubbub.forecast_counts(counts, start=times[72], timezone="Europe/Paris").to_pandas()
    assert table["time"].tolist() == times[72:].tz_localize("Europe/Paris").tolist()
    assert set(table["series"]) == {"=a"}
    assert table["expected"].between(95, 105).all()


def test_cluster_posts_labels_every_row(shuffled_table):
    table = shuffled_table[:300]
    result = hubbub.cluster_posts(table)
    assert table["id"].iloc[result.posts["row_index"]].tolist() == result.posts["id"].to_list()
    members = result.collections.select("id", "post_ids").explode("post_ids")
    assert sorted(members.rows()) == sorted(result.posts.select("collection_id", "id").rows())
    assert members.height == len(table)


def test_geocode_posts_keeps_row_positions(research_data):
    table = pl.DataFrame({"text": ["nothing here", None, "Crash at Davie St & Bidwell St"]})
    result = hubbub.geocode_posts(table, gazetteer=research_data / "maps" / "vancouver.osm.pbf")
    [location] = result.posts.drop_nulls("lat").select("row_index", "lat", "lon").rows()
    assert location == pytest.approx((2, 49.286, -123.140), abs=0.002)


def test_example_notebook_runs(tmp_path):
    notebook = nbformat.read(EXAMPLES / "analysis.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("<iframe" in output.get("data", {}).get("text/html", "") for output in outputs)
    assert len(geopandas.read_file(tmp_path / "events.gpkg", layer="events")) >= 5
