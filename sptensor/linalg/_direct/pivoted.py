"""SuperLU's factors, for the matrices that need partial pivoting or that it is faster on.

Demmel, Eisenstat, Gilbert, Li and Liu, "A supernodal approach to sparse partial pivoting", SIAM J.
Matrix Anal. Appl. 20, 1999.
"""

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from sptensor._arguments.extras import require
from sptensor._backend.cpu.arrays import as_contiguous
from sptensor._core.kernels.matching import match
from sptensor._interop.accelerate.functions import original
from sptensor._interop.borrow import as_ours
from sptensor._tuning import direct as tuning
from sptensor._typing import Array
from sptensor.linalg._direct.matrix import Matrix


def superlu_of(a: Matrix) -> Any:
    if not a.survey.diagonal.all():  # SuperLU writes out of bounds if the pattern is singular.
        partners, owners = np.empty((2, a.size), np.int32)
        match(partners, owners, *a.transposed.parts[1:], a.size)
        if partners.min() < 0:
            raise LinAlgError(f"{a.function}: the factor is exactly singular, by its pattern alone")
    splu, columns = original(require("scipy.sparse.linalg", "scipy"), "splu"), a.transposed.rows
    matrix = require("scipy.sparse", "scipy").csc_array(
        (columns.data, columns.indices, columns.indptr), shape=columns.shape
    )
    matrix.has_canonical_format = True
    try:
        is_thin = len(columns.data) <= tuning.MAX_ENTRIES_PER_ROW_FOR_THIN_PANELS * a.size
        return splu(matrix, relax=1, panel_size=1 if is_thin and a.survey.unmatched else 8)
    except RuntimeError as error:
        # After a column without a pivot, SuperLU may give up on a later supernode.
        if "singular" not in str(error) and "failed to factorize" not in str(error):
            raise
        raise LinAlgError(f"{a.function}: the factor is exactly singular") from None


class Pivoted:
    """SuperLU's factors, with the attributes of `Supernodal`. A zero pivot is a LinAlgError."""

    plan = None

    def __init__(self, a: Matrix) -> None:
        self.shape, self.superlu = (a.size, a.size), superlu_of(a)

    def solve(self, b: Array, is_transposed: bool) -> Array:
        return as_contiguous(self.superlu.solve(b, "T" if is_transposed else "N"))

    @property
    def nnz(self) -> int:
        return int(self.superlu.nnz)

    @property
    def pivots(self) -> Array:
        return np.asarray(self.superlu.U.diagonal())

    @property
    def perm_r(self) -> Array:
        return np.array(self.superlu.perm_r)

    @property
    def perm_c(self) -> Array:
        return np.array(self.superlu.perm_c)

    @property
    def L(self) -> Any:
        return as_ours(self.superlu.L)

    @property
    def U(self) -> Any:
        return as_ours(self.superlu.U)
