"""Keeps PostgreSQL's ANALYZE from copying personal data to pg_statistic, which is not scrubbed."""

from alembic import op

LOCATION_COLUMNS = ("lat", "lon", "x", "y", "z")  # a median location can be that of one post
UNSAMPLED_COLUMNS = {
    "posts": ("lat", "lon", "venue", "title", "text", "tags", "url", "image"),
    "events": ("body", *LOCATION_COLUMNS),
    "collections": ("body", *LOCATION_COLUMNS),
    "checkpoints": ("state",),
    "positions": ("outbox",),
    "window_parts": ("data",),
    "dead_letters": ("value",),
    "oversized_messages": ("value",),
    "triage_actions": ("body",),
}


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":
        for table, names in UNSAMPLED_COLUMNS.items():
            changes = ", ".join(f'ALTER COLUMN "{name}" SET STATISTICS 0' for name in names)
            op.execute(f"ALTER TABLE {table} {changes}")
