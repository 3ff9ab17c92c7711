"""The inputs of a read: files, directories, standard input and data frames, as named tables."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from hubbub.config.sources import ParseOptions
from hubbub.errors import InputError
from hubbub.services.collector import fields
from hubbub.services.collector.files.mediaeval import read_photo_xml
from hubbub.tables import archives
from hubbub.tables.encodings import EncodingError
from hubbub.tables.reader import FRAME_NAME, Table, ensure_seekable, iter_tables, prefix_errors
from hubbub.tables.typed_frames import iter_frame_chunks

Input = Path | str | pl.DataFrame


@dataclass(frozen=True)
class NamedTable:
    name: str
    table: Table
    is_optional: bool  # found in a directory, archive or workbook, so it may hold no posts


@dataclass
class OpenInputs:
    """Inputs that can be read repeatedly."""

    sources: dict[str, Path | pl.DataFrame] = field(default_factory=dict)  # by name
    optional_names: set[str] = field(default_factory=set)
    skipped_names: list[str] = field(default_factory=list)

    def iter_tables(
        self, options: ParseOptions, on_skip: Callable[[str], None] = lambda name: None
    ) -> Iterator[NamedTable]:
        for name, source in self.sources.items():
            if isinstance(source, pl.DataFrame):
                yield NamedTable(name, Table((), iter_frame_chunks(source.lazy())), False)
                continue
            with prefix_errors(name):
                for table in _iter_file_tables(
                    source,
                    options,
                    lambda part, name=name: on_skip(f"{name}/{part}"),  # type: ignore[misc]
                ):
                    is_optional = bool(table.path) or name in self.optional_names
                    yield NamedTable("/".join((name, *table.path)), table, is_optional)


def open_inputs(inputs: Sequence[Input], stack: ExitStack) -> OpenInputs:
    """List `inputs`. Copies of pipes last as long as `stack`."""
    opened = OpenInputs()
    for number, source in enumerate(inputs, 1):
        if isinstance(source, pl.DataFrame):
            opened.sources[f"{FRAME_NAME} {number}" if len(inputs) > 1 else FRAME_NAME] = source
            continue
        for path in iter_data_files([source], opened.skipped_names.append):
            opened.sources[str(path)] = stack.enter_context(ensure_seekable(path))
            if path != Path(source) and not archives.has_table_suffix(path):
                opened.optional_names.add(str(path))
    return opened


def iter_data_files(
    paths: Sequence[Path | str], on_skip: Callable[[str], None] = lambda name: None
) -> Iterator[Path]:
    """Yield `paths`, each directory as its files. Call `on_skip` with any that holds no table."""
    for path in map(Path, paths):
        if not path.is_dir():
            yield path
            continue
        data_files = []
        for file in sorted(filter(Path.is_file, path.rglob("*"))):
            if archives.may_hold_table(file) and not archives.is_hidden(file.relative_to(path)):
                data_files.append(file)
            elif not any(part.startswith(".") for part in file.relative_to(path).parts):
                on_skip(str(file))
        if not data_files:
            raise InputError(f"{path}: the directory contains no post files")
        yield from data_files


def read_tables(file: Path, parse_options: ParseOptions) -> Iterator[pl.DataFrame]:
    """Yield the rows of every table in `file`."""
    for table in _iter_file_tables(file, parse_options, lambda name: None):
        yield from table.chunks


def _iter_file_tables(
    file: Path, options: ParseOptions, on_skip: Callable[[str], None]
) -> Iterator[Table]:
    layout = fields.build_layout(options.columns, options.encoding)
    for table in iter_tables(file, layout, read_photo_xml, on_skip):
        yield Table(table.path, _suggest_encoding(table.chunks), table.notes)


def _suggest_encoding(chunks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    try:
        yield from chunks
    except EncodingError as error:
        error.args = (f"{error}, or pass --encoding {error.likely_encoding or 'NAME'}",)
        raise
