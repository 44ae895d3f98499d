"""CSR from diagonals."""

from libc.stdint cimport int32_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from sptensor._core.buffers cimport Indices, as_indices, bytes_of
from sptensor._core.threads cimport Job, share, task_count


# It holds values[(row - top) * step] in column row + offset, for top <= row < bottom.
cdef struct Band:
    const char* values
    Py_ssize_t step, offset, top, bottom


cdef class Work(Job):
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


cdef inline void count_up(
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


cdef inline void fill(Work job, Py_ssize_t task, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t rows = job.indptr.length - 1, row = share(rows, task, job.tasks)
    cdef Py_ssize_t last = share(rows, task + 1, job.tasks), done = 0, stop, width, slot, k
    cdef Band band
    cdef char* out
    cdef const char* values
    for band in job.bands:
        done += min(max(row, band.top), band.bottom) - band.top
    while row < last:
        # Up to `stop` the rows meet the same bands, and so form a grid that stays in cache.
        stop, width, slot = min(row + 256, last), 0, 0
        for band in job.bands:
            width += band.top <= row < band.bottom
            if row < band.bottom:
                stop = min(stop, band.bottom if band.top <= row else band.top)
        for band in job.bands:
            if band.top <= row < band.bottom:
                count_up(job.indices, done + slot, width, row + band.offset, 1, stop - row)
                out = job.data + (done + slot) * size
                values = band.values + (row - band.top) * band.step
                for k in range(stop - row):
                    memcpy(out + k * width * size, values + k * band.step, size)
                slot += 1
        count_up(job.indptr, row + 1, 1, done + width, width, stop - row)
        done += (stop - row) * width
        row = stop


def interleave(data, indices, indptr, bands):
    """Fill CSR from (offset, length, values or one value), by ascending offset."""
    cdef Work job = Work.__new__(Work)
    job.data = bytes_of(data)
    job.size = data.itemsize
    job.indices = as_indices(indices)
    job.indptr = as_indices(indptr)
    for offset, length, values in bands:
        top, step = max(-offset, 0), job.size if len(values) > 1 else 0
        job.bands.push_back(Band(bytes_of(values), step, offset, top, top + length))
    job.indptr.put(0, 0)
    job.tasks = task_count(job.indices.length + job.indptr.length)
    job.run(job.tasks)
