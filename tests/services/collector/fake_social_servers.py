"""Local fakes of Bluesky's Jetstream and of Mastodon, and an invented town to locate posts in."""

import asyncio
import time
from datetime import UTC, datetime

from aiohttp import web

TOWN_BBOX = (49.0, -123.0, 49.04, -122.96)
CROSSING = (49.02, -122.98)
LOCATED_TEXT = "Smoke at Alder St and Quarry Rd, Wexbridge"
TOWN_EXTRACT = """<osm version="0.6">
<node id="1" lat="49.02" lon="-122.98"/>
<node id="2" lat="49.00" lon="-122.98"/><node id="3" lat="49.04" lon="-122.98"/>
<node id="4" lat="49.02" lon="-123.00"/><node id="5" lat="49.02" lon="-122.96"/>
<node id="6" lat="49.03" lon="-122.97"><tag k="place" v="city"/><tag k="name" v="Wexbridge"/></node>
<way id="1"><nd ref="2"/><nd ref="1"/><nd ref="3"/>
 <tag k="highway" v="primary"/><tag k="name" v="Alder Street"/></way>
<way id="2"><nd ref="4"/><nd ref="1"/><nd ref="5"/>
 <tag k="highway" v="primary"/><tag k="name" v="Quarry Road"/></way>
</osm>"""
OPT_OUT_LABELS = [{"val": "!no-unauthenticated"}]


def make_town_areas(directory):
    (path := directory / "town.osm").write_text(TOWN_EXTRACT)
    return {"town": {"bbox": TOWN_BBOX, "gazetteer": str(path)}}


def format_iso_time(timestamp):
    return datetime.fromtimestamp(timestamp, UTC).isoformat().replace("+00:00", "Z")


class FakeBluesky:
    """Jetstream's /subscribe, which replays from a cursor, and getProfiles, for 25 actors."""

    def __init__(self):
        self.frames, self.cursors, self.opted_out_users = [], [], set()
        self.socket = None

    def make_source(self, url):
        subscribe_url = url.replace("http", "ws") + "subscribe"
        return {"kind": "bluesky", "url": subscribe_url, "profiles_url": url, "lateness": 0}

    def emit_frame(self, user, kind, body, seen_time=None):
        time_us = int((seen_time or time.time()) * 1e6)
        self.frames.append({"did": f"did:plc:{user}", "time_us": time_us, "kind": kind, kind: body})

    def emit_commit(self, user, key, operation, record=None, collection="feed.post", **options):
        commit = {"operation": operation, "collection": f"app.bsky.{collection}", "rkey": key}
        self.emit_frame(user, "commit", commit | ({"record": record} if record else {}), **options)

    def emit_post(self, user, key="1", text=LOCATED_TEXT, created_time=None, **options):
        record = {"text": text, "createdAt": format_iso_time(created_time or time.time())}
        self.emit_commit(user, key, "create", record, **options)

    async def handle_request(self, request):
        if request.path == "/subscribe":
            return await self._serve_stream(request)
        actors = request.query.getall("actors")
        if len(actors) > 25:
            return web.json_response({"error": "InvalidRequest"}, status=400)
        opted_out = {f"did:plc:{user}" for user in self.opted_out_users}
        profiles = [{"did": did, "labels": OPT_OUT_LABELS * (did in opted_out)} for did in actors]
        return web.json_response({"profiles": profiles})

    async def _serve_stream(self, request):
        self.cursors.append(cursor := int(request.query["cursor"]))
        collections = {*request.query.getall("wantedCollections"), None}
        await (socket := web.WebSocketResponse()).prepare(request)
        self.socket, sent_count = socket, 0
        while not socket.closed:
            for frame in self.frames[sent_count:]:
                sent_count += 1
                is_requested = frame.get("commit", {}).get("collection") in collections
                if is_requested and frame["time_us"] >= cursor:
                    await socket.send_json(frame)
            await asyncio.sleep(0.01)
        return socket


class FakeMastodon:
    """Newest first, 40 statuses a page, 20 ids a lookup, and rate limit headers."""

    def __init__(self):
        self.statuses, self.request_times, self.rate_limit_resets = {}, [], []
        self._last_id = 95  # ids gain a digit, so that they do not sort as text

    def add_status(self, text=LOCATED_TEXT, account=(), **fields):
        self._last_id += 1
        status_id = str(self._last_id)
        self.statuses[status_id] = {
            "id": status_id,
            "created_at": format_iso_time(time.time()),
            "visibility": "public",
            "spoiler_text": "",
            "content": f"<p>{text}</p>",
            "account": {"id": status_id, "indexable": True, "discoverable": None, **dict(account)},
        } | fields
        return status_id

    async def handle_request(self, request):
        self.request_times.append(time.time())
        headers = {"X-RateLimit-Remaining": "299"}
        if self.rate_limit_resets:
            reset_time = format_iso_time(self.rate_limit_resets.pop())
            headers = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": reset_time}
        if request.path == "/api/v1/statuses":
            if len(ids := request.query.getall("id[]")) > 20:
                return web.json_response({"error": "Validation failed"}, status=422)
        else:
            limit, min_id = min(int(request.query["limit"]), 40), request.query.get("min_id")
            ids = [id for id in self.statuses if int(id) > int(min_id or 0)]
            ids = (ids[:limit] if min_id else ids[-limit:])[::-1]
        statuses = [self.statuses[id] for id in ids if id in self.statuses]
        return web.json_response(statuses, headers=headers)
