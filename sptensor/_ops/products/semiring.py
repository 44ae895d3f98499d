"""The product of two matrices, each CSR or dense, over a semiring.

Two sparse operands go to the kernel of `spgemm.py`, and a dense right one to `dense_semiring`. For
this both have five dtypes. The others are computed in one of those, and bool as 0 and 1 in float32.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sptensor._arguments.values import is_contiguous
from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.arrays import as_contiguous, cast_indices, overlaps, round_to
from sptensor._backend.cpu.scatter_reduce import identity
from sptensor._core.dtypes import kind
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.kernels.spgemm import SEMIRINGS as KERNEL_SEMIRINGS
from sptensor._core.runtime import threads
from sptensor._core.runtime.tier import dense_semiring
from sptensor._core.storage import Compressed
from sptensor._ops.products import spgemm
from sptensor._ops.reduce.selection import ordered_dtype
from sptensor._structure.coalesce import coalesce
from sptensor._structure.empty import empty_compressed
from sptensor._structure.filters import drop_zeros, filter_entries
from sptensor._tuning.products import (
    MAX_SCORED_ROWS,
    MIRROR_TILE,
    MULTIPLICATION_NANOSECONDS,
    SCORE_TERM_NANOSECONDS,
)
from sptensor._typing import Array, DType

SEMIRINGS = (*KERNEL_SEMIRINGS, "or_and")
_INT32 = np.dtype(np.int32)


class Filters(NamedTuple):
    """What is kept of a product. They apply in this order."""

    mask: Compressed | None = None
    complement: bool = False
    threshold: Any = None
    topk: int | None = None


def identity_of(semiring: str, dtype: DType) -> Any:
    """Return the identity of the semiring's addition."""
    addition = semiring.partition("_")[0]
    return 0 if addition == "plus" or kind(dtype) == "b" else identity(addition, dtype)


def _kernel_dtype(dtype: DType) -> DType:
    if kind(dtype) in "bc":
        return np.dtype(np.float32 if kind(dtype) == "b" else np.complex128)
    return ordered_dtype(dtype)


def _term_dtype(semiring: str, a: Compressed) -> DType:
    """Return the dtype in which the kernel forms the terms of a product with `a` on the left."""
    wide = _kernel_dtype(a.data.dtype)
    is_sum = semiring == "plus_times" and kind(a.data.dtype) == "f"
    return np.dtype(np.float64) if is_sum and spgemm.needs_double(a, wide) else wide


def _algebra(
    semiring: str, dtype: DType, wide: DType, keep: Filters, columns: int
) -> tuple[Any, ...]:
    """Return the semiring and the filters as the kernels take them, for terms of dtype `wide`."""
    mask = keep.mask
    return (
        "max_min" if kind(dtype) == "b" else semiring,
        np.array([identity_of(semiring, dtype)], wide),
        64 - 8 * dtype.itemsize if kind(dtype) in "iu" else 0,
        None if mask is None else (cast_indices(mask.indices, _INT32), mask.indptr),
        keep.complement,
        _as_threshold(keep.threshold, dtype, wide),
        min(keep.topk or 0, columns),
    )


def _dense_job(
    a: Compressed | Array, b: Array, wide: DType, algebra: tuple[Any, ...]
) -> dense_semiring.Work:
    """Return the job for a dense right operand, with its rows cut into pieces of similar work."""
    rows, columns = a.shape[0], b.shape[1]
    b = b.astype(wide, copy=False)
    left: Any
    if isinstance(a, Compressed):
        left, b = (a.data.astype(wide, copy=False), a.indices, a.indptr), as_contiguous(b)
        nanoseconds = MULTIPLICATION_NANOSECONDS * len(a.data) * (1 + columns // 4)
        workers, pieces = threads.workers(nanoseconds), min(threads.task_count(nanoseconds), rows)
        cuts = a.indptr.searchsorted(np.linspace(0, len(a.data), pieces + 1).astype(a.indptr.dtype))
        cuts[-1] = rows
    else:
        left = as_contiguous(a.astype(wide, copy=False))
        b = b if is_contiguous(b.T) else as_contiguous(b)
        workers = threads.workers(SCORE_TERM_NANOSECONDS * rows * b.size)
        pieces = workers * (1 + rows // (workers * MAX_SCORED_ROWS))
        cuts = np.arange(pieces + 1) * rows // pieces
    return dense_semiring.Work(left, b, (*a.shape, columns), algebra, cuts, workers)


def _check_terms(job: Any, semiring: str, dtype: DType) -> None:
    if job.overflows():
        raise OverflowError(
            f"matmul: a term of {semiring!r} is beyond the range of {dtype}; "
            "give an operand a wider dtype"
        )


def fill_dense(
    out: Array, semiring: str, a: Compressed, b: Compressed | Array, is_symmetric: bool = False
) -> None:
    """out[:] = a @ b for canonical operands of one dtype.

    With a sparse `b`, float32 may be summed into a float64 `out`.
    """
    dtype = a.data.dtype
    adds_in_double = dtype.char + out.dtype.char == "fd"
    wide = dtype if adds_in_double else _term_dtype(semiring, a)
    sums = out.dtype if adds_in_double else wide
    inputs = [
        a.data,
        *a.index_arrays,
        *([b] if isinstance(b, np.ndarray) else [b.data, *b.index_arrays]),
    ]
    may_fail = kind(dtype) in "iu" and semiring in ("min_plus", "max_plus", "max_times")
    is_direct = out.dtype == sums and is_contiguous(out) and not (may_fail or overlaps(out, inputs))
    if not out.size:
        return
    result = out if is_direct else allocate.empty("matmul", out.shape, sums)
    algebra = _algebra(semiring, dtype, wide, Filters(), b.shape[1])
    job: Any
    if isinstance(b, Compressed):
        job = spgemm.measured(a, b, wide, algebra)
        workers = threads.workers(MULTIPLICATION_NANOSECONDS * (job.total + out.size // 8))
        options: tuple[Any, ...] = workers, is_symmetric
    else:
        job, options = _dense_job(a, b, wide, algebra), ()
    with threads.uninterrupted():
        job.fill_dense(result, *options)
        _check_terms(job, semiring, dtype)
        if is_symmetric:
            _mirror(result)
        if not is_direct:
            out[...] = round_to(result, dtype)


def _mirror(matrix: Array) -> None:
    """Copy the upper triangle to the lower, a band at a time."""
    is_below = np.tri(MIRROR_TILE, k=-1, dtype=bool)
    for start in range(0, len(matrix), MIRROR_TILE):
        band = slice(start, start + MIRROR_TILE)
        matrix[band, :start] = matrix[:start, band].T
        tile = matrix[band, band]
        np.copyto(tile, tile.T, where=is_below[: len(tile), : len(tile)])


def _as_threshold(threshold: Any, dtype: DType, wide: DType) -> Array | None:
    """Return a bound in the kernel's dtype, `wide`, that the same values of `dtype` exceed."""
    if threshold is None or (wide.kind != "f" and threshold < np.iinfo(wide).min):
        return None
    if wide.kind != "f":
        return np.array([math.floor(min(np.iinfo(wide).max, threshold))], wide)
    with np.errstate(over="ignore"):
        return (
            np.array([float(threshold)]).astype(wide if kind(dtype) == "b" else dtype).astype(wide)
        )


def product(
    function: str, semiring: str, a: Compressed | Array, b: Compressed | Array, keep: Filters
) -> Compressed:
    """Return what is kept of a @ b, for canonical operands of one dtype and int32 columns.

    `a` may be dense only for "plus_times" of floats, and if `b` is dense too.
    """
    shape, mask = (a.shape[0], b.shape[1]), keep.mask
    dtype = a.data.dtype if isinstance(a, Compressed) else a.dtype
    wide = _term_dtype(semiring, a) if isinstance(a, Compressed) else _kernel_dtype(dtype)
    if keep.topk == 0 or not all(shape):
        return empty_compressed(function, "csr", shape, dtype)
    algebra = _algebra(semiring, dtype, wide, keep, shape[1])
    is_selected = mask is not None and not keep.complement
    is_whole = not is_selected and keep.threshold is None and keep.topk is None
    masked = 0 if mask is None else len(mask.data)
    job: Any
    if isinstance(b, Compressed):
        assert isinstance(a, Compressed)
        job = spgemm.measured(a, b, wide, algebra)
        if is_whole:
            spgemm.check_result_may_fit(function, job, a, wide.itemsize + 4, masked)
        # Each thread clears an accumulator with a slot for every column.
        workers = threads.workers(MULTIPLICATION_NANOSECONDS * job.total)
        count = job.count(min(workers, 1 + job.total // shape[1]), shape[1], False, True)
    else:
        if is_whole:
            rows = np.count_nonzero(np.diff(a.indptr)) if isinstance(a, Compressed) else len(a)
            allocate.check_fits(function, int(rows) * shape[1] - masked, wide.itemsize + 4)
        job = _dense_job(a, b, wide, algebra)
        count = job.count()
    data, indices, indptr = spgemm.filled(function, job, count, shape[0], wide, _INT32)
    if keep.complement and job.overflows():
        # The term may lie under the mask. Form only those at the other positions.
        others = coalesce(product(function, "max_min", a, b, Filters(mask, complement=True)))
        return product(function, semiring, a, b, keep._replace(mask=others, complement=False))
    _check_terms(job, semiring, dtype)
    order = CANONICAL if is_selected or isinstance(b, np.ndarray) else None
    result = Compressed("csr", round_to(data, dtype), indices, indptr, shape, order)
    # Rounding or wrapping to `dtype` may take a value to the threshold, or to zero.
    if keep.threshold is not None and kind(dtype) == "f" and wide != dtype:
        threshold = _as_threshold(keep.threshold, dtype, wide)
        result = filter_entries(result, result.data.astype(wide) > threshold)
    return drop_zeros(result) if semiring == "plus_times" and wide != dtype else result
