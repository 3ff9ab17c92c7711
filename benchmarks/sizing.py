"""Measure each service's CPU and memory on Kafka and PostgreSQL, for simulated cities.

Run with `python -m benchmarks.sizing`. Requires Linux, since it reads /proc.
"""

from collections.abc import Iterable, Mapping

from sqlalchemy import text

from benchmarks.harness import SEED, read_peak_mb
from benchmarks.resources import MeteredDeployment, start_metered_deployment
from hubbub.services.simulator.city import CitySimulator
from hubbub.services.simulator.plan import SimulationPlan
from hubbub.times import HOUR

CITY_PLAN = SimulationPlan(seed=SEED, days=3, posts_per_day=20_000)
PLANS = {
    "first city": CITY_PLAN,  # also pays for each process's imports
    "second city": CITY_PLAN.model_copy(update={"seed": SEED + 1}),
    "large city": SimulationPlan(seed=SEED, days=3, posts_per_day=200_000, grid=(50, 50)),
}
START_TIME = CITY_PLAN.get_timestamp(0)
LIVE_START_TIME = CITY_PLAN.get_timestamp(2, 12)  # the clusterer's window is full by this time
TICK_COUNT = 24


def print_row(heading: str, cells: Iterable[str]) -> None:
    print(f"| {' | '.join([heading, *cells])} |", flush=True)


def print_values(heading: str, values: Mapping[str, float], scale: float = 1) -> None:
    print_row(heading, (f"{value * scale:.0f}" for value in values.values()))


def print_city_costs(meter: MeteredDeployment, name: str, plan: SimulationPlan) -> None:
    posts_by_area = {get_area_name(name): CitySimulator(plan).generate_posts()}
    with meter.measure_cpu() as cpu_seconds:
        post_count = meter.push_interval(posts_by_area, START_TIME, LIVE_START_TIME, HOUR // 2)
        meter.wait_until_drained()
    print_values(f"CPU per replayed post of the {name}, µs", cpu_seconds, 1e6 / post_count)
    with meter.measure_cpu() as cpu_seconds:
        post_count = meter.push_ticks(posts_by_area, LIVE_START_TIME, TICK_COUNT)
    heading = f"CPU per live tick of the {name} ({post_count // TICK_COUNT} posts), ms"
    print_values(heading, cpu_seconds, 1e3 / TICK_COUNT)
    # PostgreSQL's memory is mostly shared, and set by its own configuration.
    peaks = {key: read_peak_mb(pid) for key, pid in meter.pids.items() if key != "PostgreSQL"}
    print_values(f"Peak memory after the {name}, MB", peaks)


def print_storage(meter: MeteredDeployment) -> None:
    post_count = meter.deployment.count_stored_posts()
    segments = meter.broker.data_directory.glob("test-*/*.log")
    print(f"\nKafka, bytes per post: {sum(p.stat().st_size for p in segments) / post_count:.0f}")
    queries = {
        "PostgreSQL, bytes per post": "SELECT round(sum(pg_total_relation_size(oid))"
        f" / {post_count}) FROM pg_class WHERE relkind = 'r' AND relname ~ '^posts(_[0-9]+)?$'",
        "Checkpoints per area, kB": "SELECT sum(length(state)) / count(DISTINCT area) / 1000"
        " FROM checkpoints",
        "Connections to PostgreSQL": "SELECT sum(numbackends) FROM pg_stat_database",
    }
    with meter.deployment.engine.connect() as db:
        for heading, query in queries.items():
            print(f"{heading}: {db.scalar(text(query))}")


def get_area_name(city_name: str) -> str:
    return city_name.replace(" ", "-")


def main() -> None:
    areas = [plan.create_area(name=get_area_name(name)) for name, plan in PLANS.items()]
    with start_metered_deployment(areas) as meter:
        print(f"BENCH_SEED={SEED}\n")
        print_row("", meter.pids)
        print_row("---", ["---"] * len(meter.pids))
        print_values("Idle CPU, millicores", meter.measure_idle_cores(), 1e3)
        for name, plan in PLANS.items():
            print_city_costs(meter, name, plan)
        print_storage(meter)


if __name__ == "__main__":
    main()
