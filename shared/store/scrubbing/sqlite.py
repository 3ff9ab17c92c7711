"""Scrubs SQLite, at a cost that follows the pages written since the last scrub.

`secure_delete` zeroes a deleted row, but rebalancing a B-tree leaves copies of rows in the
unallocated region of its pages (https://sqlite.org/fileformat.html#b_tree_pages). SQLite never
reads that region, so zeroing it in the file changes no content, even if interrupted. Every written
page passes through the write-ahead log, whose frames therefore name the pages to clear.
"""

import os
import sqlite3
import struct
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

from sqlalchemy import Engine, event

from hubbub.store import collections, events, scrubbing
from hubbub.store.search_index import purge_deleted_tokens

CHECKPOINT_LOG_BYTES = 16 * 2**20
SWEEP_PAGES_PER_LOCK = 10_000
WRITE_LOCK_TIMEOUT_SECONDS = 60
READER_TIMEOUT_SECONDS = 0.5  # writers are blocked meanwhile
CHECKPOINT_ATTEMPTS = 8
PAUSE_SECONDS = 0.11  # between two locks; a blocked writer retries every 0.1 s

LOG_HEADER_BYTES, FRAME_HEADER_BYTES, FILE_HEADER_BYTES = 32, 24, 100
LOG_SALT = slice(16, 24)
FRAME_HEADER = struct.Struct(">I4x8s")  # page number, salt
PAGE_HEADER = struct.Struct(">B2xHH")  # page type, cell count, start of the cell content
PAGE_HEADER_BYTES = {2: 12, 5: 12, 10: 8, 13: 8}  # by B-tree page type
# Other pages start with a page number, whose first byte is no page type below this count.
MAX_PAGE_COUNT = 2**25


class SqliteScrubber:
    """Takes over the checkpoints of `engine`, since it must read each frame before its reuse."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self.path = engine, Path(engine.url.database or "").resolve()
        self.log_path = Path(f"{self.path}-wal")
        event.listen(engine, "connect", lambda db, _: db.execute("PRAGMA wal_autocheckpoint=0"))
        engine.dispose()
        self._page_size = self._get_pragma("page_size")
        self._logged_pages: set[int] = set()
        self._log_salt = b""  # while the log has frames that only this class may checkpoint
        self._start_sweep()

    def maintain_files(self) -> None:
        self._check_log_salt()
        is_log_full = self.log_path.exists() and self.log_path.stat().st_size > CHECKPOINT_LOG_BYTES
        if is_log_full or self._unswept_pages:
            self._run_checkpoint()

    def scrub_files(self) -> list[str]:
        with self.engine.begin() as db:
            numbers, ids_by_table = scrubbing.get_marks(db)
            for listing in (events.listing, collections.listing):
                if listing.table.name in ids_by_table:
                    purge_deleted_tokens(db, listing.search_index.documents.name)
            scrubbing.delete_marks(db, numbers)
        failure_count = 0
        while not self._run_checkpoint() or self._unswept_pages:
            failure_count += not self._unswept_pages
            if failure_count == CHECKPOINT_ATTEMPTS:
                raise TimeoutError("another transaction still uses the write-ahead log")
            time.sleep(PAUSE_SECONDS)
        if not self._has_identifiable_pages():
            return [f"free space in a file with auto_vacuum or over {MAX_PAGE_COUNT} pages"]
        return []

    def _start_sweep(self) -> None:
        """Clear every page, because checkpoints have run that this class has not observed."""
        self._unswept_pages = range(1, self._get_pragma("page_count") + 1)

    def _check_log_salt(self) -> bytes:
        """Return the salt of the log's current frames. It changes whenever the log restarts."""
        salt = b""
        if self.log_path.exists():
            with self.log_path.open("rb") as log:
                salt = log.read(LOG_HEADER_BYTES)[LOG_SALT]
        if self._log_salt not in (b"", salt):
            self._start_sweep()
        self._log_salt = salt
        return salt

    def _run_checkpoint(self) -> bool:
        """Copy the log to the file, and clear its pages. Return whether the log was truncated."""
        with self._connect() as writer, self._connect() as reader:
            writer.execute("BEGIN IMMEDIATE")
            self._read_logged_pages()
            _copy_log(reader)
            # No checkpoint can now write to the file: the log has no uncopied frame, and is locked.
            self._clear_pages({*self._logged_pages, *self._unswept_pages[:SWEEP_PAGES_PER_LOCK]})
            self._logged_pages, self._log_salt = set(), b""
            self._unswept_pages = self._unswept_pages[SWEEP_PAGES_PER_LOCK:]
            # This snapshot makes the truncation fail, rather than copy a newer commit's frames.
            reader.execute("BEGIN")
            reader.execute("SELECT count(*) FROM sqlite_master").fetchall()
            writer.execute(f"PRAGMA busy_timeout = {READER_TIMEOUT_SECONDS * 1000:.0f}")
            writer.execute("ROLLBACK")
            # A truncation also invalidates the uncleared pages in other connections' caches.
            return not writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]

    def _read_logged_pages(self) -> None:
        if not (salt := self._check_log_salt()):
            return
        with self.log_path.open("rb") as log:
            end = self.log_path.stat().st_size - FRAME_HEADER.size
            for offset in range(LOG_HEADER_BYTES, end, FRAME_HEADER_BYTES + self._page_size):
                header = os.pread(log.fileno(), FRAME_HEADER.size, offset)
                page_number, frame_salt = FRAME_HEADER.unpack(header)
                if frame_salt != salt:
                    break
                self._logged_pages.add(page_number)

    def _clear_pages(self, page_numbers: set[int]) -> None:
        if not self._has_identifiable_pages():
            return
        descriptor = _open_database_file(self.path, self.path.stat().st_ino)
        for page_number in sorted(page_numbers):
            offset = (page_number - 1) * self._page_size
            page = os.pread(descriptor, self._page_size, offset)
            start, end = _find_unallocated_region(page, FILE_HEADER_BYTES * (page_number == 1))
            if page[start:end] != (zeros := bytes(end - start)):
                os.pwrite(descriptor, zeros, offset + start)
        os.fsync(descriptor)

    def _has_identifiable_pages(self) -> bool:
        """The pointer map pages of `auto_vacuum` can start with the byte of a B-tree page type."""
        page_count = self.path.stat().st_size // self._page_size
        return page_count < MAX_PAGE_COUNT and not self._get_pragma("auto_vacuum")

    def _get_pragma(self, name: str) -> int:
        with self._connect() as connection:
            return connection.execute(f"PRAGMA {name}").fetchone()[0]

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        """Bypasses the pool, whose connections may all be waiting for the write lock."""
        try:
            with closing(
                sqlite3.connect(self.path, WRITE_LOCK_TIMEOUT_SECONDS, isolation_level=None)
            ) as connection:
                yield connection
        except sqlite3.OperationalError as error:  # a lock timeout, or a full disk
            raise OSError(str(error)) from error


def _copy_log(connection: sqlite3.Connection) -> None:
    """Copy every frame to the database file, which requires earlier snapshots to end."""
    deadline = time.monotonic() + READER_TIMEOUT_SECONDS
    while True:
        is_expired = time.monotonic() > deadline
        result = connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
        is_busy, frame_count, copied_count = result
        if not is_busy and copied_count == frame_count:
            return
        if is_expired:
            raise TimeoutError("another transaction still uses the write-ahead log")
        time.sleep(READER_TIMEOUT_SECONDS / 50)


def _find_unallocated_region(page: bytes, header_offset: int) -> tuple[int, int]:
    """Return the range between the cell pointers and the cells; empty unless a B-tree page."""
    if not page:  # logged by a transaction that was rolled back
        return 0, 0
    page_type, cell_count, content_start = PAGE_HEADER.unpack_from(page, header_offset)
    if page_type not in PAGE_HEADER_BYTES:
        return 0, 0
    start = header_offset + PAGE_HEADER_BYTES[page_type] + 2 * cell_count
    end = content_start or 65536
    return (start, end) if start <= end <= len(page) else (0, 0)


@cache
def _open_database_file(path: Path, inode: int) -> int:
    """Never closed: closing any descriptor of a file releases all of SQLite's POSIX locks on it."""
    return os.open(path, os.O_RDWR)
