"""`StageWorker` on a real broker, with deliveries duplicated and skipped as by Faust."""

import asyncio
import os
import secrets
from contextlib import asynccontextmanager

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, RecordsToDelete
from prometheus_client import REGISTRY

from hubbub.config.deployment import Config
from hubbub.errors import InputError
from hubbub.kafka.connection import open_kafka_client
from hubbub.services.app.runtime.kafka import partition as partition_module
from hubbub.services.app.runtime.kafka import progress
from hubbub.services.app.runtime.kafka.partition import PartitionProcessor
from hubbub.services.app.runtime.kafka.reader import open_reader
from hubbub.services.app.runtime.kafka.sender import open_sender
from hubbub.services.app.runtime.kafka.worker import StageWorker
from hubbub.store import positions
from hubbub.v1.events_pb2 import Events
from hubbub.v1.hosts_pb2 import Outgoing
from tests.services.app.runtime.sum_stage import SPEC, make_record
from tests.services.collector.harness import wait_until

pytestmark = pytest.mark.parametrize("store_engine", ["postgresql"], indirect=True)

INPUT_RECORDS = [make_record(offset, offset + 1, 10**offset) for offset in range(5)]
EXPECTED_SUMS = [1, 11, 111, 1111, 11111]


def make_config(kafka, **overrides):
    defaults = {"servers": kafka.address, "prefix": f"test-{secrets.token_hex(4)}", "partitions": 1}
    return Config.model_validate({"kafka": defaults | overrides})


@pytest.fixture
async def seeded_config(kafka_server, store_engine):
    config = make_config(kafka_server)
    await progress.set_up_topics(config.kafka, store_engine)
    async with open_sender(config.kafka) as sender:
        await sender.send_records(
            Outgoing(topic="candidates", sequence=r.sequence_number, value=r.value)
            for r in INPUT_RECORDS
        )
    return config


@asynccontextmanager
async def start_worker(config, engine, delivered=()):
    async with (
        open_sender(config.kafka) as sender,
        open_reader(config.kafka, SPEC.input_topic) as reader,
    ):
        worker = StageWorker(config, SPEC, engine, sender, reader)
        worker.assigned_partitions = {0}
        for offset in delivered:
            worker.input_queue.put_nowait((0, INPUT_RECORDS[offset]))
        task = asyncio.create_task(worker.run_until_cancelled())
        yield
        task.cancel()
        await asyncio.wait([task])


async def read_records(config, topic, count):
    async with asyncio.timeout(60), open_reader(config.kafka, topic) as reader:
        return [record async for batch in reader.read_range(0, 0, count) for record in batch]


async def read_sums(config, count):
    return [
        Events.FromString(r.value).end_time for r in await read_records(config, "events", count)
    ]


@pytest.mark.parametrize("delivered", [[0, 1, 0, 1, 2, 3, 4], [4], [0, 3, 1, 4], [0], []], ids=str)
async def test_duplicated_or_skipped_records_are_processed_once(
    seeded_config, store_engine, delivered
):
    async with start_worker(seeded_config, store_engine, delivered):
        assert await read_sums(seeded_config, 5) == EXPECTED_SUMS


async def test_each_commit_is_sent_before_the_next_one(seeded_config, store_engine, monkeypatch):
    monkeypatch.setattr(partition_module, "COMMIT_AFTER_SECONDS", 0)  # one record per commit
    async with start_worker(seeded_config, store_engine, range(5)):
        assert await read_sums(seeded_config, 5) == EXPECTED_SUMS


async def test_outbox_of_crashed_replica_is_sent(seeded_config, store_engine):
    PartitionProcessor(
        store_engine, SPEC, seeded_config, f"{seeded_config.kafka.prefix}.candidates", 0
    ).commit_batch(INPUT_RECORDS[:1])
    async with start_worker(seeded_config, store_engine, range(5)):
        assert await read_sums(seeded_config, 5) == EXPECTED_SUMS


async def test_sent_outbox_is_cleared(seeded_config, store_engine):
    def is_cleared():
        with store_engine.connect() as db:
            topic = f"{seeded_config.kafka.prefix}.candidates"
            position = positions.get_position(db, SPEC.name, topic, 0)
        return position.next_offset == 5 and not position.outbox

    async with start_worker(seeded_config, store_engine, range(5)):
        await wait_until(is_cleared)
    assert await read_sums(seeded_config, 5) == EXPECTED_SUMS


async def test_expired_records_are_counted_and_skipped(seeded_config, store_engine):
    async with open_kafka_client(AIOKafkaAdminClient, seeded_config.kafka) as admin:
        partition = TopicPartition(f"{seeded_config.kafka.prefix}.candidates", 0)
        await admin.delete_records({partition: RecordsToDelete(before_offset=3)})
    async with start_worker(seeded_config, store_engine, [3, 4]):
        assert await read_sums(seeded_config, 2) == [1000, 11000]
    assert REGISTRY.get_sample_value("hubbub_lost_records_total", {"step": SPEC.name}) == 3


async def test_stored_offset_beyond_end_offset_is_rewound(seeded_config, store_engine):
    PartitionProcessor(
        store_engine, SPEC, seeded_config, f"{seeded_config.kafka.prefix}.candidates", 0
    ).skip_to_offset(1000)
    async with start_worker(seeded_config, store_engine):
        assert await read_sums(seeded_config, 5) == EXPECTED_SUMS


async def test_record_above_default_broker_size_limit_is_delivered(seeded_config, store_engine):
    value = os.urandom(7 << 20)
    async with open_sender(seeded_config.kafka) as sender:
        await sender.send_records([Outgoing(topic="events", value=value)])
    assert (await read_records(seeded_config, "events", 1))[0].value == value


async def test_topic_setup_is_idempotent_and_rejects_new_partition_count(
    seeded_config, store_engine
):
    assert (
        await progress.set_up_topics(
            seeded_config.kafka.model_copy(update={"retention_hours": 2}), store_engine
        )
        == []
    )
    assert await progress.get_consumer_lags(seeded_config.kafka, store_engine, [SPEC]) == {
        SPEC.name: 5
    }
    with pytest.raises(InputError, match="has 1 partitions, not 2"):
        await progress.set_up_topics(
            seeded_config.kafka.model_copy(update={"partitions": 2}), store_engine
        )


async def test_replication_factor_above_broker_count_raises_input_error(kafka_server, store_engine):
    with pytest.raises(InputError, match=r"(?i)replication factor"):
        await progress.set_up_topics(make_config(kafka_server, replication=50).kafka, store_engine)
