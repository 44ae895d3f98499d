"""The products that are methods."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from sptensor._ops import matmul
from sptensor._ops.operands import is_operand
from sptensor._ops.times_dense import try_matrix_times_dense
from sptensor._wrapping import operand, product, unwrap, wrap

if TYPE_CHECKING:
    from sptensor._base import sparray


def __matmul__(self: sparray, other: Any) -> Any:
    if (result := try_matrix_times_dense(self._storage, other)) is not None:
        return result
    if not is_operand(unwrap(other)):
        return NotImplemented
    b = operand("matmul", "argument #2 'b'", other)
    return product(matmul.matmul("matmul", self._storage, b))


def __rmatmul__(self: sparray, other: Any) -> Any:
    if not is_operand(unwrap(other)):
        return NotImplemented
    a = operand("matmul", "argument #1 'a'", other)
    return product(matmul.matmul("matmul", a, self._storage))


def dot(self: sparray, other: Any) -> Any:
    """Return the product as np.dot defines it: for matrices and vectors, ``self @ other``."""
    if np.isscalar(other):
        return wrap(matmul.scaled("dot", self._storage, other))
    b = operand("dot", "argument #1 'other'", other)
    return product(matmul.dot("dot", self._storage, b))


def tensordot(self: sparray, other: Any, axes: Any = 2) -> Any:
    """Return ``tensordot(self, other, axes)``."""
    b = operand("tensordot", "argument #1 'other'", other)
    return product(matmul.tensordot("tensordot", self._storage, b, axes))


def matvec(self: sparray, x: Any) -> Any:
    """Return ``self @ x``. With its three kin, it lets SciPy's solvers take the array."""
    if (result := try_matrix_times_dense(self._storage, x)) is not None:
        return result
    b = operand("matvec", "argument #1 'x'", x)
    return product(matmul.matmul("matvec", self._storage, b))


def rmatvec(self: sparray, x: Any) -> Any:
    """Return the conjugate transpose times `x`."""
    b = operand("rmatvec", "argument #1 'x'", x)
    return product(matmul.adjoint_times("rmatvec", self._storage, b))
