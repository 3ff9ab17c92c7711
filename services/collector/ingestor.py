"""Publish one area's posts and deletions to the posts topic, in order."""

import asyncio
import logging
import threading
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import polars as pl
from sqlalchemy import Connection

from hubbub.config.area import Area
from hubbub.config.sources import SourceSettings
from hubbub.gazetteer.loading import get_geoparser
from hubbub.posts import SCHEMA, PostKey, encode_deleted_keys, to_columns
from hubbub.services.collector import metrics, reasons
from hubbub.services.collector.area_sources import AreaSources
from hubbub.services.collector.batch import Batch
from hubbub.services.collector.files.replay import split_by_record_size
from hubbub.services.collector.files.summary import format_reason_counts
from hubbub.services.collector.identity import Pseudonymiser
from hubbub.services.collector.normalise import (
    create_source_normaliser,
    parse_identifiers,
    parse_post_ids,
)
from hubbub.services.collector.publisher import Publisher
from hubbub.services.collector.receipts import Receipt
from hubbub.services.collector.registry import CheckedPosts, PostRegistry
from hubbub.services.collector.source_tracker import SourceTracker
from hubbub.services.collector.steady_clock import CLOCK
from hubbub.serving.access import Permission, get_caller
from hubbub.tables import ROW
from hubbub.times import MINUTE
from hubbub.v1.posts_pb2 import Posts

log = logging.getLogger(__name__)

MAX_IDS_PER_RECORD = 2000
WARNING_INTERVAL_SECONDS = 10 * MINUTE
DELETE = Permission("delete", checks_areas=True)

# Parsing can take 15 times a body's size, so this bounds the process's peak memory.
_PARSE_SEMAPHORE = threading.Semaphore(2)


class AreaIngestor:
    def __init__(
        self, area: Area, settings: Mapping[str, SourceSettings], publisher: Publisher
    ) -> None:
        self.area, self.publisher = area, publisher
        get_geoparser(area.gazetteer)  # an invalid extract fails at startup, not at the first post
        metrics.DELETIONS.labels(area.name)  # Prometheus misses the increase from absent to 1
        self.sources = AreaSources(area, settings, publisher)
        self._registry = PostRegistry(area.name)
        self._registry_lock = asyncio.Lock()

    async def load_record(self, record: Posts) -> None:
        """Account for a predecessor's record that the binner has not applied. Call at startup."""
        self.sources.watermarks.apply_watermarks(record)
        await self.publisher.run_in_store(self._registry.load_record, record)

    async def ingest_batch(
        self,
        tracker: SourceTracker,
        tables: Iterable[pl.DataFrame],
        batch: Batch,
        from_file: bool = False,
    ) -> Receipt:
        """Publish the posts in `tables` and the metadata in `batch`; return once durable."""
        with track_in_flight(tracker):
            posts, rejections, notice_ids = await asyncio.to_thread(
                self._normalise_tables, tracker, tables
            )
            if notice_ids:
                get_caller().check_permission(DELETE)
                batch = replace(batch, deleted_ids=[*batch.deleted_ids, *notice_ids])
            rejected = Counter(reason for _, reason in rejections)
            self.sources.record_row_counts(tracker.name, 0, rejected.items())
            self._warn_if_mostly_rejected(tracker, len(posts), rejected)
            receipt = await self.ingest_posts(tracker, posts, batch, from_file)
        return replace(receipt, rejections=rejections)

    async def ingest_posts(
        self, tracker: SourceTracker, posts: pl.DataFrame, batch: Batch, from_file: bool
    ) -> Receipt:
        """Publish the normalised `posts`, and the deletions and watermarks of `batch`.

        Shielded from cancellation, since the registry records the posts before they are published.
        """
        if batch.deleted_ids or batch.deleted_users:  # first: publishing posts saves the cursor
            ids = parse_post_ids(pl.Series(batch.deleted_ids, dtype=pl.String)).drop_nulls()
            authors = batch.deleted_users
            # A worldwide feed reports every deletion on its network, of which few concern the area.
            relevant = posts if getattr(tracker.settings, "is_worldwide", False) else None
            await self.publish_deletions(tracker.name, ids.to_list(), authors, relevant)
        return await asyncio.shield(self._publish_posts(tracker, posts, batch, from_file))

    async def publish_deletions(
        self,
        source: str,
        ids: Sequence[str] = (),
        authors: Sequence[str] = (),
        arriving_posts: pl.DataFrame | None = None,
    ) -> None:
        """Delete the posts of `source` that have the normalised `ids` or the raw `authors`.

        With `arriving_posts`, ignore ids and authors that match neither those nor an existing post.
        """
        names = parse_identifiers(pl.Series(authors, dtype=pl.String)).drop_nulls()
        users = Pseudonymiser(self.publisher.pseudonym_key, source)(names).to_list()
        if arriving_posts is not None:
            known_ids = {key.id for key in await self.find_keys(source, set(ids))}
            ids = sorted(known_ids.union(arriving_posts["id"]).intersection(ids))
            async with self._registry_lock:
                known_users = await self.publisher.run_in_store(
                    self._registry.find_users, source, users
                )
            users = sorted(known_users.union(arriving_posts["user"]).intersection(users))
        if ids or users:
            await asyncio.shield(self._publish_deletions(source, ids, users))
            metrics.DELETIONS.labels(self.area.name).inc(len(ids) + len(users))

    async def find_keys(self, source: str, ids: Collection[str]) -> set[PostKey]:
        """Return the keys of existing posts with `ids`, in `source` or in all if it is empty."""
        async with self._registry_lock:
            return await self.publisher.run_in_store(self._registry.find_keys, source, ids)

    def _normalise_tables(
        self, tracker: SourceTracker, tables: Iterable[pl.DataFrame]
    ) -> tuple[pl.DataFrame, list[tuple[int, str]], list[str]]:
        """Return the valid posts, each other row's index and reason, and deletion notices' ids."""
        publisher, name = self.publisher, tracker.name
        settings, pseudonymiser = tracker.settings, Pseudonymiser(publisher.pseudonym_key, name)
        normaliser = create_source_normaliser(
            self.area, settings, pseudonymiser, publisher.keep_links
        )
        frames, notice_ids = [], []
        rejections: list[tuple[int, str]] = []
        with _PARSE_SEMAPHORE:
            for table in tables:
                normalised = normaliser(table, max(publisher.now(), time.time()) + settings.skew)
                frames.append(normalised.posts.drop(ROW))
                rejections += zip(
                    normalised.rejected[ROW], normalised.rejected["reason"], strict=True
                )
                notice_ids += normalised.deleted_ids
        return pl.concat(frames or [pl.DataFrame(schema=SCHEMA)]), rejections, notice_ids

    async def _publish_posts(
        self, tracker: SourceTracker, posts: pl.DataFrame, batch: Batch, from_file: bool
    ) -> Receipt:
        if posts.is_empty():
            await self.sources.publish_batch(tracker, Posts(), batch)
            return Receipt()
        first_time, last_time = posts["time"].sort()[[0, -1]]
        CLOCK.record_post_time(last_time)
        first_time -= first_time % self.area.tick_seconds
        async with self._registry_lock:
            checked, (*records, last_record) = await self.publisher.run_in_store(
                self._register_posts, tracker.name, posts, from_file
            )
            is_late = checked.stored_times < self.sources.get_closed_time(tracker, batch)
            receipt = Receipt(late=int(is_late.sum()), rejections=[], **checked.outcome_counts)
            # These tasks start before those of the lock's next holder, which orders the records.
            publishing = asyncio.gather(
                *map(self.sources.publish_record, records),
                self.sources.publish_batch(tracker, last_record, batch, first_time, last_time),
            )
        await publishing
        checked.change.publish_time = self.publisher.now()
        self.sources.record_row_counts(tracker.name, receipt.accepted)
        metrics.POSTS_SUPPRESSED.labels(self.area.name, tracker.name).inc(receipt.suppressed)
        return receipt

    def _register_posts(
        self, db: Connection, source: str, posts: pl.DataFrame, from_file: bool
    ) -> tuple[CheckedPosts, list[Posts]]:
        checked = self._registry.register_posts(db, source, posts, from_file)
        return checked, _build_records(source, checked)

    async def _publish_deletions(
        self, source: str, ids: Sequence[str], users: Sequence[int]
    ) -> None:
        async with self._registry_lock:
            change = await self.publisher.run_in_store(
                self._registry.register_deletion, source, ids, users, self.publisher.now()
            )
            keys = [PostKey(source, post_id) for post_id in change.versions]
            records = _build_deletion_records(keys, users)
            publishing = asyncio.gather(*map(self.sources.publish_record, records))
        await publishing
        change.publish_time = self.publisher.now()

    def _warn_if_mostly_rejected(
        self, tracker: SourceTracker, accepted: int, rejected: Counter[str]
    ) -> None:
        """Log a probable column mapping error, since a feed has no caller to see its rejections."""
        error_count = sum(
            count for reason, count in rejected.items() if reason not in reasons.BENIGN_IN_FEEDS
        )
        if (
            error_count > accepted
            and self.publisher.now() - tracker.last_warning_time > WARNING_INTERVAL_SECONDS
        ):
            tracker.last_warning_time = self.publisher.now()
            log_fields = {
                "source": tracker.name,
                "accepted": accepted,
                "rejected": format_reason_counts(rejected),
            }
            log.warning("most posts were rejected; check the source's columns", extra=log_fields)


def _build_records(source: str, checked: CheckedPosts) -> list[Posts]:
    """Return at least one record. Each lists the versions that its own posts replace."""
    records = [
        Posts(source=source, columns=to_columns(posts))
        for posts in split_by_record_size(checked.posts)
    ]
    for record in records if checked.replaced else ():
        for post_id in dict.fromkeys(record.columns.id):
            for user, post_time, _ in checked.replaced.get(post_id, ()):
                record.replaced.id.append(post_id)
                record.replaced.user.append(user)
                record.replaced.time.append(post_time)
    return records or [Posts()]


def _build_deletion_records(keys: Sequence[PostKey], users: Sequence[int]) -> Iterator[Posts]:
    for start in range(0, max(len(keys), len(users)), MAX_IDS_PER_RECORD):
        part = slice(start, start + MAX_IDS_PER_RECORD)
        yield Posts(**encode_deleted_keys(keys[part]), deleted_users=users[part])


@contextmanager
def track_in_flight(tracker: SourceTracker) -> Iterator[None]:
    tracker.in_flight_count += 1
    try:
        yield
    finally:
        tracker.in_flight_count -= 1
