"""Tests of the default method on simulated crowds, in a uniform background of everyday posts."""

import numpy as np
import polars as pl
import pytest

from hubbub.config.area import Area
from hubbub.services.app.api.retrospective import prepend_history
from hubbub.services.app.runtime.local import LocalRuntime
from hubbub.services.app.runtime.pipeline import CANDIDATE_STAGES
from hubbub.services.classifier.model import ASSETS_DIRECTORY, load_bundled_model
from hubbub.services.classifier.stage import ClassifierStage
from hubbub.services.collector.files.reader import read_posts
from hubbub.services.collector.files.replay import iter_file_records
from hubbub.store.database import create_temporary_store
from hubbub.times import DAY, HOUR, MINUTE
from hubbub.v1.candidates_pb2 import Candidates
from hubbub.v1.events_pb2 import EVENT_STATE_ENDED, EVENT_STATE_OPEN

START = 20_003 * DAY  # a Monday
SOUTH, WEST, SIDE_METRES = 40.7, -74.0, 2500
EVERYDAY_WORDS = [
    f"{a}{b}{c}" for a in ("ka", "lo", "mi", "tu") for b in "bdgmnprs" for c in "aeiou"
]
FIRE_WORDS = ["warehouse", "smoke", "flames", "firefighters", "blaze", "roof"]
OTHER_WORDS = ["teachers", "wages", "picket", "union", "placards", "strike"]
YANKEE_STADIUM_VENUE = "191"  # in the research data
APP_CAPTION = "I'm at Harbour Street Music Hall in Newtown, NY https://example.org/x"


def build_posts(name, times, east, north, captions):
    ids = [f"{name}-{index}" for index in range(len(times))]
    lat, lon = SOUTH + north / 111_195, WEST + east / 84_300
    times = START + np.asarray(times, int)
    return pl.DataFrame(
        {"id": ids, "user": ids, "time": times, "lat": lat, "lon": lon, "text": captions}
    )


def generate_background(days, posts_per_day=1200, has_text=True):
    rng, count = np.random.default_rng(0), days * posts_per_day
    hours = rng.normal(14, 5, count) % 24
    captions = [" ".join(rng.choice(EVERYDAY_WORDS, 4)) * has_text for _ in range(count)]
    times = rng.integers(days, size=count) * DAY + hours * HOUR
    return build_posts("background", times, *rng.uniform(0, SIDE_METRES, (2, count)), captions)


def generate_crowd(name, day, hour, size, caption="", minutes=40, east=1200, metres=20):
    """`caption` is a string, or a list from which each post takes two words."""
    rng = np.random.default_rng([day, hour, size])
    times = day * DAY + hour * HOUR + rng.uniform(0, minutes * MINUTE, size)
    captions = [
        caption if isinstance(caption, str) else " ".join(rng.choice(caption, 2, replace=False))
        for _ in range(size)
    ]
    return build_posts(name, times, *rng.normal([[east], [1200]], metres / 2, (2, size)), captions)


@pytest.fixture
def detect_revisions(tmp_path_factory):
    """Return a function that runs the stages on frames, and returns each event's last revision."""

    def detect(*frames, area=None, retrospective=False):
        area = area or Area()
        store = create_temporary_store(tmp_path_factory.mktemp("store") / "store.db")
        runtime, revisions = LocalRuntime([area], CANDIDATE_STAGES), {}
        with read_posts([pl.concat(frames)]) as posts, store.begin() as db:
            start_time = posts.summary.first_time * retrospective
            classifier = ClassifierStage(area, report_start_time=start_time)
            replayed = prepend_history(posts, area) if retrospective else posts
            for record in iter_file_records(replayed, area):
                for message in runtime.process_message(record, db):
                    if isinstance(message, Candidates):
                        (events,) = classifier.process_message(message, db)
                        revisions |= {event.id: event for event in events.events}
        store.dispose()
        return list(revisions.values())

    return detect


def select_reported(events, name=""):
    return [
        event
        for event in events
        if event.state in (EVENT_STATE_OPEN, EVENT_STATE_ENDED)
        and sum(post_id.startswith(name) for post_id in event.post_ids) >= 3
    ]


def get_delay_minutes(event, day, hour):
    return (event.detect_time.seconds - START - day * DAY - hour * HOUR) / MINUTE


@pytest.mark.parametrize(
    ("size", "caption"), [(80, APP_CAPTION), (150, ""), (150, EVERYDAY_WORDS), (30, FIRE_WORDS)]
)
def test_crowd_is_one_event_whatever_its_captions(detect_revisions, size, caption):
    events = detect_revisions(generate_background(4), generate_crowd("crowd", 3, 15, size, caption))
    (event,) = select_reported(events)
    assert sum(post_id.startswith("crowd") for post_id in event.post_ids) >= 0.9 * size
    assert event.probability >= 0.5 and get_delay_minutes(event, 3, 15) <= 20


def test_accounts_that_post_in_step_are_not_an_event(detect_revisions):
    times, point = 3 * DAY + 4 * HOUR + np.array([43, 44, 44, 45]), np.full(4, 300)
    ring = build_posts("ring", times, point, point, ["Mooie oogst in Rotterdam"] * 4)
    assert not select_reported(detect_revisions(generate_background(4), ring))


def test_new_topic_after_large_crowd_is_prompt(detect_revisions):
    large = generate_crowd("large", 3, 12, 500, FIRE_WORDS, minutes=120)
    small = generate_crowd("small", 3, 16, 12, OTHER_WORDS, minutes=20)
    (alone,) = select_reported(detect_revisions(generate_background(4), small), "small")
    (after,) = select_reported(detect_revisions(generate_background(4), large, small), "small")
    assert after.users < 25
    assert get_delay_minutes(after, 3, 16) <= get_delay_minutes(alone, 3, 16) + 5


@pytest.mark.parametrize("caption", ["", EVERYDAY_WORDS, OTHER_WORDS])
def test_daily_gathering_is_not_an_event_in_second_week(detect_revisions, caption):
    routine = [
        generate_crowd(f"noon{day}", day, 12, 20, caption, 15, metres=0) for day in range(10)
    ]
    events = detect_revisions(generate_background(10, 1000, has_text=bool(caption)), *routine)
    assert not [e for e in select_reported(events) if e.start_time.seconds > START + 7 * DAY]


def test_times_floored_to_the_hour_give_only_the_real_event(detect_revisions):
    posts = pl.concat([generate_background(6), generate_crowd("fire", 5, 15, 30, FIRE_WORDS)])
    events = detect_revisions(posts.with_columns(pl.col("time") // HOUR * HOUR))
    assert len(select_reported(events)) == len(select_reported(events, "fire")) == 1


def test_event_is_found_in_coordinates_rounded_to_two_decimals(detect_revisions):
    posts = pl.concat([generate_background(6), generate_crowd("fire", 5, 15, 60, FIRE_WORDS)])
    events = detect_revisions(posts.with_columns(pl.col("lat", "lon").round(2)))
    assert len(select_reported(events)) == len(select_reported(events, "fire")) == 1


@pytest.mark.parametrize("has_text", [False, True])
def test_uniform_noise_gives_no_event(detect_revisions, has_text):
    assert not select_reported(detect_revisions(generate_background(20, 500, has_text)))


def test_crowd_that_disperses_early_loses_its_crowd_evidence(detect_revisions):
    posts = generate_background(9, 2500, False), generate_crowd("few", 8, 9, 9, minutes=12)
    (event,) = [event for event in detect_revisions(*posts) if "few-0" in event.post_ids]
    assert event.evidence.detect_features["crowd_odds"] > 0 > event.evidence.features["crowd_odds"]


def test_sharp_rise_in_an_old_crowd_is_a_second_event(detect_revisions):
    queue = generate_crowd("queue", 3, 10, 50, minutes=8 * 60)
    game = generate_crowd("game", 3, 18, 100, minutes=90)
    events = detect_revisions(generate_background(4, has_text=False), queue, game)
    first, second = sorted(select_reported(events), key=lambda event: event.detect_time.seconds)
    assert get_delay_minutes(first, 3, 10) < 180 and 0 < get_delay_minutes(second, 3, 18) <= 15


def test_crowd_at_often_busy_location_is_recurring(detect_revisions):
    busy = [generate_crowd(f"busy{day}", day, 14, 9, minutes=150) for day in range(2, 26, 3)]
    crowds = [generate_crowd(f"at{east}", 27, 14, 40, east=east) for east in (300, 1200)]
    events = detect_revisions(generate_background(28, 1200, False), *busy, *crowds)
    (novel,), (usual,) = (select_reported(events, name) for name in ("at300", "at1200"))
    assert usual.recurring and not novel.recurring and usual.severity < novel.severity


def test_stadium_crowds_in_real_check_ins_become_recurring(research_data, run_hubbub, tmp_path):
    posts = pl.read_csv(research_data / "nyc-checkins-2012/posts.csv")
    posts.filter(pl.col("time") < "2012-05-20").write_csv(tmp_path / "posts.csv")
    options = "--timezone", "America/New_York", "--out", tmp_path / "events.csv"
    run_hubbub("detect", tmp_path / "posts.csv", *options)
    events = pl.read_csv(tmp_path / "events.csv", schema_overrides={"venue": pl.String})
    is_recurring = events.filter(venue=YANKEE_STADIUM_VENUE).sort("start_time")["recurring"]
    assert len(is_recurring) >= 8 and not is_recurring[0] and is_recurring[3:].all()


def test_new_area_reports_large_crowd_in_its_first_hours(detect_revisions):
    background = generate_background(1, has_text=False).filter(pl.col("time") > START + 12 * HOUR)
    (event,) = select_reported(detect_revisions(background, generate_crowd("crowd", 0, 14, 80)))
    assert get_delay_minutes(event, 0, 14) <= 20


@pytest.mark.parametrize(("days", "caption"), [(1, FIRE_WORDS), (1, ""), (4, FIRE_WORDS), (8, "")])
def test_retrospective_finds_small_event_on_first_day(detect_revisions, days, caption):
    posts = generate_background(days), generate_crowd("crowd", 0, 9, 20, caption)
    (event,) = select_reported(detect_revisions(*posts, retrospective=True))
    assert sum(post_id.startswith("crowd") for post_id in event.post_ids) >= 15
    assert all(post_id.startswith(("crowd", "background")) for post_id in event.post_ids)


def test_configured_model_also_scores_posts_with_no_text(detect_revisions, tmp_path):
    posts = generate_background(3, has_text=False), generate_crowd("crowd", 2, 15, 80)
    model = load_bundled_model("default").model_copy(update={"threshold": 1, "name": "strict"})
    model.write_file(tmp_path / "strict.json")
    events = detect_revisions(*posts, area=Area(model=tmp_path / "strict.json"))
    assert {event.evidence.model for event in events} == {"strict"} and not select_reported(events)
    assert select_reported(
        detect_revisions(*posts, area=Area(model=ASSETS_DIRECTORY / "default.json"))
    )


def test_short_file_is_retrospective_by_default_and_says_so(run_hubbub, tmp_path):
    posts = pl.concat([generate_background(1), generate_crowd("crowd", 0, 9, 12, FIRE_WORDS)])
    posts.write_csv(tmp_path / "day.csv")
    output = run_hubbub("detect", tmp_path / "day.csv").stdout
    assert "Found 1 event in" in output and "--retrospective is on" in output
    assert "is on" not in run_hubbub("detect", tmp_path / "day.csv", "--no-retrospective").stdout
