"""Array type aliases, and serialization of arrays for the `bytes` fields of protobuf messages."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

INT64 = "<i8"
UINT32 = "<u4"
FLOAT32 = "<f4"


def pack_array(values: ArrayLike, dtype: str) -> bytes:
    """Serialize `values` as a flat array of `dtype`."""
    return np.asarray(values, dtype=dtype).tobytes()


def unpack_array(data: bytes, dtype: str) -> NDArray[Any]:
    """Return a read-only view of `data` as an array of `dtype`."""
    return np.frombuffer(data, dtype=dtype)


def find_sorted_indices(sorted_values: Ints, keys: Ints) -> Ints:
    """Return the index of each of `keys` in `sorted_values`, or `len(sorted_values)` if absent."""
    indices = np.searchsorted(sorted_values, keys)
    if len(sorted_values):
        is_absent = sorted_values[np.minimum(indices, len(sorted_values) - 1)] != keys
        indices[is_absent] = len(sorted_values)
    return indices


def save_arrays(arrays: Mapping[str, Any]) -> bytes:
    """Serialize named arrays deterministically: equal arrays give equal bytes."""
    file = io.BytesIO()
    for array in (list(arrays), *arrays.values()):
        np.save(file, array, allow_pickle=False)
    return file.getvalue()


def load_arrays(data: bytes) -> dict[str, Any]:
    """Deserialize the output of `save_arrays`."""
    file = io.BytesIO(data)
    return {str(name): np.load(file)[()] for name in np.load(file)}
