"""Readers for tabular files: delimited text, JSON, Parquet, workbooks, and archives of them."""

from hubbub.tables.layout import ROW, ROW_ERROR, Layout, create_missing_column_error, find_columns
from hubbub.tables.reader import read_table
from hubbub.tables.values import to_floats, to_strings

__all__ = [
    "ROW",
    "ROW_ERROR",
    "Layout",
    "create_missing_column_error",
    "find_columns",
    "read_table",
    "to_floats",
    "to_strings",
]
