"""Values and dtypes as users give them."""

from typing import Any

import numpy as np

from sptensor._arguments.adapters import adapter_for
from sptensor._core.checks import Arg
from sptensor._core.dtypes import dtype_by_name, supported_dtype
from sptensor._core.scalars import store_all
from sptensor._core.storage import require_cpu
from sptensor._typing import Array, DType

_PYTHON_VALUES = (list, tuple, range, int, float, complex)


def is_python_value(value: object) -> bool:
    return isinstance(value, _PYTHON_VALUES) and not isinstance(value, np.generic)


def as_dtype(function: str, what: object, dtype: Any) -> DType:
    if isinstance(dtype, str) and (known := dtype_by_name(dtype)) is not None:
        return known
    try:
        dtype = np.dtype(dtype)
    except TypeError:
        raise TypeError(f"{function}: {what} is {dtype!r}, which is not a dtype") from None
    return supported_dtype(function, what, dtype)


def optional_dtype(function: str, dtype: Any) -> DType | None:
    return None if dtype is None else as_dtype(function, "'dtype'", dtype)


def as_array(function: str, what: object, value: Any) -> Array:
    if isinstance(value, np.ndarray) and hasattr(value, "mask"):
        raise TypeError(f"{function}: {what} is a masked array, whose mask would be ignored")
    if (adapter := adapter_for(value)) is not None:
        return adapter.to_array(function, what, require_cpu(function, value))
    try:
        return np.asarray(require_cpu(function, value))
    except ValueError:
        raise ValueError(f"{function}: {what} has rows of different lengths") from None


def as_values(function: str, what: object, value: Any, dtype: DType | None = None) -> Array:
    """Return an array with a supported dtype in native byte order, in any layout."""
    if type(value) is np.ndarray and dtype is None:
        array = value
    elif dtype is not None and is_python_value(value):
        return store_all(function, what, require_cpu(function, value), dtype)
    else:
        array = as_array(function, what, value)
    if dtype is None:
        dtype = supported_dtype(function, what, array.dtype)
    elif array.dtype.kind == "O":
        return store_all(function, what, array, dtype)
    elif array.dtype.kind not in "fc":
        supported_dtype(function, what, array.dtype)
    if array.dtype is dtype:
        return array
    if array.flags.c_contiguous or (distinct := unbroadcast(array)) is array:
        return array.astype(dtype, copy=False)
    return np.broadcast_to(distinct.astype(dtype, copy=False), array.shape)


def changed_by_cast(values: Array, cast: Array) -> Array:
    """Return where `cast`, which is `values` in another dtype, is another number or a NaN."""
    with np.errstate(all="ignore"):
        # The first test misses a rounded integer, and the second a wrapped one.
        changed: Array = (cast != values) | (cast.real.astype(values.real.dtype) != values.real)
        # Both miss 2**63 on ARM, where it becomes the largest int64, which rounds back to it.
        for whole, other in (values, cast), (cast, values):
            if whole.dtype.kind in "iu" and other.dtype.kind in "fcV":
                changed |= other.real >= np.float64(np.iinfo(whole.dtype).max + 1)
    return changed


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


def is_contiguous(array: Array) -> bool:
    flags = array.flags
    return flags.c_contiguous and flags.aligned
