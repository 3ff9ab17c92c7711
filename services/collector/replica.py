"""One of several collector replicas. The holder of the lease is the leader, and the rest stand by.

An area's watermarks, cursors and receipts depend on the order of all its posts, so the leader alone
runs the sources and publishes. A standby forwards pushes to it.
"""

import asyncio
import logging
import secrets
import socket
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from prometheus_client import Counter, Gauge
from sqlalchemy import Engine, Row
from sqlalchemy.exc import InterfaceError, OperationalError

from hubbub.config.deployment import Config
from hubbub.config.network import Address
from hubbub.services.collector.forwarding import serve_forwarding
from hubbub.services.collector.metrics import SOURCE_IDLE, SOURCE_IDLE_SECONDS
from hubbub.services.collector.publisher import Publish, ReadBacklog
from hubbub.services.collector.service import Collector
from hubbub.serving.admission import AdmissionController, UnavailableError
from hubbub.serving.listeners import bound_addresses
from hubbub.serving.tls import get_certificate_fingerprint
from hubbub.store import leases
from hubbub.store.database import RETRYABLE_ERRORS
from hubbub.v1.posts_pb2 import Posts

log = logging.getLogger(__name__)

LEASE_NAME = "collector"
LEASE_SECONDS = 8.0
SAFETY_MARGIN_SECONDS = 1.0  # the leader stops publishing this long before its lease expires
POLL_SECONDS = 1.0
MAX_STALL_SECONDS = 25.0  # of one publish, before pushes fail; longer than a broker failover

IS_LEADER = Gauge("hubbub_collector_leader", "1 while this replica holds the collector lease.")
TERMS = Counter("hubbub_collector_terms", "Times that this replica has become the leader.")


class Lease:
    def __init__(self, config: Config, engine: Engine) -> None:
        # Autocommit, so that a frozen replica never holds the row's lock.
        self.config, self.engine = config, engine.execution_options(isolation_level="AUTOCOMMIT")
        address = config.listen.collector_http
        self._host = config.advertised_host or _resolve_host(address.host)
        # Only one process can bind an address, so a restarted one inherits its predecessor's lease.
        self.holder = f"{socket.gethostname()}/{self._host}/{address.port or secrets.token_hex(8)}"
        self.current_row: Row | None = None  # as of the last poll
        self._fingerprint = get_certificate_fingerprint(config.tls) if config.tls else ""
        self._deadline = 0.0  # monotonic
        self._executor = ThreadPoolExecutor(1)  # pushes can occupy every thread of the default one

    @property
    def is_valid(self) -> bool:
        return time.monotonic() < self._deadline

    @property
    def is_held_elsewhere(self) -> bool:
        return self.current_row is not None and self.current_row.holder != self.holder

    async def acquire_or_renew(self) -> None:
        start_time, bound = time.monotonic(), bound_addresses.get("collector_http")
        scheme = "https" if self.config.tls else "http"
        url = f"{scheme}://{Address(self._host, bound.port)}" if bound else ""
        try:
            self.current_row = await self._run_in_store(
                leases.acquire_lease, LEASE_SECONDS, url, self._fingerprint
            )
        except RETRYABLE_ERRORS as error:
            log.warning(
                "cannot reach the lease", extra={"reason": str(getattr(error, "orig", error))}
            )
            return
        is_held = self.current_row and not self.is_held_elsewhere
        self._deadline = start_time + LEASE_SECONDS - SAFETY_MARGIN_SECONDS if is_held else 0

    async def release_lease(self) -> None:
        self._deadline = 0
        with suppress(*RETRYABLE_ERRORS):
            await self._run_in_store(leases.release_lease)

    async def _run_in_store(self, operation: Callable[..., Any], *arguments: Any) -> Any:
        def run_operation() -> Any:
            with self.engine.connect() as db:
                return operation(db, LEASE_NAME, self.holder, *arguments)

        return await asyncio.get_running_loop().run_in_executor(self._executor, run_operation)


class LeaderTerm:
    """Publishes only while the lease is valid, so that a deposed leader moves no watermark."""

    def __init__(self, lease: Lease, publish: Publish) -> None:
        self.lease, self.publish, self.has_ended = lease, publish, False
        self._order_lock = asyncio.Lock()
        self._start_times: dict[object, float] = {}  # of the publishes in flight, oldest first

    @property
    def is_stalled(self) -> bool:
        now = time.monotonic()
        return now - next(iter(self._start_times.values()), now) > MAX_STALL_SECONDS

    async def publish_posts(self, record: Posts) -> None:
        self._start_times[key := object()] = time.monotonic()
        try:
            async with self._order_lock:
                await self._wait_for_lease()
            await self.publish(record)
            await self._wait_for_lease()  # a successor's records may precede this one
        finally:
            del self._start_times[key]

    async def _wait_for_lease(self) -> None:
        while not (self.has_ended or self.lease.is_valid):
            await asyncio.sleep(POLL_SECONDS / 10)
        if self.has_ended:
            raise UnavailableError("this collector is no longer the leader")


class CollectorReplica:
    def __init__(
        self,
        config: Config,
        engine: Engine,
        publish: Publish,
        read_backlog: ReadBacklog | None = None,
    ) -> None:
        Collector(config, engine, publish)  # invalid settings fail at startup, not at a failover
        self.config, self.engine, self.publish = config, engine, publish
        self.read_backlog = read_backlog
        self.lease = Lease(config, engine)
        self.has_role = False

    async def run_until_cancelled(self) -> None:
        while True:
            await self._stand_by()
            try:
                await self._run_as_leader()
            except (OperationalError, InterfaceError) as error:
                # The next term resumes each source from its stored cursor.
                log.warning("cannot reach the store", extra={"reason": str(error.orig)})
                await asyncio.sleep(POLL_SECONDS)
            finally:
                await self.lease.release_lease()

    async def _stand_by(self) -> None:
        """Return when this replica holds the lease."""
        self.has_role = False
        async with serve_forwarding(self.config, lambda: self.lease.current_row):
            await self.lease.acquire_or_renew()
            while not self.lease.is_valid:
                self.has_role = True
                await asyncio.sleep(POLL_SECONDS)
                await self.lease.acquire_or_renew()
            self.has_role = False

    async def _run_as_leader(self) -> None:
        """Return when another replica holds the lease. Its successor resumes from the store."""
        log.info("became the leader")
        TERMS.inc()
        term, admission = LeaderTerm(self.lease, self.publish), AdmissionController()
        collector = Collector(
            self.config,
            self.engine,
            term.publish_posts,
            admission=admission,
            read_backlog=self.read_backlog,
        )
        sources = asyncio.create_task(collector.run_sources())
        renewal = asyncio.create_task(self._renew_until_lost(term))
        self.has_role = True
        try:
            with IS_LEADER.track_inprogress():
                while not (sources.done() or renewal.done()):
                    admission.set_available(not term.is_stalled)
                    await asyncio.wait(
                        [sources, renewal], timeout=POLL_SECONDS, return_when="FIRST_COMPLETED"
                    )
            (renewal if renewal.done() else sources).result()
        finally:
            sources.cancel()
            await asyncio.gather(sources, return_exceptions=True)  # drains, while the lease renews
            term.has_ended = True
            renewal.cancel()
            SOURCE_IDLE.clear()
            SOURCE_IDLE_SECONDS.clear()

    async def _renew_until_lost(self, term: LeaderTerm) -> None:
        while not self.lease.is_held_elsewhere:
            await asyncio.sleep(POLL_SECONDS)
            await self.lease.acquire_or_renew()
        term.has_ended = True
        log.warning("lost the lease to another replica")


def _resolve_host(bind_host: str) -> str:
    """Return the address at which other replicas reach a listener that is bound to `bind_host`."""
    if bind_host not in ("0.0.0.0", "::"):
        return bind_host
    family = socket.AF_INET if bind_host == "0.0.0.0" else socket.AF_UNSPEC
    with suppress(socket.gaierror):
        return str(socket.getaddrinfo(socket.gethostname(), None, family)[0][4][0])
    return socket.gethostname()
