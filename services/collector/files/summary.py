"""Counts of accepted and rejected rows, and the rejects file."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import IO

import polars as pl

from hubbub.errors import InputError
from hubbub.export import strip_control_characters
from hubbub.services.collector import fields, reasons
from hubbub.services.collector.normalise import REPORTED_FIELDS
from hubbub.tables import ROW
from hubbub.tables.layout import INTERNAL_COLUMNS
from hubbub.times import format_rfc3339
from hubbub.writers.text import escape_formulas

FILE_COLUMN = " file"
MAX_LISTED_NAMES = 20


@dataclass
class ReadSummary:
    accepted_count: int = 0
    rejected: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)
    skipped_files: list[str] = field(default_factory=list)  # also archive members and sheets
    ignored_columns: list[str] = field(default_factory=list)
    first_time: int = 0
    last_time: int = 0

    @property
    def row_count(self) -> int:
        return self.accepted_count + self.rejected.total()

    def add_warning(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)

    def add_columns(
        self, header: list[str], sample: pl.DataFrame, overrides: Mapping[str, str]
    ) -> None:
        """Record which columns of a table were guessed or ignored. `sample` has its first rows."""
        columns = fields.find_fields(header, overrides)
        ignored = [name for name in header if name not in (*columns.values(), *INTERNAL_COLUMNS)]
        self.ignored_columns = list(dict.fromkeys([*self.ignored_columns, *ignored]))
        if "user" not in columns:
            self.add_warning(
                "There is no author column, so each row counts as one reporter"
                + ("; --column user=COLUMN names one." if ignored else ".")
            )
        for field_name, column in fields.list_guessed_fields(header, overrides).items():
            self.add_warning(f"{column!r} was read as the {field_name}.")
        if columns.keys().isdisjoint(("text", "title")) and (name := _find_prose(sample, ignored)):
            self.add_warning(
                f"There is no text column; if it is {name!r}, pass --column text={name}."
            )

    def format_summary(self) -> str:
        time_range = f"{format_rfc3339(self.first_time)} to {format_rfc3339(self.last_time)}"
        skipped = (
            f"; skipped {self.rejected.total():,} ({self.format_rejections()})"
            if self.rejected
            else ""
        )
        rows, posts = format_count(self.row_count, "row"), format_count(self.accepted_count, "post")
        sentences = [f"Read {rows}: kept {posts}, {time_range}{skipped}.", *self.warnings]
        if self.skipped_files:
            sentences.append(f"Skipped files: {_format_names(self.skipped_files)}.")
        if self.ignored_columns:
            sentences.append(f"Ignored columns: {_format_names(self.ignored_columns)}.")
        return strip_control_characters(" ".join(sentences))

    def format_rejections(self) -> str:
        return format_reason_counts(self.rejected)


def _find_prose(sample: pl.DataFrame, names: list[str]) -> str | None:
    """Return the column among `names` with the most letters, if its cells are like sentences."""
    letter_counts = {
        column.name: cells.str.count_matches(r"\p{L}").to_numpy().mean()
        for column in sample.head(1000)
        if column.name in names
        and column.dtype == pl.String
        and (cells := column.drop_nulls()).str.contains(r"\p{L} \p{L}|\p{Lo}").sum()
        > len(cells) / 4
    }
    return max(letter_counts, key=letter_counts.__getitem__, default=None)


def _format_names(names: list[str]) -> str:
    remainder = f" and {len(names) - MAX_LISTED_NAMES:,} more" * (len(names) > MAX_LISTED_NAMES)
    return ", ".join(names[:MAX_LISTED_NAMES]) + remainder


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def format_reason_counts(rejected: Counter[str]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in rejected.most_common())


class RejectionLog:
    """Count rejected rows in `summary`, and write them to `output` as CSV if it is set."""

    def __init__(self, summary: ReadSummary, output: IO[bytes] | None) -> None:
        self.summary, self.output = summary, output
        self.counts_by_file: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.examples: dict[tuple[str, str], str] = {}  # by file and reason
        if output:
            output.seek(0)
            output.truncate()
            output.write(",".join(("file", "row", "reason", *REPORTED_FIELDS)).encode() + b"\n")

    def add_rows(self, rows: pl.DataFrame) -> None:
        if rows.is_empty():
            return
        groups = rows.group_by(FILE_COLUMN, "reason", maintain_order=True).agg(
            pl.all().first(), pl.len()
        )
        for group in groups.iter_rows(named=True):
            file, reason = group[FILE_COLUMN], group["reason"]
            self.summary.rejected[reason] += group["len"]
            self.counts_by_file[file][reason] += group["len"]
            self.examples.setdefault((file, reason), _format_example(group))
        if self.output:
            cells = pl.col(FILE_COLUMN, ROW, "reason", *REPORTED_FIELDS).cast(pl.String)
            escaped = rows.select(escape_formulas(cells))
            self.output.write(escaped.write_csv(include_header=False).encode())

    def check_file(self, file: str, accepted_count: int, min_row_count: int) -> None:
        """Raise `InputError` if over half the rows of `file` have non-benign rejections."""
        rejected = self.counts_by_file[file]
        errors = Counter({r: n for r, n in rejected.items() if r not in reasons.BENIGN})
        row_count = accepted_count + rejected.total()
        if row_count >= min_row_count and errors.total() > row_count / 2:
            example = self.examples[file, errors.most_common(1)[0][0]]
            raise InputError(f"{_format_rejection_ratio(rejected, row_count)}, such as {example}")

    def check_not_empty(self) -> None:
        summary = self.summary
        if not summary.row_count:
            raise InputError("there are no rows to read")
        if not summary.accepted_count and not self.examples:
            raise InputError("every post is named by a deletion notice")
        if not summary.accepted_count:
            (file, _), example = next(iter(self.examples.items()))
            ratio = _format_rejection_ratio(summary.rejected, summary.row_count)
            raise InputError(f"{ratio}, such as {file}, {example}")


def _format_rejection_ratio(rejected: Counter[str], row_count: int) -> str:
    reason_counts = format_reason_counts(rejected)
    return f"{rejected.total():,} of {row_count:,} rows were rejected ({reason_counts})"


def _format_example(row: dict[str, object]) -> str:
    values = ", ".join(
        f"{name} {row[name]!r}" for name in REPORTED_FIELDS[1:] if row[name] is not None
    )
    return f"row {row[ROW]}" + (values and f": {values}")
