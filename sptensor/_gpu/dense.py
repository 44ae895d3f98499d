"""Between sparse and dense on a GPU."""

import math

import numpy as np

from sptensor._core.order import CANONICAL
from sptensor._core.storage import Coordinates
from sptensor._gpu import arrays, indices, sort
from sptensor._gpu.arrays import GpuArray, on_its_device
from sptensor._gpu.fold import as_slabs, fold
from sptensor._ops.formats import AnyStorage, to_coordinates
from sptensor._typing import DType, Shape


@on_its_device
def from_dense(array: GpuArray) -> Coordinates:
    elements = arrays.plain(array).reshape(array.size)
    positions = indices.true_positions(arrays.nonzero_rows(elements))
    coords = indices.unflatten(positions, array.shape)
    return Coordinates(arrays.take(elements, positions), coords, array.shape, CANONICAL)


def to_dense(storage: AnyStorage, fortran: bool, function: str) -> GpuArray:
    with arrays.device_of(storage.data):
        shape = storage.shape[:: -1 if fortran else 1]
        out = arrays.result(function, shape, storage.data.dtype, zeroed=True)
        if storage.data.size:
            _add_entries(out, storage, fortran)
        return out.T if fortran else out


def _add_entries(out: GpuArray, storage: AnyStorage, reverse: bool) -> None:
    """Add the entries to a plain array, which with `reverse` has the axes the other way round."""
    entries = to_coordinates(storage)
    coords, sizes, data, start = entries.coords, entries.sparse_shape, entries.data, 0
    if reverse:
        coords, sizes, data, start = coords[::-1], sizes[::-1], data.T, data.ndim - 1
    if coords:
        index = indices.flatten(coords, sizes)
    else:
        index = arrays.result("toarray", entries.data.shape[:1], np.dtype(np.int32), zeroed=True)
    distinct = storage.known_order == CANONICAL
    runs = sort.Runs(index, None, None) if distinct else sort.group(index, math.prod(sizes))
    target = as_slabs(out, start, start + len(sizes))
    fold("sum", "fresh", target, as_slabs(data, start, start + 1), runs)


def widened_coords(storage: Coordinates, block: Shape, dtype: DType) -> list[GpuArray]:
    """Return coordinates for each element of `block`, the leading axes of the values."""
    with arrays.device_of(storage.data):
        entry, *inner = indices.unflatten(indices.numbers(math.prod(block)), block)
    outer = [arrays.take(index, entry) for index in storage.coords]
    return [arrays.cast(index, dtype) for index in (*outer, *inner)]
