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
    MAX_COUNTING_SORT_SIZE,
    MAX_TABLE_BYTES,
    MAX_TABLE_ROW_WIDTH,
    MAX_TABLE_ROWS_PER_ENTRY,
    MAX_TABLES,
    MIN_ENTRIES_PER_TABLE_ROW,
    MIN_SPLIT_TABLE_ELEMENTS,
    MIN_STREAMED_GATHER_BYTES,
)
from sptensor._tuning.structure import affords_table
from sptensor._typing import Array

_INT64 = np.dtype(np.int64)


def as_slabs(values: Array, axis: int) -> Array:
    """Return a contiguous (slab, row, column) array whose rows lie along `axis`."""
    shape = values.shape
    if not values.flags.carray:
        values = as_contiguous(values)
    if not axis and values.size:
        return values.reshape(1, shape[0], -1)
    return values.reshape(math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]))


def _like(slabs: Array, values: Array, axis: int) -> Array:
    """Give a result the axes of `values` again."""
    shape = list(values.shape)
    shape[axis] = slabs.shape[1]
    return slabs.reshape(shape)


def prefers_table(count: int, size: int, width: int) -> bool:
    """Whether to update all the groups in input order, and not sort the index."""
    if width > MAX_TABLE_ROW_WIDTH:
        return False
    fits = width == 1 or 8 * size * width <= MAX_TABLE_BYTES
    return fits and size <= MAX_TABLE_ROWS_PER_ENTRY * count


def _traversal(index: ScatterIndex, size: int, slabs: Array) -> tuple[Array | Groups, int]:
    """Return the kernels' `groups` and `tables`. They follow from the shapes alone."""
    batches, count, width = slabs.shape
    if prefers_table(count, size, width):
        if batches > 1 or count * width < MIN_SPLIT_TABLE_ELEMENTS or count < 2 * size:
            return index.index, 1
        most = min(count // (MIN_ENTRIES_PER_TABLE_ROW * size), MAX_TABLES)
        return index.index, 1 << max(most.bit_length() - 1, 1)
    if not index.groups and count <= MAX_COUNTING_SORT_SIZE and affords_table(size, count):
        return index.index, 0
    index.check(size)
    return index.groups or group(index.index, size), 0


def reduce_floats(
    op: str, index: ScatterIndex, values: Array, size: int, axis: int, records: bool = False
) -> tuple[Array, Array | None]:
    """Return each group's "sum", "mean", "min" or "max", which is 0 if the group is empty.

    With `records`, also return the divisor of each mean, or the first position of each extreme.
    An empty group has the divisor 1, and the length of the index as its position.
    """
    slabs = as_slabs(values, axis)
    batches, count, width = slabs.shape
    groups, tables = _traversal(index, size, slabs) if size and slabs.size else (None, 0)
    has_gaps = groups is None or (type(groups) is Groups and len(groups.targets) < size)
    new = allocate.zeros if has_gaps else allocate.empty
    out, record = new(index.function, (batches, size, width), slabs.dtype), None
    result = _like(out, values, axis)
    if records:
        record = allocate.empty(index.function, (size,) if op == "mean" else result.shape, _INT64)
        if has_gaps:
            record.fill(1 if op == "mean" else count)
    if groups is None:
        index.check(size)
    elif not grouped.reduce(op, out, slabs, groups, tables, record, count):
        raise index.error(size)
    return result, record


def reduce_runs(op: str, indptr: Array, values: Array, axis: int) -> Array:
    """As `reduce_floats`, for the slices between trusted offsets. Neither array is empty."""
    slabs, size = as_slabs(values, axis), len(indptr) - 1
    out = pages.empty((len(slabs), size, slabs.shape[2]), slabs.dtype)
    grouped.reduce(op, out, slabs, (np.arange(size), indptr, None), 0)
    return _like(out, values, axis)


def softmax(
    index: ScatterIndex, values: Array, size: int, axis: int, weights: Array | None = None
) -> Array:
    """Return each group's softmax. If `weights` is one, return its derivative along `values`."""
    slabs = as_slabs(values, axis)
    out = pages.empty(slabs.shape, slabs.dtype)
    weights = None if weights is None else as_slabs(weights, axis)
    if not (size and slabs.size):
        index.check(size)
    elif not grouped.softmax(out, slabs, *_traversal(index, size, slabs), size, weights):
        raise index.error(size)
    return out.reshape(values.shape)


def repeat_groups(
    index: ScatterIndex, values: Array, axis: int, divisors: Array | None = None
) -> Array:
    """Return np.take(values, index, axis), for any dtype. Real floats may be divided first."""
    slabs, count = as_slabs(values, axis), len(index.index)
    out = allocate.empty(index.function, (len(slabs), count, slabs.shape[2]), slabs.dtype)
    if divisors is not None and slabs.size:
        dividends, slabs = slabs, pages.empty(slabs.shape, slabs.dtype)
        grouped.divide(slabs, dividends, divisors)
    if not (count and slabs.size):
        index.check(slabs.shape[1])
    elif not ungroup.repeat(out, slabs, index.index, out.nbytes >= MIN_STREAMED_GATHER_BYTES):
        raise index.error(slabs.shape[1])
    return _like(out, values, axis)


def place_extremes(positions: Array, values: Array, count: int, axis: int) -> Array:
    """Return `count` slices of zeros, with each value at its position if that is among them."""
    slabs = as_slabs(values, axis)
    out = pages.empty((len(slabs), count, slabs.shape[2]), slabs.dtype, not slabs.size)
    if count and slabs.size:
        ungroup.place(out, slabs, as_slabs(positions, axis))
    return _like(out, values, axis)
