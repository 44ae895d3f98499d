"""Minima and maxima over axes, and their positions (argmin and argmax)."""

import math
from typing import Any

import numpy as np

from sptensor._arguments.shapes import MAX_AXIS_SIZE
from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.dense import flat_index, unflatten
from sptensor._backend.cpu.groups import group_coordinates, run_labels
from sptensor._backend.cpu.scatter_reduce import identity
from sptensor._backend.cpu.ufuncs import reduce_all
from sptensor._core.dtypes import accumulator, kind
from sptensor._core.runtime.tier import argminmax, axis_reduce
from sptensor._core.storage import to_coordinates
from sptensor._ops.reduce.groups import EXTREMES, ReductionGroups
from sptensor._ops.reduce.sums import TOTAL_DTYPES, Axes
from sptensor._structure.coalesce import coalesce
from sptensor._structure.convert import scalar_entries, to_compressed, transpose
from sptensor._tuning.structure import affords_table
from sptensor._typing import AnyStorage, Array, Operand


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


def extreme(op: str, storage: AnyStorage, axes: Axes, explicit: bool) -> Operand:
    """`op` is "min", "max", "nanmin" or "nanmax". The result is sparse if an axis is left."""
    length, storage = _reduced_length(op, storage, axes), coalesce(storage)
    data, function = storage.data, op
    if kind(data.dtype) not in "fc":
        op = op.removeprefix("nan")
    ufunc, zero = EXTREMES[op], np.zeros((), data.dtype)
    if len(axes) == len(storage.shape):
        if not data.size:
            return zero
        best = reduce_all(ufunc, data)
        beats_zero = kind(data.dtype) != "c" and (
            best.item() < 0 if "min" in op else best.item() > 0
        )
        if not explicit and data.size < length and not beats_zero:
            best = reduce_all(ufunc, np.array([best, zero]))
        return np.asarray(best)
    groups, wide = ReductionGroups(function, storage, axes), TOTAL_DTYPES[kind(data.dtype)]
    # Starting from zero stands for the unstored zeros. That needs no count of each group's entries,
    # if no group can be full, or if zero would change no result anyway.
    if not explicit and (data.size < length or not _may_lose_to_zero(op, data)):
        return groups.sparse(groups.total(op, wide).astype(data.dtype, copy=False))
    results, stored = groups.total(op, wide, identity(op, wide)), groups.stored()
    if explicit:
        results[stored == 0] = 0
    else:
        with np.errstate(invalid="ignore"):
            results = np.where(stored == length, results, ufunc(results, 0))
    return groups.sparse(results.astype(data.dtype, copy=False))


def _zero_wins(op: str, best: Array, offset: Any, gap: Any) -> Any:
    """Whether the unstored zero at `gap` is chosen over the best stored value, at `offset`."""
    with np.errstate(invalid="ignore"):
        return (best > 0 if op == "min" else best < 0) | ((best == 0) & (gap < offset))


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
    if explicit or count == length or not _zero_wins(op, data[chosen], 1, 0):
        return offset
    # Find the first unstored element: up to there, entry k of the sorted entries is at offset k.
    packed = unflatten(np.arange(count), entries.shape)
    gap = int(np.count_nonzero(np.logical_and.reduce(np.equal(packed, entries.coords))))
    return gap if _zero_wins(op, data[chosen], offset, gap) else offset


def arg_minmax(function: str, op: str, storage: AnyStorage, axes: Axes, explicit: bool) -> Array:
    """Return the C-order offset along `axes` of each group's first extreme."""
    length = _reduced_length(function, storage, axes)
    if length > MAX_AXIS_SIZE:
        raise ValueError(f"{function}: axes {axes} have {length} elements, too many for int64")
    kept = tuple(axis for axis in range(len(storage.shape)) if axis not in axes)
    out = allocate.zeros(function, tuple(storage.shape[axis] for axis in kept), np.dtype(np.int64))
    if storage.format != "coo" and len(kept) == 1 == len(axes):
        storage = coalesce(to_compressed(function, storage, "csr" if axes == (1,) else "csc"))
    entries = scalar_entries(to_coordinates(transpose(storage, (*kept, *axes))))
    data, count, split = entries.data, len(entries.data), len(kept)
    if not count:
        return out
    (groups,), runs, _ = group_coordinates(
        [flat_index(entries.coords[:split], out.shape, count)], [out.size]
    )
    offsets = flat_index(entries.coords[split:], entries.shape[split:], count)
    chosen = np.empty(len(groups), np.int64)
    argminmax.arg_reduce_segments(op, chosen, data, runs, None, np.arange(len(groups)))
    found = offsets[chosen]
    if not explicit:
        gaps = np.zeros(len(groups), np.int64)
        axis_reduce.by_segment(
            "sum", gaps, offsets == np.arange(count) - runs[run_labels(runs)], runs
        )
        found = np.where(
            (np.diff(runs) < length) & _zero_wins(op, data[chosen], found, gaps), gaps, found
        )
    out.reshape(-1)[groups] = found
    return out
