"""Reducing rows of values into rows of a dense array, by whichever route is fastest.

Every route updates each output row in input order, so all give the same bits. Arrays have the
layouts that the kernels take: (row,), (row, column) or (batch, row, column).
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
    GROUPING_PAYS,
    HOT_ROW_SAMPLE_RATIO,
    MAX_BINNED_ROWS,
    MAX_CACHED_OUTPUT_BYTES,
    MAX_CARRIED_ROW_BYTES,
    MAX_SCANNING_THREADS,
    MIN_BINNED_NS,
    MIN_CARRIED_OUTPUT_BYTES,
    MIN_CARRYING_THREADS,
    MIN_GROUPED_ENTRIES_PER_ROW,
    MIN_GROUPED_OUTPUT_BYTES,
    MIN_GROUPED_ROW_BYTES,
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
    if nanoseconds >= MIN_BINNED_NS and _prefers_bins(out, index, row_bytes, is_half, workers):
        row = None if initial is None else _row_of(initial, out)
        return scatter_by_bins(op, _as_batches(out), index, _as_batches(values), row, workers)
    totals = out
    if is_half:
        totals = (
            out.astype(sum_dtype, "C") if initial is None else pages.empty(out.shape, sum_dtype)
        )
    _fill(totals, initial)
    entry_bytes = row_bytes + PAGE_BYTES * faults // count
    in_range = _scatter_in_order(op, totals, index, values, entry_bytes, workers)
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
    else:
        scatter.fill(out.reshape(-1), np.full(1, number, out.dtype))


def _misses_cache(out: Array, index: Array, is_half: bool, cache_bytes: int) -> bool:
    """Whether updating the output in input order would mostly miss a cache of this size."""
    if min(out.shape[out.ndim == 3], len(index)) * _row_bytes(out) << is_half <= cache_bytes:
        return False
    sample = sorted_sample(index)
    return int(np.count_nonzero(sample[1:] == sample[:-1])) < len(sample) // HOT_ROW_SAMPLE_RATIO


def _prefers_segments(out: Array, index: Array, is_half: bool, groups: Groups | None) -> bool:
    """Whether to visit the output rows in order and the values at random, not the reverse."""
    size, row_bytes = out.shape[out.ndim == 3], _row_bytes(out)
    if is_half and size > len(index):
        return True  # An accumulator for all of `out` would cost more than the values.
    if groups is None:
        return (
            GROUPING_PAYS
            and row_bytes >= MIN_GROUPED_ROW_BYTES
            and len(index) >= MIN_GROUPED_ENTRIES_PER_ROW * size
            and _misses_cache(out, index, is_half, MIN_GROUPED_OUTPUT_BYTES)
        )
    if row_bytes < MIN_SEGMENTED_ROW_BYTES:
        return False
    if min(size, len(index)) * row_bytes << is_half <= MAX_CACHED_OUTPUT_BYTES:
        return True
    return _misses_cache(out, index, is_half, MAX_CACHED_OUTPUT_BYTES)


def _prefers_bins(out: Array, index: Array, row_bytes: int, is_half: bool, workers: int) -> bool:
    """Whether partitioning the entries pays, by its use of the cache or of more threads."""
    size, batches = out.shape[out.ndim == 3], len(out) if out.ndim == 3 else 1
    if size > MAX_BINNED_ROWS or batches >= max(workers, 2):
        return False
    if workers >= MIN_CARRYING_THREADS or (
        workers > MAX_SCANNING_THREADS and row_bytes > MAX_CARRIED_ROW_BYTES
    ):
        return is_half or not is_sorted(index)
    if is_half:
        # Only one bin at a time then needs totals in single precision.
        return row_bytes >= MIN_SEGMENTED_ROW_BYTES and _misses_cache(
            out, index, is_half, MAX_CACHED_OUTPUT_BYTES
        )
    return (
        row_bytes < MAX_CARRIED_ROW_BYTES
        and _misses_cache(out, index, is_half, MIN_CARRIED_OUTPUT_BYTES // workers)
        and not is_sorted(index)
    )


def _scatter_in_order(
    op: str, out: Array, index: Array, values: Array, entry_bytes: int, workers: int
) -> bool:
    """Read the values in order, with each thread owning a range of the output rows."""
    if workers == 1 or (out.ndim == 3 and len(out) >= workers):
        return scatter.scatter(op, out, index, values)
    if is_sorted(index):
        tasks, count = SORTED_TASKS_PER_THREAD * workers, len(index)
        firsts = index[np.arange(tasks) * count // tasks]
        starts = np.append(np.searchsorted(index, firsts), count)
        return scatter.scatter(op, out, index, values, starts)
    workers = min(workers, MAX_SCANNING_THREADS)
    if workers * entry_bytes < MIN_SCAN_BYTES:
        return scatter.scatter(op, out, index, values)
    cuts = np.maximum(balanced_cuts(index, workers), 1)
    return scatter.scatter(op, out, index, values, cuts=cuts)
