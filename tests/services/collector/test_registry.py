"""Receipts, edits and deletions, through a collector and a binner that lags behind it."""

import asyncio
import json
import time
from contextlib import asynccontextmanager

import grpc
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sqlalchemy import delete, select

from hubbub.config.area import Area
from hubbub.config.sources import PushSource
from hubbub.services.binner.post_writer import PostWriter
from hubbub.services.collector import pending
from hubbub.services.collector.batch import Batch
from hubbub.services.collector.files.reader import ReadOptions, read_posts
from hubbub.services.collector.ingestor import AreaIngestor
from hubbub.services.collector.publisher import Publisher
from hubbub.store.database import metadata
from hubbub.store.posts import posts
from hubbub.tables import ROW
from hubbub.v1.collector_pb2 import DeletePostsRequest, PushedPost, PushPostsRequest
from tests.services.collector.harness import FakeTopic, make_post, run_collector
from tests.services.collector.test_push import PAST_TIME, call_grpc

AREA = Area(name="nyc")


class BinnedTopic(FakeTopic):
    """Applies its records to the store as the binner does, but only in `read_stored`."""

    def __init__(self, engine):
        super().__init__()
        self.engine, self.applied_count = engine, 0

    def read_stored(self, *names):
        writer = PostWriter(AREA)
        with self.engine.begin() as db:
            for record in self.records[self.applied_count :]:
                writer.remove_posts(record, db)
                if record.columns.id:
                    writer.write_posts(record, 0, [], db)
            self.applied_count = len(self.records)
            return sorted(map(tuple, db.execute(select(*posts.c[names]))))

    def create_ingestor(self, source_settings=None):
        publisher = Publisher(self.publish_record, self.engine, b"key", now=self.get_time)
        return AreaIngestor(AREA, source_settings or {}, publisher)

    async def restart_ingestor(self):
        ingestor = self.create_ingestor()
        for record in self.records[self.applied_count :]:
            await ingestor.load_record(record)
        return ingestor


async def ingest_rows(ingestor, rows, source="push", from_file=False, **batch_fields):
    tables = [pl.DataFrame(rows).with_row_index(ROW)] if rows else []
    tracker = ingestor.sources.get_push_tracker(source)
    return await ingestor.ingest_batch(tracker, tables, Batch(**batch_fields), from_file)


@pytest.fixture
def topic(store_engine):
    return BinnedTopic(store_engine)


@pytest.fixture
def run_api(topic, http_client):
    """Return a context manager that yields a function for HTTP requests to a collector."""

    async def send_request(method, path="posts", body=None, **parameters):
        url = topic.url.removesuffix("posts") + path
        return await (await http_client.request(method, url, json=body, params=parameters)).json()

    @asynccontextmanager
    async def run():
        async with run_collector(topic.engine, topic):
            yield send_request

    return run


KEYS = st.tuples(st.sampled_from(["app", "calls"]), st.sampled_from("12"))
VERSIONS = st.tuples(st.sampled_from("12"), st.integers(0, 1), st.sampled_from(["old", "new"]))
OPERATIONS = st.one_of(
    st.tuples(st.just("push"), st.sampled_from(["app", "calls"]), st.lists(VERSIONS, max_size=3)),
    st.tuples(st.just("delete"), KEYS),
    st.tuples(st.sampled_from(["apply", "restart"])),
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(OPERATIONS, min_size=4, max_size=12), st.sampled_from([0, 1, 100]))
def test_receipts_and_store_match_model_at_any_binner_lag(
    store_engine, monkeypatch, operations, max_posts_in_memory
):
    monkeypatch.setattr(pending, "MAX_POSTS_IN_MEMORY", max_posts_in_memory)
    with store_engine.begin() as db:
        for table in metadata.tables.values():
            db.execute(delete(table))

    async def run_operations():
        topic, model, deleted = BinnedTopic(store_engine), {}, set()
        ingestor = topic.create_ingestor()
        for name, *arguments in operations:
            topic.clock_offset += 2
            if name == "apply":
                topic.read_stored("id")
            elif name == "restart":
                ingestor = await topic.restart_ingestor()
            elif name == "delete":
                source, post_id = key = arguments[0]
                assert await ingestor.find_keys(source, {post_id}) == model.keys() & {key}
                await ingestor.publish_deletions(source, [post_id])
                deleted.add(key)
                model.pop(key, None)
            else:
                source, versions = arguments
                expected = dict.fromkeys(("stored", "edited", "duplicate", "suppressed"), 0)
                for post_id, offset, text in versions:
                    key, content = (source, post_id), (PAST_TIME + offset, text)
                    if key in deleted:
                        expected["suppressed"] += 1
                        continue
                    known = "duplicate" if model.get(key) == content else "edited"
                    expected[known if key in model else "stored"] += 1
                    model[key] = content
                rows = [make_post(PAST_TIME + t, id=i, text=text) for i, t, text in versions]
                receipt = await ingest_rows(ingestor, rows, source)
                assert expected.items() <= receipt.to_response_fields().items()
        stored = topic.read_stored("source", "id", "time", "text")
        assert stored == sorted((*key, *content) for key, content in model.items())

    asyncio.run(run_operations())


@pytest.mark.parametrize("cause", ["restart", "overflow"])
async def test_unapplied_post_is_known_after_restart_or_overflow(topic, monkeypatch, cause):
    ingestor = topic.create_ingestor()
    topic.clock_offset += 2
    await ingest_rows(ingestor, [])
    topic.read_stored("id")
    await ingest_rows(ingestor, [make_post(PAST_TIME, id="1", text="secret")])
    if cause == "restart":
        ingestor = await topic.restart_ingestor()
    else:
        monkeypatch.setattr(pending, "MAX_POSTS_IN_MEMORY", 0)
    receipt = await ingest_rows(ingestor, [make_post(PAST_TIME, id="1", text="secret")])
    assert (receipt.stored, receipt.duplicate) == (0, 1)
    receipt = await ingest_rows(ingestor, [make_post(PAST_TIME + 9, id="1", text="redacted")])
    assert (receipt.stored, receipt.edited) == (0, 1)
    assert topic.read_stored("text") == [("redacted",)]


async def test_older_file_does_not_undo_an_edit_but_a_client_can(topic):
    ingestor = topic.create_ingestor()
    for text, from_file, expected_text in (
        ("secret", True, "secret"),
        ("redacted", True, "redacted"),
        ("secret", True, "redacted"),
        ("secret", False, "secret"),
    ):
        rows = [make_post(PAST_TIME, id="1", text=text)]
        receipt = await ingest_rows(ingestor, rows, from_file=from_file)
        assert topic.read_stored("text") == [(expected_text,)]
        assert receipt.suppressed == (text != expected_text)


async def test_edit_keeps_admission_tick_and_updates_cell(topic):
    ingestor = topic.create_ingestor()
    await ingest_rows(ingestor, [make_post(PAST_TIME, id="1")])
    ((tick, cell),) = topic.read_stored("tick", "cell")
    await ingest_rows(ingestor, [make_post(PAST_TIME, id="1", lat=40.9)])
    with topic.engine.begin() as db:
        writer = PostWriter(AREA)
        assert writer.remove_posts(topic.records[-1], db) == ([("push", "1")], [PAST_TIME])
        writer.write_posts(topic.records[-1], PAST_TIME + 3600, [], db)
    ((new_tick, new_cell),) = topic.read_stored("tick", "cell")
    assert new_tick == tick and new_cell != cell


@pytest.mark.parametrize(
    ("user", "offset", "from_file", "expected_count"),
    [("bob", 60, False, 2), ("bob", 0, False, 1), ("ann", 60, True, 2), ("ann", 0, True, 1)],
)
async def test_reused_id_is_not_an_edit(topic, user, offset, from_file, expected_count):
    ingestor = topic.create_ingestor()
    for row in (make_post(PAST_TIME, text="a"), make_post(PAST_TIME + offset, user, text="b")):
        await ingest_rows(ingestor, [row | {"id": "1"}], from_file=from_file)
    assert len(topic.read_stored("id")) == expected_count


async def test_deletion_from_one_source_leaves_others(topic, run_api):
    async with run_api() as send:
        for source in ("app", "calls"):
            await send("POST", body=make_post(PAST_TIME, id="17"), source=source)
        assert "is in the sources app, calls" in (await send("DELETE", "posts/17"))["error"]
        assert "no parameter 'sorce'" in (await send("DELETE", "posts/17", sorce="app"))["error"]
        assert await send("DELETE", "posts/17.0", source="app") == {"matched": 1}
        assert await send("DELETE", "posts/17", source="app") == {"matched": 0}
        assert topic.read_stored("source") == [("calls",)]
        assert await send("DELETE", "posts/17") == {"matched": 1}
        receipts = [
            await send("POST", body=make_post(PAST_TIME, id="17", text="again"), source=source)
            for source in ("app", "calls", "new")
        ]
    assert [(r["accepted"], r["suppressed"]) for r in receipts] == [(0, 1), (0, 1), (1, 0)]
    assert topic.read_stored("source") == [("new",)]
    assert sum(b"again" in record.SerializeToString() for record in topic.records) == 1


async def test_deletion_by_author_reveals_nothing_and_allows_later_posts(topic, run_api):
    async with run_api() as send:
        rows = [make_post(PAST_TIME, user, id=user) for user in ("ann", "bob")]
        for source in ("app", "calls"):
            await send("POST", body=rows, source=source)
        assert "source is required" in (await send("DELETE", "authors/ann"))["error"]
        assert "no source 'ap'" in (await send("DELETE", "authors/ann", source="ap"))["error"]
        for author in ("ann", "nobody"):
            assert await send("DELETE", f"authors/{author}", source="app") == {}
        assert topic.read_stored("source", "id") == [
            ("app", "bob"),
            ("calls", "ann"),
            ("calls", "bob"),
        ]
    topic.clock_offset += 60
    async with run_api() as send:
        rows = [make_post(PAST_TIME, id="unseen"), make_post(topic.get_time(), id="later")]
        receipt = await send("POST", body=rows, source="app")
    assert (receipt["suppressed"], receipt["stored"]) == (1, 1)
    assert not any(b"nobody" in record.SerializeToString() for record in topic.records)


async def test_grpc_and_cli_report_unmatched_ids(topic, run_api, run_hubbub):
    async with run_api() as send:
        await send("POST", body=[make_post(PAST_TIME, id=post_id) for post_id in "123"])
        response = await call_grpc(topic, DeletePostsRequest(ids=[" 1 ", "8"]))
        assert (response.matched, response.unmatched_ids) == (1, ["8"])
        with pytest.raises(grpc.aio.AioRpcError, match="invalid post id 'NULL'"):
            await call_grpc(topic, DeletePostsRequest(ids=["3", "NULL"]))
        result = await asyncio.to_thread(run_hubbub, "delete", "2", "9", "--server", topic.grpc)
    assert "Deleted 1 post.\nNo post matched 1 id, such as '9'" in result.stdout
    assert topic.read_stored("id") == [("3",)]


@pytest.mark.parametrize(("is_worldwide", "expected_count"), [(False, 4), (True, 2)])
async def test_batch_deletes_ids_and_users(topic, monkeypatch, is_worldwide, expected_count):
    monkeypatch.setattr(PushSource, "is_worldwide", is_worldwide, raising=False)
    ingestor = topic.create_ingestor()
    await ingest_rows(ingestor, [make_post(PAST_TIME, user, id=user) for user in "abc"])
    await ingest_rows(ingestor, [], deleted_ids=["a", "x"], deleted_users=["b", "y"])
    assert topic.read_stored("id") == [("c",)]
    assert sum(len(r.deleted_ids) + len(r.deleted_users) for r in topic.records) == expected_count


async def test_deletion_notices_in_pushed_data_delete_posts(topic, run_api, run_hubbub, tmp_path):
    notices = [{"delete": {"status": {"id_str": post_id}}} for post_id in "12"]
    path = tmp_path / "stream.jsonl"
    path.write_text("\n".join(map(json.dumps, [make_post(PAST_TIME, id="4"), notices[1]])))
    async with run_api() as send:
        await send("POST", body=[make_post(PAST_TIME, id=post_id) for post_id in "123"])
        assert (await send("POST", body=notices[0]))["rejections"] == []
        await asyncio.to_thread(run_hubbub, "push", path, "--server", topic.grpc)
    assert topic.read_stored("id") == [("3",), ("4",)]


async def test_deletion_notice_requires_delete_scope(store_engine, http_client):
    secret = "push-token-0123456789"
    access = {"tokens": {"feeder": {"secret": secret, "scopes": ["push"]}}}
    async with run_collector(store_engine, access=access) as topic:
        body, headers = {"delete": {"status": {"id": 1}}}, {"Authorization": f"Bearer {secret}"}
        response = await http_client.post(topic.url, json=body, headers=headers)
    assert response.status == 403 and not any(record.deleted_ids for record in topic.records)


async def test_identical_posts_of_different_users_get_stable_distinct_ids(topic):
    ingestor, rows = topic.create_ingestor(), [make_post(PAST_TIME, user) for user in "abc"]
    await ingest_rows(ingestor, rows[:2])
    await ingest_rows(ingestor, rows[2:])
    ids = [post_id for (post_id,) in topic.read_stored("id")]
    assert len(set(ids)) == 3
    await ingestor.publish_deletions("push", ids[1:2])
    receipt = await ingest_rows(ingestor, rows[::-1])
    assert (receipt.duplicate, receipt.suppressed, len(topic.read_stored("id"))) == (2, 1, 2)


@pytest.mark.parametrize("deleted_index", range(3))
@pytest.mark.parametrize("users", ["cba", "bca", "b", "cb", "dcab"])
@pytest.mark.parametrize("store_engine", ["sqlite"], indirect=True)
async def test_reordered_file_without_ids_restores_no_deleted_post(
    topic, tmp_path, deleted_index, users
):
    async def ingest_file(users):
        path = tmp_path / "posts.csv"
        pl.DataFrame([make_post(PAST_TIME, user) for user in users]).write_csv(path)
        with read_posts([path], ReadOptions(pseudonym_key=None)) as post_file:
            rows = post_file.to_frame().select("id", "user", "time", "lat", "lon").to_dicts()
        return await ingest_rows(ingestor, rows, from_file=True)

    ingestor = topic.create_ingestor()
    await ingest_file("abc")
    remaining = topic.read_stored("id", "user")
    await ingestor.publish_deletions("push", [remaining.pop(deleted_index)[0]])
    topic.clock_offset += 2 * deleted_index  # the deletion is pending, or else only in the store
    await ingest_rows(ingestor, [])
    topic.read_stored("id")
    receipt = await ingest_file(users)
    assert receipt.suppressed == ("abc"[deleted_index] in users)
    assert receipt.stored == ("d" in users)
    stored = topic.read_stored("id", "user")
    assert set(remaining) <= set(stored) and len(stored) == 2 + receipt.stored


def test_file_numbers_shared_generated_ids_independently_of_key(tmp_path):
    rows = [make_post(PAST_TIME, user) for user in ("ann", "bob", "ann", "eve")]
    pl.DataFrame(rows).write_csv(path := tmp_path / "posts.csv")
    ids = []
    for key in (None, b"one key", b"another key"):
        with read_posts([path], ReadOptions(pseudonym_key=key)) as post_file:
            ids.append(set(post_file.to_frame()["id"]))
    assert len(ids[0]) == 3 and ids[0] == ids[1] == ids[2]


async def test_grpc_post_without_longitude_has_no_coordinates(store_engine):
    now = {"seconds": int(time.time())}
    pushed = [PushedPost(user="a", post_time=now, lat=52.1, **lon) for lon in ({}, {"lon": 0})]
    async with run_collector(store_engine, areas={"world": {}}) as topic:
        response = await call_grpc(topic, PushPostsRequest(posts=pushed))
    assert [(r.index, r.reason) for r in response.rejections] == [(0, "no coordinates")]
    assert topic.published_posts["lon"].to_list() == [0]
