"""Encodes columns as PostgreSQL arrays in binary format, several times faster than the driver."""

import struct
from dataclasses import dataclass
from itertools import chain

import numpy as np
import psycopg
from psycopg.adapt import Dumper
from psycopg.pq import Format

MIN_ENCODED_LENGTH = 20  # the driver is faster for a shorter list
NUMERIC_FORMATS = {"BIGINT": ">i8", "DOUBLE PRECISION": ">f8", "BOOLEAN": "?"}

# Dimension count, null flag, element type, and the dimension's length and lower bound.
_pack_header = struct.Struct(">iiIii").pack
_pack_length = struct.Struct(">i").pack


@dataclass(frozen=True)
class BinaryArray:
    data: bytes


class BinaryArrayDumper(Dumper):
    """Declares no type, so the statement must cast the parameter."""

    format = Format.BINARY

    def dump(self, array: BinaryArray) -> bytes:
        return array.data


def encode_array(values: list, type_name: str) -> BinaryArray | list:
    """Return a parameter for `%b::type_name[]`: `values` itself if the driver is to encode it."""
    is_supported = type_name == "TEXT" or type_name in NUMERIC_FORMATS
    if not is_supported or len(values) < MIN_ENCODED_LENGTH or None in values:
        return values
    header = _pack_header(1, 0, psycopg.adapters.types[type_name.lower()].oid, len(values), 1)
    if type_name == "TEXT":
        encoded = list(map(str.encode, values))
        pairs = zip(map(_pack_length, map(len, encoded)), encoded, strict=True)
        return BinaryArray(header + b"".join(chain.from_iterable(pairs)))
    elements = np.empty(len(values), [("length", ">i4"), ("value", NUMERIC_FORMATS[type_name])])
    elements["length"], elements["value"] = elements["value"].itemsize, values
    return BinaryArray(header + elements.tobytes())
