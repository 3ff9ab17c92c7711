"""Replay a file source into its area at a configurable speed, resuming after a restart."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import ExitStack
from hashlib import blake2b

from hubbub.config.sources import FileSource, ParseOptions
from hubbub.posts import from_columns
from hubbub.services.collector.batch import Batch
from hubbub.services.collector.files.inputs import iter_data_files
from hubbub.services.collector.files.reader import PostFile, ReadOptions, read_posts
from hubbub.services.collector.files.replay import iter_file_records
from hubbub.services.collector.ingestor import AreaIngestor, track_in_flight
from hubbub.v1.posts_pb2 import Mark, Posts

log = logging.getLogger(__name__)

PACING_INTERVAL_SECONDS = 0.25  # wall-clock time between the records of a paced replay


class FilePlayer:
    def __init__(self, ingestor: AreaIngestor, name: str, settings: FileSource) -> None:
        self.ingestor, self.name, self.settings = ingestor, name, settings
        self.fingerprint = _compute_fingerprint(settings)
        self._origin = (0, 0.0, 0)  # (interval start, wall-clock time, event time)

    async def replay_files(self) -> None:
        """Replay the files, from the start if they changed; the store drops duplicates."""
        tracker = self.ingestor.sources.trackers[self.name]
        progress = tracker.progress
        resume_time = progress.watermark if progress.cursor == self.fingerprint else 0
        if resume_time and progress.ended:
            return
        with track_in_flight(tracker), ExitStack() as stack:
            post_file = await asyncio.to_thread(self._load_files, stack)
            remaining = self._iter_records(post_file, resume_time)
            while (record := await asyncio.to_thread(next, remaining, None)) is not None:
                watermark = record.marks.pop()
                if self.settings.speed:
                    await self._wait_until_due(record, watermark, self.settings.speed)
                await self._publish_record(
                    record, watermark, watermark.complete_time, watermark.ended
                )
        log.info("file replay finished", extra={"source": self.name})

    def _load_files(self, stack: ExitStack) -> PostFile:
        ingestor, settings = self.ingestor, self.settings
        options = ReadOptions(
            **settings.resolve_timezone(ingestor.area).model_dump(
                include=set(ParseOptions.model_fields)
            ),
            bbox=ingestor.area.bbox,
            gazetteer=ingestor.area.gazetteer,
            links=ingestor.publisher.keep_links,
            source=self.name,
            max_time=ingestor.publisher.now() + settings.skew,
            pseudonym_key=ingestor.publisher.pseudonym_key,
        )
        post_file = stack.enter_context(read_posts(settings.paths, options))
        ingestor.sources.record_row_counts(self.name, 0, post_file.summary.rejected.items())
        log.info(
            "file read", extra={"source": self.name, "summary": post_file.summary.format_summary()}
        )
        return post_file

    def _iter_records(self, post_file: PostFile, resume_time: int) -> Iterator[Posts]:
        speed = self.settings.speed
        all_records = iter_file_records(
            post_file,
            self.ingestor.area,
            span=max(1, int(speed * PACING_INTERVAL_SECONDS)) if speed else None,
        )
        return (record for record in all_records if record.marks[0].complete_time >= resume_time)

    async def _wait_until_due(self, record: Posts, watermark: Mark, speed: float) -> None:
        """Sleep until `record` is due, publishing watermarks meanwhile. Outages are skipped."""
        now = self.ingestor.publisher.now
        first_time = record.columns.time[0] if record.columns.time else watermark.complete_time
        if self._origin[0] != watermark.start_time:
            self._origin = (watermark.start_time, now(), first_time)
        _, wall_origin, event_origin = self._origin
        while (
            event_time := event_origin + (now() - wall_origin) * speed
        ) < watermark.complete_time:
            tick_seconds = self.ingestor.area.tick_seconds
            progress = self.ingestor.sources.trackers[self.name].progress
            if min(event_time, first_time) // tick_seconds > progress.watermark // tick_seconds:
                await self._publish_record(Posts(), watermark, int(min(event_time, first_time)))
            await asyncio.sleep(
                min(PACING_INTERVAL_SECONDS, (watermark.complete_time - event_time) / speed)
            )

    async def _publish_record(
        self, record: Posts, watermark: Mark, complete_time: int, ended: bool = False
    ) -> None:
        batch = Batch(
            deleted_ids=record.deleted_ids[:],
            cursor=self.fingerprint,
            complete_time=complete_time,
            start_time=watermark.start_time,
            ended=ended,
        )
        tracker, posts = self.ingestor.sources.trackers[self.name], from_columns(record.columns)
        await self.ingestor.ingest_posts(tracker, posts, batch, from_file=True)


def _compute_fingerprint(settings: FileSource) -> str:
    """Return a hash of the path, size and modification time of every input file."""
    stats = [
        (str(f), f.stat().st_size, f.stat().st_mtime_ns) for f in iter_data_files(settings.paths)
    ]
    return blake2b(repr(stats).encode(), digest_size=16).hexdigest()
