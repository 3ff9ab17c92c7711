"""Clustering of post files: image descriptors, collection summaries and export."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from hubbub.config.validation import validate_options
from hubbub.errors import InputError
from hubbub.export import strip_control_characters
from hubbub.export_frames import format_posts
from hubbub.services.app.api.reading import open_posts
from hubbub.services.app.api.results import Result
from hubbub.services.clusterer.clustering import ClusteringOptions, cluster_posts, sort_posts
from hubbub.services.clusterer.image_descriptors import ImageDescriptors
from hubbub.services.clusterer.labels import write_labels
from hubbub.services.clusterer.pair_model import load_pair_model
from hubbub.services.clusterer.summaries import (
    build_idf_function,
    matches_all_models,
    summarize_collection,
    to_member_posts,
)
from hubbub.services.clusterer.term_models import TermModel, load_term_models
from hubbub.services.collector.files.inputs import Input
from hubbub.v1.collections_pb2 import Collection
from hubbub.writers import write_frame

MAX_LISTED_IMAGE_ERRORS = 10
_COLLECTION_SCHEMA: dict[str, Any] = {
    **dict.fromkeys(("id", "title"), pl.String),
    **dict.fromkeys(("start_time", "end_time"), pl.Int64),
    "lat": pl.Float64,
    "lon": pl.Float64,
    "users": pl.Int64,
    **dict.fromkeys(("terms", "types", "places", "post_ids"), pl.List(pl.String)),
}


class Clustering(Result):
    """The result of `cluster_posts`."""

    table_names = ("collections", "posts")

    def __init__(self, clustered_posts: pl.DataFrame, zone: ZoneInfo, notes: list[str]) -> None:
        self.clustered_posts, self.zone, self.notes = clustered_posts, zone, notes
        clusters = clustered_posts["cluster"]
        self.totals = (
            f"Collections: {clusters.n_unique():,},"
            f" of which single posts: {clusters.is_unique().sum():,}."
        )
        self.summary = "\n".join([*notes, self.totals])

    def iter_collections(self) -> Iterator[Collection]:
        return summarize_clusters(self.clustered_posts, load_term_models())

    @cached_property
    def collections(self) -> pl.DataFrame:
        """A row per collection, by descending users."""
        return build_collections_frame(self.iter_collections())

    @cached_property
    def posts(self) -> pl.DataFrame:
        """A row per post. `row_index` is its position in its `file` or frame."""
        collection_ids = pl.col("cluster").cast(pl.String).alias("collection_id")
        posts = self.clustered_posts.select(collection_ids, pl.exclude("cluster"))
        return format_posts(posts, self.zone)


def cluster_inputs(inputs: Sequence[Input], options: Mapping[str, Any]) -> Clustering:
    """Cluster the posts in `inputs`.

    `options` are `pair_model`, `images`, and fields of `ClusteringOptions` or `ReadOptions`.
    """
    read_options = dict(options)
    settings = {name: read_options.pop(name, None) for name in ClusteringOptions.model_fields}
    clustering_options = validate_options(ClusteringOptions, settings)
    model_path, image_directory = (
        read_options.pop(name, None) for name in ("pair_model", "images")
    )
    model = load_pair_model(model_path and Path(model_path))
    with open_posts(inputs, require_location=False, **read_options) as post_file:
        posts, notes = sort_posts(post_file.locate_posts()), [post_file.summary.format_summary()]
    descriptors = None
    if image_directory:
        descriptors, image_notes = read_image_descriptors(
            posts, Path(image_directory), clustering_options.image_weight
        )
        notes += image_notes
    posts = posts.with_columns(cluster=cluster_posts(posts, model, clustering_options, descriptors))
    return Clustering(posts, ZoneInfo(options.get("timezone") or "UTC"), notes)


def read_image_descriptors(
    posts: pl.DataFrame, image_directory: Path, weight: float
) -> tuple[ImageDescriptors, list[str]]:
    """Return the descriptors of the images of `posts` in `image_directory`, and summary lines."""
    try:
        from hubbub.services.clusterer.image_features import ImageDirectory, load_image_descriptors
    except ImportError:
        raise InputError("--images needs an extra: pip install 'hubbub[images]'") from None

    find_image = ImageDirectory(image_directory).find_image
    paths = [
        find_image(post_id, image) for post_id, image in posts.select("id", "image").iter_rows()
    ]
    if not any(paths):
        raise InputError(f"{image_directory} has no image named after a post's id or image column")
    errors: list[str] = []
    descriptors = load_image_descriptors(
        paths, weight, lambda path, reason: errors.append(f"Skipped {path}: {reason}.")
    )
    image_count = (descriptors.image_indices >= 0).sum()
    totals = f"{image_count:,} posts have a picture; {len(errors):,} were skipped."
    return descriptors, [*map(strip_control_characters, errors[:MAX_LISTED_IMAGE_ERRORS]), totals]


def summarize_clusters(
    posts: pl.DataFrame, term_models: Sequence[TermModel], only_matches: bool = False
) -> Iterator[Collection]:
    """Yield a collection per value of the `cluster` column, by descending users, then posts.

    With `only_matches`, yield only those that match all of `term_models`.
    """
    member_posts = to_member_posts(posts)
    get_idfs = build_idf_function(member_posts)
    clusters = (
        posts.with_row_index("indices")
        .group_by("cluster", maintain_order=True)
        .agg("indices", pl.col("user").n_unique(), pl.len())
        .sort("user", "len", descending=True, maintain_order=True)
    )
    for label, indices in clusters.select("cluster", "indices").iter_rows():
        members = [member_posts[index] for index in indices]
        if not only_matches or matches_all_models(members, get_idfs, term_models):
            collection = summarize_collection(members, get_idfs, term_models)
            collection.id = str(label)
            yield collection


def write_collections(collections: Sequence[Collection], path: Path) -> None:
    """Write `collections` by the suffix of `path`. A CSV file has `id,cluster` for each post."""
    if path.suffix.lower() == ".csv":
        post_ids = (post_id for c in collections for post_id in c.post_ids)
        write_labels(post_ids, (c.id for c in collections for _ in c.post_ids), path)
    else:
        write_frame(build_collections_frame(collections), path, "collections")


def build_collections_frame(collections: Iterable[Collection]) -> pl.DataFrame:
    rows = [
        (
            *(c.id, c.title, c.start_time.seconds, c.end_time.seconds),
            *((c.lat, c.lon) if c.HasField("lat") else (None, None)),
            *(c.users, c.terms[:], c.types[:], c.places[:], c.post_ids[:]),
        )
        for c in collections
    ]
    times = pl.from_epoch(pl.col("start_time", "end_time"), "s").cast(pl.Datetime("us", "UTC"))
    return pl.DataFrame(rows, _COLLECTION_SCHEMA, orient="row").with_columns(times)
