"""Iterative refinement, and the other checks on factors that were not fully pivoted.

Arioli, Demmel and Duff, "Solving sparse linear systems with sparse backward error", SIAM J. Matrix
Anal. Appl. 10, 1989.
"""

import math
from collections.abc import Callable

import numpy as np

from sptensor._backend.cpu.products import times_dense
from sptensor._core.direct.residual import residual
from sptensor._core.runtime import pages
from sptensor._tuning import direct as tuning
from sptensor._typing import Array
from sptensor.linalg._direct.matrix import Matrix

# It takes a C-contiguous matrix, and whether to solve with the transpose.
Solve = Callable[[Array, bool], Array]

# Drawing these for each call would slow small solves by 10%.
_WEIGHTS = np.random.default_rng(0).uniform(0.25, 1, 1021)


def try_refined(
    a: Matrix, solve: Solve, b: Array, is_transposed: bool, worst: float = 1e-2
) -> Array | None:
    """Solve with a backward error at rounding level, unless the first one is over `worst`."""
    parts = (a.transposed if is_transposed else a).parts
    x, r = solve(b, is_transposed), pages.empty(b.shape, b.dtype)
    enough = tuning.MAX_BACKWARD_ERROR * a.epsilon
    underflow = float(np.finfo(b.dtype).tiny) / a.epsilon
    error = residual(r, *parts, x, b, np.full(b.shape[1], underflow))
    if error <= enough:
        return x
    if error == math.inf and not (are_finite := np.isfinite(b).all(axis=0)).all():
        # The other columns have no better answer.
        rest = try_refined(a, solve, b.compress(are_finite, axis=1), is_transposed, worst)
        if rest is None:
            return None
        x[:, are_finite] = rest
        return x
    with np.errstate(all="ignore"):
        if error > worst and residual(r, *parts, x, b, _largest(x) + underflow) > worst:
            return None
        # An unknown that should be zero never has a small relative error, so from now on each
        # counts as some share of the largest.
        previous = math.inf
        while True:
            x += solve(r, is_transposed)
            largest = _largest(x)
            error = residual(r, *parts, x, b, largest * math.sqrt(a.epsilon) + underflow)
            if error <= enough:
                return x
            if not error < previous / 8:
                break
            previous = error
    is_close = error <= tuning.MAX_STALLED_ERROR * a.epsilon
    return x if is_close and residual(r, *parts, x, b, largest + underflow) <= a.epsilon else None


def _largest(x: Array) -> Array:
    """Return the largest real or imaginary part in each column."""
    parts = x.view(np.finfo(x.dtype).dtype)
    if x.shape[1] == 1:
        return np.array([abs(parts).max()], float)
    return np.asarray(abs(parts).max(axis=0).reshape(x.shape[1], -1).max(axis=1), float)


def probe(a: Matrix, seed: int = 0) -> Array:
    """Return a fixed column with no structure, on the scale of the rows."""
    weights = np.random.default_rng(seed).uniform(0.25, 1, a.size)
    return np.asarray((weights * np.sqrt(a.survey.largest))[:, None], a.dtype)


def probe_error(a: Matrix, solve: Solve) -> float:
    """Return the componentwise backward error of one solve."""
    b = probe(a)
    return float(residual(np.empty_like(b), *a.parts, solve(b, False), b, np.zeros(1)))


def tiny_pivot(a: Matrix) -> float:
    """Bound what rounding leaves of a pivot that should be zero, relative to its row."""
    return min(1e-2, max(math.sqrt(a.epsilon), 10 * a.size * a.epsilon))


def is_nearly_singular(a: Matrix, solve: Solve, *, is_trusted: bool = False) -> bool:
    """Whether rounding each entry of the matrix could make it singular.

    If so, any two solves give nearly its right and left null vectors x and y, and y A x is lost in
    the rounding of its terms. The test does not depend on how rows and columns are scaled.
    """
    b = probe(a)
    with np.errstate(all="ignore"):
        x, y = solve(b, False), solve(probe(a, 1), True)
        y /= abs(y).max()
        sizes = a.rows.with_data(abs(a.rows.data))
        terms = (abs(y) * times_dense(a.function, sizes, abs(x))).sum(dtype=float)
        # A x is b but for the factors' own rounding, which can be all that makes them regular.
        images = b, times_dense(a.function, a.rows, x)
        if min(abs((y * z).sum(dtype=complex)) for z in images) > a.epsilon / 2 * terms:
            return False
        # Unstable factors may be singular though the matrix is not. Pivoted or checked ones are
        # trusted, and allowed the noise that fill leaves where a null vector has zeros.
        floor = np.array([float(abs(x).max()) * (1 if is_trusted else math.sqrt(a.epsilon))])
    return residual(y, *a.parts, x, b, floor) <= tuning.MAX_STALLED_ERROR * a.epsilon


def is_singular_after_pivoting(a: Matrix, solve: Solve) -> bool:
    """The same, but quick where it is false, for factors with partial pivoting.

    The noise in a row that should vanish may grow to a large pivot, so the sign to look for is a
    large solution.
    """
    b = np.resize(_WEIGHTS, a.size) * a.survey.largest
    size = float(abs(solve(np.asarray(b[:, None], a.dtype), False)).max())
    return not size * tiny_pivot(a) < 1 and is_nearly_singular(a, solve, is_trusted=True)


def is_huge(a: Matrix, x: Array) -> bool:
    """Whether the solution for `probe` shows a condition number near 1 / epsilon."""
    with np.errstate(all="ignore"):
        return bool((abs(x[:, 0]) * np.sqrt(a.survey.largest)).max() * a.epsilon > 1e-2)
