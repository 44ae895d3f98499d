cimport cython


cdef extern from "growable_buffer.h" namespace "sptensor" nogil:
    cdef cppclass GrowableBuffer:
        char* start
        size_t capacity
        bint reserve(size_t size)
        void trim(size_t size)
        void release()


@cython.final
cdef class Column:
    cdef GrowableBuffer memory
    cdef readonly object dtype
    cdef readonly Py_ssize_t length
    cdef Py_ssize_t item_size, views
    cdef bint sealed

    cdef int change(self, size_t size, bint trim) except -1
