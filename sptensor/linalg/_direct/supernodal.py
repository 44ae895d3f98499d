"""Our own factors of a matrix, with the scaling and the permutations around them."""

from functools import cached_property
from typing import Any

import numpy as np

from sptensor._arrays.compressed import csc_array, csr_array
from sptensor._backend.cpu.arrays import take
from sptensor._core.runtime import pages, tier
from sptensor._typing import Array
from sptensor.linalg._direct.matrix import Matrix
from sptensor.linalg._direct.memory import check_room
from sptensor.linalg._direct.plan import Plan, take_rows


def inverse_of(permutation: Array) -> Array:
    inverse = np.empty_like(permutation)
    inverse[permutation] = np.arange(len(permutation))
    return inverse


def _row_scales(a: Matrix, plan: Plan) -> Array | None:
    """Return the powers of two that make rows comparable as pivots, unless they are already."""
    exponents = -np.frexp(a.survey.largest)[1] if plan.exponents is None else plan.exponents
    low, high = exponents.min(), exponents.max()
    if high - low <= 3:
        return None
    real = np.finfo(a.dtype)
    limit = real.maxexp - 2
    scales = np.ldexp(real.dtype.type(1), np.clip(exponents - (low + high) // 2, -limit, limit))
    if plan.exponents is not None:
        return scales
    # If it is the columns that are badly scaled, this only makes the diagonal look weak.
    with np.errstate(all="ignore"):
        ratios = abs(a.rows.data) / a.survey.diagonal[a.rows.indices]
        scaled = ratios * a.row_of_entries(scales) / scales[a.rows.indices]
    return scales if np.count_nonzero(scaled > 10) < np.count_nonzero(ratios > 10) else None


class Supernodal:
    """L D U of the scaled and permuted matrix. Nothing here is checked for accuracy.

    The attributes that SciPy's SuperLU also has mean the same, but `solve` takes a bool.
    """

    def __init__(self, a: Matrix, plan: Plan, kind: str) -> None:
        self.plan, self.shape = plan, (a.size, a.size)
        self.nnz = 2 * plan.analysis.entries
        check_room(a.function, self.nnz // (1 if kind == "general" else 2), a.dtype.itemsize)
        self.scales = _row_scales(a, plan) if kind == "general" else None
        if self.scales is not None:
            with np.errstate(over="ignore", under="ignore"):
                a = a.with_data(a.rows.data * a.row_of_entries(self.scales))
        a = take_rows(a, plan.rows)
        if kind == "general" or a.survey.unmatched:
            columns = a.transposed.parts
        elif kind != "symmetric" and a.dtype.kind == "c":
            columns = a.rows.data.conj(), *a.parts[1:]
        else:
            columns = a.parts
        self.factors = tier.numeric.Factors(plan.analysis, kind, columns, a.parts)

    def solve(self, b: Array, is_transposed: bool) -> Array:
        """Solve for a C-contiguous matrix of the factors' dtype."""
        rows, x = self.plan.rows, pages.empty(b.shape, b.dtype)
        if not is_transposed:
            b = self._scaled(b)
            b = b if rows is None else take(b, rows)
        self.factors.solve(x, b, is_transposed)
        if is_transposed:
            x = self._scaled(x if rows is None else take(x, self._places))
        return x

    def _scaled(self, b: Array) -> Array:
        if self.scales is None:
            return b
        with np.errstate(all="ignore"):
            return np.multiply(b, self.scales[:, None])

    @cached_property
    def _places(self) -> Array:
        assert self.plan.rows is not None
        return inverse_of(self.plan.rows)

    @cached_property
    def pivot_rows(self) -> Array:
        """The row of A that each pivot comes from."""
        order = self.plan.analysis.order
        if self.factors.kind == "general":
            order = order[inverse_of(self.factors.final_places())]
        return order if self.plan.rows is None else self.plan.rows[order]

    @property
    def pivots(self) -> Array:
        """The diagonal of `U`."""
        pivots = self.factors.pivots
        return pivots if self.scales is None else pivots / self.scales[self.pivot_rows]

    @property
    def perm_r(self) -> Array:
        return inverse_of(self.pivot_rows)

    @property
    def perm_c(self) -> Array:
        return inverse_of(self.plan.analysis.order)

    @property
    def L(self) -> Any:
        data, indices, indptr = self.factors.triangle(False)
        if self.scales is not None:
            scales = self.scales[self.pivot_rows]
            data *= np.repeat(scales, np.diff(indptr))
            data /= scales[indices]
        return _tidied(csc_array((data, indices, indptr), shape=self.shape))

    @property
    def U(self) -> Any:
        data, indices, indptr = self.factors.triangle(True)
        data *= np.repeat(self.pivots, np.diff(indptr))
        return _tidied(csr_array((data, indices, indptr), shape=self.shape).tocsc())


def _tidied(triangle: Any) -> Any:
    triangle.eliminate_zeros()
    triangle.sort_indices()
    return triangle
