"""Read-only diagnostic checks of the settings, the store and Kafka, for `hubbub doctor`."""

from collections.abc import Generator, Iterator
from pathlib import Path
from typing import get_args

from pydantic import SecretStr
from sqlalchemy import Engine, create_engine
from sqlalchemy.exc import DBAPIError

from hubbub.config.deployment import Config
from hubbub.config.network import Listener
from hubbub.errors import InputError
from hubbub.services.app.admin.checks import CheckResult, CheckWarning, run_check
from hubbub.services.app.admin.kafka_checks import run_kafka_checks
from hubbub.services.app.runtime.pipeline import PIPELINE
from hubbub.services.app.runtime.process import create_collector_component
from hubbub.services.app.runtime.stores import (
    KEY_FINGERPRINT_NAME,
    apply_stored_shard_counts,
    check_layouts,
    check_pseudonym_key,
    open_store,
    resolve_pseudonym_key,
)
from hubbub.serving.access import get_bind_address
from hubbub.serving.tls import create_ssl_context
from hubbub.store import store_metadata
from hubbub.store.database import create_store_engine
from hubbub.store.schema import get_schema_versions
from hubbub.store.scrubbing.postgresql import find_missing_log_settings
from hubbub.v1.posts_pb2 import Posts

# Keyed by a substring of the driver's message, because connection errors have no error code.
REMEDIES = {
    "password": "check the user and the password, in HUBBUB_STORE or PGPASSWORD",
    "certificate": "check PGSSLROOTCERT, and that the certificate names this host",
    "SSL": "make PGSSLMODE agree with the server",
    "does not exist": "create the database, and run `hubbub setup`",
    "permission denied": "use the role that owns the tables",
    "too many clients": "raise PostgreSQL's max_connections",
    "not a database": "restore it from a backup, or set HUBBUB_STORE to another store",
    "": "start the database, or correct HUBBUB_STORE",
}


def run_checks(config: Config) -> Iterator[CheckResult]:
    """Yield the result of each check. Skip a check if one of its prerequisites failed."""
    yield from _run_settings_checks(config)
    store_is_usable = yield from _run_store_checks(config)
    if config.store_url.startswith("postgresql"):
        yield from run_kafka_checks(config, store_is_usable)


def _run_settings_checks(config: Config) -> Iterator[CheckResult]:
    yield from run_check("areas", _check_areas, config)
    yield from run_check("sources", _check_sources, config)
    yield from run_check("listeners", _check_listeners, config)


def _check_areas(config: Config) -> str:
    """Construct each area's stages, which loads its polygon and model files."""
    for area in config.areas.values():
        try:
            for spec in PIPELINE:
                spec.create_stage(area, 0)
        except InputError as error:
            raise InputError(f"areas.{area.name}: {error}") from None
    return ", ".join(config.areas)


def _check_sources(config: Config) -> str:
    """Construct the collector without running it: no feed is contacted, so a dummy key suffices."""

    async def discard_posts(_: Posts) -> None: ...

    keyed_config = config.model_copy(update={"pseudonym_key": SecretStr("unused")})
    create_collector_component(keyed_config, create_engine("sqlite://"), discard_posts)
    return ", ".join(config.sources) or "pushed posts only"


def _check_listeners(config: Config) -> str:
    for listener in get_args(Listener):
        get_bind_address(config, listener)
    if config.tls:
        create_ssl_context(config.tls)
    tokens = "tokens required" if config.access.has_tokens else "no tokens"
    return f"{tokens}, {'TLS' if config.tls else 'no TLS'}"


def _run_store_checks(config: Config) -> Generator[CheckResult, None, bool]:
    """Yield the store's check results. Return whether it has this release's schema."""
    if _is_missing_sqlite_file(config.store_url):
        yield CheckResult("note", "database", f"`hubbub up` will create {config.store_url}")
        return False
    if not (yield from run_check("database", _check_database, config)):
        return False
    if not (yield from run_check("schema", _check_schema, config)):
        return False
    with open_store(config, allow_migration=False) as engine:
        yield from run_check("layouts", _check_stored_layouts, config, engine)
        yield from run_check("key", _check_stored_key, config, engine)
        if engine.dialect.name == "postgresql":
            yield from run_check("scrubbing", _check_log_settings, engine)
    return True


def _is_missing_sqlite_file(url: str) -> bool:
    return url.startswith("sqlite") and not Path(url.removeprefix("sqlite:///")).exists()


def _check_database(config: Config) -> str:
    try:
        engine = create_store_engine(config.store_url)
        get_schema_versions(engine)
    except ValueError:
        raise InputError("store: the URL has a port that is not a number") from None
    except DBAPIError as error:
        cause = str(error.orig).partition("\n")[0]
        remedy = next(remedy for substring, remedy in REMEDIES.items() if substring in cause)
        raise InputError(f"{engine.url.set(query={})}: {cause}; {remedy}") from None
    engine.dispose()
    version = ".".join(map(str, engine.dialect.server_version_info or ()))
    return f"{engine.url.set(query={})}, version {version}"


def _check_schema(config: Config) -> str:
    with open_store(config, allow_migration=False) as engine:
        return f"{get_schema_versions(engine)[0]}, as this release requires"


def _check_stored_layouts(config: Config, engine: Engine) -> str:
    with engine.connect() as db:  # rolled back, so the check writes nothing
        check_layouts(db, apply_stored_shard_counts(db, config).areas.values())
    return "each area's settings match its stored state"


def _check_stored_key(config: Config, engine: Engine) -> str:
    with engine.connect() as db:
        if not store_metadata.get_value(db, KEY_FINGERPRINT_NAME):
            raise CheckWarning("the store has no pseudonym key yet; the first collector sets it")
    if engine.dialect.name == "sqlite":
        resolve_pseudonym_key(config, engine)
    elif config.pseudonym_key:
        check_pseudonym_key(engine, config.pseudonym_key)
    else:
        raise CheckWarning("HUBBUB_PSEUDONYM_KEY is not set here; the collector requires it")
    return "the pseudonym key matches the store's fingerprint"


def _check_log_settings(engine: Engine) -> str:
    with engine.connect() as db:
        if statements := find_missing_log_settings(db):
            raise InputError(
                "the write-ahead log keeps deleted posts; in this database, a superuser must run: "
                + "; ".join(statements)
            )
    return "deleted posts leave the write-ahead log"
