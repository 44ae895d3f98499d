"""The Krylov methods with short recurrences: conjugate gradients and BiCGSTAB."""

import cmath
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sptensor._typing import Array
from sptensor.linalg._scaling import sweep
from sptensor.linalg._system import NOT_FINITE, OMEGA_BREAKDOWN, RHO_BREAKDOWN, System

Callback = Callable[[Array], object]


def cg(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callback | None = None,
) -> tuple[Array, int]:
    """Solve ``A @ x = b`` by conjugate gradients, for a Hermitian positive definite `A`.

    The arguments are SciPy's. The vector updates and inner products are fused and threaded,
    call no BLAS, and give the same bits on any number of threads.

    Parameters
    ----------
    A : sparse array, array_like or LinearOperator
        A square matrix, or any object with `shape` and `matvec`.
    b : array_like
        The right-hand side, of shape ``(n,)`` or ``(n, 1)``.
    x0 : array_like or "Mb", optional
        The first guess, by default zero. "Mb" means ``M @ b``.
    rtol, atol : float, default: 1e-5 and 0
        It has converged when ``norm(b - A @ x) <= max(rtol * norm(b), atol)``. If the method's own
        estimate meets that and the true residual does not, it restarts for as long as that helps.
    maxiter : int, optional
        The most iterations, by default ``10 * n``.
    M : sparse array, array_like, LinearOperator or callable, optional
        A preconditioner, which approximates the inverse of `A`.
    callback : callable, optional
        It is called with the current solution after each iteration.

    Returns
    -------
    x : ndarray
        The solution, of shape ``(n,)``. Its residual is never larger than the first guess's.
    info : int
        0 if it has converged. It is -1 if NaN or infinity arose, -10 or -11 if the method broke
        down by a division by zero, and otherwise ``max(maxiter, 1)``.

    Examples
    --------
    >>> from sptensor.linalg import cg
    >>> cg(csr_array([[4, 1], [1, 3]]), [6, 7])
    (array([1., 2.]), 0)
    """
    system = System("cg", A, b, x0, M, rtol, atol, maxiter)
    return system.solve(partial(cg_steps, system, callback))


def cg_steps(system: System, callback: Callback | None, r: Array, goal: float) -> int | None:
    x, p, q = system.x, system.vector(), system.vector()
    (square,), previous = sweep((), [(r, r)]), None
    for _ in system.steps:
        z = system.preconditioned(q, r)
        rho = square if z is r else sweep((), [(r, z)])[0]
        if not rho:
            return RHO_BREAKDOWN
        sweep([(p, [(1, z)] if previous is None else [(1, z), (rho / previous, p)])])
        system.multiply(q, p)
        (curvature,) = sweep((), [(p, q)])
        if not curvature:
            return OMEGA_BREAKDOWN
        alpha, previous = rho / curvature, rho
        if not cmath.isfinite(alpha) or not cmath.isfinite(curvature):
            return NOT_FINITE
        (square,) = sweep(
            [(x, [(1, x), (alpha * system.unit, p)]), (r, [(1, r), (-alpha, q)])], [(r, r)]
        )
        if callback:
            callback(x.view())
        if math.sqrt(square.real) <= goal:
            break
    return None


def bicgstab(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callback | None = None,
) -> tuple[Array, int]:
    """Solve ``A @ x = b`` by the stabilised biconjugate gradient method (BiCGSTAB).

    Parameters
    ----------
    A, b, x0, rtol, atol, maxiter, M, callback : as for `cg`
        But `A` may be any square matrix.

    Returns
    -------
    x : ndarray
        As for `cg`.
    info : int
        As for `cg`.

    Examples
    --------
    >>> from sptensor.linalg import bicgstab
    >>> bicgstab(csr_array([[4, 1], [-1, 3]]), [6, 5])
    (array([1., 2.]), 0)
    """
    system = System("bicgstab", A, b, x0, M, rtol, atol, maxiter)
    return system.solve(partial(bicgstab_steps, system, callback))


def bicgstab_steps(system: System, callback: Callback | None, r: Array, goal: float) -> int | None:
    x, (shadow, p, v, t) = system.x, (system.vector() for _ in range(4))
    scratch = [system.vector() if system.precondition else r for _ in range(2)]
    (rho,) = sweep([(shadow, [(1, r)]), (p, [(1, r)])], [(r, r)])
    tiny = float(np.finfo(system.dtype).eps) ** 2
    least_rho = tiny * system.yardstick(rho.real)
    if rho.real < least_rho:
        return RHO_BREAKDOWN
    for _ in system.steps:
        direction = system.preconditioned(scratch[0], p)
        system.multiply(v, direction)
        (projection,) = sweep((), [(shadow, v)])
        if not projection:
            return OMEGA_BREAKDOWN
        alpha, previous, unit = rho / projection, rho, system.unit
        (square,) = sweep([(r, [(1, r), (-alpha, v)])], [(r, r)])
        if not math.isfinite(size := math.sqrt(square.real)):
            return NOT_FINITE
        if size <= goal:
            sweep([(x, [(1, x), (alpha * unit, direction)])])
            break
        s = system.expendable(r)
        correction = system.preconditioned(scratch[1], s)
        system.multiply(t, correction)
        along, length = sweep((), [(t, s), (t, t)])
        if not length:
            return system.info_of_zero_product
        if not cmath.isfinite(omega := along / length) or not cmath.isfinite(length):
            return NOT_FINITE
        square, rho = sweep(
            [
                (x, [(1, x), (alpha * unit, direction), (omega * unit, correction)]),
                (r, [(1, r), (-omega, t)]),
            ],
            [(r, r), (shadow, r)],
        )
        if callback:
            callback(x.view())
        if math.sqrt(square.real) <= goal:
            break
        if math.hypot(rho.real, rho.imag) < least_rho:
            return RHO_BREAKDOWN
        scale = system.yardstick(size / math.sqrt(length.real))
        if math.hypot(omega.real, omega.imag) <= tiny * scale:
            return OMEGA_BREAKDOWN
        beta = rho / previous * (alpha / omega)
        sweep([(p, [(1, r), (beta, p), (-beta * omega, v)])])
    return None
