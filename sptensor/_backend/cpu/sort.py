"""The stable radix sort behind coalescing, format conversion and grouping.

Coordinates are packed into one key. A parallel pass on the most significant digit (MSD) splits the
entries into buckets that fit in cache. Each bucket is then sorted by one thread, and the keys are
unpacked.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sptensor._backend.cpu.allocate import new_indptr
from sptensor._backend.cpu.arrays import as_rows, take
from sptensor._core.kernels.indices import fill_indptr, flatnonzero
from sptensor._core.runtime import pages, threads
from sptensor._core.runtime.tier import radix_sort
from sptensor._core.storage import coordinate_dtype, index_dtype
from sptensor._tuning.backend import (
    BUCKET_BITS,
    BUCKETS_PER_THREAD,
    CLUSTER_WINDOW_SIZE,
    CLUSTER_WINDOWS,
    MAX_DIGIT_BITS,
    MAX_EXTRA_DIGIT_BITS,
    MIN_CLUSTER_ENTRIES_PER_ROW,
    MIN_CLUSTERED_SORT_SIZE,
    MIN_ENTRIES_PER_COUNTER,
    MIN_REFINE_DIGIT_BITS,
    REFINE_BUCKET_RATIO,
    SORT_PASS_NS,
)
from sptensor._typing import Array

# The sizes in bytes of the values that the kernels can move along with their keys.
_CARRIED_SIZES = (1, 2, 4, 8, 16)


class SortedEntries(NamedTuple):
    """Entries in row-major order."""

    # With `indptr`, only the second axis. With `runs`, each position once.
    coords: list[Array]
    indptr: Array | None
    # The j-th position belongs to entries runs[j] up to runs[j + 1]. None if all are distinct.
    runs: Array | None
    # The values, if the sort `carried` them. Otherwise, the original position of each entry.
    items: Array
    carried: bool


def sort_entries(
    coords: Sequence[Array],
    sizes: Sequence[int],
    values: Array | None = None,
    *,
    distinct: bool,
    compress: bool = False,
    last_is_sorted: bool = False,
) -> SortedEntries:
    """Sort entries by position. There must be at least one entry and one axis.

    `values` move with their keys if that is faster than gathering them afterwards.
    `last_is_sorted` promises that entries which tie on the other axes are already in order.
    """
    bits = [(size - 1).bit_length() for size in sizes]
    if sum(bits) > 64:
        return _sort_by_several_keys(coords, sizes, distinct, compress)
    count = len(coords[0])
    sorted_bits = bits[-1] if last_is_sorted else 0
    chunks = threads.workers(SORT_PASS_NS * count)
    clustered = count >= MIN_CLUSTERED_SORT_SIZE and len(coords) > 1 and _is_clustered(coords[0])
    cursors, base, shift = _count_buckets(coords, sizes, bits, sorted_bits, chunks, clustered)
    starts = np.empty(cursors.shape[1] + 1, np.int64)
    radix_sort.prefix_sum(starts, cursors)

    keys = pages.empty(count, np.uint32 if shift <= 32 else np.uint64)
    if values is not None and values.nbytes // count in _CARRIED_SIZES and not clustered:
        items = pages.empty(values.shape, values.dtype)
        radix_sort.partition(
            keys, as_rows(items), cursors, coords, bits, base, shift, as_rows(values)
        )
    else:
        items, values = pages.empty(count, index_dtype(count)), None
        radix_sort.partition(keys, items, cursors, coords, bits, base, shift, None)
    del cursors

    task_starts = np.zeros(threads.task_count(SORT_PASS_NS * count) + 1, np.int64)
    task_sizes = np.empty((2, len(task_starts) - 1), np.int64)
    radix_sort.sort_buckets(keys, as_rows(items), starts, task_sizes, sorted_bits, shift)
    total = int(task_sizes[int(distinct)].cumsum(out=task_starts[1:])[-1])

    runs = None
    if total < count:
        runs = pages.empty(total + 1, index_dtype(count))
        runs[-1] = count
    dtype = coordinate_dtype(sizes[compress:])
    axes = [pages.empty(total, dtype, zeroed=not used) for used in bits[compress:]]
    indptr = new_indptr(sizes[0], total) if compress else None
    outputs: Sequence[Array | None] = [None, *axes] if compress else axes
    radix_sort.unpack_keys(outputs, indptr, runs, keys, starts, task_starts, bits, base, shift)
    return SortedEntries(axes, indptr, runs, items, values is not None)


def compress_rows(rows: Array, row_count: int) -> Array:
    indptr = new_indptr(row_count, len(rows))
    fill_indptr(indptr, rows)
    return indptr


def _is_clustered(index: Array) -> bool:
    """Whether neighbouring entries keep to a few rows, as those of a mesh's elements do."""
    usable = len(index) // CLUSTER_WINDOWS * CLUSTER_WINDOWS
    windows = index[:usable].reshape(CLUSTER_WINDOWS, -1)[:, :CLUSTER_WINDOW_SIZE]
    row_changes = int(np.count_nonzero(np.diff(np.sort(windows))))
    return row_changes < windows.size // MIN_CLUSTER_ENTRIES_PER_ROW


def _count_buckets(
    coords: Sequence[Array],
    sizes: Sequence[int],
    bits: list[int],
    sorted_bits: int,
    chunks: int,
    clustered: bool,
) -> tuple[Array, int, int]:
    """Choose the digit, (key - base) >> shift, and return (counts by chunk, base, shift)."""
    count, width = len(coords[0]), sum(bits)
    digit = max(
        count.bit_length() - BUCKET_BITS, (BUCKETS_PER_THREAD * (chunks - 1)).bit_length(), 1
    )
    digit = min(digit, MAX_DIGIT_BITS)
    if clustered:
        # Few buckets are written at a time, so each row can have its own.
        digit = max(digit, min(bits[0], (count // (MIN_ENTRIES_PER_COUNTER * chunks)).bit_length()))
    elif digit < width - 32 <= min(digit + MAX_EXTRA_DIGIT_BITS, MAX_DIGIT_BITS):
        digit = width - 32  # The rest of each key then fits in 32 bits.

    base, span = 0, sizes[0] << (width - bits[0])
    while True:
        shift = max((span - 1).bit_length() - digit, sorted_bits)
        counts = np.empty((chunks, ((span - 1) >> shift) + 1), np.int64)
        radix_sort.histogram(counts, coords, bits, base, shift)
        if shift == sorted_bits or digit < MIN_REFINE_DIGIT_BITS or clustered:
            return counts, base, shift
        used = np.flatnonzero(counts.any(axis=0))
        first, buckets = int(used[0]), int(used[-1] - used[0]) + 1
        if REFINE_BUCKET_RATIO * buckets > 1 << digit:
            return counts, base, shift
        # The keys span a small part of their range, so repeat the histogram over that part.
        base, span = base + (first << shift), buckets << shift


def _sort_by_several_keys(
    coords: Sequence[Array], sizes: Sequence[int], distinct: bool, compress: bool
) -> SortedEntries:
    """Sort in LSD order: from the last axes to the first, as many as fit in one key at a time."""
    order, stop = None, len(sizes)
    while stop:
        start = stop - 1
        while start and sum((size - 1).bit_length() for size in sizes[start - 1 : stop]) <= 64:
            start -= 1
        axes = [index if order is None else take(index, order) for index in coords[start:stop]]
        step = sort_entries(axes, sizes[start:stop], distinct=False).items
        order, stop = step if order is None else take(order, step), start
        del axes, step
    assert order is not None
    axes = [take(index, order) for index in coords]
    runs = None
    if distinct:
        axes, runs = distinct_positions(axes)
    indptr = compress_rows(axes.pop(0), sizes[0]) if compress else None
    dtype = coordinate_dtype(sizes[compress:])
    return SortedEntries(
        [axis.astype(dtype, copy=False) for axis in axes], indptr, runs, order, False
    )


def distinct_positions(coords: Sequence[Array]) -> tuple[list[Array], Array | None]:
    """Return each position of sorted entries once, and their `SortedEntries.runs`."""
    count = len(coords[0])
    starts_run = np.zeros(count + 1, bool)
    starts_run[0] = starts_run[-1] = True
    for index in coords:
        starts_run[1:-1] |= index[1:] != index[:-1]
    total = int(np.count_nonzero(starts_run)) - 1
    if total == count:
        return list(coords), None
    runs = pages.empty(total + 1, index_dtype(count))
    flatnonzero(runs, starts_run)
    return [take(index, runs[:-1]) for index in coords], runs
