"""An area's recent arrivals and earlier days, kept in step with the classifier's event time."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from sqlalchemy import Connection

from hubbub.arrays import Ints
from hubbub.config.area import Area
from hubbub.services.classifier.crowds.arrivals import (
    ARRIVAL_DTYPE,
    POST_DTYPE,
    REPEAT_SECONDS,
    ArrivalIndex,
    select_arrivals,
)
from hubbub.services.classifier.crowds.baseline import (
    DAY_COUNTS_DTYPE,
    HISTORY_DAYS,
    Baseline,
    count_by_site_and_hour,
)
from hubbub.services.classifier.crowds.features import WINDOWS, DiscCounter
from hubbub.services.classifier.crowds.profiles import DiscProfiles
from hubbub.store import site_counts
from hubbub.store.post_queries import ARRIVALS
from hubbub.times import DAY, HOUR, to_local_seconds

RETAINED_SECONDS = DAY + 2 * HOUR  # of arrivals: a whole local day, even at a clock change
MAX_HISTORY_AGE_DAYS = 90
MIN_OFFSET_SECONDS = 3 * DAY  # no time zone has changed its UTC offset twice within this time


class ArrivalHistory:
    """Derived from the store, so it has no checkpoint of its own.

    With `is_read_only`, completed days are kept in memory and not written to the store.
    """

    def __init__(self, area: Area, is_read_only: bool = False) -> None:
        self.area, self.is_read_only = area, is_read_only
        self.clear_history()

    def clear_history(self) -> None:
        """Read everything from the store again at the next `iter_segments`."""
        self.posts, self.arrivals = np.empty(0, POST_DTYPE), np.empty(0, ARRIVAL_DTYPE)
        self._caption_times = np.empty(0, np.int64)
        self._today = 0
        self._days: dict[int, np.ndarray] = {}
        self._baseline: tuple[Baseline, DiscProfiles] | None = None
        self._is_loaded = False

    def invalidate_recent_posts(self) -> None:
        """Read the recent posts again at the next `iter_segments`. Call it after a deletion."""
        self._is_loaded = False

    def iter_segments(self, db: Connection, start: int, end: int) -> Iterator[np.ndarray]:
        """Advance from `start` to `end`. Yield the new arrivals by local day and UTC offset."""
        if not self._is_loaded:
            self._load_history(db, start)
        new_posts = self._read_posts(db, start, end)
        self.posts = _concatenate_rows(_drop_before(self.posts, start - REPEAT_SECONDS), new_posts)
        self._caption_times = self.posts["time"][self.posts["has_caption"]]
        if not len(new_posts):
            return
        arrivals = select_arrivals(self.posts, start)
        offsets = get_utc_offsets(arrivals["time"], self.area)
        days = (arrivals["time"] + offsets) // DAY
        is_first = np.append(True, (days[1:] != days[:-1]) | (offsets[1:] != offsets[:-1]))
        for first, last in pairwise([*np.flatnonzero(is_first[: len(days)]).tolist(), len(days)]):
            if days[first] > self._today:
                self._close_days(db, int(days[first]))
            retained = _drop_before(self.arrivals, arrivals["time"][first] - RETAINED_SECONDS)
            self.arrivals = _concatenate_rows(retained, arrivals[first:last])
            yield arrivals[first:last]

    def recount_days(self, db: Connection, start: int, end: int, tick: int) -> None:
        """Recount the past days that overlap `start` to `end`, as after a backfill."""
        zone = self.area.zone_info
        today, first_day, last_day = (
            to_local_seconds(t, zone) // DAY for t in (tick, start, end - 1)
        )
        if not self._is_loaded:
            self._load_history(db, tick)
        self._close_days(db, today)
        recounted, as_of = {}, tick + self.area.tick_seconds  # late posts enter the open tick
        for day in range(max(first_day, today - MAX_HISTORY_AGE_DAYS), min(last_day + 1, today)):
            # Any local day, with the posts that decide its arrivals, lies in these three UTC days.
            nearby = self._read_posts(db, (day - 1) * DAY, min((day + 2) * DAY, tick), as_of)
            if (counts := count_days(select_arrivals(nearby, 0), self.area).get(day)) is not None:
                recounted[day] = counts
        self._store_days(db, recounted, today)

    def has_recent_captions(self, tick: int) -> bool:
        """Return whether any post of the `REPEAT_SECONDS` before `tick` has a caption."""
        times = self._caption_times
        return bisect_left(times, tick - REPEAT_SECONDS) < bisect_left(times, tick)

    def create_index(self, start: int) -> ArrivalIndex:
        """Return an index for the ticks after `start`. There must be an arrival since then."""
        return ArrivalIndex(_drop_before(self.arrivals, start - WINDOWS[-1]))

    def create_counter(self, index: ArrivalIndex) -> DiscCounter:
        """Return a counter for the latest segment, which `index` must cover."""
        if not self._baseline:
            baseline = Baseline(self._today, self._days)
            self._baseline = baseline, DiscProfiles(baseline)
        time = int(index.arrivals["time"][-1])
        return DiscCounter(
            index, *self._baseline, to_local_seconds(time, self.area.zone_info) - time
        )

    def _load_history(self, db: Connection, end: int) -> None:
        """Read the posts since the last stored day: after an upgrade, all that are retained."""
        self._is_loaded = True
        if not end:
            return
        if not self._days:
            day = to_local_seconds(end, self.area.zone_info) // DAY
            stored = site_counts.get_days(db, self.area.name, day - 1)
            self._days = {d: np.frombuffer(data, DAY_COUNTS_DTYPE) for d, data in stored.items()}
        last_stored_start = max(self._days, default=0) * DAY  # at most 14 hours from local midnight
        start = max(min(last_stored_start, end - RETAINED_SECONDS), end - HISTORY_DAYS * DAY)
        self.posts = self._read_posts(db, start - REPEAT_SECONDS, end)
        self.arrivals = select_arrivals(self.posts, start)

    def _close_days(self, db: Connection, today: int) -> None:
        last_day = max(self._days, default=0)
        # A local day starts within a day of its UTC day, so earlier arrivals are stored already.
        days = count_days(_drop_before(self.arrivals, last_day * DAY), self.area).items()
        self._store_days(db, {day: counts for day, counts in days if last_day < day < today}, today)

    def _store_days(self, db: Connection, days: dict[int, np.ndarray], today: int) -> None:
        """Add or replace `days`, evict the oldest, and invalidate the baseline."""
        known = self._days | days
        kept = [day for day in sorted(known)[-HISTORY_DAYS:] if day >= today - MAX_HISTORY_AGE_DAYS]
        if not self.is_read_only:
            for day in self._days.keys() - kept:
                site_counts.delete_day(db, self.area.name, day)
            for day in days.keys() & kept:
                site_counts.upsert_day(db, self.area.name, day, days[day].tobytes())
        self._days = {day: known[day] for day in kept}
        self._today, self._baseline = today, None

    def _read_posts(self, db: Connection, start: int, end: int, as_of: int = 0) -> np.ndarray:
        """Late posts are left out, as from the binner's windows, unless admitted by `as_of`."""
        parameters = {
            "area": self.area.name,
            "start": start,
            "end": end,
            "first_hour": start // HOUR,
            "last_hour": (end - 1) // HOUR,
            "max_lateness": self.area.tick_seconds,
            "as_of": as_of,
        }
        # The driver's tuples: wrapping each in a `Row` would take as long as the query.
        with db.execute(ARRIVALS, parameters) as result:
            return sort_posts(np.array(result.cursor.fetchall(), POST_DTYPE))


def _drop_before(rows: np.ndarray, time: int) -> np.ndarray:
    return rows[bisect_left(rows["time"], time) :]  # `np.searchsorted` would copy the column


def _concatenate_rows(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Copy as bytes: NumPy copies a structured array one field at a time."""
    return np.concatenate([first.view(np.uint8), second.view(np.uint8)]).view(first.dtype)


def sort_posts(unsorted: np.ndarray) -> np.ndarray:
    """Sort by time and location, which do not depend on the pseudonym key."""
    return unsorted[np.lexsort((unsorted["lon"], unsorted["lat"], unsorted["time"]))]


def get_utc_offsets(times: Ints, area: Area) -> Ints:
    """Return the UTC offset at each of the sorted `times`."""

    def get_offset(time: int) -> int:
        return to_local_seconds(time, area.zone_info) - time

    if not len(times):
        return times
    first, last = int(times[0]), int(times[-1])
    if last - first < MIN_OFFSET_SECONDS and (offset := get_offset(first)) == get_offset(last):
        return np.full(len(times), offset)
    return np.concatenate([get_utc_offsets(half, area) for half in np.array_split(times, 2)])


def count_days(arrivals: np.ndarray, area: Area) -> dict[int, np.ndarray]:
    """Return the counts of each local day that has an arrival, in day order."""
    days, seconds = np.divmod(arrivals["time"] + get_utc_offsets(arrivals["time"], area), DAY)
    return {
        day: count_by_site_and_hour(arrivals["site"][days == day], seconds[days == day] // HOUR)
        for day in np.unique(days).tolist()
    }
