"""Graph analysis, with networkx and SciPy's csgraph."""

import numpy as np

from .inputs import program, roads, social_edges


def make_networkx_social(scale=1.0):
    import networkx as nx

    return nx.Graph(social_edges(max(100, int(30_000 * scale)), 12)[0].T.tolist())


@program(make_networkx_social)
def networkx_centrality(graph):
    import networkx as nx

    rank, (hubs, _) = (
        nx.pagerank(graph, tol=1e-10),
        nx.hits(graph, nstart=dict.fromkeys(graph, 1.0)),
    )
    a = nx.to_scipy_sparse_array(graph, dtype=float)
    triangles = (a @ a).multiply(a).sum(axis=1) / 2
    return np.array([list(rank.values()), list(hubs.values()), triangles / triangles.sum()])


def make_networkx_small_world(scale=1.0):
    import networkx as nx

    return nx.connected_watts_strogatz_graph(max(50, int(3000 * scale)), 8, 0.02, seed=0)


@program(make_networkx_small_world)
def networkx_connectivity(graph):
    import networkx as nx

    return np.array([nx.algebraic_connectivity(graph, seed=0)])


@program(roads(200_000))
def csgraph_dijkstra(network):
    """The distance between each pair of 30 depots."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    i, j, length, n = network
    depots = np.arange(30)
    table = dijkstra(csr_array((length, (i, j)), shape=(n, n)), directed=False, indices=depots)
    return np.nan_to_num(table[:, depots], posinf=-1)


@program(roads(800_000))
def csgraph_structure(network):
    """The largest component, its spanning tree, and a narrow band."""
    from scipy.sparse import csgraph, csr_array

    i, j, length, n = network
    a = csr_array((length, (i, j)), shape=(n, n))
    a = a + a.T
    count, label = csgraph.connected_components(a, directed=False)
    largest = label == np.bincount(label).argmax()
    a = a[largest][:, largest]
    tree = csgraph.minimum_spanning_tree(a)
    order = csgraph.reverse_cuthill_mckee(a, symmetric_mode=True)
    row, column = a[order][:, order].nonzero()
    return np.array([count, tree.sum(), abs(row - column).max()])
