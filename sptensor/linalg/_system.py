"""A square linear system, and the convergence test on its true residual."""

import math
import numbers
from collections.abc import Callable
from functools import cached_property
from operator import length_hint
from typing import Any

import numpy as np

from sptensor._arguments.shapes import as_size
from sptensor._arguments.values import as_values
from sptensor._arrays.base import sparray
from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.products import empty_aligned
from sptensor._typing import Array
from sptensor.linalg._operands import applying, as_operator, copy_vector, for_products, inexact
from sptensor.linalg._scaling import Apply, Scaled, exponent_of, shifted, sweep

# The negative values of `info`. The last two are SciPy's.
NOT_FINITE, RHO_BREAKDOWN, OMEGA_BREAKDOWN = -1, -10, -11

# A residual must shrink by this factor to count as progress. A smaller change may be rounding.
PROGRESS = 1 - 1e-6

# A solver's loop. Given the scaled residual and a goal for its norm, it improves `System.x` until
# its own estimate meets the goal or the steps run out. On a breakdown it returns a negative `info`.
Method = Callable[[Array, float], int | None]


def norm(vector: Array) -> float:
    return math.sqrt(sweep((), [(vector, vector)])[0].real)


class System:
    """The arguments that the solvers share, checked and converted.

    Only `x`, the current solution, is in the user's units. The rest is scaled to be near 1:

    - The residual vector is divided by ``2**exponent``.
    - `multiply` and `precondition` are `Scaled` operators.
    - `b_norm`, `target` and the norms that `residual` returns are divided by ``2**b_exponent``.

    So a method multiplies its corrections by `unit` before adding them to `x`. `steps` yields once
    for each iteration that is left. `best` is the best iterate yet, and `least` its residual norm.
    """

    # The `info` of BiCGSTAB if the matrix takes a correction to zero.
    info_of_zero_product = OMEGA_BREAKDOWN
    # Once GMRES has exhausted its space, it restarts only if the residual shrank by this factor.
    progress = PROGRESS

    def __init__(
        self,
        function: str,
        A: Any,
        b: Any,
        x0: Any,
        M: Any,
        rtol: Any,
        atol: Any,
        maxiter: Any,
        shift: float = 0,
    ) -> None:
        self.function, self.shift = function, shift
        matrix = as_operator(function, "argument #1 'A'", A)
        shape = tuple(matrix.shape)
        if len(shape) != 2 or shape[0] != shape[1]:
            raise ValueError(f"{function}: argument #1 'A' has shape {shape}, but must be square")
        self.size: int = shape[0]
        M = self.as_preconditioner("'M'", getattr(A, "psolve", None) if M is None else M)
        b = as_values(function, "argument #2 'b'", b)
        self.dtype = np.result_type(inexact(getattr(matrix, "dtype", None)), inexact(b.dtype))
        if inexact(getattr(M, "dtype", None)).kind == "c":
            self.dtype = np.result_type(self.dtype, np.complex64)
        wide = np.result_type(self.dtype, float)
        self.b = allocate.empty(function, (self.size,), wide)
        copy_vector(function, "argument #2 'b'", b, self.b)
        self.b_exponent = self.exponent = exponent_of(self.b)
        self.b_norm = norm(self.scaled_b())
        for name, tolerance in ("rtol", rtol), ("atol", atol):
            if not isinstance(tolerance, numbers.Real | np.ndarray) or not float(tolerance) >= 0:
                raise ValueError(f"{function}: '{name}' is {tolerance!r}, but must be 0 or more")
        self.target = max(shifted(float(atol), -self.b_exponent), float(rtol) * self.b_norm)
        self.maxiter = (
            10 * self.size if maxiter is None else as_size(function, "'maxiter'", maxiter)
        )
        self.steps = iter(range(self.maxiter))

        is_sparse = isinstance(matrix, sparray)
        self.A, self.M = for_products(function, matrix, self.dtype) if is_sparse else matrix, M
        # With an exponent in this window, the squares in a norm neither overflow nor underflow.
        window = np.finfo(self.dtype).maxexp // 5
        self.multiply = Scaled(self._applying_matrix(self.dtype), window)
        self.precondition = None
        if M is not None:
            self.precondition = Scaled(applying(function, "'M'", M, self.dtype), window)
        self.x = self._first_guess(x0)
        self.best, self.least = self.x, math.inf

    def as_preconditioner(self, what: str, M: Any) -> Any:
        if M is not None and (hasattr(M, "shape") or not callable(M)):
            M, shape = as_operator(self.function, what, M), (self.size, self.size)
            if tuple(M.shape) != shape:
                raise ValueError(
                    f"{self.function}: {what} has shape {M.shape}, but 'A' has {shape}"
                )
        return M

    def _first_guess(self, x0: Any) -> Array:
        x = allocate.zeros(self.function, (self.size,), self.dtype)
        if not isinstance(x0, str):
            return x if x0 is None else copy_vector(self.function, "argument #3 'x0'", x0, x)
        if x0 != "Mb":
            raise ValueError(
                f"{self.function}: argument #3 'x0' is {x0!r}, but must be a vector or 'Mb'"
            )
        if self.precondition is None:
            return self.b.astype(self.dtype)
        self.precondition.apply(x, self.b.astype(self.dtype))
        return x

    def _applying_matrix(self, dtype: Any) -> Apply:
        apply, shift = applying(self.function, "'A'", self.A, dtype), self.shift

        def apply_shifted(out: Array, x: Array) -> None:
            apply(out, x)
            sweep([(out, [(1, out), (-shift, x)])])

        return apply_shifted if shift else apply

    @cached_property
    def _wide_product(self) -> Apply:
        """The product in double precision. In single, a small residual would be all rounding."""
        if self.dtype == self.b.dtype:
            return self.multiply.apply
        if isinstance(self.A, sparray | np.ndarray):
            apply = self._applying_matrix(self.b.dtype)
            return lambda out, x: apply(out, x.astype(out.dtype))

        def widened(out: Array, x: Array) -> None:
            self.multiply.apply(product := self.vector(), x)
            out[...] = product

        return widened

    def vector(self) -> Array:
        return empty_aligned((self.size,), self.dtype)

    def scaled_b(self) -> Array:
        scaled = np.empty_like(self.b)
        sweep([(scaled, [(2.0**-self.b_exponent, self.b)])])
        return scaled

    @property
    def unit(self) -> float:
        return shifted(1, self.exponent - self.multiply.exponent)

    def yardstick(self, size: float) -> float:
        """Return what a test for breakdown compares with, for a quantity whose scale is `size`."""
        return size

    def expendable(self, vector: Array) -> Array:
        """Return the vector, or a copy if the preconditioner may overwrite its argument."""
        return vector

    def first_norm(self, vector: Array) -> float:
        """Return the norm of the vector that starts a cycle of GMRES. NaN ends the solve."""
        return norm(vector)

    def residual_if_singular(self, pivot: float, noise: float, last: float) -> float | None:
        """Return the estimate that ends a cycle of GMRES, if the `pivot` counts as zero."""
        return last if pivot <= noise < math.inf else None

    def preconditioned(self, scratch: Array, vector: Array) -> Array:
        """Return M @ vector in `scratch`, or the vector itself if there is no M."""
        if self.precondition is None:
            return vector
        self.precondition(scratch, vector)
        return scratch

    def residual(self, out: Array) -> float:
        """Set `out` to b - A @ x, scaled, and return its norm. Keep `x` if it is the best yet."""
        wide = out if out.dtype == self.b.dtype else np.empty_like(self.b)
        source, self.exponent = self.b, self.b_exponent
        if self.least < math.inf or self.x.any():
            self._wide_product(wide, self.x)
            sweep([(wide, [(1, self.b), (-1, wide)])])
            source, self.exponent = wide, exponent_of(wide)
        (square,) = sweep([(wide, [(2.0**-self.exponent, source)])], [(wide, wide)])
        size = shifted(math.sqrt(square.real), self.exponent - self.b_exponent)
        if not math.isfinite(size):
            return math.nan
        if wide is not out:
            out[...] = wide
        bound = size if size <= self.target or self.least == math.inf else size + self._rounding()
        if bound < PROGRESS * self.least or size <= self.target:
            self.best, self.least = self.x.copy(), bound
        return size

    def _rounding(self) -> float:
        """Estimate a residual's rounding error, which dominates if a singular `A` lets `x` grow."""
        exponent = exponent_of(self.x) + self.multiply.gain - self.b_exponent
        return shifted(8 * math.ulp(1) * math.sqrt(self.size), exponent)

    def solve(self, method: Method) -> tuple[Array, int]:
        """Run a method, and restart it from the true residual for as long as that helps."""
        r, info, is_restart = self.vector(), None, False
        size, previous = self.residual(r) if self.b_norm else 0, math.inf
        while self.target < size < PROGRESS * previous and length_hint(self.steps):
            # The method's estimate has proved optimistic, so a restart halves the goal.
            info = method(r, shifted(self.target, self.b_exponent - self.exponent - is_restart))
            # Allow one restart even without progress, since iterative refinement may recover.
            previous = size if is_restart or info else math.inf
            size, is_restart = self.residual(r), True
        return self.conclude(r, size, info)

    def conclude(self, r: Array, size: float, info: int | None = None) -> tuple[Array, int]:
        """Return the solution and `info`, given the residual of `x` and its norm."""
        if not self.b_norm:
            return self.b.astype(self.dtype), 0
        if size > self.least:
            self._backtrack(r)
        if self.least <= self.target and self.least < math.inf:
            return self.best, 0
        return self.best, NOT_FINITE if math.isnan(size) else info or max(self.maxiter, 1)

    def _backtrack(self, r: Array) -> None:
        """Try the point of least residual on the line from the best iterate to the last."""
        last, last_exponent, change = self.x.copy(), self.exponent, r.copy()
        self.x[...] = self.best
        self.residual(r)
        ratio = shifted(1, self.exponent - last_exponent)
        along, length = sweep(
            [(change, [(ratio, r), (-1, change)])], [(change, r), (change, change)]
        )
        if length:
            share = ratio * along / length
            sweep([(self.x, [(1 - share, self.x), (share, last)])])
            self.residual(r)
