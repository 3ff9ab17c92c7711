"""Scrubs PostgreSQL, by rewriting only the partitions that have held the deleted rows.

A plain VACUUM frees a row's space without overwriting it. The tables that grow with the history are
hash-partitioned by id once they are large, so every version of a row is in one known partition.
"""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial

from sqlalchemy import Connection, Engine, func, select, text
from sqlalchemy.exc import OperationalError

from hubbub.store import scrubbing
from hubbub.store.scrubbing import partitions
from hubbub.times import DAY, HOUR

LOCK_TIMEOUT_MILLISECONDS = 2000  # other transactions queue behind a waiting scrub
LOCK_ATTEMPTS = 5
LOCK_NOT_AVAILABLE = "55P03"
SCRUB_LOCK_ID = 4822283
SNAPSHOT_TIMEOUT_SECONDS = 10
MAX_UNPARTITIONED_BYTES = 64 * 10**6

# By table: the table whose marks apply to it, and its number of partitions. A statement that does
# not filter by id reads every partition, and locks it and its indexes.
LARGE_TABLES = {
    "posts": ("posts", 64),
    "events": ("events", 16),
    "event_documents": ("events", 16),
    "collections": ("collections", 16),
    "collection_documents": ("collections", 16),
}
# These hold the services' working state or operators' notes, and are rewritten at every scrub.
SMALL_TABLES = (
    *("checkpoints", "positions", "oversized_messages", "dead_letters"),
    *("window_parts", "triage_actions"),
)

# Each condition for the removal of old log segments, with the statement that meets it.
_LOG_REQUIREMENTS = {
    "current_setting('wal_recycle') = 'off'": (
        "ALTER SYSTEM SET wal_recycle = off; SELECT pg_reload_conf()"
    ),
    "current_setting('wal_keep_size') = '0'": (
        "ALTER SYSTEM SET wal_keep_size = 0; SELECT pg_reload_conf()"
    ),
    # The role exists from PostgreSQL 15 on. A superuser is a member of every role.
    "coalesce(pg_has_role(to_regrole('pg_checkpoint'), 'USAGE'),"
    " current_setting('is_superuser')::boolean)": "GRANT pg_checkpoint TO {role}",
    "has_function_privilege('pg_switch_wal()', 'EXECUTE')": (
        "GRANT EXECUTE ON FUNCTION pg_switch_wal() TO {role}"
    ),
}
_OLDER_SNAPSHOTS = text(
    "SELECT count(*) FROM pg_stat_activity WHERE pid <> pg_backend_pid() AND usesysid IS NOT NULL"
    " AND greatest(age(backend_xid), CASE datname WHEN current_database() THEN age(backend_xmin)"
    " END) > age(CAST(:transaction_id AS xid))"
)


class PostgreSqlScrubber:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._swept_hour: int | None = None

    def maintain_files(self) -> None:
        with self.engine.connect() as db:
            names = partitions.find_unpartitioned_tables(db, LARGE_TABLES, MAX_UNPARTITIONED_BYTES)
        for name in names:
            _retry_lock_timeouts(name, partial(self._partition_table, name))

    def scrub_files(self) -> list[str]:
        hour = int(time.time()) // HOUR
        with self._lock_scrubbing() as db:
            numbers, ids_by_table = scrubbing.get_marks(db)
            _wait_for_older_snapshots(db)
            for name in [*SMALL_TABLES, *self._select_relations(db, ids_by_table, hour)]:
                _retry_lock_timeouts(name, partial(db.exec_driver_sql, f"VACUUM FULL {name}"))
            scrubbing.delete_marks(db, numbers)
            self._swept_hour = hour
            if statements := find_missing_log_settings(db):
                return [f"the write-ahead log, until a superuser runs: {'; '.join(statements)}"]
            db.exec_driver_sql("SELECT pg_switch_wal()")
            db.exec_driver_sql("CHECKPOINT")  # drops the segments before the current one
        return []

    def _select_relations(
        self, db: Connection, ids_by_table: dict[str, set[str]], hour: int
    ) -> Iterator[str]:
        """Yield the marked partitions, and each one daily, since expired posts have no marks."""
        turn_count = DAY // HOUR
        for name, (marked_name, _) in LARGE_TABLES.items():
            ids: Collection[str] = ids_by_table.get(marked_name, ())
            relations = partitions.find_partitions(db, name, ids)
            for index, (relation, is_marked) in enumerate(relations):
                has_turn = len(relations) == 1 or index % turn_count == hour % turn_count
                if is_marked or (has_turn and hour != self._swept_hour):
                    yield relation

    def _partition_table(self, name: str) -> None:
        with self.engine.begin() as db:
            db.exec_driver_sql(f"SET LOCAL lock_timeout = {LOCK_TIMEOUT_MILLISECONDS}")
            db.execute(select(func.pg_advisory_xact_lock(SCRUB_LOCK_ID)))
            if partitions.find_unpartitioned_tables(db, [name], 0):  # or another replica has
                partitions.partition_table(db, name, LARGE_TABLES[name][1])

    @contextmanager
    def _lock_scrubbing(self) -> Iterator[Connection]:
        """Yield an autocommit connection, to one replica at a time."""
        with self.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as db:
            try:
                db.exec_driver_sql(f"SET lock_timeout = {LOCK_TIMEOUT_MILLISECONDS}")
                db.execute(select(func.pg_advisory_lock(SCRUB_LOCK_ID)))
                yield db
            finally:
                db.invalidate()  # discards the session's timeout and lock


def find_missing_log_settings(db: Connection) -> list[str]:
    """Return the statements without which the write-ahead log keeps deleted rows."""
    query = f"SELECT quote_ident(current_user), {', '.join(_LOG_REQUIREMENTS)}"
    role, *results = db.exec_driver_sql(query).one()
    statements = zip(_LOG_REQUIREMENTS.values(), results, strict=True)
    return [statement.format(role=role) for statement, is_met in statements if not is_met]


def _wait_for_older_snapshots(db: Connection) -> None:
    """A rewrite copies every deleted row that a running transaction can still see."""
    transaction_id = db.exec_driver_sql("SELECT pg_current_xact_id()::xid::text").scalar()
    deadline = time.monotonic() + SNAPSHOT_TIMEOUT_SECONDS
    while db.scalar(_OLDER_SNAPSHOTS, {"transaction_id": transaction_id}):
        if time.monotonic() > deadline:
            raise TimeoutError("a long transaction can still see the deleted rows")
        time.sleep(0.1)


def _retry_lock_timeouts(table_name: str, operation: Callable[[], object]) -> None:
    """Retries here, since a retry of the whole scrub would rewrite every table again."""
    for _ in range(LOCK_ATTEMPTS):
        try:
            operation()
            return
        except OperationalError as error:
            if getattr(error.orig, "sqlstate", None) != LOCK_NOT_AVAILABLE:
                raise
    raise TimeoutError(f"another transaction still uses table {table_name}")
