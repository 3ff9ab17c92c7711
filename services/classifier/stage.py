"""The classifier stage: consumes candidates and emits event revisions."""

from collections.abc import Iterator
from copy import copy

from sqlalchemy import Connection

from hubbub.config.area import Area
from hubbub.events.posts import Post
from hubbub.posts import get_deleted_keys
from hubbub.services.classifier import metrics
from hubbub.services.classifier.arbitration import drop_claimed_clusters
from hubbub.services.classifier.crowds.detector import CrowdDetector
from hubbub.services.classifier.features.evidence import has_dispersed
from hubbub.services.classifier.features.keyword_prior import KeywordPrior
from hubbub.services.classifier.features.paper_features import Corpus
from hubbub.services.classifier.model_selector import ModelSelector, get_refit_ticks
from hubbub.services.classifier.post_reader import PostReader
from hubbub.services.classifier.scoring import Scorer, create_scorer
from hubbub.services.classifier.tracking import EventTracker
from hubbub.services.classifier.training import hindsight
from hubbub.services.classifier.wide.detector import WideEventDetector
from hubbub.stage import compact_state
from hubbub.text import hash_word
from hubbub.times import HOUR, MINUTE
from hubbub.v1.candidates_pb2 import Candidate, Candidates
from hubbub.v1.classifier_pb2 import Case, ClassifierState
from hubbub.v1.events_pb2 import Event, Events, EventState

# A candidate is read again once its duration has grown by posts / BACKOFF_POSTS, at most by half.
# This keeps the total work linear in its posts, for any tick length.
BACKOFF_POSTS = 2000
MAX_BACKOFF_FRACTION = 0.5
# Growth in posts that triggers rescoring, before and after the first report.
MIN_GROWTH_FRACTIONS = (0.05, 0.25)
STALE_SCORE_SECONDS = 20 * MINUTE  # after which any new post triggers rescoring


class ClassifierStage:
    def __init__(self, area: Area, is_read_only: bool = False, report_start_time: int = 0) -> None:
        """With `is_read_only` it writes no table. Posts before `report_start_time` are history."""
        self.area, self.report_start_time = area, report_start_time
        self.state, self.corpus = ClassifierState(), Corpus()
        self.records_metrics = not is_read_only  # a replay's events are not the area's
        self.keyword_prior = KeywordPrior(self.state.chatter)
        self.model_selector = ModelSelector(area, is_read_only)
        self.crowd_detector = (
            None if area.detection_method.follows_paper else CrowdDetector(area, is_read_only)
        )
        self.wide_detector = WideEventDetector(area, report_start_time)
        metrics.initialize_labels(area.name)
        self.scorer = self._create_scorer()

    @property
    def event_time(self) -> int:
        return self.state.time

    def save_state(self) -> bytes:
        # Concatenated protobuf messages parse as one merged message.
        corpus, wide = self.corpus.save_state(), self.wide_detector.save_state()
        parts = (self.state, ClassifierState(corpus=corpus, wide=wide))
        return b"".join(part.SerializeToString(deterministic=True) for part in parts)

    def restore_state(self, state: bytes, db: Connection) -> None:
        self.state = ClassifierState.FromString(state)
        self.corpus = Corpus(self.state.corpus)
        self.wide_detector.restore_state(self.state.wide)
        self.state.ClearField("corpus")
        self.state.ClearField("wide")
        self._compact_state()
        self.model_selector.restore_model(self.state, db)
        self.scorer = self._create_scorer()
        if self.crowd_detector:
            self.crowd_detector.history.clear_history()

    def process_message(self, message: Candidates, db: Connection) -> list[Events]:
        if message.end_time // HOUR > self.event_time // HOUR:
            self._compact_state()
        self.model_selector.update_model(self.state, db)
        self.wide_detector.start_message(message, db, self.state.followed)
        events: list[Event] = []
        if message.end_time > self.event_time:
            for end_time in (*get_refit_ticks(self.event_time, message.end_time), message.end_time):
                events += self._process_ticks(message, end_time, db)
                self.model_selector.refit_if_due(self.state, db)
        if self.crowd_detector and message.backfilled_end_time:
            interval = message.backfilled_start_time, message.backfilled_end_time
            self.crowd_detector.history.recount_days(db, *interval, self.event_time)
        if message.deleted_ids:
            self.scorer.clear_cache()
            if self.crowd_detector:
                self.crowd_detector.history.invalidate_recent_posts()
            reader = PostReader(db, self.area.name)
            tracker = EventTracker(self.area, self.state, reader, self.event_time, message.backfill)
            deleted_keys = set(get_deleted_keys(message))
            events += tracker.delete_posts(deleted_keys)
            events += self.wide_detector.delete_posts(deleted_keys)
        for event in events if self.records_metrics else ():
            self._record_metrics(event)
        return [
            Events(
                area=self.area.name,
                events=events,
                end_time=message.end_time,
                backfill=message.backfill,
                deleted_ids=message.deleted_ids,
                deleted_sources=message.deleted_sources,
            )
        ]

    def _compact_state(self) -> None:
        self.state = compact_state(self.state)
        self.keyword_prior.tallies = self.state.chatter

    def _create_scorer(self) -> Scorer:
        return create_scorer(self.area, self.model_selector.model, self.corpus, self.keyword_prior)

    def _process_ticks(self, message: Candidates, end_time: int, db: Connection) -> list[Event]:
        """Process the alert stage's candidates and the crowd scan's, up to `end_time`."""
        if self.scorer.model is not self.model_selector.model:
            self.scorer = self._create_scorer()
        candidates = [c for c in message.candidates if self.event_time < c.tick_time <= end_time]
        if self.crowd_detector:
            candidates += self.crowd_detector.find_candidates(self.state, end_time, db)
        start = self.report_start_time
        candidates = [_clip_candidate(c, start) for c in candidates if c.end_time > start]
        candidates.sort(key=lambda candidate: candidate.tick_time)
        reader = PostReader(db, self.area.name, candidates, message.time_resolution_seconds)
        events: list[Event] = []
        for candidate in candidates:
            events += self.wide_detector.process_ticks_until(candidate.tick_time)
            tracker = EventTracker(
                self.area, self.state, reader, candidate.tick_time, message.backfill
            )
            events += self.wide_detector.set_parents(self._process_candidate(candidate, tracker))
        events += self.wide_detector.process_ticks_until(end_time)
        self.state.time = end_time
        return events

    def _process_candidate(self, candidate: Candidate, tracker: EventTracker) -> Iterator[Event]:
        candidate_state, posts = self._get_candidate_state(candidate), None
        is_due = _has_new_crowd_evidence(candidate_state, candidate)
        if is_due or (_is_read_due(candidate_state, candidate) and self._is_scorable(candidate)):
            posts = tracker.reader.read_candidate_posts(candidate)
            if is_due or _needs_rescoring(candidate_state, candidate, len(posts)):
                candidate_state.candidate.CopyFrom(candidate)
                candidate_state.posts = len(posts)
                yield from self._score_candidate(candidate_state, posts, tracker)
        if candidate.ended:
            yield from tracker.close_candidate(candidate_state)
            self.keyword_prior.record_keywords(candidate_state.marks)
            self.state.examples.extend(hindsight.label_examples(candidate_state, candidate))
            del self.state.examples[: -hindsight.MAX_EXAMPLES]
            self.state.cases.remove(candidate_state)
            if self.scorer.needs_corpus:
                self.corpus.add_document(posts or tracker.reader.read_candidate_posts(candidate))

    def _is_scorable(self, candidate: Candidate) -> bool:
        """Return False, with no query, for a forecast candidate in a stream with no captions."""
        if not self.crowd_detector or candidate.HasField("crowd"):
            return True
        return self.crowd_detector.history.has_recent_captions(candidate.tick_time)

    def _score_candidate(
        self, candidate_state: Case, posts: list[Post], tracker: EventTracker
    ) -> Iterator[Event]:
        if self.records_metrics:
            metrics.SCORINGS.labels(self.area.name).inc()
        candidate, threshold = candidate_state.candidate, self.area.min_probability
        threshold = self.scorer.model.threshold if threshold is None else threshold
        scored = []
        if posts and not self.wide_detector.has_only_staff_batches(posts):
            scored = self.scorer.score_candidate(candidate, posts, tracker.reader)
        scored = [c for c in scored if not self.wide_detector.is_staff_batch(c.posts)]
        for cluster in scored:
            for word, users in cluster.keyword_users.items():
                key = hash_word(word)
                candidate_state.marks[key] = max(candidate_state.marks[key], users)
            if self.crowd_detector:
                hindsight.record_example(candidate_state, cluster, threshold)
        clusters = drop_claimed_clusters(self.state, candidate, scored, threshold)
        if len(clusters) < len(scored):
            candidate_state.reported = True  # through the other candidate, so it is not rejected
        if clusters or not scored:
            yield from tracker.apply_scores(candidate_state, posts, clusters)

    def _get_candidate_state(self, candidate: Candidate) -> Case:
        """Get or create the state of `candidate`, absorbing those of its `merged_ids`."""
        states = self.state.cases
        candidate_state = next((s for s in states if s.candidate.id == candidate.id), None)
        candidate_state = candidate_state or states.add(candidate=Candidate(id=candidate.id))
        for merged in [other for other in states if other.candidate.id in candidate.merged_ids]:
            candidate_state.reported |= merged.reported
            states.remove(merged)
        for tracked in self.state.followed:
            if tracked.candidate_id in candidate.merged_ids:
                tracked.candidate_id = candidate.id
        return candidate_state

    def _record_metrics(self, event: Event) -> None:
        state = EventState.Name(event.state).removeprefix("EVENT_STATE_").lower()
        metrics.REVISIONS.labels(self.area.name, state).inc()
        if event.revision == 1 and event.HasField("detect_time") and not event.backfill:
            metrics.EVENTS.labels(self.area.name, metrics.CATEGORY_LABELS[event.category]).inc()
            delay = event.detect_time.seconds - event.start_time.seconds
            metrics.DETECTION_DELAY.labels(self.area.name).observe(delay)


def _clip_candidate(candidate: Candidate, start_time: int) -> Candidate:
    """Return `candidate` without its part before `start_time`."""
    if candidate.start_time >= start_time:
        return candidate
    clipped = copy(candidate)
    clipped.start_time = start_time
    clipped.expected_users *= (candidate.end_time - start_time) / (
        candidate.end_time - candidate.start_time
    )
    return clipped


def _has_new_crowd_evidence(candidate_state: Case, candidate: Candidate) -> bool:
    has_risen = candidate.crowd.log_odds != candidate_state.candidate.crowd.log_odds
    return has_dispersed(candidate) or (has_risen and not candidate_state.reported)


def _needs_rescoring(candidate_state: Case, candidate: Candidate, post_count: int) -> bool:
    is_forced = (
        candidate.ended
        or candidate.tick_time - candidate_state.candidate.tick_time >= STALE_SCORE_SECONDS
    )
    min_change = (
        0 if is_forced else MIN_GROWTH_FRACTIONS[candidate_state.reported] * candidate_state.posts
    )
    return abs(post_count - candidate_state.posts) > min_change or bool(candidate.merged_ids)


def _is_read_due(candidate_state: Case, candidate: Candidate) -> bool:
    last_scored = candidate_state.candidate
    if candidate.cells != last_scored.cells:
        return True
    backoff = (last_scored.end_time - last_scored.start_time) * min(
        candidate_state.posts / BACKOFF_POSTS, MAX_BACKOFF_FRACTION
    )
    return candidate.end_time > last_scored.end_time + (0 if candidate.ended else backoff)
