import pytest

from hubbub.store import triage
from hubbub.times import DAY, HOUR
from hubbub.v1.triage_pb2 import TriageAction
from tests.services.query.samples import NOON, NYC, make_event

TEXTS = [
    "Smoke pouring out of Annabel's café, on Main St",
    "fire on Main St",
    "合肥南站发生火灾",
    "Fire!",
]
NOTES = {  # and each one after the deletion of the first and third text
    'Her: "SMOKE pouring out of Annabel\'s cafe". Call': 'Her: "[deleted]". Call',
    "Crews are on Main St; smoke is thinning": "Crews are on Main St; smoke is thinning",
    "Quote: 南站发生火灾, unconfirmed": "Quote: [deleted], unconfirmed",
    "one wrote fire on main st": "one wrote fire on main st",
}


@pytest.fixture
def get_notes(query_store):
    post_ids = [f"p{index}" for index in range(len(TEXTS))]
    for user, (post_id, text) in enumerate(zip(post_ids, TEXTS, strict=True)):
        query_store.add_post(post_id, user=user, text=text, lat=40.7, lon=-74.0)
    query_store.write_items(make_event("e", post_ids=post_ids))
    with query_store.engine.begin() as db:
        for note in NOTES:
            triage.insert_action(db, TriageAction(event_id="e", note=note))

    def read_notes():
        with query_store.engine.connect() as db:
            return [action.note for action in triage.get_history(db, "e")]

    return read_notes


def test_deletion_replaces_only_quotes_of_deleted_posts(query_store, get_notes):
    query_store.delete_posts("p0", "p2")
    assert get_notes() == [*NOTES.values()]


def test_expiry_replaces_quotes_of_every_post(query_store, get_notes):
    query_store.write_items(time=NOON + NYC.post_days * DAY + 2 * HOUR)
    assert get_notes()[-1] == "one wrote [deleted]"
