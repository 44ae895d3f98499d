"""Index vectors on a GPU: range checks, offsets, order and stream compaction.

The functions that check indices also accept NumPy arrays.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sptensor._arguments import indices
from sptensor._arguments.shapes import MAX_AXIS_SIZE
from sptensor._backend.cuda import arrays, binding
from sptensor._backend.cuda.arrays import GpuArray, on_its_device, stream, uninitialised
from sptensor._core.checks import Arg
from sptensor._core.kernels.indices import CANONICAL, SORTED, UNSORTED
from sptensor._core.storage import Compressed, coordinate_dtype, index_dtype
from sptensor._tuning.backend import MAX_BUFFER_TO_VIEW_RATIO
from sptensor._typing import DType

_INT32, _INT64 = np.dtype(np.int32), np.dtype(np.int64)


def as_integers(function: str, what: object, value: Any, floats: bool = False) -> GpuArray:
    if not isinstance(value, arrays.ndarray):
        return indices.as_integers(function, what, value, floats)
    if value.dtype.kind in "iu":
        return value
    if floats and value.dtype.kind == "f":
        return indices.as_integers(function, what, arrays.to_host(value), floats)
    if value.size:
        raise TypeError(f"{function}: {what} must hold integers, but has dtype {value.dtype}")
    return uninitialised(value.shape, _INT32)


def inferred_size(index: GpuArray) -> int:
    if isinstance(index, np.ndarray):
        return indices.inferred_size(index)
    low, high = extremes(as_kernel_index(index))
    if low < 0:  # An error follows, and only the host has the true value of a huge uint64.
        return indices.inferred_size(arrays.to_host(index))
    return min(high + 1, MAX_AXIS_SIZE)


def out_of_range(function: str, what: object, index: GpuArray, size: int, bound: str) -> str:
    return indices.out_of_range(function, what, arrays.to_host(index), size, bound)


def checked_index(index: GpuArray, size: int, dtype: DType, share: bool) -> GpuArray | None:
    vector = as_kernel_index(index)
    low, high = extremes(vector)
    if low < 0 or high >= size:
        return None
    if vector.dtype != dtype:
        return arrays.cast_dense(vector, dtype)
    shared = not isinstance(index, np.ndarray) and arrays.overlaps(vector, [index])
    return arrays.copy_array(vector) if shared and not share else vector.view()


def as_kernel_index(index: GpuArray) -> GpuArray:
    """Return a contiguous int32 or int64 vector. Values beyond int64 become negative."""
    if isinstance(index, np.ndarray):
        return arrays.upload(indices.as_kernel_index(index))
    dtype = _INT32 if np.can_cast(index.dtype, _INT32) else _INT64
    return arrays.cast_dense(arrays.as_contiguous(index), dtype).reshape(index.size)


@on_its_device
def extremes(vector: GpuArray, narrowed: GpuArray = None) -> tuple[int, int]:
    """Return the minimum and maximum, or (0, -1) if empty. This waits for the stream.

    The same pass casts the vector into `narrowed`, which is int32.
    """
    return binding.extremes(stream(), vector, narrowed, arrays.scratch) if len(vector) else (0, -1)


def checked_indptr(function: str, what: Arg, given: GpuArray, count: int, share: bool) -> GpuArray:
    indptr = checked_index(given, count + 1, index_dtype(count), share)
    spans_entries = indptr is not None and extremes(indptr) == (0, count)
    if spans_entries and order_of([indptr], len(given)) != UNSORTED:
        return indptr
    # The host finds the position, and raises the error.
    return arrays.upload(
        indices.checked_indptr(function, what, arrays.to_host(given), count, share)
    )


def compress_rows(rows: GpuArray, row_count: int) -> GpuArray:
    return lower_bound(rows, row_count + 1)


def compress(
    parts: Sequence[GpuArray], mask: GpuArray, indptr: GpuArray = None
) -> tuple[Sequence[GpuArray], GpuArray]:
    positions = true_positions(mask)
    if len(positions) == len(mask):
        return parts, indptr
    pointers = None if indptr is None else lower_bound(positions, indptr)
    return [arrays.take(part, positions) for part in parts], pointers


def try_transpose(storage: Compressed) -> None:
    """A GPU has no separate route for small matrices."""


def arange(count: int, step: int = 1) -> GpuArray:
    """Return the first `count` multiples of `step`, from 0."""
    out = uninitialised(count, index_dtype(max(count - 1, 1) * step))
    binding.flatten(stream(), out, None, None, step - 1)
    return out


@on_its_device
def flatten(coords: Sequence[GpuArray], sizes: Sequence[int], dtype: Any = None) -> GpuArray:
    """Return the C-order offsets of trusted coordinates, by default in the narrowest dtype."""
    dtype = coordinate_dtype([math.prod(sizes)]) if dtype is None else dtype
    flat = coords[0]
    if len(coords) == 1 and flat.dtype != dtype:
        coords, sizes = [flat, flat], [0, 0]  # flat * 0 + flat is a fast cast.
    for index, size in zip(coords[1:], sizes[1:], strict=True):
        flat, major = uninitialised(len(index), dtype), flat
        binding.flatten(stream(), flat, major, index, size)
    return flat


@on_its_device
def unflatten(flat: GpuArray, sizes: Sequence[int]) -> list[GpuArray]:
    """Return the coordinates of C-order offsets."""
    coords, dtype = [], coordinate_dtype(sizes)
    for axis in range(len(sizes) - 1, 0, -1):
        major, minor = (
            uninitialised(len(flat), flat.dtype if axis > 1 else dtype),
            uninitialised(len(flat), dtype),
        )
        binding.unflatten(stream(), major, minor, flat, sizes[axis])
        coords.append(minor)
        flat = major
    return [arrays.cast_dense(flat, dtype), *coords[::-1]] if sizes else []


@on_its_device
def lower_bound(keys: GpuArray, needles: GpuArray | int) -> GpuArray:
    """Return how many sorted keys are below each needle. A number n stands for range(n)."""
    count, given = (needles, None) if isinstance(needles, int) else (len(needles), needles)
    out = arrays.empty("indptr", (count,), index_dtype(len(keys)))
    binding.search(stream(), out, keys, given, 0)
    return out


@on_its_device
def expand_indptr(indptr: GpuArray, count: int, dtype: DType) -> GpuArray:
    """Return the major index of each of the `count` entries."""
    major = uninitialised(count, dtype)
    binding.search(stream(), major, indptr[1:], None, 1)
    return major


@on_its_device
def compare_neighbours(coords: Sequence[GpuArray]) -> GpuArray:
    """Compare each entry with the previous one: -1 if less, 0 if equal, else 1. A 1 is appended."""
    signs = uninitialised(len(coords[0]) + 1, np.int8)
    for axis, index in enumerate(coords):
        binding.compare_neighbours(stream(), signs, index, axis > 0)
    return signs


def order_of(coords: Sequence[GpuArray], count: int, indptr: GpuArray = None) -> int:
    if count < 2:
        return CANONICAL
    if not coords:
        return SORTED
    if indptr is not None:
        coords = [expand_indptr(indptr, count, index_dtype(len(indptr))), *coords]
    return (UNSORTED, SORTED, CANONICAL)[extremes(compare_neighbours(coords))[0] + 1]


@on_its_device
def true_positions(flags: GpuArray) -> GpuArray:
    """Return where a contiguous array of bytes is not zero. This waits for the stream."""
    positions = uninitialised(flags.size, index_dtype(flags.size))
    if not flags.size:
        return positions
    found = binding.select(stream(), positions, flags.reshape(flags.size), arrays.scratch)
    if MAX_BUFFER_TO_VIEW_RATIO * found < flags.size:
        return arrays.copy_array(positions[:found])
    return positions[:found]
