"""The event change feed. The store is the queue: a slow watcher holds one cursor and one batch."""

import asyncio
import time
from collections.abc import AsyncGenerator, Sequence
from copy import deepcopy

from hubbub.events.states import LISTED_STATES, WITHDRAWN_STATES, is_open, is_withdrawn
from hubbub.events.triage import ALL_STATUSES
from hubbub.services.query import filters, metrics
from hubbub.services.query.queries import QueryService, parse_cursor, strip_large_fields
from hubbub.serving.access import get_caller
from hubbub.store import events
from hubbub.v1.events_pb2 import Event
from hubbub.v1.query_pb2 import EventFilter, WatchEventsRequest, WatchEventsResponse

POLL_SECONDS = 0.05
BATCH_SIZE = 200


class ChangeFeed:
    """Watchers at the same cursor share one poll of the store."""

    def __init__(self, queries: QueryService, heartbeat_seconds: float = 15) -> None:
        self.queries = queries
        self.heartbeat_seconds = heartbeat_seconds
        self._polls: dict[int, asyncio.Task[Sequence[tuple[int, Event]]]] = {}
        self._closed = False

    def close(self) -> None:
        """End every watch, so that the server can drain."""
        self._closed = True

    async def watch_events(
        self, request: WatchEventsRequest
    ) -> AsyncGenerator[WatchEventsResponse]:
        """Yield changes after `request.cursor`, starting with a cursor-only heartbeat.

        Any `CallError` is raised before the first message.
        """
        self.queries.validate_area(request.filter.area)
        watch_filter = WatchFilter(request.filter)
        cursor = await asyncio.to_thread(self._parse_cursor, request.cursor)
        with metrics.WATCHERS.track_inprogress():
            next_heartbeat = 0.0
            while not self._closed:
                if time.monotonic() >= next_heartbeat:
                    yield WatchEventsResponse(cursor=str(cursor))
                    next_heartbeat = time.monotonic() + self.heartbeat_seconds
                changes, documents = await self._wait_for_changes(cursor), {}
                if changes and watch_filter.query:
                    documents = await asyncio.to_thread(self._read_documents, changes)
                for cursor, event in changes:
                    if get_caller().can_access_area(event.area) and watch_filter.accept_event(
                        event, documents.get(event.id, "")
                    ):
                        response = WatchEventsResponse(event=event, cursor=str(cursor))
                        strip_large_fields(response.event, request.full)
                        yield response

    def _parse_cursor(self, cursor: str) -> int:
        with self.queries.engine.connect() as db:
            return parse_cursor(db, cursor)

    def _read_documents(self, changes: Sequence[tuple[int, Event]]) -> dict[str, str]:
        with self.queries.engine.connect() as db:
            return events.listing.search_index.get_documents(db, (e.id for _, e in changes))

    async def _wait_for_changes(self, cursor: int) -> Sequence[tuple[int, Event]]:
        if cursor not in self._polls:
            self._polls[cursor] = asyncio.create_task(self._poll_store(cursor))
        return await asyncio.shield(self._polls[cursor])  # a cancelled watcher must not cancel it

    async def _poll_store(self, cursor: int) -> Sequence[tuple[int, Event]]:
        try:
            if not (changes := await asyncio.to_thread(self._read_changes, cursor)):
                await asyncio.sleep(POLL_SECONDS)
            return changes
        finally:
            del self._polls[cursor]

    def _read_changes(self, cursor: int) -> Sequence[tuple[int, Event]]:
        with self.queries.engine.connect() as db:
            return events.get_changed_events(db, cursor, BATCH_SIZE)


class WatchFilter:
    """Selects matching revisions, and later revisions of any event that it accepted while open."""

    def __init__(self, event_filter: EventFilter) -> None:
        self.query = filters.parse_filter_words(event_filter)
        default_states = LISTED_STATES + WITHDRAWN_STATES
        event_filter = deepcopy(event_filter)
        # By default a watcher also learns of dismissals.
        event_filter.triage_statuses[:] = list(event_filter.triage_statuses or ALL_STATUSES)
        self._conditions = filters.build_field_conditions(event_filter, default_states)
        # Retraction usually lowers the scores, so their minimums must not hide it.
        without_minimums = deepcopy(event_filter)
        without_minimums.min_probability = without_minimums.min_severity = 0
        self._withdrawn_conditions = filters.build_field_conditions(
            without_minimums, default_states
        )
        self._tracks_open_events = not event_filter.states
        self._open_ids: set[str] = set()

    def accept_event(self, event: Event, document: str = "") -> bool:
        """`document` is the event's search document, which is required if there is a `query`."""
        conditions = self._withdrawn_conditions if is_withdrawn(event) else self._conditions
        accepted = event.id in self._open_ids or (
            filters.matches_conditions(event, conditions)
            and (not self.query or self.query.matches_document(document))
        )
        if accepted and self._tracks_open_events and is_open(event):
            self._open_ids.add(event.id)
        else:
            self._open_ids.discard(event.id)
        return accepted
