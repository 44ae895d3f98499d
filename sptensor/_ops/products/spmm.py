"""A sparse vector or matrix times a dense one (SpMV and SpMM). The backend chooses the route."""

from typing import Any

import numpy as np

from sptensor._arguments.values import is_contiguous
from sptensor._backend.cpu import products
from sptensor._backend.cpu.arrays import overlaps
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.runtime.threads import uninterrupted
from sptensor._core.storage import Compressed, index_dtype
from sptensor._ops.construct.operands import needs_no_conversion
from sptensor._ops.products.by_rows import times_dense_by_rows
from sptensor._ops.products.duplicates import as_if_merged
from sptensor._structure.coalesce import coalesce
from sptensor._structure.convert import sparsify_tail
from sptensor._tuning.products import is_worth_merging
from sptensor._typing import AnyStorage, Array, Shape


def try_matrix_times_dense(function: str, a: AnyStorage, b: Any) -> Array | None:
    """Return a @ b if nothing needs converting, as in a solver's loop. Otherwise return None.

    Skipping the gate gains 3.5x for CSR times a vector, with 1,000 entries.
    """
    shape = a.shape
    if not needs_no_conversion(a, b) or len(shape) != 2 or not 0 < b.ndim < 3 or len(b) != shape[1]:
        return None
    if a.known_order == CANONICAL:
        return products.times_dense(function, a, b)
    return as_if_merged(_cpu_product, function, a, b)


def times_dense(function: str, a: AnyStorage, b: Array, shape: Shape, out: Array | None) -> Array:
    """Return a @ b in the dtype of `a`, and in `out` if a kernel can write there."""
    if not a.backend.MULTIPLIES_ANY_FORMAT:
        return times_dense_by_rows(function, a, b, shape, out)
    matrix = as_matrix(a)
    if (
        out is None
        or not (is_contiguous(out) and out.dtype.isnative)
        or overlaps(out, (b, a.data, *a.index_arrays))
    ):
        product = _cpu_product(function, matrix, b)
        return product if product.shape == shape else product.reshape(shape)
    with uninterrupted():
        _cpu_product(function, matrix, b, out.reshape(matrix.shape[0], *b.shape[1:]))
    return out


def _cpu_product(function: str, a: AnyStorage, b: Array, out: Array | None = None) -> Array:
    if b.ndim == 2 and is_worth_merging(len(a.data), b.shape[1] * a.data.itemsize):
        a = coalesce(a)
    return products.times_dense(function, a, b, out)


def as_matrix(storage: AnyStorage) -> AnyStorage:
    """Return the storage as a matrix with no dense tail. A vector becomes one row."""
    storage = sparsify_tail(storage, len(storage.shape))
    if len(storage.shape) == 2:
        return storage
    indices, count = storage.index_arrays[0], len(storage.data)
    indptr = np.array([0, count], index_dtype(count))
    return Compressed("csr", storage.data, indices, indptr, (1, *storage.shape))
