"""Questions about dtypes and about the namespace. NumPy's rules answer them."""

from typing import Any

import ml_dtypes
import numpy as np

from sptensor._arguments.values import as_dtype
from sptensor._core.dtypes import kind as kind_of
from sptensor._typing import DType
from sptensor.array_api._array import check_device
from sptensor.array_api._declare import standard

_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}
_SIZES = {"b": (1,), "i": (1, 2, 4, 8), "u": (1, 2, 4, 8), "f": (4, 8), "c": (8, 16)}
_STANDARD = [np.dtype(f"{code}{size}") for code, sizes in _SIZES.items() for size in sizes]


def _dtype_of(x: Any) -> Any:
    return x.dtype if hasattr(x, "shape") and not isinstance(x, type | np.dtype) else x


@standard(returns="bool")
def can_cast(from_: Any, to: Any, /) -> bool:
    """Return whether one dtype holds every value of another.

    >>> xp.can_cast(xp.int8, xp.int64)
    True
    """
    return np.can_cast(_dtype_of(from_), to)


@standard(returns="dtype")
def result_type(*arrays_and_dtypes: Any) -> DType:
    """Return the dtype to which these are promoted.

    >>> xp.result_type(x, xp.float32)
    dtype('float64')
    """
    return np.result_type(*map(_dtype_of, arrays_and_dtypes))


class _FloatLimits:
    """NumPy's finfo, with Python's floats, as the standard asks."""

    def __init__(self, limits: Any) -> None:
        self._limits = limits

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.__dict__.get("_limits"), name)
        return value.item() if isinstance(value, np.generic) else value


@standard(returns="object")
def finfo(type: Any, /) -> Any:
    """Return the limits of a floating-point dtype.

    >>> xp.finfo(xp.float32).bits
    32
    """
    return _FloatLimits(ml_dtypes.finfo(_dtype_of(type)))  # type: ignore[no-untyped-call]


@standard(returns="object")
def iinfo(type: Any, /) -> Any:
    """Return the limits of an integer dtype.

    >>> xp.iinfo(xp.int8).max
    127
    """
    return np.iinfo(_dtype_of(type))


@standard(returns="bool")
def isdtype(dtype: Any, kind: Any) -> bool:
    """Return whether a dtype is of a kind.

    >>> xp.isdtype(x.dtype, "integral")
    True
    """
    if isinstance(kind, tuple):
        return any(isdtype(dtype, one) for one in kind)
    if not isinstance(kind, str):
        return bool(np.dtype(dtype) == kind)
    if kind not in _KINDS:
        raise ValueError(f"isdtype: 'kind' is {kind!r}, but must be one of {list(_KINDS)}")
    return kind_of(as_dtype("isdtype", "'dtype'", dtype)) in _KINDS[kind]


class _Info:
    """What `__array_namespace_info__` returns."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> str:
        return "cpu"

    def devices(self) -> tuple[str]:
        return ("cpu",)

    def default_dtypes(self, *, device: object = None) -> dict[str, DType]:
        check_device("default_dtypes", device)
        codes = {"real floating": "f8", "complex floating": "c16", "integral": "i8"}
        return {name: np.dtype(code) for name, code in (codes | {"indexing": "i8"}).items()}

    def dtypes(self, *, device: object = None, kind: Any = None) -> dict[str, DType]:
        check_device("dtypes", device)
        return {dtype.name: dtype for dtype in _STANDARD if kind is None or isdtype(dtype, kind)}


@standard(returns="object")
def __array_namespace_info__() -> _Info:
    """Return an object that lists the namespace's capabilities, devices and dtypes.

    >>> xp.__array_namespace_info__().default_device()
    'cpu'
    """
    return _Info()
