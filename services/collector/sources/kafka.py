"""Kafka source: consume a topic of JSON posts."""

import json
import time
from collections.abc import AsyncIterator, Mapping, Sequence

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError

from hubbub.config.area import Area
from hubbub.config.deployment import Config
from hubbub.config.kafka import Kafka
from hubbub.config.sources import KafkaSource
from hubbub.errors import InputError
from hubbub.kafka.connection import open_kafka_client
from hubbub.services.collector.batch import Batch, SourceError
from hubbub.tables import json_parser

MAX_POLL_RECORDS = 5000
PARTITION_REFRESH_SECONDS = 60.0

RecordsByPartition = Mapping[TopicPartition, Sequence[ConsumerRecord]]


def create_connector(
    name: str, settings: KafkaSource, areas: Sequence[Area], config: Config
) -> "KafkaConnector":
    return KafkaConnector(settings, settings.kafka or config.kafka)


class KafkaConnector:
    """The cursor is each partition's next offset, so no consumer group is needed.

    Only a record proves that the producer is alive. `{}` serves as a heartbeat.
    """

    def __init__(self, settings: KafkaSource, kafka: Kafka) -> None:
        self.settings, self.kafka = settings, kafka
        self._last_timestamps: dict[TopicPartition, float] = {}  # by partition, in seconds

    async def read(self, cursor: str | None) -> AsyncIterator[Batch]:
        saved_offsets = json.loads(cursor or "{}")
        options = {"auto_offset_reset": "earliest", "isolation_level": "read_committed"}
        try:
            async with open_kafka_client(AIOKafkaConsumer, self.kafka, **options) as consumer:
                async for batch in self._consume_batches(
                    consumer, saved_offsets.get(self.settings.topic, {})
                ):
                    yield batch
        except (InputError, KafkaError) as error:
            raise SourceError(str(error), initial_delay=1) from None

    async def _consume_batches(
        self, consumer: AIOKafkaConsumer, offsets: dict[str, int]
    ) -> AsyncIterator[Batch]:
        if not offsets and self.settings.start == "latest":
            end_offsets = await consumer.end_offsets(await self._fetch_partitions(consumer))
            offsets |= {str(partition.partition): end for partition, end in end_offsets.items()}
            yield Batch(cursor=json.dumps({self.settings.topic: offsets}))
        while True:
            consumer.assign(await self._fetch_partitions(consumer))
            for partition in consumer.assignment():
                consumer.seek(partition, offsets.get(str(partition.partition), 0))
            refresh_time = time.monotonic() + PARTITION_REFRESH_SECONDS
            while time.monotonic() < refresh_time:
                if fetched := await consumer.getmany(timeout_ms=500, max_records=MAX_POLL_RECORDS):
                    offsets |= {
                        str(p.partition): partition_records[-1].offset + 1
                        for p, partition_records in fetched.items()
                    }
                    yield self._build_batch(consumer, fetched, offsets)

    async def _fetch_partitions(self, consumer: AIOKafkaConsumer) -> list[TopicPartition]:
        topic = self.settings.topic
        cluster = await consumer._client.fetch_all_metadata()  # `topics()` keeps only the names
        if not (partition_ids := cluster.partitions_for_topic(topic)):
            raise SourceError(f"topic {topic} does not exist", initial_delay=1)
        return [TopicPartition(topic, partition_id) for partition_id in partition_ids]

    def _build_batch(
        self, consumer: AIOKafkaConsumer, fetched: RecordsByPartition, offsets: Mapping[str, int]
    ) -> Batch:
        """Build a batch. During a backlog, the watermark is that of the slowest partition.

        A single unread offset is not a backlog: it may be a transaction's commit marker.
        """
        records = [record for partition_records in fetched.values() for record in partition_records]
        self._last_timestamps |= {
            partition: partition_records[-1].timestamp / 1000
            for partition, partition_records in fetched.items()
        }
        backlog_timestamps = [
            self._last_timestamps.get(partition, 0)
            for partition in consumer.assignment()
            if offsets.get(str(partition.partition), 0) < (consumer.highwater(partition) or 0) - 1
        ]
        watermark = min(backlog_timestamps, default=max(self._last_timestamps.values()))
        oldest_timestamp = min(record.timestamp for record in records) / 1000
        is_lagging = min(oldest_timestamp, watermark or oldest_timestamp) < time.time() - max(
            self.settings.lateness, 1
        )
        return Batch(
            [json_parser.parse_json_or_error(record.value) for record in records if record.value],
            cursor=json.dumps({self.settings.topic: offsets}),
            complete_time=max(watermark - self.settings.lateness, 0) if is_lagging else None,
        )
