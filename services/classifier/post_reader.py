"""The classifier's post queries. Each returns only the posts admitted by a given tick."""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from itertools import groupby, pairwise
from statistics import median_low
from typing import Any

import numpy as np
from sqlalchemy import Connection, Select

from hubbub.arrays import Floats
from hubbub.cells import project_to_metres
from hubbub.events.posts import Post, convert_rows, sample_evenly
from hubbub.posts import PostKey
from hubbub.services.classifier.crowds.sites import FINE_GRID
from hubbub.services.classifier.wide.zones import to_points
from hubbub.store.post_queries import (
    ADMITTED,
    ADMITTED_IN_CELLS,
    ADMITTED_WITH_CELL_AND_TICK,
    LATEST_ADMITTED,
)
from hubbub.store.posts import select_by_keys
from hubbub.times import DAY, HOUR, MINUTE
from hubbub.v1.candidates_pb2 import Candidate

BACKGROUND_DAYS = 7
EXCLUDED_RECENT_HOURS = 8  # not in the background, because a long event may span them
MAX_CELL_SAMPLE_POSTS = 200
SAMPLE_STRIDE_HOURS = 7  # coprime with 24, so that every hour of the day is sampled
MIN_STRIDED_POSTS = 25  # with fewer, every hour of the cell is read
MAX_AREA_SAMPLE_POSTS = 300
FIRST_QUERY_SECONDS = 5 * MINUTE  # fills a busy area's sample without sorting a whole hour


class _PrefetchedPosts:
    """The posts of all ticks of a candidate, from rows of `ADMITTED_WITH_CELL_AND_TICK`."""

    def __init__(self, rows: Sequence[Sequence[Any]]) -> None:
        posts = convert_rows(row[:-2] for row in rows)
        order = sorted(range(len(posts)), key=posts.__getitem__)
        self.posts = [posts[index] for index in order]
        integers = np.array([(row[0], row[-2], row[-1]) for row in rows], np.int64)
        self.times, self.cells, self.ticks = integers.reshape(-1, 3)[order].T

    @cached_property
    def post_points(self) -> Floats:
        return to_points(self.posts)

    def select_posts(self, candidate: Candidate) -> list[Post]:
        indices = np.arange(*self.times.searchsorted((candidate.start_time, candidate.end_time)))
        is_in_cells = (self.cells[indices, None] == candidate.cells[:]).any(axis=1)
        indices = indices[is_in_cells & (self.ticks[indices] <= candidate.tick_time)]
        if candidate.crowd.foci:
            foci = np.array([(focus.lat, focus.lon) for focus in candidate.crowd.foci])
            offsets = project_to_metres(*foci.T[:, :, None], *self.post_points[indices].T)
            indices = indices[np.hypot(*offsets).min(axis=0) <= FINE_GRID.radius_metres]
        return [self.posts[index] for index in indices.tolist()]


class PostReader:
    """Reads posts for one message, which in a replay holds many ticks of each candidate."""

    def __init__(
        self,
        db: Connection,
        area: str,
        candidates: Iterable[Candidate] = (),
        time_resolution: int = 0,
    ) -> None:
        """`time_resolution` is the step, in seconds, to which the stream rounds its times."""
        self.db, self.area, self.time_resolution = db, area, time_resolution
        self._envelopes: dict[str, Candidate] = {}
        for candidate in candidates:
            earlier = self._envelopes.get(candidate.id, candidate)
            self._envelopes[candidate.id] = Candidate(
                tick_time=candidate.tick_time,
                start_time=min(earlier.start_time, candidate.start_time),
                end_time=max(earlier.end_time, candidate.end_time),
                cells={*earlier.cells, *candidate.cells},
            )
        self._prefetched: dict[str, _PrefetchedPosts] = {}

    def read_candidate_posts(self, candidate: Candidate) -> list[Post]:
        """Return the posts of `candidate`. One query serves all of its ticks."""
        if candidate.id not in self._prefetched:
            rows = self.db.execute(
                ADMITTED_WITH_CELL_AND_TICK,
                self._get_query_parameters(self._envelopes[candidate.id]),
            ).all()
            self._prefetched[candidate.id] = _PrefetchedPosts(rows)
        return self._prefetched[candidate.id].select_posts(candidate)

    def read_previous_days(self, candidate: Candidate) -> list[Post]:
        """Return the paper's background: the same cells and time of day over the past week."""
        days = range(BACKGROUND_DAYS, 0, -1)
        return [post for days_ago in days for post in self.read_earlier_day(candidate, days_ago)]

    def read_earlier_day(self, candidate: Candidate, days_ago: int) -> list[Post]:
        """Return the posts of the candidate's cells and times of day, `days_ago` days earlier."""
        return self._query_posts(
            ADMITTED_IN_CELLS, **self._get_query_parameters(candidate, days_ago)
        )

    def sample_cell_background(self, cell: int, end: int) -> list[Post]:
        """Sample the week of `cell` before `end`, capping each hour so that none dominates."""
        start = end - BACKGROUND_DAYS * DAY
        for stride in (SAMPLE_STRIDE_HOURS, 1):
            hours = list(range(start // HOUR, end // HOUR, stride))
            cell_posts = self._query_posts(
                ADMITTED_IN_CELLS, start, end, end, hours=hours, cells=[cell]
            )
            by_hour = [
                list(hour) for _, hour in groupby(cell_posts, lambda post: post.time // HOUR)
            ]
            hourly_limit = 2 + 2 * int(
                median_low([0] * (len(hours) - len(by_hour)) + [*map(len, by_hour)])
            )
            sample = [post for hour in by_hour for post in sample_evenly(hour, hourly_limit)]
            if len(sample) >= MIN_STRIDED_POSTS:
                break
        return list(sample_evenly(sample, MAX_CELL_SAMPLE_POSTS))

    def read_latest_posts(self, end: int, seconds: int) -> list[Post]:
        """Return the area's last `MAX_AREA_SAMPLE_POSTS` posts in the `seconds` before `end`."""
        latest: list[Post] = []
        for stop, start in pairwise([end, end - FIRST_QUERY_SECONDS, end - seconds]):
            if limit := MAX_AREA_SAMPLE_POSTS - len(latest):
                hours = {"first_hour": start // HOUR, "last_hour": (stop - 1) // HOUR}
                latest = (
                    self._query_posts(LATEST_ADMITTED, start, stop, end, limit=limit, **hours)
                    + latest
                )
        return latest

    def read_posts_by_key(self, keys: Collection[PostKey], start: int, tick: int) -> list[Post]:
        parameters = {"area": self.area, "start": start, "end": tick, "tick": tick}
        return sorted(convert_rows(select_by_keys(self.db, ADMITTED, keys, **parameters)))

    def _get_query_parameters(self, candidate: Candidate, days_ago: int = 0) -> dict[str, Any]:
        start, end = candidate.start_time - days_ago * DAY, candidate.end_time - days_ago * DAY
        return {
            "area": self.area,
            "cells": list(candidate.cells),
            "hours": list(range(start // HOUR, (end - 1) // HOUR + 1)),
            "start": start,
            "end": end,
            "tick": candidate.tick_time,
        }

    def _query_posts(
        self, query: Select, start: int, end: int, tick: int, **extra: Any
    ) -> list[Post]:
        parameters = {"area": self.area, "start": start, "end": end, "tick": tick}
        return sorted(convert_rows(self.db.execute(query, parameters | extra).all()))
