"""Jobs in other stream processors, which count posts and do nothing else.

Each is a script that consumes one JSON post per record, and prints the seconds from its first
record to its last. The topic is populated in advance and keyed by cell, so no job repartitions it.
"""

import asyncio
import json
import os
import secrets
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from aiokafka import AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from hubbub.cells import create_cell_index
from hubbub.config.area import Area
from hubbub.config.kafka import Kafka
from hubbub.kafka.connection import open_kafka_client

DIRECTORY = Path(__file__).parent
UV = shutil.which("uv") or DIRECTORY.parents[1] / "build" / "uv" / "bin" / "uv"
FAUST_COMMAND = (sys.executable, DIRECTORY / "faust_table.py")
# Quix Streams requires an older Pydantic than Hubbub does, so it has its own environment.
QUIX_COMMAND = (UV, "run", "-q", "-p", sys.executable, "--script", DIRECTORY / "quix_window.py")


def measure_throughput(command: tuple, address: str, area: Area, posts: pl.DataFrame) -> float:
    """Return the posts per second of the job that `command` runs, on the broker at `address`."""
    topic = f"peer-{secrets.token_hex(4)}"
    asyncio.run(_populate_topic(Kafka(servers=address), topic, area, posts))
    with TemporaryDirectory() as state_directory:
        seconds = subprocess.check_output(
            [*command, address, topic, str(len(posts)), state_directory],
            env=os.environ | {"PYTHONSAFEPATH": "1"},
            timeout=900,
        )
    return len(posts) / float(seconds)


async def _populate_topic(kafka: Kafka, topic: str, area: Area, posts: pl.DataFrame) -> None:
    async with open_kafka_client(AIOKafkaAdminClient, kafka) as admin:
        await admin.create_topics([NewTopic(topic, 1, 1)])
    cells = create_cell_index(area).locate_points(posts["lat"].to_numpy(), posts["lon"].to_numpy())
    rows = posts.select("id", "user", "time", "lat", "lon", "text").iter_rows(named=True)
    async with open_kafka_client(AIOKafkaProducer, kafka) as producer:
        for cell, post in zip(cells, rows, strict=True):
            await producer.send(topic, json.dumps(post).encode(), key=b"%d" % cell)
        await producer.flush()
