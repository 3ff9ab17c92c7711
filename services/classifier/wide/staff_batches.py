"""Recognises the requests that staff enter, in a feed that names neither author nor channel."""

from collections import Counter
from collections.abc import Sequence
from functools import cache

import numpy as np

from hubbub.arrays import Ints
from hubbub.events.kinds import match_categories
from hubbub.events.posts import Post
from hubbub.services.classifier.wide.zones import compute_distances, to_points
from hubbub.times import MINUTE

MIN_BLOCK_REQUESTS = 6  # fewer rows cannot be told from a route
MAX_BULK_SECONDS = MINUTE  # the interquartile range of a bulk entry's times
MAX_ROUTE_POSTS = 60
MAX_CREWS = 3
PERMUTATION_COUNT = 100
MAX_ROUTE_P_VALUE = 0.05
MAX_ROUTE_STEP_RATIO = 0.85  # so that the slow drift of a storm is no route
STEP_OFFSET_METRES = 10  # keeps the logarithm of a zero step finite


def is_incident(posts: Sequence[Post]) -> bool:
    """Return whether most of `posts` have an incident keyword."""
    return 2 * _count_incident_posts(posts) > len(posts)


def are_too_few(posts: Sequence[Post]) -> bool:
    """Return whether no subset of one block's `posts` can be told from a route."""
    return len(posts) < MIN_BLOCK_REQUESTS and not _count_incident_posts(posts)


def is_staff_batch(posts: Sequence[Post]) -> bool:
    """Return whether one block's `posts` are a bulk entry, a route or a service desk's."""
    if is_incident(posts):
        return is_entered_in_sequence(posts, is_incident=True)
    max_point_count = max(Counter((post.lat, post.lon) for post in posts).values())
    return (
        len(posts) < MIN_BLOCK_REQUESTS
        or 2 * max_point_count > len(posts)
        or is_entered_in_sequence(posts, is_incident=False)
    )


def is_entered_in_sequence(posts: Sequence[Post], is_incident: bool) -> bool:
    """Return whether `posts`, in time order, are a bulk entry or follow a route.

    A missed incident costs more than a false one, so it is tested for one crew only.
    """
    quartiles = posts[len(posts) // 4].time, posts[3 * len(posts) // 4].time
    is_bulk_entry = quartiles[1] - quartiles[0] <= MAX_BULK_SECONDS
    return is_bulk_entry or _is_route(posts[-MAX_ROUTE_POSTS:], 1 if is_incident else MAX_CREWS)


def _count_incident_posts(posts: Sequence[Post]) -> int:
    return sum("incident" in match_categories(post.text) for post in posts)


def _is_route(posts: Sequence[Post], max_crews: int) -> bool:
    """Return whether each post is closer to those just before it than in a random order.

    Independent reporters arrive in random spatial order. A crew, or a clerk with a list, does not.
    This is a permutation test of the geometric mean step, for 1 to `max_crews` interleaved crews.
    """
    points = to_points(posts)
    log_distances = np.log(compute_distances(points, points) + STEP_OFFSET_METRES)
    orders = _get_permutations(len(points))
    log_steps = np.full(orders.shape, np.inf)
    for lag in range(1, min(max_crews, len(posts) - 1) + 1):
        lagged = log_distances[orders[:, :-lag], orders[:, lag:]]
        log_steps[:, lag:] = np.minimum(log_steps[:, lag:], lagged)
        steps = np.exp(log_steps[:, 1:].mean(axis=1))
        is_significant = (steps <= steps[0]).mean() <= MAX_ROUTE_P_VALUE
        if is_significant and steps[0] < MAX_ROUTE_STEP_RATIO * steps.mean():
            return True
    return False


@cache
def _get_permutations(size: int) -> Ints:
    """Return one permutation per row. The first is the identity."""
    orders = np.tile(np.arange(size), (PERMUTATION_COUNT, 1))
    orders[1:] = np.random.default_rng(0).permuted(orders[1:], axis=1)
    return orders
