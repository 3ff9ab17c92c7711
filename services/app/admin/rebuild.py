"""Rebuilds the state of an area from its stored posts, after a change to its layout."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import polars as pl
from google.protobuf.message import Message
from sqlalchemy import Connection, delete, func, select, update

from hubbub.cells import OUTSIDE, create_cell_index
from hubbub.config.area import Area
from hubbub.coverage import MIN_COVERAGE
from hubbub.errors import InputError
from hubbub.posts import to_columns
from hubbub.services.app.runtime.local import LocalRuntime
from hubbub.services.app.runtime.pipeline import CANDIDATE_STAGES, CLASSIFIER, EVENT_SINK, StageSpec
from hubbub.services.app.runtime.stores import (
    save_layout,
)
from hubbub.store import activity, checkpoints, events, positions
from hubbub.store.history import history
from hubbub.store.posts import pop_hour, posts
from hubbub.store.spilled_forecasts import spilled_forecasts
from hubbub.times import HOUR
from hubbub.v1.candidates_pb2 import Candidates
from hubbub.v1.classifier_pb2 import ClassifierState
from hubbub.v1.posts_pb2 import Mark, Posts

REBUILD_SOURCE = "(rebuild)"  # not a valid source name, so it cannot collide
Interval = tuple[int, int]


def rebuild_area(db: Connection, area: Area) -> None:
    """Rebuild the state of `area`, keeping its posts, events and labels.

    New stages replay the stored posts as backfill. Open events are ended, and no event is detected
    again.
    """
    positions.supersede_positions(db)
    if pending_topics := positions.get_topics_in_flight(db):
        raise InputError(
            f"{' and '.join(pending_topics)} produced with the old settings are unprocessed; "
            "stop the collector, let the other services drain, stop them too, and retry"
        )
    _run_stages(db, area, [CLASSIFIER, EVENT_SINK], _end_open_candidates(db, area))
    _reassign_event_cells(db, area)
    covered_intervals = _get_covered_intervals(db, area)
    event_time = checkpoints.get_event_time(db, CANDIDATE_STAGES[0].name, area.name)
    checkpoints.delete_checkpoints(db, area.name, [spec.name for spec in CANDIDATE_STAGES])
    for table in (activity.activity, history, spilled_forecasts):
        db.execute(delete(table).filter_by(area=area.name))
    _run_stages(
        db, area, CANDIDATE_STAGES, _replay_stored_posts(db, area, covered_intervals, event_time)
    )
    save_layout(db, area)


def _run_stages(
    db: Connection, area: Area, specs: Sequence[StageSpec], messages: Iterable[Message]
) -> None:
    runtime = LocalRuntime([area], specs)
    for message in messages:
        deque(runtime.process_message(message, db), maxlen=0)
    runtime.save_checkpoints(db)


def _end_open_candidates(db: Connection, area: Area) -> Iterator[Candidates]:
    state = ClassifierState.FromString(checkpoints.get_state(db, CLASSIFIER.name, area.name))
    candidates = [candidate_state.candidate for candidate_state in state.cases]
    for candidate in candidates:
        candidate.ended, candidate.tick_time = True, state.time
        candidate.ClearField("merged_ids")
    if candidates:
        yield Candidates(area=area.name, end_time=state.time, candidates=candidates)


def _reassign_event_cells(db: Connection, area: Area) -> None:
    """Replace each event's cells, which belong to the old layout, with the cell of its centre."""
    area_events = [event for event in events.get_all_events(db) if event.area == area.name]
    lat, lon = np.array([(event.lat, event.lon) for event in area_events]).reshape(-1, 2).T
    cells = create_cell_index(area).locate_points(lat, lon).tolist()
    for event, cell in zip(area_events, cells, strict=True):
        event.cells[:] = [] if cell == OUTSIDE else [cell]
    events.rewrite_events(db, area_events)


def _get_covered_intervals(db: Connection, area: Area) -> list[Interval]:
    """Return the hours with coverage, from the first stored post on: earlier posts may expire."""
    first_hour = db.scalar(select(func.min(posts.c.hour)).filter_by(area=area.name))
    if first_hour is None:
        return []
    hours = activity.get_hours_between(db, area.name, first_hour * HOUR, 2**62)
    return [(hour.start_time, hour.end_time) for hour in hours if hour.coverage >= MIN_COVERAGE]


def _replay_stored_posts(
    db: Connection, area: Area, covered_intervals: list[Interval], event_time: int
) -> Iterator[Posts]:
    """Yield the area's posts hour by hour, deleting them. The binner inserts them again."""
    staging_area = f"~{area.name}"
    db.execute(update(posts).filter_by(area=area.name).values(area=staging_area))
    intervals = deque(covered_intervals)
    first_hour_query = select(func.min(posts.c.hour)).filter_by(area=staging_area)
    while (hour := db.scalar(first_hour_query)) is not None:
        frame = pop_hour(db, staging_area, hour)
        ingest_hour = pl.col("ingest_time") // HOUR * HOUR  # a rebuild does not extend retention
        groups = frame.group_by("source", ingest_hour, maintain_order=True)
        for (source, ingest_time), group in groups:
            columns = to_columns(group)
            yield Posts(area=area.name, source=source, columns=columns, ingest_time=ingest_time)
        while intervals and intervals[0][1] <= (hour + 1) * HOUR:
            yield _create_watermark_record(area, [intervals.popleft()])
    yield _create_watermark_record(area, [*intervals, (event_time, event_time)], ended=True)


def _create_watermark_record(area: Area, intervals: list[Interval], ended: bool = False) -> Posts:
    watermarks = [
        Mark(source=REBUILD_SOURCE, start_time=start, complete_time=end, backfill=True, ended=ended)
        for start, end in intervals
    ]
    return Posts(area=area.name, marks=watermarks)
