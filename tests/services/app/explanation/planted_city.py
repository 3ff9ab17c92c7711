"""Five simulated days of textless posts, with one planted case for each deciding stage."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

START = datetime(2024, 5, 6, tzinfo=UTC)
TIMEZONE = "America/New_York"
BBOX = (40.6, -74.1, 40.9, -73.8)
DAYS = 5
EVENING = START + timedelta(days=3, hours=23)
LOCAL_EVENING = "2024-05-09T19:00"
CROWD, SMALL_CROWD, PAIR, IMPRECISE, SHOP, EMPTY = ((40.65 + 0.02 * n, -73.9) for n in range(6))
OUTSIDE = (41.5, -73.9)


def create_posts():
    rng, rows = np.random.default_rng(1), []

    def add_posts(point, users, time, minutes, precision=0.0):
        for index, user in enumerate(users):
            offset = timedelta(minutes=minutes * index / len(users), seconds=7)
            lat, lon = point + rng.normal(0, 0.0002, 2)
            rows.append((f"{point}-{user}", time + offset, lat, lon, precision))

    for index in range(DAYS * 500):
        time = START + timedelta(seconds=int(rng.integers(DAYS * 86400)))
        rows.append((f"user-{index}", time, *rng.uniform((40.7, -74.02), (40.78, -73.96)), 0.0))
    add_posts(CROWD, [*range(30), 0, 0, 1], EVENING, 40)
    add_posts(SMALL_CROWD, range(4), EVENING, 55)
    for day in range(-3, 0):  # a morning visitor makes the small crowd less probable
        add_posts(SMALL_CROWD, [day], EVENING + timedelta(days=day, hours=-8), 0)
    add_posts(PAIR, range(2), EVENING, 20)
    add_posts(IMPRECISE, range(20), EVENING, 30, precision=2000.0)
    for day in range(-3, 1):
        add_posts(SHOP, range(day * 4, day * 4 + 4), EVENING + timedelta(days=day), 50)
    columns = ["user", "time", "lat", "lon", "precision"]
    posts = pl.DataFrame(rows, columns, orient="row").sort("time").with_row_index("id")
    return posts.with_columns(url=pl.format("https://example.org/handle/{}", "id"))
