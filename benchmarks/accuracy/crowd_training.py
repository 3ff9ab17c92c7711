"""Fits the crowd scan's network on streams that label themselves in hindsight."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from scipy.spatial import cKDTree
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from benchmarks.accuracy.streams import Stream
from hubbub.cells import project_to_metres
from hubbub.config.area import Area
from hubbub.services.classifier.crowds.arrivals import POST_DTYPE, ArrivalIndex, select_arrivals
from hubbub.services.classifier.crowds.baseline import LEVEL_DAYS, Baseline
from hubbub.services.classifier.crowds.features import HINDSIGHT_SECONDS, WINDOWS, DiscCounter
from hubbub.services.classifier.crowds.history import count_days, get_utc_offsets, sort_posts
from hubbub.services.classifier.crowds.network import CrowdNetwork
from hubbub.services.classifier.crowds.profiles import DiscProfiles
from hubbub.services.classifier.crowds.scan import add_features, select_discs
from hubbub.services.classifier.training.logistic import round_values
from hubbub.times import DAY, HOUR, MINUTE

MEMBER_COUNT, HIDDEN_UNITS = 5, 24  # the members are averaged into one network
ITERATION_COUNT, L2_PENALTY = 100, 100.0
# A crowd's weight is (score / UNIT_WEIGHT_SCORE)², against 1 for a disc with none. A false alert
# is thus risked for a likely large crowd, while a small one is reported once it has nearly formed.
UNIT_WEIGHT_SCORE, MAX_WEIGHTED_SCORE = 2.25, 3.5
PLANTED_SCORE = 2.25  # of a simulated event, whatever its size
CENTROID_SHARE = 0.025  # of a stream's posts on one point; the binner marks such points
HARD_ROW_SHARE = 0.6
EASY_ROW_SHARE = 0.06  # of the rows far from the boundary, which are sampled and reweighted
PLANTED_METRES = 150
UNUSED = (
    "crowd_days",
    "busy_days",
    "median_arrivals",
    *(f"expected_{minutes}" for minutes in (10, 30, 60, 90, 480)),
)
LABEL_COLUMNS = ("tick", "is_crowd", "weight")


def collect_rows(stream: Stream, restart_days: int = 0, weight: float = 1) -> pl.DataFrame:
    """Return the scan's rows with their labels.

    With `restart_days`, the features forget their history that often, as in a new area. Its
    centroids are not known yet either, so they stay in.
    """
    posts = stream.posts.filter(pl.col("lat").is_not_nan())
    if not restart_days:
        posts = posts.filter(pl.len().over("lat", "lon") < CENTROID_SHARE * pl.len())
    array = np.zeros(len(posts), POST_DTYPE)
    for name in ("time", "user", "lat", "lon"):
        array[name] = posts[name].to_numpy()
    arrivals = select_arrivals(sort_posts(array), array["time"].min())
    rows = pl.concat(_scan_days(arrivals, stream.area, restart_days))
    is_hard = pl.col("hindsight").gt(0.6) & pl.col("crowd_score").lt(1.2)
    if stream.event_by_post is not None:
        is_planted = _is_near_planted(rows, posts.filter(pl.col("id").is_in(stream.event_by_post)))
        rows = rows.with_columns(hindsight=pl.Series(is_planted * PLANTED_SCORE))
        is_hard = (pl.col("hindsight").gt(0) | pl.col("score_60").gt(0.4)) & pl.col(
            "crowd_score"
        ).lt(2)
    share = pl.when(is_hard).then(HARD_ROW_SHARE).otherwise(EASY_ROW_SHARE)
    crowd_weight = (pl.col("hindsight").clip(1, MAX_WEIGHTED_SCORE) / UNIT_WEIGHT_SCORE) ** 2
    rows = rows.with_columns(is_crowd=pl.col("hindsight") >= 1).with_columns(
        weight=weight / share * pl.when("is_crowd").then(crowd_weight).otherwise(1)
    )
    is_kept = pl.Series(np.random.default_rng(0).random(len(rows))) < share
    return rows.filter(is_kept).drop("hindsight", "lat", "lon", "site", *UNUSED)


def collect_augmented_rows(stream: Stream) -> list[pl.DataFrame]:
    """Add denser and sparser copies, a copy on a shifted grid, and cold starts."""
    shifted = stream.posts.with_columns(pl.col("lat") + 0.00045, pl.col("lon") + 0.0007)
    return [
        collect_rows(stream),
        collect_rows(replace(stream, posts=shifted)),
        collect_rows(stream.superpose_weeks(0.4, 0)),
        collect_rows(stream.superpose_weeks(1, 0), weight=0.3),
        *(collect_rows(stream.sample_users(share, seed)) for seed, share in enumerate((0.7, 0.3))),
        collect_rows(stream, restart_days=4, weight=0.5),
    ]


def generate_noise_stream(posts_per_day: int, side_metres: float, days: int = 20) -> Stream:
    """Return simulated uniform noise, plus one gathering at the same time on every day."""
    rng, start = np.random.default_rng(posts_per_day), 20_000 * DAY
    count, routine_size = posts_per_day * days, int(rng.integers(12, 30))
    routine_times = np.repeat(np.arange(days), routine_size) * DAY + 12 * HOUR
    routine_times += rng.integers(rng.integers(5, 40) * MINUTE, size=len(routine_times))
    times = start + np.append(rng.integers(days * DAY, size=count), routine_times)
    points = np.pad(rng.random((2, count)), ((0, 0), (0, len(routine_times))), constant_values=0.5)
    points[:, count:] += rng.normal(0, 10 / side_metres, (2, len(routine_times)))
    lat, lon = points * side_metres / 111_195
    columns = {"time": times, "user": np.arange(len(times)), "lat": lat, "lon": lon}
    return Stream(Area(), pl.DataFrame(columns).sort("time"))


def fit_network(parts: Sequence[pl.DataFrame], trained_on: str) -> CrowdNetwork:
    rows = pl.concat(parts)
    names = [name for name in rows.columns if name not in LABEL_COLUMNS]
    x = rows.select(names).to_numpy()
    minimums, maximums = map(round_values, np.quantile(x, [0.0005, 0.9995], axis=0))
    x = x.clip(minimums, maximums)
    knees = round_values(np.median(abs(x), axis=0) + 0.1 * x.std(axis=0))
    x = np.arcsinh(x / knees)
    centres, scales = x.mean(axis=0), x.std(axis=0)
    data = ((x - centres) / scales).astype(np.float32), rows["is_crowd"], rows["weight"]
    members = [_fit_member(*data, seed) for seed in range(MEMBER_COUNT)]
    hidden_weights = np.hstack([member.coefs_[0] for member in members]) / scales[:, None]
    hidden_biases = np.hstack([member.intercepts_[0] for member in members])
    output_weights = np.vstack([member.coefs_[1] for member in members])[:, 0] / MEMBER_COUNT
    return CrowdNetwork(
        trained_on=trained_on,
        features=names,
        minimums=minimums,
        maximums=maximums,
        knees=knees,
        hidden_weights=list(map(round_values, hidden_weights)),
        hidden_biases=round_values(hidden_biases - centres @ hidden_weights),
        output_weights=round_values(output_weights),
        output_bias=round(np.mean([member.intercepts_[1] for member in members]), 4),
    )


def _fit_member(x: np.ndarray, labels: pl.Series, weights: pl.Series, seed: int) -> MLPClassifier:
    member = MLPClassifier(
        (HIDDEN_UNITS,),
        alpha=L2_PENALTY,
        solver="lbfgs",
        max_iter=ITERATION_COUNT,
        random_state=seed,
    )
    # Stopping before convergence is a part of the regularisation.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return member.fit(x, labels.to_numpy(), weights.to_numpy())


def _scan_days(arrivals: np.ndarray, area: Area, restart_days: int) -> Iterator[pl.DataFrame]:
    counts, offsets = count_days(arrivals, area), get_utc_offsets(arrivals["time"], area)
    days, arrival_days = list(counts), (arrivals["time"] + offsets) // DAY
    for index, day in enumerate(days):
        today = arrivals[arrival_days == day]
        interval = today["time"][[0, -1]] + [-WINDOWS[-1], HINDSIGHT_SECONDS + HOUR]
        nearby = arrivals[slice(*np.searchsorted(arrivals["time"], interval))]
        known = days[index - index % restart_days if restart_days else 0 : index]
        baseline = Baseline(day, {d: counts[d] for d in known})
        utc_offset = offsets[arrival_days == day][-1]
        counter = DiscCounter(ArrivalIndex(nearby), baseline, DiscProfiles(baseline), utc_offset)
        rows = select_discs(counter.index, today, area)
        if not len(rows.ticks) or not len((rows := add_features(rows, counter)).ticks):
            continue
        if len(known) < LEVEL_DAYS:  # hindsight may use later days, which the features may not
            others = {d: counts[d] for d in days[: max(index, LEVEL_DAYS + 1)] if d != day}
            counter = replace(counter, baseline=Baseline(day, others))
        hindsight = counter.compute_hindsight_scores(rows.arrivals, rows.ticks)
        location = {name: rows.arrivals[name] for name in ("lat", "lon", "site")}
        columns = {name: values.astype(float) for name, values in rows.features.items()}
        yield pl.DataFrame(columns | location | {"tick": rows.ticks, "hindsight": hindsight})


def _is_near_planted(rows: pl.DataFrame, planted: pl.DataFrame) -> np.ndarray:
    """Return whether two posts of a planted event are near each row, in its last 30 minutes."""

    def project_points(frame: pl.DataFrame, times: pl.Series) -> np.ndarray:
        lat, lon = frame["lat"].to_numpy(), frame["lon"].to_numpy()
        offsets = project_to_metres(lat, lon, planted["lat"][0], planted["lon"][0])
        return np.column_stack([*np.divide(offsets, PLANTED_METRES), times / (15 * MINUTE)])

    tree, points = (
        cKDTree(project_points(planted, planted["time"])),
        project_points(rows, rows["tick"] - 15 * MINUTE),
    )
    return tree.query_ball_point(points, 1, p=np.inf, return_length=True) >= 2
