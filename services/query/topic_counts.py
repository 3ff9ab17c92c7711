"""The time series of a wide event: the users who posted on its topic."""

from collections import defaultdict

from sqlalchemy import Connection, bindparam, select

from hubbub.posts import get_post_keys
from hubbub.store.posts import posts, select_by_keys
from hubbub.times import MINUTE
from hubbub.v1.events_pb2 import Event
from hubbub.v1.query_pb2 import HourCount

MIN_INTERVAL_SECONDS = 15 * MINUTE
MAX_INTERVAL_COUNT = 60

_POST_TIMES = select(*posts.c["id", "source", "user", "time"]).filter_by(area=bindparam("area"))


def count_topic_users(db: Connection, event: Event) -> list[HourCount]:
    """Return the distinct users of `event` in each interval, or nothing if its posts expired."""
    start, end = event.start_time.seconds, event.end_time.seconds
    step = MIN_INTERVAL_SECONDS * ((end - start) // (MIN_INTERVAL_SECONDS * MAX_INTERVAL_COUNT) + 1)
    users_by_start = defaultdict(set)
    for row in select_by_keys(db, _POST_TIMES, get_post_keys(event), area=event.area):
        if start <= row.time <= end:  # a file may reuse an id for a post at another time
            users_by_start[row.time - row.time % step].add(row.user)
    return [
        HourCount(
            start_time={"seconds": time},
            end_time={"seconds": time + step},
            users=len(users_by_start[time]),
        )
        for time in (range(start - start % step, end + 1, step) if users_by_start else ())
    ]
