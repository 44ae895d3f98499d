"""Large arrays on huge pages.

Touching fresh memory costs over ten times as much in small pages as in huge ones, and often more
than the kernel that fills it. NumPy asks for huge pages only from 4 MB, and does not align to them.
"""

cimport cython
cimport numpy as cnp
from cpython.buffer cimport PyBuffer_FillInfo
from cpython.ref cimport Py_INCREF
from libc.stdint cimport uintptr_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memmove

from sptensor._core.runtime.tracemalloc cimport track, untrack
from sptensor._core.tuning cimport (
    MAX_CACHED_BLOCKS, MAX_CACHED_BYTES, MAX_HUGE_PAGE_WASTE, SMALL_VECTOR_LENGTH
)

import math
import sys

import numpy as np


cdef extern from "huge_pages.h" namespace "sptensor":
    const Py_ssize_t HUGE_PAGE
    char* align_to_huge_page(void* address)
    void advise_huge_pages(void* start, size_t size)


# Each steals a reference to the dtype.
cdef extern from "numpy/arrayobject.h":
    ctypedef struct Descr "PyArray_Descr":
        pass
    object new_empty "PyArray_Empty"(int ndim, cnp.npy_intp* shape, Descr* dtype, bint fortran)
    object new_zeros "PyArray_Zeros"(int ndim, cnp.npy_intp* shape, Descr* dtype, bint fortran)


cnp.import_array()


cdef struct Block:
    void* memory
    size_t size


# A cache of freed blocks, oldest first, guarded by the GIL. malloc would return most of them to the
# system, and the next call in a loop would then spend longer on page faults than on its work.
cdef Block cache[MAX_CACHED_BLOCKS]
cdef int cached_count = 0
cdef size_t cached_bytes = 0


cdef Block take_cached(int slot) noexcept:
    global cached_count, cached_bytes
    cdef Block block = cache[slot]
    cached_count -= 1
    cached_bytes -= block.size
    memmove(cache + slot, cache + slot + 1, (cached_count - slot) * sizeof(Block))
    return block


cpdef void release_cache() noexcept:
    while cached_count:
        free(take_cached(0).memory)


cdef Block allocate(size_t size, bint zeroed) noexcept:
    cdef int slot
    cdef void* memory
    for slot in range(-1 if zeroed else cached_count - 1, -1, -1):
        if size <= cache[slot].size <= size + size // 8:
            return take_cached(slot)
    memory = calloc(size, 1) if zeroed else malloc(size)
    if memory == NULL and cached_count:
        release_cache()
        return allocate(size, zeroed)
    return Block(memory, size)


cdef void deallocate(Block block) noexcept:
    global cached_count, cached_bytes
    if block.memory == NULL or block.size > MAX_CACHED_BYTES:
        free(block.memory)
        return
    while cached_count == MAX_CACHED_BLOCKS or cached_bytes + block.size > MAX_CACHED_BYTES:
        free(take_cached(0).memory)
    cache[cached_count] = block
    cached_count += 1
    cached_bytes += block.size


@cython.final
cdef class Pages:
    """Memory that starts on a huge page."""

    cdef Block block
    cdef char* start
    cdef Py_ssize_t size
    cdef public bint readonly

    def __cinit__(self, Py_ssize_t size, bint zeroed):
        cdef size_t whole = (<size_t>size + MAX_HUGE_PAGE_WASTE) & -<size_t>HUGE_PAGE
        cdef size_t used = max(whole, <size_t>size)
        self.block = allocate(used + HUGE_PAGE, zeroed)
        if self.block.memory == NULL:
            raise MemoryError(f"cannot allocate {size} bytes")
        self.start = align_to_huge_page(self.block.memory)
        self.size = size
        advise_huge_pages(self.start, whole)
        track(0, <uintptr_t>self.block.memory, used)

    def __dealloc__(self):
        untrack(0, <uintptr_t>self.block.memory)
        deallocate(self.block)

    def __getbuffer__(self, Py_buffer* buffer, int flags):
        PyBuffer_FillInfo(buffer, self, self.start, self.size, self.readonly, flags)


def empty(shape, dtype, bint zeroed=False):
    """Like np.empty or np.zeros."""
    cdef cnp.npy_intp length
    first = shape[0] if type(shape) is tuple and len(shape) == 1 else shape
    # Small vectors are most of what is asked for, and NumPy's parsing would double their cost.
    if type(first) is int and 0 <= first < SMALL_VECTOR_LENGTH and isinstance(dtype, cnp.dtype):
        length = first
        Py_INCREF(dtype)
        if zeroed:
            return new_zeros(1, &length, <Descr*>dtype, False)
        return new_empty(1, &length, <Descr*>dtype, False)
    size = (math.prod(shape) if type(shape) is tuple else shape) * np.dtype(dtype).itemsize
    if not HUGE_PAGE - MAX_HUGE_PAGE_WASTE <= size <= sys.maxsize:
        return np.zeros(shape, dtype) if zeroed else np.empty(shape, dtype)
    return np.ndarray(shape, dtype, Pages(size, zeroed))


def seal(array):
    """Make an array read-only, in a way that views of it cannot undo."""
    array.setflags(False)
    if type(array.base) is Pages:
        array.base.readonly = True
    return array
