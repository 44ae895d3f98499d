from libc.stdint cimport int64_t
from libcpp cimport bool
from libcpp.atomic cimport atomic
from libcpp.vector cimport vector

from sptensor._core.tuning cimport POLL_STEPS


cdef class Job:
    cdef atomic[bool] cancelled
    cdef unsigned long caller
    cdef int64_t next_poll
    cdef object interruption

    cdef void work(self, Py_ssize_t task) noexcept nogil
    cdef Py_ssize_t next_round(self) noexcept nogil
    cdef bint is_cancelled(self) noexcept nogil
    cdef void handle_signals(self) noexcept
    cdef int run(self, Py_ssize_t tasks, Py_ssize_t threads=*) except -1


cdef class SlabJob(Job):
    cdef Py_ssize_t parts

    cdef int run_slabs(self, Py_ssize_t slabs, double nanoseconds) except -1

    cdef inline Py_ssize_t slab_of(self, Py_ssize_t task) noexcept nogil:
        return task // self.parts

    cdef inline Py_ssize_t part_of(self, Py_ssize_t task) noexcept nogil:
        return task % self.parts


# The slice of the input that a part does next.
cdef struct Slice:
    Py_ssize_t start, stop


cdef class OwnerJob(SlabJob):
    cdef vector[Slice] slices
    cdef vector[Py_ssize_t] progress
    cdef Py_ssize_t length, threads
    cdef bint alone
    cdef atomic[bint] joined

    cdef void work_on_part(self, Py_ssize_t part) noexcept nogil
    cdef Slice slice_for(self, Py_ssize_t part) noexcept nogil
    cdef void start_alone(self) noexcept nogil
    cdef Py_ssize_t take_part(self) noexcept nogil
    cdef int run_parts(self, Py_ssize_t parts, Py_ssize_t threads) except -1


cpdef Py_ssize_t workers(double nanoseconds) except -1
cpdef Py_ssize_t task_count(double nanoseconds) except -1


cdef inline bint should_stop(Job job, Py_ssize_t* steps, Py_ssize_t more) noexcept nogil:
    """Count `more` steps of a long task, and now and then ask whether Ctrl-C has ended its job."""
    steps[0] += more
    if steps[0] < POLL_STEPS:
        return False
    steps[0] = POLL_STEPS if job.is_cancelled() else 0
    return steps[0] != 0


cdef inline Py_ssize_t share(Py_ssize_t total, Py_ssize_t task, Py_ssize_t tasks) noexcept nogil:
    """Where `task` starts when `total` items are split evenly."""
    return total // tasks * task + min(task, total % tasks)
