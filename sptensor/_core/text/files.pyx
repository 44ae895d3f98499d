"""Reading a file on all threads, since copying it from the page cache takes one thread long."""

cimport cython
from libc.stdint cimport int64_t, uint8_t
from libcpp.vector cimport vector

from sptensor._core.runtime.threads cimport Job, share, task_count
from sptensor._core.tuning cimport read_ns


cdef extern from "system.h" nogil:
    ptrdiff_t pread "sptensor::read_at"(int descriptor, void* out, size_t size, int64_t offset)


@cython.final
cdef class Read(Job):
    cdef int descriptor
    cdef int64_t offset
    cdef uint8_t[::1] out
    cdef vector[Py_ssize_t] counts

    cdef Py_ssize_t start_of(self, Py_ssize_t task) noexcept nogil:
        return share(self.out.shape[0], task, self.counts.size())

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t start = self.start_of(task), size = self.start_of(task + 1) - start
        self.counts[task] = pread(self.descriptor, &self.out[start], size, self.offset + start)


def read_at(int descriptor, int64_t offset, uint8_t[::1] out not None):
    """Read from `offset` into `out`, which is not empty, and return how many bytes came.

    Like a short read, the end of the file and an error both give fewer bytes, or none.
    """
    cdef Read job = Read.__new__(Read)
    cdef Py_ssize_t tasks = min(task_count(read_ns(out.shape[0])), out.shape[0]), task, done = 0
    job.descriptor, job.offset, job.out = descriptor, offset, out
    job.counts.resize(tasks)
    job.run(tasks)
    for task in range(tasks):
        if done == job.start_of(task):
            done += max(job.counts[task], 0)
    return done
