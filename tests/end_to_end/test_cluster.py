"""Tests of `cluster`, `find`, `score`, `train-pairs` and `train-terms`."""

import gzip
import json
from xml.etree import ElementTree

import polars as pl
import pytest
from click import UsageError
from click.testing import CliRunner

from hubbub.errors import InputError
from hubbub.services.app.cli.commands import cluster, find, score, train_pairs, train_terms
from hubbub.times import DAY
from tests.services.clusterer.samples import (
    BERLIN,
    CONCERT,
    FOOTBALL,
    HAMBURG,
    MARKET,
    NO_LOCATION,
    NOON,
    combine_posts,
    get_true_events,
    make_event_posts,
    to_partition,
)

POSTS = combine_posts(
    make_event_posts("derby", FOOTBALL, size=30),
    make_event_posts("untagged", FOOTBALL, NOON + 30 * DAY, NO_LOCATION),
    make_event_posts("away", "football cup Olympiastadion goal penalty", NOON + 60 * DAY, BERLIN),
    make_event_posts("owls", CONCERT, location=BERLIN, size=20),
    make_event_posts("market", MARKET, NOON + 90 * DAY, HAMBURG),
)
TABLE = POSTS.select(
    "id",
    pl.col("user").cast(str),
    pl.from_epoch("time").dt.to_string("%F %T"),
    pl.col("lat", "lon").fill_nan(None),
    "text",
    event=pl.Series(get_true_events(POSTS)),
)
EXPECTED_CLUSTERS = to_partition(TABLE["event"], TABLE["id"])


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.write_csv("posts.csv")
    return tmp_path


def invoke_command(module, arguments):
    """Invoke `module.command` in-process, to avoid reloading compiled code in each test."""
    options = {"catch_exceptions": False, "standalone_mode": False}
    return CliRunner().invoke(module.command, arguments, **options).stdout


def read_clusters(path="out.csv"):
    labels = pl.read_csv(path)
    assert labels.columns == ["id", "cluster"]
    return to_partition(labels["cluster"], labels["id"])


def write_xml(path):
    root = ElementTree.Element("photos")
    for post_id, user, time, lat, lon, text, _ in TABLE.iter_rows():
        photo = ElementTree.SubElement(root, "photo", id=post_id, username=user, dateTaken=time)
        ElementTree.SubElement(photo, "title").text = text
        tags = ElementTree.SubElement(photo, "tags")
        for word in text.split():
            ElementTree.SubElement(tags, "tag").text = word
        if lat:
            ElementTree.SubElement(photo, "location", latitude=str(lat), longitude=str(lon))
    ElementTree.ElementTree(root).write(path)


def write_geojson(path):
    def build_feature(lat, lon, **properties):
        point = lat and {"type": "Point", "coordinates": [lon, lat]}
        return {"type": "Feature", "geometry": point, "properties": properties}

    features = [build_feature(**row) for row in TABLE.to_dicts()]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))


WRITERS = {
    "in.tsv": lambda path: TABLE.write_csv(path, separator="\t"),
    "in.csv.gz": lambda path: path.write_bytes(gzip.compress(TABLE.write_csv().encode())),
    "in.jsonl": TABLE.write_ndjson,
    "in.json": TABLE.write_json,
    "in.parquet": TABLE.write_parquet,
    "in.geojson": write_geojson,
    "mediaeval.xml": write_xml,
    "no_coordinates.csv": TABLE.drop("lat", "lon").write_csv,
}


@pytest.mark.parametrize("name", WRITERS)
def test_cluster_output_is_independent_of_input_format(working_directory, name):
    WRITERS[name](working_directory / name)
    assert "Collections: 5, of which single posts: 0." in invoke_command(
        cluster, f"{name} --out out.csv"
    )
    assert read_clusters() == EXPECTED_CLUSTERS


@pytest.mark.parametrize(
    "name", ["instagram_media_search.json", "twitter_v1.jsonl", "twitter_v2.jsonl"]
)
def test_cluster_reads_platform_api_responses(research_data, name):
    invoke_command(cluster, [str(research_data / "formats" / name), "--out", "out.csv"])
    assert read_clusters()


def test_cluster_f1_on_reseed_photos(run_hubbub, research_data):
    photos = research_data / "reseed-slice"
    run_hubbub("cluster", photos / "photos.xml", "--timezone", "Europe/Berlin", "--out", "out.csv")
    scores = json.loads(
        run_hubbub("score", "out.csv", "--truth", photos / "events.tsv", "--json").stdout
    )
    assert (scores["posts"], scores["missing"]) == (1799, 0)
    assert scores["f1"] > 0.96  # these events are in the bundled model's training set


def test_cluster_exports_titles_times_and_coordinates(working_directory):
    invoke_command(cluster, "posts.csv --timezone Europe/Berlin --out out.jsonl")
    invoke_command(cluster, "posts.csv --out out.geojson")
    largest = json.loads((working_directory / "out.jsonl").read_text("utf-8").splitlines()[0])
    assert (largest["users"], largest["types"]) == (30, ["football"])
    assert largest["start_time"] == "2024-06-15T10:00:00Z"
    assert set(largest["title"].split()) < set(FOOTBALL.split())
    geometries = [
        f["geometry"]
        for f in json.loads((working_directory / "out.geojson").read_bytes())["features"]
    ]
    assert geometries[0]["coordinates"] == pytest.approx(HAMBURG[::-1], abs=0.001)
    assert geometries.count(None) == 1


def test_find_matches_type_and_place_with_or_without_coordinates():
    invoke_command(train_terms, "posts.csv --type match --where event=derby --out match.json")
    invoke_command(
        train_terms, "posts.csv --place hamburg --bbox 53.4,9.7,53.7,10.3 --out hamburg.json"
    )
    invoke_command(cluster, "posts.csv --out all.csv")
    for arguments, expected_events in {
        "--type football": {"derby", "untagged", "away"},
        "--type match.json --clusters all.csv --place hamburg.json": {"derby", "untagged"},
        "--type football --place hamburg.json": {"derby", "untagged"},
        "--place hamburg.json": {"derby", "untagged", "market"},
        "--type flood": set(),
    }.items():
        assert f"match: {len(expected_events)} of 5" in invoke_command(
            find, f"posts.csv {arguments} --out out.csv"
        )
        assert set(get_true_events(pl.read_csv("out.csv"))) == expected_events


@pytest.mark.parametrize("learner", ["network", "svm"])
def test_custom_pair_model_replaces_bundled_model(learner):
    by_day = TABLE.with_columns(event=pl.col("time").str.head(10))  # merges two events
    by_day.write_csv("days.csv")
    invoke_command(train_pairs, f"posts.csv --truth days.csv --learner {learner} --out custom.json")
    invoke_command(cluster, "posts.csv --pair-model custom.json --out out.csv")
    assert read_clusters() == to_partition(by_day["event"], by_day["id"])


def test_score_counts_missing_post_as_singleton(working_directory):
    (working_directory / "truth.csv").write_text("Photo ID;Event\n1;a\n2;a\n3;b\n4;b\n")
    (working_directory / "predicted.csv").write_text("id,cluster\n1,0\n2,0\n3,0.0\n9,0\n")
    scores = json.loads(invoke_command(score, "predicted.csv --truth truth.csv --json"))
    assert (scores["precision"], scores["recall"]) == pytest.approx((2 / 3, 3 / 4))
    assert (scores["missing"], scores["unscored"]) == (1, 1)


def test_formula_like_id_is_escaped_and_scored(working_directory):
    TABLE.with_columns(id="=" + pl.col("id")).write_csv("posts.csv")
    invoke_command(cluster, "posts.csv --out out.csv")
    assert "\n=" not in (working_directory / "out.csv").read_text()
    assert json.loads(invoke_command(score, "out.csv --truth posts.csv --json"))["f1"] == 1


@pytest.mark.parametrize(
    ("module", "arguments", "cause"),
    [
        (cluster, "posts.csv --epsilon 2", "--epsilon"),
        (cluster, "posts.csv --span 0", "--span"),
        (cluster, "posts.csv --pair-model posts.csv", "invalid pair model"),
        (find, "posts.csv --type curling", "use one of attack"),
        (find, "posts.csv --place hamburg", "train-terms"),
        (score, "posts.csv --truth other.csv", "no id in common"),
        (score, "posts.csv --truth twice.csv", "row 3.* two different events"),
        (score, "posts.csv --truth posts.csv --event-column kind", "kind"),
        (train_pairs, "posts.csv --truth other.csv --out m.json", "none of the posts' ids"),
        (train_terms, "posts.csv --type x --where event=none --out m.json", "is an example"),
        (train_terms, "posts.csv --place x --bbox 3,2,1,4 --out m.json", "--bbox"),
    ],
)
def test_invalid_input_raises_input_error(working_directory, module, arguments, cause):
    (working_directory / "other.csv").write_text("id,event\n1,a\n")
    (working_directory / "twice.csv").write_text("id,event\n1,a\n1,b\n")
    with pytest.raises(InputError, match=cause):
        invoke_command(module, arguments)
    assert not (working_directory / "m.json").exists()


def test_cluster_does_not_overwrite_input(run_hubbub):
    result = run_hubbub("cluster", "posts.csv", "--out", "posts.csv", fails=True)
    assert "would be overwritten" in result.stderr
    assert pl.read_csv("posts.csv").shape == TABLE.shape


@pytest.mark.parametrize(
    ("module", "arguments"),
    [(find, "--type flood --clusters"), (train_pairs, "--out model.json --truth")],
)
def test_rejects_file_cannot_overwrite_labels(module, arguments):
    TABLE.write_csv("labels.csv")
    with pytest.raises(UsageError, match=r"labels\.csv is an input"):
        invoke_command(module, f"posts.csv --rejects labels.csv {arguments} labels.csv")
