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

import math
import os
import sys

import numpy as np


cdef extern from *:
    """
    #ifdef __linux__
    #include <sys/mman.h>
    static void ask_for_huge_pages(void* at, size_t size) { madvise(at, size, MADV_HUGEPAGE); }
    #else
    static void ask_for_huge_pages(void*, size_t) {}
    #endif
    // Python 3.11 declares these two with no C linkage.
    namespace traces {
    extern "C" int PyTraceMalloc_Track(unsigned, uintptr_t, size_t);
    extern "C" int PyTraceMalloc_Untrack(unsigned, uintptr_t);
    }
    """
    void ask_for_huge_pages(void* start, size_t size)
    int track "traces::PyTraceMalloc_Track"(unsigned domain, uintptr_t address, size_t size)
    int untrack "traces::PyTraceMalloc_Untrack"(unsigned domain, uintptr_t address)


# Each takes over a reference to the dtype.
cdef extern from "numpy/arrayobject.h":
    ctypedef struct Descr "PyArray_Descr":
        pass
    object new_empty "PyArray_Empty"(int ndim, cnp.npy_intp* shape, Descr* dtype, bint fortran)
    object new_zeros "PyArray_Zeros"(int ndim, cnp.npy_intp* shape, Descr* dtype, bint fortran)


cnp.import_array()

cdef enum:
    HUGE_PAGE = 1 << 21
    # A last huge page that would have more than this unused is left in small pages.
    MOST_WASTE = 1 << 19
    MOST_SPARES = 16
    MOST_SPARE_BYTES = 1 << 27
    SURELY_SMALL = 1 << 16

cdef bint wanted = os.environ.get("NUMPY_MADVISE_HUGEPAGE") != "0"


cdef struct Block:
    void* memory
    size_t size


# Freed blocks, oldest first. malloc would hand most of them back to the system, and the next call
# of a loop would then spend longer on fresh pages than on its work. The GIL guards them.
cdef Block spares[MOST_SPARES]
cdef int spare_count = 0
cdef size_t spare_bytes = 0


cdef Block take_spare(int place) noexcept:
    global spare_count, spare_bytes
    cdef Block block = spares[place]
    spare_count -= 1
    spare_bytes -= block.size
    memmove(spares + place, spares + place + 1, (spare_count - place) * sizeof(Block))
    return block


cpdef void release_cache() noexcept:
    while spare_count:
        free(take_spare(0).memory)


cdef Block obtain(size_t size, bint zeroed) noexcept:
    cdef int place
    cdef void* memory
    for place in range(-1 if zeroed else spare_count - 1, -1, -1):
        if size <= spares[place].size <= size + size // 8:
            return take_spare(place)
    memory = calloc(size, 1) if zeroed else malloc(size)
    if memory == NULL and spare_count:
        release_cache()
        return obtain(size, zeroed)
    return Block(memory, size)


cdef void retire(Block block) noexcept:
    global spare_count, spare_bytes
    if block.memory == NULL or block.size > MOST_SPARE_BYTES:
        free(block.memory)
        return
    while spare_count == MOST_SPARES or spare_bytes + block.size > MOST_SPARE_BYTES:
        free(take_spare(0).memory)
    spares[spare_count] = block
    spare_count += 1
    spare_bytes += block.size


@cython.final
cdef class Pages:
    """Memory that starts on a huge page."""

    cdef Block block
    cdef char* start
    cdef Py_ssize_t size
    cdef public bint readonly

    def __cinit__(self, Py_ssize_t size, bint zeroed):
        cdef size_t whole = (<size_t>size + MOST_WASTE) & -<size_t>HUGE_PAGE
        cdef size_t used = max(whole, <size_t>size)
        self.block = obtain(used + HUGE_PAGE, zeroed)
        if self.block.memory == NULL:
            raise MemoryError(f"no room for {size} bytes")
        self.start = <char*>self.block.memory + (-<uintptr_t>self.block.memory & (HUGE_PAGE - 1))
        self.size = size
        if wanted:
            ask_for_huge_pages(self.start, whole)
        track(0, <uintptr_t>self.block.memory, used)

    def __dealloc__(self):
        untrack(0, <uintptr_t>self.block.memory)
        retire(self.block)

    def __getbuffer__(self, Py_buffer* buffer, int flags):
        PyBuffer_FillInfo(buffer, self, self.start, self.size, self.readonly, flags)


def empty(shape, dtype, bint zeroed=False):
    """Like np.empty or np.zeros."""
    cdef cnp.npy_intp length
    first = shape[0] if type(shape) is tuple and len(shape) == 1 else shape
    # Small vectors are most of what is asked for, and NumPy's parsing would double their cost.
    if type(first) is int and 0 <= first < SURELY_SMALL and isinstance(dtype, cnp.dtype):
        length = first
        Py_INCREF(dtype)
        if zeroed:
            return new_zeros(1, &length, <Descr*>dtype, False)
        return new_empty(1, &length, <Descr*>dtype, False)
    size = (math.prod(shape) if type(shape) is tuple else shape) * np.dtype(dtype).itemsize
    if not HUGE_PAGE - MOST_WASTE <= size <= sys.maxsize:
        return np.zeros(shape, dtype) if zeroed else np.empty(shape, dtype)
    return np.ndarray(shape, dtype, Pages(size, zeroed))


def seal(array):
    """Make an array read-only, in a way that views of it cannot undo."""
    array.setflags(False)
    if type(array.base) is Pages:
        array.base.readonly = True
    return array
