"""Reads and writes files that map post ids to events or collections."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl

from hubbub.errors import InputError
from hubbub.tables import ROW, create_missing_column_error, find_columns, read_table
from hubbub.tables.reader import prefix_errors
from hubbub.writers import write_frame
from hubbub.writers.text import escape_formulas

ID_ALIASES = ("document_id", "post_id", "photo_id", "tweet_id")
LABEL_ALIASES = ("event", "event_id", "cluster_id", "collection", "label", "truth", "cluster")
# Ids are matched in the form that they have in a CSV export.
_ESCAPED_ID = escape_formulas(pl.col("id"))


def write_labels(ids: Iterable[str], labels: Iterable[object], path: Path) -> None:
    """Write the CSV file `path`, with the columns `id` and `cluster`."""
    columns = {"id": list(ids), "cluster": list(map(str, labels))}
    write_frame(pl.DataFrame(columns, dict.fromkeys(columns, pl.String)), path, "clusters")


def read_labels(path: Path, field: str = "cluster", column: str | None = None) -> dict[str, str]:
    """Return `field` (cluster or event) by escaped post id, skipping rows where it is empty."""
    table = read_table(path, ["id", *ID_ALIASES, *LABEL_ALIASES, *filter(None, [column])])
    with prefix_errors(path):
        aliases = {"id": ID_ALIASES, field: LABEL_ALIASES}
        columns = find_columns(table.columns, aliases, {field: column} if column else {})
        for name, expected_column in (("id", "id"), (field, column or field)):
            if name not in columns:
                raise create_missing_column_error(expected_column, table.columns)
        rows = table.select(ROW, id=columns["id"], label=columns[field]).drop_nulls()
        # Spreadsheets and data frames turn 12 into 12.0.
        rows = rows.with_columns(pl.col("id", "label").str.replace(r"^(\d+)\.0$", "$1"))
        labels: dict[str, str] = {}
        for row, post_id, label in rows.with_columns(_ESCAPED_ID).iter_rows():
            if labels.setdefault(post_id, label) != label:
                raise InputError(
                    f"row {row}: post {post_id!r} has two different {field}s: "
                    f"{labels[post_id]!r} and {label!r}"
                )
        if not labels:
            raise InputError(f"no row has values for both 'id' and {field!r}")
    return labels


def join_labels(posts: pl.DataFrame, labels: dict[str, str], name: str) -> pl.DataFrame:
    """Return the `posts` that are in `labels`, with the label in the new column `name`."""
    label = _ESCAPED_ID.replace_strict(labels, default=None, return_dtype=pl.String)
    labelled = posts.with_columns(label.alias(name)).drop_nulls(name)
    if labelled.is_empty():
        raise InputError(f"none of the posts' ids occurs in the {name} labels file")
    return labelled
