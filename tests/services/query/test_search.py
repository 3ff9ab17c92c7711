"""Search on both databases: the same results as `Query.matches`, and no trace of removed posts."""

import secrets
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubbub.posts import PostKey
from hubbub.search.documents import build_document
from hubbub.search.query import parse_query
from hubbub.services.query.feed import ChangeFeed
from hubbub.store import events, posts, retention, scrubbing, search_index
from hubbub.store.scrubbing import postgresql
from hubbub.times import DAY, HOUR
from hubbub.v1.query_pb2 import EventFilter, WatchEventsRequest
from tests.services.query.samples import NOON, NYC, make_collection, make_event
from tests.shared.search.test_query import VECTORS

TERMS = ["fire", "main", "tree", "fir*", '"fire on main"', '"on fire"', "火", "朝阳区", "the"]
QUERIES = st.recursive(
    st.sampled_from(TERMS),
    lambda inner: st.builds(
        str.format, st.sampled_from(["({} {})", "({} OR {})", "-({})"]), inner, inner
    ),
    max_leaves=6,
)


def write_event_with_posts(store, event_id, texts, **post_fields):
    ids = [f"{event_id}-{index}" for index in range(len(texts))]
    for index, text in enumerate(texts):
        store.add_post(ids[index], text, user=index, lat=40.75, lon=-73.99, **post_fields)
    store.write_items(make_event(event_id, title="", post_ids=ids))


@pytest.mark.parametrize("max_sorted_matches", [0, 100], ids=["scan", "sort"])
def test_database_results_equal_vectors(query_store, monkeypatch, max_sorted_matches):
    monkeypatch.setattr(search_index, "MAX_SORTED_MATCHES", max_sorted_matches)
    for name, vector in VECTORS["documents"].items():
        write_event_with_posts(query_store, name, vector["texts"])

    def check_query(words, expected_ids):
        assert sorted(query_store.list_event_ids(words=words)) == sorted(expected_ids), words
        assert query_store.queries.count_events(EventFilter(words=words)) == len(expected_ids)

    for vector in VECTORS["queries"]:
        if vector["matches"] is not None:
            check_query(vector["query"], vector["matches"])

    @given(QUERIES)
    def check_generated_query(words):
        query, documents = parse_query(words), VECTORS["documents"]
        check_query(
            words, [n for n in documents if query.matches_document(documents[n]["document"])]
        )

    check_generated_query()
    check_query("-(a OR b -(" * 4 + "fire", ["chinese", "fire", "fireworks", "outage", "stabbing"])


def test_phrase_is_found_late_in_large_event(query_store):
    """PostgreSQL keeps 256 positions of a token, up to position 16,383."""
    text = " ".join(f"fire {index}" for index in range(10_000))
    write_event_with_posts(query_store, "large", [f"{text} fire contained"])
    assert query_store.list_event_ids(words='"fire contained"') == ["large"]
    assert query_store.list_event_ids(words='"contained fire"') == []


def test_index_follows_revisions_and_edits(query_store):
    write_event_with_posts(query_store, "e", ["smoke", "sirens", "flames"])
    query_store.add_post("late", "evacuated", user=9, lat=40.75, lon=-73.99, venue="Pier Nine")
    ids = ["e-0", "e-1", "e-2", "late"]
    query_store.write_items(make_event("e", title="Blaze", place_name="Gastown", post_ids=ids))
    assert query_store.list_event_ids(words='smoke evacuate blaze gastown "pier nine"') == ["e"]

    with query_store.engine.begin() as db:
        db.execute(posts.posts.update().filter_by(id="e-0").values(text="steam"))
    revision = make_event("e", title="Leak", post_ids=ids)
    query_store.write_items(revision, deleted_keys=[PostKey("feed", "e-0")])
    assert query_store.list_event_ids(words="steam sirens -smoke -blaze") == ["e"]


def test_collection_is_found_by_type(query_store):
    query_store.write_items(make_collection("c", ["p"], title="Keynote", types=["Conference"]))
    assert [c.id for c in query_store.list_collections(words="conferences")] == ["c"]
    assert not query_store.list_collections(words="concert")


async def test_watch_searches_posts(sqlite_store):
    write_event_with_posts(sqlite_store, "other", ["a parade"])
    write_event_with_posts(sqlite_store, "fire", ["two fires"])
    request = WatchEventsRequest(filter={"words": "fire"}, cursor="0")
    responses = ChangeFeed(sqlite_store.queries).watch_events(request)
    assert [(await anext(responses)).event.id for _ in range(2)] == ["", "fire"]
    await responses.aclose()


@pytest.mark.parametrize("cause", ["deletion", "event time", "ingest time"])
def test_removed_post_leaves_no_bytes_in_index(query_store, request, monkeypatch, cause):
    """The word is stored in upper case, so only the index holds its lower-case form."""
    word, engine = secrets.token_hex(10) + "z", query_store.engine
    directory = Path(engine.url.database).parent
    if engine.dialect.name == "postgresql":
        if not (data_directory := request.getfixturevalue("postgresql_server").data_directory):
            pytest.skip("the files of the server in TEST_POSTGRESQL are not readable")
        with engine.connect() as db:
            query = "SELECT oid FROM pg_database WHERE datname = current_database()"
            oid = db.exec_driver_sql(query).scalar()
        directory = next(data_directory.rglob(f"base/{oid}"))

    def scrub_and_find_word():
        if engine.dialect.name == "postgresql":
            with engine.begin() as db:
                db.exec_driver_sql("ANALYZE event_documents")
        scrubber.scrub_files()
        suffix = word[4:].encode()  # FTS5 omits the prefix shared with the previous token
        return any(suffix in path.read_bytes() for path in directory.iterdir())

    texts = [word.upper(), "smoke", "smoke", "smoke"]
    write_event_with_posts(query_store, "e", texts, ingest_time=NOON)
    if cause == "deletion":
        monkeypatch.setattr(postgresql, "MAX_UNPARTITIONED_BYTES", 0)
    (scrubber := scrubbing.create_scrubber(engine)).maintain_files()
    assert scrub_and_find_word() and query_store.list_event_ids(words=word) == ["e"]
    expiry_time = NOON + NYC.post_days * DAY + 2 * HOUR
    if cause == "deletion":
        query_store.delete_posts("e-0")
    elif cause == "event time":
        query_store.write_items(time=expiry_time)
    else:
        with engine.begin() as db:
            retention.expire_events(db, NYC, expiry_time, "ingest_time")
    assert not scrub_and_find_word()
    assert query_store.list_event_ids(words=f"-{word}") == ["e"]


def test_expired_event_leaves_no_document(query_store):
    query_store.write_items(make_event("e", title="Fire"))
    index = events.listing.search_index
    with query_store.engine.begin() as db:
        assert index.get_documents(db, ["e"]) == {"e": build_document(["Fire"])}
        retention.expire_events(db, NYC, NOON + (NYC.event_days + 1) * DAY, "start_time")
        assert index.get_documents(db, ["e"]) == {}
