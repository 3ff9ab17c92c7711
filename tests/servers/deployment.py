"""Runs Hubbub's services as subprocesses on loopback."""

import asyncio
import json
import os
import secrets
import subprocess
import sys
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import func, select

from hubbub.config.deployment import Config
from hubbub.config.network import Listeners
from hubbub.services.app.cli.commands.serve import SERVICES
from hubbub.services.app.runtime.kafka import progress
from hubbub.services.app.runtime.kafka.sender import open_sender
from hubbub.services.app.runtime.pipeline import PIPELINE
from hubbub.store import checkpoints, collections, events, positions
from hubbub.store.database import create_store_engine
from hubbub.store.posts import posts
from hubbub.v1.collections_pb2 import Collection
from tests.servers.processes import ManagedProcess, find_free_port, wait_until

HUBBUB_COMMAND = (sys.executable, "-m", "hubbub")
THREAD_VARS = ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS")
SINGLE_THREAD_ENV = dict.fromkeys(THREAD_VARS, "1")


class Deployment:
    """A set of processes, each named after its service: `up`, `binner` or `forecaster-2`."""

    def __init__(self, directory, areas, **settings):
        self.directory, self.base_command = directory, HUBBUB_COMMAND
        self.processes, self.metrics_ports = {}, {}
        self._replica_listeners = {}
        self.settings = {
            "data": str(directory / "data"),
            "listen": {name: f"127.0.0.1:{find_free_port()}" for name in Listeners.model_fields},
            **settings,
        }
        self.set_areas(areas)
        self.engine = create_store_engine(self.current_config.store_url)

    @property
    def current_config(self):
        return Config.model_validate(self.settings)

    def set_areas(self, areas):
        """Set the areas for processes that are started after this call."""
        self.settings["areas"] = {
            area.name: area.model_dump(mode="json", exclude_unset=True) for area in areas
        }

    def build_environment(self):
        encoded = {k: v if isinstance(v, str) else json.dumps(v) for k, v in self.settings.items()}
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("HUBBUB_")}
        inherited["PYTHONPATH"] = str(Path(__file__).parents[2])  # for a `base_command` in `tests`
        return (
            inherited | SINGLE_THREAD_ENV | {f"HUBBUB_{k.upper()}": v for k, v in encoded.items()}
        )

    def run_command(self, *arguments, fails=False):
        """Run a `hubbub` command. Return its stdout, or its stderr if `fails` is set."""
        result = subprocess.run(
            [*self.base_command, *map(str, arguments)],
            env=self.build_environment(),
            cwd=self.directory,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert bool(result.returncode) == fails and "Traceback" not in result.stderr, result.stderr
        return result.stderr if fails else result.stdout

    def spawn_process(self, name):
        port = self.metrics_ports[name] = self.metrics_ports.get(name) or find_free_port()
        arguments = ["up"] if name == "up" else ["serve", name.partition("-")[0]]
        variables = self.build_environment() | {"HUBBUB_LISTEN__METRICS": f"127.0.0.1:{port}"}
        for listener in ("collector_grpc", "collector_http"):
            variables[f"HUBBUB_LISTEN__{listener.upper()}"] = self.get_address(listener, name)
        log_path = self.directory / f"{name}.log"
        self.processes[name] = ManagedProcess(
            [*self.base_command, *arguments], log_path, env=variables
        ).start_process()

    def get_address(self, listener, name):
        """Return the address of `listener` in process `name`. Each collector has its own."""
        if not name.startswith("collector-"):
            return str(getattr(self.current_config.listen, listener))
        if (listener, name) not in self._replica_listeners:
            self._replica_listeners[listener, name] = f"127.0.0.1:{find_free_port()}"
        return self._replica_listeners[listener, name]

    def start_processes(self, *names):
        for name in names:
            self.spawn_process(name)
        for name in names:
            self.processes[name].wait_until(lambda n=name: self.is_ready(n), f"{name} to be ready")

    def start_services(self, forecasters=1, excluded=()):
        extra_replicas = [f"forecaster-{number}" for number in range(2, forecasters + 1)]
        self.start_processes(
            *(service for service in (*SERVICES, *extra_replicas) if service not in excluded)
        )

    def is_ready(self, name):
        with suppress(OSError):
            return self._http_get(name, "readyz") == "ready\n"
        return False

    def read_metric(self, name, metric, **labels):
        """Return the sum of the samples of `metric` in process `name` that match `labels`."""
        families = text_string_to_metric_families(self._http_get(name, "metrics"))
        samples = (sample for family in families for sample in family.samples)
        return sum(
            s.value for s in samples if s.name == metric and labels.items() <= s.labels.items()
        )

    def publish_records(self, records):
        """Write `records` to the posts topic, bypassing the collector."""

        async def send_records():
            async with open_sender(self.current_config.kafka) as sender:
                for record in records:
                    await sender.publish_posts(record)

        asyncio.run(send_records())

    def get_event_time(self, stage_name, area):
        with self.engine.connect() as db:
            return checkpoints.get_event_time(db, stage_name, area)

    def is_drained(self):
        """Return whether every record in the posts topic has been processed by all stages."""
        if "kafka" not in self.settings:
            return True
        first_stages = [spec for spec in PIPELINE if spec.input_topic == "posts"]
        kafka = self.current_config.kafka
        if any(asyncio.run(progress.get_consumer_lags(kafka, self.engine, first_stages)).values()):
            return False
        with self.engine.connect() as db:
            return not positions.get_topics_in_flight(db)

    def wait_until(self, condition, description, timeout=600, poll_interval=0.1):
        """Poll `condition`. Raise immediately if a process exits."""

        def check_condition():
            for process in self.processes.values():
                process.wait_until(lambda: True, "nothing")
            return condition()

        return wait_until(check_condition, description, timeout, poll_interval)

    def wait_for_event_time(self, area, time):
        """Wait until the event sink reaches event time `time` and the pipeline is drained."""
        self.wait_until(
            lambda: self.get_event_time("event-keeper", area) >= time, f"{area} to reach {time}"
        )
        self.wait_until(self.is_drained, "the pipeline to drain")

    def stop_process(self, name, *stop_signal):
        return self.processes.pop(name).stop_process(*stop_signal)

    def read_events(self):
        """Return the events without `report_cursor`, which depends on the order of commits."""
        with self.engine.connect() as db:
            stored = list(events.get_all_events(db))
        for event in stored:
            event.ClearField("report_cursor")
        return stored

    def read_collections(self):
        columns = collections.collections.c
        with self.engine.connect() as db:
            bodies = db.scalars(select(columns.body).order_by(columns.start_time, columns.id))
            return list(map(Collection.FromString, bodies))

    def count_stored_posts(self):
        with self.engine.connect() as db:
            return db.scalar(select(func.count()).select_from(posts))

    def close(self):
        for name in list(self.processes):
            self.stop_process(name)
        self.engine.dispose()

    def _http_get(self, name, path):
        url = f"http://127.0.0.1:{self.metrics_ports[name]}/{path}"
        with urllib.request.urlopen(url, timeout=30) as response:
            return response.read().decode()


@contextmanager
def create_embedded_deployment(directory, areas, **settings):
    deployment = Deployment(directory, areas, **settings)
    try:
        yield deployment
    finally:
        deployment.close()


@contextmanager
def create_kafka_deployment(
    kafka, postgresql, directory, areas, base_command=HUBBUB_COMMAND, **settings
):
    """Yield a deployment with its own database and topics. No process is started."""
    brokers = {"servers": kafka.address, "prefix": f"test-{secrets.token_hex(4)}", "partitions": 4}
    brokers |= {"retention_hours": 1} | settings.pop("brokers", {})
    with postgresql.create_database() as url:
        defaults = {"store": url, "kafka": brokers, "pseudonym_key": secrets.token_hex(16)}
        with create_embedded_deployment(directory, areas, **defaults | settings) as deployment:
            deployment.base_command = base_command
            deployment.run_command("setup")
            yield deployment
