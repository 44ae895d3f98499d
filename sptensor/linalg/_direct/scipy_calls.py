"""SciPy's `spsolve`, `splu`, `factorized` and `inv`, where our factors can answer them.

Any other call goes on to SciPy, so the errors and warnings for bad input are its own.
"""

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from sptensor._api.creation import eye_array
from sptensor._api.stacking import hstack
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
# A sparse right-hand side is solved in dense blocks of so many columns.
_BLOCK = 32


class AsSuperLU:
    """A factorisation that takes the arguments of SciPy's, and has only its attributes."""

    def __init__(self, factors: Factorization) -> None:
        self._factors, self.shape, self.nnz = factors, factors.shape, factors.nnz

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
        return _solve_sparse(name, a, eye_array(size, dtype=inexact(a.data.dtype), format="csc"))
    if name == "spsolve" and is_sparse(call["b"]):
        return _solve_sparse(name, a, borrow(name, "'b'", call["b"]))
    if a.data.size < tuning.MIN_ENTRIES:
        return None
    if name == "spsolve":
        return _solve_dense(name, a, np.asarray(call["b"]))
    matrix = Matrix.of(name, a)
    if (solver := try_factorise(matrix)) is None:
        return None
    factors = AsSuperLU(as_factorization(matrix, solver))
    return SuperLU(factors) if name == "splu" else factors.solve


def _promoted(name: str, a: AnyStorage, b: Any) -> Matrix | None:
    if (
        b.ndim not in (1, 2)
        or b.shape[0] != a.shape[0]
        or not b.size
        or dtype_code(b.dtype) is None
    ):
        return None
    return Matrix.of(name, a, np.promote_types(inexact(a.data.dtype), accumulator(b.dtype)))


def _solve_dense(name: str, a: AnyStorage, b: Array) -> Array | None:
    if (matrix := _promoted(name, a, b)) is None:
        return None
    columns = as_contiguous(b.reshape(len(b), -1)).astype(matrix.dtype, copy=False)
    if (found := try_solve(matrix, columns)) is None:
        return None
    return found[0].reshape(-1) if b.size == len(b) else found[0]


def _solve_sparse(name: str, a: AnyStorage, b: Any) -> Any:
    if b.shape in ((a.shape[0],), (a.shape[0], 1)):
        return _solve_dense(name, a, b.toarray())
    if (matrix := _promoted(name, a, b)) is None or not matrix.survey.is_finite:
        return None
    b = b.tocsc()
    try:
        solver = try_factorise(matrix) or Solver(Pivoted(matrix))
        starts = range(0, b.shape[1], _BLOCK)
        blocks = (as_contiguous(b[:, k : k + _BLOCK].toarray()) for k in starts)
        return hstack([csc_array(solver.solve(x.astype(matrix.dtype))) for x in blocks], "csc")
    except LinAlgError:
        return None
