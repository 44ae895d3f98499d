"""Handlers of matrix products."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from sptensor._backend.cpu.products import times_dense
from sptensor._core.kernels.compress import count_nonzero
from sptensor._core.storage import Compressed
from sptensor._interop.accelerate import elementwise
from sptensor._interop.accelerate.arrays import (
    as_dense,
    as_scipy,
    checked,
    in_one_format,
    is_matrix,
    promoted,
    require,
    require_dtype,
    view,
)
from sptensor._ops.products.spgemm import times_sparse
from sptensor._structure.convert import transpose
from sptensor._typing import Array


def _times_dense(a: Any, dense: Any, reflected: bool) -> Array:
    require(type(dense) in (np.ndarray, np.matrix) and 0 < dense.ndim < 3)
    storage, b = view(a), np.asarray(dense)
    if reflected:
        storage, b = transpose(storage, (1, 0)), b.T
    require(len(b) == storage.shape[1] and b.size)
    # SciPy's coo_array gives a scalar for one row times a vector.
    require(storage.shape[0] > 1 or a.format != "coo")
    dtype = np.result_type(storage.data.dtype, require_dtype(b.dtype))
    storage = promoted(checked(storage, narrow=False), dtype)
    if a.format == "coo" and b.size > len(b) and dtype.kind in "fc":
        # SciPy's COO product with a matrix skips stored zeros.
        has_zeros = count_nonzero(storage.data) < len(storage.data)
        require(not has_zeros or np.isfinite(b).all(), "NaN or infinity")
    out = times_dense("matmul", storage, b)
    result = out.T if reflected else out
    return as_dense(a, result) if type(dense) is np.matrix else result


def matmul(a: Any, other: Any) -> Any:
    if not issparse(other):
        return _times_dense(a, other, reflected=False)
    require(a.shape[-1] == other.shape[0])
    a, other, left, right = in_one_format(a, other)
    if a.format == "csr":
        product = times_sparse("matmul", left, right, scipy_order=True)
    else:
        first, second = transpose(right, (1, 0)), transpose(left, (1, 0))
        flipped = times_sparse("matmul", first, second, scipy_order=True)
        parts = flipped.data, flipped.indices, flipped.indptr
        product = Compressed("csc", *parts, flipped.shape[::-1])
    # The index dtype of SciPy's empty product depends on whether any terms cancelled.
    require(len(product.data) or is_matrix(a), "no entries")
    return as_scipy(product, a, other)


def rmatmul(a: Any, other: Any) -> Any:
    return _times_dense(a, other, reflected=True)


def matrix_mul(a: Any, other: Any) -> Any:
    return elementwise.scale(a, other) if np.isscalar(other) else matmul(a, other)


def matrix_rmul(a: Any, other: Any) -> Any:
    return elementwise.scale(a, other) if np.isscalar(other) else rmatmul(a, other)
