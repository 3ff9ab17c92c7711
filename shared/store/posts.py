"""Posts. Written by the binner."""

from collections import defaultdict
from collections.abc import Collection as AbstractCollection
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import polars as pl
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Connection,
    Double,
    Index,
    Row,
    Select,
    Table,
    Text,
    bindparam,
    delete,
    false,
    select,
    update,
)

from hubbub.cells import OUTSIDE
from hubbub.posts import SCHEMA, VERSION_COLUMNS, PostKey, zip_keys
from hubbub.store.database import insert_new_rows, metadata, select_by_values
from hubbub.times import HOUR
from hubbub.v1.collections_pb2 import Collection
from hubbub.v1.events_pb2 import Event

STORED_SCHEMA = pl.Schema(
    [
        *SCHEMA.items(),
        ("source", pl.String),
        *((name, pl.Int64) for name in ("cell", "tick", "ingest_time")),
    ]
)

_NO_POSTS = pl.DataFrame(schema=STORED_SCHEMA)

# Files can repeat an id (row numbers), so a `PostKey` can match posts of other users and times.
posts = Table(
    "posts",
    metadata,
    Column("id", Text, primary_key=True),
    Column("source", Text, primary_key=True),
    Column("user", BigInteger, primary_key=True),
    Column("time", BigInteger, primary_key=True),
    Column("area", Text, primary_key=True),
    Column("hour", BigInteger, nullable=False),  # time // 3600, the leading column of the index
    Column("cell", BigInteger, nullable=False),  # OUTSIDE if it is counted in no cell
    Column("tick", BigInteger, nullable=False),  # the tick that admitted it
    Column("lat", Double),
    Column("lon", Double),
    Column("precision", Double, nullable=False, server_default="0"),
    *(
        Column(name, Text, nullable=False, server_default="")
        for name in ("venue", "title", "text", "tags", "url", "image")
    ),
    Column("located_from_text", Boolean, nullable=False, server_default=false()),
    Column("ingest_time", BigInteger, nullable=False, server_default="0"),  # 0 if offline
    Index("posts_by_user", "user"),  # only for deletion by author
    # With `area` as the leading column, SQLite would use this index for lookups by id.
    Index("posts_by_hour", "hour", "area", "cell", "time"),
)

_STORED_POSTS = select(*(posts.c[name] for name in STORED_SCHEMA)).where(
    posts.c.area == bindparam("area")
)
_IN_CELLS = _STORED_POSTS.where(
    posts.c.hour.in_(bindparam("hours", expanding=True)),
    posts.c.cell.in_(bindparam("cells", expanding=True)),
    posts.c.time >= bindparam("start"),
    posts.c.time < bindparam("end"),
    posts.c.tick <= bindparam("as_of"),
)
_OF_SOURCE = _STORED_POSTS.where(posts.c.source == bindparam("source"))
_KEYS = _STORED_POSTS.with_only_columns(posts.c.source, posts.c.id)
_UNASSIGN_CELL = (
    update(posts)
    .filter_by(area=bindparam("point_area"), lat=bindparam("point_lat"), lon=bindparam("point_lon"))
    .where(
        posts.c.hour.between(bindparam("first_hour"), bindparam("last_hour")),
        posts.c.time >= bindparam("start"),
        posts.c.time < bindparam("end"),
    )
    .values(cell=OUTSIDE)
)


def insert_posts(db: Connection, columns: Mapping[str, Iterable[Any]]) -> int:
    """Insert posts and return the number that were not duplicates."""
    return insert_new_rows(db, posts, columns)


def get_posts_in_cells(
    db: Connection, area: str, cells: AbstractCollection[int], start: int, end: int, as_of: int
) -> pl.DataFrame:
    """Return the posts of `cells` in [`start`, `end`) admitted at or before the tick `as_of`."""
    hours = list(range(start // HOUR, (end - 1) // HOUR + 1))
    time_parameters = {"hours": hours, "start": start, "end": end, "as_of": as_of}
    return _to_frame(
        db.execute(_IN_CELLS, {"area": area, "cells": list(cells), **time_parameters}).all()
    )


def get_posts(db: Connection, area: str, keys: Iterable[PostKey]) -> pl.DataFrame:
    """Return the posts with `keys` that are neither expired nor deleted."""
    return _to_frame(select_by_keys(db, _STORED_POSTS, keys, area=area))


def get_source_posts(db: Connection, area: str, source: str, ids: Iterable[str]) -> pl.DataFrame:
    """Return the posts of `source` with `ids`. Faster than `get_posts` when few of them exist."""
    return _to_frame(select_by_values(db, _OF_SOURCE, posts.c.id, ids, area=area, source=source))


def find_keys(db: Connection, area: str, keys: Iterable[PostKey]) -> set[PostKey]:
    """Return the keys of the stored posts that match `keys`."""
    return {PostKey(*row) for row in select_by_keys(db, _KEYS, keys, area=area)}


def get_user_posts(db: Connection, area: str, users: Iterable[int]) -> pl.DataFrame:
    """Return the posts of `users`. For deletion only: no interface lists posts by author."""
    return _to_frame(select_by_values(db, _STORED_POSTS, posts.c.user, users, area=area))


def has_posts(db: Connection, area: str, source: str | None = None) -> bool:
    query = select(posts.c.hour).filter_by(area=area).limit(1)
    return db.scalar(query if source is None else query.filter_by(source=source)) is not None


def select_by_keys(
    db: Connection, query: Select, keys: Iterable[PostKey], **parameters: Any
) -> list[Row]:
    """Return the rows with one of `keys`. The constant `query` selects `id` and `source`."""
    keys = set(keys)
    rows = select_by_values(db, query, posts.c.id, (key.id for key in keys), **parameters)
    return [row for row in rows if PostKey(row.source, row.id).is_in(keys)]


def fill_sources(db: Connection, item: Event | Collection) -> None:
    """Set the sources of `item`'s posts from the store.

    If several sources have an id, the post nearest to `item`'s interval is taken.
    """
    start, end = item.start_time.seconds, item.end_time.seconds
    rows = select_by_keys(db, _STORED_POSTS, zip_keys((), item.post_ids), area=item.area)
    rows.sort(key=lambda row: (min(row.time - start, end - row.time, 0), row.source))
    sources = defaultdict(str, {row.id: row.source for row in rows})
    item.post_sources[:] = [sources[post_id] for post_id in item.post_ids]
    item.title_post_source = sources[item.title_post_id]
    if isinstance(item, Event):
        item.top_post_sources[:] = [sources[post_id] for post_id in item.top_post_ids]


def get_observations(db: Connection, area: str, start: int, end: int) -> pl.DataFrame:
    """Return the time, tick, user, source and location of the posts in [`start`, `end`)."""
    names = ("time", "tick", "cell", "user", "source", "lat", "lon", "located_from_text")
    query = select(*(posts.c[name] for name in names)).where(
        build_interval_filter(area, start, end)
    )
    schema = {name: STORED_SCHEMA[name] for name in names}
    return pl.DataFrame([tuple(row) for row in db.execute(query)], schema=schema, orient="row")


def unassign_cell(db: Connection, area: str, lat: float, lon: float, start: int, end: int) -> None:
    """Set `cell` to `OUTSIDE` for the posts at (`lat`, `lon`) in [`start`, `end`)."""
    hours = {"first_hour": start // HOUR, "last_hour": (end - 1) // HOUR}
    point = {"point_area": area, "point_lat": lat, "point_lon": lon}
    db.execute(_UNASSIGN_CELL, {"start": start, "end": end, **hours, **point})


def pop_hour(db: Connection, area: str, hour: int) -> pl.DataFrame:
    """Delete and return the posts of `hour` (epoch seconds // 3600)."""
    statement = delete(posts).filter_by(area=area, hour=hour)
    return _to_frame(
        db.execute(statement.returning(*(posts.c[name] for name in STORED_SCHEMA))).all()
    )


def delete_rows(db: Connection, area: str, stored: pl.DataFrame) -> None:
    """Delete exactly the rows of `stored`, and no other post that shares a key with one."""
    names = ("source", *VERSION_COLUMNS)
    statement = delete(posts).filter_by(area=area, **{name: bindparam(name) for name in names})
    if len(stored):
        db.execute(statement, stored.select(names).to_dicts())


def build_interval_filter(area: str, start: int, end: int) -> ColumnElement[bool]:
    hours = posts.c.hour.between(start // HOUR, (end - 1) // HOUR)
    return (posts.c.area == area) & hours & posts.c.time.between(start, end - 1)


def _to_frame(rows: Sequence[Sequence[Any]]) -> pl.DataFrame:
    """Build a frame sorted by time and id, an order independent of the pseudonym key."""
    if not rows:
        return _NO_POSTS.clone()
    columns = zip(*rows, strict=True)
    frame = pl.DataFrame(dict(zip(STORED_SCHEMA, columns, strict=True)), schema=STORED_SCHEMA)
    return frame.with_columns(pl.col("lat", "lon").fill_null(float("nan"))).sort(
        "time", "id", "source"
    )
