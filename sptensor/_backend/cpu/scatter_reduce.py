"""Reductions of the rows that share an index, into a new array."""

import math
from typing import Any

import numpy as np

from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.arrays import as_contiguous, as_rows, take
from sptensor._backend.cpu.entries import true_positions
from sptensor._backend.cpu.groups import group
from sptensor._backend.cpu.scatter_index import ScatterIndex
from sptensor._backend.cpu.scatter_rows import scatter_rows
from sptensor._backend.cpu.ufuncs import evaluate
from sptensor._core.dtypes import accumulator, kind
from sptensor._core.runtime.tier import argminmax, axis_reduce
from sptensor._core.scalars import store
from sptensor._core.storage import index_dtype
from sptensor._typing import Array, DType

OPS = ("sum", "prod", "mean", "min", "max", "argmin", "argmax")
_BLOCK = 1 << 18
_WIDE_ROW = 8


def scatter_sum(targets: ScatterIndex, values: Array, size: int, deterministic: bool) -> Array:
    """Return the sum of each group of rows."""
    out = _folded("sum", targets, as_rows(as_contiguous(values)), size, values.dtype)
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


def _folded(op: str, targets: ScatterIndex, values: Array, size: int, dtype: DType) -> Array:
    """Reduce rows as `fold` takes them. Empty groups get the identity."""
    shape = (len(values), size, values.shape[2]) if values.ndim == 3 else (size, *values.shape[1:])
    if op == "sum" and allocate.zeros_are_free(shape, dtype):
        out, initial = allocate.zeros(targets.function, shape, dtype), None
    else:
        out, initial = allocate.empty(targets.function, shape, dtype), identity(op, dtype)
    if not scatter_rows(op, out, targets.index, values, targets.groups, initial, targets.checked):
        raise targets.error(size)
    return out


def _counts(targets: ScatterIndex, size: int) -> Array:
    dtype = index_dtype(len(targets.index))
    counts = allocate.zeros(targets.function, (size,), dtype)
    if targets.groups:
        counts[targets.groups.targets] = np.diff(targets.groups.runs)
    else:
        scatter_rows(
            "sum", counts, targets.index, np.broadcast_to(dtype.type(1), len(targets.index))
        )
    return counts


def longest_group(dtype: DType) -> float:
    """Return how many values of this dtype its accumulator adds up accurately."""
    if np.finfo(accumulator(dtype)).bits == 64:
        return math.inf
    return 256 if accumulator(dtype) == dtype else 4096


def may_overflow(dtype: DType) -> bool:
    """Whether a sum can leave the range of its accumulator, but not that of a double."""
    return longest_group(dtype) < math.inf and dtype.name not in ("float16", "complex32")


def _double_sums(index: Array, values: Array, size: int, chosen: Array | None = None) -> Array:
    """Return the sums of all groups, or of those `chosen`, in double precision and input order."""
    slabs, _, width = values.shape
    if chosen is not None and slabs * width == 1 and 16 * size <= len(index):
        return _double_sums(index, values, size)[:, chosen]  # Quicker than picking the values.
    count = size if chosen is None else int(np.count_nonzero(chosen))
    slots = None if chosen is None else np.where(chosen, chosen.cumsum(dtype=index.dtype) - 1, -1)
    sums = np.zeros((count, slabs, width), np.promote_types(accumulator(values.dtype), "f8"))
    if slabs == 1 and width >= _WIDE_ROW:
        axis_reduce.add_rows_by_label(
            sums, values[0], index if slots is None else take(slots, index)
        )
        return sums.swapaxes(0, 1)
    step = max(_BLOCK // (slabs * width), 1)
    for start in range(0, len(index), step):
        labels = index[start : start + step]
        rows = values[:, start : start + step].swapaxes(0, 1)
        if slots is not None and (labels := take(slots, labels)).min() < 0:
            kept = true_positions(labels >= 0)
            labels, rows = take(labels, kept), take(rows, kept) if slabs == 1 else rows[kept]
        if len(labels):
            axis_reduce.by_label("sum", sums.reshape(1, -1), as_contiguous(rows), labels)
    return sums.swapaxes(0, 1)


def _divided(sums: Array, counts: Array) -> Array:
    # By parts, since complex division would spread one infinite part over both.
    parts = sums.view(sums.real.dtype)
    parts /= np.maximum(counts, 1, dtype=parts.dtype)[:, None]
    return sums


def _mean(targets: ScatterIndex, values: Array, size: int, counts: Array) -> Array:
    """Groups that are too long for single precision, or overflow it, are added as doubles."""
    wide, most = accumulator(values.dtype), longest_group(values.dtype)
    doubled = counts > most if values.size and len(targets.index) > most else np.zeros(size, bool)
    with np.errstate(all="ignore"):
        if doubled.any() and counts[doubled].sum() == len(targets.index):
            means = allocate.zeros(targets.function, (len(values), size, values.shape[2]), wide)
        else:
            means = _divided(_folded("sum", targets, values, size, wide), counts)
            if may_overflow(values.dtype) and (infinite := np.isinf(means.view("f4"))).any():
                doubled |= infinite.any(axis=(0, 2))
        if doubled.any():
            sums = _double_sums(targets.index, values, size, doubled)
            means[:, doubled] = _divided(sums, counts[doubled])
        return means.astype(values.dtype, copy=False)


def _located(op: str, targets: ScatterIndex, values: Array, size: int) -> Array:
    shape = len(values), size, values.shape[2]
    out = allocate.empty(targets.function, shape, np.dtype(np.int64))
    out[...] = -1
    if values.size:
        groups = targets.groups or group(targets.index, size)
        argminmax.arg_reduce_segments(op, out, values, groups.runs, groups.order, groups.targets)
    return out


def scatter_reduce(
    op: str, targets: ScatterIndex, values: Array, size: int, axis: int, fill: object
) -> Array:
    """Reduce the slices of `values` along `axis`, by a checked index."""
    before, after = values.shape[:axis], values.shape[axis + 1 :]
    slabs = as_contiguous(values).reshape(math.prod(before), values.shape[axis], math.prod(after))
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


def _denominators(targets: ScatterIndex, terms: Array, size: int, most: float) -> Array:
    """Return the sum of each group, accurate also for one of over `most` terms."""
    count = len(targets.index)
    if count > most and terms.size == count >= 16 * size:  # Quicker than counting them.
        return _double_sums(targets.index, terms, size).astype(terms.dtype)
    sums = _folded("sum", targets, terms, size, terms.dtype)
    if count > most and (doubled := _counts(targets, size) > most).any():
        sums[:, doubled] = _double_sums(targets.index, terms, size, doubled)
    return sums


def softmax(targets: ScatterIndex, values: Array, size: int) -> Array:
    """Return the softmax over each group of rows, by a checked index."""
    dtype = values.dtype if kind(values.dtype) == "f" else np.dtype(np.float64)
    if not values.size:
        return np.empty(values.shape, dtype)
    if size > 4 * len(values):
        targets, size = targets.renumbered(size)
    rows = as_contiguous(values).astype(accumulator(dtype), copy=False).reshape(1, len(values), -1)
    with np.errstate(all="ignore"):
        result = take(_folded("max", targets, rows, size, rows.dtype)[0], targets.index)
        evaluate(np.exp, evaluate(np.subtract, rows[0], result, out=result), out=result)
        sums = _denominators(targets, result[None], size, longest_group(dtype))[0]
        evaluate(np.divide, result, take(sums, targets.index), out=result)
        return result.astype(dtype, copy=False).reshape(values.shape)
