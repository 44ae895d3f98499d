"""The union of two sparsity patterns, by merge path where the kernel applies, else by sorting.

Both operands are canonical, and have the same format, shape and dense tail.
"""

from typing import cast

import numpy as np

from sptensor._backend.cpu.arrays import copy_array, round_to
from sptensor._backend.cpu.groups import group_coordinates, run_labels
from sptensor._backend.cpu.ufuncs import evaluate, ufunc_loop
from sptensor._core.dtypes import accumulator, supported_dtype
from sptensor._core.kernels.compress import count_nonzero
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.runtime import pages
from sptensor._core.runtime.numpy_loops import Loop
from sptensor._core.runtime.tier import merge_path
from sptensor._core.storage import Coordinates, index_dtype
from sptensor._structure.filters import drop_zeros
from sptensor._structure.indices import index_parts, split_major, with_parts
from sptensor._tuning.backend import MAX_BUFFER_TO_VIEW_RATIO
from sptensor._tuning.structure import PATTERN_PROBE_SIZE
from sptensor._typing import AnyStorage, Array, DType, S


def combine(function: str, ufunc: np.ufunc, a: S, b: S, dtype: DType) -> S:
    """Return the nonzero elements of ufunc(a, b), of this `dtype`. ufunc(0, 0) must be 0."""
    supported_dtype(function, "the result", dtype)
    loop = ufunc_loop(ufunc, accumulator(a.data.dtype), accumulator(b.data.dtype))
    if ufunc is np.nextafter and accumulator(dtype) != dtype:
        loop = None  # A step in single precision would be rounded away.
    # Equal patterns need no merge, which gains 1.4x for adding CSR with 1 M entries.
    if loop is None or not (bits := _key_bits(a)) or same_pattern(a, b):
        a, b = aligned(a, b)
        with np.errstate(all="ignore"):
            return drop_zeros(cast(S, a.with_data(evaluate(ufunc, a.data, b.data))))
    x, y, wide = loop.dtypes
    left, right = a.data.astype(x, copy=False), b.data.astype(y, copy=False)
    result = _merge(a, left, b, right, bits, wide, loop)
    if wide == dtype:
        return result
    return drop_zeros(cast(S, result.with_data(round_to(result.data, dtype))))


def overlay(a: S, b: S) -> S:
    """Return every entry of `b`, and those of `a` at other positions. They have one dtype."""
    if bits := _key_bits(a):
        return _merge(a, a.data, b, b.data, bits, a.data.dtype, None)
    coords, slots, count = _union_by_sorting(a, b)
    data = pages.empty((count, *a.data.shape[1:]), a.data.dtype)
    data[slots[: len(a.data)]] = a.data
    data[slots[len(a.data) :]] = b.data
    return cast(S, Coordinates(data, coords, a.shape, CANONICAL))


def aligned(a: S, b: S) -> tuple[S, S]:
    """Return both operands on the union of their patterns, padded with explicit zeros."""
    if same_pattern(a, b):
        return a, b
    if _key_bits(a):
        zeros_a = cast(S, a.with_data(np.zeros(len(a.data), b.data.dtype)))
        zeros_b = cast(S, b.with_data(np.zeros(len(b.data), a.data.dtype)))
        return overlay(zeros_b, a), overlay(zeros_a, b)
    # One sort for both gains 1.3x over two overlays, for adding 20,000 dense tails of 16.
    coords, slots, count = _union_by_sorting(a, b)
    results = []
    for storage, own_slots in zip((a, b), np.split(slots, [len(a.data)]), strict=True):
        data = pages.empty((count, *a.data.shape[1:]), storage.data.dtype, zeroed=True)
        data[own_slots] = storage.data
        results.append(cast(S, Coordinates(data, coords, a.shape, CANONICAL)))
    return results[0], results[1]


def same_pattern(a: S, b: S) -> bool:
    if len(a.data) != len(b.data):
        return False
    for x, y in zip(a.index_arrays, b.index_arrays, strict=True):
        if x is not y and (
            x[-PATTERN_PROBE_SIZE:].tobytes() != y[-PATTERN_PROBE_SIZE:].tobytes()
            or count_nonzero(evaluate(np.not_equal, x, y))
        ):
            return False
    return True


def _key_bits(storage: AnyStorage) -> list[int]:
    """Return the bits of each listed index in the kernel's key, or none if it cannot merge."""
    bits = [(size - 1).bit_length() for size in split_major(storage, storage.sparse_shape)[1]]
    return bits if storage.data.ndim == 1 and sum(bits) < 64 else []


def _union_by_sorting(a: S, b: S) -> tuple[list[Array], Array, int]:
    """Return the union's coordinates, the slot of each entry of `a` then `b`, and its length."""
    count = len(a.data) + len(b.data)
    if not a.index_arrays:
        return [], np.zeros(count, np.int32), min(count, 1)
    both = [np.concatenate(pair) for pair in zip(a.index_arrays, b.index_arrays, strict=True)]
    coords, runs, order = group_coordinates(both, a.sparse_shape)
    return coords, run_labels(runs, order), len(runs) - 1


def _merge(a: S, x: Array, b: S, y: Array, bits: list[int], dtype: DType, loop: Loop | None) -> S:
    """Merge `a` and `b`, with values `x` and `y`. Without a `loop`, `y` replaces `x`."""
    capacity, not_equal = len(x) + len(y), loop and ufunc_loop(np.not_equal, dtype, dtype)
    listed, indptr = index_parts(a)
    data, indices = pages.empty(capacity, dtype), [pages.empty(capacity, i.dtype) for i in listed]
    pointers = None if indptr is None else pages.empty(len(indptr), index_dtype(capacity))
    sides = (data, indices, pointers), (x, listed, indptr), (y, *index_parts(b))
    count = merge_path.union(*sides, bits, loop, not_equal)
    indices = [_trim(pages.seal(index), count) for index in indices]
    pointers = None if pointers is None else pointers.astype(index_dtype(count), copy=False)
    return with_parts(a, _trim(data, count), indices, pointers, CANONICAL)


def _trim(array: Array, count: int) -> Array:
    """Return array[:count], as a copy if a view would keep much unused memory alive."""
    used = array[:count]
    return copy_array(used) if MAX_BUFFER_TO_VIEW_RATIO * count < len(array) else used
