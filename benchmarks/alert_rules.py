"""The time that 10,000 rules add to a tick of the event sink, on simulated posts and events."""

import json
import random
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory

from sqlalchemy import Engine

from benchmarks.harness import SEED, BenchmarkResult, measure_cpu_seconds
from hubbub.config.area import Area
from hubbub.services.query.notifications.rule_index import get_active_rules
from hubbub.services.query.notifications.rules import set_default_values
from hubbub.services.query.sinks import EventSink
from hubbub.store import alerts, posts, subscriptions
from hubbub.store.database import create_temporary_store
from hubbub.times import DAY, HOUR
from hubbub.v1.events_pb2 import Event, Events
from hubbub.v1.subscriptions_pb2 import Subscription

AREA = Area(name="city", bbox=(40.55, -74.15, 40.85, -73.75))  # 33 km square
START_TIME = 20_000 * DAY
RULE_COUNT, OPEN_EVENTS, EVENT_TICKS = 10_000, 5, 12
WORDS = [f"w{rank}" for rank in range(1, 20_001)]
ZIPF_WEIGHTS = [1 / rank for rank in range(1, len(WORDS) + 1)]
RULE_WORDS = WORDS[200:5000]  # each is in 0.02% to 0.6% of posts


def choose_point(rng: random.Random) -> dict[str, float]:
    assert AREA.bbox
    south, west, north, east = AREA.bbox
    return {"lat": rng.uniform(south, north), "lon": rng.uniform(west, east)}


def create_subscription(rng: random.Random, number: int) -> Subscription:
    """Half are watch rules. 45% have a circle, 45% a polygon, and 10% only words."""
    subscription = Subscription(
        id=str(number), alert_on_doubling=True, rate_limit={"max_alerts": 9}
    )
    point, shape = choose_point(rng), rng.random()
    if shape < 0.45:
        subscription.MergeFrom(
            Subscription(circle={**point, "radius_metres": rng.uniform(200, 2000)})
        )
    elif shape < 0.9:
        size = rng.uniform(0.002, 0.02)
        corners = ((-size, 0), (0, size), (size, 0), (0, -size), (-size, 0))
        ring = [[point["lon"] + east, point["lat"] + north] for east, north in corners]
        subscription.polygon = json.dumps({"type": "Polygon", "coordinates": [ring]})
    if number % 2:
        subscription.watch.min_users = rng.choice([1, 3, 5])
    if number % 2 or shape >= 0.9:
        subscription.words.extend(rng.sample(RULE_WORDS, 3))
    set_default_values(subscription)
    return subscription


def write_tick(engine: Engine, tick: int, post_count: int) -> Events:
    """Store the posts of `tick`, and return its revisions. Both depend only on the seed."""
    rng = random.Random(SEED + tick)
    words = rng.choices(WORDS, ZIPF_WEIGHTS, k=12 * post_count)
    common = {"area": AREA.name, "source": "feed", "tick": tick, "cell": 0, "time": tick - 1}
    rows = [
        {"id": f"{tick}-{n}", "user": rng.getrandbits(40), "hour": (tick - 1) // HOUR}
        | {"text": " ".join(words[n::post_count]), **common, **choose_point(rng)}
        for n in range(post_count)
    ]
    with engine.begin() as db:
        posts.insert_posts(db, {name: [row[name] for row in rows] for name in rows[0]})
    message = Events(area=AREA.name, end_time=tick)
    for slot in range(OPEN_EVENTS):
        generation, age = divmod(tick // AREA.tick_seconds + 2 * slot, EVENT_TICKS)
        event_rng = random.Random(f"{SEED}-{slot}-{generation}")
        event = Event(id=f"{slot}-{generation}", area=AREA.name, state="EVENT_STATE_OPEN")
        event.MergeFrom(Event(keywords=event_rng.sample(RULE_WORDS, 8), users=5 + 3 * age))
        event.lat, event.lon = choose_point(event_rng).values()
        event.start_time.seconds = event.end_time.seconds = event.update_time.seconds = tick
        message.events.append(event)
    return message


def process_tick(engine: Engine, sink: EventSink, message: Events) -> None:
    with engine.begin() as db:
        sink.process_message(message, db)


def load_rules(engine: Engine) -> None:
    """Compile the rules, as the query service does when it starts."""
    with engine.connect() as db:
        get_active_rules(db)


def run_benchmark(quick: bool) -> Iterator[BenchmarkResult]:
    tick_count, rng = 40 if quick else 144, random.Random(SEED)
    rules = [create_subscription(rng, number) for number in range(RULE_COUNT)]
    for posts_per_day in (10_000, 100_000):
        post_count = posts_per_day * AREA.tick_seconds // DAY
        with TemporaryDirectory() as directory:
            engines = [create_temporary_store(Path(directory, name)) for name in ("rules", "none")]
            with engines[0].begin() as db:
                for rule in rules:
                    subscriptions.insert_subscription(db, rule, "")
            load_seconds = measure_cpu_seconds(partial(load_rules, engines[0]))
            sinks, added_seconds = [EventSink(AREA), EventSink(AREA)], []
            for number in range(1, tick_count + 1):
                tick = START_TIME + number * AREA.tick_seconds
                with engines[0].begin() as db:
                    if number == tick_count - 1:
                        subscriptions.update_subscription(db, rules[1])
                    elif number == tick_count:
                        sinks[0].restore_state(sinks[0].save_state(), db)
                with_rules, without = (
                    measure_cpu_seconds(
                        partial(process_tick, e, s, write_tick(e, tick, post_count))
                    )
                    for e, s in zip(engines, sinks, strict=True)
                )
                added_seconds.append(with_rules - without)
            with engines[0].connect() as db:
                alert_count = alerts.count_pending_alerts(db)
            for engine in engines:
                engine.dispose()
        *added_seconds, edit_seconds, restart_seconds = added_seconds
        note = (
            f"CPU time, median; p95 {1000 * quantiles(added_seconds, n=20)[-1]:.0f} ms; "
            f"after an edit {1000 * edit_seconds:.0f} ms; "
            f"after a restart {1000 * restart_seconds:.0f} ms; "
            f"compiled in {load_seconds:.1f} s; {alert_count / tick_count:.0f} alerts a tick"
        )
        workload = f"{RULE_COUNT:,} rules, added to a tick at {posts_per_day:,} posts a day"
        yield BenchmarkResult(workload, "library", median(added_seconds), note=note)
