"""Pages of the posts of an event or a collection, in their public form."""

import math
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection

from hubbub.posts import PostKey, get_post_keys, get_top_post_keys
from hubbub.services.query import paging
from hubbub.services.query.errors import check_argument
from hubbub.store import posts
from hubbub.v1.collections_pb2 import Collection
from hubbub.v1.events_pb2 import Event
from hubbub.v1.query_pb2 import GetCollectionRequest, GetEventRequest, ShownPost

DEFAULT_POST_PAGE_SIZE = 100


def read_post_page(
    db: Connection,
    item: Event | Collection,
    request: GetEventRequest | GetCollectionRequest,
    include_links: bool,
) -> tuple[Sequence[ShownPost], str]:
    """Read one page of `item`'s posts from the store; return it and the next page token."""
    top_keys = get_top_post_keys(item) if isinstance(item, Event) else []
    keys = list(dict.fromkeys([*top_keys, *get_post_keys(item)]))
    start, _ = paging.decode_page_token(request.page_token, item.id.encode()) or (0, "")
    check_argument(start >= 0, f"invalid page_token: negative offset {start}", "page_token")
    size = paging.resolve_page_size(request.page_size, DEFAULT_POST_PAGE_SIZE)
    page_keys = keys[start : start + size]
    rows = _load_posts(db, item, page_keys)
    post_views = [build_post_view(rows[key], include_links) for key in page_keys if key in rows]
    page = paging.truncate_page(post_views, size)
    end = start + (
        size
        if len(page) == len(post_views)
        else page_keys.index(PostKey(page[-1].source, page[-1].id)) + 1
    )
    return page, paging.encode_page_token((end, ""), item.id.encode()) if end < len(keys) else ""


def _load_posts(
    db: Connection, item: Event | Collection, keys: list[PostKey]
) -> dict[PostKey, dict]:
    """Return rows by key. If files reuse an id, prefer the post in `item`'s interval and cells."""
    start, end = item.start_time.seconds, item.end_time.seconds
    cells = set(getattr(item, "cells", ()))

    def score_match(row: dict[str, Any]) -> tuple[int, bool]:
        return min(row["time"] - start, end - row["time"], 0), row["cell"] in cells

    rows = posts.get_posts(db, item.area, keys).to_dicts()
    return {PostKey(row["source"], row["id"]): row for row in sorted(rows, key=score_match)}


def build_post_view(row: dict[str, Any], include_links: bool) -> ShownPost:
    post = ShownPost(
        **{name: row[name] for name in ("id", "source", "venue", "title", "text", "image")},
        post_time={"seconds": row["time"]},
        precision_metres=row["precision"],
        located_from_text=row["located_from_text"],
        tags=filter(None, row["tags"].split(",")),
        url=row["url"] if include_links else "",
    )
    if not math.isnan(row["lat"]):
        post.lat, post.lon = row["lat"], row["lon"]
    return post
