from libcpp cimport bool

from sptensor._core.buffers cimport index_bytes


cdef extern from "index_array.h" namespace "sptensor" nogil:
    cppclass IndexArray:
        void* start
        bool is_wide
        Py_ssize_t operator[](Py_ssize_t k)
        void put(Py_ssize_t k, Py_ssize_t value)


cdef inline IndexArray as_index_array(array) except *:
    """Point at a contiguous int32 or int64 vector, or for None at nothing."""
    cdef IndexArray index
    index.start = NULL if array is None else index_bytes(array)
    index.is_wide = array is not None and array.itemsize == 8
    return index
