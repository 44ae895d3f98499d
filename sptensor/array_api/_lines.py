"""The elements that go into each result of a reduction: some entries, and copies of the fill."""

import math
from collections.abc import Callable
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from sptensor._arguments.shapes import as_axes
from sptensor._backend.cpu.arrays import cast_indices, round_to, take
from sptensor._backend.cpu.dense import unflatten
from sptensor._backend.cpu.entries import compress, true_positions
from sptensor._backend.cpu.groups import argsort_with_indptr
from sptensor._backend.cpu.ufuncs import evaluate
from sptensor._core.dtypes import kind
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.storage import Coordinates, coordinate_dtype
from sptensor._ops.reduce.groups import ReductionGroups
from sptensor._ops.reduce.ordering import blocks
from sptensor._typing import Array as Dense
from sptensor._typing import DType
from sptensor.array_api._array import Array, constant, convert, new
from sptensor.array_api._fills import differs
from sptensor.array_api._manipulation import expand_dims
from sptensor.array_api._zeros import Coords


def _first_elements(axes: tuple[int, ...], ndim: int, kept: Coords) -> list[Dense]:
    """Return the coordinates of each line's first element: `kept`, with 0 on the reduced axes."""
    own, first = iter(kept), np.zeros(len(kept[0]) if kept else 1, np.int32)
    return [first if axis in axes else next(own) for axis in range(ndim)]


class Lines:
    """An array grouped for a reduction. A *line* is the elements that go into one result.

    Vectors of counts and results have an element for each of the `groups`, and one more at the end
    that stands for all other lines, which have no entries. In a result, that is the fill value.
    """

    def __init__(
        self, function: str, x: Any, axis: Any, keepdims: bool = False, in_full: bool = False
    ) -> None:
        """Broadcast axes stay at size 1, except that `in_full` expands those that are reduced."""
        x = convert(function, x)
        self.function, self.keepdims, self.dtype, self.fill = function, keepdims, x.dtype, x._fill
        self.axes = as_axes(function, "'axis'", axis, x.ndim)
        own = list(x._stored.shape)
        for k in self.axes if in_full else ():
            own[k] = x.shape[k]
        self.shape = tuple(size for k, size in enumerate(x.shape) if k not in self.axes)
        # Broadcasting repeats each line's `length` elements this many times.
        self.copies = math.prod(x.shape[k] for k in self.axes if own[k] != x.shape[k])
        self.entries, self.zeros = new(x._compact, x._fill, tuple(own))._entries(function), x._zeros
        self.values = self.entries.data
        self.groups = ReductionGroups(function, self.entries, self.axes)
        self.length = self.groups.length
        self.stored = np.append(self.groups.stored(), 0).astype(np.int64, copy=False)

    @cached_property
    def unstored(self) -> Dense:
        """How often each line has the fill, as a float, since int64 may be too small."""
        return float(self.length) - self.stored

    @cached_property
    def unstored_wrapped(self) -> Dense:
        """The same modulo 2**64, which is exact for integer sums, since those wrap around too."""
        return (np.uint64(self.length % 2**64) - self.stored.view(np.uint64)).view(np.int64)

    @property
    def existing(self) -> slice:
        """The part of a vector that belongs to real lines: without its last, if all have groups."""
        return slice(None if math.prod(self.groups.shape) > self.groups.count else -1)

    @cached_property
    def labels(self) -> Dense:
        """The line of each entry."""
        labels = self.groups.labels
        return np.zeros(len(self.values), np.int32) if labels is None else labels

    @cached_property
    def starts(self) -> Dense:
        """Where each line would start if the entries were grouped by line."""
        return np.cumsum(self.stored) - self.stored

    def _offsets(self) -> Dense:
        """Return the position of each entry in its line, as a Python int if int64 is too small."""
        offsets = np.zeros(len(self.values), np.int64 if self.length < 2**63 else object)
        for axis in sorted(self.axes):
            offsets *= self.entries.shape[axis]
            offsets += self.entries.coords[axis].astype(offsets.dtype)
        return offsets

    @cached_property
    def gaps(self) -> tuple[Dense, Dense]:
        """How many fills come just before each entry, and at the end of each line, as floats."""
        offsets, used = self._offsets(), self.stored > 0
        order = argsort_with_indptr(self.labels, len(self.stored))[1] if used.any() else None
        before, after = np.empty(len(offsets)), np.full(len(used), self.length, offsets.dtype)
        for part in blocks(len(offsets)):
            own = np.arange(max(part.start - 1, 0), part.stop)
            own = own if order is None else order[own]
            before[own[1:]] = np.diff(offsets[own]) - 1
        firsts, lasts = self.starts[used], (self.starts + self.stored - 1)[used]
        if order is not None:
            firsts, lasts = take(order, firsts), take(order, lasts)
        before[firsts] = offsets[firsts]
        after[used] -= offsets[lasts] + 1
        return before, after.astype(float)

    @cached_property
    def first_gaps(self) -> Dense:
        """The offset in each line of its first unstored element, or its length if it has none."""
        offsets = self._offsets()
        late = np.where(self.gaps[0] > 0, np.minimum(offsets, 2**62), 2**62).astype(np.int64)
        ends = self.total("min", late.dtype, late, 2**62)
        return self.count((offsets < take(ends, self.labels)).astype(bool))

    def fills(self) -> Any:
        """Return the fill, or if its zeros differ in sign, each line's first unstored element."""
        if self.zeros is None:
            return self.fill
        groups, rest = self.groups, self.first_gaps[:-1]
        kept = groups.distinct or unflatten(np.arange(groups.count), groups.shape)
        coords = _first_elements(self.axes, len(self.entries.shape), kept)
        for axis in sorted(self.axes, reverse=True):
            rest, coords[axis] = np.divmod(rest, self.entries.shape[axis])
        return np.append(self.zeros.at(coords), self.fill)

    def in_order(
        self, ufunc: np.ufunc, values: Dense, copies: Callable[[Dense], list[Dense]]
    ) -> Dense:
        """Reduce each line from its first element to its last, so as to overflow as NumPy does.

        ``copies(counts)`` gives a few operands that together stand for so many fills in a row.
        """
        before, after = self.gaps
        results = np.full(len(after), ufunc.identity, values.dtype)
        for part in blocks(len(values)):
            operands = np.stack([*copies(before[part]), values[part]], 1)
            ufunc.at(results, self.labels[part].repeat(operands.shape[1]), operands.ravel())
        return reduce(ufunc, copies(after), results)

    def total(self, op: str, dtype: DType, values: Dense, start: Any = 0) -> Dense:
        """Reduce, for each line, one value for each of its entries."""
        totals = self.groups.total(op, dtype, start, values=values)
        return np.concatenate([totals, np.array([start], dtype)])

    def count(self, mask: Dense) -> Dense:
        return self.total("sum", np.dtype(np.int64), mask)

    def nan_entries(self) -> Dense | None:
        """Return which entries are NaN, or None if none is."""
        if kind(self.dtype) not in "fc":
            return None
        mask = evaluate(np.isnan, self.values)
        return mask if mask.any() else None

    def result(self, results: Dense, dtype: DType | None = None, of_fills: bool = False) -> Array:
        """Return a vector of results as an Array.

        `of_fills` says that the result of a line with no entries is its first element, as in `max`,
        so that it has that zero's sign.
        """
        results, groups = round_to(results, dtype or results.dtype), self.groups
        if not groups.shape:
            array = constant(results[0])
        else:
            kept, zeros = differs(results[:-1], results[-1]), None
            if of_fills and self.zeros:
                kept, sizes = self.stored[:-1] > 0, enumerate(self.zeros.shape)
                shape = tuple(size for axis, size in sizes if axis not in self.axes)
                first = partial(_first_elements, self.axes, len(self.entries.shape))
                zeros = self.zeros.rearranged(shape, first)
            if groups.distinct is None:
                (data,), _ = compress([results[:-1]], kept)
                coords = unflatten(true_positions(kept), groups.shape)
            else:
                (data, *coords), _ = compress([results[:-1], *groups.distinct], kept)
                coords = [cast_indices(k, coordinate_dtype(groups.shape)) for k in coords]
            array = new(
                Coordinates(data, coords, groups.shape, CANONICAL), results[-1], zeros=zeros
            )
        if array.shape != self.shape:
            array = new(array._stored, array._fill, self.shape, array._zeros)
        return expand_dims(array, self.axes) if self.keepdims else array
