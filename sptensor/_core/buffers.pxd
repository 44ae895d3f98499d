cimport cython
from cython cimport view
from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.vector cimport vector

ctypedef fused index_t:
    int32_t
    int64_t


cdef extern from "items.h" namespace "sptensor" nogil:
    void take_items[I](char* out, const char* items, const I* index, Py_ssize_t n, Py_ssize_t size)
    void put_items[I](char* out, const char* items, const I* index, Py_ssize_t n, Py_ssize_t size)


cdef extern from "fill.h" namespace "sptensor" nogil:
    void fill_rows(void* out, Py_ssize_t count, Py_ssize_t stride, const void* row, Py_ssize_t size)


# Values of any dtype as (slab, row, byte). A slab is one matrix of a batch, along the leading axis.
# Only the bytes of one row need be contiguous.
ctypedef uint8_t[:, :, ::view.contiguous] Rows
ctypedef const uint8_t[:, :, ::view.contiguous] ConstRows

cdef object as_rows(array)
cdef char* bytes_of(array) except NULL


# The source and destination of a copy, and the size of an item in bytes.
cdef struct Column:
    char* out
    const char* items
    Py_ssize_t size


cdef vector[Column] columns_of(outs, arrays) except *


@cython.final
cdef class Indices:
    cdef int32_t[::1] narrow
    cdef int64_t[::1] wide
    cdef bint is_wide
    cdef bint given
    cdef Py_ssize_t length

    cdef inline void* start(self) noexcept nogil:
        return <void*>&self.wide[0] if self.is_wide else <void*>&self.narrow[0]

    cdef inline Py_ssize_t at(self, Py_ssize_t position) noexcept nogil:
        return self.wide[position] if self.is_wide else self.narrow[position]

    cdef inline void put(self, Py_ssize_t position, Py_ssize_t value) noexcept nogil:
        if self.is_wide:
            self.wide[position] = value
        else:
            self.narrow[position] = <int32_t>value

    cdef inline Py_ssize_t first_at_least(
        self, Py_ssize_t value, Py_ssize_t low, Py_ssize_t high
    ) noexcept nogil:
        """Binary search of the ascending positions from `low` up to `high`."""
        cdef Py_ssize_t middle
        while low < high:
            middle = low + (high - low) // 2
            if self.at(middle) < value:
                low = middle + 1
            else:
                high = middle
        return low

    cdef Py_ssize_t first_row(self, Py_ssize_t task, Py_ssize_t tasks) noexcept nogil

cdef Indices as_indices(array)
