"""Reads one live source into its areas, and retries its failures with backoff."""

import asyncio
import logging
import threading
import traceback
from asyncio import sleep as sleep_backoff
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from concurrent.futures import Future
from contextlib import aclosing
from queue import SimpleQueue

import polars as pl

from hubbub.services.collector import fields, metrics
from hubbub.services.collector.batch import Batch, Source, SourceError
from hubbub.services.collector.ingestor import AreaIngestor
from hubbub.tables import Layout, flattening, json_records
from hubbub.times import MINUTE

log = logging.getLogger(__name__)

MAX_BACKOFF_SECONDS = 16 * MINUTE
MAX_BACKOFF_EXPONENT = 6
BACKOFF_RESET_SECONDS = MINUTE  # uptime after which the failure count resets


async def run_source(ingestors: Sequence[AreaIngestor], name: str, source: Source) -> None:
    """Ingest `source` until it is exhausted. Only publish errors propagate."""
    trackers = [ingestor.sources.trackers[name] for ingestor in ingestors]
    layout, failure_count = fields.build_layout(trackers[0].settings.columns), 0
    for tracker in trackers:
        tracker.progress.ended = False

    async def ingest_batch(batch: Batch) -> None:
        tables = await asyncio.to_thread(build_tables, batch, layout)
        for ingestor, tracker in zip(ingestors, trackers, strict=True):
            await ingestor.ingest_batch(tracker, tables, batch)

    while True:
        attempt_time = ingestors[0].publisher.now()
        # The last area's cursor is saved last, so resuming from it loses no area's posts.
        cursors = (tracker.progress.cursor for tracker in reversed(trackers))
        async with aclosing(read_batches(source, next(filter(None, cursors), None))) as batches:
            async for batch in batches:
                if isinstance(batch, SourceError):
                    break
                await ingest_batch(batch)
            else:
                await ingest_batch(Batch(ended=True))
                return
        if trackers[0].progress.last_batch_time - attempt_time > BACKOFF_RESET_SECONDS:
            failure_count = 0
        backoff = min(batch.initial_delay * 2**failure_count, MAX_BACKOFF_SECONDS)
        delay = max(backoff, batch.min_delay)
        failure_count = min(failure_count + 1, MAX_BACKOFF_EXPONENT)
        for ingestor in ingestors:
            metrics.SOURCE_FAILURES.labels(ingestor.area.name, name).inc()
        log.warning("source failed", extra={"source": name, "cause": str(batch), "wait": delay})
        await sleep_backoff(delay)


def build_tables(batch: Batch, layout: Layout) -> list[pl.DataFrame]:
    records = (
        record for post in batch.posts for record in json_records.extract_records(post, layout)
    )
    return list(flattening.build_frames(records))


async def read_batches(source: Source, cursor: str | None) -> AsyncGenerator[Batch | SourceError]:
    """Yield batches from `source`, then any failure as a value, distinct from consumer errors."""
    try:
        batches = source.read(cursor)
        if isinstance(batches, AsyncIterator):
            async with aclosing(batches):  # type: ignore[type-var]
                async for batch in batches:
                    yield _validate_batch(batch)
        elif isinstance(batches, Iterator):
            async with aclosing(_iterate_in_thread(batches)) as threaded_batches:
                async for batch in threaded_batches:
                    yield batch
        else:
            raise SourceError(f"read() must return an iterator, got {type(batches).__name__}")
    except SourceError as error:
        yield error
    except Exception as error:  # its message may contain a URL with credentials
        frame = traceback.extract_tb(error.__traceback__)[-1]
        yield SourceError(f"{type(error).__name__} at {frame.filename}:{frame.lineno}")


async def _iterate_in_thread(batches: Iterator[Batch]) -> AsyncGenerator[Batch]:
    """Iterate `batches` in a daemon thread, so a blocked source delays no other source or exit."""
    requests: SimpleQueue[Future[Batch | None] | None] = SimpleQueue()

    def serve_requests() -> None:
        while (future := requests.get()) and future.set_running_or_notify_cancel():
            try:
                future.set_result(next(map(_validate_batch, batches), None))
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=serve_requests, daemon=True).start()
    try:
        while True:
            future: Future[Batch | None] = Future()
            requests.put(future)
            if (batch := await asyncio.wrap_future(future)) is None:
                return
            yield batch
    finally:
        requests.put(None)


def _validate_batch(batch: object) -> Batch:
    if not isinstance(batch, Batch):
        raise SourceError(f"read() must yield Batch objects, not {type(batch).__name__}")
    return batch
