"""A sparse matrix times a dense vector or matrix (SpMV and SpMM), in any format, on the CPU.

Whatever changes the order of addition is decided from the operands alone, never from the number
of threads, so that results repeat to the bit.
"""

import math
from typing import Any

import numpy as np

from sptensor._arguments.values import is_contiguous
from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.arrays import as_contiguous, round_to, take
from sptensor._backend.cpu.groups import argsort_with_indptr, balanced_cuts, is_sorted
from sptensor._backend.cpu.products import csr_times_dense, gather_used_rows, sum_rows
from sptensor._core.dtypes import accumulator
from sptensor._core.kernels.indices import UNSORTED
from sptensor._core.runtime import threads
from sptensor._core.runtime.tier import scatter, scatter_product, spmm
from sptensor._core.storage import Compressed, Coordinates
from sptensor._ops.construct.operands import needs_no_conversion
from sptensor._structure.coalesce import coalesce
from sptensor._structure.convert import to_compressed
from sptensor._tuning.operations import CACHE_LINE_BYTES
from sptensor._tuning.products import (
    CACHED_RESULT_BYTES,
    LARGE_BROADCAST,
    MAX_BROADCAST_COPY_RATIO,
    MIN_ENTRIES_FOR_SPARE_RANGE,
    MIN_PARTIALS_TO_SKIP_SORT,
    MIN_REUSES_TO_ALIGN,
    MIN_ROW_BYTES_TO_SORT,
    NARROW_ROW_BYTES,
    PARTIAL_BLOCK_ELEMENTS,
    ROWS_PER_ENTRY_TO_GATHER,
    VECTOR_BYTES,
    csc_spmm_route,
    is_worth_merging,
    spmm_nanoseconds,
    spmm_partials,
)
from sptensor._typing import AnyStorage, Array, DType, Shape


def try_matrix_times_dense(function: str, a: AnyStorage, b: Any) -> Array | None:
    """Return a @ b if nothing needs converting, as in a solver's loop. Otherwise return None."""
    shape = a.shape
    if not needs_no_conversion(a, b) or len(shape) != 2 or not 0 < b.ndim < 3 or len(b) != shape[1]:
        return None
    out = allocate.empty(function, (shape[0], *b.shape[1:]), b.dtype)
    times_dense(out, a, b)
    return out


def times_dense(out: Array, a: AnyStorage, b: Array) -> None:
    """out[:] = a @ b, where `out` is contiguous, and `a` has its dtype and no dense tail."""
    if not out.size:
        return
    if not len(a.data):
        allocate.fill(out, 0)
        return
    if b.ndim == 2 and is_worth_merging(len(a.data), out.nbytes // len(out)):
        a = coalesce(a)
    if b.dtype != out.dtype or not is_contiguous(b):
        is_broadcast = b.size > LARGE_BROADCAST and 0 in b.strides
        if is_broadcast and b.size > MAX_BROADCAST_COPY_RATIO * (len(a.data) + out.size):
            if b.ndim == 2 and b.shape[1] > 1 and not b.strides[1]:
                column = np.empty(len(out), out.dtype)
                times_dense(column, a, b[:, 0])
                out[...] = column[:, None]
                return
            if not b.strides[0]:
                a, b = _collapse_columns(a), b[:1]
        if ROWS_PER_ENTRY_TO_GATHER * len(a.data) <= len(b):
            a, b = _drop_unused_rows(out, a, b)
        b = as_contiguous(b).astype(out.dtype, copy=False)
    if b.ndim == 2 and len(a.data) >= MIN_REUSES_TO_ALIGN * (len(b) + len(out)):
        _multiply_aligned(out, a, b)
    else:
        _multiply(out, a, b)


def _multiply_aligned(out: Array, a: AnyStorage, b: Array) -> None:
    """Multiply with rows padded to whole SIMD vectors, so that no load spans two cache lines."""
    width = b.shape[1]
    if b.dtype.char not in "fd" or 2 * b[0].nbytes <= VECTOR_BYTES:
        _multiply(out, a, b)
        return
    padded = width + -width % (VECTOR_BYTES // b.itemsize)
    rows, sums = b, out
    # Only the side that is accessed at random needs aligning, unless the rows need padding.
    if padded > width or (a.format != "csc" and b.ctypes.data % CACHE_LINE_BYTES):
        rows = _empty_aligned((len(b), padded), b.dtype)
        rows[:, :width], rows[:, width:] = b, 0
    if padded > width or (a.format != "csr" and out.ctypes.data % CACHE_LINE_BYTES):
        sums = _empty_aligned((len(out), padded), b.dtype)
    _multiply(sums, a, rows)
    if sums is not out:
        out[...] = sums[:, :width]


def _empty_aligned(shape: Shape, dtype: DType) -> Array:
    size = math.prod(shape) * dtype.itemsize
    memory = allocate.empty("matmul", (size + CACHE_LINE_BYTES,), np.dtype(np.uint8))
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % CACHE_LINE_BYTES)


def _multiply(out: Array, a: AnyStorage, b: Array) -> None:
    if isinstance(a, Coordinates):
        _coo_times_dense(out, a, b)
    elif a.format == "csc":
        _csc_times_dense(out, a, b)
    else:
        csr_times_dense(out, a, b)


def _collapse_columns(a: AnyStorage) -> AnyStorage:
    """Move every entry to column 0, for a dense operand whose rows are all the same."""
    count, shape = len(a.data), (a.shape[0], 1)
    if isinstance(a, Coordinates):
        return Coordinates(a.data, (a.coords[0], np.zeros_like(a.coords[1])), shape)
    if a.format == "csr":
        return Compressed("csr", a.data, np.zeros_like(a.indices), a.indptr, shape)
    return Compressed("csc", a.data, a.indices, np.array([0, count], a.indptr.dtype), shape)


def _drop_unused_rows(out: Array, a: AnyStorage, b: Array) -> tuple[AnyStorage, Array]:
    """Keep only the rows of `b` that are in use, and renumber the columns of `a` to match."""
    count = len(a.data)
    if isinstance(a, Compressed) and a.format == "csc":
        if spmm_partials(count, len(out), out.size) > 1:
            return a, b  # The partials would split elsewhere, changing the order of addition.
        used = np.flatnonzero(a.indptr[1:] != a.indptr[:-1])
        indptr, shape = np.append(a.indptr[used], a.indptr[-1:]), (a.shape[0], len(used))
        return Compressed("csc", a.data, a.indices, indptr, shape, a.known_order), b[used]
    columns = a.coords[1] if isinstance(a, Coordinates) else a.indices
    b, columns = gather_used_rows(b, (columns,), columns.dtype)
    shape = (a.shape[0], count)
    if isinstance(a, Coordinates):
        return Coordinates(a.data, (a.coords[0], columns), shape), b
    return Compressed("csr", a.data, columns, a.indptr, shape), b


def _coo_times_dense(out: Array, a: Coordinates, b: Array) -> None:
    rows, columns = a.coords
    partials = spmm_partials(len(rows), len(out), out.size)
    prefers_scatter = b[0].nbytes < MIN_ROW_BYTES_TO_SORT or partials >= MIN_PARTIALS_TO_SKIP_SORT
    if prefers_scatter and not is_sorted(rows):
        _scatter_product(out, partials, a.data, rows, b, columns=columns)
        return
    indptr, order = argsort_with_indptr(rows, len(out))
    data, columns = (x if order is None else take(x, order) for x in (a.data, columns))
    sum_rows(out, data, [columns], indptr, [b])


def _csc_times_dense(out: Array, a: Compressed, b: Array) -> None:
    count, row_bytes = len(a.data), b[0].nbytes
    if row_bytes <= NARROW_ROW_BYTES or out.nbytes <= CACHED_RESULT_BYTES:
        partials = spmm_partials(count, len(out), out.size)
        _scatter_product(out, partials, a.data, a.indices, b, indptr=a.indptr)
        return
    work = spmm_nanoseconds(count, row_bytes)
    workers, columns = threads.workers(work), a.major_size
    route, bands = csc_spmm_route(work, workers, count, columns, out.nbytes, a.order != UNSORTED)
    if route == "transpose":
        by_rows = to_compressed("matmul", a, "csr")
        spmm.spmm(out, by_rows.data, by_rows.indices, by_rows.indptr, b)
        return
    cuts = None
    if route == "ranges":
        # With a range to spare, the quicker threads can take on more than the others.
        spare = count >= MIN_ENTRIES_FOR_SPARE_RANGE * columns * (workers + 1)
        cuts = balanced_cuts(a.indices, workers + spare)
    _scatter_product(
        out, 1, a.data, a.indices, b, indptr=a.indptr, cuts=cuts, band=len(out) // bands + 1
    )


def _scatter_product(
    out: Array, partials: int, data: Array, rows: Array, b: Array, **columns: Any
) -> None:
    """Set `out` to the sum of each entry's product, added to its row through the partials."""
    wide = accumulator(out.dtype)
    data, b = data.astype(wide, copy=False), b.astype(wide, copy=False)
    total = out if wide == out.dtype else np.empty(out.shape, wide)
    allocate.fill(total, 0)
    if partials == 1:
        scatter_product.scatter_product(total, data, rows, b, **columns)
    else:
        # At least a cache line between the partials, to avoid false sharing.
        padded = allocate.empty("matmul", (partials, out.size + CACHE_LINE_BYTES), wide)
        sums = padded[:, : out.size]
        scatter_product.scatter_product(
            sums.reshape(partials, len(out), -1), data, rows, b, **columns
        )
        _add_partials(total.reshape(-1), sums)
    if total is not out:
        out[...] = round_to(total, out.dtype)


def _add_partials(total: Array, partials: Array) -> None:
    """Add the partials to `total` in order, with blocks of columns shared among the threads."""
    index, block = np.zeros(len(partials), np.int32), PARTIAL_BLOCK_ELEMENTS
    head = len(total) - len(total) % block
    if head:
        blocks = partials[:, :head].reshape(len(partials), -1, block).transpose(1, 0, 2)
        scatter.scatter("sum", total[:head].reshape(-1, 1, block), index, blocks)
    if head < len(total):
        scatter.scatter("sum", total[None, head:], index, partials[:, head:])
