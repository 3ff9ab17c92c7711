"""Feed source: poll RSS, Atom (with GeoRSS) or Common Alerting Protocol (CAP) documents."""

import asyncio
import calendar
import io
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import suppress
from hashlib import blake2b
from typing import Any
from xml.etree import ElementTree

import aiohttp
import feedparser
import numpy as np
from yarl import URL

from hubbub.config.area import Area
from hubbub.config.deployment import Config
from hubbub.config.sources import FeedSource
from hubbub.services.collector.batch import Batch, SourceError
from hubbub.services.collector.platforms import enclose_points
from hubbub.services.collector.sources import http_client
from hubbub.services.collector.sources.markup import extract_text
from hubbub.services.collector.steady_clock import CLOCK
from hubbub.tables.layout import Record

CAP_MEDIA_TYPE = "application/cap+xml"

Item = tuple[list[Record], list[str]]  # posts, and the ids of the posts that they withdraw


def create_connector(
    name: str, settings: FeedSource, areas: Sequence[Area], config: Config
) -> "FeedConnector":
    return FeedConnector(settings)


class FeedConnector:
    """A feed lists only its latest items, so there is no cursor and a long gap is an outage."""

    def __init__(self, settings: FeedSource) -> None:
        self.settings = settings
        self.url = URL(settings.url.get_secret_value())
        self._known_entries: set[int] = set()

    async def read(self, cursor: str | None) -> AsyncIterator[Batch]:
        validators: dict[str, str] = {}
        async with http_client.open_session() as client:
            while True:
                poll_time = CLOCK.get_time()
                response = await http_client.fetch_response(client, self.url, headers=validators)
                if response.status != 304:
                    validators = response.get_validators()
                    async for posts, withdrawn_ids in self._read_new_items(client, response.body):
                        yield Batch(posts, withdrawn_ids)
                yield Batch()
                await asyncio.sleep(poll_time + self.settings.every - CLOCK.get_time())

    async def _read_new_items(
        self, client: aiohttp.ClientSession, body: bytes
    ) -> AsyncIterator[Item]:
        feed = await asyncio.to_thread(feedparser.parse, io.BytesIO(body))
        if not feed.get("version"):
            yield parse_cap_alert(body)
            return
        entries = {hash(repr(entry)): entry for entry in reversed(feed.entries)}
        for key, entry in entries.items():
            if key not in self._known_entries:
                yield await self._read_entry(client, entry)
        self._known_entries = set(entries)

    async def _read_entry(self, client: aiohttp.ClientSession, entry: Any) -> Item:
        """Prefer the linked CAP alert. If it has expired or is invalid, use `entry` itself."""
        if alert_url := self._find_alert_url(entry):
            with suppress(SourceError):
                return parse_cap_alert(await http_client.fetch_body(client, alert_url))
        return list(_convert_entry(entry)), []

    def _find_alert_url(self, entry: Any) -> URL | None:
        """Return the CAP document that `entry` links to, if it is on the feed's own host."""
        links = (link for link in entry.get("links", ()) if link.get("type") == CAP_MEDIA_TYPE)
        urls = (self.url.join(URL(link["href"])) for link in links)
        return next((url for url in urls if url.origin() == self.url.origin()), None)


def parse_cap_alert(body: bytes) -> Item:
    try:
        alert = ElementTree.fromstring(body)
    except ElementTree.ParseError:
        raise SourceError("the response is not RSS, Atom or CAP") from None
    if not alert.tag.endswith("}alert"):
        raise SourceError("the response is not RSS, Atom or CAP")

    def find_text(path: str) -> str:
        return (alert.findtext("/".join(f"{{*}}{name}" for name in path.split("/"))) or "").strip()

    if find_text("status") != "Actual" or find_text("scope") != "Public":
        return [], []
    # An alert is named "sender,identifier,sent". An Update or Cancel replaces its references.
    message_type = find_text("msgType")
    references = find_text("references").split() if message_type in ("Update", "Cancel") else []
    withdrawn_ids = [_to_post_id(reference.rpartition(",")[0]) for reference in references]
    if message_type not in ("Alert", "Update"):
        return [], withdrawn_ids
    post = {
        "id": _to_post_id(f"{find_text('sender')},{find_text('identifier')}"),
        "time": find_text("sent"),
        "title": find_text("info/event"),
        "text": "\n".join(filter(None, map(find_text, ("info/headline", "info/description")))),
        "address": find_text("info/area/areaDesc"),
        "url": find_text("info/web"),
        **_locate_cap_area(find_text("info/area/polygon"), find_text("info/area/circle")),
    }
    return [post], withdrawn_ids


def _convert_entry(entry: Any) -> Iterator[Record]:
    if entry.get("cap_status", "Actual") != "Actual" or entry.get("cap_msgtype") == "Cancel":
        return
    published = entry.get("published_parsed") or entry.get("updated_parsed")
    yield {
        "id": _to_post_id(entry.get("id") or entry.get("link", "")),
        "time": published and calendar.timegm(published),
        "title": _get_entry_text(entry, "title"),
        "text": _get_entry_text(entry, "summary"),
        "url": entry.get("link"),
        **_locate_entry(entry),
    }


def _get_entry_text(entry: Any, field: str) -> str:
    is_html = "html" in entry.get(f"{field}_detail", {}).get("type", "html")
    return extract_text(entry.get(field, "")) if is_html else entry[field]


def _locate_entry(entry: Any) -> Record:
    if coordinates := entry.get("where", {}).get("coordinates"):
        return enclose_points(np.reshape(coordinates, (-1, 2)))
    if "geo_lat" in entry:
        return {"lat": entry["geo_lat"], "lon": entry.get("geo_long")}
    return _locate_cap_area(entry.get("cap_polygon", ""), entry.get("cap_circle", ""))


def _locate_cap_area(polygon: str, circle: str) -> Record:
    """Parse "lat,lon lat,lon ..." or "lat,lon kilometres". An invalid shape has no location."""
    try:
        if polygon:
            return enclose_points(pair.split(",")[::-1] for pair in polygon.split())
        lat, lon, radius_kilometres = map(float, circle.replace(",", " ").split())
    except (ValueError, IndexError):
        return {}
    return {"lat": lat, "lon": lon, "precision": radius_kilometres * 1000}


def _to_post_id(name: str) -> str:
    """Return a digest of `name`, since an item's name is often a URL too long for a post id."""
    return name and blake2b(name.encode(), digest_size=16).hexdigest()
