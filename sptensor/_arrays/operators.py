"""Arithmetic, bitwise and comparison operators."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from sptensor._arrays.elementwise import Elementwise
from sptensor._arrays.gate import PYTHON_NUMBERS, as_element_operand, is_element_operand
from sptensor._arrays.holder import ArrayBase, wrap
from sptensor._core.dtypes import kind
from sptensor._ops.elementwise import ufuncs
from sptensor._structure.coalesce import coalesce
from sptensor._typing import AnyStorage


def _operator(ufunc: np.ufunc, array: Operators, other: Any, reflected: bool = False) -> Any:
    """Return ufunc(array, other), or NotImplemented to defer to the other operand."""
    return array._binary(ufunc, other, reflected) if is_element_operand(other) else NotImplemented


def _equality(ufunc: np.ufunc, array: Operators, other: Any) -> Any:
    """Compare by == or !=. As in SciPy, sparse arrays of incompatible shapes are unequal."""
    if isinstance(other, ArrayBase):
        pairs = zip(array.shape[::-1], other.shape[::-1], strict=False)
        if any(m != n and 1 not in (m, n) for m, n in pairs):
            return ufunc is np.not_equal
    return _operator(ufunc, array, other)


def _in_place(ufunc: np.ufunc, array: Operators, other: Any) -> Any:
    """Scale the values in place by a scalar. With an array, Python falls back to * or /."""
    if type(other) not in PYTHON_NUMBERS:
        if not is_element_operand(other) or isinstance(other, ArrayBase) or np.ndim(other):
            return NotImplemented
        other = as_element_operand(ufunc.__name__, other, array)
    array._scale(ufunc, other)
    return array


def _rounded(storage: AnyStorage, ndigits: int) -> AnyStorage:
    storage = coalesce(storage)
    rounded = storage.backend.round_decimals(storage.data, ndigits)
    return storage.with_data(
        storage.backend.copy_array(rounded) if rounded is storage.data else rounded
    )


class Operators(Elementwise):
    """Python's element-wise operators."""

    __slots__ = ()

    def _scale(self, ufunc: np.ufunc, scalar: Any) -> None:
        storage = self._storage
        if (data := storage.small_values) is not None and data.flags.writeable:
            ufunc(data, scalar, data)  # 2.1x for `a *= 1.0` with 500 entries.
        else:
            storage = ufuncs.scale_in_place(ufunc, storage, scalar)
        self._storage = storage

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
            ufunc: np.ufunc = np.square
        elif type(exponent) is float and exponent == 0.5 and kind(self.dtype) in "fc":
            ufunc = np.sqrt
        else:
            return _operator(np.power, self, exponent)
        return self._finish("power", wrap(ufuncs.unary("power", ufunc, self._storage)[0]), exponent)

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
        return self._map_values("negative", ufuncs.negative)

    def __pos__(self) -> Self:
        return self._unary(np.positive)

    def __abs__(self) -> Self:
        return self._unary(np.absolute)

    def __invert__(self) -> Self:
        return self._unary(np.invert)

    def __round__(self, ndigits: int = 0) -> Self:
        return self._map_values("unary", lambda x: _rounded(x, ndigits))
