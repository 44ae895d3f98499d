"""Index arrays as users give them, and their range checks."""

from typing import Any

import numpy as np

from sptensor._arguments.shapes import is_integer
from sptensor._arguments.values import as_array, is_contiguous
from sptensor._core.checks import Arg
from sptensor._core.kernels.indices import UNSORTED, all_below, order_of
from sptensor._core.runtime import pages
from sptensor._core.storage import coordinate_dtype, index_dtype
from sptensor._typing import Array, DType, Shape

_KERNEL_DTYPES = (np.dtype(np.int64), np.dtype(np.int32))


def as_integers(function: str, what: object, value: Any, floats: bool = False) -> Array:
    """Return `value` as an array of any integer dtype, or of Python ints if no dtype holds them.

    With `floats`, floats that are whole numbers are accepted too.
    """
    if type(value) is np.ndarray and value.dtype.kind in "iu":
        return value
    array = as_array(function, what, value)
    if array.dtype.kind in "iu":
        return array
    if array.size == 0:
        return np.empty(array.shape, np.int32)
    if isinstance(value, (list, tuple, int)):
        exact = np.array(value, object)
        if all(map(is_integer, exact.reshape(-1))):
            return exact
    if floats and array.dtype.kind == "f":
        return _floats_to_integers(function, what, array, value)
    raise TypeError(f"{function}: {what} must hold integers, but has dtype {array.dtype}")


def _floats_to_integers(function: str, what: object, array: Array, given: Any) -> Array:
    with np.errstate(invalid="ignore"):
        whole = array.astype(np.int64)
    if (whole == array).all() and -(2**53) < whole.min() <= whole.max() < 2**53:
        return whole
    wrong = ~np.isfinite(array) | (np.floor(array) != array)
    if wrong.any():
        position = int(wrong.argmax())
        raise TypeError(
            f"{function}: {what} must hold integers, but holds {array.flat[position]} "
            f"at position {_unravel_position(position, array.shape)}"
        )
    # Large integers in a list that also holds floats were rounded on their way into `array`.
    return np.frompyfunc(int, 1, 1)(np.array(given, object))


def _unravel_position(position: int, shape: Shape) -> int | Shape:
    return tuple(map(int, np.unravel_index(position, shape))) if len(shape) > 1 else position


def as_kernel_index(index: Array) -> Array:
    """Return a contiguous int32 or int64 vector. Values beyond int64 become negative."""
    if index.dtype in _KERNEL_DTYPES and index.ndim == 1 and is_contiguous(index):
        return index
    if index.dtype == object:
        index = np.where((index >= 0) & (index < 2**63), index, -1)
    return index.astype(np.int32 if np.can_cast(index.dtype, np.int32) else np.int64, "C").ravel()


def inferred_size(index: Array) -> int:
    """Return the largest index plus one, clipped so that huge indices fail the range check."""
    return min(max(int(index.max()) + 1, 0), 2**63 - 1) if index.size else 0


def out_of_range(function: str, what: object, index: Array, size: int, bound: str) -> str:
    """Describe the first index outside [0, size). `bound` says where `size` comes from."""
    position = int(np.argmax(as_kernel_index(index).astype(np.int64).view(np.uint64) >= size))
    value = int(index.reshape(-1)[position])
    if value < 0:
        bound = f"an index cannot be negative and {bound}"
    where = _unravel_position(position, index.shape)
    return f"{function}: {what} holds {value} at position {where}, but {bound}"


def checked_copy(index: Array, size: int) -> Array | None:
    """Return a private copy of the index for kernels, or None if it is out of range.

    Kernels read an index more than once, so the caller must not be able to change it meanwhile.
    """
    return checked_index(index, size, coordinate_dtype([size]), share=False)


def checked_index(index: Array, size: int, dtype: DType, share: bool) -> Array | None:
    """Return `index` ready to be stored as `dtype`, or None if it has a value outside [0, size)."""
    vector = as_kernel_index(index)
    if vector.dtype == dtype and share:
        return vector.view() if all_below(vector, size) else None
    copy = pages.empty(len(vector), dtype)
    return copy if all_below(vector, size, copy) else None


def checked_indptr(function: str, what: Arg, given: Array, count: int, share: bool) -> Array:
    bound = f"there are {count} entries"
    indptr = checked_index(given, count + 1, index_dtype(count), share)
    if indptr is None:
        raise ValueError(out_of_range(function, what, given, count + 1, bound))
    if indptr[0] != 0:
        position, rule = 0, "it must start at 0"
    elif order_of((indptr,), len(indptr)) == UNSORTED:
        position = int(np.argmax(indptr[1:] < indptr[:-1])) + 1
        rule = f"it must not fall, and held {indptr[position - 1]} before"
    elif indptr[-1] != count:
        position, rule = len(indptr) - 1, f"{bound}, and it must end there"
    else:
        return indptr
    raise ValueError(
        f"{function}: {what} holds {indptr[position]} at position {position}, but {rule}"
    )
