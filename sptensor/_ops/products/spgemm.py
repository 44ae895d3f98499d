"""A sparse matrix times a sparse matrix (SpGEMM), by Gustavson's row-wise algorithm.

A symbolic pass counts the entries of each row of the result, and a numeric pass fills them in.
"""

import numpy as np

from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.arrays import round_to
from sptensor._core.dtypes import accumulator
from sptensor._core.kernels import spgemm
from sptensor._core.runtime import pages, threads
from sptensor._core.storage import Compressed, coordinate_dtype, index_dtype
from sptensor._structure import empty
from sptensor._structure.coalesce import coalesce
from sptensor._structure.convert import to_compressed
from sptensor._structure.filters import drop_zeros
from sptensor._tuning.products import (
    CHUNKS_PER_THREAD,
    LONG_PRODUCT,
    MAX_COLUMNS_PER_ROW_ENTRY,
    MIN_KEPT_SHARE,
    MIN_USES_TO_MERGE,
    MULTIPLICATION_NANOSECONDS,
    SMALL_ACCUMULATOR_COLUMNS,
)
from sptensor._typing import AnyStorage, Array


def times_sparse(
    function: str, a: AnyStorage, b: AnyStorage, keep_zeros: bool = False
) -> Compressed:
    """Return a @ b for matrices of one dtype, as CSR with no duplicates but its rows unsorted.

    As in SciPy, sums that come to zero are dropped, unless `keep_zeros` is set.
    """
    a, b = to_compressed(function, a, "csr"), to_compressed(function, b, "csr")
    dtype, shape = a.data.dtype, (a.shape[0], b.shape[1])
    wide = accumulator(dtype)
    entry_bytes = wide.itemsize + b.indices.itemsize
    sizes, total = _count_multiplications(a, b)
    if total > min(MIN_USES_TO_MERGE * (len(a.data) + len(b.data)), LONG_PRODUCT):
        first = coalesce(a)
        second = first if b is a else coalesce(b)
        if len(first.data) < len(a.data) or len(second.data) < len(b.data):
            a, b = first, second
            sizes, total = _count_multiplications(a, b)
    if total > LONG_PRODUCT:
        # The symbolic pass could take hours to find that the result does not fit. `b` has no
        # duplicates, so a result row is at least as long as the average row of `b` added to it.
        allocate.check_fits(
            function, int((sizes // np.maximum(np.diff(a.indptr), 1)).sum()), entry_bytes
        )
    if not total:
        return empty.empty_compressed(function, "csr", shape, dtype)

    workers = threads.workers(MULTIPLICATION_NANOSECONDS * total)
    longest = min(int(sizes.max()), shape[1], len(b.data))
    # The accumulator for a row is either dense, with a slot for every column, or a hash table.
    is_dense = shape[1] <= max(
        total // workers, MAX_COLUMNS_PER_ROW_ENTRY * longest, SMALL_ACCUMULATOR_COLUMNS
    )
    left, right = ((x.data.astype(wide, copy=False), x.indices, x.indptr) for x in (a, b))
    chunks = _balanced_chunks(sizes, total, workers)
    job = spgemm.prepare(left, right, chunks, workers, longest, shape[1] if is_dense else 0)
    job.count(sizes)
    count = int(sizes.sum())
    allocate.check_fits(function, count, entry_bytes)
    data = allocate.empty(function, (count,), wide)
    indices = allocate.empty(function, (count,), b.indices.dtype)
    indptr = allocate.new_indptr(shape[0], count)
    np.cumsum(sizes, out=indptr[1:])
    job.fill(data, indices, indptr, keep_zeros)
    kept = int(indptr[-1])
    should_copy = kept < MIN_KEPT_SHARE * count
    data = round_to(data[:kept].copy() if should_copy else data[:kept], dtype)
    indices = pages.seal(indices)[:kept].astype(coordinate_dtype(shape[1:]), copy=should_copy)
    result = Compressed("csr", data, indices, indptr.astype(index_dtype(kept), copy=False), shape)
    return result if wide == dtype or keep_zeros else drop_zeros(result)


def _count_multiplications(a: Compressed, b: Compressed) -> tuple[Array, int]:
    """Return the multiplications that each row of a @ b takes, and their sum."""
    products = np.zeros(a.major_size, np.int64)
    spgemm.count_products(products, a.indices, a.indptr, b.indptr)
    return products, int(products.sum())


def _balanced_chunks(products: Array, total: int, workers: int) -> Array:
    """Return the (start, stop) rows of chunks of similar work. Very heavy rows go first, alone."""
    if workers == 1:
        return np.array([[0, len(products)]], np.int64)
    cumulative = products.cumsum()
    count = workers * CHUNKS_PER_THREAD
    crossing = cumulative.searchsorted(np.arange(1, count) * (total // count))
    heavy = crossing[products[crossing] > total // count]
    edges = np.unique(np.concatenate([[0, len(products)], heavy, crossing + 1]))
    chunks = np.stack([edges[:-1], edges[1:]], axis=1)
    return chunks[np.argsort(~np.isin(edges[:-1], heavy), kind="stable")]
