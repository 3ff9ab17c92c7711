"""Read-only diagnostic checks of the brokers, the topics and the consumer groups."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import wraps

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import GroupCoordinatorNotAvailableError, KafkaError

from hubbub.config.deployment import Config
from hubbub.errors import InputError
from hubbub.kafka.connection import open_kafka_client
from hubbub.services.app.admin.checks import CheckResult, CheckWarning, run_check
from hubbub.services.app.runtime.kafka import progress, provisioning, topics
from hubbub.services.app.runtime.pipeline import PIPELINE
from hubbub.services.app.runtime.stores import (
    open_store,
)
from hubbub.store import leases

KAFKA_TIMEOUT_SECONDS = 20


def run_kafka_checks(config: Config, store_is_usable: bool) -> Iterator[CheckResult]:
    if not (yield from run_check("brokers", _check_brokers, config)):
        return
    if (yield from run_check("topics", _check_topics, config)) and store_is_usable:
        yield from run_check("durability", _check_durability, config)
        yield from run_check("lag", _check_lag, config)
        yield from run_check("replicas", _check_replicas, config)


def _wrap_kafka_check(check: Callable[[Config], Awaitable[str]]) -> Callable[[Config], str]:
    """Make the async `check` blocking, and convert Kafka errors and timeouts to `InputError`."""

    @wraps(check)
    def run_with_timeout(config: Config) -> str:
        try:
            return asyncio.run(asyncio.wait_for(check(config), KAFKA_TIMEOUT_SECONDS))
        except (KafkaError, TimeoutError) as error:
            raise InputError(
                f"Kafka request failed ({type(error).__name__}); check kafka.tls, this user's "
                "ACLs, and that each broker's advertised.listeners is reachable from this host"
            ) from None

    return run_with_timeout


@_wrap_kafka_check
async def _check_brokers(config: Config) -> str:
    async with open_kafka_client(AIOKafkaAdminClient, config.kafka) as admin:
        brokers = (await admin.describe_cluster())["brokers"]
    if (replication_factor := config.kafka.replication or 1) > len(brokers):
        raise InputError(
            f"kafka.replication is {replication_factor}, but the broker count is {len(brokers)}; "
            "start more brokers or lower kafka.replication"
        )
    return ", ".join(sorted(f"{broker['host']}:{broker['port']}" for broker in brokers))


@_wrap_kafka_check
async def _check_topics(config: Config) -> str:
    kafka = config.kafka
    if missing := await topics.find_missing_topics(kafka):
        names = ", ".join(topics.get_full_name(kafka, topic) for topic in missing)
        raise InputError(f"missing topics: {names}; run `hubbub setup`")
    async with open_kafka_client(AIOKafkaAdminClient, kafka) as admin:
        descriptions = await admin.describe_topics(_get_topic_names(config))
    partitions = [partition for topic in descriptions for partition in topic["partitions"]]
    if unhealthy_count := sum(
        p["leader"] < 0 or len(p["isr"]) < len(p["replicas"]) for p in partitions
    ):
        raise InputError(
            f"{unhealthy_count} partitions lack a leader or replica; restart the brokers"
        )
    oversharded = [area.name for area in config.areas.values() if area.shards > kafka.partitions]
    if oversharded:
        raise CheckWarning(
            f"{oversharded[0]} has more shards than kafka.partitions ({kafka.partitions}), "
            "which limits its number of forecaster replicas"
        )
    return f"{kafka.prefix}.*, with {kafka.partitions} partitions"


def _get_topic_names(config: Config) -> list[str]:
    return [topics.get_full_name(config.kafka, topic) for topic in topics.TOPICS]


@_wrap_kafka_check
async def _check_durability(config: Config) -> str:
    async with open_kafka_client(AIOKafkaAdminClient, config.kafka) as admin:
        described = await provisioning.describe_topic_settings(admin, _get_topic_names(config))
        broker_count = len((await admin.describe_cluster())["brokers"])
    default_factor = min(broker_count, provisioning.DEFAULT_REPLICATION_FACTOR)
    expected_factor = config.kafka.replication or default_factor
    differences = []
    for topic in described:
        if topic.replication_factor < expected_factor:
            raise InputError(
                f"{topic.name} has {topic.replication_factor} replicas, not {expected_factor}; "
                "add replicas with kafka-reassign-partitions, or set kafka.replication"
            )
        for name, value in topic.find_changes(config.kafka).items():
            actual = topic.effective.get(name, "unset")
            differences.append(f"{topic.name} has {name} {actual}, not {value}; run `hubbub setup`")
            if name != "segment.ms" and name in topic.effective:
                raise InputError(differences[-1])
    if differences:
        raise CheckWarning(differences[0])
    weakest = min(described, key=lambda topic: topic.replication_factor)
    min_replicas = weakest.effective[provisioning.MIN_REPLICAS]
    return f"a write needs {min_replicas} of {weakest.replication_factor} replicas"


@_wrap_kafka_check
async def _check_lag(config: Config) -> str:
    with open_store(config, allow_migration=False) as engine:
        await progress.check_topics(config.kafka, engine)
        lags = await progress.get_consumer_lags(config.kafka, engine)
    if min(lags.values()) < 0:
        raise InputError(
            "stored offsets exceed the topics' end offsets, so the topics lost records or are "
            "another cluster's; choose a new kafka.prefix, and run `hubbub setup`"
        )
    summary = ", ".join(f"{lag:,} for {stage}" for stage, lag in lags.items() if lag)
    return f"pending records: {summary or 'none'}"


@_wrap_kafka_check
async def _check_replicas(config: Config) -> str:
    """Count the consumer group members of each service, and look up the collector's lease."""
    services = {f"{config.kafka.prefix}.{spec.service}": spec.service for spec in PIPELINE}
    member_counts = dict.fromkeys(services.values(), 0)
    async with open_kafka_client(AIOKafkaAdminClient, config.kafka) as admin:
        for group, service in services.items():
            with suppress(GroupCoordinatorNotAvailableError):  # raised until the first group exists
                (response,) = await admin.describe_consumer_groups([group])
                member_counts[service] = len(response.to_object()["groups"][0]["members"])
    with open_store(config, allow_migration=False) as engine, engine.connect() as db:
        member_counts["leading collector"] = int(bool(leases.get_lease(db, "collector")))
    if stopped_services := [service for service, count in member_counts.items() if not count]:
        raise CheckWarning(
            f"not running: {', '.join(stopped_services)}; start each with `hubbub serve`"
        )
    return ", ".join(f"{count} {service}" for service, count in member_counts.items())
