"""How many threads run, and the one parallel loop that every kernel goes through."""

import os

from cython.parallel cimport prange


cdef extern from *:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #define SPTENSOR_OPENMP 1
    static void release_team() { omp_pause_resource_all(omp_pause_hard); }
    #else
    #define SPTENSOR_OPENMP 0
    static int omp_get_max_threads() { return 1; }
    static int omp_get_num_procs() { return 1; }
    static void release_team() {}
    #endif
    """
    const bint SPTENSOR_OPENMP
    int omp_get_max_threads()
    int omp_get_num_procs()
    void release_team()


HAS_OPENMP = SPTENSOR_OPENMP

cdef int requested = 0
cdef int limit_at_import = omp_get_max_threads()
# Less work than this, in nanoseconds, does not repay waking a thread.
cdef double grain = 12000


def request(int count):
    """Ask for `count` threads, or for the default with 0."""
    global requested
    requested = count


def set_grain(double nanoseconds):
    """Let tests send small inputs down the threaded paths. Returns the former grain."""
    global grain
    former, grain = grain, nanoseconds
    return former


cpdef int available() noexcept:
    cdef int limit = omp_get_max_threads()
    if not requested or not SPTENSOR_OPENMP:
        return min(limit, omp_get_num_procs())
    # A limit that has dropped since import was set by threadpoolctl or its like.
    return min(requested, limit) if limit < limit_at_import else requested


cpdef Py_ssize_t workers(double nanoseconds) except -1:
    """How many threads work that would take one thread this long can keep busy."""
    if nanoseconds < 2 * grain:
        return 1
    return <Py_ssize_t>min(<double>available(), nanoseconds / grain)


cpdef Py_ssize_t task_count(double nanoseconds) except -1:
    """Like `workers`, with several tasks to each, so that a slow one holds nobody up."""
    cdef Py_ssize_t threads = workers(nanoseconds)
    if threads == 1:
        return 1
    return threads * <Py_ssize_t>min(8.0, 1 + nanoseconds / (8 * grain * threads))


cdef class Job:
    """A kernel's arguments. Its tasks run in any order, on any thread, without the GIL."""

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        pass

    cdef int run(self, Py_ssize_t tasks) except -1:
        cdef Py_ssize_t task
        # All threads or one: libgomp ends and restarts threads when the team's size changes.
        cdef int team = available() if tasks > 1 else 1
        with nogil:
            if team == 1:
                for task in range(tasks):
                    self.work(task)
            else:
                for task in prange(tasks, num_threads=team, schedule="dynamic"):
                    self.work(task)
        return 0


def _before_fork():
    # A child would wait for ever on threads that exist only in its parent.
    release_team()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork)
