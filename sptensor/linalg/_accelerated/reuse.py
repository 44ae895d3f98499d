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
from sptensor._backend.cpu.products import times_dense
from sptensor._core.interceptor import Declined
from sptensor._core.storage import Compressed
from sptensor._interop.accelerate.arrays import checked, require
from sptensor._tuning import direct as tuning
from sptensor._typing import Array
from sptensor.linalg._direct.matrix import Matrix
from sptensor.linalg._direct.methods import Solver, factorise
from sptensor.linalg._direct.pivoted import Pivoted
from sptensor.linalg._direct.plan import Plan

SINGULAR = "a system that is singular or not finite"

Size = tuple[str, int, int]


def size_of(a: Compressed) -> Size:
    return a.format, a.shape[0], len(a.data)


def copied(a: Compressed) -> Compressed:
    data, indices, indptr = map(copy_array, (a.data, a.indices, a.indptr))
    return Compressed(a.format, data, indices, indptr, a.shape)


def _have_same_bits(first: Array, second: Array) -> bool:
    return first.dtype == second.dtype and np.array_equal(first.view("u4"), second.view("u4"))


def _is_small_tree(a: Compressed) -> bool:
    """Whether the matrix is thin, yet no chain. To find that out by a survey costs 25% more."""
    size, entries, most = a.shape[0], len(a.data), tuning.MIN_ENTRIES_PER_ROW
    if size >= tuning.MIN_ROWS_OF_SYMMETRIC_TREE or entries > most * size:
        return False
    lengths = a.indptr[1:] - a.indptr[:-1]
    singles = np.count_nonzero(lengths == 1)
    return bool(lengths.max() > most and entries - singles <= most * (size - singles))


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

    def factorise(self, function: str, a: Compressed) -> tuple[Solver, Compressed | None]:
        """Return the factors, and any copy of the matrix that is kept."""
        now, has_come = self._recall(a)
        self._last = now  # Frees the factors of another matrix before new ones are made.
        require(has_come or not now.is_for_superlu, "a matrix that suits SuperLU")
        if not (solver := now.solver) and not now.is_singular:
            solver = _try_factorise(Matrix.of(function, checked(now.matrix or a)), now.plan)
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
            return _Last(size, zlib.crc32(a.data.data), is_for_superlu=_is_small_tree(a)), False
        if last.matrix is None:
            has_come = last.checksum == zlib.crc32(a.data.data)
            return last._replace(matrix=copied(a), is_singular=False), has_come
        if not all(map(np.array_equal, last.matrix.index_arrays, a.index_arrays)):
            return _Last(size, matrix=copied(a)), False
        if _have_same_bits(last.matrix.data, a.data):
            return last, True
        matrix = last.matrix.with_data(copy_array(a.data))
        return last._replace(matrix=matrix, solver=None, is_singular=False), False


@np.errstate(all="ignore")
def _try_factorise(a: Matrix, plan: Plan | None) -> Solver | None:
    """Factorise, unless the matrix is singular. Only SciPy has SciPy's answer for that."""
    if not a.survey.is_finite:
        return None
    # The rows of a Laplacian sum to zero, which is known without factorising it in vain.
    sums = times_dense(a.function, a.rows, np.ones(a.size, a.dtype))
    if (abs(sums) > 16 * a.epsilon * a.survey.largest).any():
        with suppress(LinAlgError):
            return factorise(a, "auto", plan)
    return None
