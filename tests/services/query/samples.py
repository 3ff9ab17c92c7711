"""Factories for synthetic events and collections, and a store populated through the sinks."""

import time

from hubbub.config.area import Area
from hubbub.posts import encode_deleted_keys
from hubbub.services.binner.post_writer import PostWriter
from hubbub.services.query.maps import EVENT_SINK_NAME
from hubbub.services.query.queries import QueryService
from hubbub.services.query.sinks import CollectionSink, EventSink
from hubbub.store import checkpoints, posts
from hubbub.store.database import upsert_rows
from hubbub.times import HOUR
from hubbub.v1 import query_pb2 as api
from hubbub.v1.collections_pb2 import Collection, Collections
from hubbub.v1.events_pb2 import Event, Events
from hubbub.v1.posts_pb2 import Posts

NOON = 1_354_363_200  # 2012-12-01T12:00Z
NYC = Area(name="nyc", timezone="America/New_York", bbox=(40, -75, 41, -73), grid=(10, 10))
PARIS = Area(name="paris", timezone="Europe/Paris")


def make_timestamp(seconds):
    return {"seconds": int(seconds)}


def make_event(event_id, start=NOON, duration=HOUR, **fields):
    defaults = {
        "area": "nyc",
        "revision": 1,
        "state": "EVENT_STATE_OPEN",
        "start_time": make_timestamp(start),
        "end_time": make_timestamp(start + duration),
        "update_time": make_timestamp(start + duration),
        "lat": 40.75,
        "lon": -73.99,
        "title": "Something is up",
        "category": "CATEGORY_OTHER",
        "probability": 0.9,
        "users": 12,
    }
    return Event(id=event_id, **defaults | fields)


def make_recent_event(event_id, **fields):
    """Return an event whose `update_time` is the current time."""
    return make_event(event_id, start=time.time() - HOUR, **fields)


def make_collection(collection_id, post_ids, start=NOON, **fields):
    defaults = {
        "area": "nyc",
        "revision": 1,
        "start_time": make_timestamp(start),
        "end_time": make_timestamp(start + HOUR),
    }
    return Collection(id=collection_id, post_ids=post_ids, **defaults | fields)


class SampleStore:
    def __init__(self, engine):
        self.engine = engine
        self.queries = QueryService(engine, [NYC, PARIS])
        self.event_sink, self.collection_sink = EventSink(NYC), CollectionSink(NYC)

    def write_items(self, *items, deleted_keys=(), time=NOON):
        common = {"area": "nyc", "end_time": time, **encode_deleted_keys(deleted_keys)}
        events = [item for item in items if isinstance(item, Event)]
        collections = [item for item in items if isinstance(item, Collection)]
        with self.engine.begin() as db:
            self.event_sink.process_message(Events(events=events, **common), db)
            self.collection_sink.process_message(Collections(collections=collections, **common), db)

    def set_classified_time(self, time):
        """Store the event sink's checkpoint, as the runtime does."""
        row = {"service": EVENT_SINK_NAME, "area": "nyc", "shard": 0, "state": b""}
        with self.engine.begin() as db:
            upsert_rows(db, checkpoints.checkpoints, [row | {"event_time": time}])

    def add_post(self, post_id, text="", time=NOON, **fields):
        row = {"id": post_id, "user": 987654321, "time": time, "area": "nyc", "source": "feed"}
        row |= {"hour": time // HOUR, "cell": 0, "tick": time, "text": text, **fields}
        with self.engine.begin() as db:
            posts.insert_posts(db, {column: [value] for column, value in row.items()})

    def delete_posts(self, *ids, source="feed"):
        """Delete `ids` from the posts table, as the binner does, then notify the sinks."""
        with self.engine.begin() as db:
            record = Posts(deleted_ids=ids, deleted_sources=[source] * len(ids))
            keys, _ = PostWriter(NYC).remove_posts(record, db)
        self.write_items(deleted_keys=keys)

    def get_event(self, event_id, **request):
        return self.queries.get_event(api.GetEventRequest(id=event_id, **request))

    def list_event_ids(self, **filter_fields):
        response = self.queries.list_events(
            api.ListEventsRequest(filter=filter_fields, page_size=1000)
        )
        return [event.id for event in response.events]

    def list_collections(self, **filter_fields):
        return self.queries.list_collections(
            api.ListCollectionsRequest(filter=filter_fields)
        ).collections
