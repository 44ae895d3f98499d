"""A sparse matrix times a dense vector or matrix.

Whatever changes the order of addition is decided from the operands alone, never from the number
of threads, so that results repeat to the bit.
"""

import math
from typing import Any

import numpy as np

from sptensor._arguments.values import is_contiguous
from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.arrays import as_contiguous, round_to, take
from sptensor._backend.cpu.groups import balanced_cuts, is_sorted, pointers_by_row
from sptensor._backend.cpu.products import LARGE_BROADCAST, csr_times_dense, sum_rows
from sptensor._core.dtypes import accumulator
from sptensor._core.kernels.indices import UNSORTED
from sptensor._core.runtime import threads
from sptensor._core.runtime.tier import scatter, scatter_product, spmm
from sptensor._core.storage import Compressed, Coordinates
from sptensor._ops.construct.operands import needs_no_conversion
from sptensor._structure.coalesce import coalesce
from sptensor._structure.convert import to_compressed
from sptensor._typing import AnyStorage, Array, DType, Shape

_MOST_SLABS = 64
# From this width, ordering the entries by row costs less than updating the result at random.
_WIDE_ROW_BYTES = 192
_CACHED_BYTES = 1 << 18
_NARROW_ROW_BYTES = 32
_BAND_ENTRIES = 16  # Fewer of a column's entries in a band of rows do not repay the visit.
# For one thread to find its rows in one column, and for one entry to go from CSC to CSR.
_SEARCH_NANOSECONDS = 15
_TRANSPOSE_NANOSECONDS = 6
_VECTOR_BYTES, _LINE_BYTES = 32, 64
# From so many entries for each dense row, copying those rows costs little beside the product.
_REUSES_TO_ALIGN = 32
# From so many entries in a column for each range of rows, one more search is not felt.
_ENTRIES_FOR_A_SPARE_RANGE = 64
# From so many bytes of dense rows for each entry and in all, a sort of the entries is not felt.
_ROW_BYTES_TO_MERGE, _BYTES_TO_MERGE = 1 << 12, 1 << 25


def try_matrix_times_dense(function: str, a: AnyStorage, b: Any) -> Array | None:
    """Return a @ b if nothing needs converting, as in a solver's loop. Otherwise return None."""
    shape = a.shape
    if not needs_no_conversion(a, b) or len(shape) != 2 or not 0 < b.ndim < 3 or len(b) != shape[1]:
        return None
    out = allocate.empty(function, (shape[0], *b.shape[1:]), b.dtype)
    times_dense(out, a, b)
    return out


def times_dense(out: Array, a: AnyStorage, b: Array) -> None:
    """out[:] = a @ b, where the plain `out` and `a` have one dtype, and `a` has no dense tail."""
    if not out.size:
        return
    if not len(a.data):
        allocate.fill(out, 0)
        return
    if b.ndim == 2 and is_worth_merging(len(a.data), out.nbytes // len(out)):
        a = coalesce(a)
    if b.dtype != out.dtype or not is_contiguous(b):
        if 0 in b.strides and b.size > max(4 * (len(a.data) + out.size), LARGE_BROADCAST):
            if b.ndim == 2 and b.shape[1] > 1 and not b.strides[1]:
                column = np.empty(len(out), out.dtype)
                times_dense(column, a, b[:, 0])
                out[...] = column[:, None]
                return
            if not b.strides[0]:
                a, b = _in_one_column(a), b[:1]
        a, b = _needed_rows(out, a, b)
        b = as_contiguous(b).astype(out.dtype, copy=False)
    if b.ndim == 2 and len(a.data) >= _REUSES_TO_ALIGN * (len(b) + len(out)):
        _with_aligned_rows(out, a, b)
    else:
        _by_format(out, a, b)


def is_worth_merging(count: int, row_bytes: int) -> bool:
    """Whether to merge duplicates before each of `count` entries multiplies a dense row."""
    return row_bytes >= _ROW_BYTES_TO_MERGE and count * row_bytes >= _BYTES_TO_MERGE


def _with_aligned_rows(out: Array, a: AnyStorage, b: Array) -> None:
    """Work on rows of whole vectors, none of which straddles two cache lines."""
    width = b.shape[1]
    if b.dtype.char not in "fd" or 2 * b[0].nbytes <= _VECTOR_BYTES:
        _by_format(out, a, b)
        return
    padded = width + -width % (_VECTOR_BYTES // b.itemsize)
    rows, sums = b, out
    # Only the side that is visited at random needs it, unless the rows have to grow.
    if padded > width or (a.format != "csc" and b.ctypes.data % _LINE_BYTES):
        rows = _on_a_cache_line((len(b), padded), b.dtype)
        rows[:, :width], rows[:, width:] = b, 0
    if padded > width or (a.format != "csr" and out.ctypes.data % _LINE_BYTES):
        sums = _on_a_cache_line((len(out), padded), b.dtype)
    _by_format(sums, a, rows)
    if sums is not out:
        out[...] = sums[:, :width]


def _on_a_cache_line(shape: Shape, dtype: DType) -> Array:
    size = math.prod(shape) * dtype.itemsize
    memory = allocate.empty("matmul", (size + _LINE_BYTES,), np.dtype(np.uint8))
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _LINE_BYTES)


def _by_format(out: Array, a: AnyStorage, b: Array) -> None:
    if isinstance(a, Coordinates):
        _from_coordinates(out, a, b)
    elif a.format == "csc":
        _from_columns(out, a, b)
    else:
        csr_times_dense(out, a, b)


def _in_one_column(a: AnyStorage) -> AnyStorage:
    """Move every entry to column 0, for a dense operand whose rows are all the same."""
    count, shape = len(a.data), (a.shape[0], 1)
    if isinstance(a, Coordinates):
        return Coordinates(a.data, (a.coords[0], np.zeros_like(a.coords[1])), shape)
    if a.format == "csr":
        return Compressed("csr", a.data, np.zeros_like(a.indices), a.indptr, shape)
    return Compressed("csc", a.data, a.indices, np.array([0, count], a.indptr.dtype), shape)


def _needed_rows(out: Array, a: AnyStorage, b: Array) -> tuple[AnyStorage, Array]:
    """Before `b` is copied, drop its rows if few are used, so that cost follows the entries."""
    count = len(a.data)
    if 4 * count > len(b):
        return a, b
    if isinstance(a, Compressed) and a.format == "csc":
        if _slab_count(out, count) > 1:
            return a, b  # The slabs would move, and the order of addition with them.
        used = np.flatnonzero(a.indptr[1:] != a.indptr[:-1])
        indptr, shape = np.append(a.indptr[used], a.indptr[-1:]), (a.shape[0], len(used))
        return Compressed("csc", a.data, a.indices, indptr, shape, a.known_order), b[used]
    columns = a.coords[1] if isinstance(a, Coordinates) else a.indices
    numbers, shape = np.arange(count, dtype=columns.dtype), (a.shape[0], count)
    if isinstance(a, Coordinates):
        return Coordinates(a.data, (a.coords[0], numbers), shape), b[columns]
    return Compressed("csr", a.data, numbers, a.indptr, shape), b[columns]


def _slab_count(out: Array, count: int) -> int:
    """How many partial results to sum the entries into, each by one thread."""
    worth_a_task = count * (out.size // len(out) + 8) >> 19
    affordable = min(count // (4 * len(out)), 2 * count // out.size, worth_a_task)
    return 1 << min(max(affordable, 1), _MOST_SLABS).bit_length() - 1


def _from_coordinates(out: Array, a: Coordinates, b: Array) -> None:
    rows, columns = a.coords
    slabs = _slab_count(out, len(rows))
    if (b[0].nbytes < _WIDE_ROW_BYTES or slabs >= 8) and not is_sorted(rows):
        _scatter_product(out, slabs, a.data, rows, b, columns=columns)
        return
    indptr, order = pointers_by_row(rows, len(out))
    data, columns = (x if order is None else take(x, order) for x in (a.data, columns))
    sum_rows(out, data, [columns], indptr, [b])


def _from_columns(out: Array, a: Compressed, b: Array) -> None:
    count, row_bytes = len(a.data), b[0].nbytes
    if row_bytes <= _NARROW_ROW_BYTES or out.nbytes <= _CACHED_BYTES:
        _scatter_product(out, _slab_count(out, count), a.data, a.indices, b, indptr=a.indptr)
        return
    # Every route below adds in the order of the columns, so the threads may choose among them.
    work = count * (1 + row_bytes / 64)
    workers, ascending = threads.workers(work), a.order != UNSORTED
    bands = 1
    if ascending:
        bands = max(min(out.nbytes // _CACHED_BYTES, count // (a.major_size * _BAND_ENTRIES)), 1)
    # Rows that miss the cache are read and written back, where a product by rows only reads.
    spread_work = work * (1.6 if out.nbytes > 16 * _CACHED_BYTES * bands else 1)
    by_ranges = (
        spread_work / workers + _SEARCH_NANOSECONDS * a.major_size if ascending else math.inf
    )
    if (work + _TRANSPOSE_NANOSECONDS * count) / workers < min(spread_work, by_ranges):
        by_rows = to_compressed("matmul", a, "csr")
        spmm.spmm(out, by_rows.data, by_rows.indices, by_rows.indptr, b)
        return
    cuts = None
    if by_ranges < spread_work:
        # With a range to spare, the quicker threads can take on more than the others.
        spare = count >= _ENTRIES_FOR_A_SPARE_RANGE * a.major_size * (workers + 1)
        cuts = balanced_cuts(a.indices, workers + spare)
    _scatter_product(
        out, 1, a.data, a.indices, b, indptr=a.indptr, cuts=cuts, band=len(out) // bands + 1
    )


def _scatter_product(
    out: Array, slabs: int, data: Array, rows: Array, b: Array, **columns: Any
) -> None:
    wide = accumulator(out.dtype)
    data, b = data.astype(wide, copy=False), b.astype(wide, copy=False)
    total = out if wide == out.dtype else np.empty(out.shape, wide)
    allocate.fill(total, 0)
    if slabs == 1:
        scatter_product.scatter_product(total, data, rows, b, **columns)
    else:
        # A cache line between the slabs, or threads would share one where those are tiny.
        padded = allocate.empty("matmul", (slabs, out.size + 64), wide)[:, : out.size]
        scatter_product.scatter_product(
            padded.reshape(slabs, len(out), -1), data, rows, b, **columns
        )
        _add_slabs(total.reshape(-1), padded)
    if total is not out:
        out[...] = round_to(total, out.dtype)


def _add_slabs(total: Array, slabs: Array) -> None:
    """total += slabs[0] + slabs[1] + ..., with blocks of columns shared among the threads"""
    index, block = np.zeros(len(slabs), np.int32), 2048
    head = len(total) - len(total) % block
    if head:
        blocks = slabs[:, :head].reshape(len(slabs), -1, block).transpose(1, 0, 2)
        scatter.scatter("sum", total[:head].reshape(-1, 1, block), index, blocks)
    if head < len(total):
        scatter.scatter("sum", total[None, head:], index, slabs[:, head:])
