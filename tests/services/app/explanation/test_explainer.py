"""Tests of explanations and of the threshold table, each checked against a real second run."""

import json

import polars as pl
import pytest

import hubbub
from tests.services.app.explanation import planted_city as city

POSTS = city.create_posts()
OPTIONS = {"timezone": city.TIMEZONE, "bbox": city.BBOX}


@pytest.fixture(scope="module")
def detection():
    with hubbub.detect_events(POSTS, **OPTIONS) as result:
        yield result


def explain_with_options(point, **options):
    with hubbub.detect_events(POSTS, **OPTIONS | options) as result:
        return result.explain_location(point, city.LOCAL_EVENING)


@pytest.mark.parametrize(
    ("point", "stage", "users", "set_aside"),
    [
        (city.CROWD, "reported", 30, {"repeat": 3}),
        (city.PAIR, "scan", 2, {}),
        (city.SHOP, "scan", 4, {}),
        (city.IMPRECISE, "binner", 0, {"imprecise": 20}),
        (city.EMPTY, "collector", 0, {}),
    ],
)
def test_stage_and_counts(detection, point, stage, users, set_aside):
    explanation = detection.explain_location(point, city.LOCAL_EVENING)
    assert (explanation.stage, explanation.users, explanation.set_aside) == (
        stage,
        users,
        set_aside,
    )
    assert explanation.post_count == users + sum(set_aside.values())
    assert explanation.expected_users == (4 if point == city.SHOP else 0)


@pytest.mark.parametrize(
    ("point", "at", "summary"),
    [
        (city.CROWD, "2020-01-01T12:00", "the stored posts start at"),
        (city.CROWD, "2030-01-01T12:00", "data ends earlier"),
        (city.OUTSIDE, city.LOCAL_EVENING, "outside the area's bbox"),
    ],
)
def test_query_outside_the_data(detection, point, at, summary):
    explanation = detection.explain_location(point, at)
    assert summary in explanation.summary
    assert explanation.expected_users is None


@pytest.mark.parametrize(
    ("point", "options", "stage", "name"),
    [
        (city.SMALL_CROWD, {}, "scan", "min_probability"),
        (city.CROWD, {"min_probability": 1}, "classifier", "min_probability"),
        (city.CROWD, {"min_users": 40}, "scan", "min_users"),
    ],
)
def test_setting_reports_it_in_a_second_run(point, options, stage, name):
    explanation = explain_with_options(point, **options)
    assert (explanation.stage, list(explanation.setting)) == (stage, [name])
    assert explain_with_options(point, **options | explanation.setting).stage == "reported"


@pytest.mark.parametrize(
    ("near", "at", "options", "cause"),
    [
        ((91, 0), city.LOCAL_EVENING, {}, "latitude must be"),
        ((1, 2, 3), city.LOCAL_EVENING, {}, r"expected \(lat, lon\)"),
        (city.CROWD, "teatime", {}, "'teatime' is not a time"),
        (city.CROWD, "0001-01-01T00:00Z", {}, "at_time must be"),
        (city.CROWD, city.LOCAL_EVENING, {"window_minutes": 361}, "window_minutes must be"),
        (city.CROWD, city.LOCAL_EVENING, {"radius_metres": float("nan")}, "radius_metres must"),
    ],
)
def test_invalid_query(detection, near, at, options, cause):
    with pytest.raises(hubbub.InputError, match=cause):
        detection.explain_location(near, at, **options)


def test_threshold_table_equals_second_runs(detection):
    table = detection.count_events([0.02, 0.5, 1])
    assert table["events"].n_unique() == 3
    for row in table.iter_rows(named=True):
        with hubbub.detect_events(POSTS, **OPTIONS, min_probability=row["min_probability"]) as run:
            assert (row["events"], row["rejected"]) == (run.events.height, run.rejected.height)


def test_commands_agree_with_the_frames(run_hubbub, tmp_path):
    POSTS.write_parquet(tmp_path / "posts.parquet")
    options = ["posts.parquet", f"--timezone={city.TIMEZONE}", "--min-probability=1"]
    outputs = ["--rejected-out=rejected.csv", "--thresholds-out=thresholds.csv"]
    output = run_hubbub("detect", *options, *outputs, cwd=tmp_path).stdout
    query = [f"--near={city.CROWD[0]},{city.CROWD[1]}", f"--at={city.LOCAL_EVENING}", "--json"]
    explanation = json.loads(run_hubbub("explain", *options, *query, cwd=tmp_path).stdout)
    rejected = pl.read_csv(tmp_path / "rejected.csv")
    with hubbub.detect_events(
        tmp_path / "posts.parquet", timezone=city.TIMEZONE, min_probability=1
    ) as result:
        assert set(rejected["id"]) == set(result.candidates.filter(state="rejected")["id"])
        assert pl.read_csv(tmp_path / "thresholds.csv").equals(result.thresholds)
    assert explanation["events"][0]["id"] in rejected["id"]
    assert f"rejected {rejected.height} candidate" in output


def test_no_links_drops_every_link(run_hubbub, tmp_path):
    POSTS.write_parquet(tmp_path / "posts.parquet")
    outputs = ["--posts-out=event-posts.csv", "--report=report.html"]
    for option, has_links in (("--links", True), ("--no-links", False)):
        run_hubbub("detect", "posts.parquet", option, *outputs, cwd=tmp_path)
        urls = pl.read_csv(tmp_path / "event-posts.csv", infer_schema=False)["url"].fill_null("")
        assert set(urls.str.contains("/handle/")) == {has_links}
        assert ("/handle/" in (tmp_path / "report.html").read_text()) == has_links
