"""Scrub stores of two sizes after the deletion of one post. The posts are simulated."""

from collections.abc import Iterator
from contextlib import ExitStack
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

from benchmarks.harness import SEED, BenchmarkResult
from hubbub.posts import conform_to_schema, to_columns
from hubbub.services.binner.post_writer import PostWriter
from hubbub.services.simulator.city import CitySimulator
from hubbub.services.simulator.plan import SimulationPlan
from hubbub.store.database import create_store_engine
from hubbub.store.schema import migrate_schema
from hubbub.store.scrubbing import create_scrubber
from hubbub.v1.posts_pb2 import Posts
from tests.servers.postgresql import run_postgresql_server

DELETION_COUNT = 5


def run_benchmark(quick: bool) -> Iterator[BenchmarkResult]:
    for posts_per_day in (2_000,) if quick else (20_000, 200_000):
        plan = SimulationPlan(seed=SEED, days=8, posts_per_day=posts_per_day, decoys=False)
        posts = conform_to_schema(CitySimulator(plan).generate_posts())
        with ExitStack() as stack:
            server = stack.enter_context(run_postgresql_server())
            urls = {
                "SQLite": f"sqlite:///{stack.enter_context(TemporaryDirectory())}/store.db",
                "PostgreSQL": stack.enter_context(server.create_database()),
            }
            for name, url in urls.items():
                migrate_schema(engine := create_store_engine(url))
                stack.callback(engine.dispose)
                writer, scrubber = PostWriter(plan.create_area()), create_scrubber(engine)
                for batch in posts.iter_slices(20_000):
                    with engine.begin() as db:
                        writer.write_posts(Posts(columns=to_columns(batch)), 0, [], db)
                    scrubber.maintain_files()
                scrubber.scrub_files()
                durations = []
                for post_id in posts["id"].sample(DELETION_COUNT, seed=SEED):
                    with engine.begin() as db:
                        writer.remove_posts(Posts(deleted_ids=[post_id]), db)
                    start_time = perf_counter()
                    scrubber.scrub_files()
                    durations.append(perf_counter() - start_time)
                note = f"wall clock; median of {DELETION_COUNT} deletions"
                yield BenchmarkResult(
                    f"Scrub {name}, {len(posts):,} posts", "library", median(durations), note=note
                )
