# The only way from an array to its memory. Each function checks what it is asked to expect, and
# raises TypeError for a dtype and ValueError for a length or a layout.

cimport cython
from cython cimport view
from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.vector cimport vector

from sptensor._core.dtypes cimport Code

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

cdef enum:
    ANY = -1  # In place of a dtype's code, a set of them or a length: every one will do.

# Sets of dtypes, with the bit `1 << code` for each.
cdef enum:
    INDEX_DTYPES = 1 << <int>Code.INT32 | 1 << <int>Code.INT64
    FLOATING_DTYPES = 1 << <int>Code.FLOAT32 | 1 << <int>Code.FLOAT64
    INEXACT_DTYPES = FLOATING_DTYPES | 1 << <int>Code.COMPLEX64 | 1 << <int>Code.COMPLEX128
    HALF_DTYPES = 1 << <int>Code.FLOAT16 | 1 << <int>Code.BFLOAT16 | 1 << <int>Code.COMPLEX32

# These know nothing of NumPy's arrays, so they serve a GPU's too.
cpdef int check_dtype(dtype, int handled) except -1
cpdef int check_length(Py_ssize_t length, Py_ssize_t expected) except -1
cpdef int require(bint holds, str need) except -1

cdef Code code_in(array, int handled=*) except *
cdef char* bytes_of(array, int code=*, Py_ssize_t size=*) except NULL
cdef char* bytes_to_fill(array, int code=*, Py_ssize_t size=*) except NULL
cdef object as_rows(array, int code=*, Py_ssize_t rows=*, Py_ssize_t width=*, Py_ssize_t slabs=*)


# The source and destination of a copy, and the size of an item in bytes.
cdef struct Column:
    char* out
    const char* items
    Py_ssize_t size


cdef vector[Column] columns_of(outs, arrays, Py_ssize_t out_length, Py_ssize_t length) except *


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

cdef char* index_bytes(array, Py_ssize_t length=*) except NULL
cdef Py_ssize_t check_indptr(array, Py_ssize_t entries, Py_ssize_t rows=*) except -1
cdef Indices as_indices(array, Py_ssize_t length=*)
cdef Indices indices_to_fill(array, Py_ssize_t length=*)
cdef Indices as_indptr(array, Py_ssize_t entries, Py_ssize_t rows=*)


cdef inline Indices optional_indices(array, Py_ssize_t length):
    return as_indices(array, ANY if array is None else length)
