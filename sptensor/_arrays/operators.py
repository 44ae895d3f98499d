"""Arithmetic, bitwise and comparison operators."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from sptensor._arrays.gate import (
    PYTHON_NUMBERS,
    as_element_operand,
    element_result,
    is_element_operand,
    wrap_result,
)
from sptensor._arrays.holder import ArrayBase, wrap
from sptensor._core.dtypes import kind
from sptensor._ops.construct.operands import needs_no_conversion
from sptensor._ops.elementwise import ufuncs
from sptensor._structure.coalesce import coalesce


def _operator(ufunc: np.ufunc, array: ArrayBase, other: Any, reflected: bool = False) -> Any:
    """Return ufunc(array, other), or NotImplemented to defer to the other operand."""
    name, storage = ufunc.__name__, array._storage
    is_number = type(other) in PYTHON_NUMBERS
    if not (is_number or (needs_no_conversion(storage, other) and other.ndim)):
        if not is_element_operand(other):
            return NotImplemented
        return element_result(ufunc, array, other, reflected)
    if reflected:
        return wrap_result(ufuncs.binary(name, ufunc, other, storage))
    return wrap_result(ufuncs.binary(name, ufunc, storage, other))


def _equality(ufunc: np.ufunc, array: ArrayBase, other: Any) -> Any:
    """Compare by == or !=. As in SciPy, sparse arrays of incompatible shapes are unequal."""
    if isinstance(other, ArrayBase):
        pairs = zip(array.shape[::-1], other.shape[::-1], strict=False)
        if any(m != n and 1 not in (m, n) for m, n in pairs):
            return ufunc is np.not_equal
    return _operator(ufunc, array, other)


def _in_place(ufunc: np.ufunc, array: ArrayBase, other: Any) -> Any:
    """Scale the values in place by a scalar. With an array, Python falls back to * or /."""
    if type(other) not in PYTHON_NUMBERS:
        if not is_element_operand(other) or isinstance(other, ArrayBase) or np.ndim(other):
            return NotImplemented
        other = as_element_operand(ufunc.__name__, other, array)
    if (data := array._storage.small_values) is not None and data.flags.writeable:
        ufunc(data, other, data)
        return array
    array._storage = ufuncs.scale_in_place(ufunc, array._storage, other)
    return array


class Operators(ArrayBase):
    """Python's element-wise operators."""

    __slots__ = ()

    def __add__(self, other: Any) -> Any:
        return _operator(np.add, self, other)

    def __radd__(self, other: Any) -> Any:
        return _operator(np.add, self, other, reflected=True)

    def __sub__(self, other: Any) -> Any:
        return _operator(np.subtract, self, other)

    def __rsub__(self, other: Any) -> Any:
        return _operator(np.subtract, self, other, reflected=True)

    def __mul__(self, other: Any) -> Any:
        return _operator(np.multiply, self, other)

    def __rmul__(self, other: Any) -> Any:
        return _operator(np.multiply, self, other, reflected=True)

    def __truediv__(self, other: Any) -> Any:
        return _operator(np.divide, self, other)

    def __rtruediv__(self, other: Any) -> Any:
        return _operator(np.divide, self, other, reflected=True)

    def __floordiv__(self, other: Any) -> Any:
        return _operator(np.floor_divide, self, other)

    def __rfloordiv__(self, other: Any) -> Any:
        return _operator(np.floor_divide, self, other, reflected=True)

    def __mod__(self, other: Any) -> Any:
        return _operator(np.remainder, self, other)

    def __rmod__(self, other: Any) -> Any:
        return _operator(np.remainder, self, other, reflected=True)

    def __lshift__(self, other: Any) -> Any:
        return _operator(np.left_shift, self, other)

    def __rlshift__(self, other: Any) -> Any:
        return _operator(np.left_shift, self, other, reflected=True)

    def __rshift__(self, other: Any) -> Any:
        return _operator(np.right_shift, self, other)

    def __rrshift__(self, other: Any) -> Any:
        return _operator(np.right_shift, self, other, reflected=True)

    def __xor__(self, other: Any) -> Any:
        return _operator(np.bitwise_xor, self, other)

    def __rxor__(self, other: Any) -> Any:
        return _operator(np.bitwise_xor, self, other, reflected=True)

    def __and__(self, other: Any) -> Any:
        return _operator(np.bitwise_and, self, other)

    def __rand__(self, other: Any) -> Any:
        return _operator(np.bitwise_and, self, other, reflected=True)

    def __or__(self, other: Any) -> Any:
        return _operator(np.bitwise_or, self, other)

    def __ror__(self, other: Any) -> Any:
        return _operator(np.bitwise_or, self, other, reflected=True)

    def __pow__(self, exponent: Any) -> Any:
        # NumPy's ** has the same fast paths, which may round differently from np.power.
        if type(exponent) is int and exponent == 2:
            return wrap(ufuncs.unary("power", np.square, self._storage)[0])
        if type(exponent) is float and exponent == 0.5 and kind(self.dtype) in "fc":
            return wrap(ufuncs.unary("power", np.sqrt, self._storage)[0])
        return _operator(np.power, self, exponent)

    def __rpow__(self, other: Any) -> Any:
        return _operator(np.power, self, other, reflected=True)

    def __iadd__(self, other: Any) -> Any:
        return _operator(np.add, self, other)  # As in SciPy, += and -= make a new array.

    def __isub__(self, other: Any) -> Any:
        return _operator(np.subtract, self, other)

    def __imul__(self, other: Any) -> Any:
        return _in_place(np.multiply, self, other)

    def __itruediv__(self, other: Any) -> Any:
        return _in_place(np.divide, self, other)

    def __eq__(self, other: Any) -> Any:
        return _equality(np.equal, self, other)

    def __ne__(self, other: Any) -> Any:
        return _equality(np.not_equal, self, other)

    def __lt__(self, other: Any) -> Any:
        return _operator(np.less, self, other)

    def __le__(self, other: Any) -> Any:
        return _operator(np.less_equal, self, other)

    def __gt__(self, other: Any) -> Any:
        return _operator(np.greater, self, other)

    def __ge__(self, other: Any) -> Any:
        return _operator(np.greater_equal, self, other)

    def __neg__(self) -> Self:
        return self._with_storage(ufuncs.negative(self._storage))

    def __pos__(self) -> Self:
        return self._with_storage(ufuncs.unary("positive", np.positive, self._storage)[0])

    def __abs__(self) -> Self:
        return self._with_storage(ufuncs.unary("absolute", np.absolute, self._storage)[0])

    def __invert__(self) -> Self:
        return self._with_storage(ufuncs.unary("invert", np.invert, self._storage)[0])

    def __round__(self, ndigits: int = 0) -> Self:
        storage = coalesce(self._storage)
        backend, data = storage.backend, storage.data
        rounded = backend.round_decimals(data, ndigits)
        return self._with_storage(
            storage.with_data(backend.copy_array(data) if rounded is data else rounded)
        )
