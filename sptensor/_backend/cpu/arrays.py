"""Dense arrays on the CPU: copying, casting and gathering them."""

import math
from collections.abc import Iterable

import numpy as np

from sptensor._arguments.shapes import MAX_AXIS_SIZE
from sptensor._arguments.values import is_contiguous
from sptensor._core.dtypes import dtype_code
from sptensor._core.kernels import gather
from sptensor._core.kernels.indices import all_below
from sptensor._core.runtime import pages
from sptensor._tuning.backend import MIN_PARALLEL_COPY_BYTES
from sptensor._typing import Array, DType


def round_to(array: Array, dtype: DType) -> Array:
    """Round sums from their accumulator's dtype. As in a kernel, overflow is silent."""
    if array.dtype == dtype:
        return array
    with np.errstate(over="ignore", invalid="ignore"):
        return array.astype(dtype)


def as_contiguous(array: Array) -> Array:
    """Return `array` if it is C-contiguous and aligned, and otherwise a copy that is."""
    if is_contiguous(array):
        return array
    is_transposed = array.ndim == 2 and array.size and array.strides[0] == array.itemsize
    if not (is_transposed and array.flags.aligned) or dtype_code(array.dtype) is None:
        return np.array(array, order="C")
    # A transpose in cache-sized tiles gains 1.9x over NumPy's for 64 x 50,000.
    out = pages.empty(array.shape, array.dtype)
    gather.transpose(out, array.T)
    return out


def copy_array(array: Array) -> Array:
    """Return a C-contiguous copy."""
    if array.nbytes < MIN_PARALLEL_COPY_BYTES or not is_contiguous(array):
        return array.copy()
    out = pages.empty(array.shape, array.dtype)
    gather.copy(out, array)
    return out


def cast_dense(array: Array, dtype: DType) -> Array:
    """Cast the array to `dtype`, without a copy if it already has that dtype."""
    return array.astype(dtype, copy=False)


def cast_indices(index: Array, dtype: DType, copy: bool = False) -> Array:
    """Cast contiguous positions to int32 or int64, on all threads: 1.9x on two, for 4 M."""
    if index.nbytes < MIN_PARALLEL_COPY_BYTES or index.dtype.kind != "i":
        return index.astype(dtype, copy=copy)
    if index.dtype == dtype and not copy:
        return index
    out = pages.empty(len(index), dtype)
    all_below(index, MAX_AXIS_SIZE, out)
    return out


def as_rows(array: Array) -> Array:
    """View a C-contiguous array as one row for each entry."""
    if array.ndim <= 2:
        return array
    return array.reshape(len(array), math.prod(array.shape[1:]))


def take(array: Array, order: Array) -> Array:
    """Return array[order], on all threads, for a contiguous array and trusted positions."""
    out = pages.empty((len(order), *array.shape[1:]), array.dtype)
    if out.size:
        gather.gather(as_rows(out), as_rows(array), order)
    return out


def overlaps(array: Array, others: Iterable[Array]) -> bool:
    return any(np.may_share_memory(array, other) for other in others)


def is_writable(array: Array) -> bool:
    return array.flags.writeable


def to_host(array: Array) -> Array:
    return array


def to_device_of(array: Array, neighbour: Array) -> Array:
    return array


def round_decimals(array: Array, decimals: int) -> Array:
    return array.round(decimals)
