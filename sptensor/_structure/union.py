"""Two canonical storages of one format, shape and tail, over the positions of either."""

from typing import cast

import numpy as np

from sptensor._backend.cpu.arrays import round_to
from sptensor._backend.cpu.groups import run_of_each, runs_of
from sptensor._backend.cpu.ufuncs import evaluate, loop_of
from sptensor._core.dtypes import accumulator, supported_dtype
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.runtime import pages
from sptensor._core.runtime.numpy_loops import Loop
from sptensor._core.runtime.tier import merge_path
from sptensor._core.storage import Compressed, Coordinates, index_dtype
from sptensor._structure.filters import drop_zeros
from sptensor._typing import Array, DType, S


def combine(function: str, ufunc: np.ufunc, a: S, b: S, dtype: DType) -> S:
    """Return the nonzero elements of ufunc(a, b), which has this `dtype` and keeps zero."""
    supported_dtype(function, "the result", dtype)
    loop = loop_of(ufunc, accumulator(a.data.dtype), accumulator(b.data.dtype))
    if ufunc is np.nextafter and accumulator(dtype) != dtype:
        loop = None  # A step in single precision would be rounded away.
    if loop is None or not _suits_kernel(a) or _share_a_pattern(a, b):
        a, b = aligned(a, b)
        with np.errstate(all="ignore"):
            return drop_zeros(cast(S, a.with_data(evaluate(ufunc, a.data, b.data))))
    x, y, wide = loop.dtypes
    result = _unite(a, a.data.astype(x, copy=False), b, b.data.astype(y, copy=False), wide, loop)
    if wide == dtype:
        return result
    return drop_zeros(cast(S, result.with_data(round_to(result.data, dtype))))


def overlay(a: S, b: S) -> S:
    """Return every entry of `b`, and those of `a` at other positions. They have one dtype."""
    if _suits_kernel(a):
        return _unite(a, a.data, b, b.data, a.data.dtype, None)
    coords, slots, count = _slots(a, b)
    data = pages.empty((count, *a.data.shape[1:]), a.data.dtype)
    data[slots[: len(a.data)]] = a.data
    data[slots[len(a.data) :]] = b.data
    return cast(S, Coordinates(data, coords, a.shape, CANONICAL))


def aligned(a: S, b: S) -> tuple[S, S]:
    """Return both with the pattern of their union."""
    if _share_a_pattern(a, b):
        return a, b
    if _suits_kernel(a):
        blank_a = cast(S, a.with_data(np.zeros(len(a.data), b.data.dtype)))
        blank_b = cast(S, b.with_data(np.zeros(len(b.data), a.data.dtype)))
        return overlay(blank_b, a), overlay(blank_a, b)
    coords, slots, count = _slots(a, b)
    results = []
    for storage, own in zip((a, b), np.split(slots, [len(a.data)]), strict=True):
        data = pages.empty((count, *a.data.shape[1:]), storage.data.dtype, zeroed=True)
        data[own] = storage.data
        results.append(cast(S, Coordinates(data, coords, a.shape, CANONICAL)))
    return results[0], results[1]


def _share_a_pattern(a: S, b: S) -> bool:
    if len(a.data) != len(b.data):
        return False
    return all(
        x is y or (x[-16:].tobytes() == y[-16:].tobytes() and np.array_equal(x, y))
        for x, y in zip(a.index_arrays, b.index_arrays, strict=True)
    )


def _bits(storage: Coordinates) -> list[int]:
    return [(size - 1).bit_length() for size in storage.sparse_shape]


def _suits_kernel(storage: Coordinates | Compressed) -> bool:
    if isinstance(storage, Compressed):
        return True
    return storage.data.ndim == 1 and bool(storage.coords) and sum(_bits(storage)) < 64


def _slots(a: S, b: S) -> tuple[list[Array], Array, int]:
    """Return the union's coordinates, the place there of each entry of both, and its length."""
    count = len(a.data) + len(b.data)
    if not a.index_arrays:
        return [], np.zeros(count, np.int32), min(count, 1)
    both = [np.concatenate(pair) for pair in zip(a.index_arrays, b.index_arrays, strict=True)]
    coords, runs, order = runs_of(both, a.sparse_shape)
    return coords, run_of_each(runs, order), len(runs) - 1


def _unite(a: S, x: Array, b: S, y: Array, dtype: DType, loop: Loop | None) -> S:
    room, not_equal = len(x) + len(y), loop and loop_of(np.not_equal, dtype, dtype)
    data = pages.empty(room, dtype)
    if isinstance(a, Coordinates):
        coords = [pages.empty(room, index.dtype) for index in a.coords]
        sides = (data, coords, None), (x, a.coords, None), (y, b.index_arrays, None)
        count = merge_path.union(*sides, _bits(a), loop, not_equal)
        coords = [_trimmed(pages.seal(index), count) for index in coords]
        return cast(S, Coordinates(_trimmed(data, count), coords, a.shape, CANONICAL))
    indices = pages.empty(room, a.indices.dtype)
    indptr = pages.empty(len(a.indptr), index_dtype(room))
    operands = (x, (a.indices,), a.indptr), (y, b.index_arrays[:1], b.index_arrays[1])
    count = merge_path.union((data, (indices,), indptr), *operands, (63,), loop, not_equal)
    parts = _trimmed(data, count), _trimmed(pages.seal(indices), count)
    indptr = indptr.astype(index_dtype(count), copy=False)
    return cast(S, Compressed(a.format, *parts, indptr, a.shape, CANONICAL))


def _trimmed(array: Array, count: int) -> Array:
    """A view keeps the whole array's addresses, so a much shorter part is worth a copy."""
    return array[:count].copy() if 2 * count < len(array) else array[:count]
