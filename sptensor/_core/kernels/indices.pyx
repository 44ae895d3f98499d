"""Index arrays: their bounds, their order, and conversions between their forms."""

from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memset
from libcpp.vector cimport vector

from sptensor._core cimport dtypes
from sptensor._core.buffers cimport (
    ANY, Indices, as_indices, as_indptr, bytes_to_fill, check_length, index_bytes, index_t,
    indices_to_fill, require,
)
from sptensor._core.runtime.threads cimport Job, share, task_count
from sptensor._core.tuning cimport csr_pass_ns, scan_ns

ctypedef fused out_t:
    int32_t
    int64_t

cdef enum:
    BLOCK = 1024

# CANONICAL is sorted with no duplicates, so it implies SORTED.
UNSORTED, SORTED, CANONICAL = range(3)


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
    out_t[::1] copy, const index_t[::1] index, index_t last, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef index_t signs = 0, value
    cdef Py_ssize_t k
    for k in range(start, stop):
        value = index[k]
        signs |= outside(value, last)
        copy[k] = <out_t>value
    return signs < 0


cdef class BoundsCheck(Job):
    cdef Indices index, copy
    cdef int64_t last
    cdef Py_ssize_t tasks
    cdef bint failed

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        if self.index.is_wide:
            check_bounds(self, self.index.wide, self.last, task)
        else:
            check_bounds(self, self.index.narrow, <int32_t>min(self.last, 0x7fffffff), task)


cdef void check_bounds(
    BoundsCheck job, const index_t[::1] index, index_t last, Py_ssize_t task
) noexcept nogil:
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
    cdef BoundsCheck job = BoundsCheck.__new__(BoundsCheck)
    job.index = as_indices(index)
    job.copy = indices_to_fill(copy, ANY if copy is None else job.index.length)
    job.last = bound - 1
    job.tasks = task_count(scan_ns(job.index.length))
    job.run(job.tasks)
    return not job.failed


cdef void compare_neighbours(int8_t* trend, const index_t* index, Py_ssize_t count) noexcept nogil:
    """Where earlier axes tie, set trend[k] to the sign of index[k] - index[k - 1]."""
    cdef Py_ssize_t k
    cdef int8_t step
    for k in range(count):
        step = <int8_t>(index[k] > index[k - 1]) - <int8_t>(index[k] < index[k - 1])
        trend[k] = trend[k] if trend[k] else step


cdef class OrderCheck(Job):
    cdef vector[void*] axes
    cdef vector[bint] is_wide
    cdef Indices indptr
    cdef Py_ssize_t length, tasks
    cdef bint descends, ties

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef int8_t trend[BLOCK]
        cdef Py_ssize_t start = 1 + share(self.length - 1, task, self.tasks)
        cdef Py_ssize_t stop = 1 + share(self.length - 1, task + 1, self.tasks)
        cdef Py_ssize_t row = self.indptr.first_at_least(start, 0, self.indptr.length), count, k
        cdef size_t axis
        cdef int8_t descends, ties
        while start < stop and not self.descends:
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
            descends = ties = 0
            for k in range(count):
                descends |= trend[k] < 0
                ties |= trend[k] == 0
            if descends:
                self.descends = True
            if ties:
                self.ties = True
            start += count


def order_of(tuple coords, Py_ssize_t length, indptr=None):
    """Return UNSORTED, SORTED or CANONICAL (sorted, with no duplicates), for row-major order.

    With `indptr`, each row is checked separately. Stops at the first block out of order.
    """
    cdef OrderCheck job = OrderCheck.__new__(OrderCheck)
    if length < 2:
        return CANONICAL
    for index in coords:
        job.axes.push_back(index_bytes(index, length))
        job.is_wide.push_back(index.itemsize == 8)
    job.indptr = as_indices(None) if indptr is None else as_indptr(indptr, length)
    # Unsorted input nearly always fails in the first block, so check that before waking threads.
    job.length, job.tasks = min(length, <Py_ssize_t>BLOCK), 1
    job.work(0)
    if length > BLOCK and not job.descends:
        job.length, job.tasks = length, task_count(scan_ns(length * len(coords)))
        job.run(job.tasks)
    return UNSORTED if job.descends else SORTED if job.ties else CANONICAL


cdef class ExpandIndptr(Job):
    cdef Indices rows, indptr
    cdef Py_ssize_t tasks

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        if self.rows.is_wide:
            expand_rows(self, self.rows.wide, task)
        else:
            expand_rows(self, self.rows.narrow, task)


cdef void expand_rows(ExpandIndptr job, index_t[::1] rows, Py_ssize_t task) noexcept nogil:
    cdef Py_ssize_t first = job.indptr.first_row(task, job.tasks)
    cdef Py_ssize_t last = job.indptr.first_row(task + 1, job.tasks)
    cdef Py_ssize_t end = job.indptr.at(last), row, start, stop, k
    for row in range(first, last):
        start, stop = job.indptr.at(row), job.indptr.at(row + 1)
        # Always writing 16 avoids a mispredicted branch: 3x for rows of 10 entries. Later rows
        # overwrite the excess.
        if start + 16 <= end:
            for k in range(16):
                rows[start + k] = <index_t>row
            start += 16
        for k in range(start, stop):
            rows[k] = <index_t>row


def expand_indptr(rows, indptr):
    """rows[indptr[i]:indptr[i + 1]] = i"""
    cdef ExpandIndptr job = ExpandIndptr.__new__(ExpandIndptr)
    job.rows = indices_to_fill(rows)
    job.indptr = as_indptr(indptr, job.rows.length)
    check_length(job.rows.length, job.indptr.at(job.indptr.length - 1))
    job.tasks = task_count(csr_pass_ns(job.rows.length, job.indptr.length))
    job.run(job.tasks)


cdef class FillIndptr(Job):
    cdef Indices indptr, rows
    cdef Py_ssize_t tasks

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t first = share(self.indptr.length, task, self.tasks), row
        cdef Py_ssize_t length = self.rows.length
        cdef Py_ssize_t k = self.rows.first_at_least(first, 0, length)
        for row in range(first, share(self.indptr.length, task + 1, self.tasks)):
            # Skipping 16 at a time gains 1.6x for rows of 200 entries.
            while k + 16 < length and self.rows.at(k + 16) < row:
                k += 16
            while k < length and self.rows.at(k) < row:
                k += 1
            self.indptr.put(row, k)


def fill_indptr(indptr, rows):
    """indptr[i] = how many of the ascending `rows` are below i"""
    cdef FillIndptr job = FillIndptr.__new__(FillIndptr)
    job.indptr = indices_to_fill(indptr)
    job.rows = as_indices(rows)
    job.tasks = task_count(csr_pass_ns(job.rows.length, job.indptr.length))
    job.run(job.tasks)


cdef class Ravel(Job):
    cdef Indices flat, major, minor
    cdef Py_ssize_t size, tasks

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t start = share(self.flat.length, task, self.tasks)
        cdef Py_ssize_t stop = share(self.flat.length, task + 1, self.tasks), k
        if self.major.is_wide or self.minor.is_wide:
            for k in range(start, stop):
                self.flat.put(k, self.major.at(k) * self.size + self.minor.at(k))
        elif self.flat.is_wide:  # These loops vectorise: 1.4x for a reshape of 3 M entries.
            ravel_narrow(
                self.flat.wide, self.major.narrow, self.minor.narrow, self.size, start, stop
            )
        else:
            ravel_narrow(
                self.flat.narrow, self.major.narrow, self.minor.narrow, self.size, start, stop
            )


cdef void ravel_narrow(
    out_t[::1] flat,
    const int32_t[::1] major,
    const int32_t[::1] minor,
    Py_ssize_t size,
    Py_ssize_t start,
    Py_ssize_t stop,
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(start, stop):
        flat[k] = <out_t>major[k] * <out_t>size + minor[k]


def ravel_indices(flat, major, minor, Py_ssize_t size):
    """flat[:] = major * size + minor, where `flat` may be `major` itself"""
    cdef Ravel job = Ravel.__new__(Ravel)
    job.flat = indices_to_fill(flat)
    job.major = as_indices(major, job.flat.length)
    job.minor = as_indices(minor, job.flat.length)
    job.size = size
    job.tasks = task_count(scan_ns(job.flat.length))
    job.run(job.tasks)


cdef void mark_steps(uint8_t* mask, const index_t* index, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        mask[k] |= index[k] != index[k - 1]


cdef class MarkChanges(Job):
    cdef uint8_t* mask
    cdef Indices index
    cdef Py_ssize_t tasks

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t start = 1 + share(self.index.length - 1, task, self.tasks)
        cdef Py_ssize_t count = 1 + share(self.index.length - 1, task + 1, self.tasks) - start
        if self.index.is_wide:
            mark_steps(self.mask + start, &self.index.wide[0] + start, count)
        else:
            mark_steps(self.mask + start, &self.index.narrow[0] + start, count)


def mark_changes(mask, index):
    """mask[1:-1] |= index[1:] != index[:-1], where `index` is not empty"""
    cdef MarkChanges job = MarkChanges.__new__(MarkChanges)
    job.index = as_indices(index)
    job.mask = <uint8_t*>bytes_to_fill(mask, dtypes.BOOL, job.index.length + 1)
    job.tasks = task_count(scan_ns(job.index.length))
    job.run(job.tasks)


cdef class FillPositions(Job):
    cdef Indices out
    cdef Py_ssize_t tasks

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t start = share(self.out.length, task, self.tasks)
        cdef Py_ssize_t stop = share(self.out.length, task + 1, self.tasks)
        if self.out.is_wide:
            count_up(self.out.wide, start, stop)
        else:
            count_up(self.out.narrow, start, stop)


cdef void count_up(index_t[::1] out, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(start, stop):
        out[k] = <index_t>k


def fill_positions(out):
    """out[:] = arange(len(out))"""
    cdef FillPositions job = FillPositions.__new__(FillPositions)
    job.out = indices_to_fill(out)
    job.tasks = task_count(scan_ns(job.out.length))
    job.run(job.tasks)


def find_row_splits(indptr, Py_ssize_t step):
    """Return the multiples of `step` that lie in the same row as the multiple before them."""
    cdef Indices pointers = as_indptr(indptr, ANY)
    cdef Py_ssize_t split = step, after = 0, count = pointers.at(pointers.length - 1)
    require(step > 0, "a positive step")
    splits = []
    while split + step < count:
        after = pointers.first_at_least(split + 1, after, pointers.length)
        split += step
        if pointers.at(after) > split:
            splits.append(split)
    return splits
