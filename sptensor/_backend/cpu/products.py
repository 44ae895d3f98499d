"""Sparse times dense (SpMV, SpMM and MTTKRP), and the sampled dense product (SDDMM).

`times_dense` chooses the route. CSR sums each row of the result in registers. COO and CSC either
become CSR, or scatter: each entry adds a scaled dense row to a row of the result. Threads then
scatter into ranges of its rows, or into copies of it (partials) that are added at the end.

Whatever changes the order of addition is decided from the operands alone, never from the number
of threads, so that results repeat to the bit.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sptensor._arguments.values import is_contiguous
from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.arrays import as_contiguous, round_to, take
from sptensor._backend.cpu.entries import sum_runs, try_transpose
from sptensor._backend.cpu.groups import (
    argsort_with_indptr,
    balanced_cuts,
    is_sorted,
    split_long_rows,
)
from sptensor._backend.cpu.sort import sort_entries
from sptensor._core.buffers import check_length
from sptensor._core.dtypes import accumulator
from sptensor._core.kernels.indices import UNSORTED
from sptensor._core.runtime import pages, threads
from sptensor._core.runtime.tier import mttkrp, scatter_product, spmm
from sptensor._core.runtime.tier import sddmm as sddmm_kernels
from sptensor._core.storage import Compressed, Coordinates, to_coordinates
from sptensor._tuning import products as tuning
from sptensor._tuning.operations import CACHE_LINE_BYTES, partial_count
from sptensor._tuning.products import LARGE_BROADCAST, MAX_SMALL_PRODUCT, ROWS_PER_ENTRY_TO_GATHER
from sptensor._typing import AnyStorage, Array, DType, Shape

# The width of an AVX2 vector. `spmm.pad_rows` pads to a multiple of it on every processor.
_VECTOR_BYTES = 32


def times_dense(function: str, a: AnyStorage, b: Array, out: Array | None = None) -> Array:
    """Return a @ b in the dtype of `a`, a matrix with no dense tail. Any `out` is contiguous."""
    rows, columns = a.shape
    data = a.data
    check_length(len(b), columns)
    is_ready = b.dtype == data.dtype and is_contiguous(b)
    if out is None:
        is_small = 0 < len(data) <= MAX_SMALL_PRODUCT and rows <= MAX_SMALL_PRODUCT
        if is_small and is_ready and b.ndim == 1:
            # The kernels that the routes below would reach: no row is split, and none is copied.
            first, second = a.index_arrays
            if a.format == "csr":
                out = pages.empty(rows, b.dtype)
                spmm.spmm(out, data, first, second, b)
                return out
            if a.format == "coo" and b.dtype.char in "fd" and not is_sorted(first):
                out = pages.empty(rows, b.dtype, True)
                scatter_product.scatter_product(out, data, first, b, a.shape, columns=second)
                return out
        out = allocate.empty(function, (rows, *b.shape[1:]), data.dtype)
    if not out.size:
        return out
    if not len(data):
        allocate.fill(out, 0)
        return out
    if not is_ready:
        # `b` must be copied, at a cost that follows the entries and the result.
        most = max(LARGE_BROADCAST, tuning.MAX_BROADCAST_COPY_RATIO * (len(data) + out.size))
        if b.size > most and b.ndim == 2 and b.shape[1] > 1 and not b.strides[1]:
            out[...] = times_dense(function, a, b[:, 0])[:, None]
            return out
        if b.size > most and not b.strides[0]:
            a, b = _collapse_columns(a), b[:1]
        if ROWS_PER_ENTRY_TO_GATHER * len(data) <= len(b):
            a, b = _drop_unused_rows(out, a, b)
        b = as_contiguous(b).astype(out.dtype, copy=False)
    if isinstance(a, Coordinates):
        _coo_times_dense(out, a, b)
    elif a.format == "csc":
        _csc_times_dense(out, a, b)
    else:
        csr_times_dense(out, a, b)
    return out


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
        if _partial_count(count, out) > 1:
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


def csr_times_dense(out: Array, a: Compressed, b: Array) -> None:
    check_length(len(b), a.minor_size)
    sum_rows(out, a.data, [a.indices], a.indptr, [b])


def sum_rows(
    out: Array, data: Array, indices: Sequence[Array], indptr: Array, matrices: Sequence[Array]
) -> None:
    """SpMM for one matrix, and MTTKRP for several.

    out[i] is the sum, over the entries k of row i, of data[k] times the element-wise product of
    the rows matrices[f][indices[f][k]].
    """
    pieces = split_long_rows(indptr, len(data))
    if pieces is None:
        _run_kernel(out, data, indices, indptr, matrices)
        return
    wide = accumulator(out.dtype)
    piece_sums = np.empty((len(pieces[0]) - 1, *out.shape[1:]), wide)
    data, *matrices = (array.astype(wide, copy=False) for array in (data, *matrices))
    _run_kernel(piece_sums, data, indices, pieces[0], matrices)
    out[...] = round_to(sum_runs(piece_sums, pieces[1], None), out.dtype)


def _run_kernel(
    out: Array, data: Array, indices: Sequence[Array], indptr: Array, matrices: Sequence[Array]
) -> None:
    if len(matrices) == 1:
        spmm.spmm(out, data, indices[0], indptr, _padded(matrices[0], len(data), len(out)))
    else:
        mttkrp.mttkrp(out, data, indices, indptr, matrices)


def _coo_times_dense(out: Array, a: Coordinates, b: Array) -> None:
    rows, columns = a.coords
    partials = _partial_count(len(rows), out)
    is_narrow = b[0].nbytes < tuning.MIN_ROW_BYTES_TO_SORT
    if (is_narrow or partials >= tuning.MIN_PARTIALS_TO_SKIP_SORT) and not is_sorted(rows):
        misses = out.nbytes > tuning.MAX_CACHED_VECTOR_BYTES
        _scatter(out, partials, a, rows, b, columns=columns, prefetches=misses)
        return
    indptr, order = argsort_with_indptr(rows, len(out))
    data, columns = (x if order is None else take(x, order) for x in (a.data, columns))
    sum_rows(out, data, [columns], indptr, [b])


def _csc_times_dense(out: Array, a: Compressed, b: Array) -> None:
    count, columns, row_bytes = len(a.data), a.major_size, b.nbytes // len(b)
    partials = _partial_count(count, out)
    if b.size == len(b) or out.nbytes <= tuning.CACHED_RESULT_BYTES:
        is_large = out.nbytes > tuning.MAX_CACHED_VECTOR_BYTES
        misses = is_large and spmm.is_scattered(a.indices, a.indptr)
        _scatter(out, partials, a, a.indices, b, indptr=a.indptr, prefetches=misses)
        return

    # The partials no longer fit the cache, so use few. Each costs a pass over the result, and each
    # range a search in every column. For long columns, a square root balances the two.
    is_ordered, is_wide = a.order != UNSORTED, row_bytes > CACHE_LINE_BYTES
    if is_ordered and not is_wide and count >= tuning.MIN_COLUMN_TO_DIVIDE * columns:
        partials = min(partials, partial_count(math.isqrt(count // (4 * len(out)))))
    elif row_bytes > tuning.MAX_NARROW_ROW_BYTES:
        partials = 1 if is_ordered or not _is_reused(b, count, len(out)) else min(partials, 2)
    bands = out.nbytes // tuning.CACHED_RESULT_BYTES
    if not (is_ordered and is_wide and count >= bands * columns * tuning.MIN_ENTRIES_PER_BAND):
        bands = 1

    # Ranges, bands and converting all add in the order of the columns, so the choice may depend
    # on the number of threads.
    work, search = count * (1 + row_bytes / CACHE_LINE_BYTES), tuning.SEARCH_NS * columns
    workers = threads.workers(work)
    converted_ns = (work + tuning.TRANSPOSE_NS * count) / workers
    if out.nbytes > tuning.UNCACHED_BAND_BYTES * bands:
        work *= tuning.UNCACHED_SCATTER_PENALTY
    ranges = min(-(-workers // partials), int(work / search)) if is_ordered else 1
    if partials == 1 and converted_ns < (work / ranges + search if ranges > 1 else work):
        data, indices, indptr = _csc_to_csr(a)
        spmm.spmm(out, data, indices, indptr, _padded(b, count, len(out)), in_order=True)
        return
    cuts = balanced_cuts(a.indices, ranges) if ranges > 1 else None
    _scatter(out, partials, a, a.indices, b, indptr=a.indptr, cuts=cuts, band=len(out) // bands + 1)


def _csc_to_csr(a: Compressed) -> tuple[Array, Array, Array]:
    if (csr := try_transpose(a)) is not None:
        return csr.data, csr.indices, csr.indptr
    coords = to_coordinates(a).coords
    by_row = sort_entries(
        coords, a.shape, a.data, duplicates="keep", compress=True, last_is_sorted=True
    )
    assert by_row.indptr is not None
    return by_row.values, by_row.coords[0], by_row.indptr


def _partial_count(entries: int, out: Array) -> int:
    """Return the most partials that the work repays and that memory allows."""
    rows = len(out)
    tasks = entries * (out.size // rows + tuning.ENTRY_OVERHEAD) // tuning.MIN_WORK_PER_PARTIAL
    if tasks < 2:
        return 1
    by_rows = entries // (tuning.ENTRIES_PER_PARTIAL_ROW * rows)
    by_size = tuning.PARTIAL_ELEMENTS_PER_ENTRY * entries // out.size
    return partial_count(min(tasks, by_rows, by_size))


def _scatter(
    out: Array, partials: int, a: AnyStorage, rows: Array, b: Array, **options: Any
) -> None:
    """Set `out` to the sum of each entry's product, added to its row through the partials."""
    wide = accumulator(out.dtype)
    data, b = a.data.astype(wide, copy=False), b.astype(wide, copy=False)
    total = out if wide == out.dtype else np.empty(out.shape, wide)
    is_reused = _is_reused(b, len(data), len(out))
    padded = _aligned_rows(b) if is_reused and b[0].nbytes % _VECTOR_BYTES else b
    is_direct = partials == 1 and not (is_reused and _straddles(total))
    sums = total if is_direct else _empty_partials(partials, len(out), padded)
    if partials == 1:
        allocate.fill(sums, 0)
    scatter_product.scatter_product(sums, data, rows, padded, a.shape, **options)
    if sums is not total:
        scatter_product.add_partials(total, sums)
    if total is not out:
        out[...] = round_to(total, out.dtype)


def _empty_partials(count: int, rows: int, b: Array) -> Array:
    """Each starts at a cache line, and a spare line between them prevents false sharing."""
    size, line = rows * b.size // len(b), CACHE_LINE_BYTES // b.itemsize
    memory = empty_aligned((count, size + -size % line + line), b.dtype)
    return memory[:, :size].reshape(count, rows, -1)


def _is_reused(b: Array, entries: int, out_rows: int) -> bool:
    """Whether dense rows are used so often that it pays to lay them out for SIMD vectors."""
    if b.ndim == 1 or entries < tuning.MIN_REUSES_TO_PAD * (len(b) + out_rows):
        return False
    return b.dtype.char in "fd" and 2 * b.shape[1] * b.itemsize > _VECTOR_BYTES


def _straddles(rows: Array) -> bool:
    """Whether some SIMD vectors of these rows would cross a cache line."""
    return bool((rows.ctypes.data | rows[0].nbytes) % _VECTOR_BYTES)


def _aligned_rows(b: Array) -> Array:
    """Return a copy whose rows are aligned, and padded to whole SIMD vectors."""
    lanes = _VECTOR_BYTES // b.itemsize
    rows = empty_aligned((len(b), b.shape[1] + -b.shape[1] % lanes), b.dtype)
    spmm.pad_rows(rows, b)
    return rows


def _padded(b: Array, entries: int, out_rows: int) -> Array:
    return _aligned_rows(b) if _is_reused(b, entries, out_rows) and _straddles(b) else b


def empty_aligned(shape: Shape, dtype: DType) -> Array:
    """Return scratch that starts at a pair of cache lines, which processors fetch together.

    That gains 1.5x for CSR and 1.25x for CSC, with 2 M entries times 10 float32 columns.
    """
    size, alignment = math.prod(shape) * dtype.itemsize, 2 * CACHE_LINE_BYTES
    memory = allocate.empty("matmul", (size + alignment,), np.dtype(np.uint8))
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % alignment)


def sddmm(function: str, pattern: AnyStorage, a: Array, b: Array, dtype: DType) -> Array:
    """Return the element of a @ b at each of the pattern's entries."""
    check_length(len(a), pattern.shape[0])
    check_length(b.shape[1], pattern.shape[1])
    rows, columns = to_coordinates(pattern).coords
    sides = [(a, rows), (b.T, columns)]
    (left, rows), (right, columns) = sides[::-1] if pattern.format == "csc" else sides
    return dot_rows(function, left, rows, right, columns, dtype)


def dot_rows(
    function: str, left: Array, rows: Array, right: Array, columns: Array, dtype: DType
) -> Array:
    """Return the dot product of left[rows[k]] and right[columns[k]] for each k."""
    if not len(rows) or not left.size:
        return np.zeros(len(rows), dtype)
    if rows.dtype != columns.dtype:
        rows, columns = rows.astype(np.int64), columns.astype(np.int64)
    out = allocate.empty(function, rows.shape, dtype)
    is_small = left.size <= LARGE_BROADCAST and right.size <= LARGE_BROADCAST
    if is_small or not (_is_large_broadcast(left) or _is_large_broadcast(right)):
        sddmm_kernels.sddmm(
            out, *_kernel_operand(left, rows, dtype), *_kernel_operand(right, columns, dtype)
        )
        return out
    # The rows of a broadcast operand are written out for a few entries at a time.
    step = max(LARGE_BROADCAST // left.shape[1], 1)
    for start in range(0, len(out), step):
        part = slice(start, start + step)
        first, second = (
            _kernel_operand(left, rows[part], dtype),
            _kernel_operand(right, columns[part], dtype),
        )
        sddmm_kernels.sddmm(out[part], *first, *second)
    return out


def _is_large_broadcast(matrix: Array) -> bool:
    return 0 in matrix.strides and matrix.size > LARGE_BROADCAST and not matrix.flags.forc


def _kernel_operand(matrix: Array, index: Array, dtype: DType) -> tuple[Array, Array]:
    """Return contiguous rows of this dtype, and the index into them."""
    if ROWS_PER_ENTRY_TO_GATHER * len(index) < len(matrix):
        matrix, index = gather_used_rows(matrix, (index,), index.dtype)
    return as_contiguous(matrix).astype(dtype, copy=False), index


def gather_used_rows(
    array: Array, indices: tuple[Array, ...], index_dtype: DType
) -> tuple[Array, Array]:
    """Return one row of `array` for each entry, and the index that replaces `indices`.

    Where few rows are in use, the cost of converting them then follows the entries.
    """
    rows = array[indices]
    return rows, np.arange(len(rows), dtype=index_dtype)
