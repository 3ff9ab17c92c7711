"""Turns scored clusters into event revisions, by the transitions of `hubbub.events.states`."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from hubbub.config.area import Area
from hubbub.events.posts import Post, count_users, get_median_distance, sample_evenly
from hubbub.events.states import (
    Transition,
    allows_transition,
    apply_transition,
    create_revision,
    is_listed,
    is_open,
    is_withdrawn,
)
from hubbub.events.summary import rebuild_event, weight_by_users
from hubbub.gazetteer.naming import get_location_namer
from hubbub.posts import PostKey, get_post_keys
from hubbub.services.classifier import association, revisions
from hubbub.services.classifier.post_reader import PostReader
from hubbub.services.classifier.scoring import ScoredCluster
from hubbub.times import HOUR
from hubbub.v1.candidates_pb2 import Candidate
from hubbub.v1.classifier_pb2 import Case, ClassifierState, Followed
from hubbub.v1.events_pb2 import Event

RETRACTION_FRACTION = 0.2  # of the reporting threshold
IDLE_TIMEOUT_SECONDS = HOUR  # with no post, after which an event ends
REOPEN_SECONDS = 3 * HOUR  # from an event's last revision until its eviction
MIN_REPORTED_USERS = 3
MAX_TRACKED_WORDS = 12
TOP_WORD_COUNT = 5


@dataclass
class _Match:
    """The clusters of one scoring and the tracked events that together are one event."""

    clusters: list[ScoredCluster]  # highest probability first
    # Indices in `tracked_events`: of all its events, and of those whose own posts were scored.
    event_indices: set[int] = field(default_factory=set)
    rescored_indices: set[int] = field(default_factory=set)


class EventTracker:
    """Applies the changes of one tick. Each public method yields the resulting revisions."""

    def __init__(
        self, area: Area, state: ClassifierState, reader: PostReader, tick: int, backfill: bool
    ) -> None:
        self.area, self.tracked_events, self.reader = area, state.followed, reader
        self.candidate_states, self.tick, self.backfill = state.cases, tick, backfill

    def apply_scores(
        self, candidate_state: Case, posts: list[Post], clusters: list[ScoredCluster]
    ) -> Iterator[Event]:
        """Match `clusters` to tracked events, and open, revise, merge or retract those.

        An event that matches no cluster has no new score, so it keeps its state until it is idle.
        """
        candidate = candidate_state.candidate
        self._evict_events()
        clusters = sorted(clusters, key=lambda cluster: -cluster.probability)
        for match in self._match_clusters(clusters, candidate):
            candidate_state.reported = True
            yield from self._revise_events(match, clusters, candidate, posts)
        for tracked in self.tracked_events:
            if tracked.candidate_id == candidate.id and self._is_idle(tracked.event):
                yield from self._end_event(tracked.event)
        self._evict_events()
        best = candidate_state.best
        if (
            clusters
            and clusters[0].probability >= best.probability
            and not candidate_state.reported
        ):
            best.CopyFrom(self._create_event(clusters[0], candidate))

    def close_candidate(self, candidate_state: Case) -> Iterator[Event]:
        for tracked in self.tracked_events:
            if tracked.candidate_id == candidate_state.candidate.id:
                yield from self._end_event(tracked.event)
        if candidate_state.best.post_ids and not candidate_state.reported:
            apply_transition(candidate_state.best, Transition.REJECT)
            yield create_revision(candidate_state.best, self.tick)

    def delete_posts(self, keys: Collection[PostKey]) -> Iterator[Event]:
        """Rebuild from the store every event with a post in `keys`, which was deleted or edited."""
        for candidate_state in self.candidate_states:
            self._rebuild_event(candidate_state.best, keys)
        for tracked in self.tracked_events:
            if self._rebuild_event(tracked.event, keys):
                tracked.words[:] = tracked.event.keywords
                yield create_revision(tracked.event, self.tick)
        self._evict_events()

    def _get_threshold(self, cluster: ScoredCluster) -> float:
        configured = self.area.min_probability
        return cluster.model.threshold if configured is None else configured

    def _is_reportable(self, cluster: ScoredCluster) -> bool:
        min_users = min(self.area.effective_min_users, MIN_REPORTED_USERS)
        return (
            cluster.probability >= self._get_threshold(cluster)
            and count_users(cluster.posts) >= min_users
        )

    def _is_idle(self, event: Event) -> bool:
        return self.tick - event.end_time.seconds > IDLE_TIMEOUT_SECONDS

    def _match_clusters(self, clusters: list[ScoredCluster], candidate: Candidate) -> list[_Match]:
        """Group `clusters` with their events. A reportable cluster with none gets a new one."""
        overlaps = [association.find_overlapping_cluster(t, clusters) for t in self.tracked_events]
        matches: list[_Match] = []
        for cluster_index, cluster in enumerate(clusters):
            rescored = {index for index, best in enumerate(overlaps) if best == cluster_index}
            unrelated = {
                index
                for index, best in enumerate(overlaps)
                if best is not None and association.have_distinct_topics(clusters[best], cluster)
            }
            indices = rescored | (self._find_adjacent_events(cluster) - unrelated)
            if not (indices := indices or self._find_or_add_event(cluster, candidate)):
                continue
            match = _Match([cluster], indices, rescored)
            for other in [other for other in matches if other.event_indices & indices]:
                matches.remove(other)
                match.clusters += other.clusters
                match.event_indices |= other.event_indices
                match.rescored_indices |= other.rescored_indices
            match.clusters.sort(key=lambda cluster: -cluster.probability)
            matches.append(match)
        return matches

    def _get_joinable_events(self) -> Iterator[tuple[int, Followed]]:
        """Yield the events that a cluster may join without sharing posts, with their indices."""
        if not self.area.detection_method.follows_paper:
            yield from (item for item in enumerate(self.tracked_events) if is_listed(item[1].event))

    def _find_adjacent_events(self, cluster: ScoredCluster) -> set[int]:
        return {
            index
            for index, tracked in self._get_joinable_events()
            if association.is_adjacent_on_topic(tracked, cluster)
        }

    def _find_or_add_event(self, cluster: ScoredCluster, candidate: Candidate) -> set[int]:
        """Return the index of the event that `cluster` continues or opens, if there is one."""
        is_reportable = self._is_reportable(cluster)
        for index, tracked in self._get_joinable_events():
            is_own = tracked.candidate_id == candidate.id
            if association.is_periphery(tracked, cluster, is_own):
                return set()
            if not is_own and (
                association.is_near_on_topic(tracked, cluster)
                or (is_reportable and association.is_at_same_location(tracked, cluster))
            ):
                return {index}
        if not is_reportable:
            return set()
        event = self._create_event(cluster, candidate)
        event.detect_time.seconds = self.tick
        event.evidence.detect_features.update(cluster.features)
        apply_transition(event, Transition.OPEN)
        tracked = self.tracked_events.add(event=event, candidate_id=candidate.id)
        _set_matching_fields(tracked, cluster.posts, list(cluster.words))
        return {len(self.tracked_events) - 1}

    def _create_event(self, cluster: ScoredCluster, candidate: Candidate) -> Event:
        event_id = revisions.make_event_id(self.area.name, candidate, cluster.posts[0])
        event = Event(id=event_id, area=self.area.name, backfill=self.backfill)
        revisions.update_event(event, cluster.posts, cluster.words, cluster, candidate, self.area)
        return event

    def _revise_events(
        self,
        match: _Match,
        all_clusters: Sequence[ScoredCluster],
        candidate: Candidate,
        candidate_posts: Sequence[Post],
    ) -> Iterator[Event]:
        """Update the oldest listed event of `match`, and merge its other events into that one."""
        matched = [self.tracked_events[index] for index in sorted(match.event_indices)]
        tracked, *duplicates = sorted(matched, key=lambda tracked: is_withdrawn(tracked.event))
        event, cluster = tracked.event, match.clusters[0]
        before = _get_revision_key(event)
        for index in match.event_indices:
            other = self.tracked_events[index]
            is_rescored = index in match.rescored_indices and other.candidate_id == candidate.id
            if is_listed(other.event) and other.event.revision:
                carried = other.earned if is_rescored else other.event.probability
                tracked.earned = max(tracked.earned, carried)
        retained_posts = self._get_retained_posts(matched, all_clusters, candidate_posts)
        posts = sorted(set(retained_posts).union(*(part.posts for part in match.clusters)))
        words, weights = list(cluster.words), cluster.words
        if len(posts) > len(cluster.posts):
            words = [*tracked.words, *(word for part in match.clusters for word in part.words)]
            weights = weight_by_users(words, posts)
        threshold, min_probability = self._get_threshold(cluster), tracked.earned
        score = max(cluster.probability, min_probability)
        if is_listed(event) and RETRACTION_FRACTION * threshold <= score < threshold:
            min_probability = event.probability  # the last score that justified the report
        revisions.update_event(
            event, posts, weights, cluster, candidate, self.area, min_probability
        )
        self._update_state(event, threshold)
        tracked.candidate_id = candidate.id
        _set_matching_fields(tracked, posts, words)
        if not event.revision or _get_revision_key(event) != before:
            yield create_revision(event, self.tick)
        for duplicate in duplicates:
            apply_transition(duplicate.event, Transition.MERGE)
            duplicate.event.merged_into = event.id
            if duplicate.event.revision:
                yield create_revision(duplicate.event, self.tick)

    def _get_retained_posts(
        self,
        matched: Sequence[Followed],
        clusters: Sequence[ScoredCluster],
        candidate_posts: Sequence[Post],
    ) -> list[Post]:
        """Return the posts of `matched` that this scoring does not reassign.

        Those are the posts outside the candidate, and its posts in no cluster that have one of the
        event's top keywords, such as the start of a moving crowd.
        """
        clustered_keys = set[PostKey]().union(*(cluster.post_keys for cluster in clusters))
        retained = []
        for tracked in matched:
            keys = [key for key in get_post_keys(tracked.event) if key not in clustered_keys]
            if not keys:
                continue
            posts_by_key = {post.key: post for post in candidate_posts}
            top_words = set(tracked.words[:TOP_WORD_COUNT])
            unclustered = (posts_by_key[key] for key in keys if key in posts_by_key)
            retained += [p for p in unclustered if not top_words.isdisjoint(p.distinct_words)]
            retained += self._read_posts(tracked.event, [k for k in keys if k not in posts_by_key])
        return retained

    def _update_state(self, event: Event, threshold: float) -> None:
        apply_transition(event, Transition.GROW)
        if is_withdrawn(event):
            if event.probability >= threshold:
                apply_transition(event, Transition.REOPEN)
        elif event.probability < RETRACTION_FRACTION * threshold:
            apply_transition(event, Transition.RETRACT)
        elif not is_open(event) and not self._is_idle(event):
            apply_transition(event, Transition.REOPEN)
        if is_open(event) and self._is_idle(event):
            apply_transition(event, Transition.END)
        if is_open(event) and not self.backfill:
            event.backfill = False

    def _end_event(self, event: Event) -> Iterator[Event]:
        if allows_transition(event, Transition.END):
            apply_transition(event, Transition.END)
            yield create_revision(event, self.tick)

    def _read_posts(self, event: Event, keys: Collection[PostKey]) -> list[Post]:
        return self.reader.read_posts_by_key(keys, event.start_time.seconds, self.tick)

    def _rebuild_event(self, event: Event, changed_keys: Collection[PostKey]) -> bool:
        """Rebuild `event` from the store. Return False if it has none of `changed_keys`."""
        keys = get_post_keys(event)
        if not any(key.is_in(changed_keys) for key in keys):
            return False
        rebuild_event(event, self._read_posts(event, keys), get_location_namer(self.area))
        return True

    def _evict_events(self) -> None:
        """Evict the events that cannot change again, and those that are too old to reopen.

        An open candidate's events are kept, because it would report them again.
        """
        open_ids = {candidate_state.candidate.id for candidate_state in self.candidate_states}
        for index in reversed(range(len(self.tracked_events))):
            tracked = self.tracked_events[index]
            event = tracked.event
            is_expired = (
                event.update_time.seconds < self.tick - REOPEN_SECONDS
                and not is_open(event)
                and tracked.candidate_id not in open_ids
            )
            if is_expired or not event.post_ids or not allows_transition(event, Transition.GROW):
                del self.tracked_events[index]


def _set_matching_fields(tracked: Followed, posts: Sequence[Post], words: Sequence[str]) -> None:
    tracked.words[:] = list(dict.fromkeys(words))[:MAX_TRACKED_WORDS]
    centre = tracked.event.lat, tracked.event.lon
    tracked.spread = get_median_distance(sample_evenly(posts, 100), centre)


def _get_revision_key(event: Event) -> tuple[object, ...]:
    """Return the values of which one must change for a new revision to be emitted."""
    return event.state, event.backfill, event.post_ids[:], round(event.probability, 1)
