"""The graph algorithms that have kernels of their own, beside SciPy's. `m` is either module."""

from functools import partial

import numpy as np

from . import direct, programs


def mesh():
    return abs(direct.plate())


def _on(make, function, m, **options):
    return partial(getattr(m.csgraph, function), m.csr_array(make(), copy=True), **options)


def _tree_weight(make, m):
    tree = _on(make, "minimum_spanning_tree", m)
    return lambda: tree().sum()


def _labels(make, m):
    components = _on(make, "connected_components", m)
    return lambda: components()[1]


def _distances(make, sources, m, **options):
    nodes = np.arange(sources) % make().shape[0]
    search = _on(make, "dijkstra", m, indices=nodes, **options)
    return lambda: np.minimum(search(), 1e9)


PROGRAMS = {
    "`dijkstra` from 1 node of a mesh": partial(_distances, mesh, 1),
    "`dijkstra` from 32 nodes of a mesh": partial(_distances, mesh, 32),
    "hops from 64 nodes of a mesh": partial(_distances, mesh, 64, unweighted=True),
    "hops from 64 nodes of the graph": partial(
        _distances, programs.graph_matrix, 64, unweighted=True
    ),
    "components of the graph": partial(_labels, programs.graph_matrix),
    "spanning tree of a mesh": partial(_tree_weight, mesh),
}


def prepared(name, library):
    """Return the program as a call with no arguments."""
    return PROGRAMS[name](programs.LIBRARIES[library])


class Graphs(programs.Programs):
    params = (list(PROGRAMS), list(programs.LIBRARIES))
    prepared = staticmethod(prepared)
