"""Typed tables: Parquet, Arrow, GeoPackage and data frames. Points become two columns."""

import json
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing
from typing import IO, Any

import numpy as np
import polars as pl
import polars.selectors as cs

from hubbub.errors import InputError
from hubbub.tables.layout import CHUNK_ROWS, ROW, Layout, check_column_count

TYPED_CHUNK_ROWS = 4 * CHUNK_ROWS
GEOMETRY = "geometry"  # the default name of the geometry column, and the prefix of its coordinates
_ENVELOPE_BYTES = (0, 32, 48, 48, 64)  # of a GeoPackage geometry, by its envelope indicator


def read_parquet(stream: IO[bytes], layout: Layout) -> Iterator[pl.DataFrame]:
    try:
        metadata = json.loads(pl.read_parquet_metadata(stream).get("geo", "null"))
        column = metadata["primary_column"] if metadata else GEOMETRY
        crs = metadata["columns"][column].get("crs") if metadata else None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise InputError("invalid GeoParquet metadata") from None
    stream.seek(0)
    return iter_frame_chunks(pl.scan_parquet(stream), column, crs)


def read_arrow(stream: IO[bytes], layout: Layout) -> Iterator[pl.DataFrame]:
    return iter_frame_chunks(pl.scan_ipc(stream))


def read_geopackage(stream: IO[bytes], layout: Layout) -> Iterator[pl.DataFrame]:
    """Yield the rows of the only point layer."""
    with tempfile.NamedTemporaryFile(prefix="hubbub-") as copy:
        shutil.copyfileobj(stream, copy)
        copy.flush()
        try:
            with closing(sqlite3.connect(f"file:{copy.name}?immutable=1", uri=True)) as db:
                yield from _read_point_layer(db)
        except sqlite3.Error as error:
            raise InputError(f"not a readable GeoPackage: {error}") from None


def _read_point_layer(db: sqlite3.Connection) -> Iterator[pl.DataFrame]:
    layers = db.execute(
        "SELECT table_name, column_name, definition FROM gpkg_geometry_columns"
        " JOIN gpkg_spatial_ref_sys USING (srs_id)"
        " JOIN sqlite_master ON name = table_name AND type = 'table'"
        " WHERE geometry_type_name IN ('POINT', 'GEOMETRY')"
    ).fetchall()
    if len(layers) != 1:
        raise InputError(f"expected one point layer, found {[layer[0] for layer in layers]}")
    name, geometry_column, definition = layers[0]
    crs = None if definition.startswith(("undefined", "LOCAL_CS")) else definition
    cursor = db.execute('SELECT * FROM "{}"'.format(name.replace('"', '""')))
    names, first_row = [column[0] for column in cursor.description], 1
    while rows := cursor.fetchmany(CHUNK_ROWS):
        columns = dict(zip(names, zip(*rows, strict=True), strict=True))
        wkb = [_strip_geopackage_header(blob) for blob in columns.pop(geometry_column)]
        frame = pl.DataFrame(columns, strict=False).with_columns(
            pl.Series(GEOMETRY, wkb, pl.Binary)
        )
        yield _flatten_frame(frame, GEOMETRY, crs).with_row_index(ROW, first_row)
        first_row += len(rows)


def _strip_geopackage_header(blob: object) -> bytes | None:
    if not isinstance(blob, bytes) or len(blob) < 8:
        return None
    return blob[8 + _ENVELOPE_BYTES[min(blob[3] >> 1 & 7, 4)] :]


def iter_frame_chunks(
    table: pl.LazyFrame, geometry_column: str = GEOMETRY, crs: Any = None
) -> Iterator[pl.DataFrame]:
    """Yield `table` in flat chunks. The points of `geometry_column` are in `crs`, or degrees."""
    check_column_count(table.collect_schema().len())
    for start in range(0, table.select(pl.len()).collect().item() or 1, TYPED_CHUNK_ROWS):
        chunk = table.slice(start, TYPED_CHUNK_ROWS).collect()
        yield _flatten_frame(chunk, geometry_column, crs).with_row_index(ROW, start + 1)


def _flatten_frame(frame: pl.DataFrame, geometry_column: str, crs: Any) -> pl.DataFrame:
    """Return `frame` with only scalars and lists of them. Struct fields get dotted names."""
    frame = frame.with_columns(
        column.ext.storage() for column in frame if isinstance(column.dtype, pl.BaseExtension)
    )
    if geometry_column in frame.columns and (points := _decode_points(frame[geometry_column])):
        lon, lat = to_degrees(*points, crs)
        coordinates = {f"{GEOMETRY}.lon": lon, f"{GEOMETRY}.lat": lat}
        frame = frame.drop(geometry_column).with_columns(
            pl.Series(name, values, nan_to_null=True) for name, values in coordinates.items()
        )
    while structs := frame.select(cs.struct()).columns:
        frame = frame.unnest(structs, separator=".")
    frame = frame.with_columns(
        cs.array().arr.to_list(),
        (cs.categorical() | cs.enum() | cs.by_dtype(pl.Time, pl.Null)).cast(pl.String),
        (pl.datetime(2000, 1, 1) + cs.duration()).dt.to_string("%T").name.keep(),
    )
    frame = frame.drop(cs.binary(), cs.object(), cs.list(cs.nested() | cs.binary()))
    return frame.rename({name: f"{name.strip()} #" for name in frame.columns if name[:1] == " "})


def _decode_points(geometry: pl.Series) -> tuple[np.ndarray, np.ndarray] | None:
    """Return x and y of WKB or GeoArrow points, with NaN for other geometries."""
    if isinstance(geometry.dtype, pl.Struct) and {"x", "y"} <= set(geometry.struct.fields):
        return geometry.struct["x"].to_numpy(), geometry.struct["y"].to_numpy()
    return decode_wkb_points(geometry) if geometry.dtype == pl.Binary else None


def decode_wkb_points(wkb: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return x and y of each WKB point, binary or hexadecimal, with NaN for any other value."""
    import shapely

    return get_point_coordinates(shapely.from_wkb(wkb.to_numpy(), on_invalid="ignore"))


def get_point_coordinates(geometries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return x and y of Shapely `geometries`, with NaN for any that is not a single position."""
    import shapely

    west, south, east, north = shapely.bounds(geometries).T
    is_point = (west == east) & (south == north)
    return np.where(is_point, west, np.nan), np.where(is_point, south, np.nan)


def to_degrees(x: np.ndarray, y: np.ndarray, crs: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return longitude and latitude in WGS 84. Without a `crs`, those are `x` and `y`."""
    if not crs:
        return x, y
    import pyproj

    try:
        return pyproj.Transformer.from_crs(crs, "OGC:CRS84", always_xy=True).transform(x, y)
    except pyproj.exceptions.ProjError:
        raise InputError(f"unknown coordinate reference system {str(crs)[:60]!r}") from None
