"""Element-wise methods."""

from typing import Any, Self

import numpy as np

from sptensor._arguments.values import optional_dtype
from sptensor._arrays.gate import as_element_operand, wrap_result
from sptensor._arrays.holder import Holder, unwrap, wrap
from sptensor._core.dtypes import kind
from sptensor._ops.construct.operands import is_operand
from sptensor._ops.elementwise import ufuncs
from sptensor._structure.promote import cast_storage
from sptensor._typing import AnyStorage


def _binary(ufunc: np.ufunc, array: Holder, other: Any) -> Any:
    # Unlike an operator, a method has no turn to give to the other operand.
    if isinstance(other, str | bytes) or not is_operand(unwrap(other)):
        raise TypeError(
            f"{ufunc.__name__}: argument #1 'other' must be an array or a number, "
            f"not {type(other).__name__}"
        )
    given = as_element_operand(ufunc.__name__, other, array)
    return wrap_result(ufuncs.binary(ufunc.__name__, ufunc, array._storage, given))


def _unary(ufunc: np.ufunc, array: Holder) -> AnyStorage:
    return ufuncs.unary(ufunc.__name__, ufunc, array._storage)[0]


class Elementwise(Holder):
    __slots__ = ()

    def multiply(self, other: Any) -> Any:
        """Return ``np.multiply`` of this and an array or a number."""
        return _binary(np.multiply, self, other)

    def maximum(self, other: Any) -> Any:
        """Return ``np.maximum`` of this and an array or a number."""
        return _binary(np.maximum, self, other)

    def minimum(self, other: Any) -> Any:
        """Return ``np.minimum`` of this and an array or a number."""
        return _binary(np.minimum, self, other)

    def power(self, n: Any, dtype: Any = None) -> Any:
        """Return each element to the power `n`, after casting it to `dtype`.

        A scalar power applies to the stored entries alone, and may not be zero.
        """
        dtype = optional_dtype("power", dtype)
        base: Any = self if dtype is None else wrap(cast_storage(self._storage, dtype))
        return base**n

    @property
    def real(self) -> Self:
        """The real parts, in a new array."""
        return self._with(ufuncs.complex_part(self._storage, imaginary=False))

    @property
    def imag(self) -> Self:
        """The imaginary parts, in a new array."""
        return self._with(ufuncs.complex_part(self._storage, imaginary=True))

    def conjugate(self, copy: bool = True) -> Self:
        """Return the complex conjugate. Without `copy`, a real array gives itself."""
        if kind(self.dtype) == "c":
            return self._with(_unary(np.conjugate, self))
        return self.real if copy else self

    def conj(self, copy: bool = True) -> Self:
        """Return `conjugate`."""
        return self.conjugate(copy)

    def arcsin(self) -> Self:
        """Return ``np.arcsin`` of each element."""
        return self._with(_unary(np.arcsin, self))

    def arcsinh(self) -> Self:
        """Return ``np.arcsinh`` of each element."""
        return self._with(_unary(np.arcsinh, self))

    def arctan(self) -> Self:
        """Return ``np.arctan`` of each element."""
        return self._with(_unary(np.arctan, self))

    def arctanh(self) -> Self:
        """Return ``np.arctanh`` of each element."""
        return self._with(_unary(np.arctanh, self))

    def ceil(self) -> Self:
        """Return ``np.ceil`` of each element."""
        return self._with(_unary(np.ceil, self))

    def deg2rad(self) -> Self:
        """Return ``np.deg2rad`` of each element."""
        return self._with(_unary(np.deg2rad, self))

    def expm1(self) -> Self:
        """Return ``np.expm1`` of each element."""
        return self._with(_unary(np.expm1, self))

    def floor(self) -> Self:
        """Return ``np.floor`` of each element."""
        return self._with(_unary(np.floor, self))

    def log1p(self) -> Self:
        """Return ``np.log1p`` of each element."""
        return self._with(_unary(np.log1p, self))

    def rad2deg(self) -> Self:
        """Return ``np.rad2deg`` of each element."""
        return self._with(_unary(np.rad2deg, self))

    def rint(self) -> Self:
        """Return ``np.rint`` of each element."""
        return self._with(_unary(np.rint, self))

    def sign(self) -> Self:
        """Return ``np.sign`` of each element."""
        return self._with(_unary(np.sign, self))

    def sin(self) -> Self:
        """Return ``np.sin`` of each element."""
        return self._with(_unary(np.sin, self))

    def sinh(self) -> Self:
        """Return ``np.sinh`` of each element."""
        return self._with(_unary(np.sinh, self))

    def sqrt(self) -> Self:
        """Return ``np.sqrt`` of each element."""
        return self._with(_unary(np.sqrt, self))

    def tan(self) -> Self:
        """Return ``np.tan`` of each element."""
        return self._with(_unary(np.tan, self))

    def tanh(self) -> Self:
        """Return ``np.tanh`` of each element."""
        return self._with(_unary(np.tanh, self))

    def trunc(self) -> Self:
        """Return ``np.trunc`` of each element."""
        return self._with(_unary(np.trunc, self))
