"""Index arrays as users give them, and their range checks."""

from typing import Any

import numpy as np

from sptensor._core import pages
from sptensor._core.bounds import all_below
from sptensor._ops.shapes import is_integer
from sptensor._ops.values import as_array, is_plain
from sptensor._typing import Array, DType

_KERNEL_DTYPES = (np.dtype(np.int64), np.dtype(np.int32))


def as_integers(function: str, what: object, value: Any) -> Array:
    """Return `value` as an array of any integer dtype, or of Python ints if none holds them."""
    if type(value) is np.ndarray and value.dtype.kind in "iu":
        return value
    array = as_array(function, what, value)
    if array.dtype.kind in "iu":
        return array
    if array.size == 0:
        return np.empty(array.shape, np.int32)
    if isinstance(value, list | tuple | int):
        exact = np.array(value, object)
        if all(map(is_integer, exact.reshape(-1))):
            return exact
    raise TypeError(f"{function}: {what} must hold integers, but has dtype {array.dtype}")


def for_kernels(index: Array) -> Array:
    """Return a contiguous int32 or int64 vector. What int64 cannot hold comes out negative."""
    if index.dtype in _KERNEL_DTYPES and index.ndim == 1 and is_plain(index):
        return index
    if index.dtype == object:
        index = np.where((index >= 0) & (index < 2**63), index, -1)
    return index.astype(np.int32 if np.can_cast(index.dtype, np.int32) else np.int64, "C").ravel()


def inferred_size(index: Array) -> int:
    """Return the largest index plus one, limited so that a range check catches the absurd."""
    return min(max(int(index.max()) + 1, 0), 2**63 - 1) if index.size else 0


def out_of_range(function: str, what: object, index: Array, size: int, bound: str) -> str:
    """Describe the first index outside [0, size). `bound` says where `size` comes from."""
    position = int(np.argmax(for_kernels(index).astype(np.int64).view(np.uint64) >= size))
    value = int(index.reshape(-1)[position])
    place = tuple(map(int, np.unravel_index(position, index.shape))) if index.ndim > 1 else position
    if value < 0:
        bound = f"an index cannot be negative and {bound}"
    return f"{function}: {what} holds {value} at position {place}, but {bound}"


def stored(index: Array, size: int, dtype: DType, share: bool) -> Array | None:
    """Return `index` ready to be stored as `dtype`, or None if it strays outside [0, size)."""
    plain = for_kernels(index)
    if plain.dtype == dtype and share:
        return plain.view() if all_below(plain, size) else None
    copy = pages.empty(len(plain), dtype)
    return copy if all_below(plain, size, copy) else None
