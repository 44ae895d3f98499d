"""The product of two matrices, each CSR or dense, over a semiring.

The kernel has five dtypes. The others are computed in one of those, and bool as 0 and 1 in float32.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sptensor._arguments.values import is_contiguous
from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.arrays import as_contiguous, cast_indices, overlaps, round_to
from sptensor._backend.cpu.scatter_reduce import identity
from sptensor._core.dtypes import kind
from sptensor._core.kernels import spgemm
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.runtime import threads
from sptensor._core.runtime.tier import semiring as kernel
from sptensor._core.storage import Compressed, index_dtype
from sptensor._ops.products.spgemm import would_stall
from sptensor._ops.reduce.selection import ordered_dtype
from sptensor._structure.coalesce import coalesce
from sptensor._structure.filters import drop_zeros, filter_entries
from sptensor._tuning.products import (
    LONG_PRODUCT,
    MAX_SCORED_ROWS,
    MIRROR_TILE,
    MULTIPLICATION_NANOSECONDS,
    SCORE_TERM_NANOSECONDS,
)
from sptensor._typing import Array, DType

SEMIRINGS = (*kernel.NAMES, "or_and")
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
    return np.dtype(np.float64) if is_sum and would_stall(a, wide) else wide


def _parts(matrix: Compressed, dtype: DType) -> tuple[Array, ...]:
    return matrix.data.astype(dtype, copy=False), matrix.indices, matrix.indptr


def _narrow_parts(matrix: Compressed, dtype: DType) -> tuple[Array, ...]:
    data, indices, indptr = _parts(matrix, dtype)
    return data, cast_indices(indices, _INT32), indptr


def _job(
    semiring: str, a: Compressed, b: Compressed | Array, wide: DType, sums: DType, is_dense: bool
) -> tuple[kernel.Work, Array]:
    """Return the job, cut into pieces of similar work, and each row's multiplications."""
    dtype, columns = a.data.dtype, b.shape[1]
    left = _parts(a, wide)
    right: Any
    if isinstance(b, Compressed):
        right = _narrow_parts(b, wide)
        terms = spgemm.Work(left, right, (*a.shape, columns)).multiplications
        before = np.zeros(len(terms) + 1, np.int64)
        np.cumsum(terms + (1 + columns // 8 if is_dense else 1), out=before[1:])
        scale = 1
    else:
        right, terms, before = as_contiguous(b).astype(wide, copy=False), a.indptr, a.indptr
        scale = 1 + columns // 4
    total = int(before[-1]) * scale
    workers = threads.workers(MULTIPLICATION_NANOSECONDS * total)
    if not is_dense:  # Each thread has an accumulator with a slot for every column.
        workers = min(workers, 1 + total // max(columns, 1))
    pieces = min(threads.task_count(MULTIPLICATION_NANOSECONDS * total), a.shape[0])
    cuts = before.searchsorted(np.linspace(0, before[-1], pieces + 1).astype(before.dtype))
    cuts[-1] = a.shape[0]
    start = np.array([identity_of(semiring, dtype)], sums)
    spare = 64 - 8 * dtype.itemsize if kind(dtype) in "iu" else 0
    name = "max_min" if kind(dtype) == "b" else semiring
    shape = a.shape[0], a.shape[1], columns
    return kernel.Work(name, start, left, right, shape, cuts, workers, spare), terms


def _scoring_job(a: Array, b: Array) -> kernel.Work:
    """Return the job for dense factors of floats, in blocks of rows that each pack all of `b`."""
    (rows, inner), wide = a.shape, _kernel_dtype(a.dtype)
    workers = threads.workers(SCORE_TERM_NANOSECONDS * rows * b.size)
    pieces = workers * (1 + rows // (workers * MAX_SCORED_ROWS))
    cuts = np.arange(pieces + 1) * rows // pieces
    left, right = (x.astype(wide, copy=False) for x in (a, b))
    right = right if is_contiguous(right.T) else as_contiguous(right)
    shape = rows, inner, b.shape[1]
    return kernel.Work(
        "plus_times", np.zeros(1, wide), as_contiguous(left), right, shape, cuts, workers
    )


def _check_terms(job: kernel.Work, semiring: str, dtype: DType) -> None:
    if job.overflows():
        raise OverflowError(
            f"matmul: a term of {semiring!r} is beyond the range of {dtype}; "
            "give an operand a wider dtype"
        )


def fill_dense(
    out: Array, semiring: str, a: Compressed, b: Compressed | Array, is_symmetric: bool = False
) -> None:
    """out[:] = a @ b for canonical operands of one dtype. float32 may be summed into float64."""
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
    job, _ = _job(semiring, a, b, wide, sums, is_dense=True)
    with threads.uninterrupted():
        job.fill_dense(result, is_symmetric)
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
    threshold = _as_threshold(keep.threshold, dtype, wide)
    is_selected = mask is not None and not keep.complement
    # A filtered result is gathered as it is computed. A whole one is counted first.
    is_filtered = (
        is_selected or threshold is not None or keep.topk is not None or isinstance(b, np.ndarray)
    )
    if isinstance(a, Compressed):
        job, terms = _job(semiring, a, b, wide, wide, is_dense=False)
        if not is_filtered and terms.sum() > LONG_PRODUCT:
            least = (terms // np.maximum(np.diff(a.indptr), 1)).sum()
            least -= len(mask.data if mask else ())
            allocate.check_fits(function, int(least), wide.itemsize + 4)
    else:
        assert isinstance(b, np.ndarray)
        job = _scoring_job(a, b)
    if isinstance(b, np.ndarray) and not is_selected and threshold is None and keep.topk is None:
        rows = int(np.count_nonzero(np.diff(a.indptr))) if isinstance(a, Compressed) else len(a)
        least = rows * shape[1] - len(mask.data if mask else ())
        allocate.check_fits(function, least, wide.itemsize + 4)
    pattern = None if mask is None else _narrow_parts(mask, mask.data.dtype)
    drops_zeros = semiring == "plus_times"
    job.restrict(pattern, keep.complement, threshold, min(keep.topk or 0, shape[1]), drops_zeros)
    lengths = np.zeros(shape[0] + 1, np.int64)
    if keep.topk != 0:
        job.count(lengths, is_filtered)
    count = int(lengths.cumsum(out=lengths)[-1])
    allocate.check_fits(function, count, wide.itemsize + 4)
    data, indices = (allocate.empty(function, (count,), x) for x in (wide, _INT32))
    indptr = cast_indices(lengths, index_dtype(count))
    if count:
        job.fill(data, indices, indptr)
    if keep.complement and job.overflows():
        # The term may lie under the mask. Form only those at the other positions.
        others = coalesce(product(function, "max_min", a, b, Filters(mask, complement=True)))
        return product(function, semiring, a, b, keep._replace(mask=others, complement=False))
    _check_terms(job, semiring, dtype)
    order = CANONICAL if is_selected or isinstance(b, np.ndarray) else None
    result = Compressed("csr", round_to(data, dtype), indices, indptr, shape, order)
    is_rounded = kind(dtype) in "fc" and wide != dtype
    if threshold is not None and is_rounded:
        result = filter_entries(result, result.data.astype(wide) > threshold)
    return drop_zeros(result) if drops_zeros and (is_rounded or not is_filtered) else result
