"""Fault isolation: a message that makes a stage raise, or kills it, becomes a dead letter."""

import logging
import time
import traceback
import zlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, get_args

from google.protobuf.message import Message
from polars.exceptions import PanicException
from sqlalchemy import Connection, Engine

from hubbub.config.area import Area
from hubbub.services.app.runtime import metrics
from hubbub.services.app.runtime.local import LocalRuntime
from hubbub.services.app.runtime.pipeline import StageSpec, get_area_and_shard
from hubbub.store import dead_letters
from hubbub.store.attempts import AttemptLog, create_attempt_log
from hubbub.store.database import RETRYABLE_ERRORS
from hubbub.store.positions import Position, SupersededError
from hubbub.v1.hosts_pb2 import DeadLetter
from hubbub.v1.posts_pb2 import Posts

log = logging.getLogger(__name__)

MAX_ATTEMPTS = 3  # of one message, after its batch has failed or with its process dying
STAGE_ERRORS = (Exception, PanicException)

DeadLetterCause = Literal["undecodable", "malformed", "unknown_area", "stage_error", "crash"]


class IsolatingRuntime(LocalRuntime):
    """Runs a batch without savepoints, and repeats it with one per stage call if it fails."""

    def __init__(self, areas: Iterable[Area], specs: Sequence[StageSpec]) -> None:
        super().__init__(areas, specs)
        self.origin: dict[str, Any] = {}  # the `DeadLetter` fields that locate the current record
        self._is_isolating = False
        self._uncommitted_letters: list[DeadLetter] = []
        self._attempt_log: AttemptLog | None = None
        self._fatal_keys: set[str] = set()  # of the calls that this transaction dead-letters
        metrics.EVENT_TIMES.runtimes.add(self)
        for spec in specs:  # Prometheus sees no increase in a counter that first appears at 1
            for cause in get_args(DeadLetterCause):
                metrics.DEAD_LETTERS.labels(spec.name, cause)

    def commit_transaction(
        self, engine: Engine, position: Position, process_batch: Callable[[Connection], None]
    ) -> None:
        """Run `process_batch` in a transaction that holds the lock of `position`.

        It may run twice. If this method raises, discard the runtime.
        """
        version = position.version
        attempt_log = self._attempt_log = self._attempt_log or create_attempt_log(engine)
        for self._is_isolating in (False, True):
            position.version = version
            self._uncommitted_letters.clear()
            try:
                with engine.begin() as db:
                    position.acquire_lock(db)
                    process_batch(db)
                break
            except STAGE_ERRORS as error:
                if self._is_isolating or not is_caused_by_message(error):
                    raise
                self.discard_unsaved_stages()
        while self._fatal_keys:
            attempt_log.set_count(self._fatal_keys.pop(), 0)
        for letter in self._uncommitted_letters:
            metrics.DEAD_LETTERS.labels(letter.step, letter.cause).inc()
            fields = ("step", "area", "topic", "partition", "offset", "cause", "reason")
            log.warning("dead letter", extra={name: getattr(letter, name) for name in fields})

    def add_dead_letter(self, db: Connection, spec: StageSpec, **fields: Any) -> None:
        letter = DeadLetter(step=spec.name, topic=spec.input_topic, **self.origin, **fields)
        dead_letters.insert_letter(db, letter, int(time.time()))
        self._uncommitted_letters.append(letter)

    def run_stage(self, spec: StageSpec, message: Message, db: Connection) -> Iterable[Message]:
        """Dead-letter `message` if `MAX_ATTEMPTS` processes have died while processing it."""
        stage = self.get_or_restore_stage(spec, message, db)
        key, attempt_log = self._build_call_key(spec, message, stage.event_time), self._attempt_log
        if attempt_log is None or (crash_count := attempt_log.get_count(key)) is None:
            return self._call_stage(spec, message, db)
        if crash_count >= MAX_ATTEMPTS:
            self._fatal_keys.add(key)
            reason = f"the process died in {crash_count} attempts"
            fields = {"area": get_area_and_shard(message)[0], "value": message.SerializeToString()}
            self.add_dead_letter(db, spec, cause="crash", reason=reason, **fields)
            return ()
        attempt_log.set_count(key, crash_count + 1)
        try:
            return list(self._call_stage(spec, message, db))
        finally:
            attempt_log.set_count(key, crash_count)

    def _build_call_key(self, spec: StageSpec, message: Any, event_time: int) -> str:
        """Return a key that is the same after a restart, also if a client sends posts again."""
        position: object = self.origin
        if not position and isinstance(message, Posts) and message.columns.id:
            position = zlib.crc32(message.columns.SerializeToString())
        elif not position:
            position = event_time, getattr(getattr(message, "counts", message), "end_time", 0)
        return repr((spec.name, *get_area_and_shard(message), position))

    def _call_stage(self, spec: StageSpec, message: Message, db: Connection) -> Iterable[Message]:
        if not self._is_isolating:
            return super().run_stage(spec, message, db)
        value = message.SerializeToString()
        for _ in range(MAX_ATTEMPTS):
            # Outside `try`: a stage that cannot be created or restored is no fault of the message.
            stage = self.get_or_restore_stage(spec, message, db)
            try:
                with db.begin_nested():
                    outputs = list(stage.process_message(type(message).FromString(value), db))
                    self.save_checkpoints(db)
                return outputs
            except STAGE_ERRORS as error:
                if not is_caused_by_message(error):
                    raise
                last_error = error
                self.discard_unsaved_stages()
        # The error's own message is omitted, because it may quote a post.
        frames = traceback.extract_tb(last_error.__traceback__)
        error_name, frame = type(last_error).__name__, frames[-1]
        log.error("stage raised %s", error_name, extra={"traceback": "".join(frames.format())})
        reason = f"{error_name} at {Path(frame.filename).name}:{frame.lineno}"
        area, _ = get_area_and_shard(message)
        self.add_dead_letter(db, spec, area=area, cause="stage_error", reason=reason, value=value)
        return ()


def is_caused_by_message(error: BaseException) -> bool:
    """Return False for a failure of the store or the host, which every message would meet."""
    if not isinstance(error, (SupersededError, OSError, *RETRYABLE_ERRORS)):
        return True
    # Both drivers report a statement that exceeds a limit as an `OperationalError`.
    driver_error = getattr(error, "orig", None)
    is_postgresql_limit = (getattr(driver_error, "sqlstate", None) or "").startswith("54")
    return is_postgresql_limit or getattr(driver_error, "sqlite_errorname", "") == "SQLITE_ERROR"
