"""Replaces the word and Bloom filter columns of events and collections with full-text indexes."""

from collections.abc import Iterator

import sqlalchemy as sa
from alembic import op

from hubbub.store import collections, events
from hubbub.store.event_documents import update_documents
from hubbub.store.search_index import create_index_objects
from hubbub.v1.collections_pb2 import Collection
from hubbub.v1.events_pb2 import Event

EVENT_COLUMNS = [
    *("lat", "lon", "area", "seconds", "state", "category", "probability", "severity", "kind"),
    *("recurring", "parent_id", "triage_status", "owner", "report_cursor", "x", "y", "z"),
]
COLLECTION_COLUMNS = ["lat", "lon", "area", "seconds", "users", "models", "x", "y", "z"]
INDEXES = (
    ("events_listed", "events", ["start_time", "id", *EVENT_COLUMNS]),
    ("events_by_severity", "events", ["severity_key", "id", "start_time", *EVENT_COLUMNS]),
    ("collections_listed", "collections", ["start_time", "id", *COLLECTION_COLUMNS]),
)


def upgrade() -> None:
    db = op.get_bind()
    for name, table_name, _ in INDEXES:
        op.drop_index(name, table_name)
    for entity_name in ("event", "collection"):
        for column_name in ("marks_0", "marks_1", "marks_2", "marks_3", "words"):
            op.execute(f"ALTER TABLE {entity_name}s DROP COLUMN {column_name}")
        create_index_objects(_create_document_table(entity_name), db)
    for name, table_name, column_names in INDEXES:
        op.create_index(name, table_name, column_names)
    for bodies in _read_bodies(db, "events"):
        update_documents(db, events.listing.search_index, map(Event.FromString, bodies), {})
    for bodies in _read_bodies(db, "collections"):
        collections.index_collections(db, map(Collection.FromString, bodies))


def _create_document_table(entity_name: str) -> sa.Table:
    return op.create_table(
        f"{entity_name}_documents",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True, index=True),
        sa.Column("summary_length", sa.Integer, nullable=False),
        sa.Column("post_ingest_time", sa.BigInteger, index=True),
        sa.Column("tokens", sa.Text, nullable=False),
    )


def _read_bodies(db: sa.Connection, table_name: str) -> Iterator[list[bytes]]:
    query = sa.text(f"SELECT id, body FROM {table_name} WHERE id > :id ORDER BY id LIMIT 1000")
    last_id = ""
    while rows := db.execute(query, {"id": last_id}).all():
        yield [row.body for row in rows]
        last_id = rows[-1].id
