import random
import secrets
import subprocess
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

import pytest
from sqlalchemy import bindparam, select, update

from hubbub.config.area import Area
from hubbub.posts import PostKey, encode_deleted_keys, to_columns
from hubbub.services.binner.post_writer import PostWriter
from hubbub.store import dead_letters, scrubbing, tombstones
from hubbub.store.dead_letter_redaction import redact_dead_letters
from hubbub.store.posts import insert_posts, posts
from hubbub.store.scrubbing import postgresql, sqlite
from hubbub.v1.events_pb2 import Events
from hubbub.v1.hosts_pb2 import DeadLetter
from hubbub.v1.posts_pb2 import Posts
from tests.services.clusterer.samples import FOOTBALL, combine_posts, make_event_posts
from tests.services.query.samples import NYC, make_event

ROW_COUNT = 4000


@pytest.fixture
def find_stored_numbers(store_engine, request, tmp_path):
    """Return a function that finds the number of each marked text in the store's files."""
    directory = tmp_path
    if store_engine.dialect.name == "postgresql":
        directory = request.getfixturevalue("postgresql_server").data_directory
        if not directory:
            pytest.skip("the files of the server in TEST_POSTGRESQL are not readable")

    def find_numbers(prefix):
        """Runs in another process, since closing a file would release SQLite's locks on it."""
        command = ["grep", "-rahoE", f"{prefix}[0-9]+END", directory]
        output = subprocess.run(command, capture_output=True, text=True).stdout
        return {int(match[len(prefix) : -3]) for match in output.split()}

    return find_numbers


def insert_marked_posts(engine, prefix, numbers):
    """Then grow most rows, so that SQLite rebalances pages and PostgreSQL keeps old versions."""
    rng = random.Random(1)
    columns = dict.fromkeys(("user", "time", "hour", "cell", "tick"), numbers)
    columns |= {"id": [*map(str, numbers)], "text": [f"{prefix}{n}END" for n in numbers]}
    columns |= {name: ["x"] * len(numbers) for name in ("area", "source")}
    growing = rng.sample(numbers, len(numbers) * 3 // 4)
    with engine.begin() as db:
        insert_posts(db, columns)
        db.execute(
            update(posts).filter_by(id=bindparam("post_id")).values(title=bindparam("padding")),
            [{"post_id": str(n), "padding": "x" * rng.randrange(400)} for n in growing],
        )


def delete_posts(engine, numbers):
    record = Posts(**encode_deleted_keys(PostKey("x", str(number)) for number in numbers))
    with engine.begin() as db:
        PostWriter(Area(name="x")).remove_posts(record, db)


@pytest.mark.parametrize("checkpointer", ["previous process", "scrubber", "other process"])
def test_scrub_clears_deleted_rows_from_every_file(
    store_engine, find_stored_numbers, monkeypatch, checkpointer
):
    is_sqlite, prefix = store_engine.dialect.name == "sqlite", secrets.token_hex(4) + "MARK"
    if not is_sqlite and checkpointer == "other process":
        pytest.skip("only SQLite has one checkpointer")
    monkeypatch.setattr(sqlite, "CHECKPOINT_LOG_BYTES", 0)
    monkeypatch.setattr(sqlite, "SWEEP_PAGES_PER_LOCK", 50)
    numbers = list(range(ROW_COUNT))
    deleted = set(random.Random(2).sample(numbers, ROW_COUNT // 2))
    if checkpointer == "previous process":
        insert_marked_posts(store_engine, prefix, numbers)
    scrubber = scrubbing.create_scrubber(store_engine)
    if checkpointer != "previous process":
        assert scrubber.scrub_files() == []
        insert_marked_posts(store_engine, prefix, numbers)
    if checkpointer == "scrubber":
        monkeypatch.setattr(postgresql, "MAX_UNPARTITIONED_BYTES", 10**6)
        scrubber.maintain_files()
    delete_posts(store_engine, deleted)
    if checkpointer == "other process":
        monkeypatch.setattr(sqlite, "CHECKPOINT_LOG_BYTES", 10**9)
        scrubber.maintain_files()
        with store_engine.connect() as db:
            db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    assert find_stored_numbers(prefix) & deleted
    assert scrubber.scrub_files() == []
    assert find_stored_numbers(prefix) == set(numbers) - deleted


@pytest.mark.parametrize("store_engine", ["sqlite"], indirect=True)
def test_sqlite_scrub_during_writes_corrupts_nothing(store_engine, find_stored_numbers):
    scrubber, rng, remaining = scrubbing.create_scrubber(store_engine), random.Random(3), set()

    def write_posts():
        for start in range(0, ROW_COUNT, 100):
            insert_marked_posts(store_engine, "MARK", numbers := [*range(start, start + 100)])
            deleted = rng.sample(sorted(remaining.union(numbers)), 50)
            delete_posts(store_engine, deleted)
            remaining.update(numbers)
            remaining.difference_update(deleted)

    with ThreadPoolExecutor() as executor:
        writing = executor.submit(write_posts)
        while wait([writing], 0.01).not_done:
            with suppress(TimeoutError):
                scrubber.scrub_files()
    writing.result()
    assert scrubber.scrub_files() == []
    assert find_stored_numbers("MARK") == remaining
    with store_engine.connect() as db:
        assert db.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"
        assert set(db.scalars(select(posts.c.text))) == {f"MARK{n}END" for n in remaining}


@pytest.mark.parametrize("store_engine", ["postgresql"], indirect=True)
def test_postgresql_scrub_rewrites_only_one_partition(store_engine, monkeypatch):
    monkeypatch.setattr(postgresql, "MAX_UNPARTITIONED_BYTES", 0)
    monkeypatch.setattr(postgresql, "HOUR", 2**40)  # no other hour begins during the test
    monkeypatch.setattr(postgresql, "DAY", 24 * 2**40)
    insert_marked_posts(store_engine, "MARK", list(range(400)))
    (scrubber := scrubbing.create_scrubber(store_engine)).maintain_files()
    scrubber.scrub_files()

    def get_files():
        query = "SELECT relname, relfilenode FROM pg_class WHERE relkind = 'r' AND relispartition"
        with store_engine.connect() as db:
            return set(db.exec_driver_sql(query).all())

    with store_engine.connect() as db:
        query = "SELECT tableoid::regclass::text FROM posts WHERE id = '7'"
        expected_partition = db.exec_driver_sql(query).scalar()
    old_files = get_files()
    delete_posts(store_engine, [7])
    scrubber.scrub_files()
    assert [name for name, _ in get_files() - old_files] == [expected_partition]


def test_scrub_fails_while_snapshot_can_see_deleted_rows(store_engine, monkeypatch):
    monkeypatch.setattr(postgresql, "SNAPSHOT_TIMEOUT_SECONDS", 0.2)
    scrubber = scrubbing.create_scrubber(store_engine)
    insert_marked_posts(store_engine, "MARK", [1, 2])
    with store_engine.connect() as db:
        is_sqlite = db.dialect.name == "sqlite"
        db.exec_driver_sql("BEGIN" if is_sqlite else "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE")
        db.execute(select(tombstones.tombstones)).all()
        delete_posts(store_engine, [1])
        with pytest.raises(TimeoutError):
            scrubber.scrub_files()
    assert scrubber.scrub_files() == []


@pytest.mark.parametrize("store_engine", ["postgresql"], indirect=True)
def test_ordinary_role_is_told_its_missing_grants(store_engine):
    role = f"role_{secrets.token_hex(4)}"
    with store_engine.connect() as db:  # rolled back
        db.exec_driver_sql(f"CREATE ROLE {role}; SET LOCAL ROLE {role}")
        statements = postgresql.find_missing_log_settings(db)
        assert len(statements) == 2
        db.exec_driver_sql(f"RESET ROLE; {'; '.join(statements)}; SET LOCAL ROLE {role}")
        assert postgresql.find_missing_log_settings(db) == []


def test_dead_letters_lose_only_deleted_and_edited_posts(store_engine):
    frame = combine_posts(make_event_posts("a", FOOTBALL, size=4))
    record = Posts(area=NYC.name, source="app", columns=to_columns(frame))
    revisions = [make_event(i, post_ids=[i], post_sources=["app"]) for i in ("a-0", "a-3")]
    values = [record.SerializeToString(), b"\xff", Events(events=revisions).SerializeToString()]
    record.columns.text[2] = "redacted"
    deletion = Posts(deleted_ids=["a-0"], deleted_users=[frame["user"][1]], ingest_time=2**31)
    with store_engine.begin() as db:
        for topic, value in zip(("posts", "posts", "events"), values, strict=True):
            dead_letters.insert_letter(db, DeadLetter(topic=topic, value=value), 1000)
        PostWriter(NYC).remove_posts(deletion, db)
        PostWriter(NYC).write_posts(record, 0, [], db)
    redact_dead_letters(store_engine, [NYC.name])
    with store_engine.connect() as db:
        table = dead_letters.dead_letters
        posts_value, undecodable, events_value = db.scalars(
            select(table.c.value).order_by("number")
        )
    assert Posts.FromString(posts_value).columns.id == ["a-3"] and undecodable == b""
    assert [event.id for event in Events.FromString(events_value).events] == ["a-3"]
