"""Gives a file a history made from its own posts, so that its first day is searched too."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from math import ceil

import numpy as np
import polars as pl

from hubbub.config.area import Area
from hubbub.services.collector.files.reader import PostFile
from hubbub.times import DAY, HOUR

WEEK = 7 * DAY
DEFAULT_BELOW_SECONDS = 2 * DAY  # a shorter file is retrospective by default
MIN_HISTORY_DAYS = 3
MAX_HISTORY_WEEKS = 6  # no baseline uses more
BLOCK_DEGREES = 0.004
USUAL_HOUR_QUANTILE = 0.75  # of a block's hourly counts; twice that, plus 2, is kept
HISTORY_ID_PREFIX = "history-"


def is_retrospective_by_default(post_file: PostFile, area: Area) -> bool:
    is_short = _get_span(post_file) < DEFAULT_BELOW_SECONDS
    return is_short and not area.detection_method.follows_paper


def prepend_history(post_file: PostFile, area: Area) -> PostFile:
    """Return `post_file` with a copy of its posts, shifted to before its first one."""
    # The method needs whole days, and the first day of a history is partial.
    min_days = max(MIN_HISTORY_DAYS, area.detection_method.min_history_days + 1)
    extended = _FileWithHistory(**vars(post_file), min_history_days=min_days)
    first_time = next(extended.iter_batches())["time"][0]
    extended.summary = replace(post_file.summary, first_time=first_time)
    return extended


@dataclass
class _FileWithHistory(PostFile):
    min_history_days: int = MIN_HISTORY_DAYS

    def iter_batches(self) -> Iterator[pl.DataFrame]:
        first_time = next(super().iter_batches())["time"][0]
        span = self.summary.last_time - first_time
        if span < self.min_history_days * DAY:
            history = _synthesise_days(pl.concat(super().iter_batches()), self.min_history_days)
        else:
            # Whole weeks keep the weekdays. A baseline ignores a surge on one day among several.
            shift = min(span // WEEK, MAX_HISTORY_WEEKS) * WEEK or span // DAY * DAY
            shifted = (_shift_posts(batch, shift) for batch in super().iter_batches())
            earlier = (batch.filter(pl.col("time") < first_time) for batch in shifted)
            history = takewhile(len, earlier)
        yield from history
        yield from super().iter_batches()


def _get_span(post_file: PostFile) -> int:
    return post_file.summary.last_time - post_file.summary.first_time


def _synthesise_days(posts: pl.DataFrame, day_count: int) -> Iterator[pl.DataFrame]:
    """Yield ordinary days with the area's hourly profile and each location's share of it.

    A plain copy would make every event a daily routine. So surges are cut, and times shuffled.
    """
    span = int(posts["time"][-1] - posts["time"][0])
    period_days = span // DAY + 1
    ordinary = _cut_surges(posts, span // HOUR + 1)
    for number in range(ceil(day_count / period_days), 0, -1):
        shuffled = ordinary[np.random.default_rng(number).permutation(len(ordinary))]
        # Only one copy keeps the users, or each would seem to repeat a caption as bots do.
        copy = shuffled.with_columns(ordinary["time"], pl.col("user").xor(number - 1))
        yield _shift_posts(copy, number * period_days * DAY)


def _cut_surges(posts: pl.DataFrame, hour_count: int) -> pl.DataFrame:
    """Keep only the first few posts of any hour that is unusually busy for its block."""
    block = pl.struct(pl.col("lat", "lon") // BLOCK_DEGREES)
    ranked = posts.with_columns(
        rank=pl.int_range(pl.len()).over(block, pl.col("time") // HOUR), block=block
    )
    # A rank is below the block's quantile if enough of its hours reach that rank.
    is_usual = pl.len().over("block", "rank") > max((1 - USUAL_HOUR_QUANTILE) * hour_count, 1)
    usual_count = ranked.with_columns(is_usual=is_usual).select(
        ((pl.col("rank") + 1) * pl.col("is_usual")).max().over("block")
    )
    return posts.filter(ranked["rank"] < 2 + 2 * usual_count.to_series())


def _shift_posts(posts: pl.DataFrame, seconds: int) -> pl.DataFrame:
    prefix = f"{HISTORY_ID_PREFIX}{seconds}-"
    return posts.with_columns(pl.col("time") - seconds, id=pl.lit(prefix) + pl.col("id"))
