"""Large arrays, on huge pages and from a cache, through NumPy's allocator API (NEP 49).

Page faults on fresh memory often cost more than the kernel that fills it. Huge pages take fewer,
but NumPy asks for them only from 4 MB, and does not align to them. The gains are in tuning.pxd.

Our handler is current only while one array is made. That array owns its data like any other: NumPy
resizes and frees it through the handler, and reports it to tracemalloc.
"""

cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_New
from cpython.ref cimport Py_INCREF, PyObject
from libc.stdint cimport uint8_t
from libc.stdlib cimport calloc, free, malloc, realloc
from libc.string cimport memcpy, memmove, strcpy
from libcpp.mutex cimport mutex

from sptensor._core.tuning cimport (
    MAX_CACHED_BLOCKS, MAX_CACHED_BYTES, MAX_HUGE_PAGE_WASTE, MIN_CACHED_BYTES, MIN_MAPPED_BYTES
)

import math
import sys

import numpy as np

from sptensor._core.interceptor import is_answering


cdef extern from "huge_pages.h" namespace "sptensor" nogil:
    const size_t HUGE_PAGE
    const bint CAN_REMAP

    struct Region:
        char* lead
        char* start
        size_t size

    char* align_to_huge_page(void* address)
    void advise_huge_pages(void* start, size_t size)
    Region map_huge_pages(size_t size, const Region* former)
    void trim_mapped(Region& region, size_t size)
    void unmap(Region region)


cdef extern from "system.h" namespace "sptensor" nogil:
    ctypedef void (*ForkHook)() noexcept nogil
    void at_fork(ForkHook before, ForkHook in_parent, ForkHook in_child)


cdef extern from "numpy/arrayobject.h":
    ctypedef struct Descr "PyArray_Descr":
        pass
    # Each steals a reference to the dtype.
    object new_empty "PyArray_Empty"(int ndim, cnp.npy_intp* shape, Descr* dtype, bint fortran)
    object new_zeros "PyArray_Zeros"(int ndim, cnp.npy_intp* shape, Descr* dtype, bint fortran)

    ctypedef struct PyDataMemAllocator:
        void* (*malloc)(void* context, size_t size) noexcept nogil
        void* (*calloc)(void* context, size_t count, size_t size) noexcept nogil
        void* (*realloc)(void* context, void* data, size_t size) noexcept nogil
        void (*free)(void* context, void* data, size_t size) noexcept nogil

    ctypedef struct PyDataMem_Handler:
        char name[127]
        uint8_t version
        PyDataMemAllocator allocator

    PyObject* PyDataMem_DefaultHandler
    object PyDataMem_GetHandler()
    object PyDataMem_SetHandler(object handler)


cnp.import_array()


# This header lies just before an array's data, which takes `used` bytes of the region.
cdef struct Block:
    Region region
    size_t used
    bint mapped

cdef enum:
    HEADER_BYTES = 64  # It keeps malloc's alignment.


cdef inline Block* block_of(void* data) noexcept nogil:
    return <Block*>(<char*>data - HEADER_BYTES)


cdef void* new_block(Region region, size_t used, bint mapped) noexcept nogil:
    block_of(region.start)[0] = Block(region, used, mapped)
    return region.start


cdef void release(Block* block) noexcept nogil:
    if block.mapped:
        unmap(block.region)
    else:
        free(block.region.lead)


cdef inline size_t on_huge_pages(size_t size) noexcept nogil:
    """The bytes in the huge pages that an array of this size gets, which may be none."""
    return (size + MAX_HUGE_PAGE_WASTE) & -HUGE_PAGE


# A cache of freed blocks, oldest first. malloc would return most of them to the system, and the
# next call in a loop would then spend longer on page faults than on its work.
cdef Block* cache[MAX_CACHED_BLOCKS]
cdef int cached_count = 0
cdef size_t cached_bytes = 0
# It is never held across a call to Python or the system, but is held across a fork.
cdef mutex* cache_mutex = new mutex()


cdef void lock_cache() noexcept nogil:
    cache_mutex.lock()


cdef void unlock_cache() noexcept nogil:
    cache_mutex.unlock()


cdef Block* take_and_unlock(int slot) noexcept nogil:
    """Remove a block from the locked cache. Returns NULL if there is no such slot."""
    global cached_count, cached_bytes
    cdef Block* block = NULL
    if 0 <= slot < cached_count:
        block = cache[slot]
        cached_count -= 1
        cached_bytes -= block.region.size
        memmove(cache + slot, cache + slot + 1, (cached_count - slot) * sizeof(Block*))
    unlock_cache()
    return block


cdef Block* take_fitting(size_t size) noexcept nogil:
    """Remove the newest cached block that holds `size` bytes with little to spare."""
    lock_cache()
    cdef int slot = cached_count - 1
    cdef size_t most = size + (size + min(size, HUGE_PAGE)) // 8
    while slot >= 0 and not size <= cache[slot].region.size <= most:
        slot -= 1
    return take_and_unlock(slot)


cdef Block* take_largest_mapped() noexcept nogil:
    cdef int slot, best = -1
    lock_cache()
    for slot in range(cached_count):
        if cache[slot].mapped and (best < 0 or cache[slot].region.size > cache[best].region.size):
            best = slot
    return take_and_unlock(best)


cdef bint release_oldest() noexcept nogil:
    lock_cache()
    cdef Block* block = take_and_unlock(0)
    if block != NULL:
        release(block)
    return block != NULL


def release_cache():
    while release_oldest():
        pass


cdef void* allocate(size_t size, bint zeroed) noexcept nogil:
    cdef size_t whole = on_huge_pages(size), capacity = max(whole, size)
    cdef size_t total = HEADER_BYTES + capacity + (HUGE_PAGE if whole else 0)
    cdef Block* cached = take_fitting(capacity) if size >= MIN_CACHED_BYTES and not zeroed else NULL
    cdef char* lead
    if cached != NULL:
        return new_block(cached.region, size, cached.mapped)
    while True:
        lead = <char*>(calloc(total, 1) if zeroed else malloc(total))
        if lead != NULL:
            break
        if not release_oldest():
            return NULL
    cdef char* start = lead + HEADER_BYTES
    if whole:
        start = align_to_huge_page(start)
        advise_huge_pages(start, whole)
    return new_block(Region(lead, start, capacity), size, False)


cdef void* resize_mapped(Block* block, size_t size) noexcept nogil:
    cdef Region region = block.region
    if size > region.size:
        region = map_huge_pages(size, &region)
    elif size < block.used:
        trim_mapped(region, min(max(on_huge_pages(size), size), region.size))
    return new_block(region, size, True) if region.start != NULL else NULL


cdef void* allocate_mapped(size_t size) noexcept nogil:
    """Memory for a growing array. Reusing a cached block gains 1.2x for a repeated mmread."""
    cdef Block* cached = take_largest_mapped()
    cdef Region region
    if cached == NULL:
        region = map_huge_pages(size, NULL)
        return new_block(region, size, True) if region.start != NULL else NULL
    cached.used = 0
    cdef void* data = resize_mapped(cached, size)
    if data == NULL:
        release(cached)
    return data


cdef void* resize_block(Block* block, size_t size) noexcept nogil:
    cdef size_t offset = block.region.start - block.region.lead
    cdef char* moved
    if block.mapped:
        return resize_mapped(block, size)
    if CAN_REMAP and size > block.used and size >= MIN_MAPPED_BYTES:
        moved = <char*>allocate_mapped(size)
        if moved != NULL:
            memcpy(moved, block.region.start, block.used)
            release(block)
        return moved
    moved = <char*>realloc(block.region.lead, offset + size)
    return new_block(Region(moved, moved + offset, size), size, False) if moved != NULL else NULL


cdef void* handle_malloc(void* _context, size_t size) noexcept nogil:
    return allocate(size, False)


cdef void* handle_calloc(void* _context, size_t count, size_t size) noexcept nogil:
    return allocate(count * size, True)  # NumPy has checked that this does not overflow.


cdef void* handle_realloc(void* _context, void* data, size_t size) noexcept nogil:
    cdef void* moved
    if data == NULL:
        return allocate(size, False)
    while True:
        moved = resize_block(block_of(data), size or 1)
        if moved != NULL or not release_oldest():
            return moved


cdef void handle_free(void* _context, void* data, size_t _size) noexcept nogil:
    global cached_count, cached_bytes
    if data == NULL:
        return
    cdef Block* block = block_of(data)
    cdef size_t size = block.region.size
    if not MIN_CACHED_BYTES <= size <= MAX_CACHED_BYTES:
        release(block)
        return
    lock_cache()
    while cached_count == MAX_CACHED_BLOCKS or cached_bytes + size > MAX_CACHED_BYTES:
        release(take_and_unlock(0))
        lock_cache()
    cache[cached_count] = block
    cached_count += 1
    cached_bytes += size
    unlock_cache()


cdef PyDataMem_Handler functions
strcpy(functions.name, "sptensor")
functions.version = 1
functions.allocator.malloc = handle_malloc
functions.allocator.calloc = handle_calloc
functions.allocator.realloc = handle_realloc
functions.allocator.free = handle_free
cdef object handler = PyCapsule_New(&functions, "mem_handler", NULL)

at_fork(lock_cache, unlock_cache, unlock_cache)


cdef object with_our_handler(make, shape, dtype):
    """Return make(shape, dtype). If the program has set a handler of its own, use that.

    A call that `accelerate` took over keeps NumPy's too. The program's own arrays cannot reuse
    our cached and padded blocks, which raised its peak memory by up to 19%.
    """
    current = PyDataMem_GetHandler()
    if <PyObject*>current != PyDataMem_DefaultHandler or is_answering():
        return make(shape, dtype)
    PyDataMem_SetHandler(handler)
    try:
        return make(shape, dtype)
    finally:
        PyDataMem_SetHandler(current)


def empty(shape, dtype, bint zeroed=False):
    """Like np.empty or np.zeros."""
    cdef cnp.npy_intp length
    first = shape[0] if type(shape) is tuple and len(shape) == 1 else shape
    # Small vectors skip NumPy's argument parsing: 1.2x for CSR to CSC, 1,000 entries.
    if type(first) is int and 0 <= first < MIN_CACHED_BYTES and isinstance(dtype, cnp.dtype):
        length = first
        if length * (<cnp.dtype>dtype).itemsize < MIN_CACHED_BYTES:
            Py_INCREF(dtype)
            if zeroed:
                return new_zeros(1, &length, <Descr*>dtype, False)
            return new_empty(1, &length, <Descr*>dtype, False)
    size = (math.prod(shape) if type(shape) is tuple else shape) * np.dtype(dtype).itemsize
    make = np.zeros if zeroed else np.empty
    if MIN_CACHED_BYTES <= size <= sys.maxsize and (not zeroed or on_huge_pages(size)):
        return with_our_handler(make, shape, dtype)
    return make(shape, dtype)


def growable(dtype):
    """Return an empty vector that `resize` moves to huge pages, and then grows without a copy."""
    return with_our_handler(np.empty, 0, dtype)


def seal(cnp.ndarray array not None):
    """Make an array read-only. If it owns its data, views of it cannot undo that."""
    # Threads share arrays that are sealed already, so their flags are left unwritten.
    if cnp.PyArray_ISWRITEABLE(array):
        cnp.PyArray_CLEARFLAGS(array, cnp.NPY_ARRAY_WRITEABLE)
    return array
