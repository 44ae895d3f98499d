"""The inverses with which ARPACK iterates, for a shift `sigma` or a mass matrix `M`."""

from collections.abc import Callable
from functools import cache
from typing import Any

from numpy.linalg import LinAlgError
from scipy.sparse.linalg import LinearOperator

from sptensor._api.creation import eye_array
from sptensor._arrays.base import sparray
from sptensor._arrays.gate import cpu_storage
from sptensor._interop.borrow import Call, as_scipy
from sptensor.linalg._direct.factorization import Factorization, as_factorization
from sptensor.linalg._direct.matrix import Matrix
from sptensor.linalg._direct.methods import Solver, try_factorise
from sptensor.linalg._direct.pivoted import Pivoted
from sptensor.linalg._operator import stored


def _factorise(function: str, array: sparray) -> Factorization:
    """A shift at an eigenvalue does no harm: the huge error of each solve is its eigenvector."""
    a = Matrix.of(function, cpu_storage(function, array))
    return as_factorization(a, try_factorise(a) or Solver(Pivoted(a)))


def _inverse(call: Call, make_matrix: Callable[[], sparray]) -> Any:
    """Factorise at the first solve, so that SciPy has checked the arguments by then."""
    name, A = call.name, call["A"]
    factors = cache(lambda: _factorise(name, make_matrix()))

    def solve(x: Any) -> Any:
        try:
            return factors().solve(x)
        except LinAlgError as error:
            raise RuntimeError(str(error)) from None  # As SciPy reports a singular matrix.

    return LinearOperator(A.shape, solve, dtype=A.dtype)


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
        call["OPinv"] = _inverse(call, lambda: A - sigma * eye_array(A.shape[0]))
    elif A is not None and M is not None:
        call["OPinv"] = _inverse(call, lambda: A - sigma * M)
    else:  # Beside a dense matrix, SciPy factorises the dense difference.
        for key, matrix in ("A", A), ("M", M):
            if matrix is not None:
                call[key] = as_scipy(call.name, f"'{key}'", matrix)
