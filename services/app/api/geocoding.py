"""Locates the texts of a table."""

from collections.abc import Iterable
from pathlib import Path
from typing import get_args

import polars as pl

from hubbub.errors import InputError
from hubbub.gazetteer.cache import load_gazetteer
from hubbub.gazetteer.geoparser import Geoparser, Scope
from hubbub.services.app.api.results import Result
from hubbub.services.collector.fields import FIELD_ALIASES
from hubbub.tables import ROW, create_missing_column_error, find_columns, read_table
from hubbub.tables.reader import prefix_errors

COLUMN_ALIASES = {field: FIELD_ALIASES[field] for field in ("id", "text", "address")}
_LOCATION_SCHEMA = pl.Schema(
    {"lat": pl.Float64, "lon": pl.Float64, "precision": pl.Int64, "place_name": pl.String}
)


class Geocoding(Result):
    """The result of `geocode_posts`."""

    table_names = ("posts",)

    def __init__(self, posts: pl.DataFrame, notes: list[str]) -> None:
        self.posts, self.notes = posts, notes
        totals = f"Located {posts['lat'].count():,} of {posts.height:,} rows."
        self.summary = "\n".join([*notes, totals])


def geocode_table(
    source: Path | pl.DataFrame,
    gazetteer: Path,
    scope: Scope = "local",
    area_keywords: Iterable[str] = (),
) -> Geocoding:
    """Locate each row of `source` from its `text` or `address` column.

    A row that names no known location has nulls. With no `id` column, the id is the row's index.
    """
    if scope not in get_args(Scope):
        raise InputError(f"--scope must be {' or '.join(get_args(Scope))}, got {scope!r}")
    notes: list[str] = []
    names = [name for field, aliases in COLUMN_ALIASES.items() for name in (field, *aliases)]
    table = read_table(source, names, notes.append)
    columns = find_columns(table.columns, COLUMN_ALIASES)
    if columns.keys() <= {"id"}:
        with prefix_errors(source):
            raise create_missing_column_error("text", table.columns)
    keywords = [area_keywords] if isinstance(area_keywords, str) else area_keywords
    geoparser = Geoparser(load_gazetteer(gazetteer), scope, keywords)
    texts, addresses = (
        table[columns[name]].fill_null("").to_list() if name in columns else [""] * table.height
        for name in ("text", "address")
    )
    rows = [
        location or (None,) * len(_LOCATION_SCHEMA)
        for location in map(geoparser.locate_post, texts, addresses)
    ]
    is_frame = isinstance(source, pl.DataFrame)  # its blank rows keep their positions
    row_indices = table[ROW] - 1 if is_frame else pl.int_range(table.height, eager=True)
    ids = table[columns["id"]] if "id" in columns else row_indices.cast(pl.String)
    locations = pl.DataFrame(rows, _LOCATION_SCHEMA, orient="row")
    posts = locations.select(ids.alias("id"), pl.all(), row_index=row_indices.cast(pl.Int64))
    return Geocoding(posts, notes)
