"""Reducing rows of values into rows of a dense array, by whichever route is fastest.

There are three routes. Each updates an output row in input order, so all give the same bits.

- One pass over the values. Threads share it by batches, or by ranges of the output rows.
- By bins (`scatter_bins`), for many threads or an output that exceeds the cache.
- A segmented reduction, for the groups of a plan.

Arrays have the layouts that the kernels take: (row,), (row, column) or (batch, row, column).
"""

import numpy as np

from sptensor._arguments.indices import checked_copy
from sptensor._backend.cpu.groups import Groups, balanced_cuts, group, is_sorted, sorted_sample
from sptensor._backend.cpu.scatter_bins import scatter_by_bins
from sptensor._core.dtypes import accumulator
from sptensor._core.kernels.indices import all_below
from sptensor._core.runtime import pages, threads
from sptensor._core.runtime.tier import scatter, segments
from sptensor._tuning.backend import (
    HOT_ROW_SAMPLE_RATIO,
    MAX_BINNED_ROWS,
    MAX_CACHED_OUTPUT_BYTES,
    MIN_BINNED_NS,
    MIN_BINNING_THREADS,
    MIN_PARALLEL_CLEAR_BYTES,
    MIN_SCAN_BYTES,
    MIN_SEGMENTED_ROW_BYTES,
    PAGE_BYTES,
    PAGE_FAULT_NS,
    SCATTER_BYTE_NS,
    SCATTER_ENTRY_NS,
    SORTED_TASKS_PER_THREAD,
)
from sptensor._typing import Array, Number


def scatter_rows(
    op: str,
    out: Array,
    index: Array,
    values: Array,
    groups: Groups | None = None,
    initial: Number | None = None,
    checked: bool = True,
) -> bool:
    """out[index[k]] = op(out[index[k]], values[k]) for each k in turn

    `out` has the dtype of `values` or of their accumulator, or for a sum may be single precision
    while `values` is double. With `initial`, `out` is treated as filled with that number. An index
    that is not `checked` may be the caller's own array. If the index is out of range, the result is
    False and `out` may be partly written.
    """
    size, sum_dtype = out.shape[out.ndim == 3], accumulator(out.dtype)
    is_half = sum_dtype is not out.dtype
    if not values.size or not size:
        _fill(out, initial)
        return all_below(index, size)
    if out.dtype == values.dtype and _prefers_segments(out, index, is_half, groups):
        if (trusted := index if checked else checked_copy(index, size)) is None:
            return False
        before = out if initial is None else np.broadcast_to(_row_of(initial, out), out.shape)
        targets, runs, order = groups or group(trusted, size)
        segments.reduce_segments(op, out, before, values, runs, order, targets)
        return True

    count, row_bytes = len(index), _row_bytes(values)
    faults = min(count, out.nbytes // PAGE_BYTES)
    nanoseconds = count * (SCATTER_ENTRY_NS + SCATTER_BYTE_NS * row_bytes) + PAGE_FAULT_NS * faults
    workers = threads.workers(nanoseconds)
    if nanoseconds >= MIN_BINNED_NS and _prefers_bins(out, index, is_half, workers):
        row = None if initial is None else _row_of(initial, out)
        return scatter_by_bins(op, _as_batches(out), index, _as_batches(values), row, workers)
    totals = out
    if is_half:
        totals = (
            out.astype(sum_dtype, "C") if initial is None else pages.empty(out.shape, sum_dtype)
        )
    _fill(totals, initial)
    in_range = _scatter_in_order(op, totals, index, values, workers)
    if is_half:
        with np.errstate(over="ignore", invalid="ignore"):
            out[...] = totals
    return in_range


def _as_batches(rows: Array) -> Array:
    return rows if rows.ndim == 3 else rows[None] if rows.ndim == 2 else rows[None, :, None]


def _row_bytes(rows: Array) -> int:
    return rows.itemsize * (rows.shape[-1] if rows.ndim > 1 else 1)


def _row_of(number: Number, out: Array) -> Array:
    return np.full((1, out.shape[-1]) if out.ndim > 1 else 1, number, out.dtype)


def _fill(out: Array, number: Number | None) -> None:
    if number is None:
        return
    if out.nbytes < MIN_PARALLEL_CLEAR_BYTES:
        out[...] = number
    else:  # For many cores, where filling would be the serial part.
        scatter.fill(out.reshape(-1), np.full(1, number, out.dtype))


def _touched_bytes(out: Array, index: Array) -> int:
    """Return the most that the totals of the rows in use can take."""
    elements = min(out.shape[out.ndim == 3], len(index)) * (out.shape[-1] if out.ndim > 1 else 1)
    return elements * accumulator(out.dtype).itemsize


def _has_hot_rows(index: Array) -> bool:
    sample = sorted_sample(index)
    return int(np.count_nonzero(sample[1:] == sample[:-1])) >= len(sample) // HOT_ROW_SAMPLE_RATIO


def _prefers_segments(out: Array, index: Array, is_half: bool, groups: Groups | None) -> bool:
    """Whether to visit the output rows in order and the values at random, not the reverse."""
    if is_half and out.shape[out.ndim == 3] > len(index):
        return True  # An accumulator for all of `out` would cost more than the values.
    if groups is None or _row_bytes(out) < MIN_SEGMENTED_ROW_BYTES:
        return False
    # A hot row would hold up one thread, whereas bins can share out its columns.
    return _touched_bytes(out, index) <= MAX_CACHED_OUTPUT_BYTES or not _has_hot_rows(index)


def _prefers_bins(out: Array, index: Array, is_half: bool, workers: int) -> bool:
    """Whether partitioning the entries pays, by its use of the cache or of more threads."""
    size, batches = out.shape[out.ndim == 3], len(out) if out.ndim == 3 else 1
    if size > MAX_BINNED_ROWS or batches >= max(workers, 2):
        return False
    if workers < MIN_BINNING_THREADS and (
        _touched_bytes(out, index) * workers <= MAX_CACHED_OUTPUT_BYTES or _has_hot_rows(index)
    ):
        return False
    # For half types, bins also spare a single-precision copy of the whole output.
    return is_half or not is_sorted(index)


def _scatter_in_order(op: str, out: Array, index: Array, values: Array, workers: int) -> bool:
    if workers == 1 or (out.ndim == 3 and len(out) >= workers):
        return scatter.scatter(op, out, index, values)
    if is_sorted(index):
        tasks, count = SORTED_TASKS_PER_THREAD * workers, len(index)
        firsts = index[np.arange(tasks) * count // tasks]
        starts = np.append(np.searchsorted(index, firsts), [count])
        return scatter.scatter(op, out, index, values, starts)
    workers = min(workers, MIN_BINNING_THREADS - 1)
    if workers * _row_bytes(values) < MIN_SCAN_BYTES:
        return scatter.scatter(op, out, index, values)
    cuts = np.maximum(balanced_cuts(index, workers), 1)
    return scatter.scatter(op, out, index, values, cuts=cuts)
