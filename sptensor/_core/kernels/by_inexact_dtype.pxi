# Dispatch on the four dtypes of BLAS. Included by a module that defines
# `kernel(inexact* tag, job, task)` and a job class `Work`. The entry must refuse the others.

from sptensor._core cimport dtypes, elements


cdef void kernel_for(dtypes.Code code, Work job, Py_ssize_t task) noexcept nogil:
    if code == dtypes.FLOAT32:
        kernel(<float*>NULL, job, task)
    elif code == dtypes.FLOAT64:
        kernel(<double*>NULL, job, task)
    elif code == dtypes.COMPLEX64:
        kernel(<elements.complex64*>NULL, job, task)
    elif code == dtypes.COMPLEX128:
        kernel(<elements.complex128*>NULL, job, task)
