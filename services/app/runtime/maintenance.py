"""The periodic jobs of `up` and the services: retention by ingest time, and scrubbing."""

import asyncio
import logging
import time
from collections.abc import Collection
from contextlib import suppress

from prometheus_client import Gauge
from sqlalchemy import Engine

from hubbub.config.deployment import Config
from hubbub.services.app.runtime.process import Component
from hubbub.services.collector.steady_clock import SteadyClock
from hubbub.store import retention, scrubbing
from hubbub.store.database import RETRYABLE_ERRORS
from hubbub.store.dead_letter_redaction import redact_dead_letters
from hubbub.times import HOUR

log = logging.getLogger(__name__)

POLL_SECONDS = 2
SETTLE_SECONDS = 8  # for a deletion to reach the last stage, and for outboxes to be cleared
PAUSE_FACTOR, MAX_PAUSE_SECONDS = 10, 25  # after a scrub, as a multiple of its duration
CLOCK_STEP_CONFIRMATION_SECONDS = 15  # a briefly wrong system clock must not expire rows
SCRUBBING_SERVICE = "binner"

UNSCRUBBED_LOCATIONS = Gauge(
    "hubbub_unscrubbed_locations", "Store locations that the last scrub could not clear"
)


def create_maintenance_components(
    config: Config, engine: Engine, services: Collection[str] = retention.EXPIRY_BY_SERVICE
) -> list[Component]:
    """Return the jobs of a process that runs `services`."""
    expiring = [service for service in services if service in retention.EXPIRY_BY_SERVICE]
    components = [Component(lambda: run_retention(config, engine, expiring))] if expiring else []
    if SCRUBBING_SERVICE in services:
        scrubber = scrubbing.create_scrubber(engine)
        components.append(Component(lambda: run_scrubbing(config, engine, scrubber)))
    return components


async def run_retention(config: Config, engine: Engine, services: Collection[str]) -> None:
    """Expire rows at the start, and whenever the wall clock enters another hour."""
    expired_hour = None
    clock = SteadyClock(time.time, time.monotonic, CLOCK_STEP_CONFIRMATION_SECONDS)
    while True:
        if (now := int(clock.get_time())) // HOUR != expired_hour:
            try:
                for service in services:
                    await asyncio.to_thread(
                        retention.expire_by_ingest_time, engine, config, service, now
                    )
                expired_hour = now // HOUR
            except RETRYABLE_ERRORS as error:
                log.warning("retention will be retried", extra={"cause": type(error).__name__})
        await asyncio.sleep(POLL_SECONDS)


async def run_scrubbing(config: Config, engine: Engine, scrubber: scrubbing.Scrubber) -> None:
    """Scrub the store after each group of requests, including those from before a restart."""
    scrubbed_count, reported_locations = 0, set[str]()
    while True:
        await _maintain_files(scrubber, POLL_SECONDS)
        pause_seconds: float = SETTLE_SECONDS
        try:
            if await asyncio.to_thread(_count_requests, engine) == scrubbed_count:
                continue
            await _maintain_files(scrubber, SETTLE_SECONDS / 2)  # one scrub serves every stage
            request_count = await asyncio.to_thread(_count_requests, engine)
            await _maintain_files(scrubber, SETTLE_SECONDS / 2)
            start_time = time.monotonic()
            await asyncio.to_thread(redact_dead_letters, engine, config.areas)
            locations = await asyncio.to_thread(scrubber.scrub_files)
            scrubbed_count = request_count
            pause_seconds = min(PAUSE_FACTOR * (time.monotonic() - start_time), MAX_PAUSE_SECONDS)
        except OSError as error:
            locations = [f"the store, until a retry succeeds: {error}"]
        except RETRYABLE_ERRORS as error:
            locations = [f"the store, until a retry succeeds: {type(error).__name__}"]
        UNSCRUBBED_LOCATIONS.set(len(locations))
        for location in set(locations) - reported_locations:
            log.warning("deleted rows may remain on disk", extra={"location": location})
        reported_locations = set(locations)
        await _maintain_files(scrubber, pause_seconds)


async def _maintain_files(scrubber: scrubbing.Scrubber, seconds: float) -> None:
    """Call `scrubber.maintain_files` at every poll, for `seconds`."""
    deadline = time.monotonic() + seconds
    while (remaining_seconds := deadline - time.monotonic()) > 0:
        await asyncio.sleep(min(remaining_seconds, POLL_SECONDS))
        with suppress(OSError, *RETRYABLE_ERRORS):  # the next poll repeats it
            await asyncio.to_thread(scrubber.maintain_files)


def _count_requests(engine: Engine) -> int:
    with engine.connect() as db:
        return scrubbing.count_requests(db)
