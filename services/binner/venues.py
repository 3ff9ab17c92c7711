"""Distinguishes a venue that is busy at all hours, such as a station, from a city centroid.

A centroid's posts are a sample of the whole city's, so they follow its daily seasonality. Busy
surroundings are no evidence, since a centroid often lies in the city centre.
"""

import re

import numpy as np
from sqlalchemy import Connection, func, select

from hubbub.arrays import Ints
from hubbub.store.posts import build_interval_filter, posts
from hubbub.times import DAY, HOUR

BIN_HOURS = 2
BIN_COUNT = DAY // HOUR // BIN_HOURS
# In every bin of the day, centroids in public data sets keep 0.9 of their median share. Stations
# and airports fall to 0.1 to 0.5 of it at night, when nothing departs.
MIN_RELATIVE_SHARE, MAX_P_VALUE = 0.75, 0.02
# If this share of all posts names a venue, a point is one until it has enough visits to be tested.
CHECK_IN_SHARE, MIN_CHECK_INS = 0.9, 200
_VENUE_NAME = re.compile(
    r"station|termin[au]|a(?:ir|[eé]ro)(?:port|puerto)|bahnhof|flughafen|\bhbf\b|\bgare\b|centraal"
    r"|stazione|estaci[oó]n?|estação|dworzec|hospital|h[oô]pital|casino|вокзал|аэропорт"
    r"|[站駅역]$|机场|機場|空港|공항",
    re.IGNORECASE,
)


def is_venue(db: Connection, area: str, point: complex, start: int, end: int) -> bool:
    """Return whether the stored posts in [`start`, `end`) show that `point` is a real location."""
    in_interval = build_interval_filter(area, start, end)
    query = select(*posts.c["hour", "user", "venue"]).filter_by(lat=point.real, lon=point.imag)
    point_rows = db.execute(query.where(in_interval)).all()
    if 2 * sum(1 for row in point_rows if _VENUE_NAME.search(row.venue)) > len(point_rows):
        return True
    point_hours = np.array([hour for hour, _ in {(r.hour, r.user) for r in point_rows}], int)
    counts = (
        func.count(posts.c.user.distinct()),
        func.count(),
        func.count(func.nullif(posts.c.venue, "")),
    )
    hourly = select(posts.c.hour, *counts).where(in_interval, posts.c.lat.is_not(None))
    rows = db.execute(hourly.group_by(posts.c.hour)).all()
    hours, users, post_counts, named_counts = np.array(rows, int).reshape(-1, 4).T
    if named_counts.sum() > CHECK_IN_SHARE * post_counts.sum() and len(point_hours) < MIN_CHECK_INS:
        return True
    return _has_own_seasonality(point_hours, hours, users)


def _has_own_seasonality(point_hours: Ints, hours: Ints, hourly_users: Ints) -> bool:
    """Return whether the point's share is significantly low in a quiet bin (a Poisson test).

    `point_hours` has the hour of each visit, and `hourly_users` the area's users in `hours`.
    """
    from scipy.special import pdtr  # slow to import, and few streams have a point to test

    hour_counts = _sum_by_bin(hours)
    if not (is_observed := hour_counts > 0).any():
        return False
    point_users = _sum_by_bin(point_hours)[is_observed]
    area_users = _sum_by_bin(hours, hourly_users)[is_observed]
    rates = area_users / hour_counts[is_observed]
    min_means = MIN_RELATIVE_SHARE * np.median(point_users / area_users) * area_users
    return bool(pdtr(point_users, min_means)[rates <= np.median(rates)].min() < MAX_P_VALUE)


def _sum_by_bin(hours: Ints, weights: Ints | None = None) -> np.ndarray:
    return np.bincount(hours // BIN_HOURS % BIN_COUNT, weights, BIN_COUNT)
