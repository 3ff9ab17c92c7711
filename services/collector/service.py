"""The collector service: runs the push endpoints, and every source of every area."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from functools import partial
from typing import Any

from sqlalchemy import Engine

from hubbub.config.area import Area
from hubbub.config.deployment import Config
from hubbub.config.sources import FileSource, PushSource, SourceSettings, XSource
from hubbub.errors import InputError
from hubbub.services.collector.files.player import FilePlayer
from hubbub.services.collector.ingestor import AreaIngestor
from hubbub.services.collector.publisher import Publish, Publisher, ReadBacklog
from hubbub.services.collector.push import PushHandler, serve_grpc_push, serve_http_push
from hubbub.services.collector.source_runner import run_source
from hubbub.services.collector.sources import create_connectors
from hubbub.services.collector.steady_clock import CLOCK
from hubbub.serving.admission import AdmissionController
from hubbub.serving.audit import AuditLog

Job = Callable[[], Coroutine[Any, Any, None]]


class Collector:
    def __init__(
        self,
        config: Config,
        engine: Engine,
        publish: Publish,
        now: Callable[[], float] = CLOCK.get_time,
        admission: AdmissionController | None = None,
        read_backlog: ReadBacklog | None = None,
    ) -> None:
        """`read_backlog` is needed if `publish` returns before the binner has applied a record."""
        if config.pseudonym_key is None:
            raise InputError("pseudonym_key: required by the collector, but not set")
        key = config.pseudonym_key.get_secret_value().encode()
        publisher = Publisher(publish, engine, key, config.post_links, now)
        self.config, self._audit = config, AuditLog(engine, config.access)
        self._read_backlog = read_backlog
        self._admission = admission or AdmissionController()
        self.ingestors = {
            name: AreaIngestor(area, get_area_sources(area, config), publisher)
            for name, area in config.areas.items()
        }
        _check_unique_x_tokens(config)
        self._jobs: list[Job] = [
            partial(_run_heartbeat, ingestor) for ingestor in self.ingestors.values()
        ]
        self._jobs += [job for name in config.sources for job in self._create_source_jobs(name)]

    async def run_sources(self) -> None:
        """Run until cancelled, or until a file is unreadable or a record cannot be published."""
        if self._read_backlog:
            async for record in self._read_backlog():
                await self.ingestors[record.area].load_record(record)
        for ingestor in self.ingestors.values():
            await ingestor.sources.register_sources()
        push_handler = PushHandler(self.ingestors, self._audit, self._admission)
        async with (
            serve_grpc_push(self.config, push_handler),
            serve_http_push(self.config, push_handler),
        ):
            try:
                async with asyncio.TaskGroup() as tasks:
                    for job in self._jobs:
                        tasks.create_task(job())
            except ExceptionGroup as failures:
                raise failures.exceptions[0] from None

    def _create_source_jobs(self, name: str) -> Iterator[Job]:
        """Yield the jobs of source `name`: one per connector instance, or per area for files."""
        settings = self.config.sources[name]
        ingestors = [
            ingestor for ingestor in self.ingestors.values() if name in ingestor.sources.settings
        ]
        if isinstance(settings, FileSource):
            yield from (FilePlayer(ingestor, name, settings).replay_files for ingestor in ingestors)
        elif not isinstance(settings, PushSource):
            areas = [ingestor.area for ingestor in ingestors]
            for group, source in create_connectors(name, settings, areas, self.config):
                yield partial(
                    run_source, [self.ingestors[area.name] for area in group], name, source
                )


async def _run_heartbeat(ingestor: AreaIngestor) -> None:
    """Wake at each whole second of the wall clock, which is the resolution of a watermark."""
    while True:
        await asyncio.sleep(1 - ingestor.publisher.now() % 1)
        await ingestor.sources.publish_heartbeat()


def get_area_sources(area: Area, config: Config) -> dict[str, SourceSettings]:
    for name, source in config.sources.items():
        if set(source.area) - set(config.areas) or not (source.area or len(config.areas) == 1):
            raise InputError(
                f"sources.{name}.area: expected one or more of {', '.join(config.areas)}"
            )
        is_shared = area.name in source.area and len(source.area) > 1
        if is_shared and not (area.bbox or isinstance(source, PushSource)):
            raise InputError(f"sources.{name} feeds several areas, so {area.name} needs a bbox")
    return {name: s for name, s in config.sources.items() if area.name in s.area or not s.area}


def _check_unique_x_tokens(config: Config) -> None:
    tokens = [source.token for source in config.sources.values() if isinstance(source, XSource)]
    if len(set(tokens)) < len(tokens):
        raise InputError("X allows one connection per token; use one source with a list of areas")
