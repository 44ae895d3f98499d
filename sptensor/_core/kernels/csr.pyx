"""The structure of CSR arrays: gathering rows, finding entries, building from bands.

CSC is the same with the axes swapped, so the major axis stands for rows or columns.
"""

cimport cython
from libc.stdint cimport INT32_MAX, int32_t, int64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from sptensor._core cimport dtypes
from sptensor._core.buffers cimport (
    ANY, Column, Indices, as_indices, as_indptr, bytes_of, bytes_to_fill, check_indptr, code_in,
    columns_of, index_bytes, index_t, indices_to_fill, require,
)
from sptensor._core.dtypes cimport Code
from sptensor._core.intrinsics cimport prefetch
from sptensor._core.runtime.threads cimport Job, share, task_count
from sptensor._core.tuning cimport (
    CSR_ROWS_AHEAD, SMALL_DENSE_SIZE, csr_pass_ns, gather_ns, search_ns,
)

import numpy as np

from sptensor._core.runtime.pages import empty

cdef object INT64 = np.dtype(np.int64), zeros = np.zeros

cdef enum:
    # Binary searches are interleaved in batches, so that their cache misses overlap: 2.4x for
    # 100,000 positions in CSR with 3 M entries.
    SEARCHES = 16


cdef class RowLengths(Job):
    """The lengths of the rows that `major` lists, as a two-pass parallel prefix sum.

    `total` is their sum, which saturates at 2**61, more than any memory holds.
    """

    cdef Indices indptr, major, ends, new_indptr
    cdef vector[int64_t] offsets
    cdef Py_ssize_t tasks
    cdef readonly int64_t total

    def __init__(self, indptr, major):
        cdef Py_ssize_t task
        self.indptr, self.major = as_indptr(indptr, ANY), as_indices(major)
        self.ends = as_indices(empty(self.major.length, INT64))
        self.tasks = task_count(gather_ns(self.major.length, 8))
        self.offsets.resize(self.tasks)
        self.run(self.tasks)
        for task in range(self.tasks):
            self.offsets[task], self.total = self.total, saturated(self.total + self.offsets[task])

    def fill(self, new_indptr):
        """Write the `indptr` of those rows, in a dtype that holds `total`."""
        self.new_indptr = indices_to_fill(new_indptr, self.major.length + 1)
        require(self.new_indptr.is_wide or self.total <= INT32_MAX, "an int64 indptr")
        self.new_indptr.put(0, 0)
        self.run(self.tasks)

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t start = share(self.major.length, task, self.tasks), k, row
        cdef Py_ssize_t stop = share(self.major.length, task + 1, self.tasks)
        cdef int64_t total = self.offsets[task]
        if self.new_indptr is not None:
            for k in range(start, stop):
                self.new_indptr.put(k + 1, total + self.ends.wide[k])
            return
        for k in range(start, stop):
            row = self.major.at(k)
            total = saturated(total + self.indptr.at(row + 1) - self.indptr.at(row))
            self.ends.wide[k] = total
        self.offsets[task] = total


cdef inline int64_t saturated(int64_t count) noexcept nogil:
    return min(count, <int64_t>1 << 61)


@cython.final
cdef class GatherMajor(Job):
    cdef vector[Column] columns
    cdef Indices indptr, new_indptr, major
    cdef Py_ssize_t tasks

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t first = self.new_indptr.first_row(task, self.tasks)
        cdef Py_ssize_t last = self.new_indptr.first_row(task + 1, self.tasks)
        cdef Py_ssize_t k, source, target, length
        cdef Column column
        for column in self.columns:
            for k in range(first, last):
                if k + CSR_ROWS_AHEAD < last:
                    source = self.indptr.at(self.major.at(k + CSR_ROWS_AHEAD)) * column.size
                    prefetch(column.items + source)
                    prefetch(column.items + source + 64)
                source = self.indptr.at(self.major.at(k)) * column.size
                target = self.new_indptr.at(k) * column.size
                length = self.new_indptr.at(k + 1) * column.size - target
                memcpy(column.out + target, column.items + source, length)


def gather_major(outs, arrays, new_indptr, indptr, major):
    """outs[i][new_indptr[k]:new_indptr[k + 1]] = row major[k] of arrays[i]"""
    cdef GatherMajor job = GatherMajor.__new__(GatherMajor)
    job.major = as_indices(major)
    job.indptr = as_indptr(indptr, ANY)
    job.new_indptr = as_indptr(new_indptr, ANY, job.major.length)
    job.columns = columns_of(
        outs, arrays, job.new_indptr.at(job.major.length), job.indptr.at(job.indptr.length - 1)
    )
    cdef double size = sum([out.nbytes for out in outs])
    job.tasks = task_count(gather_ns(job.major.length, size / max(job.major.length, 1)))
    job.run(job.tasks)


cdef inline void lower_bounds(
    const index_t* index, Py_ssize_t* starts, Py_ssize_t* lengths, const int64_t* wanted,
    Py_ssize_t count,
) noexcept nogil:
    """Branchless binary searches: move each start to the lower bound of its wanted value."""
    cdef Py_ssize_t longest = 0, half, k
    cdef Py_ssize_t rests[SEARCHES]
    for k in range(count):
        rests[k] = lengths[k]
        longest = max(longest, lengths[k])
    while longest > 1:
        for k in range(count):
            half = rests[k] >> 1
            if half:
                starts[k] += half & -<Py_ssize_t>(index[starts[k] + half - 1] < wanted[k])
                rests[k] -= half
        longest -= longest >> 1
    for k in range(count):
        if rests[k]:
            starts[k] += index[starts[k]] < wanted[k]


cdef inline void equal_ranges(
    const index_t* index, Py_ssize_t* starts, Py_ssize_t* lengths, int64_t* wanted,
    Py_ssize_t count, bint is_last,
) noexcept nogil:
    """Narrow each range to the entries equal to its wanted value: one at most on the last axis."""
    cdef Py_ssize_t stops[SEARCHES]
    cdef Py_ssize_t k
    for k in range(count):
        stops[k] = starts[k] + lengths[k] if is_last else starts[k]
    lower_bounds(index, starts, lengths, wanted, count)
    for k in range(count):
        if is_last:
            lengths[k] = starts[k] < stops[k] and index[starts[k]] == wanted[k]
        wanted[k] += 1
    if not is_last:
        lower_bounds(index, stops, lengths, wanted, count)
        for k in range(count):
            lengths[k] = stops[k] - starts[k]


cdef struct Axis:
    const char* index
    const char* wanted
    bint is_wide, wanted_is_wide


cdef class FindEntries(Job):
    cdef vector[Axis] axes
    cdef Indices found, indptr, major
    cdef Py_ssize_t entries, tasks

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t starts[SEARCHES]
        cdef Py_ssize_t lengths[SEARCHES]
        cdef int64_t wanted[SEARCHES]
        cdef Py_ssize_t first = share(self.found.length, task, self.tasks), count, k
        cdef Py_ssize_t last = share(self.found.length, task + 1, self.tasks)
        cdef size_t number
        cdef Axis axis
        cdef bint is_last
        while first < last:
            count = min(<Py_ssize_t>SEARCHES, last - first)
            for k in range(count):
                starts[k], lengths[k] = 0, self.entries
                if self.indptr.given:
                    starts[k] = self.indptr.at(self.major.at(first + k))
                    lengths[k] = self.indptr.at(self.major.at(first + k) + 1) - starts[k]
            for number in range(self.axes.size()):
                axis, is_last = self.axes[number], number + 1 == self.axes.size()
                for k in range(count):
                    if axis.wanted_is_wide:
                        wanted[k] = (<int64_t*>axis.wanted)[first + k]
                    else:
                        wanted[k] = (<int32_t*>axis.wanted)[first + k]
                if axis.is_wide:
                    equal_ranges(<int64_t*>axis.index, starts, lengths, wanted, count, is_last)
                else:
                    equal_ranges(<int32_t*>axis.index, starts, lengths, wanted, count, is_last)
            for k in range(count):
                self.found.put(first + k, starts[k] if lengths[k] else -1)
            first += count


def find_entries(found, coords, wanted, indptr=None, major=None):
    """found[k] = the canonical entry at (wanted[0][k], wanted[1][k], ...), or -1

    With `indptr`, only row major[k] is searched. There is at least one axis.
    """
    cdef FindEntries job = FindEntries.__new__(FindEntries)
    job.found = indices_to_fill(found)
    job.entries = len(coords[0])
    for index, keys in zip(coords, wanted, strict=True):
        job.axes.push_back(Axis(
            index_bytes(index, job.entries), index_bytes(keys, job.found.length),
            index.itemsize == 8, keys.itemsize == 8,
        ))
    job.indptr = as_indices(None) if indptr is None else as_indptr(indptr, job.entries)
    job.major = as_indices(major, job.found.length if job.indptr.given else 0)
    job.tasks = task_count(search_ns(job.found.length * len(coords)))
    job.run(job.tasks)


cdef void add_rows(
    cython.floating* out, const char* data, const int32_t* indices, const int32_t* indptr,
    Py_ssize_t rows, Py_ssize_t width,
) noexcept:
    cdef Py_ssize_t row, k
    for row in range(rows):
        for k in range(indptr[row], indptr[row + 1]):
            out[row * width + indices[k]] += (<cython.floating*>data)[k]


def try_small_to_dense(data, indices, indptr, Py_ssize_t rows, Py_ssize_t width):
    """Return the dense form of a small CSR matrix of floats, and None for any other."""
    cdef Code code = code_in(data)
    if code not in (dtypes.FLOAT32, dtypes.FLOAT64) or <double>rows * width > SMALL_DENSE_SIZE:
        return None
    if code_in(indices) == dtypes.INT64 or code_in(indptr) == dtypes.INT64:
        return None
    cdef Py_ssize_t count = len(data)
    cdef const char* values = bytes_of(data, code, count)
    cdef int32_t* index = <int32_t*>bytes_of(indices, dtypes.INT32, count)
    cdef int32_t* pointers = <int32_t*>bytes_of(indptr)
    check_indptr(indptr, count, rows)
    out = zeros((rows, width), data.dtype)
    if code == dtypes.FLOAT64:
        add_rows(<double*>bytes_of(out), values, index, pointers, rows, width)
    elif code == dtypes.FLOAT32:
        add_rows(<float*>bytes_of(out), values, index, pointers, rows, width)
    return out


# A diagonal: values[(row - top) * step] lies in column row + offset, for top <= row < bottom.
cdef struct Band:
    const char* values
    Py_ssize_t step, offset, top, bottom


cdef class FromDiagonals(Job):
    cdef vector[Band] bands
    cdef char* data
    cdef Indices indices, indptr
    cdef Py_ssize_t size, tasks

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        if self.size == 8:
            fill(self, task, 8)
        elif self.size == 4:
            fill(self, task, 4)
        else:
            fill(self, task, self.size)


cdef inline void fill_range(
    Indices out, Py_ssize_t start, Py_ssize_t stride, Py_ssize_t first, Py_ssize_t step,
    Py_ssize_t count,
) noexcept nogil:
    cdef Py_ssize_t k
    cdef int32_t* narrow
    if out.is_wide:
        for k in range(count):
            out.wide[start + k * stride] = first + k * step
        return
    narrow = &out.narrow[start]
    if stride == 1:
        for k in range(count):
            narrow[k] = <int32_t>first + <int32_t>k * <int32_t>step
    else:
        for k in range(count):
            narrow[k * stride] = <int32_t>(first + k * step)


cdef inline void fill(FromDiagonals job, Py_ssize_t task, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t rows = job.indptr.length - 1, row = share(rows, task, job.tasks)
    cdef Py_ssize_t last = share(rows, task + 1, job.tasks), done = 0, stop, width, slot, k
    cdef Band band
    cdef char* out
    cdef const char* values
    for band in job.bands:
        done += min(max(row, band.top), band.bottom) - band.top
    while row < last:
        # The rows up to `stop` all cross the same `width` bands. They are filled band by band, so
        # there are few enough of them to stay in cache.
        stop, width, slot = min(row + 256, last), 0, 0
        for band in job.bands:
            width += band.top <= row < band.bottom
            if row < band.bottom:
                stop = min(stop, band.bottom if band.top <= row else band.top)
        for band in job.bands:
            if band.top <= row < band.bottom:
                fill_range(job.indices, done + slot, width, row + band.offset, 1, stop - row)
                out = job.data + (done + slot) * size
                values = band.values + (row - band.top) * band.step
                for k in range(stop - row):
                    memcpy(out + k * width * size, values + k * band.step, size)
                slot += 1
        fill_range(job.indptr, row + 1, 1, done + width, width, stop - row)
        done += (stop - row) * width
        row = stop


def from_diagonals(data, indices, indptr, bands):
    """Fill CSR from (offset, length, values or one value), by ascending offset."""
    cdef FromDiagonals job = FromDiagonals.__new__(FromDiagonals)
    cdef Code code = code_in(data)
    cdef Py_ssize_t count = 0, offset, length, top, step
    job.indptr = indices_to_fill(indptr)
    job.size = data.itemsize
    require(job.indptr.length > 0, "an indptr that is not empty")
    for offset, length, values in bands:
        top, step = max(-offset, 0), 0 if len(values) == 1 else job.size
        require(length == 0 or 0 < length < job.indptr.length - top, "diagonals within the rows")
        job.bands.push_back(
            Band(bytes_of(values, code, length if step else 1), step, offset, top, top + length)
        )
        count += length
    job.data = bytes_to_fill(data, code, count)
    job.indices = indices_to_fill(indices, count)
    job.indptr.put(0, 0)
    job.tasks = task_count(csr_pass_ns(job.indices.length, job.indptr.length))
    job.run(job.tasks)
