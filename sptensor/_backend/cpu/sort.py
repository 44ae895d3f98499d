"""The stable sort under coalescing, format conversion and grouping.

Coordinates are packed into one key. One pass on all threads splits the entries into buckets that
fit in cache; each bucket is then sorted by one thread, and the keys are unpacked.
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
from sptensor._typing import Array

_BUCKET_BITS = 13  # A bucket of 2**13 entries and its spare copy fit in the L2 cache.
_MOST_DIGIT_BITS = 10  # More streams of writes than this thrash the caches and the TLB.
_CARRIED_SIZES = (1, 2, 4, 8, 16)


class SortedEntries(NamedTuple):
    """Entries in row-major order."""

    # With `indptr`, only the second axis. With `runs`, each position once.
    coords: list[Array]
    indptr: Array | None
    # The j-th position belongs to entries runs[j] up to runs[j + 1]. None if they are the same.
    runs: Array | None
    # The values, if the sort carried them. Otherwise, where each entry came from.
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
    """Sort one or more entries with one or more axes.

    `values` travel with their keys if that is quicker than fetching them afterwards.
    `last_is_sorted` promises that entries which tie on the other axes are already in order.
    """
    bits = [(size - 1).bit_length() for size in sizes]
    if sum(bits) > 64:
        return _sort_by_several_keys(coords, sizes, distinct, compress)
    count = len(coords[0])
    floor = bits[-1] if last_is_sorted else 0
    chunks = threads.workers(10 * count)
    clustered = count >> _BUCKET_BITS >= 32 and len(coords) > 1 and _is_clustered(coords[0])
    cursors, base, shift = _count_buckets(coords, sizes, bits, floor, chunks, clustered)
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

    firsts = np.zeros(threads.task_count(10 * count) + 1, np.int64)
    sizes_of_tasks = np.empty((2, len(firsts) - 1), np.int64)
    radix_sort.sort_buckets(keys, as_rows(items), starts, sizes_of_tasks, floor, shift)
    total = int(sizes_of_tasks[int(distinct)].cumsum(out=firsts[1:])[-1])

    runs = None
    if total < count:
        runs = pages.empty(total + 1, index_dtype(count))
        runs[-1] = count
    dtype = coordinate_dtype(sizes[compress:])
    axes = [pages.empty(total, dtype, zeroed=not used) for used in bits[compress:]]
    indptr = new_indptr(sizes[0], total) if compress else None
    outputs: Sequence[Array | None] = [None, *axes] if compress else axes
    radix_sort.unpack_keys(outputs, indptr, runs, keys, starts, firsts, bits, base, shift)
    return SortedEntries(axes, indptr, runs, items, values is not None)


def compress_rows(rows: Array, row_count: int) -> Array:
    indptr = new_indptr(row_count, len(rows))
    fill_indptr(indptr, rows)
    return indptr


def _is_clustered(index: Array) -> bool:
    """Whether neighbouring entries keep to a few rows, as those of a mesh's elements do."""
    windows = index[: len(index) // 4 * 4].reshape(4, -1)[:, :1024]
    return int(np.count_nonzero(np.diff(np.sort(windows)))) < windows.size // 6


def _count_buckets(
    coords: Sequence[Array],
    sizes: Sequence[int],
    bits: list[int],
    floor: int,
    chunks: int,
    clustered: bool,
) -> tuple[Array, int, int]:
    """Choose the digit, (key - base) >> shift, and return (counts by chunk, base, shift)."""
    count, width = len(coords[0]), sum(bits)
    digit = max(count.bit_length() - _BUCKET_BITS, (8 * chunks - 8).bit_length(), 1)
    digit = min(digit, _MOST_DIGIT_BITS)
    if clustered:
        # Few buckets are written at a time, so each row can have its own.
        digit = max(digit, min(bits[0], (count // (16 * chunks)).bit_length()))
    elif digit < width - 32 <= min(digit + 2, _MOST_DIGIT_BITS):
        digit = width - 32  # Worth it for keys of half the size.

    base, span = 0, sizes[0] << (width - bits[0])
    while True:
        shift = max((span - 1).bit_length() - digit, floor)
        counts = np.empty((chunks, ((span - 1) >> shift) + 1), np.int64)
        radix_sort.histogram(counts, coords, bits, base, shift)
        if shift == floor or digit < 4 or clustered:
            return counts, base, shift
        used = np.flatnonzero(counts.any(axis=0))
        first, buckets = int(used[0]), int(used[-1] - used[0]) + 1
        if 8 * buckets > 1 << digit:
            return counts, base, shift
        # The entries fill a corner of the shape: look at that corner more closely.
        base, span = base + (first << shift), buckets << shift


def _sort_by_several_keys(
    coords: Sequence[Array], sizes: Sequence[int], distinct: bool, compress: bool
) -> SortedEntries:
    """Sort by as many axes as fit in one key, from the last axes to the first."""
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
    """Return each position of sorted entries once, and their `Sorted.runs`."""
    count = len(coords[0])
    begins = np.zeros(count + 1, bool)
    begins[0] = begins[-1] = True
    for index in coords:
        begins[1:-1] |= index[1:] != index[:-1]
    total = int(np.count_nonzero(begins)) - 1
    if total == count:
        return list(coords), None
    runs = pages.empty(total + 1, index_dtype(count))
    flatnonzero(runs, begins)
    return [take(index, runs[:-1]) for index in coords], runs
