"""Store contract tests, run on both SQLite and PostgreSQL."""

import math
from concurrent.futures import ThreadPoolExecutor
from subprocess import run
from sys import executable

import numpy as np
import polars as pl
import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from hubbub.cells import OUTSIDE
from hubbub.posts import zip_keys
from hubbub.store import activity, positions, posts, store_metadata
from hubbub.store.database import RETRYABLE_ERRORS, create_store_engine
from hubbub.store.postgresql.binary_arrays import MIN_ENCODED_LENGTH
from hubbub.store.schema import get_schema_versions, load_all_tables, migrate_schema
from hubbub.store.search_index import is_index_object

CELL = 2**40 + 1
POSTS = {
    "id": ["a", "B", "é'%s"],
    "user": [1, -(2**63), 2**63 - 1],
    "time": [7200, 7200, 2**32],
    "area": ["x"] * 3,
    "source": ["s"] * 3,
    "hour": [2, 2, 2**32 // 3600],
    "cell": [CELL, CELL, OUTSIDE],
    "tick": [7500, 7800, 2**32],
    "lat": [1.5, 2.0, math.nan],
    "lon": [0.1, 2.0, math.nan],
    "text": ["", "NULL", '火事 🔥 {"\\'],
}


def test_migrations_match_schema_and_are_idempotent(store_engine):
    migrate_schema(store_engine)
    stored, required = get_schema_versions(store_engine)
    assert stored == required
    with store_engine.connect() as db:
        options = {"include_name": lambda name, *_: not is_index_object(name or "")}
        context = MigrationContext.configure(db, opts=options)
        assert compare_metadata(context, load_all_tables()) == []


def test_concurrent_migrations_are_serialized(postgresql_server):

    script = "import sys, hubbub.store.schema as s, hubbub.store.database as d;"
    script += "s.migrate_schema(d.create_store_engine(sys.argv[1]))"
    with postgresql_server.create_database() as url, ThreadPoolExecutor() as pool:
        runs = pool.map(run, [[executable, "-c", script, url]] * 3)
        assert [result.returncode for result in runs] == [0, 0, 0]


def test_large_batch_round_trips_and_is_found_by_id_and_user(store_engine):
    columns = {name: values * MIN_ENCODED_LENGTH for name, values in POSTS.items()}
    columns["id"] = [f'{post_id}🔥"\\{index}' for index, post_id in enumerate(columns["id"])]
    columns["located_from_text"] = [True, False, False] * MIN_ENCODED_LENGTH
    columns["precision"] = [0, 1.5, 2] * MIN_ENCODED_LENGTH
    with store_engine.begin() as db:
        assert posts.insert_posts(db, columns) == len(columns["id"])
        by_id = posts.get_source_posts(db, "x", "s", [*columns["id"], *columns["id"], "absent"])
        by_user = posts.get_user_posts(db, "x", [*POSTS["user"], 0])
    expected = pl.DataFrame(columns, strict=False).drop("area", "hour").sort("time", "id")
    assert by_id.select(expected.columns).equals(expected)
    assert by_user.equals(by_id)


def test_posts_round_trip(store_engine):
    with store_engine.begin() as db:
        assert [posts.insert_posts(db, POSTS), posts.insert_posts(db, POSTS)] == [3, 0]
        assert posts.insert_posts(db, {name: [] for name in POSTS}) == 0
        stored = posts.get_posts(db, "x", zip_keys(POSTS["source"], POSTS["id"])).sort(
            "id", descending=True
        )
        for name in ("id", "user", "time", "cell", "lat", "lon", "text"):
            np.testing.assert_array_equal(
                stored[name].to_list(), [POSTS[name][i] for i in (2, 0, 1)]
            )
        assert posts.get_posts_in_cells(db, "x", [CELL], 0, 9000, as_of=7800)["id"].to_list() == [
            "B",
            "a",
        ]
        assert posts.get_posts_in_cells(db, "x", [CELL], 0, 9000, as_of=7500)["id"].to_list() == [
            "a"
        ]
        assert len(posts.get_observations(db, "x", 0, 2**40)) == 3


def test_posts_are_unassigned_and_deleted(store_engine):
    with store_engine.begin() as db:
        posts.insert_posts(db, POSTS)
        posts.unassign_cell(db, "x", 1.5, 0.1, 0, 9000)
        assert posts.get_posts_in_cells(db, "x", [CELL], 0, 9000, as_of=9000)["id"].to_list() == [
            "B"
        ]
        keys = zip_keys(["s", "s", "other"], ["B", "B", "é'%s"])
        posts.delete_rows(db, "x", posts.get_posts(db, "x", keys))
        posts.pop_hour(db, "x", 2)
        assert posts.get_posts(db, "x", zip_keys(POSTS["source"], POSTS["id"]))["id"].to_list() == [
            "é'%s"
        ]


def test_upsert_hour_replaces_existing_row(store_engine):
    with store_engine.begin() as db:
        for users in (1.0, 2.0):
            arrays = np.array([CELL]), *np.full((3, 1), users)
            activity.upsert_hour(
                db, "x", activity.HourlyActivity(3600, 7200, "watching", 1.0, 5, *arrays)
            )
        (hour,) = activity.get_hours_between(db, "x", 0, 7200)
        assert (hour.cells.tolist(), hour.users.tolist()) == ([CELL], [2.0])
        assert activity.get_latest_hour(db, "x").end_time == 7200


def test_get_or_create_value_keeps_first_value(store_engine):
    with store_engine.begin() as db:
        assert [store_metadata.get_or_create_value(db, "key", value) for value in "ab"] == [
            "a",
            "a",
        ]


def test_stale_position_cannot_commit(store_engine):
    with store_engine.begin() as db:
        positions.create_positions(db, "step", "topic", 2)
        paused, successor = (positions.get_position(db, "step", "topic", 1) for _ in range(2))
        successor.acquire_lock(db)
        successor.advance_offset(db, 5, b"outputs")
        with pytest.raises(positions.SupersededError):
            paused.acquire_lock(db)
        assert positions.get_offsets(db, "step", "topic") == {0: 0, 1: 5}


def test_stalled_lock_holder_is_terminated(postgresql_server):
    with postgresql_server.create_database() as url:
        migrate_schema(engine := create_store_engine(url))
        with engine.begin() as db:
            positions.create_positions(db, "step", "topic", 1)
        stalled = engine.connect()
        positions.get_position(stalled, "step", "topic", 0).acquire_lock(stalled)
        with engine.begin() as db:
            positions.terminate_lock_holder(db, "step", "topic", 0)
            positions.get_position(db, "step", "topic", 0).acquire_lock(db)
        with pytest.raises(RETRYABLE_ERRORS):
            stalled.commit()
        engine.dispose()
