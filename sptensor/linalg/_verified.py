"""SciPy's Krylov solvers, run on a scaled problem and judged by the true residual."""

import cmath
import math
from functools import partial
from operator import length_hint
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from sptensor._arguments.values import as_values
from sptensor._interop.borrow import Call
from sptensor._typing import Array
from sptensor.linalg._operands import applying, as_operator, copy_vector, inexact
from sptensor.linalg._operator import for_iteration
from sptensor.linalg._scaling import Scaled, exponent_of, shifted, sweep
from sptensor.linalg._system import NOT_FINITE, System

_SHARED = "A", "b", "x0", "M", "rtol", "atol", "maxiter", "shift"
# These hand recycled products with `A` back to the caller, so `A` must stay unscaled.
_RECYCLING = "gcrotmk", "lgmres"
# The `istop` of `lsqr` and `lsmr` when they have not converged.
_UNCONVERGED = 7


class _Stop(Exception):
    """Ends SciPy's loop from the callback, with `info` for its argument."""


def _as_operator(
    solver: str, system: System, what: str, matrix: Any, scaled: Scaled | None = None
) -> Any:
    """Return a matrix or a function as a LinearOperator of norm near 1, as SciPy assumes."""
    scaled = scaled or Scaled(applying(system.function, what, matrix, system.dtype), 0)
    scaled.window = math.inf if solver in _RECYCLING else 0

    def times(adjoint: Any, x: Array) -> Array:
        out = np.empty(system.size, system.dtype)
        scaled(out, np.ascontiguousarray(x.reshape(-1), system.dtype), adjoint)
        return out

    backward = None
    if solver in ("bicg", "qmr"):
        if not hasattr(matrix, "shape"):
            raise TypeError(
                f"{system.function}: {what} is a function, but its adjoint is needed too"
            )
        product = for_iteration(system.function, what, matrix).rmatvec
        backward = partial(times, applying(system.function, what, product, system.dtype))
    return LinearOperator((system.size,) * 2, partial(times, None), backward, dtype=system.dtype)


def _as_system(call: Call) -> System:
    if call.name == "minres":  # SciPy's recurrence is in double precision.
        b = as_values(call.name, "argument #2 'b'", call["b"])
        call["b"] = b.astype(np.result_type(inexact(b.dtype), float))
    A = call["A"]
    if call.get("M") is None and hasattr(A, "psolve") and hasattr(A, "rpsolve"):
        pair = partial(LinearOperator, A.shape, dtype=A.dtype)
        if call.name != "qmr":
            call["M"] = pair(A.psolve, A.rpsolve)
        elif call["M1"] is None and call["M2"] is None:
            for name, side in ("M1", "left"), ("M2", "right"):
                call[name] = pair(
                    lambda x, s=side: A.psolve(x, s), lambda x, s=side: A.rpsolve(x, s)
                )
    if call["maxiter"] is None and call.name in ("minres", "tfqmr"):
        size = as_operator(call.name, "argument #1 'A'", A).shape[-1]
        call["maxiter"] = 5 * size if call.name == "minres" else min(10 * size, 10_000)
    arguments: list[Any] = [call.get(key, None if key == "M" else 0) for key in _SHARED]
    return System(call.name, *arguments)


def solve_square(call: Call) -> tuple[Array, int]:
    """Let SciPy solve for the correction to `x`, at the start and at each restart."""
    system, name, callback = _as_system(call), call.name, call["callback"]
    options = {key: value for key, value in call.given.items() if key not in _SHARED}
    A, right = _as_operator(name, system, "'A'", system.A, system.multiply), None
    if name == "qmr":
        for key in "M1", "M2":
            M = system.as_preconditioner(f"'{key}'", call[key])
            identity = LinearOperator(A.shape, np.asarray, np.asarray, dtype=system.dtype)
            options[key] = identity if M is None else _as_operator(name, system, f"'{key}'", M)
    elif system.M is not None:
        options["M"] = _as_operator(name, system, "'M'", system.M, system.precondition)
        if name == "tfqmr":  # SciPy's own preconditioning is right only if A and M commute.
            right = options.pop("M")
            A = A @ right

    def method(r: Array, goal: float) -> int | None:
        start, exponent, count, next_check = system.x.copy(), system.exponent, 0, 1

        def correct(correction: Array) -> None:
            correction = correction if right is None else right @ correction
            unit = shifted(1, exponent - system.multiply.exponent)
            terms = (1, start), (unit, np.ascontiguousarray(correction, system.dtype))
            sweep([(system.x, terms)])

        def after_step(correction: Array) -> None:
            nonlocal count, next_check
            next(system.steps, None)
            if not cmath.isfinite(correction[0]):
                raise _Stop(NOT_FINITE)
            if callback is not None:
                correct(correction)
                callback(system.x.view())
            # `minres` does not test the residual, so we do, ever more rarely: it costs a product.
            if name == "minres" and (count := count + 1) == next_check:
                next_check += 1 + count // 8
                correct(correction)
                if system.residual(r) <= system.target:
                    raise _Stop(None)

        options.update(rtol=0.0, maxiter=length_hint(system.steps), callback=after_step)
        if name != "minres":
            options["atol"] = goal
        try:
            correction, info = call.function(A, r.copy(), **options)
        except _Stop as stop:
            return stop.args[0]
        correct(correction)
        return info if info < 0 else None

    return system.solve(method)


def solve_least_squares(call: Call) -> tuple[Any, ...]:
    """Run `lsqr` or `lsmr` in double precision, which their solution has anyway."""
    name, x0, damp = call.name, call["x0"], call["damp"]
    A, given = for_iteration(name, "'A'", call["A"]), as_values(name, "'b'", call["b"])
    dtype = np.result_type(inexact(A.dtype), inexact(given.dtype), float)
    b = copy_vector(name, "'b'", np.atleast_1d(given.squeeze()), np.empty(A.shape[0], dtype))
    if not np.isfinite(b).all():
        raise ValueError(f"{name}: 'b' holds NaN or infinity")
    b_unit = 2.0 ** exponent_of(b)
    b /= b_unit
    probe = np.append(A.rmatvec(b), [damp]).astype(dtype)
    if not np.isfinite(probe).all():
        raise ValueError(f"{name}: 'A' or 'damp' holds NaN or infinity, or its product overflows")
    A_unit = 2.0 ** exponent_of(probe)
    A, damp, x_unit = A * (1 / A_unit), damp / A_unit, b_unit / A_unit
    call.update(A=A, b=b, damp=damp)
    if x0 is not None:
        call["x0"] = x0 = as_values(name, "'x0'", x0).astype(np.result_type(dtype, np.asarray(x0)))
        x0 /= x_unit
    start = 0 if x0 is None else x0.copy()
    x, stop, count, *estimates = call.run()
    if name == "lsqr":
        units = [b_unit, b_unit, A_unit, 1, A_unit * b_unit, x_unit, 1 / A_unit / A_unit]
    else:
        units = [b_unit, A_unit * b_unit, A_unit, 1, x_unit]
    if stop in (0, 1, 2) and b.any() and not _is_solution(call, x, x - start, estimates[2]):
        stop = _UNCONVERGED
    with np.errstate(over="ignore", invalid="ignore"):
        estimates = [np.where(v, v * unit, v)[()] for v, unit in zip(estimates, units, strict=True)]
    return x * x_unit, stop, count, *estimates


def _is_solution(call: Call, x: Array, correction: Array, A_norm: float) -> bool:
    """Repeat the two stopping tests of Paige and Saunders, on the true residual."""
    A, b, damp, norm = call["A"], call["b"], call["damp"], np.linalg.norm
    r, A_norm, x_norm = b - A.matvec(x), max(A_norm, 1), max(norm(x), norm(correction))
    r_norm = math.hypot(norm(r), damp * norm(correction))
    gradient = norm(A.rmatvec(r) - damp**2 * correction)
    rounding = 8 * np.finfo(float).eps * (norm(b) + A_norm * x_norm)
    return bool(
        r_norm <= call["btol"] * norm(b) + call["atol"] * A_norm * x_norm + rounding
        or gradient <= A_norm * (call["atol"] * r_norm + rounding)
    )
