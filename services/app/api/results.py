"""The base class of the Python API's results."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import polars as pl

from hubbub.errors import InputError
from hubbub.writers import geospatial, write_frame

if TYPE_CHECKING:
    import geopandas
    import pandas


class Result:
    """A set of Polars frames. A `table` argument names one; the default is the first."""

    table_names: ClassVar[tuple[str, ...]]
    summary: str  # what was read, skipped, guessed and found

    def to_pandas(self, table: str | None = None) -> "pandas.DataFrame":
        return self._get_frame(table).to_pandas()

    def to_geopandas(self, table: str | None = None) -> "geopandas.GeoDataFrame":
        """Return `table` with points as its geometry, and any `footprint` as polygons."""
        import geopandas

        if not geospatial.has_points(frame := self._get_frame(table)):
            raise InputError(f"{table or self.table_names[0]} has no coordinates")
        geometries = {
            name: geopandas.GeoSeries(shapes, crs=geospatial.WGS84_SRS_ID)
            for name, shapes in geospatial.build_geometries(frame).items()
        }
        return geopandas.GeoDataFrame(frame.to_pandas().assign(**geometries), geometry="geometry")

    def write_table(self, path: str | PathLike[str], table: str | None = None) -> None:
        """Write `table` as .csv, .jsonl, .geojson, .parquet, .gpkg or .xlsx."""
        write_frame(self._get_frame(table), Path(path).expanduser(), table or self.table_names[0])

    def _get_frame(self, table: str | None) -> pl.DataFrame:
        if table is not None and table not in self.table_names:
            raise InputError(f"unknown table {table!r}; expected {', '.join(self.table_names)}")
        return getattr(self, table or self.table_names[0])

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.summary}>"
