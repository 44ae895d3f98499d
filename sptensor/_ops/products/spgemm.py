"""A sparse matrix times a sparse matrix (SpGEMM), by Gustavson's row-wise algorithm.

A symbolic pass counts the entries of each piece of the result, and a numeric pass fills them in.
`semiring.py` runs the same kernel with other semirings, masks and filters.
"""

from typing import Any

import numpy as np

from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.arrays import cast_indices, round_to
from sptensor._core.dtypes import accumulator
from sptensor._core.kernels import spgemm
from sptensor._core.kernels.indices import UNSORTED
from sptensor._core.runtime import pages, threads
from sptensor._core.storage import Compressed, coordinate_dtype, index_dtype
from sptensor._structure import empty
from sptensor._structure.coalesce import coalesce
from sptensor._structure.convert import to_compressed
from sptensor._structure.filters import drop_zeros
from sptensor._tuning.products import (
    LONG_PRODUCT,
    MAX_COLUMNS_PER_ROW_ENTRY,
    MAX_SINGLE_PRECISION_TERMS,
    MIN_KEPT_SHARE,
    MIN_USES_TO_MERGE,
    MULTIPLICATION_NANOSECONDS,
    SMALL_ACCUMULATOR_COLUMNS,
)
from sptensor._typing import AnyStorage, Array, DType


def times_sparse(
    function: str, a: AnyStorage, b: AnyStorage, keep_zeros: bool = False, scipy_order: bool = False
) -> Compressed:
    """Return a @ b for matrices of one dtype, as CSR with no duplicates but its rows unsorted.

    As in SciPy, sums that come to zero are dropped, unless `keep_zeros` is set. With `scipy_order`,
    the terms are added and each row's entries are stored in the order that SciPy has them, and
    the indices keep the dtype of b's.
    """
    a, b = to_compressed(function, a, "csr"), to_compressed(function, b, "csr")
    dtype, shape = a.data.dtype, (a.shape[0], b.shape[1])
    wide = accumulator(dtype)
    job = measured(a, b, wide)
    if job.heaviest > MAX_SINGLE_PRECISION_TERMS and not scipy_order and needs_double(a, wide):
        wide = np.promote_types(wide, np.float64)
        job = measured(a, b, wide)
    is_long = job.total > min(MIN_USES_TO_MERGE * (len(a.data) + len(b.data)), LONG_PRODUCT)
    if is_long and not scipy_order:
        first = coalesce(a)
        second = first if b is a else coalesce(b)
        if len(first.data) < len(a.data) or len(second.data) < len(b.data):
            a, b = first, second
            job = measured(a, b, wide)
    total, heaviest = job.total, job.heaviest
    if not scipy_order:
        check_result_may_fit(function, job, a, wide.itemsize + b.indices.itemsize)
    if not total:
        return empty.empty_compressed(function, "csr", shape, dtype)

    workers = threads.workers(MULTIPLICATION_NANOSECONDS * total)
    longest = min(heaviest, len(b.data))
    # The accumulator for a row is either dense, with a slot for every column, or a hash table.
    is_hashed = shape[1] > max(
        total // workers, heaviest, MAX_COLUMNS_PER_ROW_ENTRY * longest, SMALL_ACCUMULATOR_COLUMNS
    )
    may_cut_rows = workers > 1 and heaviest >= shape[1] and not scipy_order and b.order != UNSORTED
    count = job.count(workers, longest, is_hashed, may_cut_rows)
    data, indices, indptr = filled(
        function, job, count, shape[0], wide, b.indices.dtype, keep_zeros, scipy_order
    )
    if not scipy_order:
        indices = indices.astype(coordinate_dtype(shape[1:]), copy=False)
    result = Compressed("csr", round_to(data, dtype), indices, indptr, shape)
    return result if wide == dtype or keep_zeros else drop_zeros(result)


def needs_double(a: Compressed, sums: DType) -> bool:
    """Whether a row of `a` has so many terms that summing them in this dtype is inaccurate."""
    limit = MAX_SINGLE_PRECISION_TERMS
    return sums.char in "fF" and len(a.data) > limit and bool(np.diff(a.indptr).max() > limit)


def measured(
    a: Compressed, b: Compressed, dtype: DType, algebra: tuple[Any, ...] | None = None
) -> spgemm.Work:
    """Return the job for a @ b in this dtype, which has counted its multiplications."""
    left = a.data.astype(dtype, copy=False), a.indices, a.indptr
    values = left[0] if b is a else b.data.astype(dtype, copy=False)
    indices = b.indices if algebra is None else cast_indices(b.indices, np.dtype(np.int32))
    return spgemm.Work(left, (values, indices, b.indptr), (*a.shape, b.shape[1]), algebra)


def check_result_may_fit(
    function: str, job: spgemm.Work, a: Compressed, entry_bytes: int, masked: int = 0
) -> None:
    """Raise MemoryError now, where the symbolic pass could take hours to find the same.

    The right operand has no duplicates, so a row of the result is at least as long as the average
    row that is added to it. Up to `masked` of the entries may be left out.
    """
    if job.total > LONG_PRODUCT:
        least = job.multiplications // np.maximum(np.diff(a.indptr), 1)
        allocate.check_fits(function, int(least.sum()) - masked, entry_bytes)


def filled(
    function: str, job: Any, count: int, rows: int, dtype: DType, index: DType, *options: bool
) -> tuple[Array, Array, Array]:
    """Return the data, indices and indptr of a job that has counted at most `count` entries."""
    allocate.check_fits(function, count, dtype.itemsize + index.itemsize)
    data = allocate.empty(function, (count,), dtype)
    indices = allocate.empty(function, (count,), index)
    indptr = allocate.empty(function, (rows + 1,), index_dtype(count))
    kept = job.fill(data, indices, indptr, *options)
    if kept < count:
        data, indices = data[:kept], pages.seal(indices)[:kept]
        indptr = indptr.astype(index_dtype(kept), copy=False)
    if kept < MIN_KEPT_SHARE * count:
        data, indices = data.copy(), indices.copy()
    return data, indices, indptr
