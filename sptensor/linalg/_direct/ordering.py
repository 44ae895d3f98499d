"""The order of elimination, which decides the size of the factors and the work to compute them."""

from typing import Any

import numpy as np

from sptensor._arguments.extras import require
from sptensor._arguments.indices import as_integers, checked_copy, out_of_range
from sptensor._core.direct.minimum_degree import CompressedGraph
from sptensor._core.direct.symbolic import EliminationTree
from sptensor._typing import Array

_NAMES = ("auto", "amd", "metis", "natural")


def choose_ordering(
    function: str,
    indices: Array,
    indptr: Array,
    ordering: Any,
    cost: float = 1.0,
    pairs: Array | None = None,
) -> EliminationTree:
    """Order a symmetric CSR pattern without duplicates, as the user's `ordering` asks.

    The factorisation will take `cost` times the work of a real Cholesky. For each row (a, b) of
    `pairs`, b is eliminated after a. The pairs are disjoint, and adjacent in the pattern.
    """

    def tree_of(order: Array) -> EliminationTree:
        return EliminationTree(indices, indptr, order if pairs is None else _delayed(order, pairs))

    size = len(indptr) - 1
    if not isinstance(ordering, str):
        return tree_of(_as_permutation(function, ordering, size))
    if ordering not in _NAMES:
        raise ValueError(
            f"{function}: 'ordering' must be {', '.join(map(repr, _NAMES))} or a permutation, "
            f"not {ordering!r}"
        )
    if ordering == "natural":
        return tree_of(np.arange(size, dtype=np.int32))
    graph = CompressedGraph(indices, indptr)
    if ordering == "metis":
        return tree_of(_nested_dissection(graph))
    return tree_of(graph.minimum_degree())


def _as_permutation(function: str, ordering: Any, size: int) -> Array:
    given = as_integers(function, "'ordering'", ordering)
    bound = f"the matrix has {size} rows"
    if given.shape != (size,):
        raise ValueError(f"{function}: 'ordering' has shape {given.shape}, but {bound}")
    order = checked_copy(given, size)
    if order is None:
        raise IndexError(out_of_range(function, "'ordering'", given, size, bound))
    is_repeated = np.bincount(order)[order] > 1
    if is_repeated.any():
        row = order[is_repeated.argmax()]
        first, second = np.flatnonzero(order == row)[:2]
        raise ValueError(
            f"{function}: 'ordering' holds {row} at positions {first} and {second}, but a "
            "permutation holds each row once"
        )
    return order


def _delayed(order: Array, pairs: Array) -> Array:
    """Move the second row of each pair to just after the first, if it came earlier."""
    first, second = pairs.T
    place = np.empty(len(order), np.int64)
    place[order] = np.arange(0, 2 * len(order), 2)
    place[second] = np.maximum(place[second], place[first] + 1)
    slots = np.full(2 * len(order), -1, np.int32)
    slots[place] = np.arange(len(order))
    return slots[slots >= 0]


def _nested_dissection(graph: CompressedGraph) -> Array:
    pymetis = require("pymetis", "scipy")
    if not graph.edges:
        return graph.minimum_degree()
    indices, indptr, weights = (part.astype(pymetis.zero_copy_dtype()) for part in graph.arrays())
    order, _ = pymetis.nested_dissection(
        pymetis.CSRAdjacency(indptr, indices),
        vweights=weights,
        options=pymetis.Options(seed=0, compress=0),
    )
    return graph.expand(np.asarray(order, np.int32))
