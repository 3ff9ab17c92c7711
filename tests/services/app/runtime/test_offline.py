"""Tests of batch detection, which must report the same events with and without a forecast."""

import polars as pl
import pytest
from sqlalchemy import select

from hubbub.config.area import Area
from hubbub.services.app.runtime.classifier_process import start_classifier_process
from hubbub.services.app.runtime.offline import merge_empty_messages, run_detection
from hubbub.services.collector.files.reader import read_posts
from hubbub.services.collector.files.replay import iter_file_records
from hubbub.store.activity import activity
from hubbub.times import DAY, HOUR
from hubbub.v1.candidates_pb2 import Candidates
from tests.end_to_end.test_crowds import generate_background, generate_crowd


def detect_with_options(posts, **options):
    """Return the events, the searched seconds and the stored activity."""
    records = iter_file_records(posts, Area())
    with (
        start_classifier_process() as classifier,
        run_detection(Area(), records, classifier, **options) as (result, engine),
        engine.connect() as db,
    ):
        seconds = result.scanned_seconds + result.warm_up_seconds
        return result.sorted_events, seconds, db.execute(select(activity)).all()


def test_shortcuts_for_posts_with_no_text_change_no_result():
    crowds = [generate_crowd(f"crowd{day}", day, 19, 60) for day in (1, 3)]
    with read_posts([pl.concat([generate_background(4, has_text=False), *crowds])]) as posts:
        events, seconds, hours = expected = detect_with_options(posts, store_events=True)
        assert (len(events), len(hours)) == (2, 4 * 24)
        assert detect_with_options(posts, store_events=True, has_captions=False) == expected
        assert detect_with_options(posts, has_captions=False) == (events, seconds, [])


def test_only_empty_messages_of_one_day_are_merged():
    hours = {0: {"deleted_ids": ["a"]}, 5: {"candidates": [{}]}, 8: {"time_resolution_seconds": 60}}
    messages = [Candidates(end_time=hour * HOUR, **hours.get(hour, {})) for hour in range(30)]
    end_hours = [message.end_time // HOUR for message in merge_empty_messages(messages)]
    assert end_hours == [0, 1, 4, 5, 7, 8, DAY // HOUR - 1, 29]


@pytest.mark.parametrize(
    ("precision_metres", "expected_hint"),
    [(0, "users in one clock hour (the most was 2)"), (5000, "No post fell in a cell")],
)
def test_empty_result_with_no_forecast_is_explained(
    run_hubbub, tmp_path, precision_metres, expected_hint
):
    background = generate_background(4, posts_per_day=5, has_text=False)
    posts = pl.concat([background, generate_crowd("pair", 2, 3, 2, metres=0)])
    posts.with_columns(precision=precision_metres).write_csv(tmp_path / "posts.csv")
    assert expected_hint in run_hubbub("detect", tmp_path / "posts.csv").stdout
