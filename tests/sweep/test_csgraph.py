"""The graph algorithms, against SciPy's on a clean graph that is built from the dense array."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse import csgraph
from support.samples import DTYPES, wide
from sweep.inputs import CASES
from sweep.results import densified
from sweep.table import Table

import sptensor as st

REAL = [dtype for dtype in DTYPES if wide(dtype).kind != "c"]
INTEGERS = [dtype for dtype in DTYPES if dtype.kind in "iu"]
WITH_NODES = [case for case in CASES if case != "no elements"]
WEIGHTS = np.array(
    [
        [0, 2, 0, 0, 1, 0],
        [0, 0, 3, 0, 0, 0],
        [1, 0, 0, 4, 0, 0],
        [0, 0, 0, 0, 0, 2],
        [0, 1, 0, 3, 0, 0],
        [0, 0, 0, 1, 0, 0],
    ]
)
TREE = np.array([-9999, 0, 1, 4, 0, 3], "i4")
BOTH = [False, True]

row = Table(dtypes=REAL, cases=WITH_NODES, slow=True)


def weighted(s):
    """A graph with no negative weight. Floats are scaled as the case asks."""
    power = {"huge": 12, "tiny": -12}.get(s.case, 0) * (wide(s.dtype).kind == "f")
    weights = WEIGHTS * 2.0 ** (power * (1 if s.dtype == "f2" else 8)) * (s.case != "no entries")
    if s.case == "not finite":
        weights[0, 1] = np.inf
    return s.holding(weights)


def clean(dense, stored):
    edges = dense if dense.dtype == bool else stored
    values = dense[edges].real.astype(dense.dtype if dense.dtype.kind in "iu" else "f8")
    return sp.csr_array((values, np.int32(edges.nonzero())), dense.shape)


def algorithm(name, *args, graph=weighted, finish=lambda result: result, **options):
    def reference(graph, graph_stored, **options):
        result = getattr(csgraph, name)(clean(graph, graph_stored), *args, **options)
        return densified(finish(result))

    row(
        f"csgraph.{name}",
        lambda graph, **options: finish(getattr(st.csgraph, name)(graph, *args, **options)),
        reference,
        operands={"graph": graph},
        **options,
    )


PATHS = {"directed": BOTH, "return_predecessors": BOTH, "unweighted": BOTH}
STRUCTURAL = {"graph": lambda s: s.sparse((6, 6)), "dtypes": DTYPES}
# SciPy makes an undirected edge of weight zero infinite.
TREES = {"directed": BOTH, "when": lambda s, directed: directed or s.case != "stored zeros"}

algorithm("shortest_path", method=["auto", "FW", "D", "BF", "J"], overwrite=BOTH, **PATHS)
algorithm("floyd_warshall", overwrite=BOTH, **PATHS)
algorithm("dijkstra", indices=[None, 1, [0, -1]], min_only=BOTH, **PATHS)
algorithm("dijkstra", indices=[[[0, 1], [4, 0]]], limit=[0, 3], min_only=BOTH, **PATHS)
algorithm("bellman_ford", indices=[None, 1], **PATHS)
algorithm("johnson", indices=[None, 1], **PATHS)
algorithm("yen", 0, 5, 2, **PATHS)
algorithm(
    "connected_components",
    directed=BOTH,
    connection=["weak", "strong"],
    return_labels=BOTH,
    **STRUCTURAL,
)
for search in "breadth", "depth":
    algorithm(f"{search}_first_order", 0, directed=BOTH, return_predecessors=BOTH, **STRUCTURAL)
    algorithm(f"{search}_first_tree", 0, **TREES)
algorithm("reconstruct_path", TREE, **TREES)
algorithm("construct_dist_matrix", np.tile(TREE, (6, 1)), **TREES)
algorithm("minimum_spanning_tree", overwrite=BOTH)
algorithm("reverse_cuthill_mckee", symmetric_mode=[True], **STRUCTURAL)
algorithm("reverse_cuthill_mckee", symmetric_mode=[False], cases=["plain", "duplicates"])
algorithm("structural_rank", graph=lambda s: s.sparse(), dtypes=DTYPES)
algorithm("maximum_bipartite_matching", perm_type=["row", "column"], **STRUCTURAL)
algorithm(
    "min_weight_full_bipartite_matching",
    maximize=BOTH,
    raises=ValueError,
    warns=UserWarning,
    graph=lambda s: s.holding(WEIGHTS + np.eye(6)),
    cases=["plain", "duplicates", "stored zeros"],
)
algorithm(
    "maximum_flow",
    0,
    5,
    finish=lambda result: (result.flow_value, result.flow),
    method=["dinic", "edmonds_karp"],
    dtypes=INTEGERS,
    cases=[case for case in WITH_NODES if case not in ("tiny", "not finite")],
)
algorithm("csgraph_to_dense", null_value=[0, np.inf])
algorithm("csgraph_to_masked", finish=lambda result: result.filled(-1))


def laplacian(graph, normed, use_out_degree, symmetrized, dtype, **_):
    own = (
        np.dtype("f4")
        if graph.dtype.itemsize == 2 and wide(graph.dtype).kind == "f"
        else graph.dtype
    )
    if dtype is None:
        dtype = own if own.kind == "f" else "f8" if normed else own if own.kind == "i" else "i8"
    weights = graph.astype("f8") + graph.astype("f8").T * symmetrized
    np.fill_diagonal(weights, 0)
    degrees = weights.sum(int(use_out_degree))
    result = np.diag(degrees) - weights
    if normed:
        roots = np.sqrt(np.where(degrees, degrees, 1))
        result /= np.outer(roots, roots)
    return result.astype(dtype)


row(
    "csgraph.laplacian",
    lambda graph, **options: st.csgraph.laplacian(graph, **options),
    laplacian,
    operands={"graph": weighted},
    cases=[case for case in WITH_NODES if case != "not finite"],
    normed=BOTH,
    use_out_degree=BOTH,
    symmetrized=BOTH,
    copy=BOTH,
    dtype=[None, np.dtype("f8")],
    ulps=8,
)
row(
    "csgraph.csgraph_from_dense csgraph.csgraph_masked_from_dense csgraph.csgraph_from_masked",
    lambda graph, masked: (
        st.csgraph.csgraph_from_masked(st.csgraph.csgraph_masked_from_dense(graph))
        if masked
        else st.csgraph.csgraph_from_dense(graph)
    ),
    lambda graph: np.where(np.isfinite(graph), graph, 0).astype("f8"),
    operands={"graph": lambda s: s.dense((6, 6))},
    formats=["csr"],
    masked=BOTH,
    gives="csr",
)

test_row = row.test()
