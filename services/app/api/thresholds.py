"""The table of events against the reporting threshold."""

from collections.abc import Iterable

import polars as pl
from sqlalchemy import Engine

from hubbub.config.area import Area
from hubbub.config.validation import validate_options
from hubbub.events.states import is_listed
from hubbub.services.app.explanation.replay import replay_classifier
from hubbub.services.app.runtime.offline import DetectionResult
from hubbub.times import DAY
from hubbub.v1.candidates_pb2 import Candidates
from hubbub.v1.events_pb2 import EVENT_STATE_REJECTED, EVENT_STATE_RETRACTED

_SCHEMA = pl.Schema(
    {
        "min_probability": pl.Float64,
        **dict.fromkeys(("events", "retracted", "rejected"), pl.Int64),
    }
)


def count_events_by_threshold(
    engine: Engine, result: DetectionResult, thresholds: Iterable[float]
) -> pl.DataFrame:
    """Run the classifier again for each of `thresholds`, on the stored posts and candidates.

    Filtering one run's probabilities would not do: the threshold also decides which crowd
    candidates open, which events join, and which are retracted.
    """
    settings, rows = result.area.model_dump(), []
    areas = [validate_options(Area, settings | {"min_probability": t}) for t in thresholds]
    with engine.connect() as db:
        for area in areas:
            messages = map(Candidates.FromString, result.candidate_messages)
            events = replay_classifier(db, area, messages, result.report_start_time)
            states = [event.state for event in events]
            other_counts = map(states.count, (EVENT_STATE_RETRACTED, EVENT_STATE_REJECTED))
            rows.append((area.min_probability, sum(map(is_listed, events)), *other_counts))
    days = max((result.scanned_seconds + result.warm_up_seconds) / DAY, 1)
    frame = pl.DataFrame(rows, _SCHEMA, orient="row")
    return frame.insert_column(2, (frame["events"] / days).round(2).alias("events_per_day"))
