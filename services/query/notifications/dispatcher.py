"""Delivers the alerts in the outbox. Safe to run on any number of replicas concurrently."""

import asyncio
import hashlib
import logging
import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

from sqlalchemy import Connection, Engine
from sqlalchemy.exc import TimeoutError as PoolTimeout

from hubbub.config.area import Area
from hubbub.config.deployment import Config
from hubbub.services.query import metrics
from hubbub.services.query.notifications.client import DeliveryClient, DeliveryFailure
from hubbub.services.query.notifications.content import read_notification
from hubbub.services.query.notifications.messages import Notification
from hubbub.services.query.notifications.outages import OutageMonitor
from hubbub.services.query.notifications.rule_index import get_active_rules
from hubbub.services.query.notifications.rules import Rule
from hubbub.store import alerts, subscriptions
from hubbub.store.alerts import Alert, State
from hubbub.store.database import RETRYABLE_ERRORS
from hubbub.v1.subscriptions_pb2 import Subscription

log = logging.getLogger(__name__)

POLL_SECONDS = 0.1
MAX_BACKOFF_SECONDS = 300
LEASE_TIMEOUT_FACTOR = 1.5  # lease duration / request timeout; an alert is resent after its lease
DRAIN_SECONDS = 2
OUTAGE_CHECK_SECONDS = 5  # also the interval between checks for edited rules
MAX_CONCURRENT_RECEIVERS = 500  # each needs a file descriptor

Result = TypeVar("Result")


@dataclass(frozen=True)
class Delivery:
    """A claimed alert, with its current content."""

    alert: Alert
    subscription: Subscription
    secret: str
    notification: Notification

    @property
    def idempotency_key(self) -> str:
        alert = self.alert
        parts = [alert.event_id, alert.subscription_id, alert.kind]
        key = "\n".join([*parts, str(alert.sequence)] if alert.sequence else parts)
        return f"msg_{hashlib.sha256(key.encode()).hexdigest()[:32]}"


class AlertDispatcher:
    """Runs one task per subscription with due alerts, so a slow receiver blocks no other."""

    def __init__(self, config: Config, engine: Engine, client: DeliveryClient) -> None:
        self.config, self.engine, self.client = config, engine, client
        self._outage_monitor, self._outage_check_time = OutageMonitor(config, time.time()), 0.0
        self._executor = ThreadPoolExecutor(2, "dispatcher")  # lock waits must not block queries
        self._delivery_tasks: dict[str, asyncio.Task[None]] = {}
        self._stopping = False

    async def dispatch_forever(self) -> None:
        """Dispatch until cancelled, then give in-flight deliveries `DRAIN_SECONDS` to finish."""
        try:
            while True:
                await self._start_delivery_tasks()
                await asyncio.sleep(POLL_SECONDS)
        finally:
            self._stopping = True
            if tasks := list(self._delivery_tasks.values()):
                _, unfinished = await asyncio.wait(tasks, timeout=DRAIN_SECONDS)
                for task in unfinished:
                    task.cancel()
                await asyncio.wait(tasks)
            self._executor.shutdown(wait=False)

    async def _start_delivery_tasks(self) -> None:
        try:
            if (now := time.time()) >= self._outage_check_time:
                self._outage_check_time = now + OUTAGE_CHECK_SECONDS
                # Compiles the rules after a start or an edit, so that no tick has to.
                await self._run_in_transaction(get_active_rules)
                await self._run_in_transaction(self._outage_monitor.check_areas, int(now))
            due_ids = await self._run_in_transaction(_poll_outbox)
        except (*RETRYABLE_ERRORS, PoolTimeout):
            log.warning("alert delivery paused: store unreachable")
            await asyncio.sleep(1)
            return
        free_slots = MAX_CONCURRENT_RECEIVERS - len(self._delivery_tasks)
        for subscription_id in list(due_ids - self._delivery_tasks.keys())[:free_slots]:
            self._delivery_tasks[subscription_id] = asyncio.create_task(
                self._deliver_due_alerts(subscription_id)
            )

    async def _deliver_due_alerts(self, subscription_id: str) -> None:
        try:
            while not self._stopping and (
                delivery := await self._run_in_transaction(
                    self._claim_next_delivery, subscription_id
                )
            ):
                failure = await self.client.send_notification(
                    delivery.subscription,
                    delivery.secret,
                    delivery.idempotency_key,
                    delivery.notification,
                )
                await self._run_in_transaction(self._record_attempt, delivery, failure)
        except Exception:  # the alert is retried when its lease expires
            log.exception("alert delivery aborted", extra={"subscription": subscription_id})
            await asyncio.sleep(1)
        finally:
            del self._delivery_tasks[subscription_id]

    def _claim_next_delivery(self, db: Connection, subscription_id: str) -> Delivery | None:
        """Claim the next deliverable alert, and drop or postpone the ones before it."""
        lease_seconds = LEASE_TIMEOUT_FACTOR * self.client.settings.timeout
        if not (stored := subscriptions.get_subscription(db, subscription_id, lock=True)):
            # Remove alerts that were enqueued while the subscription was being deleted.
            subscriptions.delete_subscription(db, subscription_id)
            return None
        subscription, secret = stored
        while alert := alerts.claim_alert(
            db, subscription_id, now := time.time(), now + lease_seconds
        ):
            rule = Rule(subscription)
            area = self.config.areas.get(alert.area) or Area(name=alert.area or "default")
            is_active = not subscription.paused and rule.covers_area(alert.area)
            notification = is_active and read_notification(
                db, alert, rule, area, self.config.post_links
            )
            if not notification:
                _drop_alert(db, alert, "withdrawn")
            elif (release_time := _get_release_time(rule, notification)) > max(now, alert.time):
                alerts.postpone_alert(db, alert, release_time, was_attempted=False)
            elif now - release_time > subscription.max_age.seconds:
                _drop_alert(db, alert, "too_old")
            else:
                return Delivery(alert, subscription, secret, notification)
        return None

    def _record_attempt(
        self, db: Connection, delivery: Delivery, failure: DeliveryFailure | None
    ) -> None:
        alert = delivery.alert
        record_result(db, delivery.subscription, failure)
        metrics.DELIVERIES.labels("failed" if failure else "delivered").inc()
        if not failure:
            alerts.set_alert_state(db, alert, "delivered")
            if alert.kind in alerts.THROTTLED_KINDS:  # quiet hours may postpone the others
                metrics.ALERT_DELAY.observe(time.time() - alert.time)
            return
        log.warning("alert delivery failed", extra={**alert.primary_key, "reason": failure.reason})
        backoff_seconds = compute_backoff(
            self.client.settings.first_retry, alert.attempts, failure.retry_after
        )
        due_time = 0 if failure.is_gone else time.time() + backoff_seconds
        alerts.postpone_alert(db, alert, due_time, was_attempted=True)

    async def _run_in_transaction(
        self, operation: Callable[..., Result], *arguments: Any
    ) -> Result:
        def run_transaction() -> Result:
            with self.engine.begin() as db:
                return operation(db, *arguments)

        return await asyncio.wrap_future(self._executor.submit(run_transaction))


def compute_backoff(initial_seconds: float, previous_attempts: int, retry_after: float) -> float:
    """Return the larger of jittered exponential backoff and `retry_after`, capped, in seconds."""
    exponential_seconds = (
        initial_seconds * 2 ** min(previous_attempts, 30) * random.uniform(1, 1.25)
    )
    return min(max(exponential_seconds, retry_after), MAX_BACKOFF_SECONDS)


def _poll_outbox(db: Connection) -> set[str]:
    """Update the pending gauge, and return the ids of subscriptions with due alerts."""
    metrics.ALERTS_PENDING.set(pending_count := alerts.count_pending_alerts(db))
    return set(alerts.get_due_subscription_ids(db, time.time()) if pending_count else ())


def record_result(
    db: Connection, subscription: Subscription, failure: DeliveryFailure | None
) -> None:
    """Store the last error of `subscription`, and pause it if its receiver is gone."""
    subscriptions.set_last_error(db, subscription.id, failure.reason if failure else "")
    if not failure or not failure.is_gone:
        return
    stored = subscriptions.get_subscription(db, subscription.id, lock=True)
    if stored and stored[0].url == subscription.url:  # else it was edited during the request
        stored[0].paused, stored[0].pause_reason = True, failure.reason
        subscriptions.update_subscription(db, stored[0])
        log.warning("subscription paused: receiver gone", extra={"subscription": subscription.id})


def _get_release_time(rule: Rule, notification: Notification) -> int:
    """Quiet hours postpone follow-ups and outage alerts, since no later alert repeats them."""
    if not rule.quiet_interval or notification.kind in alerts.THROTTLED_KINDS:
        return notification.time
    return rule.quiet_interval.get_release_time(
        notification.time, notification.event.severity, notification.zone
    )


def _drop_alert(db: Connection, alert: Alert, state: State) -> None:
    alerts.set_alert_state(db, alert, state)
    metrics.DELIVERIES.labels(state).inc()
    log.info("alert dropped", extra={**alert.primary_key, "reason": state})
