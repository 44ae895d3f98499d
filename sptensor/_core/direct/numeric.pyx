"""The numeric phase: the factorisation A = L D U on an analysed pattern, and solves with it."""

cimport cython
from libc.stdint cimport int32_t, int64_t
from libcpp cimport bool
from libcpp.atomic cimport atomic

from sptensor._core.buffers cimport (
    INEXACT_DTYPES, bytes_of, bytes_to_fill, check_length, code_in, require,
)
from sptensor._core.direct.rounds cimport Graph, Rounds, as_graph, run
from sptensor._core.direct.symbolic cimport Analysis, CppAnalysis
from sptensor._core.dtypes cimport Code
from sptensor._core.elements cimport complex64, complex128
from sptensor._core.runtime.threads cimport workers

import numpy as np

from sptensor._core.runtime import pages


cdef extern from "numeric.h" namespace "sptensor::direct" nogil:
    const int32_t OFF_THE_PATTERN

    enum Kind:
        pass

    struct Entries:
        Graph pattern
        const void* values

    struct System:
        void* out
        const void* b
        int64_t columns
        bool is_transposed

    cppclass AnyFactors:
        atomic[int32_t] failure
        int64_t bytes()
        Rounds* factorise(char*, void*, int32_t*, const Entries*, int) except +
        Rounds* solve(System, int) except +
        void final_places(int32_t*)
        Rounds* copy_triangle(int, void*, int32_t*, int64_t*) except +

    cppclass TypedFactors[T](AnyFactors):
        TypedFactors(const CppAnalysis*, Kind) except +


# In the order of factors.h.
cdef tuple KINDS = ("general", "symmetric", "hermitian", "definite")


cdef Entries as_entries(tuple matrix, Code code, int32_t size) except *:
    data, indices, indptr = matrix
    cdef Graph pattern = as_graph(indices, indptr)
    check_length(pattern.size, size)
    return Entries(pattern, bytes_of(data, code, len(indices)))


@cython.final
cdef class Factors:
    """A[order][:, order] = L D U but for exchanges of rows, where `order` is that of the analysis.

    `columns` and `rows` are (data, indices, indptr) of A as CSC and as CSR, without duplicates.
    `kind` says what is assumed of A:

    - "general": nothing. Rows are exchanged, but only within a panel.
    - "symmetric" or "hermitian": one triangle of `columns` is read, and nothing is pivoted.
    - "definite": as "hermitian", and each pivot must be positive.

    `pivots` is the diagonal of D. If a column has no usable pivot, `failure` is its place in
    `order`, and the factors cannot be used. Otherwise it is None.
    """

    cdef AnyFactors* factors
    cdef Code code
    cdef object values, exchanges
    cdef readonly Analysis analysis
    cdef readonly str kind
    cdef readonly object pivots, failure

    def __cinit__(self, Analysis analysis not None, str kind, tuple columns, tuple rows):
        cdef const CppAnalysis* pattern = &analysis.analysis
        cdef Kind number = <Kind><int>KINDS.index(kind)
        cdef Entries[2] entries
        self.analysis, self.kind, self.code = analysis, kind, code_in(columns[0], INEXACT_DTYPES)
        entries[0] = as_entries(columns, self.code, pattern.size)
        entries[1] = as_entries(rows, self.code, pattern.size)
        if self.code == Code.FLOAT32:
            self.factors = new TypedFactors[float](pattern, number)
        elif self.code == Code.FLOAT64:
            self.factors = new TypedFactors[double](pattern, number)
        elif self.code == Code.COMPLEX64:
            self.factors = new TypedFactors[complex64](pattern, number)
        elif self.code == Code.COMPLEX128:
            self.factors = new TypedFactors[complex128](pattern, number)
        self.values = pages.empty(self.factors.bytes(), np.uint8)
        self.pivots = np.zeros(pattern.size, columns[0].dtype)
        self.exchanges = np.empty(pattern.size, np.int32)
        cdef int threads = workers(0.02 * analysis.operations + 5.0 * analysis.entries)
        run(
            self.factors.factorise(
                bytes_to_fill(self.values), bytes_to_fill(self.pivots),
                <int32_t*>bytes_to_fill(self.exchanges), entries, threads,
            ),
            threads,
        )
        self.pivots.flags.writeable = False
        cdef int32_t failure = self.factors.failure.load()
        require(failure != OFF_THE_PATTERN, "a matrix within the pattern that was analysed")
        self.failure = failure if failure < pattern.size else None

    def __dealloc__(self):
        del self.factors

    @property
    def nbytes(self):
        return self.values.nbytes

    def solve(self, out, b, bint is_transposed):
        """Solve in A's own numbering, for a C-contiguous vector or matrix. `out` may be `b`."""
        require(self.failure is None, "factors that are complete")
        require(0 < b.ndim < 3 and out.shape == b.shape, "two vectors or matrices of one shape")
        check_length(len(b), self.analysis.analysis.size)
        cdef int64_t columns = b.shape[1] if b.ndim == 2 else 1
        cdef System system = System(
            bytes_to_fill(out, self.code), bytes_of(b, self.code), columns, is_transposed
        )
        cdef int threads = workers(self.analysis.entries * (1 + columns / 4.0))
        run(self.factors.solve(system, threads), threads)

    def final_places(self):
        """Return where the exchanges have moved each row of A[order]."""
        require(self.failure is None, "factors that are complete")
        places = np.empty(self.analysis.analysis.size, np.int32)
        self.factors.final_places(<int32_t*>bytes_to_fill(places))
        return places

    def triangle(self, bint is_upper):
        """Return (data, indices, indptr) of L as CSC, or of U as CSR: unsorted, with some zeros."""
        require(self.failure is None, "factors that are complete")
        data = pages.empty(self.analysis.entries, self.pivots.dtype)
        indices = pages.empty(self.analysis.entries, np.int32)
        indptr = np.empty(self.analysis.analysis.size + 1, np.int64)
        run(
            self.factors.copy_triangle(
                is_upper, bytes_to_fill(data), <int32_t*>bytes_to_fill(indices),
                <int64_t*>bytes_to_fill(indptr),
            ),
            1,
        )
        return data, indices, indptr
