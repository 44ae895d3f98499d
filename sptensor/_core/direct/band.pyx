"""Finding a narrow band in a square matrix, and factorising it."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp cimport bool
from libcpp.complex cimport complex as cpp_complex

from sptensor._core.buffers cimport (
    INEXACT_DTYPES, bytes_of, bytes_to_fill, check_length, code_in, require,
)
from sptensor._core.direct.rounds cimport Graph, Rounds, as_graph, run
from sptensor._core.dtypes cimport Code
from sptensor._core.runtime.threads cimport workers

import numpy as np

from sptensor._core.runtime import pages

ctypedef cpp_complex[float] complex64
ctypedef cpp_complex[double] complex128


cdef extern from "cuthill_mckee.h" namespace "sptensor::direct" nogil:
    cppclass Widths "sptensor::direct::Band":
        int32_t below, above
        Rounds* find(Graph rows, int32_t most, int32_t* place) except +


cdef extern from "band_lu.h" namespace "sptensor::direct" nogil:
    cppclass BandLU:
        int32_t size, below, above
        const int32_t* place
        void* values
        uint8_t* steps
        bool is_complete
        double growth
        Rounds* factorise[T](Graph rows, const void* data) except +
        Rounds* solve[T](void*, void*, const void*, int64_t, bool, int64_t) except +


@cython.final
cdef class Band:
    """The LU factors of a CSR matrix without duplicates, renumbered into at most `most` diagonals.

    `is_found` says whether there is such a band, and `is_complete` whether it could be factorised.
    band_lu.h defines `growth`.
    """

    cdef BandLU lu
    cdef Code code
    cdef object places, values, steps
    cdef readonly bint is_found, is_complete
    cdef readonly double growth

    def __cinit__(self, data, indices, indptr, Py_ssize_t size, uint8_t most):
        cdef Graph rows = as_graph(indices, indptr)
        check_length(rows.size, size)
        self.code = code_in(data, INEXACT_DTYPES)
        cdef const void* entries = bytes_of(data, self.code, len(indices))
        self.places = np.empty(size, np.int32)
        cdef int32_t* place = <int32_t*>bytes_to_fill(self.places)
        cdef Widths widths
        run(widths.find(rows, most, place), 1)
        if <int64_t>widths.below + widths.above >= most:
            return
        self.values = pages.empty(size * (2 * widths.below + widths.above + 1), data.dtype)
        self.steps = np.empty(2 * size, np.uint8)
        self.lu.size, self.lu.below, self.lu.above = size, widths.below, widths.above
        self.lu.place, self.lu.values = place, bytes_to_fill(self.values)
        self.lu.steps = <uint8_t*>bytes_to_fill(self.steps)
        if self.code == Code.FLOAT32:
            run(self.lu.factorise[float](rows, entries), 1)
        elif self.code == Code.FLOAT64:
            run(self.lu.factorise[double](rows, entries), 1)
        elif self.code == Code.COMPLEX64:
            run(self.lu.factorise[complex64](rows, entries), 1)
        elif self.code == Code.COMPLEX128:
            run(self.lu.factorise[complex128](rows, entries), 1)
        self.is_found, self.is_complete, self.growth = True, self.lu.is_complete, self.lu.growth

    def solve(self, out, b, bint is_transposed):
        """Solve for a C-contiguous matrix."""
        require(self.is_complete, "factors that are complete")
        require(b.ndim == 2 and out.shape == b.shape, "two matrices of one shape")
        check_length(len(b), self.lu.size)
        cdef const void* given = bytes_of(b, self.code)
        cdef void* result = bytes_to_fill(out, self.code)
        scratch = pages.empty(b.shape, b.dtype)
        cdef void* x = bytes_to_fill(scratch)
        # How the columns are shared follows from their number alone, and so do the bits.
        cdef int64_t k = b.shape[1], tasks = (k + 15) // 16
        cdef int threads = max(1, min(tasks, workers(0.5 * len(self.values) * k)))
        if self.code == Code.FLOAT32:
            run(self.lu.solve[float](result, x, given, k, is_transposed, tasks), threads)
        elif self.code == Code.FLOAT64:
            run(self.lu.solve[double](result, x, given, k, is_transposed, tasks), threads)
        elif self.code == Code.COMPLEX64:
            run(self.lu.solve[complex64](result, x, given, k, is_transposed, tasks), threads)
        elif self.code == Code.COMPLEX128:
            run(self.lu.solve[complex128](result, x, given, k, is_transposed, tasks), threads)
