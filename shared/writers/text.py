"""Text formats: CSV, JSON Lines and GeoJSON."""

import json
from collections.abc import Iterator
from typing import IO, Any

import polars as pl
import polars.selectors as cs

from hubbub.export import build_feature

FOOTPRINT = "footprint"
CHUNK_ROWS = 50_000
_FORMULA_PATTERN = r"^\s*[-+=@]"
_NEGATIVE_NUMBER_PATTERN = r"^-[0-9]+(?:[.,][0-9]+)?$"


def format_times(frame: pl.DataFrame, utc_format: str = "%FT%TZ") -> pl.DataFrame:
    return frame.with_columns(
        cs.datetime(time_zone="*").dt.convert_time_zone("UTC").dt.to_string(utc_format),
        cs.datetime(time_zone=None).dt.to_string("%FT%T"),
    )


def join_lists(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(cs.list().cast(pl.List(pl.String)).list.join(";"))


def escape_formulas(strings: pl.Expr) -> pl.Expr:
    """Put an apostrophe before text that a spreadsheet would evaluate. Numbers are unchanged."""
    is_number = strings.str.contains(_NEGATIVE_NUMBER_PATTERN)
    is_formula = strings.str.contains(_FORMULA_PATTERN) & ~is_number
    return pl.when(is_formula).then(strings.str.replace("^", "'")).otherwise(strings)


def write_csv(frame: pl.DataFrame, output: IO[bytes], name: str) -> None:
    frame = join_lists(frame).with_columns(escape_formulas(cs.string()))
    frame = format_times(frame.with_columns(cs.string().replace("", None)))
    for start in range(0, frame.height or 1, CHUNK_ROWS):
        output.write(frame.slice(start, CHUNK_ROWS).write_csv(include_header=not start).encode())


def write_json_lines(frame: pl.DataFrame, output: IO[bytes], name: str) -> None:
    output.writelines(_encode_json(row) + b"\n" for row in _iter_json_rows(frame))


def write_geojson(frame: pl.DataFrame, output: IO[bytes], name: str) -> None:
    output.write(b'{"type": "FeatureCollection", "features": [')
    for index, row in enumerate(_iter_json_rows(frame)):
        output.write(b", " * bool(index) + _encode_json(build_feature(row)))
    output.write(b"]}")


def _iter_json_rows(frame: pl.DataFrame) -> Iterator[dict[str, Any]]:
    for row in format_times(frame).iter_rows(named=True):
        if row.get(FOOTPRINT):
            import shapely

            row[FOOTPRINT] = shapely.from_wkt(row[FOOTPRINT]).__geo_interface__
        yield row


def _encode_json(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode()
