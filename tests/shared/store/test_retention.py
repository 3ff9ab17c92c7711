import time

import pytest
from sqlalchemy import func, select

from hubbub.config.area import Area
from hubbub.config.deployment import Config
from hubbub.posts import to_columns
from hubbub.services.app.runtime.local import LocalRuntime
from hubbub.services.app.runtime.pipeline import PIPELINE
from hubbub.services.query.sinks import EventSink
from hubbub.store import checkpoints, dead_letters, events, retention
from hubbub.store.schema import load_all_tables
from hubbub.times import DAY, HOUR
from hubbub.v1.classifier_pb2 import ClassifierState
from hubbub.v1.events_pb2 import EVENT_STATE_ENDED, EVENT_STATE_OPEN, Events
from hubbub.v1.hosts_pb2 import DeadLetter
from hubbub.v1.posts_pb2 import Mark, Posts
from hubbub.v1.wide_pb2 import WideState
from tests.services.clusterer.samples import FOOTBALL, NOON, combine_posts, make_event_posts
from tests.services.query.samples import make_event

AREA = Area(name="nyc", post_days=40, event_days=100, tombstone_days=1)
POST_TABLES = {"posts", "window_parts", "collections", "event_posts", "activity", "dead_letters"}
TOMBSTONE_TABLES = {"tombstones", "author_tombstones"}


def expire_and_list_tables(engine, config, now):
    """Return the names of the tables under test that still have rows."""
    for service in retention.EXPIRY_BY_SERVICE:
        retention.expire_by_ingest_time(engine, config, service, now)
    tables = load_all_tables().tables
    with engine.connect() as db:
        return {
            name
            for name in (*POST_TABLES, *TOMBSTONE_TABLES, "events")
            if db.scalar(select(func.count()).select_from(tables[name]))
        }


@pytest.mark.parametrize("area_is_removed", [False, True])
def test_stopped_stream_of_old_posts_expires_by_ingest_time(store_engine, area_is_removed):
    now, posts = int(time.time()), combine_posts(make_event_posts("a", FOOTBALL))
    record = Posts(
        area=AREA.name,
        columns=to_columns(posts),
        marks=[Mark(start_time=NOON, complete_time=NOON + HOUR, ended=True)],
        deleted_ids=["x"],
        deleted_users=[1],
        ingest_time=now,
    )
    with store_engine.begin() as db:
        runtime = LocalRuntime([AREA], PIPELINE)
        list(runtime.process_message(record, db))
        runtime.save_checkpoints(db)
        event = make_event("e", start=NOON, post_ids=["a-0"])
        EventSink(AREA).process_message(Events(events=[event]), db)
        dead_letters.insert_letter(db, DeadLetter(area=AREA.name), now)

    config = Config(areas={AREA.name: AREA})
    everything = {*POST_TABLES, *TOMBSTONE_TABLES, "events"}
    assert expire_and_list_tables(store_engine, config, now) == everything
    config = Config() if area_is_removed else config
    for days, expected in (
        (39, everything),
        (41, {*TOMBSTONE_TABLES, "events"}),  # tombstones outlive the posts in Kafka
        (47, {"events"}),
        (101, set()),
    ):
        assert expire_and_list_tables(store_engine, config, now + days * DAY) == expected


@pytest.mark.parametrize("area_is_removed", [False, True])
def test_checkpoint_of_stopped_area_loses_its_events(store_engine, area_is_removed):
    now, posts = int(time.time()), combine_posts(make_event_posts("a", FOOTBALL))
    marks = [Mark(start_time=NOON, complete_time=NOON + HOUR, ended=True)]
    event = make_event("e", start=NOON, post_ids=["a-0"], keywords=["annabel"])
    wide = WideState(time=NOON, events=[{"event": event}]).SerializeToString()
    state = ClassifierState(
        time=NOON, followed=[{"event": event}], cases=[{"best": event}], wide=wide
    )
    with store_engine.begin() as db:
        runtime = LocalRuntime([AREA], PIPELINE)
        record = Posts(area=AREA.name, columns=to_columns(posts), marks=marks, ingest_time=now)
        list(runtime.process_message(record, db))
        runtime.save_checkpoints(db)
        EventSink(AREA).process_message(Events(events=[event]), db)
        saved = checkpoints.get_state(db, "classifier", AREA.name)
        checkpoints.replace_state(db, "classifier", AREA.name, saved, state.SerializeToString())

    config = Config(areas={AREA.name: AREA})
    for days, is_expired in ((39, False), (41, True)):
        expire_and_list_tables(store_engine, config, now + days * DAY)
        config = Config() if area_is_removed else config
        with store_engine.connect() as db:
            saved = checkpoints.get_state(db, "classifier", AREA.name)
            (stored_event,) = events.get_events(db, ["e"])
            assert (b"annabel" not in saved) == is_expired
            assert stored_event.state == (EVENT_STATE_ENDED if is_expired else EVENT_STATE_OPEN)
            assert checkpoints.has_checkpoints(db, AREA.name) != (is_expired and area_is_removed)
