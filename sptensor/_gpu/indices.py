"""Index vectors on a GPU: their checks, offsets and order.

The first four functions stand in for those of `_ops.indices`, and take the host's arrays too.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sptensor._core.order import CANONICAL, SORTED, UNSORTED
from sptensor._core.storage import coordinate_dtype, index_dtype
from sptensor._gpu import arrays, binding
from sptensor._gpu.arrays import GpuArray, empty, on_its_device, stream
from sptensor._ops import indices as on_host
from sptensor._ops.shapes import LONGEST_AXIS
from sptensor._typing import DType

_INT32, _INT64 = np.dtype(np.int32), np.dtype(np.int64)


def as_integers(function: str, what: object, value: Any) -> GpuArray:
    if not isinstance(value, arrays.ndarray):
        return on_host.as_integers(function, what, value)
    if value.dtype.kind in "iu":
        return value
    if value.size:
        raise TypeError(f"{function}: {what} must hold integers, but has dtype {value.dtype}")
    return empty(value.shape, _INT32)


def inferred_size(index: GpuArray) -> int:
    if isinstance(index, np.ndarray):
        return on_host.inferred_size(index)
    least, most = extremes(for_kernels(index))
    if least < 0:  # An error follows, and uint64 needs the host to word it.
        return on_host.inferred_size(arrays.download(index))
    return min(most + 1, LONGEST_AXIS)


def out_of_range(function: str, what: object, index: GpuArray, size: int, bound: str) -> str:
    return on_host.out_of_range(function, what, arrays.download(index), size, bound)


def stored(index: GpuArray, size: int, dtype: DType, share: bool) -> GpuArray | None:
    vector = for_kernels(index)
    least, most = extremes(vector)
    if least < 0 or most >= size:
        return None
    if vector.dtype != dtype:
        return arrays.cast(vector, dtype)
    shared = not isinstance(index, np.ndarray) and arrays.overlaps(vector, [index])
    return arrays.copy(vector) if shared and not share else vector.view()


def for_kernels(index: GpuArray) -> GpuArray:
    """Return a contiguous int32 or int64 vector. What int64 cannot hold comes out negative."""
    if isinstance(index, np.ndarray):
        return arrays.upload(on_host.for_kernels(index))
    dtype = _INT32 if np.can_cast(index.dtype, _INT32) else _INT64
    return arrays.cast(arrays.plain(index), dtype).reshape(index.size)


@on_its_device
def extremes(vector: GpuArray) -> tuple[int, int]:
    """Return the least and the greatest element, or (0, -1). This waits for the stream."""
    return binding.extremes(stream(), vector, arrays.scratch) if len(vector) else (0, -1)


def are_pointers(indptr: GpuArray, count: int) -> bool:
    """Whether a vector rises, never falling, from 0 to `count`."""
    return extremes(indptr) == (0, count) and order_of([indptr], len(indptr)) != UNSORTED


def numbers(count: int) -> GpuArray:
    """Return 0, 1, ... up to `count`."""
    out = empty(count, index_dtype(count))
    binding.flatten(stream(), out, None, None, 0)
    return out


@on_its_device
def flatten(coords: Sequence[GpuArray], sizes: Sequence[int], dtype: Any = None) -> GpuArray:
    """Return the C-order offsets of trusted coordinates, as narrow as they can be or `dtype`."""
    dtype = coordinate_dtype([math.prod(sizes)]) if dtype is None else dtype
    flat = coords[0]
    if len(coords) == 1 and flat.dtype != dtype:
        coords, sizes = [flat, flat], [0, 0]  # Zero times itself plus itself is a quick cast.
    for index, size in zip(coords[1:], sizes[1:], strict=True):
        flat, major = empty(len(index), dtype), flat
        binding.flatten(stream(), flat, major, index, size)
    return flat


@on_its_device
def unflatten(flat: GpuArray, sizes: Sequence[int]) -> list[GpuArray]:
    """Return the coordinates of C-order offsets."""
    coords, dtype = [], coordinate_dtype(sizes)
    for axis in range(len(sizes) - 1, 0, -1):
        major, minor = empty(len(flat), flat.dtype if axis > 1 else dtype), empty(len(flat), dtype)
        binding.unflatten(stream(), major, minor, flat, sizes[axis])
        coords.append(minor)
        flat = major
    return [arrays.cast(flat, dtype), *coords[::-1]] if sizes else []


@on_its_device
def count_below(keys: GpuArray, needles: GpuArray | int) -> GpuArray:
    """Return how many sorted keys are below each needle. A number n stands for range(n)."""
    count, given = (needles, None) if isinstance(needles, int) else (len(needles), needles)
    out = arrays.result("indptr", (count,), index_dtype(len(keys)))
    binding.search(stream(), out, keys, given, 0)
    return out


@on_its_device
def expand(indptr: GpuArray, count: int, dtype: DType) -> GpuArray:
    """Return the line that each of the `count` entries is in."""
    lines = empty(count, dtype)
    binding.search(stream(), lines, indptr[1:], None, 1)
    return lines


@on_its_device
def trend(coords: Sequence[GpuArray]) -> GpuArray:
    """Return whether each entry is before (-1), at (0) or after (1) the last, and a final 1."""
    signs = empty(len(coords[0]) + 1, np.int8)
    for axis, index in enumerate(coords):
        binding.compare_neighbours(stream(), signs, index, axis > 0)
    return signs


def order_of(coords: Sequence[GpuArray], count: int, indptr: GpuArray = None) -> int:
    if count < 2:
        return CANONICAL
    if not coords:
        return SORTED
    if indptr is not None:
        coords = [expand(indptr, count, index_dtype(len(indptr))), *coords]
    return (UNSORTED, SORTED, CANONICAL)[extremes(trend(coords))[0] + 1]


@on_its_device
def true_positions(flags: GpuArray) -> GpuArray:
    """Return where a plain array of bytes is not zero. This waits for the stream."""
    positions = empty(flags.size, index_dtype(flags.size))
    if not flags.size:
        return positions
    found = binding.select(stream(), positions, flags.reshape(flags.size), arrays.scratch)
    return arrays.copy(positions[:found]) if 2 * found < flags.size else positions[:found]
