"""Changes between ways to give positions: coordinates, row pointers, flat offsets and masks."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from sptensor._core.buffers cimport Indices, as_indices, index_t
from sptensor._core.threads cimport Job, share, task_count

ctypedef fused flat_t:
    int32_t
    int64_t


cdef class Expand(Job):
    cdef Indices rows, indptr
    cdef Py_ssize_t tasks

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        if self.rows.is_wide:
            expand_rows(self, self.rows.wide, task)
        else:
            expand_rows(self, self.rows.narrow, task)


cdef void expand_rows(Expand job, index_t[::1] rows, Py_ssize_t task) noexcept nogil:
    cdef Py_ssize_t first = job.indptr.first_row(task, job.tasks)
    cdef Py_ssize_t last = job.indptr.first_row(task + 1, job.tasks)
    cdef Py_ssize_t end = job.indptr.at(last), row, start, stop, k
    for row in range(first, last):
        start, stop = job.indptr.at(row), job.indptr.at(row + 1)
        # Overrunning a short row spares a mispredicted branch; the next rows write over it.
        if start + 16 <= end:
            for k in range(16):
                rows[start + k] = <index_t>row
            start += 16
        for k in range(start, stop):
            rows[k] = <index_t>row


def expand(rows, indptr):
    """rows[indptr[i]:indptr[i + 1]] = i"""
    cdef Expand job = Expand.__new__(Expand)
    job.rows = as_indices(rows)
    job.indptr = as_indices(indptr)
    job.tasks = task_count(0.3 * job.rows.length + 2 * job.indptr.length)
    job.run(job.tasks)


cdef class Compress(Job):
    cdef Indices indptr, rows
    cdef Py_ssize_t tasks

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t first = share(self.indptr.length, task, self.tasks), row
        cdef Py_ssize_t length = self.rows.length
        cdef Py_ssize_t k = self.rows.first_at_least(first, 0, length)
        for row in range(first, share(self.indptr.length, task + 1, self.tasks)):
            while k + 16 < length and self.rows.at(k + 16) < row:
                k += 16
            while k < length and self.rows.at(k) < row:
                k += 1
            self.indptr.put(row, k)


def compress(indptr, rows):
    """indptr[i] = how many of the ascending `rows` are below i"""
    cdef Compress job = Compress.__new__(Compress)
    job.indptr = as_indices(indptr)
    job.rows = as_indices(rows)
    job.tasks = task_count(0.2 * job.rows.length + 5 * job.indptr.length)
    job.run(job.tasks)


cdef class Flatten(Job):
    cdef Indices flat, major, minor
    cdef Py_ssize_t size, tasks

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t start = share(self.flat.length, task, self.tasks)
        cdef Py_ssize_t stop = share(self.flat.length, task + 1, self.tasks), k
        if self.major.is_wide or self.minor.is_wide:
            for k in range(start, stop):
                self.flat.put(k, self.major.at(k) * self.size + self.minor.at(k))
        elif self.flat.is_wide:
            flatten_narrow(
                self.flat.wide, self.major.narrow, self.minor.narrow, self.size, start, stop
            )
        else:
            flatten_narrow(
                self.flat.narrow, self.major.narrow, self.minor.narrow, self.size, start, stop
            )


cdef void flatten_narrow(
    flat_t[::1] flat,
    const int32_t[::1] major,
    const int32_t[::1] minor,
    Py_ssize_t size,
    Py_ssize_t start,
    Py_ssize_t stop,
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(start, stop):
        flat[k] = <flat_t>major[k] * <flat_t>size + minor[k]


def flatten(flat, major, minor, Py_ssize_t size):
    """flat[:] = major * size + minor, where `flat` may be `major` itself"""
    cdef Flatten job = Flatten.__new__(Flatten)
    job.flat = as_indices(flat)
    job.major = as_indices(major)
    job.minor = as_indices(minor)
    job.size = size
    job.tasks = task_count(0.6 * job.flat.length)
    job.run(job.tasks)


cdef void collect(index_t[::1] positions, const uint8_t[::1] mask) noexcept nogil:
    cdef Py_ssize_t found = 0, start = 0, k
    cdef uint64_t eight
    while found + 8 <= positions.shape[0] and start + 8 <= mask.shape[0]:
        memcpy(&eight, &mask[start], 8)
        if eight:
            for k in range(start, start + 8):
                positions[found] = <index_t>k
                found += mask[k] != 0
        start += 8
    while found < positions.shape[0]:
        positions[found] = <index_t>start
        found += mask[start] != 0
        start += 1


def locate_true(positions, mask):
    """positions[:] = flatnonzero(mask), where `positions` has just that length"""
    cdef Indices found = as_indices(positions)
    cdef const uint8_t[::1] flags = mask.view("u1")
    with nogil:
        if found.is_wide:
            collect(found.wide, flags)
        else:
            collect(found.narrow, flags)


def marks_within_rows(indptr, Py_ssize_t step):
    """Return the multiples of `step` that lie in the same row as the multiple before them."""
    cdef Indices pointers = as_indices(indptr)
    cdef Py_ssize_t mark = step, after = 0, count = pointers.at(pointers.length - 1)
    marks = []
    while mark + step < count:
        after = pointers.first_at_least(mark + 1, after, pointers.length)
        mark += step
        if pointers.at(after) > mark:
            marks.append(mark)
    return marks
