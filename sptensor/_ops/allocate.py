"""New dense arrays for kernels to fill."""

import math
from typing import Any

import numpy as np

from sptensor._core import gather
from sptensor._core.storage import index_dtype
from sptensor._typing import Array, DType, Number, Shape

_CACHE_LINE = 64
_PAGE = 1 << 12  # NumPy asks for huge pages from an array's second page on.
_HUGE_PAGE = 2 << 20
_MOST_DENSE_AXES = 64
_LARGE = 1 << 20
# From here malloc hands out fresh pages, which are zero already and cost nothing until touched.
_MAPPED = 32 << 20


def new_indptr(lines: int, count: int) -> Array:
    """Return zeros for the pointers to `count` entries. It owns its memory, so it can be sealed."""
    try:
        return np.zeros(lines + 1, index_dtype(count))
    except (MemoryError, ValueError):
        raise MemoryError(f"no room for the indptr of {lines} rows or columns; use coo") from None


def empty(function: str, shape: Shape, dtype: DType, allocate: Any = np.empty) -> Array:
    """Like np.empty, but a large array starts on a cache line, and too large is a MemoryError."""
    nbytes = math.prod(shape) * dtype.itemsize
    # A fresh array that covers whole huge pages is spared a thousand small page faults.
    unit = _HUGE_PAGE if nbytes >= _MAPPED else _CACHE_LINE
    try:
        if nbytes < _LARGE:
            return allocate(shape, dtype)
        memory = allocate(nbytes + -nbytes % unit + unit + _PAGE, np.uint8)
    except (MemoryError, ValueError):
        if len(shape) > _MOST_DENSE_AXES:
            raise
        raise MemoryError(
            f"{function}: an array of shape {shape} and dtype {dtype} is too large"
        ) from None
    return np.ndarray(shape, dtype, memory, -(memory.ctypes.data + _PAGE) % unit + _PAGE)


def zeros_are_free(shape: Shape, dtype: DType) -> bool:
    return not _LARGE <= math.prod(shape) * dtype.itemsize < _MAPPED


def zeros(function: str, shape: Shape, dtype: DType) -> Array:
    if zeros_are_free(shape, dtype):
        return empty(function, shape, dtype, np.zeros)
    out = empty(function, shape, dtype)
    fill(out, 0)
    return out


def fill(out: Array, value: Number) -> None:
    """Fill a C-contiguous array, on all threads if it is with zeros."""
    if value == 0 and out.nbytes >= _LARGE:
        gather.clear(out.reshape(-1).view(np.uint8))
    else:
        out[...] = value
