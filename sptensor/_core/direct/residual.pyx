"""The residual of a linear system, with its backward error."""

from libc.stdint cimport int64_t
from libcpp.complex cimport complex as cpp_complex

from sptensor._core.buffers cimport INEXACT_DTYPES, bytes_of, bytes_to_fill, code_in
from sptensor._core.direct.rounds cimport Graph, Rounds, as_graph, run
from sptensor._core.dtypes cimport Code
from sptensor._core.runtime.threads cimport workers

import numpy as np


cdef extern from "residual.h" namespace "sptensor::direct" nogil:
    cppclass Residual:
        Graph rows
        const void* values
        const void* x
        const void* b
        void* out
        int64_t columns, tasks
        const double* floors
        double* errors
        Rounds* compute[T]() except +


def residual(out, data, indices, indptr, x, b, floors):
    """Set `out` to b - A @ x for a square CSR matrix, and return the error that residual.h defines.

    `out`, `x` and `b` are C-contiguous, with a column for each of `floors`.
    """
    cdef Code code = code_in(data, INEXACT_DTYPES)
    cdef Residual job
    job.rows, job.columns = as_graph(indices, indptr), len(floors)
    cdef int64_t size = job.rows.size * job.columns
    job.values = bytes_of(data, code, len(indices))
    job.x, job.b = bytes_of(x, code, size), bytes_of(b, code, size)
    job.out = bytes_to_fill(out, code, size)
    job.floors = <const double*>bytes_of(floors, Code.FLOAT64, job.columns)
    cdef int threads = workers(2.0 * len(indices) * job.columns)
    job.tasks = 4 * threads
    errors = np.empty(job.tasks)
    job.errors = <double*>bytes_to_fill(errors)
    if code == Code.FLOAT32:
        run(job.compute[float](), threads)
    elif code == Code.FLOAT64:
        run(job.compute[double](), threads)
    elif code == Code.COMPLEX64:
        run(job.compute[cpp_complex[float]](), threads)
    elif code == Code.COMPLEX128:
        run(job.compute[cpp_complex[double]](), threads)
    return float(errors.max())
