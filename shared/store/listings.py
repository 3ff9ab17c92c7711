"""Schema and queries shared by events and collections: pagination, search and post membership."""

import math
import time
from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Connection,
    Double,
    Index,
    LargeBinary,
    Table,
    Text,
    bindparam,
    delete,
    func,
    select,
    tuple_,
)

from hubbub.posts import PostKey, get_post_keys
from hubbub.search.query import Query
from hubbub.store.database import batch_ids, insert_new_rows, metadata
from hubbub.store.scrubbing import mark_rows
from hubbub.store.search_index import SearchIndex

PageKey = tuple[int, str]  # (sort key, id): the keyset pagination key


def to_unit_vector(lat: float, lon: float) -> tuple[float, float, float]:
    """Return the point on the unit sphere, so that SQL can compare distances by dot product."""
    lat_radians, lon_radians = math.radians(lat), math.radians(lon)
    return (
        math.cos(lat_radians) * math.cos(lon_radians),
        math.cos(lat_radians) * math.sin(lon_radians),
        math.sin(lat_radians),
    )


def build_location_columns(location: tuple[float, float] | None) -> dict[str, float | None]:
    values = (*location, *to_unit_vector(*location)) if location else (None,) * 5
    return dict(zip(("lat", "lon", "x", "y", "z"), values, strict=True))


class Listing:
    """A table of serialized messages, a membership table of their post keys, and a search index.

    One covering index contains every filterable column in list order. A filter therefore costs at
    most one index scan, and only the rows of the page are fetched.
    """

    def __init__(
        self,
        entity_name: str,
        filter_columns: Sequence[Column],
        extra_columns: Sequence[Column] = (),
    ) -> None:
        indexed_columns: list[Column] = [
            Column("start_time", BigInteger, nullable=False),
            Column("id", Text, primary_key=True),
            # PostgreSQL tests the columns in this order, and reaches a later one more slowly.
            *(Column(name, Double) for name in ("lat", "lon")),
            Column("area", Text, nullable=False),
            Column("seconds", BigInteger, nullable=False, index=True),  # duration
            *filter_columns,
            *(Column(name, Double) for name in ("x", "y", "z")),
        ]
        self.indexed_names = [column.name for column in indexed_columns]
        self.table = Table(
            f"{entity_name}s",
            metadata,
            *indexed_columns,
            *extra_columns,
            # The wall clock at the first insert. Only retention reads it.
            Column(
                "ingest_time",
                BigInteger,
                nullable=False,
                default=lambda: int(time.time()),
                server_default="0",
            ),
            Column("body", LargeBinary, nullable=False),
            Index(f"{entity_name}s_listed", *self.indexed_names),
        )
        self.members = Table(
            f"{entity_name}_posts",
            metadata,
            Column("owner", Text, primary_key=True),
            Column("post_id", Text, primary_key=True, index=True),
            Column("source", Text, primary_key=True),
            sqlite_with_rowid=False,
        )
        self.search_index = SearchIndex(entity_name, self.table.c.id)

    def get_bodies(self, db: Connection, ids: Iterable[str]) -> dict[str, bytes]:
        query = select(self.table.c.id, self.table.c.body)
        results = (
            db.execute(query.where(self.table.c.id.in_(id_batch))) for id_batch in batch_ids(ids)
        )
        return {row.id: row.body for rows in results for row in rows}

    def get_page(
        self,
        db: Connection,
        conditions: Sequence[ColumnElement],
        after: PageKey | None,
        limit: int,
        sort_column: str = "start_time",
        search_query: Query | None = None,
    ) -> list[bytes]:
        """Return the bodies of up to `limit` rows past `after` that satisfy all `conditions`.

        The rows also match `search_query`: few matches are sorted, and many are found by a scan.
        """
        matched_ids = self.search_index.find_few_ids(db, search_query) if search_query else None
        if matched_ids is not None:
            conditions = [*conditions, self.search_index.build_id_condition(db, matched_ids)]
        elif search_query:
            conditions = [*conditions, self.search_index.build_row_condition(search_query)]
        if db.dialect.name == "postgresql" and matched_ids is None:
            # If the planner underestimates the matching rows, it reads and sorts them all.
            # It also prices a whole scan, which can trigger a compilation slower than the query.
            db.execute(
                select(*(func.set_config(name, "off", True) for name in ("enable_sort", "jit")))
            )
        key, row_id = self.table.c[sort_column], self.table.c.id
        query = select(row_id).where(*conditions).order_by(key.desc(), row_id.desc()).limit(limit)
        ids = db.scalars(query.where(tuple_(key, row_id) < after) if after else query).all()
        bodies = self.get_bodies(db, ids)
        return [bodies[page_id] for page_id in ids if page_id in bodies]

    def find_ids_by_posts(self, db: Connection, area: str, keys: Iterable[PostKey]) -> set[str]:
        """Return the ids of the rows in `area` that contain a post with one of `keys`."""
        keys, members = set(keys), self.members.c
        query = select(self.members).join(self.table, members.owner == self.table.c.id)
        query = query.where(self.table.c.area == area)
        return {
            row.owner
            for ids in batch_ids({key.id for key in keys})
            for row in db.execute(query.where(members.post_id.in_(ids)))
            if not row.source or PostKey(row.source, row.post_id).is_in(keys)
        }

    def update_members(self, db: Connection, before: Iterable[Any], after: Iterable[Any]) -> None:
        """Update the membership table from the revisions `before` to the revisions `after`."""
        names = ("owner", "source", "post_id")
        old, new = (
            {(item.id, *key) for item in revisions for key in get_post_keys(item)}
            for revisions in (before, after)
        )
        if removed := old - new:
            mark_rows(db, self.table, {owner for owner, _, _ in removed})
            statement = delete(self.members).filter_by(**{name: bindparam(name) for name in names})
            db.execute(statement, [dict(zip(names, row, strict=True)) for row in removed])
        if added := sorted(new - old):
            columns = dict(zip(names, zip(*added, strict=True), strict=True))
            insert_new_rows(db, self.members, columns)

    def delete_rows(self, db: Connection, ids: Iterable[str]) -> None:
        for id_batch in batch_ids(ids):
            mark_rows(db, self.table, id_batch)
            self.search_index.delete_documents(db, id_batch)
            db.execute(delete(self.members).where(self.members.c.owner.in_(id_batch)))
            db.execute(delete(self.table).where(self.table.c.id.in_(id_batch)))
