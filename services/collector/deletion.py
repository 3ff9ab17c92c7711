"""Validates deletion requests, and resolves the source and areas that they apply to."""

from collections import defaultdict
from collections.abc import Sequence

import polars as pl

from hubbub.errors import InputError
from hubbub.services.collector.identity import DEFAULT_SOURCE, is_valid_id
from hubbub.services.collector.ingestor import AreaIngestor
from hubbub.services.collector.normalise import parse_identifiers, parse_post_ids


async def delete_posts(
    ingestors: Sequence[AreaIngestor], source: str, raw_ids: list[str], authors: list[str]
) -> list[str]:
    """Delete the posts with `raw_ids` or by `authors` in every area; return the unmatched ids.

    If `source` is empty, each id is deleted from the one source that has it. An invalid request
    deletes nothing, and no result or error depends on whether an author has posts.
    """
    ids = parse_post_ids(pl.Series(raw_ids, dtype=pl.String)).to_list()
    for raw_id, post_id in zip(raw_ids, ids, strict=True):
        if not is_valid_id(post_id):
            raise InputError(
                f"invalid post id {raw_id[:40]!r}: expected 1 to 256 bytes, "
                "and neither a null literal nor a rounded number"
            )
    if authors:
        await _check_authors(ingestors, source, authors)
    sources_by_id = defaultdict(set)
    for ingestor in ingestors:
        for key in await ingestor.find_keys(source, set(ids)):
            sources_by_id[key.id].add(key.source)
    for post_id, sources in sources_by_id.items():
        if len(sources) > 1:
            raise InputError(
                f"parameter source is required: post id {post_id[:40]!r} is in the sources "
                f"{', '.join(sorted(sources))}"
            )
    for ingestor in ingestors:
        default_sources = [source or _get_default_source(ingestor)]
        ids_by_source = defaultdict(list)
        for post_id in dict.fromkeys(ids):
            ids_by_source[min(sources_by_id.get(post_id, default_sources))].append(post_id)
        for name, source_ids in ids_by_source.items():
            await ingestor.publish_deletions(name, source_ids)
        await ingestor.publish_deletions(source, authors=authors)
    return [raw for raw, post_id in zip(raw_ids, ids, strict=True) if post_id not in sources_by_id]


async def _check_authors(
    ingestors: Sequence[AreaIngestor], source: str, authors: list[str]
) -> None:
    if not source:
        raise InputError("parameter source is required to delete by author")
    if parse_identifiers(pl.Series(authors, dtype=pl.String)).has_nulls():
        raise InputError("an author must not be blank")
    # The response cannot say whether an author matched, so a misspelt source must fail.
    if not any([await ingestor.sources.has_source(source) for ingestor in ingestors]):
        raise InputError(f"there is no source {source!r}")


def _get_default_source(ingestor: AreaIngestor) -> str:
    return (
        next(iter(ingestor.sources.trackers))
        if len(ingestor.sources.trackers) == 1
        else DEFAULT_SOURCE
    )
