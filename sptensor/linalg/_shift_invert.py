"""ARPACK's iteration on our factorisations, for a shift `sigma` or a mass matrix `M`."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from scipy.sparse.linalg import LinearOperator

from sptensor._api.creation import diags_array, eye_array
from sptensor._arrays.base import sparray
from sptensor._arrays.gate import cpu_storage
from sptensor._interop.borrow import Call, as_scipy
from sptensor._typing import Array
from sptensor.linalg._direct.factorization import Factorization, as_factorization
from sptensor.linalg._direct.matrix import Matrix
from sptensor.linalg._direct.methods import Solver, try_factorise
from sptensor.linalg._direct.pivoted import Pivoted
from sptensor.linalg._operator import stored

_MAX_MOVES = 4


def _factorise(function: str, array: sparray) -> Factorization:
    a = Matrix.of(function, cpu_storage(function, array))
    return as_factorization(a, try_factorise(a, may_be_singular=True) or Solver(Pivoted(a)))


def _factorise_shifted(function: str, shifted: sparray, A: sparray) -> Factorization:
    """If the shift is exactly an eigenvalue, change the diagonal as rounding might have."""
    try:
        return _factorise(function, shifted)
    except LinAlgError:
        sizes = abs(shifted).sum(1) + abs(A).sum(1)
        if not sizes.any():
            raise
    sizes = np.maximum(sizes, sizes[sizes > 0].min())
    return _factorise(function, shifted + diags_array(4 * np.finfo(A.dtype).eps * sizes))


def _inverse(call: Call, make_matrix: Callable[[], sparray]) -> Any:
    """Factorise at the first solve, so that SciPy has checked the arguments by then."""
    name, A = call.name, call["A"]

    @cache
    def factors() -> Factorization:
        if call["sigma"] is None or (unshifted := stored(A)) is None:
            return _factorise(name, make_matrix())
        return _factorise_shifted(name, make_matrix(), unshifted)

    def solve(x: Any) -> Any:
        try:
            result = factors().solve(x)
        except LinAlgError as error:
            raise RuntimeError(str(error)) from None  # As SciPy reports a singular matrix.
        if not np.isfinite(result).all():
            raise RuntimeError(f"{name}: the factor is so nearly singular that a solve overflows")
        return result

    return LinearOperator(A.shape, solve, dtype=A.dtype)


def _add_inverse(call: Call) -> None:
    """Give the call the `OPinv` or `Minv` that SciPy would get from SuperLU."""
    A, M, sigma = stored(call["A"]), stored(call["M"]), call["sigma"]
    if sigma is None:
        if M is not None and call["Minv"] is None:
            call["Minv"] = _inverse(call, lambda: M)
    elif A is not None and sigma == 0:
        call["OPinv"] = _inverse(call, lambda: A)
    elif A is not None and call["M"] is None:
        call["OPinv"] = _inverse(call, lambda: A - sigma * eye_array(A.shape[0]))
    elif A is not None and M is not None:
        call["OPinv"] = _inverse(call, lambda: A - sigma * M)
    else:  # Beside a dense matrix, SciPy factorises the dense difference.
        for key, matrix in ("A", A), ("M", M):
            if matrix is not None:
                call[key] = as_scipy(call.name, f"'{key}'", matrix)


def _needed_move(call: Call, values: Array, vectors: Array) -> float:
    """Return how far to move a shift that is so near an eigenvalue as to spoil the pairs, or 0.

    The huge error of each solve then lies along that eigenvector. This does no harm to a simple
    eigenvalue of a symmetric matrix, but otherwise the other pairs may have no right digit.
    """
    A, M = stored(call["A"]), stored(call["M"])
    if A is None or (M is None and call["M"] is not None):
        return 0
    epsilon, gaps = float(np.finfo(values.dtype).eps), values - call["sigma"]
    size_a, size_m = (1 if x is None else float(abs(x).sum(1).max()) for x in (A, M))
    nearest = gaps[abs(gaps).argmin()]
    least = max(epsilon**0.2 * float(abs(gaps).max()), 100 * epsilon * size_a / size_m)
    if not abs(nearest) < least:
        return 0
    residuals = A @ vectors - (vectors if M is None else M @ vectors) * values
    errors = abs(residuals).max(0) / abs(vectors).max(0) / (size_a + size_m * abs(values))
    if errors.max() <= max(call["tol"], epsilon ** (2 / 3)):
        return 0
    # Down keeps the lowest modes the nearest. With another `which`, the side of each value matters.
    return -2 * least if call["which"] == "LM" or nearest.real >= 0 else 2 * least


def _shifted_pairs(call: Call) -> Any:
    if call["OPinv"] is not None:
        return call.run()
    for _ in range(_MAX_MOVES):
        _add_inverse(call)
        pairs = call.run()
        if not (len(pairs[0]) and (move := _needed_move(call, *pairs))):
            return pairs
        call["sigma"] = call["sigma"] + move
    raise RuntimeError(f"{call.name}: 'sigma' is too near an eigenvalue to find the others")


def run_with_inverse(call: Call) -> Any:
    """Answer a call of `eigs` or `eigsh`, and factorise if it needs that."""
    if call["sigma"] is None:
        _add_inverse(call)
        return call.run()
    # The vectors check the values. Without them SciPy gives 0 for a complex shift of a real matrix.
    wants_vectors, call["return_eigenvectors"] = call["return_eigenvectors"], True
    pairs = _shifted_pairs(call)
    return pairs if wants_vectors else pairs[0]
