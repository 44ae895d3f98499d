"""Vectors that grow as a file is read, so that no count in a header need be trusted."""

cimport cython
cimport numpy as cnp
from cpython.ref cimport PyObject

from sptensor._core.buffers cimport code_in, require

from numpy import __version__ as numpy_version
from numpy.lib import NumpyVersion

from sptensor._core.runtime.pages import growable, seal


cdef extern from "Python.h":
    Py_ssize_t Py_REFCNT(PyObject* value)


cnp.import_array()

# NumPy clears new elements, which takes one thread long, unless they are read-only. But its later
# versions refuse to resize such an array.
cdef bint SEALS = NumpyVersion(numpy_version) < "2.5.0.dev0"


@cython.final
cdef class Column:
    def __cinit__(self, dtype):
        self.array = growable(dtype)
        self.dtype = self.array.dtype
        code_in(self.array)
        self.item_size = self.dtype.itemsize
        self.set_capacity(1)

    cdef int set_capacity(self, Py_ssize_t capacity) except -1:
        cdef cnp.npy_intp length = capacity
        cdef cnp.PyArray_Dims shape = cnp.PyArray_Dims(&length, 1)
        if Py_REFCNT(<PyObject*>self.array) > 1:
            raise BufferError("a column cannot move while it has views")
        if SEALS:
            seal(self.array)
        cnp.PyArray_Resize(self.array, &shape, False, cnp.NPY_CORDER)
        self.array.setflags(True)
        self.start = cnp.PyArray_BYTES(self.array)
        return 0

    def resize(self, Py_ssize_t length):
        """Keep the first elements, and leave any new ones unset."""
        cdef Py_ssize_t capacity = len(self.array)
        require(length >= 0, "a length that is not negative")
        # One is always spare, so that `finish` shrinks the array, which frees all unused memory.
        if length >= capacity:
            self.set_capacity(max(length + 1, capacity + capacity // 4))
        self.length = length

    def view(self):
        """Return the elements as an array, which must be gone before the next `resize`."""
        return self.array[:self.length]

    def finish(self):
        """Return the elements as an array that owns them, and has no unused capacity."""
        self.set_capacity(self.length)
        return self.array
