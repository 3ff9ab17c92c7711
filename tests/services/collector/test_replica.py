"""Collector replicas: the lease, and forwarding between real processes."""

import asyncio
import json
import signal
import ssl
import time
import urllib.request
from unittest.mock import AsyncMock

import grpc
import pytest

from hubbub.config.area import Area
from hubbub.services.collector import replica
from hubbub.serving.admission import AdmissionController, UnavailableError
from hubbub.serving.client import open_channel
from hubbub.store import audit_log
from hubbub.store.database import create_store_engine
from hubbub.store.schema import migrate_schema
from hubbub.v1.collector_pb2 import DeletePostsRequest, PushPostsRequest
from hubbub.v1.collector_pb2_grpc import CollectorServiceStub
from hubbub.v1.posts_pb2 import Posts
from tests.servers.certificates import create_self_signed_cert
from tests.servers.deployment import create_kafka_deployment
from tests.services.collector.harness import make_config, make_post, wait_until

FEEDER_TOKEN, ADMIN_TOKEN = "f" * 16, "a" * 16
TOKENS = {
    "feeder": {"secret": FEEDER_TOKEN, "scopes": ["push"]},
    "admin": {"secret": ADMIN_TOKEN, "scopes": ["delete"]},
}


@pytest.fixture
def postgresql_engine(postgresql_server):
    with postgresql_server.create_database() as url:
        engine = create_store_engine(url)
        migrate_schema(engine)
        yield engine
        engine.dispose()


async def test_deposed_leader_publishes_nothing(postgresql_engine, monkeypatch):
    first, second = (replica.Lease(make_config(), postgresql_engine) for _ in range(2))
    published = []

    async def publish_record(record):
        published.append(record)

    term = replica.LeaderTerm(first, publish_record)
    await first.acquire_or_renew()
    await second.acquire_or_renew()
    await term.publish_posts(Posts())
    assert first.is_valid and second.is_held_elsewhere and len(published) == 1

    with monkeypatch.context() as patch:
        patch.setattr(replica, "LEASE_SECONDS", 0)
        await first.acquire_or_renew()
    pending = asyncio.create_task(term.publish_posts(Posts()))
    await second.acquire_or_renew()
    await first.acquire_or_renew()
    await first.release_lease()
    assert second.is_valid and first.is_held_elsewhere and not pending.done()
    term.has_ended = True
    with pytest.raises(UnavailableError):
        await pending
    assert len(published) == 1


async def test_leader_starts_a_new_term_after_losing_its_store_connection(postgresql_engine):
    term_count = 0

    async def read_backlog():
        nonlocal term_count
        if (term_count := term_count + 1) == 1:
            with postgresql_engine.connect() as db:
                db.exec_driver_sql("SELECT pg_terminate_backend(pg_backend_pid())")
        yield Posts(area="nyc")

    collector = replica.CollectorReplica(
        make_config(), postgresql_engine, AsyncMock(), read_backlog
    )
    task = asyncio.create_task(collector.run_until_cancelled())
    await wait_until(lambda: term_count == 2 or task.done())
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


async def test_unavailable_collector_fails_pending_and_new_requests():
    admission = AdmissionController()

    async def run_request(seconds):
        async with admission.admit_request(1):
            await asyncio.sleep(seconds)

    pending = asyncio.create_task(run_request(600))
    await asyncio.sleep(0)
    admission.set_available(False)
    for request in (pending, run_request(0)):
        with pytest.raises(UnavailableError):
            await request
    admission.set_available(True)
    await run_request(0)


def test_standby_forwards_over_tls_and_takes_over(kafka_server, postgresql_server, tmp_path):
    cert, key = create_self_signed_cert(tmp_path)
    settings = {
        "tls": {"cert_file": str(cert), "key_file": str(key)},
        "access": {"tokens": TOKENS, "public_metrics": True},
    }

    def call_standby(method, request, token):
        address = deployment.get_address("collector_grpc", "collector-2")
        with open_channel(address, token, cert) as channel:
            try:
                return getattr(CollectorServiceStub(channel), method)(request)
            except grpc.RpcError as error:
                return error.code().name

    def push_over_http(name):
        url = f"https://{deployment.get_address('collector_http', name)}/v1/posts?source=app"
        request = urllib.request.Request(url, body, {"Authorization": f"Bearer {FEEDER_TOKEN}"})
        context = ssl.create_default_context(cafile=cert)
        with urllib.request.urlopen(request, context=context) as response:
            return json.load(response)

    def is_leader(name):
        return deployment.read_metric(name, "hubbub_collector_leader") and deployment.is_ready(name)

    body = json.dumps(make_post(time.time(), id="1")).encode()
    with create_kafka_deployment(
        kafka_server, postgresql_server, tmp_path, [Area()], **settings
    ) as deployment:
        deployment.start_processes("collector")
        deployment.start_processes("collector-2")
        assert push_over_http("collector-2")["stored"] == 1
        assert push_over_http("collector")["duplicate"] == 1
        deletion, invalid_push = DeletePostsRequest(ids=["1"]), PushPostsRequest(area="rome")
        assert call_standby("PushPosts", invalid_push, FEEDER_TOKEN) == "INVALID_ARGUMENT"
        assert call_standby("DeletePosts", deletion, FEEDER_TOKEN) == "PERMISSION_DENIED"
        assert call_standby("DeletePosts", deletion, ADMIN_TOKEN).matched == 1
        with deployment.engine.connect() as db:
            entries = [(e.token, e.outcome) for e in audit_log.get_latest_entries(db, 10)]
        assert entries == [("feeder", "denied"), ("admin", "ok")]

        assert deployment.stop_process("collector", signal.SIGTERM) == 0
        deployment.wait_until(lambda: is_leader("collector-2"), "the failover")
        assert call_standby("PushPosts", PushPostsRequest(), FEEDER_TOKEN).accepted == 0
