"""Loaders for the real data sets. Labelled sets have an additional `event` column."""

from functools import cache
from pathlib import Path

import polars as pl

from benchmarks.harness import RESEARCH_DATA
from hubbub.services.clusterer.clustering import sort_posts
from hubbub.services.clusterer.labels import join_labels, read_labels
from hubbub.services.collector.files.reader import ReadOptions, read_posts


@cache
def load_reseed() -> pl.DataFrame:
    """Flickr photos (Reuter et al. 2014)."""
    return _load_labelled_posts(
        RESEARCH_DATA / "reseed-slice/photos.xml", RESEARCH_DATA / "reseed-slice/events.tsv"
    )


@cache
def load_event2012() -> pl.DataFrame:
    """Tweets without coordinates (McMinn, Moshfeghi and Jose 2013)."""
    return _load_labelled_posts(*[RESEARCH_DATA / "event2012-sample/posts.csv"] * 2)


@cache
def load_dutch_events() -> pl.DataFrame:
    """Geotagged tweets of the candidates that Pool and de Kleer (2015) judged to be events."""
    path = RESEARCH_DATA / "dutch-tweets-2015/candidates.csv"
    event_ids = pl.read_csv(path).filter(is_event=1)["candidate"].implode()
    return _load_labelled_posts(path, path, "candidate").filter(pl.col("event").is_in(event_ids))


@cache
def load_background_posts() -> pl.DataFrame:
    """The unlabelled Dutch tweet stream of Pool and de Kleer (2015)."""
    return _load_posts(RESEARCH_DATA / "dutch-tweets-2015/posts.csv", "Europe/Amsterdam")


@cache
def load_crises() -> pl.DataFrame:
    """CrisisLex (Olteanu, Vieweg and Castillo 2015): only `event`, `type` and `text`."""
    return pl.read_csv(RESEARCH_DATA / "crisislex/posts.csv")


def select_half(posts: pl.DataFrame, parity: int) -> pl.DataFrame:
    """Return the events whose rank by name has the given `parity`."""
    return posts.filter(pl.col("event").rank("dense") % 2 == parity)


def _load_labelled_posts(
    posts_path: Path, truth_path: Path, column: str | None = None
) -> pl.DataFrame:
    return join_labels(_load_posts(posts_path), read_labels(truth_path, "event", column), "event")


def _load_posts(path: Path, timezone: str = "UTC") -> pl.DataFrame:
    with read_posts([path], ReadOptions(require_location=False, timezone=timezone)) as posts:
        return sort_posts(posts.to_frame())
