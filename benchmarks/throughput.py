"""Throughput in posts/s, from a simulated file at the collector to stored events."""

import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import peers
from benchmarks.deployments import create_deployment, get_resident_mb
from benchmarks.harness import SEED, BenchmarkResult
from hubbub.services.simulator.city import CitySimulator
from hubbub.services.simulator.plan import SimulationPlan
from tests.servers.kafka import run_kafka_server

# The command of each peer, and a post count that takes it about ten seconds.
PEERS = {
    "Faust Table agent": (peers.FAUST_COMMAND, 30_000),
    "Quix Streams window": (peers.QUIX_COMMAND, 100_000),
}
# `up` always runs the clusterer. On Kafka it is a separate service that events do not depend on.
RUNS = (("Kafka", ["clusterer"]), ("Kafka", []), ("up", []))


def run_benchmark(quick: bool) -> Iterator[BenchmarkResult]:
    plan = SimulationPlan(seed=SEED, days=2, posts_per_day=25_000 if quick else 300_000)
    posts = CitySimulator(plan).generate_posts()
    end_time = (posts["time"][-1] // 300 + 1) * 300
    with run_kafka_server() as kafka:
        peer_rates = {
            name: peers.measure_throughput(
                command, kafka.address, plan.create_area(), posts[:count]
            )
            for name, (command, count) in PEERS.items()
        }
    with TemporaryDirectory() as directory:
        CitySimulator(plan).write_files(path := Path(directory, "posts.csv"))
        for interface, excluded_services in RUNS:
            seconds, megabytes = _measure_replay(interface, excluded_services, plan, path, end_time)
            clusterer_state = "off" if excluded_services else "on"
            workload = f"{len(posts):,} posts to stored events, clusterer {clusterer_state}"
            for name, rate in peer_rates.items():
                note = f"{len(posts) / seconds:,.0f} posts/s; peer {rate:,.0f}"
                peer = f"{name}, at its rate"
                yield BenchmarkResult(
                    workload, interface, seconds, peer, len(posts) / rate, megabytes, note
                )


def _measure_replay(
    interface: str, excluded_services: list[str], plan: SimulationPlan, path: Path, end_time: int
) -> tuple[float, float]:
    sources = {"file": {"kind": "file", "paths": [str(path)]}}
    with create_deployment(interface, plan.create_area(), sources=sources) as deployment:
        if interface == "Kafka":
            deployment.start_services(excluded=["collector", *excluded_services])
        deployment.start_processes("up" if interface == "up" else "collector")
        start = time.perf_counter()
        deployment.wait_until(
            lambda: deployment.get_event_time("event-keeper", "default") >= end_time,
            "the last event",
            3600,
        )
        seconds = time.perf_counter() - start
        assert deployment.read_events()
        return seconds, get_resident_mb(deployment)
