"""The baseline of every disc for one local day, from the arrivals of earlier days."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np

from hubbub.arrays import Floats, Ints
from hubbub.services.classifier.crowds.definition import MAX_CROWD_SIZE, get_crowd_size
from hubbub.services.classifier.crowds.sites import FINE_GRID, expand_ranges
from hubbub.times import DAY, HOUR

HISTORY_DAYS = 42  # days with posts; a gap in collection uses none
LEVEL_DAYS = 14  # the latest days with posts, which set the area's hourly rate
TRIMMED_SHARE = 0.25  # of a disc's days, the busiest; they are left out of its baseline
OTHER_DAY_TYPE_WEIGHT = 0.15  # of weekend days in a weekday's baseline, and the reverse
PRIOR_AREA_ARRIVALS = 30  # shrinks a disc's share of an hour towards its share of the day
MIN_OBSERVED_RATIO = 0.3  # of an hour's upper-quartile count; below it the hour is an outage
BATCH_SITES = 256  # bounds a [site, day, hour] array at 2 MB

DAY_COUNTS_DTYPE = np.dtype([("site", "<i8"), ("hour", "u1"), ("count", "<u4")])
_HOURS = np.arange(24)


def count_by_site_and_hour(sites: Ints, hours: Ints) -> np.ndarray:
    """Return one day's arrivals as an array of `DAY_COUNTS_DTYPE`."""
    keys, counts = np.unique(sites * 24 + hours, return_counts=True)
    day_counts = np.empty(len(keys), DAY_COUNTS_DTYPE)
    day_counts["site"], day_counts["hour"], day_counts["count"] = keys // 24, keys % 24, counts
    return day_counts


def integrate_rate(cumulative: Floats, local_times: Ints) -> Floats:
    """Return the expected arrivals before `local_times[row, column]`, from `cumulative[row]`."""
    days, seconds = np.divmod(local_times, DAY)
    hours, rows = seconds // HOUR, np.arange(len(cumulative))[:, None]
    before, after = cumulative[rows, hours], cumulative[rows, hours + 1]
    whole_days = (days - days[:, :1]) * cumulative[:, -1:]
    return whole_days + before + (after - before) * (seconds % HOUR / HOUR)


def is_weekend(days: Ints) -> np.ndarray:
    return (days + 3) % 7 >= 5  # day 0 was a Thursday


def smooth_hours(values: Floats) -> Floats:
    return (values[:, _HOURS - 1] + 2 * values + values[:, _HOURS - 23]) / 4


class SiteCache:
    """Memoises a function that returns one array row for each of its sites."""

    def __init__(self) -> None:
        self._rows: dict[int, np.ndarray] = {}

    def get_rows(self, sites: Ints, compute_rows: Callable[[Ints], np.ndarray]) -> np.ndarray:
        """`sites` must not be empty."""
        unique, inverse = np.unique(sites, return_inverse=True)
        missing = [site for site in unique.tolist() if site not in self._rows]
        for start in range(0, len(missing), BATCH_SITES):
            batch = missing[start : start + BATCH_SITES]
            self._rows.update(zip(batch, compute_rows(np.array(batch)), strict=True))
        return np.array([self._rows[site] for site in unique.tolist()])[inverse]


class Baseline:
    """A disc's expectation is its usual share of the area times the area's usual hourly rate.

    Shares make partly collected days usable. The rates of discs are computed on first use.
    """

    def __init__(self, day: int, history: Mapping[int, np.ndarray]) -> None:
        """`history` maps local day numbers before `day` to arrays of `DAY_COUNTS_DTYPE`."""
        days = np.array(sorted(history)[-HISTORY_DAYS:], int)
        self.day_count = len(days)
        parts = [history[past_day] for past_day in days.tolist()]
        rows = np.frombuffer(b"".join(part.tobytes() for part in parts), DAY_COUNTS_DTYPE)
        slots = np.repeat(np.arange(len(days)) * 24, [len(part) for part in parts]) + rows["hour"]
        order = np.argsort(rows["site"], kind="stable")
        self._sites, self._counts = rows["site"][order], rows["count"][order]
        self._slots = slots[order].astype(np.int16)
        self._area_counts = np.bincount(slots, rows["count"], len(days) * 24).reshape(-1, 24)
        self._is_same_type = is_weekend(days) == is_weekend(np.array(day))
        self._day_weights = np.where(self._is_same_type, 1.0, OTHER_DAY_TYPE_WEIGHT)
        self._area_rate = self._estimate_area_rate() if len(days) else np.zeros(24)
        self.area_cumulative = np.append(0, self._area_rate.cumsum())
        self._cumulative_rates = SiteCache()

    @cached_property
    def crowd_size(self) -> float:
        """The arrivals above the baseline that make a crowd in this area."""
        return get_crowd_size(self._estimate_site_rate()) if self.day_count else MAX_CROWD_SIZE

    def get_cumulative_rates(self, sites: Ints) -> Floats:
        """Return each disc's expected arrivals from midnight to each of the hours 0 to 24."""
        if not self.day_count:
            return np.zeros((len(sites), 25))
        return self._cumulative_rates.get_rows(sites, self._compute_cumulative_rates)

    def gather_disc_counts(self, sites: Ints) -> Floats:
        """Return the arrivals of each site's disc by [site, day, hour]."""
        return self._gather_counts(len(sites), *FINE_GRID.find_discs(sites))

    def gather_site_counts(self, sites: Ints) -> Floats:
        """Return the arrivals of each site alone by [site, day, hour]."""
        return self._gather_counts(len(sites), np.arange(len(sites)), sites)

    def _gather_counts(self, row_count: int, rows: Ints, members: Ints) -> Floats:
        ranges, indices = expand_ranges(*np.searchsorted(self._sites, [members, members + 1]))
        slot_count = self.day_count * 24
        slots = (rows * slot_count)[ranges] + self._slots[indices]
        counts = np.bincount(slots, self._counts[indices], row_count * slot_count)
        return counts.astype(float, copy=False).reshape(row_count, self.day_count, 24)

    def _estimate_area_rate(self) -> Floats:
        counts, weights = self._area_counts[-LEVEL_DAYS:], self._day_weights[-LEVEL_DAYS:, None]
        upper_quartile = np.sort(counts, axis=0)[3 * len(counts) // 4]
        is_observed = counts >= np.floor(MIN_OBSERVED_RATIO * upper_quartile)
        rate = (counts * weights * is_observed).sum(axis=0) / (weights * is_observed).sum(axis=0)
        return np.maximum(rate, 0.1 * rate.mean())

    def _estimate_site_rate(self) -> float:
        """Return the daily arrivals at the site of the median arrival."""
        site_starts = np.flatnonzero(np.diff(self._sites, prepend=-1))
        totals = np.sort(np.add.reduceat(self._counts, site_starts, dtype=np.int64))
        return totals[np.searchsorted(totals.cumsum(), totals.sum() / 2)] / self.day_count

    def _compute_cumulative_rates(self, sites: Ints) -> Floats:
        """Estimate each disc's share of the area's arrivals by hour, on its ordinary days."""
        counts = self.gather_disc_counts(sites)
        weights = np.tile(self._day_weights, (len(sites), 1))
        day_shares = np.einsum("sdh->sd", counts) / self._area_counts.sum(axis=1)
        for days in (np.flatnonzero(self._is_same_type), np.flatnonzero(~self._is_same_type)):
            ranked = days[np.argsort(day_shares[:, days], axis=1, kind="stable")]
            kept_count = len(days) - round(TRIMMED_SHARE * len(days))
            np.put_along_axis(weights, ranked[:, kept_count:], 0, axis=1)
        # Unlike a BLAS product, these sums do not depend on the other sites of the batch.
        own = smooth_hours(np.einsum("sd,sdh->sh", weights, counts))
        area = smooth_hours(np.einsum("sd,dh->sh", weights, self._area_counts))
        day_share = own.sum(axis=1, keepdims=True) / area.sum(axis=1, keepdims=True)
        shares = (own + PRIOR_AREA_ARRIVALS * day_share) / (area + PRIOR_AREA_ARRIVALS)
        return np.hstack([np.zeros((len(sites), 1)), (shares * self._area_rate).cumsum(axis=1)])
