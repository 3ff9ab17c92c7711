"""Reads the records of the posts topic that the binner has not yet applied."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import cast

from aiokafka.errors import KafkaError
from sqlalchemy import Engine

from hubbub.config.deployment import Config
from hubbub.services.app.runtime.kafka import records, topics
from hubbub.services.app.runtime.kafka.reader import open_reader
from hubbub.services.app.runtime.pipeline import CANDIDATE_STAGES
from hubbub.store import positions
from hubbub.v1.posts_pb2 import Posts

log = logging.getLogger(__name__)

BINNER = CANDIDATE_STAGES[0]
RETRY_SECONDS = 1


async def read_backlog(config: Config, engine: Engine) -> AsyncIterator[Posts]:
    """Yield each valid record once, in partition order. Waits while the brokers are down."""

    def get_offsets() -> dict[int, int]:
        topic = topics.get_full_name(config.kafka, BINNER.input_topic)
        with engine.connect() as db:
            return positions.get_offsets(db, BINNER.name, topic)

    offsets = await asyncio.to_thread(get_offsets)
    async with open_reader(config.kafka, BINNER.input_topic) as reader:
        while True:
            try:
                for partition, end in (await reader.get_end_offsets(offsets)).items():
                    if offsets[partition] >= end:
                        continue
                    async for batch in reader.read_range(partition, offsets[partition], end):
                        offsets[partition] = batch[-1].offset + 1
                        for message in _decode_valid_records(batch, config):
                            yield message
                return
            except KafkaError as error:
                log.warning("cannot read the backlog", extra={"reason": type(error).__name__})
                await asyncio.sleep(RETRY_SECONDS)


def _decode_valid_records(batch: list[records.Record], config: Config) -> Iterator[Posts]:
    for record in batch:
        with suppress(records.InvalidRecordError):
            yield cast(Posts, records.decode_record(record, BINNER, config.areas))
