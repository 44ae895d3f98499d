"""The generalised minimal residual method, with restarts."""

import math
from collections.abc import Callable, Iterator
from operator import mul
from typing import Any

import numpy as np

from sptensor._arguments.messages import warn
from sptensor._arguments.shapes import as_size
from sptensor._typing import Array
from sptensor.linalg._scaling import shifted, sweep
from sptensor.linalg._system import System, norm


def gmres(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    restart: int | None = None,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Any], object] | None = None,
    callback_type: str | None = None,
) -> tuple[Array, int]:
    """Solve ``A @ x = b`` by restarted GMRES, with preconditioning on the left.

    Parameters
    ----------
    A, b, x0, rtol, atol : as for `cg`
        But `A` may be any square matrix.
    restart : int, default: 20
        The iterations in a cycle, each of which keeps one more vector.
    maxiter : int, optional
        The most cycles, by default ``10 * n``.
    M : sparse array, array_like, LinearOperator or callable, optional
        A preconditioner, which approximates the inverse of `A`.
    callback : callable, optional
        It is called as `callback_type` says.
    callback_type : {"x", "pr_norm", "legacy"}, optional
        "x" passes the solution after each cycle. "pr_norm" passes the norm of the preconditioned
        residual over that of `b`, after each iteration. "legacy" does too, and makes `maxiter`
        count iterations; as in SciPy, it is the default, with a warning.

    Returns
    -------
    x : ndarray
        As for `cg`.
    info : int
        0 if it has converged, -1 if NaN or infinity arose, and otherwise ``max(maxiter, 1)``.

    Examples
    --------
    >>> from sptensor.linalg import gmres
    >>> gmres(csr_array([[4, 1], [-1, 3]]), [6, 5])
    (array([1., 2.]), 0)
    """
    if callback_type not in (None, "x", "pr_norm", "legacy"):
        raise ValueError(
            f"gmres: 'callback_type' is {callback_type!r}, but must be 'x', 'pr_norm' or 'legacy'"
        )
    if callback is not None and callback_type is None:
        warn("gmres: without 'callback_type', 'maxiter' counts iterations", DeprecationWarning)
    mode = None if callback is None else callback_type or "legacy"
    length = 20 if restart is None else as_size("gmres", "'restart'", restart)
    if not length:
        raise ValueError("gmres: 'restart' is 0, but must be 1 or more")
    return restarted_gmres(
        System("gmres", A, b, x0, M, rtol, atol, maxiter), length, callback, mode
    )


def restarted_gmres(
    system: System, length: int, callback: Callable[[Any], object] | None, mode: str | None
) -> tuple[Array, int]:
    x, arnoldi, target = system.x, _Arnoldi(system), system.target
    residual = system.residual(arnoldi.work) if system.b_norm else 0
    if not residual > target:
        return system.conclude(arnoldi.work, residual)
    # A cycle sees only the preconditioned residual, so its target is adapted between cycles.
    factor, iterations = 1.0, 0
    scaled_b = system.scaled_b().astype(system.dtype, copy=False)
    inner_target = norm(system.preconditioned(arnoldi.scratch, scaled_b))
    inner_target *= min(factor, target / system.b_norm)
    M_exponent = system.precondition.exponent if system.precondition else 0
    for _ in system.steps:
        estimate, previous = 0.0, residual
        for scaled in arnoldi.cycle(min(length, system.size)):
            if not math.isfinite(estimate := shifted(scaled, system.exponent - system.b_exponent)):
                return system.conclude(arnoldi.work, math.nan)
            iterations += 1
            if callback is not None and mode != "x":
                callback(shifted(estimate / system.b_norm, M_exponent))
            if estimate <= inner_target or (mode == "legacy" and iterations == system.maxiter):
                break
        sweep([(x, [(1, x), *arnoldi.correction()])])
        if math.isnan(residual := system.residual(arnoldi.work)):
            break
        if callback is not None and mode == "x":
            callback(x.view())
        is_stuck = arnoldi.is_exhausted and residual >= system.progress * previous
        if residual <= target or is_stuck or (mode == "legacy" and iterations == system.maxiter):
            break
        factor = max(arnoldi.eps, factor / 4) if estimate <= inner_target else min(1, 1.5 * factor)
        inner_target = estimate * min(factor, target / residual)
    return system.conclude(arnoldi.work, residual)


class _Arnoldi:
    """The Arnoldi process, and its least-squares problem, kept triangular by Givens rotations.

    It uses the low-synchronisation form of modified Gram-Schmidt (Świrydowicz et al., 2021), which
    takes a step's inner products in one pass, and corrects them with the basis's Gram matrix.
    """

    def __init__(self, system: System) -> None:
        self.system, self.eps = system, float(np.finfo(system.dtype).eps)
        self.work, self.scratch = system.vector(), system.vector()
        self.basis: list[Array] = []
        self.columns: list[list[Any]] = []
        self.right_side: list[Any] = []
        self.is_exhausted = False
        self.longest = 0.0  # The largest norm of a product in this cycle.

    def cycle(self, length: int) -> Iterator[float]:
        """Start from the residual in `work`, and yield its preconditioned norm after each step."""
        system, basis = self.system, self.basis
        w = system.preconditioned(self.scratch, self.work)
        size = system.first_norm(w)
        self.columns, self.right_side, self.is_exhausted = [], [size], not size
        if math.isnan(size):
            yield math.nan
        overlaps: list[list[Any]] = []
        rotations: list[tuple[float, Any]] = []
        self.longest = 0.0
        for step in range(length):
            if self.is_exhausted:
                return
            if step == len(basis):
                basis.append(system.vector())
            v = basis[step]
            sweep([(v, [(1 / size, w)])])
            system.multiply(self.work, v)
            w = system.preconditioned(self.scratch, self.work)
            pairs = [pair for u in basis[:step] for pair in ((u, w), (v, u))]
            *products, square = sweep((), [*pairs, (v, w), (w, w)])
            overlaps.append(products[1::2])
            column: list[Any] = []
            for product, row in zip(products[::2], overlaps, strict=True):
                column.append(product - sum(map(mul, row, column)))
            terms = [(-h, u) for h, u in zip(column, basis, strict=False)]
            size = math.sqrt(sweep([(w, [(1, w), *terms])], [(w, w)])[0].real)
            self.is_exhausted = size <= self.eps * math.sqrt(square.real) < math.inf
            self.longest = max(self.longest, math.sqrt(square.real))
            yield self._rotate(column, 0 if self.is_exhausted else size, rotations)

    def _rotate(self, column: list[Any], below: float, rotations: list[tuple[float, Any]]) -> float:
        """Add a column of the Hessenberg matrix, and return the new least residual."""
        for k, (c, s) in enumerate(rotations):
            upper, lower = column[k : k + 2]
            column[k : k + 2] = c * upper + s * lower, c * lower - s.conjugate() * upper
        modulus = math.hypot(column[-1].real, column[-1].imag)
        radius, phase = math.hypot(modulus, below), column[-1] / modulus if modulus else 1
        noise, estimate = self.eps * self.longest, float(abs(self.right_side[-1]))
        if (final := self.system.residual_if_singular(radius, noise, estimate)) is not None:
            # The matrix is singular on this space, and the step would only magnify rounding.
            self.is_exhausted = True
            return final
        c, s = modulus / radius, phase * (below / radius)
        column[-1] = phase * radius
        rotations.append((c, s))
        self.columns.append(column)
        last = self.right_side.pop()
        self.right_side += c * last, -s.conjugate() * last
        return float(abs(self.right_side[-1]))

    def correction(self) -> list[tuple[Any, Array]]:
        """Return the weight of each basis vector in the cycle's update, by back substitution."""
        weights = self.right_side[:-1]
        for k, column in reversed(list(enumerate(self.columns))):
            weights[k] = weight = weights[k] / column[k]
            weights[:k] = [y - weight * h for y, h in zip(weights[:k], column, strict=False)]
        unit = self.system.unit
        return [(weight * unit, v) for weight, v in zip(weights, self.basis, strict=False)]
