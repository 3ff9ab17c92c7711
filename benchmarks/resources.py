"""A Kafka deployment with servers of its own, and the CPU time and memory of each process."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks.harness import read_cpu_seconds
from hubbub.config.area import Area
from hubbub.config.kafka import Kafka
from tests.servers.clients import PushClient, build_push_request
from tests.servers.deployment import Deployment, create_kafka_deployment
from tests.servers.kafka import KafkaServer, run_kafka_server
from tests.servers.postgresql import PostgreSqlServer, run_postgresql_server

TICK_SECONDS = 300
IDLE_SECONDS = 60  # includes one heartbeat of each area


class MeteredDeployment:
    def __init__(
        self, deployment: Deployment, kafka: KafkaServer, postgresql: PostgreSqlServer
    ) -> None:
        self.deployment, self.broker = deployment, kafka.brokers[0]
        processes = deployment.processes | {"Kafka": self.broker, "PostgreSQL": postgresql.process}
        self.pids = {name: process.child.pid for name, process in processes.items()}
        self._idle_cores = dict.fromkeys(self.pids, 0.0)
        self._pusher = PushClient(deployment)

    def measure_idle_cores(self) -> dict[str, float]:
        """Return each process's idle CPU rate, which `measure_cpu` subtracts from now on."""
        self._idle_cores = dict.fromkeys(self.pids, 0.0)
        with self.measure_cpu() as cpu_seconds:
            time.sleep(IDLE_SECONDS)
        self._idle_cores = {name: seconds / IDLE_SECONDS for name, seconds in cpu_seconds.items()}
        return self._idle_cores

    @contextmanager
    def measure_cpu(self) -> Iterator[dict[str, float]]:
        """Yield a dict that holds each process's CPU seconds after the block."""
        cpu_seconds = {name: -read_cpu_seconds(pid) for name, pid in self.pids.items()}
        start = time.perf_counter()
        yield cpu_seconds
        elapsed = time.perf_counter() - start
        for name, pid in self.pids.items():
            busy_seconds = read_cpu_seconds(pid) - self._idle_cores[name] * elapsed
            cpu_seconds[name] = max(0, cpu_seconds[name] + busy_seconds)

    def push_interval(
        self, posts_by_area: Mapping[str, pl.DataFrame], start: int, end: int, span: int
    ) -> int:
        """Push the posts from `start` to `end`, `span` seconds per request, and count them."""
        count_before = self._pusher.acknowledged_count
        for area, posts in posts_by_area.items():
            for span_start in range(start, end, span):
                request = build_push_request(posts, area, span_start, min(span_start + span, end))
                self._pusher.push_request(request)
        for area in posts_by_area:
            self.deployment.wait_until(
                lambda area=area: self.deployment.get_event_time("event-keeper", area) >= end,
                f"area {area} to reach {end}",
                timeout=3600,
                poll_interval=0.2,
            )
        return self._pusher.acknowledged_count - count_before

    def push_ticks(self, posts_by_area: Mapping[str, pl.DataFrame], start: int, count: int) -> int:
        """Push `count` ticks. As in real time, each passes every stage before the next starts."""
        return sum(
            self.push_interval(posts_by_area, tick, tick + TICK_SECONDS, TICK_SECONDS)
            for tick in range(start, start + count * TICK_SECONDS, TICK_SECONDS)
        )

    def wait_until_drained(self) -> None:
        self.deployment.wait_until(self.deployment.is_drained, "the pipeline to drain", 3600, 2)


@contextmanager
def start_metered_deployment(areas: Sequence[Area]) -> Iterator[MeteredDeployment]:
    brokers = {"partitions": Kafka().partitions}
    with (
        TemporaryDirectory() as directory,
        run_kafka_server(dedicated=True) as kafka,
        run_postgresql_server(dedicated=True) as postgresql,
        create_kafka_deployment(
            kafka, postgresql, Path(directory), areas, brokers=brokers
        ) as deployment,
    ):
        deployment.start_services()
        yield MeteredDeployment(deployment, kafka, postgresql)
