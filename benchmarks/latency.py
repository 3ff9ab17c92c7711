"""Latency from the push that closes a tick to the revision at a watch client, at 1,000 posts/s.

Event time is accelerated to give the p99 enough samples. In daytime about one tick closes per
second. At night about 12 do, and the single client sends five small requests per tick, one at a
time. If it falls behind, a delay from the scheduled time includes its wait, and one from the send
time does not. A quick run covers one night and morning, after a day of history.
"""

import time
from collections.abc import Iterator, Sequence
from itertools import takewhile

import numpy as np
import polars as pl

from benchmarks.deployments import create_deployment, get_resident_mb
from benchmarks.harness import SEED, BenchmarkResult
from hubbub.services.simulator.city import CitySimulator
from hubbub.services.simulator.plan import SimulationPlan
from hubbub.times import HOUR, MINUTE, to_local_seconds
from tests.servers.clients import PushClient, WatchClient, build_push_requests
from tests.servers.deployment import Deployment

POSTS_PER_SECOND = 1000
TICK_SECONDS = 5 * MINUTE
HISTORY_DAYS = 3
DAYTIME_HOURS = range(8, 24)  # local time


def run_benchmark(
    quick: bool, interfaces: Sequence[str] = ("Kafka", "up")
) -> Iterator[BenchmarkResult]:
    plan = SimulationPlan(
        seed=SEED, days=HISTORY_DAYS + 2, posts_per_day=150_000, events_per_day=100
    )
    posts, live_start_time = (
        CitySimulator(plan).generate_posts(),
        plan.get_timestamp(1) if quick else plan.get_timestamp(HISTORY_DAYS, 9),
    )
    history = posts.filter(pl.col("time") < live_start_time)
    live = posts.filter(pl.col("time") >= live_start_time)[
        : POSTS_PER_SECOND * (60 if quick else 180)
    ]
    for interface in interfaces:
        with create_deployment(interface, plan.create_area()) as deployment:
            deployment.start_processes("up") if interface == "up" else deployment.start_services()
            _load_history(deployment, history)
            delays, client_lags, rate = _measure_delays(deployment, live)
            megabytes, zone = get_resident_mb(deployment), plan.create_area().zone_info
        daytime_delays = [
            s
            for tick, s in delays.items()
            if to_local_seconds(tick, zone) // HOUR % 24 in DAYTIME_HOURS
        ]
        for measure, seconds in (
            ("all ticks", list(delays.values())),
            ("daytime ticks", daytime_delays),
            ("all ticks, from the send time", [s - client_lags[t] for t, s in delays.items()]),
        ):
            workload = f"Tick to watching client, p99 of {measure}"
            note = f"median {np.median(seconds):.3f} s; {len(seconds)} ticks; {rate:,.0f} posts/s"
            yield BenchmarkResult(
                workload, interface, np.quantile(seconds, 0.99), peak_mb=megabytes, note=note
            )


def _load_history(deployment: Deployment, history: pl.DataFrame) -> None:
    pusher = PushClient(deployment)
    for request in build_push_requests(history, "default", 3 * TICK_SECONDS):
        request.ended = False
        pusher.push_request(request)
    deployment.wait_for_event_time("default", request.complete_time.seconds)


def _measure_delays(
    deployment: Deployment, live: pl.DataFrame
) -> tuple[dict[int, float], dict[int, float], float]:
    """Return the delays from each tick's scheduled closing push to its last revision and to the
    push's actual start, and the posts per second.
    """
    requests = list(takewhile(lambda r: not r.ended, build_push_requests(live, "default", MINUTE)))
    pusher, scheduled_times, client_lags = PushClient(deployment), {}, {}
    with WatchClient(deployment) as watcher:
        deployment.wait_until(
            lambda: not watcher.find_missed_events(deployment.read_events()), "the watcher"
        )
        start = time.monotonic()
        for request in requests:
            scheduled_times[request.complete_time.seconds] = scheduled_time = (
                start + pusher.acknowledged_count / POSTS_PER_SECOND
            )
            time.sleep(max(0, scheduled_time - time.monotonic()))
            client_lags[request.complete_time.seconds] = time.monotonic() - scheduled_time
            pusher.push_request(request)
        rate = pusher.acknowledged_count / (time.monotonic() - start)
        deployment.wait_for_event_time(
            "default", max(scheduled_times) // TICK_SECONDS * TICK_SECONDS
        )
        deployment.wait_until(
            lambda: not watcher.find_missed_events(deployment.read_events()), "the watcher"
        )
    delays = {
        tick: arrival_time - scheduled_times[tick]
        for tick, arrival_time in watcher.arrivals
        if tick in scheduled_times
    }
    return delays, client_lags, rate
