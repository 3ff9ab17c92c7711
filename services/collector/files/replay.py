"""Split posts into posts-topic records, and derive the watermarks of a file's posts."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import polars as pl
import polars.selectors as cs

from hubbub.config.area import Area
from hubbub.coverage import RATE_SAMPLE_SIZE, find_outage_gaps
from hubbub.posts import PostKey, encode_deleted_keys, to_columns
from hubbub.services.collector.files.reader import PostFile
from hubbub.v1.posts_pb2 import Mark, Posts

MAX_RECORD_POSTS = 4000
MAX_RECORD_DELETIONS = 2000
MAX_RECORD_BYTES = 800_000  # plus one maximum-size post, this is under Kafka's 1 MB limit
POST_OVERHEAD_BYTES = 64  # numeric fields and protobuf string tags


def iter_file_records(
    post_file: PostFile, area: Area, *, backfill: bool = False, span: int | None = None
) -> Iterator[Posts]:
    """Yield a record and watermark per chunk. The last watermark closes the final tick."""
    start_time = post_file.summary.first_time // area.tick_seconds * area.tick_seconds
    for offset in range(0, len(post_file.deleted_ids), MAX_RECORD_DELETIONS):
        ids = post_file.deleted_ids[offset : offset + MAX_RECORD_DELETIONS]
        deletions = encode_deleted_keys(PostKey(post_file.source, post_id) for post_id in ids)
        watermark = Mark(
            source=post_file.source,
            start_time=start_time,
            complete_time=start_time,
            backfill=backfill,
        )
        yield Posts(area=area.name, source=post_file.source, marks=[watermark], **deletions)
    for posts, watermark in iter_watermarked_chunks(post_file, area.tick_seconds, span):
        watermark.source, watermark.backfill = post_file.source, backfill
        columns = None if posts is None else to_columns(posts)
        yield Posts(area=area.name, source=post_file.source, columns=columns, marks=[watermark])


def iter_watermarked_chunks(
    post_file: PostFile, tick_seconds: int, span: int | None = None
) -> Iterator[tuple[pl.DataFrame | None, Mark]]:
    """Yield (posts, watermark) per record; posts is None where a coverage interval ends.

    If `span` is set, no chunk crosses a multiple of `span` seconds.
    """
    last_time = post_file.summary.first_time
    start_time = last_time // tick_seconds * tick_seconds
    for posts, follows_outage in _iter_chunks(post_file, span):
        if follows_outage:
            end_time = (last_time // tick_seconds + 1) * tick_seconds
            yield None, Mark(start_time=start_time, complete_time=end_time)
            start_time = posts["time"][0] // tick_seconds * tick_seconds
        last_time = posts["time"][-1]
        yield posts, Mark(start_time=start_time, complete_time=last_time)
    end_time = (last_time // tick_seconds + 1) * tick_seconds
    yield None, Mark(start_time=start_time, complete_time=end_time, ended=True)


def split_by_record_size(posts: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Split `posts` into slices that each fit in one record."""
    min_post_bytes = MAX_RECORD_BYTES // MAX_RECORD_POSTS
    if (
        posts.height
        and posts.estimated_size() + min_post_bytes * posts.height < MAX_RECORD_BYTES / 2
    ):
        return iter([posts])
    sizes = pl.sum_horizontal(cs.string().str.len_bytes().cast(pl.Int64)) + POST_OVERHEAD_BYTES
    sizes = sizes.clip(min_post_bytes)
    record_index = (sizes.cum_sum() - sizes) // MAX_RECORD_BYTES
    return _split_at(posts, record_index.diff() > 0)


def _iter_chunks(post_file: PostFile, span: int | None) -> Iterator[tuple[pl.DataFrame, bool]]:
    """Yield each record's posts, and whether an outage precedes them."""
    times = np.array([post_file.summary.first_time])
    for batch in post_file.iter_batches():
        times = np.append(times[-RATE_SAMPLE_SIZE - 1 :], batch["time"].to_numpy())
        follows_outage = find_outage_gaps(times)[-batch.height :]
        is_boundary = pl.Series(follows_outage)
        if span:
            is_boundary |= (batch["time"] // span).diff() > 0
        offset = 0
        for interval in _split_at(batch, is_boundary):
            for chunk in split_by_record_size(interval):
                yield chunk, bool(follows_outage[offset])
                offset += chunk.height


def _split_at(posts: pl.DataFrame, is_boundary: pl.Expr | pl.Series) -> Iterator[pl.DataFrame]:
    boundaries = [0, *posts.select(is_boundary).to_series().arg_true(), posts.height]
    return (posts[start:end] for start, end in pairwise(boundaries) if end > start)
