"""Minima and maxima over axes, and their positions (argmin and argmax)."""

import math
from typing import Any

import numpy as np

from sptensor._arguments.shapes import MAX_AXIS_SIZE
from sptensor._backend.cpu.arrays import take
from sptensor._backend.cpu.dense import unflatten
from sptensor._backend.cpu.scatter_reduce import identity
from sptensor._backend.cpu.ufuncs import reduce_all
from sptensor._core.dtypes import accumulator, kind
from sptensor._core.runtime.tier import argminmax
from sptensor._ops.reduce.gaps import Offsets
from sptensor._ops.reduce.groups import EXTREMES, ReductionGroups
from sptensor._ops.reduce.sums import TOTAL_DTYPES, Axes
from sptensor._structure.coalesce import coalesce
from sptensor._structure.convert import merged_scalars, scalar_entries, to_compressed
from sptensor._tuning.structure import affords_table
from sptensor._typing import AnyStorage, Array, DType, Operand


def _reduced_length(function: str, storage: AnyStorage, axes: Axes) -> int:
    length = math.prod([storage.shape[axis] for axis in axes])
    if not length:
        raise ValueError(f"{function}: the shape {storage.shape} has no elements along axes {axes}")
    return length


def try_small_extreme(op: str, storage: AnyStorage) -> Any:
    """`extreme` over all axes, if a stored value beats zero: 5x for `a.max()` of 500 entries."""
    data = storage.small_values
    if data is None or data.dtype.kind not in "fiu":
        return None
    is_min = op[-2:] == "in"
    best = data[data.argmin() if is_min else data.argmax()]
    return best if (best < 0 if is_min else best > 0) else None


def _may_lose_to_zero(op: str, data: Array) -> bool:
    """Whether some value is NaN, or would lose to an unstored zero.

    If none would, no count of the entries is needed: 1.5x for CSR's column maxima, 1 M entries.
    """
    if kind(data.dtype) == "c":
        return True
    if "min" in op:
        return not reduce_all(np.maximum, data) <= 0
    return not reduce_all(np.minimum, data) >= 0


def _kernel_of(op: str, dtype: DType) -> tuple[str, DType]:
    """Return the operation and dtype for `GroupedValues.total`. Integers have no NaN to skip."""
    return op if kind(dtype) in "fc" else op.removeprefix("nan"), TOTAL_DTYPES[kind(dtype)]


def group_extremes(op: str, groups: ReductionGroups, fills: Any) -> Array:
    """Return each group's "min", "max", "nanmin" or "nanmax", in a dtype of `TOTAL_DTYPES`.

    `fills` stands for the unstored elements: a number, one for each group, or None to skip them.
    """
    _reduced_length(groups.function, groups.storage, groups.axes)
    op, wide = _kernel_of(op, groups.values.dtype)
    results = groups.total(op, wide, identity(op, wide))
    if fills is None:
        return np.where(groups.stored(), results, 0)
    with np.errstate(invalid="ignore"):
        return np.where(groups.unstored(), EXTREMES[op](results, np.asarray(fills, wide)), results)


def extreme(op: str, storage: AnyStorage, axes: Axes, explicit: bool) -> Operand:
    """Return `group_extremes` for a `sparray`. The result is sparse if an axis is left."""
    groups = ReductionGroups(op, coalesce(storage), axes)
    values = groups.values
    if not groups.shape and values.size:
        # NumPy's loop is quicker over one group: 3x for 1 M float64 entries, and 6x for float32.
        best = reduce_all(EXTREMES[op], values)
        if explicit or values.size == groups.length:
            return np.asarray(best)
        return np.asarray(reduce_all(EXTREMES[op], np.array([best, np.zeros((), best.dtype)])))
    # Starting from zero saves counting each group's entries: 1.5x for the columns of 1 M. That is
    # right if no group can be full, or if zero would change no result anyway.
    counts_zeros = not explicit and values.size
    if counts_zeros and (values.size < groups.length or not _may_lose_to_zero(op, values)):
        results = groups.total(*_kernel_of(op, values.dtype))
    else:
        results = group_extremes(op, groups, None if explicit else 0)
    results = results.astype(values.dtype, copy=False)
    return groups.sparse(results) if groups.shape else groups.dense(results)


def _fill_wins(op: str, fill: Any, best: Array, is_sooner: Any) -> Any:
    """Whether a fill is chosen over the best stored value. NaN wins, and of equals the first."""
    with np.errstate(invalid="ignore"):
        if fill != fill:
            return (best == best) | is_sooner
        return (best > fill if op == "min" else best < fill) | ((best == fill) & is_sooner)


def group_positions(op: str, groups: ReductionGroups, fill: Any) -> Array:
    """Return the offset of each group's first "min" or "max". A `fill` of None is skipped."""
    _reduced_length(groups.function, groups.storage, groups.axes)
    offsets, runs, order = entries = Offsets.of(groups)
    values = groups.values if order is None else take(groups.values, order)
    positions, used = np.zeros(groups.count, np.int64), np.flatnonzero(runs[1:] > runs[:-1])
    chosen = np.empty(len(used), np.int64)
    bounds = np.append(runs[used], runs[-1])
    argminmax.arg_reduce_segments(op, chosen, values, bounds, None, np.arange(len(used)))
    found, best = offsets[chosen], values[chosen]
    if fill is not None and _fill_wins(op, fill, best, True).any():
        gaps = entries.first_gaps()[used]
        wins = (gaps < groups.length) & _fill_wins(op, fill, best, gaps < found)
        found = np.where(wins, gaps, found)
    positions[used] = found
    return positions


def arg_minmax_flat(function: str, op: str, storage: AnyStorage, explicit: bool) -> int:
    """Return the C-order offset of the first extreme, which may be past what int64 holds."""
    length = _reduced_length(function, storage, tuple(range(len(storage.shape))))
    if storage.format == "csc" and affords_table(storage.shape[0], len(storage.data)):
        storage = to_compressed(function, storage, "csr")
    entries = scalar_entries(storage)
    data = entries.data.astype(accumulator(entries.data.dtype), copy=False)
    count = len(data)
    if not count and explicit:
        raise ValueError(f"{function}: 'explicit' is set, but nothing is stored")
    if not count:
        return 0
    chosen, offset = int(data.argmin() if op == "min" else data.argmax()), 0
    for index, size in zip(entries.coords, entries.shape, strict=True):
        offset = offset * size + int(index[chosen])
    if explicit or count == length or not _fill_wins(op, 0, data[chosen], True):
        return offset
    # Find the first unstored element: up to there, entry k of the sorted entries is at offset k.
    packed = unflatten(np.arange(count), entries.shape)
    gap = int(np.count_nonzero(np.logical_and.reduce(np.equal(packed, entries.coords))))
    return gap if _fill_wins(op, 0, data[chosen], gap < offset) else offset


def arg_minmax(function: str, op: str, storage: AnyStorage, axes: Axes, explicit: bool) -> Array:
    """Return the C-order offset along `axes` of each group's first extreme."""
    length = _reduced_length(function, storage, axes)
    if length > MAX_AXIS_SIZE:
        raise ValueError(f"{function}: axes {axes} have {length} elements, too many for int64")
    storage = merged_scalars(storage) if len(axes) == 1 else scalar_entries(storage)
    groups = ReductionGroups(function, storage, axes)
    return groups.dense(group_positions(op, groups, None if explicit else 0))
