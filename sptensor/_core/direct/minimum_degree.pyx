"""Orderings that reduce fill."""

cimport cython
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from sptensor._core.buffers cimport bytes_of, bytes_to_fill, require
from sptensor._core.direct.rounds cimport Graph, Rounds, as_graph, run
from sptensor._core.dtypes cimport Code

import numpy as np


cdef extern from "minimum_degree.h" namespace "sptensor::direct" nogil:
    cppclass CppGraph "sptensor::direct::CompressedGraph":
        vector[int64_t] indptr
        vector[int32_t] indices, weights
        Rounds* build(Graph rows) except +
        void expand(const int32_t* order, int32_t* rows)

    Rounds* minimum_degree(const CppGraph& graph, int32_t* rows) except +


cdef copied(const void* items, size_t length, dtype):
    array = np.empty(length, dtype)
    if length:
        memcpy(bytes_to_fill(array), items, array.nbytes)
    return array


@cython.final
cdef class CompressedGraph:
    """The graph of a symmetric CSR pattern, with one node for all the rows that are alike."""

    cdef CppGraph graph
    cdef readonly Py_ssize_t rows, nodes, edges

    def __cinit__(self, indices, indptr):
        cdef Graph pattern = as_graph(indices, indptr)
        run(self.graph.build(pattern), 1)
        self.rows = pattern.size
        self.nodes = self.graph.weights.size()
        self.edges = self.graph.indices.size() // 2

    def arrays(self):
        """Return its `indices` and `indptr`, and the number of rows in each node."""
        return (
            copied(self.graph.indices.data(), self.graph.indices.size(), np.int32),
            copied(self.graph.indptr.data(), self.nodes + 1, np.int64),
            copied(self.graph.weights.data(), self.nodes, np.int32),
        )

    def minimum_degree(self):
        """Return the rows in the order of approximate minimum degree."""
        rows = np.empty(self.rows, np.int32)
        run(minimum_degree(self.graph, <int32_t*>bytes_to_fill(rows)), 1)
        return rows

    def expand(self, order):
        """Return the order of the rows, given that of the nodes."""
        cdef const int32_t* nodes = <const int32_t*>bytes_of(order, Code.INT32, self.nodes)
        cdef vector[char] is_seen = vector[char](self.nodes)
        cdef int32_t node
        for node in nodes[:self.nodes]:
            require(0 <= node < self.nodes and not is_seen[node], "a permutation")
            is_seen[node] = True
        rows = np.empty(self.rows, np.int32)
        self.graph.expand(nodes, <int32_t*>bytes_to_fill(rows))
        return rows
