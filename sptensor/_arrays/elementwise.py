"""Element-wise methods."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from sptensor._arguments.values import optional_dtype
from sptensor._arrays.docstrings import T, from_template
from sptensor._arrays.gate import as_element_operand, can_be_operand, wrap_result
from sptensor._arrays.holder import ArrayBase, wrap
from sptensor._core.dtypes import kind
from sptensor._ops.elementwise import ufuncs
from sptensor._structure.promote import cast_storage

_EXTREME_DOC = """
Unstored elements count as zero, and NaN in either operand gives NaN.

Parameters
----------
other : scalar, array_like or sparse array
    The values to compare with. Shapes broadcast and dtypes promote as in NumPy.

Returns
-------
sparse array or ndarray
    Dense if `other` is a dense array. A sparse array, or a scalar that keeps zeros, gives
    CSC if this array is CSC, and otherwise CSR. COO is used beyond two axes, with a dense
    tail, or where `indptr` would be far larger than the entries.

Warns
-----
SparseEfficiencyWarning
    If `other` is a $sign scalar or NaN. The result then has an entry for every element
    that was zero, and keeps this array's format.
"""

_CONJUGATE_DOC = """
Parameters
----------
copy : bool, default True
    If False and the dtype is not complex, return this array itself. In every other case the
    result has values of its own.

Returns
-------
sparse array
    An array of the same format and dtype.
"""

_UNARY_DOC = """
Return $what.

Duplicates are added up first.$note

Returns
-------
sparse array
    A new array of the same format, with the dtype that `numpy.$name` gives.

Examples
--------
>>> csr_array($given).$name().toarray()
array($result)
"""
_ZEROS_STAY = "Values that round to zero stay as explicit zeros."


def _unary_doc(what: str, given: str, result: str, note: str = "") -> Callable[[T], T]:
    return from_template(
        _UNARY_DOC, what=what, given=given, result=result, note=note and f" {note}"
    )


def _checked(function: str, other: Any) -> Any:
    # Unlike an operator, a method cannot return NotImplemented to defer to the other operand.
    if isinstance(other, (str, bytes)) or not can_be_operand(other):
        raise TypeError(
            f"{function}: argument #1 'other' must be an array or a number, "
            f"not {type(other).__name__}"
        )
    return other


class Elementwise(ArrayBase):
    """The element-wise methods that have names; the operators are in `Operators`."""

    __slots__ = ()

    def _unary(self, ufunc: np.ufunc) -> Self:
        return self._map_values("unary", lambda x: ufuncs.unary(ufunc.__name__, ufunc, x)[0])

    def _binary(self, ufunc: np.ufunc, other: Any, reflected: bool = False) -> Any:
        """Return ufunc(self, other), or if `reflected` ufunc(other, self), as users get it."""
        name, storage = ufunc.__name__, self._storage
        operand = as_element_operand(name, other, self, ufunc is np.multiply)
        x, y = (operand, storage) if reflected else (storage, operand)
        return self._finish(name, wrap_result(ufuncs.binary(name, ufunc, x, y)), other)

    def multiply(self, other: Any) -> Any:
        """Return the element-wise product with an array or a number, as ``*`` does.

        Parameters
        ----------
        other : scalar, array_like or sparse array
            The other factor. Shapes broadcast and dtypes promote as in NumPy.

        Returns
        -------
        sparse array
            A scalar keeps the format, and a dense array of several elements gives COO. A sparse
            array gives CSC if this array is CSC, and otherwise CSR. COO is used beyond two axes,
            with a dense tail, or where `indptr` would be far larger than the entries.

        Raises
        ------
        ValueError
            If the shapes do not broadcast.

        See Also
        --------
        dot : The matrix product.

        Notes
        -----
        With a scalar or a dense array, unstored elements stay zero even where `other` is NaN or
        infinite. Between two sparse arrays, NaN or infinity times an unstored zero is NaN.

        Examples
        --------
        >>> a = csr_array([[1, 0, 2], [0, 0, 4]])
        >>> a.multiply([[10], [100]]).toarray()
        array([[ 10,   0,  20],
               [  0,   0, 400]])
        """
        return self._binary(np.multiply, _checked("multiply", other))

    @from_template(_EXTREME_DOC, sign="positive")
    def maximum(self, other: Any) -> Any:
        """Return the element-wise maximum of this array and an array or a number.

        $template

        See Also
        --------
        minimum : The element-wise minimum.
        max : The maximum over axes.

        Examples
        --------
        >>> a = csr_array([1, 0, -2])
        >>> a.maximum(0).toarray()
        array([1, 0, 0])
        >>> a.maximum(csr_array([3, 0, 0])).toarray()
        array([3, 0, 0])
        """
        return self._binary(np.maximum, _checked("maximum", other))

    @from_template(_EXTREME_DOC, sign="negative")
    def minimum(self, other: Any) -> Any:
        """Return the element-wise minimum of this array and an array or a number.

        $template

        See Also
        --------
        maximum : The element-wise maximum.
        min : The minimum over axes.

        Examples
        --------
        >>> a = csr_array([1, 0, -2])
        >>> a.minimum(0).toarray()
        array([ 0,  0, -2])
        >>> a.minimum(csr_array([3, 0, 0])).toarray()
        array([ 1,  0, -2])
        """
        return self._binary(np.minimum, _checked("minimum", other))

    def power(self, n: Any, dtype: Any = None) -> Any:
        """Return each element raised to a power, as ``**`` does.

        Parameters
        ----------
        n : scalar or array_like
            The exponent. A scalar applies to the stored entries alone, so unstored elements stay
            zero even if it is negative.
        dtype : dtype, optional
            A dtype to cast the array to first.

        Returns
        -------
        sparse array or ndarray
            An array of the same format for a scalar exponent, with duplicates added up first. An
            array of exponents gives a dense result.

        Raises
        ------
        NotImplementedError
            If `n` is zero or a sparse array, because ``0 ** 0`` would fill the result with ones.
        ValueError
            If integers are raised to a negative integer power. Pass a floating-point `dtype`.

        Examples
        --------
        >>> a = csr_array([1, 0, 4])
        >>> a.power(2).toarray()
        array([ 1,  0, 16])
        >>> a.power(-1, dtype=float).toarray()
        array([1.  , 0.  , 0.25])
        """
        dtype = optional_dtype("power", dtype)
        base: Any = self if dtype is None else wrap(cast_storage(self._storage, dtype))
        return self._finish("power", base**n, n)

    @property
    def real(self) -> Self:
        """The real part of each element, in a new array of the same format.

        Unlike NumPy's, it is never a view: writing to it does not change this array.

        Examples
        --------
        >>> csr_array([1 + 2j, 0, 3j]).real.toarray()
        array([1., 0., 0.])
        """
        return self._map_values("unary", lambda x: ufuncs.complex_part(x, imaginary=False))

    @property
    def imag(self) -> Self:
        """The imaginary part of each element, in a new array of the same format.

        It is never a view. Every entry is kept, so a real array gives explicit zeros.

        Examples
        --------
        >>> csr_array([1 + 2j, 0, 3j]).imag.toarray()
        array([2., 0., 3.])
        """
        return self._map_values("unary", lambda x: ufuncs.complex_part(x, imaginary=True))

    def _conjugate(self, copy: bool) -> Self:
        if kind(self.dtype) == "c":
            return self._unary(np.conjugate)
        return self.real if copy else self

    @from_template(_CONJUGATE_DOC)
    def conjugate(self, copy: bool = True) -> Self:
        """Return the complex conjugate of each element.

        `conj` is a shorter name for this method.

        $template

        Examples
        --------
        >>> csr_array([1 + 2j, 0, 3 - 1j]).conjugate().toarray()
        array([1.-2.j, 0.+0.j, 3.+1.j])
        """
        return self._conjugate(copy)

    @from_template(_CONJUGATE_DOC)
    def conj(self, copy: bool = True) -> Self:
        """Return the complex conjugate of each element; another name for `conjugate`.

        $template

        Examples
        --------
        >>> csr_array([1 + 2j, 0, 3 - 1j]).conj().toarray()
        array([1.-2.j, 0.+0.j, 3.+1.j])
        """
        return self._conjugate(copy)

    @_unary_doc(
        "the inverse sine of each element, in radians",
        "[0.0, 1.0]",
        "[0.        , 1.57079633]",
        "Real values outside [-1, 1] give NaN.",
    )
    def arcsin(self) -> Self:
        return self._unary(np.arcsin)

    @_unary_doc(
        "the inverse hyperbolic sine of each element", "[0.0, 1.0]", "[0.        , 0.88137359]"
    )
    def arcsinh(self) -> Self:
        return self._unary(np.arcsinh)

    @_unary_doc(
        "the inverse tangent of each element, in radians", "[0.0, 1.0]", "[0.        , 0.78539816]"
    )
    def arctan(self) -> Self:
        return self._unary(np.arctan)

    @_unary_doc(
        "the inverse hyperbolic tangent of each element",
        "[0.0, 0.5]",
        "[0.        , 0.54930614]",
        "Real values outside [-1, 1] give NaN.",
    )
    def arctanh(self) -> Self:
        return self._unary(np.arctanh)

    @_unary_doc(
        "each element rounded up to a whole number",
        "[1.2, 0, -1.7]",
        "[ 2.,  0., -1.]",
        _ZEROS_STAY,
    )
    def ceil(self) -> Self:
        return self._unary(np.ceil)

    @_unary_doc(
        "each element converted from degrees to radians", "[0, 180]", "[0.        , 3.14159265]"
    )
    def deg2rad(self) -> Self:
        return self._unary(np.deg2rad)

    @_unary_doc(
        "``exp(x) - 1`` of each element",
        "[0.0, 1.0]",
        "[0.        , 1.71828183]",
        "Unlike ``exp`` it keeps zeros, and it is accurate near zero.",
    )
    def expm1(self) -> Self:
        return self._unary(np.expm1)

    @_unary_doc(
        "each element rounded down to a whole number",
        "[1.7, 0, -1.2]",
        "[ 1.,  0., -2.]",
        _ZEROS_STAY,
    )
    def floor(self) -> Self:
        return self._unary(np.floor)

    @_unary_doc(
        "``log(1 + x)`` of each element",
        "[0, np.e - 1]",
        "[0., 1.]",
        "Unlike ``log`` it keeps zeros, and it is accurate near zero.",
    )
    def log1p(self) -> Self:
        return self._unary(np.log1p)

    @_unary_doc("each element converted from radians to degrees", "[0, np.pi]", "[  0., 180.]")
    def rad2deg(self) -> Self:
        return self._unary(np.rad2deg)

    @_unary_doc(
        "each element rounded to the nearest whole number, with ties to even",
        "[1.5, 0, 2.5]",
        "[2., 0., 2.]",
        _ZEROS_STAY,
    )
    def rint(self) -> Self:
        return self._unary(np.rint)

    @_unary_doc(
        "the sign of each element: -1, 0 or 1",
        "[5, 0, -3]",
        "[ 1,  0, -1]",
        "A nonzero complex value gives ``x / abs(x)``.",
    )
    def sign(self) -> Self:
        return self._unary(np.sign)

    @_unary_doc("the sine of each element, taken in radians", "[0, np.pi / 2]", "[0., 1.]")
    def sin(self) -> Self:
        return self._unary(np.sin)

    @_unary_doc("the hyperbolic sine of each element", "[0.0, 1.0]", "[0.        , 1.17520119]")
    def sinh(self) -> Self:
        return self._unary(np.sinh)

    @_unary_doc(
        "the square root of each element",
        "[4, 0, 9]",
        "[2., 0., 3.]",
        "Negative real values give NaN.",
    )
    def sqrt(self) -> Self:
        return self._unary(np.sqrt)

    @_unary_doc("the tangent of each element, taken in radians", "[0, np.pi / 4]", "[0., 1.]")
    def tan(self) -> Self:
        return self._unary(np.tan)

    @_unary_doc("the hyperbolic tangent of each element", "[0.0, 1.0]", "[0.        , 0.76159416]")
    def tanh(self) -> Self:
        return self._unary(np.tanh)

    @_unary_doc(
        "each element rounded toward zero to a whole number",
        "[1.7, 0, -1.7]",
        "[ 1.,  0., -1.]",
        _ZEROS_STAY,
    )
    def trunc(self) -> Self:
        return self._unary(np.trunc)
