"""Runs one service as a separate process."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from functools import partial

from sqlalchemy import Engine

from hubbub.config.deployment import Config
from hubbub.errors import InputError
from hubbub.services.app.runtime.kafka import progress, purge
from hubbub.services.app.runtime.kafka.backlog import read_backlog
from hubbub.services.app.runtime.kafka.reader import open_reader
from hubbub.services.app.runtime.kafka.sender import RecordSender, open_sender
from hubbub.services.app.runtime.kafka.worker import StageWorker
from hubbub.services.app.runtime.maintenance import create_maintenance_components
from hubbub.services.app.runtime.pipeline import PIPELINE, StageSpec
from hubbub.services.app.runtime.process import (
    COLLECTOR_LISTENERS,
    Component,
    create_query_component,
    run_components,
)
from hubbub.services.app.runtime.stores import check_pseudonym_key, open_store, resolve_area_layouts


async def run_service(
    config: Config, service: str, pipeline: Sequence[StageSpec] = PIPELINE
) -> None:
    if not config.store_url.startswith("postgresql"):
        raise InputError(
            "separate services share a PostgreSQL store: set HUBBUB_STORE to "
            "postgresql://USER:PASSWORD@HOST/NAME, or run them all with `hubbub up`"
        )
    async with AsyncExitStack() as stack:
        engine = stack.enter_context(open_store(config, allow_migration=False))
        config = resolve_area_layouts(engine, config)
        await progress.check_topics(config.kafka, engine)
        sender = await stack.enter_async_context(open_sender(config.kafka))
        components = _create_server_components(config, service, engine, sender)
        components += create_maintenance_components(config, engine, [service])
        workers = []
        for spec in (spec for spec in pipeline if spec.service == service):
            reader = await stack.enter_async_context(open_reader(config.kafka, spec.input_topic))
            workers.append(StageWorker(config, spec, engine, sender, reader))
        if workers:
            components += _create_consumer_components(config, service, workers)
            topics = [worker.spec.input_topic for worker in workers]
            components.append(
                Component(partial(purge.run_purge_loop, config.kafka, engine, topics))
            )
        await run_components(config, [*components, Component(sender.raise_on_failure)])


def _create_server_components(
    config: Config, service: str, engine: Engine, sender: RecordSender
) -> list[Component]:
    if service == "query":
        return [create_query_component(config, engine)]
    if service != "collector":
        return []
    if not config.pseudonym_key:
        raise InputError("set HUBBUB_PSEUDONYM_KEY to a secret, as from `openssl rand -hex 32`")
    check_pseudonym_key(engine, config.pseudonym_key)
    from hubbub.services.collector.replica import CollectorReplica

    replica = CollectorReplica(
        config, engine, sender.publish_posts, partial(read_backlog, config, engine)
    )
    return [Component(replica.run_until_cancelled, COLLECTOR_LISTENERS, lambda: replica.has_role)]


def _create_consumer_components(
    config: Config, service: str, workers: Sequence[StageWorker]
) -> list[Component]:
    from hubbub.services.app.runtime.kafka.agents import FaustAgents  # the collector needs no Faust

    agents = FaustAgents(config.kafka, service, workers)

    def is_ready() -> bool:
        """The query service reads from the store, so it stays ready while the broker is down."""
        return agents.has_joined and (service == "query" or all(w.is_healthy for w in workers))

    return [
        *(Component(worker.run_until_cancelled) for worker in workers),
        Component(agents.run_app, is_ready=is_ready),
    ]
