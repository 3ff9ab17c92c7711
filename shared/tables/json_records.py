"""Record extraction from JSON, JSON Lines and GeoJSON.

JSON Lines has a fast path: Polars parses the lines that match a shape inferred from samples.
"""

import io
import json
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from typing import IO, Any

import polars as pl
import polars.selectors as cs

from hubbub.errors import InputError
from hubbub.tables import json_parser, pandas_json
from hubbub.tables.archives import peek_head
from hubbub.tables.flattening import build_frames, extract_point
from hubbub.tables.layout import BLOCK_BYTES, MB, ROW, ROW_ERROR, SIZE_LIMIT_MESSAGE, Layout, Record

COMMENT_PREFIXES = ("#", "//", "```")  # lines with these prefixes are skipped
SAMPLE_LINE_COUNT = 50  # lines per block used to infer the record shape
_RECORD_LIST_KEYS = ("features", "posts", "data", "items", "results", "records", "rows", "statuses")

Shape = dict[str, Any]  # a record with "" for each scalar and [] for each list of scalars

MAX_FIELDS, MAX_DEPTH = 100, 3
_NAME = re.compile(r"[\w@#$-]([\w @#$-]{0,60}\w)?", re.ASCII)
# Lines with lone surrogates are left to Python, because Polars decodes those as NUL.
_ESCAPE = r"\\(?:[^u]|u[^dD]|u[dD][0-7]|u[dD][89abAB]..\\u[dD][c-fC-F])"
_SCALAR = rf'(?:"(?:[^"\\]|{_ESCAPE})*"|[-+.0-9a-zA-Z]+)'


def read_json(stream: IO[bytes], layout: Layout) -> Iterator[pl.DataFrame]:
    """Yield frames. `ROW` is the line number in JSON Lines, and otherwise the record number."""
    if _is_json_lines(stream):
        row = 1
        for lines in _read_line_blocks(stream):
            row = yield from _parse_line_block(lines, layout, row)
    elif orient := pandas_json.find_orient(peek_head(stream)):
        yield from pandas_json.read_oriented_json(stream, layout, orient)
    else:
        yield from build_frames(_parse_document(stream, layout))


def parse_records(body: bytes, layout: Layout) -> Iterator[Record]:
    """Yield the records of a JSON or JSON Lines `body`; none if it is blank."""
    stream = io.BytesIO(body)
    try:
        if _is_json_lines(stream):
            for line in filter(bytes.strip, stream):
                yield from _parse_line(line.decode(), layout)
        else:
            yield from _parse_document(stream, layout)
    except UnicodeError:
        raise InputError("not UTF-8 text") from None


def extract_records(value: Any, layout: Layout, depth: int = 0) -> Iterable[Record]:
    """Return the records in a list, a response envelope, a GeoJSON feature or a single object."""
    if isinstance(value, list) and depth < 3:
        return (record for item in value for record in extract_records(item, layout, depth + 1))
    if not isinstance(value, dict):
        return [{ROW_ERROR: "not a JSON object"}]
    if (recognised := layout.extract_known_records(value)) is not None:
        return recognised
    if "geometry" in value and "properties" in value:
        properties = value["properties"] if isinstance(value["properties"], dict) else {}
        return [{"id": value.get("id"), **properties, **extract_point(value["geometry"])}]
    if depth == 0 and (wrapped := _find_record_list(value, layout)) is not None:
        return extract_records(wrapped, layout, 1)
    return [value]


def _find_record_list(value: Record, layout: Layout, depth: int = 0) -> list[Any] | None:
    """Return the record list of a response envelope, or None.

    An object with more than two expected names is a record, even if it contains lists.
    """
    lists = {
        name: items
        for name, items in value.items()
        if isinstance(items, list)
        and (isinstance(items[0], dict) if items else name in _RECORD_LIST_KEYS)
    }
    envelopes = [] if depth else [inner for inner in value.values() if isinstance(inner, dict)]
    if not (lists or envelopes) or layout.count_expected_names(value) > 2:
        return None
    if list_key := next((name for name in _RECORD_LIST_KEYS if name in lists), None):
        return lists[list_key]
    if len(value) > 1 and not layout.expected_names:
        return None
    nested_lists = (_find_record_list(inner, layout, 1) for inner in envelopes)
    candidates = [*lists.values(), *(items for items in nested_lists if items is not None)]
    return candidates[0] if len(candidates) == 1 else None


def _parse_document(stream: IO[bytes], layout: Layout) -> Iterator[Record]:
    for value in json_parser.stream_values(io.TextIOWrapper(stream, "utf-8"), _RECORD_LIST_KEYS):
        yield from extract_records(value, layout)


def _parse_line(line: str, layout: Layout) -> Iterable[Record]:
    line = _strip_line(line)
    return extract_records(json_parser.parse_json_or_error(line), layout) if line else [{}]


def _strip_line(line: str) -> str:
    line = line.strip("\ufeff\x1e, \t\r\n")
    return "" if line.startswith(COMMENT_PREFIXES) else line


def _is_json_lines(stream: IO[bytes]) -> bool:
    """Return whether there are several lines and one of the first two is an unindented object."""
    lines = [stream.readline(MB).decode(errors="ignore") for _ in range(8)]
    stream.seek(0)
    lines = [line for line in lines if _strip_line(line)]
    for line in lines[:2] if len(lines) > 1 and not _strip_line(lines[0]).startswith("[") else ():
        with suppress(InputError):
            if line is lines[0] or not (line[0].isspace() or _strip_line(lines[0]).endswith("[")):
                return isinstance(json_parser.parse_json(_strip_line(line)), dict)
    return False


def _read_line_blocks(stream: IO[bytes]) -> Iterator[pl.Series]:
    while block := stream.read(BLOCK_BYTES // 2):
        block += (line_remainder := stream.readline(BLOCK_BYTES))
        if len(line_remainder) == BLOCK_BYTES:
            raise InputError(SIZE_LIMIT_MESSAGE)
        yield _split_lines(block)


def _split_lines(block: bytes) -> pl.Series:
    try:
        # The space keeps Polars from decompressing a block that starts like zlib data.
        return pl.read_lines(b" " + block).to_series()
    except pl.exceptions.PolarsError:
        raise UnicodeError from None


def _parse_line_block(
    lines: pl.Series, layout: Layout, row: int
) -> Generator[pl.DataFrame, None, int]:
    """Yield the frames of `lines`, numbered from `row`, and return the next line number."""
    samples = (
        line for line in lines.head(SAMPLE_LINE_COUNT) if len(line) < MB // SAMPLE_LINE_COUNT
    )
    values = map(json_parser.parse_json_or_error, samples)
    shape = _infer_shape(value for value in values if _is_plain_record(value, layout))
    line_numbers = pl.int_range(row, row + len(lines), dtype=pl.UInt32, eager=True)
    if shape and _is_plain_record(shape, layout):
        table, matches_shape = _parse_matching_lines(lines, shape, row)
        yield from [table] if table.height else []
        remaining_lines = zip(
            line_numbers.filter(~matches_shape), lines.filter(~matches_shape), strict=True
        )
    else:
        remaining_lines = zip(line_numbers, lines, strict=True)

    record_lines: list[int] = []  # line number of each record not yet in a frame

    def parse_remaining_lines() -> Iterator[Record]:
        for number, line in remaining_lines:
            for record in _parse_line(line, layout) if _strip_line(line) else ():
                record_lines.append(number)
                yield record

    for table in build_frames(parse_remaining_lines()):
        yield table.with_columns(pl.Series(ROW, record_lines, pl.UInt32))
        record_lines.clear()
    return row + len(lines)


def _is_plain_record(value: Any, layout: Layout) -> bool:
    return next(iter(extract_records(value, layout)), None) is value


def _infer_shape(samples: Iterable[Any], depth: int = 0) -> Shape:
    """Return the shape of the objects in `samples`, omitting fields that need special handling."""
    values_by_name: dict[str, list[Any]] = {}
    for sample in samples:
        for name, value in sample.items() if isinstance(sample, dict) else ():
            values_by_name.setdefault(name, []).append(value)
    if (
        len(values_by_name) > MAX_FIELDS
        or depth > MAX_DEPTH
        or {"type", "coordinates"} <= values_by_name.keys()
    ):
        return {}
    shape: Shape = {}
    for name in filter(_NAME.fullmatch, values_by_name):
        if not any(isinstance(value, dict) for value in values_by_name[name]):
            shape[name] = (
                [] if any(isinstance(value, list) for value in values_by_name[name]) else ""
            )
        elif inner := _infer_shape(values_by_name[name], depth + 1):
            shape[name] = inner
    return shape


def _parse_matching_lines(
    lines: pl.Series, shape: Shape, row: int
) -> tuple[pl.DataFrame, pl.Series]:
    """Return a frame of the `lines` whose fields are a subset of `shape`, and their mask."""
    with suppress(pl.exceptions.PolarsError):
        matches_shape = lines.str.contains(rf"^ *{_build_pattern(shape)}[ \r]*$")
        data = lines.filter(matches_shape).str.join("\n").cast(pl.Binary).item()
        table = pl.read_ndjson(data, schema=_build_schema(shape))
        while structs := table.select(cs.struct()).columns:
            table = table.unnest(structs, separator=".")
        table = table.with_columns(cs.list().list.join(","))
        return table.insert_column(0, (matches_shape.arg_true() + row).alias(ROW)), matches_shape
    return pl.DataFrame(), lines.is_null()


def _build_pattern(shape: Any) -> str:
    if not shape:
        return _SCALAR if shape == "" else rf"\[(?:[ ,]|{_SCALAR})*\]"
    scalar_names = "|".join(_escape_name(name) for name, inner in shape.items() if inner == "")
    members = [f"(?:{scalar_names}) *: *{_SCALAR}"] * bool(scalar_names) + [
        f"{_escape_name(name)} *: *(?:null|{_build_pattern(inner)})"
        for name, inner in shape.items()
        if inner != ""
    ]
    return rf"\{{(?:[ ,]|{'|'.join(members)})*\}}"


def _escape_name(name: str) -> str:
    return pl.escape_regex(json.dumps(name))


def _build_schema(shape: Shape) -> dict[str, pl.DataType]:
    return {name: _build_dtype(inner) for name, inner in shape.items()}


def _build_dtype(shape: Any) -> pl.DataType:
    if not shape:
        return pl.String() if shape == "" else pl.List(pl.String)
    return pl.Struct(_build_schema(shape))
