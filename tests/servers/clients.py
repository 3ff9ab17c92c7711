"""Push and watch clients that retry across service restarts."""

import threading
import time
from contextlib import suppress
from itertools import cycle

import grpc

from hubbub.v1.collector_pb2 import PushPostsRequest
from hubbub.v1.collector_pb2_grpc import CollectorServiceStub
from hubbub.v1.events_pb2 import EventState
from hubbub.v1.query_pb2 import EventFilter, WatchEventsRequest
from hubbub.v1.query_pb2_grpc import QueryServiceStub
from tests.servers.processes import wait_until

RECONNECT_OPTIONS = [
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
]
RETRYABLE_CODES = {
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.DEADLINE_EXCEEDED,
    grpc.StatusCode.CANCELLED,
}


def build_push_requests(posts, area, span, tick=300):
    """Yield one request per `span` seconds of the frame `posts`, with a watermark at its end."""
    first_time, last_time = posts["time"][0] // tick * tick, (posts["time"][-1] // tick + 1) * tick
    for start in range(first_time // span * span, last_time, span):
        request = build_push_request(posts, area, start, min(start + span, last_time), tick)
        request.ended = start + span >= last_time
        yield request


def build_push_request(posts, area, start, end, tick=300):
    """Return a request with the `posts` from `start` to `end`, and a watermark at `end`."""
    request = PushPostsRequest(area=area)
    request.start_time.seconds, request.complete_time.seconds = posts["time"][0] // tick * tick, end
    low, high = posts["time"].to_numpy().searchsorted([start, end])
    rows = posts[low:high].select("id", "user", "time", "lat", "lon", "venue", "text")
    for id, user, seconds, lat, lon, venue, text in rows.iter_rows():
        post = request.posts.add(id=id, user=f"u{user}", lat=lat, lon=lon, venue=venue, text=text)
        post.post_time.seconds = seconds
    return request


class PushClient:
    """Sends each attempt to the next of the processes `collectors`, as a load balancer would."""

    def __init__(self, deployment, collectors=("collector",), timeout=120):
        addresses = [deployment.get_address("collector_grpc", name) for name in collectors]
        channels = [grpc.insecure_channel(address, RECONNECT_OPTIONS) for address in addresses]
        self._stubs, self.timeout = cycle(map(CollectorServiceStub, channels)), timeout
        self.acknowledged_count, self.is_closed = 0, False

    def push_request(self, request):
        reply = self._call_until_acknowledged("PushPosts", request)
        self.acknowledged_count += reply.accepted
        return reply

    def delete_posts(self, request):
        return self._call_until_acknowledged("DeletePosts", request)

    def _call_until_acknowledged(self, method, request):
        def try_call():
            if self.is_closed:
                raise ConnectionAbortedError("the client is closed")
            try:
                return [getattr(next(self._stubs), method)(request, timeout=self.timeout)]
            except grpc.RpcError as error:
                if error.code() not in RETRYABLE_CODES:
                    raise

        return wait_until(try_call, f"{method} to be acknowledged", timeout=600)[0]


class WatchClient(threading.Thread):
    """Records the latest revision of each event, and the arrival time of every revision."""

    def __init__(self, deployment):
        super().__init__(daemon=True)
        address = str(deployment.current_config.listen.query_grpc)
        self.channel = grpc.insecure_channel(address, RECONNECT_OPTIONS)
        self.events, self.arrivals, self.cursor = {}, [], "0"
        self._stop_requested = threading.Event()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._stop_requested.set()
        self.channel.close()

    def run(self):
        stub, all_states = (
            QueryServiceStub(self.channel),
            EventFilter(states=EventState.values()[1:]),
        )
        while not self._stop_requested.wait(0.1):
            request = WatchEventsRequest(filter=all_states, cursor=self.cursor, full=True)
            with suppress(grpc.RpcError, ValueError):  # ValueError: the channel is closed
                for reply in stub.WatchEvents(request):
                    self.cursor = reply.cursor
                    if reply.HasField("event"):
                        self.events[reply.event.id] = reply.event
                        self.arrivals.append((reply.event.update_time.seconds, time.monotonic()))

    def find_missed_events(self, events):
        """Return the `events` whose latest revision was not received."""
        revisions = {id: event.revision for id, event in self.events.copy().items()}
        return [event for event in events if revisions.get(event.id) != event.revision]
