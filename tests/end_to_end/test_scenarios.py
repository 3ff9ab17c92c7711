"""Tests of the default method on scripted scenarios added to a city without events."""

import random
from collections import defaultdict

import polars as pl
import pytest

from hubbub.services.app.runtime.local import LocalRuntime
from hubbub.services.app.runtime.pipeline import CANDIDATE_STAGES, CLASSIFIER
from hubbub.services.collector.files.reader import ReadOptions, read_posts
from hubbub.services.collector.files.replay import iter_file_records
from hubbub.services.simulator.city import CitySimulator
from hubbub.services.simulator.plan import SimulationPlan
from hubbub.store.database import create_temporary_store
from hubbub.times import MINUTE
from hubbub.v1.events_pb2 import (
    CATEGORY_ENTERTAINMENT,
    CATEGORY_GATHERING,
    CATEGORY_INCIDENT,
    EVENT_STATE_ENDED,
    EVENT_STATE_OPEN,
    EVENT_STATE_REJECTED,
    Events,
)

PLAN = SimulationPlan(
    seed=5, days=5, posts_per_day=2000, grid=(6, 6), events_per_day=0, decoys=False
)
SOUTH, WEST, NORTH, EAST = PLAN.bbox
FIRE = ["warehouse fire", "huge smoke", "flames rising", "firefighters arriving", "warehouse roof"]
BAND = ["moonlit owls", "concert tonight", "owls encore", "amazing band", "guitar solo"]
MARCH = ["teachers strike", "protest march", "fair wages", "teachers rally", "picket line"]
CHINESE = ["仓库着火了", "好大的浓烟", "消防车来了", "仓库火灾", "火势很猛"]
UNRELATED_WORDS = [
    "coffee",
    "tired",
    "homework",
    "puppy",
    "sunset",
    "haircut",
    "laundry",
    "pizza",
    "traffic",
    "novel",
    "jogging",
    "tea",
]


def generate_scenario_posts(
    name, start_time, row, column, generate_text, size=24, user_count=None, drift=0.0
):
    """Return one post per minute at cell (`row`, `column`), drifting `drift` cells east."""
    rng = random.Random(name)
    return [
        {
            "id": f"{name}-{n}",
            "user": f"{name}{n % (user_count or size)}",
            "time": start_time + n * MINUTE,
            "lat": SOUTH + (NORTH - SOUTH) * rng.gauss(row, 0.04) / 6,
            "lon": WEST + (EAST - WEST) * rng.gauss(column + drift * n / size, 0.04) / 6,
            "text": generate_text(rng),
        }
        for n in range(size)
    ]


def create_text_generator(phrases):
    return lambda rng: ", ".join(rng.sample(phrases, 2))


def generate_weather_text(rng):
    return f"Wind {rng.randrange(30)} km/h Barometer {rng.randrange(990, 1030)} hPa Rain today"


SCENARIO_POSTS = [
    *generate_scenario_posts(
        "fire", PLAN.get_timestamp(3, 9), 1.5, 1.5, create_text_generator(FIRE)
    ),
    *generate_scenario_posts(
        "band", PLAN.get_timestamp(3, 13), 4.2, 4.2, create_text_generator(BAND)
    ),
    *generate_scenario_posts(
        "rally", PLAN.get_timestamp(3, 13), 4.8, 4.8, create_text_generator(MARCH)
    ),
    *generate_scenario_posts(
        "corner", PLAN.get_timestamp(3, 18), 3, 2, create_text_generator(FIRE)
    ),
    *generate_scenario_posts(
        "march", PLAN.get_timestamp(4, 9), 2.5, 1.5, create_text_generator(MARCH), size=90, drift=2
    ),
    *generate_scenario_posts(
        "chinese", PLAN.get_timestamp(4, 13), 0.5, 4.5, create_text_generator(CHINESE)
    ),
    *generate_scenario_posts(
        "flood",
        PLAN.get_timestamp(4, 15),
        5.5,
        0.5,
        create_text_generator(FIRE),
        size=60,
        user_count=1,
    ),
    *generate_scenario_posts("bots", PLAN.get_timestamp(4, 17), 5.5, 2.5, generate_weather_text),
    *generate_scenario_posts(
        "strangers",
        PLAN.get_timestamp(4, 19),
        0.5,
        0.5,
        lambda _: UNRELATED_WORDS.pop(),
        size=len(UNRELATED_WORDS),
    ),
]


@pytest.fixture(scope="module")
def event_histories(tmp_path_factory):
    """Per scenario, the revisions of each event that contains at least three of its posts."""
    directory, area = tmp_path_factory.mktemp("city"), PLAN.create_area()
    CitySimulator(PLAN).write_files(directory / "background.csv")
    pl.DataFrame(SCENARIO_POSTS).write_csv(directory / "injected.csv")
    runtime, revisions = LocalRuntime([area], [*CANDIDATE_STAGES, CLASSIFIER]), defaultdict(list)
    with (
        read_posts(sorted(directory.glob("*.csv")), ReadOptions()) as posts,
        create_temporary_store(directory / "store.db").begin() as db,
    ):
        for record in iter_file_records(posts, area):
            for message in runtime.process_message(record, db):
                for event in message.events if isinstance(message, Events) else ():
                    revisions[event.id].append(event)
    histories_by_scenario = defaultdict(list)
    for history in revisions.values():
        names = [post.partition("-")[0] for post in history[-1].post_ids]
        for name in set(names):
            if names.count(name) >= 3 and history[-1].state != EVENT_STATE_REJECTED:
                histories_by_scenario[name].append(history)
    return histories_by_scenario


def test_event_opens_grows_and_ends_under_one_id(event_histories):
    (history,) = event_histories["fire"]
    first, *_, last = history
    assert (first.state, last.state) == (EVENT_STATE_OPEN, EVENT_STATE_ENDED)
    assert [event.revision for event in history] == list(range(1, len(history) + 1))
    assert first.users < 24 <= last.users
    assert last.detect_time.seconds <= PLAN.get_timestamp(3, 9) + 10 * MINUTE


def test_event_has_category_title_and_evidence(event_histories):
    event = event_histories["fire"][0][-1]
    assert event.category == CATEGORY_INCIDENT and "warehouse" in event.keywords
    assert any(phrase in event.title.lower() for phrase in FIRE)
    assert all(post.startswith("fire-") for post in event.top_post_ids)
    assert "users posted in" in event.evidence.reasons[0]


def test_concurrent_events_in_one_cell_are_separate(event_histories):
    (band,), (rally,) = event_histories["band"], event_histories["rally"]
    assert (band[-1].category, rally[-1].category) == (CATEGORY_ENTERTAINMENT, CATEGORY_GATHERING)


@pytest.mark.parametrize(("name", "size"), [("corner", 24), ("march", 90)])
def test_event_spanning_cells_is_reported_once(event_histories, name, size):
    (history,) = event_histories[name]
    assert sum(post.startswith(name) for post in history[-1].post_ids) >= 0.8 * size


def test_chinese_text_determines_category_and_title(event_histories):
    ((*_, event),) = event_histories["chinese"]
    assert event.category == CATEGORY_INCIDENT and event.kind == "fire"
    assert event.title.startswith(f"Fire: {event.topic} near ")
    assert any(event.topic in p for p in CHINESE)


@pytest.mark.parametrize("name", ["flood", "bots", "strangers"])
def test_decoy_is_not_reported(event_histories, name):
    assert not event_histories[name]
