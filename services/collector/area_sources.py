"""One area's sources: their trackers, their stored progress, and the watermarks in each record."""

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import replace

from hubbub.config.area import Area
from hubbub.config.sources import FileSource, PushSource, SourceSettings
from hubbub.errors import InputError
from hubbub.services.collector import metrics
from hubbub.services.collector.batch import Batch
from hubbub.services.collector.publisher import Publisher
from hubbub.services.collector.source_tracker import SourceProgress, SourceTracker
from hubbub.store import checkpoints, posts, sources
from hubbub.times import DAY, MINUTE
from hubbub.v1.posts_pb2 import Mark, Posts
from hubbub.watermark import WatermarkTracker

MAX_SOURCES_PER_AREA = 64
PUSH_SOURCE_TTL_SECONDS = 7 * DAY  # idle time until an unconfigured push source is evicted
PROGRESS_INTERVAL_SECONDS = 1  # between two writes of a source's progress
DEFAULT_PUSH_SETTINGS = PushSource(kind="push")


class AreaSources:
    def __init__(
        self, area: Area, settings: Mapping[str, SourceSettings], publisher: Publisher
    ) -> None:
        self.area, self.settings, self.publisher = area, settings, publisher
        self.trackers: dict[str, SourceTracker] = {}
        self.watermarks = WatermarkTracker()  # follows the published records, as the binner does
        self._last_heartbeat_key: object = None
        self._saved_progress: dict[str, SourceProgress] = {}
        self._save_lock = asyncio.Lock()

    async def register_sources(self) -> None:
        """Publish all sources' watermarks in one record, so that none can close ticks alone."""
        run_in_store, area = self.publisher.run_in_store, self.area.name
        stored = await run_in_store(sources.get_area_progress, area)
        self.watermarks.advance_to(await run_in_store(checkpoints.get_event_time, "binner", area))
        has_file = any(isinstance(source, FileSource) for source in self.settings.values())
        for name, source in self.settings.items():
            if name in stored or not (has_file and isinstance(source, PushSource)):
                self._add_tracker(name, SourceProgress.from_stored(stored.pop(name, {})))
        for name, stored_progress in stored.items():
            progress = self._add_tracker(name, SourceProgress.from_stored(stored_progress)).progress
            if not (progress.ended or progress.is_push_source):  # removed from the configuration
                progress.ended = True
                await self._save_progress(name, replace(progress))
        await self.publish_heartbeat()

    def get_settings(self, name: str) -> SourceSettings:
        return self.settings.get(name, DEFAULT_PUSH_SETTINGS)

    def get_push_tracker(self, name: str) -> SourceTracker:
        if not isinstance(self.get_settings(name), PushSource):
            raise InputError(f"source {name!r} is not a push source; choose another name")
        if name not in self.trackers:
            if len(self.trackers) >= MAX_SOURCES_PER_AREA:
                raise InputError(
                    f"cannot add {name!r}: an area has at most {MAX_SOURCES_PER_AREA} sources"
                )
            self._add_tracker(name, SourceProgress())
        self.trackers[name].progress.is_push_source = True
        return self.trackers[name]

    async def has_source(self, name: str) -> bool:
        """Return whether source `name` is tracked, or has stored posts."""
        run_in_store = self.publisher.run_in_store
        return name in self.trackers or await run_in_store(posts.has_posts, self.area.name, name)

    def get_closed_time(self, tracker: SourceTracker, batch: Batch) -> int:
        """Return the time before which a post of `batch` is late: the last closed tick's end.

        An area with no watermark starts at the current time if `batch` is live.
        """
        watermark = self.watermarks.event_time
        if not watermark and batch.complete_time is None and not tracker.is_backfill(batch):
            watermark = int(self.publisher.now() - tracker.settings.lateness)
        return watermark - watermark % self.area.tick_seconds

    async def publish_record(self, record: Posts) -> None:
        """Publish `record`, shielded from cancellation because later watermarks depend on it."""
        record.area, record.ingest_time = self.area.name, int(self.publisher.now())
        self.watermarks.apply_watermarks(record)
        await asyncio.shield(self.publisher.publish(record))

    async def publish_batch(
        self,
        tracker: SourceTracker,
        record: Posts,
        batch: Batch,
        first_time: int | None = None,
        last_time: int | None = None,
    ) -> None:
        """Publish `record` with the watermarks that `batch` implies, then persist the cursor."""
        now = self.publisher.now()
        tracker.record_batch(batch, now, first_time, last_time)
        progress = replace(tracker.progress, silent_time=tracker.get_silent_time())
        record.marks.extend(self._emit_watermarks(tracker, now))
        await self.publish_record(record)
        saved = self._saved_progress.get(tracker.name, SourceProgress())
        has_changed = (saved.start_time, saved.ended) != (progress.start_time, progress.ended)
        if has_changed or now - saved.last_batch_time > PROGRESS_INTERVAL_SECONDS:
            await self._save_progress(tracker.name, progress)

    async def publish_heartbeat(self) -> None:
        """Publish every source's watermarks when one crosses a tick boundary, and once a minute."""
        now, tick_seconds = self.publisher.now(), self.area.tick_seconds
        expired = [tracker for tracker in self.trackers.values() if self._is_expired(tracker, now)]
        for tracker in expired:
            tracker.progress.ended = True
        watermarks = [
            watermark for t in self.trackers.values() for watermark in self._emit_watermarks(t, now)
        ]
        self._update_idle_metrics(now)
        for tracker in expired:
            self._evict_source(tracker.name)
        heartbeat_key = (
            now // MINUTE,
            [(m.source, m.complete_time // tick_seconds, m.ended) for m in watermarks],
        )
        if watermarks and heartbeat_key != self._last_heartbeat_key:
            self._last_heartbeat_key = heartbeat_key
            await self.publish_record(Posts(marks=watermarks))
        for tracker in expired:
            await self.publisher.run_in_store(sources.delete_progress, self.area.name, tracker.name)

    def record_row_counts(
        self, source: str, accepted: int, rejected: Iterable[tuple[str, int]] = ()
    ) -> None:
        metrics.POSTS_COLLECTED.labels(self.area.name, source).inc(accepted)
        for reason, row_count in rejected:
            metrics.POSTS_REJECTED.labels(self.area.name, source, reason).inc(row_count)

    def _add_tracker(self, name: str, progress: SourceProgress) -> SourceTracker:
        tracker = SourceTracker(name, self.get_settings(name), progress, self.publisher.now())
        self.trackers[name] = tracker
        self.record_row_counts(name, 0)
        return tracker

    def _emit_watermarks(self, tracker: SourceTracker, now: float) -> list[Mark]:
        others = (other for other in self.trackers.values() if other is not tracker)
        return tracker.emit_watermarks(now, any(other.is_current(now) for other in others))

    def _is_expired(self, tracker: SourceTracker, now: float) -> bool:
        progress = tracker.progress
        is_stale = (
            not progress.is_push_source
            or now - (progress.last_batch_time or now) > PUSH_SOURCE_TTL_SECONDS
        )
        return is_stale and not tracker.in_flight_count and tracker.name not in self.settings

    def _update_idle_metrics(self, now: float) -> None:
        for name, tracker in self.trackers.items():
            metrics.SOURCE_IDLE.labels(self.area.name, name).set(tracker.is_idle(now))
            metrics.SOURCE_IDLE_SECONDS.labels(self.area.name, name).set(
                tracker.get_idle_seconds(now)
            )

    def _evict_source(self, name: str) -> None:
        del self.trackers[name]
        self._saved_progress.pop(name, None)
        for gauge in (metrics.SOURCE_IDLE, metrics.SOURCE_IDLE_SECONDS):
            gauge.remove(self.area.name, name)

    async def _save_progress(self, name: str, progress: SourceProgress) -> None:
        async with self._save_lock:
            await self.publisher.run_in_store(
                sources.upsert_progress, self.area.name, name, progress.to_stored()
            )
            self._saved_progress[name] = progress
