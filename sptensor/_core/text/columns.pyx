"""Vectors that grow as a file is read, so that no count in a header need be trusted."""

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo
from libc.stdint cimport uintptr_t

from sptensor._core.runtime.tracemalloc cimport track, untrack

import numpy as np


@cython.final
cdef class Column:
    def __cinit__(self, dtype):
        self.dtype = np.dtype(dtype)
        self.item_size = self.dtype.itemsize
        self.change(0, False)

    def __dealloc__(self):
        untrack(0, <uintptr_t>self.memory.start)
        self.memory.release()

    def __getbuffer__(self, Py_buffer* buffer, int flags):
        cdef Py_ssize_t size = self.length * self.item_size
        PyBuffer_FillInfo(buffer, self, self.memory.start, size, self.sealed, flags)
        self.views += 1

    def __releasebuffer__(self, Py_buffer* buffer):
        self.views -= 1

    cdef int change(self, size_t size, bint trim) except -1:
        cdef bint done = True
        if self.views:
            raise BufferError("a column cannot move while it has views")
        untrack(0, <uintptr_t>self.memory.start)
        if trim:
            self.memory.trim(size)
        else:
            done = self.memory.reserve(size)
        track(0, <uintptr_t>self.memory.start, self.memory.capacity)
        if not done:
            raise MemoryError(f"cannot allocate {size} bytes")
        return 0

    def resize(self, length):
        """Keep the first elements, and leave any new ones unset."""
        self.change(length * self.item_size, False)
        self.length = length

    def view(self):
        """Return the elements as an array, which must be gone before the next `resize`."""
        return np.frombuffer(self, self.dtype)

    def finish(self, bint sealed=False):
        """Free unused capacity and return the elements, permanently read-only if `sealed`."""
        self.change(self.length * self.item_size, True)
        self.sealed = sealed
        return self.view()
