"""How a disc's arrivals have varied over earlier days. An arena is either empty or full."""

import numpy as np

from hubbub.arrays import Floats, Ints
from hubbub.services.classifier.crowds.baseline import (
    LEVEL_DAYS,
    Baseline,
    SiteCache,
    smooth_hours,
)
from hubbub.services.classifier.crowds.definition import compute_required_count
from hubbub.times import HOUR

NEAR_CROWD_SCORE = 0.6

PROFILE_DTYPE = np.dtype(
    [
        ("median_peak", "f8", 24),  # median over days of the arrivals within an hour of each hour
        ("follow_up", "f8", 24),  # arrivals in the 3 hours that followed an arrival at each hour
        ("crowd_follow_up", "f8", 24),  # share of the arrivals at each hour that a crowd followed
        ("max_day", "f8"),
        ("mean_day", "f8"),
        ("last_day", "f8"),
        ("size_biased_day", "f8"),  # the day's total, as the average arrival saw it
        ("crowd_days", "f8"),
        ("busy_days", "f8"),  # with `NEAR_CROWD_SCORE` or more
        ("site_mean_day", "f8"),  # of the disc's central site alone
        ("site_size_biased_day", "f8"),
    ]
)


class DiscProfiles:
    """The profiles of one baseline's days, computed on first use."""

    def __init__(self, baseline: Baseline) -> None:
        self._baseline, self._cache = baseline, SiteCache()

    def get_profiles(self, sites: Ints) -> np.ndarray:
        """Return the profile of the disc around each site, as an array of `PROFILE_DTYPE`."""
        if not self._baseline.day_count:
            return np.zeros(len(sites), PROFILE_DTYPE)
        return self._cache.get_rows(sites, self._compute_profiles).view(PROFILE_DTYPE)[:, 0]

    def _compute_profiles(self, sites: Ints) -> Floats:
        """Return a row of floats for each site, in the layout of `PROFILE_DTYPE`."""
        baseline, profiles = self._baseline, np.empty(len(sites), PROFILE_DTYPE)
        counts = baseline.gather_disc_counts(sites).astype(np.float32)
        recent = _shift_hours(counts, 1) + counts
        peaks = recent + _shift_hours(counts, -1)
        ahead = _shift_hours(peaks, -1)
        latest_peaks = np.sort(peaks[:, -LEVEL_DAYS:], axis=1)
        profiles["median_peak"] = latest_peaks[:, latest_peaks.shape[1] // 2]

        expected = 3 * smooth_hours(np.diff(baseline.get_cumulative_rates(sites)))[:, None]
        is_crowd, is_busy = (
            peaks >= compute_required_count(expected, 3 * HOUR, baseline.crowd_size, score)
            for score in (1, NEAR_CROWD_SCORE)
        )
        profiles["crowd_days"] = is_crowd.any(axis=2).sum(axis=1)
        profiles["busy_days"] = is_busy.any(axis=2).sum(axis=1)
        recent_total = np.einsum("sdh->sh", recent, dtype=float) + 2
        for name, outcome in (
            ("follow_up", ahead),
            ("crowd_follow_up", _shift_hours(is_crowd, -1)),
        ):
            profiles[name] = np.einsum("sdh->sh", recent * outcome, dtype=float) / recent_total

        totals = np.einsum("sdh->sd", counts, dtype=float)
        site_totals = np.einsum("sdh->sd", baseline.gather_site_counts(sites))
        profiles["max_day"], profiles["last_day"] = totals.max(axis=1), totals[:, -1]
        for prefix, values in (("", totals), ("site_", site_totals)):
            profiles[f"{prefix}mean_day"] = values.mean(axis=1)
            profiles[f"{prefix}size_biased_day"] = (values**2).sum(axis=1) / (
                values.sum(axis=1) + 1
            )
        return profiles.view(float).reshape(len(sites), -1)


def _shift_hours(values: np.ndarray, hours: int) -> np.ndarray:
    """Return `values[site, day, hour]` as they were `hours` earlier."""
    return np.roll(values.reshape(len(values), -1), hours, axis=1).reshape(values.shape)
