"""Handlers of matrix products."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from sptensor._backend.cpu.arrays import as_contiguous
from sptensor._backend.cpu.groups import is_sorted
from sptensor._backend.cpu.products import times_dense
from sptensor._core.interceptor import require_entries
from sptensor._core.kernels.compress import count_nonzero
from sptensor._core.runtime import pages
from sptensor._core.runtime.tier import guarded, scatter_product
from sptensor._core.storage import Compressed
from sptensor._interop.accelerate import elementwise
from sptensor._interop.accelerate.arrays import (
    MALFORMED,
    as_dense,
    as_scipy,
    buffers,
    checked,
    in_one_format,
    is_matrix,
    promoted,
    require,
    require_dtype,
    view,
)
from sptensor._interop.accelerate.samples import is_scattered
from sptensor._ops.products.spgemm import times_sparse
from sptensor._structure.convert import transpose
from sptensor._tuning import accelerate as tuning
from sptensor._tuning.operations import partial_count
from sptensor._tuning.products import MAX_CACHED_VECTOR_BYTES
from sptensor._typing import Array, DType


def _entries_needed(a: Any, b: Array, gathers: bool, reflected: bool) -> tuple[float, float]:
    width = b.size // len(b)
    if gathers:
        loses = 1 < width < tuning.MIN_WIDTH_FOR_WIDE_INDICES and buffers(a)[1].itemsize == 8
        return tuning.NEVER if loses else (0, 0)
    if width > 1 or a.format == "coo":
        is_wide = width >= tuning.MIN_WIDTH_TO_SCATTER
        if a.format == "coo":
            gains = is_wide and is_sorted(buffers(a)[1 + reflected])
        else:
            indices = buffers(a)[1]
            gains = is_wide and (indices.itemsize < 8 or is_scattered(indices, len(a.indptr)))
        return (0, 0) if gains else tuning.NEVER
    is_long = a.data.size >= tuning.LONG_COLUMN * len(b)
    return tuning.TO_SCATTER_LONG_COLUMNS if is_long else tuning.TO_SCATTER


def _times_dense(a: Any, dense: Any, reflected: bool) -> Array:
    require(type(dense) in (np.ndarray, np.matrix) and 0 < dense.ndim < 3)
    b = np.asarray(dense).T if reflected else np.asarray(dense)
    require(len(a.shape) == 2, "not a matrix")
    rows, columns = a.shape[::-1] if reflected else a.shape
    require(len(b) == columns and b.size)
    # SciPy's coo_array gives a scalar for one row times a vector.
    require(rows > 1 or a.format != "coo")
    dtype = np.promote_types(require_dtype(a.dtype), require_dtype(b.dtype))
    gathers = a.format == ("csc" if reflected else "csr")
    require_entries(a.data.size, _entries_needed(a, b, gathers, reflected))
    if dtype.kind in "biu" and b.size < tuning.MIN_WIDTH_FOR_INTEGERS * len(b):
        require_entries(a.data.size, tuning.NEVER)
    if not gathers and a.data.size < tuning.LONG_COLUMN * len(b):
        require_entries(a.data.size, tuning.TO_SCATTER_SHORT_LINES)
    is_guarded = b.size == len(b) and a.format != "coo" and dtype.kind in "fc"
    if is_guarded and (columns if gathers else rows) * dtype.itemsize > MAX_CACHED_VECTOR_BYTES:
        # The other kernels prefetch the vector's elements, which repays checking beforehand.
        is_guarded = not is_scattered(buffers(a)[1], len(a.indptr))
    if is_guarded:
        out = _times_vector(a, as_contiguous(b).astype(dtype, copy=False), rows, gathers)
    else:
        out = _times_checked(a, b, dtype, reflected)
    result = out.T if reflected else out
    return as_dense(a, result) if type(dense) is np.matrix else result


def _times_vector(a: Any, x: Array, rows: int, gathers: bool) -> Array:
    data, indices, indptr = buffers(a)
    operands = data.astype(x.dtype, copy=False), indices, indptr, x
    out = pages.empty((rows, *x.shape[1:]), x.dtype)
    if gathers:
        require(guarded.csr_times_vector(out, *operands), MALFORMED)
        return out
    share = max(tuning.ENTRIES_PER_PARTIAL_ROW * rows, tuning.MIN_ENTRIES_PER_PARTIAL)
    count = partial_count(len(data) // share)
    partials = out.reshape(1, rows) if count == 1 else pages.empty((count, rows), x.dtype)
    require(guarded.csc_times_vector(partials, *operands), MALFORMED)
    if count > 1:
        scatter_product.add_partials(out, partials[:, :, None])
    return out


def _times_checked(a: Any, b: Array, dtype: DType, reflected: bool) -> Array:
    storage = promoted(checked(view(a), narrow=False), dtype)
    if reflected:
        storage = transpose(storage, (1, 0))
    if a.format == "coo" and b.size > len(b) and dtype.kind in "fc":
        # SciPy's COO product with a matrix skips stored zeros.
        has_zeros = count_nonzero(storage.data) < len(storage.data)
        require(not has_zeros or np.isfinite(b).all(), "NaN or infinity")
    return times_dense("matmul", storage, b)


def _with_indices(storage: Compressed, a: Any) -> Compressed:
    """Undo the narrowing of the indices. Widening the product's would hold them twice."""
    return Compressed(a.format, storage.data, a.indices.view(), storage.indptr, a.shape)


def matmul(a: Any, other: Any) -> Any:
    if isinstance(other, np.ndarray) and other.ndim == 1:  # The short way has passed it on.
        require_entries(a.data.size / tuning.PRODUCTS_PER_ENTRY, (0, 0))
    if not issparse(other):
        return _times_dense(a, other, reflected=False)
    require(a.shape[-1] == other.shape[0])
    sizes = a.nnz, other.nnz
    least = tuning.MIN_OTHER_MULTIPLICATIONS_PER_ENTRY
    if "f" in (a.dtype.kind, other.dtype.kind):
        least = tuning.MIN_MULTIPLICATIONS_PER_ENTRY
    is_heavy = sizes[0] * sizes[1] >= least * sum(sizes) * a.shape[-1]
    require_entries(sum(sizes), tuning.TO_MULTIPLY_SPARSE if is_heavy else tuning.NEVER)
    a, other, left, right = in_one_format(a, other)
    if a.format == "csr":
        product = times_sparse("matmul", left, _with_indices(right, other), scipy_order=True)
    else:
        first, second = transpose(right, (1, 0)), transpose(_with_indices(left, a), (1, 0))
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
