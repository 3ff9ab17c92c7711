"""The full-text index of a listing: FTS5 on SQLite, and a tsvector with GIN on PostgreSQL.

Both index the tokens of `hubbub.search` verbatim, so neither database's parser affects a result.
The vectors hold no positions, which PostgreSQL limits to 256 per token. Instead they hold a short
hash of each pair of adjacent tokens, and a phrase is checked against the few documents that remain.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Connection,
    Integer,
    Select,
    Table,
    Text,
    and_,
    any_,
    cast,
    column,
    delete,
    event,
    func,
    insert,
    literal,
    literal_column,
    or_,
    select,
    table,
    true,
)
from sqlalchemy.dialects.postgresql import ARRAY, TSQUERY
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from hubbub.search.query import And, Not, Phrase, Query
from hubbub.store.database import batch_ids, metadata
from hubbub.store.search_expressions import (
    PAIR_HASH_LENGTH,
    format_fts5,
    format_tsquery,
    has_long_phrase,
)

MAX_SORTED_MATCHES = 2000  # with more, a scan in list order fills a page sooner than a sort

# SQLAlchemy's metadata cannot express these objects, which differ by database.
_INDEX_DDL = {
    "sqlite": (
        """CREATE VIRTUAL TABLE {name}_fts USING fts5(
            tokens, content={name}, content_rowid=number, tokenize=ascii, columnsize=0)""",
        """CREATE TRIGGER {name}_insert AFTER INSERT ON {name} BEGIN
            INSERT INTO {name}_fts (rowid, tokens) VALUES (new.number, new.tokens); END""",
        """CREATE TRIGGER {name}_delete AFTER DELETE ON {name} BEGIN
            INSERT INTO {name}_fts ({name}_fts, rowid, tokens)
            VALUES ('delete', old.number, old.tokens); END""",
    ),
    "postgresql": (
        f"""CREATE OR REPLACE FUNCTION build_search_vector(tokens text) RETURNS tsvector
            LANGUAGE sql IMMUTABLE AS $$
            SELECT array_to_tsvector(words || ARRAY(
                SELECT DISTINCT '#' || left(
                    encode(sha256(convert_to(a || ' ' || b, 'UTF8')), 'hex'), {PAIR_HASH_LENGTH})
                FROM unnest(words, words[2:]) AS pairs (a, b) WHERE b IS NOT NULL))
            FROM array_remove(string_to_array(tokens, ' '), '') AS words $$""",
        """ALTER TABLE {name} ADD COLUMN vector tsvector
            GENERATED ALWAYS AS (build_search_vector(tokens)) STORED""",
        # Statistics would copy the words of posts to pg_statistic, which is not scrubbed.
        "ALTER TABLE {name} ALTER vector SET STATISTICS 0, ALTER tokens SET STATISTICS 0",
        # A row that fits in a page stays uncompressed, since a phrase search reads many.
        "ALTER TABLE {name} SET (toast_tuple_target = 8160)",
        # Every search reads the whole pending list.
        "CREATE INDEX {name}_fts ON {name} USING gin (vector) WITH (gin_pending_list_limit = 256)",
    ),
}


class Document(NamedTuple):
    tokens: str
    summary_length: int  # characters of `tokens` that precede the posts' segments
    post_ingest_time: int | None = None  # the earliest known one among its posts


class _ByDialect(FunctionElement[bool]):
    """Compiles to its first argument on SQLite, and to its second on PostgreSQL."""

    inherit_cache = True  # no Boolean type: SQLite would get "(...) = 1", and use no index


@compiles(_ByDialect)
def _compile_by_dialect(element: _ByDialect, compiler: Any, **options: Any) -> str:
    clause = list(element.clauses)[compiler.dialect.name == "postgresql"]
    return f"({compiler.process(clause, **options)})"


def create_index_objects(documents: Table, db: Connection, **_: Any) -> None:
    for statement in _INDEX_DDL[db.dialect.name]:
        db.exec_driver_sql(statement.format(name=documents.name))


def purge_deleted_tokens(db: Connection, table_name: str) -> None:
    """Merge the FTS5 segments of `table_name`, which keep deleted tokens until then.

    FTS5 does not rewrite a lone segment, so a temporary row first adds another one.
    """
    fts = f"{table_name}_fts"
    db.exec_driver_sql(
        f"INSERT INTO {fts} ({fts}, rowid, tokens) VALUES (NULL, 0, 'a'), ('delete', 0, 'a')"
    )
    db.exec_driver_sql(f"INSERT INTO {fts} ({fts}) VALUES ('optimize')")


def is_index_object(name: str) -> bool:
    """Return whether `create_index_objects` creates the table, index or column `name`."""
    return bool(re.fullmatch(r"vector|\w+_documents_fts\w*", name))


class SearchIndex:
    def __init__(self, entity_name: str, id_column: Column[str]) -> None:
        self.id_column = id_column
        self.documents = Table(
            f"{entity_name}_documents",
            metadata,
            Column("number", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
            Column("id", Text, nullable=False, unique=True, index=True),
            Column("summary_length", Integer, nullable=False),
            Column("post_ingest_time", BigInteger, index=True),
            Column("tokens", Text, nullable=False),
        )
        event.listen(self.documents, "after_create", create_index_objects)
        self._fts = table(f"{self.documents.name}_fts", column("rowid"), column("tokens"))

    def get_rows(self, db: Connection, ids: Iterable[str]) -> dict[str, Document]:
        query = select(*self.documents.c["id", *Document._fields])
        results = (db.execute(query.where(self.documents.c.id.in_(b))) for b in batch_ids(ids))
        return {row.id: Document(*row[1:]) for rows in results for row in rows}

    def get_documents(self, db: Connection, ids: Iterable[str]) -> dict[str, str]:
        return {item_id: row.tokens for item_id, row in self.get_rows(db, ids).items()}

    def write_documents(self, db: Connection, documents: Mapping[str, Document]) -> None:
        """Replace the changed `documents`. A new row number lets FTS5 append to its lists."""
        stored = self.get_rows(db, documents)
        changed = {key: row for key, row in documents.items() if row != stored.get(key)}
        self.delete_documents(db, changed.keys() & stored.keys())
        if rows := [{"id": key, **row._asdict()} for key, row in changed.items()]:
            db.execute(insert(self.documents), rows)

    def delete_documents(self, db: Connection, ids: Iterable[str]) -> None:
        for id_batch in batch_ids(ids):
            db.execute(delete(self.documents).where(self.documents.c.id.in_(id_batch)))

    def build_condition(self, query: Query) -> ColumnElement[bool]:
        """Return a condition on the listing's table, for a statement that reads all matches."""
        # With `|| ''`, the listing's covering index is scanned, not its table for each match.
        return self.id_column.concat("").in_(self._select_ids(query))

    def find_few_ids(self, db: Connection, query: Query) -> Sequence[str] | None:
        """Return the ids that match `query`, or None if they exceed `MAX_SORTED_MATCHES`."""
        statement = self._select_ids(query)
        expression, is_complement = format_fts5(query)
        if is_complement:  # it requires no token, so the index cannot enumerate its matches
            return None
        if db.dialect.name == "sqlite":  # unlike IN, a join stops at the limit
            statement = select(self.documents.c.id).where(self._fts.c.tokens.match(expression))
            statement = statement.join(self._fts, self._fts.c.rowid == self.documents.c.number)
        else:  # without statistics, the planner expects a table scan to reach the limit early
            db.exec_driver_sql("SET LOCAL enable_seqscan = off")
        ids = db.scalars(statement.limit(MAX_SORTED_MATCHES + 1)).all()
        return ids if len(ids) <= MAX_SORTED_MATCHES else None

    def build_id_condition(self, db: Connection, ids: Sequence[str]) -> ColumnElement[bool]:
        """Binds `ids` as one parameter, which is several times faster than one each."""
        if db.dialect.name == "postgresql":
            return self.id_column == any_(literal(list(ids), ARRAY(Text)))
        values = func.json_each(json.dumps(list(ids))).table_valued("value")
        return self.id_column.in_(select(values.c.value))

    def build_row_condition(self, query: Query) -> ColumnElement[bool]:
        """Return a condition that is evaluated for each row, so that a scan keeps its order."""
        # "+ 0" keeps SQLite from iterating over all matches for each row.
        is_match = self._build_match(query, self.documents.c.number + 0)
        return select(is_match).where(self.documents.c.id == self.id_column).scalar_subquery()

    def _select_ids(self, query: Query) -> Select:
        return select(self.documents.c.id).where(self._build_match(query, self.documents.c.number))

    def _build_match(self, query: Query, number: ColumnElement[int]) -> ColumnElement[bool]:
        expression, is_complement = format_fts5(query)
        in_fts = number.in_(select(self._fts.c.rowid).where(self._fts.c.tokens.match(expression)))
        conditions = [self._build_substring_test(query)] if has_long_phrase(query) else []
        if tsquery := format_tsquery(query):
            conditions.insert(0, literal_column("vector").bool_op("@@")(cast(tsquery, TSQUERY)))
        return _ByDialect(~in_fts if is_complement else in_fts, and_(true(), *conditions))

    def _build_substring_test(self, query: Query) -> ColumnElement[bool]:
        if isinstance(query, Phrase):
            return func.strpos(self.documents.c.tokens, query.substring) > 0
        if isinstance(query, Not):
            return ~self._build_substring_test(query.operand)
        combine = and_ if isinstance(query, And) else or_
        return combine(*map(self._build_substring_test, query.operands))
