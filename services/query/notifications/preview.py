"""Runs one rule over stored events or posts, with the planners that live alerts use."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from heapq import nlargest

from sqlalchemy import Connection, select

from hubbub.config.area import Area
from hubbub.events.posts import get_median_point
from hubbub.services.query.notifications import matching, watches
from hubbub.services.query.notifications.messages import shorten_text
from hubbub.services.query.notifications.post_windows import PostWindows, get_lookback_seconds
from hubbub.services.query.notifications.rule_index import RuleIndex
from hubbub.services.query.notifications.rules import Rule
from hubbub.store.alerts import Alert
from hubbub.store.events import events
from hubbub.times import DAY, HOUR
from hubbub.v1.events_pb2 import EVENT_STATE_REJECTED, Event
from hubbub.v1.subscriptions_pb2 import PreviewedAlert, PreviewSubscriptionResponse

MAX_LISTED_ALERTS = 200
READ_SECONDS = 6 * HOUR  # of posts per query, which bounds the memory


def preview_rule(
    db: Connection, rule: Rule, areas: Sequence[Area], start: int, end: int
) -> PreviewSubscriptionResponse:
    """Return the alerts of `rule` at the ticks in (`start`, `end`]."""
    previewed = list(
        (_preview_watch if rule.is_watch else _preview_events)(db, rule, areas, start, end)
    )
    return PreviewSubscriptionResponse(
        alerts=nlargest(MAX_LISTED_ALERTS, previewed, lambda alert: alert.alert_time.seconds),
        counts=Counter(alert.outcome for alert in previewed),
        start_time={"seconds": start},
        end_time={"seconds": end},
    )


def _preview_events(
    db: Connection, rule: Rule, areas: Sequence[Area], start: int, end: int
) -> Iterator[PreviewedAlert]:
    """Only an event's last revision is stored, so that is matched, at the tick of its first."""
    index, areas_by_name = RuleIndex([rule]), {area.name: area for area in areas}
    query = select(events.c.body).where(
        events.c.start_time.between(start - DAY, end), events.c.area.in_(areas_by_name)
    )
    if not rule.subscription.include_rejected:
        query = query.where(events.c.state != EVENT_STATE_REJECTED)
    matched = []
    for event in map(Event.FromString, db.scalars(query)):
        event.update_time.seconds = event.detect_time.seconds or event.update_time.seconds
        is_in_interval = start < event.update_time.seconds <= end
        if (
            is_in_interval
            and matching.can_alert(event)
            and matching.find_matching_ids(index, event)
        ):
            matched.append(event)
    planner = matching.EventAlertPlanner(index.rules)
    for event in sorted(matched, key=lambda e: (e.update_time.seconds, e.parent_id, e.id)):
        for alert in planner.plan_alerts(areas_by_name[event.area], event, {rule.id}):
            previewed = _convert_alert(alert, event.title, event.lat, event.lon)
            previewed.event_id, previewed.severity = event.id, event.severity
            yield previewed


def _preview_watch(
    db: Connection, rule: Rule, areas: Sequence[Area], start: int, end: int
) -> Iterator[PreviewedAlert]:
    index, planner = RuleIndex([rule]), watches.WatchAlertPlanner()
    windows = {area.name: PostWindows(area.name) for area in areas}
    bounds = rule.fence.bounds if rule.fence else None
    for read_start in range(start - get_lookback_seconds(rule.window_seconds), end, READ_SECONDS):
        interval = read_start, min(read_start + READ_SECONDS, end)
        matches = [
            (area, match)
            for area in areas
            for match in windows[area.name].scan_ticks(
                index, watches.read_admitted_posts(db, area.name, *interval, bounds)
            )
            if match.tick > start
        ]
        for area, match in sorted(matches, key=lambda item: item[1].tick):
            if alert := planner.plan_alert(area, match):
                located = [post for post in match.posts if not math.isnan(post.lat)]
                point = get_median_point(located) if located else (0, 0)
                yield _convert_alert(alert, shorten_text(match.posts[-1].text), *point)


def _convert_alert(alert: Alert, title: str, lat: float, lon: float) -> PreviewedAlert:
    return PreviewedAlert(
        alert_time={"seconds": alert.time},
        outcome="delivered" if alert.state == "pending" else alert.state,
        area=alert.area,
        users=alert.users,
        title=title,
        lat=lat,
        lon=lon,
    )
