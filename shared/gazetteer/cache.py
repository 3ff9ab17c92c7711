"""Loads a gazetteer through a cache of plain arrays, keyed by the extract's content."""

import hashlib
import logging
import tempfile
import zipfile
from contextlib import suppress
from dataclasses import fields
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from hubbub.errors import InputError
from hubbub.gazetteer.index import Gazetteer

MAX_COMPRESSED_BYTES = 300 << 20
MAX_XML_BYTES = 2048 << 20

log = logging.getLogger(__name__)


def load_gazetteer(path: Path) -> Gazetteer:
    """Return the gazetteer of the extract at `path`. Raise `InputError` if it is invalid."""
    if not path.is_file():
        raise InputError(f"{path}: the gazetteer file does not exist")
    status = path.stat()
    max_bytes = MAX_XML_BYTES if path.suffix == ".osm" else MAX_COMPRESSED_BYTES
    if status.st_size > max_bytes:
        raise InputError(
            f"{path}: the extract has {status.st_size >> 20:,} MB, and the limit is"
            f" {max_bytes >> 20:,} MB; cut out one city with `osmium extract`"
        )
    return _load_version(path.absolute(), status.st_mtime_ns, status.st_size)


@lru_cache(16)
def _load_version(path: Path, modified_time: int, size: int) -> Gazetteer:
    """Load `path` once per process and file version."""
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    cache_path = platformdirs.user_cache_path("hubbub") / "gazetteers" / f"{digest[:32]}.npz"
    with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):  # absent or corrupt
        if gazetteer := _read_cache(cache_path):
            return gazetteer

    from hubbub.gazetteer.build import build_gazetteer  # its libraries are slow to import

    gazetteer = build_gazetteer(path)
    try:
        _write_cache(gazetteer, cache_path)
    except OSError as error:
        log.warning("cannot cache the gazetteer in %s: %s", cache_path.parent, error.strerror)
    return gazetteer


def _compute_builder_digest() -> str:
    """Hash this package's code and language tables, so that a change invalidates the cache."""
    directory = Path(__file__).parent
    paths = sorted([*directory.glob("*.py"), *directory.rglob("*.toml")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def _read_cache(cache_path: Path) -> Gazetteer | None:
    with cache_path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
        if arrays["builder_digest"] != _compute_builder_digest():
            return None
        values: dict[str, Any] = {
            field.name: arrays[field.name].tobytes().decode().split("\n")[:-1]
            if field.type == list[str]
            else arrays[field.name]
            for field in fields(Gazetteer)
        }
    return Gazetteer(**values)


def _write_cache(gazetteer: Gazetteer, cache_path: Path) -> None:
    arrays: dict[str, Any] = {"builder_digest": _compute_builder_digest()}
    for field in fields(Gazetteer):
        value = getattr(gazetteer, field.name)
        if field.type == list[str]:
            value = np.frombuffer("".join(f"{text}\n" for text in value).encode(), np.uint8)
        arrays[field.name] = value
    cache_path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache_path.parent) as directory:
        temporary_path = Path(directory) / cache_path.name
        np.savez(temporary_path, **arrays)
        temporary_path.replace(cache_path)
