"""Resolution of time zone names, and conversion of columns of local times to epoch seconds."""

import re
from datetime import datetime, timedelta
from functools import cache
from importlib.resources import files
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from hubbub.times import DAY, HOUR, MINUTE

_OFFSET = re.compile(
    r"(?:UTC|GMT)? ?(?P<sign>[+-]?)(?P<hours>\d\d|\d(?!\d))(?:\.0|:?(?P<minutes>\d\d))?", re.ASCII
)
# UTC offsets. Ambiguous abbreviations (CST, BST, IST) resolve only in the configured zone.
_ZONE_OFFSET_HOURS = {
    "": 0, "Z": 0, "UT": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2,
    "EEST": 3, "EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7,
}  # fmt: skip


def resolve_zone(name: str, default_zone: str) -> str | int | None:
    """Return the IANA zone or the UTC offset in seconds that `name` denotes, if any.

    An offset such as `-240` or `-300` is unknown, since it may be minutes or hours and minutes.
    """
    if match := _OFFSET.fullmatch(name):
        offset = int(match["hours"]) * HOUR + int(match["minutes"] or 0) * MINUTE
        return (-offset if match["sign"] == "-" else offset) if offset <= 14 * HOUR else None
    if "/" in name:
        return load_zone_names().get(name.lower())
    return get_zone_offsets(default_zone).get(name.upper())


@cache
def load_zone_names() -> dict[str, str]:
    return {name.lower(): name for name in files("tzdata").joinpath("zones").read_text().split()}


def get_zone_offsets(zone: str) -> dict[str, int]:
    """Return UTC offsets in seconds for the common abbreviations and for those of `zone`."""
    sample_days = (datetime(2024, month, 1, tzinfo=ZoneInfo(zone)) for month in (1, 7))
    zone_offsets = {
        f"{day:%Z}".upper(): int((day.utcoffset() or timedelta()).total_seconds())
        for day in sample_days
    }
    return {name: hours * HOUR for name, hours in _ZONE_OFFSET_HOURS.items()} | zone_offsets


def localize_times(seconds: pl.Series, zone: str | int) -> tuple[pl.Series, pl.Series]:
    """Return the earliest and the latest epoch time of each local time in a zone or UTC offset."""
    if isinstance(zone, int):
        return seconds - zone, seconds - zone
    quarters = seconds // (15 * MINUTE) * (15 * MINUTE)  # transitions are on quarter hours
    distinct = quarters.drop_nulls().unique()
    local_times = pl.from_epoch(distinct, "s")

    def to_epoch_seconds(naive: pl.Series, occurrence: Any) -> pl.Series:
        zoned = naive.dt.replace_time_zone(zone, ambiguous=occurrence, non_existent="null")
        return zoned.dt.epoch("s")

    day_before = to_epoch_seconds(pl.from_epoch(distinct - DAY, "s"), "earliest") + DAY
    offsets = (
        distinct - to_epoch_seconds(local_times, occurrence).fill_null(day_before)
        for occurrence in ("earliest", "latest")
    )
    first, last = (
        seconds - quarters.replace_strict(distinct, offset, default=None) for offset in offsets
    )
    return first, last
