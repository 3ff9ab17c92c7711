import asyncio
import time
from types import SimpleNamespace

from hubbub.config.deployment import Config
from hubbub.services.app.runtime import maintenance
from hubbub.store import posts
from hubbub.times import DAY, HOUR
from tests.services.collector.harness import wait_until


async def test_running_job_expires_posts_only_when_clock_step_lasts(store_engine, monkeypatch):
    clock = SimpleNamespace(now=int(time.time()), offset=0, read_count=0)

    def read_clock():
        clock.read_count += 1
        return clock.now + clock.offset + uptime.offset

    def has_posts():
        with store_engine.connect() as db:
            return posts.has_posts(db, "default")

    uptime = SimpleNamespace(offset=0)
    fake_time = SimpleNamespace(time=read_clock, monotonic=lambda: uptime.offset)
    monkeypatch.setattr(maintenance, "time", fake_time)
    monkeypatch.setattr(maintenance, "POLL_SECONDS", 0.01)
    row = dict.fromkeys(("time", "tick", "ingest_time"), clock.now) | {"hour": clock.now // HOUR}
    row |= {"id": "1", "source": "push", "area": "default", "user": 1, "cell": 0}
    with store_engine.begin() as db:
        posts.insert_posts(db, {name: [value] for name, value in row.items()})
    job = asyncio.create_task(maintenance.run_retention(Config(), store_engine, ["binner"]))
    try:
        await wait_until(lambda: clock.read_count > 1)
        clock.offset, clock.read_count = 400 * DAY, 0
        await wait_until(lambda: clock.read_count > 3)
        assert has_posts()
        uptime.offset = maintenance.CLOCK_STEP_CONFIRMATION_SECONDS
        await wait_until(lambda: not has_posts())
    finally:
        job.cancel()
