"""Reads the training texts of a term model. Rows need text, but no user or time."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import polars as pl
from pydantic import AfterValidator, field_validator

from hubbub.config.area import Box, check_box
from hubbub.config.sources import ParseOptions
from hubbub.errors import InputError
from hubbub.services.clusterer.term_vectors import TEXT_FIELDS, join_text_fields
from hubbub.services.collector.fields import find_fields
from hubbub.services.collector.files.inputs import iter_data_files, read_tables
from hubbub.tables import (
    create_missing_column_error,
    find_columns,
    to_floats,
    to_strings,
)
from hubbub.tables.reader import check_row_errors, ensure_seekable, prefix_errors


class ExampleFilter(ParseOptions):
    """Parse options, and the conditions that select a row as a positive example."""

    where: tuple[str, str] | None = None
    bbox: Annotated[Box, AfterValidator(check_box)] | None = None

    @field_validator("where", mode="before")
    @classmethod
    def _parse_where(cls, text: Any) -> Any:
        if text is not None and "=" not in text:
            raise ValueError(f"expected COLUMN=VALUE, as in type=floods, got {text!r}")
        return text and text.split("=", 1)


def read_term_examples(
    files: Sequence[Path], reference_files: Sequence[Path], example_filter: ExampleFilter
) -> tuple[list[str], list[str]]:
    """Return the example texts and the reference texts.

    The reference is all of `reference_files` plus the rows of `files` that `example_filter`
    rejects.
    """
    rows = list(_read_texts(files, example_filter))
    no_filter = example_filter.model_copy(update={"where": None, "bbox": None})
    examples = [text for text, is_example in rows if is_example]
    if not examples:
        raise InputError("no row with any text is an example; check any --where or --bbox")
    reference_texts = [text for text, is_example in rows if is_example is False]
    return examples, reference_texts + [text for text, _ in _read_texts(reference_files, no_filter)]


def _read_texts(
    paths: Sequence[Path], example_filter: ExampleFilter
) -> Iterator[tuple[str, bool | None]]:
    """Yield (text, is_example). `is_example` is None if `bbox` is set and coordinates are null."""
    for path in iter_data_files(paths):
        with ensure_seekable(path) as file, prefix_errors(path):
            for table in read_tables(file, example_filter):
                check_row_errors(table)
                field_columns = find_fields(table.columns, example_filter.columns)
                if not field_columns.keys() & TEXT_FIELDS:
                    raise create_missing_column_error(
                        "text", table.columns, "name it with --column text=COLUMN"
                    )
                text_columns = {
                    f: to_strings(table[field_columns[f]]) if f in field_columns else pl.lit("")
                    for f in TEXT_FIELDS
                }
                posts = table.select(**text_columns).fill_null("")
                labelled_texts = zip(
                    join_text_fields(posts),
                    _apply_filter(table, field_columns, example_filter),
                    strict=True,
                )
                yield from (
                    (text, is_example) for text, is_example in labelled_texts if text.strip()
                )


def _apply_filter(
    table: pl.DataFrame, field_columns: dict[str, str], example_filter: ExampleFilter
) -> pl.Series:
    is_example = pl.repeat(True, len(table), eager=True)
    if example_filter.where:
        name, value = example_filter.where
        if not (column := find_columns(table.columns, {}, {name: name})):
            raise create_missing_column_error(repr(name), table.columns)
        is_example &= (
            to_strings(table[column[name]]).str.to_lowercase().eq_missing(value.strip().lower())
        )
    if example_filter.bbox:
        if missing_fields := {"lat", "lon"} - field_columns.keys():
            raise create_missing_column_error(
                min(missing_fields), table.columns, "required by --bbox"
            )
        south, west, north, east = example_filter.bbox
        is_example &= to_floats(table[field_columns["lat"]]).is_between(south, north)
        is_example &= to_floats(table[field_columns["lon"]]).is_between(west, east)
    return is_example
