"""The clusterer stage: consumes posts and emits changed collections every 30 event-time minutes."""

from collections import Counter
from collections.abc import Iterator, Sequence

import polars as pl
from sqlalchemy import Connection

from hubbub.config.area import Area
from hubbub.posts import PostKey, encode_deleted_keys, from_columns, get_deleted_keys, to_columns
from hubbub.services.clusterer import metrics
from hubbub.services.clusterer.burst_posts import select_burst_posts
from hubbub.services.clusterer.bursts import MIN_USERS
from hubbub.services.clusterer.clustering import cluster_posts, sort_posts
from hubbub.services.clusterer.collection_tracker import CollectionTracker
from hubbub.services.clusterer.pair_model import load_pair_model
from hubbub.services.clusterer.removal import Removal
from hubbub.services.clusterer.summaries import summarize_collection, to_member_posts
from hubbub.services.clusterer.term_models import load_term_models
from hubbub.services.clusterer.window import STEP_SECONDS, PostBuffer, SlidingWindow
from hubbub.store import scrubbing, tombstones
from hubbub.times import DAY, HOUR
from hubbub.v1.collections_pb2 import ClustererState, Collection, Collections
from hubbub.v1.posts_pb2 import Posts
from hubbub.watermark import WatermarkTracker

MAX_BUFFERED_POSTS = 50_000
MAX_CLUSTERED_POSTS = 2000  # new posts per step, latest first; the rest may be clustered later


class Clusterer:
    def __init__(self, area: Area) -> None:
        self.area = area.name
        self.retention_seconds, self.expiry_time = area.post_days * DAY, 0
        self.pair_model = load_pair_model(area.pair_model)
        self.term_models = load_term_models(area.term_models)
        self.watermark_tracker = WatermarkTracker()
        self.buffer = PostBuffer(area.name)
        self.window = SlidingWindow(area)
        self.tracker = CollectionTracker(area.name, self._summarize_posts)
        self.dirty_steps: set[int] = set()  # steps with posts added since the last clustering

    @property
    def event_time(self) -> int:
        return self.watermark_tracker.event_time

    def process_message(self, message: Posts, db: Connection) -> Iterator[Collections]:
        yield from self._remove_posts(message, db)
        if message.columns.id:
            self.buffer.append_record(self._drop_suppressed_posts(message, db))
        self.watermark_tracker.apply_watermarks(message)
        # If a source has ended, round up: its last step might otherwise never close.
        ended = any(watermark.ended for watermark in message.marks)
        target_time = (
            (self.watermark_tracker.event_time + ended * (STEP_SECONDS - 1))
            // STEP_SECONDS
            * STEP_SECONDS
        )
        if target_time > self.window.time or self.buffer.post_count > MAX_BUFFERED_POSTS:
            self._flush_buffer(db)
        self.buffer.persist_records(db)
        if target_time > self.window.time:
            yield from self._advance_window(target_time, db)

    def save_state(self) -> bytes:
        dirty = sorted(self.dirty_steps)
        state = ClustererState(
            clock=self.watermark_tracker.save_state(), time=self.window.time, fresh_steps=dirty
        )
        return state.SerializeToString()

    def restore_state(self, state: bytes, db: Connection) -> None:
        checkpoint = ClustererState.FromString(state)
        self.watermark_tracker = WatermarkTracker(checkpoint.clock)
        self.dirty_steps = set(checkpoint.fresh_steps)
        self.buffer.restore_state(db)
        self.window.restore_state(checkpoint.time, db)
        self.tracker.restore_state(db)

    def _flush_buffer(self, db: Connection) -> None:
        if self.buffer.post_count:
            self.dirty_steps |= self.window.add_posts(self.buffer.drain_posts(db), db)

    def _remove_posts(self, message: Posts, db: Connection) -> Iterator[Collections]:
        """Apply the deletions and edits of `message`, and hourly expire posts by ingest time."""
        expiry_time = 0
        if message.ingest_time:
            expiry_time = message.ingest_time // HOUR * HOUR - self.retention_seconds
        is_expiry_due, self.expiry_time = expiry_time != self.expiry_time, expiry_time
        is_requested = message.deleted_ids or message.deleted_users or message.replaced.id
        if not (is_requested or is_expiry_due):
            return
        keys = get_deleted_keys(message)
        tombstones.insert_tombstones(db, "clusterer", self.area, keys, message)
        removal = Removal.from_record(message, expiry_time if is_expiry_due else 0)
        self._flush_buffer(db)
        has_changed = self.window.remove_posts(removal, db)
        changed = list(self.tracker.remove_posts(removal, db))
        if has_changed or changed or keys or message.deleted_users:
            scrubbing.request_scrub(db, "clusterer", self.area)
        if changed or keys:
            output = self._build_output(changed, keys)
            output.has_removals = bool(changed)
            yield output

    def _drop_suppressed_posts(self, message: Posts, db: Connection) -> Posts:
        columns = message.columns
        versions = columns.id, columns.user, columns.time
        indices = tombstones.find_suppressed_indices(
            db, self.area, message.source, versions, "clusterer"
        )
        if not indices:
            return message
        posts = from_columns(columns).filter(~pl.int_range(pl.len()).is_in(indices))
        return Posts(
            source=message.source, columns=to_columns(posts), ingest_time=message.ingest_time
        )

    def _advance_window(self, target_time: int, db: Connection) -> Iterator[Collections]:
        """Cluster each dirty step up to `target_time`. Late posts go into the next step."""
        step_times = {max(end, self.window.time + STEP_SECONDS) for end in self.dirty_steps}
        for time in sorted({target_time, *(end for end in step_times if end < target_time)}):
            with metrics.STEP_SECONDS.time():
                self.window.advance_to(time, db)
                self.tracker.evict_collections(time - self.window.span_seconds, db)
                changed = list(self._cluster_dirty_steps(db))
            if changed or time == target_time:  # emit even if empty, so that old collections expire
                yield self._build_output(changed)
        metrics.WINDOW_POSTS.labels(self.area).set(sum(self.window.counter.post_counts))
        metrics.OPEN_COLLECTIONS.labels(self.area).set(len(self.tracker.entries))

    def _cluster_dirty_steps(self, db: Connection) -> Iterator[Collection]:
        window, tracker = self.window, self.tracker
        dirty = window.get_recent_steps(self.dirty_steps)
        recent = window.get_recent_steps(window.steps)
        self.dirty_steps = {end for end in self.dirty_steps if end > window.time}
        if (bursting := select_burst_posts(dirty, recent, window.counter)) is None:
            return
        collection_ids = tracker.get_collection_ids(bursting)
        new_posts = sort_posts(bursting.filter([owner is None for owner in collection_ids])).tail(
            MAX_CLUSTERED_POSTS
        )
        if new_posts.is_empty():
            return
        anchors = tracker.get_anchor_posts(set(collection_ids), set(new_posts["words"].explode()))
        posts = sort_posts(pl.concat([new_posts, *anchors], how="diagonal"))
        metrics.CLUSTERED_POSTS.labels(self.area).inc(len(posts))
        labels = pl.Series(cluster_posts(posts, self.pair_model))
        grouped = posts.with_columns(
            group=labels, owner=pl.Series(tracker.get_collection_ids(posts), dtype=pl.String)
        )
        yield from self._apply_groups(grouped.filter(labels.is_duplicated()), db)

    def _apply_groups(self, grouped: pl.DataFrame, db: Connection) -> Iterator[Collection]:
        """Extend each collection with the group that contains most of its anchor posts."""
        votes = Counter(grouped.select("owner", "group").drop_nulls().iter_rows())
        group_by_owner = {owner: group for (owner, group), _ in reversed(votes.most_common())}
        for (group,), members in grouped.group_by("group", maintain_order=True):
            new_posts = members.filter(members["owner"].is_null())
            posts = new_posts.drop("words", "group", "owner")
            if owners := [
                owner for owner, assigned_group in group_by_owner.items() if assigned_group == group
            ]:
                yield from self.tracker.extend_collection(owners, posts, db)
            elif _has_shared_burst_word(new_posts):
                yield self.tracker.create_collection(posts, self.window.time, db)

    def _summarize_posts(self, posts: pl.DataFrame) -> Collection:
        get_idfs = self.window.counter.compute_word_idfs
        return summarize_collection(to_member_posts(posts), get_idfs, self.term_models)

    def _build_output(
        self, changed: list[Collection], deleted_keys: Sequence[PostKey] = ()
    ) -> Collections:
        for collection in changed:
            metrics.REVISIONS.labels(self.area, _get_change_label(collection)).inc()
        time = self.window.time
        return Collections(
            area=self.area, end_time=time, collections=changed, **encode_deleted_keys(deleted_keys)
        )


def _get_change_label(collection: Collection) -> str:
    if collection.dissolved:
        return "dissolved"
    return "new" if collection.revision == 1 else "revised"


def _has_shared_burst_word(posts: pl.DataFrame) -> bool:
    """Return whether at least MIN_USERS users in `posts` share one burst word."""
    user_words = zip(posts["user"].to_list(), posts["words"].to_list(), strict=True)
    user_counts = Counter(
        word for _, word in {(user, word) for user, words in user_words for word in words}
    )
    return max(user_counts.values(), default=0) >= MIN_USERS
