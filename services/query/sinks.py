"""The final pipeline stages, which write events and collections to the store.

They also apply deletions, edits and retention to what they have stored.
"""

from collections.abc import Iterable, Set
from copy import deepcopy
from typing import Generic, TypeVar

from google.protobuf.message import Message
from sqlalchemy import Connection

from hubbub.config.area import Area
from hubbub.events.states import is_withdrawn
from hubbub.events.triage import apply_confirmation
from hubbub.posts import (
    PostKey,
    get_deleted_keys,
    get_post_keys,
)
from hubbub.services.query.notifications.matching import enqueue_event_alerts
from hubbub.services.query.notifications.watches import WatchScanner
from hubbub.services.query.past_revisions import record_past_revisions, remove_past_titles
from hubbub.services.query.redaction import redact_collection, redact_event
from hubbub.services.query.triage.inheritance import inherit_triage
from hubbub.store import (
    collections,
    events,
    labels,
    posts,
    retention,
    scrubbing,
    tombstones,
)
from hubbub.store.note_redaction import redact_quotes
from hubbub.times import HOUR
from hubbub.v1.collections_pb2 import Collection, Collections
from hubbub.v1.events_pb2 import Event, Events

Record = TypeVar("Record", Events, Collections)
Item = TypeVar("Item", Event, Collection)


class Sink(Generic[Record]):
    """The base class of sinks. Its only checkpointed state is `event_time`."""

    def __init__(self, area: Area) -> None:
        self.area = area
        self.event_time = 0

    def process_message(self, message: Record, db: Connection) -> Iterable[Message]:
        previous_time, self.event_time = self.event_time, max(self.event_time, message.end_time)
        self._write_message(message, db)
        if self.event_time // HOUR > previous_time // HOUR:
            self._apply_retention(db)
        return ()

    def save_state(self) -> bytes:
        return str(self.event_time).encode()

    def restore_state(self, state: bytes, db: Connection) -> None:
        self.event_time = int(state)

    def _write_message(self, message: Record, db: Connection) -> None:
        raise NotImplementedError

    def _apply_retention(self, db: Connection) -> None:
        raise NotImplementedError

    def _have_posts_expired(self, item: Event | Collection) -> bool:
        return item.start_time.seconds < retention.get_cutoff(self.event_time, self.area.post_days)

    def _find_tombstoned_keys(self, db: Connection, items: Iterable[Item]) -> set[PostKey]:
        """A revision may have been created before one of its posts was deleted."""
        keys = (key for item in items for key in get_post_keys(item))
        return tombstones.find_deleted_keys(db, self.area.name, keys)

    def _redact_stored_collections(self, db: Connection, keys: Set[PostKey]) -> bool:
        """Redact the collections that have a post with one of `keys`; return whether any did."""
        ids = collections.listing.find_ids_by_posts(db, self.area.name, keys)
        stored = collections.get_collections(db, ids)
        deleted_keys = self._find_tombstoned_keys(db, stored)
        for collection in stored:
            redact_collection(db, collection, deleted_keys, edited_keys=keys)
        collections.upsert_collections(db, stored)
        scrubbing.mark_rows(db, collections.collections, ids)
        return bool(stored)


class EventSink(Sink[Events]):
    """Stores event revisions, and enqueues their alerts in the same transaction."""

    def __init__(self, area: Area) -> None:
        super().__init__(area)
        self.watch_scanner = WatchScanner(area)

    def process_message(self, message: Events, db: Connection) -> Iterable[Message]:
        if message.deleted_ids:
            self.watch_scanner.reread_posts(db, set(get_deleted_keys(message)))
        if message.end_time > self.event_time and not message.backfill:
            self.watch_scanner.enqueue_alerts(db, self.event_time, message.end_time)
        return super().process_message(message, db)

    def restore_state(self, state: bytes, db: Connection) -> None:
        super().restore_state(state, db)
        self.watch_scanner = WatchScanner(self.area)

    def _write_message(self, message: Events, db: Connection) -> None:
        if not message.events and not message.deleted_ids:
            return
        events.lock_events(db)  # prevents a label write between these reads and writes
        changed_keys = set(get_deleted_keys(message))  # deleted or edited
        revisions = _copy_revisions(db, message.events)
        record_past_revisions(db, revisions)
        edited_ids = events.listing.find_ids_by_posts(db, self.area.name, changed_keys)
        outdated = self._create_outdated_revisions(db, edited_ids, revisions)
        survivors = inherit_triage(db, revisions, outdated)
        events_by_id = {event.id: event for event in (*survivors, *outdated, *revisions)}
        deleted_keys = self._find_tombstoned_keys(db, events_by_id.values())
        outdated_ids = {event.id for event in outdated}
        labels_by_id = labels.get_labels_by_event(db, events_by_id)
        for event in events_by_id.values():
            has_deleted_post = _has_any_post(event, deleted_keys)
            if has_deleted_post or event.id in edited_ids:
                remove_past_titles(event)
            if has_deleted_post or event.id in outdated_ids:
                redact_event(db, event, deleted_keys)
                apply_confirmation(event)
            if self._have_posts_expired(event):
                retention.remove_post_references(event)
            if event.id in labels_by_id:
                event.real = labels_by_id[event.id]
        with redact_quotes(db, events.listing.search_index, edited_ids):
            events.upsert_events(db, events_by_id.values(), edited_ids)
        scrubbing.mark_rows(db, events.events, edited_ids)
        enqueue_event_alerts(db, self.area, [*revisions, *filter(is_withdrawn, outdated)])
        if changed_keys:
            # The clusterer cannot list the edits and authors' posts that have left its window.
            self._redact_stored_collections(db, changed_keys)
            scrubbing.request_scrub(db, "event sink", self.area.name)

    def _create_outdated_revisions(
        self, db: Connection, ids: set[str], revisions: Iterable[Event]
    ) -> list[Event]:
        """Return a next revision of each affected event that the classifier no longer revises."""
        outdated = events.get_events(db, ids - {event.id for event in revisions})
        for event in outdated:
            event.revision += 1
            event.update_time.seconds = max(event.update_time.seconds, self.event_time)
        return outdated

    def _apply_retention(self, db: Connection) -> None:
        retention.expire_events(db, self.area, self.event_time, "start_time")


class CollectionSink(Sink[Collections]):
    """Stores collection revisions. A collection expires with its earliest post."""

    def _write_message(self, message: Collections, db: Connection) -> None:
        if not message.collections and not message.deleted_ids:
            return
        events.lock_events(db)  # the event sink also redacts collections
        revisions = {c.id: c for c in _copy_revisions(db, message.collections)}.values()
        deleted_keys = self._find_tombstoned_keys(db, revisions)
        for collection in revisions:
            if _has_any_post(collection, deleted_keys):
                redact_collection(db, collection, deleted_keys, edited_keys=set())
            collection.dissolved |= self._have_posts_expired(collection)
        collections.upsert_collections(db, revisions)
        if (
            self._redact_stored_collections(db, set(get_deleted_keys(message)))
            or message.has_removals
        ):
            scrubbing.request_scrub(db, "collection sink", self.area.name)

    def _apply_retention(self, db: Connection) -> None:
        retention.expire_collections(db, self.area, self.event_time, "start_time")


def _copy_revisions(db: Connection, items: Iterable[Item]) -> list[Item]:
    """Return copies of `items` with `post_count` set. The runtime may reuse the originals."""
    copies = [deepcopy(item) for item in items]
    for copy in copies:
        copy.post_count = len(copy.post_ids)
        if copy.post_ids and not copy.post_sources:  # a topic message of release 0.1.0
            posts.fill_sources(db, copy)
    return copies


def _has_any_post(item: Event | Collection, keys: Set[PostKey]) -> bool:
    return bool(keys) and any(key.is_in(keys) for key in get_post_keys(item))
