"""Folding rows of values into the rows that an index names, in the order they come."""

cimport numpy as cnp

from sptensor._core.buffers cimport ConstRows, Indices, Rows, as_indices, as_rows, index_t
from sptensor._core.dtypes cimport FLOAT64, Code, code_for_addition, code_of, without_sign
from sptensor._core.elements cimport (
    PROD, SUM, Op, fold_row, number, op_named, prefetch, prefetch_row, rows_ahead, signed_integer,
    wide_size,
)
from sptensor._core.threads cimport Job, share, task_count

from sptensor._core.dtypes import DTYPES, accumulator

include "by_dtype.pxi"

cnp.import_array()

cdef enum:
    # A smaller target stays in cache, where prefetching it only costs instructions.
    CACHED_BYTES = 1 << 18
    SCALARS_AHEAD = 48
    SMALL_BYTES = 1 << 16


cdef class Work(Job):
    cdef Rows out
    cdef ConstRows values
    cdef Indices index, order, starts
    cdef Py_ssize_t parts, slab_tasks
    cdef Code code
    cdef Op op
    cdef bint demotes, failed

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t slabs = self.out.shape[0], group = task // self.parts, slab
        for slab in range(
            share(slabs, group, self.slab_tasks), share(slabs, group + 1, self.slab_tasks)
        ):
            kernel_for(self.code, self, slab * self.parts + task % self.parts)


cdef inline bint fold_scalars(
    number* _tag,
    Op op,
    Rows out,
    ConstRows values,
    const index_t[::1] index,
    Py_ssize_t slab,
    Py_ssize_t start,
    Py_ssize_t stop,
    Py_ssize_t ahead,
) noexcept nogil:
    cdef char* origin = <char*>&out[slab, 0, 0]
    cdef Py_ssize_t k, target
    for k in range(start, stop):
        if ahead:
            prefetch(origin + <size_t>index[k + ahead] * out.strides[1])
        target = index[k]
        if <size_t>target >= <size_t>out.shape[1]:
            return False
        fold_row(op, &out[slab, target, 0], <number*>&values[slab, k, 0], 1)
    return True


cdef inline bint fold_rows(
    number* tag,
    Op op,
    Work job,
    Rows out,
    ConstRows values,
    const index_t[::1] index,
    Py_ssize_t slab,
    Py_ssize_t start,
    Py_ssize_t stop,
) noexcept nogil:
    cdef Py_ssize_t size = values.shape[2], width = size // sizeof(number)
    cdef Py_ssize_t target_size = min(width * wide_size(tag), 2048), source_size = min(size, 2048)
    cdef Py_ssize_t ahead = rows_ahead(target_size), k, c, target
    cdef bint ordered = job.order.given, demotes = job.demotes
    cdef bint cached = out.shape[1] * out.shape[2] <= CACHED_BYTES
    cdef char* origin = <char*>&out[slab, 0, 0]
    cdef number* row
    cdef float* total
    for k in range(start, stop):
        if k + ahead < stop:
            if not cached:
                prefetch_row(origin + <size_t>index[k + ahead] * out.strides[1], target_size)
            if ordered:
                prefetch_row(&values[slab, job.order.at(k + ahead), 0], source_size)
        target = index[k]
        if <size_t>target >= <size_t>out.shape[1]:
            return False
        row = <number*>&values[slab, job.order.at(k) if ordered else k, 0]
        if number is double:
            if demotes:
                total = <float*>&out[slab, target, 0]
                for c in range(width):
                    total[c] = <float>(total[c] + row[c])
                continue
        fold_row(op, &out[slab, target, 0], row, width)
    return True


cdef inline bint fold_part(
    number* tag, Op op, Work job, const index_t[::1] index, Py_ssize_t task
) noexcept nogil:
    cdef Py_ssize_t slab = task // job.parts, part = task % job.parts, start = 0
    cdef Py_ssize_t stop = index.shape[0], tail
    if job.starts.given:
        start, stop = job.starts.at(part), job.starts.at(part + 1)
    if job.values.shape[2] != sizeof(number) or job.order.given or job.demotes:
        return fold_rows(tag, op, job, job.out, job.values, index, slab, start, stop)
    tail = start
    if job.out.shape[1] * job.out.shape[2] > CACHED_BYTES:
        tail = max(start, stop - SCALARS_AHEAD)
    return (
        fold_scalars(tag, op, job.out, job.values, index, slab, start, tail, SCALARS_AHEAD)
        and fold_scalars(tag, op, job.out, job.values, index, slab, tail, stop, 0)
    )


cdef void fold_indexed(
    number* tag, Work job, const index_t[::1] index, Py_ssize_t task
) noexcept nogil:
    cdef bint in_range
    if number not in signed_integer and job.op == SUM:
        in_range = fold_part(tag, SUM, job, index, task)
    else:
        in_range = fold_part(tag, job.op, job, index, task)
    if not in_range:
        job.failed = True


cdef void kernel(number* tag, Work job, Py_ssize_t task) noexcept nogil:
    if job.index.is_wide:
        fold_indexed[number, int64_t](tag, job, job.index.wide, task)
    else:
        fold_indexed[number, int32_t](tag, job, job.index.narrow, task)


cpdef bint scatter(str op, out, index, values, order=None, starts=None) except -1:
    """out[:, index[k]] = op(out[:, index[k]], values[:, order[k]]) for each k in turn

    Both are rows, as `buffers.as_rows` takes them, and neither is empty. `out` has the values'
    accumulator dtype, or for a sum of double-precision values may be single. Slabs run in
    parallel, and so do the parts of k that `starts` delimits, which must share no target.
    Returns False, with `out` partly written, if an index is out of range.
    """
    cdef Work job = Work.__new__(Work)
    job.out = as_rows(out)
    job.values = as_rows(values)
    job.index = as_indices(index)
    job.order = as_indices(order)
    job.starts = as_indices(starts)
    job.op = op_named(op)
    job.code = code_of(values.dtype)
    if job.op == SUM:
        job.code = code_for_addition(job.code)
    elif job.op == PROD:
        job.code = without_sign(job.code)
    job.demotes = job.code == FLOAT64 and job.out.shape[2] < job.values.shape[2]
    job.parts = job.starts.length - 1 if job.starts.given else 1
    job.slab_tasks = job.out.shape[0]
    if job.slab_tasks > 1:
        job.slab_tasks = min(job.slab_tasks, task_count(job.slab_tasks * job.index.length))
    job.run(job.slab_tasks * job.parts)
    return not job.failed


cdef frozenset unrounded = frozenset([dtype for dtype in DTYPES if accumulator(dtype) is dtype])


def try_small_sum(index, values, size):
    """Do `sparse_to_dense` on small, plain arrays, where its general path costs more than the sum.

    Returns None for anything else, errors included.
    """
    if type(index) is not cnp.ndarray or type(values) is not cnp.ndarray or type(size) is not int:
        return None
    cdef cnp.ndarray targets = index, rows = values
    if not (
        targets.ndim == 1
        and 1 <= rows.ndim <= 2
        and targets.shape[0] == rows.shape[0]
        and 0 < cnp.PyArray_NBYTES(rows) <= SMALL_BYTES
        and 0 < size <= SMALL_BYTES
        and cnp.PyArray_ISSIGNED(targets)
        and cnp.PyArray_ITEMSIZE(targets) >= 4
        and cnp.PyArray_ISCARRAY_RO(targets)
        and cnp.PyArray_ISCARRAY_RO(rows)
        and values.dtype in unrounded
    ):
        return None
    cdef cnp.npy_intp shape[2]
    shape = [size, rows.shape[rows.ndim - 1]]
    out = cnp.PyArray_ZEROS(rows.ndim, shape, cnp.PyArray_TYPE(rows), False)
    return out if scatter("sum", out, index, values) else None
