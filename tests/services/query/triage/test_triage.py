"""Triage through the service, and what later revisions, merges, deletion and retention do to it."""

import pytest

from hubbub.errors import CallError
from hubbub.events.states import ENDED, MERGED, REJECTED, RETRACTED
from hubbub.events.triage import ACKNOWLEDGED, CONFIRMED, DISMISSED, NEW
from hubbub.services.query.triage.digest import build_digest
from hubbub.services.query.triage.service import TriageService
from hubbub.serving.access import Caller, set_caller
from hubbub.store import labels, sources, triage
from hubbub.times import DAY, HOUR
from hubbub.v1 import triage_pb2 as api
from tests.services.query.samples import NOON, NYC, make_event


def triage_event(store, event_id, status=0, **fields):
    request = api.TriageEventRequest(id=event_id, status=status, **fields)
    return TriageService(store.queries).triage_event(request)


def get_history(store, event_id):
    request = api.GetTriageHistoryRequest(id=event_id)
    return TriageService(store.queries).get_history(request).history


def get_labels(store):
    with store.engine.connect() as db:
        return {label.event_id: label.real for label in labels.get_all_labels(db)}


def test_actions_are_recorded_once_and_survive_revisions(query_store):
    query_store.write_items(make_event("e"), make_event("other"))
    with set_caller(Caller("desk")):
        for _ in range(2):
            triage_event(query_store, "e", ACKNOWLEDGED, user="Ana")
        triage_event(query_store, "e", owner="Bo", note=" Called the police. ")
    query_store.write_items(make_event("e", revision=2, users=40))
    event = query_store.get_event("e").event
    assert (event.users, event.triage.status, event.triage.note_count) == (40, ACKNOWLEDGED, 1)
    assert [
        (a.user, a.token, a.status, a.owner, a.note) for a in get_history(query_store, "e")
    ] == [
        ("Ana", "desk", ACKNOWLEDGED, "Ana", ""),
        ("desk", "desk", 0, "Bo", "Called the police."),
    ]
    assert query_store.list_event_ids(owner="Bo") == ["e"]
    assert query_store.list_event_ids(triage_statuses=[NEW]) == ["other"]
    assert triage_event(query_store, "e", owner="").event.triage.owner == ""


def test_dismissal_hides_and_labels_until_it_is_undone(sqlite_store):
    sqlite_store.write_items(make_event("e"))
    triage_event(sqlite_store, "e", DISMISSED)
    sqlite_store.write_items(make_event("e", revision=2))
    assert (sqlite_store.list_event_ids(), get_labels(sqlite_store)) == ([], {"e": False})
    assert sqlite_store.list_event_ids(triage_statuses=[DISMISSED]) == ["e"]
    assert not triage_event(sqlite_store, "e", NEW).event.HasField("real")
    assert (sqlite_store.list_event_ids(), get_labels(sqlite_store)) == (["e"], {})


def test_confirmation_promotes_rejected_candidate_until_it_is_undone(sqlite_store):
    sqlite_store.write_items(make_event("e", state=REJECTED))
    event = triage_event(sqlite_store, "e", CONFIRMED).event
    assert (event.state, event.triage.overridden_state, event.revision) == (ENDED, REJECTED, 2)
    assert event.HasField("detect_time") and get_labels(sqlite_store) == {"e": True}
    assert sqlite_store.list_event_ids(reported_after=1) == ["e"]
    assert triage_event(sqlite_store, "e", NEW).event.state == RETRACTED
    assert sqlite_store.list_event_ids() == []


def test_confirmation_overrides_retraction_but_not_deletion(sqlite_store):
    sqlite_store.add_post("p")
    sqlite_store.write_items(make_event("e", post_ids=["p"]))
    triage_event(sqlite_store, "e", CONFIRMED)
    sqlite_store.write_items(make_event("e", post_ids=["p"], revision=2, state=RETRACTED))
    assert sqlite_store.list_event_ids() == ["e"]
    sqlite_store.delete_posts("p")
    event = sqlite_store.get_event("e").event
    assert (event.state, event.triage.overridden_state) == (RETRACTED, 0)
    triage_event(sqlite_store, "e", NEW)
    with pytest.raises(CallError, match="posts were deleted"):
        triage_event(sqlite_store, "e", CONFIRMED)


@pytest.mark.parametrize("revises_survivor", [False, True])
@pytest.mark.parametrize(
    ("merged_status", "survivor_status", "expected_status"),
    [
        (ACKNOWLEDGED, NEW, ACKNOWLEDGED),
        (ACKNOWLEDGED, CONFIRMED, CONFIRMED),
        (CONFIRMED, DISMISSED, CONFIRMED),
        (DISMISSED, NEW, NEW),
    ],
)
def test_survivor_inherits_triage(
    sqlite_store, merged_status, survivor_status, expected_status, revises_survivor
):
    sqlite_store.write_items(make_event("a"), make_event("b"), make_event("c"))
    triage_event(sqlite_store, "a", merged_status, owner="Ana", note="first")
    triage_event(sqlite_store, "c", survivor_status, note="second")
    merges = [make_event(x, state=MERGED, merged_into=y) for x, y in ("ab", "bc")]
    for _ in range(2):  # a later revision of a merged event adds nothing
        sqlite_store.write_items(*[make_event("c")] * revises_survivor, *merges)
    response = triage_event(sqlite_store, "a", note="third")
    state = response.event.triage
    assert (response.event.id, state.owner, state.note_count) == ("c", "Ana", 3)
    assert (state.status or NEW) == expected_status
    assert [action.note for action in response.history] == ["first", "second", "third"]
    if expected_status == CONFIRMED:
        assert response.event.real and get_labels(sqlite_store) == {"c": True}


def test_history_expires_with_event_and_label_remains(query_store):
    query_store.write_items(make_event("e", post_ids=["p"]))
    triage_event(query_store, "e", CONFIRMED, note="checked")
    query_store.write_items(time=NOON + (NYC.post_days + 1) * DAY)
    assert query_store.get_event("e").event.triage.status == CONFIRMED
    query_store.write_items(time=NOON + (NYC.event_days + 1) * DAY)
    with query_store.engine.connect() as db:
        assert triage.get_history(db, "e") == []
    assert get_labels(query_store) == {"e": True}


def test_only_events_reported_after_mark_are_unseen(query_store, monkeypatch):
    service = TriageService(query_store.queries)
    query_store.write_items(make_event("old"))
    cursor = service.mark_seen(api.MarkSeenRequest(user="Ana")).cursor
    query_store.write_items(make_event("old", revision=2), make_event("late", NOON - DAY))
    assert service.mark_seen(api.MarkSeenRequest(user="Ana", cursor="0")).cursor == cursor
    assert query_store.list_event_ids(reported_after=int(cursor)) == ["late"]
    counts = [service.get_last_seen(api.GetLastSeenRequest(user=u)) for u in ("Ana", "Bo")]
    assert [response.unseen_count for response in counts] == [1, 2]
    monkeypatch.setattr(triage, "MAX_USERS_PER_TOKEN", 1)
    with query_store.engine.begin() as db:
        triage.set_seen_cursor(db, "(anonymous)", "Bo", 1, time=2**40)
        assert db.execute(triage.seen_cursors.select()).one().user == "Bo"


def test_digest_groups_recent_open_and_triaged_events(query_store):
    query_store.write_items(
        make_event("minor", state=ENDED, severity=10),
        make_event("major", NOON - DAY, severity=80, title="Fire\n\x1b[2J", place_name="Gastown"),
        make_event("stale", NOON - DAY, state=ENDED),
        make_event("checked", NOON - DAY, state=ENDED),
        make_event("noise", state=REJECTED),
        make_event("abroad", area="paris"),
    )
    triage_event(query_store, "checked", CONFIRMED, note="Police\nconfirm", user="Ana")
    query_store.set_classified_time(NOON)
    progress = {"heard": NOON - HOUR, "silent_time": NOON, "ended": False, "backfill": False}
    with query_store.engine.begin() as db:
        sources.upsert_progress(db, "nyc", "feed", progress)
    digest = build_digest(query_store.queries, api.GetDigestRequest(area="nyc"), NOON + HOUR)
    assert "known up to Dec 01 07:00, source feed silent since Dec 01 06:00\n" in digest.text
    assert [[event.id for event in section.events] for section in digest.sections] == [
        *(["major", "minor"], [], ["checked"], [])
    ]
    assert "New: 2\n- Nov 30 07:00 Fire [2J\n  Gastown, nyc, open, severity 80" in digest.text
    assert "Ana: Police confirm\n" in digest.text
    with set_caller(Caller("paris", areas=frozenset({"paris"}))):
        digest = build_digest(query_store.queries, api.GetDigestRequest(), NOON + HOUR)
        assert [e.id for section in digest.sections for e in section.events] == ["abroad"]
        with pytest.raises(CallError, match="not found"):
            get_history(query_store, "checked")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "is required"),
        ({"status": 9}, "unknown status"),
        ({"note": "x" * 2001}, "at most 2000"),
        ({"owner": "a\0"}, "control character"),
    ],
)
def test_invalid_request_changes_nothing(sqlite_store, fields, message):
    sqlite_store.write_items(make_event("e"))
    with pytest.raises(CallError, match=message):
        triage_event(sqlite_store, "e", **fields)
    assert not get_history(sqlite_store, "e")
