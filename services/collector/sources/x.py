"""X source: the filtered stream, with rules that tile each area's bounding box."""

import math
import time
from collections.abc import AsyncIterator, Sequence
from itertools import pairwise, product
from typing import Any

import aiohttp
import numpy as np

from hubbub.cells import METRES_PER_DEGREE
from hubbub.config.area import Area, Box
from hubbub.config.deployment import Config
from hubbub.config.sources import XSource
from hubbub.services.collector.batch import Batch, SourceError
from hubbub.services.collector.platforms import EDIT_HISTORY_KEYS, get_nested
from hubbub.services.collector.sources import http_client, require_bbox
from hubbub.tables import json_parser
from hubbub.tables.layout import BLOCK_BYTES, SIZE_LIMIT_MESSAGE
from hubbub.times import MINUTE

STREAM_PATH, RULES_PATH = "/2/tweets/search/stream", "/2/tweets/search/stream/rules"
MAX_TILE_METRES = 39_000  # X limits a bounding box side to 25 miles
MAX_RULE_LENGTH = 1024  # characters; the lowest limit among X's plans
READ_TIMEOUT_SECONDS = 30.0  # X sends a keep-alive line at least every 20 s
STREAM_PARAMETERS = {
    "tweet.fields": "author_id,created_at,geo,attachments,note_tweet",
    "expansions": "geo.place_id,attachments.media_keys",
    "place.fields": "geo,name,place_type",
    "media.fields": "url,preview_image_url",
}


def create_connector(
    name: str, settings: XSource, areas: Sequence[Area], config: Config
) -> "XConnector":
    return XConnector(settings, [require_bbox(name, area) for area in areas], f"hubbub:{name}")


class XConnector:
    """The cursor is "TIME POST_COUNT": when data last arrived, and the posts billed that month."""

    def __init__(self, settings: XSource, boxes: Sequence[Box], tag: str) -> None:
        self.settings, self.tag = settings, tag
        self.rules = list(dict.fromkeys(rule for box in boxes for rule in build_rules(box)))
        self.base_url = str(settings.url).rstrip("/")
        self._rule_ids: set[str] = set()

    async def read(self, cursor: str | None) -> AsyncIterator[Batch]:
        headers = {"Authorization": f"Bearer {self.settings.token.get_secret_value()}"}
        last_time, billed_count, *_ = map(int, [*(cursor or "").split(), "0", "0"])
        missed_minutes = math.ceil((time.time() - last_time) / MINUTE) if cursor else 0
        month_end = _get_month_end(int(time.time()))
        billed_count = billed_count if _get_month_end(last_time) == month_end else 0
        self._check_budget(billed_count, month_end)
        backfill_minutes = min(missed_minutes, self.settings.backfill_minutes)
        async with http_client.open_session(headers) as client:
            if not self._rule_ids:
                await self._sync_rules(client)
            async with client.get(
                self.base_url + STREAM_PATH,
                params=STREAM_PARAMETERS
                | ({"backfill_minutes": str(backfill_minutes)} if backfill_minutes else {}),
                timeout=aiohttp.ClientTimeout(
                    connect=READ_TIMEOUT_SECONDS, sock_read=READ_TIMEOUT_SECONDS
                ),
                allow_redirects=False,
            ) as response:
                http_client.check_status(response)
                start_time = int(time.time()) - backfill_minutes * MINUTE
                yield Batch(start_time=start_time)
                async for messages in _read_messages(response.content):
                    matching = [message for message in messages if self._matches_own_rule(message)]
                    superseded_ids = [
                        tweet_id
                        for message in matching
                        for tweet_id in _get_superseded_ids(message)
                    ]
                    if (now := int(time.time())) >= month_end:
                        billed_count, month_end = 0, _get_month_end(now)
                    billed_count += sum(bool(get_nested(m, "data")) for m in messages)
                    yield Batch(matching, superseded_ids, cursor=f"{now} {billed_count}")
                    self._check_budget(billed_count, month_end)
        raise SourceError("X closed the stream", http_client.NETWORK_BACKOFF)

    def _check_budget(self, billed_count: int, month_end: int) -> None:
        """Raise `SourceError` if the posts billed this calendar month (UTC) exhaust the budget."""
        if billed_count * self.settings.post_price >= self.settings.monthly_budget:
            raise SourceError(
                f"monthly_budget of ${self.settings.monthly_budget:g} is spent on"
                f" {billed_count:,} posts; paused until next month",
                min_delay=month_end - time.time(),
            )

    def _matches_own_rule(self, message: Any) -> bool:
        """Filter `message`: the stream also carries other rules' matches and error notices."""
        matching_rules = get_nested(message, "matching_rules") or ()
        return any(get_nested(rule, "id") in self._rule_ids for rule in matching_rules)

    async def _sync_rules(self, client: aiohttp.ClientSession) -> None:
        """Add missing rules and delete stale ones tagged `self.tag`.

        X rejects duplicate rules, so an equal rule is reused whatever its tag.
        """
        url = self.base_url + RULES_PATH
        remote_rules = http_client.parse_json(await http_client.fetch_body(client, url)).get(
            "data", []
        )
        unused_rules = (rule for rule in remote_rules if rule["value"] not in self.rules)
        if stale_ids := [rule["id"] for rule in unused_rules if rule.get("tag") == self.tag]:
            await http_client.fetch_body(client, url, "POST", json={"delete": {"ids": stale_ids}})
        remote_values = {rule["value"] for rule in remote_rules}
        if new_rules := [
            {"value": value, "tag": self.tag} for value in self.rules if value not in remote_values
        ]:
            response = http_client.parse_json(
                await http_client.fetch_body(client, url, "POST", json={"add": new_rules})
            )
            if errors := response.get("errors"):
                raise SourceError(f"X rejected a rule: {str(get_nested(errors[0], 'title'))[:80]}")
            remote_rules += response["data"]
        self._rule_ids = {rule["id"] for rule in remote_rules if rule["value"] in self.rules}


def _get_month_end(timestamp: int) -> int:
    return int((np.datetime64(timestamp, "s").astype("M8[M]") + 1).astype("M8[s]").astype(int))


def _get_superseded_ids(message: Any) -> list[str]:
    """Return the ids of earlier versions: an edit is a new post that replaces them."""
    post = message["data"]
    history = next(filter(None, map(post.get, EDIT_HISTORY_KEYS)), ())
    return [tweet_id for tweet_id in history if int(tweet_id) < int(post["id"])]


def build_rules(box: Box) -> list[str]:
    south, west, north, east = box
    longitude_scale = math.cos(math.radians(min(max(0, south), north)))
    tiles = product(_split_range(south, north, 1), _split_range(west, east, longitude_scale))
    rules: list[str] = []
    for (low, high), (left, right) in tiles:
        term = f"bounding_box:[{left:.5f} {low:.5f} {right:.5f} {high:.5f}]"
        if rules and len(extended := f"{rules[-1]} OR {term}") <= MAX_RULE_LENGTH:
            rules[-1] = extended
        else:
            rules.append(term)
    return rules


def _split_range(low: float, high: float, scale: float) -> list[tuple[float, float]]:
    tile_count = math.ceil((high - low) * scale * METRES_PER_DEGREE / MAX_TILE_METRES)
    return list(pairwise(np.linspace(low, high, tile_count + 1).tolist()))


async def _read_messages(content: aiohttp.StreamReader) -> AsyncIterator[list[Any]]:
    """Yield all complete lines received so far, so that batches grow when the reader lags."""
    partial_line = b""
    async for block in content.iter_any():
        *lines, partial_line = (partial_line + block).split(b"\n")
        if len(partial_line) > BLOCK_BYTES:
            raise SourceError(SIZE_LIMIT_MESSAGE)
        yield [json_parser.parse_json_or_error(line) for line in lines if line.strip()]
