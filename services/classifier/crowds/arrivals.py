"""Arrivals: posts whose user has not just posted nearby. Unlike distinct users, they add up."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hubbub.arrays import Bools, Floats, Ints
from hubbub.cells import project_to_metres
from hubbub.services.classifier.crowds.sites import COARSE_GRID, FINE_GRID, SiteGrid, expand_ranges
from hubbub.times import HOUR

REPEAT_SECONDS = 8 * HOUR
REPEAT_METRES = 250
COMPARED_POSTS = 3  # of the same user's earlier posts
USER_BUCKETS = 1 << 16
TIME_BITS = 26  # an index spans at most 776 days

POST_DTYPE = np.dtype(
    [("time", "i8"), ("user", "i8"), ("lat", "f8"), ("lon", "f8"), ("has_caption", "?")]
)
ARRIVAL_DTYPE = np.dtype(
    [("time", "i8"), ("site", "i8"), ("coarse_site", "i8"), ("lat", "f8"), ("lon", "f8")]
)


def select_arrivals(posts: np.ndarray, start_time: int) -> np.ndarray:
    """Return the arrivals from `start_time` on.

    `posts` is sorted by time, and also covers the `REPEAT_SECONDS` before `start_time`.
    """
    start_index = bisect_left(posts["time"], start_time)
    if start_index > len(posts) / 2:  # as at a live tick, where few earlier posts matter
        posts = posts[_may_contain(posts["user"][start_index:], posts["user"])]
    order = np.argsort(posts["user"], kind="stable")
    user, time, lat, lon = (posts[name][order] for name in ("user", "time", "lat", "lon"))
    is_arrival = time >= start_time
    for lag in range(1, COMPARED_POSTS + 1):
        is_repeat = (user[lag:] == user[:-lag]) & (time[lag:] - time[:-lag] < REPEAT_SECONDS)
        if not is_repeat.any():
            break
        later = np.flatnonzero(is_repeat & is_arrival[lag:]) + lag
        offsets = project_to_metres(lat[later], lon[later], lat[later - lag], lon[later - lag])
        is_arrival[later[np.hypot(*offsets) < REPEAT_METRES]] = False
    selected = posts[np.sort(order[is_arrival])]
    arrivals = np.empty(len(selected), ARRIVAL_DTYPE)
    for name in ("time", "lat", "lon"):
        arrivals[name] = selected[name]
    arrivals["site"] = FINE_GRID.locate_points(selected["lat"], selected["lon"])
    arrivals["coarse_site"] = COARSE_GRID.locate_points(selected["lat"], selected["lon"])
    return arrivals


def _may_contain(users: Ints, queries: Ints) -> Bools:
    """Return whether each query may be in `users`. A false positive only costs time."""
    is_present = np.zeros(USER_BUCKETS, bool)
    is_present[users & USER_BUCKETS - 1] = True
    return is_present[queries & USER_BUCKETS - 1]


@dataclass(frozen=True)
class ArrivalIndex:
    """Cumulative counts of `arrivals`, which is sorted by time and not empty.

    A `count_in` method takes `times[row, column]` and returns the arrivals before each time. Only
    differences within a row are meaningful.
    """

    arrivals: np.ndarray

    def has_burst(self, count: int, seconds: int) -> bool:
        """Return whether the area has `count` arrivals within any interval of `seconds`."""
        times = self._arrival_times
        return bool((times[count - 1 :] - times[: max(len(times) - count + 1, 0)] < seconds).any())

    def count_in_area(self, times: Ints) -> Ints:
        return np.searchsorted(self._arrival_times, times)

    def count_in_sites(self, sites: Ints, times: Ints) -> Ints:
        return np.searchsorted(self._fine_keys, self._encode_keys(sites[:, None], times))

    def count_in_discs(self, sites: Ints, times: Ints) -> Floats:
        return self._sum_discs(FINE_GRID, self._fine_keys, sites, times)

    def count_in_coarse_discs(self, coarse_sites: Ints, times: Ints) -> Floats:
        return self._sum_discs(COARSE_GRID, self._coarse_keys, coarse_sites, times)

    def _sum_discs(self, grid: SiteGrid, keys: Ints, sites: Ints, times: Ints) -> Floats:
        unique, inverse = np.unique(sites, return_inverse=True)
        discs, members = grid.find_discs(unique)
        first = np.minimum(np.searchsorted(keys, members << TIME_BITS), len(keys) - 1)
        is_occupied = keys[first] >> TIME_BITS == members
        bounds = np.searchsorted(discs[is_occupied], np.arange(len(unique) + 1))
        rows, indices = expand_ranges(bounds[inverse], bounds[inverse + 1])
        members = members[is_occupied][indices]
        counts = np.searchsorted(keys, self._encode_keys(members[:, None], times[rows]))
        slots = rows[:, None] * times.shape[1] + np.arange(times.shape[1])
        return (
            np.bincount(slots.ravel(), counts.ravel(), times.size)
            .astype(float)
            .reshape(times.shape)
        )

    def _encode_keys(self, sites: Ints, times: Ints) -> Ints:
        return sites << TIME_BITS | np.maximum(times - self._arrival_times[0], 0)

    @cached_property
    def _arrival_times(self) -> Ints:
        return np.ascontiguousarray(self.arrivals["time"])

    @cached_property
    def _fine_keys(self) -> Ints:
        return np.sort(self._encode_keys(self.arrivals["site"], self._arrival_times))

    @cached_property
    def _coarse_keys(self) -> Ints:
        return np.sort(self._encode_keys(self.arrivals["coarse_site"], self._arrival_times))
