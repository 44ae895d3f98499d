"""Conversion to and from dense arrays."""

import math
from collections.abc import Sequence
from typing import TypeGuard

import numpy as np

from sptensor._arguments.values import is_contiguous, unbroadcast
from sptensor._backend.cpu.allocate import empty, fill, zeros, zeros_are_free
from sptensor._backend.cpu.arrays import as_contiguous, cast_indices, overlaps, take
from sptensor._backend.cpu.entries import true_positions
from sptensor._backend.cpu.scatter_rows import scatter_rows
from sptensor._backend.cpu.ufuncs import evaluate, is_nonzero
from sptensor._core.dtypes import accumulator
from sptensor._core.kernels.csr import try_small_to_dense
from sptensor._core.kernels.indices import CANONICAL, ravel_indices
from sptensor._core.runtime import pages
from sptensor._core.runtime.threads import uninterrupted
from sptensor._core.runtime.tier import densify
from sptensor._core.storage import (
    Compressed,
    Coordinates,
    coordinate_dtype,
    index_dtype,
    to_coordinates,
)
from sptensor._tuning.backend import (
    MAX_BROADCAST_SCAN_SIZE,
    MAX_DENSIFY_ROW_LENGTH,
    MIN_ELEMENTS_PER_NONZERO,
    PAGE_BYTES,
)
from sptensor._typing import AnyStorage, Array, DType, Shape


def flat_index(coords: Sequence[Array], sizes: Sequence[int], count: int) -> Array:
    """Return the C-order offsets of trusted coordinates, for a shape whose size fits in int64."""
    if len(coords) < 2:
        return coords[0] if coords else np.zeros(count, np.int32)
    flat, major = pages.empty(count, index_dtype(math.prod(sizes))), coords[0]
    for index, size in zip(coords[1:], sizes[1:], strict=True):
        ravel_indices(flat, major, index, size)
        major = flat
    return flat


def unflatten(flat: Array, sizes: Sequence[int]) -> list[Array]:
    """Return the coordinates of C-order offsets."""
    coords, dtype = [], coordinate_dtype(sizes)
    for size in sizes[:0:-1] if len(flat) else ():
        if flat.dtype == object:
            rest, index = flat // size, flat % size
        else:  # The remainder is flat - rest * size, on all threads: 1.6x for 2 M nonzeros.
            rest, index = pages.empty(len(flat), flat.dtype), pages.empty(len(flat), dtype)
            evaluate(np.floor_divide, flat, size, out=rest)  # On Windows it would make intc.
            ravel_indices(index, rest, flat, -size)
        coords.append(index)
        flat = rest
    coords += [flat] * (len(sizes) - len(coords))
    return [cast_indices(index, dtype) for index in coords[::-1]]


def _from_broadcast(array: Array) -> Coordinates | None:
    """Find the nonzeros of a mostly zero broadcast view, without scanning the repeats."""
    distinct = unbroadcast(array)
    if distinct.size == array.size:
        return None
    if MIN_ELEMENTS_PER_NONZERO * np.count_nonzero(distinct.astype(bool)) > distinct.size:
        return None
    offsets = np.ravel_multi_index(distinct.astype(bool).nonzero(), array.shape)
    for axis, size in enumerate(array.shape):
        if len(offsets) and distinct.shape[axis] != size:
            steps = np.arange(size) * math.prod(array.shape[axis + 1 :])
            offsets = np.add.outer(offsets, steps).ravel()
    coords = unflatten(np.sort(offsets), array.shape)
    return Coordinates(array[tuple(coords)], coords, array.shape, CANONICAL)


def from_dense(array: Array) -> Coordinates:
    if array.size > MAX_BROADCAST_SCAN_SIZE and (entries := _from_broadcast(array)) is not None:
        return entries
    array = as_contiguous(array)
    positions = true_positions(is_nonzero(array.reshape(-1)))
    data = take(array.reshape(-1), positions)
    return Coordinates(data, unflatten(positions, array.shape), array.shape, CANONICAL)


def add_to_dense(out: Array, storage: AnyStorage) -> None:
    """Add the entries to an aligned array that is contiguous in C or Fortran order."""
    entries = to_coordinates(storage)
    if not entries.data.size:
        return
    coords, sizes = entries.coords, entries.sparse_shape
    tail = entries.data.size // len(entries.data)
    if out.flags.c_contiguous:
        rows, values = out.reshape(1, -1, tail), entries.data.reshape(1, -1, tail)
    else:
        coords, sizes = coords[::-1], sizes[::-1]
        rows, values = out.T.reshape(tail, -1, 1), entries.data.T.reshape(tail, -1, 1)
    scatter_rows("sum", rows, flat_index(coords, sizes, len(entries.data)), values)


def to_dense(storage: AnyStorage, fortran: bool = False, function: str = "toarray") -> Array:
    shape, data = storage.shape[::-1] if fortran else storage.shape, storage.data
    if storage.major_axis == fortran and storage.small_values is not None:
        assert isinstance(storage, Compressed)
        small = try_small_to_dense(data, storage.indices, storage.indptr, shape[0], shape[1])
        if small is not None:
            return small.T if fortran else small
    if fortran == (storage.major_axis == 1) and _can_densify_by_rows(storage):
        # Rows are cleared as they are filled, unless most pages of the result stay untouched. The
        # first gains 2.1x for 3,000 x 3,000 with 150,000 entries, the second 4x for 6,000 x 6,000
        # with 60.
        untouched = PAGE_BYTES * len(data) <= math.prod(shape) * data.itemsize
        zeroed = untouched and zeros_are_free(shape, data.dtype)
        out = empty(function, shape, data.dtype, zeroed)
        densify.add_to_dense(out, data, storage.indices, storage.indptr, not zeroed)
        return out.T if fortran else out
    out = zeros(function, shape, data.dtype)
    out = out.T if fortran else out
    add_to_dense(out, storage)
    return out


def _can_densify_by_rows(storage: AnyStorage) -> TypeGuard[Compressed]:
    """Whether the entries may be added one row at a time. That rounds half types at each step."""
    if not isinstance(storage, Compressed):
        return False
    data = storage.data
    if not 0 < len(data) <= MAX_DENSIFY_ROW_LENGTH * storage.major_size:
        return False
    return accumulator(data.dtype) is data.dtype or storage.order == CANONICAL


def dense_plus_sparse(function: str, dense: Array, storage: AnyStorage) -> Array:
    """Return the sum of the entries and a dense array that broadcasts to them, in their dtype."""
    out = empty(function, storage.shape, storage.data.dtype)
    same_layout = (dense.shape, dense.dtype) == (out.shape, out.dtype) and is_contiguous(dense)
    # Adding while the copied rows are in cache gains 2.2x for 1,500 x 1,500 with 75,000 entries.
    if same_layout and storage.format == "csr" and _can_densify_by_rows(storage):
        densify.add_to_dense(out, storage.data, storage.indices, storage.indptr, False, dense)
    else:
        out[...] = dense
        add_to_dense(out, storage)
    return out


def overwrite(out: Array, storage: AnyStorage) -> None:
    """Write the dense form of `storage` to `out`, which may have any layout."""
    shared = overlaps(out, (storage.data, *storage.index_arrays))
    if out.flags.forc and out.flags.aligned and out.dtype.isnative and not shared:
        with uninterrupted():
            fill(out if out.flags.c_contiguous else out.T, 0)
            add_to_dense(out, storage)
    else:
        out[...] = to_dense(storage)


def tail_coords(storage: Coordinates, block: Shape, dtype: DType) -> list[Array]:
    """Return coordinates for each element of `block`, the leading axes of the values."""
    axes = [index.reshape(-1, *[1] * (len(block) - 1)) for index in storage.coords]
    axes += np.indices(block[1:], dtype, sparse=True)
    return [np.broadcast_to(index, block).astype(dtype, "C").ravel() for index in axes]
