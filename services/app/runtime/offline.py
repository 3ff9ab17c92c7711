"""Batch detection over a finite stream of posts, on a temporary store."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from google.protobuf.message import Message
from sqlalchemy import Connection, Engine, delete, desc, func, select

from hubbub.arrays import UINT32, unpack_array
from hubbub.cells import OUTSIDE
from hubbub.config.area import Area
from hubbub.events.states import is_listed
from hubbub.services.app.runtime.classifier_process import ClassifierProcess
from hubbub.services.app.runtime.local import LocalRuntime
from hubbub.services.app.runtime.pipeline import (
    CANDIDATE_STAGES,
    EVENT_SINK,
    StageSpec,
)
from hubbub.store.activity import activity
from hubbub.store.database import create_temporary_store
from hubbub.store.posts import posts
from hubbub.times import DAY
from hubbub.v1.candidates_pb2 import Candidates
from hubbub.v1.counts_pb2 import Counts
from hubbub.v1.events_pb2 import EVENT_STATE_REJECTED, Event, Events
from hubbub.v1.forecasts_pb2 import Forecast
from hubbub.v1.posts_pb2 import Posts

# The default method scores a forecast's candidates only by their captions. For a file with none,
# these replace `CANDIDATE_STAGES`: with a forecast for the stored map, and without one.
UNSCANNED_STAGES = (
    *CANDIDATE_STAGES[:-1],
    replace(CANDIDATE_STAGES[-1], stage_path="unscanned:UnscannedAlertStage"),
)
UNFORECAST_STAGES = (
    replace(CANDIDATE_STAGES[0], stage_path="uncounted:UncountedBinner"),
    StageSpec("alert", "alert", "counts", "Counts", "bypass:ForecastBypass"),
)
MESSAGES_PER_COMMIT = 8
MAX_SECONDS_PER_EVENT = 7 * DAY  # with fewer events than this rate, a result needs an explanation
MAX_HOURLY_USERS = (
    select(func.count(posts.c.user.distinct()).label("users"))
    .where(posts.c.cell != OUTSIDE)
    .group_by(posts.c.hour, posts.c.cell)
    .order_by(desc("users"))
    .limit(1)
)


@dataclass
class DetectionResult:
    """The detected events, and the statistics that explain an empty or short result."""

    area: Area
    report_start_time: int = 0  # earlier posts are only history
    has_forecast: bool = True
    events_by_id: dict[str, Event] = field(default_factory=dict)
    candidate_ids: set[str] = field(default_factory=set)
    candidate_messages: list[bytes] = field(default_factory=list)  # only with `store_events`
    rejected_probabilities: list[float] = field(default_factory=list)
    warm_up_seconds: int = 0
    scanned_seconds: int = 0
    has_posts_in_cells: bool = False
    max_users: int = 0  # in one cell and scanned window; with no forecast, in one clock hour

    @property
    def has_few_events(self) -> bool:
        event_count = len(self.events_by_id)
        return not event_count or event_count * MAX_SECONDS_PER_EVENT < self.scanned_seconds

    @property
    def sorted_events(self) -> list[Event]:
        return sorted(self.events_by_id.values(), key=lambda e: (e.start_time.seconds, e.id))

    def record_message(self, message: Message) -> None:
        match message:
            case Forecast() if message.counts.end_time > self.report_start_time:
                self._record_forecast(message)
            case Counts() if not self.has_forecast and message.end_time > self.report_start_time:
                self.scanned_seconds += _get_covered_seconds(message)
            case Candidates() if message.end_time > self.report_start_time:
                self.candidate_ids.update(candidate.id for candidate in message.candidates)
            case Events():
                for event in message.events:
                    self.events_by_id[event.id] = event
                    if event.state == EVENT_STATE_REJECTED:
                        self.rejected_probabilities.append(event.probability)
                    if not is_listed(event):
                        del self.events_by_id[event.id]

    def _record_forecast(self, forecast: Forecast) -> None:
        counts, area = forecast.counts, self.area
        self.has_posts_in_cells |= bool(counts.cells) or any(h.cells for h in counts.hours)
        if counts.shard == 0:
            seconds = _get_covered_seconds(counts)
            self.scanned_seconds += seconds * forecast.ready
            self.warm_up_seconds += seconds * (not forecast.ready)
        if forecast.ready and self.max_users < area.effective_min_users:
            window_index = area.counted_windows.index(area.scanned_windows[-1])
            users = unpack_array(counts.users, UINT32)[window_index :: len(area.counted_windows)]
            self.max_users = max(self.max_users, int(users.max(initial=0)))


def _get_covered_seconds(counts: Counts) -> int:
    coverage = counts.coverage[:]
    covered_count = len(coverage) - coverage.count(0)
    return covered_count and (counts.end_time - counts.start_time) * covered_count // len(coverage)


@contextmanager
def run_detection(
    area: Area,
    records: Iterable[Posts],
    classifier: ClassifierProcess,
    store_events: bool = False,
    report_start_time: int = 0,
    has_captions: bool = True,
) -> Iterator[tuple[DetectionResult, Engine]]:
    """Yield the result and the temporary store's engine.

    With `store_events`, the event sink also writes the events to the store. Posts before
    `report_start_time` serve only as history. `has_captions` is False if no post has text.
    """
    specs: tuple[StageSpec, ...] = CANDIDATE_STAGES
    if not (has_captions or area.detection_method.follows_paper):
        specs = UNSCANNED_STAGES if store_events else UNFORECAST_STAGES
    has_forecast = specs is not UNFORECAST_STAGES
    if store_events:  # a report covers the whole stream, so disable retention
        area = area.model_copy(update={"post_days": 100_000, "event_days": 100_000})
        specs = (*specs, EVENT_SINK)
    with TemporaryDirectory(prefix="hubbub-") as directory:
        engine = create_temporary_store(store_path := Path(directory, "store.db"))
        runtime = LocalRuntime([area], specs)
        result = DetectionResult(area, report_start_time, has_forecast)
        classifier.send_message((area, store_path, report_start_time))
        try:
            with engine.connect() as db:
                messages = (m for record in records for m in runtime.process_message(record, db))
                merged = merge_empty_messages(_extract_candidates(messages, result))
                for candidates in _commit_in_batches(merged, db):
                    classifier.send_message(candidates)
                    if store_events:
                        result.candidate_messages.append(candidates.SerializeToString())
                for events in classifier.collect_replies():
                    for message in runtime.process_message(events, db):
                        result.record_message(message)
                if result.has_few_events and not has_forecast:
                    result.max_users = db.scalar(MAX_HOURLY_USERS) or 0
                    result.has_posts_in_cells = result.max_users > 0
                db.execute(delete(activity).where(activity.c.end_time <= report_start_time))
                db.commit()
            yield result, engine
        finally:
            engine.dispose()


def _extract_candidates(
    messages: Iterable[Message], result: DetectionResult
) -> Iterator[Candidates]:
    for message in messages:
        result.record_message(message)
        if isinstance(message, Candidates):
            yield message


def merge_empty_messages(messages: Iterable[Candidates]) -> Iterator[Candidates]:
    """Merge the consecutive messages of a day that only close ticks.

    The classifier then scans their posts together. The first tick's message stays apart, since the
    classifier takes the start of the stream from it.
    """
    pending, has_started = None, False
    for message in messages:
        if pending and not _can_merge_messages(pending, message):
            yield pending
        pending = message
        if not has_started or message.candidates or message.deleted_ids:
            yield message
            pending, has_started = None, message.end_time > 0
    if pending:
        yield pending


def _can_merge_messages(earlier: Candidates, later: Candidates) -> bool:
    extended = copy(earlier)
    extended.end_time = later.end_time
    return extended == later and earlier.end_time // DAY == later.end_time // DAY


def _commit_in_batches(messages: Iterator[Candidates], db: Connection) -> Iterator[Candidates]:
    """Yield each of `messages` after a commit, so that the subprocess sees its posts."""
    while batch := list(islice(messages, MESSAGES_PER_COMMIT)):
        db.commit()
        yield from batch
