"""Conversion between CSR and CSC by one counting sort, where its writes stay in cache.

That holds for small matrices, and for banded ones such as a mesh's. Each task takes a run of rows,
and counts only the columns that those span. Other matrices go through the radix sort.
"""

cimport cython
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from sptensor._core cimport dtypes
from sptensor._core.buffers cimport (
    ANY, Indices, as_indices, bytes_of, check_indptr, check_length, code_in, require,
)
from sptensor._core.runtime.threads cimport Job, share, workers
from sptensor._core.tuning cimport (
    BAND_WINDOW_SIZE, BAND_WINDOWS, ENTRIES_PER_STREAM, MAX_BAND_STREAMS, SMALL_ENTRIES,
    csr_pass_ns,
)

from sptensor._core.runtime.pages import empty


cdef enum Phase:
    SPAN
    COUNT
    PLACE

# One task's rows, from `first` up to `last`. Their entries lie in the columns from `low` up to
# `high`, and each such column has a cursor: the slot of the result for its next entry.
cdef struct Run:
    int32_t first, last, low, high
    int32_t* cursors


@cython.final
cdef class Work(Job):
    cdef vector[Run] runs
    cdef const char* data
    cdef const int32_t* indices
    cdef const int32_t* indptr
    cdef char* new_data
    cdef int32_t* new_indices
    cdef Py_ssize_t size
    cdef Phase phase

    cdef int run_phase(self, Phase phase) except -1:
        self.phase = phase
        return self.run(self.runs.size())

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef Run run = self.runs[task]
        cdef const int32_t* indices = self.indices
        cdef Py_ssize_t start = self.indptr[run.first], stop = self.indptr[run.last], k
        cdef int32_t low = INT32_MAX, high = -1
        if self.phase == SPAN:
            for k in range(start, stop):
                low, high = min(low, indices[k]), max(high, indices[k])
            self.runs[task].low, self.runs[task].high = min(low, high + 1), high + 1
        elif self.phase == COUNT:
            memset(run.cursors, 0, (run.high - run.low) * sizeof(int32_t))
            for k in range(start, stop):
                run.cursors[indices[k] - run.low] += 1
        elif self.size == 8:
            self.place(run, 8)
        elif self.size == 4:
            self.place(run, 4)
        else:
            self.place(run, self.size)

    cdef inline void place(self, Run run, Py_ssize_t size) noexcept nogil:
        cdef const int32_t* indices = self.indices
        cdef const int32_t* indptr = self.indptr
        cdef const char* data = self.data
        cdef int32_t* new_indices = self.new_indices
        cdef char* new_data = self.new_data
        cdef int32_t* cursor
        cdef Py_ssize_t row, k, slot
        for row in range(run.first, run.last):
            for k in range(indptr[row], indptr[row + 1]):
                cursor = run.cursors + (indices[k] - run.low)
                slot = cursor[0]
                cursor[0] = slot + 1
                new_indices[slot] = row
                memcpy(new_data + slot * size, data + k * size, size)

    cdef void make_cursors(self, int32_t* new_indptr, Py_ssize_t length) noexcept nogil:
        """Turn each run's counts into its first slots, and the zeros in `new_indptr` into ends."""
        cdef int32_t* ends = new_indptr + 1
        cdef int32_t start = 0, count
        cdef Py_ssize_t k
        cdef Run run
        for run in self.runs:
            for k in range(run.high - run.low):
                ends[run.low + k] += run.cursors[k]
        for k in range(length):
            ends[k], start = start, start + ends[k]
        for run in self.runs:
            for k in range(run.high - run.low):
                count, run.cursors[k] = run.cursors[k], ends[run.low + k]
                ends[run.low + k] += count


cdef bint looks_banded(const int32_t* indices, Py_ssize_t count, Py_ssize_t length) noexcept:
    """Whether samples of neighbouring entries go to few enough parts of the result."""
    cdef uint8_t seen[4 * BAND_WINDOW_SIZE]
    cdef double parts_per_column = <double>count / length / ENTRIES_PER_STREAM
    cdef Py_ssize_t streams = 0, window, start, k
    cdef uint8_t* mark
    for window in range(BAND_WINDOWS):
        memset(seen, 0, sizeof(seen))
        start = share(count - BAND_WINDOW_SIZE, 2 * window + 1, 2 * BAND_WINDOWS)
        for k in range(start, start + BAND_WINDOW_SIZE):
            mark = &seen[<int64_t>(indices[k] * min(parts_per_column, 1.0)) % sizeof(seen)]
            streams += not mark[0]
            mark[0] = True
    return streams <= BAND_WINDOWS * MAX_BAND_STREAMS


def try_transpose(data, indices, indptr, Py_ssize_t length):
    """Return (data, indices, indptr) in the other format, or None if the radix sort is quicker.

    `length` is the size of the minor axis. The result has sorted indices, and duplicates in their
    original order. O(nnz + rows + columns).
    """
    cdef Py_ssize_t count = len(data), rows = check_indptr(indptr, count)
    cdef Py_ssize_t tasks = 1, cursors = length, k
    cdef Py_ssize_t affordable = min(2 * count + 1024, <Py_ssize_t>INT32_MAX)
    require(length >= (count > 0), "a minor axis that holds the entries")
    cdef bint is_wide = code_in(indices) == dtypes.INT64 or code_in(indptr) == dtypes.INT64
    if is_wide or max(rows + 1, length) > affordable:
        return None
    cdef Work job = Work.__new__(Work)
    cdef Indices pointers
    job.data, job.size = bytes_of(data, ANY, count), data.itemsize
    job.indices = <int32_t*>bytes_of(indices, dtypes.INT32, count)
    job.indptr = <int32_t*>bytes_of(indptr)
    check_length(count, job.indptr[rows])
    if count > SMALL_ENTRIES:
        if not looks_banded(job.indices, count, length):
            return None
        tasks = workers(csr_pass_ns(count, rows))
    job.runs.assign(tasks, Run(0, rows, 0, length, NULL))
    if tasks > 1:
        pointers, cursors = as_indices(indptr), 0
        for k in range(tasks):
            job.runs[k].first = pointers.first_row(k, tasks)
            job.runs[k].last = pointers.first_row(k + 1, tasks)
        job.run_phase(SPAN)
        for run in job.runs:
            cursors += run.high - run.low
        if cursors > max(count // 2, 2 * length):
            return None

    table = empty(cursors, indptr.dtype)
    cdef int32_t* cursor = <int32_t*>bytes_of(table)
    for k in range(tasks):
        job.runs[k].cursors = cursor
        cursor += job.runs[k].high - job.runs[k].low
    new = empty(count, data.dtype), empty(count, indices.dtype), empty(length + 1, indptr.dtype, 1)
    job.new_data, job.new_indices = bytes_of(new[0]), <int32_t*>bytes_of(new[1])
    job.run_phase(COUNT)
    job.make_cursors(<int32_t*>bytes_of(new[2]), length)
    job.run_phase(PLACE)
    return new
