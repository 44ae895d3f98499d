"""The products that are methods."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from sptensor._core.checks import Arg
from sptensor._core.dtypes import kind
from sptensor._ops import formats, matmul
from sptensor._ops.devices import on_any_gpu
from sptensor._ops.operands import is_operand
from sptensor._ops.times_dense import try_matrix_times_dense
from sptensor._ops.ufuncs import evaluate
from sptensor._wrapping import cpu_operands, matrix_product, operand, product, unwrap, wrap

if TYPE_CHECKING:
    from sptensor._base import sparray

_SELF_AND_X = ("self", 0), ("x", 1)


def __matmul__(self: sparray, other: Any) -> Any:
    if (result := try_matrix_times_dense("matmul", self._storage, other)) is not None:
        return result
    # A Dask array makes the product lazily, where taking it as an operand would compute it.
    if type(other).__module__.startswith("dask.array") or not is_operand(unwrap(other)):
        return NotImplemented
    return matrix_product("matmul", self, other)


def __rmatmul__(self: sparray, other: Any) -> Any:
    if not is_operand(unwrap(other)):
        return NotImplemented
    return matrix_product("matmul", other, self)


def dot(self: sparray, other: Any) -> Any:
    """Return the product as np.dot defines it: for matrices and vectors, ``self @ other``."""
    if np.isscalar(other):
        return wrap(matmul.scaled("dot", self._storage, other))
    if on_any_gpu(self._storage, unwrap(other)):
        return matrix_product("dot", self, other, names=(("self", 0), ("other", 1)))
    b = operand("dot", "argument #1 'other'", other)
    return product(matmul.dot("dot", self._storage, b))


def tensordot(self: sparray, other: Any, axes: Any = 2) -> Any:
    """Return ``tensordot(self, other, axes)``."""
    a, b = cpu_operands("tensordot", Arg(self, "self", 0), Arg(other, "other", 1))
    return product(matmul.tensordot("tensordot", a, b, axes))


def matvec(self: sparray, x: Any) -> Any:
    """Return ``self @ x``. With its three kin, it lets SciPy's solvers take the array."""
    if (result := try_matrix_times_dense("matvec", self._storage, x)) is not None:
        return result
    return matrix_product("matvec", self, x, names=_SELF_AND_X)


def matmat(self: sparray, x: Any) -> Any:
    """Return ``self @ x``, as `matvec` does."""
    if (result := try_matrix_times_dense("matmat", self._storage, x)) is not None:
        return result
    return matrix_product("matmat", self, x, names=_SELF_AND_X)


def rmatvec(self: sparray, x: Any) -> Any:
    """Return the conjugate transpose times `x`."""
    return _adjoint_times("rmatvec", self, x)


def rmatmat(self: sparray, x: Any) -> Any:
    """Return the conjugate transpose times `x`, as `rmatvec` does."""
    return _adjoint_times("rmatmat", self, x)


def _adjoint_times(function: str, self: sparray, x: Any) -> Any:
    if on_any_gpu(self._storage, unwrap(x)):
        a = formats.transpose(self._storage, tuple(reversed(range(self.ndim))))
        if kind(self.dtype) == "c":
            a = a.with_data(evaluate(np.conjugate, a.data))
        return matrix_product(function, a, x, names=_SELF_AND_X)
    b = operand(function, "argument #1 'x'", x)
    return product(matmul.adjoint_times(function, self._storage, b))
