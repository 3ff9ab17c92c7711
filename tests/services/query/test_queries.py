import math

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hubbub.errors import CallError
from hubbub.events.states import LISTED_STATES
from hubbub.search.documents import build_event_document
from hubbub.services.query import filters
from hubbub.services.query.errors import NotFoundError
from hubbub.services.query.queries import QueryService
from hubbub.store import labels
from hubbub.times import DAY, HOUR
from hubbub.v1 import query_pb2 as api
from tests.services.query.samples import NOON, NYC, make_collection, make_event, make_timestamp

WORDS = ["fire", "smoke", "game", "火灾"]


def test_list_events_applies_each_filter(query_store):
    query_store.write_items(
        make_event("fire", NOON + 4, title="FIRE on #Broadway", category="CATEGORY_INCIDENT"),
        make_event("works", NOON + 3, title="Fireworks", probability=0.6, lat=40.76),
        make_event("paris", NOON + 2, area="paris", lat=48.85, lon=2.35, venue="Café de Flore"),
        make_event("fiji", NOON + 1, lat=-17, lon=179.999, keywords=["北京火灾"]),
        make_event("long", NOON - 9 * DAY, 10 * DAY, state="EVENT_STATE_ENDED", lat=40),
        make_event("noise", state="EVENT_STATE_REJECTED"),
        make_event("wrong", state="EVENT_STATE_RETRACTED"),
    )
    assert query_store.list_event_ids() == ["fire", "works", "paris", "fiji", "long"]
    assert query_store.list_event_ids(states=["EVENT_STATE_REJECTED"]) == ["noise"]
    assert (
        query_store.list_event_ids(area="paris")
        == query_store.list_event_ids(words="CAFÉ")
        == ["paris"]
    )
    assert (
        query_store.list_event_ids(words="broadway, the fire!")
        == query_store.list_event_ids(words="fire")
        == ["fire"]
    )
    assert query_store.list_event_ids(words="fire flore") == []
    assert (
        query_store.list_event_ids(words="火灾")
        == query_store.list_event_ids(words="火")
        == ["fiji"]
    )
    assert query_store.list_event_ids(categories=["CATEGORY_INCIDENT", "CATEGORY_SPORT"]) == [
        "fire"
    ]
    assert "works" not in query_store.list_event_ids(min_probability=0.61)
    assert (
        query_store.list_event_ids(start_time=make_timestamp(NOON + 5 * HOUR))
        == query_store.list_event_ids(end_time=make_timestamp(NOON))
        == ["long"]
    )
    assert query_store.list_event_ids(
        box={"south": -20, "west": 170, "north": 0, "east": -170}
    ) == ["fiji"]
    assert query_store.list_event_ids(
        circle={"lat": -17, "lon": -179.999, "radius_metres": 300}
    ) == ["fiji"]
    times_square = {"lat": 40.75, "lon": -73.99}  # "works" is 1,112 m from it
    assert query_store.list_event_ids(circle=times_square | {"radius_metres": 1111}) == ["fire"]
    assert query_store.list_event_ids(circle=times_square | {"radius_metres": 1113}) == [
        "fire",
        "works",
    ]


def test_paginated_sql_results_match_predicates(query_store):
    rng = np.random.default_rng(1)
    stored = [
        make_event(
            f"e{n}",
            NOON + HOUR * int(rng.integers(10)),
            HOUR * int(rng.integers(4)),
            lat=rng.uniform(-80, 80),
            lon=rng.uniform(-180, 180),
            keywords=rng.choice(WORDS, 2),
            probability=rng.random(),
            state=int(rng.integers(1, 6)),
            category=int(rng.integers(1, 6)),
            severity=int(rng.integers(1, 6)) * 20,
            kind=rng.choice(["", "fire", "flood"]),
            recurring=bool(rng.integers(2)),
            parent_id=rng.choice(["", "e1"]),
        )
        for n in range(120)
    ]
    query_store.write_items(*stored)
    lon = st.floats(-180, 180)
    field_strategies = {
        "box": st.builds(
            api.Box, south=st.floats(-90, 0), north=st.floats(0, 90), west=lon, east=lon
        ),
        "circle": st.builds(
            api.Circle, lat=st.floats(-90, 90), lon=lon, radius_metres=st.floats(1e6, 3e7)
        ),
        "start_time": st.integers(0, 5).map(lambda hours: make_timestamp(NOON + hours * HOUR)),
        "end_time": st.integers(6, 12).map(lambda hours: make_timestamp(NOON + hours * HOUR)),
        "min_probability": st.floats(0, 0.8),
        "words": st.sampled_from([*WORDS, "fire -smoke", "-火灾"]),
        "min_severity": st.integers(0, 80),
        "kinds": st.lists(st.sampled_from(["fire", "flood"]), max_size=2),
        "recurring": st.booleans(),
        "parent_id": st.just("e1"),
        "categories": st.lists(st.integers(1, 5), max_size=4),
        "states": st.lists(st.integers(1, 5), max_size=4),
    }

    @given(st.fixed_dictionaries({}, optional=field_strategies), st.integers(3, 30), st.booleans())
    @settings(suppress_health_check=[HealthCheck.too_slow])
    def check_filter(filter_fields, size, by_severity):
        request, listed = api.ListEventsRequest(filter=filter_fields, page_size=size), []
        request.order = api.EVENT_ORDER_SEVERITY if by_severity else api.EVENT_ORDER_UNSPECIFIED
        while True:
            response = query_store.queries.list_events(request)
            listed += response.events
            request.page_token = response.next_page_token
            if not request.page_token:
                break
        conditions = filters.build_field_conditions(request.filter, LISTED_STATES)
        query = filters.parse_filter_words(request.filter)
        expected_ids = [
            event.id
            for event in stored
            if filters.matches_conditions(event, conditions)
            and (not query or query.matches_document(build_event_document(event)))
        ]
        assert sorted(e.id for e in listed) == sorted(expected_ids)
        keys = [(e.severity * by_severity, e.start_time.seconds) for e in listed]
        assert keys == sorted(keys, reverse=True)

    check_filter()


@pytest.mark.parametrize(
    ("fields", "expected_message"),
    [
        ({"page_size": -1}, "page_size"),
        ({"order": 9}, "order"),
        ({"filter": {"min_severity": 101}}, "min_severity"),
        ({"filter": {"kinds": ["blaze"]}}, "unknown kind 'blaze'"),
        ({"page_token": "nonsense"}, "page_token"),
        ({"page_token": "é"}, "page_token"),
        ({"filter": {"area": "nyk"}}, "area 'nyk' not found; expected one of: nyc, paris"),
        ({"filter": {"area": "a\0"}}, "area"),
        ({"filter": {"min_probability": math.nan}}, "min_probability"),
        ({"filter": {"box": {"south": 2, "north": 1}}}, "south"),
        ({"filter": {"circle": {"lat": 91, "radius_metres": 5}}}, "latitude"),
        ({"filter": {"circle": {"lat": 40}}}, "radius"),
        ({"filter": {"start_time": make_timestamp(5), "end_time": make_timestamp(4)}}, "before"),
        ({"filter": {"start_time": make_timestamp(2**62)}}, "years"),
        ({"filter": {"words": "%"}}, "no searchable term"),
        ({"filter": {"words": "fire " * 100}}, "200 characters"),
        ({"filter": {"states": [17]}}, "state"),
    ],
)
def test_invalid_list_request_error_names_cause(fields, expected_message):
    queries = QueryService(None, [NYC, NYC.model_copy(update={"name": "paris"})])
    with pytest.raises(CallError, match=expected_message):
        queries.list_events(api.ListEventsRequest(**fields))


def test_page_token_is_rejected_with_different_filter(sqlite_store):
    sqlite_store.write_items(make_event("a"), make_event("b"))
    token = sqlite_store.queries.list_events(api.ListEventsRequest(page_size=1)).next_page_token
    with pytest.raises(CallError, match="page_token"):
        sqlite_store.queries.list_events(
            api.ListEventsRequest(filter={"area": "nyc"}, page_token=token)
        )


def test_list_strips_large_fields_and_fits_grpc_message_limit(sqlite_store):
    large_fields = {
        "post_ids": [f"{n:0200}" for n in range(2500)],
        "evidence": {"features": {"z": 1}},
    }
    sqlite_store.write_items(*(make_event(f"e{n}", **large_fields) for n in range(9)))
    first = sqlite_store.queries.list_events(api.ListEventsRequest()).events[0]
    assert (first.post_count, first.post_ids, first.evidence.features) == (2500, [], {})
    full = sqlite_store.queries.list_events(api.ListEventsRequest(full=True))
    assert len(full.events[0].post_ids) == 2500
    assert full.ByteSize() < 4 << 20 and full.next_page_token


def test_get_event_returns_top_posts_first_without_author(query_store):
    for n in range(3):
        query_store.add_post(
            f"p{n}", f"text {n}", NOON + n, url=f"https://example.org/ann/{n}", tags="a,b"
        )
    query_store.add_post("p1", "same id in another file", NOON - 3 * DAY)
    ids = ["p0", "p1", "p2"]
    query_store.write_items(
        make_event("e", post_ids=ids, top_post_ids=["p2"]), make_collection("c", ids)
    )
    first = query_store.get_event("e", page_size=2)
    rest = query_store.get_event("e", page_token=first.next_page_token)
    assert [post.text for post in (*first.posts, *rest.posts)] == ["text 2", "text 0", "text 1"]
    assert (first.posts[0].url, first.posts[0].tags) == ("https://example.org/ann/2", ["a", "b"])
    assert not rest.next_page_token and "987654321" not in str(first)

    without_links = QueryService(query_store.engine, [NYC], post_links=False).get_event(
        api.GetEventRequest(id="e")
    )
    collection_response = query_store.queries.get_collection(api.GetCollectionRequest(id="c"))
    assert [post.url for post in (*without_links.posts, *collection_response.posts)] == [""] * 6
    with pytest.raises(NotFoundError):
        query_store.get_event("nothing")


def test_label_stores_features_and_persists_across_revisions(query_store):
    def set_label(**label_fields):
        query_store.queries.label_event(api.LabelEventRequest(id="e", **label_fields))
        with query_store.engine.connect() as db:
            return labels.get_all_labels(db)

    query_store.write_items(
        make_event("e", evidence={"features": {"z": 4.5, "gap": math.nan}, "model": "m"})
    )
    (stored,) = set_label(real=False)
    assert (stored.real, stored.time, stored.features["z"], stored.model) == (False, NOON, 4.5, "m")
    query_store.write_items(make_event("e", revision=2))
    assert (
        query_store.get_event("e").event.HasField("real")
        and not query_store.get_event("e").event.real
    )
    assert set_label() == []
    assert not query_store.get_event("e").event.HasField("real")


def test_list_collections_filters_and_links_events(query_store):
    hamburg = {"types": ["Football"], "places": ["St. Pauli"], "lat": 53.55, "lon": 9.97}
    query_store.write_items(
        make_collection("match", ["a", "b"], NOON + 1, terms=["millerntor"], users=9, **hamburg),
        make_collection("gig", ["c"], title="Jazz night", types=["concert"], users=1),
        make_collection("gone", ["d"]),
        make_event("goal", post_ids=["a", "b"]),
        make_event("noise", post_ids=["c"], state="EVENT_STATE_REJECTED"),
        make_event("abroad", post_ids=["c"], area="paris"),
    )
    query_store.write_items(make_collection("gone", ["d"], revision=2, dissolved=True))
    assert [(c.id, c.event_ids) for c in query_store.list_collections()] == [
        ("match", ["goal"]),
        ("gig", []),
    ]
    for filter_fields in (
        {"type": "football", "place": "st. pauli"},
        {"words": "Millerntor"},
        {"min_users": 2},
        {"event_id": "goal"},
        {"circle": {"lat": 53.5, "lon": 10, "radius_metres": 9000}},
    ):
        assert [item.id for item in query_store.list_collections(**filter_fields)] == ["match"]
    for filter_fields in (
        {"type": "concert", "place": "St. Pauli"},
        {"type": "%"},
        {"event_id": "abroad"},
    ):
        assert not query_store.list_collections(**filter_fields)


def test_hyphen_excludes_a_word(query_store):
    query_store.write_items(
        make_event("airport", title="Stroomstoring near Schiphol"),
        make_event("town", title="Stroomstoring", place_name="Amsterdam Zuid-Oost"),
    )
    assert query_store.list_event_ids(words="stroomstoring -schiphol") == ["town"]
    assert query_store.list_event_ids(words="-Zuid-Oost") == ["airport"]
    assert query_store.list_event_ids(words="zuid-oost") == ["town"]
