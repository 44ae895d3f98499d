"""Parallel printing of entries as lines of text."""

cimport cython
from libc.stdint cimport uint64_t, uint8_t
from libc.string cimport memmove
from libcpp.vector cimport vector

from sptensor._core.runtime.threads cimport Job, share, task_count
from sptensor._core.tuning cimport print_ns

import numpy as np


cdef extern from "print.h" namespace "sptensor" nogil:
    const int NUMBER_WIDTH

    enum Notation:
        NOTHING, SIGNED, UNSIGNED, ONE_REAL, TWO_REALS, JOINED_REALS

    struct Listing:
        int rank
        bint wide
        const char** indices
        uint64_t base
        Notation notation
        int digits
        const char* values

    char* print_rows(const Listing& listing, size_t start, size_t stop, char* out)


cdef dict NOTATIONS = {
    np.dtype(np.int64): SIGNED,
    np.dtype(np.uint64): UNSIGNED,
    np.dtype(np.float64): ONE_REAL,
    np.dtype(np.complex128): TWO_REALS,
}


cdef const char* address(array) except? NULL:
    cdef const uint8_t[::1] contents = array.view(np.uint8)
    return <const char*>&contents[0] if contents.shape[0] else NULL


@cython.final
cdef class Printer(Job):
    """A line for each entry of contiguous vectors: its indices plus `base`, then its value.

    `values` are of a 64-bit dtype, complex128 or None. `joined` writes complex ones as 1.5-2j.
    `digits` is from 1 to 17, or 0 for the shortest text that reads back to the same bits.
    """

    cdef object arrays
    cdef vector[const char*] indices
    cdef vector[Py_ssize_t] sizes
    cdef Listing listing
    cdef char* out
    cdef Py_ssize_t first, count
    cdef readonly Py_ssize_t length, line_width

    def __init__(self, coords, values, base, digits, joined):
        self.arrays = [*coords] if values is None else [*coords, values]
        self.length = min([len(array) for array in self.arrays])
        for index in coords:
            self.indices.push_back(address(index))
            self.listing.wide = index.dtype == np.int64
        self.listing.rank, self.listing.indices = len(coords), self.indices.data()
        self.listing.base, self.listing.digits = base, digits
        self.line_width = NUMBER_WIDTH * len(self.arrays)
        if values is not None:
            self.listing.values = address(values)
            self.listing.notation = NOTATIONS[values.dtype]
        if self.listing.notation == TWO_REALS:
            self.listing.notation = JOINED_REALS if joined else TWO_REALS
            self.line_width += NUMBER_WIDTH

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t start = share(self.count, task, self.sizes.size())
        cdef Py_ssize_t stop = share(self.count, task + 1, self.sizes.size())
        cdef char* out = self.out + start * self.line_width
        cdef char* end = print_rows(self.listing, self.first + start, self.first + stop, out)
        self.sizes[task] = end - out

    def fill(self, uint8_t[::1] out, Py_ssize_t first):
        """Print as many entries from `first` on as surely fit. Return their count and size."""
        cdef Py_ssize_t task, tasks, size = 0
        self.first, self.count = first, min(self.length - first, out.shape[0] // self.line_width)
        if first < 0 or self.count <= 0:
            raise ValueError("there is no entry to print, or the buffer is too small")
        self.out = <char*>&out[0]
        tasks = min(task_count(print_ns(self.count)), self.count)
        self.sizes.resize(tasks)
        self.run(tasks)
        for task in range(tasks):
            first = share(self.count, task, tasks)
            memmove(self.out + size, self.out + first * self.line_width, self.sizes[task])
            size += self.sizes[task]
        return self.count, size
