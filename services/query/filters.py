"""Filter conditions. Each has SQL for lists, and an equivalent predicate for watches and alerts."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Table, func, select

from hubbub.cells import METRES_PER_DEGREE
from hubbub.errors import CallError
from hubbub.events.kinds import KINDS
from hubbub.events.severity import MAX_SEVERITY
from hubbub.events.states import LISTED_STATES
from hubbub.events.triage import ALL_STATUSES, VISIBLE_STATUSES, get_triage_status
from hubbub.search.query import Query, QuerySyntaxError, parse_query
from hubbub.services.query.errors import check_argument, validate_identifier
from hubbub.store import collections, events
from hubbub.store.listings import to_unit_vector
from hubbub.v1.events_pb2 import Category, Event, EventState
from hubbub.v1.query_pb2 import Box, Circle, CollectionFilter, EventFilter

_STATES, _CATEGORIES = (frozenset(enum.values()[1:]) for enum in (EventState, Category))


@dataclass(frozen=True)
class Condition:
    build_sql: Callable[[], ColumnElement[bool]]  # deferred: it is slow, and rules need none
    predicate: Callable[[Event], bool]


def validate_coordinates(lat: float, lon: float) -> None:
    check_argument(
        abs(lat) <= 90 and abs(lon) <= 180,
        f"latitude must be in [-90, 90] and longitude in [-180, 180], got {lat}, {lon}",
    )


def validate_box(box: Box) -> None:
    validate_coordinates(box.south, box.west)
    validate_coordinates(box.north, box.east)
    check_argument(
        box.south <= box.north, f"box.south {box.south} exceeds box.north {box.north}", "box"
    )


def validate_circle(circle: Circle) -> None:
    validate_coordinates(circle.lat, circle.lon)
    check_argument(
        circle.radius_metres >= 1,
        f"circle.radius_metres must be at least 1, got {circle.radius_metres}",
        "circle",
    )


def get_circle_bounds(circle: Circle) -> tuple[float, float, float, float]:
    """Return south, west, north and east. Past a pole or longitude 180, it has every longitude."""
    degrees = min(circle.radius_metres / METRES_PER_DEGREE, 180)
    south, north = circle.lat - degrees, circle.lat + degrees
    half_width = degrees / math.cos(math.radians(min(max(-south, north), 90)))  # an upper bound
    west, east = circle.lon - half_width, circle.lon + half_width
    return (south, west, north, east) if west >= -180 and east <= 180 else (south, -180, north, 180)


def is_in_box(box: Box, lat: Any, lon: Any) -> Any:
    """Test whether `box` contains `lat`, `lon`: scalars, arrays or SQL columns."""
    west, east = lon >= box.west, lon <= box.east
    in_longitude_range = west & east if box.west <= box.east else west | east
    return (lat >= box.south) & (lat <= box.north) & in_longitude_range


def parse_search_terms(words: str) -> Query:
    try:
        return parse_query(words)
    except QuerySyntaxError as error:
        raise CallError(f"words {error}", "words") from None


def parse_filter_words(item_filter: EventFilter | CollectionFilter) -> Query | None:
    return parse_search_terms(item_filter.words) if item_filter.words.strip() else None


def build_event_sql(event_filter: EventFilter) -> list[ColumnElement[bool]]:
    """Validate `event_filter` and return its SQL, for a statement that reads every match."""
    sql = [c.build_sql() for c in build_field_conditions(event_filter, LISTED_STATES)]
    query = parse_filter_words(event_filter)
    return [*sql, events.listing.search_index.build_condition(query)] if query else sql


def build_field_conditions(
    event_filter: EventFilter, default_states: Collection[int]
) -> list[Condition]:
    """Validate every field of `event_filter` but `words`. Return the conditions, cheapest first."""
    table = events.events
    check_argument(
        0 <= event_filter.min_probability <= 1,
        f"min_probability must be in [0, 1], got {event_filter.min_probability}",
        "min_probability",
    )
    check_argument(
        _STATES.issuperset(event_filter.states), "states contains an unknown value", "states"
    )
    check_argument(
        _CATEGORIES.issuperset(event_filter.categories),
        "categories contains an unknown value",
        "categories",
    )
    check_argument(
        event_filter.min_severity <= MAX_SEVERITY,
        f"min_severity must be in [0, {MAX_SEVERITY}], got {event_filter.min_severity}",
        "min_severity",
    )
    for kind in event_filter.kinds:
        check_argument(
            kind in KINDS, f"unknown kind {kind[:40]!r}; expected: {', '.join(KINDS)}", "kinds"
        )
    conditions = [
        _build_minimum_condition(table, name, minimum)
        for name in ("probability", "severity")
        if (minimum := getattr(event_filter, f"min_{name}"))
    ]
    parent_id = validate_identifier("parent_id", event_filter.parent_id)
    allowed_values: dict[str, Collection[object]] = {
        "category": event_filter.categories,
        "kind": event_filter.kinds,
        "recurring": [event_filter.recurring] if event_filter.HasField("recurring") else [],
        "parent_id": [parent_id] if parent_id else [],
    }
    conditions += [
        _build_membership_condition(table, name, set(values))
        for name, values in allowed_values.items()
        if values
    ]
    states = set(event_filter.states or default_states)
    in_state = _build_membership_condition(table, "state", states)
    conditions += _build_common_conditions(table, event_filter)
    return [*conditions, in_state, *_build_triage_conditions(table, event_filter)]


def build_collection_conditions(collection_filter: CollectionFilter) -> list[ColumnElement[bool]]:
    """Return the conditions of every field of `collection_filter` other than `words`."""
    table = collections.collections
    conditions = (
        [table.c.users >= min(collection_filter.min_users, 2**31 - 1)]
        if collection_filter.min_users
        else []
    )
    for field in ("type", "place"):
        if name := validate_identifier(field, getattr(collection_filter, field)):
            word = collections.format_model_token(field, name)
            conditions.append(table.c.models.contains(f" {word} ", autoescape=True))
    if event_id := validate_identifier("event_id", collection_filter.event_id):
        shared = collections.select_shared_posts().subquery()
        conditions.append(
            table.c.id.in_(select(shared.c.collection_id).filter_by(event_id=event_id))
        )
        conditions.append(table.c.area.in_(select(events.events.c.area).filter_by(id=event_id)))
    return [
        *conditions,
        *(
            condition.build_sql()
            for condition in _build_common_conditions(table, collection_filter)
        ),
    ]


def matches_conditions(event: Event, conditions: Iterable[Condition]) -> bool:
    return all(condition.predicate(event) for condition in conditions)


def get_timestamp_field(request: Any, field: str) -> int | None:
    if not request.HasField(field):
        return None
    seconds: int = getattr(request, field).seconds
    check_argument(
        -62_135_596_800 <= seconds < 253_402_300_800,
        f"{field} must be in years 1 to 9999, got {seconds} s",
        field,
    )
    return seconds


def _build_common_conditions(
    table: Table, item_filter: EventFilter | CollectionFilter
) -> Iterator[Condition]:
    if item_filter.HasField("box"):
        yield _build_box_condition(table, item_filter.box)
    if item_filter.HasField("circle"):
        yield _build_circle_condition(table, item_filter.circle)
    yield from _build_time_conditions(
        table,
        get_timestamp_field(item_filter, "start_time"),
        get_timestamp_field(item_filter, "end_time"),
    )
    if item_filter.area:
        yield _build_membership_condition(table, "area", [item_filter.area])


def _build_minimum_condition(table: Table, name: str, minimum: float) -> Condition:
    return Condition(
        lambda: table.c[name] >= minimum, lambda event: getattr(event, name) >= minimum
    )


def _build_membership_condition(table: Table, name: str, values: Collection[Any]) -> Condition:
    return Condition(
        lambda: table.c[name].in_(values), lambda event: getattr(event, name) in values
    )


def _build_box_condition(table: Table, box: Box) -> Condition:
    validate_box(box)
    return Condition(
        lambda: is_in_box(box, table.c.lat, table.c.lon), lambda e: is_in_box(box, e.lat, e.lon)
    )


def _build_circle_condition(table: Table, circle: Circle) -> Condition:
    validate_circle(circle)
    min_cosine = math.cos(math.radians(min(circle.radius_metres / METRES_PER_DEGREE, 180)))
    centre = to_unit_vector(circle.lat, circle.lon)

    def is_in_circle(x: Any, y: Any, z: Any) -> Any:
        return x * centre[0] + y * centre[1] + z * centre[2] >= min_cosine

    def build_sql() -> ColumnElement[bool]:
        """The bounding box is cheaper than the dot product, so it is evaluated first."""
        south, west, north, east = get_circle_bounds(circle)
        is_in_bounds = table.c.lat.between(south, north) & table.c.lon.between(west, east)
        return is_in_bounds & is_in_circle(table.c.x, table.c.y, table.c.z)

    return Condition(build_sql, lambda e: is_in_circle(*to_unit_vector(e.lat, e.lon)))


def _build_time_conditions(table: Table, start: int | None, end: int | None) -> Iterator[Condition]:
    check_argument(
        start is None or end is None or start < end,
        f"start_time ({start}) must be before end_time ({end})",
        "end_time",
    )
    if end is not None:
        yield Condition(lambda: table.c.start_time < end, lambda e: e.start_time.seconds < end)
    if start is not None:
        # No row starting before `start - max_duration` can match, which bounds the index scan.
        max_duration = select(func.max(table.alias().c.seconds)).scalar_subquery()
        sql = (table.c.start_time >= start - max_duration) & (
            table.c.start_time + table.c.seconds >= start
        )
        yield Condition(lambda: sql, lambda e: e.end_time.seconds >= start)


def _build_triage_conditions(table: Table, event_filter: EventFilter) -> Iterator[Condition]:
    statuses = set(event_filter.triage_statuses or VISIBLE_STATUSES)
    check_argument(
        statuses <= set(ALL_STATUSES),
        "triage_statuses contains an unknown value",
        "triage_statuses",
    )
    if owner := validate_identifier("owner", event_filter.owner):
        yield Condition(lambda: table.c.owner == owner, lambda event: event.triage.owner == owner)
    if event_filter.HasField("reported_after"):
        cursor = event_filter.reported_after
        yield Condition(lambda: table.c.report_cursor > cursor, lambda e: e.report_cursor > cursor)
    yield Condition(
        lambda: table.c.triage_status.in_(statuses), lambda e: get_triage_status(e) in statuses
    )
