"""Decides which posts, bursts and block-level events belong to a wide event."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from math import log

import numpy as np

from hubbub import text
from hubbub.events.kinds import KINDS, count_kind_users
from hubbub.events.posts import (
    Post,
    get_distance_metres,
    get_median_distance,
    get_median_point,
    sample_evenly,
)
from hubbub.posts import get_post_keys
from hubbub.services.classifier.wide import reporters
from hubbub.services.classifier.wide.baseline import TermBaseline, compute_surprisal
from hubbub.services.classifier.wide.bursts import MAX_WINDOW_SECONDS, MIN_EXCESS_RATIO, Burst
from hubbub.services.classifier.wide.terms import (
    TYPE_PREFIX,
    IndexedPost,
    are_related,
    hash_term,
    hash_terms,
    matches_stems,
)
from hubbub.services.classifier.wide.window import PostWindow
from hubbub.times import HOUR
from hubbub.v1.events_pb2 import Event
from hubbub.v1.wide_pb2 import WideEvent

MAX_TERMS = 16
MAX_SAMPLED_POSTS = 500
# Of the median distance from the centre. It covers 99% of a circular Gaussian.
RADIUS_FACTOR = 2.6
MAX_RADIUS_RATIO = 2  # between two bursts with the same extent
MIN_SHARED_FRACTION = 0.25  # of the posts of a burst, a term or a block-level event
MIN_TERM_SURPRISAL = 4
MIN_TERM_REPORTS = 3


def compute_radius(posts: Sequence[Post]) -> float:
    sample = sample_evenly(posts, MAX_SAMPLED_POSTS)
    return RADIUS_FACTOR * get_median_distance(sample, get_median_point(sample))


def get_centre_distance(wide: WideEvent, lat: float, lon: float) -> float:
    return get_distance_metres((wide.event.lat, wide.event.lon), (lat, lon))


def select_inside(wide: WideEvent, posts: Sequence[IndexedPost]) -> list[IndexedPost]:
    centre, radius = (wide.event.lat, wide.event.lon), wide.radius_metres
    return [indexed for indexed in posts if indexed.post.get_distance_to(centre) <= radius]


def read_inside(wide: WideEvent, window: PostWindow, start: int, end: int) -> list[IndexedPost]:
    """Return the posts of the ticks (`start`, `end`] in the event's circle."""
    return window.select_inside(start, end, (wide.event.lat, wide.event.lon), wide.radius_metres)


def select_on_topic(
    wide: WideEvent, posts: Sequence[IndexedPost], extra_terms: Sequence[str] = ()
) -> list[IndexedPost]:
    """Return the `posts` with one of the event's terms, its kind or `extra_terms`."""
    stems, kind = tuple(wide.terms), wide.event.kind
    post_terms = [indexed.terms for indexed in posts]
    terms = {term for term in set().union(*post_terms) if matches_stems(term, stems)}
    terms.update(extra_terms)
    is_incident = kind in KINDS and KINDS[kind].category == "incident"
    return [
        indexed
        for indexed, own_terms in zip(posts, post_terms, strict=True)
        if not terms.isdisjoint(own_terms) or (is_incident and kind in indexed.kinds)
    ]


def add_term(wide: WideEvent, term: str) -> None:
    if term not in wide.terms and len(wide.terms) < MAX_TERMS:
        wide.terms.append(term)


def find_further_terms(
    wide: WideEvent, window: PostWindow, baseline: TermBaseline, start: int, tick: int
) -> list[str]:
    """Return the terms that burst in the event's circle, and resemble or accompany its own."""
    inside = read_inside(wide, window, start, tick)
    on_topic = select_on_topic(wide, inside)
    shared_counts = Counter(_iter_terms(on_topic))
    counts = Counter(_iter_terms(inside))
    terms = [term for term, count in counts.most_common() if count >= MIN_TERM_REPORTS]
    if not terms:
        return []
    mean, variance = baseline.predict_counts(hash_terms(terms), window.count_posts(start, tick))
    term_counts = np.array([counts[term] for term in terms])
    is_bursting = (term_counts >= MIN_EXCESS_RATIO * mean) & (
        compute_surprisal(term_counts, mean, variance) >= MIN_TERM_SURPRISAL
    )
    return [
        term
        for term, is_selected in zip(terms, is_bursting, strict=True)
        if is_selected
        and (
            shared_counts[term] >= MIN_SHARED_FRACTION * counts[term]
            or are_related(term, wide.terms[0])
        )
        and _count_reports(term, inside) >= MIN_TERM_REPORTS
    ]


def find_onset(wide: WideEvent, window: PostWindow, baseline: TermBaseline, tick: int) -> int:
    """Return the tick of the first post of the burst: the maximum-likelihood change point."""
    posts = read_inside(wide, window, tick - MAX_WINDOW_SECONDS, tick)
    ticks = [indexed.tick for indexed in select_on_topic(wide, posts)]
    share = float(baseline.predict_counts(hash_term(wide.terms[0]), 1)[0])

    def compute_log_ratio(onset: int) -> float:
        count, mean = len(ticks) - ticks.index(onset), share * window.count_posts(onset - 1, tick)
        return count * log(count / mean) - count + mean

    return max(dict.fromkeys(ticks), key=compute_log_ratio, default=tick)


def is_part_of(burst: Burst, wide: WideEvent) -> bool:
    """Return whether `burst` is a new word for the event, a consequence of it or its spread."""
    distance = get_centre_distance(wide, *get_median_point(burst.reports))
    radius = compute_radius(burst.reports)
    if any(are_related(burst.term, term) for term in wide.terms):
        return distance <= wide.radius_metres + radius
    if distance > max(wide.radius_metres, radius):
        return False
    if len(select_on_topic(wide, burst.posts)) >= MIN_SHARED_FRACTION * len(burst.posts):
        return True
    kind, user_count = count_kind_users(burst.reports).most_common(1)[0]
    is_other_kind = 2 * user_count > len(burst.reports) and wide.event.kind not in ("", kind)
    is_concurrent = burst.reports[0].time - wide.event.start_time.seconds <= HOUR
    return is_concurrent and not is_other_kind and has_same_extent(burst, wide)


def has_same_extent(burst: Burst, wide: WideEvent) -> bool:
    smaller, larger = sorted([compute_radius(burst.reports), wide.radius_metres])
    distance = get_centre_distance(wide, *get_median_point(burst.reports))
    return larger <= MAX_RADIUS_RATIO * smaller and distance <= larger / 2


def are_duplicates(wide: WideEvent, other: WideEvent) -> bool:
    """Return whether two events have grown into each other on one topic."""
    distance = get_centre_distance(wide, other.event.lat, other.event.lon)
    return distance <= max(wide.radius_metres, other.radius_metres) and (
        count_shared_posts(wide.event, other.event)
        >= MIN_SHARED_FRACTION * min(len(wide.event.post_ids), len(other.event.post_ids))
    )


def count_shared_posts(event: Event, other: Event) -> int:
    return len(set(get_post_keys(event)).intersection(get_post_keys(other)))


def is_child_of(child: Event, wide: WideEvent, window: PostWindow, tick: int) -> bool:
    """Return whether the block-level event `child` is inside `wide` and on its topic."""
    if get_centre_distance(wide, child.lat, child.lon) > wide.radius_metres:
        return False
    keys, ids = set(get_post_keys(child)), set(child.post_ids)
    shared = set() if ids.isdisjoint(wide.event.post_ids) else keys & {*get_post_keys(wide.event)}
    recent = window.get_posts(wide.match_time, tick)
    unmatched = [p for p in recent if p.post.id in ids and p.post.key in keys]
    shared.update(indexed.post.key for indexed in select_on_topic(wide, unmatched))
    return bool(shared) and len(shared) >= MIN_SHARED_FRACTION * len(keys)


def select_remaining_terms(terms: Sequence[str], posts: Sequence[Post]) -> list[str]:
    """Return the `terms` that two or more users of `posts` still write."""
    captions = {(post.user, text.fold_text(post.text)) for post in posts}
    return [
        term
        for term in terms
        if len({user for user, caption in captions if term.removeprefix(TYPE_PREFIX) in caption})
        > 1
    ]


def _iter_terms(posts: Sequence[IndexedPost]) -> Iterator[str]:
    return chain.from_iterable(indexed.terms for indexed in posts)


def _count_reports(term: str, posts: Sequence[IndexedPost]) -> int:
    return len(reporters.select_independent_posts(p for p in posts if term in p.terms))
