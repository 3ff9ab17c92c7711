"""Converts a PostgreSQL table to hash partitions by `id`, named TABLE_0, TABLE_1 and so on."""

from collections.abc import Collection, Sequence

from sqlalchemy import Connection, text

# A table with a dependent view cannot be replaced, so each scrub rewrites all of it.
_UNPARTITIONED_TABLES = text("""
    SELECT name FROM unnest(CAST(:names AS text[])) name JOIN pg_class ON oid = to_regclass(name)
    WHERE relkind = 'r' AND pg_total_relation_size(oid) > :min_bytes AND NOT EXISTS (
        SELECT FROM pg_depend WHERE refobjid = pg_class.oid AND classid = 'pg_rewrite'::regclass)
""")
_PARTITION_COUNT = text("SELECT count(*) FROM pg_inherits WHERE inhparent = to_regclass(:name)")
_HAS_IDS = text("""
    SELECT EXISTS (
        SELECT FROM unnest(CAST(:ids AS text[])) id
        WHERE satisfies_hash_partition(to_regclass(:name), CAST(:count AS integer), remainder, id))
    FROM generate_series(0, CAST(:count AS integer) - 1) remainder ORDER BY remainder
""")
# The statements that give the new table what `LIKE` does not copy. A unique index of a partitioned
# table must contain `id`; the only other one is on a serial column, which stays unique.
_COMPLETION_STATEMENTS = text("""
    SELECT CASE
        WHEN indisprimary AND has_id THEN format('ALTER TABLE %s ADD CONSTRAINT %s %s',
            indrelid::regclass, indexrelid::regclass, pg_get_constraintdef(pg_constraint.oid))
        WHEN has_id THEN pg_get_indexdef(indexrelid)
        ELSE replace(pg_get_indexdef(indexrelid), 'CREATE UNIQUE', 'CREATE') END
    FROM pg_index LEFT JOIN pg_constraint ON conindid = indexrelid, LATERAL (
        SELECT attnum = ANY(indkey) AS has_id FROM pg_attribute
        WHERE attrelid = indrelid AND attname = 'id') id_column
    WHERE indrelid = to_regclass(:name)
    UNION ALL
    SELECT format('ALTER TABLE %s ALTER %I SET STATISTICS 0', attrelid::regclass, attname)
    FROM pg_attribute WHERE attrelid = to_regclass(:name) AND attnum > 0 AND NOT attisdropped
        AND attstattarget = 0
    UNION ALL
    SELECT format('GRANT %s ON %s TO %s', privilege_type, oid::regclass,
        CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
    FROM pg_class, aclexplode(relacl) WHERE oid = to_regclass(:name)
""")
_COLUMNS = text("""
    SELECT quote_ident(attname), pg_get_serial_sequence(:name, attname) FROM pg_attribute
    WHERE attrelid = to_regclass(:name) AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
""")
_STORAGE_CLAUSE = text(
    "SELECT coalesce('WITH (' || array_to_string(reloptions, ', ') || ')', '') FROM pg_class"
    " WHERE oid = to_regclass(:name)"
)


def find_unpartitioned_tables(
    db: Connection, names: Collection[str], min_bytes: int
) -> Sequence[str]:
    return db.scalars(_UNPARTITIONED_TABLES, {"names": list(names), "min_bytes": min_bytes}).all()


def find_partitions(db: Connection, name: str, ids: Collection[str]) -> list[tuple[str, bool]]:
    """Return each partition of table `name`, or else itself, and whether any of `ids` is its."""
    if not (count := db.scalar(_PARTITION_COUNT, {"name": name})):
        return [(name, bool(ids))]
    has_ids = db.scalars(_HAS_IDS, {"name": name, "count": count, "ids": list(ids)})
    return [(f"{name}_{remainder}", has_id) for remainder, has_id in enumerate(has_ids)]


def partition_table(db: Connection, name: str, count: int) -> None:
    """Replace table `name` with one that has `count` partitions, and the same rows and indexes."""
    db.exec_driver_sql(f"LOCK TABLE {name}")
    completion_statements = db.scalars(_COMPLETION_STATEMENTS, {"name": name}).all()
    columns = db.execute(_COLUMNS, {"name": name}).all()
    storage_clause = db.scalar(_STORAGE_CLAUSE, {"name": name})
    old_name, column_list = f"old_{name}", ", ".join(column for column, _ in columns)
    for statement in (
        f"ALTER TABLE {name} RENAME TO {old_name}",
        f"CREATE TABLE {name} (LIKE {old_name} INCLUDING ALL EXCLUDING INDEXES)"
        " PARTITION BY HASH (id)",
        *(
            f"CREATE TABLE {name}_{remainder} PARTITION OF {name}"
            f" FOR VALUES WITH (MODULUS {count}, REMAINDER {remainder}) {storage_clause}"
            for remainder in range(count)
        ),
        f"INSERT INTO {name} ({column_list}) SELECT {column_list} FROM {old_name}",
        *(
            f"ALTER SEQUENCE {sequence} OWNED BY {name}.{column}"
            for column, sequence in columns
            if sequence
        ),
        f"DROP TABLE {old_name}",
        *completion_statements,
        f"ANALYZE {name}",
    ):
        db.exec_driver_sql(statement)
