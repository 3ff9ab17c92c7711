"""Latency of lists and searches over 100,000 simulated events, on both stores and transports.

As under the default retention, the events of the last 30 days have posts, 15 each.
The service runs in a subprocess. Latency is wall-clock time, measured by the client.
"""

import gzip
import http.client
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlencode

import grpc
import numpy as np
from sqlalchemy import Engine

from benchmarks.harness import SEED, BenchmarkResult, measure_wall_seconds
from hubbub.store import events, posts
from hubbub.store.database import create_store_engine
from hubbub.store.schema import migrate_schema
from hubbub.store.scrubbing.partitions import find_unpartitioned_tables, partition_table
from hubbub.store.scrubbing.postgresql import LARGE_TABLES, MAX_UNPARTITIONED_BYTES
from hubbub.times import DAY, HOUR, format_rfc3339
from hubbub.v1.events_pb2 import Event
from hubbub.v1.query_pb2 import ListEventsRequest, WatchEventsRequest
from hubbub.v1.query_pb2_grpc import QueryServiceStub
from tests.servers.postgresql import run_postgresql_server
from tests.servers.processes import find_free_port
from tests.services.query.samples import NOON, make_event, make_timestamp
from tests.services.query.serving import run_server_process

YEAR = 365 * DAY
VOCABULARY_SIZE = 50_000
WATCHER_COUNT = 100
POST_WORDS = 15
SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprtv" for vowel in "aeiou"]


def make_word(rank: int) -> str:
    """Return a distinct word of two or more syllables, so that word forms and prefixes apply."""
    number, word = int(rank) % VOCABULARY_SIZE + len(SYLLABLES), ""
    while number:
        number, index = divmod(number, len(SYLLABLES))
        word += SYLLABLES[index]
    return word


def simulate_posts(batch: list[Event], rng: np.random.Generator) -> dict[str, list[Any]]:
    """Return the columns of the posts of `batch`, each with `POST_WORDS` Zipf-distributed words."""
    ids = [post_id for event in batch for post_id in event.post_ids]
    times = [event.start_time.seconds for event in batch for _ in event.post_ids]
    texts = [" ".join(map(make_word, ranks)) for ranks in rng.zipf(1.2, (len(ids), POST_WORDS))]
    constants = {"source": "feed", "area": "nyc", "user": 0, "cell": 0, "hour": 0, "tick": 0}
    columns: dict[str, list[Any]] = {name: [value] * len(ids) for name, value in constants.items()}
    return columns | {"id": ids, "time": times, "text": texts}


def simulate_events(count: int, rng: np.random.Generator) -> Iterator[Event]:
    """Yield `count` events over one year in one city, with Zipf-distributed words."""
    for index, start in enumerate(np.sort(rng.integers(NOON - YEAR, NOON, count))):
        words = [make_word(rank) for rank in rng.zipf(1.2, 20)]
        yield make_event(
            rng.bytes(8).hex(),
            start,
            int(rng.exponential(HOUR)),
            state="EVENT_STATE_ENDED",
            lat=rng.normal(40.75, 0.05),
            lon=rng.normal(-73.98, 0.05),
            title=" ".join(words[:12]),
            keywords=words[10:18],
            venue=" ".join(words[18:]),
            category=int(rng.choice(5, p=[0.02, 0.2, 0.2, 0.38, 0.2])) + 1,
            probability=rng.uniform(0.5, 1),
            post_ids=[f"{index}-{n}" for n in range(15 if start > NOON - 30 * DAY else 0)],
            evidence={
                "reasons": ["Twelve people posted here, where about two usually do."] * 3,
                "features": {f"feature_number_{n}": n for n in range(30)},
            },
        )


def sample_filters(rng: np.random.Generator) -> dict[str, dict[str, Any]]:
    """Return one filter of each type. Selective ones are slowest: no full page ends the scan."""
    lat, lon = rng.normal(40.75, 0.05), rng.normal(-73.98, 0.05)
    day = int(rng.integers(NOON - YEAR, NOON))

    def make_box(half_width: float) -> dict[str, float]:
        return {
            "south": lat - half_width,
            "west": lon - half_width,
            "north": lat + half_width,
            "east": lon + half_width,
        }

    return {
        "no filter": {},
        "the last day": {"area": "nyc", "start_time": make_timestamp(NOON - DAY)},
        "a past day": {"start_time": make_timestamp(day), "end_time": make_timestamp(day + DAY)},
        "an area with no events": {"area": "paris"},
        "a district's box": {"box": make_box(0.02)},
        "a block's box": {"box": make_box(0.0005)},
        "a 100 m radius": {"circle": {"lat": lat, "lon": lon, "radius_metres": 100}},
        "a rare category": {"categories": ["CATEGORY_INCIDENT"]},
        "a rare state": {"states": ["EVENT_STATE_OPEN"]},
        "probability over 0.9999": {"min_probability": 0.9999},
        "all fields": {
            "area": "nyc",
            "circle": {"lat": lat, "lon": lon, "radius_metres": 3000},
            "start_time": make_timestamp(NOON - YEAR),
            "end_time": make_timestamp(NOON),
            "min_probability": 0.8,
            "categories": ["CATEGORY_INCIDENT", "CATEGORY_SPORT"],
            "words": make_word(rng.integers(1, 100)),
        },
    }


def sample_searches(rng: np.random.Generator) -> dict[str, dict[str, Any]]:
    """Return one search of each type. The commonest word is in 98% of the events."""
    common, other_common = map(make_word, rng.choice(range(1, 20), 2, replace=False))
    medium = [make_word(rank) for rank in rng.integers(20, 500, 3)]
    rare = make_word(rng.integers(20_000, VOCABULARY_SIZE))
    searches = {
        "a common word": common,
        "a mid-frequency word": medium[0],
        "a rare word": rare,
        "a common and a rare word": f"{common} {rare}",
        "two common words": f"{common} {other_common}",
        "three mid-frequency words": " ".join(medium),
        "a phrase of two common words": f'"{common} {other_common}"',
        "a phrase with a mid-frequency word": f'"{common} {medium[0]}"',
        "a prefix": f"{medium[0][:3]}*",
        "alternatives": " OR ".join(medium),
        "an exclusion": f"{medium[0]} -{common}",
    }
    return {name: {"words": words} for name, words in searches.items()}


def populate_store(engine: Engine, count: int) -> None:
    migrate_schema(engine)
    rng = np.random.default_rng(SEED)
    simulated_events = simulate_events(count, rng)
    while batch := list(islice(simulated_events, 2000)):
        with engine.begin() as db:
            posts.insert_posts(db, simulate_posts(batch, rng))
            events.upsert_events(db, batch)
    if engine.dialect.name == "postgresql":  # the scrubber and autovacuum do this to a large store
        with engine.begin() as db:
            for name in find_unpartitioned_tables(db, LARGE_TABLES, MAX_UNPARTITIONED_BYTES):
                partition_table(db, name, LARGE_TABLES[name][1])
        with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as db:
            db.exec_driver_sql("VACUUM ANALYZE")


def encode_query_string(event_filter: dict[str, Any]) -> str:
    names = {"box": "bbox", "circle": "near", "categories": "category", "states": "state"}

    def format_value(value: Any) -> str:
        if isinstance(value, dict):
            return (
                format_rfc3339(value["seconds"])
                if "seconds" in value
                else format_value([*value.values()])
            )
        return ",".join(map(str, value)) if isinstance(value, list) else str(value)

    return urlencode(
        {names.get(name, name): format_value(value) for name, value in event_filter.items()}
    )


def measure_list_latency(
    call: Callable[[dict], object],
    create_filters: Callable[[np.random.Generator], dict[str, dict[str, Any]]],
    workload: str,
    transport: str,
    rounds: int,
) -> Iterator[BenchmarkResult]:
    rng = np.random.default_rng(SEED)
    call({})
    seconds = defaultdict(list)
    for _ in range(rounds):
        for filter_name, event_filter in create_filters(rng).items():
            seconds[filter_name].append(measure_wall_seconds(partial(call, event_filter)))
    p95 = {filter_name: float(np.percentile(times, 95)) for filter_name, times in seconds.items()}
    slowest = max(p95, key=p95.__getitem__)
    overall = float(np.percentile(list(seconds.values()), 95))
    note = f"slowest filter, {slowest}: {p95[slowest]:.3f} s"
    yield BenchmarkResult(
        f"{workload}, p95 over {len(p95)} kinds of filter", transport, overall, note=note
    )


def measure_watch_latency(engine: Engine, stub: QueryServiceStub, rounds: int) -> float:
    """Return the p99 seconds from before storing an event until every watcher has received it."""
    streams = [stub.WatchEvents(WatchEventsRequest()) for _ in range(WATCHER_COUNT)]
    for stream in streams:
        next(stream)

    def publish_and_wait(index: int) -> None:
        with engine.begin() as db:
            events.upsert_events(db, [make_event(f"live-{index}")])
        for stream in streams:
            next(response for response in stream if response.HasField("event"))

    seconds = [measure_wall_seconds(partial(publish_and_wait, index)) for index in range(rounds)]
    for stream in streams:
        stream.cancel()
    return float(np.percentile(seconds, 99))


def measure_store(name: str, url: str, directory: Path, quick: bool) -> Iterator[BenchmarkResult]:
    count, rounds = (5000, 5) if quick else (100_000, 40)
    engine, ports = create_store_engine(url), (find_free_port(), find_free_port())
    populate_store(engine, count)
    with (
        run_server_process(engine, directory, *ports),
        grpc.insecure_channel(f"127.0.0.1:{ports[0]}") as channel,
        closing(http.client.HTTPConnection("127.0.0.1", ports[1])) as http_connection,
    ):
        stub = QueryServiceStub(channel)

        def list_over_grpc(event_filter: dict) -> object:
            return stub.ListEvents(ListEventsRequest(filter=event_filter))

        def list_over_http(event_filter: dict) -> object:
            path = f"/api/v1/events?{encode_query_string(event_filter)}"
            http_connection.request("GET", path, headers={"Accept-Encoding": "gzip"})
            return json.loads(gzip.decompress(http_connection.getresponse().read()))["events"]

        for action, create_filters in (("List", sample_filters), ("Search for", sample_searches)):
            workload = f"{action} 50 of {count:,} events on {name}"
            for transport, call in (("gRPC", list_over_grpc), ("HTTP", list_over_http)):
                yield from measure_list_latency(call, create_filters, workload, transport, rounds)
        delay = measure_watch_latency(engine, stub, 3 * rounds)
        yield BenchmarkResult(
            f"Store an event on {name} and reach {WATCHER_COUNT} watchers, p99", "gRPC", delay
        )
    engine.dispose()


def run_benchmark(quick: bool) -> Iterable[BenchmarkResult]:
    with (
        TemporaryDirectory() as directory,
        run_postgresql_server() as server,
        server.create_database() as url,
    ):
        yield from measure_store(
            "SQLite", f"sqlite:///{directory}/events.db", Path(directory), quick
        )
        yield from measure_store("PostgreSQL", url, Path(directory), quick)
