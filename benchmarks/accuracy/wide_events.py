"""Measures wide events: on real streams, and on simulated bursts injected into them."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression

from benchmarks.harness import RESEARCH_DATA
from hubbub.cells import METRES_PER_DEGREE
from hubbub.config.area import Area
from hubbub.events.states import is_listed
from hubbub.services.app.runtime.local import LocalRuntime
from hubbub.services.app.runtime.pipeline import CANDIDATE_STAGES
from hubbub.services.classifier.wide.bursts import get_margin
from hubbub.services.classifier.wide.calibration import compute_probability
from hubbub.services.classifier.wide.detector import WideEventDetector
from hubbub.services.collector.files.reader import ReadOptions, read_posts
from hubbub.services.collector.files.replay import iter_file_records
from hubbub.services.simulator.city import CitySimulator
from hubbub.services.simulator.plan import SimulationPlan
from hubbub.store.database import create_temporary_store
from hubbub.times import DAY, HOUR, MINUTE
from hubbub.v1.candidates_pb2 import Candidates
from hubbub.v1.counts_pb2 import Counts
from hubbub.v1.events_pb2 import Event

DUTCH = ("dutch-tweets-2015/posts.csv", "Europe/Amsterdam")
HEFEI = ("hefei-weibo-2022/posts.csv", "Asia/Shanghai")
BOSTON = ("boston-311-2015/posts.csv.gz", "America/New_York")
CITIES = (SimulationPlan(seed=201), SimulationPlan(seed=202, posts_per_day=4_000, grid=(10, 10)))

BURST_SIZES = (10, 15, 20, 40)  # users within an hour
BURST_SIGMA_METRES = 1500
BURST_INTERVAL_SECONDS = 2 * HOUR
MIN_FITTED_MARGIN = -2
MARGIN_EDGES = (MIN_FITTED_MARGIN, -1, 0, 1, 2, np.inf)
REAL_KINDS = ("outage", "storm")  # model-labelled: in these streams, no other report is real


def find_wide_events(source: Path | pl.DataFrame, area: Area) -> tuple[list[Event], float]:
    """Run the binner and the wide-event detector alone. Return its revisions and CPU seconds."""
    detector, runtime = WideEventDetector(area), LocalRuntime([area], CANDIDATE_STAGES[:1])
    revisions: list[Event] = []
    cpu_seconds = 0.0
    with (
        TemporaryDirectory() as directory,
        create_temporary_store(Path(directory, "store.db")).begin() as db,
        read_posts([source], ReadOptions(timezone=area.timezone)) as posts,
    ):
        for record in iter_file_records(posts, area):
            for message in runtime.process_message(record, db):
                if isinstance(message, Counts) and message.shard == 0:
                    start = process_time()
                    detector.start_message(Candidates(end_time=message.end_time), db, [])
                    revisions += detector.process_ticks_until(message.end_time)
                    cpu_seconds += process_time() - start
    return revisions, cpu_seconds


def get_listed_events(revisions: Sequence[Event]) -> list[Event]:
    return list(filter(is_listed, {event.id: event for event in revisions}.values()))


def read_frame(path: Path, timezone: str) -> pl.DataFrame:
    with read_posts([path], ReadOptions(timezone=timezone)) as posts:
        return posts.to_frame().select("id", "user", "time", "lat", "lon", "text")


def inject_bursts(frame: pl.DataFrame, seed: int) -> tuple[pl.DataFrame, list[pl.DataFrame]]:
    """Return `frame` with district bursts after its first day, and each burst.

    A burst's posts are real captions plus an invented word, so no keyword list helps.
    """
    rng, bursts = np.random.default_rng(seed), []
    times = frame["time"].to_numpy()
    for index, start in enumerate(range(times[0] + DAY, times[-1] - HOUR, BURST_INTERVAL_SECONDS)):
        size = BURST_SIZES[(index + seed) % len(BURST_SIZES)]
        centre = frame.row(int(rng.integers(len(frame))), named=True)
        north, east = rng.normal(0, BURST_SIGMA_METRES / METRES_PER_DEGREE, (2, size))
        word = "".join(rng.choice(list("bcdfghjklmnpqrstvwxz"), 8))
        columns = {
            "id": [f"burst-{index}-{row}" for row in range(size)],
            "user": rng.integers(2**62, size=size),
            "time": start + rng.integers(HOUR, size=size),
            "lat": centre["lat"] + north,
            "lon": centre["lon"] + east / np.cos(np.radians(centre["lat"])),
            "text": f"{word} " + frame["text"].gather(rng.integers(len(frame), size=size)),
        }
        bursts.append(pl.DataFrame(columns))
    return pl.concat([frame, *bursts]), bursts


def format_stream_rows(name: str, source: Path | pl.DataFrame, timezone: str) -> Iterator[str]:
    area = Area(timezone=timezone)
    revisions, cpu_seconds = find_wide_events(source, area)
    events = get_listed_events(revisions)
    yield f"| {name} | {len(events)} | {cpu_seconds:.1f} |"
    for event in events:
        time = datetime.fromtimestamp(event.detect_time.seconds, area.zone_info)
        yield f"| - {time:%d %B %H:%M}, {event.title}, {event.users} users | | |"


def print_streams() -> None:
    print("| Stream | Wide events | CPU (s) |\n|---|---|---|")
    for name, timezone in (DUTCH, HEFEI, BOSTON):
        print(*format_stream_rows(name, RESEARCH_DATA / name, timezone), sep="\n", flush=True)
    for plan in CITIES:
        with TemporaryDirectory() as directory:
            CitySimulator(plan).write_files(path := Path(directory, "posts.csv"), None)
            name = f"Simulated, {plan.posts_per_day:,} posts a day"
            print(*format_stream_rows(name, path, plan.timezone), sep="\n", flush=True)


def iter_injected_streams() -> Iterator[tuple[pl.DataFrame, list[pl.DataFrame], str]]:
    for seed, (name, timezone) in enumerate((DUTCH, DUTCH, HEFEI)):
        frame = read_frame(RESEARCH_DATA / name, timezone).drop_nans(["lat", "lon"]).sort("time")
        yield *inject_bursts(frame, seed), timezone


def print_recall() -> None:
    delays: dict[int, list[float]] = {size: [] for size in BURST_SIZES}
    for frame, bursts, timezone in iter_injected_streams():
        events = get_listed_events(find_wide_events(frame, Area(timezone=timezone))[0])
        for burst in bursts:
            ids, start = set(burst["id"]), burst["time"].to_numpy().min()
            times = [e.detect_time.seconds for e in events if _holds_half(e, ids)]
            delays[len(burst)].append((min(times, default=np.inf) - start) / MINUTE)
    print("\n| Users in the burst | Bursts | Recall | Median delay (min) |\n|---|---|---|---|")
    for size, values in delays.items():
        recall = np.isfinite(values).mean()
        print(f"| {size} | {len(values)} | {recall:.2f} | {np.median(values):.0f} |")


def find_first_reports(source: Path | pl.DataFrame, timezone: str) -> list[Event]:
    """Return each event's first revision, with the threshold at `MIN_FITTED_MARGIN`."""
    area = Area(timezone=timezone, min_probability=compute_probability(MIN_FITTED_MARGIN))
    return [event for event in find_wide_events(source, area)[0] if event.revision == 1]


def print_calibration() -> None:
    """Fit the log odds that a first report is real, as a line in its margin.

    The false reports are those of the real streams. The real ones are too few to show how their
    margins are distributed, so injected bursts join them, and the total weight stays their count.
    """
    real, false, injected = [], [], []
    for name, timezone in (DUTCH, HEFEI, BOSTON):
        for event in find_first_reports(RESEARCH_DATA / name, timezone):
            (real if event.kind in REAL_KINDS else false).append(event)
    for frame, bursts, timezone in iter_injected_streams():
        ids = set(pl.concat(bursts)["id"])
        events = find_first_reports(frame, timezone)
        injected += [e for e in events if 2 * len(ids & {*e.post_ids}) > len(e.post_ids)]
    groups = [[get_margin(e.evidence.features) for e in group] for group in (real, injected, false)]
    margins, true_count = np.concatenate(groups), len(real) + len(injected)
    is_true = np.arange(len(margins)) < true_count
    weights = np.where(is_true, len(real) / true_count, 1)
    # The L2 penalty keeps the slope finite where so few false reports are nearly separable.
    fit = LogisticRegression().fit(margins[:, None], is_true, weights)
    print(f"\nLog odds = {fit.intercept_[0]:.2f} + {fit.coef_.item():.2f} × margin")
    print("\n| Margin from | Real | Injected | False | Predicted | Weighted share true |")
    print("|---" * 6 + "|")
    probabilities = np.array(list(map(compute_probability, margins)))
    for low, high in pairwise(MARGIN_EDGES):
        counts = (str(sum(low <= margin < high for margin in group)) for group in groups)
        bin_weights = weights * (low <= margins) * (margins < high)
        shares = (f"{np.average(v, weights=bin_weights):.2f}" for v in (probabilities, is_true))
        print("|", " | ".join([str(low), *counts, *shares]), "|")


def _holds_half(event: Event, ids: set[str]) -> bool:
    return 2 * len(ids.intersection(event.post_ids)) >= len(ids)


if __name__ == "__main__":
    print_streams()
    print_recall()
    print_calibration()
