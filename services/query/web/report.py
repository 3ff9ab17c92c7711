"""The report: one HTML file with the page, an area's events and its hourly maps."""

from bisect import bisect_right
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sqlalchemy import Engine

from hubbub.arrays import Floats
from hubbub.cells import METRES_PER_DEGREE
from hubbub.config.area import Area
from hubbub.events.states import is_listed
from hubbub.services.query.maps import AreaMaps, rank_cells, score_cells
from hubbub.services.query.queries import QueryService, strip_large_fields
from hubbub.services.query.web.page import build_report_page
from hubbub.services.query.web.serializers import Json, message_to_json
from hubbub.store import activity, events
from hubbub.store.activity import HourlyActivity
from hubbub.times import HOUR, format_rfc3339
from hubbub.v1.events_pb2 import EVENT_STATE_REJECTED
from hubbub.v1.query_pb2 import AreaStatus, GetEventRequest, ListAreasRequest

# Limits that bound the file size for long runs.
MAX_POSTS, MIN_POSTS_PER_EVENT, MAX_POSTS_PER_EVENT = 20_000, 10, 1000
MAX_REJECTED = 100
MAX_CELL_HOURS, MIN_CELLS_PER_HOUR = 300_000, 20
STREET_MARGIN_METRES = 600  # around each event's posts


def write_report(path: Path, engine: Engine, area: Area) -> None:
    queries = QueryService(engine, [area])
    [status] = queries.list_areas(ListAreasRequest()).areas
    entries = list(_serialize_events(queries, area))
    data: Json = {"area": message_to_json(status), "events": entries}
    if area.gazetteer:
        data["streets"] = _get_streets(area.gazetteer, [entry["event"] for entry in entries])
    document = build_report_page(data | _serialize_activity(engine, area, status))
    path.write_text(document.html, "utf-8")


def _get_streets(gazetteer_path: Path, event_messages: list[Json]) -> Json:
    from hubbub.gazetteer.basemap import get_excerpt, read_credit  # slow to import
    from hubbub.gazetteer.cache import load_gazetteer

    boxes = []
    for event in event_messages:
        points = np.array([(p["lat"], p["lon"]) for p in (event, *event["footprint"])])
        margin = STREET_MARGIN_METRES / METRES_PER_DEGREE / np.cos(np.radians([0, event["lat"]]))
        (south, west), (north, east) = points.min(axis=0) - margin, points.max(axis=0) + margin
        boxes.append((south, west, north, east))
    streets = get_excerpt(load_gazetteer(gazetteer_path), boxes)
    return streets | {"attribution": read_credit(gazetteer_path)}


def _serialize_events(queries: QueryService, area: Area) -> Iterator[Json]:
    """Yield all reported events and the most probable rejected candidates, latest first."""
    with queries.engine.connect() as db:
        stored = [event for event in events.get_all_events(db) if event.area == area.name]
        documents = events.listing.search_index.get_documents(db, [event.id for event in stored])
    rejected = [event for event in stored if event.state == EVENT_STATE_REJECTED]
    excluded_ids = {e.id for e in sorted(rejected, key=lambda e: -e.probability)[MAX_REJECTED:]}
    ids = [event.id for event in reversed(stored) if event.id not in excluded_ids]
    posts_per_event = _compute_post_limit(
        [len(e.post_ids) for e in stored if e.id not in excluded_ids]
    )
    for event_id in ids:
        response = queries.get_event(GetEventRequest(id=event_id, page_size=posts_per_event))
        strip_large_fields(response.event, past_revisions=True)
        for post in () if is_listed(response.event) else response.posts:
            post.url = post.image = ""  # a link can name its author
        yield message_to_json(response) | {"document": documents.get(event_id, "")}


def _compute_post_limit(post_counts: list[int]) -> int:
    """Return the largest limit per event under which the total is at most `MAX_POSTS`."""
    limits = range(MIN_POSTS_PER_EVENT, MAX_POSTS_PER_EVENT)
    return MIN_POSTS_PER_EVENT + bisect_right(
        limits, MAX_POSTS, key=lambda limit: np.minimum(post_counts, limit + 1).sum()
    )


def _serialize_activity(engine: Engine, area: Area, status: AreaStatus) -> Json:
    start, end = status.first_time.seconds, status.complete_time.seconds
    max_cells = max(MAX_CELL_HOURS * HOUR // max(end - start, 1), MIN_CELLS_PER_HOUR)
    box_indices: dict[int, int] = {}
    with engine.connect() as db:
        hours = [
            _serialize_hour(area, h, max_cells, box_indices)
            for h in activity.get_hours_between(db, area.name, start, end)
        ]
    return {
        "hours": hours,
        "cell_ids": list(map(str, box_indices)),
        "boxes": list(map(message_to_json, AreaMaps(area).get_cell_boxes(list(box_indices)))),
    }


def _serialize_hour(
    area: Area, hour: HourlyActivity, max_cells: int, box_indices: dict[int, int]
) -> Json:
    """Return the `max_cells` most active cells as columns, and add new ones to `box_indices`."""
    indices = rank_cells(hour)[:max_cells]
    users, mean, surprisals = score_cells(area, hour, indices)
    return {
        "start_time": format_rfc3339(hour.start_time),
        "end_time": format_rfc3339(hour.end_time),
        "state": hour.state,
        "is_truncated": len(hour.cells) > max_cells,
        "boxes": [
            box_indices.setdefault(cell, len(box_indices)) for cell in hour.cells[indices].tolist()
        ],
        "users": np.nan_to_num(users).astype(int).tolist(),
        "expected_users": _round_to_tenths(mean),
        "surprise": _round_to_tenths(np.where(users > mean, surprisals, 0)),
    }


def _round_to_tenths(values: Floats) -> list[float | None]:
    return [None if value != value else value or 0 for value in values.round(1).tolist()]
