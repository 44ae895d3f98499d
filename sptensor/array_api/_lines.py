"""The elements that go into each result of a reduction: some entries, and copies of the fill."""

import math
from functools import partial
from typing import Any

import numpy as np

from sptensor._arguments.shapes import as_axes
from sptensor._backend.cpu.arrays import cast_indices, round_to
from sptensor._backend.cpu.dense import unflatten
from sptensor._backend.cpu.entries import compress, true_positions
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.storage import Coordinates, coordinate_dtype
from sptensor._ops.reduce.gaps import Offsets
from sptensor._ops.reduce.groups import ReductionGroups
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


class Lines(ReductionGroups):
    """An Array grouped for a reduction. A *line* is the elements that go into one result.

    The last group has no entries and stands for all lines that are not listed.
    """

    def __init__(
        self, function: str, x: Any, axis: Any, keepdims: bool = False, in_full: bool = False
    ) -> None:
        """Broadcast axes stay at size 1, except that `in_full` expands those that are reduced."""
        x = convert(function, x)
        axes = as_axes(function, "'axis'", axis, x.ndim)
        own = [x.shape[k] if in_full and k in axes else n for k, n in enumerate(x._stored.shape)]
        self.entries = new(x._compact, x._fill, tuple(own))._entries(function)
        super().__init__(function, self.entries, axes)
        self.add_empty_group()
        self.keepdims, self.dtype, self.fill, self.zeros = keepdims, x.dtype, x._fill, x._zeros
        self.result_shape = tuple(size for k, size in enumerate(x.shape) if k not in axes)
        # Broadcasting repeats each line's `length` elements this many times.
        self.copies = math.prod(x.shape[k] for k in axes if own[k] != x.shape[k])
        self._counts: Dense | None = None

    def stored(self) -> Dense:
        if self._counts is None:
            self._counts = super().stored()
        return self._counts

    @property
    def existing(self) -> slice:
        """The part of a vector that belongs to real lines: without its last, if all have groups."""
        return slice(None if math.prod(self.shape) >= self.count else -1)

    def fills(self) -> Any:
        """Return the fill, or if its zeros differ in sign, each line's first unstored element."""
        if self.zeros is None:
            return self.fill
        rest = Offsets.of(self).first_gaps()[:-1]
        kept = self.distinct or unflatten(np.arange(len(rest)), self.shape)
        coords = _first_elements(self.axes, len(self.entries.shape), kept)
        for axis in sorted(self.axes, reverse=True):
            rest, coords[axis] = np.divmod(rest, self.entries.shape[axis])
        return np.append(self.zeros.at(coords), self.fill)

    def to_array(self, results: Dense, dtype: DType | None = None, of_fills: bool = False) -> Array:
        """Return a vector of results as an Array.

        `of_fills` says that the result of a line with no entries is its first element, as in `max`,
        so that it has that zero's sign.
        """
        results = round_to(results, dtype or results.dtype)
        if not self.shape:
            array = constant(results[0])
        else:
            kept, zeros = differs(results[:-1], results[-1]), None
            if of_fills and self.zeros:
                kept, sizes = self.stored()[:-1] > 0, enumerate(self.zeros.shape)
                shape = tuple(size for axis, size in sizes if axis not in self.axes)
                first = partial(_first_elements, self.axes, len(self.entries.shape))
                zeros = self.zeros.rearranged(shape, first)
            if self.distinct is None:
                (data,), _ = compress([results[:-1]], kept)
                coords = unflatten(true_positions(kept), self.shape)
            else:
                (data, *coords), _ = compress([results[:-1], *self.distinct], kept)
                coords = [cast_indices(k, coordinate_dtype(self.shape)) for k in coords]
            array = new(Coordinates(data, coords, self.shape, CANONICAL), results[-1], zeros=zeros)
        if array.shape != self.result_shape:
            array = new(array._stored, array._fill, self.result_shape, array._zeros)
        return expand_dims(array, self.axes) if self.keepdims else array
