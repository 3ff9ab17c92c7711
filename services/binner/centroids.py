"""Detects city centroids: coordinates that platforms assign to posts geotagged only with a city.

A centroid holds a share of the area's users in every quarter of the day, on nearly every day. A
stadium fails the first condition and a festival the second. `venues` tests the points that pass.
"""

import zlib
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from hubbub.arrays import Ints
from hubbub.services.binner.observations import Observations, combine_keys, find_distinct_indices
from hubbub.times import DAY, HOUR
from hubbub.v1.states_pb2 import BinnerState, Pile

QUARTER_SECONDS = 6 * HOUR
QUARTERS_PER_DAY = DAY // QUARTER_SECONDS
LOOKBACK_DAYS = 7
MIN_DAY_FRACTION = 0.75  # of the observed days, on which the point must have its share
MIN_USERS, MIN_QUARTER_USERS = 24, 2
EVICTION_SHARE = 0.005
MIN_TRACKED_USERS = 3  # in one block of posts
MAX_TRACKED_POINTS = 8


class MinShares(NamedTuple):
    """A centroid's minimum share of the area's users."""

    top_point: float  # if it is the area's most used point
    other_point: float  # a park can reach the share of `top_point` too


DEFAULT_MIN_SHARES, PAPER_MIN_SHARES = MinShares(0.015, 0.05), MinShares(0.15, 0.15)


def get_centroids(state: BinnerState) -> list[complex]:
    return [
        complex(tracked_point.lat, tracked_point.lon)
        for tracked_point in state.piles
        if tracked_point.city_level
    ]


def update_centroids(
    state: BinnerState,
    observations: Observations,
    utc_offset: int,
    min_shares: MinShares,
    is_venue: Callable[[complex], bool],
) -> bool:
    """Add `observations`, which may be of any age, to `state`. Return True on a new centroid."""
    # Every text that names a location resolves to one point, and has its own `precision`.
    located = observations[np.isfinite(observations.point) & ~observations.located_from_text]
    point_keys = combine_keys(*located.point.view(np.int64).reshape(-1, 2).T)
    rows = find_distinct_indices(located.user, point_keys, located.time // HOUR)
    points, quarters = located.point[rows], (located.time[rows] + utc_offset) // QUARTER_SECONDS
    _, first_rows, point_indices, users = np.unique(
        point_keys[rows], return_index=True, return_inverse=True, return_counts=True
    )
    tracked_points = {
        _get_tracked_point_hash(tracked_point): tracked_point for tracked_point in state.piles
    }
    current_points = {}
    for index in np.lexsort((point_keys[rows][first_rows], -users))[: 2 * MAX_TRACKED_POINTS]:
        point = complex(points[first_rows[index]])
        point_hash = _hash_point(point)
        if point_hash in tracked_points or users[index] >= MIN_TRACKED_USERS:
            tracked_point = tracked_points.setdefault(point_hash, Pile(point_hash=point_hash))
            _add_users(tracked_point, quarters[point_indices == index])
            current_points[point_hash] = point
    _add_users(state, quarters)
    _evict_quarters(state, list(tracked_points.values()))

    totals = {
        key: sum(tracked_point.quarter_users.values())
        for key, tracked_point in tracked_points.items()
    }
    area_users = dict(state.quarter_users)
    min_centroid_users = EVICTION_SHARE * sum(area_users.values())
    is_warming_up = len(area_users) < QUARTERS_PER_DAY
    retained, has_new_centroid = [], False
    for rank, key in enumerate(sorted(tracked_points, key=lambda key: (-totals[key], key))):
        tracked_point = tracked_points[key]
        if tracked_point.city_level:
            if is_warming_up or totals[key] >= min_centroid_users:
                retained.append(tracked_point)
        elif totals[key] and rank < MAX_TRACKED_POINTS:
            retained.append(tracked_point)
            min_share = min_shares.other_point if rank else min_shares.top_point
            is_eligible = key in current_points and totals[key] >= max(
                MIN_USERS, min_share * sum(area_users.values())
            )
            if (
                is_eligible
                and _is_always_used(tracked_point.quarter_users, area_users, min_share)
                and not is_venue(current_points[key])
            ):
                has_new_centroid = tracked_point.city_level = True
                tracked_point.lat, tracked_point.lon = (
                    current_points[key].real,
                    current_points[key].imag,
                )
    del state.piles[:]
    state.piles.extend(retained)
    return has_new_centroid


def _is_always_used(
    users: Mapping[int, int], area_users: Mapping[int, int], min_share: float
) -> bool:
    quarters = np.array(sorted(area_users))
    counts = np.array([[users.get(q, 0), area_users[q]] for q in quarters.tolist()]).T
    part, area_part = (
        np.bincount(quarters % QUARTERS_PER_DAY, c, QUARTERS_PER_DAY) for c in counts
    )
    # Days are counted from the first observed quarter, so that none but the last is partial.
    day, area_day = (np.bincount(np.arange(len(quarters)) // QUARTERS_PER_DAY, c) for c in counts)
    return bool(
        np.all(part >= np.maximum(min_share * area_part, MIN_QUARTER_USERS))
        and np.mean(day >= min_share * area_day) >= MIN_DAY_FRACTION
    )


def _add_users(counter: BinnerState | Pile, quarters: Ints) -> None:
    first_quarter = int(quarters.min()) if len(quarters) else 0
    for offset, users in enumerate(np.bincount(quarters - first_quarter).tolist()):
        if users:
            counter.quarter_users[first_quarter + offset] += users


def _evict_quarters(state: BinnerState, tracked_points: list[Pile]) -> None:
    """Keep the latest observed quarters, so that an outage evicts none."""
    for quarter in sorted(state.quarter_users)[: -LOOKBACK_DAYS * QUARTERS_PER_DAY]:
        for counter in (state, *tracked_points):
            counter.quarter_users.pop(quarter, None)  # type: ignore[attr-defined]


def _get_tracked_point_hash(tracked_point: Pile) -> int:
    return (
        _hash_point(complex(tracked_point.lat, tracked_point.lon))
        if tracked_point.city_level
        else tracked_point.point_hash
    )


def _hash_point(point: complex) -> int:
    return zlib.crc32(repr(point).encode())
