"""The stable radix sort behind coalescing, format conversion and grouping.

Coordinates are packed into one key. A parallel pass on the most significant digit (MSD) splits the
entries into buckets that fit in cache. Each bucket is then sorted by one thread, and the keys are
unpacked. If a matrix's entries are already grouped by row, its rows are the buckets.
"""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import Literal, NamedTuple

import numpy as np

from sptensor._backend.cpu.allocate import new_indptr
from sptensor._backend.cpu.arrays import as_rows, copy_array, take
from sptensor._backend.cpu.entries import sum_runs, true_positions
from sptensor._core.kernels import gather
from sptensor._core.kernels.compress import count_nonzero
from sptensor._core.kernels.indices import (
    UNSORTED,
    fill_indptr,
    fill_positions,
    find_row_splits,
    mark_changes,
    order_of,
    ravel_indices,
)
from sptensor._core.runtime import pages, threads
from sptensor._core.runtime.tier import radix_sort
from sptensor._core.storage import coordinate_dtype, index_dtype
from sptensor._tuning.backend import (
    BUCKET_BITS,
    BUCKETS_PER_THREAD,
    CLUSTER_WINDOW_SIZE,
    CLUSTER_WINDOWS,
    HEAVY_BUCKETS_PER_THREAD,
    MAX_DIGIT_BITS,
    MIN_CLUSTER_ENTRIES_PER_ROW,
    MIN_CLUSTERED_SORT_SIZE,
    MIN_ENTRIES_PER_COUNTER,
    MIN_HEAVY_BUCKET_SIZE,
    REFINE_BUCKET_RATIO,
    SORT_PASS_NS,
)
from sptensor._typing import Array, DType

# The sizes in bytes of the values that the kernels can move along with their keys.
_CARRIED_SIZES = (1, 2, 4, 8, 16)
_BOOL, _UINT32, _UINT64 = map(np.dtype, (bool, np.uint32, np.uint64))

_Sorted = tuple[list[Array], Array | None, Array | None, Array]
Duplicates = Literal["keep", "group", "sum"]


class EntryOrder(NamedTuple):
    """The positions of entries in row-major order, and the permutation that sorts the entries."""

    # With `indptr`, only the second axis. With `runs`, each position once.
    coords: list[Array]
    indptr: Array | None
    # The j-th position belongs to entries order[runs[j]:runs[j + 1]]. None if all are distinct.
    runs: Array | None
    order: Array


class SortedEntries(NamedTuple):
    """The same with the values, already in that order, in place of the permutation."""

    coords: list[Array]
    indptr: Array | None
    runs: Array | None
    values: Array


class _Split(NamedTuple):
    """What is known about the input, from which follows how to split it into buckets."""

    by_row: bool = False
    clustered: bool = False
    # The low bits of the key, by which entries that tie on the others are already in order.
    sorted_bits: int = 0


class _Buckets(NamedTuple):
    """Bucket b holds keys[starts[b]:starts[b + 1]], which are below 2**shift.

    They count from origins[b], or without `origins` from base + (b << shift).
    """

    keys: Array
    starts: Array
    base: int
    shift: int
    origins: Array | None = None


def argsort_entries(
    coords: Sequence[Array], sizes: Sequence[int], *, distinct: bool, compress: bool = False
) -> EntryOrder:
    """Find the stable order of entries by position. There must be at least one entry and axis."""
    return EntryOrder(*_sort(coords, sizes, _choose_split(coords, sizes), None, distinct, compress))


def sort_entries(
    coords: Sequence[Array],
    sizes: Sequence[int],
    values: Array,
    *,
    duplicates: Duplicates,
    compress: bool = False,
    last_is_sorted: bool = False,
) -> SortedEntries:
    """Sort entries by position, as `protocol.Backend.sort_entries` describes."""
    split = _choose_split(coords, sizes, last_is_sorted)
    sort = partial(_sort, coords, sizes, split, distinct=duplicates != "keep", compress=compress)
    # Moving the values with their keys gains 1.3x for 2 M random entries. Clustered ones can be
    # gathered afterwards, in cache.
    if values.nbytes // len(values) in _CARRIED_SIZES and not split.clustered:
        (axes, indptr, runs, values), order = sort(values), None
    else:
        axes, indptr, runs, order = sort(None)
    if duplicates == "sum" and runs is not None:
        return SortedEntries(axes, indptr, None, sum_runs(values, runs, order))
    return SortedEntries(axes, indptr, runs, values if order is None else take(values, order))


def _choose_split(
    coords: Sequence[Array], sizes: Sequence[int], last_is_sorted: bool = False
) -> _Split:
    if not last_is_sorted and _is_grouped_by_row(coords, sizes):
        return _Split(by_row=True)
    sorted_bits = (sizes[-1] - 1).bit_length() if last_is_sorted else 0
    return _Split(clustered=_is_clustered(coords), sorted_bits=sorted_bits)


def _sort(
    coords: Sequence[Array],
    sizes: Sequence[int],
    split: _Split,
    values: Array | None,
    distinct: bool,
    compress: bool,
) -> _Sorted:
    """Return the fields of `SortedEntries`, or without `values` those of `EntryOrder`."""
    count, bits = len(coords[0]), [(size - 1).bit_length() for size in sizes]
    if sum(bits) > 64:
        return _sort_by_several_keys(coords, sizes, bits, values, distinct, compress)
    by_row, clustered, sorted_bits = split
    if by_row:
        buckets = _Buckets(copy_array(coords[1]), compress_rows(coords[0], sizes[0]), 0, bits[1])
        items = _positions(count) if values is None else copy_array(values)
    else:
        buckets, (items,) = _partition(coords, sizes, bits, [values], sorted_bits, clustered)
    buckets, firsts = _sort_buckets(buckets, items, sorted_bits, distinct)
    if by_row and compress and firsts[-1] == count and buckets.origins is None:
        indices = buckets.keys.astype(coordinate_dtype(sizes[1:]), copy=False)
        return [indices], buckets.starts, None, items
    return (*_unpack(buckets, firsts, sizes, bits, compress), items)


def compress_rows(rows: Array, row_count: int) -> Array:
    indptr = new_indptr(row_count, len(rows))
    fill_indptr(indptr, rows)
    return indptr


def _positions(count: int) -> Array:
    positions = pages.empty(count, index_dtype(count))
    fill_positions(positions)
    return positions


def _is_grouped_by_row(coords: Sequence[Array], sizes: Sequence[int]) -> bool:
    """Whether a matrix's rows are in order, and of a size to be the buckets.

    Skipping the partition then gains 1.5x for 50,000 entries, though little for millions.
    """
    count, rows = len(coords[0]), sizes[0]
    if len(coords) != 2 or not rows <= count <= rows << BUCKET_BITS:
        return False
    return order_of((coords[0],), count) != UNSORTED


def _is_clustered(coords: Sequence[Array]) -> bool:
    """Whether neighbouring entries keep to a few rows, as those of a mesh's elements do."""
    index = coords[0]
    if len(coords) == 1 or len(index) < MIN_CLUSTERED_SORT_SIZE:
        return False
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
) -> tuple[Array, Array, int, int]:
    """Choose the digit, (key - base) >> shift. Return (cursors by chunk, starts, base, shift)."""
    count, width = len(coords[0]), sum(bits)
    for_cache, for_balance = count >> BUCKET_BITS, BUCKETS_PER_THREAD * (chunks - 1)
    digit = min(max(for_cache, for_balance, 1).bit_length(), MAX_DIGIT_BITS)
    if clustered:
        # Few buckets are written at a time, so each row can have its own.
        digit = max(digit, min(bits[0], (count // (MIN_ENTRIES_PER_COUNTER * chunks)).bit_length()))

    base, span = 0, sizes[0] << (width - bits[0])
    while True:
        shift = max((span - 1).bit_length() - digit, sorted_bits)
        table = np.empty((chunks, ((span - 1) >> shift) + 1), np.int64)
        starts = np.empty(table.shape[1] + 1, np.int64)
        radix_sort.histogram(table, coords, bits, base, shift)
        first, last = radix_sort.prefix_sum(starts, table)
        if shift == sorted_bits or clustered or REFINE_BUCKET_RATIO * (last - first) > 1 << digit:
            return table, starts, base, shift
        # The keys span a small part of their range, so repeat the histogram over that part.
        base, span = base + (first << shift), (last - first) << shift


def _partition(
    coords: Sequence[Array],
    sizes: Sequence[int],
    bits: list[int],
    columns: Sequence[Array | None],
    sorted_bits: int = 0,
    clustered: bool = False,
    key_dtype: DType | None = None,
) -> tuple[_Buckets, list[Array]]:
    """Move the keys into buckets, and each column with them. None stands for the positions."""
    count = len(coords[0])
    chunks = threads.workers(SORT_PASS_NS * count)
    table, starts, base, shift = _count_buckets(coords, sizes, bits, sorted_bits, chunks, clustered)
    if key_dtype is None:
        key_dtype = _UINT32 if shift <= 32 else _UINT64
    keys = pages.empty(count, key_dtype)
    moved: list[Array] = []
    for column in columns:
        if column is None:
            items = pages.empty(count, index_dtype(count))
        else:
            items, column = pages.empty(column.shape, column.dtype), as_rows(column)
        moved.append(items)
        cursors = table if len(moved) == len(columns) else table.copy()
        radix_sort.partition(keys, as_rows(items), cursors, coords, bits, base, shift, column)
    return _Buckets(keys, starts, base, shift), moved


def _split_heavy_buckets(buckets: _Buckets, items: Array, sorted_bits: int, limit: int) -> _Buckets:
    """Split the buckets in place until none has over 2 * `limit` entries left to sort."""
    keys, starts, base, shift, _ = buckets
    if shift == sorted_bits or not (splits := find_row_splits(starts, limit)):
        return buckets
    origins = _origins(buckets)
    all_starts, all_origins, done = [], [], 0
    for heavy in np.unique(starts.searchsorted(np.array(splits, starts.dtype), "right") - 1):
        start, stop = starts[heavy : heavy + 2].tolist()
        own_keys, own_items = keys[start:stop], items[start:stop]
        coords = [own_keys.view(f"i{keys.itemsize}")]  # The kernels take only signed coordinates.
        parts, (moved,) = _partition(
            coords, [1 << shift], [shift], [own_items], sorted_bits, key_dtype=keys.dtype
        )
        parts = _split_heavy_buckets(parts, moved, sorted_bits, limit)
        gather.copy(own_items, moved)
        gather.copy(own_keys, parts.keys)
        all_starts += [starts[done:heavy], parts.starts[:-1] + start]
        all_origins += [origins[done:heavy], _origins(parts) + origins[heavy]]
        done = heavy + 1
    starts = np.concatenate([*all_starts, starts[done:]])
    return _Buckets(keys, starts, base, shift, np.concatenate([*all_origins, origins[done:]]))


def _origins(buckets: _Buckets) -> Array:
    if buckets.origins is not None:
        return buckets.origins
    return (np.arange(len(buckets.starts) - 1, dtype=np.uint64) << buckets.shift) + buckets.base


def _sort_buckets(
    buckets: _Buckets, items: Array, sorted_bits: int = 0, distinct: bool = False
) -> tuple[_Buckets, Array]:
    """Sort the keys and items in place. Also return where each task's part of the result begins."""
    count = len(items)
    if count > MIN_HEAVY_BUCKET_SIZE and (workers := threads.workers(SORT_PASS_NS * count)) > 1:
        limit = max(count // (HEAVY_BUCKETS_PER_THREAD * workers), MIN_HEAVY_BUCKET_SIZE)
        buckets = _split_heavy_buckets(buckets, items, sorted_bits, limit)
    keys, starts, _, shift, _ = buckets
    firsts = np.empty(threads.task_count(SORT_PASS_NS * count) + 1, np.int64)
    radix_sort.sort_buckets(keys, as_rows(items), starts, firsts, sorted_bits, shift, distinct)
    return buckets, firsts


def _unpack(
    buckets: _Buckets, firsts: Array, sizes: Sequence[int], bits: list[int], compress: bool
) -> tuple[list[Array], Array | None, Array | None]:
    """Return the `coords`, `indptr` and `runs` of `EntryOrder`."""
    keys, starts, base, shift, origins = buckets
    count, total, runs = len(keys), int(firsts[-1]), None
    if total < count:
        runs = pages.empty(total + 1, index_dtype(count))
        runs[-1] = count
    dtype = coordinate_dtype(sizes[compress:])
    axes = [pages.empty(total, dtype, zeroed=not used) for used in bits[compress:]]
    indptr = new_indptr(sizes[0], total) if compress else None
    outputs: Sequence[Array | None] = [None, *axes] if compress else axes
    radix_sort.unpack_keys(outputs, indptr, runs, keys, starts, firsts, bits, base, shift, origins)
    return axes, indptr, runs


def _axes_in_key(bits: list[int], width: int) -> int:
    """Return how many of the first axes fit in a key of this width."""
    return sum(total <= width for total in accumulate(bits))


def _sort_by_several_keys(
    coords: Sequence[Array],
    sizes: Sequence[int],
    bits: list[int],
    values: Array | None,
    distinct: bool,
    compress: bool,
) -> _Sorted:
    """Sort by as many axes as fit in a key, and then each run of ties by the next ones.

    The other axes and the values move into the first key's buckets, so they are gathered in cache.
    """
    count, done = len(coords[0]), _axes_in_key(bits, 64)
    buckets, (*rest, items) = _partition(
        coords[:done], sizes[:done], bits[:done], [*coords[done:], values]
    )
    order = _positions(count)
    axes = _unpack(*_sort_buckets(buckets, order), sizes[:done], bits[:done], False)[0]
    del buckets
    starts_run = _mark_runs(axes, count)
    while rest and (runs := _runs_of(starts_run)) is not None:
        used = _axes_in_key(bits[done:], 63)
        keys = rest[0] if used == 1 else pages.empty(count, np.int64)
        for axis in range(1, used):
            ravel_indices(keys, keys if axis > 1 else rest[0], rest[axis], sizes[done + axis])
        _sort_buckets(_Buckets(take(keys, order), runs, 0, sum(bits[done : done + used])), order)
        axes += [take(index, order) for index in rest[:used]]
        for index in axes[done:]:
            mark_changes(starts_run, index)
        rest, done = rest[used:], done + used
    axes += [take(index, order) for index in rest]
    del rest
    items = take(items, order)
    runs = _runs_of(starts_run) if distinct else None
    if runs is not None:
        axes = [take(index, runs[:-1]) for index in axes]
    indptr = compress_rows(axes.pop(0), sizes[0]) if compress else None
    dtype = coordinate_dtype(sizes[compress:])
    axes = [axis.astype(dtype, copy=False) for axis in axes]
    return axes, indptr, runs, items


def _mark_runs(coords: Sequence[Array], count: int) -> Array:
    """Return whether each entry differs from the one before it, and a last True for the end."""
    starts_run = pages.empty(count + 1, _BOOL, zeroed=True)
    starts_run[0] = starts_run[-1] = True
    for index in coords:
        mark_changes(starts_run, index)
    return starts_run


def _runs_of(starts_run: Array) -> Array | None:
    return None if count_nonzero(starts_run) == len(starts_run) else true_positions(starts_run)


def distinct_positions(coords: Sequence[Array]) -> tuple[list[Array], Array | None]:
    """Return each position of sorted entries once, and their `EntryOrder.runs`."""
    runs = _runs_of(_mark_runs(coords, len(coords[0])))
    return [index if runs is None else take(index, runs[:-1]) for index in coords], runs
