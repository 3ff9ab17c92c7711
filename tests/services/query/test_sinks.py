import pytest
from sqlalchemy import select

from hubbub.services.query.sinks import EventSink
from hubbub.store import events, labels, scrubbing
from hubbub.store.schema import load_all_tables
from hubbub.times import DAY, HOUR
from hubbub.v1.events_pb2 import EVENT_STATE_OPEN, EVENT_STATE_RETRACTED
from hubbub.v1.query_pb2 import LabelEventRequest
from tests.services.query.samples import NOON, NYC, make_collection, make_event

POST_IDS = ["regretted", "p1", "p2"]
QUOTING_EVENT = make_event(
    "e",
    post_ids=POST_IDS,
    top_post_ids=POST_IDS[:2],
    title="Fire next door to Annabel",
    title_post_id="regretted",
    keywords=["fire", "annabel", "smoke"],
    venue="Annabel's flat",
)
QUOTING_COLLECTION = make_collection(
    "c", POST_IDS, title="Fire next door", title_post_id="regretted", terms=["annabel", "fire"]
)


@pytest.fixture
def post_store(query_store):
    for user, (post_id, lat, fields) in enumerate(
        [
            ("regretted", 40.1, {"text": "Fire next door to Annabel", "venue": "Annabel's flat"}),
            ("p1", 40.2, {"text": "A #fire!"}),
            ("p2", 40.4, {"tags": "smoke,fire"}),
        ]
    ):
        query_store.add_post(post_id, user=user, lat=lat, lon=-74.0, **fields)
    return query_store


def dump_tables(store):
    """Return the lowercased contents of every table except those of deleted ids."""
    excluded_names = ("tombstones", "scrub_marks")
    tables = [t for name, t in load_all_tables().tables.items() if name not in excluded_names]
    with store.engine.connect() as db:
        return str([db.execute(select(table)).all() for table in tables]).lower()


def test_deletion_recomputes_stored_and_in_flight_revisions(post_store):
    post_store.write_items(QUOTING_EVENT, QUOTING_COLLECTION)
    assert "annabel" in dump_tables(post_store)
    post_store.delete_posts("regretted")
    for _ in ("the stored revision", "an in-flight revision"):
        tables = dump_tables(post_store)
        assert "annabel" not in tables and "regretted" not in tables
        response, (collection,) = post_store.get_event("e"), post_store.list_collections()
        assert (response.event.keywords, response.event.state) == (["fire"], EVENT_STATE_OPEN)
        assert sorted(post.id for post in response.posts) == ["p1", "p2"]
        for item in (response.event, collection):
            assert (item.post_count, item.users, item.lat) == (2, 2, pytest.approx(40.3))
        assert collection.title == "fire"
        post_store.write_items(QUOTING_EVENT, QUOTING_COLLECTION)


def test_event_with_one_remaining_user_is_withdrawn_without_location(post_store):
    post_store.write_items(QUOTING_EVENT, QUOTING_COLLECTION)
    post_store.delete_posts("p1", "p2")
    event = post_store.get_event("e").event
    assert (event.state, event.revision) == (EVENT_STATE_RETRACTED, 2)
    assert (event.users, event.lat, event.lon, event.keywords, event.venue) == (0, 0, 0, [], "")
    assert not post_store.list_event_ids() and not post_store.list_collections()
    with post_store.engine.connect() as db:
        assert scrubbing.count_requests(db)


def test_deletion_from_another_source_changes_nothing(post_store):
    post_store.write_items(QUOTING_EVENT, QUOTING_COLLECTION)
    before = post_store.get_event("e"), post_store.list_collections()[:]
    post_store.add_post("regretted", source="other")
    post_store.delete_posts("regretted", source="other")
    assert (post_store.get_event("e"), post_store.list_collections()[:]) == before


def test_retention_expires_posts_then_events(post_store):
    post_store.write_items(QUOTING_EVENT, QUOTING_COLLECTION, make_event("abroad", area="paris"))
    post_store.queries.label_event(LabelEventRequest(id="e", real=True))
    post_store.write_items(time=NOON + NYC.post_days * DAY)
    assert (
        post_store.get_event("e").event.title == QUOTING_EVENT.title
        and post_store.list_collections()
    )

    post_store.write_items(time=NOON + NYC.post_days * DAY + HOUR)
    response = post_store.get_event("e")
    assert (response.event.post_ids, response.posts) == ([], [])
    assert post_store.list_event_ids(words="door") == [] and not post_store.list_collections()

    post_store.write_items(time=NOON + NYC.event_days * DAY + HOUR)
    assert post_store.list_event_ids() == ["abroad"]
    with post_store.engine.connect() as db:
        assert len(labels.get_all_labels(db)) == 1
        assert not db.execute(select(events.listing.members)).all()


def test_sink_restores_event_time(sqlite_store, db):
    sqlite_store.write_items(time=NOON)
    restored_sink = EventSink(NYC)
    restored_sink.restore_state(sqlite_store.event_sink.save_state(), db)
    assert restored_sink.event_time == NOON


def test_event_with_words_exceeding_index_limit_is_stored(query_store):
    query_store.write_items(
        make_event("e", keywords=["fire"], title=" ".join(f"ж{n**7:x}" for n in range(999)))
    )
    assert query_store.list_event_ids(words="fire") == ["e"]


@pytest.mark.parametrize("batch_size", [1, 3])
def test_past_revisions_keep_figures_and_lose_titles_with_a_post(post_store, batch_size):
    revisions = [
        make_event("e", duration=HOUR * users, title=title, users=users, post_ids=POST_IDS[:users])
        for users, title in enumerate(("Annabel", "Smoke", "Fire"), 1)
    ]
    for index in range(0, len(revisions), batch_size):
        post_store.write_items(*revisions[index : index + batch_size])
    post_store.write_items(revisions[-1])  # a repeat adds no revision

    def get_past_revisions():
        return [(past.title, past.users) for past in post_store.get_event("e").event.past_revisions]

    assert get_past_revisions() == [("Annabel", 1), ("Smoke", 2)]
    post_store.delete_posts("regretted")
    assert get_past_revisions() == [("", 1), ("", 2)]


def test_post_without_coordinates_leaves_recomputed_event(post_store):
    """An edit has removed the coordinates of `p3`."""
    post_store.add_post("p3", user=3, text="fire")
    post_store.write_items(make_event("e", post_ids=[*POST_IDS, "p3"]))
    post_store.delete_posts("regretted")
    assert sorted(post.id for post in post_store.get_event("e").posts) == ["p1", "p2"]
