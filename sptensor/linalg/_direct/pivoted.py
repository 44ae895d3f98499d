"""SuperLU's factors, for the matrices that need partial pivoting or that it is faster on.

Demmel, Eisenstat, Gilbert, Li and Liu, "A supernodal approach to sparse partial pivoting", SIAM J.
Matrix Anal. Appl. 20, 1999.
"""

from importlib import import_module
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from sptensor._arguments.extras import require
from sptensor._arrays.holder import wrap
from sptensor._interop.borrow import as_ours, as_scipy
from sptensor._typing import Array
from sptensor.linalg._direct.matrix import Matrix


class Pivoted:
    """SciPy's factorisation, with the attributes of `Supernodal`."""

    plan = None

    def __init__(self, a: Matrix) -> None:
        splu = require("scipy.sparse.linalg", "scipy").splu
        columns = as_scipy(a.function, "'a'", wrap(a.rows), "csc")
        if import_module("sptensor.linalg._superlu").lacks_pivots(columns):
            raise LinAlgError(f"{a.function}: the matrix is singular, by its pattern alone")
        try:
            self.factors = splu(columns)
        except RuntimeError as error:
            if "singular" not in str(error):
                raise
            raise LinAlgError(f"{a.function}: the matrix is exactly singular") from None
        self.shape, self.nnz = self.factors.shape, self.factors.nnz
        self.perm_r, self.perm_c = self.factors.perm_r.copy(), self.factors.perm_c.copy()

    def solve(self, b: Array, is_transposed: bool) -> Array:
        return np.ascontiguousarray(self.factors.solve(b, "T" if is_transposed else "N"))

    @property
    def pivots(self) -> Array:
        return np.asarray(self.factors.U.diagonal())

    @property
    def L(self) -> Any:
        return as_ours(self.factors.L)

    @property
    def U(self) -> Any:
        return as_ours(self.factors.U)
