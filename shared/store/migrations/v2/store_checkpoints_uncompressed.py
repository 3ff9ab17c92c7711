"""Turns off PostgreSQL's compression of the values that every commit rewrites."""

from alembic import op


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":
        op.execute("ALTER TABLE checkpoints ALTER state SET STORAGE EXTERNAL")
        op.execute("ALTER TABLE positions ALTER outbox SET STORAGE EXTERNAL")
