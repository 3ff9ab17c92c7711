"""Counts the stage calls that began and never returned, because their process died.

A count must survive the rollback of the call's transaction, so it is written outside it.
"""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from sqlalchemy import BigInteger, Column, Engine, Integer, Table, Text, delete, select

from hubbub.store.database import metadata, upsert_rows

# A restarted service repeats the fatal record within its first batch, which is shorter than this.
RECORDED_CALL_COUNT = 200
MAX_FILE_ENTRIES = 100

attempts = Table(
    "attempts",
    metadata,
    Column("key", Text, primary_key=True),
    Column("count", Integer, nullable=False),
    Column("update_time", BigInteger, nullable=False),  # wall-clock epoch seconds
)


class AttemptLog(Protocol):
    def get_count(self, key: str) -> int | None:
        """Return the count of the call that is about to begin, or None not to record that call."""

    def set_count(self, key: str, count: int) -> None: ...


def create_attempt_log(engine: Engine) -> AttemptLog:
    if engine.dialect.name == "sqlite":  # the open transaction blocks a second connection's write
        return FileAttemptLog(Path(f"{engine.url.database}-attempts"))
    return TableAttemptLog(engine)


class FileAttemptLog:
    """Needs no fsync, since the page cache outlives the process."""

    def __init__(self, path: Path) -> None:
        path.touch(0o600)
        content = path.read_bytes()
        self.path, self._size, self._counts = path, len(content), dict[str, int]()
        with suppress(ValueError):  # empty, or torn by a power failure
            self._counts = dict([*json.loads(content).items()][-MAX_FILE_ENTRIES:])

    def get_count(self, key: str) -> int:
        return self._counts.get(key, 0)

    def set_count(self, key: str, count: int) -> None:
        self._counts[key] = count
        if not count:
            del self._counts[key]
        with self.path.open("rb+", buffering=0) as file:  # one write: it cannot be interrupted
            self._size = file.write(json.dumps(self._counts).encode().ljust(self._size))


class TableAttemptLog:
    """Records only the first calls, since each costs two commits."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self._call_count = engine, 0

    def get_count(self, key: str) -> int | None:
        self._call_count += 1
        if self._call_count > RECORDED_CALL_COUNT:
            return None
        with self.engine.connect() as db:
            return db.scalar(select(attempts.c["count"]).filter_by(key=key)) or 0

    def set_count(self, key: str, count: int) -> None:
        with self.engine.begin() as db:
            db.exec_driver_sql("SET LOCAL synchronous_commit = off")
            if count:
                row = {"key": key, "count": count, "update_time": int(time.time())}
                upsert_rows(db, attempts, [row])
            else:
                db.execute(delete(attempts).filter_by(key=key))
