"""Counts the events that match a filter, by interval of their start time."""

from sqlalchemy import case, func, select

from hubbub.services.query import filters
from hubbub.services.query.queries import QueryService, build_access_conditions
from hubbub.store.events import events
from hubbub.times import MINUTE
from hubbub.v1.events_pb2 import CATEGORY_INCIDENT
from hubbub.v1.query_pb2 import CountEventsRequest, CountEventsResponse

MAX_INTERVAL_COUNT = 1000
MIN_INTERVAL_SECONDS = 5 * MINUTE


def count_events(queries: QueryService, request: CountEventsRequest) -> CountEventsResponse:
    queries.validate_area(request.filter.area)
    conditions = filters.build_event_sql(request.filter)
    start_time, is_incident = events.c.start_time, events.c.category == CATEGORY_INCIDENT
    response = CountEventsResponse()
    with queries.engine.connect() as db:
        first, last = (db.scalar(select(bound(start_time))) or 0 for bound in (func.min, func.max))
        interval_seconds = max((last - first) // MAX_INTERVAL_COUNT + 1, MIN_INTERVAL_SECONDS)
        query = (
            select(func.min(start_time), func.count(), func.count(case((is_incident, 1))))
            .where(*conditions, *build_access_conditions(events))
            .group_by((start_time - first) // interval_seconds)
        )
        for time, event_count, incident_count in sorted(map(tuple, db.execute(query))):
            response.intervals.add(
                start_time={"seconds": time}, event_count=event_count, incident_count=incident_count
            )
    return response
