"""The matrices and vectors that users give a solver, ready for its loop."""

import sys
from typing import Any

import numpy as np

from sptensor._arguments.messages import relabel_errors
from sptensor._arguments.values import as_values
from sptensor._arrays.base import sparray
from sptensor._arrays.gate import borrow, cpu_storage, is_sparse
from sptensor._backend.cpu.products import csr_times_dense
from sptensor._core.dtypes import accumulator, kind
from sptensor._typing import Array, DType
from sptensor.linalg._scaling import Apply


def inexact(dtype: Any) -> DType:
    """Return the dtype in which solvers work with an operand of this one."""
    dtype = np.dtype(float if dtype is None else dtype)
    return accumulator(dtype) if kind(dtype) in "fc" else np.dtype(float)


def for_products(function: str, array: sparray, dtype: DType) -> sparray:
    """Return the matrix in this dtype, and in a format whose products need no conversion."""
    if array.device != "cpu":
        cpu_storage(function, array)
    with relabel_errors(function):
        matrix = array if array.format == "csc" or array._own_kernel() else array.tocsr()
        return matrix.astype(dtype, copy=False)


def as_operator(function: str, what: str, value: Any) -> Any:
    """Return one of our arrays, a dense matrix, or an object with `shape` and `matvec`."""
    # Avoid importing `_operator`, which needs SciPy. If it is not loaded, this is no `Operator`.
    if (module := sys.modules.get("sptensor.linalg._operator")) and type(value) is module.Operator:
        value = value.A
    if is_sparse(value):
        return borrow(function, what, value)
    if hasattr(value, "shape") and hasattr(value, "matvec"):
        return value
    return np.atleast_2d(as_values(function, what, value))


def copy_vector(function: str, what: str, value: Any, out: Array) -> Array:
    """Copy a vector or a column that users have given to `out`."""
    given = as_values(function, what, value)
    if given.shape not in ((len(out),), (len(out), 1)):
        raise ValueError(f"{function}: {what} has shape {given.shape}, but 'A' has {len(out)} rows")
    if kind(given.dtype) == "c" and out.dtype.kind != "c":
        raise TypeError(f"{function}: {what} is complex, but 'A' and 'b' are real")
    out[...] = given.reshape(-1)
    return out


def applying(function: str, what: str, operator: Any, dtype: DType) -> Apply:
    """Return the product of an operator or a function with contiguous vectors of this dtype."""
    if isinstance(operator, sparray):
        matrix = for_products(function, operator, dtype)
        if matrix.nnz and (kernel := matrix._own_kernel()):
            return kernel
        storage = matrix.tocsr()._storage
        if matrix.nnz:
            return lambda out, x: csr_times_dense(out, storage, x)
    is_dense = isinstance(operator, np.ndarray)
    product = operator.dot if is_dense else getattr(operator, "matvec", operator)

    def apply(out: Array, x: Array) -> None:
        # A view, so that users' code cannot change the shape or the dtype that kernels rely on.
        copy_vector(function, f"the product with {what}", product(x.view()), out)

    return apply
