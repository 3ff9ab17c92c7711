"""Runs one stage on the partitions assigned to this replica."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, suppress
from itertools import chain
from typing import TypeVar

from aiokafka.errors import KafkaError
from sqlalchemy import Engine

from hubbub.config.deployment import Config
from hubbub.services.app.runtime import metrics
from hubbub.services.app.runtime.kafka.partition import COMMIT_AFTER_SECONDS, PartitionProcessor
from hubbub.services.app.runtime.kafka.reader import MAX_BATCH_RECORDS, TopicReader
from hubbub.services.app.runtime.kafka.records import Record
from hubbub.services.app.runtime.kafka.sender import RecordSender, SendError
from hubbub.services.app.runtime.pipeline import StageSpec
from hubbub.store.database import RETRYABLE_ERRORS
from hubbub.store.positions import Position, SupersededError
from hubbub.v1.hosts_pb2 import Outgoing

log = logging.getLogger(__name__)

Result = TypeVar("Result")

LAG_CHECK_SECONDS = RETRY_SECONDS = 1.0
DRAIN_TIMEOUT_SECONDS = 20
# A commit has a fixed cost of several milliseconds, so records that arrive together share one.
LINGER_SECONDS = 0.003  # after the first record, for the other shards of its tick
MIN_BATCH_INTERVAL_SECONDS = 0.15
MIN_BATCH_INTERVAL_BY_SERVICE = {"clusterer": 1.0}  # it emits only every 30 minutes of event time


class StageWorker:
    """Consumes from the offset in the store; the consumer group's offset is only a hint.

    Faust may redeliver or skip records around a rebalance. Records before the stored offset are
    dropped, and skipped records are fetched directly.
    """

    def __init__(
        self,
        config: Config,
        spec: StageSpec,
        engine: Engine,
        sender: RecordSender,
        reader: TopicReader,
    ) -> None:
        self.config, self.spec, self.engine = config, spec, engine
        self.sender, self.reader = sender, reader
        self.input_queue: asyncio.Queue[tuple[int, Record]] = asyncio.Queue(MAX_BATCH_RECORDS)
        self.assigned_partitions: Set[int] = frozenset()
        self.is_healthy = True
        self._processors: dict[int, PartitionProcessor] = {}
        self._positions: dict[int, Position] = {}  # for the lag metric during a store outage
        self._end_offsets: dict[int, int] = {}
        self._unsent_outboxes: dict[int, Sequence[Outgoing]] = {}  # by partition
        self._batch_interval_seconds = MIN_BATCH_INTERVAL_BY_SERVICE.get(
            spec.service, MIN_BATCH_INTERVAL_SECONDS
        )
        self._last_lag_check = self._last_batch_time = 0.0  # monotonic
        # glibc gives each thread its own heap, so every further thread would retain freed memory.
        self._executor = ThreadPoolExecutor(1, spec.name)
        self._stopping = False
        metrics.CONSUMER_LAG.labels(spec.name).set_function(self._get_lag)
        # Initialize to 0: Prometheus sees no increase in a counter that first appears at 1.
        metrics.LOST_RECORDS.labels(spec.name)

    async def run_until_cancelled(self) -> None:
        task = asyncio.create_task(self._run_loop())
        try:
            await asyncio.shield(task)
        except asyncio.CancelledError:
            self._stopping = True
            with suppress(TimeoutError):
                await asyncio.wait_for(task, DRAIN_TIMEOUT_SECONDS)
            raise

    async def _run_loop(self) -> None:
        while not self._stopping:
            try:
                await self._run_iteration()
                self.is_healthy = True
            except SendError:
                raise
            except (SupersededError, KafkaError, *RETRYABLE_ERRORS) as error:
                reason = f"{type(error).__name__}: {getattr(error, 'orig', error)}"
                log.warning("resuming from the last commit", extra={"reason": reason})
                self.is_healthy = isinstance(error, SupersededError)
                self._processors.clear()
                self._unsent_outboxes.clear()  # the next claim sends them
                await asyncio.sleep(RETRY_SECONDS)
                with suppress(KafkaError):
                    await self._check_lag(())

    async def _run_iteration(self) -> None:
        batches = await self._dequeue_batches()
        self._processors = {
            partition_id: p
            for partition_id, p in self._processors.items()
            if partition_id in self.assigned_partitions
        }
        for partition_id in self.assigned_partitions - self._processors.keys():
            await self._claim_partition(partition_id)
        for partition_id, batch in batches.items():
            await self._process_batch(partition_id, batch, self._fetch_gap)
        await self._send_outboxes()
        if time.monotonic() > self._last_lag_check + LAG_CHECK_SECONDS:
            await self._clear_idle_outboxes(batches.keys())
            await self._check_lag(batches.keys())
            await self._send_outboxes()

    async def _send_outboxes(self) -> None:
        """Send the outputs of several partitions at once, so that they arrive as one batch."""
        if outboxes := self._unsent_outboxes:
            self._unsent_outboxes = {}
            await self.sender.send_records(chain.from_iterable(outboxes.values()))

    async def _clear_idle_outboxes(self, active_partitions: Collection[int]) -> None:
        """Delete outputs that have been sent, since they may quote a post that is later deleted."""
        for partition_id, processor in self._processors.items():
            if processor.position.outbox and partition_id not in active_partitions:
                await self._run_in_thread(processor.skip_to_offset, processor.position.next_offset)

    async def _dequeue_batches(self) -> dict[int, list[Record]]:
        batches = defaultdict(list)
        with suppress(TimeoutError):
            async with asyncio.timeout(LAG_CHECK_SECONDS / 4):
                partition_id, record = await self.input_queue.get()
            batches[partition_id].append(record)
            if self.input_queue.qsize() < MAX_BATCH_RECORDS // 2:
                due_time = self._last_batch_time + self._batch_interval_seconds
                await asyncio.sleep(max(LINGER_SECONDS, due_time - time.monotonic()))
            self._last_batch_time = time.monotonic()
        while not self.input_queue.empty():
            partition_id, record = self.input_queue.get_nowait()
            batches[partition_id].append(record)
        return batches

    async def _claim_partition(self, partition_id: int) -> None:
        """Load a partition and resend its outbox: the previous owner may not have sent it."""
        processor = await self._run_in_thread(
            PartitionProcessor, self.engine, self.spec, self.config, self.reader.topic, partition_id
        )
        await self.sender.send_records(processor.outbox_records)
        end_offsets = await self.reader.get_end_offsets([partition_id])
        if processor.position.next_offset > end_offsets[partition_id]:
            log.error(
                "stored offset exceeds end offset; rewinding", extra={"partition": partition_id}
            )
            await self._run_in_thread(processor.skip_to_offset, 0)
        self._processors[partition_id] = processor
        self._positions[partition_id] = processor.position

    async def _process_batch(
        self, partition_id: int, batch: Sequence[Record], handle_gap: Callable
    ) -> None:
        """Commit `batch`. `handle_gap` advances the stored offset to a record that is beyond it."""
        while self._owns_partition(partition_id):
            processor = self._processors[partition_id]
            next_offset = processor.position.next_offset
            batch = [record for record in batch if record.offset >= next_offset]
            if not batch:
                return
            is_overdue = time.monotonic() > self._last_batch_time + COMMIT_AFTER_SECONDS
            if is_overdue or partition_id in self._unsent_outboxes:  # a commit overwrites it
                await self._send_outboxes()
            if batch[0].offset > next_offset:
                await handle_gap(partition_id, batch[0].offset)
                continue
            await self._run_in_thread(processor.commit_batch, _get_contiguous_prefix(batch))
            self._unsent_outboxes[partition_id] = processor.outbox_records

    async def _fetch_gap(self, partition_id: int, end: int) -> None:
        start = self._processors[partition_id].position.next_offset
        async with aclosing(self.reader.read_range(partition_id, start, end)) as fetched:
            async for batch in fetched:
                await self._process_batch(partition_id, batch, self._skip_expired)
                if not self._owns_partition(partition_id):
                    return
        await self._skip_expired(partition_id, end)

    async def _skip_expired(self, partition_id: int, end: int) -> None:
        processor = self._processors[partition_id]
        if (lost_count := end - processor.position.next_offset) > 0:
            await self._send_outboxes()
            await self._run_in_thread(processor.skip_to_offset, end)
            log.error(
                "records expired unread", extra={"partition": partition_id, "records": lost_count}
            )
            metrics.LOST_RECORDS.labels(self.spec.name).inc(lost_count)

    async def _check_lag(self, active_partitions: Collection[int]) -> None:
        """Fetch records undelivered since the last check, then refresh the end offsets."""
        for partition_id, end in self._end_offsets.items():
            if self._owns_partition(partition_id) and partition_id not in active_partitions:
                next_offset = self._processors[partition_id].position.next_offset
                if next_offset < end:
                    await self._fetch_gap(partition_id, min(end, next_offset + MAX_BATCH_RECORDS))
        self._end_offsets = await self.reader.get_end_offsets(self.assigned_partitions)
        self._last_lag_check = time.monotonic()

    async def _run_in_thread(self, function: Callable[..., Result], *arguments: object) -> Result:
        return await asyncio.wrap_future(self._executor.submit(function, *arguments))

    def _owns_partition(self, partition_id: int) -> bool:
        return (
            partition_id in self._processors
            and partition_id in self.assigned_partitions
            and not self._stopping
        )

    def _get_lag(self) -> int:
        owned_positions = (
            p
            for partition_id, p in self._positions.items()
            if partition_id in self.assigned_partitions
        )
        return sum(
            max(0, self._end_offsets.get(p.partition, 0) - p.next_offset) for p in owned_positions
        )


def _get_contiguous_prefix(batch: Sequence[Record]) -> Sequence[Record]:
    """Return the longest prefix of `batch` with consecutive offsets."""
    gaps = (index for index, record in enumerate(batch) if record.offset != batch[0].offset + index)
    return batch[: next(gaps, None)]
