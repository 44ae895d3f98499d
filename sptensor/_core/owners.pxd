from libcpp.atomic cimport atomic
from libcpp.vector cimport vector

from sptensor._core.threads cimport Job


# The slice of the input that a part does next.
cdef struct Slice:
    Py_ssize_t start, stop


cdef class OwnerJob(Job):
    cdef vector[Slice] slices
    cdef vector[Py_ssize_t] offers
    cdef Py_ssize_t length, threads
    cdef bint alone
    cdef atomic[bint] joined

    cdef void work_on_part(self, Py_ssize_t part) noexcept nogil
    cdef Slice slice_for(self, Py_ssize_t part) noexcept nogil
    cdef void start_alone(self) noexcept nogil
    cdef Py_ssize_t take_part(self) noexcept nogil
    cdef int run_parts(self, Py_ssize_t parts, Py_ssize_t threads) except -1
