"""The outbox of alerts. Written by the query service."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Literal, NamedTuple

from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Connection,
    Double,
    Index,
    Integer,
    Row,
    Select,
    Table,
    Text,
    bindparam,
    delete,
    func,
    literal_column,
    select,
    tuple_,
    update,
)

from hubbub.store.database import batch_ids, insert_new_rows, metadata

Kind = Literal[
    "matched",
    "doubled",
    "ended",
    "retracted",
    "merged",
    "reopened",
    "watch_matched",
    "watch_doubled",
    "silent",
    "recovered",
]
State = Literal["pending", "delivered", "too_old", "withdrawn", "quiet", "rate_limited"]

WATCH_KINDS = ("watch_matched", "watch_doubled")
OUTAGE_KINDS = ("silent", "recovered")
INITIAL_KINDS = ("matched", "watch_matched", "silent")  # the first alert about their subject
THROTTLED_KINDS = ("matched", "doubled", *WATCH_KINDS)  # by quiet hours and rate limits
SUPPRESSED_STATES = ("quiet", "rate_limited")
UNSENT_STATES = (*SUPPRESSED_STATES, "withdrawn")

# An alert references its event or posts by id and contains no text.
alerts = Table(
    "alerts",
    metadata,
    Column("event_id", Text, primary_key=True),  # or the id of a watch match or an outage
    Column("subscription_id", Text, primary_key=True),
    Column("sequence", Integer, primary_key=True),  # from 0, per event and subscription
    Column("kind", Text, nullable=False),
    Column("time", BigInteger, nullable=False),  # the tick of the revision that caused it
    Column("attempts", Integer, nullable=False, server_default="0"),
    Column("state", Text, nullable=False, server_default="pending"),
    Column("due_time", Double, nullable=False, server_default="0"),  # wall-clock epoch seconds
    Column("area", Text, nullable=False, server_default=""),
    Column("users", Integer, nullable=False, server_default="0"),  # at `time`
    Column("parent_id", Text, nullable=False, server_default=""),
    Column("post_keys", Text, nullable=False, server_default=""),  # JSON, of a pending watch alert
    Index("alerts_by_state", "state", "subscription_id", "due_time"),
    Index("alerts_by_subscription", "subscription_id", "time"),
    Index("alerts_by_parent", "parent_id"),
    Index("alerts_by_kind", "kind", "time"),
)


class Alert(NamedTuple):
    event_id: str
    subscription_id: str
    sequence: int
    kind: Kind
    time: int
    state: State = "pending"
    area: str = ""
    users: int = 0
    parent_id: str = ""
    post_keys: str = ""
    attempts: int = 0

    @property
    def primary_key(self) -> dict[str, str | int]:
        return {name: getattr(self, name) for name in alerts.primary_key.columns.keys()}  # noqa: SIM118


_ALERTS = select(*alerts.c[Alert._fields])


def _is_unindexed_in(column: ColumnElement[str], values: Sequence[str]) -> ColumnElement[bool]:
    """Return `column IN values` in a form that keeps SQLite from choosing an index on `column`."""
    return column.concat("").in_([literal_column(f"'{value}'") for value in values])


_IS_RECENT = alerts.c.subscription_id.in_(bindparam("ids", expanding=True)) & (
    alerts.c.time > bindparam("start")
)
_COUNTED_TIMES = select(alerts.c.subscription_id, alerts.c.time).where(
    _IS_RECENT,
    _is_unindexed_in(alerts.c.kind, THROTTLED_KINDS),
    _is_unindexed_in(alerts.c.state, ("pending", "delivered")),
)
_IS_AREA_WATCH = (alerts.c.area == bindparam("area")) & _is_unindexed_in(alerts.c.kind, WATCH_KINDS)
_LAST_TIMES = (
    select(alerts.c.subscription_id, func.max(alerts.c.time))
    .where(_IS_RECENT, _IS_AREA_WATCH)
    .group_by(alerts.c.subscription_id, _is_unindexed_in(alerts.c.state, UNSENT_STATES))
    .subquery()
)
_LAST_WATCH_ALERTS = _ALERTS.where(_IS_AREA_WATCH).join(
    _LAST_TIMES, tuple_(alerts.c.subscription_id, alerts.c.time) == tuple_(*_LAST_TIMES.c)
)


def insert_alerts(db: Connection, new_alerts: Sequence[Alert]) -> None:
    """Insert `new_alerts`, skipping any that were inserted before."""
    if new_alerts:
        columns = zip(*new_alerts, strict=True)
        insert_new_rows(db, alerts, dict(zip(Alert._fields, columns, strict=True)))


def get_event_alerts(
    db: Connection, event_ids: Iterable[str], parent_ids: Collection[str] = ()
) -> list[Alert]:
    """Return the alerts of `event_ids`, `parent_ids` and the latter's children, in sequence."""
    rows = {
        *_select_by_ids(db, _ALERTS, alerts.c.event_id, {*event_ids, *parent_ids}),
        *_select_by_ids(db, _ALERTS, alerts.c.parent_id, parent_ids),
    }
    return sorted(map(Alert._make, rows))


def get_last_watch_alerts(db: Connection, area: str, start_times: Mapping[str, int]) -> list[Alert]:
    """Return each subscription's last sent and last unsent watch alert in `area`, in time order.

    Only alerts after the subscription's entry in `start_times` are returned.
    """
    ids_by_start = defaultdict(list)
    for subscription_id, start in start_times.items():
        ids_by_start[start].append(subscription_id)
    last_alerts = [
        Alert._make(row)
        for start, ids in ids_by_start.items()
        for id_batch in batch_ids(ids)
        for row in db.execute(_LAST_WATCH_ALERTS, {"area": area, "start": start, "ids": id_batch})
    ]
    return sorted(last_alerts, key=attrgetter("time"))


def get_counted_times(db: Connection, subscription_ids: Iterable[str], after: int) -> Iterator[Row]:
    """Yield the subscription id and time of each alert past `after` that a rate limit counts."""
    for id_batch in batch_ids(subscription_ids):
        yield from db.execute(_COUNTED_TIMES, {"start": after, "ids": id_batch}).all()


def count_alerts_by_state(db: Connection, subscription_ids: Iterable[str]) -> Iterator[Row]:
    """Yield a subscription id, a state and a count."""
    groups = alerts.c.subscription_id, alerts.c.state
    query = select(*groups, func.count()).group_by(*groups)
    return _select_by_ids(db, query, alerts.c.subscription_id, subscription_ids)


def get_due_subscription_ids(db: Connection, now: float) -> Sequence[str]:
    query = select(alerts.c.subscription_id).filter_by(state="pending").distinct()
    return db.scalars(query.where(alerts.c.due_time <= now)).all()


def count_pending_alerts(db: Connection) -> int:
    return db.scalar(select(func.count()).select_from(alerts).filter_by(state="pending")) or 0


def claim_alert(db: Connection, subscription_id: str, now: float, lease_end: float) -> Alert | None:
    """Lease the subscription's next due alert until `lease_end`, and return it.

    An alert is not claimed while an earlier one of the same event is pending.
    """
    other = alerts.alias()
    pending_earlier = (
        select(other)
        .filter_by(event_id=alerts.c.event_id, subscription_id=subscription_id, state="pending")
        .where(other.c.sequence < alerts.c.sequence)
    )
    query = _ALERTS.filter_by(subscription_id=subscription_id, state="pending")
    query = query.where(alerts.c.due_time <= now, ~pending_earlier.exists())
    query = query.order_by(alerts.c.due_time, alerts.c.time, alerts.c.parent_id)
    while row := db.execute(query.limit(1)).first():
        alert = Alert(*row)
        unclaimed = update(alerts).filter_by(
            **alert.primary_key, attempts=alert.attempts, state="pending"
        )
        if db.execute(unclaimed.values(attempts=alert.attempts + 1, due_time=lease_end)).rowcount:
            return alert
    return None


def was_sent(db: Connection, alert: Alert) -> bool:
    """Return whether the receiver may have received an initial alert before `alert`."""
    query = select(alerts.c.sequence).filter_by(
        event_id=alert.event_id, subscription_id=alert.subscription_id
    )
    # The claim that drops an alert increments `attempts` without sending a request.
    is_sent = (alerts.c.state == "delivered") | (alerts.c.attempts > 1)
    is_earlier = alerts.c.sequence < alert.sequence
    return db.scalar(query.where(is_sent, is_earlier, alerts.c.kind.in_(INITIAL_KINDS))) is not None


def set_alert_state(db: Connection, alert: Alert, state: State) -> None:
    """End a pending alert."""
    claimed = update(alerts).filter_by(**alert.primary_key, state="pending")
    db.execute(claimed.values(state=state, due_time=0, post_keys=""))


def postpone_alert(db: Connection, alert: Alert, due_time: float, was_attempted: bool) -> None:
    claimed = update(alerts).filter_by(**alert.primary_key, state="pending")
    db.execute(claimed.values(due_time=due_time, attempts=alert.attempts + was_attempted))


def delete_event_alerts(db: Connection, event_ids: Iterable[str]) -> None:
    for id_batch in batch_ids(event_ids):
        db.execute(delete(alerts).where(alerts.c.event_id.in_(id_batch)))


def delete_subscription_alerts(db: Connection, subscription_id: str) -> None:
    db.execute(delete(alerts).filter_by(subscription_id=subscription_id))


def expire_alerts(db: Connection, area: str, cutoff: int) -> None:
    """Delete the watch and outage alerts before `cutoff`. The others expire with their event."""
    is_expired = alerts.c.kind.in_((*WATCH_KINDS, *OUTAGE_KINDS)) & (alerts.c.time < cutoff)
    db.execute(delete(alerts).filter_by(area=area).where(is_expired, alerts.c.state != "pending"))


def _select_by_ids(
    db: Connection, query: Select, column: ColumnElement[str], ids: Iterable[str]
) -> Iterator[Row]:
    for id_batch in batch_ids(ids):
        yield from db.execute(query.where(column.in_(id_batch)))
