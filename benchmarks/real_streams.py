"""Times `hubbub detect` and `hubbub forecast` on real data, beside release 0.1.0."""

import resource
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.harness import RESEARCH_DATA, SEED, BenchmarkResult, measure_wall_seconds
from hubbub.services.collector.files.reader import read_posts
from hubbub.times import DAY, MINUTE
from tests.servers.release import get_release_command

HUBBUB_COMMAND = (sys.executable, "-m", "hubbub")
VANCOUVER = RESEARCH_DATA / "vancouver-instagram-2015/posts.csv.gz", "America/Vancouver"
DUTCH = RESEARCH_DATA / "dutch-tweets-2015/posts.csv", "Europe/Amsterdam"
HEFEI = RESEARCH_DATA / "hefei-weibo-2022/posts.csv", "Asia/Shanghai"
NEW_YORK_COUNTS = RESEARCH_DATA / "nyc-instagram-2012/counts.csv"
SMALL_POST_COUNT, SPARSE_POST_COUNT, SPARSE_DAYS = 4000, 15_000, 3652
BURST_SECONDS = 10 * MINUTE


def measure_command(command: Sequence[object]) -> tuple[float, float]:
    """Return the wall seconds of `command`, and the CPU seconds of all its processes."""
    arguments = list(map(str, command))
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = measure_wall_seconds(
        lambda: subprocess.run(arguments, check=True, capture_output=True)
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return seconds, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def build_detect_arguments(path: Path, timezone: str, directory: Path) -> list[object]:
    return ["detect", path, "--timezone", timezone, "--out", directory / "events.geojson"]


def compare_with_release(workload: str, arguments: Sequence[object]) -> BenchmarkResult:
    seconds, cpu_seconds = measure_command([*HUBBUB_COMMAND, *arguments])
    peer_seconds, peer_cpu_seconds = measure_command([*get_release_command(), *arguments])
    note = f"wall time {seconds:.1f} s against {peer_seconds:.1f} s"
    return BenchmarkResult(
        f"{workload}, CPU", "CLI", cpu_seconds, "release 0.1.0", peer_cpu_seconds, note=note
    )


def load_slice(path: Path, post_count: int) -> pl.DataFrame:
    """Return `post_count` consecutive posts of `path`, from a random offset."""
    with read_posts([path]) as post_file:
        posts = post_file.to_frame().select("id", "user", "time", "lat", "lon", "text")
    return posts.slice(np.random.default_rng(SEED).integers(len(posts) - post_count), post_count)


def scatter_over_years(posts: pl.DataFrame, burst_seconds: int) -> pl.DataFrame:
    """Move each `burst_seconds` of `posts` to the same time of a random day."""
    _, bursts = np.unique(posts["time"] // burst_seconds, return_inverse=True)
    days = np.random.default_rng(SEED).integers(SPARSE_DAYS, size=len(posts))[bursts]
    return posts.with_columns(time=posts["time"] % DAY + (posts["time"][0] // DAY - days) * DAY)


def measure_small_files(directory: Path) -> Iterator[BenchmarkResult]:
    for source, timezone in (VANCOUVER, DUTCH, HEFEI):
        load_slice(source, SMALL_POST_COUNT).write_csv(path := directory / "small.csv")
        command = [*HUBBUB_COMMAND, *build_detect_arguments(path, timezone, directory)]
        seconds = float(np.median([measure_command(command)[0] for _ in range(3)]))
        yield BenchmarkResult(f"detect, 4,000 posts of {source.parent.name}", "CLI", seconds)


def measure_sparse_files(directory: Path) -> Iterator[BenchmarkResult]:
    for (source, timezone), burst_seconds in ((DUTCH, 1), (VANCOUVER, BURST_SECONDS)):
        posts = scatter_over_years(load_slice(source, SPARSE_POST_COUNT), burst_seconds)
        posts.write_csv(path := directory / "sparse.csv")
        arguments = build_detect_arguments(path, timezone, directory)
        workload = f"detect, 15,000 posts of {source.parent.name} scattered over ten years"
        seconds, _ = measure_command([*HUBBUB_COMMAND, *arguments])
        yield BenchmarkResult(workload, "CLI", seconds, note=f"in bursts of {burst_seconds} s")


def measure_stray_row(directory: Path) -> BenchmarkResult:
    path = directory / "counts.csv"
    path.write_text(NEW_YORK_COUNTS.read_text() + "c000,1970-01-01T00:00:00Z,3\n")
    options = ["--start", "2012-12-05", "--out", directory / "forecast.csv"]
    seconds, peer_seconds = (
        min(measure_command([*HUBBUB_COMMAND, "forecast", counts, *options])[0] for _ in range(3))
        for counts in (path, NEW_YORK_COUNTS)
    )
    workload = "forecast, 188 series with one row dated 1970"
    return BenchmarkResult(workload, "CLI", seconds, "without that row", peer_seconds)


def run_benchmark(quick: bool) -> Iterator[BenchmarkResult]:
    if not RESEARCH_DATA.exists():
        return
    with TemporaryDirectory() as name:
        directory = Path(name)
        yield from measure_small_files(directory)
        yield measure_stray_row(directory)
        for path, timezone in (DUTCH, HEFEI):
            arguments = build_detect_arguments(path, timezone, directory)
            yield compare_with_release(f"detect, {path.parent.name}", arguments)
        if quick:
            return
        yield from measure_sparse_files(directory)
        arguments = build_detect_arguments(*VANCOUVER, directory)
        yield compare_with_release("detect, Vancouver", arguments)
        arguments += ["--report", directory / "report.html"]
        yield compare_with_release("detect with a report, Vancouver", arguments)
