"""Backtests the forecaster on a file of hourly counts."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hubbub import timestamps
from hubbub.config.area import Area
from hubbub.config.sources import ParseOptions
from hubbub.config.validation import validate_options
from hubbub.errors import InputError
from hubbub.services.app.api.backtest import run_backtest
from hubbub.services.app.api.hourly_counts import HourlyCounts, read_counts
from hubbub.services.app.api.results import Result
from hubbub.times import format_rfc3339

QUANTILE_PERCENTS = np.arange(5, 100, 5)


class Forecasts(Result):
    """The result of `forecast_counts`."""

    table_names = ("forecasts",)

    def __init__(self, forecasts: pl.DataFrame, notes: list[str]) -> None:
        self.forecasts, self.notes = forecasts, notes
        series_count = forecasts["series"].n_unique()
        totals = f"Forecast {forecasts.height:,} rows of {series_count:,} series."
        self.summary = "\n".join([*notes, totals])


def forecast_table(
    source: Path | pl.DataFrame, start: str, absent_is_zero: bool, options: Mapping[str, Any]
) -> Forecasts:
    """Forecast the counts in `source` from timestamp `start` on. `options` are `Area` fields.

    With `absent_is_zero`, an hour without a row has a count of zero instead of a missing count.
    """
    settings = dict(options)
    parse_options = validate_options(ParseOptions, {"date_order": settings.pop("date_order", None)})
    area = validate_options(Area, settings)
    if area.method != "paper" and (options.get("engine") or area.kernel):
        raise InputError("--engine and --kernel require --method paper")
    try:
        start_time = timestamps.parse_timestamp(start, area.timezone)
    except InputError as error:
        raise InputError(f"--start: {error}") from None
    counts = read_counts(source, area.timezone, absent_is_zero, parse_options.day_first)
    if start_time > counts.times[-1]:
        raise InputError(f"--start is after the last count, at {format_rfc3339(counts.times[-1])}")
    if absent_is_zero:
        counts = counts.fill_absent_with_zeros(start_time)
    table = build_forecast_table(counts, area, start_time)
    if not table["expected"].count():
        raise InputError(f"too little history: {_describe_min_history(area)}")
    return Forecasts(table, [*counts.notes, *_list_warnings(counts, table, area)])


def build_forecast_table(counts: HourlyCounts, area: Area, start_time: int) -> pl.DataFrame:
    """Return a forecast per row of `counts` from `start_time` on, sorted by series and time."""
    means, variances = run_backtest(area, counts.times, counts.users, start_time)
    series_indices, hour_indices = np.nonzero(
        (counts.has_row & (counts.times >= start_time)[:, None]).T
    )
    users, mean, variance = (
        array[hour_indices, series_indices] for array in (counts.users, means, variances)
    )
    distribution = area.detection_method.distribution
    quantile_values = distribution.compute_quantiles(QUANTILE_PERCENTS / 100, mean, variance)
    table = pl.DataFrame(
        {
            "series": pl.Series(counts.series).gather(series_indices),
            "time": pl.from_epoch(pl.Series(counts.times[hour_indices]), "s").dt.replace_time_zone(
                "UTC"
            ),
            "count": users,
            "expected": mean,
            "p_value": distribution.compute_tail_probability(users, mean, variance),
            **{
                f"q{percent:02}": quantile_values[:, i]
                for i, percent in enumerate(QUANTILE_PERCENTS)
            },
        },
        nan_to_null=True,
    )
    rounded = table.with_columns(pl.col("expected", r"^q\d+$").round(4))
    integer_columns = [c.name for c in rounded.select("count", r"^q\d+$") if (c == c.floor()).all()]
    return rounded.cast(dict.fromkeys(integer_columns, pl.Int64))


def _describe_min_history(area: Area) -> str:
    days = area.detection_method.min_history_days
    return f"this method needs {'a day' if days == 1 else f'{days} whole days'} of counts"


def _list_warnings(counts: HourlyCounts, table: pl.DataFrame, area: Area) -> list[str]:
    absent_count = np.count_nonzero(~counts.has_row)
    no_forecast_count = table["expected"].null_count()
    warning_counts = {
        "Hours with no row, taken as not collected (see --absent-is-zero)": absent_count,
        "Rows left out because the clocks skipped their hour": counts.skipped_row_count,
        f"Rows with no forecast, since {_describe_min_history(area)}": no_forecast_count,
    }
    return [f"{message}: {count:,}" for message, count in warning_counts.items() if count]
