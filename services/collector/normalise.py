"""Validate rows from any source and convert them to posts."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING

import polars as pl

from hubbub import timestamps
from hubbub.authorless import to_authorless_users
from hubbub.config.area import Area, Box
from hubbub.config.sources import ParseOptions, SourceSettings
from hubbub.gazetteer.loading import get_geoparser
from hubbub.posts import SCHEMA
from hubbub.services.collector import coordinates, fields, locating, post_times, reasons
from hubbub.services.collector.identity import (
    MAX_ID_BYTES,
    Pseudonymiser,
    derive_content_ids,
    is_valid_id,
)
from hubbub.tables import ROW, ROW_ERROR, to_floats, to_strings
from hubbub.tables.layout import DELETED_ID
from hubbub.tables.values import NULL_LITERALS, is_blank

if TYPE_CHECKING:
    from hubbub.gazetteer.geoparser import Geoparser

MAX_TEXT_LENGTHS = {
    "venue": 500,
    "title": 1000,
    "text": 10_000,
    "tags": 2000,
    "url": 2000,
    "image": 2000,
}
VALID_TIME_RANGE = (631_152_000, 3_471_292_800)  # epoch seconds, 1990 to 2080
REPORTED_FIELDS = ("id", "time", "lat", "lon")  # of a rejected row; excludes the author

# NUL, CR, combining mark
_NEEDS_CLEANUP_PATTERN = r"[\x00\r\u0300-\u036f\u1161-\u1175\u3099\u309a]"
# A number with more digits than a float or a spreadsheet cell holds.
_INEXACT_NUMBER_PATTERN = r"^[0-9](?:[.,][0-9]+)?[Ee]\+[0-9]{2}$"
# Each matches at least the values that its cleanup changes.
_UNTRIMMED_OR_NULL_PATTERN = rf"^\s|\s$|^(?:{'|'.join(map(re.escape, NULL_LITERALS))})$"
_IS_DIRTY_TEXT = pl.first().str.contains(f"{_UNTRIMMED_OR_NULL_PATTERN}|{_NEEDS_CLEANUP_PATTERN}")
_IS_DIRTY_IDENTIFIER = pl.first().str.contains(rf"{_UNTRIMMED_OR_NULL_PATTERN}|^$|\x00|\.0|[Ee]\+")
_EMPTY_REJECTIONS = pl.DataFrame(
    schema={ROW: pl.UInt32} | dict.fromkeys(("reason", *REPORTED_FIELDS), pl.String)
)


@dataclass(frozen=True)
class NormalisedRows:
    posts: pl.DataFrame  # `SCHEMA` plus `ROW`
    rejected: pl.DataFrame  # `ROW`, `reason` and the raw `REPORTED_FIELDS`
    times: timestamps.ParsedTimes
    swapped_count: int  # rejected rows that are in range with latitude and longitude swapped
    deleted_ids: list[str]  # named by deletion notices among the rows
    notes: list[str]  # one sentence per guess or changed value


@dataclass(frozen=True)
class Normaliser:
    parse_options: ParseOptions
    pseudonymiser: Pseudonymiser | None  # None keeps raw authors, for the push client
    bbox: Box | None = None
    require_location: bool = True  # also requires a valid date; camera clocks are often unset
    keep_links: bool = True
    strict: bool = True  # raise on an ambiguous column; if False, reject only the affected rows
    geoparser: "Geoparser | None" = None  # locates the rows that have no coordinates

    def __call__(
        self,
        table: pl.DataFrame,
        max_time: float = VALID_TIME_RANGE[1],
        has_authors: bool | None = None,
    ) -> NormalisedRows:
        """Split `table` into posts and rejected rows. Entirely blank rows are dropped.

        Unless `has_authors`, each row is one reporter. The default is whether any row has a user.
        """
        deleted_ids: list[str] = []
        if DELETED_ID in table.columns:
            deleted_ids = list(filter(is_valid_id, parse_post_ids(table[DELETED_ID])))
        column_names = fields.find_fields(table.columns, self.parse_options.columns)
        notes: list[str] = []
        raw = self._select_fields(table, column_names, notes)
        if self.strict:
            fields.check_columns(column_names, raw)
        times, time_notes = post_times.parse_times(
            raw["time"], table, column_names, self.parse_options, self.strict
        )
        rows = raw.with_columns(
            id=parse_post_ids(raw["id"]),
            user=parse_identifiers(raw["user"]),
            time=times.seconds,
            lat=coordinates.parse_degrees(raw["lat"], "NS"),
            lon=coordinates.parse_degrees(raw["lon"], "EW"),
            precision=to_floats(raw["precision"]),
            located_from_text=_parse_flags(raw["located_from_text"]),
        )
        if self.geoparser:
            rows = locating.locate_rows(rows, self.geoparser)
        if has_authors is None:
            has_authors = "user" in self.parse_options.columns or rows["user"].count() > 0
        if not has_authors:
            rows = rows.with_columns(user=pl.lit(""))
        reason = _build_reason_expression(self.bbox, self.require_location, bool(self.geoparser))
        row_reasons = rows.with_columns(max_time=max_time).select(reason).to_series()
        rejected, swapped_count = _EMPTY_REJECTIONS, 0
        if (is_invalid := row_reasons.is_not_null()).any():
            rejected = _build_rejections(raw.filter(is_invalid), row_reasons.filter(is_invalid))
            is_swapped = ~_is_in_bbox(self.bbox, "lat", "lon") & _is_in_bbox(
                self.bbox, "lon", "lat"
            )
            swapped_count = rows.filter(is_invalid, is_swapped).height
            rows = rows.filter(~is_invalid)
        if self.strict:
            notes += [*time_notes, *_list_value_notes(raw, column_names)]
        posts = self._build_posts(rows, has_authors)
        return NormalisedRows(posts, rejected, times, swapped_count, deleted_ids, notes)

    def _select_fields(
        self, table: pl.DataFrame, column_names: Mapping[str, str], notes: list[str]
    ) -> pl.DataFrame:
        """Return `table` with canonical field names, and null for missing fields."""
        null_column = pl.repeat(None, table.height, dtype=pl.String, eager=True)
        columns = {
            field: table[column_names[field]] if field in column_names else null_column
            for field in (*SCHEMA, "address")
        }
        if "time" in column_names:
            columns["time"] = post_times.select_times(
                table, column_names, self.parse_options, self.strict
            )
        for field in column_names.keys() & fields.PAIR_FIELDS:
            cells = to_strings(table[name := column_names[field]])
            points, is_guess = coordinates.split_points(cells, field, self.strict)
            if is_guess:
                notes.append(f"{name!r} was read as latitude, then longitude.")
            if name == column_names.get("venue"):
                columns["venue"] = _replace_masked(cells, points["lat"].is_not_null(), None)
                cells = (
                    cells if self.require_location and not points["lat"].count() else null_column
                )
            # An unreadable cell stands in for its latitude, so that the rejection shows it.
            columns["lat"] = points["lat"].fill_null(cells)
            columns["lon"] = points["lon"].fill_null(cells.str.replace(r"(?s).+", "?"))
        row_errors = table.get_column(ROW_ERROR, default=null_column)
        return pl.DataFrame({ROW: table[ROW], ROW_ERROR: row_errors, **columns})

    def _build_posts(self, rows: pl.DataFrame, has_authors: bool) -> pl.DataFrame:
        lat, lon = pl.col("lat"), pl.col("lon")
        has_location = (lat.abs() <= 90) & (lon.abs() <= 180) & ((lat != 0) | (lon != 0))
        posts = rows.with_columns(
            pl.when(has_location).then(pl.col("lat", "lon")).otherwise(float("nan")),
            *(_parse_text(rows[name], max_length) for name, max_length in MAX_TEXT_LENGTHS.items()),
            precision=pl.col("precision").fill_null(0).clip(0, 2e7).cast(pl.Float32),
            located_from_text=pl.col("located_from_text").fill_null(False),
        )
        if posts["id"].has_nulls():
            posts = posts.with_columns(pl.col("id").fill_null(derive_content_ids(posts)))
        if self.pseudonymiser and has_authors:
            posts = posts.with_columns(user=self.pseudonymiser(posts["user"]))
        elif self.pseudonymiser:
            # With the time, since two files may number their rows alike.
            hashes = self.pseudonymiser(posts["id"]) ^ posts["time"]
            posts = posts.with_columns(user=to_authorless_users(hashes))
        if not self.keep_links:
            posts = posts.with_columns(url=pl.lit(""))
        return posts.select(*SCHEMA, ROW)


@cache
def _build_reason_expression(
    bbox: Box | None, require_location: bool, has_geoparser: bool
) -> pl.Expr:
    time, lat, lon = pl.col("time"), pl.col("lat"), pl.col("lon")
    checks = {
        reasons.INVALID_TIME: time.is_null(),
        reasons.NO_USER: pl.col("user").is_null(),
        reasons.ID_TOO_LONG: pl.col("id").str.len_bytes() > MAX_ID_BYTES,
    }
    if require_location:
        checks |= {
            reasons.OUTLIER_TIME: ~time.is_between(*VALID_TIME_RANGE),
            reasons.FUTURE_TIME: time > pl.col("max_time"),
            reasons.NOT_LOCATED: locating.LACKS_COORDINATES if has_geoparser else pl.lit(False),
            reasons.INVALID_COORDINATES: lat.is_null() | lon.is_null(),
            reasons.COORDINATES_OUT_OF_RANGE: (lat.abs() > 90) | (lon.abs() > 180),
            reasons.ZERO_COORDINATES: (lat == 0) & (lon == 0),
            reasons.OUTSIDE_AREA: ~_is_in_bbox(bbox, "lat", "lon"),
        }
    branches = (pl.when(check).then(pl.lit(reason)) for reason, check in checks.items())
    return pl.coalesce(ROW_ERROR, *branches).alias("reason")


def _is_in_bbox(bbox: Box | None, lat: str, lon: str) -> pl.Expr:
    south, west, north, east = bbox or (-90, -180, 90, 180)
    return pl.col(lat).is_between(south, north) & pl.col(lon).is_between(west, east)


def create_source_normaliser(
    area: Area,
    settings: SourceSettings,
    pseudonymiser: Pseudonymiser | None = None,
    keep_links: bool = True,
) -> Normaliser:
    """Return the normaliser of a live source, which rejects bad rows instead of raising."""
    return Normaliser(
        settings.resolve_timezone(area),
        pseudonymiser,
        area.bbox,
        keep_links=keep_links,
        strict=False,
        geoparser=get_geoparser(area.gazetteer, settings.is_worldwide, area.keywords),
    )


def parse_identifiers(column: pl.Series) -> pl.Series:
    """Return `column` as strings, undoing the 12 to 12.0 conversion of spreadsheets."""
    return _clean_matches(column, _IS_DIRTY_IDENTIFIER, _clean_identifiers)


def parse_post_ids(column: pl.Series) -> pl.Series:
    """Return post ids, with null where the id is missing or rounded by a spreadsheet."""
    return _clean_matches(column, _IS_DIRTY_IDENTIFIER, _clean_post_ids)


def _clean_matches(
    column: pl.Series, is_dirty: pl.Expr, clean: Callable[[pl.Series], pl.Series]
) -> pl.Series:
    """Return `column` as strings, with `clean` applied where `is_dirty`.

    Each Polars call has a fixed cost that dominates a small push, and clean values take only one.
    """
    if column.null_count() == len(column):
        return column.cast(pl.String)
    column = column if column.dtype == pl.String else to_strings(column)
    indices = column.to_frame().select(pl.arg_where(is_dirty)).to_series()
    return (
        column.clone().scatter(indices, clean(column.gather(indices))) if len(indices) else column
    )


def _clean_identifiers(column: pl.Series) -> pl.Series:
    cleaned = to_strings(column).str.replace_all("\0", "")
    return to_strings(cleaned.str.replace(r"^(\d+)\.0$", "$1"))


def _clean_post_ids(column: pl.Series) -> pl.Series:
    ids = _clean_identifiers(column)
    return _replace_masked(
        ids, ids.is_in(NULL_LITERALS) | ids.str.contains(_INEXACT_NUMBER_PATTERN), None
    )


def _replace_masked(column: pl.Series, mask: pl.Series, replacement: str | None) -> pl.Series:
    return column.set(mask.fill_null(False), replacement) if mask.any() else column


def _parse_flags(column: pl.Series) -> pl.Series | bool:
    if column.null_count() == len(column):
        return False
    return to_strings(column).is_in(["true", "True", "1"])


def _parse_text(column: pl.Series, max_length: int) -> pl.Expr:
    if column.null_count() == len(column):
        return pl.lit("").alias(column.name)
    is_dirty = _IS_DIRTY_TEXT | (pl.first().str.len_bytes() > max_length)
    cleaned = _clean_matches(column, is_dirty, partial(_clean_text, max_length=max_length))
    return pl.lit(cleaned).fill_null("")


def _clean_text(column: pl.Series, max_length: int) -> pl.Series:
    column = to_strings(column).fill_null("")
    column = _replace_masked(column, column.is_in(NULL_LITERALS), "")
    if len(dirty_indices := column.str.contains(_NEEDS_CLEANUP_PATTERN).arg_true()):
        cleaned = (
            column.gather(dirty_indices).str.replace_all("\0", "").str.replace_all(r"\r\n?", "\n")
        )
        column.scatter(dirty_indices, cleaned.str.normalize("NFC"))
    return column.str.head(max_length) if (column.str.len_bytes() > max_length).any() else column


def _list_value_notes(raw: pl.DataFrame, column_names: Mapping[str, str]) -> list[str]:
    notes = []
    for field, consequence in (("id", "ids were generated"), ("user", "similar ids may merge")):
        if to_strings(raw[field].head(1000)).str.contains(_INEXACT_NUMBER_PATTERN).any():
            notes.append(f"{column_names[field]!r} has rounded numbers, so {consequence}.")
    for field, max_length in MAX_TEXT_LENGTHS.items():
        if (column := raw[field]).dtype != pl.String:
            continue
        if (column.filter(column.str.len_bytes() > max_length).str.len_chars() > max_length).any():
            notes.append(f"{column_names[field]!r} was cut to {max_length:,} characters.")
    return notes


def _build_rejections(raw: pl.DataFrame, row_reasons: pl.Series) -> pl.DataFrame:
    blank = {name: pl.lit(is_blank(raw[name])) for name in ("user", "time", "lat", "lon", "text")}
    reason = pl.col("reason")
    specific_reason = (
        pl.when((reason == reasons.INVALID_TIME) & blank["time"])
        .then(pl.lit(reasons.NO_TIME))
        .when((reason == reasons.INVALID_COORDINATES) & (blank["lat"] | blank["lon"]))
        .then(pl.lit(reasons.NO_COORDINATES))
        .otherwise(reason)
    )
    reported = (to_strings(raw[name]).str.head(80) for name in REPORTED_FIELDS)
    rejected = pl.DataFrame([raw[ROW], row_reasons, *reported]).with_columns(reason=specific_reason)
    return rejected.filter(~pl.all_horizontal(blank.values()) | raw[ROW_ERROR].is_not_null())
