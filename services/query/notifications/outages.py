"""Tells subscribers when their area goes silent, and when it recovers.

A dead source or a stopped stage closes no tick, so this follows the wall clock and is not a stage.
"""

from sqlalchemy import Connection

from hubbub.config.deployment import Config
from hubbub.services.query.maps import EVENT_SINK_NAME
from hubbub.services.query.notifications.rule_index import get_active_rules
from hubbub.store import activity, alerts, area_liveness, checkpoints
from hubbub.store.alerts import Alert
from hubbub.store.area_liveness import Liveness
from hubbub.v1.subscriptions_pb2 import ALERT_FORMAT_JSON

STARTUP_GRACE_SECONDS = 60  # in which the stages catch up after a restart


class OutageMonitor:
    """Safe to run on any number of replicas concurrently."""

    def __init__(self, config: Config, start_time: float) -> None:
        self.config = config
        self._ready_time = start_time + min(STARTUP_GRACE_SECONDS, config.alerts.silence_after)

    def check_areas(self, db: Connection, now: int) -> None:
        """Query an area's activity only if its event sink has passed the last live tick."""
        sink_times = checkpoints.get_event_times(db, EVENT_SINK_NAME)
        liveness_by_area = area_liveness.get_liveness_by_area(db)
        for area in self.config.areas:
            self._check_area(db, area, sink_times.get(area, 0), liveness_by_area.get(area), now)

    def _check_area(
        self, db: Connection, area: str, sink_time: int, stored: Liveness | None, now: int
    ) -> None:
        hour = None if stored and sink_time <= stored.tick else activity.get_latest_hour(db, area)
        tick = min(hour.end_time, sink_time) if hour else 0
        if not stored:
            if hour:
                area_liveness.insert_liveness(db, area, Liveness(tick, now, is_silent=False))
        elif hour and tick > stored.tick and hour.state != "outage":
            is_replaced = area_liveness.replace_liveness(
                db, area, stored, Liveness(tick, now, False)
            )
            if is_replaced and stored.is_silent:
                _enqueue_recovery_alerts(db, area, stored, now)
        elif (
            not stored.is_silent
            and now >= max(self._ready_time, stored.live_time + self._get_timeout(area))
            and area_liveness.replace_liveness(db, area, stored, stored._replace(is_silent=True))
        ):
            _enqueue_silence_alerts(db, area, stored, now)

    def _get_timeout(self, area: str) -> float:
        """A polled source closes ticks only once per poll."""
        sources = [s for s in self.config.sources.values() if not s.area or area in s.area]
        poll_seconds = max((getattr(source, "every", 0) for source in sources), default=0)
        return self.config.alerts.silence_after + poll_seconds


def parse_outage_start(thread_id: str) -> int:
    return int(thread_id.rpartition(":")[2])


def _format_thread_id(area: str, liveness: Liveness) -> str:
    return f"outage:{area}:{liveness.live_time}"


def _enqueue_silence_alerts(db: Connection, area: str, liveness: Liveness, now: int) -> None:
    """A chat or mailbox with several rules gets one message. A JSON webhook gets one per rule."""
    rules = get_active_rules(db)
    ids_by_receiver = {
        rule_id if rule.subscription.format <= ALERT_FORMAT_JSON else rule.subscription.url: rule_id
        for rule_id, rule in sorted({**rules.event_rules.rules, **rules.watch_rules.rules}.items())
        if rule.covers_area(area) and not rule.subscription.mute_outages
    }
    thread_id = _format_thread_id(area, liveness)
    alerts.insert_alerts(
        db, [Alert(thread_id, id, 0, "silent", now, area=area) for id in ids_by_receiver.values()]
    )


def _enqueue_recovery_alerts(db: Connection, area: str, liveness: Liveness, now: int) -> None:
    thread_id = _format_thread_id(area, liveness)
    ids = [alert.subscription_id for alert in alerts.get_event_alerts(db, [thread_id])]
    alerts.insert_alerts(db, [Alert(thread_id, id, 1, "recovered", now, area=area) for id in ids])
