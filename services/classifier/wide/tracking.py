"""The lifecycle of wide events, and the `parent_id` of block-level events."""

from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import combinations
from operator import attrgetter

from hubbub.cells import OUTSIDE, create_cell_index
from hubbub.config.area import Area
from hubbub.events.posts import Post, get_median_point
from hubbub.events.states import Transition, apply_transition, create_revision, is_listed, is_open
from hubbub.events.summary import rebuild_event, summarize_posts, weight_by_users
from hubbub.events.titles import WIDE_MODEL_NAME
from hubbub.posts import PostKey, get_post_keys
from hubbub.services.classifier.post_reader import PostReader
from hubbub.services.classifier.wide import membership, zones
from hubbub.services.classifier.wide.bursts import (
    MAX_WINDOW_SECONDS,
    MIN_BLOCKS,
    MIN_EXCESS_RATIO,
    Burst,
    BurstScanner,
)
from hubbub.services.classifier.wide.terms import (
    IndexedPost,
    are_related,
    get_term_words,
    hash_term,
)
from hubbub.times import DAY, HOUR, MINUTE
from hubbub.v1.classifier_pb2 import Followed
from hubbub.v1.events_pb2 import Event
from hubbub.v1.wide_pb2 import WideEvent, WideState

MIN_GROWTH_FRACTION = 0.1  # in posts, for a revision; it keeps the total work linear
MAX_REVISION_SECONDS = 30 * MINUTE  # after which any new post gives a revision
IDLE_SECONDS = HOUR
MAX_IDLE_EXCESS_RATIO = 2  # of posts to their baseline, over `IDLE_SECONDS`
REOPEN_SECONDS = 12 * HOUR  # spans a night
MAX_DURATION_SECONDS = 4 * DAY  # bounds the size of an event
SPREAD_FACTOR = 1.5  # by which a revision can multiply the radius
MIN_SPREAD_INTENSITY = 0.5  # of `WideEvent.peak_share`
MAX_BLOCK_EVENT_SHARE = 0.5  # of a burst's reports; with more, the burst is that event


@dataclass
class WideTracker:
    """Applies the changes of one tick. Each public method yields the resulting revisions."""

    area: Area
    state: WideState
    scanner: BurstScanner
    reader: PostReader
    block_events: Sequence[Followed]
    tick: int
    backfill: bool
    _post_keys: dict[tuple[str, int], set[PostKey]] = field(default_factory=dict)

    def select_unclaimed(self, term_hash: int) -> list[IndexedPost]:
        """Return the recent posts with the term that belong to no wide event."""
        posts = self._get_term_posts(term_hash)
        for wide in self.state.events:
            keys = self._get_post_keys(wide.event)
            posts = [p for p in posts if (p.post.source, p.post.id) not in keys]
            if is_open(wide.event) and term_hash in map(hash_term, wide.terms):
                inside = set(membership.select_inside(wide, posts))
                posts = [indexed for indexed in posts if indexed not in inside]
        return posts

    def apply_burst(self, burst: Burst) -> Iterator[Event]:
        """Open an event for `burst`, unless it is a part of one that exists."""
        for wide in self.state.events:
            if membership.is_part_of(burst, wide):
                yield from self._absorb_burst(wide, burst)
                return
        if not self._is_block_event(burst):
            yield from self._open_event(burst)

    def update_events(self) -> Iterator[Event]:
        """Grow, end, merge and evict the events."""
        for wide in self.state.events:
            if is_open(wide.event) and wide.match_time < self.tick:
                yield from self._update_event(wide)
        for wide, other in combinations(self.state.events, 2):
            is_revised = self.tick in (wide.match_time, other.match_time)
            are_open = is_open(wide.event) and is_open(other.event)
            if is_revised and are_open and membership.are_duplicates(wide, other):
                yield from self._merge_events(wide, other)
        self._evict_events()

    def delete_posts(self, keys: Collection[PostKey]) -> Iterator[Event]:
        """Rebuild from the store every event with a post in `keys`, which was deleted or edited."""
        for wide in self.state.events:
            if any(key.is_in(keys) for key in get_post_keys(wide.event)):
                posts = self._read_posts(wide.event)
                rebuild_event(wide.event, posts)
                wide.terms[:] = membership.select_remaining_terms(wide.terms, posts)
                if not wide.terms and is_open(wide.event):
                    apply_transition(wide.event, Transition.END)
                yield create_revision(wide.event, self.tick)
                if not is_listed(wide.event):
                    yield from self._move_children(wide.event.id, "")
        self._evict_events()

    def find_parent_id(self, child: Event) -> str:
        return next(
            (
                wide.event.id
                for wide in self.state.events
                if membership.is_child_of(child, wide, self.scanner.window, self.tick)
            ),
            "",
        )

    def _get_post_keys(self, event: Event) -> set[PostKey]:
        if (event.id, event.revision) not in self._post_keys:
            self._post_keys[event.id, event.revision] = set(get_post_keys(event))
        return self._post_keys[event.id, event.revision]

    def _get_term_posts(self, term_hash: int) -> list[IndexedPost]:
        start = self.tick - MAX_WINDOW_SECONDS
        return self.scanner.window.get_term_posts(term_hash, start, self.tick)

    def _is_block_event(self, burst: Burst) -> bool:
        """Return whether one block-level event, such as a parade, holds most of `burst`."""
        keys = {post.key for post in burst.reports}
        return any(
            len(keys.intersection(get_post_keys(tracked.event))) > MAX_BLOCK_EVENT_SHARE * len(keys)
            for tracked in self.block_events
            if is_listed(tracked.event)
        )

    def _open_event(self, burst: Burst) -> Iterator[Event]:
        key = f"{self.area.name} {WIDE_MODEL_NAME} {self.tick} {burst.reports[0].id} {burst.term}"
        wide = self.state.events.add(
            terms=[burst.term], radius_metres=membership.compute_radius(burst.reports)
        )
        event = wide.event
        event.id = blake2b(key.encode(), digest_size=8).hexdigest()
        event.area, event.backfill = self.area.name, self.backfill
        event.lat, event.lon = get_median_point(burst.reports)
        event.detect_time.seconds = self.tick
        event.evidence.model = WIDE_MODEL_NAME
        event.evidence.detect_features.update(burst.features)
        _update_score(event, burst)
        apply_transition(event, Transition.OPEN)
        self._extend_terms(wide, self.tick - MAX_REVISION_SECONDS)
        onset = membership.find_onset(wide, self.scanner.window, self.scanner.baseline, self.tick)
        wide.match_time = onset - self.area.tick_seconds
        yield from self._revise_event(wide)

    def _absorb_burst(self, wide: WideEvent, burst: Burst) -> Iterator[Event]:
        """Add the posts of `burst` to `wide`. Its term is kept if it describes the whole event."""
        is_related = any(are_related(burst.term, term) for term in wide.terms)
        if is_related or (burst.is_specific and membership.has_same_extent(burst, wide)):
            membership.add_term(wide, burst.term)
        if is_related and burst.is_local:
            centre = get_median_point(burst.reports)
            radius = membership.compute_radius(burst.reports)
            start = burst.posts[0].tick - 1
            nearby = self.scanner.window.select_inside(start, self.tick, centre, radius)
            self._extend_radius(
                wide, membership.get_centre_distance(wide, *centre) + radius, nearby
            )
        posts = membership.select_inside(wide, burst.posts) if burst.term in wide.terms else []
        if not posts:
            return
        if not is_open(wide.event):
            apply_transition(wide.event, Transition.REOPEN)
        start = wide.event.start_time.seconds
        yield from self._revise_event(wide, [p.post for p in posts if p.post.time >= start])

    def _update_event(self, wide: WideEvent) -> Iterator[Event]:
        start = self.tick - IDLE_SECONDS
        inside = membership.read_inside(wide, self.scanner.window, start, self.tick)
        # Earlier posts matter only if the new ones are few, so a busy event does not read them.
        split_index = bisect_right(inside, wide.match_time, key=attrgetter("tick"))
        new_count = len(membership.select_on_topic(wide, inside[split_index:]))
        max_idle_count = max(MAX_IDLE_EXCESS_RATIO * self._predict_count(wide, inside), 1)
        is_idle = new_count <= max_idle_count and (
            new_count + len(membership.select_on_topic(wide, inside[:split_index]))
            <= max_idle_count
        )
        age = self.tick - wide.event.detect_time.seconds
        if (is_idle and age >= IDLE_SECONDS) or age >= MAX_DURATION_SECONDS:
            apply_transition(wide.event, Transition.END)
            yield from self._revise_event(wide)
        elif new_count >= MIN_GROWTH_FRACTION * len(wide.event.post_ids) or (
            new_count and self.tick - wide.match_time >= MAX_REVISION_SECONDS
        ):
            term_hash = hash_term(wide.terms[0])
            posts = self._get_term_posts(term_hash)
            burst = self.scanner.find_burst(term_hash, posts, self.tick)
            if burst and membership.is_part_of(burst, wide):
                _update_score(wide.event, burst)
            apply_transition(wide.event, Transition.GROW)
            yield from self._revise_event(wide)

    def _predict_count(self, wide: WideEvent, posts: Sequence[IndexedPost]) -> float:
        """Return the usual count of the event's terms among `posts`."""
        hashes = list(map(hash_term, wide.terms))
        return float(self.scanner.baseline.predict_counts(hashes, len(posts))[0].sum())

    def _revise_event(self, wide: WideEvent, extra_posts: Sequence[Post] = ()) -> Iterator[Event]:
        """Add the posts admitted since `match_time`, and recompute the event."""
        event, window = wide.event, self.scanner.window
        start = max(wide.match_time, self.tick - MAX_WINDOW_SECONDS)
        if event.post_ids:
            extra_posts = [*extra_posts, *self._follow_spread(wide)]
        further_terms = self._extend_terms(wide, min(start, self.tick - MAX_REVISION_SECONDS))
        inside = membership.read_inside(wide, window, start, self.tick)
        new_posts = [p.post for p in membership.select_on_topic(wide, inside, further_terms)]
        posts = sorted({*self._read_posts(event), *new_posts, *extra_posts})
        event.expected_users += self._predict_count(wide, inside)
        wide.match_time = self.tick
        if len(new_posts) >= MIN_BLOCKS:
            wide.peak_share = max(wide.peak_share, len(new_posts) / len(inside))
        if posts:
            words = [w for term in (*wide.terms, *further_terms) for w in get_term_words(term)]
            summarize_posts(event, posts, weight_by_users([*words, *event.keywords], posts))
            cells = create_cell_index(self.area).locate_points(*zones.to_points(posts).T)
            event.cells[:] = dict.fromkeys(cells[cells != OUTSIDE].tolist())
        yield create_revision(event, self.tick)
        for tracked in self.block_events:
            child = tracked.event
            is_orphan = is_listed(child) and not child.parent_id
            if is_orphan and membership.is_child_of(child, wide, window, self.tick):
                child.parent_id = event.id
                yield create_revision(child, self.tick)

    def _extend_radius(self, wide: WideEvent, radius: float, posts: list[IndexedPost]) -> bool:
        """Widen the circle to `radius` if the topic is as intense in `posts`, which it would add.

        Talk about an event spreads much farther than the event, but more thinly.
        """
        count = len(membership.select_on_topic(wide, posts))
        min_count = max(
            MIN_SPREAD_INTENSITY * wide.peak_share * len(posts),
            MIN_EXCESS_RATIO * self._predict_count(wide, posts),
            membership.MIN_TERM_REPORTS,
        )
        has_spread = radius > wide.radius_metres and count >= min_count
        if has_spread:
            wide.radius_metres = radius
        return has_spread

    def _follow_spread(self, wide: WideEvent) -> list[Post]:
        """Widen the circle if the last hour's posts demand it, and return those that it gains."""
        start = max(wide.event.start_time.seconds, self.tick - IDLE_SECONDS)
        centre, radius = (wide.event.lat, wide.event.lon), SPREAD_FACTOR * wide.radius_metres
        inside = set(membership.read_inside(wide, self.scanner.window, start, self.tick))
        widened = self.scanner.window.select_inside(start, self.tick, centre, radius)
        ring = [indexed for indexed in widened if indexed not in inside]
        if not self._extend_radius(wide, radius, ring):
            return []
        return [indexed.post for indexed in membership.select_on_topic(wide, ring)]

    def _extend_terms(self, wide: WideEvent, start: int) -> list[str]:
        """Return the further terms since `start`. The event keeps the forms of its first term."""
        window, baseline = self.scanner.window, self.scanner.baseline
        terms = membership.find_further_terms(wide, window, baseline, start, self.tick)
        for term in terms:
            if are_related(term, wide.terms[0]):
                membership.add_term(wide, term)
        return terms

    def _merge_events(self, wide: WideEvent, duplicate: WideEvent) -> Iterator[Event]:
        for term in duplicate.terms:
            membership.add_term(wide, term)
        distance = membership.get_centre_distance(wide, duplicate.event.lat, duplicate.event.lon)
        wide.radius_metres = max(wide.radius_metres, distance + duplicate.radius_metres)
        yield from self._revise_event(wide, self._read_posts(duplicate.event))
        duplicate.event.merged_into = wide.event.id
        apply_transition(duplicate.event, Transition.MERGE)
        yield create_revision(duplicate.event, self.tick)
        yield from self._move_children(duplicate.event.id, wide.event.id)

    def _move_children(self, old_parent_id: str, new_parent_id: str) -> Iterator[Event]:
        for tracked in self.block_events:
            if tracked.event.parent_id == old_parent_id:
                tracked.event.parent_id = new_parent_id
                yield create_revision(tracked.event, self.tick)

    def _evict_events(self) -> None:
        for wide in list(self.state.events):
            expiry_time = min(
                wide.match_time + REOPEN_SECONDS,
                wide.event.detect_time.seconds + MAX_DURATION_SECONDS,
            )
            is_expired = not is_open(wide.event) and expiry_time <= self.tick
            if is_expired or not wide.terms or not is_listed(wide.event):
                self.state.events.remove(wide)

    def _read_posts(self, event: Event) -> list[Post]:
        keys = get_post_keys(event)
        return self.reader.read_posts_by_key(keys, event.start_time.seconds, self.tick)


def _update_score(event: Event, burst: Burst) -> None:
    """Keep the highest score: a burst does not become less real as it fades."""
    if burst.probability > event.probability:
        event.probability = burst.probability
        event.evidence.features.update(burst.features)
