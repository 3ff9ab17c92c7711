"""Engine creation, and SQL helpers for both SQLite and PostgreSQL."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import (
    JSON,
    URL,
    Column,
    Connection,
    Engine,
    Executable,
    MetaData,
    Row,
    Select,
    Table,
    bindparam,
    cast,
    create_engine,
    event,
    func,
    make_url,
    select,
    true,
)
from sqlalchemy.exc import InterfaceError, OperationalError

Id = TypeVar("Id", str, int)

metadata = MetaData()

ID_BATCH_SIZE = 10_000  # SQLite binds 32,766 values at most
RETRYABLE_ERRORS = (OperationalError, InterfaceError, ConnectionError)
# Without these, libpq waits for hours on an unreachable server.
CONNECTION_TIMEOUTS: dict[str, Any] = {
    "connect_timeout": 10,
    "keepalives_idle": 30,
    "keepalives_interval": 5,
}


def create_store_engine(url: str) -> Engine:
    """Return an engine for `sqlite:///FILE` or `postgresql://USER:PASSWORD@HOST/NAME`."""
    if make_url(url).get_backend_name() != "sqlite":
        options = CONNECTION_TIMEOUTS | dict(make_url(url).query) | {"client_encoding": "utf8"}
        return create_engine(url, connect_args=options, pool_pre_ping=True, hide_parameters=True)
    engine = create_engine(url, connect_args={"timeout": 60}, hide_parameters=True)
    pragmas = _create_pragma_listener(
        "journal_mode=WAL", "journal_size_limit=67108864", "secure_delete=ON"
    )
    event.listen(engine, "connect", pragmas)
    return engine


def create_temporary_store(path: Path) -> Engine:
    """Create a non-durable SQLite store with all tables at `path`."""
    from hubbub.store.schema import load_all_tables

    engine = open_temporary_store(path)
    load_all_tables().create_all(engine, checkfirst=False)
    with engine.begin() as db:  # not worth its cost per insert, since few files delete authors
        db.exec_driver_sql("DROP INDEX posts_by_user")
    return engine


def open_temporary_store(path: Path) -> Engine:
    """Open a non-durable SQLite store: no fsync, and WAL so that reads and writes never block."""
    engine = create_engine(URL.create("sqlite", database=str(path)))
    pragmas = ("synchronous=OFF", "journal_mode=WAL", "wal_autocheckpoint=20000")
    event.listen(engine, "connect", _create_pragma_listener(*pragmas, "cache_size=-100000"))
    return engine


def _create_pragma_listener(*pragmas: str) -> Any:
    def apply_pragmas(connection: Any, _: Any) -> None:
        for pragma in pragmas:
            connection.execute(f"PRAGMA {pragma}")

    return apply_pragmas


def batch_ids(ids: Iterable[Id]) -> Iterator[list[Id]]:
    """Split `ids` into lists that each fit in one statement."""
    remaining = iter(ids)
    return iter(lambda: list(islice(remaining, ID_BATCH_SIZE)), [])


def select_by_values(
    db: Connection, query: Select, column: Column, values: Iterable[Id], **parameters: Any
) -> Sequence[Row]:
    """Return the rows of `query` whose indexed `column` is in `values`, which may be thousands.

    `query` must be a constant, since the statement is cached. The values are bound as one JSON
    array: binding each of them costs several times as much as the lookup.
    """
    if not (distinct_values := sorted(set(values))):
        return []
    statement = _build_lookup(db.dialect.name, query, column)
    return db.execute(statement, parameters | {"lookup_values": distinct_values}).all()


@cache
def _build_lookup(dialect: str, query: Select, column: Column) -> Select:
    array = bindparam("lookup_values", type_=JSON)
    if dialect == "sqlite":
        return query.where(column.in_(select(func.json_each(array).table_valued("value"))))
    elements = func.json_array_elements_text(array).table_valued("value")
    # OFFSET keeps one index probe per value. With stale statistics, a join scans the whole table.
    probe = query.where(column == cast(elements.c.value, column.type)).offset(0).lateral()
    return select(probe).select_from(elements.join(probe, true()))


def upsert_rows(db: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert `rows`. On a primary key conflict, update the columns that `rows` contain."""
    if rows:
        db.execute(_build_upsert(db.dialect.name, table, tuple(rows[0])), rows)


@cache
def _build_upsert(dialect: str, table: Table, names: tuple[str, ...]) -> Executable:
    statement = import_module(f"sqlalchemy.dialects.{dialect}").insert(table)
    keys = table.primary_key.columns.keys()
    changes = {name: statement.excluded[name] for name in names if name not in keys}
    return statement.on_conflict_do_update(index_elements=keys, set_=changes)


def insert_new_rows(db: Connection, table: Table, columns: Mapping[str, Iterable[Any]]) -> int:
    """Bulk-insert `columns`, skipping existing keys, and return the inserted row count.

    Calls the driver directly, which is several times faster than per-row binding in SQLAlchemy.
    """
    names = ", ".join(f'"{name}"' for name in columns)
    insert_clause, conflict_clause = f"INSERT INTO {table.name} ({names})", "ON CONFLICT DO NOTHING"
    if db.dialect.name == "sqlite":
        rows = list(zip(*columns.values(), strict=True))
        placeholders = ", ".join("?" * len(columns))
        statement = f"{insert_clause} VALUES ({placeholders}) {conflict_clause}"
        return db.exec_driver_sql(statement, rows).rowcount if rows else 0
    # Not at the top of the module: it imports the PostgreSQL driver.
    from hubbub.store.postgresql.binary_arrays import BinaryArray, BinaryArrayDumper, encode_array

    type_names = [table.c[name].type.compile(db.dialect) for name in columns]
    arrays = ", ".join(f"unnest(%b::{type_name}[])" for type_name in type_names)
    db.connection.adapters.register_dumper(BinaryArray, BinaryArrayDumper)
    values = tuple(map(encode_array, map(list, columns.values()), type_names))
    statement = f"{insert_clause} SELECT {arrays} {conflict_clause}"
    return db.exec_driver_sql(statement, [values]).rowcount
