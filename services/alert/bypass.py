"""Replaces the forecaster and the alert stage in runs that need no forecast."""

from sqlalchemy import Connection

from hubbub.config.area import Area
from hubbub.times import HOUR
from hubbub.v1.candidates_pb2 import Candidates
from hubbub.v1.counts_pb2 import Counts


def create_candidates_message(counts: Counts) -> Candidates:
    """Return a message with no candidates, and the fields of `counts` that the classifier reads."""
    message = Candidates(
        area=counts.area,
        end_time=counts.end_time,
        backfill=counts.backfill,
        deleted_ids=counts.deleted_ids,
        deleted_sources=counts.deleted_sources,
        time_resolution_seconds=counts.time_resolution_seconds,
        coordinate_resolution_degrees=counts.coordinate_resolution_degrees,
    )
    if counts.hours and not counts.coverage:
        message.backfilled_start_time = counts.hours[0].start_time
        message.backfilled_end_time = counts.hours[-1].start_time + HOUR
    return message


class ForecastBypass:
    """Tells the classifier which ticks have closed. The area must have one shard."""

    def __init__(self, area: Area) -> None:
        self.event_time = 0

    def process_message(self, message: Counts, db: Connection) -> list[Candidates]:
        self.event_time = message.end_time
        return [create_candidates_message(message)]
