"""An event's exported fields, and the escaping of users' text."""

import unicodedata
from typing import Any
from zoneinfo import ZoneInfo

from hubbub.events.states import get_state_name
from hubbub.gazetteer import CREDIT
from hubbub.times import format_rfc3339
from hubbub.v1.events_pb2 import Category, Event

TIME_FIELDS = ("start_time", "end_time", "detect_time")


def get_event_properties(event: Event, zone: ZoneInfo | None = None) -> dict[str, Any]:
    """Return the output fields of `event` as JSON-compatible values.

    With `zone`, they include its wall-clock times.
    """
    times = {name: getattr(event, name) for name in TIME_FIELDS if event.HasField(name)}
    properties = {
        "id": event.id,
        "title": event.title,
        **dict.fromkeys(TIME_FIELDS),
        **{name: format_rfc3339(time.seconds) for name, time in times.items()},
        "probability": round(event.probability, 4),
        "users": event.users,
        "expected_users": round(event.expected_users, 2),
        "lat": round(event.lat, 6),
        "lon": round(event.lon, 6),
        "area": event.area,
        "state": get_state_name(event.state),
        "category": Category.Name(event.category).removeprefix("CATEGORY_").lower(),
        "venue": event.venue,
        "keywords": list(event.keywords),
        "reasons": list(event.evidence.reasons),
        "top_post_ids": list(event.top_post_ids),
        "post_ids": list(event.post_ids),
        "top_post_sources": list(event.top_post_sources),
        "post_sources": list(event.post_sources),
        "reasons_against": list(event.evidence.reasons_against),
        "severity": event.severity,
        "kind": event.kind,
        "recurring": event.recurring,
        "parent_id": event.parent_id or None,
        "place_name": event.place_name,
        "attribution": CREDIT if event.place_name else None,
        "footprint": _build_footprint(event),
    }
    if zone:
        properties |= {"timezone": zone.key, **{f"local_{name}": None for name in TIME_FIELDS}}
        properties |= {f"local_{n}": f"{time.ToDatetime(zone):%FT%T}" for n, time in times.items()}
    return properties


def _build_footprint(event: Event) -> dict[str, Any] | None:
    ring = [[round(vertex.lon, 6), round(vertex.lat, 6)] for vertex in event.footprint]
    return {"type": "Polygon", "coordinates": [[*ring, ring[0]]]} if len(ring) >= 3 else None


def build_feature(properties: dict[str, Any]) -> dict[str, Any]:
    """Return a GeoJSON feature, whose point takes `lat` and `lon` out of `properties`."""
    coordinates = [properties.pop("lon"), properties.pop("lat")]
    point = None if None in coordinates else {"type": "Point", "coordinates": coordinates}
    # A post may belong to several events, and a feature's id must be unique.
    has_id = "id" in properties and "event_id" not in properties
    identifier = {"id": properties["id"]} if has_id else {}
    return {"type": "Feature", **identifier, "geometry": point, "properties": properties}


def escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def strip_control_characters(text: str) -> str:
    """Return `text` on one line, with control characters replaced by spaces."""
    return " ".join("".join(" " if unicodedata.category(c) == "Cc" else c for c in text).split())
