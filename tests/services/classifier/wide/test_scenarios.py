"""What is a wide event and what is not, on simulated streams."""

import numpy as np
import pytest

from hubbub.authorless import AUTHORLESS_USER_LIMIT
from hubbub.cells import METRES_PER_DEGREE
from hubbub.config.area import Area
from hubbub.events.footprint import get_footprint_distance
from hubbub.events.posts import Post
from hubbub.services.classifier.wide.detector import WideEventDetector
from hubbub.times import DAY, HOUR, MINUTE
from hubbub.v1.events_pb2 import EVENT_STATE_ENDED
from tests.services.classifier.wide.streams import (
    CHINESE_WORDS,
    DISTRICT,
    NOON,
    REQUEST_TYPES,
    SOURCE,
    START,
    Driver,
    Stream,
)

DISTRICT_POINT = (DISTRICT[1] / METRES_PER_DEGREE, DISTRICT[0] / METRES_PER_DEGREE)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("captions", "options"),
    [
        pytest.param(["blackout", "#blackoutnow", "blackouts"], {}, id="word forms"),
        pytest.param(["sähkökatko", "sähkökatkon", "#sähkökatkos"], {}, id="no keyword list"),
        pytest.param(
            ["小区停电了", "突然停电", "停电通知"], {"words": CHINESE_WORDS}, id="chinese"
        ),
        pytest.param(["quux zorp", "zorp flim", "flim wibble", "wibble quux"], {}, id="four words"),
        pytest.param(["Sewer Backup"], {"has_authors": False}, id="request type"),
    ],
)
def test_a_district_burst_is_one_event_with_its_posts(db, captions, options, seed):
    stream = Stream(seed, **options)
    ids = stream.add_burst(captions)
    [event] = Driver(db, stream).run_until()
    assert len(ids.intersection(event.post_ids)) >= 0.9 * len(ids)
    assert ids.issuperset(event.post_ids)
    assert event.users == len(event.post_ids)
    assert event.detect_time.seconds <= NOON + 45 * MINUTE
    assert event.state == EVENT_STATE_ENDED
    assert event.probability > 0.9
    assert get_footprint_distance(event, DISTRICT_POINT) == 0
    assert get_footprint_distance(event, (0.05, -0.05)) > 3000


def test_a_burst_of_a_common_word_is_found_in_a_dense_stream(db):
    stream = Stream(hourly_count=400)
    size = 20 * 41
    stream.add_posts(
        ["water"], stream.sample_times(size, START, 41 * HOUR), stream.sample_city(size)
    )
    ids = stream.add_burst(["water"], size=80)
    [event] = Driver(db, stream).run_until()
    assert len(ids.intersection(event.post_ids)) >= 0.8 * len(event.post_ids) >= 50


def test_a_district_on_longitude_180_is_one_event(db):
    stream = Stream(origin_lon=180)
    stream.add_burst(["blackout"], centre=(0, 0))
    [event] = Driver(db, stream).run_until()
    assert abs(event.lon) > 179.99
    assert event.users >= 55


def test_distant_districts_with_one_term_are_two_events(db):
    stream = Stream()
    first = stream.add_burst(["flooding"], centre=(-7000, 7000), sigma=900)
    second = stream.add_burst(["flooding"], centre=(7000, -7000), sigma=900, start=NOON + HOUR)
    events = Driver(db, stream).run_until()
    assert len(events) == 2
    assert first.issuperset(events[0].post_ids)
    assert second.issuperset(events[1].post_ids)


def test_a_burst_that_spreads_stays_one_event(db):
    stream = Stream()
    ids = stream.add_burst(["flooding"], sigma=900)
    ids |= stream.add_burst(["flooded"], size=120, sigma=2500, start=NOON + HOUR)
    [event] = Driver(db, stream).run_until()
    assert len(ids.intersection(event.post_ids)) >= 0.85 * len(ids)


def test_a_burst_that_resumes_reopens_its_event(db):
    stream = Stream()
    stream.add_burst(["blackout"], start=NOON - 3 * HOUR)
    stream.add_burst(["blackout"], start=NOON + 2 * HOUR)
    driver = Driver(db, stream)
    assert [event.state for event in driver.run_until(NOON + HOUR)] == [EVENT_STATE_ENDED]
    [event] = driver.run_until()
    assert event.users >= 110


def test_an_incident_does_not_mask_the_next_day(db):
    stream = Stream()
    stream.add_burst(["blackout"], start=NOON - DAY)
    stream.add_burst(["blackout"])
    assert len(Driver(db, stream).run_until()) == 2


@pytest.mark.parametrize(("caption", "hour"), [("blackout", 0), ("blackout", 2), ("quux", 3)])
def test_a_cold_start_finds_a_burst_in_its_first_hours(db, caption, hour):
    stream = Stream()
    ids = stream.add_burst([caption], start=START + hour * HOUR)
    [event] = Driver(db, stream).run_until(START + (hour + 3) * HOUR)
    assert len(ids.intersection(event.post_ids)) >= 0.9 * len(ids)


@pytest.mark.parametrize(("request_type", "event_count"), [("Sign Repair", 0), ("Flooding", 1)])
def test_on_the_first_day_only_an_incident_type_can_burst(db, request_type, event_count):
    stream = Stream(has_authors=False)
    stream.add_burst([request_type], start=START + 10 * HOUR)
    assert len(Driver(db, stream).run_until(START + 12 * HOUR)) == event_count


@pytest.mark.parametrize(
    ("caption", "event_count"),
    [
        ("earthquake", 1),
        ("earthquake https://example.org/news", 0),
        ("#thevoice", 0),
        ("good morning", 0),
        ("plane crash", 0),
    ],
)
def test_an_area_wide_burst_must_be_an_incident_at_first_hand(db, caption, event_count):
    stream = Stream()
    stream.add_posts([caption], stream.sample_times(200), stream.sample_city(200))
    assert len(Driver(db, stream).run_until()) == event_count


def test_television_talk_in_one_language_region_is_no_event(db):
    stream, region, size = Stream(hourly_count=600), (150_000, 0), 400 * 41
    times = stream.sample_times(size, START, 41 * HOUR)
    stream.add_posts([""], times, stream.sample_around(size, region, 20_000))
    stream.add_burst(["#thuis"], size=40, centre=region, sigma=20_000)
    assert not Driver(db, stream).run_until()


def test_weather_bots_are_no_event(db):
    stream = Stream()
    stations, users = stream.sample_around(30), np.arange(30) + 10**6
    for time in range(START, NOON + 2 * HOUR, HOUR):
        caption = f"temperature humidity wind pressure {'storm' if time >= NOON else 'dry'}"
        stream.add_posts([caption], np.full(30, time), stations, users, filler_count=1)
    assert not Driver(db, stream).run_until()


@pytest.mark.parametrize("decoy", ["city-level point", "one user", "copied text", "two blocks"])
def test_a_burst_needs_independent_reports_from_many_blocks(db, decoy):
    stream = Stream()
    times, points = stream.sample_times(80), stream.sample_around(80)
    if decoy == "city-level point":
        stream.add_posts(["blackout"], times, np.zeros((80, 2)))
    elif decoy == "one user":
        stream.add_posts(["blackout"], times, points, users=np.full(80, 10**6))
    elif decoy == "copied text":
        stream.add_posts(["blackout sale buy cheap candles today"], times, points, filler_count=0)
    else:
        stream.add_burst(["blackout"], sigma=140)
        stream.add_burst(["blackout"], centre=(1000, -3000), sigma=140)
    assert not Driver(db, stream).run_until()


@pytest.mark.parametrize("request_type", ["Sign Repair", "Tree Emergencies"])
@pytest.mark.parametrize("entry", ["bulk", "route"])
def test_requests_that_staff_enter_across_a_district_are_no_event(db, request_type, entry):
    stream = Stream(has_authors=False)
    if entry == "bulk":
        times, points = stream.sample_times(40, NOON, 40), stream.sample_around(40)
    else:
        steps = stream.rng.normal((150, 0), 150, (40, 2))
        times, points = stream.sample_times(40), steps.cumsum(axis=0)
    stream.add_posts([request_type], times, points)
    assert not Driver(db, stream).run_until()


@pytest.mark.parametrize(
    ("case", "is_batch"),
    [("residents", False), ("bulk", True), ("route", True), ("desk", True), ("routine", True)],
)
def test_a_block_of_requests_is_a_staff_batch_unless_independent_and_unusual(db, case, is_batch):
    stream, request_type = Stream(has_authors=False), REQUEST_TYPES[0]
    times = stream.sample_times(12, NOON, 30 if case == "bulk" else HOUR)
    points = stream.sample_around(12, sigma=0 if case == "desk" else 40)
    if case == "route":
        points[:, 0] = 60 * np.arange(12)
    if case == "routine":
        for start in range(START + HOUR, NOON - 4 * HOUR, 8 * HOUR):
            stream.add_burst([request_type], size=25, sigma=40, start=start)
    ids = stream.add_posts([request_type], times, points)
    driver = Driver(db, stream)
    driver.run_until(NOON + HOUR)
    cluster_posts = [
        Post(*(row[name] for name in Post._fields[:5]), text=row["title"], source=SOURCE)
        for row in stream.rows
        if row["id"] in ids
    ]
    assert driver.detector.is_staff_batch(cluster_posts) == is_batch
    assert not driver.detector.is_staff_batch([post._replace(user=1) for post in cluster_posts])


@pytest.mark.parametrize(
    ("request_type", "row_count", "expected"),
    [("Sign Repair", 5, True), ("Sign Repair", 6, False), ("Flooding", 3, False)],
)
def test_a_few_routine_requests_need_no_scoring(request_type, row_count, expected):
    detector = WideEventDetector(Area())
    users = range(AUTHORLESS_USER_LIMIT - row_count, AUTHORLESS_USER_LIMIT)
    posts = [Post(NOON, str(user), user, 0, 0, text=request_type) for user in users]
    assert detector.has_only_staff_batches(posts) == expected
    assert not detector.has_only_staff_batches([post._replace(user=1) for post in posts])


@pytest.mark.parametrize(
    "options",
    [
        {"area": Area(method="paper")},
        {"area": Area(min_probability=1)},
        {"report_start_time": NOON + 4 * HOUR},
    ],
)
def test_settings_suppress_wide_events(db, options):
    stream = Stream()
    stream.add_burst(["blackout"])
    assert not Driver(db, stream, **options).run_until()


def test_a_copy_of_the_burst_before_report_start_time_does_not_mask_it(db):
    stream = Stream()
    stream.add_burst(["sähkökatko"], start=NOON - DAY)
    ids = stream.add_burst(["sähkökatko"])
    [event] = Driver(db, stream, report_start_time=START + DAY + 7 * MINUTE).run_until()
    assert ids.issuperset(event.post_ids)
