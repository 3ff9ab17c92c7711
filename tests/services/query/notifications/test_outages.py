import time

import numpy as np

from hubbub.services.query.notifications.outages import OutageMonitor
from hubbub.store import activity
from hubbub.times import MINUTE
from tests.services.query.samples import NOON


async def test_silence_and_recovery_are_each_sent_once(notification_harness, webhook_receiver):
    harness, start = notification_harness, int(time.time()) - 50 * MINUTE
    harness.create_subscription(webhook_receiver.get_url(), area="paris")
    harness.create_subscription(webhook_receiver.get_url(), mute_outages=True)
    harness.create_subscription(webhook_receiver.get_url(), paused=True)
    harness.create_subscription(webhook_receiver.get_url())
    replicas = [OutageMonitor(harness.config, start) for _ in range(2)]

    def check_areas(minute, state=None):
        """With `state`, a tick has just closed in that state."""
        if state:
            harness.store.set_classified_time(NOON + minute * MINUTE)
        with harness.store.engine.begin() as db:
            if state:
                arrays = [np.zeros(0)] * 4
                hour = activity.HourlyActivity(NOON, NOON + minute * MINUTE, state, 1, 99, *arrays)
                activity.upsert_hour(db, "nyc", hour)
            for monitor in replicas:
                monitor.check_areas(db, start + minute * MINUTE)
        return [kind for (kind,) in harness.list_alerts("kind")]

    assert check_areas(0, "watching") == check_areas(14) == []
    assert check_areas(15) == check_areas(20, "outage") == ["silent"]  # first with no closed tick
    assert check_areas(25, "watching") == check_areas(30, "outage") == ["silent", "recovered"]
    assert check_areas(40, "outage") == ["silent", "recovered", "silent"]
    await harness.dispatch_until()
    bodies = sorted((r.json_body for r in webhook_receiver.received), key=lambda b: b["timestamp"])
    assert [body["type"] for body in bodies] == ["area.silent", "area.recovered", "area.silent"]
    threads = [body["data"]["thread_id"] for body in bodies]
    assert threads[0] == threads[1] != threads[2] and bodies[0]["data"]["area"] == "nyc"


async def test_area_is_silent_if_the_classifier_never_ran(notification_harness):
    harness = notification_harness
    harness.create_subscription()
    monitor = OutageMonitor(harness.config, NOON)
    for now in range(NOON, NOON + 20 * MINUTE, 5 * MINUTE):
        hour = activity.HourlyActivity(NOON, now, "watching", 1, 99, *[np.zeros(0)] * 4)
        with harness.store.engine.begin() as db:
            activity.upsert_hour(db, "nyc", hour)
            monitor.check_areas(db, now)
    assert harness.list_alerts("kind") == [("silent",)]
