"""What a factorisation decides before its arithmetic, and can use again for new values."""

from typing import Any, NamedTuple

import numpy as np

from sptensor._arrays.holder import wrap
from sptensor._core.direct.symbolic import Analysis
from sptensor._structure.union import overlay
from sptensor._typing import Array
from sptensor.linalg._direct.matrix import Matrix
from sptensor.linalg._direct.memory import check_room, release_scratch
from sptensor.linalg._direct.ordering import choose_ordering


class Plan(NamedTuple):
    """An analysis of A, or after a matching of A[rows]. `exponents` then scale the rows of A."""

    analysis: Analysis
    rows: Array | None = None
    exponents: Array | None = None


def take_rows(a: Matrix, rows: Array | None) -> Matrix:
    return a if rows is None else Matrix.of(a.function, wrap(a.rows)[rows]._storage)


def analyse(a: Matrix, ordering: Any, pairs: Array | None = None) -> Analysis:
    """Order and analyse the pattern of A + A.T."""
    both = Matrix(a.function, overlay(a.rows, a.transposed.rows)) if a.survey.unmatched else a
    sides = 2 if a.kind == "general" else 1
    cost = sides * (4 if a.dtype.kind == "c" else 1) * np.finfo(a.dtype).bits / 64
    tree = choose_ordering(a.function, *both.parts[1:], ordering, cost, pairs)
    check_room(a.function, sides * tree.entries, a.dtype.itemsize)
    analysis = Analysis(tree)
    del tree, both
    release_scratch(sides * analysis.entries * a.dtype.itemsize)
    return analysis
