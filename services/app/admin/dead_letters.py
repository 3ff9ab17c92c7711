"""Replays dead letters, and imports those that release 0.1.0 wrote to a topic."""

import time
from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, suppress

from aiokafka.admin import AIOKafkaAdminClient
from google.protobuf.message import DecodeError
from sqlalchemy import Engine, Row

from hubbub.config.deployment import Config
from hubbub.config.kafka import Kafka
from hubbub.errors import InputError
from hubbub.kafka.connection import open_kafka_client
from hubbub.services.app.runtime.kafka import records, topics
from hubbub.services.app.runtime.kafka.reader import open_reader
from hubbub.services.app.runtime.kafka.records import SEQUENCE_HEADER, InvalidRecordError, Record
from hubbub.services.app.runtime.kafka.sender import open_sender
from hubbub.services.app.runtime.pipeline import PIPELINE
from hubbub.store import dead_letters
from hubbub.v1.hosts_pb2 import DeadLetter, Outgoing

DEAD_LETTER_TOPIC = "dead-letters"


def load_dead_letter(engine: Engine, number: int) -> Row:
    with engine.connect() as db:
        if not (letter := dead_letters.get_letter(db, number)):
            raise InputError(f"there is no dead letter {number}")
    return letter


async def replay_dead_letters(
    config: Config, engine: Engine, numbers: Collection[int]
) -> AsyncIterator[tuple[int, str]]:
    """Resend the dead letters `numbers` (all, if empty) that are now valid, and delete them.

    Yield (number, outcome) for each.
    """
    with engine.connect() as db:
        numbers = numbers or [letter.number for letter in dead_letters.list_letters(db)]
    async with AsyncExitStack() as stack:
        sender = None
        if engine.dialect.name == "postgresql":
            sender = await stack.enter_async_context(open_sender(config.kafka))
        for number in numbers:
            try:
                outgoing = _rebuild_outgoing(load_dead_letter(engine, number), config)
            except InvalidRecordError as error:
                yield number, f"not sent: {error}"
                continue
            if sender:
                await sender.send_records([outgoing])
            with engine.begin() as db:
                if sender:
                    dead_letters.delete_letters(db, [number])
                else:
                    dead_letters.request_replay(db, number)
            yield number, f"sent to {outgoing.topic}" if sender else "queued for `hubbub up`"


def _rebuild_outgoing(letter: Row, config: Config) -> Outgoing:
    if letter.cause in ("stage_error", "crash") and letter.topic != topics.POSTS_TOPIC:
        raise InvalidRecordError("stage_error", f"{letter.stage} has moved past its tick")
    spec = next(spec for spec in PIPELINE if spec.input_topic == letter.topic)
    record = Record(letter.offset, letter.value, {SEQUENCE_HEADER: b"%d" % letter.sequence})
    outgoing = records.encode_message(records.decode_record(record, spec, config.areas))
    outgoing.sequence = letter.sequence
    return outgoing


async def import_dead_letter_topic(kafka: Kafka, engine: Engine) -> int:
    """Move the records of the dead-letter topic, if it exists, to the store. Return their count."""
    name = topics.get_full_name(kafka, DEAD_LETTER_TOPIC)
    async with open_kafka_client(AIOKafkaAdminClient, kafka) as admin:
        if name not in await admin.list_topics():
            return 0
        with engine.begin() as db:
            stored = dead_letters.list_letters(db)
            origins = {(row.stage, row.topic, row.partition, row.offset) for row in stored}
            async for letter in _read_topic_letters(kafka):
                origin = (letter.step, letter.topic, letter.partition, letter.offset)
                if origin not in origins and letter.topic in topics.TOPICS:
                    origins.add(origin)
                    dead_letters.insert_letter(db, letter, int(time.time()))
        await admin.delete_topics([name])
    return len(origins)


async def _read_topic_letters(kafka: Kafka) -> AsyncIterator[DeadLetter]:
    async with open_reader(kafka, DEAD_LETTER_TOPIC) as reader:
        async for batch in reader.read_range(0, 0, (await reader.get_end_offsets([0]))[0]):
            for record in batch:
                with suppress(DecodeError):
                    yield DeadLetter.FromString(record.value)
