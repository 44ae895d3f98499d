"""The matrix, the preconditioner and the vectors of a linear system, ready for a solver's loop."""

import math
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from sptensor._api.conversion import asarray
from sptensor._arguments.messages import relabel_errors
from sptensor._arguments.shapes import as_size
from sptensor._arguments.values import as_values
from sptensor._arrays.base import sparray
from sptensor._arrays.gate import cpu_storage, is_sparse
from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.products import csr_times_dense, empty_aligned
from sptensor._core.dtypes import accumulator, kind
from sptensor._core.runtime.tier import sweep as _kernel
from sptensor._typing import Array, DType

sweep = _kernel.sweep

# The negative values of `info`. The last two are SciPy's.
NOT_FINITE, RHO_BREAKDOWN, OMEGA_BREAKDOWN = -1, -10, -11

# Writes the product with its second argument to its first.
Apply = Callable[[Array, Array], None]


def for_products(array: sparray, dtype: DType) -> sparray:
    """Return the matrix in this dtype, and in a format whose products need no conversion."""
    if array.device != "cpu":
        cpu_storage("linalg", array)
    matrix = array if array.format in ("bsr", "csc", "dia") else array.tocsr()
    return matrix.astype(dtype, copy=False)


def _as_operator(function: str, what: str, value: Any) -> Any:
    """Return one of our arrays, a dense matrix, or an object with `shape` and `matvec`."""
    if is_sparse(value):
        with relabel_errors(function):
            return asarray(value)
    if hasattr(value, "shape") and hasattr(value, "matvec"):
        return value
    return np.atleast_2d(as_values(function, what, value))


def _inexact(dtype: Any) -> DType:
    dtype = np.dtype(float if dtype is None else dtype)
    return accumulator(dtype) if kind(dtype) in "fc" else np.dtype(float)


class System:
    """The arguments that the solvers share, checked and converted.

    `x` is the first guess, `target` the norm of a residual that is small enough, and `precondition`
    is None if there is no preconditioner.
    """

    def __init__(
        self, function: str, A: Any, b: Any, x0: Any, M: Any, rtol: Any, atol: Any, maxiter: Any
    ) -> None:
        self.function = function
        matrix = _as_operator(function, "argument #1 'A'", A)
        shape = tuple(matrix.shape)
        if len(shape) != 2 or shape[0] != shape[1]:
            raise ValueError(f"{function}: argument #1 'A' has shape {shape}, but must be square")
        self.size: int = shape[0]
        M = getattr(A, "psolve", None) if M is None else M
        if M is not None and (hasattr(M, "shape") or not callable(M)):
            M = _as_operator(function, "'M'", M)
            if tuple(M.shape) != shape:
                raise ValueError(f"{function}: 'M' has shape {M.shape}, but 'A' has {shape}")

        b = as_values(function, "argument #2 'b'", b)
        self.dtype = np.result_type(_inexact(getattr(matrix, "dtype", None)), _inexact(b.dtype))
        if _inexact(getattr(M, "dtype", None)).kind == "c":
            self.dtype = np.result_type(self.dtype, np.complex64)
        self.b = self._filled(None, "argument #2 'b'", b)
        self.b_norm = self.norm(self.b)
        for name, tolerance in ("rtol", rtol), ("atol", atol):
            if not isinstance(tolerance, numbers.Real | np.ndarray) or not float(tolerance) >= 0:
                raise ValueError(f"{function}: '{name}' is {tolerance!r}, but must be 0 or more")
        self.target = max(float(atol), float(rtol) * self.b_norm)
        self.maxiter = (
            10 * self.size if maxiter is None else as_size(function, "'maxiter'", maxiter)
        )

        self.multiply = self._applying("'A'", matrix)
        self.precondition = None if M is None else self._applying("'M'", M)
        if x0 is None:
            self.x = allocate.zeros(function, (self.size,), self.dtype)
        elif not isinstance(x0, str):
            self.x = self._filled(None, "argument #3 'x0'", x0)
        elif x0 == "Mb":
            self.x = self.preconditioned(self.vector(), self.b).copy()
        else:
            raise ValueError(
                f"{function}: argument #3 'x0' is {x0!r}, but must be a vector or 'Mb'"
            )

    def vector(self) -> Array:
        return empty_aligned((self.size,), self.dtype)

    def _filled(self, out: Array | None, what: str, value: Any) -> Array:
        """Copy a vector or a column that users have given to `out`, or to a new vector."""
        given = as_values(self.function, what, value)
        if given.shape not in ((self.size,), (self.size, 1)):
            raise ValueError(
                f"{self.function}: {what} has shape {given.shape}, but 'A' has {self.size} rows"
            )
        if kind(given.dtype) == "c" and self.dtype.kind != "c":
            raise TypeError(f"{self.function}: {what} is complex, but 'A' and 'b' are real")
        out = allocate.empty(self.function, (self.size,), self.dtype) if out is None else out
        out[...] = given.reshape(-1)
        return out

    def _applying(self, what: str, operator: Any) -> Apply:
        if isinstance(operator, sparray):
            with relabel_errors(self.function):
                matrix = for_products(operator, self.dtype)
            if matrix.nnz and matrix.format in ("bsr", "dia"):
                return matrix._layout.times_dense  # type: ignore[attr-defined]
            storage = matrix.tocsr()._storage
            if matrix.nnz:
                return lambda out, x: csr_times_dense(out, storage, x)
        is_dense = isinstance(operator, np.ndarray)
        product = operator.dot if is_dense else getattr(operator, "matvec", operator)

        def apply(out: Array, x: Array) -> None:
            # A view, so that users' code cannot change the shape or the dtype that kernels rely on.
            self._filled(out, f"the product with {what}", product(x.view()))

        return apply

    def preconditioned(self, scratch: Array, vector: Array) -> Array:
        """Return M @ vector in `scratch`, or the vector itself if there is no M."""
        if self.precondition is None:
            return vector
        self.precondition(scratch, vector)
        return scratch

    def norm(self, vector: Array) -> float:
        return math.sqrt(sweep((), [(vector, vector)])[0].real)

    def residual(self, out: Array, is_first: bool = False) -> float:
        """Set `out` to b - A @ x, and return its norm."""
        terms = [(1, self.b)]
        if not is_first or self.x.any():
            self.multiply(out, self.x)
            terms.append((-1, out))
        return math.sqrt(sweep([(out, terms)], [(out, out)])[0].real)

    def verdict(self, residual: float) -> int | None:
        """Return `info` if a residual of this norm ends the iteration, and otherwise None."""
        if not math.isfinite(residual):
            return NOT_FINITE
        return 0 if residual < self.target or not residual else None
