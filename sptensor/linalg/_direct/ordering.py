"""The order of elimination, which decides the size of the factors and the work to compute them."""

from typing import Any

import numpy as np

from sptensor._arguments.indices import as_integers, checked_copy, out_of_range
from sptensor._arrays.coo import coo_array
from sptensor._core.direct.minimum_degree import CompressedGraph
from sptensor._core.direct.symbolic import EliminationTree
from sptensor._tuning import ordering as tuning
from sptensor._typing import Array
from sptensor.linalg._direct.metis import has_metis, metis_seconds, nested_dissection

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
    size = len(indptr) - 1
    if not isinstance(ordering, str):
        order = _as_permutation(function, ordering, size)
        return EliminationTree(indices, indptr, _delayed(order, pairs))
    if ordering not in _NAMES:
        raise ValueError(
            f"{function}: 'ordering' must be {', '.join(map(repr, _NAMES))} or a permutation, "
            f"but it is {ordering!r}"
        )
    if ordering == "natural":
        return EliminationTree(indices, indptr, _delayed(np.arange(size, dtype=np.int32), pairs))

    graph, merged = _graph_of(indices, indptr, pairs)

    def tree_of(order: Array) -> EliminationTree:
        if len(merged):
            kept = np.delete(np.arange(size, dtype=np.int32), merged)
            order = np.concatenate([merged, kept[order]])
        return EliminationTree(indices, indptr, _delayed(order, pairs))

    if ordering == "metis":
        return tree_of(nested_dissection(function, graph))
    is_large = graph.nodes >= tuning.MIN_NODES_TO_SPLIT
    best = first = tree_of(graph.minimum_degree(*(tuning.HALVES if is_large else ())))
    if ordering == "amd" or not is_large:
        return best

    # These times are modelled, never measured, so that the order follows from the pattern alone.
    seconds_each = cost / tuning.OPERATIONS_PER_SECOND
    if first.operations * seconds_each > graph.edges * tuning.MIN_SECONDS_PER_EDGE_FOR_LAYERS:
        best = min(best, tree_of(graph.minimum_degree(*tuning.LAYERS)), key=_operations)
    saving = (best.operations - tuning.METIS_SHARE * first.operations) * seconds_each
    if saving > metis_seconds(graph) and has_metis():
        best = min(best, tree_of(nested_dissection(function, graph)), key=_operations)
    return best


def _operations(tree: EliminationTree) -> float:
    return tree.operations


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


def _graph_of(indices: Array, indptr: Array, pairs: Array | None) -> tuple[CompressedGraph, Array]:
    """Return the graph to order, and the second rows of the pairs that are one node in it.

    A second row with no more entries than the first would often be eliminated long before it, and
    to delay it then takes up to 2.6 times the arithmetic. A longer one, such as a pressure in
    Stokes flow, comes late by itself, and to merge it would double the arithmetic.
    """
    if pairs is None:
        return CompressedGraph(indices, indptr), np.empty(0, np.int32)
    lengths = np.diff(indptr)
    first, second = pairs[lengths[pairs[:, 1]] <= lengths[pairs[:, 0]]].T
    if not len(second):
        return CompressedGraph(indices, indptr), second
    is_kept = np.ones(len(lengths), bool)
    is_kept[second] = False
    node = np.cumsum(is_kept, dtype=np.int32) - 1
    node[second] = node[first]
    widths = np.bincount(node).astype(np.int32)
    entries = np.ones(len(indices), bool), (np.repeat(node, lengths), node[indices])
    joined = coo_array(entries, shape=(len(widths),) * 2).tocsr()
    pattern = joined.indices.astype(np.int32, copy=False), joined.indptr.astype(np.int64)
    return CompressedGraph(*pattern, widths), second


def _delayed(order: Array, pairs: Array | None) -> Array:
    """Move the second row of each pair to just after the first, if it came earlier."""
    if pairs is None:
        return order
    first, second = pairs.T
    place = np.empty(len(order), np.int64)
    place[order] = np.arange(0, 2 * len(order), 2)
    place[second] = np.maximum(place[second], place[first] + 1)
    slots = np.full(2 * len(order), -1, np.int32)
    slots[place] = np.arange(len(order))
    return slots[slots >= 0]
