"""A sparse matrix times a sparse matrix."""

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
from sptensor._typing import AnyStorage, Array

_CHUNKS_FOR_EACH_THREAD = 32
_LONG_PRODUCT = 1 << 30
# From so many multiplications for each entry, a sort to look for duplicates is not felt.
_USES_TO_MERGE = 256


def times_sparse(
    function: str, a: AnyStorage, b: AnyStorage, keep_zeros: bool = False
) -> Compressed:
    """Return a @ b for matrices of one dtype, as CSR with no duplicates but its rows unsorted.

    As in SciPy, sums that come to zero are dropped.
    """
    a, b = to_compressed(function, a, "csr"), to_compressed(function, b, "csr")
    dtype, shape = a.data.dtype, (a.shape[0], b.shape[1])
    wide = accumulator(dtype)
    each = wide.itemsize + b.indices.itemsize
    sizes, total = _weigh(a, b)
    if total > min(_USES_TO_MERGE * (len(a.data) + len(b.data)), _LONG_PRODUCT):
        first = coalesce(a)
        second = first if b is a else coalesce(b)
        if len(first.data) < len(a.data) or len(second.data) < len(b.data):
            a, b = first, second
            sizes, total = _weigh(a, b)
    if total > _LONG_PRODUCT:
        # Refuse now what counting would take hours to refuse. As `b` has no duplicates, a row of
        # the result is at least as long as the average row of `b` that goes into it.
        allocate.check_fits(function, int((sizes // np.maximum(np.diff(a.indptr), 1)).sum()), each)
    if not total:
        return empty.empty_compressed(function, "csr", shape, dtype)

    workers = threads.workers(0.5 * total)  # Sharing out the rows costs as much as a small product.
    longest = min(int(sizes.max()), shape[1], len(b.data))
    # A slot for every column is quickest, until clearing them costs more than the product.
    direct = shape[1] <= max(total // workers, 8 * longest, 1 << 12)
    left, right = ((x.data.astype(wide, copy=False), x.indices, x.indptr) for x in (a, b))
    chunks = _chunks(sizes, total, workers)
    job = spgemm.prepare(left, right, chunks, workers, longest, shape[1] if direct else 0)
    job.count(sizes)
    count = int(sizes.sum())
    allocate.check_fits(function, count, each)
    data = allocate.empty(function, (count,), wide)
    indices = allocate.empty(function, (count,), b.indices.dtype)
    indptr = allocate.new_indptr(shape[0], count)
    np.cumsum(sizes, out=indptr[1:])
    job.fill(data, indices, indptr, keep_zeros)
    kept = int(indptr[-1])
    # Views keep the memory of the dropped zeros, so many of those are worth a copy.
    trims = 4 * kept < 3 * count
    data = round_to(data[:kept].copy() if trims else data[:kept], dtype)
    indices = pages.seal(indices)[:kept].astype(coordinate_dtype(shape[1:]), copy=trims)
    result = Compressed("csr", data, indices, indptr.astype(index_dtype(kept), copy=False), shape)
    return result if wide == dtype or keep_zeros else drop_zeros(result)


def _weigh(a: Compressed, b: Compressed) -> tuple[Array, int]:
    products = np.zeros(a.major_size, np.int64)
    spgemm.count_products(products, a.indices, a.indptr, b.indptr)
    return products, int(products.sum())


def _chunks(products: Array, total: int, workers: int) -> Array:
    """Return (first, last) rows of chunks of like work. A row that outweighs them starts first."""
    if workers == 1:
        return np.array([[0, len(products)]], np.int64)
    done = products.cumsum()
    count = workers * _CHUNKS_FOR_EACH_THREAD
    crossing = done.searchsorted(np.arange(1, count) * (total // count))
    heavy = crossing[products[crossing] > total // count]
    edges = np.unique(np.concatenate([[0, len(products)], heavy, crossing + 1]))
    chunks = np.stack([edges[:-1], edges[1:]], axis=1)
    return chunks[np.argsort(~np.isin(edges[:-1], heavy), kind="stable")]
