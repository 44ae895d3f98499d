"""Spectral transformations: operators with a matrix's eigenvectors, on which ARPACK runs."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy.sparse.linalg import ArpackError, LinearOperator

from sptensor._api.building import eye_array
from sptensor._arrays.base import sparray
from sptensor._interop.borrow import Call, as_scipy
from sptensor.linalg._direct.automatic import factorise
from sptensor.linalg._operator import stored

# With fewer rows, ARPACK's steps are too cheap to be worth saving.
_MIN_ROWS_TO_CUBE = 1000
# How far the root mean square of the eigenvalues may lie below the bound on them, for cubing.
_MAX_SPREAD = 16
# The residual that rounding may leave, in units of the precision times that bound.
_ROUNDING = 200


def _inverse(call: Call, make_matrix: Callable[[], sparray]) -> Any:
    """Factorise at the first solve, so that SciPy has checked the arguments by then."""
    factors = cache(lambda: factorise(call.name, make_matrix()))

    def solve(x: Any) -> Any:
        is_wider = x.dtype.kind == "c" and factors().dtype.kind != "c"
        return factors().solve(x if is_wider else x.astype(factors().dtype, copy=False))

    return LinearOperator(call["A"].shape, solve, dtype=call["A"].dtype)


def add_inverse(call: Call) -> None:
    """Give `eigs` or `eigsh` the `OPinv` or `Minv` that SciPy would get from SuperLU."""
    A, M, sigma = stored(call["A"]), stored(call["M"]), call["sigma"]
    if sigma is None:
        if M is not None and call["Minv"] is None:
            call["Minv"] = _inverse(call, lambda: M)
    elif call["OPinv"] is not None:
        return
    elif A is not None and sigma == 0:
        call["OPinv"] = _inverse(call, lambda: A)
    elif A is not None and call["M"] is None:
        call["OPinv"] = _inverse(call, lambda: A - sigma * eye_array(A.shape[0], format="csr"))
    elif A is not None and M is not None:
        call["OPinv"] = _inverse(call, lambda: A - sigma * M)
    else:  # Beside a dense matrix, SciPy factorises the dense difference.
        for key, matrix in ("A", A), ("M", M):
            if matrix is not None:
                call[key] = as_scipy(call.name, f"'{key}'", matrix)


def _bound_for_cubing(A: sparray, k: int, which: str) -> float:
    """Return a bound on the eigenvalues, or 0 unless the wanted ones are sure to be far from 0."""
    if which != "LM" and {"LA": 1, "SA": -1}[which] * A.trace() < 0:
        return 0
    sizes = abs(A.tocsr())
    bound = float((sizes @ np.ones(A.shape[1], A.dtype)).max())
    if not 0 < bound < np.inf:
        return 0
    # The squares of the eigenvalues add up to those of the entries, and k of them may be outliers.
    squares = np.square(sizes.data / bound).sum() - k
    return bound if squares * _MAX_SPREAD**2 >= A.shape[0] else 0


def try_cubed(call: Call) -> Any:
    """Answer `eigsh` from the eigenvectors of ``A @ A @ A``, or return None.

    Cubing keeps the order of the eigenvalues, and widens the gaps between the outermost. ARPACK
    then takes about half the steps, and with short rows those cost far more than the products.
    """
    A, k, which = stored(call["A"]), call["k"], call["which"]
    if A is None or A.dtype.kind != "f" or which not in ("LM", "LA", "SA"):
        return None
    if any(call[key] is not None for key in ("M", "sigma", "maxiter", "ncv")):
        return None
    size = A.shape[0]
    if size != A.shape[1] or size < _MIN_ROWS_TO_CUBE or not isinstance(k, int | np.integer):
        return None
    if A.nnz > max(k, 10) * size or not (bound := _bound_for_cubing(A, k, which)):
        return None
    # Scaled so that the wanted cubes are near 1, and tolerances relative.
    times, factor = call["A"]._matvec, (4 / bound) ** 3
    cubed = LinearOperator(A.shape, lambda x: times(times(times(x))) * factor, dtype=A.dtype)
    # A relative residual of the cube bounds that of `A` within 4/3.
    changes = {"A": cubed, "tol": call["tol"] / 2, "return_eigenvectors": True}
    try:
        _, vectors = call.function(**{**call.given, **changes})
    except ArpackError:
        return None
    images = A @ vectors
    values = (vectors * images).sum(0, dtype=float) / np.square(vectors).sum(0, dtype=float)
    values = values.astype(A.dtype)
    allowed = max(call["tol"], 0) * abs(values) + _ROUNDING * np.finfo(A.dtype).eps * bound
    if not (np.linalg.norm(images - vectors * values, axis=0) <= allowed).all():
        return None
    return (values, vectors) if call["return_eigenvectors"] else values
