cimport cython


@cython.final
cdef class Column:
    cdef object array
    cdef char* start
    cdef readonly object dtype
    cdef readonly Py_ssize_t length
    cdef Py_ssize_t item_size

    cdef int set_capacity(self, Py_ssize_t capacity) except -1
