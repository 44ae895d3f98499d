from libc.stdint cimport int32_t, int64_t
from libcpp cimport bool


cdef extern from "rounds.h" namespace "sptensor::direct" nogil:
    cppclass Rounds:
        bool try_next_round(int64_t& tasks)
        bool try_work(int64_t task, void* job, bool (*is_cancelled)(void*) noexcept nogil)


cdef extern from "graph.h" namespace "sptensor::direct" nogil:
    struct Graph:
        int32_t size
        const int64_t* indptr
        const int32_t* indices


cdef int run(Rounds* rounds, Py_ssize_t threads) except -1
cdef Graph as_graph(indices, indptr) except *
cdef const int32_t* as_permutation(order, int32_t size) except? NULL
