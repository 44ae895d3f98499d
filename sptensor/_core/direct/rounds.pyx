"""Hands arrays to the solver's C++, and runs its work on the thread pool."""

from libc.stdint cimport INT32_MAX
from libcpp.atomic cimport atomic
from libcpp.vector cimport vector

from sptensor._core.buffers cimport ANY, bytes_of, check_indptr, require
from sptensor._core.dtypes cimport Code
from sptensor._core.runtime.threads cimport Job


cdef bool is_cancelled(void* job) noexcept nogil:
    return (<Job>job).is_cancelled()


cdef class RoundsJob(Job):
    cdef Rounds* rounds
    cdef bint has_begun
    cdef atomic[bool] lacks_memory

    def __dealloc__(self):
        del self.rounds

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        if self.has_begun and not self.rounds.try_work(task, <void*>self, is_cancelled):
            self.lacks_memory.store(True)

    cdef Py_ssize_t next_round(self) noexcept nogil:
        cdef int64_t tasks = 0
        self.has_begun = True
        if self.lacks_memory.load() or self.is_cancelled():
            return 0
        self.lacks_memory.store(not self.rounds.try_next_round(tasks))
        return tasks


cdef int run(Rounds* rounds, Py_ssize_t threads) except -1:
    """Do the rounds on at most so many threads, and delete them."""
    cdef RoundsJob job = RoundsJob()
    job.rounds = rounds
    # A job keeps the threads of its first round, so that one is empty and has a task for each.
    job.run(threads, threads)
    if job.lacks_memory.load():
        raise MemoryError("no room for the workspace")
    return 0


cdef Graph as_graph(indices, indptr) except *:
    """The pattern of a square CSR matrix, from int32 `indices` and int64 `indptr`."""
    cdef Graph graph
    graph.indices = <const int32_t*>bytes_of(indices, Code.INT32, ANY)
    graph.indptr = <const int64_t*>bytes_of(indptr, Code.INT64, ANY)
    check_indptr(indptr, len(indices))
    # Rows are rounded up to whole tiles, which must not overflow.
    require(len(indptr) < INT32_MAX - 1024, "fewer than 2**31 - 1024 rows")
    graph.size = len(indptr) - 1
    return graph


cdef const int32_t* as_permutation(order, int32_t size) except? NULL:
    cdef const int32_t* items = <const int32_t*>bytes_of(order, Code.INT32, size)
    cdef vector[char] is_seen = vector[char](size)
    cdef int32_t item
    for item in items[:size]:
        require(0 <= item < size and not is_seen[item], "a permutation")
        is_seen[item] = True
    return items
