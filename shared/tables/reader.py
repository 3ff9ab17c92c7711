"""File reading, with the format detected from the content instead of the extension."""

import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import polars as pl

from hubbub.errors import InputError
from hubbub.tables import delimited, json_records, typed_frames
from hubbub.tables.archives import Member, iter_members, peek_head
from hubbub.tables.encodings import WINDOWS_1252, EncodingError, detect_encoding, transcode_to_utf8
from hubbub.tables.layout import ROW, ROW_ERROR, EmptyFileError, Layout
from hubbub.tables.values import to_strings

Reader = Callable[[IO[bytes], Layout], Iterator[pl.DataFrame]]

FRAME_NAME = "data frame"

_TOTAL_LABEL = re.compile(r"(?i)(?:grand )?total:?|sum")
_NUMBER = re.compile(r"[-\d., ]+")
_BINARY_READERS: dict[bytes, Reader] = {
    b"PAR1": typed_frames.read_parquet,
    b"ARROW1": typed_frames.read_arrow,
    b"SQLite format 3\0": typed_frames.read_geopackage,
}


@dataclass(frozen=True)
class Table:
    """One table of an input: the file itself, a file in an archive, or a sheet."""

    path: tuple[str, ...]  # within the input; empty if the input holds nothing else
    chunks: Iterator[pl.DataFrame]  # valid until the next table is requested
    notes: list[str] = field(default_factory=list)  # guesses made while `chunks` was read


def iter_tables(
    path: Path,
    layout: Layout,
    xml_reader: Reader | None = None,
    on_skip: Callable[[str], None] = lambda name: None,
) -> Iterator[Table]:
    """Yield the tables in `path`. Call `on_skip` with each part of it that is left out."""
    with path.open("rb") as file:
        for member in iter_members(file, on_skip):
            notes: list[str] = []
            yield Table(member.path, _read_member(member, layout, xml_reader, notes), notes)


def read_table(
    path: Path | str | pl.DataFrame,
    expected_names: Collection[str] = (),
    on_note: Callable[[str], None] = lambda note: None,
) -> pl.DataFrame:
    """Read all of a file, `-` (stdin) or a frame as trimmed strings, with null for blank cells.

    `expected_names` help to locate the header, and select the tables of an archive or workbook:
    those with the most of them. The `ROW` column has row numbers for error messages. `on_note` is
    called with a sentence on each guess and each part left out.
    """
    if isinstance(path, pl.DataFrame):
        return _drop_blank_rows(_collect_strings(typed_frames.iter_frame_chunks(path.lazy())))
    layout, frames = Layout(expected_names), {}

    def report_skip(name: str) -> None:
        on_note(f"Skipped {name!r} in {path}.")

    with ensure_seekable(Path(path)) as file, prefix_errors(path):
        for table in iter_tables(file, layout, on_skip=report_skip):
            with suppress(EmptyFileError):
                frames["/".join(table.path)] = _drop_footer(_collect_strings(table.chunks), on_note)
            for note in table.notes:
                on_note(note)
        if not frames:
            raise EmptyFileError
        scores = {name: layout.count_expected_names(f.columns) for name, f in frames.items()}
        for name in [name for name in frames if scores[name] < max(scores.values())]:
            report_skip(name)
            del frames[name]
        return _drop_blank_rows(pl.concat(frames.values(), how="diagonal"))


def _collect_strings(chunks: Iterator[pl.DataFrame]) -> pl.DataFrame:
    """Return `chunks` as one frame of trimmed strings, in row order."""
    parts = [
        pl.DataFrame([column if column.name == ROW else to_strings(column) for column in chunk])
        for chunk in chunks
    ]
    table = pl.concat(parts or [pl.DataFrame(schema={ROW: pl.UInt32})], how="diagonal")
    return table.sort(ROW, maintain_order=True)


def _drop_footer(table: pl.DataFrame, on_note: Callable[[str], None]) -> pl.DataFrame:
    """Drop a last row that closes a Markdown fence, or is a total with no other text."""
    if table.is_empty() or (row := table.row(-1, named=True)).get(ROW_ERROR):
        return table
    row_number = row.pop(ROW)
    label, *others = [cell for cell in row.values() if cell] or [""]
    is_total = _TOTAL_LABEL.fullmatch(label) and all(map(_NUMBER.fullmatch, others))
    if is_total and table.select(pl.sum_horizontal(pl.exclude(ROW) == label).sum()).item() == 1:
        on_note(f"Skipped row {row_number}, which is a total.")
        return table.head(-1)
    return table.head(-1) if label == "```" and not others else table


def check_row_errors(table: pl.DataFrame) -> None:
    """Raise `InputError` for the first malformed row of `table`."""
    if ROW_ERROR in table.columns and (invalid_rows := table.drop_nulls(ROW_ERROR)).height:
        raise InputError(f"row {invalid_rows[ROW][0]}: {invalid_rows[ROW_ERROR][0]}")


def _drop_blank_rows(table: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of `table` that have a value. Raise `InputError` for a malformed row."""
    check_row_errors(table)
    table = table.drop(ROW_ERROR, strict=False)
    return table.filter(~pl.all_horizontal(pl.lit(True), pl.exclude(ROW).is_null()))


@contextmanager
def ensure_seekable(path: Path) -> Iterator[Path]:
    """Yield `path` if it is a regular file, or else a temporary copy of the pipe or stdin."""
    if str(path) != "-" and path.is_file():
        yield path
        return
    with ExitStack() as stack:
        stream = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
        copy = stack.enter_context(tempfile.NamedTemporaryFile(prefix="hubbub-"))
        shutil.copyfileobj(stream, copy)
        copy.flush()
        yield Path(copy.name)


@contextmanager
def prefix_errors(path: Path | str | pl.DataFrame) -> Iterator[None]:
    """Prefix the message of any `InputError` with `path`."""
    try:
        yield
    except InputError as error:
        name = FRAME_NAME if isinstance(path, pl.DataFrame) else str(path)
        error.args = (f"{'standard input' if name == '-' else name}: {error}",)
        raise


def _read_member(
    member: Member, layout: Layout, xml_reader: Reader | None, notes: list[str]
) -> Iterator[pl.DataFrame]:
    stream, head, encoding = member.stream, peek_head(member.stream), "utf-8"
    readers = (reader for magic, reader in _BINARY_READERS.items() if head.startswith(magic))
    try:
        if reader := delimited.read_delimited if member.is_sheet else next(readers, None):
            yield from reader(stream, layout)
            return
        encoding = layout.encoding or detect_encoding(stream)
        if encoding == WINDOWS_1252 and not layout.encoding:
            notes.append("The text is not UTF-8, and was read as Windows-1252.")
        with transcode_to_utf8(stream, encoding) as text:
            yield from _select_reader(peek_head(text), xml_reader)(text, layout)
    except UnicodeError:
        raise EncodingError(encoding) from None
    except pl.exceptions.PolarsError as error:
        raise InputError(f"corrupt or truncated file: {str(error).splitlines()[0]}") from None


def _select_reader(head: bytes, xml_reader: Reader | None) -> Reader:
    lines = (line.lstrip("\ufeff\x1e \t") for line in head.decode(errors="ignore").splitlines())
    first = next(
        (line for line in lines if line and not line.startswith(json_records.COMMENT_PREFIXES)), ""
    )
    if first.startswith("<") and xml_reader:
        return xml_reader
    return (
        json_records.read_json
        if re.match(r'{|\[\s*([\[\]{"]|$)', first)
        else delimited.read_delimited
    )
