"""The GPU kernels, on CuPy arrays. sptensor_cuda.h says what each computes.

Arrays are C-contiguous, unless they come as slabs: (array, shape, strides in elements). None for
an index vector means 0, 1, 2, ... A kernel's first argument is the address of its stream.
"""

from libc.stdint cimport int8_t, int32_t, int64_t, uintptr_t
from libc.string cimport memcpy, memset

from sptensor._core.dtypes import dtype_code


cdef extern from "sptensor_cuda.h" nogil:
    const char* ARCHITECTURES "SPTENSOR_CUDA_ARCHITECTURES"

    ctypedef enum sp_dtype:
        SP_INT32
        SP_INT64
    ctypedef enum sp_op:
        pass
    ctypedef enum sp_start:
        pass
    ctypedef struct sp_indices:
        void* data
        int wide
    ctypedef struct sp_slabs:
        void* data
        sp_dtype dtype
        int64_t slab_stride, row_stride, column_stride
    ctypedef struct sp_fold_job:
        sp_op op
        sp_start start
        sp_slabs out, values
        const void* weights
        sp_indices runs, order, targets, labels
        int64_t slabs, width, run_count, count
        unsigned char fill[16]

    int sp_device_count(int*)
    int sp_versions(int*, int*)
    int sp_probe(void*)
    const char* sp_describe(int)
    bint sp_is_out_of_memory(int)
    bint sp_is_no_device(int)
    int sp_follow(void*, void*)
    int sp_extremes(int64_t*, int32_t*, void*, sp_dtype, int64_t, void*, void*)
    int sp_flatten(sp_indices, sp_indices, sp_indices, int64_t, int64_t, void*)
    int sp_unflatten(sp_indices, sp_indices, sp_indices, int64_t, int64_t, void*)
    int sp_search(sp_indices, sp_indices, int64_t, sp_indices, int64_t, int64_t, void*)
    int sp_compare_neighbours(int8_t*, sp_indices, int, int64_t, void*)
    int sp_sort(sp_indices, sp_indices, sp_indices, void*, int, int64_t, void*, int64_t*, void*)
    int sp_select(sp_indices, int64_t*, int8_t*, int64_t, void*, int64_t*, void*)
    int sp_take(void*, void*, sp_indices, int64_t, int64_t, void*)
    int sp_cast(void*, sp_dtype, void*, sp_dtype, int64_t, void*)
    int sp_mark_nonzero(int8_t*, void*, sp_dtype, int64_t, int64_t, void*)
    int64_t sp_fold_scratch_bytes(sp_fold_job*)
    int sp_fold(sp_fold_job*, void*, void*)
    int sp_add_atomically(sp_slabs, sp_slabs, sp_indices, int64_t, int64_t, int64_t, void*)
    int sp_dot_rows(void*, void*, sp_indices, void*, sp_indices, sp_dtype, int64_t, int64_t, void*)

BUILT_FOR = ARCHITECTURES.decode()

# In the order of the header's enums, as the dtypes' numbers are.
cdef tuple OPS = ("sum", "prod", "mean", "min", "max", "argmin", "argmax", "dot", "total")
cdef tuple STARTS = ("fresh", "update", "merge")


cpdef int check(int status) except -1:
    """Raise the error that a CUDA status stands for."""
    if status:
        error = MemoryError if sp_is_out_of_memory(status) else RuntimeError
        raise error(f"CUDA error {status}: {sp_describe(status).decode()}")
    return 0


cdef sp_dtype code(array) except *:
    return <sp_dtype><int>dtype_code(array.dtype)


cdef void* address(array) except? NULL:
    if array is None:
        return NULL
    if not array.flags.c_contiguous:
        raise ValueError("a GPU kernel was given an array that is not contiguous")
    return <void*><uintptr_t>array.data.ptr


cdef sp_indices indices(array) except *:
    if array is None:
        return sp_indices(NULL, False)
    cdef sp_dtype dtype = code(array)
    if dtype != SP_INT32 and dtype != SP_INT64:
        raise TypeError(f"a GPU kernel was given indices of dtype {array.dtype}")
    return sp_indices(address(array), dtype == SP_INT64)


cdef sp_slabs slabs(view) except *:
    array, _, (slab, row, column) = view
    return sp_slabs(<void*><uintptr_t>array.data.ptr, code(array), slab, row, column)


def device_count():
    """Return the number of GPUs, or raise RuntimeError if the driver cannot say."""
    cdef int count = 0, status
    with nogil:
        status = sp_device_count(&count)
    if sp_is_no_device(status):
        return 0
    check(status)
    return count


def versions():
    """Return the CUDA versions of this build and of the driver, which is None if it is absent."""
    cdef int runtime = 0, driver = 0
    check(sp_versions(&runtime, &driver))
    return tuple([f"{v // 1000}.{v % 1000 // 10}" if v else None for v in (runtime, driver)])


def probe(uintptr_t stream):
    cdef int status
    with nogil:
        status = sp_probe(<void*>stream)
    check(status)


def follow(uintptr_t follower, uintptr_t leader):
    check(sp_follow(<void*>follower, <void*>leader))


def extremes(uintptr_t stream, values, narrowed, allocate):
    scratch = allocate(16)
    cdef int32_t* copy = <int32_t*>address(narrowed)
    cdef void* buffer = address(scratch)
    cdef void* source = address(values)
    cdef sp_dtype dtype = code(values)
    cdef int64_t count = values.size
    cdef int64_t found[2]
    cdef int status
    with nogil:
        status = sp_extremes(found, copy, source, dtype, count, buffer, <void*>stream)
    check(status)
    return found[0], found[1]


def flatten(uintptr_t stream, out, major, minor, int64_t size):
    check(sp_flatten(indices(out), indices(major), indices(minor), size, len(out), <void*>stream))


def unflatten(uintptr_t stream, major, minor, flat, int64_t size):
    count = len(flat)
    check(sp_unflatten(indices(major), indices(minor), indices(flat), size, count, <void*>stream))


def search(uintptr_t stream, out, keys, needles, int64_t offset):
    check(sp_search(
        indices(out), indices(keys), len(keys), indices(needles), offset, len(out), <void*>stream
    ))


def compare_neighbours(uintptr_t stream, trend, index, bint refine):
    cdef int8_t* signs = <int8_t*>address(trend)
    check(sp_compare_neighbours(signs, indices(index), refine, len(index), <void*>stream))


def sort(uintptr_t stream, out, order, keys, items, int bits, allocate):
    cdef sp_indices result = indices(out), source = indices(keys)
    cdef sp_indices moved = sp_indices(address(order), order.itemsize == 8)
    cdef void* given = address(items)
    cdef int64_t count = len(keys), size = 0
    check(sp_sort(result, moved, source, given, bits, count, NULL, &size, <void*>stream))
    scratch = allocate(size)
    cdef void* buffer = address(scratch)
    check(sp_sort(result, moved, source, given, bits, count, buffer, &size, <void*>stream))


def select(uintptr_t stream, positions, flags, allocate):
    cdef sp_indices out = indices(positions)
    cdef int8_t* source = <int8_t*>address(flags)
    cdef int64_t count = len(flags), size = 0, found = 0
    cdef int status
    check(sp_select(out, &found, source, count, NULL, &size, <void*>stream))
    scratch = allocate(size)
    cdef void* buffer = address(scratch)
    with nogil:
        status = sp_select(out, &found, source, count, buffer, &size, <void*>stream)
    check(status)
    return found


def take(uintptr_t stream, out, rows, order):
    row_bytes = out.nbytes // len(out)
    check(sp_take(address(out), address(rows), indices(order), row_bytes, len(out), <void*>stream))


def cast(uintptr_t stream, out, values):
    check(sp_cast(address(out), code(out), address(values), code(values), out.size, <void*>stream))


def mark_nonzero(uintptr_t stream, flags, rows):
    check(sp_mark_nonzero(
        <int8_t*>address(flags), address(rows), code(rows), rows.size // len(flags), len(flags),
        <void*>stream,
    ))


def fold(
    uintptr_t stream, str op, str start, out, values, runs, order, targets, labels, weights,
    bytes fill, allocate,
):
    cdef sp_fold_job job
    memset(&job, 0, sizeof(job))
    job.op = <sp_op><int>OPS.index(op)
    job.start = <sp_start><int>STARTS.index(start)
    job.out = slabs(out)
    job.values = slabs(values)
    job.weights = address(weights)
    job.labels = indices(labels)
    job.runs = indices(runs)
    job.order = indices(order)
    job.targets = indices(targets)
    job.slabs, rows, job.width = values[1]
    job.count = rows if order is None else len(order)
    if labels is not None:
        job.run_count = out[1][1]
    else:
        job.run_count = job.count if runs is None else len(runs) - 1
    memcpy(job.fill, <const char*>fill, min(<size_t>len(fill), sizeof(job.fill)))
    size = sp_fold_scratch_bytes(&job)
    scratch = allocate(size) if size else None
    check(sp_fold(&job, address(scratch), <void*>stream))


def add_atomically(uintptr_t stream, out, values, index):
    slab_count, count, width = values[1]
    check(sp_add_atomically(
        slabs(out), slabs(values), indices(index), slab_count, width, count, <void*>stream
    ))


def dot_rows(uintptr_t stream, out, left, rows, right, columns):
    check(sp_dot_rows(
        address(out), address(left), indices(rows), address(right), indices(columns), code(out),
        left.shape[1], len(out), <void*>stream,
    ))
