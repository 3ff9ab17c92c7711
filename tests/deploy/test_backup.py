"""Tests the backup and the two restore procedures in docs/operations.md."""

import signal
from contextlib import contextmanager

import pytest

from hubbub.services.simulator.city import CitySimulator
from hubbub.services.simulator.plan import SimulationPlan
from hubbub.times import HOUR
from tests.deploy.programs import run_program
from tests.servers.clients import PushClient, build_push_requests
from tests.servers.deployment import create_embedded_deployment, create_kafka_deployment
from tests.servers.fixtures import skip_if_unavailable
from tests.servers.packages import get_package_bin
from tests.servers.postgresql import POSTGRESQL_PACKAGE

PLAN = SimulationPlan(seed=3, days=5, posts_per_day=3000, grid=(8, 8), events_per_day=10)
AREA = PLAN.create_area(shards=2)
SERVICE_NAMES = ("collector", "binner", "forecaster", "alert", "classifier", "query")
BACKUP_TIME, FAILURE_TIME, END_TIME = (
    PLAN.get_timestamp(3),
    PLAN.get_timestamp(4),
    PLAN.get_timestamp(4, 23),
)


@pytest.fixture(scope="module")
def push_requests():
    return list(build_push_requests(CitySimulator(PLAN).generate_posts(), AREA.name, span=HOUR))


def push_interval(deployment, requests, start, end):
    pusher = PushClient(deployment)
    for request in requests:
        if start < request.complete_time.seconds <= end:
            pusher.push_request(request)


def get_events_between(deployment, start, end):
    return [event for event in deployment.read_events() if start < event.detect_time.seconds <= end]


@pytest.fixture(scope="module")
def lost_deployment(kafka_server, postgresql_server, push_requests, tmp_path_factory):
    """The settings, dump path and events of a deployment whose database was dropped.

    The dump is taken online, while counts are pending for a stopped forecaster.
    """
    directory = tmp_path_factory.mktemp("lost")
    with (
        skip_if_unavailable(),
        create_kafka_deployment(kafka_server, postgresql_server, directory, [AREA]) as deployment,
    ):
        deployment.start_processes(*SERVICE_NAMES)
        push_interval(deployment, push_requests, 0, BACKUP_TIME - 2 * HOUR)
        deployment.wait_until(
            lambda: deployment.get_event_time("alert", AREA.name), "a first forecast"
        )
        deployment.stop_process("forecaster", signal.SIGTERM)
        push_interval(deployment, push_requests, BACKUP_TIME - 2 * HOUR, BACKUP_TIME)
        deployment.wait_until(
            lambda: deployment.get_event_time("binner", AREA.name) >= BACKUP_TIME, "counts"
        )
        dump_options = ["--format=custom", "--file", directory / "hubbub.dump"]
        run_program(
            get_package_bin(POSTGRESQL_PACKAGE) / "pg_dump",
            *dump_options,
            deployment.settings["store"],
        )
        deployment.start_processes("forecaster")
        push_interval(deployment, push_requests, BACKUP_TIME, FAILURE_TIME)
        wait_for_event_time(deployment, FAILURE_TIME)
        assert get_events_between(deployment, BACKUP_TIME, FAILURE_TIME)
        return deployment.settings, directory / "hubbub.dump", deployment.read_events()


def wait_for_event_time(deployment, time):
    deployment.wait_until(
        lambda: deployment.get_event_time("event-keeper", AREA.name) >= time, "events"
    )


@contextmanager
def restore_deployment(lost, postgresql, directory, **brokers):
    settings, dump, _ = lost
    with postgresql.create_database() as url:
        options = ["--no-owner", "--single-transaction", "--dbname", url]
        run_program(get_package_bin(POSTGRESQL_PACKAGE) / "pg_restore", *options, dump)
        overrides = {
            "pseudonym_key": settings["pseudonym_key"],
            "kafka": settings["kafka"] | brokers,
        }
        with create_embedded_deployment(directory, [AREA], store=url, **overrides) as deployment:
            deployment.run_command("setup")
            yield deployment


def test_restore_with_intact_topics_loses_no_events(
    lost_deployment, postgresql_server, push_requests, tmp_path
):
    with restore_deployment(lost_deployment, postgresql_server, tmp_path) as deployment:
        assert not get_events_between(deployment, BACKUP_TIME, END_TIME)
        deployment.start_processes("binner")
        deployment.wait_until(
            lambda: "for binner" not in deployment.run_command("doctor"), "the posts"
        )
        deployment.start_processes(*set(SERVICE_NAMES) - {"binner"})
        wait_for_event_time(deployment, FAILURE_TIME)
        assert deployment.read_events() == lost_deployment[2]
        push_interval(deployment, push_requests, FAILURE_TIME, END_TIME)
        wait_for_event_time(deployment, END_TIME)
        assert get_events_between(deployment, FAILURE_TIME, END_TIME)


def test_restore_with_lost_topics_resumes_detection(
    lost_deployment, postgresql_server, push_requests, tmp_path
):
    with restore_deployment(
        lost_deployment,
        postgresql_server,
        tmp_path,
        prefix=f"{lost_deployment[0]['kafka']['prefix']}-2",
    ) as deployment:
        deployment.start_processes(*SERVICE_NAMES)
        push_interval(deployment, push_requests, FAILURE_TIME, END_TIME)
        wait_for_event_time(deployment, END_TIME)
        assert get_events_between(deployment, FAILURE_TIME, END_TIME)
        # A candidate that was open in the backup ends at the next tick, and may be reported then.
        start_times = [event.start_time.seconds for event in deployment.read_events()]
        assert not [time for time in start_times if BACKUP_TIME < time < FAILURE_TIME]
