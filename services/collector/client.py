"""The gRPC client for pushing posts to a collector and deleting them."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import grpc
import polars as pl

from hubbub.errors import InputError
from hubbub.posts import COLUMN_DEFAULTS
from hubbub.services.collector.files.reader import PostFile
from hubbub.services.collector.files.replay import iter_watermarked_chunks
from hubbub.services.collector.files.summary import format_count, format_reason_counts
from hubbub.services.collector.identity import DEFAULT_SOURCE
from hubbub.services.collector.receipts import Receipt
from hubbub.times import MINUTE
from hubbub.v1.collector_pb2 import DeletePostsRequest, PushPostsRequest
from hubbub.v1.collector_pb2_grpc import CollectorServiceStub

MAX_TICK_SECONDS = 5 * MINUTE  # the largest `tick_seconds` that an area may configure
MAX_IDS_PER_REQUEST = 10_000
RETRY_TIMEOUT_SECONDS = 60.0  # per request, on UNAVAILABLE or RESOURCE_EXHAUSTED


def push_file(
    channel: grpc.Channel, post_file: PostFile, template: PushPostsRequest, live: bool = False
) -> Receipt:
    """Push `post_file`, which must have been read with `pseudonym_key=None`.

    `template` holds the fields common to every request.
    """
    stub, receipt = CollectorServiceStub(channel), Receipt()
    source = template.source or DEFAULT_SOURCE
    delete_posts(channel, post_file.deleted_ids, source=source, area=template.area)
    for request_index, request in enumerate(build_push_requests(post_file, template, live)):
        receipt.add_response(
            _call_with_retry(stub.PushPosts, request, has_connected=request_index > 0)
        )
    if not receipt.accepted and not receipt.suppressed:
        raise InputError(format_receipt(receipt))
    return receipt


def format_receipt(receipt: Receipt) -> str:
    clauses = {
        "too late to raise an alert": receipt.late,
        "already stored": receipt.duplicate,
        "replacing an earlier version": receipt.edited,
    }
    summary = f"The collector accepted {format_count(receipt.accepted, 'post')}"
    summary += "".join(f", {count:,} of them {text}" for text, count in clauses.items() if count)
    if receipt.suppressed:
        summary += f"; it suppressed {format_count(receipt.suppressed, 'deleted post')}"
    if rejections := format_reason_counts(Counter(reason for _, reason in receipt.rejections)):
        summary += f"; it rejected {rejections}"
    return f"{summary}."


def delete_posts(
    channel: grpc.Channel,
    ids: Sequence[str] = (),
    authors: Sequence[str] = (),
    source: str = "",
    area: str = "",
) -> list[str]:
    """Delete the posts with `ids` or by `authors`, and return the ids that matched no post."""
    stub, unmatched_ids = CollectorServiceStub(channel), []
    for offset in range(0, max(len(ids), len(authors)), MAX_IDS_PER_REQUEST):
        part = slice(offset, offset + MAX_IDS_PER_REQUEST)
        request = DeletePostsRequest(area=area, source=source, ids=ids[part], authors=authors[part])
        response = _call_with_retry(stub.DeletePosts, request, has_connected=offset > 0)
        unmatched_ids += response.unmatched_ids
    return unmatched_ids


def build_push_requests(
    post_file: PostFile, template: PushPostsRequest, live: bool = False
) -> Iterator[PushPostsRequest]:
    for chunk, watermark in iter_watermarked_chunks(post_file, MAX_TICK_SECONDS):
        request = PushPostsRequest()
        request.CopyFrom(template)
        request.from_file = True
        if not live:
            request.start_time.seconds = watermark.start_time
            request.complete_time.seconds = min(watermark.complete_time, int(time.time()))
            request.ended = watermark.ended
        if chunk is not None:
            _add_posts(request, chunk)
        yield request


def _add_posts(request: PushPostsRequest, posts: pl.DataFrame) -> None:
    blank_columns = [
        name for name, value in COLUMN_DEFAULTS.items() if (posts[name] == value).all()
    ]
    rows = posts.drop("time", *blank_columns).iter_rows(named=True)
    for row, seconds in zip(rows, posts["time"].to_list(), strict=True):
        request.posts.add(**row).post_time.seconds = seconds


def _call_with_retry(rpc: Callable[[Any], Any], request: Any, has_connected: bool) -> Any:
    """Call `rpc`, retrying on overload and, if `has_connected`, on UNAVAILABLE."""
    deadline = time.monotonic() + RETRY_TIMEOUT_SECONDS
    while True:
        try:
            return rpc(request)
        except grpc.RpcError as error:
            is_unavailable = has_connected and error.code() == grpc.StatusCode.UNAVAILABLE
            is_overloaded = error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
            if not (is_unavailable or is_overloaded) or time.monotonic() > deadline:
                raise
        time.sleep(1)
