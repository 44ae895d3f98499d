from libc.stdint cimport int64_t
from libcpp cimport bool
from libcpp.atomic cimport atomic
from libcpp.vector cimport vector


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


# The slice of the input that a part does next.
cdef struct Slice:
    Py_ssize_t start, stop


cdef class OwnerJob(Job):
    cdef vector[Slice] slices
    cdef vector[Py_ssize_t] offers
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

cdef enum:
    # Steps of a few nanoseconds each that a long task takes between two looks at the clock.
    POLL_STEPS = 1 << 18


cdef inline bint should_stop(Job job, Py_ssize_t* steps, Py_ssize_t more) noexcept nogil:
    """Count `more` steps of a long task, and now and then ask whether Ctrl-C has ended its job."""
    steps[0] += more
    if steps[0] < POLL_STEPS:
        return False
    steps[0] = POLL_STEPS if job.is_cancelled() else 0
    return steps[0] != 0


cdef inline Py_ssize_t share(Py_ssize_t total, Py_ssize_t task, Py_ssize_t tasks) noexcept nogil:
    """Where `task` starts when `total` things are dealt evenly."""
    return total // tasks * task + min(task, total % tasks)
