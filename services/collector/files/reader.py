"""Read post files of any size and row order into time-ordered batches."""

import secrets
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import IO

import polars as pl
from pydantic import Field

from hubbub import timestamps
from hubbub.config.area import Box
from hubbub.config.sources import ParseOptions
from hubbub.errors import InputError, report_scratch_errors
from hubbub.gazetteer.loading import get_geoparser
from hubbub.posts import SCHEMA
from hubbub.services.collector import fields, reasons
from hubbub.services.collector.files import validation
from hubbub.services.collector.files.inputs import Input, NamedTable, OpenInputs, open_inputs
from hubbub.services.collector.files.row_indices import RowIndexer
from hubbub.services.collector.files.sorting import (
    ExternalSorter,
    SpillBuffer,
    restore_blank_columns,
    sort_and_deduplicate,
)
from hubbub.services.collector.files.summary import FILE_COLUMN, ReadSummary, RejectionLog
from hubbub.services.collector.identity import Pseudonymiser
from hubbub.services.collector.normalise import (
    REPORTED_FIELDS,
    VALID_TIME_RANGE,
    NormalisedRows,
    Normaliser,
)
from hubbub.tables import ROW, ROW_ERROR
from hubbub.tables.archives import has_table_suffix
from hubbub.tables.encodings import EncodingError
from hubbub.tables.layout import EmptyFileError
from hubbub.tables.reader import prefix_errors
from hubbub.times import DAY

BATCH_ROWS = 100_000
MAX_HEADER_CHUNKS = 3  # required fields must appear within this many chunks: JSON has no header


class ReadOptions(ParseOptions):
    bbox: Box | None = None  # posts outside it are rejected
    gazetteer: Path | None = None  # locates the posts that have no coordinates
    require_location: bool = True
    rejects: Path | None = None  # the CSV file for the rejected rows
    links: bool = True  # whether to keep post URLs
    source: str = "file"
    max_time: float = VALID_TIME_RANGE[1]  # posts after this epoch time are rejected
    # None keeps the authors as they are, for the push client.
    pseudonym_key: bytes | None = Field(default_factory=secrets.token_bytes, repr=False)


@dataclass
class PostFile:
    source: str
    _buffer: SpillBuffer
    summary: ReadSummary = field(default_factory=ReadSummary)
    deleted_ids: list[str] = field(default_factory=list)  # named by deletion notices in the input
    _row_indexer: RowIndexer = field(default_factory=RowIndexer)

    def iter_batches(self) -> Iterator[pl.DataFrame]:
        """Yield deduplicated `SCHEMA` frames sorted by time and id. May be called repeatedly."""
        for frame in self._buffer.iter_frames():
            for batch in frame.iter_slices(BATCH_ROWS):
                yield restore_blank_columns(batch).select(*SCHEMA)

    def to_frame(self) -> pl.DataFrame:
        return pl.concat(self.iter_batches())

    def locate_posts(self, ids: Collection[str] | None = None) -> pl.DataFrame:
        """Return the posts with `ids` (default: all), and the `file` and `row_index` of each."""
        is_selected = pl.lit(True) if ids is None else pl.col("id").is_in(list(ids))
        posts = pl.concat(
            restore_blank_columns(frame.filter(is_selected)).select(*SCHEMA, FILE_COLUMN, ROW)
            for frame in self._buffer.iter_frames()
        )
        files = posts[FILE_COLUMN].cast(pl.String)
        row_indices = self._row_indexer.get_row_indices(files, posts[ROW])
        return posts.select(*SCHEMA, file=files, row_index=row_indices)

    def compute_extent(self) -> Box:
        return validation.compute_extent(self.iter_batches())


@contextmanager
def read_posts(inputs: Sequence[Input], options: ReadOptions | None = None) -> Iterator[PostFile]:
    """Read `inputs`: files, directories of files, `-` for standard input, or data frames."""
    options = options or ReadOptions()
    with report_scratch_errors(), ExitStack() as stack:
        opened = open_inputs(inputs, stack)
        rejects_file = (
            stack.enter_context(_open_rejects_file(options.rejects, opened))
            if options.rejects
            else None
        )

        def load_posts(options: ReadOptions) -> PostFile:
            directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="hubbub-"))
            return _PostLoader(opened, options, Path(directory), rejects_file).load_posts()

        try:
            post_file = load_posts(options)
        except timestamps.AmbiguousDateOrderError as error:
            date_order = _infer_date_order(opened, options, error)
            post_file = load_posts(options.model_copy(update={"date_order": date_order}))
            post_file.summary.add_warning(f"Dates were read as {date_order}, as some must be.")
        yield post_file


def _open_rejects_file(path: Path, inputs: OpenInputs) -> IO[bytes]:
    files = (source for source in inputs.sources.values() if isinstance(source, Path))
    if path.exists() and any(map(path.samefile, files)):
        raise InputError(f"--rejects would overwrite {path}, which is an input file")
    return path.open("wb")


def _infer_date_order(inputs: OpenInputs, options: ReadOptions, error: InputError) -> str:
    """Scan `inputs` for a date that determines day-first or month-first order."""
    for named in inputs.iter_tables(options):
        with suppress(InputError):  # the load that follows reports it
            for chunk in named.table.chunks:
                names = fields.find_fields(chunk.columns, options.columns)
                for name in filter(None, (names.get("date"), names.get("time"))):
                    if (day_first := timestamps.is_day_first(chunk[name])) is not None:
                        return "day-first" if day_first else "month-first"
    raise InputError(f"{error}, or pass --date-order day-first or month-first")


class _PostLoader:
    def __init__(
        self,
        inputs: OpenInputs,
        options: ReadOptions,
        directory: Path,
        rejects_file: IO[bytes] | None,
    ) -> None:
        self.inputs, self.options = inputs, options
        key = options.pseudonym_key
        pseudonymiser = None if key is None else Pseudonymiser(key, options.source)
        self.normaliser = Normaliser(
            options,
            pseudonymiser,
            options.bbox,
            options.require_location,
            options.links,
            geoparser=get_geoparser(options.gazetteer),
        )
        self.sorter = ExternalSorter(directory / "runs")
        self.buffer, self.row_indexer = SpillBuffer(directory / "sorted"), RowIndexer()
        self.summary = ReadSummary(skipped_files=list(inputs.skipped_names))
        self.rejects = RejectionLog(self.summary, rejects_file)
        self.skip_errors: list[InputError] = []
        self.deleted_ids: dict[str, None] = {}
        self.centres: dict[str, validation.Centre] = {}  # by table name
        self.posts_by_day: Counter[int] = Counter()
        self.time_counts: Counter[str] = Counter()

    def load_posts(self) -> PostFile:
        for named in self.inputs.iter_tables(self.options, self.summary.skipped_files.append):
            with prefix_errors(named.name):
                self._read_table(named, self._open_table(named))
        if self.skip_errors and not self.posts_by_day and not self.summary.row_count:
            raise self.skip_errors[0]
        if self.options.require_location and not self.options.bbox:
            for warning in validation.check_centres(self.centres, self.options.timezone):
                self.summary.add_warning(warning)
        if self.posts_by_day:
            self._sort_posts()
        self.rejects.check_not_empty()
        self.summary.warnings += self._iter_time_warnings()
        return PostFile(
            self.options.source, self.buffer, self.summary, list(self.deleted_ids), self.row_indexer
        )

    def _open_table(self, named: NamedTable) -> Iterator[pl.DataFrame]:
        """Return the chunks of `named`, or none if it holds no posts and may be skipped."""
        try:
            first_chunks = list(islice(named.table.chunks, 1))
            for chunk in first_chunks if named.is_optional else ():
                if error := self._find_missing_column(chunk.columns):
                    raise error
        except InputError as error:
            is_empty = isinstance(error, EmptyFileError)
            may_hold_posts = isinstance(error, EncodingError) and has_table_suffix(Path(named.name))
            if may_hold_posts or not (named.is_optional or is_empty):
                raise
            self.summary.skipped_files.append(f"{named.name} ({str(error).split(' among ')[0]})")
            position = len(self.skip_errors) if is_empty else 0
            self.skip_errors.insert(position, InputError(f"{named.name}: {error}"))
            return iter(())
        return chain(first_chunks, named.table.chunks)

    def _find_missing_column(self, header: list[str]) -> InputError | None:
        return fields.find_missing_column(
            header,
            self.options.columns,
            self.options.require_location,
            has_gazetteer=bool(self.options.gazetteer),
        )

    def _read_table(self, named: NamedTable, chunks: Iterator[pl.DataFrame]) -> None:
        options, row_counts = self.options, Counter[str]()
        header: dict[str, None] = {}
        missing_column, first_chunk = None, None
        for chunk_number, chunk in enumerate(chunks, 1):
            if ROW_ERROR not in chunk.columns or chunk[ROW_ERROR].has_nulls():
                header |= dict.fromkeys(chunk.columns)
                missing_column = self._find_missing_column(list(header))
            if missing_column and chunk_number >= MAX_HEADER_CHUNKS:
                break
            has_authors = "user" in fields.find_fields(header, options.columns)
            normalised = self.normaliser(chunk, options.max_time, has_authors)
            row_counts.update(accepted=normalised.posts.height, swapped=normalised.swapped_count)
            self.row_indexer.add_rows(named.name, chunk[ROW])
            self._add_rows(named.name, normalised)
            if first_chunk is None and normalised.posts.height:
                first_chunk = chunk
        if missing_column:
            raise missing_column
        self._check_row_counts(named.name, row_counts)
        if first_chunk is not None:
            self.summary.add_columns(list(header), first_chunk, options.columns)
            for note in named.table.notes:
                self.summary.add_warning(f"{named.name}: {note}")

    def _check_row_counts(self, name: str, row_counts: Counter[str]) -> None:
        min_row_count = validation.MIN_SAMPLE_SIZE if len(self.inputs.sources) > 1 else 1
        swapped_count = row_counts["swapped"]
        if swapped_count > row_counts["accepted"] and swapped_count >= min_row_count:
            reason = f"{swapped_count:,} rows are in range only when swapped"
            raise InputError(validation.SWAPPED_COORDINATES_MESSAGE.format(reason=reason))
        self.rejects.check_file(name, row_counts["accepted"], min_row_count)

    def _add_rows(self, name: str, normalised: NormalisedRows) -> None:
        posts, times = normalised.posts, normalised.times
        file_column = pl.lit(name, pl.Categorical).alias(FILE_COLUMN)
        self.rejects.add_rows(normalised.rejected.with_columns(file_column))
        self.time_counts.update(naive=times.naive_count, ambiguous=times.ambiguous_count)
        self.deleted_ids |= dict.fromkeys(normalised.deleted_ids)
        if posts.height:
            for note in normalised.notes:
                self.summary.add_warning(note)
            self.posts_by_day.update(dict((posts["time"] // DAY).value_counts().rows()))
            self.sorter.add_posts(posts.with_columns(file_column))
            if name not in self.centres or posts.height > self.centres[name].post_count:
                self.centres[name] = validation.compute_centre(posts)

    def _sort_posts(self) -> None:
        start, end = validation.find_inlier_time_range(self.posts_by_day)
        in_time_range = pl.col("time").is_between(start, end, "left") | (
            not self.options.require_location
        )
        is_deleted = pl.col("id").is_in(list(self.deleted_ids))
        for partition in self.sorter.iter_partitions():
            if self.deleted_ids:
                self.summary.rejected += Counter(
                    {reasons.DELETED: partition.filter(is_deleted).height}
                )
                partition = partition.filter(~is_deleted)
            self._reject_posts(partition.filter(~in_time_range), reasons.OUTLIER_TIME)
            posts, duplicates = sort_and_deduplicate(partition.filter(in_time_range))
            self._reject_posts(duplicates, reasons.DUPLICATE)
            if posts.height:
                self._accept_posts(posts)

    def _reject_posts(self, posts: pl.DataFrame, reason: str) -> None:
        reported = posts.select(FILE_COLUMN, ROW, *REPORTED_FIELDS, reason=pl.lit(reason))
        self.rejects.add_rows(reported.with_columns(pl.from_epoch("time").dt.to_string("%FT%TZ")))

    def _accept_posts(self, posts: pl.DataFrame) -> None:
        if not self.summary.accepted_count:
            self.summary.first_time = posts["time"][0]
            if self.options.require_location:
                validation.check_times_of_day(posts)
        self.summary.accepted_count += posts.height
        self.summary.last_time = posts["time"][-1]
        self.buffer.add_frame(posts)

    def _iter_time_warnings(self) -> Iterator[str]:
        if self.time_counts["naive"] and not self.options.timezone:
            yield "Times have no time zone, so UTC was assumed; --timezone sets another."
        if ambiguous_count := self.time_counts["ambiguous"]:
            yield f"{ambiguous_count:,} ambiguous local times were read as their first occurrence."
