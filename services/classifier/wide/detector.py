"""Runs wide-event detection tick by tick, for the classifier stage."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
from sqlalchemy import Connection

from hubbub.authorless import is_authorless
from hubbub.config.area import Area
from hubbub.events.posts import Post
from hubbub.events.states import is_listed
from hubbub.posts import PostKey, get_post_keys
from hubbub.services.classifier.post_reader import PostReader
from hubbub.services.classifier.wide import staff_batches
from hubbub.services.classifier.wide.baseline import TermBaseline
from hubbub.services.classifier.wide.bursts import MAX_WINDOW_SECONDS, BurstScanner
from hubbub.services.classifier.wide.post_buffer import PostBuffer
from hubbub.services.classifier.wide.terms import hash_terms
from hubbub.services.classifier.wide.tracking import WideTracker
from hubbub.services.classifier.wide.window import PostWindow
from hubbub.stage import compact_state
from hubbub.times import DAY, HOUR
from hubbub.v1.candidates_pb2 import Candidates
from hubbub.v1.classifier_pb2 import Followed
from hubbub.v1.events_pb2 import CATEGORY_INCIDENT, Event
from hubbub.v1.wide_pb2 import WideState

DEFAULT_MIN_PROBABILITY = 0.5
MAX_READ_AHEAD_POSTS = 2000  # with fewer in the window, a query reads a day instead of an hour
# The baseline takes an hour at a time. Sparser hours are pooled, up to the end of their day.
MIN_PERIOD_POSTS = 6
# After a first day with no text, only one hour in this many is read, until text appears.
TEXT_PROBE_HOURS = 6
MIN_GROWTH_FRACTION = 0.15  # of a term's recent posts, for its burst to be evaluated again
# An incident stays out of the baseline, so that it does not mask the next. A lasting shift enters.
INCIDENT_EXCLUSION_SECONDS = 2 * DAY


class WideEventDetector:
    """Finds wide events. It starts cold at `report_start_time`.

    The history of a retrospective run is a copy of the file, so it would make every burst usual.

    For each message, call `start_message`, and then `process_ticks_until` its `end_time`. Posts
    are screened up to an hour at a time, but a decision uses only those admitted by its tick.
    """

    def __init__(self, area: Area, report_start_time: int = 0) -> None:
        self.area, self.report_start_time = area, report_start_time
        self.is_enabled = not area.detection_method.follows_paper
        self.restore_state(b"")

    def restore_state(self, saved_state: bytes) -> None:
        self.state = WideState.FromString(saved_state)
        min_probability = self.area.min_probability
        self.scanner = BurstScanner(
            PostWindow(),
            TermBaseline(self.state.baseline),
            DEFAULT_MIN_PROBABILITY if min_probability is None else min_probability,
        )
        self.state.ClearField("baseline")
        self._read_time = 0  # the window has the posts up to this tick; 0 if it must be loaded
        self._screened_hashes: dict[int, list[int]] = {}

    def save_state(self) -> bytes:
        parts = (self.state, WideState(baseline=self.scanner.baseline.save_state()))
        return b"".join(part.SerializeToString(deterministic=True) for part in parts)

    def start_message(
        self, message: Candidates, db: Connection, block_events: Sequence[Followed]
    ) -> None:
        self._message, self._block_events = message, block_events
        self._reader, self._buffer = PostReader(db, self.area.name), PostBuffer(db, self.area.name)
        if not self.state.time and message.end_time:
            # The first message spans at most an hour, so this does not depend on where it ends.
            start = max(message.end_time - 1 - HOUR, self.report_start_time) // HOUR * HOUR
            self.state.start_time = self.state.time = self.state.baseline_time = start
            self.state.skipped_time = max(start, self.report_start_time)

    def process_ticks_until(self, end: int) -> Iterator[Event]:
        """Process the ticks up to `end`, and yield the revisions of wide events and children."""
        while self.is_enabled and self.state.time < end:
            if self.state.time >= self._read_time:
                self._read_next_ticks(end)
            if self.state.events or self._screened_hashes:
                self.state.time += self.area.tick_seconds
                yield from self._process_tick()
            else:
                self.state.time = min(end, self._read_time)

    def set_parents(self, revisions: Iterable[Event]) -> Iterator[Event]:
        """Yield the block-level `revisions`, with `parent_id` set on those of a wide event."""
        for revision in revisions:
            if self.state.events and is_listed(revision) and not revision.parent_id:
                revision.parent_id = self._create_tracker().find_parent_id(revision)
                for tracked in self._block_events:
                    if tracked.event.id == revision.id:
                        tracked.event.parent_id = revision.parent_id
            yield revision

    def is_staff_batch(self, cluster_posts: Sequence[Post]) -> bool:
        """Return whether a block-level cluster is mostly authorless rows that staff entered."""
        requests = [post for post in cluster_posts if is_authorless(post.user)]
        if not self.is_enabled or 2 * len(requests) <= len(cluster_posts):
            return False
        return staff_batches.is_staff_batch(requests) or self.scanner.is_routine(
            requests, self.state.time
        )

    def has_only_staff_batches(self, candidate_posts: Sequence[Post]) -> bool:
        """Return whether `is_staff_batch` holds for every cluster of `candidate_posts`."""
        return (
            self.is_enabled
            and all(is_authorless(post.user) for post in candidate_posts)
            and staff_batches.are_too_few(candidate_posts)
        )

    def delete_posts(self, keys: Collection[PostKey]) -> Iterator[Event]:
        """Drop the deleted or edited posts in `keys` from the window and from every event."""
        if any(indexed.post.key.is_in(keys) for indexed in self.scanner.window.posts):
            self._load_window()
        return self._create_tracker().delete_posts(keys)

    def _create_tracker(self) -> WideTracker:
        return WideTracker(
            self.area,
            self.state,
            self.scanner,
            self._reader,
            self._block_events,
            self.state.time,
            self._message.backfill,
        )

    def _process_tick(self) -> Iterator[Event]:
        tick, tracker = self.state.time, self._create_tracker()
        yield from tracker.update_events()
        for term_hash in self._screened_hashes.pop(tick, ()):
            last_time = self.state.evaluation_times.get(term_hash, tick - HOUR)
            new_count, recent_count = (
                self.scanner.window.count_term(term_hash, start, tick)
                for start in (last_time, tick - HOUR)
            )
            if new_count > MIN_GROWTH_FRACTION * recent_count:
                self.state.evaluation_times[term_hash] = tick
                term_posts = tracker.select_unclaimed(term_hash)
                if burst := self.scanner.find_burst(term_hash, term_posts, tick):
                    yield from tracker.apply_burst(burst)

    def _read_next_ticks(self, max_skipped_tick: int) -> None:
        """Read and screen the posts up to the end of the hour or message, and skip empty hours.

        The hour of `max_skipped_tick` is not skipped, so the baseline is current at that tick.
        """
        start, window = self.state.time, self.scanner.window
        if not self._read_time:
            window = self._load_window()
        if start % HOUR == 0:
            self._start_hour()
        self._read_time = end = min(self._message.end_time, start - start % HOUR + HOUR)
        has_text = self.scanner.baseline.post_count or window.posts
        is_probe_due = start // HOUR % TEXT_PROBE_HOURS == 0 or start < self.state.start_time + DAY
        if not (has_text or is_probe_due):
            self.state.skipped_time = end
            return
        is_sparse = has_text and len(window.posts) < MAX_READ_AHEAD_POSTS
        read_end = min(self._message.end_time, start + DAY) if is_sparse else end
        if new_posts := self._buffer.take_posts(max(start, self.state.skipped_time), end, read_end):
            window.append_posts(new_posts)
            self._screened_hashes = self.scanner.screen_terms(start, end)
        if not (self.state.events or self._screened_hashes):
            next_tick = min(self._buffer.get_next_tick(), max_skipped_tick)
            self._read_time = max(end, _round_up(next_tick, HOUR) - HOUR)

    def _load_window(self) -> PostWindow:
        time = self.state.time
        start = min(self.state.baseline_time, time - time % HOUR - MAX_WINDOW_SECONDS)
        self.scanner.window = window = PostWindow()
        window.append_posts(self._buffer.read_posts(max(start, self.state.skipped_time), time))
        return window

    def _start_hour(self) -> None:
        """Add the periods that leave the longest window to the baseline, and evict their posts."""
        if self.state.events or self.state.evaluation_times:
            self.state = compact_state(self.state)
            self.state.evaluation_times.clear()
        state, window = self.state, self.scanner.window
        while ticks := window.get_first_ticks(state.baseline_time, MIN_PERIOD_POSTS):
            end = _round_up(ticks[0], DAY)
            if len(ticks) == MIN_PERIOD_POSTS:
                end = min(end, _round_up(ticks[-1], HOUR))
            # The lag keeps a burst out of its own baseline. A cold start cannot afford all of it.
            lag = min(round(self.scanner.baseline.hour_count) * HOUR, MAX_WINDOW_SECONDS)
            if end > state.time - lag:
                break
            self._add_to_baseline(_round_up(ticks[0], HOUR) - HOUR, end)
            state.baseline_time = end
        last_tick = min([state.time - MAX_WINDOW_SECONDS, *(tick - 1 for tick in ticks)])
        state.baseline_time = max(state.baseline_time, last_tick)
        window.evict_posts(last_tick)

    def _add_to_baseline(self, start: int, end: int) -> None:
        posts = self.scanner.window.get_posts(start, end)
        hashes, counts = self.scanner.window.count_terms(start, end)
        if incident_keys := {
            key
            for event in (wide.event for wide in self.state.events)
            if event.category == CATEGORY_INCIDENT
            and start < event.start_time.seconds + INCIDENT_EXCLUSION_SECONDS
            for key in get_post_keys(event)
        }:
            excluded = [indexed.terms for indexed in posts if indexed.post.key in incident_keys]
            excluded_hashes = hash_terms(chain.from_iterable(excluded))
            np.subtract.at(counts, hashes.searchsorted(excluded_hashes), 1)
        hour_count = len({(indexed.tick - 1) // HOUR for indexed in posts})
        self.scanner.baseline.add_period(hashes, counts, len(posts), hour_count)


def _round_up(time: int, step: int) -> int:
    return -(-time // step) * step
