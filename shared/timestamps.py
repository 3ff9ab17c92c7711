"""Parsing of timestamps in common formats into integer epoch seconds."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import cast

import polars as pl

from hubbub.errors import InputError
from hubbub.tables.values import normalize_width, to_floats, to_strings
from hubbub.time_zones import get_zone_offsets, load_zone_names, localize_times, resolve_zone
from hubbub.times import DAY, HOUR, MINUTE

SPREADSHEET_EPOCH = 25_569  # the serial number of 1 January 1970

_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d(:\d\d)?(\.\d+)?(Z|[+-]\d\d:?\d\d)?", re.ASCII)
_TIME_OF_DAY = (
    r"(?i)^(?P<before>.*?)(?:^|[\sT_,日])(?P<hour>[0-9]{1,2}):(?P<minute>[0-5][0-9])"
    r"(?::(?P<second>[0-5][0-9]|60)(?:[.,][0-9]+)?)?\s*(?:(?P<meridiem>[ap])\.?m\.?)?"
    r"\s*(?P<zone>[a-z]{0,5})\s*(?P<offset>(?:[+-][0-9]{1,2}(?::?[0-9]{2})?)?)"
    r"(?P<after>(?:\s+[0-9]{4})?)(?:\s*(?:\(.*\)|\[.*\])|\s+[a-z]{3,5})?$"
)
_ZONE_SUFFIX = r"[ \[]+([A-Za-z]{2,}(?:/[A-Za-z][\w+-]*){1,2})\]?$"  # an IANA name
_NUMERIC_DATE = r"^([0-9]{1,2})([/.-])([0-9]{1,2})[/.-]([0-9]{4}|[0-9]{2})\b"
_COMPACT = r"^([0-9]{4})([0-9]{2})([0-9]{2})[T _]([0-9]{2})([0-9]{2})([0-9]{2})"
_IGNORED_TOKENS = re.compile(
    r"(?i)\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|\bat\b|(?<=\d)(?:st|nd|rd|th|[年月日])|(?<=sep)t\b"
)
_DATE_FORMATS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%Y %b %d")


class AmbiguousDateOrderError(InputError):
    """Every date is valid both day-first and month-first."""


@dataclass(frozen=True)
class ParsedTimes:
    seconds: pl.Series  # null where blank or unparseable
    naive_count: int  # values that name no zone, interpreted in the `zone` argument
    ambiguous_count: int  # naive values in an hour that a DST transition repeats
    row_zone_count: int = 0  # values interpreted in their zone from `row_zones`
    unknown_zones: tuple[str, ...] = ()  # of `row_zones`


def parse_timestamps(
    column: pl.Series,
    zone: str = "UTC",
    *,
    day_first: bool | None = None,
    allow_date_only: bool = False,
    fold: pl.Series | None = None,
    strict: bool = True,
    row_zones: pl.Series | None = None,
) -> ParsedTimes:
    """Parse a column of strings, numbers or datetimes.

    Naive times are interpreted in their `row_zones` (IANA names, abbreviations or UTC offsets),
    or else in `zone`. An ambiguous local time resolves to its first occurrence
    unless `fold` is true for its row; a nonexistent one uses the offset before the transition. With
    `allow_date_only`, a date without a time is midnight. Otherwise it is null, and a column of
    mostly such dates raises `InputError`. If `strict` is false, values that would raise are null
    instead.
    """
    parsed = _parse_column(column, zone, day_first, strict)
    if not allow_date_only and (date_only := parsed["date_only"]).any():
        if strict and date_only.sum() > parsed["seconds"].count() / 2:
            value = str(column.filter(date_only)[0])
            raise InputError(f"dates such as {value!r} have no time of day, which is required")
        parsed = parsed.with_columns(seconds=pl.when(~date_only).then("seconds"))
    seconds, local = parsed["seconds"], parsed["local"] & parsed["seconds"].is_not_null()
    if not local.any():
        return ParsedTimes(seconds, 0, 0)
    first, last = (seconds, seconds) if zone == "UTC" else localize_times(seconds, zone)
    is_naive, row_zone_count, unknown_zones = local, 0, []
    if (names := parsed["zone"]).count() or row_zones is not None:
        names = names if row_zones is None else names.fill_null(row_zones)
        first, last, is_naive = first.clone(), last.clone(), local.clone()
        for name, indices in _group_indices(names.set(~local, None)):
            if (row_zone := resolve_zone(name, zone)) is None:
                unknown_zones.append(name)
                continue
            row_first, row_last = localize_times(seconds.gather(indices), row_zone)
            first.scatter(indices, row_first)
            last.scatter(indices, row_last)
            is_naive.scatter(indices, False)
            row_zone_count += parsed["zone"].gather(indices).null_count()
    resolved = first if fold is None else last.zip_with(fold, first)
    return ParsedTimes(
        resolved.zip_with(local, seconds),
        int(is_naive.sum()),
        int((local & (first != last)).sum()),
        row_zone_count,
        tuple(sorted(unknown_zones)),
    )


def _group_indices(names: pl.Series) -> Iterator[tuple[str, pl.Series]]:
    groups = names.to_frame("name").with_row_index().drop_nulls().group_by("name").agg("index")
    return zip(groups["name"], groups["index"], strict=True)


def parse_timestamp(text: str, zone: str = "UTC") -> int:
    """Parse one command-line timestamp. A date without a time is midnight in `zone`."""
    seconds = parse_timestamps(pl.Series([text]), zone, allow_date_only=True).seconds[0]
    if seconds is None:
        raise InputError(f"invalid timestamp {text!r}: expected a format such as 2024-03-31T18:30")
    return seconds


def is_day_first(column: pl.Series) -> bool | None:
    """Infer the date order from values such as 31/01/2024. Return None if it is ambiguous."""
    first, separator, second, _ = (
        to_strings(column).str.extract_groups(_NUMERIC_DATE).struct.unnest()
    )
    day_first_count = ((first.cast(pl.Int8) > 12) | (separator == ".")).sum()
    month_first_count = (second.cast(pl.Int8) > 12).sum()
    return day_first_count > month_first_count if day_first_count != month_first_count else None


def _parse_column(
    column: pl.Series, zone: str, day_first: bool | None, strict: bool
) -> pl.DataFrame:
    """Return the columns `seconds`, `local` (no UTC offset), `date_only` and `zone` (IANA)."""
    if isinstance(dtype := column.dtype, pl.Datetime | pl.Date):
        local = getattr(dtype, "time_zone", None) is None
        return _build_result(column.dt.epoch("s"), local, dtype == pl.Date)
    if dtype.is_numeric():
        return _parse_numeric(column)
    column = column.cast(pl.String)
    parsed = _parse_iso(column)
    for parser in (
        _parse_numeric,
        lambda remaining: _parse_free_form(remaining, zone, day_first, strict),
    ):
        unparsed_indices = (parsed["seconds"].is_null() & column.is_not_null()).arg_true()
        if len(unparsed_indices):
            reparsed = parser(column.gather(unparsed_indices))
            parsed = pl.DataFrame(
                [part.scatter(unparsed_indices, reparsed[part.name]) for part in parsed]
            )
    return parsed


def _build_result(seconds: pl.Series, local: bool, date_only: bool = False) -> pl.DataFrame:
    return seconds.to_frame("seconds").with_columns(
        local=local, date_only=date_only, zone=pl.lit(None, pl.String)
    )


def _parse_iso(column: pl.Series) -> pl.DataFrame:
    """Fast path: parse the rows that share the format of the first ISO 8601 value."""
    matches = (_ISO.fullmatch(text) for text in column.head(20).drop_nulls())
    if not (first_match := next(filter(None, matches), None)):
        return _build_result(pl.repeat(None, len(column), dtype=pl.Int64, eager=True), False)
    separator, second, fraction, zone = first_match.groups()
    zone_format = "Z" if zone == "Z" else "%#z" if zone else ""
    pattern = (
        f"%Y-%m-%d{separator}%H:%M{':%S' if second else ''}{'%.f' if fraction else ''}{zone_format}"
    )
    times = column.str.to_datetime(pattern, time_unit="ms", strict=False, cache=False)
    return _build_result(times.dt.epoch("s"), local=not zone)


def _parse_numeric(column: pl.Series) -> pl.DataFrame:
    """Parse epoch seconds to nanoseconds, spreadsheet serial days, and YYYYMMDDhhmmss."""
    if column.dtype.is_integer() and column.count():  # usually epoch seconds, which need no parsing
        lowest, highest = cast(tuple[int, int], (column.min(), column.max()))
        if 2100e4 < lowest <= highest < 1e11:
            return _build_result(column.cast(pl.Int64), local=False)
    n = pl.col("n")
    serial = n.is_between(20_000, 80_000)
    day = n.is_between(1900e4, 2100e4)
    digits = day | n.is_between(1900e8, 2100e8) | n.is_between(1900e10, 2100e10)
    padded = pl.when(digits).then(n).cast(pl.Int64).cast(pl.String).str.pad_end(14, "0")
    unit = pl.when(n < 1e11).then(1).when(n < 1e14).then(1e3).when(n < 1e17).then(1e6)
    seconds = (
        pl.when(serial)
        .then(((n - SPREADSHEET_EPOCH) * DAY).round())
        .when(digits)
        .then(padded.str.to_datetime("%Y%m%d%H%M%S", strict=False).dt.epoch("s"))
        .when(n.is_between(0, 1e19))
        .then((n / unit.otherwise(1e9)).floor())
    )
    date_only = (day | (serial & (n % 1 == 0).all())).fill_null(False)
    flags = {
        "local": (serial | digits).fill_null(False),
        "date_only": date_only,
        "zone": pl.lit(None, pl.String),
    }
    return to_floats(column).to_frame("n").select(seconds=seconds.cast(pl.Int64), **flags)


def _parse_free_form(
    column: pl.Series, zone: str, day_first: bool | None, strict: bool
) -> pl.DataFrame:
    """Extract the time of day by regex, then parse the few distinct dates individually."""
    column = to_strings(column).str.head(80).str.replace(_COMPACT, "$1-$2-$3 $4:$5:$6")
    column = normalize_width(column)
    zone_names = column.str.extract(_ZONE_SUFFIX)
    if zone_names.count():
        is_known = zone_names.str.to_lowercase().is_in(list(load_zone_names())).fill_null(False)
        column = column.str.replace(_ZONE_SUFFIX, "").zip_with(is_known, column)
        zone_names = zone_names.set(~is_known, None)
    parts = column.str.extract_groups(_TIME_OF_DAY).struct.unnest()
    dates = (parts["before"] + parts["after"]).fill_null(column)
    distinct = dates.drop_nulls().unique()
    if day_first is None and strict:
        _check_year_is_last(distinct)
    day_first = is_day_first(distinct) if day_first is None else day_first
    midnights = _parse_dates(distinct.to_list(), day_first, strict)
    midnight = dates.replace_strict(distinct, midnights, default=None, return_dtype=pl.Int64)

    hour, minute, second = (pl.col(name).cast(pl.Int64) for name in ("hour", "minute", "second"))
    afternoon = pl.col("meridiem").str.to_lowercase() == "p"
    hours = pl.when(hour <= 24).then((hour % 12 + 12 * afternoon).fill_null(hour))
    time_of_day = hours * HOUR + minute * MINUTE + second.fill_null(0)
    named_offset = (
        pl.col("zone").str.to_uppercase().replace_strict(get_zone_offsets(zone), default=None)
    )
    offset = named_offset + _parse_utc_offset(pl.col("offset"))
    return parts.select(
        seconds=midnight + pl.when(hour.is_null()).then(0).otherwise(time_of_day - offset),
        local=(pl.col("zone") + pl.col("offset")).fill_null("") == "",
        date_only=hour.is_null() & midnight.is_not_null(),
        zone=zone_names,
    )


def _check_year_is_last(dates: pl.Series) -> None:
    """Reject dates such as 24-03-11, 24-03-12, whose last field varies more than the first."""
    first, _, _, last = dates.str.extract_groups(_NUMERIC_DATE).struct.unnest().drop_nulls()
    if (last.str.len_bytes() == 2).all() and last.n_unique() > first.n_unique() > 0:
        raise InputError(f"{dates.min()!r} may start with its year; write dates as 2024-03-31")


def _parse_utc_offset(zone: pl.Expr) -> pl.Expr:
    digits = zone.str.replace_all(r"[^0-9]", "")
    number = digits.cast(pl.Int64, strict=False).fill_null(0)
    hhmm = pl.when(digits.str.len_bytes() > 2).then(number).otherwise(number * 100)
    sign = 1 - 2 * zone.str.contains("-", literal=True).cast(pl.Int64)
    return sign * (hhmm // 100 * HOUR + hhmm % 100 * MINUTE)


def _parse_dates(dates: list[str], day_first: bool | None, strict: bool) -> pl.Series:
    orders = (True, False) if day_first is None else (day_first,)
    interpretations = [{_parse_date(date, order) for order in orders} for date in dates]
    ambiguous = [
        date for date, options in zip(dates, interpretations, strict=True) if len(options) > 1
    ]
    if strict and ambiguous:
        date = min(ambiguous)
        raise AmbiguousDateOrderError(
            f"{date!r} may be day/month or month/day; write dates as 2024-03-31"
        )
    return pl.Series(
        [options.pop() if len(options) == 1 else None for options in interpretations],
        dtype=pl.Int64,
    )


def _parse_date(date: str, day_first: bool) -> int | None:
    if not (6 <= len(date) <= 40):
        return None
    words = " ".join(re.findall(r"[^\W\d_]+|\d+", _IGNORED_TOKENS.sub(" ", date)))
    order = "%d %m" if day_first else "%m %d"
    for pattern in (*_DATE_FORMATS, f"{order} %Y", f"{order} %y"):
        with suppress(ValueError):
            return int(datetime.strptime(words, pattern).replace(tzinfo=UTC).timestamp())
    return None
