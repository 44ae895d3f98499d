from libc.stdint cimport int32_t, int64_t
from libcpp.vector cimport vector

from sptensor._core.direct.rounds cimport Graph, Rounds


cdef extern from "analysis.h" namespace "sptensor::direct" nogil:
    cppclass CppTree "sptensor::direct::EliminationTree":
        int64_t entries
        double operations
        Rounds* build(Graph graph, const int32_t* order) except +

    struct Panel:
        int32_t width, height

    cppclass CppAnalysis "sptensor::direct::Analysis":
        int32_t size
        vector[int32_t] order
        vector[Panel] panels
        Rounds* build(const CppTree& tree) except +


cdef class Analysis:
    cdef CppAnalysis analysis
    cdef readonly object order
    cdef readonly int64_t entries
    cdef readonly double operations
