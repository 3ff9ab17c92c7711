"""Opens a deployment's store, and checks the settings against the store metadata."""

import hashlib
import json
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import SecretStr
from sqlalchemy import Connection, Engine, make_url
from sqlalchemy.exc import DBAPIError

from hubbub.config.area import Area
from hubbub.config.deployment import Config
from hubbub.errors import InputError
from hubbub.store import checkpoints, store_metadata
from hubbub.store.database import create_store_engine
from hubbub.store.schema import get_schema_versions, is_known_version, migrate_schema

KEY_FINGERPRINT_NAME = "pseudonym key"
LAYOUT_FIELDS = {"timezone", "bbox", "grid", "cell_size", "method", "tick", "shards", "window"}


@contextmanager
def open_store(config: Config, allow_migration: bool) -> Iterator[Engine]:
    """Yield an engine for a store with the current schema. Database errors become `InputError`."""
    try:
        url = make_url(config.store_url)
    except ValueError:
        raise InputError("store: the URL has a port that is not a number") from None
    if url.get_backend_name() == "sqlite":
        Path(url.database or "").parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    engine = create_store_engine(config.store_url)
    try:
        _ensure_schema(engine, allow_migration)
        yield engine
    except DBAPIError as error:
        raise InputError(f"the store at {url.set(query={})} failed: {error.orig}") from None
    finally:
        engine.dispose()


def resolve_area_layouts(engine: Engine, config: Config) -> Config:
    """Return `config` with its stored shard counts, after `check_layouts`."""
    with engine.begin() as db:
        config = apply_stored_shard_counts(db, config)
        check_layouts(db, config.areas.values())
    return config


def apply_stored_shard_counts(db: Connection, config: Config) -> Config:
    """Return `config`, in which an area that does not set `shards` keeps that of its state."""
    areas = dict(config.areas)
    for name, area in config.areas.items():
        layout = store_metadata.get_value(db, _get_layout_name(area))
        if layout and "shards" not in area.model_fields_set:
            stored = json.loads(layout)
            if stored["method"] == area.method:
                areas[name] = area.model_copy(update={"shards": stored["shards"]})
    return config.model_copy(update={"areas": areas})


def _ensure_schema(engine: Engine, allow_migration: bool) -> None:
    stored_version, required_version = get_schema_versions(engine)
    if stored_version and not is_known_version(stored_version):
        raise InputError(
            f"the store has schema {stored_version}, from a later release; upgrade Hubbub"
        )
    if stored_version != required_version and not allow_migration:
        raise InputError("the store is not set up for this release; run `hubbub setup`")
    if stored_version != required_version:
        migrate_schema(engine)


def check_layouts(db: Connection, areas: Iterable[Area]) -> None:
    """Record each area's layout. Raise `InputError` if it changed and the area has checkpoints."""
    for area in areas:
        configured = _serialize_layout(area)
        stored = json.loads(
            store_metadata.get_or_create_value(db, _get_layout_name(area), json.dumps(configured))
            or "{}"
        )
        changes = [
            f"{name} was {json.dumps(stored.get(name))} and is now {json.dumps(value)}"
            for name, value in configured.items()
            if stored.get(name) != value
        ]
        if changes and checkpoints.has_checkpoints(db, area.name):
            raise InputError(
                f"area {area.name} has state created with other settings: "
                f"{', '.join(changes)}; restore them, or run `hubbub setup --rebuild {area.name}`"
            )
        if changes:
            save_layout(db, area)


def save_layout(db: Connection, area: Area) -> None:
    store_metadata.set_value(db, _get_layout_name(area), json.dumps(_serialize_layout(area)))


def _get_layout_name(area: Area) -> str:
    return f"layout of {area.name}"


def _serialize_layout(area: Area) -> dict[str, object]:
    polygons_hash = area.polygons and hashlib.sha256(area.polygons.read_bytes()).hexdigest()[:12]
    return area.model_dump(mode="json", include=LAYOUT_FIELDS) | {"polygons": polygons_hash}


def check_pseudonym_key(engine: Engine, key: SecretStr) -> None:
    """Raise `InputError` unless `key` matches the stored fingerprint. Store it if there is none.

    With another key, every author would count as a new user and every duplicate as a new post.
    """
    fingerprint = hashlib.scrypt(key.get_secret_value().encode(), salt=b"hubbub", n=2**14, r=8, p=1)
    with engine.begin() as db:
        stored = store_metadata.get_or_create_value(db, KEY_FINGERPRINT_NAME, fingerprint.hex())
        if stored != fingerprint.hex():
            raise InputError(
                "pseudonym_key does not match the key that this store was created with; "
                "restore that key, or use a new store"
            )


def resolve_pseudonym_key(config: Config, engine: Engine) -> Config:
    """Return `config` with a verified `pseudonym_key`.

    The default is the file `pseudonym.key` in `config.data`, which is generated for a new store.
    """
    key, path = config.pseudonym_key, config.data / "pseudonym.key"
    if key is None and not path.exists():
        with engine.connect() as db:
            if store_metadata.get_value(db, KEY_FINGERPRINT_NAME):
                raise InputError(f"{path} is missing; restore it, or set HUBBUB_PSEUDONYM_KEY")
        _write_new_key(path)
    key = key or SecretStr(path.read_text().strip())
    check_pseudonym_key(engine, key)
    return config.model_copy(update={"pseudonym_key": key})


def _write_new_key(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    temporary_path = path.with_suffix(".new")
    temporary_path.touch(mode=0o600)
    with temporary_path.open("w") as file:
        print(secrets.token_hex(32), file=file, flush=True)
        os.fsync(file.fileno())
    temporary_path.rename(path)
