"""NumPy arrays as the pointers and memoryviews that kernels take, checked on the way."""

cimport cython
cimport numpy as cnp
from cpython.buffer cimport PyBUF_WRITABLE

from sptensor._core.runtime.threads cimport share

from sptensor._core.dtypes import NAMES, dtype_code

cnp.import_array()

cdef enum:
    NUMPY_TYPES = 24
    UNSUPPORTED = 31  # A code that is in no set of dtypes.

# The codes of NumPy's own dtypes, by type number.
cdef int[NUMPY_TYPES] codes
for _number in range(NUMPY_TYPES):
    _code = dtype_code(cnp.PyArray_DescrFromType(_number))
    codes[_number] = UNSUPPORTED if _code is None else _code


cpdef int check_dtype(dtype, int handled) except -1:
    """Return the code of `dtype`, which must be in the set `handled`."""
    code = dtype_code(dtype)
    if code is None or not handled >> <int>code & 1:
        names = " or ".join([name for k, name in enumerate(NAMES) if handled >> k & 1])
        raise TypeError(f"a kernel was given dtype {dtype}, but needs {names}")
    return code


cpdef int check_length(Py_ssize_t length, Py_ssize_t expected) except -1:
    if length != expected and expected != ANY:
        raise ValueError(f"a kernel was given a length of {length}, but needs {expected}")
    return 0


cpdef int require(bint holds, str need) except -1:
    """Check any other precondition. `need` ends the sentence "a kernel needs ..."."""
    if not holds:
        raise ValueError(f"a kernel needs {need}")
    return 0


cdef inline cnp.ndarray as_array(array):
    if not cnp.PyArray_Check(array):
        raise TypeError(f"a kernel was given {type(array).__name__}, but needs a NumPy array")
    return <cnp.ndarray>array


cdef Code code_in(array, int handled=ANY) except *:
    """Return the code of an array's dtype, which must be in the set `handled`."""
    cdef int number = cnp.PyArray_TYPE(as_array(array))
    if number < NUMPY_TYPES and cnp.PyArray_ISNOTSWAPPED(<cnp.ndarray>array):
        if codes[number] != UNSUPPORTED and handled >> codes[number] & 1:
            return <Code>codes[number]
    return <Code>check_dtype(array.dtype, handled)


cdef char* bytes_of(array, int code=ANY, Py_ssize_t size=ANY) except NULL:
    """Return the start of a contiguous array that has this dtype and this many elements."""
    code_in(array, ANY if code == ANY else 1 << code)
    require(cnp.PyArray_ISCARRAY_RO(<cnp.ndarray>array), "a contiguous and aligned array")
    if size != ANY:
        check_length(cnp.PyArray_SIZE(<cnp.ndarray>array), size)
    return cnp.PyArray_BYTES(<cnp.ndarray>array)


cdef char* bytes_to_fill(array, int code=ANY, Py_ssize_t size=ANY) except NULL:
    require(cnp.PyArray_ISWRITEABLE(as_array(array)), "a writable array to fill")
    return bytes_of(array, code, size)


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
        require(not (self.readonly and flags & PyBUF_WRITABLE), "a writable array to fill")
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


cdef object as_rows(
    values, int code=ANY, Py_ssize_t rows=ANY, Py_ssize_t width=ANY, Py_ssize_t slabs=ANY
):
    """Return a buffer for `Rows`, which must be writable, or for `ConstRows`.

    The array is (row,), (row, column) or (slab, row, column), with contiguous rows of `width`
    elements.
    """
    code_in(values, ANY if code == ANY else 1 << code)
    cdef cnp.ndarray array = <cnp.ndarray>values
    cdef int ndim = array.ndim, row_axis = ndim == 3
    require(1 <= ndim <= 3 and cnp.PyArray_ISALIGNED(array), "aligned values with 1 to 3 axes")
    cdef Py_ssize_t itemsize = cnp.PyArray_ITEMSIZE(array)
    cdef Py_ssize_t columns = array.shape[ndim - 1] if ndim > 1 else 1
    require(
        columns <= 1 or array.strides[ndim - 1] == itemsize or not cnp.PyArray_SIZE(array),
        "values whose rows are contiguous",
    )
    check_length(array.shape[0] if row_axis else 1, slabs)
    check_length(array.shape[row_axis], rows)
    check_length(columns, width)
    cdef BufferView exporter = BufferView.__new__(BufferView)
    exporter.array = array
    exporter.format = b"B"
    exporter.ndim = 3
    exporter.readonly = not cnp.PyArray_ISWRITEABLE(array)
    exporter.itemsize = 1
    exporter.shape = [array.shape[0] if row_axis else 1, array.shape[row_axis], columns * itemsize]
    exporter.strides = [array.strides[0], array.strides[row_axis], 1]
    return exporter


cdef vector[Column] columns_of(outs, arrays, Py_ssize_t out_length, Py_ssize_t length) except *:
    """Pair the arrays that have anything to copy. An item is one entry's part of an array."""
    cdef vector[Column] columns
    cdef Py_ssize_t width
    cdef Column column
    check_length(len(outs), len(arrays))
    for out, array in zip(outs, arrays):
        check_length(len(out), out_length)
        check_length(len(array), length)
        if cnp.PyArray_SIZE(as_array(out)):
            width = cnp.PyArray_SIZE(out) // len(out)
            column.out = bytes_to_fill(out)
            column.items = bytes_of(array, code_in(out), len(array) * width)
            column.size = width * cnp.PyArray_ITEMSIZE(out)
            columns.push_back(column)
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
            if self.at(middle) < before - middle:  # A malformed indptr could overflow a sum.
                low = middle + 1
            else:
                high = middle
        return low


cdef char* index_bytes(array, Py_ssize_t length=ANY) except NULL:
    """Return the start of a contiguous int32 or int64 vector."""
    cdef Code code = code_in(array, INDEX_DTYPES)
    require((<cnp.ndarray>array).ndim == 1, "indices with one axis")
    return bytes_of(array, code, length)


cdef Py_ssize_t check_indptr(array, Py_ssize_t entries, Py_ssize_t rows=ANY) except -1:
    """Return the number of rows. Only the two ends are read: they must lie within `entries`."""
    cdef char* start = index_bytes(array, ANY if rows == ANY else rows + 1)
    cdef bint is_wide = cnp.PyArray_ITEMSIZE(<cnp.ndarray>array) == 8
    rows = (<cnp.ndarray>array).shape[0] - 1
    require(rows >= 0, "an indptr that is not empty")
    cdef int64_t first = (<int64_t*>start)[0] if is_wide else (<int32_t*>start)[0]
    cdef int64_t last = (<int64_t*>start)[rows] if is_wide else (<int32_t*>start)[rows]
    require(0 <= first <= last and (last <= entries or entries == ANY), "an indptr within bounds")
    return rows


cdef Indices as_indptr(array, Py_ssize_t entries, Py_ssize_t rows=ANY):
    check_indptr(array, entries, rows)
    return as_indices(array)


cdef Indices indices_to_fill(array, Py_ssize_t length=ANY):
    if array is not None:
        bytes_to_fill(array)
    return as_indices(array, length)


cdef Indices as_indices(vector, Py_ssize_t length=ANY):
    """None counts as an empty vector that is not `given`."""
    cdef Indices indices = Indices.__new__(Indices)
    if vector is None:
        check_length(0, length)
        return indices
    index_bytes(vector, length)
    cdef cnp.ndarray array = <cnp.ndarray>vector
    cdef BufferView exporter = BufferView.__new__(BufferView)
    exporter.itemsize = cnp.PyArray_ITEMSIZE(array)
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
