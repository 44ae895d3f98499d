"""Range checks on untrusted indices."""

from libc.stdint cimport int32_t, int64_t, uint64_t

from sptensor._core.buffers cimport Indices, as_indices, index_t
from sptensor._core.threads cimport Job, share, task_count

ctypedef fused copy_t:
    int32_t
    int64_t


cdef inline index_t outside(index_t value, index_t last) noexcept nogil:
    # Negative unless 0 <= value <= last. With no comparison, it vectorises on every tier.
    return value | <index_t>(<uint64_t>last - <uint64_t>value)


cdef bint any_outside(
    const index_t[::1] index, index_t last, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef index_t signs = 0
    cdef Py_ssize_t k
    for k in range(start, stop):
        signs |= outside(index[k], last)
    return signs < 0


cdef bint any_outside_while_copying(
    copy_t[::1] copy, const index_t[::1] index, index_t last, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef index_t signs = 0, value
    cdef Py_ssize_t k
    for k in range(start, stop):
        value = index[k]
        signs |= outside(value, last)
        copy[k] = <copy_t>value
    return signs < 0


cdef class Work(Job):
    cdef Indices index, copy
    cdef int64_t last
    cdef Py_ssize_t tasks
    cdef bint failed

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        if self.index.is_wide:
            check(self, self.index.wide, self.last, task)
        else:
            check(self, self.index.narrow, <int32_t>min(self.last, 0x7fffffff), task)


cdef void check(Work job, const index_t[::1] index, index_t last, Py_ssize_t task) noexcept nogil:
    cdef Py_ssize_t start = share(index.shape[0], task, job.tasks)
    cdef Py_ssize_t stop = share(index.shape[0], task + 1, job.tasks)
    cdef bint failed
    if not job.copy.given:
        failed = any_outside(index, last, start, stop)
    elif job.copy.is_wide:
        failed = any_outside_while_copying(job.copy.wide, index, last, start, stop)
    else:
        failed = any_outside_while_copying(job.copy.narrow, index, last, start, stop)
    if failed:
        job.failed = True


def all_below(index, int64_t bound, copy=None):
    """all(0 <= index < bound), and copy[:] = index in the same pass."""
    cdef Work job = Work.__new__(Work)
    job.index = as_indices(index)
    job.copy = as_indices(copy)
    job.last = bound - 1
    job.tasks = task_count(0.4 * job.index.length)
    job.run(job.tasks)
    return not job.failed
