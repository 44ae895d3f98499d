"""Graph algorithms that give SciPy's results to the bit, and choose as it does among ties.

A graph is square CSR storage on the CPU, with int32 index arrays and at least one node. Every
stored entry is an edge, and its weight, where that is read, is a float64.
"""

import numpy as np

from sptensor._backend.cpu.allocate import empty, zeros
from sptensor._core.graph import algorithms
from sptensor._core.storage import Compressed
from sptensor._structure.convert import to_compressed
from sptensor._typing import Array

_INT32 = np.dtype(np.int32)


def is_limit(limit: object) -> bool:
    """Whether this is an ordinary value for SciPy's `limit`."""
    return isinstance(limit, int | float | np.integer | np.floating) and bool(limit >= 0)


def is_weak(directed: object, connection: object) -> bool:
    """Whether these arguments of SciPy's ask for components that ignore the edges' direction."""
    kind = connection.lower() if type(connection) is str else None
    return kind == "weak" or (kind == "strong" and not directed)


def shortest_paths(
    function: str,
    graph: Compressed,
    sources: Array,
    *,
    directed: bool,
    return_predecessors: bool,
    unweighted: bool,
    limit: float,
    min_only: bool,
) -> Array | tuple[Array, ...]:
    """Return what SciPy's `dijkstra` does. No weight may be negative."""
    nodes = graph.shape[0]
    shape = (nodes,) if min_only else (*sources.shape, nodes)
    distances = empty(function, shape, np.dtype(float))
    predecessors = empty(function, shape, _INT32) if return_predecessors else None
    origins = empty(function, shape, _INT32) if return_predecessors and min_only else None
    sides = [graph]
    if not directed:
        reverse = to_compressed(function, graph, "csc")
        # Finding that the reverse adds nothing pays only if the searches go far.
        is_symmetric = (
            limit == np.inf
            and np.array_equal(graph.indptr, reverse.indptr)
            and np.array_equal(graph.indices, reverse.indices)
            and (unweighted or np.array_equal(graph.data, reverse.data))
        )
        if not is_symmetric:
            sides.append(reverse)
    algorithms.shortest_paths(
        distances,
        predecessors,
        origins,
        [(None if unweighted else side.data, side.indices, side.indptr) for side in sides],
        (sources.astype(_INT32).ravel() % nodes).reshape((1, -1) if min_only else (-1, 1)),
        limit,
    )
    if predecessors is None:
        return distances
    return (distances, predecessors) if origins is None else (distances, predecessors, origins)


def weak_components(function: str, graph: Compressed) -> tuple[int, Array]:
    """Return the number of components and each node's label. CSC storage will do too."""
    labels = empty(function, graph.shape[:1], _INT32)
    return algorithms.label_components(labels, graph.indices, graph.indptr), labels


def spanning_forest(function: str, graph: Compressed) -> Array:
    """Return a mask of the entries in the minimum spanning forest."""
    mask = zeros(function, graph.data.shape, np.dtype(bool))
    algorithms.mark_spanning_forest(mask, graph.data, graph.indices, graph.indptr)
    return mask
