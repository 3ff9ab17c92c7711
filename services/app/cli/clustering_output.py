"""Terminal output of the clustering commands: input summaries and the collection table."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import click
import polars as pl

from hubbub.services.app.api.reading import open_posts
from hubbub.services.app.cli.terminal import print_table
from hubbub.services.clusterer.clustering import sort_posts
from hubbub.v1.collections_pb2 import Collection

MAX_PRINTED_COLLECTIONS = 15


def read_posts_with_summary(files: Sequence[Path], read_options: Mapping[str, Any]) -> pl.DataFrame:
    """Return the posts in `files` in the clusterer's order. Print the row counts to stderr."""
    with open_posts(files, require_location=False, **read_options) as posts:
        click.echo(posts.summary.format_summary(), err=True)
        return sort_posts(posts.to_frame())


def print_collections(collections: Iterable[Collection], timezone: str | None) -> None:
    zone = ZoneInfo(timezone or "UTC")
    rows = [
        (
            collection.id,
            f"{collection.start_time.ToDatetime(zone):%Y-%m-%d %H:%M}",
            collection.title,
            ", ".join([*collection.types, *collection.places]),
            collection.users,
            len(collection.post_ids),
        )
        for collection in collections
    ]
    if rows:
        print_table(("Cluster", "Start", "Title", "Matches", "Users", "Posts"), rows)
