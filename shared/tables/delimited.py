"""Delimited text reader. Polars parses RFC 4180 blocks, and `csv` parses irregular ones."""

import csv
import io
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any

import numpy as np
import polars as pl

from hubbub.errors import InputError
from hubbub.tables.layout import (
    BLOCK_BYTES,
    MAX_COLUMNS,
    MB,
    ROW,
    ROW_ERROR,
    EmptyFileError,
    Layout,
    check_column_count,
)

SEPARATORS = ",;\t|"
MAX_HEADER_LINES = 30  # lines searched for the header
MAX_IRREGULAR_CELLS = 250_000  # cells parsed by `csv` before Polars is retried

Block = tuple[pl.DataFrame, int]  # frame, and the number of rows consumed, including blank ones

csv.field_size_limit(MB)


@dataclass(frozen=True)
class Header:
    line: int  # zero-based index
    separator: str
    names: list[str]


def read_delimited(stream: IO[bytes], layout: Layout) -> Iterator[pl.DataFrame]:
    with _open_lines(stream) as lines:
        leading_lines = list(islice(lines, MAX_HEADER_LINES))
    header = _find_header(leading_lines, layout)
    stream.seek(len("".join(leading_lines[: header.line + 1]).encode()))
    row = header.line + 2
    while True:
        frame, row_count = _read_regular_block(stream, header, row) or _read_irregular_block(
            stream, header, row
        )
        yield frame
        row += row_count
        if not stream.read(1):
            return
        stream.seek(-1, io.SEEK_CUR)


@contextmanager
def _open_lines(stream: IO[bytes]) -> Iterator[Iterator[str]]:
    """Yield a line iterator. On exit, position `stream` after the last line consumed."""
    end, text = stream.tell(), io.TextIOWrapper(stream, "utf-8", newline="")

    def read_lines() -> Iterator[str]:
        nonlocal end
        while line := text.readline(MB):
            if len(line) == MB:
                raise InputError("a line is longer than the limit of 1 MB")
            end += len(line.encode())
            yield line

    try:
        yield read_lines()
    finally:
        text.detach().seek(end)


def _find_header(lines: list[str], layout: Layout) -> Header:
    """Return the first line with the most expected names.

    If no line has two, return the first with over half the maximum number of non-empty cells.
    """
    splits = [
        (
            number,
            separator,
            [cell.strip() for cell in _split_line(line.lstrip("\ufeff"), separator)],
        )
        for number, line in enumerate(lines)
        for separator in SEPARATORS
    ]
    filled_counts = [sum(map(bool, cells)) for _, _, cells in splits]
    if not any(filled_counts):
        raise EmptyFileError
    match_counts = [layout.count_expected_names(cells[:MAX_COLUMNS]) for _, _, cells in splits]
    if max(match_counts) > 1:
        best_index = match_counts.index(max(match_counts))
    else:
        best_index = next(
            index for index, count in enumerate(filled_counts) if count > max(filled_counts) / 2
        )
    number, separator, cells = splits[best_index]
    check_column_count(len(cells))
    return Header(number, separator, _deduplicate_names(cells))


def _split_line(line: str, separator: str, **dialect: Any) -> list[str]:
    """Return the cells of `line`, or an empty list if it is invalid in `dialect`."""
    with suppress(csv.Error):
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True, **dialect), [])
    return []


def _deduplicate_names(cells: list[str]) -> list[str]:
    names: dict[str, None] = {}
    for number, cell in enumerate(cells, 1):
        names[cell if cell and cell not in names else f"{cell or 'column'} #{number}"] = None
    return list(names)


def _read_regular_block(stream: IO[bytes], header: Header, row: int) -> Block | None:
    """Parse the next block with Polars. If it is irregular, return None and consume nothing."""
    start, block = stream.tell(), stream.read(BLOCK_BYTES)
    stream.seek(start)
    if len(row_ends := _find_regular_row_ends(block, header)):
        end = min(int(row_ends[-1]) + 1, len(block))
        schema = dict.fromkeys(header.names, pl.String)
        with suppress(pl.exceptions.PolarsError, OSError):  # OSError if it resembles zlib data
            frame = pl.read_csv(
                block[:end], has_header=False, separator=header.separator, schema=schema
            )
            stream.seek(start + end)
            return _drop_empty_lines(frame.with_row_index(ROW, row), block, row_ends), frame.height
    return None


def _drop_empty_lines(frame: pl.DataFrame, block: bytes, row_ends: np.ndarray) -> pl.DataFrame:
    """Drop the rows that Polars makes of empty lines, which pandas and `csv` do not count."""
    lengths = np.diff(row_ends, prepend=-1)  # with the line feed
    if lengths.min() > 2 or len(lengths) != frame.height:
        return frame
    ends_with_return = np.frombuffer(block, np.uint8)[row_ends - 1] == ord("\r")
    return frame.filter(lengths > 1 + ends_with_return)


def _find_regular_row_ends(block: bytes, header: Header) -> np.ndarray:
    """Return the offset of each row's line feed in `block`, or none if it violates RFC 4180.

    Polars does not validate quoting: it drops a stray quote, or joins the rows between two.
    """
    terminator = b"\n" if len(block) < BLOCK_BYTES and not block.endswith(b"\n") else b""
    data = np.frombuffer(block + terminator, np.uint8)
    ends = np.flatnonzero(data == ord("\n"))
    if len(ends) * len(header.names) > len(data) + MAX_IRREGULAR_CELLS:  # mostly missing cells
        return ends[:0]
    if b"\r" in block and (data[np.flatnonzero(data[:-1] == ord("\r")) + 1] != ord("\n")).any():
        return ends[:0]
    quotes = np.flatnonzero(data == ord('"')) if b'"' in block else ends[:0]
    quoted = np.searchsorted(quotes, ends) % 2 == 1
    if quoted.all() or (header.separator == "\t" and quoted.any()):
        return ends[:0]
    ends = ends[~quoted]
    quotes = quotes[quotes < ends[-1]]
    adjacent_bytes = np.concatenate(
        [data[quotes[::2][quotes[::2] > 0] - 1], data[quotes[1::2] + 1]]
    )
    is_boundary = np.isin(np.arange(256), list(f'{header.separator}\r\n"'.encode()))
    if not is_boundary[adjacent_bytes].all() or np.diff(ends, prepend=0).max() >= MB:
        return ends[:0]
    return ends


def _read_irregular_block(stream: IO[bytes], header: Header, row: int) -> Block:
    width, start, row_count = len(header.names), stream.tell(), 0
    rows: dict[int, list[str]] = {}
    with _open_lines(stream) as lines:
        for row_count, (cells, may_stop) in enumerate(_parse_rows(lines, header), 1):
            if cells:
                rows[row + row_count - 1] = (
                    cells if len(cells) == width else _fit_to_width(cells, width)
                )
            is_block_full = row_count % 16 == 0 and stream.tell() - start > BLOCK_BYTES
            if may_stop and (is_block_full or len(rows) * width >= MAX_IRREGULAR_CELLS):
                break
    errors = [cells.pop() if len(cells) > width else None for cells in rows.values()]
    columns = list(zip(*rows.values(), strict=True)) or [()] * width
    frame = pl.DataFrame(
        [
            pl.Series(ROW, list(rows), pl.UInt32),
            *map(pl.Series, header.names, columns, [pl.String] * width),
            *([pl.Series(ROW_ERROR, errors, pl.String)] if any(errors) else []),
        ]
    )
    return frame.with_columns(pl.col(pl.String).replace("", None)), row_count


def _fit_to_width(cells: list[str], width: int) -> list[str]:
    """Pad or truncate `cells` to `width`. Append an error message if non-empty cells are cut."""
    if "".join(cells[width:]).strip():
        return [*cells[:width], "more cells than the header has"]
    return cells[:width] + [""] * (width - len(cells))


def _parse_rows(lines: Iterator[str], header: Header) -> Iterator[tuple[list[str], bool]]:
    """Yield each row's cells, and whether the row ends at the last line read from `lines`."""
    separator = header.separator
    consumed: list[str] = []
    retry_lines: deque[str] = deque()

    def supply_lines() -> Iterator[str]:
        while line := retry_lines.popleft() if retry_lines else next(lines, ""):
            consumed.append(line)
            yield line

    while True:
        with suppress(csv.Error):
            for cells in csv.reader(
                supply_lines(), delimiter=separator, skipinitialspace=True, strict=True
            ):
                if len(consumed) > 1 and _are_unquoted_rows(consumed, header):
                    break
                consumed.clear()
                yield cells, not retry_lines
            else:
                return
        line = consumed[0].rstrip("\r\n")
        retry_lines.extendleft(reversed(consumed[1:]))
        consumed.clear()
        yield _split_misquoted_line(line, separator), not retry_lines


def _are_unquoted_rows(lines: list[str], header: Header) -> bool:
    """Return whether each of `lines` is a full TSV row, in which case quotes are literal."""
    tab_count = len(header.names) - 1
    return header.separator == "\t" and all(line.count("\t") == tab_count for line in lines)


def _split_misquoted_line(line: str, separator: str) -> list[str]:
    """Split a line whose quotes are backslash-escaped, or else literal characters."""
    escaped = '\\"' in line and _split_line(line, separator, escapechar="\\", strict=True)
    return escaped or line.split(separator)
