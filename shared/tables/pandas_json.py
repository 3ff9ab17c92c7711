"""The JSON layouts of pandas' `to_json` other than a list of records: columns, index and split."""

import io
import re
from collections.abc import Iterator
from typing import IO, Any

import polars as pl

from hubbub.errors import InputError
from hubbub.tables import json_parser
from hubbub.tables.flattening import build_frames, build_text_column
from hubbub.tables.layout import MB, ROW, ROW_ERROR, Layout, Record, check_column_count
from hubbub.tables.typed_frames import iter_frame_chunks

MAX_MEMBER_BYTES = 256 * MB  # of one column, which is decoded whole

_FIRST_KEYS = re.compile(r'\s*\{\s*"(?P<outer>[^"]*)"\s*:\s*(?:\{\s*"(?P<inner>[^"]*)"|\[\s*")')


def find_orient(head: bytes) -> str | None:
    """Return the `orient` argument of `to_json` that writes a document starting with `head`."""
    if not (keys := _FIRST_KEYS.match(head.decode("utf-8-sig", errors="ignore"))):
        return None
    if keys["inner"] is None:
        return "split" if keys["outer"] == "columns" else None
    if keys["outer"].isdigit():
        return "index"
    return "columns" if re.search(r"^-?\d|\d$", keys["inner"]) else None


def read_oriented_json(stream: IO[bytes], layout: Layout, orient: str) -> Iterator[pl.DataFrame]:
    members = json_parser.stream_members(io.TextIOWrapper(stream, "utf-8"), MAX_MEMBER_BYTES)
    if orient == "columns":
        return iter_frame_chunks(_join_columns(members).lazy())
    if orient == "split":
        return build_frames(_iter_split_records(dict(members)))
    return build_frames(
        record if isinstance(record, dict) else {ROW_ERROR: "not a JSON object"}
        for _, record in members
    )


def _iter_split_records(document: dict[str, Any]) -> Iterator[Record]:
    names, rows = document["columns"], document.get("data", document.get("rows"))
    if not isinstance(rows, list):
        raise InputError("the document has 'columns' but no list of rows under 'data'")
    for row in rows:
        if isinstance(row, list) and len(row) == len(names):
            yield dict(zip(map(str, names), row, strict=True))
        else:
            yield row if isinstance(row, dict) else {ROW_ERROR: "not one cell per column"}


def _join_columns(members: Iterator[tuple[str, Any]]) -> pl.DataFrame:
    labels: list[str] | None = None
    columns: list[pl.Series] = []
    for name, cells in members:
        if not isinstance(cells, dict) or (labels and len(cells) != len(labels)):
            raise InputError(f"column {name[:40]!r} does not have the rows of the first column")
        labels = labels or list(cells)
        values = list(map(cells.get, labels))
        if any(isinstance(value, dict | list | bool) for value in values):
            frames = build_frames({name: value} for value in values)
            columns += pl.concat(frames, how="diagonal").drop(ROW)
        else:
            columns.append(build_text_column(values).alias(name.strip()))
        check_column_count(len(columns))
    return pl.DataFrame(columns)
