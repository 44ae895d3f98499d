"""The GPU kernels, on CuPy arrays. sptensor_cuda.h says what each computes.

Arrays are C-contiguous, unless they come as `Batches`. None for an index vector means 0, 1, 2, ...
A kernel's first argument is the address of its stream. Each entry checks the dtypes, lengths and
layouts of its arrays, but trusts what its indices hold.
"""

cimport cython
from libc.stdint cimport int8_t, int32_t, int64_t, uintptr_t
from libc.string cimport memcpy, memset

from sptensor._core.buffers import check_dtype, check_length, require


cdef extern from "sptensor_cuda.h" nogil:
    const char* ARCHITECTURES "SPTENSOR_CUDA_ARCHITECTURES"

    ctypedef enum sp_dtype:
        SP_BOOL
        SP_INT8
        SP_INT32
        SP_INT64
        SP_COMPLEX128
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

cdef enum:
    ANY = -1  # In place of a length.
    # Sets of dtypes, with a bit for each.
    GPU_DTYPES = (2 << <int>SP_COMPLEX128) - 1
    INDEX_DTYPES = 1 << <int>SP_INT32 | 1 << <int>SP_INT64
    FLAG_DTYPES = 1 << <int>SP_BOOL | 1 << <int>SP_INT8


cpdef int check(int status) except -1:
    """Raise the error that a CUDA status stands for."""
    if status:
        error = MemoryError if sp_is_out_of_memory(status) else RuntimeError
        raise error(f"CUDA error {status}: {sp_describe(status).decode()}")
    return 0


cdef sp_dtype code(array, int handled=GPU_DTYPES) except *:
    return <sp_dtype><int>check_dtype(array.dtype, handled)


cdef void* first_element(array) except? NULL:
    cdef uintptr_t start = array.data.ptr
    require(start % <uintptr_t>array.itemsize == 0, "an aligned array")
    return <void*>start


cdef void* address(array, int handled, int64_t size) except? NULL:
    """Return the start of a contiguous array of `size` elements, whose dtype is in `handled`."""
    code(array, handled)
    check_length(array.size, size)
    require(array.flags.c_contiguous, "a contiguous array")
    return first_element(array)


cdef sp_indices indices(array, int64_t size) except *:
    return sp_indices(address(array, INDEX_DTYPES, size), array.itemsize == 8)


cdef sp_indices indices_or_range(array, int64_t size) except *:
    return sp_indices(NULL, False) if array is None else indices(array, size)


cdef class Scratch:
    cdef object array
    cdef void* start

    def __cinit__(self, allocate, int64_t size):
        if size:
            self.array = allocate(size)
            self.start = address(self.array, GPU_DTYPES, size)


@cython.final
cdef class Batches:
    """An array seen as (batch, row, column), where the axes from `start` up to `stop` are rows.

    If its strides do not allow that, `array` is what `copy` makes of it.
    """

    cdef readonly object array
    cdef sp_slabs view
    cdef int64_t slabs, rows, width

    def __cinit__(self, array, int start, int stop, copy):
        if not self.take(array, start, stop):
            require(self.take(copy(array), start, stop), "a contiguous copy")

    cdef bint take(self, array, int start, int stop) except -1:
        cdef tuple shape = array.shape, strides = array.strides
        cdef int64_t[3] sizes = [1, 1, 1], steps = [0, 0, 0]
        cdef int64_t size, stride, itemsize = array.itemsize
        cdef bint is_empty = array.size == 0
        cdef int axis, part
        for axis in range(len(shape)):
            size, stride, part = shape[axis], strides[axis], (axis >= start) + (axis >= stop)
            if size > 1 and not is_empty:
                require(stride % itemsize == 0, "an aligned array")
                if sizes[part] > 1 and steps[part] != size * (stride // itemsize):
                    return False
                steps[part] = stride // itemsize
            sizes[part] *= size
        self.array = array
        self.view = sp_slabs(first_element(array), code(array), steps[0], steps[1], steps[2])
        self.slabs, self.rows, self.width = sizes[0], sizes[1], sizes[2]
        return True

    cdef int check_rows_match(self, Batches other) except -1:
        check_length(other.slabs, self.slabs)
        return check_length(other.width, self.width)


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
    cdef Scratch scratch = Scratch(allocate, 16)
    cdef int64_t count = values.size
    cdef void* source = address(values, INDEX_DTYPES | 1 << <int>SP_INT8, ANY)
    cdef void* copy = NULL if narrowed is None else address(narrowed, 1 << <int>SP_INT32, count)
    cdef sp_dtype dtype = code(values)
    cdef int64_t found[2]
    cdef int status
    with nogil:
        status = sp_extremes(
            found, <int32_t*>copy, source, dtype, count, scratch.start, <void*>stream
        )
    check(status)
    return found[0], found[1]


def flatten(uintptr_t stream, out, major, minor, int64_t size):
    cdef int64_t count = out.size
    check(sp_flatten(
        indices(out, count), indices_or_range(major, count), indices_or_range(minor, count), size,
        count, <void*>stream,
    ))


def unflatten(uintptr_t stream, major, minor, flat, int64_t size):
    cdef int64_t count = flat.size
    check(sp_unflatten(
        indices(major, count), indices(minor, count), indices(flat, count), size, count,
        <void*>stream,
    ))


def search(uintptr_t stream, out, keys, needles, int64_t offset):
    check(sp_search(
        indices(out, ANY), indices(keys, ANY), keys.size, indices_or_range(needles, out.size),
        offset, out.size, <void*>stream,
    ))


def compare_neighbours(uintptr_t stream, trend, index, bint refine):
    cdef int8_t* signs = <int8_t*>address(trend, 1 << <int>SP_INT8, index.size + 1)
    check(sp_compare_neighbours(signs, indices(index, ANY), refine, index.size, <void*>stream))


def sort(uintptr_t stream, out, order, keys, items, int bits, allocate):
    cdef int64_t count = keys.size, size = 0
    cdef sp_indices result = indices(out, count), source = indices(keys, count), moved
    cdef void* given = NULL
    code(out, 1 << <int>code(keys))
    require(0 < bits <= 8 * keys.itemsize, "no more bits than a key has")
    if items is None:
        moved = indices(order, count)
    else:
        require(items.itemsize in (4, 8), "items of 4 or 8 bytes")
        given = address(items, GPU_DTYPES, count)
        moved = sp_indices(address(order, 1 << <int>code(items), count), items.itemsize == 8)
    check(sp_sort(result, moved, source, given, bits, count, NULL, &size, <void*>stream))
    cdef Scratch scratch = Scratch(allocate, size)
    check(sp_sort(result, moved, source, given, bits, count, scratch.start, &size, <void*>stream))


def select(uintptr_t stream, positions, flags, allocate):
    cdef int64_t count = flags.size, size = 0, found = 0
    cdef sp_indices out = indices(positions, count)
    cdef int8_t* source = <int8_t*>address(flags, FLAG_DTYPES, ANY)
    cdef int status
    check(sp_select(out, &found, source, count, NULL, &size, <void*>stream))
    cdef Scratch scratch = Scratch(allocate, size)
    with nogil:
        status = sp_select(out, &found, source, count, scratch.start, &size, <void*>stream)
    check(status)
    return found


def take(uintptr_t stream, out, rows, order):
    require(len(rows) > 0, "rows to take")
    cdef int64_t count = order.size, width = rows.size // len(rows)
    check(sp_take(
        address(out, 1 << <int>code(rows), count * width), address(rows, GPU_DTYPES, ANY),
        indices(order, ANY), width * rows.itemsize, count, <void*>stream,
    ))


def cast(uintptr_t stream, out, values):
    check(sp_cast(
        address(out, GPU_DTYPES, values.size), code(out), address(values, GPU_DTYPES, ANY),
        code(values), values.size, <void*>stream,
    ))


def mark_nonzero(uintptr_t stream, flags, rows):
    check(sp_mark_nonzero(
        <int8_t*>address(flags, FLAG_DTYPES, len(rows)), address(rows, GPU_DTYPES, ANY),
        code(rows), rows.size // len(rows), len(rows), <void*>stream,
    ))


def fold(
    uintptr_t stream, str op, str start, Batches out not None, Batches values not None, runs, order,
    targets, labels, weights, bytes fill not None, allocate,
):
    cdef sp_fold_job job
    memset(&job, 0, sizeof(job))
    job.op = <sp_op><int>OPS.index(op)
    job.start = <sp_start><int>STARTS.index(start)
    out.check_rows_match(values)
    if start != "update":  # That may add wider floats, in the pairs that the kernel knows.
        code(out.array, 1 << <int>(SP_INT64 if op.startswith("arg") else values.view.dtype))
    job.out, job.values, job.slabs, job.width = out.view, values.view, out.slabs, out.width
    job.count = values.rows if order is None else order.size
    if labels is not None:
        job.run_count = out.rows
    else:
        job.run_count = job.count if runs is None else runs.size - 1
    require(job.run_count >= 0, "the end of the last run")
    require(targets is not None or job.run_count <= out.rows, "a row for each run")
    job.runs = indices_or_range(runs, ANY)
    job.order = indices_or_range(order, ANY)
    job.targets = indices_or_range(targets, job.run_count)
    job.labels = indices_or_range(labels, job.count)
    require((weights is not None) == (op == "dot"), "weights for a dot product, and only for that")
    if weights is not None:
        job.weights = address(weights, 1 << <int>job.values.dtype, job.count)
    if fill:
        check_length(len(fill), out.array.itemsize)
        memcpy(job.fill, <const char*>fill, len(fill))
    cdef Scratch scratch = Scratch(allocate, sp_fold_scratch_bytes(&job))
    check(sp_fold(&job, scratch.start, <void*>stream))


def add_atomically(uintptr_t stream, Batches out not None, Batches values not None, index):
    out.check_rows_match(values)
    code(values.array, 1 << <int>out.view.dtype)
    check(sp_add_atomically(
        out.view, values.view, indices(index, values.rows), out.slabs, out.width, values.rows,
        <void*>stream,
    ))


def dot_rows(uintptr_t stream, out, left, rows, right, columns):
    cdef int64_t count = out.size, width = left.shape[1]
    cdef int same = 1 << <int>code(out)
    check(sp_dot_rows(
        address(out, same, ANY), address(left, same, len(left) * width), indices(rows, count),
        address(right, same, len(right) * width), indices(columns, count), code(out), width, count,
        <void*>stream,
    ))
