"""What one direct solve leaves for the next, until the acceleration ends.

A first call leaves only the size of its matrix and a checksum. Those decide what the next call
keeps, and never what is reused: for that, the matrices are compared in full.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from sptensor._backend.cpu.arrays import copy_array
from sptensor._core.direct.glance import Glance, checksum
from sptensor._core.interceptor import Declined
from sptensor._core.storage import Compressed
from sptensor._interop.accelerate.arrays import checked, require
from sptensor._typing import Array
from sptensor.linalg._accelerated.forecast import has_little_fill
from sptensor.linalg._accelerated.plain import Plain
from sptensor.linalg._direct.matrix import Matrix
from sptensor.linalg._direct.methods import Solver, factorise
from sptensor.linalg._direct.pivoted import Pivoted
from sptensor.linalg._direct.plan import Plan

SINGULAR = "a system that is singular or not finite"
SUITS_SUPERLU = "a matrix that suits SuperLU"

Size = tuple[str, int, int]


def size_of(a: Compressed) -> Size:
    return a.format, a.shape[0], len(a.data)


def copied(a: Compressed) -> Compressed:
    data, indices, indptr = map(copy_array, (a.data, a.indices, a.indptr))
    return Compressed(a.format, data, indices, indptr, a.shape)


def _have_same_bits(first: Array, second: Array) -> bool:
    return first.dtype == second.dtype and np.array_equal(first.view("u4"), second.view("u4"))


def _checksum(a: Compressed) -> int:
    """Hash the values and some indices. All of them would add 2% to SuperLU's time on a band."""
    return hash((checksum(a.data), a.indices[:: len(a.indices) // 64 + 1].tobytes()))


class _Last(NamedTuple):
    """The last call. It never changes, so threads need no lock."""

    size: Size | None = None
    checksum: int = 0
    matrix: Compressed | None = None
    plan: Plan | None = None
    solver: Solver | None = None
    is_singular: bool = False
    # Whether our own methods did not suit this pattern, so that only kept factors would gain.
    is_for_superlu: bool = False


class Memory:
    """Factorises matrices with the help of the last. Their indices need not have been checked."""

    def __init__(self) -> None:
        self._last = _Last()
        # The size of the last matrix for which the program asked to see SuperLU's factors.
        self.inspected: Size | None = None

    def screen(self, a: Compressed, is_solved_once: bool) -> bool:
        """Return whether the matrix is easy for SuperLU. If so, decline unless it comes again."""
        glance = Glance(a.data, a.indices, a.indptr)
        if glance.sums_to_zero():  # A Laplacian is known to be singular without factorising it.
            self._last = _Last()
            raise Declined(SINGULAR)
        if not has_little_fill(a, glance, is_solved_once):
            return False
        if (marks := (size_of(a), _checksum(a))) != self._last[:2]:
            self._last = _Last(*marks)
            raise Declined(SUITS_SUPERLU)
        return True

    def factorise(
        self, function: str, a: Compressed, is_easy: bool
    ) -> tuple[Solver, Compressed | None]:
        """Return the factors, and any copy of the matrix that is kept."""
        now, has_come = self._recall(a)
        self._last = now  # Frees the factors of another matrix before new ones are made.
        require(has_come or not (is_easy or now.is_for_superlu), SUITS_SUPERLU)
        if not (solver := now.solver) and not now.is_singular:
            with suppress(LinAlgError):
                solver = Solver(Plain(a)) if is_easy else _factorise(function, a, now)
            self._last = now._replace(
                plan=solver.factors.plan if solver and now.matrix else None,
                solver=solver if has_come else None,
                is_singular=not solver,
                is_for_superlu=not solver or type(solver.factors) is Pivoted,
            )
        if solver is None:
            raise Declined(SINGULAR)
        return solver, now.matrix

    def _recall(self, a: Compressed) -> tuple[_Last, bool]:
        """Return what serves this matrix, and whether it seems to be the last one again."""
        last, size = self._last, size_of(a)
        if last.size != size:
            return _Last(size, _checksum(a)), False
        if last.matrix is None:
            has_come = last.checksum == _checksum(a)
            is_singular = has_come and last.is_singular
            return last._replace(matrix=copied(a), is_singular=is_singular), has_come
        if not all(map(np.array_equal, last.matrix.index_arrays, a.index_arrays)):
            return _Last(size, matrix=copied(a)), False
        if _have_same_bits(last.matrix.data, a.data):
            return last, True
        matrix = last.matrix.with_data(copy_array(a.data))
        return last._replace(matrix=matrix, solver=None, is_singular=False), False


@np.errstate(all="ignore")
def _factorise(function: str, given: Compressed, last: _Last) -> Solver | None:
    """Factorise, unless the matrix is singular. Only SciPy has SciPy's answer for that."""
    a = Matrix.of(function, checked(last.matrix or given))
    # If it came as CSC, `screen` has summed only its columns.
    if not a.survey.is_finite or Glance(*a.parts).sums_to_zero():
        return None
    return factorise(a, "auto", last.plan)
