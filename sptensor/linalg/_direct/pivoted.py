"""Factors with partial pivoting, from SciPy: SuperLU's, and LAPACK's for a narrow band.

Demmel, Eisenstat, Gilbert, Li and Liu, "A supernodal approach to sparse partial pivoting", SIAM J.
Matrix Anal. Appl. 20, 1999.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from sptensor._arguments.extras import require
from sptensor._backend.cpu.arrays import as_contiguous
from sptensor._core.kernels.matching import match
from sptensor._interop.borrow import as_ours
from sptensor._tuning import direct as tuning
from sptensor._typing import Array
from sptensor.linalg._direct.matrix import Matrix


def _superlu(a: Matrix) -> Any:
    if not a.survey.diagonal.all():  # SuperLU writes out of bounds if the pattern is singular.
        partners, owners = np.empty((2, a.size), np.int32)
        match(partners, owners, *a.transposed.parts[1:], a.size)
        if partners.min() < 0:
            raise LinAlgError(f"{a.function}: the factor is exactly singular, by its pattern alone")
    splu, columns = require("scipy.sparse.linalg", "scipy").splu, a.transposed.rows
    matrix = require("scipy.sparse", "scipy").csc_array(
        (columns.data, columns.indices, columns.indptr), shape=columns.shape
    )
    matrix.has_canonical_format = True
    try:
        return splu(matrix, **tuning.SUPERLU_OPTIONS)
    except RuntimeError as error:
        if "singular" not in str(error):
            raise
        raise LinAlgError(f"{a.function}: the factor is exactly singular") from None


class Pivoted:
    """SuperLU's factors, with the attributes of `Supernodal`. A zero pivot is a LinAlgError."""

    plan = None

    def __init__(self, a: Matrix) -> None:
        self.shape, self.superlu = a.rows.shape, _superlu(a)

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


class Banded(Pivoted):
    """LAPACK's factors of a band, for solves. SuperLU's are made if users ask for L or U.

    LAPACK leaves its row exchanges between the columns of L, and to apply them can fill the band.
    """

    def __init__(self, a: Matrix) -> None:
        self.shape, self._matrix = a.rows.shape, a.copy()
        self._widths = below, above = a.survey.bandwidths
        data, indices, _ = a.parts
        height = 2 * below + above + 1
        places = a.row_of_entries(np.arange(below + above, below + above + a.size))
        places += indices * np.int64(height - 1)
        band = np.zeros(a.size * height, a.dtype)
        band[places] = data
        band = band.reshape(a.size, height).T
        lapack = require("scipy.linalg.lapack", "scipy")
        self._is_tridiagonal = self._widths == (1, 1) and a.size > 2
        if self._is_tridiagonal:
            factorise, self._solve = lapack.get_lapack_funcs(("gttrf", "gttrs"), dtype=a.dtype)
            *self._parts, _ = factorise(band[3, :-1], band[2], band[1, 1:])
            self.band_pivots = self._parts[1]
        else:
            factorise, self._solve = lapack.get_lapack_funcs(("gbtrf", "gbtrs"), dtype=a.dtype)
            *self._parts, _ = factorise(band, below, above, overwrite_ab=True)
            self.band_pivots = self._parts[0][below + above]

    @cached_property
    def superlu(self) -> Any:
        return _superlu(self._matrix)

    def solve(self, b: Array, is_transposed: bool) -> Array:
        if self._is_tridiagonal:
            x, _ = self._solve(*self._parts, b, "T" if is_transposed else "N")
        else:
            # SciPy shifts the exchanges in place during the call, so threads cannot share them.
            band, exchanges = self._parts
            x, _ = self._solve(band, *self._widths, b, exchanges.copy(), int(is_transposed))
        return as_contiguous(x)
