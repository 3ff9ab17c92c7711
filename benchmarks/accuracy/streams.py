"""The real streams that train and test the default method, and an in-process run on any stream."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from sqlalchemy import Connection

from benchmarks.harness import RESEARCH_DATA
from hubbub.config.area import Area
from hubbub.posts import to_columns
from hubbub.services.app.runtime.local import LocalRuntime
from hubbub.services.app.runtime.offline import UNFORECAST_STAGES, merge_empty_messages
from hubbub.services.app.runtime.pipeline import CANDIDATE_STAGES
from hubbub.services.classifier.stage import ClassifierStage
from hubbub.services.collector.files.reader import ReadOptions, read_posts
from hubbub.store.database import create_temporary_store
from hubbub.times import DAY, to_local_seconds
from hubbub.v1.candidates_pb2 import Candidates
from hubbub.v1.events_pb2 import Event
from hubbub.v1.posts_pb2 import Mark, Posts

REAL_STREAMS = {
    "vancouver": ("vancouver-instagram-2015/posts.csv.gz", "America/Vancouver"),
    "check-ins": ("nyc-checkins-2012/posts.csv", "America/New_York"),
    "hefei": ("hefei-weibo-2022/posts.csv", "Asia/Shanghai"),
    "dutch": ("dutch-tweets-2015/posts.csv", "Europe/Amsterdam"),
}
RECORD_POSTS = 4000
SUPERPOSED_SHIFT_DAYS = (-7, 14, 7)  # the first whose source day has posts is used


@dataclass(frozen=True)
class Stream:
    area: Area
    posts: pl.DataFrame  # in time order
    event_by_post: dict[str, str] | None = field(default=None)  # simulated streams only

    def keep_before(self, end: datetime) -> "Stream":
        return replace(self, posts=self.posts.filter(pl.col("time") < end.timestamp()))

    def sample_users(self, share: float, seed: int) -> "Stream":
        """Return a sparser stream. Users are drawn in order of appearance, not by pseudonym."""
        users = self.posts["user"].unique(maintain_order=True)
        kept = users.filter(np.random.default_rng(seed).random(len(users)) < share)
        return replace(self, posts=self.posts.filter(pl.col("user").is_in(kept.implode())))

    def superpose_weeks(self, share: float, seed: int) -> "Stream":
        """Return a simulated denser stream: each day gains `share` of another week's users."""
        offset = (
            to_local_seconds(self.posts["time"][0], self.area.zone_info) - self.posts["time"][0]
        )
        day = (pl.col("time") + offset) // DAY
        days = set(self.posts.select(day)["time"])
        parts, remaining = [self.posts], set(days)
        added = self.sample_users(share, seed).posts
        added = added.with_columns(pl.col("user") ^ 1, pl.col("id") + "-copy")
        for shift in SUPERPOSED_SHIFT_DAYS:
            targets = {target for target in remaining if target - shift in days}
            remaining -= targets
            shifted = added.with_columns(pl.col("time") + shift * DAY)
            parts.append(shifted.filter(day.is_in(targets)))
        return replace(self, posts=pl.concat(parts).sort("time", "id"))


def load_real_stream(name: str) -> Stream:
    path, timezone = REAL_STREAMS[name]
    with read_posts([RESEARCH_DATA / path], ReadOptions(timezone=timezone)) as posts:
        return Stream(Area(timezone=timezone), posts.to_frame())


def run_classifier(stream: Stream, classifier: ClassifierStage) -> Iterator[Event]:
    """Yield every revision. `classifier` may have another model, scorer or network than usual."""
    with (
        TemporaryDirectory() as directory,
        create_temporary_store(Path(directory, "store.db")).begin() as db,
    ):
        for message in iter_candidate_messages(stream, db):
            for events in classifier.process_message(message, db):
                yield from events.events


def iter_candidate_messages(stream: Stream, db: Connection) -> Iterator[Candidates]:
    """Run the stages before the classifier, as `detect` does."""
    has_captions = (stream.posts["text"] != "").any()
    runtime = LocalRuntime([stream.area], CANDIDATE_STAGES if has_captions else UNFORECAST_STAGES)
    messages = (m for record in _iter_records(stream) for m in runtime.process_message(record, db))
    return merge_empty_messages(m for m in messages if isinstance(m, Candidates))


def _iter_records(stream: Stream) -> Iterator[Posts]:
    """A day with no post is an outage, as it is in a file."""
    interval = (pl.col("time").diff() >= DAY).fill_null(False).cum_sum()
    for _, posts in stream.posts.group_by(interval.alias("interval"), maintain_order=True):
        for batch in posts.iter_slices(RECORD_POSTS):
            mark = Mark(source="file", start_time=posts["time"][0], complete_time=batch["time"][-1])
            yield Posts(
                area=stream.area.name, source="file", columns=to_columns(batch), marks=[mark]
            )
