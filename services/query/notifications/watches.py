"""Watch rules, which fire on posts: N users with any of the words, inside a fence and a window.

A decision at a tick uses only the posts admitted up to that tick, so it does not depend on how
ticks are batched. The scanner's state is a cache of the store, and is not checkpointed.
"""

import json
import math
from collections.abc import Collection, Iterable, Sequence
from operator import attrgetter
from typing import Any

from sqlalchemy import Connection, bindparam, select

from hubbub.cells import OUTSIDE
from hubbub.config.area import Area, Box
from hubbub.events.posts import POST_COLUMNS, convert_rows, count_users
from hubbub.posts import PostKey
from hubbub.services.query.notifications.fences import get_total_bounds
from hubbub.services.query.notifications.post_windows import (
    MAX_LATENESS_SECONDS,
    PostWindows,
    WatchMatch,
    get_lookback_seconds,
)
from hubbub.services.query.notifications.rule_index import RuleIndex, get_active_rules
from hubbub.services.query.notifications.rules import (
    MAX_WATCH_USERS,
    WatchedPost,
)
from hubbub.services.query.notifications.throttle import Throttle
from hubbub.store import alerts, events
from hubbub.store.alerts import UNSENT_STATES, Alert, Kind
from hubbub.store.posts import posts, select_by_keys
from hubbub.times import HOUR

_POSTS = select(*posts.c[POST_COLUMNS], posts.c.tick, posts.c.cell).filter_by(
    area=bindparam("area")
)
_ADMITTED_POSTS = _POSTS.where(
    posts.c.hour.between(bindparam("first_hour"), bindparam("last_hour")),
    posts.c.tick > bindparam("start"),
    posts.c.tick <= bindparam("end"),
    posts.c.tick - posts.c.time <= MAX_LATENESS_SECONDS,
)


def read_admitted_posts(
    db: Connection, area: str, start: int, end: int, bounds: Box | None = None
) -> list[WatchedPost]:
    """Return the posts that the ticks in (`start`, `end`] admitted, by tick and then time."""
    query = _ADMITTED_POSTS
    if bounds:
        south, west, north, east = bounds
        query = query.where(posts.c.lat.between(south, north), posts.c.lon.between(west, east))
    hours = {"first_hour": (start - MAX_LATENESS_SECONDS) // HOUR, "last_hour": end // HOUR}
    return _convert_rows(
        db.execute(query, {"area": area, "start": start, "end": end, **hours}).all()
    )


def read_posts_by_key(db: Connection, area: str, keys: Iterable[PostKey]) -> list[WatchedPost]:
    return _convert_rows(select_by_keys(db, _POSTS, keys, area=area))


def _convert_rows(rows: Sequence[Sequence[Any]]) -> list[WatchedPost]:
    watched = []
    for post, (*_, tick, cell) in zip(convert_rows(row[:-2] for row in rows), rows, strict=True):
        if post.lat is None:
            post = post._replace(lat=math.nan, lon=math.nan)
        watched.append(WatchedPost.from_post(post, tick, cell != OUTSIDE))
    return sorted(watched, key=attrgetter("tick", "post"))


class WatchAlertPlanner:
    """Turns matches into alerts, given the earlier alerts. It does not access the store."""

    def __init__(self, earlier_alerts: Iterable[Alert] = ()) -> None:
        """`earlier_alerts` are in time order."""
        self.throttle = Throttle()
        self._last_sent: dict[tuple[str, str], Alert] = {}  # by subscription id and area
        self._last_created: dict[tuple[str, str], Alert] = {}
        for alert in earlier_alerts:
            self._record_alert(alert)

    def plan_alert(self, area: Area, match: WatchMatch) -> Alert | None:
        """A rule is silent in its cooldown, unless its users double or it needs only one."""
        (rule, tick, window, _), users = match, count_users(match.posts)
        settings, cooldown_start = rule.subscription, match.cooldown_start
        sent, last = (by.get((rule.id, area.name)) for by in (self._last_sent, self._last_created))
        if last and last.time >= tick:  # the tick is being replayed
            return None
        kind: Kind = "watch_matched"
        thread_id, sequence = f"watch:{area.name}:{tick}", 0
        # A first alert that was suppressed starts a new thread, which `sent` does not cover.
        is_covered = sent and last and sent.event_id == last.event_id and sent.time > cooldown_start
        if sent and last and is_covered and settings.watch.min_users > 1:
            if not settings.alert_on_doubling or users < 2 * sent.users:
                return None
            kind, thread_id = "watch_doubled", sent.event_id
            sequence = last.sequence + 1
        state = self.throttle.admit_alert(rule, area, tick)
        if state != "pending" and last and last.state == state and last.time > cooldown_start:
            return None
        keys = json.dumps([p.key for p in window[-MAX_WATCH_USERS:]]) if state == "pending" else ""
        alert = Alert(thread_id, rule.id, sequence, kind, tick, state, area.name, users, "", keys)
        self._record_alert(alert)
        return alert

    def _record_alert(self, alert: Alert) -> None:
        self._last_created[alert.subscription_id, alert.area] = alert
        if alert.state not in UNSENT_STATES:
            self._last_sent[alert.subscription_id, alert.area] = alert


class WatchScanner:
    """Applies the watch rules to one area's ticks, as the event sink receives them."""

    def __init__(self, area: Area) -> None:
        self.area = area
        # `_windows` holds the posts that match the rules of `_index`, up to the tick `_time`.
        self._windows, self._index, self._time = PostWindows(area.name), RuleIndex(), 0

    def enqueue_alerts(self, db: Connection, start: int, end: int) -> None:
        """Enqueue the alerts of the ticks in (`start`, `end`]."""
        index = get_active_rules(db).watch_rules
        self._load_windows(db, index, start)
        new_posts = read_admitted_posts(db, self.area.name, start, end) if index.rules else []
        matches = list(self._windows.scan_ticks(index, new_posts))
        self._time = end
        if not matches:
            return
        events.lock_events(db)  # a rate limit is shared with the other areas
        cooldown_starts = {
            match.rule.id: match.cooldown_start
            for match in sorted(matches, key=attrgetter("cooldown_start"), reverse=True)
        }
        planner = WatchAlertPlanner(
            alerts.get_last_watch_alerts(db, self.area.name, cooldown_starts)
        )
        planner.throttle.load_alert_times(db, {match.rule for match in matches}, matches[0].tick)
        planned = (planner.plan_alert(self.area, match) for match in matches)
        alerts.insert_alerts(db, list(filter(None, planned)))

    def reread_posts(self, db: Connection, keys: Collection[PostKey]) -> None:
        """Apply the deletion or the edit of the posts with `keys`."""
        if self._index.rules:
            self._windows.remove_posts(keys)
            edited = read_posts_by_key(db, self.area.name, keys)
            self._windows.add_posts(
                self._index,
                (
                    p
                    for p in edited
                    if p.tick <= min(self._time, p.post.time + MAX_LATENESS_SECONDS)
                ),
            )

    def _load_windows(self, db: Connection, index: RuleIndex, time: int) -> None:
        """Bring the windows to the rules of `index`, as of the tick `time`."""
        if time != self._time:
            self._windows, self._index = PostWindows(self.area.name), RuleIndex()
        if index is self._index:
            return
        current, previous = set(index.rules.values()), set(self._index.rules.values())
        for rule in previous - current:
            self._windows.posts_by_rule.pop(rule, None)
        added = RuleIndex(current - previous) if previous else index
        if added.rules:
            start = time - get_lookback_seconds(added.max_window_seconds)
            bounds = get_total_bounds([rule.fence for rule in added.rules.values()])
            earlier_posts = read_admitted_posts(db, self.area.name, start, time, bounds)
            self._windows.add_posts(added, earlier_posts)
        self._index = index
