"""What counts as a crowd in hindsight. The stream labels its own training examples with this."""

import numpy as np
from numpy.typing import ArrayLike

from hubbub.arrays import Floats
from hubbub.times import HOUR, MINUTE

CROWD_WINDOWS = np.array([90, 180]) * MINUTE
MIN_CROWD_SIZE, MAX_CROWD_SIZE = 4.0, 13.0  # arrivals above the baseline
CROWD_SIZE_FACTOR = 6.2  # between those bounds, times the square root of the typical site's rate
MIN_RATIO = 3.75  # of arrivals to baseline
MIN_HOURLY_RATE = 0.08  # added to the baseline of that ratio
# An excess of a + b √baseline has a Poisson log likelihood ratio of about 10.
SIGNIFICANT_EXCESS = (2.4, 4.6)


def get_crowd_size(site_rate: float) -> float:
    """Return the excess arrivals that make a crowd, given the daily arrivals of a typical site.

    Where few people post, even a full stadium gives a handful of posts.
    """
    return min(max(CROWD_SIZE_FACTOR * site_rate**0.5, MIN_CROWD_SIZE), MAX_CROWD_SIZE)


def compute_crowd_score(
    counts: Floats, expected: Floats, window_seconds: ArrayLike, crowd_size: float
) -> Floats:
    """Return the least of the criteria, each over its limit. A crowd scores 1 or more."""
    criteria = _get_criteria(expected, window_seconds, crowd_size)
    return np.minimum(*((counts - baseline) / excess for baseline, excess in criteria))


def compute_required_count(
    expected: Floats, window_seconds: ArrayLike, crowd_size: float, score: float
) -> Floats:
    """Return the count at which `compute_crowd_score` reaches `score`."""
    criteria = _get_criteria(expected, window_seconds, crowd_size)
    return np.maximum(*(baseline + score * excess for baseline, excess in criteria))


def _get_criteria(
    expected: Floats, window_seconds: ArrayLike, crowd_size: float
) -> list[tuple[Floats, Floats]]:
    """Return each criterion's baseline, and the excess over it that a crowd needs."""
    significant = SIGNIFICANT_EXCESS[0] + SIGNIFICANT_EXCESS[1] * np.sqrt(np.maximum(expected, 0))
    floored = expected + MIN_HOURLY_RATE * np.divide(window_seconds, HOUR)
    return [(floored, np.maximum(crowd_size, (MIN_RATIO - 1) * floored)), (expected, significant)]
