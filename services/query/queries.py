"""The query logic shared by gRPC, the JSON API and the report."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from sqlalchemy import ColumnElement, Connection, Engine, Table, func, select

from hubbub.config.area import Area
from hubbub.events.states import LISTED_STATES
from hubbub.events.titles import WIDE_MODEL_NAME
from hubbub.posts import set_post_keys
from hubbub.services.query import filters, paging
from hubbub.services.query.errors import (
    NotFoundError,
    OutOfRangeError,
    check_argument,
    validate_identifier,
)
from hubbub.services.query.maps import MAX_DAYS, AreaMaps
from hubbub.services.query.post_pages import build_post_view, read_post_page
from hubbub.services.query.topic_counts import count_topic_users
from hubbub.serving.access import get_caller
from hubbub.serving.audit import add_audit_details
from hubbub.store import collections, events, labels, posts
from hubbub.times import DAY, HOUR
from hubbub.v1 import query_pb2 as api
from hubbub.v1.collections_pb2 import Collection
from hubbub.v1.events_pb2 import Event

MAX_CELL_POSTS = 100
# For each order, the column to sort by and the function that computes its value.
EVENT_ORDERS: dict[int, tuple[str, Callable[[Event], int]]] = {
    api.EVENT_ORDER_UNSPECIFIED: ("start_time", paging.get_start_time),
    api.EVENT_ORDER_START_TIME: ("start_time", paging.get_start_time),
    api.EVENT_ORDER_SEVERITY: ("severity_key", events.get_severity_key),
}


class QueryService:
    """The unary RPCs of query.proto. Methods block, are thread-safe and may raise `CallError`."""

    def __init__(self, engine: Engine, areas: Iterable[Area], post_links: bool = True) -> None:
        self.engine = engine
        self.post_links = post_links
        self.areas = list(areas)
        self._all_maps = {area.name: AreaMaps(area) for area in self.areas}

    @property
    def _area_maps(self) -> Mapping[str, AreaMaps]:
        """The maps of the areas that the caller may access."""
        return get_caller().filter_areas(self._all_maps)

    def list_events(self, request: api.ListEventsRequest) -> api.ListEventsResponse:
        self.validate_area(request.filter.area)
        conditions = [
            condition.build_sql()
            for condition in filters.build_field_conditions(request.filter, LISTED_STATES)
        ]
        conditions += build_access_conditions(events.events)
        query = filters.parse_filter_words(request.filter)
        size = paging.resolve_page_size(request.page_size)
        check_argument(request.order in EVENT_ORDERS, f"unknown order: {request.order}", "order")
        sort_column, get_sort_key = EVENT_ORDERS[request.order]
        scope = request.filter.SerializeToString() + sort_column.encode()
        after = paging.decode_page_token(request.page_token, scope)
        with self.engine.connect() as db:
            # Read the cursor first, so that a watch from it may repeat a change but misses none.
            cursor = events.get_last_change_number(db)
            bodies = events.listing.get_page(db, conditions, after, size + 1, sort_column, query)
        fetched = [Event.FromString(body) for body in bodies]
        for event in fetched:
            strip_large_fields(event, request.full, request.past_revisions)
        page, token = paging.build_page(fetched, size, scope, get_sort_key)
        return api.ListEventsResponse(events=page, next_page_token=token, cursor=str(cursor))

    def count_events(self, event_filter: api.EventFilter) -> int:
        self.validate_area(event_filter.area)
        query = select(func.count()).where(*filters.build_event_sql(event_filter))
        with self.engine.connect() as db:
            return db.execute(query.where(*build_access_conditions(events.events))).scalar_one()

    def get_event(self, request: api.GetEventRequest) -> api.GetEventResponse:
        with self.engine.connect() as db:
            event = load_event(db, request.id)
            posts, token = read_post_page(db, event, request, self.post_links)
            response = api.GetEventResponse(event=event, posts=posts, next_page_token=token)
            if (maps := self._area_maps.get(event.area)) and not request.page_token:
                response.cell_boxes.extend(maps.get_cell_boxes(event.cells))
                if event.evidence.model == WIDE_MODEL_NAME:
                    response.topic_counts.extend(count_topic_users(db, event))
                else:
                    start = event.start_time.seconds - DAY
                    end = min(event.end_time.seconds + 6 * HOUR, start + MAX_DAYS * DAY)
                    response.counts.extend(maps.get_hourly_counts(db, event.cells, start, end))
        return response

    def label_event(self, request: api.LabelEventRequest) -> api.LabelEventResponse:
        add_audit_details(event=request.id, real=request.real if request.HasField("real") else None)
        with self.engine.begin() as db:
            events.lock_events(db)
            event = load_event(db, request.id)
            set_label(db, event, request.real if request.HasField("real") else None)
            events.upsert_events(db, [event])
        return api.LabelEventResponse(event=event)

    def get_cell_counts(self, request: api.GetCellCountsRequest) -> api.GetCellCountsResponse:
        with self.engine.connect() as db:
            return self._get_area_maps(request.area).get_cell_counts(db, request)

    def list_cell_posts(self, request: api.ListCellPostsRequest) -> api.ListCellPostsResponse:
        maps = self._get_area_maps(request.area)
        cell = maps.resolve_cell(request)
        size = min(paging.resolve_page_size(request.page_size, default=20), MAX_CELL_POSTS)
        with self.engine.connect() as db:
            if (end := filters.get_timestamp_field(request, "end_time")) is None:
                end = maps.get_status(db).complete_time.seconds
            rows = posts.get_posts_in_cells(db, maps.area.name, [cell], end - DAY, end, 2**62)
        latest_rows = rows.tail(size).reverse().to_dicts()
        views = [build_post_view(row, include_links=False) for row in latest_rows]
        return api.ListCellPostsResponse(
            cell=cell, posts=paging.truncate_page(views, size), total_count=len(rows)
        )

    def get_activity_map(self, request: api.GetActivityMapRequest) -> api.GetActivityMapResponse:
        with self.engine.connect() as db:
            return self._get_area_maps(request.area).get_activity_map(db, request)

    def list_areas(self, request: api.ListAreasRequest) -> api.ListAreasResponse:
        with self.engine.connect() as db:
            return api.ListAreasResponse(
                areas=[maps.get_status(db) for maps in self._area_maps.values()]
            )

    def list_collections(self, request: api.ListCollectionsRequest) -> api.ListCollectionsResponse:
        self.validate_area(request.filter.area)
        conditions = filters.build_collection_conditions(request.filter)
        conditions += build_access_conditions(collections.collections)
        query = filters.parse_filter_words(request.filter)
        size = paging.resolve_page_size(request.page_size)
        scope = request.filter.SerializeToString()
        after = paging.decode_page_token(request.page_token, scope)
        with self.engine.connect() as db:
            bodies = collections.listing.get_page(
                db, conditions, after, size + 1, search_query=query
            )
            fetched = [Collection.FromString(body) for body in bodies]
            _link_events(db, fetched)
        for collection in () if request.full else fetched:
            set_post_keys(collection, ())
        page, token = paging.build_page(fetched, size, scope)
        return api.ListCollectionsResponse(collections=page, next_page_token=token)

    def get_collection(self, request: api.GetCollectionRequest) -> api.GetCollectionResponse:
        with self.engine.connect() as db:
            if not (
                matches := collections.get_collections(db, [validate_identifier("id", request.id)])
            ) or not get_caller().can_access_area(matches[0].area):
                raise NotFoundError(f"collection {request.id!r} not found")
            _link_events(db, matches)
            posts, token = read_post_page(db, matches[0], request, include_links=False)
        return api.GetCollectionResponse(collection=matches[0], posts=posts, next_page_token=token)

    def get_area(self, name: str) -> Area:
        """Return the area `name`, or the caller's only area if `name` is empty."""
        return self._get_area_maps(name).area

    def validate_area(self, name: str) -> None:
        """Raise `NotFoundError` for an unknown area `name`, instead of an empty result."""
        if not validate_identifier("area", name):
            return
        get_caller().check_area(name)
        if name not in self._area_maps:
            raise NotFoundError(
                f"area {name!r} not found; expected one of: {', '.join(self._area_maps)}"
            )

    def _get_area_maps(self, name: str) -> AreaMaps:
        self.validate_area(name)
        check_argument(
            name or len(self._area_maps) == 1,
            f"area is required; expected one of: {', '.join(self._area_maps)}",
            "area",
        )
        return self._area_maps[name or next(iter(self._area_maps))]


def build_access_conditions(table: Table) -> list[ColumnElement[bool]]:
    """Return the conditions that limit `table` to the areas that the caller may access."""
    areas = get_caller().areas
    return [] if areas is None else [table.c.area.in_(areas)]


def load_event(db: Connection, event_id: str) -> Event:
    matches = events.get_events(db, [validate_identifier("id", event_id)])
    if not matches or not get_caller().can_access_area(matches[0].area):
        raise NotFoundError(f"event {event_id!r} not found")
    return matches[0]


def set_label(db: Connection, event: Event, real: bool | None) -> None:
    """Store or remove the label of `event`. The caller stores `event`."""
    if real is None:
        event.ClearField("real")
        labels.delete_label(db, event.id)
    else:
        event.real = real
        labels.upsert_label(db, event, real)


def parse_cursor(db: Connection, cursor: str) -> int:
    """Return the change number of `cursor`, or the latest one if `cursor` is empty."""
    last_change = events.get_last_change_number(db)
    if not cursor:
        return last_change
    check_argument(
        cursor.isdecimal() and len(cursor) < 20,
        f"invalid cursor {cursor[:40]!r}: expected at most 19 digits",
        "cursor",
    )
    if int(cursor) > last_change:
        raise OutOfRangeError(
            f"cursor {cursor} exceeds the latest change {last_change}; list events again"
        )
    return int(cursor)


def _link_events(db: Connection, items: Sequence[Collection]) -> None:
    by_id = {collection.id: collection for collection in items}
    shared = collections.select_shared_posts().subquery()
    query = select(shared).where(shared.c.collection_id.in_(by_id)).distinct()
    for link in sorted(db.execute(query)):
        collection = by_id[link.collection_id]
        if link.state in LISTED_STATES and link.area == collection.area:
            collection.event_ids.append(link.event_id)


def strip_large_fields(event: Event, full: bool = False, past_revisions: bool = False) -> None:
    """The arguments keep the fields that they name in `ListEventsRequest`."""
    if not past_revisions:
        event.ClearField("past_revisions")
    if not full:
        set_post_keys(event, ())
        event.evidence.ClearField("features")
        event.evidence.ClearField("detect_features")
