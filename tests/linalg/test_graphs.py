"""What counts as an edge, and the input that SciPy's graph algorithms must not get."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.linalg import block_diag
from scipy.optimize import linear_sum_assignment

import sptensor as st

G = st.csgraph
PATH = np.eye(4, k=1)


@pytest.mark.parametrize("module", [st, sp])
def test_padding_is_no_edge(module):
    blocks = module.bsr_array(np.diag([5.0, 6, 7, 8, 9, 1]), blocksize=(3, 3))
    bands = module.dia_array(([[0.0, 0, 1, 0]], [1]), shape=(4, 4))
    assert G.connected_components(blocks)[0] == 6
    assert G.dijkstra(bands, indices=0).tolist() == [0, np.inf, np.inf, np.inf]
    assert st.linalg.spbandwidth(blocks) == (0, 0)
    assert all(st.linalg.is_sptriangular(blocks))


@pytest.mark.parametrize("module", [st, sp])
def test_stored_false_is_no_edge(module):
    graph = module.csr_array(([True, False], [1, 2], [0, 1, 2, 2]), shape=(3, 3))
    assert (G.connected_components(graph)[0], G.structural_rank(graph), graph.nnz) == (2, 1, 2)


@pytest.mark.parametrize("form", [st.csr_array, sp.coo_matrix, np.asarray])
@pytest.mark.parametrize(
    ("code", "error"),
    [
        *[
            (f"G.{search}(a, {node})", IndexError)
            for search in ("breadth_first_order", "depth_first_tree")
            for node in ("4", "-1", "4.0", "np.array(9)", "np.uint64(2**63)", "2**70")
        ],
        ("G.depth_first_order(a, i_start=0.5)", TypeError),
        ("G.depth_first_order(a, [0, 1])", TypeError),
        ("G.dijkstra(a, indices=np.array([2**32 + 1]))", ValueError),
        ("G.johnson(a, indices=[True, False])", TypeError),
        ("G.dijkstra(-a, directed=False)", ValueError),
        ("G.shortest_path(-a, 'D', False)", ValueError),
        ("G.dijkstra(a * 1j)", TypeError),
        ("G.johnson(a * -1e-20, directed=False)", G.NegativeCycleError),
        ("G.yen((a - 2 * a.T) * 1e-20, 0, 3, 2)", G.NegativeCycleError),
        ("G.floyd_warshall(-a @ a.T)", G.NegativeCycleError),
        ("G.yen(a, 0, 3, 0)", ValueError),
        ("G.yen(a, 0, np.nan, 1)", TypeError),
        ("G.reconstruct_path(a, np.array([1, 2, 0, 0]))", ValueError),
        ("G.reconstruct_path(a, np.array([-9999, 0, 1]))", ValueError),
        ("G.reconstruct_path(a, np.array([-9999, 0, 1, 4]))", ValueError),
        ("G.construct_dist_matrix(a, np.tile(np.int32([1, 0, 3, 2]), (4, 1)))", ValueError),
        ("G.reverse_cuthill_mckee(abs(a) @ np.ones((4, 9)), True)", ValueError),
    ],
)
def test_refused(form, code, error):
    with pytest.raises(error, match=None if error is G.NegativeCycleError else code[2:5]):
        eval(code, globals(), {"a": form(PATH)})


@pytest.mark.parametrize("method", ["FW", "BF", "J"])
@pytest.mark.parametrize("form", [st.csr_array, np.asarray])
@pytest.mark.parametrize("unit", [1, 1e-30, -1e-30, -3])
def test_paths_at_any_scale(method, form, unit):
    assert G.shortest_path(form(PATH * unit), method)[0, 3] == pytest.approx(
        3 * unit, rel=1e-9, abs=0
    )


def test_rounding_is_no_negative_cycle():
    graph = st.csr_array(PATH * [0, 1000.1, 0.1, 0.7])
    np.testing.assert_allclose(G.bellman_ford(graph, False), G.dijkstra(graph, False))


def test_small_dense_weights_are_edges():
    assert G.csgraph_from_dense(PATH * 1e-9).nnz == G.csgraph_masked_from_dense(PATH).count() == 3


def test_undirected_edge_of_weight_zero():
    graph = st.csr_array(([0.0, 2], [1, 2], [0, 1, 2, 2]), shape=(3, 3))
    distances, predecessors = G.dijkstra(graph, False, return_predecessors=True)
    assert G.breadth_first_tree(graph, 0, False).data.tolist() == [0, 2]
    assert G.minimum_spanning_tree(graph).data.tolist() == [0, 2]
    np.testing.assert_array_equal(G.construct_dist_matrix(graph, predecessors, False), distances)


def test_large_capacities():
    graph = st.csr_array((PATH * [0, 2**40, 7, 5]).astype(int))
    assert G.maximum_flow(graph, 0, 3).flow_value == 5
    with pytest.raises(OverflowError, match="int32"):
        G.maximum_flow(graph, 0, 1)
    with pytest.raises(ValueError, match="negative"):
        G.maximum_flow(-graph, 0, 3)


@pytest.mark.parametrize("bad", [np.nan, -np.inf])
def test_matching_needs_comparable_weights(bad):
    with pytest.raises(ValueError, match="no matching is best"):
        G.min_weight_full_bipartite_matching(st.csr_array([[1, bad], [2, 3]]))


def test_matching_drops_zeros_and_infinities():
    graph = st.csr_array(([0.0, 5, 1, np.inf], [0, 1, 0, 1], [0, 2, 4]))
    with pytest.warns(UserWarning, match="zero"):
        assert G.min_weight_full_bipartite_matching(graph)[1].tolist() == [1, 0]


def test_matching_ends_on_weights_that_round():
    rng = np.random.default_rng(0)
    for _ in range(300):
        costs = rng.choice([0.1, 0.2, 0.3, 0.7, 0.6, 0.9, 1.1], (5, 5))
        found = G.min_weight_full_bipartite_matching(st.csr_array(costs))
        assert costs[found].sum() == pytest.approx(costs[linear_sum_assignment(costs)].sum())


@pytest.mark.parametrize("shape", [(1, 1), (12, 12), (9, 14), (14, 9), (60, 60)])
@pytest.mark.parametrize("weights", [[1], [1, 2, 3], [-0.1, 0.2, 0.3, 1e-9], np.sin(range(1, 999))])
@pytest.mark.parametrize("maximize", [False, True])
def test_matching_is_best(shape, weights, maximize):
    rng = np.random.default_rng(0)
    for density in np.geomspace(0.05, 1, 20):
        dense = rng.choice(weights, shape) * (rng.random(shape) < density)
        graph = st.csr_array(dense)
        if G.structural_rank(graph) < min(shape):
            with pytest.raises(ValueError, match="no full matching"):
                G.min_weight_full_bipartite_matching(graph, maximize)
            continue
        costs = np.where(dense, -dense if maximize else dense, np.inf)
        rows, columns = G.min_weight_full_bipartite_matching(graph, maximize)
        assert (np.diff(rows) > 0).all()
        assert len(set(columns)) == min(shape)
        best = costs[linear_sum_assignment(costs)].sum()
        assert costs[rows, columns].sum() == pytest.approx(best, abs=1e-12)


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (40, 40), (30, 50), (50, 30)])
@pytest.mark.parametrize("side", ["row", "column"])
def test_maximum_matching_is_scipys(shape, side):
    rng = np.random.default_rng(0)
    for density in np.linspace(0, 0.2, 40):
        graph = sp.csr_array(rng.random(shape) < density)
        expected = sp.csgraph.maximum_bipartite_matching(graph, side)
        np.testing.assert_array_equal(G.maximum_bipartite_matching(graph, side), expected)


def test_matchings_with_many_dead_ends():
    ladder = np.vstack([np.eye(80) + np.kron(np.eye(40, k=1), np.ones((2, 2))), np.eye(80)[0]])
    chain = np.vstack([(np.eye(43) + np.eye(43, k=1))[:-1], np.eye(43)[0]])
    graph = st.csr_array(block_diag(ladder, chain, np.zeros((1, 3))))
    assert G.structural_rank(graph) == (G.maximum_bipartite_matching(graph) >= 0).sum() == 123
    with pytest.raises(ValueError, match="no full matching"):
        G.min_weight_full_bipartite_matching(graph)


def test_laplacian_does_not_wrap():
    graph = st.csr_array(100 - 100 * np.eye(3), dtype="i1")
    with pytest.raises(OverflowError, match="'dtype'"):
        G.laplacian(graph)
    for result in G.laplacian(graph, dtype="i2"), G.laplacian(graph.astype("u1")):
        assert result.toarray()[0].tolist() == [200, -100, -100]
