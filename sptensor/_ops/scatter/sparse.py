"""Reducing the slices of a sparse array that share an index. Unstored elements count as zeros.

A *cell* is an element of the result, with the entries that go into it.
"""

from typing import Any

import numpy as np

from sptensor._arguments.formats import affordable_format
from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.arrays import cast_indices, round_to, take
from sptensor._backend.cpu.dense import from_dense
from sptensor._backend.cpu.groups import argsort_with_indptr, group_coordinates, run_labels
from sptensor._backend.cpu.scatter_index import ScatterIndex
from sptensor._backend.cpu.scatter_reduce import result_dtype, scatter_reduce
from sptensor._backend.protocol import Call
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.scalars import store
from sptensor._core.storage import Compressed, Coordinates, coordinate_dtype
from sptensor._ops.indexing import setitem
from sptensor._ops.indexing.parse import as_subscript
from sptensor._ops.products import semiring
from sptensor._ops.reduce.groups import GroupedValues
from sptensor._ops.reduce.moments import variances
from sptensor._ops.reduce.sums import divide, double_dtype
from sptensor._ops.scatter import moments
from sptensor._ops.scatter.add import add_at
from sptensor._structure import convert
from sptensor._structure.coalesce import coalesce
from sptensor._structure.filters import drop_zeros
from sptensor._tuning.structure import affords_table
from sptensor._typing import AnyStorage, Array, DType, Shape


def reduce(
    op: str, index: ScatterIndex, values: AnyStorage, size: int, axis: int, fill: Any
) -> AnyStorage:
    """Reduce along `axis` by a checked index. The result keeps the format, where that is cheap."""
    function, dtype = index.function, values.data.dtype
    shape = (*values.shape[:axis], size, *values.shape[axis + 1 :])
    dtype = (
        moments.result_dtype(function, op, dtype) if op in moments.OPS else result_dtype(op, dtype)
    )
    result: AnyStorage
    if op.startswith("arg"):
        result = from_dense(_positions(op, index, _Cells(index, values, shape, axis), shape, axis))
    elif (
        op in ("sum", "mean")
        and (table := _try_totals(op, index, values, size, axis, np.dtype(float))) is not None
    ):
        result = from_dense(round_to(table, dtype))
    else:
        cells = _Cells(index, values, shape, axis)
        with np.errstate(all="ignore"):
            data = round_to(cells.reduced(op), dtype)
        result = drop_zeros(Coordinates(data, cells.coords, shape, CANONICAL))
    if not op.startswith("arg") and (filler := store(function, "argument #6 'fill'", fill, dtype)):
        empty = np.flatnonzero(np.bincount(index.index, minlength=size) == 0)
        subscript = as_subscript(function, (*[slice(None)] * axis, empty), shape)
        result = setitem.assign(function, result, subscript, filler)
    format = affordable_format(values.format, shape, len(values.data))
    return convert.convert(function, result, format)


def dense_sums(call: Call, index: ScatterIndex, values: AnyStorage, size: int) -> Array:
    index.check(size)
    if (out := _try_totals("sum", index, values, size, 0, values.data.dtype)) is None:
        out = allocate.zeros(index.function, (size, *values.shape[1:]), values.data.dtype)
        add_at(call, out, [index.index], values, 0, True)
    return out


def _try_totals(
    op: str, index: ScatterIndex, values: AnyStorage, size: int, axis: int, sums: DType
) -> Array | None:
    """Return dense sums or means for a matrix of floats, as its product with a selector.

    This gains 5.5x over sorting the entries, for the means of 1 M entries in 50 groups of rows.
    """
    dtype, count = values.data.dtype, len(index.index)
    if not isinstance(values, Compressed) or len(values.shape) != 2 or dtype.char not in "fd":
        return None
    width = values.shape[1 - axis]
    if not affords_table(size * max(width, 1), len(values.data)) or width >= 2**31:
        return None
    slices = coalesce(
        convert.to_compressed(index.function, convert.transpose(values, (axis, 1 - axis)), "csr")
    )
    runs, order = argsort_with_indptr(index.index, size)
    members = np.arange(count) if order is None else order
    selector = Compressed("csr", np.ones(count, dtype), members, runs, (size, count), CANONICAL)
    table = allocate.empty(index.function, (size, width), sums)
    semiring.fill_dense(table, "plus_times", selector, slices)
    if op == "mean":
        table /= np.maximum(np.diff(runs), 1)[:, None]
    return table.T if axis else table


class _Cells:
    """The cells that have a nonzero entry, each with its entries in the order of their slices."""

    def __init__(self, index: ScatterIndex, values: AnyStorage, shape: Shape, axis: int) -> None:
        entries, dtype = drop_zeros(convert.scalar_entries(values)), coordinate_dtype(shape)
        coords = list(entries.coords)
        self.slices, coords[axis] = coords[axis], take(index.index, coords[axis])
        distinct, self.runs, order = group_coordinates(
            [cast_indices(x, dtype) for x in coords], shape
        )
        self.coords, self.values = [cast_indices(x, dtype) for x in distinct], entries.data
        if order is not None:
            self.slices, self.values = take(self.slices, order), take(self.values, order)
        groups, sizes = np.unique(index.index, return_counts=True)
        self.lengths = sizes[groups.searchsorted(self.coords[axis])]
        self.zeros = self.lengths - np.diff(self.runs)
        self.labels = run_labels(self.runs)
        self.index = ScatterIndex(index.function, index.what, self.labels, self.labels)

    def stored(self, op: str, values: Array) -> Array:
        return scatter_reduce(op, self.index, values, len(self.lengths), 0, 0)

    def reduced(self, op: str) -> Array:
        values = self.values
        if op == "median":
            return moments.medians(values, self.runs, self.lengths)
        if op == "var":
            groups = GroupedValues(self.index.function, values, len(self.lengths), runs=self.runs)
            return variances(groups, self.lengths)
        if op == "mean":
            return divide(
                self.stored("sum", values.astype(double_dtype(values.dtype))), self.lengths
            )
        found = self.stored(op, values)
        if op == "sum":
            return found
        zero = np.zeros((), found.dtype)
        if op == "prod":  # An overflow of the entries' own product must not turn zero into NaN.
            return np.where(self.zeros, self.stored("sum", values * zero), found)
        return np.where(self.zeros, getattr(np, f"{op}imum")(found, zero), found)


def _positions(op: str, index: ScatterIndex, cells: _Cells, shape: Shape, axis: int) -> Array:
    """Return the dense result of "argmin" or "argmax", in which few elements are zero."""
    out = allocate.empty(index.function, shape, np.dtype(np.int64))
    runs, order = argsort_with_indptr(index.index, shape[axis])
    members = np.append(np.arange(len(index.index)) if order is None else order, [-1])
    np.moveaxis(out, axis, -1)[...] = np.where(np.diff(runs), members[runs[:-1]], -1)
    best = cells.stored(op, cells.values)
    extremes, zero = cells.values[best], np.zeros((), cells.values.dtype)
    with np.errstate(invalid="ignore"):
        zero_wins = (cells.zeros > 0) & (extremes > zero if op == "argmin" else extremes < zero)
    # A cell's first zero follows the entries that come from its group's first slices, with no gap.
    starts = runs[cells.coords[axis]]
    places = np.arange(len(cells.values)) - (cells.runs[:-1] - starts)[cells.labels]
    leading = cells.stored("sum", (members[places] == cells.slices).astype(np.int64))
    out[tuple(cells.coords)] = np.where(zero_wins, members[starts + leading], cells.slices[best])
    return out
