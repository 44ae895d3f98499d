"""Solves with a triangular CSR or CSC matrix, as it is stored."""

from libc.stdint cimport int64_t
from libcpp cimport bool
from libcpp.atomic cimport atomic

from sptensor._core.buffers cimport (
    INEXACT_DTYPES, bytes_of, bytes_to_fill, check_indptr, code_in, require,
)
from sptensor._core.direct.rounds cimport Rounds, run
from sptensor._core.dtypes cimport Code
from sptensor._core.elements cimport complex64, complex128
from sptensor._core.index_array cimport IndexArray, as_index_array
from sptensor._core.runtime.threads cimport workers
from sptensor._core.tuning cimport spmm_ns

cdef enum:
    # Of each row of the result. With less, threads fight for its cache lines and gain nothing.
    MIN_TASK_BYTES = 256


cdef extern from "triangular.h" namespace "sptensor::direct" nogil:
    cppclass TriangularSystem:
        const void* data
        IndexArray indices, indptr
        void* x
        int64_t size, columns
        bool is_csr, is_lower, has_unit_diagonal
        atomic[int64_t] singular_line, stray_entry
        Rounds* solve[T](int64_t tasks) except +


def substitute(x, data, indices, indptr, bint is_csr, bint is_lower, bint has_unit_diagonal):
    """Replace the C-contiguous matrix `x` by the solution of A @ solution = x. O(nnz * columns).

    Returns the row with a zero on the diagonal, and the position in `data` of a nonzero outside the
    triangle. Both are -1 unless that fault ended the work.
    """
    cdef TriangularSystem system
    cdef Code code = code_in(data, INEXACT_DTYPES)
    require(x.ndim == 2 and indices is not None, "indices, and a matrix of right-hand sides")
    system.indices, system.indptr = as_index_array(indices), as_index_array(indptr)
    system.data, system.x = bytes_of(data, code, len(indices)), bytes_to_fill(x, code)
    system.size, system.columns = check_indptr(indptr, len(indices), len(x)), x.shape[1]
    system.is_csr, system.is_lower, system.has_unit_diagonal = is_csr, is_lower, has_unit_diagonal
    cdef Py_ssize_t row_bytes = system.columns * x.itemsize, tasks = row_bytes // MIN_TASK_BYTES
    tasks = min(tasks, workers(spmm_ns(len(indices), row_bytes, False))) if tasks > 1 else 1
    if code == Code.FLOAT32:
        run(system.solve[float](tasks), tasks)
    elif code == Code.FLOAT64:
        run(system.solve[double](tasks), tasks)
    elif code == Code.COMPLEX64:
        run(system.solve[complex64](tasks), tasks)
    elif code == Code.COMPLEX128:
        run(system.solve[complex128](tasks), tasks)
    return system.singular_line.load(), system.stray_entry.load()
