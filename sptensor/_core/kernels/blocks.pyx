"""Conversion between CSR and block sparse row (BSR) format."""

from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from sptensor._core.buffers cimport Indices, as_indices, bytes_of
from sptensor._core.runtime.threads cimport Job, share, task_count
from sptensor._core.tuning cimport csr_pass_ns, merge_ns


cdef class Conversion(Job):
    cdef char* data
    cdef char* blocks
    cdef Indices indices, indptr, block_indices, block_indptr
    cdef Py_ssize_t height, width, size, tasks

    def __cinit__(self, csr, bsr, blocksize):
        self.data, self.size = bytes_of(csr[0]), csr[0].itemsize
        self.indices, self.indptr = as_indices(csr[1]), as_indices(csr[2])
        if bsr[0] is not None:
            self.blocks = bytes_of(bsr[0])
        self.block_indices, self.block_indptr = as_indices(bsr[1]), as_indices(bsr[2])
        self.height, self.width = blocksize


cdef inline void copy_item(char* out, const char* item, Py_ssize_t size) noexcept nogil:
    if size == 8:
        memcpy(out, item, 8)
    elif size == 4:
        memcpy(out, item, 4)
    else:
        memcpy(out, item, size)


cdef class Expand(Conversion):
    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t first = self.block_indptr.first_row(task, self.tasks)
        cdef Py_ssize_t height = self.height, width = self.width, size = self.size
        cdef Py_ssize_t entry = self.block_indptr.at(first) * height * width, row, r, c, k, left
        cdef const char* line
        for row in range(first, self.block_indptr.first_row(task + 1, self.tasks)):
            for r in range(height):
                for k in range(self.block_indptr.at(row), self.block_indptr.at(row + 1)):
                    line = self.blocks + (k * height + r) * width * size
                    left = self.block_indices.at(k) * width
                    for c in range(width):
                        copy_item(self.data + entry * size, line + c * size, size)
                        self.indices.put(entry, left + c)
                        entry += 1
                self.indptr.put(row * height + r + 1, entry)


def expand(csr, bsr):
    """Fill CSR's (data, indices, indptr) with an entry for each element of each block."""
    cdef Expand job = Expand(csr, bsr, bsr[0].shape[1:])
    job.indptr.put(0, 0)
    job.tasks = task_count(csr_pass_ns(job.indices.length, job.indptr.length))
    job.run(job.tasks)


cdef class Gather(Conversion):
    """Merges the sorted rows that make up each row of blocks."""

    cdef vector[Py_ssize_t] cursors

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t rows = self.block_indptr.length - 1, row
        for row in range(share(rows, task, self.tasks), share(rows, task + 1, self.tasks)):
            self.merge(row, &self.cursors[task * (self.height + 16)])

    cdef void merge(self, Py_ssize_t row, Py_ssize_t* cursors) noexcept nogil:
        cdef Py_ssize_t height = self.height, width = self.width, size = self.size
        cdef Py_ssize_t k = 0 if self.blocks == NULL else self.block_indptr.at(row)
        cdef Py_ssize_t top = row * height, left = -width, least, at, stop, column, r
        cdef char* block = NULL
        for r in range(height):
            cursors[r] = self.indptr.at(top + r)
        # Each round takes the entries of the block at `left`, and finds the next block.
        while True:
            least = -1
            for r in range(height):
                at, stop = cursors[r], self.indptr.at(top + r + 1)
                while at < stop:
                    column = self.indices.at(at)
                    if column - left >= width:
                        least = column if least < 0 else min(least, column)
                        break
                    if block != NULL:
                        copy_item(
                            block + (r * width + column - left) * size, self.data + at * size, size
                        )
                    at += 1
                cursors[r] = at
            if least < 0:
                break
            left = least - least % width
            if self.blocks != NULL:
                block = self.blocks + k * height * width * size
                memset(block, 0, height * width * size)
                self.block_indices.put(k, left // width)
            k += 1
        if self.blocks == NULL:
            self.block_indptr.put(row + 1, k)


def gather(csr, bsr, blocksize):
    """Fill BSR's (blocks, indices) from canonical CSR, given its indptr.

    If `blocks` is None, write the number of blocks in row i to indptr[i + 1] instead.
    """
    cdef Gather job = Gather(csr, bsr, blocksize)
    job.tasks = min(task_count(merge_ns(job.indices.length)), job.block_indptr.length - 1)
    job.cursors.resize(job.tasks * (job.height + 16))  # The gaps prevent false sharing.
    job.run(job.tasks)
