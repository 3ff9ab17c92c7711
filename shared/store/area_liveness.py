"""When each area last closed a tick with data. Written by the query service."""

from typing import NamedTuple

from sqlalchemy import BigInteger, Boolean, Column, Connection, Table, Text, select, update

from hubbub.store.database import insert_new_rows, metadata

area_liveness = Table(
    "area_liveness",
    metadata,
    Column("area", Text, primary_key=True),
    Column("tick", BigInteger, nullable=False),
    Column("live_time", BigInteger, nullable=False),
    Column("is_silent", Boolean, nullable=False),
)


class Liveness(NamedTuple):
    tick: int  # the last closed tick that was not in outage
    live_time: int  # the wall-clock time at which that tick was first seen
    is_silent: bool  # whether subscribers have been told of an outage since


def get_liveness_by_area(db: Connection) -> dict[str, Liveness]:
    rows = db.execute(select(area_liveness.c.area, *area_liveness.c[Liveness._fields]))
    return {area: Liveness(*fields) for area, *fields in rows}


def insert_liveness(db: Connection, area: str, liveness: Liveness) -> None:
    row = {"area": area, **liveness._asdict()}
    insert_new_rows(db, area_liveness, {name: [value] for name, value in row.items()})


def replace_liveness(db: Connection, area: str, expected: Liveness, new: Liveness) -> bool:
    """Compare and swap. Return False if another replica has already replaced `expected`."""
    statement = update(area_liveness).filter_by(area=area, **expected._asdict())
    return bool(db.execute(statement.values(new._asdict())).rowcount)
