"""Forecasting speed, compared with GPy and statsforecast's MSTL."""

import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.harness import (
    RESEARCH_DATA,
    SEED,
    BenchmarkResult,
    measure_cpu_seconds,
    measure_wall_seconds,
    run_hubbub,
)
from hubbub.services.app.api.hourly_counts import read_counts
from hubbub.services.forecaster.history import HistoryTable
from hubbub.services.forecaster.seasonal.method import SeasonalMethod, fit_area_seasonality

HOURS = 14 * 24
PAPER_CELLS = 625
COUNTS_PATH = RESEARCH_DATA / "nyc-instagram-2012/counts.csv"


def simulate_counts(cell_count: int, hours: int = HOURS) -> np.ndarray:
    """Return Poisson counts, cells by hours."""
    rate = 10 * np.exp(np.cos(np.arange(hours) * np.pi / 12))
    return np.random.default_rng(SEED).poisson(rate, (cell_count, hours)).astype(float)


def measure_mstl_seconds(series: np.ndarray | None = None) -> float:
    """Return the median CPU time to forecast 1 day from 14, with daily seasonality only."""
    from statsforecast.models import MSTL

    series = np.resize(
        np.nan_to_num(load_benchmark_cells() if series is None else series), (41, HOURS)
    )
    times = [measure_cpu_seconds(lambda y=y: MSTL(24).forecast(y, 24, level=[90])) for y in series]
    return float(np.median(times[1:]))


def load_benchmark_cells() -> np.ndarray:
    """Return the paper's cells if available (MSTL is about twice as fast on them), or simulate."""
    return (
        read_counts(COUNTS_PATH, "UTC").users[:HOURS].T
        if COUNTS_PATH.exists()
        else simulate_counts(188)
    )


def run_benchmark(quick: bool) -> Iterator[BenchmarkResult]:
    cells, data_origin = load_benchmark_cells(), "real" if COUNTS_PATH.exists() else "simulated"
    for count in (1, len(cells)):
        yield benchmark_default_fit(cells[:count], data_origin)
    sample = np.random.default_rng(SEED).permutation(cells)[: 1 if quick else 3]
    yield (paper_fit := benchmark_paper_fit(sample, data_origin, quick))
    if not quick and COUNTS_PATH.exists():
        yield benchmark_paper_command(paper_fit.peer_seconds / len(sample) * len(cells))
    if not quick:
        yield benchmark_daily_job(np.resize(cells, (PAPER_CELLS, HOURS)))
    for count in (10,) if quick else (10, 1000):
        yield benchmark_command(count)


def benchmark_default_fit(cells: np.ndarray, data_origin: str) -> BenchmarkResult:
    rows, columns = np.nonzero(cells != 0)
    entries = np.arange(len(cells)), rows, columns, cells[rows, columns].astype(np.float32)
    table = HistoryTable(0, np.ones(HOURS), np.nansum(cells, axis=0), *entries)

    def fit_uncached() -> None:
        fit_area_seasonality.cache_clear()
        SeasonalMethod("bench").fit_forecast(table)

    seconds = min(measure_cpu_seconds(fit_uncached) for _ in range(5))
    peer_seconds = len(cells) * measure_mstl_seconds(cells)
    return BenchmarkResult(
        f"a default fit of {len(cells)} {data_origin} series, CPU",
        "library",
        seconds,
        "MSTL",
        peer_seconds,
    )


def standardize_cells(cells: np.ndarray) -> np.ndarray:
    return (cells - np.nanmean(cells, 1, keepdims=True)) / np.nanstd(cells, 1, keepdims=True)


def benchmark_paper_fit(cells: np.ndarray, data_origin: str, quick: bool) -> BenchmarkResult:
    """Time both engines from the same start points."""
    from hubbub.services.forecaster.paper.gpy_engine import GPyEngine
    from hubbub.services.forecaster.paper.toeplitz_engine import ToeplitzEngine

    cells, start_count = standardize_cells(cells), 3 if quick else 20
    # triggers JIT compilation
    ToeplitzEngine().fit_series(cells[0], 24, np.random.default_rng(0), 1)
    seconds, likelihoods = [], []
    for engine in (ToeplitzEngine(), GPyEngine()):
        start_time = time.process_time()
        fits = [engine.fit_series(y, 24, np.random.default_rng(SEED), start_count) for y in cells]
        seconds.append(time.process_time() - start_time)
        likelihoods.append(np.array([fit.log_likelihood for fit in fits]))
    differences = ", ".join(f"{difference:+.3f}" for difference in likelihoods[0] - likelihoods[1])
    work = f"the paper's fit, {len(cells)} {data_origin} cells x {start_count} starts, CPU"
    return BenchmarkResult(
        work, "library", seconds[0], "GPy", seconds[1], note=f"log likelihood {differences}"
    )


def benchmark_paper_command(gpy_seconds: float) -> BenchmarkResult:
    with TemporaryDirectory() as directory:
        options = ["--method=paper", "--start=2012-12-07", "--out", Path(directory, "out.csv")]
        seconds, peak = run_hubbub("forecast", COUNTS_PATH, *options)
    workload = "forecast --method paper, a day of 188 real cells, start-up included"
    return BenchmarkResult(workload, "CLI", seconds, "GPy, scaled from 3 cells", gpy_seconds, peak)


def benchmark_daily_job(cells: np.ndarray) -> BenchmarkResult:
    from hubbub.services.forecaster.paper.toeplitz_engine import ToeplitzEngine

    rng, start_time = np.random.default_rng(SEED), time.process_time()
    seconds = measure_wall_seconds(
        lambda: [ToeplitzEngine().fit_series(y, 24, rng) for y in standardize_cells(cells)]
    )
    cores = f"{(time.process_time() - start_time) / seconds:.1f} cores busy"
    return BenchmarkResult(
        "the paper's daily job, 625 cells x 20 starts", "library", seconds, note=cores
    )


def benchmark_command(cell_count: int) -> BenchmarkResult:
    users = simulate_counts(cell_count, HOURS + 7 * 24)
    series, hour = np.indices(users.shape).reshape(2, -1)
    table = pl.DataFrame(
        {"series": series, "time": 1_704_067_200 + 3600 * hour, "count": users.flat[:]}
    )
    with TemporaryDirectory() as directory:
        table.write_csv(file := Path(directory, "counts.csv"))
        output_path = Path(directory, "out.csv")
        seconds, peak = run_hubbub("forecast", file, "--start", "2024-01-15", "--out", output_path)
    peer = "MSTL's fits alone", 7 * cell_count * measure_mstl_seconds(users[:, :HOURS])
    return BenchmarkResult(
        f"forecast, a week of {cell_count:,} series", "CLI", seconds, *peer, peak
    )
