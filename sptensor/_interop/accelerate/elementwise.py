"""Handlers of element-wise operations."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from sptensor._backend.cpu.arrays import as_contiguous
from sptensor._backend.cpu.ufuncs import evaluate, is_nonzero, reduce_all
from sptensor._core.interceptor import Declined, require_entries
from sptensor._core.kernels import unsorted
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.runtime.threads import available
from sptensor._core.runtime.tier import guarded
from sptensor._core.storage import Compressed
from sptensor._interop.accelerate.arrays import (
    MALFORMED,
    NO_GAIN,
    WARNS,
    as_scipy,
    assemble,
    borrow,
    buffers,
    checked,
    in_one_format,
    is_matrix,
    merged_in_place,
    require,
    require_dtype,
    trimmed,
    view,
)
from sptensor._interop.accelerate.samples import is_scattered, shows_disorder
from sptensor._structure import union
from sptensor._structure.filters import filter_entries
from sptensor._tuning import accelerate as tuning
from sptensor._typing import AnyStorage, Array

_UNORDERED = "duplicates or unsorted indices"
_SIGNS: dict[np.ufunc, int] = {np.add: 1, np.subtract: -1, np.multiply: 0}
_ORDERING = {np.maximum, np.minimum, np.less, np.less_equal, np.greater, np.greater_equal}


def _evaluate(ufunc: np.ufunc, *inputs: Any, **options: Any) -> Array:
    """Apply a ufunc, but decline where NumPy would warn or raise, so that SciPy's call does."""
    modes = {kind: "ignore" if mode == "ignore" else "raise" for kind, mode in np.geterr().items()}
    try:
        with np.errstate(**modes):  # type: ignore[arg-type]
            values = evaluate(ufunc, *inputs, **options)
    except (ArithmeticError, TypeError, ValueError):
        raise Declined(WARNS) from None
    require_dtype(values.dtype)
    return values


def _view_to_copy(a: Any) -> AnyStorage:
    """SciPy checks the indices of a new COO array, and only copies those of the other formats."""
    return borrow(a) if a.format == "coo" else view(a)


def _map_values(a: Any, ufunc: np.ufunc, *scalar: Any) -> Any:
    storage = _view_to_copy(a)
    values = _evaluate(ufunc, storage.data, *scalar)
    return as_scipy(storage.with_data(values), a)


def copy(a: Any) -> Any:
    return as_scipy(_view_to_copy(a), a)


def negative(a: Any) -> Any:
    return _map_values(a, np.negative)


def unary(ufunc: np.ufunc, a: Any) -> Any:
    return _map_values(merged_in_place(a), ufunc)


def power(a: Any, n: Any, dtype: Any) -> Any:
    require(type(n) in (int, float) and n and dtype is None and a.dtype.kind == "f")
    # NumPy's ** uses square and sqrt for these, and pow could differ from them.
    if n in (2, 0.5):
        return unary(np.square if n == 2 else np.sqrt, a)
    return _map_values(merged_in_place(a), np.power, n)


def _require_scalar(other: object) -> None:
    if isinstance(other, np.generic):
        require_dtype(other.dtype)
    elif type(other) is int:
        # NumPy gives a larger int the object dtype, which SciPy refuses.
        require(-(2**63) <= other < 2**63)
    else:
        require(type(other) in (bool, float, complex))


def scale(a: Any, other: Any) -> Any:
    require_entries(a.data.size, tuning.TO_MAP_VALUES)
    _require_scalar(other)
    return _map_values(a, np.multiply, other)


def divide(a: Any, other: Any) -> Any:
    """SciPy multiplies by the reciprocal, in double precision."""
    require(type(other) in (int, float, np.float64) and 1e-300 < abs(other) < 1e300)
    require(a.dtype in (np.float64, np.complex128), NO_GAIN)
    return scale(a, 1 / other)


def _with_scalar(ufunc: np.ufunc, a: Any, other: Any) -> Any:
    _require_scalar(other)
    require(a.dtype.kind != "c" and not np.iscomplexobj(other), "complex numbers")
    require(other == other and not _evaluate(ufunc, np.zeros(1), other)[0], WARNS)
    buffers(a)
    a = merged_in_place(a.tocsr() if a.format == "coo" else a)
    storage = view(a)
    result = storage.with_data(_evaluate(ufunc, storage.data, other))
    return as_scipy(filter_entries(result, is_nonzero(result.data)), a)


def _are_balanced(a: Any, b: Any) -> bool:
    """Whether two patterns are of similar size, but not equal."""
    smaller, larger = sorted((a.nnz, b.nnz))
    return bool(smaller < larger < tuning.MAX_MERGE_IMBALANCE * smaller)


def _suits_merge_path(a: Any, b: Any) -> bool:
    return _are_balanced(a, b) and all(
        is_scattered(buffers(x)[1], len(x.indptr)) for x in (a, b) if x.format in ("csr", "csc")
    )


def binary(ufunc: np.ufunc, a: Any, other: Any) -> Any:
    """Handle two sparse operands."""
    require(issparse(other) and a.shape == other.shape)
    require_entries(entries := a.nnz + other.nnz, tuning.TO_MERGE)
    require_entries(entries, tuning.TO_MERGE if _suits_merge_path(a, other) else tuning.NEVER)
    zero = np.zeros(1, np.result_type(require_dtype(a.dtype), require_dtype(other.dtype)))
    require(zero.dtype.kind != "b" or ufunc is not np.subtract, "dtype bool")
    require(zero.dtype.kind != "c" or ufunc not in _ORDERING, "complex numbers")
    zero = ufunc(zero, zero)
    require(not zero[0], WARNS)
    if zero.dtype.kind == "c" and ufunc is np.multiply:
        require_entries(entries, tuning.NEVER)  # Or the rounding would depend on the threads.
    for x in a, other:
        require(
            x.format != a.format or x.format == "coo" or not shows_disorder(*buffers(x)[1:]),
            _UNORDERED,
        )
    a, other, left, right = in_one_format(a, other)
    # Otherwise SciPy combines the rows in a workspace, and leaves them unsorted.
    require(left.order == right.order == CANONICAL, _UNORDERED)
    if ufunc in (np.maximum, np.minimum):  # SciPy's do not always propagate NaN.
        require(not any(np.isnan(reduce_all(np.maximum, x.data)) for x in (left, right)), "NaN")
    result = union.combine(ufunc.__name__, ufunc, left, right, zero.dtype)
    return as_scipy(result, a, other, bound=len(a.data) + len(other.data))


def arithmetic(ufunc: np.ufunc, a: Any, other: Any) -> Any:
    """Handle a sum, a difference or a product. Kernels on one thread serve the common operands."""
    if type(other) is not type(a) or a.format == "coo" or a.shape != other.shape:
        return binary(ufunc, a, other)
    left, right = buffers(a), buffers(other)
    entries = len(left[0]) + len(right[0])
    if (
        left[0].dtype.kind != "f"
        or (left[0].dtype, left[1].dtype) != (right[0].dtype, right[1].dtype)
        or (left[1].itemsize == 8 and is_matrix(a))
        or max(entries, *a.shape) > tuning.MAX_ENTRIES_IN_ONE_TASK
    ):
        return binary(ufunc, a, other)
    sign = _SIGNS[ufunc]
    is_long = entries >= 2 * tuning.LONG_ROW * len(left[2]) and _are_balanced(a, other)
    is_shared = entries >= tuning.TO_MERGE[1] and available() > 1 and _suits_merge_path(a, other)
    if sign and not is_long and not is_shared:
        parts = guarded.add(left, right, sign)
    elif shows_disorder(*left[1:]) or shows_disorder(*right[1:]):
        parts = None
    else:
        return binary(ufunc, a, other)
    if parts is None:
        parts = unsorted.combine(left, right, a.shape[a.format == "csr"], sign)
    if parts is None:
        raise Declined(MALFORMED)
    data, *indices = trimmed(*parts)
    return assemble(type(a), data, indices, a.shape)


def compare(ufunc: np.ufunc, a: Any, other: Any) -> Any:
    """Handle a comparison, a maximum or a minimum."""
    return (binary if issparse(other) else _with_scalar)(ufunc, a, other)


def multiply(a: Any, other: Any) -> Any:
    if issparse(other):
        return arithmetic(np.multiply, a, other)
    if type(other) not in (np.ndarray, np.matrix):
        return scale(a, other)
    buffers(a)
    rows, columns = a.shape
    require(rows > 1 and columns > 1 and other.shape in ((columns,), (1, columns), (rows, 1)))
    dtype = np.promote_types(a.dtype, require_dtype(other.dtype))
    scales_lines = (other.shape == (rows, 1)) != (a.format == "csc")
    is_short = a.data.size < tuning.LONG_ROW * other.size
    if scales_lines and is_short and dtype.char not in "fdlLqQ":
        require_entries(a.data.size, tuning.NEVER)
    a = a.tocsr() if a.format == "coo" else a
    storage, factors = view(a), as_contiguous(np.asarray(other).reshape(-1))
    assert isinstance(storage, Compressed)
    if scales_lines:
        values = _evaluate(np.multiply, storage.data, factors, runs=storage.indptr)
    else:
        checked(storage, narrow=False)
        values = _evaluate(np.multiply, storage.data, factors, index=storage.indices)
    result = a.tocoo()
    result.data = values
    return result
