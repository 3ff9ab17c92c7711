"""Calls to the query service that `Client` and the commands share. It has few imports."""

import time
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from hubbub.errors import InputError

QUERY_ADDRESS, COLLECTOR_ADDRESS = "127.0.0.1:50051", "127.0.0.1:50052"
MAX_PAGE_SIZE = 1000
RECONNECT_SECONDS = 1


def create_query_stub(channel: Any) -> Any:
    from hubbub.v1.query_pb2_grpc import QueryServiceStub

    return QueryServiceStub(channel)


def fetch_areas(stub: Any, name: str | None) -> list[Any]:
    """Return the area called `name`, or all areas if `name` is None."""
    from hubbub.v1.query_pb2 import ListAreasRequest

    return [area for area in stub.ListAreas(ListAreasRequest()).areas if name in (None, area.name)]


def get_common_timezone(areas: Iterable[Any]) -> ZoneInfo | None:
    """Return the time zone shared by all `areas`, or None if there is no single one."""
    zones = {area.timezone for area in areas}
    return ZoneInfo(zones.pop()) if len(zones) == 1 else None


def convert_time(value: str | datetime, zone: tzinfo | None) -> dict[str, int]:
    """Return the fields of a `Timestamp`. A `value` with no UTC offset is in `zone`."""
    try:
        moment = value if isinstance(value, datetime) else datetime.fromisoformat(value)
    except ValueError:
        raise InputError(f"{value!r} is not a time such as 2012-12-01T18:00") from None
    if not (moment.tzinfo or zone):
        raise InputError(f"the time {value} requires a UTC offset, or a known --area")
    return {"seconds": int(moment.replace(tzinfo=moment.tzinfo or zone).timestamp())}


def fetch_all_pages(
    rpc: Callable[[Any], Any], request: Any, field: str, limit: int = 0
) -> list[Any]:
    """Return the items of `field` from all pages of `rpc`, up to `limit` (0 for no limit)."""
    items: list[Any] = []
    while True:
        request.page_size = min(limit - len(items) if limit else MAX_PAGE_SIZE, MAX_PAGE_SIZE)
        response = rpc(request)
        items += getattr(response, field)
        request.page_token = response.next_page_token
        if not request.page_token or 0 < limit <= len(items):
            return items


def watch_with_reconnect(
    stub: Any, request: Any, log_status: Callable[[str], None]
) -> Iterator[Any]:
    """Yield the responses that contain an event. On UNAVAILABLE, resume from the last cursor."""
    import grpc

    while True:
        is_connected = False
        try:
            for response in stub.WatchEvents(request):
                if not is_connected:
                    log_status(f"Watching from cursor {response.cursor}.")
                is_connected = True
                request.cursor = response.cursor
                if response.HasField("event"):
                    yield response
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.UNAVAILABLE:
                raise
        if is_connected:
            log_status("The connection is lost; trying again.")
        time.sleep(RECONNECT_SECONDS)
