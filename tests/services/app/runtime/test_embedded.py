import asyncio
from contextlib import asynccontextmanager

import pytest
from pydantic import SecretStr

from hubbub.config.area import Area
from hubbub.config.deployment import Config
from hubbub.errors import InputError
from hubbub.services.app.runtime.embedded import PipelineWriter
from hubbub.services.app.runtime.stores import (
    check_layouts,
    check_pseudonym_key,
    resolve_area_layouts,
    resolve_pseudonym_key,
)
from hubbub.store import checkpoints, dead_letters
from hubbub.v1.posts_pb2 import Posts
from tests.services.app.runtime import sum_stage
from tests.services.app.runtime.sum_stage import AREAS, OUTAGE_VALUE, POISON_VALUE, SumStageSpec
from tests.services.collector.harness import wait_until

SPEC = SumStageSpec("tally", "tally", "posts", "Posts", "")


@asynccontextmanager
async def start_writer(engine):
    writer = PipelineWriter(engine, AREAS.values(), [SPEC])
    task = asyncio.create_task(writer.run_commit_loop())
    yield writer, task
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)


def make_posts(addend):
    return Posts(area="default", ingest_time=addend)


def read_stored_sum(engine):
    with engine.connect() as db:
        return checkpoints.get_event_time(db, "tally", "default")


async def test_concurrent_records_share_one_commit_and_survive_restart(store_engine):
    async with start_writer(store_engine) as (writer, _):
        await asyncio.gather(*(writer.publish_posts(make_posts(1)) for _ in range(50)))
        assert (read_stored_sum(store_engine), writer.position.version) == (50, 1)
    async with start_writer(store_engine) as (writer, _):
        await writer.publish_posts(make_posts(1))
        assert read_stored_sum(store_engine) == 51


async def test_failed_commit_acknowledges_no_record(store_engine):
    async with start_writer(store_engine) as (writer, task):
        publishes = (writer.publish_posts(make_posts(addend)) for addend in (1, OUTAGE_VALUE))
        outcomes = await asyncio.gather(*publishes, return_exceptions=True)
        assert [type(outcome) for outcome in outcomes] == [ConnectionError] * 2
        assert isinstance(task.exception(), ConnectionError)
        with pytest.raises(ConnectionError):
            await writer.publish_posts(make_posts(1))
    assert read_stored_sum(store_engine) == 0


async def test_stage_error_is_dead_lettered_and_can_be_replayed(store_engine, monkeypatch):
    def list_letters():
        with store_engine.connect() as db:
            return dead_letters.list_letters(db)

    async with start_writer(store_engine) as (writer, _):
        await writer.publish_posts(make_posts(1))
        await asyncio.gather(*(writer.publish_posts(make_posts(n)) for n in (2, POISON_VALUE, 4)))
        await writer.publish_posts(make_posts(8))
        (letter,) = list_letters()
        assert (read_stored_sum(store_engine), letter.cause) == (15, "stage_error")

        monkeypatch.setattr(sum_stage, "POISON_VALUE", None)
        with store_engine.begin() as db:
            dead_letters.request_replay(db, letter.number)
        replay_task = asyncio.create_task(writer.run_replay_loop())
        await wait_until(lambda: not list_letters())
        replay_task.cancel()
    assert read_stored_sum(store_engine) == 15 + POISON_VALUE


async def test_error_in_later_stage_keeps_effects_of_earlier_stage(store_engine):
    sink_spec = SumStageSpec("sink", "query", "events", "Events", "")
    writer = PipelineWriter(store_engine, AREAS.values(), [SPEC, sink_spec])
    task = asyncio.create_task(writer.run_commit_loop())
    await asyncio.gather(*(writer.publish_posts(make_posts(n)) for n in (600, 66, 1)))
    task.cancel()
    with store_engine.connect() as db:
        assert [letter.stage for letter in dead_letters.list_letters(db)] == ["sink"]
        assert checkpoints.get_event_time(db, "sink", "default") == 600 + 667
    assert read_stored_sum(store_engine) == 667


async def test_second_writer_on_same_store_fails(store_engine):
    async with (
        start_writer(store_engine) as (first, _),
        start_writer(store_engine) as (second, task),
    ):
        await first.publish_posts(make_posts(1))
        with pytest.raises(ConnectionError):
            await second.publish_posts(make_posts(10))
        assert "another process" in str(task.exception())
    assert read_stored_sum(store_engine) == 1


async def test_layout_change_is_rejected_after_first_record(store_engine):
    with store_engine.begin() as db:
        check_layouts(db, [Area(tick=1)])
        check_layouts(db, [Area()])
    async with start_writer(store_engine) as (writer, _):
        await writer.publish_posts(make_posts(1))
    with store_engine.begin() as db:
        check_layouts(db, [Area(min_users=5), Area(name="new", tick=1)])
        with pytest.raises(InputError, match=r"shards was 2 and is now 4.*--rebuild default"):
            check_layouts(db, [Area(shards=4)])


@pytest.mark.parametrize(
    ("settings", "expected_count"), [({}, 5), ({"shards": 3}, 3), ({"method": "paper"}, 8)]
)
def test_area_keeps_its_stored_shard_count_unless_it_is_set(store_engine, settings, expected_count):
    with store_engine.begin() as db:
        check_layouts(db, [Area(shards=5)])
    config = resolve_area_layouts(store_engine, Config(areas={"default": settings, "new": {}}))
    assert [area.shards for area in config.areas.values()] == [expected_count, 2]


def test_pseudonym_key_is_generated_once_and_other_keys_are_rejected(store_engine, tmp_path):
    config, path = Config(data=tmp_path), tmp_path / "pseudonym.key"
    key = resolve_pseudonym_key(config, store_engine).pseudonym_key
    assert resolve_pseudonym_key(config, store_engine).pseudonym_key == key
    assert path.stat().st_mode & 0o077 == 0
    with pytest.raises(InputError, match="does not match"):
        check_pseudonym_key(store_engine, SecretStr("another key altogether"))
    path.unlink()
    with pytest.raises(InputError, match="is missing"):
        resolve_pseudonym_key(config, store_engine)
