"""Folding rows of values into rows of a dense array, by whichever route is quickest.

Every route gives each target its contributions in input order, so all give the same bits.
Arrays here are rows as the kernels take them: (row,), (row, column) or (slab, row, column).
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
from sptensor._typing import Array, Number

# Narrower rows are too slow to fetch at random; from the second size it even repays a sort.
_WIDE_ROW_BYTES = 128
_SORTED_ROW_BYTES = 256
# Targets that take more than this miss the cache when they are visited in input order.
_CACHED_BYTES = 16 << 20
# A few threads can each scan the whole index for their own rows. More would repeat too much work,
# so the entries are dealt out first. Either pays from so many bytes in a row times threads.
_MOST_SCANNING_OWNERS = 4
_SCANNED_BYTES = 64
_DEALT_BYTES = 192
_OWNER_DIGIT_BITS = 10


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

    `out` has the dtype of `values` or their accumulator's, or for a sum is single precision while
    they are double. With `initial`, it is taken to be full of that number beforehand. An index
    that is not `checked` may be the caller's. If it is out of range, this returns False with `out`
    perhaps partly written.
    """
    size, wide = out.shape[out.ndim == 3], accumulator(out.dtype)
    rounds, has_work = wide is not out.dtype, values.size > 0 and size > 0
    if has_work and out.dtype == values.dtype and _runs_are_quicker(out, index, rounds, groups):
        if (trusted := index if checked else checked_copy(index, size)) is None:
            return False
        _fold_runs(op, out, values, groups or group(trusted, size), initial)
        return True
    if initial is not None:
        allocate.fill(out, initial)
    if not has_work:
        return all_below(index, size)
    if not rounds:
        return _stream(op, out, index, values, checked)
    totals = out.astype(wide, "C")
    in_range = _stream(op, totals, index, values, checked)
    with np.errstate(over="ignore", invalid="ignore"):
        out[...] = totals
    return in_range


def _fold_runs(op: str, out: Array, values: Array, groups: Groups, initial: Number | None) -> None:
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


def _runs_are_quicker(out: Array, index: Array, rounds: bool, groups: Groups | None) -> bool:
    """Whether to visit the targets in order and the values at random, not the other way round."""
    size, row_bytes = out.shape[out.ndim == 3], _row_bytes(out)
    if rounds and size > len(index):
        return True  # An accumulator for all of `out` would cost more than the values.
    if row_bytes < _WIDE_ROW_BYTES:
        return False
    if groups is None and not rounds and (row_bytes < _SORTED_ROW_BYTES or 2 * size > len(index)):
        return False  # A sort pays only if each target is visited several times.
    if min(size, len(index)) * row_bytes << rounds <= _CACHED_BYTES:
        return groups is not None
    # Many repeats in a sample mean that a few rows, which stay in cache, get most of the values.
    sample = sorted_sample(index)
    return int(np.count_nonzero(sample[1:] == sample[:-1])) < len(sample) // 4


def _stream(op: str, out: Array, index: Array, values: Array, checked: bool) -> bool:
    """Read the values in order, with each thread owning a range of the targets."""
    count, size, row_bytes = len(index), out.shape[out.ndim == 3], _row_bytes(values)
    slabs = len(out) if out.ndim == 3 else 1
    # The first touch of a page costs far more than the addition does.
    faults = min(count, out.nbytes >> 12)
    owners = threads.workers(count * (1 + 0.06 * row_bytes) + 300 * faults)
    if owners == 1 or slabs >= owners:
        return scatter.scatter(op, out, index, values)

    if is_sorted(index):
        firsts = index[np.arange(4 * owners) * count // (4 * owners)]
        starts = np.append(np.searchsorted(index, firsts), count)
        return scatter.scatter(op, out, index, values, None, starts)
    weight = row_bytes + 4096 * faults // count
    if owners <= _MOST_SCANNING_OWNERS and owners * weight >= _SCANNED_BYTES:
        cuts = np.maximum(balanced_cuts(index, owners), 1)
        return scatter.scatter(op, out, index, values, cuts=cuts)
    if owners <= _MOST_SCANNING_OWNERS or owners * (weight + 16) < _DEALT_BYTES:
        return scatter.scatter(op, out, index, values)
    if (trusted := index if checked else checked_copy(index, size)) is None:
        return False
    targets, order, starts = _partition_by_thread(trusted, size, owners)
    return scatter.scatter(op, out, targets, values, order, starts)


def _partition_by_thread(index: Array, size: int, owners: int) -> tuple[Array, Array, Array]:
    """Split the entries among owners of about equal load, as (targets, positions, starts)."""
    count, bits = len(index), [(size - 1).bit_length()]
    shift = max(bits[0] - _OWNER_DIGIT_BITS, 0)
    counts = np.empty((owners, ((size - 1) >> shift) + 1), np.int64)
    radix_sort.histogram(counts, [index], bits, 0, shift)
    load = counts.sum(axis=0)
    routes = ((load.cumsum() - (load + 1) // 2) * owners // count).clip(0, owners - 1)
    ends = np.searchsorted(routes, np.arange(owners + 1))
    cursors = np.ascontiguousarray(np.diff(np.pad(counts.cumsum(1), ((0, 0), (1, 0)))[:, ends]))
    starts = np.empty(owners + 1, np.int64)
    radix_sort.prefix_sum(starts, cursors)
    targets, order = pages.empty(count, index_dtype(size)), pages.empty(count, index_dtype(count))
    radix_sort.partition(
        targets, order, cursors, [index], bits, 0, shift, None, routes.astype(np.int32)
    )
    return targets, order, starts
