"""Run simulated months through `up` to check that memory and store size stay bounded."""

import time
from collections.abc import Iterator

from benchmarks.deployments import create_deployment, get_resident_mb
from benchmarks.harness import SEED, BenchmarkResult
from hubbub.services.simulator.city import CitySimulator
from hubbub.services.simulator.plan import SimulationPlan
from hubbub.times import HOUR
from tests.servers.clients import PushClient, build_push_requests

# Posts per day, and the event time that one push spans.
TOWN, CITY = (5000, 3 * HOUR), (20_000, HOUR)


def run_benchmark(quick: bool) -> Iterator[BenchmarkResult]:
    for posts_per_day, span in [TOWN] if quick else [TOWN, CITY]:
        yield measure_growth(SimulationPlan(seed=SEED, days=90, posts_per_day=posts_per_day), span)


def measure_growth(plan: SimulationPlan, span: int) -> BenchmarkResult:
    sizes = {}
    with create_deployment("up", plan.create_area()) as deployment:
        deployment.start_processes("up")
        pusher, start = PushClient(deployment), time.perf_counter()
        for day, posts in enumerate(CitySimulator(plan).generate_days(), 1):
            for request in build_push_requests(posts, "default", span):
                request.ended, request.start_time.seconds = False, plan.get_timestamp(0)
                pusher.push_request(request)
            if day % 10 == 0:
                store_mb = (deployment.current_config.data / "hubbub.db").stat().st_size / 2**20
                sizes[day] = get_resident_mb(deployment), store_mb
        seconds = time.perf_counter() - start
    memory_sizes, store_sizes = (
        ", ".join(f"{mb:.0f}" for mb in row) for row in zip(*sizes.values(), strict=True)
    )
    note = f"MB on days {', '.join(map(str, sizes))}: memory {memory_sizes}; store {store_sizes}"
    workload = f"{plan.days} days, {pusher.acknowledged_count:,} posts pushed"
    return BenchmarkResult(
        workload, "up", seconds, peak_mb=max(mb for mb, _ in sizes.values()), note=note
    )
