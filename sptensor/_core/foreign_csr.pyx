"""The handler of SciPy's CSR times a vector, which iterative programs call the most.

Compiled, it costs less than SciPy's own way to its kernel.
"""

cimport cython
cimport numpy as cnp

cnp.import_array()

cdef enum:
    MIN_COMPLEX_ROW = 4  # Shorter rows are at 0.9 of SciPy for 35,000 entries.


@cython.final
cdef class TimesVector:
    """Runs `kernel` for a vector of the matrix's dtype and at most `max_bytes`.

    Any other call goes to the `general` handler. So does one whose buffers the kernel refuses.
    """

    cdef object kernel, general
    cdef Py_ssize_t max_bytes

    def __init__(self, kernel, Py_ssize_t max_bytes, general):
        self.kernel, self.max_bytes, self.general = kernel, max_bytes, general

    def __call__(self, tuple args, dict options):
        if len(args) == 2 and not options and cnp.PyArray_CheckExact(args[1]):
            out = self.product(args[0], args[1])
            if out is not None:
                return out
        return self.general(args, options)

    cdef product(self, a, cnp.ndarray x):
        cdef int kind = cnp.PyArray_TYPE(x)
        if kind not in (cnp.NPY_FLOAT, cnp.NPY_DOUBLE, cnp.NPY_CFLOAT, cnp.NPY_CDOUBLE):
            return None
        if x.ndim != 1 or not cnp.PyArray_ISCARRAY_RO(x) or cnp.PyArray_NBYTES(x) > self.max_bytes:
            return None
        data, indices, indptr = parts = a.data, a.indices, a.indptr
        for part in parts:
            if not cnp.PyArray_CheckExact(part):
                return None
        cdef cnp.npy_intp rows = cnp.PyArray_SIZE(indptr) - 1
        if cnp.PyArray_TYPE(data) != kind or a.shape != (rows, x.shape[0]):
            return None
        if cnp.PyArray_ISCOMPLEX(x) and cnp.PyArray_SIZE(data) < MIN_COMPLEX_ROW * rows:
            return None
        out = cnp.PyArray_EMPTY(1, &rows, kind, False)
        try:
            return out if self.kernel(out, data, indices, indptr, x) else None
        except (TypeError, ValueError):
            return None
