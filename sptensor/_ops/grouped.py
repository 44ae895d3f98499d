"""Reductions of the rows that share an index, into a new array."""

import math
from typing import Any

import numpy as np

from sptensor._core.dtypes import accumulator, kind
from sptensor._core.scalars import store
from sptensor._core.tier import extrema
from sptensor._ops import allocate
from sptensor._ops.fold import fold
from sptensor._ops.groups import group
from sptensor._ops.targets import Targets
from sptensor._ops.values import as_rows, take
from sptensor._typing import Array, DType

OPS = ("sum", "prod", "mean", "min", "max", "argmin", "argmax")


def total(targets: Targets, values: Array, size: int) -> Array:
    """Return the sum of each group of rows of a plain array."""
    out = _folded("sum", targets, as_rows(values), size, values.dtype)
    return out if values.ndim <= 2 else out.reshape(size, *values.shape[1:])


def identity(op: str, dtype: DType) -> Any:
    """Return what a reduction starts from. For "nanmin" and "nanmax" that is NaN."""
    if op in ("sum", "mean", "prod"):
        return int(op == "prod")
    if kind(dtype) == "b":
        return op == "min"
    if kind(dtype) in "iu":
        return np.iinfo(dtype).max if op == "min" else np.iinfo(dtype).min
    far = {"min": math.inf, "max": -math.inf}.get(op, math.nan)
    return complex(far, far) if kind(dtype) == "c" else far


def _folded(op: str, targets: Targets, values: Array, size: int, dtype: DType) -> Array:
    """Reduce rows as `fold` takes them. Empty groups get the identity."""
    shape = (len(values), size, values.shape[2]) if values.ndim == 3 else (size, *values.shape[1:])
    if op == "sum" and allocate.zeros_are_free(shape, dtype):
        out, initial = allocate.zeros(targets.function, shape, dtype), None
    else:
        out, initial = allocate.empty(targets.function, shape, dtype), identity(op, dtype)
    if not fold(op, out, targets.index, values, targets.groups, initial, targets.checked):
        raise targets.error(size)
    return out


def _counts(targets: Targets, size: int) -> Array:
    counts = allocate.zeros(targets.function, (size,), np.dtype(np.int64))
    if targets.groups:
        counts[targets.groups.targets] = np.diff(targets.groups.runs)
    else:
        fold("sum", counts, targets.index, np.broadcast_to(np.int64(1), len(targets.index)))
    return counts


def _mean(targets: Targets, values: Array, size: int, counts: Array) -> Array:
    sums = _folded("sum", targets, values, size, accumulator(values.dtype))
    # By parts, since complex division would spread one infinite part over both.
    parts = sums.view(sums.real.dtype)
    divisors = np.maximum(counts, 1)[:, None]
    exact = divisors.max(initial=1) <= 2**24
    with np.errstate(all="ignore"):
        np.divide(parts, divisors.astype(parts.dtype) if exact else divisors, out=parts)
        return sums.astype(values.dtype, copy=False)


def _located(op: str, targets: Targets, values: Array, size: int) -> Array:
    shape = len(values), size, values.shape[2]
    out = allocate.empty(targets.function, shape, np.dtype(np.int64))
    out[...] = -1
    if values.size:
        groups = targets.groups or group(targets.index, size)
        extrema.locate(op, out, values, groups.runs, groups.order, groups.targets)
    return out


def reduce(op: str, targets: Targets, values: Array, size: int, axis: int, fill: object) -> Array:
    """Reduce the slices of a plain array along `axis`, by a checked index."""
    before, after = values.shape[:axis], values.shape[axis + 1 :]
    slabs = values.reshape(math.prod(before), values.shape[axis], math.prod(after))
    if op.startswith("arg"):
        return _located(op[3:], targets, slabs, size).reshape(*before, size, *after)
    if op == "mean" and kind(slabs.dtype) in "biu":
        slabs = slabs.astype(np.float64)
    filler = store(targets.function, "argument #6 'fill'", fill, slabs.dtype)
    fills = op not in ("sum", "mean") or filler.tobytes() != bytes(filler.nbytes)
    counts = None
    if op == "mean":
        counts = _counts(targets, size)
        out = _mean(targets, slabs, size, counts)
    else:
        out = _folded(op, targets, slabs, size, slabs.dtype)
    # Only a group that still holds the identity can be empty.
    if fills and out.size and (out[0, :, 0] == identity(op, out.dtype)).any():
        counts = _counts(targets, size) if counts is None else counts
        out[:, np.flatnonzero(counts == 0)] = filler
    return out.reshape(*before, size, *after)


def softmax(targets: Targets, values: Array, size: int) -> Array:
    """Return the softmax over each group of rows of a plain array, by a checked index."""
    dtype = values.dtype if kind(values.dtype) == "f" else np.dtype(np.float64)
    if not values.size:
        return np.empty(values.shape, dtype)
    if size > 4 * len(values):
        targets, size = targets.renumbered(size)
    rows = values.astype(accumulator(dtype), copy=False).reshape(1, len(values), -1)
    with np.errstate(all="ignore"):
        result = take(_folded("max", targets, rows, size, rows.dtype)[0], targets.index)
        np.exp(np.subtract(rows[0], result, out=result), out=result)
        result /= take(_folded("sum", targets, result[None], size, rows.dtype)[0], targets.index)
        return result.astype(dtype, copy=False).reshape(values.shape)
