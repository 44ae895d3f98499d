"""Allocating and clearing the dense arrays that kernels fill."""

import math

import numpy as np

from sptensor._core.kernels import gather
from sptensor._core.runtime import pages
from sptensor._core.storage import index_dtype
from sptensor._tuning.backend import MIN_PARALLEL_CLEAR_BYTES, MMAP_THRESHOLD_BYTES
from sptensor._typing import Array, DType, Number, Shape

_NUMPY_MAX_NDIM = 64


def new_indptr(major_size: int, count: int) -> Array:
    """Return a zeroed `indptr` whose dtype can point to `count` entries."""
    try:
        return pages.empty(major_size + 1, index_dtype(count), zeroed=True)
    except (MemoryError, ValueError):
        raise MemoryError(
            f"indptr: no room for pointers to {major_size} rows or columns; "
            "the coo format needs none"
        ) from None


def empty(function: str, shape: Shape, dtype: DType, zeroed: bool = False) -> Array:
    """Allocate a result. If it is too large, raise a MemoryError that gives its shape."""
    try:
        return pages.empty(shape, dtype, zeroed)
    except (MemoryError, ValueError):
        if len(shape) > _NUMPY_MAX_NDIM:
            raise
        raise MemoryError(
            f"{function}: an array of shape {shape} and dtype {dtype} is too large"
        ) from None


def check_fits(function: str, count: int, entry_bytes: int) -> None:
    """Raise MemoryError if a result is too large. Overcommit might grant each array alone."""
    try:
        np.empty(max(count, 0) * max(entry_bytes, 1), np.uint8)  # A lower bound may be negative.
    except (MemoryError, ValueError):
        raise MemoryError(f"{function}: no room for a result of {count} entries or more") from None


def zeros_are_free(shape: Shape, dtype: DType) -> bool:
    """Whether zeroed memory from the allocator is as cheap as clearing it on all threads."""
    return not MIN_PARALLEL_CLEAR_BYTES <= math.prod(shape) * dtype.itemsize < MMAP_THRESHOLD_BYTES


def zeros(function: str, shape: Shape, dtype: DType) -> Array:
    if zeros_are_free(shape, dtype):
        return empty(function, shape, dtype, zeroed=True)
    out = empty(function, shape, dtype)
    fill(out, 0)
    return out


def fill(out: Array, value: Number) -> None:
    """Fill a C-contiguous array, on all threads if the array is large and `value` is zero."""
    if value == 0 and out.nbytes >= MIN_PARALLEL_CLEAR_BYTES:
        gather.clear(out.reshape(-1).view(np.uint8))
    else:
        out[...] = value
