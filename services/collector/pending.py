"""The changes that the collector has published for one area, and the binner has not yet applied."""

import math
import sqlite3
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field

from hubbub.store.database import batch_ids

MAX_POSTS_IN_MEMORY = 200_000  # about 70 MB; older changes are spilled to a temporary file

# One of the posts that share a key: its user, its time and a hash of its columns. The hash never
# outlives the process, since Polars may change it between releases.
Version = tuple[int, int, int]
VersionsById = dict[str, tuple[Version, ...]]  # () for a deleted id

# A deleted id has one row, with no version.
_SPILL_SCHEMA = """
    CREATE TABLE versions (source, id, publish_time, user, time, digest);
    CREATE INDEX versions_by_id ON versions (id);
    CREATE INDEX versions_by_user ON versions (user);
    CREATE INDEX versions_by_publish_time ON versions (publish_time);
"""


@dataclass
class PendingChange:
    """The effect of one batch."""

    source: str
    versions: VersionsById = field(default_factory=dict)
    deletion_times: dict[int, float] = field(default_factory=dict)  # by user
    publish_time: float = math.inf  # the wall clock once the batch is durable


class PendingChanges:
    """Not thread-safe."""

    def __init__(self) -> None:
        self._changes: deque[PendingChange] = deque()
        self._versions: dict[str, VersionsById] = {}  # of `_changes`, by source
        self._user_deletions: dict[int, PendingChange] = {}
        self._spill: sqlite3.Connection | None = None

    @property
    def sources(self) -> Collection[str]:
        return self._versions.keys()

    def add_change(self, change: PendingChange) -> None:
        self._user_deletions |= dict.fromkeys(change.deletion_times, change)
        if change.versions:
            self._changes.append(change)
            self._versions.setdefault(change.source, {}).update(change.versions)

    def get_versions(self, source: str, ids: Collection[str]) -> VersionsById:
        """Return the latest versions of those of `ids` that have changed."""
        versions: VersionsById = {}
        for _, post_id, _, user, time, digest in self._read_spilled_rows(source, "id", ids):
            version = () if user is None else ((user, time, digest),)
            versions[post_id] = versions.get(post_id, ()) + version
        recent = self._versions.get(source, {})
        return versions | {post_id: recent[post_id] for post_id in recent.keys() & ids}

    def get_deletion_times(self) -> dict[int, float]:
        return {user: change.deletion_times[user] for user, change in self._user_deletions.items()}

    def find_users(self, source: str, users: Collection[int]) -> set[int]:
        """Return those of `users` who have a pending post in `source`."""
        recent = self._versions.get(source, {}).values() if users else ()
        recent_users = {user for versions in recent for user, _, _ in versions}.intersection(users)
        return recent_users | {row[3] for row in self._read_spilled_rows(source, "user", users)}

    def evict_changes(self, applied_time: int) -> None:
        """Drop the changes published before `applied_time`, and spill those beyond the limit."""
        self._user_deletions = {
            user: change
            for user, change in self._user_deletions.items()
            if change.publish_time >= applied_time
        }
        if self._spill:
            with self._spill:
                self._spill.execute("DELETE FROM versions WHERE publish_time < ?", [applied_time])
            if not self._spill.execute("SELECT 1 FROM versions LIMIT 1").fetchall():
                self._spill.close()
                self._spill = None
        while self._changes and self._changes[0].publish_time < applied_time:
            self._pop_oldest_change()
        while (
            sum(map(len, self._versions.values())) > MAX_POSTS_IN_MEMORY
            and self._changes[0].publish_time < math.inf
        ):
            self._spill_change(self._pop_oldest_change())

    def _pop_oldest_change(self) -> PendingChange:
        change = self._changes.popleft()
        recent = self._versions[change.source]
        for post_id, versions in change.versions.items():
            if recent.get(post_id) is versions:
                del recent[post_id]
        return change

    def _spill_change(self, change: PendingChange) -> None:
        if not self._spill:
            self._spill = sqlite3.connect("", check_same_thread=False)  # an unnamed temporary file
            self._spill.executescript(_SPILL_SCHEMA)
        keys = [(change.source, post_id) for post_id in change.versions]
        rows = [
            (change.source, post_id, change.publish_time, *version)
            for post_id, versions in change.versions.items()
            for version in versions or [(None, None, None)]
        ]
        with self._spill:
            self._spill.executemany("DELETE FROM versions WHERE source = ? AND id = ?", keys)
            self._spill.executemany("INSERT INTO versions VALUES (?, ?, ?, ?, ?, ?)", rows)

    def _read_spilled_rows(self, source: str, column: str, values: Collection) -> list[tuple]:
        if not self._spill:
            return []
        query = f"SELECT * FROM versions WHERE source = ? AND {column} IN "
        return [
            row
            for batch in batch_ids(set(values))
            for row in self._spill.execute(
                f"{query}({', '.join('?' * len(batch))})", [source, *batch]
            )
        ]
