"""LU with partial pivoting, for a matrix that can be renumbered into a narrow band."""

from functools import cached_property
from typing import Any

from sptensor._core.direct.band import Band
from sptensor._core.runtime import pages
from sptensor._tuning import direct as tuning
from sptensor._typing import Array
from sptensor.linalg._direct.matrix import Matrix
from sptensor.linalg._direct.pivoted import Pivoted, superlu_of


class Banded(Pivoted):
    """The factors of a band, for solves. SuperLU's are made if users ask for L, U or the like.

    The row exchanges lie between the columns of the band's L, so it has no L of SuperLU's form.
    """

    def __init__(self, a: Matrix, band: Band) -> None:
        self.shape, self._matrix, self._band = (a.size, a.size), a.copy(), band

    @cached_property
    def superlu(self) -> Any:
        return superlu_of(self._matrix)

    def solve(self, b: Array, is_transposed: bool) -> Array:
        x = pages.empty(b.shape, b.dtype)
        self._band.solve(x, b, is_transposed)
        return x


def band_of(a: Matrix) -> Band:
    most = min(int(len(a.rows.data) / a.size / tuning.MIN_SHARE_OF_BAND), tuning.MAX_DIAGONALS)
    return Band(*a.parts, a.size, most)
