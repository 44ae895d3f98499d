"""The Krylov methods with short recurrences: conjugate gradients and BiCGSTAB."""

import cmath
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sptensor._typing import Array
from sptensor.linalg._operands import NOT_FINITE, OMEGA_BREAKDOWN, RHO_BREAKDOWN, System, sweep


def cg(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Array], object] | None = None,
) -> tuple[Array, int]:
    """Solve ``A @ x = b`` by conjugate gradients, for a Hermitian positive definite `A`.

    The arguments and the stopping rule are SciPy's. The vector updates and inner products are fused
    and threaded, call no BLAS, and give the same bits on any number of threads.

    Parameters
    ----------
    A : sparse array, array_like or LinearOperator
        A square matrix, or any object with `shape` and `matvec`.
    b : array_like
        The right-hand side, of shape ``(n,)`` or ``(n, 1)``.
    x0 : array_like or "Mb", optional
        The first guess, by default zero. "Mb" means ``M @ b``.
    rtol, atol : float, default: 1e-5 and 0
        The iteration ends when ``norm(b - A @ x) < max(rtol * norm(b), atol)``.
    maxiter : int, optional
        The most iterations, by default ``10 * n``.
    M : sparse array, array_like, LinearOperator or callable, optional
        A preconditioner, which approximates the inverse of `A`.
    callback : callable, optional
        It is called with the current solution after each iteration.

    Returns
    -------
    x : ndarray
        The last iterate, of shape ``(n,)``.
    info : int
        0 if it has converged, or else `maxiter` if that was reached. It is -1 if NaN or infinity
        arose, and -10 or -11 if the method broke down by a division by zero.

    Examples
    --------
    >>> from sptensor.linalg import cg
    >>> cg(csr_array([[4, 1], [1, 3]]), [6, 7])
    (array([1., 2.]), 0)
    """
    system = System("cg", A, b, x0, M, rtol, atol, maxiter)
    if not system.b_norm:
        return system.b, 0
    x, (r, p, q) = system.x, (system.vector() for _ in range(3))
    residual = system.residual(r, is_first=True)
    square, previous = residual * residual, None
    for _ in range(system.maxiter):
        if (info := system.verdict(math.sqrt(square.real))) is not None:
            return x, info
        z = system.preconditioned(q, r)
        rho = square if z is r else sweep((), [(r, z)])[0]
        if not rho:
            return x, RHO_BREAKDOWN
        sweep([(p, [(1, z)] if previous is None else [(1, z), (rho / previous, p)])])
        system.multiply(q, p)
        (curvature,) = sweep((), [(p, q)])
        if not curvature:
            return x, OMEGA_BREAKDOWN
        alpha, previous = rho / curvature, rho
        if not cmath.isfinite(alpha) or not cmath.isfinite(curvature):
            return x, NOT_FINITE
        (square,) = sweep([(x, [(1, x), (alpha, p)]), (r, [(1, r), (-alpha, q)])], [(r, r)])
        if callback:
            callback(x.view())
    return x, system.maxiter


def bicgstab(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Array], object] | None = None,
) -> tuple[Array, int]:
    """Solve ``A @ x = b`` by the stabilised biconjugate gradient method (BiCGSTAB).

    Parameters
    ----------
    A, b, x0, rtol, atol, maxiter, M, callback : as for `cg`
        But `A` may be any square matrix.

    Returns
    -------
    x : ndarray
        The last iterate, of shape ``(n,)``.
    info : int
        As for `cg`.

    Examples
    --------
    >>> from sptensor.linalg import bicgstab
    >>> bicgstab(csr_array([[4, 1], [-1, 3]]), [6, 5])
    (array([1., 2.]), 0)
    """
    system = System("bicgstab", A, b, x0, M, rtol, atol, maxiter)
    if not system.b_norm:
        return system.b, 0
    x, (r, shadow, p, v, t) = system.x, (system.vector() for _ in range(5))
    scratch = [system.vector() if system.precondition else r for _ in range(2)]
    tiny = float(np.finfo(system.dtype).eps) ** 2
    system.residual(r, is_first=True)
    (square,) = sweep([(shadow, [(1, r)])], [(r, r)])
    rho, previous, alpha, omega = square, None, 0, 0
    for _ in range(system.maxiter):
        if (info := system.verdict(math.sqrt(square.real))) is not None:
            return x, info
        if math.hypot(rho.real, rho.imag) < tiny:
            return x, RHO_BREAKDOWN
        if previous is None:
            sweep([(p, [(1, r)])])
        elif math.hypot(omega.real, omega.imag) < tiny:
            return x, OMEGA_BREAKDOWN
        else:
            beta = rho / previous * (alpha / omega)
            sweep([(p, [(1, r), (beta, p), (-beta * omega, v)])])
        direction = system.preconditioned(scratch[0], p)
        system.multiply(v, direction)
        (projection,) = sweep((), [(shadow, v)])
        if not projection:
            return x, OMEGA_BREAKDOWN
        alpha, previous = rho / projection, rho
        (square,) = sweep([(r, [(1, r), (-alpha, v)])], [(r, r)])
        if (info := system.verdict(math.sqrt(square.real))) is not None:
            if not info:
                sweep([(x, [(1, x), (alpha, direction)])])
            return x, info
        correction = system.preconditioned(scratch[1], r)
        system.multiply(t, correction)
        along, length = sweep((), [(t, r), (t, t)])
        if not length:
            return x, OMEGA_BREAKDOWN
        if not cmath.isfinite(omega := along / length):
            return x, NOT_FINITE
        square, rho = sweep(
            [(x, [(1, x), (alpha, direction), (omega, correction)]), (r, [(1, r), (-omega, t)])],
            [(r, r), (shadow, r)],
        )
        if callback:
            callback(x.view())
    return x, system.maxiter
