"""The binner stage: consumes posts and produces counts for each shard."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl
from sqlalchemy import Connection

from hubbub.arrays import FLOAT32, Floats, pack_array
from hubbub.config.area import Area
from hubbub.posts import PostKey, encode_deleted_keys
from hubbub.services.binner import centroids, metrics, partitioning
from hubbub.services.binner.counter import HourCounts, UserCounter, count_hourly_users
from hubbub.services.binner.idle import IdleDetector
from hubbub.services.binner.observations import Observations
from hubbub.services.binner.post_writer import PostWriter
from hubbub.services.binner.stream_profile import MAX_TIME, StreamProfile
from hubbub.stage import compact_state
from hubbub.store import posts, retention
from hubbub.times import DAY, HOUR, MINUTE, floor_to_hour, to_local_seconds
from hubbub.v1.counts_pb2 import Counts
from hubbub.v1.posts_pb2 import Posts
from hubbub.v1.states_pb2 import BinnerState
from hubbub.watermark import COVERAGE_RETENTION_SECONDS, WatermarkTracker

MIN_IDLE_BLOCK_HOURS, MAX_IDLE_BLOCK_HOURS = 4, 14 * 24
MAX_HISTORY_HOURS_PER_MESSAGE = 12


class Binner:
    """Bins posts into ticks. The checkpoint omits posts: they commit to the store with it."""

    def __init__(self, area: Area) -> None:
        self.area = area
        self.state = BinnerState()
        self.watermarks = WatermarkTracker()
        self.post_writer = PostWriter(area)
        self.profile = StreamProfile(area, self.post_writer.cells, self.state)
        self.counter = UserCounter(area, self.profile.subcell_counter)
        self.idle_detector = IdleDetector(area)
        self.window_seconds = max(area.counted_windows) * MINUTE
        self.hour_window_index = area.counted_windows.index(60)
        self.recent = Observations.concatenate_all([])  # on time, from `_get_reload_start()` on
        self.arrivals: list[Observations] = []  # on time, and not yet merged into `recent`

    @property
    def event_time(self) -> int:
        return self.state.time

    def save_state(self) -> bytes:
        self.state = self.profile.state = compact_state(self.state)
        self.state.clock = self.watermarks.save_state()
        return self.state.SerializeToString(deterministic=True)

    def restore_state(self, state: bytes, db: Connection) -> None:
        self.state = self.profile.state = BinnerState.FromString(state)
        self.state.profile_time = self.state.profile_time or self.event_time
        self.watermarks = WatermarkTracker(self.state.clock)
        if self.profile.subcell_counter:
            self.profile.subcell_counter.restore_state(db)
        self._reload_recent_posts(db)

    def process_message(self, message: Posts, db: Connection) -> Iterator[Counts]:
        removed_keys, removed_times = self.post_writer.remove_posts(message, db)
        if removed_keys:
            yield self._apply_removal(removed_keys, removed_times, db)
        if message.columns.id:
            self._add_posts(message, db)
        for start, end in self.watermarks.apply_watermarks(message):
            self._invalidate_interval(start, end)

        start, watermark = self.event_time, self.watermarks.event_time
        close_time = watermark - watermark % self.area.tick_seconds
        if start < close_time:
            self._merge_arrivals()
        elif any(mark.backfill or mark.ended for mark in message.marks):
            yield from self._recompute_stale_hours(db)  # no tick may close for a long time
        while self.event_time < close_time:
            yield from self._recompute_stale_hours(db)
            yield from self._close_next_ticks(close_time, db)
        if self.event_time // HOUR > start // HOUR:
            retention.expire_posts_by_event_time(db, self.area)

    def _add_posts(self, message: Posts, db: Connection) -> None:
        on_time, late = self.post_writer.write_posts(
            message, self.event_time, self.profile.centroids, db
        )
        self.arrivals.append(on_time)
        if len(late):
            self._invalidate_hours(np.unique(late.time // MINUTE * MINUTE).tolist())
            if self.profile.add_late_posts(late, db):
                self._invalidate_centroid_hours()

    def _apply_removal(self, keys: list[PostKey], times: list[int], db: Connection) -> Counts:
        self._invalidate_hours(
            time for time in times if time < self._get_hour_start(self.event_time)
        )
        if any(time >= self._get_reload_start() for time in times):
            self._reload_recent_posts(db)
        return Counts(
            area=self.area.name,
            start_time=self.event_time,
            end_time=self.event_time,
            **encode_deleted_keys(keys),
        )

    def _merge_arrivals(self) -> None:
        closed = self.recent.slice_interval(self._get_reload_start(), self.event_time)
        pending = [self.recent.slice_interval(self.event_time, MAX_TIME), *self.arrivals]
        self.recent = Observations.concatenate_all(
            [closed, Observations.concatenate_all(pending).sort_distinct()]
        )
        self.arrivals = []

    def _close_next_ticks(self, close_time: int, db: Connection) -> Iterator[Counts]:
        """Close ticks up to `close_time` that lie in one block of the profile."""
        if not self.event_time and self._skip_gap(close_time):
            self.state.profile_time = self.event_time
            return
        block_end = self.profile.find_block_end(self.recent.time)
        yield from self._close_run(min(close_time, block_end), db)
        if self.event_time == block_end:
            block = self.recent.slice_interval(self.state.profile_time, block_end)
            if self.profile.add_block(block, block_end, self.watermarks, db):
                self._invalidate_centroid_hours()

    def _close_run(self, end: int, db: Connection) -> Iterator[Counts]:
        """Close the next ticks before `end` that are all idle or all active."""
        start = self.event_time
        if start >= self.state.active_end_time:
            observations = self._get_observations(start - self.idle_detector.window_seconds, end)
            active_start, active_end = self.idle_detector.find_active_interval(
                observations, start, end
            )
            if active_start == start:
                self.state.active_end_time = active_end
            else:
                end = active_start
        if start < self.state.active_end_time:
            yield from self._count_ticks(min(end, self.state.active_end_time), False, db)
        elif not self._skip_gap(end):
            yield from self._close_idle_ticks(end, db)

    def _skip_gap(self, end: int) -> bool:
        """Skip over a day with neither coverage nor posts, up to `end`. Return True if it did."""
        start = self.event_time
        next_post_times = self.recent.slice_interval(start, end).time[:1].tolist()
        resume_time = min(end, self.watermarks.find_next_covered_time(start), *next_post_times)
        can_skip = resume_time - start > DAY and start in (0, self._get_hour_start(start))
        if can_skip:
            self.state.time = self._get_hour_start(resume_time)
        return can_skip

    def _close_idle_ticks(self, end: int, db: Connection) -> Iterator[Counts]:
        start, hour_start = self.event_time, self._get_hour_start(self.event_time)
        hour_count = self._count_block_hours(end) if start == hour_start else 0
        if hour_count < MIN_IDLE_BLOCK_HOURS:
            yield from self._count_ticks(min(end, hour_start + HOUR), True, db)
            return
        end = start + hour_count * HOUR
        self._unassign_centroid_posts(start, end, db)
        coverage = self._compute_coverage(start, end).reshape(hour_count, -1).mean(axis=1)
        messages = self._create_messages(start, end, coverage=coverage.tolist(), idle=True)
        hourly_users = count_hourly_users(self._get_observations(start, end), start)
        partitioning.add_block_hours(messages, *hourly_users)
        self.state.time = end
        yield from messages

    def _count_block_hours(self, end: int) -> int:
        """Return the whole hours up to `end` that continue the local clock with no change."""
        start, zone = self.event_time, self.area.zone_info
        utc_offset = to_local_seconds(start - 1, zone) - (start - 1)
        hour_ends = range(start + HOUR - 1, min(end, start + MAX_IDLE_BLOCK_HOURS * HOUR), HOUR)
        return bisect_left(
            hour_ends, True, key=lambda t: to_local_seconds(t, zone) - t != utc_offset
        )

    def _count_ticks(self, end: int, is_idle: bool, db: Connection) -> Iterator[Counts]:
        """Count the ticks up to `end` at once, and yield their messages an hour at a time."""
        start, tick_seconds = self.event_time, self.area.tick_seconds
        self._unassign_centroid_posts(start, end, db)
        window_start = start - self.window_seconds
        observations = self._get_observations(window_start, end)
        interval = self.counter.count_users(observations, start, end)
        coverage = self._compute_coverage(window_start, end)
        exposure = self.profile.compute_exposure(
            np.arange(window_start, end + 1, tick_seconds), coverage, observations.time
        )
        metrics.COVERAGE.labels(self.area.name).set(coverage[-1])
        window_ticks = self.window_seconds // tick_seconds
        while (run_start := self.event_time) < end:
            hour_start = self._get_hour_start(run_start)
            self.state.time = run_end = min(end, max(hour_start + HOUR, run_start + tick_seconds))
            first, last = (run_start - start) // tick_seconds, (run_end - start) // tick_seconds
            run_exposure = exposure[first : window_ticks + last]
            messages = self._create_messages(
                run_start,
                run_end,
                coverage=coverage[window_ticks + first : window_ticks + last].tolist(),
                exposure=b"" if np.all(run_exposure == 1) else pack_array(run_exposure, FLOAT32),
                idle=is_idle,
            )
            partitioning.add_windows(messages, interval.cells, interval.users[first:last])
            partitioning.add_subcells(messages, interval.subcells, first, last)
            if run_end == hour_start + HOUR:
                if hour_start in self.state.stale_hours:
                    self.state.stale_hours.remove(hour_start)
                    hour = self._recompute_hour(hour_start, db)
                else:
                    users = interval.users[last - 1, :, self.hour_window_index]
                    hour_coverage = coverage[: window_ticks + last][-HOUR // tick_seconds :].mean()
                    hour = HourCounts(
                        hour_start, hour_coverage, interval.cells[users > 0], users[users > 0]
                    )
                partitioning.add_hours(messages, [hour])
            yield from messages

    def _create_messages(self, start: int, end: int, **fields: Any) -> list[Counts]:
        template = Counts(
            area=self.area.name,
            start_time=start,
            end_time=end,
            backfill=self.watermarks.is_backfill,
            time_resolution_seconds=self.profile.time_resolution_seconds,
            coordinate_resolution_degrees=self.state.coordinate_resolution_degrees,
            **fields,
        )
        return partitioning.create_messages(template, self.area.shards)

    def _unassign_centroid_posts(self, start: int, end: int, db: Connection) -> None:
        for point in self.profile.centroids:
            posts.unassign_cell(db, self.area.name, point.real, point.imag, start, end)

    def _invalidate_centroid_hours(self) -> None:
        """Invalidate the hours that counted a new centroid.

        Posts of closed ticks keep their stored cells: the classifier may be reading them.
        """
        lookback_start = self.event_time - (centroids.LOOKBACK_DAYS + 1) * DAY
        self._invalidate_interval(
            self.watermarks.find_next_covered_time(lookback_start), self.event_time
        )

    def _invalidate_hours(self, times: Iterable[int]) -> None:
        """Mark the hours that contain `times` for recomputation."""
        hours = {
            self._get_hour_start(time)
            for time in times
            if self.event_time - COVERAGE_RETENTION_SECONDS < time < self.event_time
        }
        self.state.stale_hours[:] = sorted(hours.union(self.state.stale_hours))

    def _invalidate_interval(self, start: int, end: int) -> None:
        self._invalidate_hours(
            [*range(max(start, self.event_time - COVERAGE_RETENTION_SECONDS), end, HOUR), end - 1]
        )

    def _recompute_stale_hours(self, db: Connection) -> Iterator[Counts]:
        """Yield the history messages of the stale hours that have closed."""
        stale_hours = self.state.stale_hours
        hour_starts = [start for start in stale_hours if start + HOUR <= self.event_time]
        del stale_hours[: len(hour_starts)]
        for offset in range(0, len(hour_starts), MAX_HISTORY_HOURS_PER_MESSAGE):
            starts = hour_starts[offset : offset + MAX_HISTORY_HOURS_PER_MESSAGE]
            messages = self._create_messages(self.event_time, self.event_time)
            partitioning.add_hours(messages, [self._recompute_hour(start, db) for start in starts])
            yield from messages

    def _recompute_hour(self, start: int, db: Connection) -> HourCounts:
        rows = posts.get_observations(db, self.area.name, start, start + HOUR)
        observations = Observations.from_frame(rows).exclude_points(self.profile.centroids)
        _, cells, users = count_hourly_users(observations, start)
        coverage = float(self._compute_coverage(start, start + HOUR).mean())
        may_have_expired = start < self.event_time - self.area.post_days * DAY + HOUR
        return HourCounts(start, coverage, cells, users, may_have_expired)

    def _reload_recent_posts(self, db: Connection) -> None:
        """Rebuild `recent` from the stored on-time posts."""
        rows = posts.get_observations(db, self.area.name, self._get_reload_start(), MAX_TIME)
        rows = rows.filter(pl.col("tick") - pl.col("time") <= self.area.tick_seconds)
        self.recent, self.arrivals = Observations.from_frame(rows).sort_distinct(), []

    def _get_observations(self, start: int, end: int) -> Observations:
        return self.recent.slice_interval(start, end).exclude_points(self.profile.centroids)

    def _get_reload_start(self) -> int:
        return min(self.event_time - self.idle_detector.window_seconds, self.state.profile_time)

    def _compute_coverage(self, start: int, end: int) -> Floats:
        """Return the coverage of each tick from `start` to `end`."""
        edges = np.arange(start, end + 1, self.area.tick_seconds)
        return self.watermarks.compute_coverage(edges, self.state.rates)

    def _get_hour_start(self, time: int) -> int:
        return floor_to_hour(time, self.area.zone_info)
