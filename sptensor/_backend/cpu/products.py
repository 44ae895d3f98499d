"""CSR times dense (SpMV, SpMM and MTTKRP), and the sampled dense product (SDDMM)."""

import math
from collections.abc import Sequence

import numpy as np

from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.arrays import as_contiguous, round_to
from sptensor._backend.cpu.entries import sum_runs
from sptensor._backend.cpu.groups import split_long_rows
from sptensor._core.buffers import check_length
from sptensor._core.dtypes import accumulator
from sptensor._core.runtime.tier import mttkrp, spmm
from sptensor._core.runtime.tier import sddmm as sddmm_kernels
from sptensor._core.storage import Compressed, to_coordinates
from sptensor._tuning.backend import MAX_ROW_PIECES, MIN_ROW_PIECE_SIZE
from sptensor._tuning.operations import CACHE_LINE_BYTES
from sptensor._tuning.products import (
    LARGE_BROADCAST,
    ROWS_PER_ENTRY_TO_GATHER,
    SLAB_BYTES,
    SLABS_PAY,
    VECTOR_BYTES,
    is_worth_aligning,
    is_worth_slabs,
)
from sptensor._typing import AnyStorage, Array, DType, Shape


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


def empty_aligned(shape: Shape, dtype: DType) -> Array:
    """Return scratch that starts at a pair of cache lines, which processors fetch together."""
    size, alignment = math.prod(shape) * dtype.itemsize, 2 * CACHE_LINE_BYTES
    memory = allocate.empty("matmul", (size + alignment,), np.dtype(np.uint8))
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % alignment)


def padded_width(matrix: Array) -> int:
    """Return the width of the matrix, rounded up to whole SIMD vectors."""
    width: int = matrix.shape[1]
    return width + -width % (VECTOR_BYTES // matrix.itemsize)


def aligned_rows(matrix: Array) -> Array:
    """Return the rows padded to whole SIMD vectors, so that no load spans two cache lines."""
    width = padded_width(matrix)
    if width == matrix.shape[1] and not matrix.ctypes.data % CACHE_LINE_BYTES:
        return matrix
    rows = empty_aligned((len(matrix), width), matrix.dtype)
    spmm.pad_rows(rows, matrix)
    return rows


def csr_times_dense(out: Array, a: Compressed, b: Array) -> None:
    check_length(len(b), a.minor_size)
    max_row = max(MIN_ROW_PIECE_SIZE, len(a.data) // MAX_ROW_PIECES)
    if b.ndim > 1 or not spmm.spmm(out, a.data, a.indices, a.indptr, b, max_row):
        sum_rows(out, a.data, [a.indices], a.indptr, [b])


def times_whole_rows(
    out: Array, data: Array, indices: Array, indptr: Array, b: Array, in_order: bool = False
) -> None:
    """SpMM with each row summed by one thread, on a copy of `b` where that is quicker to read."""
    if b.ndim == 2:
        if is_worth_slabs(len(data), len(out), b) and spmm.is_scattered(indices, indptr):
            if SLABS_PAY:
                _times_slabs(out, data, indices, indptr, b)
                return
            in_order = True  # The same bits as with slabs.
        if is_worth_aligning(len(data), len(out), b):
            b = aligned_rows(b)
    spmm.spmm(out, data, indices, indptr, b, in_order=in_order)


def _times_slabs(out: Array, data: Array, indices: Array, indptr: Array, b: Array) -> None:
    """Cache blocking: multiply by an aligned copy of a few columns at a time."""
    width = min(SLAB_BYTES // b.itemsize, padded_width(b))
    scratch = empty_aligned((len(b), width), b.dtype)
    for start in range(0, b.shape[1], width):
        columns = b[:, start : start + width]
        slab = scratch[:, : padded_width(columns)]
        spmm.pad_rows(slab, columns)
        spmm.spmm(out[:, start : start + width], data, indices, indptr, slab, in_order=True)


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
        times_whole_rows(out, data, indices[0], indptr, matrices[0])
    else:
        mttkrp.mttkrp(out, data, indices, indptr, matrices)
