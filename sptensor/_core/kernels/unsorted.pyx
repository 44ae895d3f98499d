"""Arithmetic on another library's CSR with unsorted rows, checking each index as it is used."""

from cython cimport floating
from libc.stdint cimport INT32_MAX, int32_t, int64_t

from sptensor._core cimport dtypes
from sptensor._core.buffers cimport (
    FLOATING_DTYPES, INDEX_DTYPES, bytes_of, code_in, index_t, require,
)
from sptensor._core.dtypes cimport Code

from sptensor._core.runtime.pages import empty


cdef struct Lines:
    char* values
    char* index
    char* indptr
    size_t entries


cdef Py_ssize_t combine_rows(
    floating* pairs, index_t* columns, int32_t* marks, Lines* sides, size_t height, size_t width,
    int sign,
) noexcept nogil:
    """A column's mark, less the slots of earlier rows, is one more than its slot in this row."""
    cdef floating* out = <floating*>sides[2].values
    cdef index_t* out_index = <index_t*>sides[2].index
    cdef floating* values
    cdef index_t* index
    cdef floating value
    cdef size_t[2] starts = [0, 0]
    cdef size_t row, side, k, stop, column
    cdef Py_ssize_t earlier = 0, kept = 0, used, slot
    for row in range(1, height + 1):
        used = 0
        for side in range(2):
            values, index = <floating*>sides[side].values, <index_t*>sides[side].index
            stop = (<index_t*>sides[side].indptr)[row]
            if not starts[side] <= stop <= sides[side].entries:
                return -1
            for k in range(starts[side], stop):
                column = index[k]
                if column >= width:
                    return -1
                slot = marks[column] - earlier - 1
                if slot >= 0:
                    pairs[2 * slot + side] += values[k]
                    continue
                columns[used] = column
                pairs[2 * used + side], pairs[2 * used + 1 - side] = values[k], 0
                used += 1
                marks[column] = earlier + used
            starts[side] = stop
        for slot in range(used - 1, -1, -1):
            value = pairs[2 * slot + 1]
            value = pairs[2 * slot] + sign * value if sign else pairs[2 * slot] * value
            out[kept], out_index[kept] = value, columns[slot]
            kept += value != 0
        (<index_t*>sides[2].indptr)[row] = kept
        earlier += used
    return kept


def combine(tuple a, tuple b, Py_ssize_t width, int sign):
    """Return a + sign * b, or a * b for a sign of 0, without its zeros. None means malformed.

    Each is (data, indices, indptr), and the result has views of longer arrays. As in SciPy, its
    rows list the columns of `a` and then of `b` from the last to appear to the first. It runs on
    one thread, and does not look for Ctrl-C. O(nnz + rows + width).
    """
    data, indices, indptr = a
    cdef Code code = code_in(data, FLOATING_DTYPES), index_code = code_in(indices, INDEX_DTYPES)
    cdef Py_ssize_t size = len(data) + len(b[0]), height = len(indptr) - 1, kept = -1, k
    require(max(size, width) < INT32_MAX and min(height, width) >= 0, "sizes within int32")
    kind, slots = indices.dtype, min(size, width)
    out = empty(size, data.dtype), empty(size, kind), empty(height + 1, kind)
    scratch = empty(2 * slots, data.dtype), empty(slots, kind), empty(width, "i4", True)
    cdef char* pairs = bytes_of(scratch[0])
    cdef char* columns = bytes_of(scratch[1])
    cdef int32_t* marks = <int32_t*>bytes_of(scratch[2])
    cdef Lines sides[3]
    for k, (data, indices, indptr) in enumerate((a, b, out)):
        sides[k].entries = len(data)
        sides[k].values = bytes_of(data, code, len(data))
        sides[k].index = bytes_of(indices, index_code, len(data))
        sides[k].indptr = bytes_of(indptr, index_code, height + 1)
    out[2][0] = 0
    with nogil:
        if code == dtypes.FLOAT32 and index_code == dtypes.INT32:
            kept = combine_rows(<float*>pairs, <int32_t*>columns, marks, sides, height, width, sign)
        elif code == dtypes.FLOAT32 and index_code == dtypes.INT64:
            kept = combine_rows(<float*>pairs, <int64_t*>columns, marks, sides, height, width, sign)
        elif code == dtypes.FLOAT64 and index_code == dtypes.INT32:
            kept = combine_rows(
                <double*>pairs, <int32_t*>columns, marks, sides, height, width, sign
            )
        elif code == dtypes.FLOAT64 and index_code == dtypes.INT64:
            kept = combine_rows(
                <double*>pairs, <int64_t*>columns, marks, sides, height, width, sign
            )
    return None if kept < 0 else (out[0][:kept], out[1][:kept], out[2])
