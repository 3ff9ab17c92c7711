"""Decides whether a scored cluster is a part of a tracked event: by posts, topic or location."""

from collections.abc import Sequence

from hubbub.events.footprint import get_footprint_distance
from hubbub.events.posts import get_distance_metres, get_median_point
from hubbub.services.classifier.scoring import ScoredCluster
from hubbub.times import HOUR, MINUTE
from hubbub.v1.classifier_pb2 import Followed

MIN_POST_OVERLAP = 0.3  # overlap coefficient of an event's and a cluster's posts
MIN_SHARED_WORDS = 3
MIN_SUBTOPIC_SHARE = 0.75  # of a cluster's keywords, that the event also has
FIRST_POST_COUNT = 5  # whose median is the location at which a cluster began

SAME_TOPIC_METRES = 700  # between centres
ADJACENT_METRES = 250  # from a footprint
SAME_LOCATION_METRES = 150
SPREAD_FACTOR = 1.5
MAX_RADIUS_METRES = 400

MAX_GAP_SECONDS = 45 * MINUTE  # after which an event needs both the topic and the location
MAX_TEXTLESS_GAP_SECONDS = 2 * HOUR


def find_overlapping_cluster(tracked: Followed, clusters: Sequence[ScoredCluster]) -> int | None:
    """Return the index of the cluster with most of the event's posts, or None if too few.

    A cluster with the event's first keyword takes precedence.
    """
    event = tracked.event
    if all(cluster.posts[0].time > event.end_time.seconds for cluster in clusters):
        return None
    ranks = {}
    for index, cluster in enumerate(clusters):
        overlap = cluster.count_shared_posts(event)
        min_overlap = max(MIN_POST_OVERLAP * min(len(event.post_ids), len(cluster.posts)), 1)
        if overlap >= min_overlap and not _is_first_wave(tracked, cluster):
            ranks[index] = _compare_first_words(tracked, cluster)[0], overlap
    return max(ranks, key=ranks.__getitem__, default=None)


def have_distinct_topics(first: ScoredCluster, second: ScoredCluster) -> bool:
    return bool(first.words and second.words) and first.words.keys().isdisjoint(second.words)


def is_adjacent_on_topic(tracked: Followed, cluster: ScoredCluster) -> bool:
    """Return whether `cluster` begins at the event's footprint, as a moving crowd does."""
    return (
        _continues_topic(tracked, cluster)
        and _get_start_distance(tracked, cluster) <= ADJACENT_METRES
    )


def is_near_on_topic(tracked: Followed, cluster: ScoredCluster) -> bool:
    """Return whether `cluster` is on the event's topic: at its location, or soon after and near."""
    metres = _get_centre_distance(tracked, cluster)
    if metres <= _get_radius(tracked):
        shared_count = len(cluster.words.keys() & tracked.words)
        return shared_count >= MIN_SHARED_WORDS or any(_compare_first_words(tracked, cluster))
    return metres <= SAME_TOPIC_METRES and _continues_topic(tracked, cluster)


def is_at_same_location(tracked: Followed, cluster: ScoredCluster) -> bool:
    """Return whether `cluster` follows the event at its location, whatever their topics."""
    if tracked.words and cluster.words:
        max_seconds, max_metres = MAX_GAP_SECONDS, _get_radius(tracked)
    else:
        max_seconds = MAX_TEXTLESS_GAP_SECONDS
        max_metres = min(SAME_LOCATION_METRES + SPREAD_FACTOR * tracked.spread, MAX_RADIUS_METRES)
    return (
        _get_gap_seconds(tracked, cluster) <= max_seconds
        and not _is_first_wave(tracked, cluster)
        and _get_centre_distance(tracked, cluster) <= max_metres
    )


def is_periphery(tracked: Followed, cluster: ScoredCluster, is_same_candidate: bool) -> bool:
    """Return whether `cluster` is bystanders of the event: no part of it, and no event itself."""
    if cluster.words or not is_at_same_location(tracked, cluster):
        return False
    # Captions that share no word with each other are not about the event's topic either.
    has_captions = 2 * sum(bool(post.distinct_words) for post in cluster.posts) > len(cluster.posts)
    return is_same_candidate or (bool(tracked.words) and has_captions)


def _is_first_wave(tracked: Followed, cluster: ScoredCluster) -> bool:
    """Return whether the event is the older crowd within which `cluster` rose."""
    age_seconds = cluster.posts[0].time - tracked.event.start_time.seconds
    return cluster.is_second_wave and age_seconds > MAX_TEXTLESS_GAP_SECONDS


def _continues_topic(tracked: Followed, cluster: ScoredCluster) -> bool:
    """Two events of one kind share some keywords, so require both first ones, or nearly all."""
    if not tracked.words or _get_gap_seconds(tracked, cluster) > MAX_GAP_SECONDS:
        return False
    if not cluster.words:  # the event's own keywords are no longer unusual around it
        words = set(tracked.words)
        on_topic_count = sum(not words.isdisjoint(post.distinct_words) for post in cluster.posts)
        return 2 * on_topic_count > len(cluster.posts)
    shared_count = len(cluster.words.keys() & tracked.words)
    is_subtopic = shared_count >= MIN_SUBTOPIC_SHARE * len(cluster.words)
    return is_subtopic or all(_compare_first_words(tracked, cluster))


def _compare_first_words(tracked: Followed, cluster: ScoredCluster) -> tuple[bool, bool]:
    """Return, for each of the two, whether its first keyword is a keyword of the other."""
    if not tracked.words or not cluster.words:
        return False, False
    return tracked.words[0] in cluster.words, next(iter(cluster.words)) in tracked.words


def _get_radius(tracked: Followed) -> float:
    return min(max(SAME_LOCATION_METRES, SPREAD_FACTOR * tracked.spread), MAX_RADIUS_METRES)


def _get_gap_seconds(tracked: Followed, cluster: ScoredCluster) -> int:
    return cluster.posts[0].time - tracked.event.end_time.seconds


def _get_centre_distance(tracked: Followed, cluster: ScoredCluster) -> float:
    return get_distance_metres((tracked.event.lat, tracked.event.lon), cluster.median_point)


def _get_start_distance(tracked: Followed, cluster: ScoredCluster) -> float:
    return get_footprint_distance(tracked.event, get_median_point(cluster.posts[:FIRST_POST_COUNT]))
