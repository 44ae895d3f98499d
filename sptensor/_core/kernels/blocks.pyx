"""Conversion between CSR and block sparse row (BSR) format."""

from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from sptensor._core.buffers cimport (
    ANY, Indices, as_indices, as_indptr, bytes_of, bytes_to_fill, code_in, indices_to_fill, require,
)
from sptensor._core.runtime.threads cimport Job, share, task_count
from sptensor._core.tuning cimport csr_pass_ns, merge_ns


cdef class Conversion(Job):
    cdef char* data
    cdef char* blocks
    cdef Indices indices, indptr, block_indices, block_indptr
    cdef Py_ssize_t height, width, size, tasks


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
    cdef Expand job = Expand.__new__(Expand)
    cdef Py_ssize_t count
    count, job.height, job.width = bsr[0].shape
    job.blocks, job.size = bytes_of(bsr[0]), bsr[0].itemsize
    job.block_indices, job.block_indptr = as_indices(bsr[1], count), as_indptr(bsr[2], count)
    job.indices = indices_to_fill(csr[1], bsr[0].size)
    job.data = bytes_to_fill(csr[0], code_in(bsr[0]), job.indices.length)
    job.indptr = indices_to_fill(csr[2], (job.block_indptr.length - 1) * job.height + 1)
    job.indptr.put(0, 0)
    job.tasks = task_count(csr_pass_ns(job.indices.length, job.indptr.length))
    job.run(job.tasks)


cdef class Gather(Conversion):
    """Merges the sorted rows that make up each row of blocks."""

    cdef vector[Py_ssize_t] cursors
    cdef bint failed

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
                    if <size_t>(column - left) >= <size_t>width:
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
                if k >= self.block_indices.length:
                    self.failed = True
                    return
                block = self.blocks + k * height * width * size
                memset(block, 0, height * width * size)
                self.block_indices.put(k, left // width)
            k += 1
        if self.blocks == NULL:
            self.block_indptr.put(row + 1, k)
        elif k != self.block_indptr.at(row + 1):
            self.failed = True


def gather(csr, bsr, blocksize):
    """Fill BSR's (blocks, indices) from canonical CSR, given its indptr.

    If `blocks` is None, write the number of blocks in row i to indptr[i + 1] instead.
    """
    cdef Gather job = Gather.__new__(Gather)
    job.height, job.width = blocksize
    job.indices = as_indices(csr[1])
    job.indptr = as_indptr(csr[2], job.indices.length)
    job.data, job.size = bytes_of(csr[0], ANY, job.indices.length), csr[0].itemsize
    require(job.height > 0 and job.width > 0, "blocks that are not empty")
    require((job.indptr.length - 1) % job.height == 0, "whole rows of blocks")
    cdef Py_ssize_t rows = (job.indptr.length - 1) // job.height
    if bsr[0] is None:
        job.block_indptr = indices_to_fill(bsr[2], rows + 1)
    else:
        job.block_indices = indices_to_fill(bsr[1])
        job.block_indptr = as_indptr(bsr[2], job.block_indices.length, rows)
        job.blocks = bytes_to_fill(
            bsr[0], code_in(csr[0]), job.block_indices.length * job.height * job.width
        )
    job.tasks = min(task_count(merge_ns(job.indices.length)), rows)
    job.cursors.resize(job.tasks * (job.height + 16))  # The gaps prevent false sharing.
    job.run(job.tasks)
    require(not job.failed, "the blocks that were counted")
