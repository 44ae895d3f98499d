cdef class Job:
    cdef void work(self, Py_ssize_t task) noexcept nogil
    cdef int run(self, Py_ssize_t tasks) except -1

cpdef Py_ssize_t workers(double nanoseconds) except -1
cpdef Py_ssize_t task_count(double nanoseconds) except -1


cdef inline Py_ssize_t share(Py_ssize_t total, Py_ssize_t task, Py_ssize_t tasks) noexcept nogil:
    """Where `task` starts when `total` things are dealt evenly."""
    return total // tasks * task + min(task, total % tasks)
