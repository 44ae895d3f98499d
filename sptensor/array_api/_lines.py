"""The elements that go into each result of a reduction: some entries, and copies of the fill."""

from functools import cached_property
from typing import Any

import numpy as np

from sptensor._arguments.shapes import as_axes
from sptensor._backend.cpu.arrays import cast_indices, round_to
from sptensor._backend.cpu.dense import unflatten
from sptensor._backend.cpu.entries import compress, true_positions
from sptensor._backend.cpu.ufuncs import evaluate
from sptensor._core.dtypes import kind
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.storage import Coordinates, coordinate_dtype
from sptensor._ops.reduce.groups import ReductionGroups
from sptensor._typing import Array as Dense
from sptensor._typing import DType
from sptensor.array_api._array import Array, constant, convert, new
from sptensor.array_api._fills import differs
from sptensor.array_api._manipulation import expand_dims


class Lines:
    """Each vector here has an element for each line, and a last one for a line with no entries.

    That last element of a result is its fill value.
    """

    def __init__(self, function: str, x: Any, axis: Any, keepdims: bool = False) -> None:
        x = convert(function, x)
        self.function, self.keepdims, self.dtype, self.fill = function, keepdims, x.dtype, x._fill
        self.axes = as_axes(function, "'axis'", axis, x.ndim)
        self.entries = x._entries(function)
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
        """The same as an integer that gives the right sums, which wrap around."""
        return (np.uint64(self.length % 2**64) - self.stored.view(np.uint64)).view(np.int64)

    @cached_property
    def labels(self) -> Dense:
        """The line of each entry."""
        labels = self.groups.labels
        return np.zeros(len(self.values), np.int32) if labels is None else labels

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

    def result(self, results: Dense, dtype: DType | None = None) -> Array:
        results, groups = round_to(results, dtype or results.dtype), self.groups
        if not groups.shape:
            array = constant(results[0])
        else:
            kept = differs(results[:-1], results[-1])
            if groups.distinct is None:
                (data,), _ = compress([results[:-1]], kept)
                coords = unflatten(true_positions(kept), groups.shape)
            else:
                (data, *coords), _ = compress([results[:-1], *groups.distinct], kept)
                coords = [cast_indices(k, coordinate_dtype(groups.shape)) for k in coords]
            array = new(Coordinates(data, coords, groups.shape, CANONICAL), results[-1])
        return expand_dims(array, self.axes) if self.keepdims else array
