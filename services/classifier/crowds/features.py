"""Features of the disc around a site at a tick, and its label in hindsight."""

from dataclasses import dataclass

import numpy as np

from hubbub.arrays import Floats, Ints
from hubbub.services.classifier.crowds.arrivals import ArrivalIndex
from hubbub.services.classifier.crowds.baseline import Baseline, integrate_rate
from hubbub.services.classifier.crowds.definition import (
    CROWD_WINDOWS,
    MIN_HOURLY_RATE,
    compute_crowd_score,
)
from hubbub.services.classifier.crowds.profiles import DiscProfiles
from hubbub.services.classifier.crowds.sites import COARSE_GRID, FINE_GRID
from hubbub.times import DAY, HOUR, MINUTE

WINDOW_MINUTES = (10, 30, 60, 90, 180, 480)
SHARE_WINDOW_MINUTES = (30, 180, 480)
WINDOWS = np.array(WINDOW_MINUTES) * MINUTE
HINDSIGHT_SECONDS = 3 * HOUR  # a row is positive if a crowd is complete within this time
HINDSIGHT_STEP_SECONDS = 30 * MINUTE
PRIOR_LEVEL_ARRIVALS = 10  # shrinks the area's level towards 1
CROWD_LEVEL_EXPONENT = 0.25
PRIOR_SHARE_ARRIVALS = 10  # shrinks a disc's earlier share towards that of its last hour
MAX_COMPARABLE_SHARE = 0.8
DISPERSION = 4  # the negative binomial's size parameter
_LAGS = np.append(0, WINDOWS)
_CROWD_COLUMNS = np.searchsorted(WINDOWS, CROWD_WINDOWS)
_RING_TO_DISC = 1 / ((COARSE_GRID.size_metres / FINE_GRID.size_metres) ** 2 - 1)  # area ratio


@dataclass(frozen=True)
class DiscCounter:
    """Compares the arrivals of discs with their baseline. Rows are arrivals, for their sites."""

    index: ArrivalIndex
    baseline: Baseline
    profiles: DiscProfiles
    utc_offset: int  # seconds

    def measure_discs(self, rows: np.ndarray, times: Ints) -> "Measurement":
        """Return cumulative counts at `times[row, column]`."""
        area_cumulative = np.broadcast_to(self.baseline.area_cumulative, (len(rows), 25))
        return Measurement(
            self.index.count_in_discs(rows["site"], times),
            integrate_rate(
                self.baseline.get_cumulative_rates(rows["site"]), times + self.utc_offset
            ),
            self.index.count_in_area(times).astype(float),
            integrate_rate(area_cumulative, times + self.utc_offset),
        )

    def compute_count_features(self, rows: np.ndarray, ticks: Ints) -> dict[str, Floats]:
        """Return the features that compare each disc's recent arrivals with its baseline."""
        times = ticks[:, None] - np.append(_LAGS, -HINDSIGHT_SECONDS)
        measurement = self.measure_discs(rows, times)
        windows = measurement.subtract_columns(slice(0, 1), slice(1, len(_LAGS)))
        ahead = measurement.subtract_columns(-1, 0)
        counts, expected, reference = (
            windows.counts,
            windows.expected_arrivals,
            windows.crowd_baseline,
        )
        if not self.baseline.day_count:
            surrounding = self.index.count_in_coarse_discs(rows["coarse_site"], times[:, :-1])
            ring = _count_in_windows(surrounding) - counts
            expected = reference = _estimate_without_history(windows, ring)
        scores = compute_crowd_score(counts, reference, WINDOWS, self.baseline.crowd_size)
        surprisal = _compute_deviance(counts, expected + 2 * MIN_HOURLY_RATE * WINDOWS / HOUR)
        features = {
            "crowd_score": scores[:, _CROWD_COLUMNS].max(axis=1),
            "expected_ahead": ahead.usual,
            "level": windows.area_level[:, 4],
            "area_share_ahead": ahead.area_usual / (self.baseline.area_cumulative[-1] + 1),
        }
        for column, minutes in enumerate(WINDOW_MINUTES):
            features[f"count_{minutes}"] = counts[:, column]
            features[f"expected_{minutes}"] = expected[:, column]
            features[f"surprisal_{minutes}"] = surprisal[:, column]
            features[f"score_{minutes}"] = scores[:, column]
            if minutes in SHARE_WINDOW_MINUTES:
                area_counts = windows.area_counts[:, column]
                features[f"area_share_{minutes}"] = counts[:, column] / (area_counts + 10)
        return features

    def compute_location_features(
        self, rows: np.ndarray, ticks: Ints, features: dict[str, Floats]
    ) -> dict[str, Floats]:
        """Return the features of concentration and history, given the count `features`."""
        times = ticks[:, None] - np.array([0, *SHARE_WINDOW_MINUTES]) * MINUTE
        surrounding = _count_in_windows(
            self.index.count_in_coarse_discs(rows["coarse_site"], times)
        )
        on_site = _count_in_windows(self.index.count_in_sites(rows["site"], times).astype(float))
        size, day_count = self.baseline.crowd_size, self.baseline.day_count
        profiles = self.profiles.get_profiles(rows["site"])
        daily = self.baseline.get_cumulative_rates(rows["site"])[:, -1] + 1
        hour = np.arange(len(rows)), (ticks + self.utc_offset - 1) % DAY // HOUR
        added = {
            "median_arrivals": profiles["median_peak"][hour],
            "median_peak_ratio": features["count_180"] / (profiles["median_peak"][hour] + 1),
            "follow_up": profiles["follow_up"][hour] / size,
            "follow_up_ratio": profiles["follow_up"][hour] / (features["expected_ahead"] + 1),
            "crowd_follow_up": profiles["crowd_follow_up"][hour],
            "max_day_ratio": profiles["max_day"] / daily,
            "mean_day_ratio": profiles["mean_day"] / daily,
            "last_day_ratio": profiles["last_day"] / daily,
            "size_biased_day_ratio": profiles["size_biased_day"] / daily,
            "size_biased_site_day": profiles["site_size_biased_day"] / size,
            "size_biased_site_ratio": profiles["site_size_biased_day"]
            / (profiles["site_mean_day"] + 1),
            "usual_site_share": profiles["site_mean_day"] / (profiles["mean_day"] + 0.1),
            "crowd_days": profiles["crowd_days"],
            "busy_days": profiles["busy_days"],
            "crowd_day_share": profiles["crowd_days"] / (day_count + 3),
            "crowd_size": np.full(len(rows), size),
            "history_days": np.full(len(rows), float(min(day_count, 7))),
        }
        for column, minutes in enumerate(SHARE_WINDOW_MINUTES):
            count = features[f"count_{minutes}"]
            added[f"site_count_{minutes}"] = on_site[:, column]
            added[f"site_share_{minutes}"] = on_site[:, column] / (count + 1)
            added[f"ring_ratio_{minutes}"] = count / (
                np.maximum(surrounding[:, column] - count, 0) + 2
            )
        return added

    def compute_hindsight_scores(self, rows: np.ndarray, ticks: Ints) -> Floats:
        """Return the highest crowd score from each tick until `HINDSIGHT_SECONDS` later."""
        step = HINDSIGHT_STEP_SECONDS
        offsets = np.arange(-CROWD_WINDOWS[-1], HINDSIGHT_SECONDS + 1, step)
        measurement = self.measure_discs(rows, ticks[:, None] + offsets)
        ends = np.flatnonzero(offsets >= 0)[:, None]
        windows = measurement.subtract_columns(ends, ends - CROWD_WINDOWS // step)
        size = self.baseline.crowd_size
        scores = compute_crowd_score(windows.counts, windows.crowd_baseline, CROWD_WINDOWS, size)
        return scores.max(axis=(1, 2))


@dataclass(frozen=True)
class Measurement:
    """Observed and usual arrivals, in each row's disc and in the whole area."""

    counts: Floats
    usual: Floats
    area_counts: Floats
    area_usual: Floats

    def subtract_columns(self, end: slice | int | Ints, start: slice | int | Ints) -> "Measurement":
        """Return the windows between two column indexers of a cumulative measurement."""
        return Measurement(*(a[:, end] - a[:, start] for a in vars(self).values()))

    @property
    def area_level(self) -> Floats:
        """The rest of the area's arrivals over their usual number.

        It follows weather, holidays, source outages and timestamps that are floored.
        """
        observed, usual = self.area_counts - self.counts, self.area_usual - self.usual
        return (observed + PRIOR_LEVEL_ARRIVALS) / (np.maximum(usual, 0) + PRIOR_LEVEL_ARRIVALS)

    @property
    def expected_arrivals(self) -> Floats:
        return self.usual * self.area_level

    @property
    def crowd_baseline(self) -> Floats:
        """The baseline of a crowd. A large event raises the area's level, so that is damped."""
        return self.usual * self.area_level**CROWD_LEVEL_EXPONENT


def _estimate_without_history(windows: Measurement, ring: Floats) -> Floats:
    """Return the greater of two baselines: the surrounding density, and the disc's earlier share.

    The second keeps out a centroid or a rounded coordinate, which has no busy surroundings.
    """
    counts, area_counts = windows.counts, windows.area_counts
    hour = WINDOW_MINUTES.index(60)
    prior = PRIOR_SHARE_ARRIVALS * counts[:, hour] / area_counts[:, hour]
    earlier, area_earlier = (a[:, -1] - a[:, hour] for a in (counts, area_counts))
    share = (earlier + prior) / (area_earlier + PRIOR_SHARE_ARRIVALS)
    # A disc with nearly all of the arrivals has no rest of the area to be compared with.
    share = np.where(counts[:, -1] < MAX_COMPARABLE_SHARE * area_counts[:, -1], share, 0)
    return np.maximum(ring * _RING_TO_DISC, share[:, None] * area_counts)


def _count_in_windows(cumulative: Floats) -> Floats:
    return cumulative[:, :1] - cumulative[:, 1:]


def _compute_deviance(counts: Floats, mean: Floats) -> Floats:
    """Return the negative binomial's log10 likelihood ratio; 0 if `counts` is under `mean`."""
    counts = np.maximum(counts, mean)
    shifted = counts + DISPERSION
    return counts * np.log10(counts / mean) - shifted * np.log10(shifted / (mean + DISPERSION))
