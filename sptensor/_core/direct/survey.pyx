"""The symmetry and the diagonal of a square matrix, which decide how it is factorised."""

cimport cython
from libc.stdint cimport int32_t, int64_t
from libcpp cimport bool
from libcpp.complex cimport complex as cpp_complex

from sptensor._core.buffers cimport INEXACT_DTYPES, bytes_of, bytes_to_fill, check_length, code_in
from sptensor._core.direct.rounds cimport Graph, Rounds, as_graph, run
from sptensor._core.dtypes cimport Code

import numpy as np


cdef extern from "survey.h" namespace "sptensor::direct" nogil:
    cppclass CppSurvey "sptensor::direct::Survey":
        double* diagonal
        double* largest
        bool* is_weak
        bool is_finite
        int64_t unmatched, single_rows
        double symmetric_gap, hermitian_gap
        int32_t row, column
        Rounds* of[T](Graph rows, const void* values) except +


@cython.final
cdef class Survey:
    """The facts that survey.h defines, of a CSR matrix with sorted rows and no duplicates.

    If it is not finite, its two triangles are not compared.
    """

    cdef readonly object diagonal, largest, is_weak
    cdef readonly bint is_finite
    cdef readonly int64_t unmatched, single_rows
    cdef readonly double symmetric_gap, hermitian_gap
    cdef readonly tuple least_hermitian

    def __cinit__(self, data, indices, indptr, Py_ssize_t size):
        cdef Graph rows = as_graph(indices, indptr)
        check_length(rows.size, size)
        cdef Code code = code_in(data, INEXACT_DTYPES)
        cdef const void* values = bytes_of(data, code, len(indices))
        self.diagonal, self.largest = np.empty(rows.size), np.empty(rows.size)
        self.is_weak = np.empty(rows.size, np.bool_)
        cdef CppSurvey found
        found.diagonal = <double*>bytes_to_fill(self.diagonal)
        found.largest = <double*>bytes_to_fill(self.largest)
        found.is_weak = <bool*>bytes_to_fill(self.is_weak)
        if code == Code.FLOAT32:
            run(found.of[float](rows, values), 1)
        elif code == Code.FLOAT64:
            run(found.of[double](rows, values), 1)
        elif code == Code.COMPLEX64:
            run(found.of[cpp_complex[float]](rows, values), 1)
        elif code == Code.COMPLEX128:
            run(found.of[cpp_complex[double]](rows, values), 1)
        self.is_finite, self.least_hermitian = found.is_finite, (found.row, found.column)
        self.unmatched, self.single_rows = found.unmatched, found.single_rows
        self.symmetric_gap, self.hermitian_gap = found.symmetric_gap, found.hermitian_gap
