"""What one direct solve leaves for the next, until the acceleration ends.

A first call leaves only the size of its matrix and a checksum. Those decide what the next call
keeps, and never what is reused: for that, the matrices are compared in full.
"""

import zlib
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from sptensor._backend.cpu.arrays import copy_array
from sptensor._core.interceptor import Declined
from sptensor._core.storage import Compressed
from sptensor._interop.accelerate.arrays import checked, require
from sptensor._typing import Array
from sptensor.linalg._direct.matrix import Matrix
from sptensor.linalg._direct.methods import Solver, try_factorise, try_solve
from sptensor.linalg._direct.pivoted import Pivoted
from sptensor.linalg._direct.plan import Plan
from sptensor.linalg._direct.refinement import is_nearly_singular

FOR_SUPERLU = "a matrix that is singular, or suits SuperLU"

Size = tuple[str, int, int]


def size_of(a: Compressed) -> Size:
    return a.format, a.shape[0], len(a.data)


def _copied(a: Compressed) -> Compressed:
    return Compressed(a.format, *map(copy_array, (a.data, a.indices, a.indptr)), a.shape)


def _have_same_bits(first: Array, second: Array) -> bool:
    return first.dtype == second.dtype and np.array_equal(first.view("u4"), second.view("u4"))


class _Last(NamedTuple):
    """The last call. It never changes, so threads need no lock."""

    size: Size | None = None
    checksum: int = 0
    matrix: Compressed | None = None
    plan: Plan | None = None
    solver: Solver | None = None
    is_for_superlu: bool = False
    is_singular: bool = False


class Memory:
    """Factorises matrices with the help of the last. Their indices need not have been checked."""

    def __init__(self) -> None:
        self._last = _Last()
        # The size of the last matrix for which the program asked to see SuperLU's factors.
        self.inspected: Size | None = None

    def factorise(self, function: str, a: Compressed) -> tuple[Solver, Compressed]:
        """Return factors, and a copy of the matrix."""
        now, has_come = self._recall(a)
        a = now.matrix or _copied(a)
        return now.solver or self._factorise(function, a, now, has_come), a

    def solve(self, function: str, a: Compressed, b: Array) -> Array | None:
        """Solve for a C-contiguous matrix of the dtype of `a`, unless that is inaccurate."""
        now, has_come = self._recall(a)
        if has_come:
            solver = now.solver or self._factorise(function, now.matrix or a, now, has_come)
            return solver.try_solve(b)
        require(not now.is_for_superlu, FOR_SUPERLU)
        found = try_solve(Matrix.of(function, checked(now.matrix or a)), b, now.plan)
        if found is None:
            self._last = now._replace(is_for_superlu=True)
            raise Declined(FOR_SUPERLU)
        self._last = now._replace(plan=found[1] if now.matrix else None)
        return found[0]

    def _recall(self, a: Compressed) -> tuple[_Last, bool]:
        """Drop whatever does not serve this matrix. Say too whether it seems to have just come."""
        last, size = self._last, size_of(a)
        known = last.matrix
        if last.size != size:
            now, has_come = _Last(size, zlib.crc32(a.data.data)), False
        elif known is None:
            now = _Last(size, matrix=_copied(a), is_for_superlu=last.is_for_superlu)
            has_come = last.checksum == zlib.crc32(a.data.data)
        elif not all(map(np.array_equal, known.index_arrays, a.index_arrays)):
            now, has_come = _Last(size, matrix=_copied(a)), False
        elif has_come := _have_same_bits(known.data, a.data):
            now = last
        else:
            now = last._replace(matrix=known.with_data(copy_array(a.data)))
            now = now._replace(solver=None, is_singular=False)
        self._last = now
        return now, has_come

    def _factorise(self, function: str, a: Compressed, now: _Last, has_come: bool) -> Solver:
        require(not (now.is_singular if has_come else now.is_for_superlu), FOR_SUPERLU)
        matrix = Matrix.of(function, checked(a))
        solver = None if now.is_for_superlu else try_factorise(matrix, plan=now.plan)
        if solver is None:
            solver = _try_superlu(matrix) if has_come else None
            now = now._replace(is_for_superlu=True, is_singular=has_come and solver is None)
        plan = solver.factors.plan if solver and now.matrix else None
        self._last = now._replace(plan=plan, solver=solver if has_come else None)
        if solver is None:
            raise Declined(FOR_SUPERLU)
        return solver


def _try_superlu(a: Matrix) -> Solver | None:
    """Make SuperLU's factors to keep. For a singular matrix, only SciPy has SciPy's answer."""
    with suppress(LinAlgError):
        if a.survey.is_finite and not is_nearly_singular(a, (factors := Pivoted(a)).solve):
            return Solver(factors)
    return None
