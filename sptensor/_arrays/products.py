"""The `@` operator and the product methods."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sptensor._arrays.gate import (
    call_on_device,
    can_be_operand,
    cpu_operands,
    general_product,
    matrix_product,
    wrap_result,
)
from sptensor._arrays.holder import ArrayBase, unwrap, wrap
from sptensor._core.checks import Arg
from sptensor._ops.construct import foreign
from sptensor._ops.products import matmul
from sptensor._typing import Operand


def _operands(array: ArrayBase, other: Any, name: str) -> tuple[Arg, Arg]:
    return Arg(array._storage, "self", 0), Arg(unwrap(other), name, 1)


def _product(
    function: str, operation: Callable[..., Operand], array: ArrayBase, other: Any, name: str
) -> Any:
    """Return array @ other for a method whose argument has this `name`."""
    if (result := array._try_times_dense(function, other)) is not None:
        return result
    result = call_on_device(function, operation, *_operands(array, other, name))
    return array._finish("matmul", result, other)


class Products(ArrayBase):
    """Matrix and tensor products, and SciPy's LinearOperator interface."""

    __slots__ = ()

    def __matmul__(self, other: Any) -> Any:
        if (result := self._try_times_dense("matmul", other)) is not None:
            return result
        # Defer to a Dask array, which stays lazy. Converting it to an operand would compute it.
        # An array with a fill value has its own rules.
        if foreign.is_lazy(other) or foreign.is_array_api(other) or not can_be_operand(other):
            return NotImplemented
        return self._finish("matmul", general_product("matmul", self, other), other)

    def __rmatmul__(self, other: Any) -> Any:
        if not can_be_operand(other):
            return NotImplemented
        return self._finish("matmul", matrix_product("matmul", other, self), other)

    def dot(self, other: Any) -> Any:
        """Return the dot product with another array, as `numpy.dot` defines it.

        The sum runs over the last axis of this array and the second-to-last axis of `other`, or its
        only one. For vectors and matrices, that is ``self @ other``.

        Parameters
        ----------
        other : array_like, sparse array or scalar
            The right operand. A scalar multiplies every element.

        Returns
        -------
        ndarray, sparse array or scalar
            Dense if `other` is a dense array, and sparse if it is sparse or a scalar. Two vectors
            give a NumPy scalar. The dtypes promote as in NumPy.

        Raises
        ------
        ValueError
            If the two axes differ in size.

        See Also
        --------
        matmul : The product that ``@`` computes, with its result formats.
        tensordot : Sum over any axes.

        Notes
        -----
        Unstored elements take no part, so a NaN in a dense operand does not fill the result.

        Examples
        --------
        >>> a = csr_array([[1, 0, 2], [0, 0, 4]])
        >>> a.dot([1, 1, 1])
        array([3, 4])
        >>> a.dot(a.T).toarray()
        array([[ 5,  8],
               [ 8, 16]])
        """
        if np.isscalar(other):
            return self._finish("matmul", wrap(matmul.scaled("dot", self._storage, other)), other)
        return _product("dot", matmul.dot, self, other, "other")

    def tensordot(self, other: Any, axes: Any = 2) -> Any:
        """Return the tensor contraction with another array over the given axes.

        Parameters
        ----------
        other : array_like or sparse array
            The right operand.
        axes : int or pair of sequences of int, default 2
            An integer ``n`` pairs the last ``n`` axes of this array with the first ``n`` of
            `other`. Two sequences list the axes to pair, this array's first.

        Returns
        -------
        ndarray, coo_array or scalar
            An array with the remaining axes of this array, followed by those of `other`. It is COO
            if `other` is sparse, and otherwise dense. With no axis left it is a NumPy scalar.

        Raises
        ------
        ValueError
            If paired axes differ in size.

        See Also
        --------
        einsum : Contract any number of operands.

        Examples
        --------
        >>> a = csr_array([[1, 0, 2], [0, 0, 4]])
        >>> a.tensordot(a)
        np.int64(21)
        >>> a.tensordot([1, 10], axes=([0], [0]))
        array([ 1,  0, 42])
        """
        a, b = cpu_operands("tensordot", Arg(self, "self", 0), Arg(other, "other", 1))
        return wrap_result(matmul.tensordot("tensordot", a, b, axes))

    def matvec(self, x: Any) -> Any:
        """Return the matrix-vector product ``self @ x``.

        Part of SciPy's LinearOperator interface, which lets the iterative solvers in
        `scipy.sparse.linalg` take this array directly.

        Parameters
        ----------
        x : array_like
            A vector of shape ``(n,)`` or ``(n, 1)``, where this array has shape ``(m, n)``.

        Returns
        -------
        ndarray
            The product, of shape ``(m,)`` or ``(m, 1)``.

        See Also
        --------
        rmatvec, matmat, rmatmat

        Examples
        --------
        >>> csr_array([[1, 0, 2], [0, 0, 4]]).matvec([1, 1, 1])
        array([3, 4])
        """
        return _product("matvec", matmul.matmul, self, x, "x")

    def matmat(self, x: Any) -> Any:
        """Return the matrix product ``self @ x``.

        Part of SciPy's LinearOperator interface.

        Parameters
        ----------
        x : array_like or sparse array
            A matrix of shape ``(n, k)``, where this array has shape ``(m, n)``.

        Returns
        -------
        ndarray or sparse array
            The product, of shape ``(m, k)``. It is sparse if `x` is.

        See Also
        --------
        matvec, rmatvec, rmatmat

        Examples
        --------
        >>> csr_array([[1, 0], [0, 2]]).matmat([[1, 2], [3, 4]])
        array([[1, 2],
               [6, 8]])
        """
        return _product("matmat", matmul.matmul, self, x, "x")

    def rmatvec(self, x: Any) -> Any:
        """Return the adjoint matrix-vector product ``self.conj().T @ x``.

        Part of SciPy's LinearOperator interface.

        Parameters
        ----------
        x : array_like
            A vector of shape ``(m,)`` or ``(m, 1)``, where this array has shape ``(m, n)``.

        Returns
        -------
        ndarray
            The product, of shape ``(n,)`` or ``(n, 1)``.

        See Also
        --------
        matvec, matmat, rmatmat

        Examples
        --------
        >>> csr_array([[1 + 1j, 0], [2, 3 - 2j]]).rmatvec([1, 1])
        array([3.-1.j, 3.+2.j])
        """
        return call_on_device("rmatvec", matmul.adjoint_times, *_operands(self, x, "x"))

    def rmatmat(self, x: Any) -> Any:
        """Return the adjoint matrix product ``self.conj().T @ x``.

        Part of SciPy's LinearOperator interface.

        Parameters
        ----------
        x : array_like or sparse array
            A matrix of shape ``(m, k)``, where this array has shape ``(m, n)``.

        Returns
        -------
        ndarray or sparse array
            The product, of shape ``(n, k)``. It is sparse if `x` is.

        See Also
        --------
        matvec, rmatvec, matmat

        Examples
        --------
        >>> csr_array([[0, 1], [0, 2]]).rmatmat([[1, 2], [3, 4]])
        array([[ 0,  0],
               [ 7, 10]])
        """
        return call_on_device("rmatmat", matmul.adjoint_times, *_operands(self, x, "x"))
