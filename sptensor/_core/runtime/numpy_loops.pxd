cimport cython
from numpy cimport npy_intp

ctypedef void (*Function)(char**, const npy_intp*, const npy_intp*, void*) noexcept nogil


@cython.final
cdef class Loop:
    cdef Function function
    cdef void* data
    cdef int inputs
    cdef bytes name
    cdef readonly tuple dtypes

    cdef void call(
        self, char* out, Py_ssize_t size, const char* x, Py_ssize_t x_step, const char* y,
        Py_ssize_t y_step, Py_ssize_t count,
    ) noexcept nogil
