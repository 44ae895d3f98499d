"""SpGEMM, CSR times CSR, by Gustavson's row-wise algorithm.

The symbolic phase counts each row's entries, and the numeric phase fills them in. A thread sums a
row in its sparse accumulator, which is indexed by column or, if there are too many columns, is a
hash table with linear probing. A slot belongs to the current row if it has that row's stamp.
Either way the row's entries come out in the order in which they were first reached.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memmove, memset
from libcpp.atomic cimport atomic

from sptensor._core.buffers cimport ConstRows, Indices, Rows, as_indices, as_rows, index_t
from sptensor._core.dtypes cimport Code, code_of, without_sign
from sptensor._core.elements cimport Total, add_product, number, unrounded
from sptensor._core.intrinsics cimport leading_zeros, likely, prefetch
from sptensor._core.runtime.threads cimport Job, should_stop, task_count
from sptensor._core.tuning cimport SPGEMM_ROWS_AHEAD, csr_pass_ns

import numpy as np

include "by_dtype.pxi"


cdef class CountProducts(Job):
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
    cdef CountProducts job = CountProducts.__new__(CountProducts)
    job.products = products
    job.indices = as_indices(indices)
    job.indptr = as_indices(indptr)
    job.right_indptr = as_indices(right_indptr)
    job.tasks = task_count(csr_pass_ns(job.indices.length, job.indptr.length))
    job.run(job.tasks)


cdef struct Accumulator:
    uint32_t* stamps
    int64_t* keys
    uint32_t stamp
    int shift
    Py_ssize_t steps


cdef inline Py_ssize_t slot_of(Accumulator table, Py_ssize_t column, bint hashed) noexcept nogil:
    if not hashed:
        return column
    # Fibonacci hashing.
    cdef uint64_t slot = <uint64_t>column * 0x9e3779b97f4a7c15ULL >> table.shift
    while (table.stamps[slot] == table.stamp) & (table.keys[slot] != column):
        slot = (slot + 1) & (~0ULL >> table.shift)
    table.keys[slot] = column
    return slot


@cython.final
cdef class Work(Job):
    cdef ConstRows left_data, right_data
    cdef Rows data, sums, touched
    cdef Indices left_indices, left_indptr, right_indices, right_indptr, indices, indptr
    cdef const int64_t[:, ::1] chunks
    cdef int64_t[::1] sizes
    cdef int64_t[:, ::1] keys
    cdef uint32_t[:, ::1] stamps
    cdef uint32_t[::1] last_stamps
    cdef atomic[Py_ssize_t] next_chunk
    cdef Py_ssize_t longest
    cdef Code code
    cdef bint hashed, keeps_zeros, has_gaps

    def count(self, sizes):
        """Replace sizes[i], row i's multiplications, with its number of entries."""
        self.sizes = sizes
        self.indptr = as_indices(None)
        self.next_chunk.store(0)
        self.run(self.stamps.shape[0])

    def fill(self, data, indices, indptr, bint keep_zeros):
        """Fill the result, whose `indptr` is ready. Dropping zeros rewrites `indptr`."""
        self.data = as_rows(data)
        self.indices, self.indptr = as_indices(indices), as_indices(indptr)
        self.keeps_zeros = keep_zeros
        self.next_chunk.store(0)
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

    cdef inline void start_row(self, Accumulator* table, Py_ssize_t row) noexcept nogil:
        table.stamp += 1
        if not table.stamp:
            memset(table.stamps, 0, self.stamps.shape[1] * sizeof(uint32_t))
            table.stamp = 1
        # The smallest table that is at most a quarter full, so that it stays in cache.
        table.shift = leading_zeros(min(self.sizes[row], self.longest)) - 2


cdef inline bint count_row(
    Work job, Accumulator* workspace, const index_t[::1] columns, Py_ssize_t row, bint hashed
) noexcept nogil:
    """Count one row's entries. Like `fill_row`, return False if the job was cancelled."""
    cdef Accumulator table = workspace[0]
    cdef Py_ssize_t count = 0, k, j, inner, start, stop, slot
    for k in range(job.left_indptr.at(row), job.left_indptr.at(row + 1)):
        if k + SPGEMM_ROWS_AHEAD < job.left_indices.length:
            prefetch(&columns[0] + job.right_indptr.at(job.left_indices.at(k + SPGEMM_ROWS_AHEAD)))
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
    Work job, Accumulator* table, const index_t[::1] columns, Py_ssize_t first, Py_ssize_t last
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
    unrounded* sums,
    Py_ssize_t* touched,
    Work job,
    Accumulator* workspace,
    const index_t[::1] columns,
    index_t[::1] indices,
    Py_ssize_t row,
    bint hashed,
) noexcept nogil:
    cdef unrounded* values = <unrounded*>&job.right_data[0, 0, 0]
    cdef unrounded* data = <unrounded*>&job.data[0, 0, 0]
    cdef unrounded weight
    cdef Total[unrounded] total
    cdef Accumulator table = workspace[0]
    cdef Py_ssize_t count = 0, k, j, inner, start, stop, slot
    cdef bint keeps_zeros = job.keeps_zeros
    for k in range(job.left_indptr.at(row), job.left_indptr.at(row + 1)):
        if k + SPGEMM_ROWS_AHEAD < job.left_indices.length:
            j = job.right_indptr.at(job.left_indices.at(k + SPGEMM_ROWS_AHEAD))
            prefetch(&columns[0] + j)
            prefetch(values + j)
        inner = job.left_indices.at(k)
        weight = (<unrounded*>&job.left_data[0, k, 0])[0]
        start, stop = job.right_indptr.at(inner), job.right_indptr.at(inner + 1)
        if should_stop(job, &table.steps, stop - start):
            return False
        for j in range(start, stop):
            slot = slot_of(table, columns[j], hashed)
            touched[count] = slot
            count += table.stamps[slot] != table.stamp
            table.stamps[slot] = table.stamp
            total.load(sums + slot)
            add_product(total, &weight, values + j)
            total.store(sums + slot)
    j = job.indptr.at(row)
    for k in range(count):
        slot = touched[k]
        indices[j] = <index_t>(table.keys[slot] if hashed else slot)
        total.load(sums + slot)
        total.store(data + j)
        memset(sums + slot, 0, sizeof(unrounded))
        if likely(not total.is_zero()) or keeps_zeros:
            j += 1
    if j < job.indptr.at(row + 1):
        job.sizes[row] = j - job.indptr.at(row)
        job.has_gaps = True
    workspace.steps = table.steps
    return True


cdef void fill_rows(
    unrounded* sums,
    Py_ssize_t* touched,
    Work job,
    Accumulator* table,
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
                done = fill_row(sums, touched, job, table, columns, indices, row, True)
            else:
                done = fill_row(sums, touched, job, table, columns, indices, row, False)
            if not done:
                return


cdef void kernel(number* _tag, Work job, Py_ssize_t thread) noexcept nogil:
    cdef Accumulator table = Accumulator(
        &job.stamps[thread, 0], &job.keys[thread, 0], job.last_stamps[thread], 0, 0
    )
    cdef number* sums = <number*>&job.sums[thread, 0, 0]
    cdef Py_ssize_t* touched = <Py_ssize_t*>&job.touched[thread, 0, 0]
    cdef Py_ssize_t chunk = job.next_chunk.fetch_add(1), first, last
    if number in unrounded:
        while chunk < job.chunks.shape[0] and not job.is_cancelled():
            first, last = job.chunks[chunk, 0], job.chunks[chunk, 1]
            if not job.indptr.given and job.right_indices.is_wide:
                count_rows[int64_t](job, &table, job.right_indices.wide, first, last)
            elif not job.indptr.given:
                count_rows[int32_t](job, &table, job.right_indices.narrow, first, last)
            elif job.right_indices.is_wide:
                fill_rows[number, int64_t](
                    sums, touched, job, &table, job.right_indices.wide, job.indices.wide,
                    first, last,
                )
            else:
                fill_rows[number, int32_t](
                    sums, touched, job, &table, job.right_indices.narrow, job.indices.narrow,
                    first, last,
                )
            chunk = job.next_chunk.fetch_add(1)
    job.last_stamps[thread] = table.stamp


def prepare(left, right, chunks, Py_ssize_t threads, longest, columns):
    """Return the job that multiplies two CSR matrices, each given as (data, indices, indptr).

    They have one dtype, which is not a half type. `chunks` lists (first row, last row) in the order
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
    # The padding prevents false sharing between the threads' accumulators.
    slots = (columns or 4 << longest.bit_length()) + 64
    job.stamps = np.zeros((threads, slots), np.uint32)
    job.last_stamps = np.zeros(threads, np.uint32)
    job.keys = np.empty((threads, slots if job.hashed else 1), np.int64)
    job.sums = as_rows(np.zeros((threads, slots, 1), left[0].dtype))
    job.touched = as_rows(np.empty((threads, longest + 64, 1), np.intp))
    return job
