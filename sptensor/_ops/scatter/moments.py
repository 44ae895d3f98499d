"""The variance and the median of each group of dense slices."""

import math
from typing import Any

import numpy as np

from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.arrays import as_contiguous, round_to, take
from sptensor._backend.cpu.groups import argsort_with_indptr, group, run_labels
from sptensor._backend.cpu.scatter_index import ScatterIndex
from sptensor._core.dtypes import kind
from sptensor._core.scalars import store
from sptensor._ops.reduce import selection
from sptensor._ops.reduce.groups import GroupedValues
from sptensor._ops.reduce.moments import variances
from sptensor._ops.reduce.sums import variance_dtype
from sptensor._tuning.backend import MAX_ROWS_PER_ENTRY
from sptensor._typing import Array, DType

OPS = ("var", "median")
_DOUBLE = np.dtype(np.float64)


def result_dtype(function: str, op: str, dtype: DType) -> DType:
    """Return the dtype of "var" or "median"."""
    if op == "median":
        selection.check_real(function, dtype)
    if op == "var":
        return variance_dtype(dtype)
    return dtype if kind(dtype) in "fc" else _DOUBLE


def medians(values: Array, runs: Array, lengths: Array) -> Array:
    """Return the median of each run, padded with zeros to its length, which is not zero."""
    lengths = lengths.astype(np.int64)
    ranks = np.stack([(lengths - 1) // 2, lengths // 2], axis=1)
    low, high = selection.order_statistics(values, runs, lengths, ranks).T
    return selection.interpolate(low, high, 0.5)


def _slice_variances(index: ScatterIndex, slices: Array, size: int, fill: Array) -> Array:
    """Return the variances along the first axis, in the dtype of `fill`."""
    shape = (size, *slices.shape[1:])
    if size > MAX_ROWS_PER_ENTRY * len(slices):  # Each group takes several doubles of scratch.
        out = allocate.empty(index.function, shape, fill.dtype)
        out[...] = fill
        if len(slices):
            used, runs, order = group(index.index, size)
            labels = run_labels(runs, order)
            renumbered = ScatterIndex(index.function, index.what, labels, labels)
            out[used] = _slice_variances(renumbered, slices, len(runs) - 1, fill)
        return out
    rows = as_contiguous(slices).reshape(len(slices), math.prod(shape[1:]))
    groups = GroupedValues(index.function, rows, size, labels=as_contiguous(index.index))
    lengths = groups.stored()
    out = round_to(variances(groups, lengths), fill.dtype)
    out[lengths == 0] = fill
    return out.reshape(shape)


def reduce(op: str, index: ScatterIndex, values: Array, size: int, axis: int, fill: Any) -> Array:
    """Reduce the slices of `values` along `axis`, by a checked index."""
    dtype = result_dtype(index.function, op, values.dtype)
    fill = store(index.function, "argument #6 'fill'", fill, dtype)
    if op == "var":
        out = _slice_variances(index, np.moveaxis(values, axis, 0), size, fill)
        return as_contiguous(np.moveaxis(out, 0, axis))
    runs, order = argsort_with_indptr(index.index, size)
    used = np.flatnonzero(np.diff(runs))
    lines = np.moveaxis(values if order is None else values.take(order, axis), axis, -1)
    count = math.prod(lines.shape[:-1])
    starts = np.arange(count)[:, None] * len(index.index) + take(runs, used)
    pointers = np.append(starts, [lines.size])
    found = medians(as_contiguous(lines).reshape(-1), pointers, np.diff(pointers))
    out = np.full((count, size), fill)
    out[:, used] = round_to(found, dtype).reshape(count, len(used))
    return as_contiguous(np.moveaxis(out.reshape(*lines.shape[:-1], size), -1, axis))
