"""The products that are methods."""

from __future__ import annotations

from typing import Any

import numpy as np

from sptensor._arrays.gate import cpu_operands, matrix_product, on_one_device, wrap_result
from sptensor._arrays.holder import Holder, unwrap, wrap
from sptensor._core.checks import Arg
from sptensor._ops.construct import foreign
from sptensor._ops.construct.operands import is_operand
from sptensor._ops.products import matmul
from sptensor._ops.products.spmm import try_matrix_times_dense


def _operands(array: Holder, other: Any, name: str) -> tuple[Arg, Arg]:
    return Arg(array._storage, "self", 0), Arg(unwrap(other), name, 1)


class Products(Holder):
    __slots__ = ()

    def __matmul__(self, other: Any) -> Any:
        if (result := try_matrix_times_dense("matmul", self._storage, other)) is not None:
            return result
        # A Dask array makes the product lazily, where taking it as an operand would compute it.
        if foreign.is_lazy(other) or not is_operand(unwrap(other)):
            return NotImplemented
        return matrix_product("matmul", self, other)

    def __rmatmul__(self, other: Any) -> Any:
        if not is_operand(unwrap(other)):
            return NotImplemented
        return matrix_product("matmul", other, self)

    def dot(self, other: Any) -> Any:
        """Return the product as np.dot defines it: for matrices and vectors, ``self @ other``."""
        if np.isscalar(other):
            return wrap(matmul.scaled("dot", self._storage, other))
        return on_one_device("dot", matmul.dot, *_operands(self, other, "other"))

    def tensordot(self, other: Any, axes: Any = 2) -> Any:
        """Return ``tensordot(self, other, axes)``."""
        a, b = cpu_operands("tensordot", Arg(self, "self", 0), Arg(other, "other", 1))
        return wrap_result(matmul.tensordot("tensordot", a, b, axes))

    def matvec(self, x: Any) -> Any:
        """Return ``self @ x``. With its three kin, it lets SciPy's solvers take the array."""
        if (result := try_matrix_times_dense("matvec", self._storage, x)) is not None:
            return result
        return on_one_device("matvec", matmul.matmul, *_operands(self, x, "x"))

    def matmat(self, x: Any) -> Any:
        """Return ``self @ x``, as `matvec` does."""
        if (result := try_matrix_times_dense("matmat", self._storage, x)) is not None:
            return result
        return on_one_device("matmat", matmul.matmul, *_operands(self, x, "x"))

    def rmatvec(self, x: Any) -> Any:
        """Return the conjugate transpose times `x`."""
        return on_one_device("rmatvec", matmul.adjoint_times, *_operands(self, x, "x"))

    def rmatmat(self, x: Any) -> Any:
        """Return the conjugate transpose times `x`, as `rmatvec` does."""
        return on_one_device("rmatmat", matmul.adjoint_times, *_operands(self, x, "x"))
