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
from sptensor.linalg._direct.refinement import probe_error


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
    scales: Array | None = None  # The powers of two by which the rows were multiplied.

    def __init__(self, a: Matrix) -> None:
        self.shape, self.superlu = (a.size, a.size), superlu_of(a)
        # Partial pivoting favours large rows, whatever their entries. Evening the rows out mends
        # that, but harms a matrix whose columns were the cause, so the better factors are kept.
        if not a.has_uneven_rows:
            return
        if (error := probe_error(a, self.solve)) <= a.epsilon**tuning.UNREFINED_DIGITS:
            return
        plain, limits = self.superlu, np.finfo(a.dtype)
        powers = np.clip(-np.frexp(a.survey.largest)[1], limits.minexp, -limits.minexp)
        self.scales = np.ldexp(limits.dtype.type(1), powers)
        self.superlu = superlu_of(a.with_data(a.rows.data * a.row_of_entries(self.scales)))
        if not probe_error(a, self.solve) < error:
            self.superlu, self.scales = plain, None

    def solve(self, b: Array, is_transposed: bool) -> Array:
        if self.scales is None:
            return as_contiguous(self.superlu.solve(b, "T" if is_transposed else "N"))
        scales, solve = self.scales[:, None], self.superlu.solve
        with np.errstate(all="ignore"):
            return as_contiguous(solve(b, "T") * scales if is_transposed else solve(b * scales))

    def _unscaled(self, name: str) -> Any:
        """Return L or U of the matrix as it was given."""
        factor = getattr(self.superlu, name)
        if self.scales is not None:
            scales, factor = self.scales[np.argsort(self.perm_r)], factor.copy()
            columns = np.repeat(scales, np.diff(factor.indptr)) if name == "L" else 1
            factor.data *= columns / scales[factor.indices]
        return factor

    @property
    def nnz(self) -> int:
        return int(self.superlu.nnz)

    @property
    def pivots(self) -> Array:
        return np.asarray(self._unscaled("U").diagonal())

    @property
    def perm_r(self) -> Array:
        return np.array(self.superlu.perm_r)

    @property
    def perm_c(self) -> Array:
        return np.array(self.superlu.perm_c)

    @property
    def L(self) -> Any:
        return as_ours(self._unscaled("L"))

    @property
    def U(self) -> Any:
        return as_ours(self._unscaled("U"))
