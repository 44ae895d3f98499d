"""The functions of `scipy.sparse.csgraph`. Its `shortest_path` calls `dijkstra`."""

import math
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import csgraph_from_dense

from sptensor._core.graph.algorithms import Malformed
from sptensor._core.interceptor import SMALL, Declined, is_small
from sptensor._core.storage import Compressed
from sptensor._interop.accelerate.arrays import (
    ARGUMENTS,
    MALFORMED,
    NO_GAIN,
    WARNS,
    assemble,
    checked,
    class_like,
    own_buffers,
    require,
    require_dtype,
    view,
)
from sptensor._ops import graphs
from sptensor._structure.filters import drop_zeros, filter_entries
from sptensor._tuning.graphs import ENTRIES_PER_EDGE, MIN_LIMITED_SEARCHES
from sptensor._typing import Array

_SMALL, _NO_GAIN, _STRONG = map(Declined, (SMALL, NO_GAIN, "strong components"))
_FLAG_TYPES = {bool, int, np.bool_}
_CLASSES = {
    getattr(scipy.sparse, f"{format}_{kind}")
    for format in ("bsr", "coo", "csc", "csr", "dia", "dok", "lil")
    for kind in ("array", "matrix")
}


def _entries(a: Any) -> int:
    """Return the number of entries, quickly for the usual formats."""
    require(type(a) in _CLASSES, "a dense graph or a subclass")
    return int(a.data.size if a.format[0] == "c" else a.nnz)


def _square_size(a: Any) -> int:
    shape = a.shape
    require(len(shape) == 2 and shape[0] == shape[1] and a.dtype.kind in "biuf", WARNS)
    if a.dtype.kind == "f":
        require_dtype(a.dtype)  # Casting long double may warn.
    return int(shape[0])


def _require_flags(*flags: object) -> None:
    require(_FLAG_TYPES.issuperset(map(type, flags)))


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


def _count(indices: Any, a: Any) -> int:
    """Estimate the number of sources, without the cost of converting them."""
    if indices is None:
        return sum(a.shape[:1])
    if type(indices) is np.ndarray:
        return indices.size
    return len(indices) if type(indices) in (list, tuple, range) else 1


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
    is_dense = type(csgraph) is np.ndarray
    entries = csgraph.size if is_dense else _entries(csgraph)
    searches = 1 if min_only is True else _count(indices, csgraph)
    if is_small(ENTRIES_PER_EDGE * entries * searches):
        return _SMALL
    if searches < MIN_LIMITED_SEARCHES and graphs.is_limit(limit) and limit < math.inf:
        return _NO_GAIN
    _require_flags(directed, return_predecessors, unweighted, min_only)
    require(graphs.is_limit(limit))
    nodes = _square_size(csgraph)
    require(entries * (1 if directed else 2) > nodes, NO_GAIN)
    sources = _sources(indices, nodes)
    a = csgraph_from_dense(csgraph) if is_dense else _as_csr(csgraph, directed)
    a = a if unweighted else a.astype(float, copy=False)
    graph = _storage(a, not directed)
    require(graph.data.min() >= 0 or not (graph.data < 0).any(), WARNS)  # The least may be NaN.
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
    if is_small(ENTRIES_PER_EDGE * _entries(csgraph)):
        return _SMALL
    _require_flags(directed, return_labels)
    if not graphs.is_weak(directed, connection):
        return _STRONG
    _square_size(csgraph)
    try:
        result = graphs.weak_components("connected_components", _storage(_as_csr(csgraph, False)))
    except Malformed:
        raise Declined(MALFORMED) from None
    return result if return_labels else result[0]


def minimum_spanning_tree(csgraph: Any, overwrite: Any) -> Any:
    entries = _entries(csgraph)
    if is_small(entries):
        return _SMALL
    _require_flags(overwrite)
    require(entries > _square_size(csgraph), NO_GAIN)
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
        data, *indices = own_buffers(forest, np.dtype(np.int32), [a])
        return assemble(class_like(csgraph, "csr"), data, indices, a.shape)
    # The tree takes over the graph's buffers, but for int64 indices.
    a.data[~mask] = 0
    parts = (part.astype(np.int32, copy=False) for part in (a.indices, a.indptr))
    tree = type(a)((a.data, *parts), shape=a.shape)
    tree.eliminate_zeros()
    return tree
