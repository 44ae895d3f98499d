"""LAPACK's LU with partial pivoting, for a matrix that can be renumbered into a narrow band."""

from functools import cached_property
from typing import Any

import numpy as np

from sptensor._arguments.extras import require
from sptensor._backend.cpu.arrays import as_contiguous, take
from sptensor._core.direct.survey import narrow_band
from sptensor._core.runtime import pages
from sptensor._tuning import direct as tuning
from sptensor._typing import Array
from sptensor.linalg._direct.matrix import Matrix
from sptensor.linalg._direct.memory import check_room
from sptensor.linalg._direct.pivoted import Pivoted, superlu_of
from sptensor.linalg._direct.supernodal import inverse_of


class Banded(Pivoted):
    """The factors of a band, for solves. SuperLU's are made if users ask for L, U or the like.

    LAPACK leaves its row exchanges between the columns of L, so it has no L of SuperLU's form.
    """

    def __init__(self, a: Matrix, places: Array, below: int, above: int) -> None:
        height = 2 * below + above + 1
        check_room(a.function, a.size * height, a.dtype.itemsize)
        self.shape, self._matrix = (a.size, a.size), a.copy()
        self._widths, self._places, self._order = (below, above), places, inverse_of(places)
        spots = take(places * np.int64(height - 1), a.rows.indices)
        spots += a.row_of_entries(places + (below + above))
        band = pages.empty(a.size * height, a.dtype, zeroed=True)
        band[spots] = a.rows.data
        band = band.reshape(a.size, height).T
        lapack = require("scipy.linalg.lapack", "scipy")
        if self._widths == (1, 1):
            factorise, self._solve = lapack.get_lapack_funcs(("gttrf", "gttrs"), dtype=a.dtype)
            *self._parts, _ = factorise(band[3, :-1], band[2], band[1, 1:])
            pivots = self._parts[1]
        else:
            factorise, self._solve = lapack.get_lapack_funcs(("gbtrf", "gbtrs"), dtype=a.dtype)
            *self._parts, _ = factorise(band, below, above, overwrite_ab=True)
            pivots = self._parts[0][below + above]
        self.least_pivot = float(abs(pivots).min())

    @cached_property
    def superlu(self) -> Any:
        return superlu_of(self._matrix)

    def solve(self, b: Array, is_transposed: bool) -> Array:
        if b.shape[1] > 1 and self._widths != (1, 1):  # BLAS would start threads for many columns.
            return np.hstack([self.solve(x[:, None], is_transposed) for x in as_contiguous(b.T)])
        b = take(b, self._order)
        if self._widths == (1, 1):
            x, _ = self._solve(*self._parts, b, "T" if is_transposed else "N", overwrite_b=True)
        else:
            # SciPy shifts the exchanges in place during the call, so threads cannot share them.
            band, exchanges = self._parts
            x, _ = self._solve(
                band, *self._widths, b, exchanges.copy(), int(is_transposed), overwrite_b=True
            )
        return take(as_contiguous(x), self._places)


def try_banded(a: Matrix) -> Banded | None:
    entries = len(a.rows.data)
    most = min(int(entries / a.size / tuning.MIN_SHARE_OF_BAND), tuning.MAX_DIAGONALS)
    if entries < tuning.MIN_ENTRIES or 2 * most * a.size >= 2**31:  # LAPACK counts in int32.
        return None
    found = narrow_band(*a.parts[1:], a.size, most)
    return None if found is None else Banded(a, *found)
