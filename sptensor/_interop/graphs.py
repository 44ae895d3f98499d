"""Who answers a call of `sptensor.csgraph`: our kernels, or SciPy behind guards.

The guards are against input on which SciPy crashes, hangs or is wrong.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse import csgraph

from sptensor._arguments.messages import warn
from sptensor._arguments.shapes import as_size
from sptensor._arguments.values import as_values
from sptensor._arrays.gate import is_sparse, wrap_result
from sptensor._core.dtypes import accumulator
from sptensor._core.kernels import matching
from sptensor._core.storage import Compressed
from sptensor._interop.borrow import Call, as_ours, as_scipy
from sptensor._ops import graphs
from sptensor._structure.filters import filter_entries
from sptensor._typing import Array

_INT32_MAX = 2**31 - 1
_NO_NODE = -9999
_BIPARTITE = {"maximum_bipartite_matching", "min_weight_full_bipartite_matching", "structural_rank"}
# These use a dense argument as it is, or refuse it. For the others we convert it to CSR.
_NOT_CONVERTED = {
    *_BIPARTITE,
    *(
        "csgraph_to_dense",
        "csgraph_to_masked",
        "laplacian",
        "maximum_flow",
        "reverse_cuthill_mckee",
    ),
}
# These read no weights.
_STRUCTURAL = {
    *("breadth_first_order", "connected_components", "depth_first_order"),
    *("maximum_bipartite_matching", "reverse_cuthill_mckee", "structural_rank"),
}


def _from_dense(function: str, what: str, value: Any) -> Any:
    """SciPy's own conversion takes any weight within 1e-8 of zero for no edge."""
    dense = as_values(function, what, np.ma.getdata(value) if np.ma.isMA(value) else value)
    if dense.ndim != 2:
        return dense
    dense = dense.astype(accumulator(dense.dtype), copy=False)
    edges = ~np.ma.getmaskarray(value) if np.ma.isMA(value) else (dense != 0) & np.isfinite(dense)
    return scipy.sparse.csr_array((dense[edges], edges.nonzero()), dense.shape)


def _as_graph(call: Call, key: str) -> Any:
    name, what, graph = call.name, f"'{key}'", call[key]
    if is_sparse(graph):
        graph = as_scipy(name, what, graph)
    elif name in _NOT_CONVERTED:
        graph = as_values(name, what, graph)
    else:
        graph = _from_dense(name, what, graph)
    if graph.ndim != 2 or (name not in _BIPARTITE and graph.shape[0] != graph.shape[1]):
        kind = "a matrix" if name in _BIPARTITE else "a square matrix"
        raise ValueError(f"{name}: {what} has shape {graph.shape}, but must be {kind}")
    if not scipy.sparse.issparse(graph):
        return graph
    if name in _STRUCTURAL:
        graph.data = np.ones(graph.nnz)
    elif call.get("unweighted"):
        graph.data = np.where(np.isfinite(graph.data), 1, np.inf)
    elif graph.dtype.kind == "c" and name != "laplacian":
        raise TypeError(f"{name}: {what} has dtype {graph.dtype}, but weights must be real")
    if max(graph.nnz, *graph.shape) <= _INT32_MAX:  # Some functions take no other width.
        graph.indices = graph.indices.astype(np.int32, copy=False)
        graph.indptr = graph.indptr.astype(np.int32, copy=False)
    return graph


def _as_nodes(call: Call, key: str, low: float, count: int, error: type[Exception]) -> Array:
    """Return whole numbers from `low` up to `count`. SciPy would wrap or truncate any others."""
    nodes = np.asarray(call[key])
    is_huge = nodes.dtype == object and all(type(node) is int for node in nodes.flat)
    if not is_huge and (nodes.dtype.kind not in "iuf" or (nodes != np.floor(nodes)).any()):
        raise TypeError(f"{call.name}: '{key}' must be given as whole numbers, which name nodes")
    if (wrong := nodes[(nodes < low) | (nodes >= count)]).size:
        verb = "holds" if nodes.ndim else "is"
        raise error(f"{call.name}: '{key}' {verb} {wrong[0]}, but the graph has {count} nodes")
    return np.asarray(np.maximum(nodes.astype(float), -count - 1), np.int32)


def _check_predecessors(call: Call, count: int) -> None:
    shape = (count,) if call.name == "reconstruct_path" else (count, count)
    given = _as_nodes(call, "predecessors", -math.inf, count, ValueError)
    if given.shape != shape:
        raise ValueError(f"{call.name}: 'predecessors' has shape {given.shape}, but needs {shape}")
    call["predecessors"] = ancestors = np.where(given < 0, np.int32(_NO_NODE), given)
    # Pointer jumping: after log2(count) rounds every walk has passed its root, or is a cycle.
    ancestors = np.atleast_2d(np.where(ancestors < 0, np.int32(count), ancestors))
    if len(shape) == 2:
        np.fill_diagonal(ancestors, count)  # A path from a node ends there.
    ancestors = np.pad(ancestors, ((0, 0), (0, 1)), constant_values=count)
    for _ in range(count.bit_length() + 1):
        if (ancestors == count).all():
            return
        ancestors = np.take_along_axis(ancestors, ancestors, 1)
    raise ValueError(f"{call.name}: 'predecessors' has a cycle through node {ancestors.min()}")


def _fits_kernels(graph: Any) -> bool:
    return bool(graph.nnz and graph.indices.dtype == np.int32)


def _storage(graph: Any) -> Compressed:
    weights = graph.data.astype(float, copy=False)
    return Compressed("csr", weights, graph.indices.view(), graph.indptr.view(), graph.shape)


def _is_dijkstra(call: Call, graph: Any) -> bool:
    """Whether SciPy would use Dijkstra's algorithm, given that no weight is negative."""
    if call.name != "shortest_path":
        return call.name == "dijkstra" and graphs.is_limit(call["limit"])
    is_partial = call["indices"] is not None or 4 * graph.nnz < graph.shape[0] ** 2
    return bool(call["method"] == "D" or (call["method"] == "auto" and is_partial))


def _dijkstra(call: Call, graph: Any) -> Any:
    return graphs.shortest_paths(
        call.name,
        _storage(graph),
        np.arange(graph.shape[0]) if call["indices"] is None else call["indices"],
        directed=call["directed"],
        return_predecessors=call["return_predecessors"],
        unweighted=call["unweighted"],
        limit=call.get("limit", math.inf),
        min_only=call.get("min_only", False),
    )


def _components(call: Call, graph: Any) -> Any:
    if not (_fits_kernels(graph) and graphs.is_weak(call["directed"], call["connection"])):
        return call.run()
    result = graphs.weak_components(call.name, _storage(graph))
    return result if call["return_labels"] else result[0]


def _spanning_tree(call: Call, graph: Any) -> Any:
    """Edges of weight 0 stay in the tree."""
    if not _fits_kernels(graph):
        return call.run()
    storage = _storage(graph)
    return wrap_result(filter_entries(storage, graphs.spanning_forest(call.name, storage)))


def _shortest_paths(call: Call, graph: Any) -> Any:
    name, weights = call.name, graph.data
    if name == "yen" and not as_size(name, "'K'", call["K"]):
        raise ValueError("yen: 'K' is 0, but must be 1 or more")
    if not (negative := weights[weights < 0]).size:
        if _fits_kernels(graph) and _is_dijkstra(call, graph):
            return _dijkstra(call, graph)
        try:
            return call.run()
        except csgraph.NegativeCycleError:
            # No weight is negative, so this is rounding error in SciPy's undirected search.
            call[call.first_parameter] = _undirected(graph)
            call["directed"] = True
            return call.run()
    if name == "dijkstra" or call.get("method") == "D":
        raise ValueError(
            f"{name}: the graph has the weight {negative[0]}, but Dijkstra's algorithm takes no "
            "negative ones; johnson and bellman_ford do"
        )
    loops = np.flatnonzero(graph.diagonal() < 0)  # SciPy's Floyd-Warshall overwrites them.
    if loops.size and name != "yen" and call.get("indices") is None:
        raise csgraph.NegativeCycleError(f"{name}: node {loops[0]} has a negative loop")
    # SciPy misses a negative cycle of weight above -1e-15, and may then loop for ever. So scale
    # the weights by a power of two, until every sum of them is a whole number.
    weights = weights.astype(float)
    sizes = abs(weights[(weights != 0) & (weights < math.inf)])
    exponent = max(53 - math.frexp(sizes.min())[1], 0)
    if sizes.max() > math.ldexp(1 / graph.shape[0], 1020 - exponent):
        raise ValueError(
            f"{name}: the graph has negative weights, and their sizes from {sizes.min()} to "
            f"{sizes.max()} are too large or too far apart to tell whether a cycle is negative"
        )
    graph.data = np.ldexp(weights, exponent)
    result = call.run()
    distances = result[0] if isinstance(result, tuple) else result
    np.ldexp(distances, -exponent, out=distances)
    return result


def _undirected(graph: Any) -> Any:
    """Return the graph with each edge in both directions. Opposite edges stay apart."""
    both = scipy.sparse.hstack([graph.astype(float), graph.T.tocsr().astype(float)], "csr")
    indices = both.indices % graph.shape[0]
    return scipy.sparse.csr_array((both.data, indices, both.indptr), graph.shape)


def _along_tree(call: Call, graph: Any) -> Any:
    """SciPy drops undirected edges of weight 0 from a tree, so they get a tiny weight meanwhile."""
    if call.get("directed") or graph.data.all():
        return call.run()
    least = np.finfo(float).smallest_subnormal
    graph.data = np.where(graph.data == 0, least, graph.data)
    result = call.run()
    lengths = result.data if scipy.sparse.issparse(result) else result
    lengths[(lengths > 0) & (lengths <= least * graph.shape[0])] = 0
    return result


def _maximum_flow(call: Call, graph: Any) -> Any:
    """SciPy casts the capacities to int32, and adds those of opposite edges."""
    if scipy.sparse.issparse(graph) and graph.dtype.kind in "iu" and graph.nnz:
        if (least := graph.data.min()) < 0:
            raise ValueError(f"maximum_flow: the graph has the negative capacity {least}")
        if graph.data.max() > np.int64(_INT32_MAX // 2):
            # No edge has to carry more than the whole flow.
            wide = graph.astype(float)
            bound = min(wide[[call["source"]]].sum(), wide[:, [call["sink"]]].sum())
            wide.data = np.minimum(wide.data, bound)
            if (wide + wide.T).max() > _INT32_MAX:
                raise OverflowError("maximum_flow: the flow between two nodes may not fit in int32")
            graph.data = wide.data.astype(np.int32)
    result = call.run()
    result.flow = as_ours(result.flow)
    return result


def _match(graph: Any) -> tuple[Array, Array]:
    """Return a maximum matching. SciPy's search revisits dead ends, in exponential time."""
    partners, owners = (np.empty(size, graph.indices.dtype) for size in graph.shape)
    matching.match(partners, owners, graph.indices, graph.indptr, graph.shape[1])
    return partners, owners


def _maximum_matching(call: Call, graph: Any) -> Any:
    if not scipy.sparse.issparse(graph):
        return call.run()
    if (side := call["perm_type"]) not in ("row", "column"):
        raise ValueError(f"{call.name}: 'perm_type' is {side!r}, but must be 'row' or 'column'")
    return _match(graph)[int(side == "row")]


def structural_rank(matrix: Any) -> np.int64:
    if np.count_nonzero(matrix.diagonal()) == min(matrix.shape):
        return np.int64(min(matrix.shape))
    partners, _ = _match(matrix.T if matrix.format == "csc" else matrix.tocsr())
    return np.int64(np.count_nonzero(partners >= 0))


def _structural_rank(call: Call, graph: Any) -> Any:
    return structural_rank(graph) if scipy.sparse.issparse(graph) else call.run()


def _min_weight_matching(call: Call, graph: Any) -> Any:
    """Use our own kernel, as SciPy's LAPJVsp may loop for ever on nearly equal costs."""
    if not scipy.sparse.issparse(graph):
        return call.run()
    is_tall = graph.shape[0] > graph.shape[1]
    graph = graph.T.tocsr() if is_tall else graph
    costs = graph.data.astype(float) * (-1 if call["maximize"] else 1)
    if (wrong := graph.data[~(costs > -math.inf)]).size:
        raise ValueError(
            f"{call.name}: the graph has the weight {wrong[0]}, so no matching is best"
        )
    if not costs.all():
        warn(f"{call.name}: explicit zero weights count as no edges", UserWarning)
        costs[costs == 0] = math.inf
    # Sums of weights must stay finite.
    if (excess := math.frexp(abs(costs).max(initial=0, where=costs < math.inf))[1] - 960) > 0:
        costs = np.ldexp(costs, -excess)
    partners = np.empty(graph.shape[0], graph.indices.dtype)
    if not matching.assign(partners, costs, graph.indices, graph.indptr, graph.shape[1]):
        raise ValueError(f"{call.name}: no full matching exists")
    if is_tall:
        return np.sort(partners), np.argsort(partners)
    return np.arange(len(partners)), partners


def _laplacian(call: Call, graph: Any) -> Any:
    """SciPy would let the degrees wrap in a narrow dtype, and cannot negate an unsigned one."""
    if graph.dtype.kind not in "biu":
        if call["dtype"] is not None:  # SciPy casts only the result.
            call["csgraph"] = graph.astype(np.result_type(graph.dtype, call["dtype"]), copy=False)
        return call.run()
    if call["normed"] or (call["dtype"] is not None and np.dtype(call["dtype"]).kind in "fc"):
        call["csgraph"] = graph.astype(float)
        return call.run()
    if call["dtype"] is None:
        call["dtype"] = graph.dtype if graph.dtype.kind == "i" else np.int64
    sizes = graph.astype(float)
    sizes = abs(sizes + sizes.T if call["symmetrized"] else sizes)
    degrees = sizes.sum(axis=int(bool(call["use_out_degree"]))) - sizes.diagonal()
    dtype = np.dtype(call["dtype"])
    if (largest := degrees.max(initial=0)) and (
        dtype.kind != "i" or largest >= 2.0 ** (8 * dtype.itemsize - 1)
    ):
        raise OverflowError(
            f"laplacian: the weights at a node add up to {largest:.0f}, so the result may not fit "
            f"in {dtype}; pass a wider signed 'dtype'"
        )
    call["csgraph"] = graph.astype(np.int64)
    return call.run()


def _masked_from_dense(call: Call) -> Any:
    """SciPy would also mask the weights that are only close to `null_value`."""
    null, options = call["null_value"], {key: call[key] for key in call if key != "null_value"}
    is_number = null is not None and math.isfinite(null)
    graph = csgraph.csgraph_masked_from_dense(**options, null_value=None if is_number else null)
    if is_number:
        graph.mask |= graph.data == null
        graph.fill_value = null if graph.dtype.kind == "f" or graph.mask.any() else None
    return graph if "masked" in call.name else csgraph.csgraph_from_masked(graph)


_GUARDS: dict[str, Callable[[Call, Any], Any]] = {
    **dict.fromkeys(
        ["bellman_ford", "dijkstra", "floyd_warshall", "johnson", "shortest_path", "yen"],
        _shortest_paths,
    ),
    **dict.fromkeys(
        ["breadth_first_tree", "construct_dist_matrix", "depth_first_tree", "reconstruct_path"],
        _along_tree,
    ),
    "connected_components": _components,
    "laplacian": _laplacian,
    "maximum_bipartite_matching": _maximum_matching,
    "maximum_flow": _maximum_flow,
    "minimum_spanning_tree": _spanning_tree,
    "min_weight_full_bipartite_matching": _min_weight_matching,
    "structural_rank": _structural_rank,
}


def answer(call: Call) -> Any:
    if call.name in ("csgraph_from_dense", "csgraph_masked_from_dense"):
        return _masked_from_dense(call)
    if call.name == "csgraph_from_masked":
        return call.run()
    key = call.first_parameter
    call[key] = graph = _as_graph(call, key)
    count = graph.shape[0]
    for key, error in ("i_start", IndexError), ("source", ValueError), ("sink", ValueError):
        if key in call:
            if (node := _as_nodes(call, key, 0, count, error)).size != 1:
                raise TypeError(
                    f"{call.name}: '{key}' has shape {node.shape}, but must be one node"
                )
            call[key] = node.item()
    if call.get("indices") is not None:
        call["indices"] = _as_nodes(call, "indices", -count, count, ValueError)
    if "predecessors" in call:
        _check_predecessors(call, count)
    return _GUARDS[call.name](call, graph) if call.name in _GUARDS else call.run()
