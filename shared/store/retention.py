"""Retention. A row expires by event time or by ingest time, whichever comes first.

Stages apply the event-time rules as their hours close, so that every runtime gives the same result.
A periodic job applies the ingest-time rules, which also cover stopped streams and removed areas.
"""

import math
from collections.abc import Callable, Collection
from typing import NamedTuple

from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    Engine,
    Integer,
    Table,
    Text,
    case,
    delete,
    select,
)

from hubbub.config.area import Area
from hubbub.config.deployment import Config
from hubbub.events.states import Transition, allows_transition, apply_transition
from hubbub.events.titles import compose_title
from hubbub.posts import set_post_keys, set_title_post_key, set_top_post_keys
from hubbub.store import (
    alerts,
    checkpoints,
    collections,
    events,
    ingest_progress,
    scrubbing,
    triage,
)
from hubbub.store.activity import activity
from hubbub.store.attempts import attempts
from hubbub.store.database import batch_ids, metadata, upsert_rows
from hubbub.store.dead_letters import dead_letters
from hubbub.store.listings import Listing
from hubbub.store.note_redaction import redact_quotes
from hubbub.store.posts import has_posts, posts
from hubbub.store.schema import load_all_tables
from hubbub.store.tombstones import author_tombstones, tombstones
from hubbub.store.window import window_parts
from hubbub.times import DAY, HOUR
from hubbub.v1.classifier_pb2 import ClassifierState
from hubbub.v1.events_pb2 import Event
from hubbub.v1.wide_pb2 import WideState

AREA_STATE_TABLES = ("checkpoints", "history", "parked_forecasts", "site_counts", "usual_spots")

# The last configured periods of each area, which still apply once it is no longer configured.
retention_periods = Table(
    "retention_periods",
    metadata,
    Column("area", Text, primary_key=True),
    Column("post_days", Integer, nullable=False),
    Column("event_days", Integer, nullable=False),
    Column("tombstone_days", Integer, nullable=False),
)


class Periods(NamedTuple):
    name: str  # of the area
    post_days: int
    event_days: int
    tombstone_days: int


def get_cutoff(time: int, days: int) -> int:
    return time - time % HOUR - days * DAY


def expire_posts_by_event_time(db: Connection, area: Area) -> None:
    """Follows the classifier's event time, since it may read posts long after their arrival."""
    if classifier_time := checkpoints.get_event_time(db, "classifier", area.name):
        hour = get_cutoff(classifier_time, area.post_days) // HOUR
        db.execute(delete(posts).where(posts.c.area == area.name, posts.c.hour < hour))


def expire_activity_by_event_time(db: Connection, area: Area, event_time: int) -> None:
    _expire_activity(db, area.name, event_time - area.post_days * DAY)


def expire_events(db: Connection, area: Area | Periods, time: int, clock: str) -> None:
    """Expire events, and their references to posts, by the column `clock` as of `time`."""
    name, table = area.name, events.events
    post_cutoff, event_cutoff = (get_cutoff(time, d) for d in (area.post_days, area.event_days))
    expired_ids = _find_ids(db, events.listing, name, table.c[clock] < event_cutoff)
    # `posts_time` is the indexed start time of those events that still reference posts.
    has_old_posts = (
        table.c.posts_time < post_cutoff
        if clock == "start_time"
        else table.c.posts_time.is_not(None) & (table.c[clock] < post_cutoff)
    )
    if clock == "ingest_time":  # a post is ingested before its event, and its words are indexed
        documents = events.listing.search_index.documents.c
        has_old_posts |= table.c.id.in_(
            select(documents.id).where(documents.post_ingest_time < post_cutoff)
        )
    alerts.expire_alerts(db, name, post_cutoff)
    ids_with_old_posts = _find_ids(db, events.listing, name, has_old_posts)
    if not expired_ids and not ids_with_old_posts:
        return
    events.lock_events(db)
    events.listing.delete_rows(db, expired_ids)
    alerts.delete_event_alerts(db, expired_ids)
    triage.delete_histories(db, expired_ids)
    for ids in batch_ids(ids_with_old_posts):
        stored = events.get_events(db, ids)
        for event in stored:
            remove_post_references(event)
            if clock == "ingest_time" and allows_transition(event, Transition.END):
                apply_transition(event, Transition.END)  # its stream has stopped
        with redact_quotes(db, events.listing.search_index, ids):
            events.rewrite_events(db, stored)


def expire_collections(db: Connection, area: Area | Periods, time: int, clock: str) -> None:
    is_expired = collections.collections.c[clock] < get_cutoff(time, area.post_days)
    if expired_ids := _find_ids(db, collections.listing, area.name, is_expired):
        events.lock_events(db)
        collections.listing.delete_rows(db, expired_ids)


def remove_post_references(event: Event) -> None:
    """Remove post keys and any quoted title from `event`. Counts, keywords and venue remain."""
    set_post_keys(event, ())
    set_top_post_keys(event, ())
    event.post_count = 0
    if event.title_post_id:  # only release 0.1.0 quoted posts
        set_title_post_key(event, None)
        event.title = compose_title(event)


def expire_by_ingest_time(engine: Engine, config: Config, service: str, now: int) -> None:
    """Expire the rows that `service` writes, in every area that has been configured. Idempotent."""
    with engine.begin() as db:
        all_periods = _load_periods(db, config, save=service == "binner")
        if service == "binner":
            _expire_dead_letters(db, all_periods, now)
    for periods in all_periods:
        EXPIRY_BY_SERVICE[service](engine, periods, now)
        is_removed = periods.name not in config.areas
        with engine.begin() as db:
            if is_removed and service == "binner":
                _expire_area_state(db, periods, now)
            # Also for expiry by event time.
            if is_removed or checkpoints.has_checkpoints(db, periods.name):
                scrubbing.request_scrub(db, f"{service} retention", periods.name)


def _expire_binner_rows(engine: Engine, periods: Periods, now: int) -> None:
    """Deletes one hour of posts per transaction, so that other writers never wait for long."""
    cutoff = get_cutoff(now, periods.post_days)
    is_expired = (posts.c.area == periods.name) & _was_ingested_before(posts, cutoff)
    # A post is not dated much later than its ingestion, so the index on `hour` bounds the scan.
    expired_hours = select(posts.c.hour).where(posts.c.hour <= cutoff // HOUR, is_expired)
    with engine.connect() as db:
        hours = db.scalars(expired_hours.distinct()).all()
    for hour in hours:
        with engine.begin() as db:
            db.execute(delete(posts).where(posts.c.hour == hour, is_expired))
    with engine.begin() as db:
        _expire_tombstones(db, "binner", periods, now)


def _expire_clusterer_rows(engine: Engine, periods: Periods, now: int) -> None:
    is_expired = _was_ingested_before(window_parts, get_cutoff(now, periods.post_days))
    with engine.begin() as db:
        db.execute(delete(window_parts).filter_by(area=periods.name).where(is_expired))
        _expire_tombstones(db, "clusterer", periods, now)


def _expire_alert_rows(engine: Engine, periods: Periods, now: int) -> None:
    """Hourly counts have no ingest time, and expire with the area's last post."""
    with engine.begin() as db:
        if not has_posts(db, periods.name):
            _expire_activity(db, periods.name, get_cutoff(now, periods.post_days))


def _expire_classifier_rows(engine: Engine, periods: Periods, now: int) -> None:
    """A stopped stream never ends the checkpoint's events, so they expire with its last post."""
    with engine.begin() as db:
        saved = checkpoints.get_state(db, "classifier", periods.name)
        if not saved or has_posts(db, periods.name):
            return
        state = ClassifierState.FromString(saved)
        for name in ("cases", "followed", "crowds"):
            state.ClearField(name)
        if (wide := WideState.FromString(state.wide)).events:
            wide.ClearField("events")
            state.wide = wide.SerializeToString(deterministic=True)
        if state != ClassifierState.FromString(saved):
            checkpoints.replace_state(
                db, "classifier", periods.name, saved, state.SerializeToString()
            )


def _expire_area_state(db: Connection, periods: Periods, now: int) -> None:
    """Delete the checkpoints and baselines of a removed area, once its posts have expired."""
    last_record_time = ingest_progress.get_applied_time(db, periods.name)
    if last_record_time < get_cutoff(now, periods.post_days) and not has_posts(db, periods.name):
        tables = load_all_tables().tables
        for name in AREA_STATE_TABLES:
            db.execute(delete(tables[name]).filter_by(area=periods.name))


def _expire_query_rows(engine: Engine, periods: Periods, now: int) -> None:
    with engine.begin() as db:
        expire_events(db, periods, now, "ingest_time")
        expire_collections(db, periods, now, "ingest_time")


EXPIRY_BY_SERVICE: dict[str, Callable[[Engine, Periods, int], None]] = {
    "binner": _expire_binner_rows,
    "clusterer": _expire_clusterer_rows,
    "alert": _expire_alert_rows,
    "classifier": _expire_classifier_rows,
    "query": _expire_query_rows,
}


def _load_periods(db: Connection, config: Config, save: bool) -> Collection[Periods]:
    """Return the periods of each configured area, and of each area that has stored data."""

    def get_periods(name: str, area: Area) -> Periods:
        # A tombstone outlives every copy of its post: in the store, and in a topic.
        min_days = area.post_days + math.ceil(2 * config.kafka.retention_hours / 24)
        return Periods(name, area.post_days, area.event_days, max(area.tombstone_days, min_days))

    configured = [get_periods(name, area) for name, area in config.areas.items()]
    if save:
        upsert_rows(
            db,
            retention_periods,
            [dict(zip(retention_periods.c.keys(), p, strict=True)) for p in configured],
        )
    stored_names = db.scalars(select(checkpoints.checkpoints.c.area).distinct())
    defaults = [get_periods(name, Area()) for name in stored_names]
    saved = [Periods(*row) for row in db.execute(select(retention_periods))]
    return {periods.name: periods for periods in (*defaults, *saved, *configured)}.values()


def _expire_dead_letters(db: Connection, all_periods: Collection[Periods], now: int) -> None:
    """A letter of an unknown area expires with the shortest `post_days` of any area."""
    cutoffs = {periods.name: get_cutoff(now, periods.post_days) for periods in all_periods}
    cutoff = case(cutoffs, value=dead_letters.c.area, else_=max(cutoffs.values()))
    db.execute(delete(dead_letters).where(dead_letters.c.create_time < cutoff))
    db.execute(delete(attempts).where(attempts.c.update_time < max(cutoffs.values())))


def _expire_tombstones(db: Connection, service: str, periods: Periods, now: int) -> None:
    for table in (tombstones, author_tombstones):
        is_expired = _was_ingested_before(table, get_cutoff(now, periods.tombstone_days))
        db.execute(delete(table).filter_by(area=periods.name, service=service).where(is_expired))


def _expire_activity(db: Connection, area: str, cutoff: int) -> None:
    db.execute(delete(activity).where(activity.c.area == area, activity.c.start_time < cutoff))


def _was_ingested_before(table: Table, cutoff: int) -> ColumnElement[bool]:
    """An `ingest_time` of 0 is unknown: the record did not come from a collector."""
    return table.c.ingest_time.between(1, cutoff - 1)


def _find_ids(
    db: Connection, listing: Listing, area: str, condition: ColumnElement[bool]
) -> Collection[str]:
    return db.scalars(select(listing.table.c.id).filter_by(area=area).where(condition)).all()
