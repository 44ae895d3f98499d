"""The entries of an array, grouped by the element of a reduction's result that they go into."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.allocate import check_fits
from sptensor._backend.cpu.arrays import as_contiguous, take
from sptensor._backend.cpu.dense import flat_index, unflatten
from sptensor._backend.cpu.entries import nonzero_rows, true_positions
from sptensor._backend.cpu.groups import group_coordinates, run_labels, split_long_rows
from sptensor._backend.cpu.ufuncs import evaluate
from sptensor._core.dtypes import kind
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.runtime.tier import axis_reduce
from sptensor._core.storage import Coordinates, coordinate_dtype
from sptensor._structure.broadcast import repeated
from sptensor._structure.filters import drop_zeros
from sptensor._tuning.operations import CACHE_LINE_BYTES, MIN_VALUES_PER_PARTIAL, reduction_partials
from sptensor._tuning.structure import affords_table
from sptensor._typing import AnyStorage, Array, DType, Operand

EXTREMES = {"min": np.minimum, "max": np.maximum, "nanmin": np.fmin, "nanmax": np.fmax}


class GroupedValues:
    """Values in `count` groups. The values are a vector, or a matrix whose columns stay apart.

    Either `labels` holds the group of each value or row, or `runs` holds the bounds of each group's
    consecutive values. A *total* is the result for one group and column.
    """

    def __init__(
        self,
        function: str,
        values: Array,
        count: int,
        labels: Array | None = None,
        runs: Array | None = None,
    ) -> None:
        self.function, self.values, self.count = function, values, count
        self.labels, self.runs, self.tail = labels, runs, values.shape[1:]

    def total(
        self,
        op: str,
        dtype: DType,
        start: Any = 0,
        centres: Array | None = None,
        values: Array | None = None,
    ) -> Array:
        """Reduce each group by `op` of the `axis_reduce` kernels, from `start`, to a flat array."""
        values = self.values if values is None else values
        size = self.count * math.prod(self.tail)
        if not values.size:
            return self._filled((size,), dtype, start)
        if self.labels is not None:
            count, padding = 1, 0
            if values.size > MIN_VALUES_PER_PARTIAL:
                count = reduction_partials(values.size, size)
            if count > 1:  # Avoid false sharing. Every total has at least 8 bytes.
                padding = CACHE_LINE_BYTES // 8
            partials = self._filled((count, size + padding), dtype, start)
            axis_reduce.by_label(op, partials, values, self.labels, centres)
            if count == 1:
                return partials[0]
            with np.errstate(all="ignore"):
                return EXTREMES.get(op, np.add).reduce(partials[:, :size])
        assert self.runs is not None
        runs, out = self.runs, self._filled((size,), dtype, start)
        if (pieces := split_long_rows(runs, len(values))) is not None:
            parts, runs = self._filled((len(pieces[0]) - 1,), dtype, start), pieces[1]
            centres = None if centres is None else np.repeat(centres, np.diff(runs))
            axis_reduce.by_segment(op, parts, values, pieces[0], centres)
            op, values, centres = op if op in EXTREMES else "sum", parts, None
        axis_reduce.by_segment(op, out, values, runs, centres)
        return out

    def _filled(self, shape: tuple[int, ...], dtype: DType, start: Any) -> Array:
        out = allocate.empty(self.function, shape, dtype)
        allocate.fill(out, start)
        return out

    def stored(self) -> Array:
        """Return how many stored elements go into each total."""
        if self.runs is not None:
            return self.runs[1:] - self.runs[:-1]
        return self.total("tally", np.dtype(np.int64))

    def tally(self, mask: Array) -> Array:
        """Return how many of the values that `mask` marks go into each total."""
        return self.total("sum", np.dtype(np.int64), values=mask)

    def nans(self) -> Array | None:
        """Return which values are NaN, or None if none is."""
        if kind(self.values.dtype) not in "fc":
            return None
        mask = evaluate(np.isnan, self.values.reshape(-1))
        return mask.reshape(self.values.shape) if mask.any() else None

    @cached_property
    def owners(self) -> Array:
        """The group of each value or row."""
        if self.runs is not None:
            return run_labels(self.runs)
        assert self.labels is not None
        return self.labels

    def spread(self, totals: Array) -> Array:
        """Return, for each of the values, the total that it goes into."""
        return totals.reshape(self.count, *self.values.shape[1:])[self.owners]

    def rescaled(self, values: Array, floor: Any = 0) -> tuple[Array, Array]:
        """Divide by powers of two, which is exact, so that each group's largest number is near 1.

        Sums and squares of the new values stay in range. Also return each total's exponent.
        `floor` is the magnitude of a further number in each group.
        """
        parts = values.view(values.real.dtype).reshape(*values.shape, -1)
        sizes = np.where(np.isfinite(parts), np.abs(parts), 0).max(axis=-1)
        exponents = np.frexp(self.total("max", np.dtype(np.float64), values=sizes).clip(floor))[1]
        with np.errstate(under="ignore"):
            parts = np.ldexp(parts, -self.spread(exponents)[..., None])
        return parts.view(values.dtype).reshape(values.shape), exponents


class ReductionGroups(GroupedValues):
    """A reduction over `axes`, with `length` elements to each group, and the `shape` that is left.

    A group is a position along the sparse axes that stay, and has the dense axes that stay as its
    tail. Groups with no entry may be left out, unless `all_groups` is set. `distinct` then
    holds the coordinates of the others. A group's unstored elements equal `fill`.
    """

    fill: Any = 0

    def __init__(
        self, function: str, storage: AnyStorage, axes: tuple[int, ...], all_groups: bool = False
    ) -> None:
        shape, values = storage.shape, storage.data
        sparse = len(shape) + 1 - values.ndim
        kept = [axis for axis in range(sparse) if axis not in axes]
        self.function, self.storage, self.axes = function, storage, axes
        self.sizes = [shape[axis] for axis in kept]
        self.shape = tuple([size for axis, size in enumerate(shape) if axis not in axes])
        self.length = math.prod([shape[axis] for axis in axes])
        self.tail, self.count = self.shape[len(kept) :], math.prod(self.sizes)
        self.labels = self.runs = None
        self.distinct: list[Array] | None = None
        if not self.shape:
            values = values.reshape(-1)
            self.runs = np.array([0, len(values)])
        elif kept == [storage.major_axis]:
            self.runs = storage.index_arrays[1]
        else:
            self._label([storage.indices_along(axis) for axis in kept], len(values), all_groups)
        if values.ndim > 1:
            values = self._as_rows(values, [axis - sparse + 1 for axis in axes if axis >= sparse])
        self.values = values

    def add_empty_group(self) -> None:
        """Add a last group with no entries, whose result is the fill value of the whole result."""
        self.count += 1
        if self.runs is not None:
            self.runs = np.append(self.runs, self.runs[-1])

    def unstored(self) -> Array:
        """Return how many fills go into each total, as floats, since int64 may be too small."""
        return float(self.length) - self.stored()

    def unstored_wrapped(self) -> Array:
        """Return the same modulo 2**64, which is exact for integer sums, since those wrap too."""
        return (np.uint64(self.length % 2**64) - self.stored().astype(np.uint64)).view(np.int64)

    def _label(self, coords: list[Array], entries: int, all_groups: bool) -> None:
        if all_groups or affords_table(self.count, entries):
            check_fits(self.function, self.count, 8)
            self.labels = flat_index(coords, self.sizes, entries)
        else:
            self.distinct, runs, order = group_coordinates(coords, self.sizes)
            self.labels, self.count = run_labels(runs, order), len(runs) - 1

    def _as_rows(self, data: Array, reduced: list[int]) -> Array:
        """Return the values as a matrix, with a row for each position along the reduced axes."""
        assert self.labels is not None
        per_entry = math.prod(data.shape[axis] for axis in reduced)
        if per_entry != 1:
            self.labels = repeated(self.function, self.labels, per_entry)
        moved = as_contiguous(np.moveaxis(data, reduced, range(1, len(reduced) + 1)))
        return moved.reshape(len(data) * per_entry, math.prod(self.tail))

    def dense(self, results: Array) -> Array:
        if self.distinct is None:
            return results.reshape(self.shape)
        out = allocate.zeros(self.function, self.shape, results.dtype)
        out[tuple(self.distinct)] = results.reshape(self.count, *self.tail)
        return out

    def sparse(self, results: Array) -> Coordinates:
        data = results.reshape(self.count, *self.tail)
        if self.distinct is not None:
            dtype = coordinate_dtype(self.sizes)
            coords = [index.astype(dtype, copy=False) for index in self.distinct]
            return drop_zeros(Coordinates(data, coords, self.shape, CANONICAL))
        groups = true_positions(nonzero_rows(data))
        coords = unflatten(groups, self.sizes) if self.sizes else []
        return Coordinates(take(data, groups), coords, self.shape, CANONICAL)

    def result(self, results: Array) -> Operand:
        """Return the results dense if at most one axis is left, and otherwise sparse."""
        return self.dense(results) if len(self.shape) <= 1 else self.sparse(results)
