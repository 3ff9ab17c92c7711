"""Reads what an alert says at send time, so that no message holds a post deleted since its tick."""

import json
import math
from collections.abc import Iterable, Sequence

from sqlalchemy import Connection

from hubbub.config.area import Area
from hubbub.events.posts import (
    build_caption,
    count_users,
    get_first_posts,
    get_median_point,
    get_top_venue,
)
from hubbub.events.states import is_withdrawn
from hubbub.gazetteer.naming import get_location_namer
from hubbub.posts import PostKey, get_top_post_keys
from hubbub.services.query.notifications import watches
from hubbub.services.query.notifications.messages import Notification, QuotedPost
from hubbub.services.query.notifications.outages import parse_outage_start
from hubbub.services.query.notifications.post_windows import MAX_LATENESS_SECONDS
from hubbub.services.query.notifications.rules import Rule, is_dismissed
from hubbub.store import alerts, events, posts
from hubbub.store.alerts import Alert
from hubbub.v1.events_pb2 import Event

MAX_QUOTED_POSTS = 3
MAX_QUOTE_LENGTH = 1000  # characters


def read_notification(
    db: Connection, alert: Alert, rule: Rule, area: Area, post_links: bool
) -> Notification | None:
    """Return None if `alert` no longer applies."""
    if alert.kind not in alerts.INITIAL_KINDS and not alerts.was_sent(db, alert):
        return None
    keys: Sequence[PostKey] = ()
    if alert.kind in alerts.OUTAGE_KINDS:
        event = Event(area=area.name, start_time={"seconds": parse_outage_start(alert.event_id)})
    elif alert.kind in alerts.WATCH_KINDS:
        event, keys = _summarize_watch(db, alert, rule, area)
        if event.users < max(rule.subscription.watch.min_users, 1):
            return None
    elif stored := _read_event(db, alert):
        event, keys = stored, get_top_post_keys(stored)
    else:
        return None
    quotes = _read_quotes(db, event, keys, post_links) if keys else []
    thread_id = event.parent_id or alert.event_id
    return Notification(alert.kind, alert.time, event, quotes, thread_id, area.zone_info)


def _read_event(db: Connection, alert: Alert) -> Event | None:
    event = next(iter(events.get_events(db, [alert.event_id])), None)
    if event and alert.kind in alerts.THROTTLED_KINDS and is_withdrawn(event):
        # The sink alerts on a reopening only if this alert is withdrawn, so the two must not race.
        events.lock_events(db)
        event = next(iter(events.get_events(db, [alert.event_id])), None)
        if event and is_withdrawn(event):
            return None
    return None if event and is_dismissed(event) else event


def _summarize_watch(
    db: Connection, alert: Alert, rule: Rule, area: Area
) -> tuple[Event, list[PostKey]]:
    """Return a summary of the posts that still match, and each user's latest, latest first."""
    keys = [PostKey(*key) for key in json.loads(alert.post_keys)]
    min_time = alert.time - MAX_LATENESS_SECONDS - rule.window_seconds
    remaining = sorted(
        watched.post
        for watched in watches.read_posts_by_key(db, area.name, keys)
        if min_time <= watched.post.time <= alert.time and rule.matches_post(watched)
    )
    if not remaining:
        return Event(), []
    summary = Event(
        area=area.name,
        start_time={"seconds": remaining[0].time},
        end_time={"seconds": remaining[-1].time},
        # A large window has more users than `keys` lists.
        users=alert.users if len(remaining) == len(keys) else count_users(remaining),
        venue=get_top_venue(remaining)[0],
        lat=math.nan,
        lon=math.nan,
    )
    if located := [post for post in remaining if not math.isnan(post.lat)]:
        summary.lat, summary.lon = get_median_point(located)
        if name_location := get_location_namer(area):
            name_location(summary)
    return summary, [post.key for post in get_first_posts(reversed(remaining))]


def _read_quotes(
    db: Connection, event: Event, keys: Iterable[PostKey], post_links: bool
) -> list[QuotedPost]:
    """Return the first posts of `keys` that have distinct texts."""
    keys = list(keys)[: 4 * MAX_QUOTED_POSTS]
    rows = {
        PostKey(row["source"], row["id"]): row
        for row in posts.get_posts(db, event.area, keys).to_dicts()
        if event.start_time.seconds <= row["time"] <= event.end_time.seconds  # files reuse ids
    }
    quotes: dict[str, QuotedPost] = {}
    for row in filter(None, map(rows.get, keys)):
        if text := build_caption(row["title"], row["text"], row["tags"])[:MAX_QUOTE_LENGTH]:
            quotes.setdefault(text, QuotedPost(row["time"], text, row["url"] if post_links else ""))
    return list(quotes.values())[:MAX_QUOTED_POSTS]
