"""Adds what deletion by author and retention by ingest time need.

Existing rows count as ingested now, so the upgrade expires nothing.
"""

import io
import time

import polars as pl
import sqlalchemy as sa
from alembic import op

from hubbub.store.migrations.v2.add_post_keys import rewrite_blobs
from hubbub.v1.collections_pb2 import OpenCollection
from hubbub.v1.posts_pb2 import Posts


def upgrade() -> None:
    now = int(time.time())
    for table in ("posts", "window_parts", "events", "collections"):
        column = sa.Column("ingest_time", sa.BigInteger(), nullable=False, server_default="0")
        op.add_column(table, column)
        op.execute(f"UPDATE {table} SET ingest_time = {now}")
    op.create_index("posts_by_user", "posts", ["user"])
    rewrite_blobs(
        "window_parts",
        "data",
        ["area", "kind", "name"],
        "1 = 1",
        lambda data, kind, **_: _stamp_window_part(data, kind, now),
    )
    _create_tables()


def _create_tables() -> None:
    op.create_table(
        "author_tombstones",
        sa.Column("area", sa.Text(), primary_key=True),
        sa.Column("user", sa.BigInteger(), primary_key=True),
        sa.Column("service", sa.Text(), primary_key=True),
        sa.Column("ingest_time", sa.BigInteger(), nullable=False, index=True),
    )
    op.create_table(
        "ingest_progress",
        sa.Column("area", sa.Text(), primary_key=True),
        sa.Column("ingest_time", sa.BigInteger(), nullable=False),
    )
    op.create_table(
        "scrub_requests",
        sa.Column("writer", sa.Text(), primary_key=True),
        sa.Column("area", sa.Text(), primary_key=True),
        sa.Column("count", sa.BigInteger(), nullable=False),
    )
    op.create_table(
        "scrub_marks",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("table_name", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
    )
    op.create_table(
        "retention_periods",
        sa.Column("area", sa.Text(), primary_key=True),
        *(
            sa.Column(name, sa.Integer(), nullable=False)
            for name in ("post_days", "event_days", "tombstone_days")
        ),
    )


def _stamp_window_part(data: bytes, kind: str, ingest_time: int) -> bytes:
    if kind == "record":
        return data + Posts(ingest_time=ingest_time).SerializeToString()
    if kind == "step":
        return _stamp_frame(data, ingest_time)
    saved = OpenCollection.FromString(data)
    saved.posts = _stamp_frame(saved.posts, ingest_time)
    return saved.SerializeToString()


def _stamp_frame(data: bytes, ingest_time: int) -> bytes:
    posts, file = pl.read_ipc_stream(data), io.BytesIO()
    posts.insert_column(1, pl.Series("ingest_time", [ingest_time] * len(posts), pl.Int64))
    posts.write_ipc_stream(file, compat_level=pl.CompatLevel.oldest())
    return file.getvalue()
