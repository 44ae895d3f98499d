"""Sums over axes on a GPU that leave at most one, added as fixed trees in 64 bits."""

import math

import numpy as np

from sptensor._backend.cuda import arrays, indices, sort
from sptensor._backend.cuda.arrays import GpuArray
from sptensor._backend.cuda.segments import Runs, as_batches, reduce_segments
from sptensor._core.dtypes import kind
from sptensor._core.kernels.indices import CANONICAL, SORTED
from sptensor._core.storage import Compressed
from sptensor._typing import AnyStorage


def _totals(function: str, values: GpuArray, runs: Runs, size: int) -> GpuArray:
    shape = (size, *values.shape[1:])
    out = arrays.empty(function, shape, values.dtype, runs.targets is not None)
    reduce_segments("total", "fresh", as_batches(out), as_batches(values), runs)
    return out


def _block_totals(function: str, values: GpuArray, blocks: int) -> GpuArray:
    """Sum the rows in so many blocks of equal length."""
    runs = Runs(None, indices.arange(blocks + 1, len(values) // blocks), None)
    return _totals(function, values, runs, blocks)


def _sums_along(function: str, storage: AnyStorage, values: GpuArray, kept: int) -> GpuArray:
    """Sum over all but one of the sparse axes. Entries that are in order need no sort."""
    size = storage.shape[kept]
    if values.ndim > 1:
        wide = {"f": np.float64, "c": np.complex128}.get(kind(values.dtype), np.int64)
        values = arrays.cast_dense(values, np.dtype(wide))  # Only the last sum may round.
        values = _block_totals(function, values.reshape(-1), len(values))
    if isinstance(storage, Compressed):
        if len(storage.shape) == 2 and kept == (storage.format == "csc"):
            return _totals(function, values, Runs(None, storage.indptr, None), size)
        index = storage.indices
    else:
        index = storage.coords[kept]
        if not kept and storage.known_order in (SORTED, CANONICAL):
            runs = Runs(None, indices.compress_rows(index, size), None)
            return _totals(function, values, runs, size)
    runs, values = sort.group_values(index, size, values)
    return _totals(function, values, runs, size)


def sum_to_vector(function: str, storage: AnyStorage, kept: int | None) -> GpuArray:
    data, shape = storage.data, () if kept is None else (storage.shape[kept],)
    with arrays.device_of(data):
        if not data.size:
            return arrays.empty(function, shape, data.dtype, zeroed=True)
        if kind(data.dtype) in "biu" and data.itemsize < 8:
            data = arrays.cast_dense(data, np.dtype(np.int64))
        if kept is not None and kept < len(storage.sparse_shape):
            sums = _sums_along(function, storage, data, kept)
        else:
            if kept is not None:
                axis = kept - len(storage.sparse_shape) + 1
                data = data.transpose(*range(axis), *range(axis + 1, data.ndim), axis)
            sums = _block_totals(function, data.reshape(-1, math.prod(shape)), 1)
        return arrays.cast_dense(sums, storage.data.dtype).reshape(shape)
