"""CPU time and memory of one Kafka deployment with 10 and with 100 simulated towns."""

from collections.abc import Iterator

import polars as pl

from benchmarks.deployments import get_resident_mb
from benchmarks.harness import SEED, BenchmarkResult
from benchmarks.resources import TICK_SECONDS, start_metered_deployment
from hubbub.services.simulator.city import CitySimulator
from hubbub.services.simulator.plan import SimulationPlan
from hubbub.times import HOUR

PLAN = SimulationPlan(seed=SEED, days=2, posts_per_day=1000, grid=(8, 8), events_per_day=2)
START_TIME, LIVE_START_TIME = PLAN.get_timestamp(0), PLAN.get_timestamp(1, 12)
HISTORY_SPAN_SECONDS = 12 * HOUR
TICK_COUNT = 3


def run_benchmark(quick: bool) -> Iterator[BenchmarkResult]:
    # Every town has the same posts, so that the results differ only by the number of areas.
    posts = CitySimulator(PLAN).generate_posts()
    for area_count in (2, 10) if quick else (10, 100):
        yield from measure_areas(posts, area_count)


def measure_areas(posts: pl.DataFrame, area_count: int) -> Iterator[BenchmarkResult]:
    towns = {f"town-{index}": posts for index in range(area_count)}
    areas = [PLAN.create_area(name=name) for name in towns]
    quiet_start_time = LIVE_START_TIME + TICK_COUNT * TICK_SECONDS
    quiet_towns = dict.fromkeys(towns, posts.filter(pl.col("time") < quiet_start_time))
    with start_metered_deployment(areas) as meter:

        def create_result(workload: str, cpu_seconds: float) -> BenchmarkResult:
            megabytes = get_resident_mb(meter.deployment)
            workload = f"{area_count} areas: CPU time per {workload}"
            return BenchmarkResult(workload, "Kafka", cpu_seconds, peak_mb=megabytes)

        meter.push_interval(towns, START_TIME, LIVE_START_TIME, HISTORY_SPAN_SECONDS)
        meter.wait_until_drained()
        yield create_result("second with no input", sum(meter.measure_idle_cores().values()))
        for workload, pushed, start_time in (
            ("area and live tick", towns, LIVE_START_TIME),
            ("area and tick with no posts", quiet_towns, quiet_start_time),
        ):
            with meter.measure_cpu() as cpu_seconds:
                meter.push_ticks(pushed, start_time, TICK_COUNT)
            yield create_result(workload, sum(cpu_seconds.values()) / TICK_COUNT / area_count)
