"""The choice of a method for a matrix, from the fastest to the most robust.

1. Symmetric or Hermitian L D L.T, which is Cholesky's if the pivots have one sign, or else L D U on
   the pattern of A + A.T. Rows with a weak diagonal wait for a partner.
2. L D U after a matching has put large entries on the diagonal.
3. SuperLU. `try_solve` and `try_factorise` return None for that, and leave it to their caller.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from sptensor._tuning import direct as tuning
from sptensor._typing import Array
from sptensor.linalg._direct.matching import try_matching, try_pairs
from sptensor.linalg._direct.matrix import Matrix
from sptensor.linalg._direct.pivoted import Pivoted
from sptensor.linalg._direct.plan import Plan, analyse, take_rows
from sptensor.linalg._direct.refinement import is_nearly_singular, probe, tiny_pivot, try_refined
from sptensor.linalg._direct.supernodal import Supernodal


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


def suits_superlu(a: Matrix) -> bool:
    """Whether SuperLU is likely to be faster. This takes one pass over the entries."""
    entries = len(a.rows.data)
    return entries < tuning.MIN_ENTRIES or a.survey.unmatched > tuning.MAX_UNMATCHED_SHARE * entries


def try_solve(a: Matrix, b: Array, plan: Plan | None = None) -> tuple[Array, Plan] | None:
    """Solve once, as `Solver` does. The plan may be given again with a matrix of this pattern."""
    for factors, is_stable in _attempts(a, "auto", plan, may_decline=True):
        x = factors.solve(b, False) if is_stable else try_refined(a, factors.solve, b, False)
        if x is not None:
            return x, factors.plan
        del factors
    return None


def try_factorise(
    a: Matrix, ordering: Any = "auto", plan: Plan | None = None, may_decline: bool = True
) -> Solver | None:
    """Factorise for many solves. Unless `may_decline`, None means that all our methods failed."""
    for factors, is_stable in _attempts(a, ordering, plan, may_decline):
        if is_stable:
            return Solver(factors)
        # Users also read the factors themselves, and those cannot be refined.
        if try_refined(a, factors.solve, probe(a), False, a.epsilon**0.6) is not None:
            return Solver(factors, a.copy())
        del factors
    return None


def _plans(a: Matrix, ordering: Any, given: Plan | None, may_decline: bool) -> Iterator[Plan]:
    if given is not None:
        yield given
    if may_decline and suits_superlu(a):
        return
    if not a.survey.is_weak.any():
        yield Plan(analyse(a, ordering))
    elif (pairs := try_pairs(a)) is not None:
        yield Plan(analyse(a, ordering, pairs))
    if (matching := try_matching(a)) is not None:
        matched = take_rows(a, matching[0])
        if not (may_decline and suits_superlu(matched)):
            yield Plan(analyse(matched, ordering), *matching)


def _attempts(
    a: Matrix, ordering: Any, given: Plan | None, may_decline: bool
) -> Iterator[tuple[Supernodal, bool]]:
    """Yield complete factors, and whether they are stable. A singular matrix has none."""
    if not a.survey.is_finite:
        return
    for plan in _plans(a, ordering, given, may_decline):
        factors = Supernodal(a, plan, a.kind if plan.rows is None else "general")
        if factors.factors.failure is None:
            if lost_pivot(a, factors) is not None:
                return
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
