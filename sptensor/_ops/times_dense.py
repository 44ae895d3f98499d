"""A sparse matrix times a dense vector or matrix.

Whatever changes the order of addition is decided from the operands alone, never from the number
of threads, so that results repeat to the bit.
"""

from collections.abc import Sequence

import numpy as np

from sptensor._core import threads
from sptensor._core.dtypes import accumulator
from sptensor._core.order import UNSORTED
from sptensor._core.storage import Compressed, Coordinates
from sptensor._core.tier import factors, scatter, spmm, spread
from sptensor._ops import allocate
from sptensor._ops.canonical import merge
from sptensor._ops.formats import AnyStorage, to_compressed
from sptensor._ops.groups import is_sorted, pointers_by_row, sorted_sample
from sptensor._ops.operands import rounded
from sptensor._ops.values import is_plain, plain, take
from sptensor._typing import Array

_LONG_ROW = 1 << 14
_MOST_PIECES = 1 << 9
_MOST_SLABS = 64
# From this width, ordering the entries by row costs less than updating the result at random.
_WIDE_ROW_BYTES = 192
_CACHED_BYTES = 1 << 18
_SEARCHED_ENTRIES = 32  # Fewer entries of a column than this do not repay a binary search.


def times_dense(out: Array, a: AnyStorage, b: Array) -> None:
    """out[:] = a @ b, where the plain `out` and `a` have one dtype, and `a` has no dense tail."""
    if not out.size:
        return
    if not len(a.data):
        allocate.fill(out, 0)
        return
    if b.dtype != out.dtype or not is_plain(b):
        a, b = _needed_rows(a, b)
        b = plain(b).astype(out.dtype, copy=False)
    if isinstance(a, Coordinates):
        _from_coordinates(out, a, b)
    elif a.format == "csc":
        _from_columns(out, a, b)
    else:
        sum_rows(out, a.data, [a.indices], a.indptr, [b])


def _needed_rows(a: AnyStorage, b: Array) -> tuple[AnyStorage, Array]:
    """Before `b` is copied, drop its rows if few are used, so that cost follows the entries."""
    count = len(a.data)
    if 4 * count > len(b) or a.format == "csc":
        return a, b
    columns = a.coords[1] if isinstance(a, Coordinates) else a.indices
    numbers, shape = np.arange(count, dtype=columns.dtype), (a.shape[0], count)
    if isinstance(a, Coordinates):
        return Coordinates(a.data, (a.coords[0], numbers), shape), b[columns]
    return Compressed("csr", a.data, numbers, a.indptr, shape), b[columns]


def sum_rows(
    out: Array, data: Array, indices: Sequence[Array], indptr: Array, matrices: Sequence[Array]
) -> None:
    """out[i] = the sum, over row i's entries, of data[k] times row indices[f][k] of each matrix"""
    pieces = _split_long_rows(indptr, len(data))
    if pieces is None:
        _run_rows(out, data, indices, indptr, matrices)
        return
    wide = accumulator(out.dtype)
    partial = np.empty((len(pieces[0]) - 1, *out.shape[1:]), wide)
    data, *matrices = (array.astype(wide, copy=False) for array in (data, *matrices))
    _run_rows(partial, data, indices, pieces[0], matrices)
    out[...] = rounded(merge(partial, pieces[1], None), out.dtype)


def _run_rows(
    out: Array, data: Array, indices: Sequence[Array], indptr: Array, matrices: Sequence[Array]
) -> None:
    if len(matrices) == 1:
        spmm.spmm(out, data, indices[0], indptr, matrices[0])
    else:
        factors.contract(out, data, indices, indptr, matrices)


def _split_long_rows(indptr: Array, count: int) -> tuple[Array, Array] | None:
    """Cut rows that would hold up one thread. Returns the pieces' pointers, and each row's."""
    step = max(_LONG_ROW, count // _MOST_PIECES)
    if count <= 3 * step:
        return None
    marks = np.arange(step, count, step, dtype=indptr.dtype)
    after = indptr.searchsorted(marks, "right")
    inside = np.flatnonzero(after[1:] == after[:-1])
    if not len(inside):
        return None
    marks, after = marks[inside + 1], after[inside + 1]
    added = np.bincount(after, minlength=len(indptr)).cumsum()
    return np.insert(indptr, after, marks), np.arange(len(indptr)) + added


def _slab_count(out: Array, count: int) -> int:
    """How many partial results to sum the entries into, each by one thread."""
    worth_a_task = count * (out.size // len(out) + 8) >> 19
    affordable = min(count // (4 * len(out)), 2 * count // out.size, worth_a_task)
    return 1 << min(max(affordable, 1), _MOST_SLABS).bit_length() - 1


def _from_coordinates(out: Array, a: Coordinates, b: Array) -> None:
    rows, columns = a.coords
    slabs = _slab_count(out, len(rows))
    if (b[0].nbytes < _WIDE_ROW_BYTES or slabs >= 8) and not is_sorted(rows):
        _spread(out, slabs, a.data, rows, b, columns=columns)
        return
    indptr, order = pointers_by_row(rows, len(out))
    data, columns = (x if order is None else take(x, order) for x in (a.data, columns))
    sum_rows(out, data, [columns], indptr, [b])


def _from_columns(out: Array, a: Compressed, b: Array) -> None:
    count, row_bytes = len(a.data), b[0].nbytes
    slabs, most_parts = _slab_count(out, count), count // (a.lines * _SEARCHED_ENTRIES)
    if row_bytes >= 32 and out.nbytes > _CACHED_BYTES and most_parts > 1 and a.order != UNSORTED:
        # Each task takes a range of the result's rows, small enough to stay in cache.
        parts = max(out.nbytes // _CACHED_BYTES, threads.workers(count * row_bytes / 16))
        parts, sample = min(parts, most_parts), sorted_sample(a.indices)
        cuts = sample[np.arange(1, parts) * len(sample) // parts]
        slabs = min(slabs, 1 << max(2 - most_parts.bit_length() // 2, 0))
        _spread(out, slabs, a.data, a.indices, b, indptr=a.indptr, cuts=cuts)
    elif row_bytes < _WIDE_ROW_BYTES or slabs >= 4:
        _spread(out, slabs, a.data, a.indices, b, indptr=a.indptr)
    else:
        by_rows = to_compressed("matmul", a, "csr")
        sum_rows(out, by_rows.data, [by_rows.indices], by_rows.indptr, [b])


def _spread(out: Array, slabs: int, data: Array, rows: Array, b: Array, **columns: Array) -> None:
    wide = accumulator(out.dtype)
    data, b = data.astype(wide, copy=False), b.astype(wide, copy=False)
    total = out if wide == out.dtype else np.empty(out.shape, wide)
    allocate.fill(total, 0)
    if slabs == 1:
        spread.spread(total, data, rows, b, **columns)
    else:
        # A cache line between the slabs, or threads would share one where those are tiny.
        padded = allocate.zeros("matmul", (slabs, out.size + 64), wide)[:, : out.size]
        spread.spread(padded.reshape(slabs, len(out), -1), data, rows, b, **columns)
        _add_slabs(total.reshape(-1), padded)
    if total is not out:
        out[...] = rounded(total, out.dtype)


def _add_slabs(total: Array, slabs: Array) -> None:
    """total += slabs[0] + slabs[1] + ..., with blocks of columns shared among the threads"""
    index, block = np.zeros(len(slabs), np.int32), 2048
    head = len(total) - len(total) % block
    if head:
        blocks = slabs[:, :head].reshape(len(slabs), -1, block).transpose(1, 0, 2)
        scatter.scatter("sum", total[:head].reshape(-1, 1, block), index, blocks)
    if head < len(total):
        scatter.scatter("sum", total[None, head:], index, slabs[:, head:])
