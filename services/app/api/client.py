"""A client for a running service. It returns the same frames as the functions on files."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, TypedDict, Unpack
from zoneinfo import ZoneInfo

import grpc
import polars as pl

from hubbub.errors import InputError
from hubbub.export_frames import build_events_frame, convert_epoch_column
from hubbub.services.app.api import calls
from hubbub.services.app.api.arguments import PathLike, Tables, convert_tables, translate_errors
from hubbub.services.app.api.explanations import Explanation, ExplanationQuery, fetch_explanation
from hubbub.services.app.api.reading import open_posts
from hubbub.services.collector import client as collector_client
from hubbub.services.collector.receipts import Receipt
from hubbub.serving.client import open_channel
from hubbub.v1 import query_pb2 as api
from hubbub.v1.collector_pb2 import PushPostsRequest
from hubbub.v1.query_pb2_grpc import QueryServiceStub

log = logging.getLogger(__name__)

_ENUM_PREFIXES = {
    "categories": "CATEGORY",
    "states": "EVENT_STATE",
    "triage_statuses": "TRIAGE_STATUS",
}
_REGIONS = {
    "bbox": ("box", ("south", "west", "north", "east")),
    "near": ("circle", ("lat", "lon", "radius_metres")),
}
_TIME_FIELDS = {"since": "start_time", "until": "end_time"}
_POST_SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("event_id", "source", "id"), pl.String),
        "time": pl.Int64,
        **dict.fromkeys(("lat", "lon", "precision"), pl.Float64),
        **dict.fromkeys(("venue", "title", "text", "tags", "url", "image"), pl.String),
        "located_from_text": pl.Boolean,
    }
)


class EventFilter(TypedDict, total=False):
    """An event must satisfy every key. A time with no UTC offset is in the area's time zone."""

    area: str
    bbox: tuple[float, float, float, float]  # south, west, north, east
    near: tuple[float, float, float]  # latitude, longitude, metres
    since: str | datetime
    until: str | datetime
    words: str
    categories: Sequence[str]
    kinds: Sequence[str]
    states: Sequence[str]
    triage_statuses: Sequence[str]
    min_probability: float
    min_severity: int
    recurring: bool
    parent_id: str
    owner: str


@dataclass(frozen=True)
class EventDetails:
    event: dict[str, Any]  # a row of the `events` frame
    label: bool | None  # whether a user has labelled it real
    posts: pl.DataFrame  # the most relevant first


@dataclass(frozen=True)
class EventChange:
    event: dict[str, Any]  # a row of the `events` frame
    cursor: str  # resumes a watch after this change


class Client:
    """Calls the gRPC listeners. Each call opens its own channel, so there is nothing to close."""

    def __init__(
        self,
        server: str | None = None,
        *,
        collector: str | None = None,
        token: str | None = None,
        ca_file: PathLike | None = None,
    ) -> None:
        """`server` and `collector` are HOST:PORT, or https://HOST:PORT for TLS.

        The defaults are those of the commands: HUBBUB_SERVER, HUBBUB_TOKEN and HUBBUB_CA_FILE, or
        else a local `hubbub up`. With another `server`, `collector` has no default.
        """
        self.server = server or os.environ.get("HUBBUB_SERVER") or calls.QUERY_ADDRESS
        is_local = self.server == calls.QUERY_ADDRESS
        self.collector = collector or (calls.COLLECTOR_ADDRESS if is_local else None)
        self._token = token or os.environ.get("HUBBUB_TOKEN")
        ca_file = ca_file or os.environ.get("HUBBUB_CA_FILE")
        self._ca_file = Path(ca_file).expanduser() if ca_file else None

    def list_events(
        self, *, order: str = "start_time", limit: int = 0, **conditions: Unpack[EventFilter]
    ) -> pl.DataFrame:
        """Return up to `limit` events (0 for all), by descending `start_time` or `severity`."""
        with self._open_channel(self.server) as channel:
            if order not in ("start_time", "severity") or limit < 0:
                raise InputError(
                    "expected start_time or severity in order, and a limit of 0 or more,"
                    f" got {order!r} and {limit}"
                )
            stub = QueryServiceStub(channel)
            areas = calls.fetch_areas(stub, conditions.get("area"))
            request = api.ListEventsRequest(
                filter=_build_filter(conditions, areas),
                full=True,
                order=f"EVENT_ORDER_{order.upper()}",
            )
            events = calls.fetch_all_pages(stub.ListEvents, request, "events", limit)
        return build_events_frame(events, _TimeZones(areas))

    def get_event(self, event_id: str) -> EventDetails:
        """Return an event or a rejected candidate, with all of its stored posts."""
        with self._open_channel(self.server) as channel:
            stub = QueryServiceStub(channel)
            event = stub.GetEvent(api.GetEventRequest(id=event_id, page_size=1)).event
            posts = calls.fetch_all_pages(stub.GetEvent, api.GetEventRequest(id=event_id), "posts")
            zones = _TimeZones(calls.fetch_areas(stub, event.area))
        return EventDetails(
            build_events_frame([event], zones).row(0, named=True),
            event.real if event.HasField("real") else None,
            _build_posts_frame(event_id, posts, zones[event.area]),
        )

    def watch_events(
        self, *, cursor: str = "", **conditions: Unpack[EventFilter]
    ) -> Iterator[EventChange]:
        """Yield new and changed events without end. A lost connection is resumed with no gap.

        An empty `cursor` starts at the first iteration, and "0" at the first stored event.
        """
        with self._open_channel(self.server) as channel:
            stub = QueryServiceStub(channel)
            areas = calls.fetch_areas(stub, conditions.get("area"))
            event_filter = _build_filter(conditions, areas)
            request = api.WatchEventsRequest(filter=event_filter, cursor=cursor, full=True)
            for response in calls.watch_with_reconnect(stub, request, log.info):
                frame = build_events_frame([response.event], _TimeZones(areas))
                yield EventChange(frame.row(0, named=True), response.cursor)

    def label_event(self, event_id: str, real: bool | None) -> None:
        """Label an event or a rejected candidate, for training. None removes the label."""
        with self._open_channel(self.server) as channel:
            QueryServiceStub(channel).LabelEvent(api.LabelEventRequest(id=event_id, real=real))

    def explain_location(
        self,
        near: tuple[float, float],
        at: str | datetime,
        *,
        radius_metres: float | None = None,
        window_minutes: int | None = None,
        area: str | None = None,
    ) -> Explanation:
        """Like `Detection.explain_location`. `area` is required if there are several."""
        query = ExplanationQuery(near, at, radius_metres, window_minutes)
        with self._open_channel(self.server) as channel:
            return fetch_explanation(channel, query, area)

    def push_posts(
        self,
        posts: Tables,
        *,
        area: str = "",
        source: str = "push",
        backfill: bool = False,
        live: bool = False,
        **read_options: Any,
    ) -> Receipt:
        """Send paths or tables to the collector. The options are those of `hubbub push`."""
        template = PushPostsRequest(area=area, source=source, backfill=backfill)
        with (
            self._open_channel(self.collector) as channel,
            open_posts(convert_tables(posts), pseudonymise=False, **read_options) as post_file,
        ):
            return collector_client.push_file(channel, post_file, template, live)

    def delete_posts(
        self,
        ids: Iterable[str | int] = (),
        *,
        authors: Iterable[str | int] = (),
        source: str = "",
        area: str = "",
    ) -> list[str]:
        """Delete posts permanently, by id or by author. Return the ids that matched no post."""
        with self._open_channel(self.collector) as channel:
            return collector_client.delete_posts(
                channel, _list_strings(ids), _list_strings(authors), source, area
            )

    @contextmanager
    def _open_channel(self, address: str | None) -> Iterator[grpc.Channel]:
        if not address:
            raise InputError(f"pass collector, the collector's address for {self.server}")
        with translate_errors(), open_channel(address, self._token, self._ca_file) as channel:
            yield channel

    def __repr__(self) -> str:
        return f"<Client: {self.server}>"


class _TimeZones(dict[str, ZoneInfo]):
    """The zone of each area. An area that is no longer configured has UTC."""

    def __init__(self, areas: Iterable[api.AreaStatus]) -> None:
        super().__init__({area.name: ZoneInfo(area.timezone) for area in areas})

    def __missing__(self, name: str) -> ZoneInfo:
        return ZoneInfo("UTC")


def _list_strings(values: Iterable[str | int]) -> list[str]:
    """A single string is one value, not a sequence of characters."""
    return [values] if isinstance(values, str) else list(map(str, values))


def _build_filter(conditions: EventFilter, areas: Sequence[api.AreaStatus]) -> api.EventFilter:
    if unknown := conditions.keys() - EventFilter.__annotations__.keys():
        raise InputError(
            f"unknown filter {min(unknown)!r}; expected {', '.join(EventFilter.__annotations__)}"
        )
    values: dict[str, Any] = {k: v for k, v in conditions.items() if v is not None}
    if values.keys() >= _REGIONS.keys():
        raise InputError("specify near or bbox, not both")
    event_filter, zone = api.EventFilter(), calls.get_common_timezone(areas)
    for name, value in values.items():
        try:
            event_filter.MergeFrom(api.EventFilter(**_convert_condition(name, value, zone)))
        except InputError:
            raise
        except (TypeError, ValueError):
            raise InputError(f"invalid {name}: {value!r}") from None
    return event_filter


def _convert_condition(name: str, value: Any, zone: ZoneInfo | None) -> dict[str, Any]:
    if name in _REGIONS:
        field, keys = _REGIONS[name]
        return {field: dict(zip(keys, value, strict=True))}
    if name in _TIME_FIELDS:
        return {_TIME_FIELDS[name]: calls.convert_time(value, zone)}
    if name in _ENUM_PREFIXES:
        return {name: [f"{_ENUM_PREFIXES[name]}_{item.upper()}" for item in _list_strings(value)]}
    return {name: _list_strings(value) if name == "kinds" else value}


def _build_posts_frame(
    event_id: str, posts: Iterable[api.ShownPost], zone: ZoneInfo
) -> pl.DataFrame:
    rows = [
        (
            *(event_id, post.source, post.id, post.post_time.seconds),
            *((post.lat, post.lon) if post.HasField("lat") else (None, None)),
            *(post.precision_metres, post.venue, post.title, post.text, ",".join(post.tags)),
            *(post.url, post.image, post.located_from_text),
        )
        for post in posts
    ]
    return convert_epoch_column(pl.DataFrame(rows, _POST_SCHEMA, orient="row"), "time", zone)
