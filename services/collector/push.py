"""The gRPC and HTTP push endpoints, with shared validation and routing."""

import asyncio
import re
from collections.abc import (
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import AbstractAsyncContextManager
from itertools import islice
from operator import attrgetter
from typing import Any

import polars as pl
from aiohttp import web

from hubbub import timestamps
from hubbub.config.deployment import Config
from hubbub.config.network import Address
from hubbub.errors import InputError
from hubbub.posts import COLUMN_DEFAULTS, SCHEMA
from hubbub.services.collector import deletion, fields
from hubbub.services.collector.batch import Batch
from hubbub.services.collector.forwarding import add_forwarded_routes
from hubbub.services.collector.identity import DEFAULT_SOURCE
from hubbub.services.collector.ingestor import DELETE, AreaIngestor
from hubbub.services.collector.normalise import VALID_TIME_RANGE
from hubbub.services.collector.receipts import Receipt
from hubbub.serving.access import Permission, get_caller
from hubbub.serving.admission import MAX_REQUEST_BYTES, AdmissionController
from hubbub.serving.audit import AuditLog, add_audit_details
from hubbub.serving.grpc_server import serve_grpc
from hubbub.serving.http_server import (
    add_openapi_route,
    add_route,
    read_body,
    serve_http,
)
from hubbub.serving.openapi import BOOLEAN, JSON, OBJECT, STRING, Operation
from hubbub.tables import ROW, ROW_ERROR, flattening, json_records
from hubbub.v1 import collector_pb2 as api
from hubbub.v1.collector_pb2_grpc import add_CollectorServiceServicer_to_server

MAX_BATCH_SIZE = 10_000  # posts or ids per request
MAX_CONCURRENT_REQUESTS = 4

_PUSHED_SCHEMA = {**SCHEMA, "user": pl.String()}

QUERY_PARAMETERS = ("area", "source", "complete_time", "start_time", "backfill", "ended")

PUSH = Permission("push", checks_areas=True)
GRPC_PERMISSIONS = {"PushPosts": PUSH, "DeletePosts": DELETE}


class PushHandler:
    def __init__(
        self, ingestors: Mapping[str, AreaIngestor], audit: AuditLog, admission: AdmissionController
    ) -> None:
        self._all_ingestors, self.audit, self.admission = ingestors, audit, admission
        self._semaphore = asyncio.Semaphore(MAX_CONCURRENT_REQUESTS)

    @property
    def ingestors(self) -> Mapping[str, AreaIngestor]:
        """The ingestors of the areas that the caller may access."""
        return get_caller().filter_areas(self._all_ingestors)

    async def push_posts(
        self,
        area: str,
        source: str,
        tables: Iterable[pl.DataFrame],
        batch: Batch,
        from_file: bool = False,
    ) -> Receipt:
        """Ingest `tables`, which is consumed in a worker thread once the semaphore is acquired."""
        ingestor, source = self.select_ingestor(area, source), source or DEFAULT_SOURCE
        check_source_name(source)
        for timestamp in (batch.start_time, batch.complete_time):
            if (
                timestamp is not None
                and not VALID_TIME_RANGE[0] <= timestamp <= ingestor.publisher.now() + 86_400
            ):
                raise InputError(
                    f"start_time and complete_time must be between 1990 and now, got {timestamp}"
                )
        async with self._semaphore:
            return await ingestor.ingest_batch(
                ingestor.sources.get_push_tracker(source), tables, batch, from_file
            )

    async def delete_posts(self, request: api.DeletePostsRequest) -> api.DeletePostsResponse:
        add_audit_details(
            area=request.area,
            source=request.source,
            id_count=len(request.ids),
            author_count=len(request.authors),
        )
        check_batch_size(len(request.ids), "ids")
        check_batch_size(len(request.authors), "authors")
        area, source = request.area, request.source and check_source_name(request.source)
        ingestors = [self.select_ingestor(area)] if area else list(self.ingestors.values())
        unmatched_ids = await deletion.delete_posts(
            ingestors, source, request.ids[:], request.authors[:]
        )
        matched = len(request.ids) - len(unmatched_ids)
        return api.DeletePostsResponse(matched=matched, unmatched_ids=unmatched_ids)

    def select_ingestor(self, area: str, source: str = "") -> AreaIngestor:
        """Return the ingestor for `area`, or if that is empty, the only one for `source`."""
        if area:
            get_caller().check_area(area)
        if area in self.ingestors:
            return self.ingestors[area]
        all_ingestors = list(self.ingestors.values())
        matching = [
            ingestor for ingestor in all_ingestors if source in ingestor.sources.settings
        ] or all_ingestors
        if not area and len(matching) == 1:
            return matching[0]
        cause = f"there is no area {area[:64]!r}" if area else "parameter area is required"
        raise InputError(f"{cause}; the areas are {', '.join(self.ingestors)}")


HANDLER_KEY = web.AppKey("push_handler", PushHandler)


def check_source_name(source: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,62}", source):
        raise InputError(
            f"invalid source {source[:64]!r}: expected up to 63 lowercase letters, digits, - and _"
        )
    return source


def check_batch_size(count: int, item_name: str) -> None:
    if count > MAX_BATCH_SIZE:
        raise InputError(
            f"a request may have at most {MAX_BATCH_SIZE:,} {item_name}; split the batch"
        )


def serve_grpc_push(config: Config, handler: PushHandler) -> AbstractAsyncContextManager[Address]:
    return serve_grpc(
        config,
        "collector_grpc",
        register=lambda server: add_CollectorServiceServicer_to_server(
            _CollectorServicer(handler), server
        ),
        services=[api.DESCRIPTOR.services_by_name["CollectorService"]],
        permissions=GRPC_PERMISSIONS,
        audit=handler.audit,
        admission=handler.admission,
    )


class _CollectorServicer:
    def __init__(self, handler: PushHandler) -> None:
        self.handler = handler

    async def PushPosts(self, request: api.PushPostsRequest, context: Any) -> api.PushPostsResponse:
        check_batch_size(len(request.posts), "posts")
        start_time, complete_time = (
            getattr(request, name).seconds if request.HasField(name) else None
            for name in ("start_time", "complete_time")
        )
        batch = Batch(
            complete_time=complete_time,
            start_time=start_time,
            backfill=request.backfill,
            ended=request.ended,
        )
        tables = _convert_posts(request.posts)
        receipt = await self.handler.push_posts(
            request.area, request.source, tables, batch, request.from_file
        )
        return api.PushPostsResponse(**receipt.to_response_fields())

    async def DeletePosts(
        self, request: api.DeletePostsRequest, context: Any
    ) -> api.DeletePostsResponse:
        return await self.handler.delete_posts(request)


def _convert_posts(pushed_posts: Sequence[api.PushedPost]) -> Iterator[pl.DataFrame]:
    """Yield one frame, without the optional columns that no post sets."""
    if not (posts := pushed_posts[:]):
        return
    columns = {
        name: values
        for name in ("id", "user", *COLUMN_DEFAULTS)
        if any(values := list(map(attrgetter(name), posts))) or name not in COLUMN_DEFAULTS
    }
    columns["time"] = [post.post_time.seconds or None for post in posts]
    columns["lat"] = [post.lat if post.HasField("lat") else None for post in posts]
    columns["lon"] = [post.lon if post.HasField("lon") else None for post in posts]
    yield pl.DataFrame(columns, {name: _PUSHED_SCHEMA[name] for name in columns}).with_row_index(
        ROW
    )


DELETE_PARAMETERS = {"area": STRING, "source": STRING}
PUSH_OPERATION = Operation(
    "PushPosts",
    "Store posts. The body is one post, a list, JSON Lines, GeoJSON or a platform's API response",
    {JSON: api.PushPostsResponse.DESCRIPTOR},
    dict.fromkeys(QUERY_PARAMETERS, STRING) | dict.fromkeys(("backfill", "ended"), BOOLEAN),
    {JSON: {"type": ["object", "array"], "items": OBJECT}},
)
DELETE_POST_OPERATION = Operation(
    "DeletePost", "Delete a post", {JSON: api.DeletePostsResponse.DESCRIPTOR}, DELETE_PARAMETERS
)
DELETE_AUTHOR_OPERATION = Operation(
    "DeleteAuthor", "Delete an author's posts from one source", {JSON: OBJECT}, DELETE_PARAMETERS
)


def serve_http_push(
    config: Config, push_handler: PushHandler
) -> AbstractAsyncContextManager[Address]:
    app = web.Application(client_max_size=MAX_REQUEST_BYTES)
    app[HANDLER_KEY] = push_handler
    add_route(app, "POST", "/v1/posts", _handle_push, PUSH, PUSH_OPERATION)
    add_route(
        app, "DELETE", "/v1/posts/{id:.+}", _handle_delete_post, DELETE, DELETE_POST_OPERATION
    )
    add_route(
        app,
        "DELETE",
        "/v1/authors/{author:.+}",
        _handle_delete_author,
        DELETE,
        DELETE_AUTHOR_OPERATION,
    )
    add_forwarded_routes(app, _CollectorServicer(push_handler), GRPC_PERMISSIONS)
    add_openapi_route(app, "/v1/openapi.json", "Hubbub collector")
    return serve_http(config, "collector_http", app, push_handler.audit, push_handler.admission)


async def _handle_push(request: web.Request) -> web.Response:
    push_handler, query = request.app[HANDLER_KEY], request.query
    _check_parameter_names(query, QUERY_PARAMETERS)
    area, source = query.get("area", ""), query.get("source", "")
    ingestor = push_handler.select_ingestor(area, source)
    batch = _parse_batch_parameters(query, ingestor.area.timezone)
    body = await read_body(request)
    columns = ingestor.sources.get_settings(source).columns
    tables = _parse_body(body, columns, has_gazetteer=bool(ingestor.area.gazetteer))
    receipt = await push_handler.push_posts(area, source, tables, batch)
    return web.json_response(receipt.to_response_fields())


async def _handle_delete_post(request: web.Request) -> web.Response:
    response = await _delete_posts(request, ids=[request.match_info["id"]])
    return web.json_response({"matched": response.matched})


async def _handle_delete_author(request: web.Request) -> web.Response:
    await _delete_posts(request, authors=[request.match_info["author"]])
    return web.json_response({})


async def _delete_posts(
    request: web.Request, ids: Sequence[str] = (), authors: Sequence[str] = ()
) -> api.DeletePostsResponse:
    _check_parameter_names(request.query, list(DELETE_PARAMETERS))
    deletion_request = api.DeletePostsRequest(ids=ids, authors=authors, **request.query)
    return await request.app[HANDLER_KEY].delete_posts(deletion_request)


def _check_parameter_names(query: Mapping[str, str], expected: Sequence[str]) -> None:
    if unknown := set(query) - set(expected):
        raise InputError(f"no parameter {min(unknown)[:40]!r}; expected {', '.join(expected)}")
    if len(set(query)) < len(query):
        raise InputError("a parameter is repeated")


def _parse_batch_parameters(query: Mapping[str, str], zone: str) -> Batch:
    def parse_time(name: str) -> int | None:
        return timestamps.parse_timestamp(query[name], zone) if name in query else None

    def parse_flag(name: str) -> bool:
        if (value := query.get(name, "false").lower()) not in ("true", "false"):
            raise InputError(f"{name} must be true or false, got {value[:40]!r}")
        return value == "true"

    return Batch(
        complete_time=parse_time("complete_time"),
        start_time=parse_time("start_time"),
        backfill=parse_flag("backfill"),
        ended=parse_flag("ended"),
    )


def _parse_body(
    body: bytes, columns: Mapping[str, str], has_gazetteer: bool
) -> Iterator[pl.DataFrame]:
    parsed_records = json_records.parse_records(body, fields.build_layout(columns))
    records = list(islice(parsed_records, MAX_BATCH_SIZE + 1))
    check_batch_size(len(records), "posts")
    tables = list(flattening.build_frames(records, first_row=0))
    header = [name for table in tables for name in table.columns]
    has_posts = any(record and ROW_ERROR not in record for record in records)
    if has_posts and (
        error := fields.find_missing_column(
            header, columns, hint="map it in the source's columns", has_gazetteer=has_gazetteer
        )
    ):
        raise error
    yield from tables
