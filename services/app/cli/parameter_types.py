"""Click types for lists of numbers, durations and times."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

import click

from hubbub.times import DAY, HOUR, MINUTE

SECONDS_PER_UNIT = {"s": 1, "m": MINUTE, "h": HOUR, "d": DAY}


class FieldListType(click.ParamType):
    """Splits a value such as S,W,N,E into its fields, which a settings model then validates."""

    def __init__(self, syntax: str, separator: str) -> None:
        self.name, self.separator = syntax, separator

    def get_metavar(self, param: Any, ctx: Any) -> str:
        return self.name

    def convert(self, value: Any, param: Any, ctx: Any) -> list[str]:
        fields = value.lower().split(self.separator)
        if len(fields) != self.name.count(self.separator) + 1:
            raise click.UsageError(f"{param.opts[0]} expects {self.name}, got {value!r}")
        return fields


BOX, GRID = FieldListType("S,W,N,E", ","), FieldListType("ROWSxCOLS", "x")


class FloatFieldsType(click.ParamType):
    """Parses comma-separated numbers into a dict keyed by `fields`."""

    def __init__(self, *fields: str) -> None:
        self.fields = fields
        self.name = ",".join(field.rpartition("_")[2] for field in fields)

    def convert(self, value: Any, param: Any, ctx: Any) -> dict[str, float]:
        try:
            return dict(zip(self.fields, map(float, value.split(",")), strict=True))
        except ValueError:
            self.fail(f"{value!r} is not {self.name.upper()}", param, ctx)


class DurationType(click.ParamType):
    name = "span"

    def convert(self, value: Any, param: Any, ctx: Any) -> dict[str, int]:
        if (seconds := _parse_duration(value)) is None:
            self.fail(f"{value!r} is not a duration such as 90s, 30m, 2h or 7d", param, ctx)
        return {"seconds": seconds}


class TimestampType(click.ParamType):
    name = "time"

    def convert(self, value: Any, param: Any, ctx: Any) -> datetime:
        try:
            age_seconds = _parse_duration(value)
            return (
                datetime.fromisoformat(value)
                if age_seconds is None
                else datetime.now(UTC) - timedelta(seconds=age_seconds)
            )
        except (ValueError, OverflowError):
            self.fail(f"{value!r} is not a time such as 2h (ago) or 2012-12-01T18:00", param, ctx)


class CountPerDurationType(click.ParamType):
    """Parses a value such as 3/30m into a dict with the keys `count_field` and `duration_field`."""

    name = "n/span"

    def __init__(self, count_field: str, duration_field: str) -> None:
        self.count_field, self.duration_field = count_field, duration_field

    def convert(self, value: Any, param: Any, ctx: Any) -> dict[str, Any]:
        count, separator, duration = value.partition("/")
        if not separator:
            self.fail(f"{value!r} is not a count and a duration, such as 3/30m", param, ctx)
        return {
            self.count_field: click.IntRange(1, 10_000).convert(count, param, ctx),
            self.duration_field: DurationType().convert(duration, param, ctx),
        }


def _parse_duration(text: str) -> int | None:
    match = re.fullmatch(r"(\d{1,9})([smhd])", text)
    return int(match[1]) * SECONDS_PER_UNIT[match[2]] if match else None
