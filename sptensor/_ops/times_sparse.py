"""A sparse matrix times a sparse matrix."""

import numpy as np

from sptensor._core import spgemm, threads
from sptensor._core.dtypes import accumulator
from sptensor._core.storage import Compressed, coordinate_dtype, index_dtype
from sptensor._ops import adopt, allocate
from sptensor._ops.canonical import without_zeros
from sptensor._ops.operands import rounded
from sptensor._typing import Array

_CHUNKS_FOR_EACH_THREAD = 32


def times_sparse(function: str, a: Compressed, b: Compressed, keep_zeros: bool = False) -> Compressed:
    """Return a @ b for CSR matrices of one dtype, with no duplicates but its rows unsorted.

    As in SciPy, sums that come to zero are dropped.
    """
    dtype, shape = a.data.dtype, (a.shape[0], b.shape[1])
    sizes = np.zeros(shape[0], np.int64)
    spgemm.weigh(sizes, a.indices, a.indptr, b.indptr)
    total = int(sizes.sum())
    if not total:
        return adopt.empty_compressed(function, "csr", shape, dtype)

    workers = threads.workers(3 * total)
    wide = accumulator(dtype)
    job = spgemm.Work(
        *((x.data.astype(wide, copy=False), x.indices, x.indptr) for x in (a, b)),
        _chunks(sizes, total, workers),
        workers,
        longest=min(int(sizes.max()), shape[1]),
        # A slot for every column is quickest, until clearing them costs more than the product.
        columns=shape[1] if shape[1] * workers <= max(total, 1 << 12) else 0,
    )
    job.count(sizes)
    count = int(sizes.sum())
    data = allocate.empty(function, (count,), wide)
    indices = allocate.empty(function, (count,), b.indices.dtype)
    indptr = np.zeros(shape[0] + 1, index_dtype(count))
    np.cumsum(sizes, out=indptr[1:])
    has_zeros = job.fill(data, indices, indptr)
    indices = indices.astype(coordinate_dtype(shape[1:]), copy=False)
    result = Compressed("csr", rounded(data, dtype), indices, indptr, shape)
    return without_zeros(result) if (has_zeros or wide != dtype) and not keep_zeros else result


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
