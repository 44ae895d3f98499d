"""Parallel printing of entries as lines of text."""

cimport cython
from libc.stdint cimport uint64_t, uint8_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from sptensor._core cimport dtypes
from sptensor._core.buffers cimport ANY, INDEX_DTYPES, bytes_of, code_in, require
from sptensor._core.runtime.threads cimport Job, share, task_count, workers
from sptensor._core.tuning cimport print_ns, read_ns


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
    dtypes.INT64: SIGNED,
    dtypes.UINT64: UNSIGNED,
    dtypes.FLOAT64: ONE_REAL,
    dtypes.COMPLEX128: TWO_REALS,
}
cdef int PRINTED_DTYPES = sum([1 << code for code in NOTATIONS])


@cython.final
cdef class Printer(Job):
    """A line for each entry of contiguous vectors: its indices plus `base`, then its value.

    `values` are of a 64-bit dtype, complex128 or None. `joined` writes complex ones as 1.5-2j.
    `digits` is from 1 to 17, or 0 for the shortest text that reads back to the same bits.
    """

    cdef object arrays, meanwhile
    cdef vector[const char*] indices
    cdef vector[Py_ssize_t] ends  # Of each piece's text in `out`, after a first zero.
    cdef Listing listing
    cdef char* out
    cdef char* scratch
    cdef bint joining
    cdef Py_ssize_t first, count
    cdef readonly Py_ssize_t length, line_width

    def __cinit__(self, coords, values, base, digits, joined):
        self.arrays = [*coords] if values is None else [*coords, values]
        self.length = len(self.arrays[0])
        require(0 <= digits <= 17, "17 digits at most")
        for index in coords:
            code = code_in(coords[0], INDEX_DTYPES)
            self.indices.push_back(bytes_of(index, code, self.length))
            self.listing.wide = code == dtypes.INT64
        self.listing.rank, self.listing.indices = len(coords), self.indices.data()
        self.listing.base, self.listing.digits = base, digits
        self.line_width = NUMBER_WIDTH * len(self.arrays)
        if values is not None:
            self.listing.notation = NOTATIONS[code_in(values, PRINTED_DTYPES)]
            self.listing.values = bytes_of(values, ANY, self.length)
        if self.listing.notation == TWO_REALS:
            self.listing.notation = JOINED_REALS if joined else TWO_REALS
            self.line_width += NUMBER_WIDTH

    cdef Py_ssize_t row_of(self, Py_ssize_t piece) noexcept nogil:
        return share(self.count, piece, self.ends.size() - 1)

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t start
        cdef char* text
        if self.joining:
            text = self.scratch + self.row_of(task) * self.line_width
            memcpy(self.out + self.ends[task], text, self.ends[task + 1] - self.ends[task])
        elif task == 0:
            with gil:
                self.call_meanwhile()
        else:
            start = self.row_of(task - 1)
            text = self.scratch + start * self.line_width
            self.ends[task] = print_rows(
                self.listing, self.first + start, self.first + self.row_of(task), text
            ) - text

    cdef void call_meanwhile(self) noexcept:
        try:
            self.meanwhile()
        except BaseException as error:
            self.interruption = error
            self.cancelled.store(True)

    def fill(
        self, uint8_t[::1] out not None, uint8_t[::1] scratch not None, Py_ssize_t first, meanwhile
    ):
        """Print as many entries from `first` on as surely fit. Return their count and size.

        The calling thread first calls `meanwhile`, and `out` is untouched until that returns. So it
        can write the former contents to a file while the other threads print.
        """
        cdef Py_ssize_t room = min(out.shape[0], scratch.shape[0]), piece, pieces
        self.first, self.count = first, min(self.length - first, room // self.line_width)
        if first < 0 or self.count <= 0:
            raise ValueError("there is no entry to print, or the buffer is too small")
        self.out, self.scratch, self.meanwhile = <char*>&out[0], <char*>&scratch[0], meanwhile
        pieces = min(task_count(print_ns(self.count)), self.count)
        self.ends.assign(pieces + 1, 0)
        self.joining = False
        self.run(1 + pieces, workers(print_ns(self.count)))
        for piece in range(pieces):
            self.ends[piece + 1] += self.ends[piece]
        self.joining = True
        self.run(pieces, workers(read_ns(self.ends[pieces])))
        return self.count, self.ends[pieces]
