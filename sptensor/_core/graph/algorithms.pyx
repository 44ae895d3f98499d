"""Shortest paths, components and spanning forests of a square CSR matrix with int32 indices.

The indices need not have been checked. If one that is read is out of range, Malformed is raised.
"""

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint32_t, uint64_t
from libcpp cimport bool

from sptensor._core.buffers cimport ANY, bytes_of, bytes_to_fill, check_indptr, require
from sptensor._core.direct.rounds cimport Rounds, run
from sptensor._core.dtypes cimport Code
from sptensor._core.runtime.threads cimport task_count, workers

import numpy as np

from sptensor._core.runtime import pages


cdef extern from "adjacency.h" namespace "sptensor::graph" nogil:
    struct Adjacency:
        uint32_t nodes, entries
        const uint32_t* indptr
        const uint32_t* indices
        const double* weights
        bool* is_malformed


cdef extern from "dijkstra.h" namespace "sptensor::graph" nogil:
    struct Paths:
        Adjacency sides[2]
        int side_count
        const int32_t* sources
        int64_t searches, sources_per_search
        double limit
        double* distances
        int32_t* predecessors
        int32_t* origins

    Rounds* dijkstra(const Paths& paths, int64_t tasks) except +


cdef extern from "breadth_first.h" namespace "sptensor::graph" nogil:
    Rounds* breadth_first(const Paths& paths, int64_t threads) except +


cdef extern from "union_find.h" namespace "sptensor::graph" nogil:
    cppclass UnionFind:
        uint32_t* parents
        uint32_t nodes
        bool is_shared
        uint32_t label()

    Rounds* connect(const Adjacency& graph, UnionFind sets, int64_t tasks) except +


cdef extern from "boruvka.h" namespace "sptensor::graph" nogil:
    cppclass Boruvka(Rounds):
        Boruvka(const Adjacency&, void*, uint64_t*, uint32_t*, bool*, int64_t, int64_t) except +


cdef extern from "kruskal.h" namespace "sptensor::graph" nogil:
    bool weights_ascend(const Adjacency& graph)
    Rounds* kruskal(const Adjacency& graph, uint32_t* parents, bool* is_in_forest) except +


class Malformed(ValueError):
    """The graph has an index out of range, or an `indptr` that descends."""


cdef Adjacency as_adjacency(weights, indices, indptr, bool* is_malformed) except *:
    cdef Adjacency graph
    graph.indices = <const uint32_t*>bytes_of(indices, Code.INT32, ANY)
    graph.indptr = <const uint32_t*>bytes_of(indptr, Code.INT32, ANY)
    cdef Py_ssize_t nodes = check_indptr(indptr, indices.size)
    require(0 < nodes <= INT32_MAX and indices.size <= INT32_MAX, "from 1 to 2**31 - 1 nodes")
    graph.nodes, graph.entries, graph.is_malformed = nodes, indices.size, is_malformed
    graph.weights = NULL
    if weights is not None:
        graph.weights = <const double*>bytes_of(weights, Code.FLOAT64, graph.entries)
    return graph


cdef int run_on(const Adjacency& graph, Rounds* rounds, Py_ssize_t threads) except -1:
    run(rounds, threads)
    if graph.is_malformed[0]:
        raise Malformed("the graph's indices are out of range")
    return 0


def shortest_paths(distances, predecessors, origins, sides, sources, double limit):
    """Search from each row of `sources`, and fill that row of the results that are not None.

    `sides` has the weights, indices and indptr of one or two graphs, whose edges all count. Without
    weights, each edge has length one. Negative weights and NaN are no edges.
    """
    cdef Paths paths
    cdef bool is_malformed = False
    cdef double steps = 0
    cdef int side
    require(1 <= len(sides) <= 2, "one or two graphs")
    cdef bint is_weighted = sides[0][0] is not None
    paths.side_count, paths.limit = len(sides), limit
    for side, (weights, indices, indptr) in enumerate(sides):
        paths.sides[side] = as_adjacency(weights, indices, indptr, &is_malformed)
        require(paths.sides[side].nodes == paths.sides[0].nodes, "graphs on the same nodes")
        require((weights is not None) == is_weighted, "weights for both graphs or neither")
        steps += paths.sides[side].entries + 8.0 * paths.sides[side].nodes
    cdef Py_ssize_t nodes = paths.sides[0].nodes, k

    paths.sources = <const int32_t*>bytes_of(sources, Code.INT32, ANY)
    paths.searches, paths.sources_per_search = sources.shape
    require(paths.searches <= INT32_MAX, "fewer than 2**31 searches")
    for k in range(paths.searches * paths.sources_per_search):
        if not 0 <= paths.sources[k] < nodes:
            require(False, "sources that are nodes")
    cdef Py_ssize_t size = paths.searches * nodes
    paths.distances = <double*>bytes_to_fill(distances, Code.FLOAT64, size)
    paths.predecessors = paths.origins = NULL
    if predecessors is not None:
        paths.predecessors = <int32_t*>bytes_to_fill(predecessors, Code.INT32, size)
    if origins is not None:
        require(paths.searches == 1 and predecessors is not None, "one search with predecessors")
        paths.origins = <int32_t*>bytes_to_fill(origins, Code.INT32, size)
    if not size:
        return

    cdef double nanoseconds = (5.0 if is_weighted else 1.0) * steps * paths.searches
    cdef Py_ssize_t threads = min(workers(nanoseconds), paths.searches)
    if is_weighted:
        run_on(paths.sides[0], dijkstra(paths, min(16 * threads, paths.searches)), threads)
    else:
        run_on(paths.sides[0], breadth_first(paths, threads), threads)


def label_components(labels, indices, indptr):
    """Number the weak components in the order of their lowest nodes, and return their count."""
    cdef bool is_malformed = False
    cdef Adjacency graph = as_adjacency(None, indices, indptr, &is_malformed)
    cdef UnionFind sets
    sets.parents = <uint32_t*>bytes_to_fill(labels, Code.INT32, graph.nodes)
    cdef double nanoseconds = 3.0 * graph.entries
    cdef Py_ssize_t threads = workers(nanoseconds)
    sets.nodes, sets.is_shared = graph.nodes, threads > 1
    run_on(graph, connect(graph, sets, task_count(nanoseconds)), threads)
    return sets.label()


def mark_spanning_forest(is_in_forest, weights, indices, indptr):
    """Set the flag of each entry in the minimum spanning forest. Edges have no direction."""
    cdef bool is_malformed = False
    require(weights is not None, "weights")
    cdef Adjacency graph = as_adjacency(weights, indices, indptr, &is_malformed)
    cdef bool* flags = <bool*>bytes_to_fill(is_in_forest, Code.BOOL, graph.entries)
    parents = pages.empty(graph.nodes, np.uint32)
    if weights_ascend(graph):
        run_on(graph, kruskal(graph, <uint32_t*>bytes_to_fill(parents), flags), 1)
        return
    edges, choices = pages.empty((graph.entries, 4), np.uint32), pages.empty(graph.nodes, np.uint64)
    cdef double nanoseconds = 10.0 * graph.entries
    cdef Py_ssize_t threads = workers(nanoseconds)
    cdef Rounds* rounds = new Boruvka(
        graph,
        bytes_to_fill(edges),
        <uint64_t*>bytes_to_fill(choices),
        <uint32_t*>bytes_to_fill(parents),
        flags,
        task_count(nanoseconds),
        threads,
    )
    run_on(graph, rounds, threads)
