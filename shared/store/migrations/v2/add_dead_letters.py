"""Adds tables for dead letters and oversized messages, and moves dead letters out of outboxes."""

import time

import sqlalchemy as sa
from alembic import op

from hubbub.v1.hosts_pb2 import DeadLetter, Outbox


def upgrade() -> None:
    op.create_table(
        "oversized_messages",
        sa.Column("topic", sa.Text, primary_key=True),
        sa.Column("area", sa.Text, primary_key=True),
        sa.Column("shard", sa.Integer, primary_key=True),
        sa.Column("sequence", sa.BigInteger, primary_key=True),
        sa.Column("value", sa.LargeBinary, nullable=False),
    )
    dead_letters = op.create_table(
        "dead_letters",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("create_time", sa.BigInteger, nullable=False),
        sa.Column("area", sa.Text, nullable=False),
        sa.Column("replay_requested", sa.Boolean, nullable=False),
        sa.Column("stage", sa.Text, nullable=False),
        sa.Column("topic", sa.Text, nullable=False),
        sa.Column("partition", sa.Integer, nullable=False),
        sa.Column("offset", sa.BigInteger, nullable=False),
        sa.Column("cause", sa.Text, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("sequence", sa.BigInteger, nullable=False),
        sa.Column("value", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "attempts",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("count", sa.Integer, nullable=False),
        sa.Column("update_time", sa.BigInteger, nullable=False),
    )
    _move_outbox_letters(dead_letters)


def _move_outbox_letters(dead_letters: sa.Table) -> None:
    db = op.get_bind()
    positions = sa.Table("positions", sa.MetaData(), autoload_with=db)
    fields = ("topic", "partition", "offset", "cause", "reason", "sequence", "value")
    defaults = {"create_time": int(time.time()), "area": "", "replay_requested": False}
    for position in db.execute(sa.select(positions)).all():
        records = Outbox.FromString(position.outbox or b"").records
        letters = [DeadLetter.FromString(r.value) for r in records if r.topic == "dead-letters"]
        if not letters:
            continue
        rows = [
            defaults | {"stage": letter.step} | {name: getattr(letter, name) for name in fields}
            for letter in letters
        ]
        db.execute(sa.insert(dead_letters), rows)
        outbox = Outbox(records=[r for r in records if r.topic != "dead-letters"])
        key = {name: getattr(position, name) for name in ("step", "topic", "partition")}
        db.execute(sa.update(positions).filter_by(**key).values(outbox=outbox.SerializeToString()))
