"""Tests of operating the services: dead letters, authentication and startup errors."""

import asyncio
import os
from pathlib import Path

import polars as pl
import pytest

from hubbub.config.area import Area
from hubbub.posts import conform_to_schema, to_columns
from hubbub.services.app.runtime.kafka.sender import open_sender
from hubbub.v1.hosts_pb2 import Outgoing
from hubbub.v1.posts_pb2 import Mark, Posts
from tests.servers.deployment import create_embedded_deployment, create_kafka_deployment

NOON = 1_750_000_200


def build_posts_message(area):
    frame = pl.DataFrame({"id": ["a"], "user": [1], "time": [NOON], "lat": [1.0], "lon": [2.0]})
    watermark = Mark(source="s", start_time=NOON, complete_time=NOON + 300)
    return Posts(
        area=area, source="s", columns=to_columns(conform_to_schema(frame)), marks=[watermark]
    )


def get_listening_ports(pid):
    sockets = {
        str(link.readlink()) for link in Path(f"/proc/{pid}/fd").iterdir() if link.is_symlink()
    }
    tables = (table.read_text().splitlines()[1:] for table in Path(f"/proc/{pid}/net").glob("tcp*"))
    rows = [line.split() for table in tables for line in table]
    listening_rows = (row for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets)
    return {int(row[1].rpartition(":")[2], 16) for row in listening_rows}


def test_dead_letters_are_listed_saved_and_replayed(kafka_server, postgresql_server, tmp_path):
    async def send_undecodable_record(settings):
        async with open_sender(settings) as sender:
            await sender.send_records([Outgoing(topic="posts", area="later", value=b"\xffgarbage")])

    with create_kafka_deployment(kafka_server, postgresql_server, tmp_path, [Area()]) as deployment:
        deployment.start_processes("binner")
        asyncio.run(send_undecodable_record(deployment.current_config.kafka))
        deployment.publish_records([build_posts_message("later"), build_posts_message("default")])
        deployment.wait_until(
            lambda: "later" in deployment.run_command("dead-letters", "list"), "a dead letter"
        )
        deployment.wait_until(lambda: deployment.count_stored_posts() == 1, "the valid post")
        assert (
            deployment.read_metric("binner", "hubbub_dead_letters_total", cause="undecodable") == 1
        )
        assert deployment.read_metric("binner", "hubbub_event_time_seconds") == NOON + 300
        if os.uname().sysname == "Linux":
            pid = deployment.processes["binner"].child.pid
            assert get_listening_ports(pid) == {deployment.metrics_ports["binner"]}
        deployment.run_command("dead-letters", "save", 1, "record.bin")
        assert (tmp_path / "record.bin").read_bytes() == b"\xffgarbage"

        deployment.stop_process("binner")
        deployment.set_areas([Area(), Area(name="later")])
        replayed = deployment.run_command("dead-letters", "replay").splitlines()
        assert replayed == ["1: not sent: it is not a Posts message", "2: sent to posts"]
        deployment.set_areas([Area(shards=3)])
        assert "shards was 2 and is now 3" in deployment.run_command("serve", "alert", fails=True)
        assert "are unprocessed" in deployment.run_command(
            "setup", "--rebuild", "default", fails=True
        )
        deployment.set_areas([Area(), Area(name="later")])
        deployment.start_processes("binner")
        deployment.wait_until(lambda: deployment.count_stored_posts() == 2, "the replayed post")


def test_kafka_tls_and_sasl_authentication(kafka_server, postgresql_server, tmp_path):
    if not kafka_server.scram_settings:
        pytest.skip("the broker in TEST_KAFKA has no known listener with TLS and SASL")
    with create_kafka_deployment(
        kafka_server, postgresql_server, tmp_path, [Area()], brokers=kafka_server.scram_settings
    ) as deployment:
        deployment.start_processes("binner")
        deployment.publish_records([build_posts_message("default")])
        deployment.wait_until(deployment.count_stored_posts, "a post")
        deployment.settings["kafka"]["sasl"] = kafka_server.scram_settings["sasl"] | {
            "password": "wrong-password"
        }
        error_output = deployment.run_command("setup", fails=True)
        assert "kafka.sasl" in error_output and "wrong-password" not in error_output


@pytest.mark.parametrize("mechanism", ["plain", "certificate"])
def test_kafka_plain_and_certificate_authentication(
    kafka_server, postgresql_server, tmp_path, mechanism
):
    if not kafka_server.auth_settings:
        pytest.skip("the broker in TEST_KAFKA has no known listener with TLS")
    with create_kafka_deployment(
        kafka_server,
        postgresql_server,
        tmp_path,
        [Area()],
        brokers=kafka_server.auth_settings[mechanism],
    ) as deployment:
        deployment.start_processes("binner")
        deployment.publish_records([build_posts_message("default")])
        deployment.wait_until(deployment.count_stored_posts, "a post")
        assert deployment.count_stored_posts() == 1


def test_serve_reports_missing_store_and_setup(kafka_server, postgresql_server, tmp_path):
    with (
        create_embedded_deployment(tmp_path, [Area()]) as deployment,
        postgresql_server.create_database() as url,
    ):
        assert "HUBBUB_STORE" in deployment.run_command("serve", "binner", fails=True)
        deployment.settings |= {"store": url, "kafka": {"servers": kafka_server.address}}
        assert "run `hubbub setup`" in deployment.run_command("serve", "binner", fails=True)
