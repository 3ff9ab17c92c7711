"""Stage checkpoints. Each row is written by the runtime of its stage."""

from collections.abc import Collection

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Integer,
    LargeBinary,
    Table,
    Text,
    bindparam,
    delete,
    select,
    update,
)

from hubbub.store.database import metadata

checkpoints = Table(
    "checkpoints",
    metadata,
    Column("service", Text, primary_key=True),
    Column("area", Text, primary_key=True),
    Column("shard", Integer, primary_key=True),
    Column("event_time", BigInteger, nullable=False),
    Column("state", LargeBinary, nullable=False),
)

_EVENT_TIME = select(checkpoints.c.event_time).filter_by(
    service=bindparam("service"), area=bindparam("area")
)


def get_event_time(db: Connection, service: str, area: str) -> int:
    """Return the checkpointed event time of an unsharded `service`, or 0 if there is none."""
    return db.scalar(_EVENT_TIME, {"service": service, "area": area}) or 0


def get_event_times(db: Connection, service: str) -> dict[str, int]:
    """Return the checkpointed event time of an unsharded `service` in each area that has one."""
    query = select(checkpoints.c.area, checkpoints.c.event_time).filter_by(service=service)
    return {row.area: row.event_time for row in db.execute(query)}


def get_state(db: Connection, service: str, area: str) -> bytes:
    return db.scalar(select(checkpoints.c.state).filter_by(service=service, area=area)) or b""


def replace_state(db: Connection, service: str, area: str, old: bytes, new: bytes) -> None:
    """Replace the state `old`, unless its stage has saved another one meanwhile."""
    statement = update(checkpoints).filter_by(service=service, area=area, state=old)
    db.execute(statement.values(state=new))


def has_checkpoints(db: Connection, area: str) -> bool:
    return db.scalar(select(checkpoints.c.service).filter_by(area=area).limit(1)) is not None


def delete_checkpoints(db: Connection, area: str, services: Collection[str]) -> None:
    db.execute(delete(checkpoints).filter_by(area=area).where(checkpoints.c.service.in_(services)))
