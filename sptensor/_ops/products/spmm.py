"""A sparse matrix times a dense vector or matrix (SpMV and SpMM), in any format, on the CPU.

Whatever changes the order of addition is decided from the operands alone, never from the number
of threads, so that results repeat to the bit.
"""

from typing import Any

import numpy as np

from sptensor._arguments.values import is_contiguous
from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.arrays import as_contiguous, round_to, take
from sptensor._backend.cpu.groups import argsort_with_indptr, balanced_cuts, is_sorted
from sptensor._backend.cpu.products import (
    aligned_rows,
    csr_times_dense,
    empty_aligned,
    gather_used_rows,
    padded_width,
    sum_rows,
    times_whole_rows,
)
from sptensor._core.buffers import check_length
from sptensor._core.dtypes import accumulator
from sptensor._core.kernels.indices import CANONICAL, UNSORTED
from sptensor._core.runtime import pages, threads
from sptensor._core.runtime.tier import scatter_product, spmm
from sptensor._core.storage import Compressed, Coordinates
from sptensor._ops.construct.operands import needs_no_conversion
from sptensor._ops.products.duplicates import merged_to_retry
from sptensor._structure.coalesce import coalesce
from sptensor._structure.convert import to_compressed
from sptensor._tuning.operations import CACHE_LINE_BYTES
from sptensor._tuning.products import (
    CACHED_RESULT_BYTES,
    EXPECTED_PRODUCTS,
    LARGE_BROADCAST,
    MAX_BROADCAST_COPY_RATIO,
    MAX_CACHED_VECTOR_BYTES,
    MAX_SMALL_PRODUCT,
    MIN_ENTRIES_FOR_SPARE_RANGE,
    MIN_PARTIALS_TO_SKIP_SORT,
    MIN_ROW_BYTES_TO_SORT,
    ROWS_PER_ENTRY_TO_GATHER,
    csc_spmm_bands,
    csc_spmm_partials,
    csc_spmm_ranges,
    csc_spmm_route,
    is_worth_aligning,
    is_worth_merging,
    spmm_nanoseconds,
    spmm_partials,
)
from sptensor._typing import AnyStorage, Array


def try_matrix_times_dense(function: str, a: AnyStorage, b: Any) -> Array | None:
    """Return a @ b if nothing needs converting, as in a solver's loop. Otherwise return None."""
    shape = a.shape
    if not needs_no_conversion(a, b) or len(shape) != 2 or not 0 < b.ndim < 3 or len(b) != shape[1]:
        return None
    is_small = 0 < len(a.data) <= MAX_SMALL_PRODUCT and shape[0] <= MAX_SMALL_PRODUCT
    out = None
    if b.ndim == 1 and is_small and is_contiguous(b):
        # No row is long enough to be split, and one partial is enough.
        first, second = a.index_arrays
        if a.format == "csr":
            out = pages.empty(shape[0], b.dtype)
            spmm.spmm(out, a.data, first, second, b)
        elif a.format == "coo" and b.dtype.char in "fd" and not is_sorted(first):
            out = pages.empty(shape[0], b.dtype, True)
            scatter_product.scatter_product(out, a.data, first, b, shape, columns=second)
    if out is None:
        out = allocate.empty(function, (shape[0], *b.shape[1:]), b.dtype)
        times_dense(out, a, b)
    if a.known_order != CANONICAL:
        # CSC is often a new transpose, which would forget its order after this product.
        merged = merged_to_retry(a, out, 1 if a.format == "csc" else EXPECTED_PRODUCTS)
        if merged is not None:
            times_dense(out, merged, b)
    return out


def times_dense(out: Array, a: AnyStorage, b: Array) -> None:
    """out[:] = a @ b, where `out` is contiguous, and `a` has its dtype and no dense tail."""
    check_length(len(b), a.shape[1])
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
        misses = out.nbytes > MAX_CACHED_VECTOR_BYTES
        _scatter_product(out, partials, a, rows, b, columns=columns, prefetches=misses)
        return
    indptr, order = argsort_with_indptr(rows, len(out))
    data, columns = (x if order is None else take(x, order) for x in (a.data, columns))
    sum_rows(out, data, [columns], indptr, [b])


def _csc_times_dense(out: Array, a: Compressed, b: Array) -> None:
    count, columns = len(a.data), a.major_size
    if b.size == len(b) or out.nbytes <= CACHED_RESULT_BYTES:
        partials = spmm_partials(count, len(out), out.size)
        misses = out.nbytes > MAX_CACHED_VECTOR_BYTES and spmm.is_scattered(a.indices, a.indptr)
        _scatter_product(out, partials, a, a.indices, b, indptr=a.indptr, prefetches=misses)
        return
    work, is_ordered = spmm_nanoseconds(count, b[0].nbytes), a.order != UNSORTED
    workers, ranges = threads.workers(work), 1
    partials = csc_spmm_partials(count, columns, out, is_ordered)
    bands = csc_spmm_bands(count, columns, out) if is_ordered else 1
    if partials == 1:
        route = csc_spmm_route(work, workers, count, columns, out.nbytes // bands, is_ordered)
        if route == "transpose":
            by_rows = to_compressed("matmul", a, "csr")
            times_whole_rows(out, by_rows.data, by_rows.indices, by_rows.indptr, b, in_order=True)
            return
        if route == "ranges":
            # With a range to spare, the quicker threads can take on more than the others.
            ranges = workers + (count >= MIN_ENTRIES_FOR_SPARE_RANGE * columns * (workers + 1))
    elif is_ordered:
        ranges = csc_spmm_ranges(work, workers, partials, columns, bands)
    cuts, band = balanced_cuts(a.indices, ranges) if ranges > 1 else None, len(out) // bands + 1
    _scatter_product(out, partials, a, a.indices, b, indptr=a.indptr, cuts=cuts, band=band)


def _scatter_product(
    out: Array, partials: int, a: AnyStorage, rows: Array, b: Array, **options: Any
) -> None:
    """Set `out` to the sum of each entry's product, added to its row through the partials."""
    wide = accumulator(out.dtype)
    data, b = a.data.astype(wide, copy=False), b.astype(wide, copy=False)
    total = out if wide == out.dtype else np.empty(out.shape, wide)
    is_direct = partials == 1
    if b.ndim == 2 and is_worth_aligning(len(data), len(out), b):
        is_padded = padded_width(b) > b.shape[1]
        is_direct = is_direct and not is_padded and not total.ctypes.data % CACHE_LINE_BYTES
        # CSC reads these rows in order.
        b = aligned_rows(b) if is_padded or "indptr" not in options else b
    sums = total if is_direct else _empty_partials(partials, len(out), b)
    if partials == 1:
        allocate.fill(sums, 0)
    scatter_product.scatter_product(sums, data, rows, b, a.shape, **options)
    if not is_direct:
        scatter_product.add_partials(total, sums)
    if total is not out:
        out[...] = round_to(total, out.dtype)


def _empty_partials(count: int, rows: int, b: Array) -> Array:
    """Each starts at a cache line, and a spare line between them prevents false sharing."""
    size, line = rows * b.size // len(b), CACHE_LINE_BYTES // b.itemsize
    memory = empty_aligned((count, size + -size % line + line), b.dtype)
    return memory[:, :size].reshape(count, rows, -1)
