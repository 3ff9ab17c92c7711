"""Removes deleted rows from the database's files.

`DELETE` leaves a row's bytes in the write-ahead log and in the free space of pages. A transaction
that removes personal data calls `mark_rows` and `request_scrub`, and a periodic job then runs the
store's `Scrubber`.
"""

from collections.abc import Collection
from typing import Protocol

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Engine,
    Integer,
    Table,
    Text,
    delete,
    func,
    select,
    update,
)

from hubbub.store.database import batch_ids, insert_new_rows, metadata

scrub_requests = Table(
    "scrub_requests",
    metadata,
    Column("writer", Text, primary_key=True),
    Column("area", Text, primary_key=True),
    Column("count", BigInteger, nullable=False),
)

# The rows of which an earlier version must leave the files at the next scrub.
scrub_marks = Table(
    "scrub_marks",
    metadata,
    Column("number", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("table_name", Text, nullable=False),
    Column("id", Text, nullable=False),
)


class Scrubber(Protocol):
    """A method that raises `OSError` or `OperationalError`, as when blocked, can be retried."""

    def maintain_files(self) -> None:
        """Keep the next scrub cheap. Call every few seconds."""

    def scrub_files(self) -> list[str]:
        """Scrub, and return a description of each location that may keep deleted bytes."""


def create_scrubber(engine: Engine) -> Scrubber:
    from hubbub.store.scrubbing.postgresql import PostgreSqlScrubber
    from hubbub.store.scrubbing.sqlite import SqliteScrubber

    return (SqliteScrubber if engine.dialect.name == "sqlite" else PostgreSqlScrubber)(engine)


def request_scrub(db: Connection, writer: str, area: str) -> None:
    """Each `writer` has its own row per area, so that stages do not wait for one another's lock."""
    increment = update(scrub_requests).values(count=scrub_requests.c["count"] + 1)
    if not db.execute(increment.filter_by(writer=writer, area=area)).rowcount:
        insert_new_rows(db, scrub_requests, {"writer": [writer], "area": [area], "count": [1]})


def count_requests(db: Connection) -> int:
    return int(db.scalar(select(func.sum(scrub_requests.c["count"]))) or 0)


def mark_rows(db: Connection, table: Table, ids: Collection[str]) -> None:
    """Include the rows with `ids` in the next scrub, without requesting one."""
    if ids:
        insert_new_rows(db, scrub_marks, {"table_name": [table.name] * len(ids), "id": sorted(ids)})


def get_marks(db: Connection) -> tuple[list[int], dict[str, set[str]]]:
    """Return the numbers of all marks, and their ids by table name."""
    rows = db.execute(select(scrub_marks)).all()
    ids_by_table: dict[str, set[str]] = {}
    for row in rows:
        ids_by_table.setdefault(row.table_name, set()).add(row.id)
    return [row.number for row in rows], ids_by_table


def delete_marks(db: Connection, numbers: Collection[int]) -> None:
    for batch in batch_ids(numbers):
        db.execute(delete(scrub_marks).where(scrub_marks.c.number.in_(batch)))
