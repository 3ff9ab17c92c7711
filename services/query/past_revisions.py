"""Keeps a summary of each replaced revision in its event, for views of a past time."""

from collections.abc import Sequence

from sqlalchemy import Connection

from hubbub.posts import get_post_keys
from hubbub.store import events
from hubbub.v1.events_pb2 import Event, RevisionSummary

SUMMARY_FIELDS = tuple(RevisionSummary.DESCRIPTOR.fields_by_name)


def record_past_revisions(db: Connection, revisions: Sequence[Event]) -> None:
    """Set `past_revisions` in the last of each event's `revisions`, given in creation order."""
    latest = {event.id: event for event in events.get_events(db, {e.id for e in revisions})}
    for event in revisions:
        if previous := latest.get(event.id):
            _inherit_summaries(event, previous)
        latest[event.id] = event


def remove_past_titles(event: Event) -> None:
    """Required when `event` loses a post, whose words those titles may contain."""
    for summary in event.past_revisions:
        summary.ClearField("title")


def _inherit_summaries(event: Event, previous: Event) -> None:
    summary = RevisionSummary(**{name: getattr(previous, name) for name in SUMMARY_FIELDS})
    time = event.update_time.seconds
    summaries = (*previous.past_revisions, summary)
    event.past_revisions.extend(s for s in summaries if s.update_time.seconds < time)
    previous.ClearField("past_revisions")
    if not set(get_post_keys(event)).issuperset(get_post_keys(previous)):
        remove_past_titles(event)
