"""A counting sort of small compressed arrays, for which the full sort takes too long to set up."""

from libc.stdint cimport int32_t
from libc.string cimport memcpy

from sptensor._core.buffers cimport bytes_of

from sptensor._core.pages import empty

cdef enum:
    MOST = 1 << 13


cdef inline void deal(
    char* out, int32_t* lines, int32_t* cursors, const char* data, const int32_t* indices,
    const int32_t* indptr, int32_t count, Py_ssize_t size,
) noexcept:
    cdef int32_t line, k, place
    for line in range(count):
        for k in range(indptr[line], indptr[line + 1]):
            place = cursors[indices[k]]
            cursors[indices[k]] = place + 1
            lines[place] = line
            memcpy(out + place * size, data + k * size, size)


def try_flip(data, indices, indptr, length):
    """Return (data, indices, indptr) by the other axis, which has this `length`, or None.

    The new lines are sorted, and duplicates keep their order.
    """
    if len(data) > MOST or max(len(indptr), length) > 2 * len(data) + 1024:
        return None
    if indices.itemsize != 4 or indptr.itemsize != 4:
        return None
    cdef Py_ssize_t count = len(data), size = data.itemsize, k
    cdef int32_t lines = len(indptr) - 1, start = 0
    new = empty(count, data.dtype), empty(count, indices.dtype), empty(length + 1, indptr.dtype, 1)
    cdef char* out = bytes_of(new[0])
    cdef char* values = bytes_of(data)
    cdef int32_t* minor = <int32_t*>bytes_of(new[1])
    cdef int32_t* cursors = <int32_t*>bytes_of(new[2]) + 1
    cdef int32_t* index = <int32_t*>bytes_of(indices)
    cdef int32_t* pointers = <int32_t*>bytes_of(indptr)
    for k in range(count):
        cursors[index[k]] += 1
    for k in range(<Py_ssize_t>length):
        cursors[k], start = start, start + cursors[k]
    if size == 8:
        deal(out, minor, cursors, values, index, pointers, lines, 8)
    elif size == 4:
        deal(out, minor, cursors, values, index, pointers, lines, 4)
    else:
        deal(out, minor, cursors, values, index, pointers, lines, size)
    return new
