"""New dense arrays for kernels to fill."""

import math

import numpy as np

from sptensor._core.kernels import gather
from sptensor._core.runtime import pages
from sptensor._core.storage import index_dtype
from sptensor._typing import Array, DType, Number, Shape

_MOST_DENSE_AXES = 64
_LARGE = 1 << 20
_ALWAYS_FITS = 1 << 28
# From here malloc hands out fresh pages, which are zero already and cost nothing until touched.
_MAPPED = 32 << 20


def new_indptr(lines: int, count: int) -> Array:
    """Return zeros for the pointers to `count` entries."""
    try:
        return pages.empty(lines + 1, index_dtype(count), zeroed=True)
    except (MemoryError, ValueError):
        raise MemoryError(
            f"indptr: no room for pointers to {lines} rows or columns; the coo format needs none"
        ) from None


def empty(function: str, shape: Shape, dtype: DType, zeroed: bool = False) -> Array:
    """Return room for a result. Any size that is too large is a MemoryError that names it."""
    try:
        return pages.empty(shape, dtype, zeroed)
    except (MemoryError, ValueError):
        if len(shape) > _MOST_DENSE_AXES:
            raise
        raise MemoryError(
            f"{function}: an array of shape {shape} and dtype {dtype} is too large"
        ) from None


def check_fits(function: str, count: int, bytes_each: int) -> None:
    """Ask for a result in one piece: the system may promise each array, yet not have them all."""
    try:
        if count * max(bytes_each, 1) > _ALWAYS_FITS:
            np.empty(count * max(bytes_each, 1), np.uint8)
    except (MemoryError, ValueError):
        raise MemoryError(f"{function}: no room for a result of {count} entries or more") from None


def zeros_are_free(shape: Shape, dtype: DType) -> bool:
    return not _LARGE <= math.prod(shape) * dtype.itemsize < _MAPPED


def zeros(function: str, shape: Shape, dtype: DType) -> Array:
    if zeros_are_free(shape, dtype):
        return empty(function, shape, dtype, zeroed=True)
    out = empty(function, shape, dtype)
    fill(out, 0)
    return out


def fill(out: Array, value: Number) -> None:
    """Fill a C-contiguous array, on all threads if it is with zeros."""
    if value == 0 and out.nbytes >= _LARGE:
        gather.clear(out.reshape(-1).view(np.uint8))
    else:
        out[...] = value
