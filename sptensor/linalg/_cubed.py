"""The outermost eigenvalues of a symmetric matrix, from ARPACK's iteration on its cube.

Cubing keeps the eigenvectors and the order of the eigenvalues, and widens the gaps between the
outermost. ARPACK then takes about half the steps, and with short rows those cost far more than the
products. That gains 1.5x for 20 eigenvalues of a graph with 12 entries a row.
"""

from typing import Any

import numpy as np
from scipy.sparse.linalg import ArpackError, LinearOperator

from sptensor._arrays.base import sparray
from sptensor._interop.borrow import Call
from sptensor.linalg._operator import stored

# With fewer rows or eigenvalues, ARPACK's steps are too cheap to be worth saving.
_MIN_ROWS, _MIN_VALUES = 1000, 10
# How far the root mean square of the eigenvalues may lie below the bound on them.
_MAX_SPREAD = 16
# The residual that rounding may leave, in units of the precision times that bound.
_ROUNDING = 500


def _is_suitable(A: sparray, call: Call) -> bool:
    """Whether this is a plain problem, with steps of our choosing, and its products are cheap."""
    size, k = A.shape[0], call["k"]
    return bool(
        all(call[key] is None for key in ("M", "sigma", "maxiter", "ncv"))
        and call["which"] in ("LM", "LA")
        and A.dtype.kind == "f"
        and A.shape[1] == size >= _MIN_ROWS
        and isinstance(k, int | np.integer)
        and k >= _MIN_VALUES
        and A.nnz <= k * size
    )


def _bound(A: sparray, k: int, which: str) -> float:
    """Return a bound on the eigenvalues, or 0 if those wanted may be near 0, where cubes crowd."""
    sizes = abs(A)
    sums = sizes @ np.ones(A.shape[1], A.dtype)
    if not 0 < (bound := float(sums.max())) < np.inf:
        return 0
    # The positive end must be the outer one. Perron's theorem shows that, or Gershgorin's.
    if which == "LA" and A.data.min() < 0:
        diagonal = A.diagonal()
        if (sums - 2 * diagonal).max() > diagonal.mean():
            return 0
    # The squares of the eigenvalues add up to those of the entries, and k of them may be outliers.
    squares = np.square(sizes.data / bound).sum() - k
    return bound if squares * _MAX_SPREAD**2 >= A.shape[0] else 0


def try_cubed(call: Call) -> Any:
    """Answer a call of `eigsh`, or return None if the matrix itself is the better operator."""
    A, which = stored(call["A"]), call["which"]
    if A is None or not _is_suitable(A, call):
        return None
    if not (bound := _bound(A.tocsr(), call["k"], which)):
        return None
    # The wanted cubes are scaled to about 1, where ARPACK's tolerance is relative.
    times, factor = call["A"]._matvec, (4 / bound) ** 3
    cubed = LinearOperator(A.shape, lambda x: times(times(times(x))) * factor, dtype=A.dtype)
    # The relative residual of `A` is at most 4/3 that of its cube.
    changes = {"A": cubed, "tol": call["tol"] / 2, "return_eigenvectors": True}
    try:
        _, vectors = call.function(**{**call.given, **changes})
    except ArpackError:
        return None
    images = A @ vectors
    # Rayleigh quotients. NumPy adds contiguous columns pairwise, which is accurate.
    tops, bottoms = (np.multiply(vectors, x, order="F").sum(0) for x in (images, vectors))
    values = tops / bottoms
    allowed = max(call["tol"], 0) * abs(values) + _ROUNDING * np.finfo(A.dtype).eps * bound
    if not (np.linalg.norm(images - vectors * values, axis=0) <= allowed).all():
        return None
    if not call["return_eigenvectors"]:  # SciPy then lists the outermost last.
        return values[np.argsort(abs(values) if which == "LM" else values)]
    order = np.argsort(values)
    return values[order], vectors.take(order, 1)
