"""NumPy arrays as the memoryviews that kernels take."""

cimport cython
cimport numpy as cnp
from cpython.buffer cimport PyBUF_WRITABLE

from sptensor._core.runtime.threads cimport share

cnp.import_array()


@cython.final
cdef class BufferView:
    """A buffer over an array. NumPy's own is slower to make, and refuses ml_dtypes' types."""

    cdef cnp.ndarray array
    cdef char* format
    cdef int ndim
    cdef bint readonly
    cdef Py_ssize_t itemsize
    cdef Py_ssize_t shape[3]
    cdef Py_ssize_t strides[3]

    def __getbuffer__(self, Py_buffer* buffer, int flags):
        if self.readonly and flags & PyBUF_WRITABLE:
            raise ValueError("a kernel was given a read-only array to fill")
        buffer.buf = cnp.PyArray_DATA(self.array)
        buffer.obj = self
        buffer.len = cnp.PyArray_NBYTES(self.array)
        buffer.format = self.format
        buffer.ndim = self.ndim
        buffer.readonly = self.readonly
        buffer.itemsize = self.itemsize
        buffer.shape = self.shape
        buffer.strides = self.strides
        buffer.suboffsets = NULL
        buffer.internal = NULL


cdef object as_rows(values):
    """Return a buffer for `Rows`.

    The array is (row,), (row, column) or (slab, row, column), with contiguous rows.
    """
    cdef cnp.ndarray array = <cnp.ndarray?>values
    cdef BufferView exporter = BufferView.__new__(BufferView)
    cdef int ndim = array.ndim, row_axis = ndim == 3
    cdef Py_ssize_t itemsize = cnp.PyArray_ITEMSIZE(array)
    cdef Py_ssize_t width = array.shape[ndim - 1] if ndim > 1 else 1
    if not 1 <= ndim <= 3 or (
        width > 1 and array.strides[ndim - 1] != itemsize and cnp.PyArray_SIZE(array)
    ):
        raise ValueError("a kernel was given values whose rows are not contiguous")
    exporter.array = array
    exporter.format = b"B"
    exporter.ndim = 3
    exporter.readonly = not cnp.PyArray_ISWRITEABLE(array)
    exporter.itemsize = 1
    exporter.shape = [array.shape[0] if row_axis else 1, array.shape[row_axis], width * itemsize]
    exporter.strides = [array.strides[0], array.strides[row_axis], 1]
    return exporter


cdef char* bytes_of(array) except NULL:
    if not cnp.PyArray_ISCARRAY_RO(<cnp.ndarray?>array):
        raise ValueError("a kernel was given an array that is not contiguous, aligned and native")
    return cnp.PyArray_BYTES(<cnp.ndarray>array)


cdef vector[Column] columns_of(outs, arrays) except *:
    """Pair the arrays that have anything to copy. An item is one entry's part of an array."""
    cdef vector[Column] columns
    for out, array in zip(outs, arrays):
        if out.size:
            columns.push_back(Column(bytes_of(out), bytes_of(array), out.nbytes // len(out)))
    return columns


@cython.final
cdef class Indices:
    """An int32 or int64 vector, or none.

    Inner loops are specialised on `narrow` and `wide`. The methods serve the rest, at the price
    of a branch that is always predicted.
    """

    cdef Py_ssize_t first_row(self, Py_ssize_t task, Py_ssize_t tasks) noexcept nogil:
        """The first row of `task`, by a merge path split of an indptr: rows cost as entries do."""
        cdef Py_ssize_t low = 0, high = self.length - 1, middle
        cdef Py_ssize_t before = share(self.at(high) - self.at(0) + high, task, tasks) + self.at(0)
        if task == 0 or task == tasks:
            return high if task else 0
        while low < high:
            middle = low + (high - low) // 2
            if self.at(middle) + middle < before:
                low = middle + 1
            else:
                high = middle
        return low


cdef Indices as_indices(vector):
    cdef Indices indices = Indices.__new__(Indices)
    if vector is None:
        return indices
    cdef cnp.ndarray array = <cnp.ndarray?>vector
    cdef BufferView exporter = BufferView.__new__(BufferView)
    exporter.itemsize = cnp.PyArray_ITEMSIZE(array)
    if array.ndim != 1 or not cnp.PyArray_ISCARRAY_RO(array) or exporter.itemsize not in (4, 8):
        raise ValueError("a kernel's indices must be a contiguous int32 or int64 vector")
    # Claimed writable, so that one class serves the indices that are read and those being made.
    exporter.array = array
    exporter.ndim = 1
    exporter.shape[0] = indices.length = array.shape[0]
    exporter.strides[0] = exporter.itemsize
    indices.given = True
    indices.is_wide = exporter.itemsize == 8
    if indices.is_wide:
        exporter.format = b"q"
        indices.wide = exporter
    else:
        exporter.format = b"i"
        indices.narrow = exporter
    return indices
