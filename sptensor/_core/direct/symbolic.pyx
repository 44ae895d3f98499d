"""The symbolic phase, which depends only on a pattern and an ordering."""

cimport cython
from libc.string cimport memcpy

from sptensor._core.buffers cimport bytes_to_fill, require
from sptensor._core.direct.rounds cimport as_graph, as_permutation, run
from sptensor._core.runtime.threads cimport workers

import numpy as np


@cython.final
cdef class EliminationTree:
    """What it costs to factorise a symmetric CSR pattern whose rows are eliminated in `order`.

    `entries` is the size of the Cholesky factor, and `operations` the arithmetic that computing it
    takes. LU takes twice as much of both. The diagonal is always part of the pattern.
    """

    cdef CppTree tree

    def __cinit__(self, indices, indptr, order):
        cdef Graph graph = as_graph(indices, indptr)
        cdef const int32_t* rows = as_permutation(order, graph.size)
        run(self.tree.build(graph, rows), min(workers(5.0 * len(indices)), 16))
        require(self.tree.entries >= graph.size, "a symmetric pattern")

    @property
    def entries(self):
        return self.tree.entries

    @property
    def operations(self):
        return self.tree.operations


@cython.final
cdef class Analysis:
    """The pattern of the factors, and a schedule. It is immutable.

    `order` is that of the tree, rearranged so that each supernode's columns are consecutive.
    `entries` counts those of one triangular factor, with the zeros that it stores.
    """

    def __cinit__(self, EliminationTree tree not None):
        cdef Panel panel
        run(self.analysis.build(tree.tree), min(workers(tree.tree.entries), 2))
        self.operations = tree.tree.operations
        for panel in self.analysis.panels:
            self.entries += panel.width * (2 * <int64_t>panel.height - panel.width + 1) // 2
        self.order = np.empty(self.analysis.size, np.int32)
        if self.analysis.size:
            memcpy(bytes_to_fill(self.order), self.analysis.order.data(), self.order.nbytes)
        self.order.flags.writeable = False
