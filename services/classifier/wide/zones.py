"""The spatial tests of a burst: its extent in blocks, and its concentration in one circle."""

from collections.abc import Iterable
from itertools import chain
from math import log
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from hubbub.arrays import Bools, Floats
from hubbub.cells import project_to_metres
from hubbub.events.posts import Point, Post, get_distance_metres

BLOCK_METRES = 500
HOTSPOT_COUNT = 2
MAX_HOTSPOT_CENTRES = 64
RADII_METRES = 1000 * 2 ** np.arange(0, 6.5, 0.5)  # 1 to 64 km
MAX_ZONE_CENTRES = 12

_get_point = attrgetter("lat", "lon")


class Zone(NamedTuple):
    is_inside: Bools  # per point
    concentration: float  # log10 of the likelihood ratio
    odds_ratio: float  # of being inside: the term's points to the background's
    background_share: float  # inside


def to_points(posts: Iterable[Post]) -> Floats:
    """Return one row of (latitude, longitude) per post."""
    return np.fromiter(chain.from_iterable(map(_get_point, posts)), float).reshape(-1, 2)


def compute_distances(centres: Floats, points: Floats) -> Floats:
    """Return the distances in metres, with one row per centre and one column per point."""
    east, north = project_to_metres(points[:, 0], points[:, 1], centres[:, :1], centres[:, 1:])
    return np.sqrt(east * east + north * north)  # several times faster than np.hypot


def collapse_hotspots(points: Floats) -> Bools:
    """Return a mask that keeps one point of each of the densest blocks, and all other points.

    Block-level events then add almost nothing to a burst.
    """
    is_near = compute_distances(sample_rows(points, MAX_HOTSPOT_CENTRES), points) <= BLOCK_METRES
    is_kept = np.ones(len(points), bool)
    for _ in range(HOTSPOT_COUNT):
        members = np.flatnonzero(is_near[is_near.sum(axis=1).argmax()])
        is_kept[members[1:]] = is_near[:, members] = False
    return is_kept


def covers_blocks(posts: Iterable[Post], block_count: int) -> bool:
    """Return whether a greedy search finds `block_count` of `posts` over `BLOCK_METRES` apart."""
    centres: list[Point] = []
    for point in map(_get_point, posts):
        if all(get_distance_metres(centre, point) > BLOCK_METRES for centre in centres):
            centres.append(point)
            if len(centres) == block_count:
                return True
    return False


def find_zone(points: Floats, background: Floats) -> Zone:
    """Return the circle with the highest Bernoulli likelihood ratio (a spatial scan statistic).

    Under the null hypothesis, `points` and `background` have the same spatial distribution.
    """
    centres, radii = sample_rows(points, MAX_ZONE_CENTRES), RADII_METRES[:, None, None]
    is_inside = compute_distances(centres, points) <= radii
    inside = is_inside.sum(axis=-1)
    others_inside = (compute_distances(centres, background) <= radii).sum(axis=-1)
    outside, others_outside = len(points) - inside, len(background) - others_inside
    log_ratio = (
        _compute_log_likelihood(inside, others_inside)
        + _compute_log_likelihood(outside, others_outside)
        - _compute_log_likelihood(np.array(len(points)), np.array(len(background)))
    )
    log_ratio[inside * others_outside <= outside * others_inside] = 0
    best = np.unravel_index(log_ratio.argmax(), log_ratio.shape)
    odds = (inside[best] + 0.5) / (outside[best] + 0.5)
    background_odds = (others_inside[best] + 0.5) / (others_outside[best] + 0.5)
    background_share = background_odds / (1 + background_odds)
    return Zone(
        is_inside[best], log_ratio[best] / log(10), odds / background_odds, background_share
    )


def _compute_log_likelihood(successes: np.ndarray, failures: np.ndarray) -> Floats:
    """Return the maximum log likelihood of Bernoulli trials."""
    trials = successes + failures
    return xlogy(successes, successes) + xlogy(failures, failures) - xlogy(trials, trials)


def sample_rows(rows: np.ndarray, max_count: int) -> np.ndarray:
    return rows[:: max(-(-len(rows) // max_count), 1)]
