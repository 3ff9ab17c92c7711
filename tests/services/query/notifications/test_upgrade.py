"""A subscription and a pending alert that release 0.1.0 stored."""

import time

import numpy as np

from hubbub.services.query.notifications.outages import OutageMonitor
from hubbub.services.query.notifications.signatures import generate_secret
from hubbub.store import activity, area_liveness
from hubbub.store.database import create_store_engine
from hubbub.store.schema import migrate_schema
from hubbub.v1.subscriptions_pb2 import ALERT_FORMAT_JSON, Subscription
from tests.formats.test_samples import copy_rows
from tests.services.query.notifications.harness import open_harness
from tests.services.query.samples import NOON, SampleStore, make_recent_event


async def test_version_1_subscription_and_pending_alert_keep_working(tmp_path, webhook_receiver):
    subscription = Subscription(
        id="desk",
        url=webhook_receiver.get_url(),
        format=ALERT_FORMAT_JSON,
        area="nyc",
        words=["gas -leak", "OR"],  # neither was an operator
        max_age={"seconds": 3600},
    )
    event = make_recent_event("old", title="Gas leak")
    numbers = ("start_time", "seconds", "state", "category", "probability", "change")
    event_row = dict.fromkeys((*numbers, *(f"marks_{index}" for index in range(4))), 0)
    event_row |= {"id": "old", "area": "nyc", "words": "", "body": event.SerializeToString()}
    alert_row = {"event_id": "old", "subscription_id": "desk", "kind": "matched"}
    rows = {
        "subscriptions": [
            {"id": "desk", "secret": generate_secret(), "body": subscription.SerializeToString()}
        ],
        "events": [event_row],
        "alerts": [alert_row | {"time": event.update_time.seconds}],
    }
    copy_rows(engine := create_store_engine(f"sqlite:///{tmp_path}/v1.db"), "1", rows)
    migrate_schema(engine)
    async with open_harness(store := SampleStore(engine)) as harness:
        harness.subscription_id = "desk"
        store.write_items(
            event,
            make_recent_event("new", title="Gas leak"),
            make_recent_event("other", title="Gas"),
        )
        monitor = OutageMonitor(harness.config, start_time=0)
        with engine.begin() as db:
            hour = activity.HourlyActivity(NOON, NOON, "watching", 1, 99, *[np.zeros(0)] * 4)
            activity.upsert_hour(db, "nyc", hour)
            for seconds_ago in (1000, 0):
                monitor.check_areas(db, int(time.time()) - seconds_ago)
            assert area_liveness.get_liveness_by_area(db)[
                "nyc"
            ].is_silent  # with no `area.silent` message
        await harness.dispatch_until()
        assert harness.update_subscription(paused=True).paused
    engine.dispose()
    expected = [("event.matched", "new"), ("event.matched", "old")]
    assert sorted(webhook_receiver.get_notifications()) == expected
