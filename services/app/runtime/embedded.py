"""The runtime of `hubbub up`: the whole pipeline in one process, with one writer thread."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

from sqlalchemy import Connection, Engine, Row

from hubbub.config.area import Area
from hubbub.config.deployment import Config
from hubbub.errors import InputError
from hubbub.services.app.runtime import metrics
from hubbub.services.app.runtime.isolation import IsolatingRuntime
from hubbub.services.app.runtime.maintenance import create_maintenance_components
from hubbub.services.app.runtime.pipeline import PIPELINE, StageSpec
from hubbub.services.app.runtime.process import (
    Component,
    create_collector_component,
    create_query_component,
    run_components,
)
from hubbub.services.app.runtime.stores import (
    open_store,
    resolve_area_layouts,
    resolve_pseudonym_key,
)
from hubbub.store import dead_letters, positions
from hubbub.v1.posts_pb2 import Posts

WRITER_NAME = "up"
MAX_POSTS_PER_COMMIT = 20_000  # a soft limit: records are never split
# SQLite does not queue writers: a blocked one retries every 0.1 s, so the pause is longer.
MAX_BUSY_SECONDS, PAUSE_SECONDS = 2.0, 0.11
REPLAY_POLL_SECONDS = 2

PendingRecord = tuple[Posts, asyncio.Future[None]]


class PipelineWriter:
    """Runs the pipeline with group commit: records that arrive during one commit share the next."""

    def __init__(
        self, engine: Engine, areas: Iterable[Area], specs: Sequence[StageSpec] = PIPELINE
    ) -> None:
        self.engine = engine
        self.runtime = IsolatingRuntime(areas, specs)
        with engine.begin() as db:
            positions.create_positions(db, WRITER_NAME, "", 1)
            self.position = positions.get_position(db, WRITER_NAME, "", 0)
        self._pending: deque[PendingRecord] = deque()
        self._has_pending = asyncio.Event()
        # glibc gives each thread its own heap, so every further thread would retain freed memory.
        self._executor = ThreadPoolExecutor(1, "writer")
        self._stopped = False
        self._idle_since = self._busy_since = 0.0
        metrics.CONSUMER_LAG.labels(WRITER_NAME).set_function(lambda: len(self._pending))

    async def publish_posts(self, record: Posts) -> None:
        """Return when `record` and all messages derived from it are committed."""
        if self._stopped:
            raise ConnectionError("the writer has stopped")
        committed = asyncio.get_running_loop().create_future()
        self._pending.append((record, committed))
        self._has_pending.set()
        await committed

    async def run_commit_loop(self) -> None:
        loop = asyncio.get_running_loop()
        try:
            while await self._has_pending.wait():
                batch = self._peek_next_batch()
                await loop.run_in_executor(self._executor, self._commit_batch, batch)
                for _ in batch:
                    if not (committed := self._pending.popleft()[1]).done():
                        committed.set_result(None)
                if not self._pending:
                    self._has_pending.clear()
        finally:
            self._stopped = True
            self._executor.shutdown()  # waits for a commit in progress
            for _, committed in self._pending:
                if not committed.done():
                    committed.set_exception(ConnectionError("the writer has stopped"))

    async def run_replay_loop(self) -> None:
        """Publish the dead letters that `hubbub dead-letters replay` has queued."""

        def get_next_letter() -> Row | None:
            with self.engine.connect() as db:
                return dead_letters.get_next_replay(db)

        def delete_letter(number: int) -> None:
            with self.engine.begin() as db:
                dead_letters.delete_letters(db, [number])

        while True:
            while letter := await asyncio.to_thread(get_next_letter):
                if letter.area in self.runtime.areas:
                    await self.publish_posts(Posts.FromString(letter.value))
                await asyncio.to_thread(delete_letter, letter.number)
            await asyncio.sleep(REPLAY_POLL_SECONDS)

    def _peek_next_batch(self) -> list[Posts]:
        batch: list[Posts] = []
        remaining_posts = MAX_POSTS_PER_COMMIT
        for record, _ in self._pending:
            if remaining_posts <= 0:
                break
            batch.append(record)
            remaining_posts -= len(record.columns.id)
        return batch

    def _commit_batch(self, batch: list[Posts]) -> None:
        def process_batch(db: Connection) -> None:
            for record in batch:
                deque(self.runtime.process_message(record, db), maxlen=0)
            self.runtime.save_checkpoints(db)

        self._yield_write_lock()
        try:
            with metrics.COMMIT_SECONDS.labels(WRITER_NAME).time():
                self.runtime.commit_transaction(self.engine, self.position, process_batch)
        except positions.SupersededError:
            raise InputError("another process is writing this store; stop it first") from None
        metrics.RECORDS.labels(WRITER_NAME).inc(len(batch))
        self._idle_since = time.monotonic()

    def _yield_write_lock(self) -> None:
        """Sleep after `MAX_BUSY_SECONDS` of consecutive commits, so other writers do not starve."""
        now = time.monotonic()
        if now - self._idle_since > PAUSE_SECONDS:
            self._busy_since = now
        elif now - self._busy_since > MAX_BUSY_SECONDS:
            time.sleep(PAUSE_SECONDS)
            self._busy_since = now


async def run_embedded(config: Config, on_ready: Callable[[], None]) -> None:
    with open_store(config, allow_migration=True) as engine:
        config = resolve_area_layouts(engine, config)
        config = resolve_pseudonym_key(config, engine)
        writer = PipelineWriter(engine, config.areas.values())
        collector = create_collector_component(config, engine, writer.publish_posts)
        components = [
            collector,
            Component(writer.run_replay_loop),
            Component(writer.run_commit_loop),
            create_query_component(config, engine),
            *create_maintenance_components(config, engine),
        ]
        await run_components(config, components, on_ready)
