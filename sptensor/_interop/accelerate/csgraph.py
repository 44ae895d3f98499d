"""The functions of `scipy.sparse.csgraph`. Its `shortest_path` calls `dijkstra`."""

from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import csgraph_from_dense

from sptensor._core.graph.algorithms import Malformed
from sptensor._core.interceptor import Declined, require_entries
from sptensor._core.storage import Compressed
from sptensor._interop.accelerate.arrays import (
    ARGUMENTS,
    MALFORMED,
    WARNS,
    checked,
    class_like,
    own_buffers,
    require,
    view,
)
from sptensor._ops import graphs
from sptensor._structure.filters import drop_zeros, filter_entries
from sptensor._typing import Array


def _require_flags(*flags: object) -> None:
    require(all(type(flag) in (bool, int, np.bool_) for flag in flags))


def _size(a: Any) -> int:
    """Return the nodes plus the entries of a graph that is one of SciPy's own arrays."""
    require(scipy.sparse.issparse(a), "a dense graph")
    require(type(a).__module__.startswith("scipy.sparse."), "a subclass")
    require(a.ndim == 2 and a.shape[0] == a.shape[1] and a.dtype.kind in "biuf", WARNS)
    return int(a.shape[0] + a.nnz)


def _as_csr(a: Any, directed: bool) -> Any:
    return a.T if a.format == "csc" and not directed else a.tocsr()


def _storage(a: Any, is_transposed: bool = False) -> Compressed:
    """Return storage with int32 indices. The graph kernels check their range themselves."""
    graph = view(a)
    require(max(len(a.data), a.shape[0]) < 2**31, "the index dtype")
    if is_transposed or a.indices.dtype != np.int32:
        graph = checked(graph)
    assert isinstance(graph, Compressed)
    return graph


def _sources(indices: Any, nodes: int) -> Array:
    if indices is None:
        return np.arange(nodes)
    try:
        sources = np.asarray(indices)
    except (TypeError, ValueError):
        raise Declined(ARGUMENTS) from None
    require(sources.dtype.kind in "iu" and sources.size)
    require(-nodes <= int(sources.min()) and int(sources.max()) < nodes, WARNS)
    return sources


def dijkstra(
    csgraph: Any,
    directed: Any,
    indices: Any,
    return_predecessors: Any,
    unweighted: Any,
    limit: Any,
    min_only: Any,
) -> Any:
    is_dense = type(csgraph) is np.ndarray and csgraph.ndim == 2 and csgraph.dtype.kind in "biuf"
    size = csgraph.size if is_dense else _size(csgraph)
    nodes = csgraph.shape[0]
    require_entries(size * (1 if type(indices) is int else nodes))
    _require_flags(directed, return_predecessors, unweighted, min_only)
    require(graphs.is_limit(limit) and nodes == csgraph.shape[1])
    sources = _sources(indices, nodes)
    require_entries(size * (1 if min_only else sources.size))
    a = csgraph_from_dense(csgraph) if is_dense else _as_csr(csgraph, directed)
    a = a if unweighted else a.astype(float, copy=False)
    graph = _storage(a, not directed)
    require(not (graph.data < 0).any(), WARNS)
    try:
        return graphs.shortest_paths(
            "dijkstra",
            graph,
            sources,
            directed=directed,
            return_predecessors=return_predecessors,
            unweighted=unweighted,
            limit=limit,
            min_only=min_only,
        )
    except Malformed:
        raise Declined(MALFORMED) from None


def connected_components(csgraph: Any, directed: Any, connection: Any, return_labels: Any) -> Any:
    require_entries(_size(csgraph))
    _require_flags(directed, return_labels)
    require(graphs.is_weak(directed, connection), "strong components")
    try:
        result = graphs.weak_components("connected_components", _storage(_as_csr(csgraph, False)))
    except Malformed:
        raise Declined(MALFORMED) from None
    return result if return_labels else result[0]


def minimum_spanning_tree(csgraph: Any, overwrite: Any) -> Any:
    require_entries(_size(csgraph))
    _require_flags(overwrite)
    a = csgraph.tocsr().astype(float, copy=False)
    graph, is_in_place = _storage(a), overwrite and a is csgraph
    if is_in_place:
        require(all(part.flags.writeable for part in (a.data, a.indices, a.indptr)), WARNS)
    try:
        mask = graphs.spanning_forest("minimum_spanning_tree", graph)
    except Malformed:
        raise Declined(MALFORMED) from None
    if not is_in_place:
        forest = drop_zeros(filter_entries(graph, mask))
        buffers = own_buffers(forest, np.dtype(np.int32), [a])
        return class_like(csgraph, "csr")(tuple(buffers), shape=a.shape)
    # The tree takes over the graph's buffers, but for int64 indices.
    a.data[~mask] = 0
    parts = (part.astype(np.int32, copy=False) for part in (a.indices, a.indptr))
    tree = type(a)((a.data, *parts), shape=a.shape)
    tree.eliminate_zeros()
    return tree
