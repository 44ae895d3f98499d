"""Reductions and softmax of real floats over the slices that share an index, and the way back.

The index need not be checked: one that is out of range raises its IndexError.
"""

import math

import numpy as np

from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.arrays import as_contiguous
from sptensor._backend.cpu.groups import Groups, group
from sptensor._backend.cpu.scatter_index import ScatterIndex
from sptensor._core.kernels import ungroup
from sptensor._core.runtime import pages
from sptensor._core.runtime.tier import grouped
from sptensor._tuning.backend import (
    MAX_TABLE_BYTES,
    MAX_TABLE_ROW_WIDTH,
    MAX_TABLE_ROWS_PER_ENTRY,
    MAX_UNSORTED_ELEMENTS,
)
from sptensor._typing import Array

_INT64 = np.dtype(np.int64)


def as_slabs(values: Array, axis: int) -> Array:
    """Return a contiguous (slab, row, column) array whose rows lie along `axis`."""
    shape = values.shape
    slabs, width = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    return as_contiguous(values).reshape(slabs, shape[axis], width)


def prefers_table(count: int, size: int, width: int) -> bool:
    """Whether to update all the groups in input order, and not sort the index. The bits agree."""
    if max(count, size) * width <= MAX_UNSORTED_ELEMENTS:
        return True
    fits = width == 1 or 8 * size * width <= MAX_TABLE_BYTES
    return size <= MAX_TABLE_ROWS_PER_ENTRY * count and width <= MAX_TABLE_ROW_WIDTH and fits


def _traversal(index: ScatterIndex, size: int, width: int) -> Array | Groups:
    if prefers_table(len(index.index), size, width):
        return index.index
    index.check(size)
    return index.groups or group(index.index, size)


def reduce_floats(
    op: str, index: ScatterIndex, values: Array, size: int, axis: int, records: bool = False
) -> tuple[Array, Array | None]:
    """Return each group's "sum", "mean", "min" or "max", which is 0 if the group is empty.

    With `records`, also return the divisor of each mean, or the first position of each extreme.
    An empty group has the divisor 1, and the length of the index as its position.
    """
    slabs = as_slabs(values, axis)
    shape, count = (len(slabs), size, slabs.shape[2]), slabs.shape[1]
    groups = _traversal(index, size, shape[2]) if size and slabs.size else None
    has_gaps = groups is None or (type(groups) is Groups and len(groups.targets) < size)
    out = (allocate.zeros if has_gaps else allocate.empty)(index.function, shape, slabs.dtype)
    result = out.reshape(*values.shape[:axis], size, *values.shape[axis + 1 :])
    record = None
    if records:
        record = allocate.empty(index.function, (size,) if op == "mean" else result.shape, _INT64)
        if has_gaps:
            record.fill(1 if op == "mean" else count)
    if groups is None:
        index.check(size)
    elif not grouped.reduce(op, out, slabs, groups, record, count):
        raise index.error(size)
    return result, record


def softmax(
    index: ScatterIndex, values: Array, size: int, axis: int, weights: Array | None = None
) -> Array:
    """Return each group's softmax. If `weights` is one, return its derivative along `values`."""
    slabs = as_slabs(values, axis)
    out = pages.empty(slabs.shape, slabs.dtype)
    if not (size and slabs.size):
        index.check(size)
    elif not grouped.softmax(
        out,
        slabs,
        _traversal(index, size, slabs.shape[2]),
        size,
        None if weights is None else as_contiguous(weights),
    ):
        raise index.error(size)
    return out.reshape(values.shape)


def repeat_groups(index: ScatterIndex, values: Array, axis: int) -> Array:
    """Return np.take(values, index, axis), for any dtype."""
    slabs, count = as_slabs(values, axis), len(index.index)
    out = allocate.empty(index.function, (len(slabs), count, slabs.shape[2]), slabs.dtype)
    if not (count and slabs.size):
        index.check(slabs.shape[1])
    elif not ungroup.repeat(out, slabs, index.index):
        raise index.error(slabs.shape[1])
    return out.reshape(*values.shape[:axis], count, *values.shape[axis + 1 :])


def place_extremes(positions: Array, values: Array, count: int, axis: int) -> Array:
    """Return `count` slices of zeros, with each value at its position if that is among them."""
    slabs = as_slabs(values, axis)
    out = pages.empty((len(slabs), count, slabs.shape[2]), slabs.dtype, not slabs.size)
    if count and slabs.size:
        ungroup.place(out, slabs, as_contiguous(positions))
    return out.reshape(*values.shape[:axis], count, *values.shape[axis + 1 :])
