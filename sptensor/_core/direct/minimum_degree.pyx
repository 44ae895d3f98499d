"""Orderings that reduce fill."""

cimport cython
from libc.stdint cimport INT32_MAX, int32_t, int64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from sptensor._core.buffers cimport bytes_of, bytes_to_fill, require
from sptensor._core.direct.rounds cimport Graph, Rounds, as_graph, as_permutation, run
from sptensor._core.dtypes cimport Code
from sptensor._core.runtime.threads cimport workers

import numpy as np


cdef extern from "multisection.h" namespace "sptensor::direct" nogil:
    cppclass CppGraph "sptensor::direct::CompressedGraph":
        vector[int64_t] indptr
        vector[int32_t] indices, weights
        Rounds* build(Graph rows, const int32_t* widths) except +
        void expand(const int32_t* order, int32_t* rows)

    cppclass Multisection(Rounds):
        Multisection(const CppGraph&, int parts, double share, double margin, int32_t*) except +


cdef copied(const void* items, size_t length, dtype):
    array = np.empty(length, dtype)
    if length:
        memcpy(bytes_to_fill(array), items, array.nbytes)
    return array


@cython.final
cdef class CompressedGraph:
    """The graph of a symmetric CSR pattern, with one node for all the rows that are alike.

    A row counts as many times as `widths` says, if that is given. Dense rows are left out of the
    graph, and come last in each order.
    """

    cdef CppGraph graph
    cdef readonly Py_ssize_t rows, nodes, edges

    def __cinit__(self, indices, indptr, widths=None):
        cdef Graph pattern = as_graph(indices, indptr)
        cdef const int32_t* counts = NULL
        if widths is not None:
            counts = <const int32_t*>bytes_of(widths, Code.INT32, pattern.size)
            require(widths.min(initial=1) > 0, "positive widths")
            require(widths.sum(dtype=np.int64) <= INT32_MAX, "fewer than 2**31 rows")
        run(self.graph.build(pattern, counts), min(workers(2.0 * len(indices)), 16))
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

    def minimum_degree(self, int parts=1, double share=0, double margin=1):
        """Return the rows in the order of approximate minimum degree.

        It starts in several `parts` at once. Each stops when its rows are down to that `share`, or
        to `margin` times as many as lie on its borders.
        """
        require(0 < parts <= 64, "from 1 to 64 parts")
        require(self.nodes < INT32_MAX - (1 << 16), "fewer than 2**31 - 2**16 rows")
        rows = np.empty(self.rows, np.int32)
        cdef int32_t* out = <int32_t*>bytes_to_fill(rows)
        cdef Py_ssize_t threads = min(parts, workers(300.0 * self.nodes))
        run(new Multisection(self.graph, parts, share, margin, out), threads)
        return rows

    def expand(self, order):
        """Return the order of the rows, given that of the nodes."""
        cdef const int32_t* nodes = as_permutation(order, self.nodes)
        rows = np.empty(self.rows, np.int32)
        self.graph.expand(nodes, <int32_t*>bytes_to_fill(rows))
        return rows
