"""Composes an event's title from its other fields. A title quotes no single post."""

import regex

from hubbub import text
from hubbub.events.kinds import UNKNOWN_KIND, get_kind
from hubbub.v1.events_pb2 import Event

MAX_LOCATION_LENGTH = 60  # characters
WIDE_MODEL_NAME = "wide"  # `Evidence.model` of an event that is wider than a cell

_VENUE_ID = regex.compile(r"[\d\W]+|(?=(?:\D*\d){4})[\w-]{8,}")


def compose_title(event: Event, has_authors: bool = True) -> str:
    """Return what is happening and where, as in "Fire: Warehouse roof at Pier 9"."""
    return _format_title(event, has_authors, f"near {event.lat:.3f}, {event.lon:.3f}")


def get_title_key(event: Event, has_authors: bool) -> str:
    """Return the title without coordinates, whose drift is no reason to change it."""
    return _format_title(event, has_authors, "")


def _format_title(event: Event, has_authors: bool, coordinates: str) -> str:
    kind, topic = get_kind(event.kind, event.category), event.topic
    label, is_wide = kind.label, event.evidence.model == WIDE_MODEL_NAME
    if kind is UNKNOWN_KIND and (is_wide or not has_authors):  # nobody gathered
        label = "Surge" if is_wide else "Reports"
    preposition, name = _get_location(event)
    location = f"{'around' if is_wide else preposition} {name}" if name else coordinates
    if _contains_words(f"{label} {name}", topic):
        return f"{label} {location}".rstrip()
    # The topic of a gathering is its name. That of an incident or a request recurs anywhere.
    needs_location = not is_wide and (kind.category == "incident" or not has_authors)
    if _contains_words(topic, name) if name else not needs_location:
        location = ""
    topic = topic[0].upper() + topic[1:]
    subject = topic if _contains_words(topic, label) else f"{label}: {topic}"
    return f"{subject} {location}".rstrip()


def _get_location(event: Event) -> tuple[str, str]:
    """Return a preposition and the most reliable name of the location, or two empty strings."""
    # In "Main @ 12th", the venue that a caption seems to name is one street of an intersection.
    is_fragment = " " not in event.venue and _contains_words(event.place_name, event.venue)
    for preposition, name in (
        ("at", "" if is_fragment or _VENUE_ID.fullmatch(event.venue) else event.venue),
        ("at" if event.place_type else "near", event.place_name),
        ("near", event.mentioned_place),
    ):
        if name:
            return preposition, " ".join(name[:MAX_LOCATION_LENGTH].split())
    return "", ""


def _contains_words(phrase: str, part: str) -> bool:
    return not part or set(text.tokenize_text(part, True)) <= set(text.tokenize_text(phrase, True))
