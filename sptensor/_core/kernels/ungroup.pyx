"""From a row for each group back to the rows that were grouped, whatever the dtype.

Arrays are contiguous, (slab, row, column), and not empty.
"""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from sptensor._core cimport dtypes
from sptensor._core.buffers cimport (
    bytes_of, bytes_to_fill, check_length, code_in, index_bytes, index_t, require
)
from sptensor._core.intrinsics cimport copy_streaming, prefetch_row
from sptensor._core.runtime.threads cimport Job, share, task_count
from sptensor._core.tuning cimport L2_BYTES, clear_ns, gather_ns, rows_ahead


cdef enum:
    BUFFER_BYTES = 8192


cdef class Work(Job):
    cdef char* out
    cdef const char* values
    cdef const char* index
    cdef Py_ssize_t slabs, count, size, width, itemsize, tasks
    cdef bint is_wide, streams, failed

    def __cinit__(self, out, values):
        self.values, self.out = bytes_of(values), bytes_to_fill(out, code_in(values))
        require(out.ndim == values.ndim == 3, "three axes")
        require(out.size > 0 and values.size > 0, "values and a result")
        self.slabs, self.count, self.width = out.shape
        check_length(len(values), self.slabs)
        check_length(values.shape[2], self.width)
        self.size, self.itemsize = values.shape[1], values.itemsize


cdef inline bint repeat_rows(
    Repeat job,
    const index_t* index,
    char* out,
    Py_ssize_t start,
    Py_ssize_t stop,
    Py_ssize_t row_bytes,
) noexcept nogil:
    """Write some rows of the result, counted through all its slabs, from `out` on."""
    cdef Py_ssize_t count = job.count, slab = start // count, first = start % count, last, k
    cdef Py_ssize_t ahead = rows_ahead(row_bytes), middle
    cdef Py_ssize_t last_ahead = count - ahead if job.size * row_bytes > L2_BYTES else 0
    cdef size_t size = job.size, group
    cdef const char* values
    while start < stop:
        values, last = job.values + slab * size * row_bytes, min(count, first + stop - start)
        middle = max(first, min(last, last_ahead))
        for k in range(first, middle):
            prefetch_row(values + <size_t>index[k + ahead] * row_bytes, min(row_bytes, 256))
            group = index[k]
            if group >= size:
                return False
            memcpy(out + (k - first) * row_bytes, values + group * row_bytes, row_bytes)
        for k in range(middle, last):
            group = index[k]
            if group >= size:
                return False
            memcpy(out + (k - first) * row_bytes, values + group * row_bytes, row_bytes)
        out += (last - first) * row_bytes
        start, slab, first = start + last - first, slab + 1, 0
    return True


cdef bint repeat_by_size(
    Repeat job, const index_t* index, char* out, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t row_bytes = job.width * job.itemsize
    if row_bytes == 2:
        return repeat_rows(job, index, out, start, stop, 2)
    if row_bytes == 4:
        return repeat_rows(job, index, out, start, stop, 4)
    if row_bytes == 8:
        return repeat_rows(job, index, out, start, stop, 8)
    if row_bytes == 16:
        return repeat_rows(job, index, out, start, stop, 16)
    if row_bytes == 32:
        return repeat_rows(job, index, out, start, stop, 32)
    if row_bytes == 64:
        return repeat_rows(job, index, out, start, stop, 64)
    return repeat_rows(job, index, out, start, stop, row_bytes)


cdef class Repeat(Work):
    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef char buffer[BUFFER_BYTES]
        cdef Py_ssize_t start = share(self.slabs * self.count, task, self.tasks), stop
        cdef Py_ssize_t end = share(self.slabs * self.count, task + 1, self.tasks)
        cdef Py_ssize_t row_bytes = self.width * self.itemsize
        cdef Py_ssize_t step = BUFFER_BYTES // row_bytes if self.streams else 0
        cdef char* out
        while start < end:
            stop = min(end, (start // step + 1) * step) if step else end
            out = &buffer[0] if step else self.out + start * row_bytes
            if not (
                repeat_by_size(self, <const int64_t*>self.index, out, start, stop)
                if self.is_wide
                else repeat_by_size(self, <const int32_t*>self.index, out, start, stop)
            ):
                self.failed = True
                return
            if step:
                copy_streaming(self.out + start * row_bytes, buffer, (stop - start) * row_bytes)
            start = stop


def repeat(out, values, index, bint streams):
    """out[:, k] = values[:, index[k]]. Returns False if an index is out of range.

    With `streams`, the result is written past the caches.
    """
    cdef Repeat job = Repeat(out, values)
    job.streams = streams
    job.index, job.is_wide = index_bytes(index, job.count), index.itemsize == 8
    job.tasks = task_count(gather_ns(job.slabs * job.count, job.width * job.itemsize))
    job.run(job.tasks)
    return not job.failed


cdef inline void place_items(Place job, Py_ssize_t task, Py_ssize_t itemsize) noexcept nogil:
    cdef Py_ssize_t width = job.width, size = job.size, row, k, c
    cdef Py_ssize_t start = share(job.slabs * size, task, job.tasks), group = start % size
    cdef const int64_t* positions = <const int64_t*>job.index
    cdef const char* values = job.values
    cdef size_t count = job.count, position
    cdef char* out = job.out + start // size * count * width * itemsize
    for row in range(start, share(job.slabs * size, task + 1, job.tasks)):
        for c in range(width):
            k = row * width + c
            position = positions[k]
            if position < count:
                memcpy(out + (position * width + c) * itemsize, values + k * itemsize, itemsize)
        group += 1
        if group == size:
            out, group = out + count * width * itemsize, 0


cdef class Place(Work):
    cdef bint clears

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t total = self.slabs * self.count * self.width * self.itemsize
        cdef Py_ssize_t start = share(total, task, self.tasks)
        if self.clears:
            memset(self.out + start, 0, share(total, task + 1, self.tasks) - start)
        elif self.itemsize == 4:
            place_items(self, task, 4)
        elif self.itemsize == 8:
            place_items(self, task, 8)
        else:
            place_items(self, task, self.itemsize)


def place(out, values, positions):
    """out[:] = 0, and then out[s, positions[s, g, c], c] = values[s, g, c]

    The positions are int64. Those within `out` differ along each column, and the rest are skipped.
    """
    cdef Place job = Place(out, values)
    job.index = bytes_of(positions, dtypes.INT64, values.size)
    job.clears, job.tasks = True, task_count(clear_ns(out.nbytes))
    job.run(job.tasks)
    job.clears, job.tasks = False, task_count(gather_ns(values.size, job.itemsize))
    job.run(job.tasks)
