"""Scatter reductions over the rows that share an index, into a new array."""

import math
from typing import Any

import numpy as np

from sptensor._backend.cpu import allocate, grouped
from sptensor._backend.cpu.arrays import as_contiguous, as_rows
from sptensor._backend.cpu.groups import group
from sptensor._backend.cpu.scatter_index import ScatterIndex
from sptensor._backend.cpu.scatter_rows import scatter_rows
from sptensor._backend.cpu.ufuncs import evaluate
from sptensor._core.dtypes import kind
from sptensor._core.runtime.tier import argminmax, totals
from sptensor._core.scalars import store
from sptensor._core.storage import index_dtype
from sptensor._tuning.backend import MIN_PARALLEL_CLEAR_BYTES, PAGE_BYTES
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


def result_dtype(op: str, dtype: DType) -> DType:
    """Return the dtype of a reduction: that of NumPy's function of the same name."""
    if op.startswith("arg"):
        return np.dtype(np.int64)
    if kind(dtype) in "fc" or op in ("min", "max"):
        return dtype
    return np.dtype("f8" if op == "mean" else "u8" if kind(dtype) == "u" else "i8")


def _reduce_rows(op: str, index: ScatterIndex, values: Array, size: int, dtype: DType) -> Array:
    """Reduce rows in the layout that `scatter_rows` takes. Empty groups get the identity."""
    shape = (len(values), size, values.shape[2]) if values.ndim == 3 else (size, *values.shape[1:])
    # Where the entries touch most pages, clearing a reused block beats faulting in a fresh one:
    # 1.9x for 200,000 rows of 8 float32 into 2 M.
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


def _sums(index: ScatterIndex, values: Array, size: int, averages: bool = False) -> Array:
    """Return each group's sum, or the mean of floats, added in 64 bits and rounded once."""
    dtype = result_dtype("sum", values.dtype)
    # Real and imaginary parts separately: complex division would spread an infinity to both.
    parts = values.view(f"f{values.itemsize // 2}") if kind(dtype) == "c" else values
    in_table = grouped.prefers_table(len(index.index), size, parts.shape[2])
    if kind(parts.dtype) == "f" and (in_table or parts.itemsize < 8):
        op = "mean" if averages else "sum"
        return grouped.reduce_floats(op, index, parts, size, 1)[0].view(dtype)
    if parts.itemsize == 8:
        out = _reduce_rows("sum", index, parts, size, parts.dtype)
        if averages:
            with np.errstate(all="ignore"):
                out /= np.maximum(_group_sizes(index, size), 1)[:, None]
        return out.view(dtype)
    out = allocate.zeros(index.function, (len(parts), size, parts.shape[2]), dtype)
    if not parts.size:
        return out
    if len(parts) == 1 and in_table:
        totals.by_table(out, parts, index.index)
    else:
        targets, runs, order = index.groups or group(index.index, size)
        totals.by_runs(out, parts, runs, order, targets)
    return out


def _arg_reduce(op: str, index: ScatterIndex, values: Array, size: int) -> Array:
    shape = len(values), size, values.shape[2]
    out = allocate.empty(index.function, shape, np.dtype(np.int64))
    out[...] = -1
    if values.size:
        groups = index.groups or group(index.index, size)
        argminmax.arg_reduce_segments(op, out, values, groups.runs, groups.order, groups.targets)
    return out


def scatter_sum(index: ScatterIndex, values: Array, size: int, deterministic: bool) -> Array:
    """Return the sum of each group of rows, in their dtype, with the bits of np.add.at."""
    out = _reduce_rows("sum", index, as_rows(as_contiguous(values)), size, values.dtype)
    return out if values.ndim <= 2 else out.reshape(size, *values.shape[1:])


def scatter_reduce(
    op: str, index: ScatterIndex, values: Array, size: int, axis: int, fill: object
) -> Array:
    """Reduce the slices of `values` along `axis`, by a checked index."""
    before, after = values.shape[:axis], values.shape[axis + 1 :]
    batches = grouped.as_slabs(values, axis)
    if op.startswith("arg"):
        return _arg_reduce(op[3:], index, batches, size).reshape(*before, size, *after)
    dtype = result_dtype(op, batches.dtype)
    fill_value = store(index.function, "argument #6 'fill'", fill, dtype)
    needs_fill = op not in ("sum", "mean") or fill_value.tobytes() != bytes(fill_value.nbytes)
    if op != "sum":
        batches = batches.astype(dtype, copy=False)
    if op in ("sum", "mean"):
        out = _sums(index, batches, size, op == "mean")
    else:
        out = _reduce_rows(op, index, batches, size, dtype)
    # Only a group that still holds the identity can be empty. Testing that before counting gains
    # 1.5x for the maxima of 2 M values in 10,000 groups.
    if needs_fill and out.size and evaluate(np.equal, out[0, :, 0], identity(op, dtype)).any():
        out[:, np.flatnonzero(_group_sizes(index, size) == 0)] = fill_value
    return out.reshape(*before, size, *after)
