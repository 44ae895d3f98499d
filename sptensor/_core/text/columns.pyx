"""Vectors that grow as a file is read, so that no count in a header is taken on trust."""

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo
from libc.stdint cimport uintptr_t

import os

import numpy as np


cdef extern from *:
    """
    // Python 3.11 declares these two with no C linkage.
    namespace traces {
    extern "C" int PyTraceMalloc_Track(unsigned, uintptr_t, size_t);
    extern "C" int PyTraceMalloc_Untrack(unsigned, uintptr_t);
    }
    """
    int track "traces::PyTraceMalloc_Track"(unsigned domain, uintptr_t address, size_t size)
    int untrack "traces::PyTraceMalloc_Untrack"(unsigned domain, uintptr_t address)

cdef bint huge_pages = os.environ.get("NUMPY_MADVISE_HUGEPAGE") != "0"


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
            done = self.memory.reserve(size, huge_pages)
        track(0, <uintptr_t>self.memory.start, self.memory.capacity)
        if not done:
            raise MemoryError(f"no room for {size} bytes")
        return 0

    def resize(self, length):
        """Keep the first elements, and leave any new ones unset."""
        self.change(length * self.item_size, False)
        self.length = length

    def view(self):
        """Return the elements as an array, which must be gone before the next `resize`."""
        return np.frombuffer(self, self.dtype)

    def finish(self, bint sealed=False):
        """Give back the spare room and return the elements, for good read-only if `sealed`."""
        self.change(self.length * self.item_size, True)
        self.sealed = sealed
        return self.view()
