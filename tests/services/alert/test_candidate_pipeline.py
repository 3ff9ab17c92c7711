"""The binner, forecasters and alert stage together, on simulated posts."""

from itertools import pairwise

import numpy as np
import pytest

from hubbub.config.area import Area
from hubbub.services.app.admin.rebuild import rebuild_area
from hubbub.services.app.runtime.local import LocalRuntime
from hubbub.services.app.runtime.pipeline import CANDIDATE_STAGES
from hubbub.store import activity
from hubbub.times import DAY, HOUR, MINUTE
from hubbub.v1.candidates_pb2 import Candidates
from hubbub.v1.posts_pb2 import Mark, PostColumns, Posts

START = 19_700 * DAY
CROWD_POINT = (0.01013, 0.01027)
AREA = Area(shards=2, false_candidates=5, bbox=(0, 0, 0.02, 0.02), grid=(3, 3))


def simulate_background(days, posts_per_day, seed=0):
    """Return rows of (seconds since `START`, lat, lon)."""
    size = (int(days * posts_per_day), 3)
    return np.random.default_rng(seed).uniform(0, (days * DAY, 0.02, 0.02), size)


def simulate_crowd(start, users, minutes):
    times = start + np.linspace(1, minutes * MINUTE - 1, users)
    return np.column_stack([times, np.tile(CROWD_POINT, (users, 1))])


def make_record(rows, start, end, source="s", **mark_fields):
    """Return the posts of `rows` in [`start`, `end`), each by its own user, and a watermark."""
    indices = np.flatnonzero((rows[:, 0] >= start) & (rows[:, 0] < end))
    times, lat, lon = rows[indices].T
    columns = PostColumns(
        id=map(str, indices),
        user=(indices + ord(source[0]) * 10**6).tolist(),
        time=(START + times).astype(int).tolist(),
        lat=lat,
        lon=lon,
    )
    mark = Mark(source=source, start_time=START + start, complete_time=START + end, **mark_fields)
    return Posts(source=source, columns=columns, marks=[mark])


def run_pipeline(db, records, area=AREA, restart_interval=0):
    """Return the alert stage's messages."""
    runtime, outputs = LocalRuntime([area], CANDIDATE_STAGES), []
    for index, record in enumerate(records):
        record.area = area.name
        outputs += [m for m in runtime.process_message(record, db) if isinstance(m, Candidates)]
        if restart_interval and index % restart_interval == 0:
            runtime.save_checkpoints(db)
            runtime = LocalRuntime([area], CANDIDATE_STAGES)
    runtime.save_checkpoints(db)
    return outputs


def get_candidates(outputs, min_surprisal=0):
    return [c for output in outputs for c in output.candidates if c.peak.surprise >= min_surprisal]


@pytest.mark.parametrize(("days", "posts_per_day"), [(70, 4), (12, 40), (3, 600)])
def test_candidates_are_independent_of_batching_and_restarts(db, days, posts_per_day):
    crowd_times = [(days - 1) * DAY + 1000, int(0.6 * days * DAY)]
    crowds = [simulate_crowd(time, 20, 40) for time in crowd_times]
    rows = np.vstack([simulate_background(days, posts_per_day), *crowds])
    expected = get_candidates(run_pipeline(db, [make_record(rows, 0, days * DAY)]))
    assert len({c.id for c in expected if c.peak.surprise > 6}) == 2

    random_edges = np.random.default_rng(0).integers(0, days * DAY, 120).tolist()
    live_edges = [time + offset for time in crowd_times for offset in range(-HOUR, HOUR, 300)]
    edges = sorted({0, *random_edges, *live_edges, days * DAY})
    for table in reversed(activity.metadata.sorted_tables):
        if table.name in ("posts", "history", "activity", "checkpoints", "usual_spots"):
            db.execute(table.delete())
    records = [make_record(rows, start, end) for start, end in pairwise(edges)]
    assert get_candidates(run_pipeline(db, records, restart_interval=3)) == expected


def test_messages_of_a_sparse_stream_follow_its_posts(db):
    rows = np.vstack([simulate_background(730, 0.5), simulate_crowd(700 * DAY, 20, 40)])
    outputs = run_pipeline(db, [make_record(rows, 0, 730 * DAY)])
    assert len(outputs) < len(rows)
    assert get_candidates(outputs, 6)[0].tick_time <= START + 700 * DAY + 10 * MINUTE


@pytest.mark.parametrize("age_days", [0, 20])
@pytest.mark.parametrize("order", [1, -1])
def test_backfill_after_live_posts_loads_all_history_and_survives_a_rebuild(db, age_days, order):
    now = (3 + age_days) * DAY
    rows = np.vstack([simulate_background(3, 600), simulate_crowd(now + 600, 30, 5)])
    history = [
        make_record(rows, start * HOUR, end * HOUR, "history", backfill=True, ended=True)
        for start, end in pairwise([0, 20, 40, 58])
    ]
    outputs = run_pipeline(db, [make_record(rows, now, now + 300), *history[::order]])
    assert activity.get_latest_hour(db, AREA.name).history_hours == 58
    assert min(filter(None, (o.backfilled_start_time for o in outputs))) == START
    assert get_candidates(run_pipeline(db, [make_record(rows, now + 300, now + 900)]), 6)
    rebuild_area(db, AREA)
    assert activity.get_latest_hour(db, AREA.name).history_hours == 58


def test_expected_users_follow_source_coverage(db):
    stop_time, end = 3 * DAY, 3 * DAY + 4 * HOUR
    first = np.vstack([simulate_background(4, 2000), simulate_crowd(end - HOUR, 60, 60)])
    second = simulate_background(4, 2000, seed=1)
    register = Posts(marks=[Mark(source="a"), Mark(source="b")])
    records = [make_record(second, 0, stop_time, "b"), make_record(second, end, end, "b")]
    outputs = run_pipeline(db, [register, *records, make_record(first, 0, end, "a")])
    peak = get_candidates(outputs, 4)[-1].peak
    expected_users = 2000 / 9 * peak.window_minutes / (24 * 60)
    assert peak.expected_users < 1.25 * expected_users
    assert activity.get_latest_hour(db, AREA.name).mean.sum() == pytest.approx(2000 / 24, rel=0.15)


@pytest.mark.parametrize("step", [15 * MINUTE, HOUR])
def test_rounded_timestamps_open_a_candidate_only_for_a_crowd(db, step):
    rows = np.vstack([simulate_background(4, 1500), simulate_crowd(3 * DAY, 60, 100)])
    rows[:, 0] -= rows[:, 0] % step
    outputs = run_pipeline(db, [make_record(rows, 0, 4 * DAY)])
    assert outputs[-1].time_resolution_seconds == step
    (candidate,) = [c for c in get_candidates(outputs, 5) if c.ended]
    assert candidate.end_time >= START + 3 * DAY + HOUR


def test_daily_crowd_at_one_point_opens_no_candidate_in_the_second_week(db):
    crowds = [simulate_crowd(day * DAY + 12 * HOUR, 20, 10) for day in range(10)]
    rows = np.vstack([simulate_background(10, 400), *crowds])
    candidates = get_candidates(run_pipeline(db, [make_record(rows, 0, 10 * DAY)]), 5)
    assert START + DAY < max(c.tick_time for c in candidates) < START + 7 * DAY


def test_small_crowd_soon_after_a_large_one_opens_its_own_candidate(db):
    start = 2 * DAY + 16 * HOUR
    crowds = simulate_crowd(start - 4 * HOUR, 500, 120), simulate_crowd(start, 12, 15)
    rows = np.vstack([simulate_background(3, 400), *crowds])
    candidates = get_candidates(run_pipeline(db, [make_record(rows, 0, 3 * DAY)]), 3)
    later = [c for c in candidates if 0 <= c.tick_time - START - start < HOUR]
    assert later[0].tick_time <= START + start + 10 * MINUTE
    assert max(c.peak.users for c in later) < 20
