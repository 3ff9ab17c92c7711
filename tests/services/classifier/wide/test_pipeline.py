"""Wide events in the whole pipeline, with block-level events: simulated, then on real streams."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

from benchmarks.accuracy.wide_events import (
    BOSTON,
    DUTCH,
    HEFEI,
    find_wide_events,
    get_listed_events,
)
from hubbub.config.area import Area
from hubbub.events.footprint import get_footprint_distance
from hubbub.events.titles import WIDE_MODEL_NAME
from hubbub.services.app.runtime.local import LocalRuntime
from hubbub.services.app.runtime.pipeline import CANDIDATE_STAGES, CLASSIFIER
from hubbub.services.collector.files.reader import ReadOptions, read_posts
from hubbub.services.collector.files.replay import iter_file_records
from hubbub.services.simulator.city import CitySimulator
from hubbub.services.simulator.plan import SimulationPlan
from hubbub.times import HOUR, MINUTE
from hubbub.v1.events_pb2 import Event, Events
from tests.services.classifier.wide.streams import DISTRICT, NOON, Stream

AMSTERDAM, GRONINGEN = (52.37, 4.89), (53.22, 6.57)


def detect_events(db, frame: pl.DataFrame, timezone="UTC") -> tuple[list[Event], list[Event]]:
    """Return the listed wide events and block-level events."""
    area = Area(timezone=timezone)
    runtime = LocalRuntime([area], (*CANDIDATE_STAGES, CLASSIFIER))
    with read_posts([frame], ReadOptions(timezone=timezone)) as posts:
        messages = [
            message
            for record in iter_file_records(posts, area)
            for message in runtime.process_message(record, db)
            if isinstance(message, Events)
        ]
    events = get_listed_events([event for message in messages for event in message.events])
    wide_events = [event for event in events if event.evidence.model == WIDE_MODEL_NAME]
    return wide_events, [event for event in events if event not in wide_events]


def to_timestamp(local_time: str, timezone: str) -> float:
    return datetime.fromisoformat(local_time).replace(tzinfo=ZoneInfo(timezone)).timestamp()


@pytest.mark.parametrize("block_start", [NOON - 30 * MINUTE, NOON + 30 * MINUTE])
def test_only_block_events_on_its_topic_get_the_parent_id(db, block_start):
    stream = Stream()
    stream.add_burst(["blackout"], size=80)
    stream.add_burst(
        ["blackout elevator stuck", "blackout rescue"], 30, sigma=30, start=block_start
    )
    concert_point = (DISTRICT[0] + 1000, DISTRICT[1])
    concert_ids = stream.add_burst(["concert band", "concert encore"], 30, concert_point, 30)
    [wide_event], block_events = detect_events(db, stream.to_frame().drop("title"))
    parent_ids = {
        (not concert_ids.isdisjoint(event.post_ids), event.parent_id) for event in block_events
    }
    assert parent_ids == {(True, ""), (False, wide_event.id)}
    assert concert_ids.isdisjoint(wide_event.post_ids)


def test_a_parade_is_no_wide_event(db):
    stream = Stream()
    points = stream.sample_around(150, sigma=60) + np.linspace((0, 0), (2400, 0), 150)
    stream.add_posts(["parade floats"], stream.sample_times(150, NOON, 150 * MINUTE), points)
    wide_events, block_events = detect_events(db, stream.to_frame().drop("title"))
    assert block_events
    assert not wide_events


def test_a_simulated_city_has_no_wide_event(tmp_path):
    plan = SimulationPlan(seed=5, days=4, posts_per_day=4000, grid=(10, 10), events_per_day=20)
    CitySimulator(plan).write_files(tmp_path / "posts.csv")
    assert not find_wide_events(tmp_path / "posts.csv", plan.create_area())[0]


@pytest.mark.parametrize("first_time", ["2015-03-25", "2015-03-27", "2015-03-27 09:14"])
def test_the_dutch_power_cut_is_one_event(db, research_data, first_time):
    name, timezone = DUTCH
    frame = pl.read_csv(research_data / name, infer_schema=False).filter(
        pl.col("time") >= first_time
    )
    [event], block_events = detect_events(db, frame, timezone)
    ids = set(frame.filter(pl.col("text").str.contains("(?i)stroom"))["id"])
    assert event.detect_time.seconds <= to_timestamp("2015-03-27 09:45", timezone)
    assert len(ids.intersection(event.post_ids)) >= 0.6 * len(ids)
    assert event.kind == "outage"
    assert get_footprint_distance(event, AMSTERDAM) == 0
    assert get_footprint_distance(event, GRONINGEN) > 50_000
    assert len(block_events) < 80


def test_boston_has_its_storm_and_few_other_events(db, research_data):
    name, timezone = BOSTON
    frame = pl.read_csv(research_data / name, infer_schema=False)
    frame = frame.filter(pl.col("OPEN_DT").is_between(pl.lit("07/27"), pl.lit("08/10")))
    wide_events, block_events = detect_events(db, frame, timezone)
    [storm] = [event for event in wide_events if event.kind == "storm"]
    deadline = to_timestamp("2015-08-04 16:30", timezone)
    assert deadline - HOUR < storm.detect_time.seconds <= deadline
    assert storm.users >= 60
    assert len(wide_events) + len(block_events) <= 14


def test_national_day_greetings_in_hefei_are_no_event(research_data):
    name, timezone = HEFEI
    assert not find_wide_events(research_data / name, Area(timezone=timezone))[0]
