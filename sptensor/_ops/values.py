"""Values and dtypes as users give them."""

import math
from typing import Any

import numpy as np

from sptensor import _gpu
from sptensor._core import gather, pages
from sptensor._core.checks import Arg
from sptensor._core.dtypes import named, supported
from sptensor._core.scalars import store_all
from sptensor._ops import tensors
from sptensor._ops.devices import gpu_of, no_kernel
from sptensor._typing import Array, DType

_PYTHON_VALUES = (list, tuple, range, int, float, complex)
_WORTH_THREADS = 1 << 19


def is_python_value(value: object) -> bool:
    return isinstance(value, _PYTHON_VALUES) and not isinstance(value, np.generic)


def as_dtype(function: str, what: object, dtype: Any) -> DType:
    if isinstance(dtype, str) and (known := named(dtype)) is not None:
        return known
    try:
        dtype = np.dtype(dtype)
    except TypeError:
        raise TypeError(f"{function}: {what} is {dtype!r}, which is not a dtype") from None
    return supported(function, what, dtype)


def as_array(function: str, what: object, value: Any) -> Array:
    if isinstance(value, np.ndarray) and hasattr(value, "mask"):
        raise TypeError(f"{function}: {what} is a masked array, whose mask would be ignored")
    if tensors.is_tensor(value):
        tensors.check_detached(function, what, value)
    if gpu_of(value) is not None:
        raise no_kernel(function)
    try:
        return np.asarray(value)
    except ValueError:
        raise ValueError(f"{function}: {what} has rows of different lengths") from None
    except (RuntimeError, TypeError):
        if not tensors.is_tensor(value):
            raise
    return tensors.to_array(function, what, value)


def as_values(function: str, what: object, value: Any, dtype: DType | None = None) -> Array:
    """Return an array with a supported dtype in native byte order, in any layout."""
    if type(value) is np.ndarray and dtype is None:
        array = value
    elif dtype is not None and is_python_value(value):
        return store_all(function, what, value, dtype)
    else:
        array = as_array(function, what, value)
    if dtype is None:
        dtype = supported(function, what, array.dtype)
    elif array.dtype.kind == "O":
        return store_all(function, what, array, dtype)
    elif array.dtype.kind not in "fc":
        supported(function, what, array.dtype)
    if array.dtype is dtype:
        return array
    if array.flags.c_contiguous or (distinct := unbroadcast(array)) is array:
        return array.astype(dtype, copy=False)
    return np.broadcast_to(distinct.astype(dtype, copy=False), array.shape)


def unbroadcast(array: Array) -> Array:
    """View an array with size 1 along the axes that only repeat their elements."""
    if 0 not in array.strides:
        return array
    return array[tuple([slice(None if stride else 1) for stride in array.strides])]


def check_writable(function: str, out: Arg) -> None:
    if not isinstance(out.value, np.ndarray):
        raise TypeError(f"{function}: {out} must be a NumPy array, not {type(out.value).__name__}")
    if not out.value.flags.writeable:
        raise ValueError(f"{function}: {out} is read-only")


def is_plain(array: Array) -> bool:
    flags = array.flags
    return flags.c_contiguous and flags.aligned


def plain(array: Array) -> Array:
    """Return `array` if it is C-contiguous and aligned, and otherwise a copy that is."""
    if not isinstance(array, np.ndarray):
        return _gpu.arrays.plain(array)
    if is_plain(array):
        return array
    if array.ndim != 2 or not array.size or array.strides[0] != array.itemsize:
        return np.array(array, order="C")
    out = pages.empty(array.shape, array.dtype)
    gather.transpose(out, array.T)
    return out


def copy_of(array: Array) -> Array:
    """Return a C-contiguous copy, on the array's device."""
    if not isinstance(array, np.ndarray):
        return _gpu.arrays.copy(array)
    if array.nbytes < _WORTH_THREADS or not is_plain(array):
        return array.copy()
    out = pages.empty(array.shape, array.dtype)
    gather.copy(out, array)
    return out


def with_type(array: Array, dtype: DType) -> Array:
    """Return the array cast to `dtype` on its device: itself, if it has that dtype."""
    if isinstance(array, np.ndarray):
        return array.astype(dtype, copy=False)
    return _gpu.arrays.cast(array, dtype)


def as_rows(array: Array) -> Array:
    """View a C-contiguous array as one row for each entry."""
    if array.ndim <= 2:
        return array
    return array.reshape(len(array), math.prod(array.shape[1:]))


def take(array: Array, order: Array) -> Array:
    """array[order], on every core, for a plain array and trusted positions."""
    if not isinstance(array, np.ndarray):
        return _gpu.arrays.take(array, order)
    out = pages.empty((len(order), *array.shape[1:]), array.dtype)
    if out.size:
        gather.gather(as_rows(out), as_rows(array), order)
    return out
