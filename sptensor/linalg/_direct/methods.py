"""The choice of a method for a matrix, from the fastest to the most robust.

1. LU with partial pivoting, for a narrow band.
2. Symmetric or Hermitian L D L.T, which is Cholesky's if the pivots have one sign, or else L D U on
   the pattern of A + A.T. Rows with a weak diagonal wait for a partner.
3. L D U after a matching has put large entries on the diagonal.
4. SuperLU. `try_solve` and `try_factorise` return None for that, and leave it to their caller.
   It also gives SciPy's own answer for a matrix that is singular or not finite.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from sptensor._arguments.extras import require
from sptensor._arrays.holder import wrap
from sptensor._tuning import direct as tuning
from sptensor._typing import Array
from sptensor.linalg._direct.banded import Banded, band_of
from sptensor.linalg._direct.matching import try_matching, try_pairs
from sptensor.linalg._direct.matrix import Matrix
from sptensor.linalg._direct.pivoted import Pivoted
from sptensor.linalg._direct.plan import Plan, analyse, take_rows
from sptensor.linalg._direct.refinement import (
    is_huge,
    is_nearly_singular,
    is_singular_after_pivoting,
    probe,
    tiny_pivot,
    try_refined,
)
from sptensor.linalg._direct.supernodal import Supernodal

_Attempts = Iterator[tuple[Supernodal | Banded, bool]]


class Solver:
    """Factors, and the matrix to check their solves against, unless they are stable."""

    def __init__(self, factors: Supernodal | Pivoted, matrix: Matrix | None = None) -> None:
        self.factors, self.matrix = factors, matrix

    def try_solve(self, b: Array, is_transposed: bool = False) -> Array | None:
        """Solve for a C-contiguous matrix of the factors' dtype, unless that is inaccurate."""
        if self.matrix is None:
            return self.factors.solve(b, is_transposed)
        return try_refined(self.matrix, self.factors.solve, b, is_transposed)

    def solve(self, b: Array, is_transposed: bool = False) -> Array:
        x = self.try_solve(b, is_transposed)
        return self._fallback.solve(b, is_transposed) if x is None else x

    @cached_property
    def _fallback(self) -> Pivoted:
        assert self.matrix is not None
        return Pivoted(self.matrix)


def try_solve(a: Matrix, b: Array) -> Array | None:
    """Solve once, as `Solver` does."""
    with suppress(LinAlgError):
        for factors, is_stable in _attempts(a, "auto", None, may_decline=True):
            x = factors.solve(b, False) if is_stable else try_refined(a, factors.solve, b, False)
            if x is not None:
                return x
            del factors
    return None


def try_factorise(a: Matrix, may_be_singular: bool = False) -> Solver | None:
    """Factorise for many solves. With `may_be_singular`, a pivot may be only rounding noise."""
    with suppress(LinAlgError):
        return _first_accurate(
            a, _attempts(a, "auto", None, True, may_be_singular), may_be_singular
        )
    return None


def factorise(a: Matrix, ordering: Any, plan: Plan | None) -> Solver:
    """Factorise by any method. A matrix that is singular to working precision is a LinAlgError."""
    may_decline = isinstance(ordering, str) and ordering == "auto" and a.size and find_spec("scipy")
    if solver := _first_accurate(a, _attempts(a, ordering, plan, bool(may_decline))):
        return solver
    factors = Pivoted(a)
    if is_singular_after_pivoting(a, factors.solve):
        raise _singular(a)
    return Solver(factors)


def _singular(a: Matrix) -> LinAlgError:
    return LinAlgError(f"{a.function}: the matrix is singular to working precision")


def _first_accurate(a: Matrix, attempts: _Attempts, may_be_singular: bool = False) -> Solver | None:
    for factors, is_stable in attempts:
        if is_stable:
            return Solver(factors)
        # Users also read the factors themselves, and those cannot be refined.
        worst = a.epsilon**tuning.UNREFINED_DIGITS
        if (x := try_refined(a, factors.solve, probe(a), False, worst)) is not None:
            # A matrix may be singular with no small pivot.
            is_suspect = not may_be_singular and is_huge(a, x)
            if is_suspect and is_nearly_singular(a, factors.solve, is_trusted=True):
                raise _singular(a)
            return Solver(factors, a.copy())
        del factors
    return None


def _suits_superlu(a: Matrix) -> bool:
    """Whether SuperLU is likely to be faster, judged without ordering the matrix."""
    survey, entries = a.survey, len(a.rows.data)
    if entries < tuning.MIN_ENTRIES:
        return True
    singles = survey.single_rows  # Such as boundary conditions, which say nothing of the rest.
    is_tree = entries - singles <= tuning.MIN_ENTRIES_PER_ROW * (a.size - singles)
    if is_tree and (a.kind == "general" or a.size < tuning.MIN_ROWS_OF_SYMMETRIC_TREE):
        return True
    if survey.is_weak.any():
        if a.size <= tuning.MAX_DENSE_ROWS and entries >= tuning.MIN_DENSE_SHARE * a.size**2:
            return True
        if survey.unmatched <= tuning.MAX_UNMATCHED_SHARE_IF_WEAK * entries:
            return False
        # If the rows of a symmetric pattern are shuffled, they still have the columns' lengths.
        rows, columns = (np.bincount(np.diff(x.rows.indptr)) for x in (a, a.transposed))
        return not np.array_equal(rows, columns)
    if survey.unmatched <= tuning.MAX_UNMATCHED_SHARE * entries:
        return False
    # A matrix that is nearly triangular has little fill, but that of A + A.T may have much.
    components = require("scipy.sparse.csgraph", "scipy").connected_components
    _, labels = components(wrap(a.rows.with_data(np.ones(entries))).to_scipy(), connection="strong")
    return bool(2 * np.bincount(labels).max() < a.size)


def _plans(a: Matrix, ordering: Any, given: Plan | None, may_decline: bool) -> Iterator[Plan]:
    if given is not None:
        yield given
    if may_decline and _suits_superlu(a):
        return
    pairs = try_pairs(a) if a.survey.is_weak.any() else None
    if pairs is not None or _has_usable_diagonal(a):
        yield Plan(analyse(a, ordering, pairs))
    if (matching := try_matching(a)) is not None:
        matched = take_rows(a, matching[0])
        if not (may_decline and _suits_superlu(matched)):
            yield Plan(analyse(matched, ordering), *matching)


def _has_usable_diagonal(a: Matrix) -> bool:
    """Whether refinement can make up for the weak diagonal entries, if there are any."""
    weak = a.survey.is_weak
    return bool((a.survey.diagonal[weak] > a.epsilon**0.25 * a.survey.largest[weak]).all())


def _attempts(
    a: Matrix, ordering: Any, given: Plan | None, may_decline: bool, may_be_singular: bool = False
) -> _Attempts:
    """Yield complete factors, and whether they are stable."""
    if not a.survey.is_finite:
        return
    is_free = may_decline and len(a.rows.data) >= tuning.MIN_ENTRIES
    if is_free and (found := band_of(a)).is_found:
        if not found.is_complete:
            return
        band = Banded(a, found)
        if not may_be_singular and is_singular_after_pivoting(a, band.solve):
            raise _singular(a)
        yield band, found.growth <= tuning.MAX_UNCHECKED_GROWTH
        del band, found
    for plan in _plans(a, ordering, given, may_decline):
        factors = Supernodal(a, plan, a.kind if plan.rows is None else "general")
        if factors.factors.failure is None:
            if not may_be_singular and lost_pivot(a, factors) is not None:
                raise _singular(a)
            yield factors, is_stable(a, factors)
        del factors  # Before the next are made.


def _is_definite(factors: Supernodal) -> bool:
    if factors.factors.kind not in ("hermitian", "definite"):
        return False
    return np.count_nonzero(factors.pivots.real > 0) in (0, factors.shape[0])


def is_stable(a: Matrix, factors: Supernodal) -> bool:
    is_hermitian = a.survey.hermitian_gap <= tuning.MAX_UNCHECKED_ASYMMETRY * a.epsilon
    return is_hermitian and _is_definite(factors)


def lost_pivot(a: Matrix, factors: Supernodal) -> int | None:
    """If the matrix is singular to working precision, return a row whose pivot is only noise."""
    rows = factors.pivot_rows
    units = a.survey.diagonal if _is_definite(factors) else a.survey.largest
    with np.errstate(all="ignore"):
        sizes = abs(factors.pivots) / units[rows]
    if sizes.min(initial=1) < tiny_pivot(a) and is_nearly_singular(a, factors.solve):
        return int(rows[sizes.argmin()])
    return None
