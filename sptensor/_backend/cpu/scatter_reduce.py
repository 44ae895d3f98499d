"""Scatter reductions and softmax over the rows that share an index, into a new array."""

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
from sptensor._tuning.backend import (
    DOUBLE_BLOCK_SIZE,
    MAX_HALF_GROUP_SIZE,
    MAX_ROWS_PER_ENTRY,
    MAX_SINGLE_GROUP_SIZE,
    MIN_ALL_DOUBLE_GROUP_SIZE,
    MIN_DOUBLE_ROW_WIDTH,
    MIN_PARALLEL_CLEAR_BYTES,
    PAGE_BYTES,
)
from sptensor._typing import Array, DType

OPS = ("sum", "prod", "mean", "min", "max", "argmin", "argmax")


def identity(op: str, dtype: DType) -> Any:
    """Return the identity element of a reduction. For "nanmin" and "nanmax" that is NaN."""
    if op in ("sum", "mean", "prod"):
        return int(op == "prod")
    if kind(dtype) == "b":
        return op == "min"
    if kind(dtype) in "iu":
        return np.iinfo(dtype).max if op == "min" else np.iinfo(dtype).min
    extreme = {"min": math.inf, "max": -math.inf}.get(op, math.nan)
    return complex(extreme, extreme) if kind(dtype) == "c" else extreme


def max_accurate_group_size(dtype: DType) -> float:
    """Return how many values of this dtype its accumulator adds up accurately."""
    if np.finfo(accumulator(dtype)).bits == 64:
        return math.inf
    return MAX_SINGLE_GROUP_SIZE if accumulator(dtype) == dtype else MAX_HALF_GROUP_SIZE


def may_overflow(dtype: DType) -> bool:
    """Whether a sum can leave the range of its accumulator, but not that of a double."""
    return max_accurate_group_size(dtype) < math.inf and dtype.name not in ("float16", "complex32")


def _reduce_rows(op: str, index: ScatterIndex, values: Array, size: int, dtype: DType) -> Array:
    """Reduce rows in the layout that `scatter_rows` takes. Empty groups get the identity."""
    shape = (len(values), size, values.shape[2]) if values.ndim == 3 else (size, *values.shape[1:])
    # Where the entries touch most pages, clearing a reused block beats faulting in a fresh one.
    nbytes = math.prod(shape) * dtype.itemsize
    is_dense = nbytes >= MIN_PARALLEL_CLEAR_BYTES and len(index.index) * PAGE_BYTES >= nbytes
    if op == "sum" and not is_dense and allocate.zeros_are_free(shape, dtype):
        out, initial = allocate.zeros(index.function, shape, dtype), None
    else:
        out, initial = allocate.empty(index.function, shape, dtype), identity(op, dtype)
    if not scatter_rows(op, out, index.index, values, index.groups, initial, index.checked):
        raise index.error(size)
    return out


def _group_sizes(index: ScatterIndex, size: int) -> Array:
    dtype = index_dtype(len(index.index))
    counts = allocate.zeros(index.function, (size,), dtype)
    if index.groups:
        counts[index.groups.targets] = np.diff(index.groups.runs)
    else:
        scatter_rows("sum", counts, index.index, np.broadcast_to(dtype.type(1), len(index.index)))
    return counts


def _double_sums(index: Array, values: Array, size: int, chosen: Array | None = None) -> Array:
    """Return the sums of all groups, or of those `chosen`, in double precision and input order."""
    batches, _, width = values.shape
    if (
        chosen is not None
        and batches * width == 1
        and MIN_ALL_DOUBLE_GROUP_SIZE * size <= len(index)
    ):
        return _double_sums(index, values, size)[:, chosen]
    count = size if chosen is None else int(np.count_nonzero(chosen))
    slots = None if chosen is None else np.where(chosen, chosen.cumsum(dtype=index.dtype) - 1, -1)
    sums = np.zeros((count, batches, width), np.promote_types(accumulator(values.dtype), "f8"))
    if batches == 1 and width >= MIN_DOUBLE_ROW_WIDTH:
        axis_reduce.add_rows_by_label(
            sums, values[0], index if slots is None else take(slots, index)
        )
        return sums.swapaxes(0, 1)
    step = max(DOUBLE_BLOCK_SIZE // (batches * width), 1)
    for start in range(0, len(index), step):
        labels = index[start : start + step]
        rows = values[:, start : start + step].swapaxes(0, 1)
        if slots is not None and (labels := take(slots, labels)).min() < 0:
            kept = true_positions(labels >= 0)
            labels, rows = take(labels, kept), take(rows, kept) if batches == 1 else rows[kept]
        if len(labels):
            axis_reduce.by_label("sum", sums.reshape(1, -1), as_contiguous(rows), labels)
    return sums.swapaxes(0, 1)


def _divide_by_counts(sums: Array, counts: Array) -> Array:
    # Real and imaginary parts separately: complex division would spread an infinity to both.
    parts = sums.view(sums.real.dtype)
    parts /= np.maximum(counts, 1, dtype=parts.dtype)[:, None]
    return sums


def _mean(index: ScatterIndex, values: Array, size: int, counts: Array) -> Array:
    """Return each group's mean, in double precision where single is inaccurate or overflows."""
    sum_dtype, max_size = accumulator(values.dtype), max_accurate_group_size(values.dtype)
    needs_double = (
        counts > max_size if values.size and len(index.index) > max_size else np.zeros(size, bool)
    )
    with np.errstate(all="ignore"):
        if needs_double.any() and counts[needs_double].sum() == len(index.index):
            means = allocate.zeros(index.function, (len(values), size, values.shape[2]), sum_dtype)
        else:
            means = _divide_by_counts(_reduce_rows("sum", index, values, size, sum_dtype), counts)
            if may_overflow(values.dtype) and (infinite := np.isinf(means.view("f4"))).any():
                needs_double |= infinite.any(axis=(0, 2))
        if needs_double.any():
            sums = _double_sums(index.index, values, size, needs_double)
            means[:, needs_double] = _divide_by_counts(sums, counts[needs_double])
        return means.astype(values.dtype, copy=False)


def _arg_reduce(op: str, index: ScatterIndex, values: Array, size: int) -> Array:
    shape = len(values), size, values.shape[2]
    out = allocate.empty(index.function, shape, np.dtype(np.int64))
    out[...] = -1
    if values.size:
        groups = index.groups or group(index.index, size)
        argminmax.arg_reduce_segments(op, out, values, groups.runs, groups.order, groups.targets)
    return out


def scatter_sum(index: ScatterIndex, values: Array, size: int, deterministic: bool) -> Array:
    """Return the sum of each group of rows."""
    out = _reduce_rows("sum", index, as_rows(as_contiguous(values)), size, values.dtype)
    return out if values.ndim <= 2 else out.reshape(size, *values.shape[1:])


def scatter_reduce(
    op: str, index: ScatterIndex, values: Array, size: int, axis: int, fill: object
) -> Array:
    """Reduce the slices of `values` along `axis`, by a checked index."""
    before, after = values.shape[:axis], values.shape[axis + 1 :]
    batches = as_contiguous(values).reshape(math.prod(before), values.shape[axis], math.prod(after))
    if op.startswith("arg"):
        return _arg_reduce(op[3:], index, batches, size).reshape(*before, size, *after)
    if op == "mean" and kind(batches.dtype) in "biu":
        batches = batches.astype(np.float64)
    fill_value = store(index.function, "argument #6 'fill'", fill, batches.dtype)
    needs_fill = op not in ("sum", "mean") or fill_value.tobytes() != bytes(fill_value.nbytes)
    counts = None
    if op == "mean":
        counts = _group_sizes(index, size)
        out = _mean(index, batches, size, counts)
    else:
        out = _reduce_rows(op, index, batches, size, batches.dtype)
    # Only a group that still holds the identity can be empty.
    if needs_fill and out.size and evaluate(np.equal, out[0, :, 0], identity(op, out.dtype)).any():
        counts = _group_sizes(index, size) if counts is None else counts
        out[:, np.flatnonzero(counts == 0)] = fill_value
    return out.reshape(*before, size, *after)


def _softmax_denominators(index: ScatterIndex, terms: Array, size: int, max_size: float) -> Array:
    """Return the sum of each group, in double precision if it has over `max_size` terms."""
    count = len(index.index)
    if count > max_size and terms.size == count >= MIN_ALL_DOUBLE_GROUP_SIZE * size:
        return _double_sums(index.index, terms, size).astype(terms.dtype)
    sums = _reduce_rows("sum", index, terms, size, terms.dtype)
    if count > max_size and (needs_double := _group_sizes(index, size) > max_size).any():
        sums[:, needs_double] = _double_sums(index.index, terms, size, needs_double)
    return sums


def softmax(index: ScatterIndex, values: Array, size: int) -> Array:
    """Return the softmax over each group of rows, by a checked index."""
    dtype = values.dtype if kind(values.dtype) == "f" else np.dtype(np.float64)
    if not values.size:
        return np.empty(values.shape, dtype)
    if size > MAX_ROWS_PER_ENTRY * len(values):
        index, size = index.renumbered(size)
    rows = as_contiguous(values).astype(accumulator(dtype), copy=False).reshape(1, len(values), -1)
    with np.errstate(all="ignore"):
        result = take(_reduce_rows("max", index, rows, size, rows.dtype)[0], index.index)
        evaluate(np.exp, evaluate(np.subtract, rows[0], result, out=result), out=result)
        sums = _softmax_denominators(index, result[None], size, max_accurate_group_size(dtype))[0]
        evaluate(np.divide, result, take(sums, index.index), out=result)
        return result.astype(dtype, copy=False).reshape(values.shape)
