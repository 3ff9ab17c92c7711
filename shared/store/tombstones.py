"""Tombstones of deleted posts and authors, which keep a replay from restoring their posts.

The binner and the clusterer both consume deletions, and either may lead. Each therefore writes
rows of its own, named by `service`, and reads only those, so that its results do not depend on the
other's progress.
"""

from collections.abc import Iterable, Sequence
from hashlib import blake2b
from typing import Literal

import polars as pl
from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Row,
    Table,
    Text,
    bindparam,
    func,
    select,
)

from hubbub.posts import ANY_SOURCE, SCHEMA, PostKey
from hubbub.store.database import metadata, select_by_values, upsert_rows
from hubbub.v1.posts_pb2 import Posts

Service = Literal["binner", "clusterer"]

tombstones = Table(
    "tombstones",
    metadata,
    Column("area", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("source", Text, primary_key=True),
    Column("service", Text, primary_key=True),
    Column("ingest_time", BigInteger, nullable=False, index=True),
)

# Suppresses the author's posts up to `ingest_time`. The pseudonym implies the source.
author_tombstones = Table(
    "author_tombstones",
    metadata,
    Column("area", Text, primary_key=True),
    Column("user", BigInteger, primary_key=True),
    Column("service", Text, primary_key=True),
    Column("ingest_time", BigInteger, nullable=False, index=True),
)

_IN_AREA = {
    table: select(table).filter_by(area=bindparam("area"))
    for table in (tombstones, author_tombstones)
}
_HAS_ROWS = select(
    _IN_AREA[tombstones].exists().label("has_posts"), _IN_AREA[author_tombstones].exists()
)


def insert_tombstones(
    db: Connection, service: Service, area: str, keys: Iterable[PostKey], record: Posts
) -> None:
    """Insert tombstones for `keys` and for the authors that `record` deletes."""
    common = {"area": area, "service": service, "ingest_time": record.ingest_time}
    upsert_rows(db, tombstones, [common | key._asdict() for key in sorted(set(keys))])
    users = sorted(set(record.deleted_users))
    upsert_rows(db, author_tombstones, [common | {"user": user} for user in users])


def get_version_keys(source: str, posts: pl.DataFrame) -> list[PostKey]:
    """Return the key under which each row of `posts` has a tombstone, once an edit replaces it."""
    return [
        PostKey(source, f"version {blake2b(ascii(row).encode(), digest_size=8).hexdigest()}")
        for row in posts.select(*SCHEMA).iter_rows()
    ]


def find_deleted_keys(
    db: Connection, area: str, keys: Iterable[PostKey], service: Service | None = None
) -> set[PostKey]:
    """Return those of `keys` that have a tombstone. `keys` is not consumed if `area` has none."""
    if not db.execute(_HAS_ROWS, {"area": area}).one().has_posts:
        return set()
    keys = set(keys)
    rows = _read_rows(db, tombstones, area, {key.id for key in keys}, service)
    deleted = {PostKey(row.source, row.id) for row in rows}
    deleted |= {PostKey(ANY_SOURCE, key.id) for key in deleted} & keys
    return {key for key in keys if key.is_in(deleted)} if deleted else set()


def find_suppressed_indices(
    db: Connection,
    area: str,
    source: str,
    columns: tuple[Sequence[str], Sequence[int], Sequence[int]],
    service: Service | None = None,
) -> list[int]:
    """Return the indices of the posts with a tombstone. `columns` are ids, users and times."""
    ids, users, times = columns
    deleted_ids, deletion_times = set(), {}
    has_posts, has_authors = db.execute(_HAS_ROWS, {"area": area}).one()
    if has_posts:
        rows = _read_rows(db, tombstones, area, set(ids), service)
        deleted_ids = {row.id for row in rows if row.source in (source, ANY_SOURCE)}
    if has_authors:
        rows = _read_rows(db, author_tombstones, area, set(users), service)
        deletion_times = dict(sorted((row.user, row.ingest_time) for row in rows))
    if not deleted_ids and not deletion_times:
        return []
    return [
        index
        for index, (post_id, user, time) in enumerate(zip(ids, users, times, strict=True))
        if post_id in deleted_ids or (user in deletion_times and time <= deletion_times[user])
    ]


def get_last_deletion_time(db: Connection) -> int:
    tables = (tombstones, author_tombstones)
    return max(db.scalar(select(func.max(table.c.ingest_time))) or 0 for table in tables)


def _read_rows(
    db: Connection, table: Table, area: str, values: Iterable, service: Service | None
) -> list[Row]:
    """Return the rows whose id or user is in `values`."""
    rows = select_by_values(db, _IN_AREA[table], table.c[1], values, area=area)
    return [row for row in rows if service in (None, row.service)]
