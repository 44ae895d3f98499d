"""Reducing rows of values into rows of a dense array, by whichever route is fastest.

Every route updates each output row in input order, so all give the same bits. Arrays have the
layouts that the kernels take: (row,), (row, column) or (batch, row, column).
"""

import numpy as np

from sptensor._arguments.indices import checked_copy
from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.groups import Groups, balanced_cuts, group, is_sorted, sorted_sample
from sptensor._core.dtypes import accumulator
from sptensor._core.kernels.indices import all_below
from sptensor._core.runtime import pages, threads
from sptensor._core.runtime.tier import radix_sort, scatter, segments
from sptensor._core.storage import index_dtype
from sptensor._tuning.backend import (
    HOT_ROW_SAMPLE_RATIO,
    MAX_CACHED_OUTPUT_BYTES,
    MAX_SCANNING_THREADS,
    MIN_PARTITION_BYTES,
    MIN_SCAN_BYTES,
    MIN_SEGMENTED_ROW_BYTES,
    MIN_SORTED_ROW_BYTES,
    MIN_SORTED_UPDATES_PER_ROW,
    PAGE_BYTES,
    PAGE_FAULT_NS,
    PARTITION_HISTOGRAM_BITS,
    PARTITION_INDEX_BYTES,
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
    is_half, has_work = sum_dtype is not out.dtype, values.size > 0 and size > 0
    if has_work and out.dtype == values.dtype and _prefers_segments(out, index, is_half, groups):
        if (trusted := index if checked else checked_copy(index, size)) is None:
            return False
        _reduce_by_segments(op, out, values, groups or group(trusted, size), initial)
        return True
    if initial is not None:
        allocate.fill(out, initial)
    if not has_work:
        return all_below(index, size)
    if not is_half:
        return _scatter_in_order(op, out, index, values, checked)
    totals = out.astype(sum_dtype, "C")
    in_range = _scatter_in_order(op, totals, index, values, checked)
    with np.errstate(over="ignore", invalid="ignore"):
        out[...] = totals
    return in_range


def _reduce_by_segments(
    op: str, out: Array, values: Array, groups: Groups, initial: Number | None
) -> None:
    before = out
    if initial is not None:
        untouched = np.ones(out.shape[out.ndim == 3], bool)
        untouched[groups.targets] = False
        (out if out.ndim == 3 else out[None])[:, untouched] = initial
        row = np.full(out.shape[-1] if out.ndim > 1 else 1, initial, out.dtype)
        before = np.broadcast_to(row, out.shape)
    segments.reduce_segments(op, out, before, values, groups.runs, groups.order, groups.targets)


def _row_bytes(rows: Array) -> int:
    return rows.itemsize * (rows.shape[-1] if rows.ndim > 1 else 1)


def _prefers_segments(out: Array, index: Array, is_half: bool, groups: Groups | None) -> bool:
    """Whether to visit the output rows in order and the values at random, not the reverse."""
    size, row_bytes = out.shape[out.ndim == 3], _row_bytes(out)
    if is_half and size > len(index):
        return True  # An accumulator for all of `out` would cost more than the values.
    if row_bytes < MIN_SEGMENTED_ROW_BYTES:
        return False
    if (
        groups is None
        and not is_half
        and (row_bytes < MIN_SORTED_ROW_BYTES or MIN_SORTED_UPDATES_PER_ROW * size > len(index))
    ):
        return False
    if min(size, len(index)) * row_bytes << is_half <= MAX_CACHED_OUTPUT_BYTES:
        return groups is not None
    sample = sorted_sample(index)
    return int(np.count_nonzero(sample[1:] == sample[:-1])) < len(sample) // HOT_ROW_SAMPLE_RATIO


def _scatter_in_order(op: str, out: Array, index: Array, values: Array, checked: bool) -> bool:
    """Read the values in order, with each thread owning a range of the output rows."""
    count, size, row_bytes = len(index), out.shape[out.ndim == 3], _row_bytes(values)
    batches = len(out) if out.ndim == 3 else 1
    faults = min(count, out.nbytes // PAGE_BYTES)
    entry_ns = SCATTER_ENTRY_NS + SCATTER_BYTE_NS * row_bytes
    workers = threads.workers(count * entry_ns + PAGE_FAULT_NS * faults)
    if workers == 1 or batches >= workers:
        return scatter.scatter(op, out, index, values)

    if is_sorted(index):
        tasks = SORTED_TASKS_PER_THREAD * workers
        firsts = index[np.arange(tasks) * count // tasks]
        starts = np.append(np.searchsorted(index, firsts), count)
        return scatter.scatter(op, out, index, values, None, starts)
    entry_bytes = row_bytes + PAGE_BYTES * faults // count
    if workers <= MAX_SCANNING_THREADS and workers * entry_bytes >= MIN_SCAN_BYTES:
        cuts = np.maximum(balanced_cuts(index, workers), 1)
        return scatter.scatter(op, out, index, values, cuts=cuts)
    if (
        workers <= MAX_SCANNING_THREADS
        or workers * (entry_bytes + PARTITION_INDEX_BYTES) < MIN_PARTITION_BYTES
    ):
        return scatter.scatter(op, out, index, values)
    if (trusted := index if checked else checked_copy(index, size)) is None:
        return False
    permuted, order, starts = _partition_by_thread(trusted, size, workers)
    return scatter.scatter(op, out, permuted, values, order, starts)


def _partition_by_thread(index: Array, size: int, workers: int) -> tuple[Array, Array, Array]:
    """Partition the entries stably among threads, with about equal loads.

    Returns the permuted index, the original position of each entry, and each thread's start.
    """
    count, bits = len(index), [(size - 1).bit_length()]
    shift = max(bits[0] - PARTITION_HISTOGRAM_BITS, 0)
    counts = np.empty((workers, ((size - 1) >> shift) + 1), np.int64)
    radix_sort.histogram(counts, [index], bits, 0, shift)
    load = counts.sum(axis=0)
    thread_of_bin = ((load.cumsum() - (load + 1) // 2) * workers // count).clip(0, workers - 1)
    ends = np.searchsorted(thread_of_bin, np.arange(workers + 1))
    cursors = np.ascontiguousarray(np.diff(np.pad(counts.cumsum(1), ((0, 0), (1, 0)))[:, ends]))
    starts = np.empty(workers + 1, np.int64)
    radix_sort.prefix_sum(starts, cursors)
    permuted, order = pages.empty(count, index_dtype(size)), pages.empty(count, index_dtype(count))
    radix_sort.partition(
        permuted, order, cursors, [index], bits, 0, shift, None, thread_of_bin.astype(np.int32)
    )
    return permuted, order, starts
