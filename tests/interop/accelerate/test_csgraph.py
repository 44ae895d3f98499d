"""The graph kernels give SciPy's results to the bit, in `accelerate` and in `sptensor.csgraph`."""

import itertools

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse import csgraph
from support.accelerated import assert_same_outcomes

import sptensor as st
from sptensor._core.graph import algorithms

pytestmark = pytest.mark.usefixtures("any_size")

NODES = 150
WEIGHTS = {
    "distinct": lambda rng, n: rng.random(n),
    "ties": lambda rng, n: rng.integers(0, 3, n).astype(float),
    "ascending": lambda rng, n: np.sort(rng.integers(0, 3, n)).astype(float),
    "close": lambda rng, n: 1 + rng.integers(0, 9, n) * 2.0**-50,
    "spread": lambda rng, n: 10 ** rng.uniform(-9, 9, n),
    "extreme": lambda rng, n: rng.choice([-0.0, 0, 5e-324, 1, 1e308, np.inf, np.nan, -np.nan], n),
}
BOTH = [False, True]


def graph(weights="ties", degree=3, nodes=NODES):
    """A graph with loops, duplicates, unsorted indices and nodes that have no edges."""
    rng = np.random.default_rng(0)
    indptr = np.append(0, rng.poisson(degree, nodes).cumsum()).astype("i4")
    indices = rng.integers(0, nodes - 5, indptr[-1], "i4")
    return sp.csr_array((WEIGHTS[weights](rng, len(indices)), indices, indptr), (nodes, nodes))


def wide(a):
    a.indices, a.indptr = a.indices.astype("i8"), a.indptr.astype("i8")
    return a


def exactly(result):
    """Return the classes, dtypes, shapes and bytes."""
    if type(result) is tuple:
        return list(map(exactly, result))
    if sp.issparse(result):
        return type(result), exactly((result.data, result.indices, result.indptr))
    return type(result), np.asarray(result).dtype, np.shape(result), np.asarray(result).tobytes()


def assert_taken_over(name, a, **options):
    expected = getattr(csgraph, name)(a, **options)
    with st.accelerate() as acceleration:
        assert exactly(getattr(csgraph, name)(a, **options)) == exactly(expected), options
    rows = [line.split() for line in acceleration.report().splitlines()]
    taken = name.replace("shortest_path", "dijkstra")
    assert [row[-1] for row in rows if row[:1] == [taken]] == ["sptensor"]


@pytest.mark.usefixtures("any_threads")
@pytest.mark.parametrize("degree", [1.3, 12])
@pytest.mark.parametrize("weights", WEIGHTS)
def test_same_bits(weights, degree):
    a = graph(weights, degree, nodes=80)
    names = "directed", "return_predecessors", "unweighted", "min_only"
    calls = [dict(zip(names, flags, strict=True)) for flags in itertools.product(BOTH, repeat=4)]
    calls = [{**call, "indices": [7, -1, 7, 30] if call["min_only"] else None} for call in calls]
    calls += [{**call, "limit": 2} for call in calls]
    expected = [exactly(csgraph.dijkstra(a, **call)) for call in calls]
    with st.accelerate():
        for call, result in zip(calls, expected, strict=True):
            assert exactly(csgraph.dijkstra(a, **call)) == result, call
    assert_taken_over("dijkstra", a, indices=range(9), limit=2)
    assert_taken_over("connected_components", a)
    assert_taken_over("minimum_spanning_tree", a)
    assert_taken_over("minimum_spanning_tree", -a)


@pytest.mark.parametrize("unweighted", BOTH)
def test_predecessors_on_a_grid(unweighted):
    path = sp.eye_array(70, k=1)
    a = sp.kronsum(path, path, "csr")
    options = {"indices": [0, 2500], "return_predecessors": True, "unweighted": unweighted}
    assert_taken_over("dijkstra", a, directed=False, **options)
    assert_taken_over("shortest_path", a + a.T, directed=False, **options)


@pytest.mark.parametrize(
    "form",
    [
        *(sp.csr_matrix, sp.csc_array, sp.coo_matrix, sp.lil_array, wide),
        *(lambda a: a.astype("f4"), lambda a: a.astype(bool), lambda a: wide(sp.csr_matrix(a))),
    ],
)
def test_forms(form):
    a = form(graph())
    for directed in BOTH:
        assert_taken_over("dijkstra", a, directed=directed, indices=3, return_predecessors=True)
    assert_taken_over("connected_components", a, directed=False, connection="Strong")
    assert_taken_over("connected_components", a, return_labels=False)
    assert_taken_over("minimum_spanning_tree", a)


@pytest.mark.parametrize(
    "indices", [-1, np.uint8(3), [4], range(3), np.int8([[1, -2], [3, 4]]).T, np.array(2)]
)
def test_shapes_of_indices(indices):
    assert_taken_over("dijkstra", graph(), indices=indices, return_predecessors=True)
    assert_taken_over("dijkstra", graph().toarray(), indices=indices, min_only=True)


def test_errors_warnings_and_overwriting():
    arguments = [
        *("indices=[]", "indices=150", "indices=[-151]", "indices=1.5", "indices=[[1], [2, 3]]"),
        *("limit=-1", "limit=np.nan", "limit=None", "limit=10**400", "directed=np.ones(2)"),
    ]
    calls = [
        *(f"sp.csgraph.dijkstra(a, {argument})" for argument in arguments),
        *(f"sp.csgraph.dijkstra({x})" for x in ("-sp.triu(a, 1)", "a[1:]", "a * 1j", "a[0]")),
        "sp.csgraph.dijkstra(np.ones((2, 3)))",
        "sp.csgraph.shortest_path(-sp.triu(a, 1), indices=0)",
        "sp.csgraph.connected_components(a, connection='strong')[1]",
        "sp.csgraph.connected_components(a, connection='other')",
        *(
            f"sp.csgraph.minimum_spanning_tree({x}, {overwrite})"
            for x in ("a", "b", "a.T", "sp.csr_matrix(a)", "a[:0, :0]", "sp.eye_array(3)")
            for overwrite in BOTH
        ),
    ]
    assert_same_outcomes(calls, lambda: {"a": graph(), "b": wide(graph())})


def test_long_double_warns_once_from_scipy():
    a = sp.triu(graph(), 1, "csr").astype(np.longdouble)
    a.data[0] = np.finfo(np.longdouble).max
    calls = [f"sp.csgraph.dijkstra({x}, indices=0)" for x in ("a", "a.toarray()", "-a")]
    assert_same_outcomes(calls, lambda: {"a": a.copy(), "b": a.copy()})


@pytest.mark.usefixtures("any_threads")
@pytest.mark.parametrize("weights", ["distinct", "ties"])
def test_our_module(weights):
    a = graph(weights)
    a.sum_duplicates()
    for name, options in [
        ("dijkstra", {"indices": [[3, -4]], "return_predecessors": True, "limit": 2}),
        (
            "dijkstra",
            {"indices": [3, 9], "return_predecessors": True, "limit": 1, "min_only": True},
        ),
        ("dijkstra", {"indices": [], "min_only": True}),
        ("dijkstra", {"indices": []}),
        ("shortest_path", {"directed": False, "unweighted": True, "return_predecessors": True}),
        ("connected_components", {}),
    ]:
        result = getattr(st.csgraph, name)(st.asarray(a), **options)
        assert exactly(result) == exactly(getattr(csgraph, name)(a, **options))
    # Edges of weight zero stay in our tree.
    tree = st.csgraph.minimum_spanning_tree(a).to_scipy()
    assert tree.nnz == NODES - csgraph.connected_components(a)[0]
    tree.eliminate_zeros()
    assert exactly(tree) == exactly(csgraph.minimum_spanning_tree(a))


@pytest.mark.usefixtures("any_threads")
@pytest.mark.parametrize("value", [-1, 2**31 - 1])
@pytest.mark.parametrize("part", ["indices", "indptr"])
def test_kernels_refuse_malformed_graphs(part, value):
    a = graph()
    getattr(a, part)[40] = value
    parts, sources = (a.indices, a.indptr), np.arange(NODES, dtype="i4")[:, None]
    for weights in a.data, None:
        with pytest.raises(algorithms.Malformed):
            algorithms.shortest_paths(
                np.empty(a.shape), None, None, [(weights, *parts)], sources, 9
            )
    with pytest.raises(algorithms.Malformed):
        algorithms.label_components(np.empty(NODES, "i4"), *parts)
    with pytest.raises(algorithms.Malformed):
        algorithms.mark_spanning_forest(np.zeros(a.nnz, bool), a.data, *parts)
