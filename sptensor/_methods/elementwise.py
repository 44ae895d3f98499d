"""Operators and element-wise methods."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np

from sptensor import _gpu
from sptensor._core.checks import Arg
from sptensor._core.dtypes import kind
from sptensor._methods.arguments import optional_dtype
from sptensor._ops import elementwise
from sptensor._ops.allocate import zeros_like
from sptensor._ops.canonical import coalesce
from sptensor._ops.devices import all_on_cpu, on_any_gpu
from sptensor._ops.operands import as_operand, is_operand, with_dtype
from sptensor._ops.ufuncs import evaluate
from sptensor._ops.values import copy_of
from sptensor._wrapping import A, Holder, product, unwrap, wrap

if TYPE_CHECKING:
    from sptensor._base import sparray

_NUMBERS = (bool, int, float, complex)

Operator = Callable[["sparray", Any], Any]


def is_element_operand(value: Any) -> bool:
    if isinstance(value, Holder | np.ndarray) or type(value) in _NUMBERS:
        return True
    return (
        is_operand(value) and not isinstance(value, str | bytes) and not _answers_for_itself(value)
    )


def as_element_operand(function: str, value: Any, beside: sparray) -> Any:
    """Return storage, a dense array with an axis, or a scalar. A GPU takes only scalars."""
    if value is beside or type(value) in _NUMBERS or isinstance(value, np.generic):
        return unwrap(value)
    given = unwrap(value)
    if on_any_gpu(beside._storage, given):
        all_on_cpu(function, Arg(beside._storage, "self", 0), Arg(given, "other", 1))
    given = as_operand(function, "the other operand", given)
    return given[()] if isinstance(given, np.ndarray) and not given.ndim else given


def _answers_for_itself(value: object) -> bool:
    """Whether it wraps arrays, as xarray's and Dask's do, or has opted out of ufuncs."""
    # The columns and tables of pandas and its like answer for themselves only by going dense.
    if hasattr(type(value), "__pandas_priority__") or hasattr(type(value), "__arrow_c_stream__"):
        return False
    override = getattr(type(value), "__array_ufunc__", np.ndarray.__array_ufunc__)
    return (
        override is not np.ndarray.__array_ufunc__
        and not hasattr(value, "nnz")
        and not on_any_gpu(value)
    )


def operator(ufunc: np.ufunc, reflected: bool = False) -> Operator:
    name = ufunc.__name__

    def method(self: sparray, other: Any) -> Any:
        if not is_element_operand(other):
            return NotImplemented
        given = as_element_operand(name, other, self)
        x, y = (given, self._storage) if reflected else (self._storage, given)
        return product(elementwise.binary(name, ufunc, x, y))

    return method


def operators(ufunc: np.ufunc) -> tuple[Operator, Operator]:
    return operator(ufunc), operator(ufunc, reflected=True)


def equality(ufunc: np.ufunc) -> Operator:
    """As in SciPy, sparse arrays whose shapes cannot be compared are simply unequal."""
    compare = operator(ufunc)

    def method(self: sparray, other: Any) -> Any:
        if isinstance(other, Holder):
            pairs = zip(self.shape[::-1], other._storage.shape[::-1], strict=False)
            if any(m != n and 1 not in (m, n) for m, n in pairs):
                return ufunc is np.not_equal
        return compare(self, other)

    return method


def named_operator(ufunc: np.ufunc) -> Operator:
    def method(self: sparray, other: Any) -> Any:
        # Unlike an operator, a method has no turn to give to the other operand.
        if isinstance(other, str | bytes) or not is_operand(unwrap(other)):
            raise TypeError(
                f"{ufunc.__name__}: argument #1 'other' must be an array or a number, "
                f"not {type(other).__name__}"
            )
        given = as_element_operand(ufunc.__name__, other, self)
        return product(elementwise.binary(ufunc.__name__, ufunc, self._storage, given))

    method.__name__ = ufunc.__name__
    method.__doc__ = f"Return ``np.{ufunc.__name__}`` of this and an array or a number."
    return method


def unary(ufunc: np.ufunc) -> Callable[[sparray], sparray]:
    def method(self: sparray) -> sparray:
        return self._with(elementwise.unary(ufunc.__name__, ufunc, self._storage)[0])

    method.__name__ = ufunc.__name__
    method.__doc__ = f"Return ``np.{ufunc.__name__}`` of each element."
    return method


def in_place(ufunc: np.ufunc) -> Operator:
    """As in SciPy, a scalar changes the values where they are, and an array makes a new result."""

    def method(self: sparray, other: Any) -> Any:
        if type(other) not in _NUMBERS:
            if not is_element_operand(other) or isinstance(other, Holder) or np.ndim(other):
                return NotImplemented
            other = as_element_operand(ufunc.__name__, other, self)
        self._storage = elementwise.scale_in_place(ufunc, self._storage, other)
        return self

    return method


def __neg__(self: A) -> A:
    return self._with(elementwise.negative(self._storage))


def __pow__(self: sparray, exponent: Any) -> Any:
    # NumPy's own ** takes these ways too, which are quicker and may round differently.
    if type(exponent) is int and exponent == 2:
        return wrap(elementwise.unary("power", np.square, self._storage)[0])
    if type(exponent) is float and exponent == 0.5 and kind(self.dtype) in "fc":
        return wrap(elementwise.unary("power", np.sqrt, self._storage)[0])
    return _power(self, exponent)


_power = operator(np.power)


def power(self: sparray, n: Any, dtype: Any = None) -> Any:
    """Return each element to the power `n`, after casting it to `dtype`.

    A scalar power applies to the stored entries alone, and may not be zero.
    """
    dtype = optional_dtype("power", dtype)
    return (self if dtype is None else wrap(with_dtype(self._storage, dtype))) ** n


def __round__(self: A, ndigits: int = 0) -> A:
    storage = coalesce(self._storage)
    data = storage.data
    with _gpu.arrays.device_of(data) if storage.on_gpu else nullcontext():
        rounded = data.round(ndigits)
    return self._with(storage.with_data(copy_of(data) if rounded is data else rounded))


def _part(self: A, imaginary: bool) -> A:
    data = self._storage.data
    if kind(data.dtype) != "c":
        return self._with(self._storage.with_data(zeros_like(data) if imaginary else copy_of(data)))
    # Through a view, since NumPy's own `real` and `imag` are wrong for complex32.
    part = data.view(f"f{data.itemsize // 2}").reshape(*data.shape, 2)[..., int(imaginary)]
    return self._with(
        self._storage.with_data(
            copy_of(part) if self._storage.on_gpu else evaluate(np.positive, part)
        )
    )


def real(self: A) -> A:
    """The real parts, in a new array."""
    return _part(self, imaginary=False)


def imag(self: A) -> A:
    """The imaginary parts, in a new array."""
    return _part(self, imaginary=True)


def conjugate(self: A, copy: bool = True) -> A:
    """Return the complex conjugate. Without `copy`, a real array gives itself."""
    if kind(self.dtype) == "c":
        return self._with(elementwise.unary("conjugate", np.conjugate, self._storage)[0])
    return self._with(self._storage.with_data(copy_of(self._storage.data))) if copy else self
