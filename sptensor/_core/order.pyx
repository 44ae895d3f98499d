"""Whether entries are already in order."""

from libc.stdint cimport int8_t, int32_t, int64_t
from libc.string cimport memset
from libcpp.vector cimport vector

from sptensor._core.buffers cimport Indices, as_indices, index_t
from sptensor._core.threads cimport Job, share, task_count

cdef enum:
    BLOCK = 1024

# Each state implies the ones before it.
UNSORTED, SORTED, CANONICAL = range(3)


cdef void compare_neighbours(int8_t* trend, const index_t* index, Py_ssize_t count) noexcept nogil:
    """Where earlier axes tie, let this one say if an entry rises (1) or falls (-1)."""
    cdef Py_ssize_t k
    cdef int8_t step
    for k in range(count):
        step = <int8_t>(index[k] > index[k - 1]) - <int8_t>(index[k] < index[k - 1])
        trend[k] = trend[k] if trend[k] else step


cdef class Work(Job):
    cdef vector[void*] axes
    cdef vector[bint] is_wide
    cdef Indices indptr
    cdef Py_ssize_t length, tasks
    cdef bint falls, ties

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef int8_t trend[BLOCK]
        cdef Py_ssize_t start = 1 + share(self.length - 1, task, self.tasks)
        cdef Py_ssize_t stop = 1 + share(self.length - 1, task + 1, self.tasks)
        cdef Py_ssize_t row = self.indptr.first_at_least(start, 0, self.indptr.length), count, k
        cdef size_t axis
        cdef int8_t falls, ties
        while start < stop and not self.falls:
            count = min(<Py_ssize_t>BLOCK, stop - start)
            memset(trend, 0, count)
            while row < self.indptr.length and self.indptr.at(row) < start + count:
                trend[self.indptr.at(row) - start] = 1
                row += 1
            for axis in range(self.axes.size()):
                if self.is_wide[axis]:
                    compare_neighbours(trend, <int64_t*>self.axes[axis] + start, count)
                else:
                    compare_neighbours(trend, <int32_t*>self.axes[axis] + start, count)
            falls = ties = 0
            for k in range(count):
                falls |= trend[k] < 0
                ties |= trend[k] == 0
            if falls:
                self.falls = True
            if ties:
                self.ties = True
            start += count


def order_of(tuple coords, Py_ssize_t length, indptr=None):
    """Return UNSORTED, SORTED or CANONICAL (sorted, with no duplicates), for row-major order.

    With `indptr`, each of its rows is judged by itself. Stops at the first block out of order.
    """
    cdef Work job = Work.__new__(Work)
    cdef Indices axis
    if length < 2:
        return CANONICAL
    for coordinate in coords:
        axis = as_indices(coordinate)
        job.axes.push_back(axis.start())
        job.is_wide.push_back(axis.is_wide)
    job.indptr = as_indices(indptr)
    job.length = length
    job.tasks = task_count(0.4 * length * len(coords))
    job.run(job.tasks)
    return UNSORTED if job.falls else SORTED if job.ties else CANONICAL
