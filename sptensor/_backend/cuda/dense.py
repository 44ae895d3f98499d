"""Conversion to and from dense arrays on a GPU."""

import math

import numpy as np

from sptensor._backend.cuda import arrays, indices, sort
from sptensor._backend.cuda.arrays import GpuArray, on_its_device
from sptensor._backend.cuda.segments import Runs, as_batches, reduce_segments
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.storage import Coordinates, to_coordinates
from sptensor._typing import AnyStorage, DType, Shape


@on_its_device
def from_dense(array: GpuArray) -> Coordinates:
    elements = arrays.as_contiguous(array).reshape(array.size)
    positions = indices.true_positions(arrays.nonzero_rows(elements))
    coords = indices.unflatten(positions, array.shape)
    return Coordinates(arrays.take(elements, positions), coords, array.shape, CANONICAL)


def to_dense(storage: AnyStorage, fortran: bool = False, function: str = "toarray") -> GpuArray:
    with arrays.device_of(storage.data):
        shape = storage.shape[:: -1 if fortran else 1]
        out = arrays.empty(function, shape, storage.data.dtype, zeroed=True)
        if storage.data.size:
            _add_entries(out, storage, fortran)
        return out.T if fortran else out


def overwrite(out: GpuArray, storage: AnyStorage) -> None:
    out[...] = to_dense(storage)


def _add_entries(out: GpuArray, storage: AnyStorage, reverse: bool) -> None:
    """Add the entries to a contiguous array, whose axes are reversed if `reverse` is set."""
    entries = to_coordinates(storage)
    coords, sizes, data, start = entries.coords, entries.sparse_shape, entries.data, 0
    if reverse:
        coords, sizes, data, start = coords[::-1], sizes[::-1], data.T, data.ndim - 1
    if coords:
        index = indices.flatten(coords, sizes)
    else:
        index = arrays.empty("toarray", entries.data.shape[:1], np.dtype(np.int32), zeroed=True)
    distinct = storage.known_order == CANONICAL
    runs = Runs(index, None, None) if distinct else sort.group(index, math.prod(sizes))
    target = as_batches(out, start, start + len(sizes))
    reduce_segments("sum", "fresh", target, as_batches(data, start, start + 1), runs)


def tail_coords(storage: Coordinates, block: Shape, dtype: DType) -> list[GpuArray]:
    """Return coordinates for each element of `block`, the leading axes of the values."""
    with arrays.device_of(storage.data):
        entry, *inner = indices.unflatten(indices.arange(math.prod(block)), block)
    outer = [arrays.take(index, entry) for index in storage.coords]
    return [arrays.cast_dense(index, dtype) for index in (*outer, *inner)]
