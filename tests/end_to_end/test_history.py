"""Backfill, late posts, steps of the system clock and fatal records, through running services."""

import json
import sys
import time
import urllib.request
from contextlib import contextmanager

import polars as pl
import pytest

from hubbub.services.simulator.city import CitySimulator
from hubbub.services.simulator.plan import SimulationPlan
from hubbub.store import activity, dead_letters
from hubbub.times import DAY, HOUR
from tests.chaos.faulty_stage import FATAL_SOURCE
from tests.servers.deployment import create_embedded_deployment, create_kafka_deployment
from tests.servers.offset_clock import OFFSET_FILE_NAME

PLAN = SimulationPlan(seed=3, days=4, posts_per_day=400, grid=(3, 3), decoys=False)
AREA = PLAN.create_area()


@contextmanager
def run_up(directory, module="hubbub"):
    with create_embedded_deployment(directory, [AREA]) as deployment:
        deployment.base_command = (sys.executable, "-m", module)
        deployment.start_processes("up")
        yield deployment


@pytest.fixture(scope="module")
def recent_posts():
    """The simulated posts, moved so that they end at a whole hour about two hours ago."""
    shift = (int(time.time()) // HOUR - 2) * HOUR - PLAN.get_timestamp(PLAN.days, 0)
    posts = CitySimulator(PLAN).generate_posts().select("id", "user", "time", "lat", "lon", "text")
    posts[-1, "time"] = PLAN.get_timestamp(PLAN.days, 0) - 1  # a request covers up to its last post
    return posts.with_columns(pl.col("time") + shift, user=pl.format("u{}", "user"))


def post_rows(deployment, rows, query=""):
    url = f"http://{deployment.current_config.listen.collector_http}/v1/posts?{query}"
    request = urllib.request.Request(url, json.dumps(rows).encode())
    request.add_header("Content-Type", "application/json")
    with urllib.request.urlopen(request, timeout=120) as response:
        return json.load(response)


def push_file(deployment, posts, *options):
    posts.write_csv(path := deployment.directory / "posts.csv")
    server = deployment.current_config.listen.collector_grpc
    return deployment.run_command("push", path, "--server", server, *options)


def make_current_rows(ids):
    lat, lon = AREA.bbox[0] + 0.001, AREA.bbox[1] + 0.001
    return [
        {"id": i, "user": f"u{i}", "time": int(time.time()), "lat": lat, "lon": lon} for i in ids
    ]


def count_history_hours(deployment):
    with deployment.engine.connect() as db:
        return activity.get_latest_hour(db, AREA.name).history_hours


def test_backfill_loads_after_a_live_post_and_survives_a_rebuild(tmp_path, recent_posts):
    end_time = (recent_posts["time"][-1] // HOUR + 1) * HOUR
    with run_up(tmp_path) as deployment:
        assert post_rows(deployment, make_current_rows(["live"]))["late"] == 0
        push_file(
            deployment, recent_posts.filter(pl.col("time") >= end_time - 58 * HOUR), "--backfill"
        )
        assert count_history_hours(deployment) == 58
        deployment.stop_process("up")
        deployment.run_command("setup", "--rebuild", AREA.name)
        assert count_history_hours(deployment) == 58


def test_backfill_needs_no_complete_time(tmp_path, recent_posts):
    with run_up(tmp_path) as deployment:
        post_rows(deployment, recent_posts.to_dicts(), "backfill=true&ended=true")
        assert count_history_hours(deployment) == 96


def test_posts_of_second_source_behind_the_watermark_are_reported_late(tmp_path, recent_posts):
    is_first = pl.int_range(pl.len()).reverse() % 10 == 0  # includes the last post
    with run_up(tmp_path) as deployment:
        assert "late" not in push_file(deployment, recent_posts.filter(is_first), "--source", "a")
        output = push_file(deployment, rest := recent_posts.filter(~is_first), "--source", "b")
        assert f"{len(rest):,} of them too late" in output
        assert deployment.count_stored_posts() == len(recent_posts)


def test_step_of_system_clock_moves_no_watermark_but_expires_posts(tmp_path):
    (offset_path := tmp_path / OFFSET_FILE_NAME).touch()
    with run_up(tmp_path, "tests.servers.offset_clock") as deployment:
        post_rows(deployment, make_current_rows(["first"]))
        offset_path.write_text(str(4 * HOUR))
        log_path = tmp_path / "up.log"
        deployment.wait_until(lambda: "system clock" in log_path.read_text(), "the warning", 60)
        post_rows(deployment, [])
        offset_path.write_text("0")
        receipt = post_rows(deployment, make_current_rows(range(30)))
        assert (receipt["stored"], receipt["late"]) == (30, 0)
        assert 0 < deployment.get_event_time("binner", AREA.name) <= time.time()

        offset_path.write_text(str(400 * DAY))
        deployment.wait_until(lambda: not deployment.count_stored_posts(), "expiry", 60)


def read_letter_causes(deployment):
    with deployment.engine.connect() as db:
        return [(letter.stage, letter.cause) for letter in dead_letters.list_letters(db)]


def test_record_that_kills_up_becomes_a_dead_letter(tmp_path):
    rows = make_current_rows(["1"])
    with run_up(tmp_path, "tests.chaos.faulty_stage") as deployment:
        for _ in range(3):
            with pytest.raises(OSError):
                post_rows(deployment, rows, f"source={FATAL_SOURCE}")
            deployment.stop_process("up")
            deployment.start_processes("up")
        post_rows(deployment, rows, f"source={FATAL_SOURCE}")
        post_rows(deployment, rows)
        assert read_letter_causes(deployment) == [("binner", "crash")]
        assert deployment.count_stored_posts() == 1


def test_backlog_survives_collector_restart_and_fatal_record(
    kafka_server, postgresql_server, tmp_path
):
    command = (sys.executable, "-m", "tests.chaos.faulty_stage")
    rows = make_current_rows(["1", "2"])
    with create_kafka_deployment(
        kafka_server, postgresql_server, tmp_path, [AREA], command, brokers={"session_seconds": 6}
    ) as deployment:
        deployment.start_processes("collector")
        post_rows(deployment, rows[:1])
        post_rows(deployment, rows, f"source={FATAL_SOURCE}")
        deployment.stop_process("collector")
        deployment.start_processes("collector")
        receipt = post_rows(deployment, rows)
        assert (receipt["duplicate"], receipt["stored"]) == (1, 1)

        for _ in range(3):
            deployment.spawn_process("binner")
            with pytest.raises(RuntimeError):  # the process has exited
                deployment.wait_until(lambda: False, "the crash", 120)
            deployment.stop_process("binner")
        deployment.spawn_process("binner")
        deployment.wait_until(lambda: deployment.count_stored_posts() == 2, "the other posts", 120)
        assert read_letter_causes(deployment) == [("binner", "crash")]
