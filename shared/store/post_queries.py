"""The classifier's statements on the posts table, built once because they run at every tick.

They return row tuples: a query returns a few dozen posts, so a DataFrame would cost more than it.
"""

from sqlalchemy import bindparam, select

from hubbub.cells import OUTSIDE
from hubbub.events.posts import POST_COLUMNS
from hubbub.store.integer_lists import build_list_filter
from hubbub.store.posts import posts

_POSTS = select(*(posts.c[name] for name in POST_COLUMNS)).filter_by(area=bindparam("area"))
_IN_HOUR_RANGE = posts.c.hour.between(bindparam("first_hour"), bindparam("last_hour"))
_IN_INTERVAL = (posts.c.time >= bindparam("start")) & (posts.c.time < bindparam("end"))
_IS_COUNTED = posts.c.cell != OUTSIDE
_IS_PUNCTUAL = posts.c.tick - posts.c.time <= bindparam("max_lateness")
_HAS_TEXT = (posts.c.text != "") | (posts.c.title != "") | (posts.c.tags != "")

# The posts in [start, end) that were admitted at or before `tick`.
ADMITTED = _POSTS.where(_IN_INTERVAL, posts.c.tick <= bindparam("tick"))
ADMITTED_IN_CELLS = ADMITTED.where(
    build_list_filter(posts.c.hour, "hours"), build_list_filter(posts.c.cell, "cells")
)
ADMITTED_WITH_CELL_AND_TICK = ADMITTED_IN_CELLS.add_columns(posts.c.cell, posts.c.tick)
LATEST_ADMITTED = (
    ADMITTED.where(_IN_HOUR_RANGE, _IS_COUNTED)
    .order_by(posts.c.hour.desc(), posts.c.time.desc(), posts.c.lat, posts.c.lon)
    .limit(bindparam("limit"))
)

# The time, user, location and presence of text of the posts in [start, end) that were punctual,
# or admitted by the tick `as_of`.
ARRIVALS = select(posts.c.time, posts.c.user, posts.c.lat, posts.c.lon, _HAS_TEXT).where(
    posts.c.area == bindparam("area"),
    _IN_HOUR_RANGE,
    _IN_INTERVAL,
    _IS_COUNTED,
    _IS_PUNCTUAL | (posts.c.tick <= bindparam("as_of")),
)

# The punctual posts with text that the ticks in (start, end] admitted.
POSTS_WITH_TEXT = select(
    *posts.c["tick", "time", "id", "source", "user", "lat", "lon", "venue", "title", "text", "tags"]
).where(
    *(posts.c.area == bindparam("area"), _IN_HOUR_RANGE, _IS_COUNTED, _IS_PUNCTUAL, _HAS_TEXT),
    *(posts.c.tick > bindparam("start"), posts.c.tick <= bindparam("end")),
    posts.c.time >= bindparam("min_time"),
)
