"""CSR times CSR, row by row: count_products the rows, count their entries, then fill them.

A thread gathers a row in its workspace, whose slots are the columns themselves or, where those are
too many, a hash table. A slot belongs to the current row if it bears that row's stamp. Either way
the row's entries come out in the order in which they were first met.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memmove, memset

from sptensor._core.buffers cimport ConstRows, Indices, Rows, as_indices, as_rows, index_t
from sptensor._core.dtypes cimport Code, code_of, without_sign
from sptensor._core.elements cimport Total, add_product, number, prefetch, unrounded
from sptensor._core.runtime.threads cimport Job, should_stop, task_count

import numpy as np

include "by_dtype.pxi"


cdef extern from *:
    """
    static Py_ssize_t take_next(Py_ssize_t* counter) {
      return __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED);
    }
    """
    Py_ssize_t take_next(Py_ssize_t* counter) nogil
    bint likely(bint condition) nogil
    int leading_zeros "__builtin_clzll"(uint64_t x) nogil

cdef enum:
    AHEAD = 4


cdef class Weigh(Job):
    cdef int64_t[::1] products
    cdef Indices indices, indptr, right_indptr
    cdef Py_ssize_t tasks

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t first = self.indptr.first_row(task, self.tasks), row, k, inner, total
        for row in range(first, self.indptr.first_row(task + 1, self.tasks)):
            total = 0
            for k in range(self.indptr.at(row), self.indptr.at(row + 1)):
                inner = self.indices.at(k)
                total += self.right_indptr.at(inner + 1) - self.right_indptr.at(inner)
            self.products[row] = total


def count_products(products, indices, indptr, right_indptr):
    """products[i] = how many multiplications row i of the result takes"""
    cdef Weigh job = Weigh.__new__(Weigh)
    job.products = products
    job.indices = as_indices(indices)
    job.indptr = as_indices(indptr)
    job.right_indptr = as_indices(right_indptr)
    job.tasks = task_count(job.indices.length + job.indptr.length)
    job.run(job.tasks)


cdef struct Table:
    uint32_t* stamps
    int64_t* keys
    uint32_t stamp
    int shift
    Py_ssize_t steps


cdef inline Py_ssize_t slot_of(Table table, Py_ssize_t column, bint hashed) noexcept nogil:
    if not hashed:
        return column
    cdef uint64_t slot = <uint64_t>column * 0x9e3779b97f4a7c15ULL >> table.shift
    while (table.stamps[slot] == table.stamp) & (table.keys[slot] != column):
        slot = (slot + 1) & (~0ULL >> table.shift)
    table.keys[slot] = column
    return slot


@cython.final
cdef class Work(Job):
    cdef ConstRows left_data, right_data
    cdef Rows data, sums, met
    cdef Indices left_indices, left_indptr, right_indices, right_indptr, indices, indptr
    cdef const int64_t[:, ::1] chunks
    cdef int64_t[::1] sizes
    cdef int64_t[:, ::1] keys
    cdef uint32_t[:, ::1] stamps
    cdef uint32_t[::1] last_stamps
    cdef Py_ssize_t next_chunk, longest
    cdef Code code
    cdef bint hashed, keeps_zeros, has_gaps

    def count(self, sizes):
        """Replace sizes[i], row i's multiplications, with its number of entries."""
        self.sizes = sizes
        self.indptr = as_indices(None)
        self.next_chunk = 0
        self.run(self.stamps.shape[0])

    def fill(self, data, indices, indptr, bint keep_zeros):
        """Fill the result, whose `indptr` is ready. Dropping zeros rewrites `indptr`."""
        self.data = as_rows(data)
        self.indices, self.indptr = as_indices(indices), as_indices(indptr)
        self.keeps_zeros = keep_zeros
        self.next_chunk = 0
        self.run(self.stamps.shape[0])
        if self.has_gaps:
            with nogil:
                self.close_gaps()

    cdef void close_gaps(self) noexcept nogil:
        cdef char* values = <char*>&self.data[0, 0, 0]
        cdef char* indices = <char*>self.indices.start()
        cdef Py_ssize_t size = self.data.shape[2], width = 8 if self.indices.is_wide else 4
        cdef Py_ssize_t end = 0, row, start, count
        for row in range(self.sizes.shape[0]):
            start, count = self.indptr.at(row), self.sizes[row]
            if start > end:
                memmove(values + end * size, values + start * size, count * size)
                memmove(indices + end * width, indices + start * width, count * width)
                self.indptr.put(row, end)
            end += count
        self.indptr.put(self.sizes.shape[0], end)

    cdef void work(self, Py_ssize_t thread) noexcept nogil:
        kernel_for(self.code, self, thread)

    cdef inline void start_row(self, Table* table, Py_ssize_t row) noexcept nogil:
        table.stamp += 1
        if not table.stamp:
            memset(table.stamps, 0, self.stamps.shape[1] * sizeof(uint32_t))
            table.stamp = 1
        # A table at most a quarter full, and no larger, so that it stays in cache.
        table.shift = leading_zeros(min(self.sizes[row], self.longest)) - 2


cdef inline bint count_row(
    Work job, Table* workspace, const index_t[::1] columns, Py_ssize_t row, bint hashed
) noexcept nogil:
    """Like `fill_row`, it returns False if the job was cancelled."""
    cdef Table table = workspace[0]
    cdef Py_ssize_t count = 0, k, j, inner, start, stop, slot
    for k in range(job.left_indptr.at(row), job.left_indptr.at(row + 1)):
        if k + AHEAD < job.left_indices.length:
            prefetch(&columns[0] + job.right_indptr.at(job.left_indices.at(k + AHEAD)))
        inner = job.left_indices.at(k)
        start, stop = job.right_indptr.at(inner), job.right_indptr.at(inner + 1)
        if should_stop(job, &table.steps, stop - start):
            return False
        for j in range(start, stop):
            slot = slot_of(table, columns[j], hashed)
            count += table.stamps[slot] != table.stamp
            table.stamps[slot] = table.stamp
    job.sizes[row] = count
    workspace.steps = table.steps
    return True


cdef void count_rows(
    Work job, Table* table, const index_t[::1] columns, Py_ssize_t first, Py_ssize_t last
) noexcept nogil:
    cdef Py_ssize_t row
    cdef bint done
    for row in range(first, last):
        if job.sizes[row]:
            job.start_row(table, row)
            if job.hashed:
                done = count_row(job, table, columns, row, True)
            else:
                done = count_row(job, table, columns, row, False)
            if not done:
                return


cdef inline bint fill_row(
    number* sums,
    Py_ssize_t* met,
    Work job,
    Table* workspace,
    const index_t[::1] columns,
    index_t[::1] indices,
    Py_ssize_t row,
    bint hashed,
) noexcept nogil:
    cdef number* values = <number*>&job.right_data[0, 0, 0]
    cdef number* data = <number*>&job.data[0, 0, 0]
    cdef number weight
    cdef Total[number] total
    cdef Table table = workspace[0]
    cdef Py_ssize_t count = 0, k, j, inner, start, stop, slot
    cdef bint keeps_zeros = job.keeps_zeros
    for k in range(job.left_indptr.at(row), job.left_indptr.at(row + 1)):
        if k + AHEAD < job.left_indices.length:
            j = job.right_indptr.at(job.left_indices.at(k + AHEAD))
            prefetch(&columns[0] + j)
            prefetch(values + j)
        inner = job.left_indices.at(k)
        weight = (<number*>&job.left_data[0, k, 0])[0]
        start, stop = job.right_indptr.at(inner), job.right_indptr.at(inner + 1)
        if should_stop(job, &table.steps, stop - start):
            return False
        for j in range(start, stop):
            slot = slot_of(table, columns[j], hashed)
            met[count] = slot
            count += table.stamps[slot] != table.stamp
            table.stamps[slot] = table.stamp
            total.load(sums + slot)
            add_product(total, &weight, values + j)
            total.store(sums + slot)
    j = job.indptr.at(row)
    for k in range(count):
        slot = met[k]
        indices[j] = <index_t>(table.keys[slot] if hashed else slot)
        total.load(sums + slot)
        total.store(data + j)
        memset(sums + slot, 0, sizeof(number))
        if likely(not total.is_zero()) or keeps_zeros:
            j += 1
    if j < job.indptr.at(row + 1):
        job.sizes[row] = j - job.indptr.at(row)
        job.has_gaps = True
    workspace.steps = table.steps
    return True


cdef void fill_rows(
    number* sums,
    Py_ssize_t* met,
    Work job,
    Table* table,
    const index_t[::1] columns,
    index_t[::1] indices,
    Py_ssize_t first,
    Py_ssize_t last,
) noexcept nogil:
    cdef Py_ssize_t row
    cdef bint done
    for row in range(first, last):
        if job.sizes[row]:
            job.start_row(table, row)
            if job.hashed:
                done = fill_row(sums, met, job, table, columns, indices, row, True)
            else:
                done = fill_row(sums, met, job, table, columns, indices, row, False)
            if not done:
                return


cdef void kernel(number* _tag, Work job, Py_ssize_t thread) noexcept nogil:
    cdef Table table = Table(
        &job.stamps[thread, 0], &job.keys[thread, 0], job.last_stamps[thread], 0, 0
    )
    cdef number* sums = <number*>&job.sums[thread, 0, 0]
    cdef Py_ssize_t* met = <Py_ssize_t*>&job.met[thread, 0, 0]
    cdef Py_ssize_t chunk = take_next(&job.next_chunk), first, last
    if number in unrounded:
        while chunk < job.chunks.shape[0] and not job.is_cancelled():
            first, last = job.chunks[chunk, 0], job.chunks[chunk, 1]
            if not job.indptr.given and job.right_indices.is_wide:
                count_rows[int64_t](job, &table, job.right_indices.wide, first, last)
            elif not job.indptr.given:
                count_rows[int32_t](job, &table, job.right_indices.narrow, first, last)
            elif job.right_indices.is_wide:
                fill_rows[number, int64_t](
                    sums, met, job, &table, job.right_indices.wide, job.indices.wide, first, last
                )
            else:
                fill_rows[number, int32_t](
                    sums, met, job, &table, job.right_indices.narrow, job.indices.narrow,
                    first, last,
                )
            chunk = take_next(&job.next_chunk)
    job.last_stamps[thread] = table.stamp


def prepare(left, right, chunks, Py_ssize_t threads, longest, columns):
    """Return the job that multiplies two CSR matrices, each given as (data, indices, indptr).

    They have one dtype, which is no half type. `chunks` lists (first row, last row) in the order
    in which to start them, `longest` bounds the entries in a row of the result, and `columns` is
    the right matrix's number of columns, or 0 to hash them.
    """
    cdef Work job = Work.__new__(Work)
    job.left_data, job.right_data = as_rows(left[0]), as_rows(right[0])
    job.left_indices, job.left_indptr = as_indices(left[1]), as_indices(left[2])
    job.right_indices, job.right_indptr = as_indices(right[1]), as_indices(right[2])
    job.chunks = chunks
    job.longest = longest
    job.code = without_sign(code_of(left[0].dtype))
    job.hashed = not columns
    # The padding keeps two threads' workspaces off one cache line.
    slots = (columns or 4 << longest.bit_length()) + 64
    job.stamps = np.zeros((threads, slots), np.uint32)
    job.last_stamps = np.zeros(threads, np.uint32)
    job.keys = np.empty((threads, slots if job.hashed else 1), np.int64)
    job.sums = as_rows(np.zeros((threads, slots, 1), left[0].dtype))
    job.met = as_rows(np.empty((threads, longest + 64, 1), np.intp))
    return job
