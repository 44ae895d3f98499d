"""SciPy's `spsolve`, `splu`, `factorized` and `inv`, by the method that suits the matrix.

Bad input goes on to SciPy's functions, so the errors are their own. So does a tiny matrix, unless
its rows differ so much in size that SuperLU may choose bad pivots.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from scipy.sparse.linalg import MatrixRankWarning

from sptensor._api.creation import eye_array
from sptensor._api.stacking import hstack
from sptensor._arguments.messages import warn
from sptensor._arrays.compressed import csc_array
from sptensor._arrays.gate import as_cpu_storage, borrow, is_sparse
from sptensor._backend.cpu.arrays import as_contiguous
from sptensor._core.dtypes import accumulator, dtype_code
from sptensor._interop.borrow import Call
from sptensor._tuning import direct as tuning
from sptensor._typing import AnyStorage, Array
from sptensor.linalg._direct.factorization import Factorization, as_factorization
from sptensor.linalg._direct.matrix import MAX_SIZE, Matrix
from sptensor.linalg._direct.methods import Solver, try_factorise, try_solve
from sptensor.linalg._direct.pivoted import Pivoted
from sptensor.linalg._operands import inexact
from sptensor.linalg._superlu import SuperLU

NAMES = ("factorized", "inv", "splu", "spsolve")


class AsSuperLU:
    """A factorisation that takes the arguments of SciPy's, and has only its attributes."""

    def __init__(self, factors: Factorization) -> None:
        self._factors = factors

    def __dir__(self) -> list[str]:
        return ["L", "U", "nnz", "perm_c", "perm_r", "shape", "solve"]

    def __getattr__(self, name: str) -> Any:
        if name not in dir(self):
            raise AttributeError(f"'SuperLU' object has no attribute {name!r}")
        return getattr(self._factors, name)

    def solve(self, rhs: Any, trans: str = "N") -> Array:
        dtype = self._factors.dtype
        if isinstance(rhs, np.ndarray):
            rhs = np.asarray(rhs).astype(dtype, casting="safe", copy=False)
        trans = trans.upper() if isinstance(trans, str) else trans
        return self._factors.solve(np.asarray(rhs, dtype), trans)


def try_direct(call: Call) -> Any:
    """Answer the call, or return None."""
    name = call.name
    # These options ask for something of SuperLU's own factors.
    is_particular = call.get("diag_pivot_thresh") is not None or call.get("options")
    orderings = None, "COLAMD", "MMD_ATA", "MMD_AT_PLUS_A"
    if not is_sparse(call["A"]) or is_particular or call.get("permc_spec") not in orderings:
        return None
    a = as_cpu_storage(name, "'A'", call["A"])
    size = a.shape[0] if a.shape else 0
    if a.shape != (size, size) or not 0 < size <= min(MAX_SIZE, a.data.size):
        return None
    if name == "inv":
        return _spsolve(name, a, eye_array(size, dtype=inexact(a.data.dtype), format="csc"))
    if name == "spsolve" and is_sparse(call["b"]):
        return _spsolve(name, a, borrow(name, "'b'", call["b"]))
    if a.data.size < tuning.MIN_ENTRIES and not Matrix.of(name, a).has_uneven_rows:
        return None
    if name == "spsolve":
        return _spsolve(name, a, np.asarray(call["b"]))
    if not (matrix := Matrix.of(name, a)).survey.is_finite:
        return None
    with _as_runtime_error():
        solver = try_factorise(matrix) or Solver(Pivoted(matrix))
        if isinstance(solver.factors, Pivoted) and solver.factors.scales is None:
            factors = solver.factors.superlu
        else:
            factors = AsSuperLU(as_factorization(matrix, solver))
    return SuperLU(factors) if name == "splu" else factors.solve


@contextmanager
def _as_runtime_error() -> Iterator[None]:
    """Report a singular matrix with SciPy's class and words."""
    try:
        yield
    except LinAlgError as error:
        is_by_pattern = "pattern" in str(error)
        raise RuntimeError(str(error) if is_by_pattern else "Factor is exactly singular") from None


def dense_blocks(b: Any) -> Iterator[Array]:
    """Yield a sparse right-hand side a few columns at a time, so that it is never dense whole."""
    return (b[:, k : k + 32].toarray() for k in range(0, b.shape[1], 32))


def _spsolve(name: str, a: AnyStorage, b: Any) -> Any:
    size = a.shape[0]
    if b.ndim not in (1, 2) or b.shape[0] != size or not b.size or dtype_code(b.dtype) is None:
        return None
    dtype = np.promote_types(inexact(a.data.dtype), accumulator(b.dtype))
    if not (matrix := Matrix.of(name, a, dtype)).survey.is_finite:
        return None
    if not is_sparse(b):
        return _solve_dense(matrix, b)
    if b.size == size:
        return _solve_dense(matrix, b.toarray())
    blocks = dense_blocks(b.tocsc())
    with _as_runtime_error():
        solve = (try_factorise(matrix) or Solver(Pivoted(matrix))).solve
        return hstack([csc_array(solve(as_contiguous(x).astype(dtype))) for x in blocks], "csc")


def _solve_dense(a: Matrix, b: Array) -> Array:
    columns = as_contiguous(b.reshape(a.size, -1)).astype(a.dtype, copy=False)
    try:
        if (x := try_solve(a, columns)) is None:
            x = Pivoted(a).solve(columns, False)
    except LinAlgError:
        warn("Matrix is exactly singular", MatrixRankWarning)
        x = np.full_like(columns, np.nan)
    return x.reshape(-1) if b.size == a.size else x
