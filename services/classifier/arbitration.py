"""Keeps a crowd candidate and a forecast candidate from competing for one event.

Both can cover the same posts. The candidate that holds an open event keeps it, until a cluster of
the other describes most of the event.
"""

from hubbub.events.states import is_listed
from hubbub.services.classifier.crowds.candidates import CROWD_ID_PREFIX
from hubbub.services.classifier.scoring import ScoredCluster
from hubbub.v1.candidates_pb2 import Candidate
from hubbub.v1.classifier_pb2 import ClassifierState
from hubbub.v1.events_pb2 import Event

MIN_TOPIC_SHARE = 0.25  # of a crowd's posts in topic events, for those to explain the crowd
MIN_TAKEOVER_SHARE = 0.5  # of a crowd event's posts, for a topic cluster to take the event over
MIN_CONTAINED_SHARE = 0.3  # of a topic cluster's posts in a crowd event, for it to be a part


def drop_claimed_clusters(
    state: ClassifierState, candidate: Candidate, clusters: list[ScoredCluster], threshold: float
) -> list[ScoredCluster]:
    """Return the `clusters` of `candidate` that no event of the other kind accounts for."""
    is_crowd = candidate.HasField("crowd")
    claimed = [
        tracked.event
        for tracked in state.followed
        if tracked.candidate_id.startswith(CROWD_ID_PREFIX) != is_crowd and is_listed(tracked.event)
    ]
    is_claimed = _is_explained_by_topics if is_crowd else _is_part_of_crowd
    return [c for c in clusters if not (claimed and is_claimed(c, claimed, threshold))]


def _is_explained_by_topics(cluster: ScoredCluster, events: list[Event], threshold: float) -> bool:
    shared_count = sum(map(cluster.count_shared_posts, events))
    min_share = MIN_TOPIC_SHARE if cluster.probability >= threshold else 0
    return shared_count > min_share * len(cluster.posts)


def _is_part_of_crowd(cluster: ScoredCluster, events: list[Event], threshold: float) -> bool:
    for event in events:
        shared_count, post_count = cluster.count_shared_posts(event), len(event.post_ids)
        if shared_count >= MIN_CONTAINED_SHARE * min(len(cluster.posts), post_count):
            return cluster.probability < threshold or shared_count < MIN_TAKEOVER_SHARE * post_count
    return False
