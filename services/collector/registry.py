"""Compares incoming posts with those that an area already has, for receipts, edits and deletions.

The store lags the posts topic by however far the binner is behind. The registry therefore also
remembers what it has published, until the binner has applied it.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import polars as pl
from sqlalchemy import Connection

from hubbub.posts import SCHEMA, PostKey, from_columns, get_deleted_keys
from hubbub.services.collector.generated_ids import list_extra_tombstones, resolve_generated_ids
from hubbub.services.collector.identity import GENERATED_ID
from hubbub.services.collector.pending import PendingChange, PendingChanges, Version, VersionsById
from hubbub.services.collector.receipts import DUPLICATE, EDITED, STORED, SUPPRESSED
from hubbub.store import ingest_progress, tombstones
from hubbub.store import posts as post_store
from hubbub.v1.posts_pb2 import Posts


@dataclass(frozen=True)
class CheckedPosts:
    posts: pl.DataFrame  # to publish: not suppressed, nor replaced later in the same batch
    outcome_counts: Counter[str]
    stored_times: pl.Series  # of the new posts
    replaced: dict[str, list[Version]]  # by id, the versions that `posts` replace
    change: PendingChange


class PostRegistry:
    """Not thread-safe. Callers publish changes in the order in which they were registered."""

    def __init__(self, area: str) -> None:
        self.area, self._pending = area, PendingChanges()

    def load_record(self, db: Connection, record: Posts) -> None:
        """Register a record that was published earlier. The store may already reflect it."""
        self._evict_applied_changes(db)
        change = PendingChange(record.source, publish_time=record.ingest_time)
        for source, post_id in get_deleted_keys(record):
            self._pending.add_change(PendingChange(source, {post_id: ()}, {}, record.ingest_time))
        change.deletion_times = dict.fromkeys(record.deleted_users, record.ingest_time)
        if record.columns.id:
            ids, versions = _get_ids_and_versions(from_columns(record.columns))
            known, originals = self._get_versions(db, record.source, ids), record.replaced
            replaced = set(zip(originals.id, originals.user, originals.time, strict=True))
            for post_id, version in zip(ids, versions, strict=True):
                others = [
                    old
                    for old in known.get(post_id, ())
                    if old != version and (post_id, *old[:2]) not in replaced
                ]
                known[post_id] = change.versions[post_id] = (*others, version)
        self._pending.add_change(change)

    def register_posts(
        self, db: Connection, source: str, posts: pl.DataFrame, from_file: bool
    ) -> CheckedPosts:
        """Classify `posts` in order, as if each were stored before the next arrives."""
        self._evict_applied_changes(db)
        get_versions = partial(self._get_versions, db, source)
        known = get_versions(posts["id"].to_list())
        find_deleted_ids = partial(self._find_deleted_ids, db, source)
        if (ids := resolve_generated_ids(posts, known, get_versions, find_deleted_ids)) is not None:
            posts, known = posts.with_columns(id=ids), get_versions(ids.to_list())
        suppressed = self._find_suppressed(db, source, posts, known)
        if from_file and known:
            suppressed |= self._find_replaced_versions(db, source, posts, known)
        if not known and not suppressed:
            new_ids, versions = _get_ids_and_versions(posts)
            change = PendingChange(source, dict(zip(new_ids, zip(versions), strict=True)))
            if len(change.versions) == len(posts):  # the usual case: every post is new
                self._pending.add_change(change)
                return CheckedPosts(posts, Counter({STORED: len(posts)}), posts["time"], {}, change)
        return self._classify_posts(source, posts, known, suppressed, from_file)

    def register_deletion(
        self, db: Connection, source: str, ids: Collection[str], users: Iterable[int], now: float
    ) -> PendingChange:
        """The result can list more ids than `ids`. Publish them all."""
        self._evict_applied_changes(db)
        known = self._get_versions(db, source, [*filter(GENERATED_ID.match, ids)])
        deleted: VersionsById = dict.fromkeys([*ids, *list_extra_tombstones(known)], ())
        self._pending.add_change(
            change := PendingChange(source, deleted, dict.fromkeys(users, now))
        )
        return change

    def find_keys(self, db: Connection, source: str, ids: Collection[str]) -> set[PostKey]:
        """Return the keys of existing posts with `ids`, in `source` or in all if it is empty."""
        self._evict_applied_changes(db)
        keys = post_store.find_keys(db, self.area, [PostKey(source, post_id) for post_id in ids])
        for name in [source] if source else self._pending.sources:
            for post_id, versions in self._pending.get_versions(name, ids).items():
                (keys.add if versions else keys.discard)(PostKey(name, post_id))
        return keys

    def find_users(self, db: Connection, source: str, users: Collection[int]) -> set[int]:
        """Return those of `users` who have a post in `source`."""
        self._evict_applied_changes(db)
        stored = post_store.get_user_posts(db, self.area, users)
        return self._pending.find_users(source, users).union(stored["user"])

    def _classify_posts(
        self,
        source: str,
        posts: pl.DataFrame,
        known: VersionsById,
        suppressed: set[int],
        from_file: bool,
    ) -> CheckedPosts:
        change, outcomes = PendingChange(source), []
        replaced: dict[str, list[Version]] = {}
        rows = list(zip(*_get_ids_and_versions(posts), strict=True))
        for index, (post_id, version) in enumerate(rows):
            earlier = known.get(post_id, ())
            if index in suppressed or version in earlier:
                outcomes.append(SUPPRESSED if index in suppressed else DUPLICATE)
                continue
            originals = earlier and [old for old in earlier if _is_edit(old, version, from_file)]
            outcomes.append(EDITED if originals else STORED)
            if originals:
                replaced.setdefault(post_id, []).extend(originals)
                earlier = tuple(old for old in earlier if old not in originals)
            known[post_id] = change.versions[post_id] = (*earlier, version)
        self._pending.add_change(change)
        is_current = [
            outcome != SUPPRESSED and version in known[post_id]
            for outcome, (post_id, version) in zip(outcomes, rows, strict=True)
        ]
        outcome_series = pl.Series(outcomes, dtype=pl.String)
        return CheckedPosts(
            posts.filter(pl.Series(is_current, dtype=pl.Boolean)),
            Counter(outcomes),
            posts["time"].filter(outcome_series == STORED),
            replaced,
            change,
        )

    def _get_versions(self, db: Connection, source: str, ids: Collection[str]) -> VersionsById:
        known: VersionsById = {}
        if ids and len(stored := post_store.get_source_posts(db, self.area, source, ids)):
            for post_id, version in zip(*_get_ids_and_versions(stored), strict=True):
                known[post_id] = (*known.get(post_id, ()), version)
        return known | self._pending.get_versions(source, ids)

    def _find_deleted_ids(self, db: Connection, source: str, ids: Collection[str]) -> set[str]:
        keys = tombstones.find_deleted_keys(db, self.area, (PostKey(source, i) for i in ids))
        pending = self._pending.get_versions(source, ids)
        return {key.id for key in keys} | {i for i, versions in pending.items() if not versions}

    def _find_suppressed(
        self, db: Connection, source: str, posts: pl.DataFrame, known: VersionsById
    ) -> set[int]:
        ids, users, times = (posts[name].to_list() for name in ("id", "user", "time"))
        indices = set(
            tombstones.find_suppressed_indices(db, self.area, source, (ids, users, times))
        )
        if (deletion_times := self._pending.get_deletion_times()) or known:
            indices.update(
                index
                for index, (post_id, user, time) in enumerate(zip(ids, users, times, strict=True))
                if known.get(post_id) == () or time <= deletion_times.get(user, -math.inf)
            )
        return indices

    def _find_replaced_versions(
        self, db: Connection, source: str, posts: pl.DataFrame, known: VersionsById
    ) -> set[int]:
        """Return the indices of the rows that would undo an edit."""
        indices = [
            index
            for index, (post_id, version) in enumerate(
                zip(*_get_ids_and_versions(posts), strict=True)
            )
            if version not in known.get(post_id, (version,))
        ]
        keys = tombstones.get_version_keys(source, posts[indices])
        replaced = tombstones.find_deleted_keys(db, self.area, keys)
        return {index for index, key in zip(indices, keys, strict=True) if key in replaced}

    def _evict_applied_changes(self, db: Connection) -> None:
        """Call before reading posts, so that the read reflects every evicted change."""
        self._pending.evict_changes(ingest_progress.get_applied_time(db, self.area))


def _get_ids_and_versions(posts: pl.DataFrame) -> tuple[list[str], Iterator[Version]]:
    digests = posts.select(name for name in SCHEMA if name != "id").hash_rows()
    digests = digests.reinterpret(signed=True)  # SQLite has no unsigned integer
    versions = zip(posts["user"].to_list(), posts["time"].to_list(), digests.to_list(), strict=True)
    return posts["id"].to_list(), versions


def _is_edit(old: Version, new: Version, from_file: bool) -> bool:
    """Return whether `new` replaces `old`, which has the same source and id.

    A post with another author and another time is a different post whose id was reused. Files
    reuse ids more freely, as row numbers or venue ids, so there both must match.
    """
    matches = old[0] == new[0], old[1] == new[1]  # user, time
    return all(matches) if from_file else any(matches)
