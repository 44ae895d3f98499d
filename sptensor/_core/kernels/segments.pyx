"""Reducing runs of rows, each in order and by one thread."""

from libc.string cimport memcpy, memset

from sptensor._core.buffers cimport ConstRows, Indices, Rows, as_indices, as_rows, index_t
from sptensor._core.dtypes cimport Code, code_for_addition, code_of, without_sign
from sptensor._core.elements cimport (
    PROD, SUM, Op, Total, fold_row, narrow_row, number, op_named, prefetch, prefetch_row,
    rows_ahead, signed_integer, wide_size, widen_row,
)
from sptensor._core.threads cimport Job, task_count

include "by_dtype.pxi"


cdef extern from *:
    """
    struct alignas(64) Tile { char bytes[4096]; };
    """
    struct Tile:
        pass

cdef enum:
    SCALARS_AHEAD = 48


cdef class Work(Job):
    cdef Rows out
    cdef ConstRows values
    cdef Indices runs, order, targets
    cdef Py_ssize_t parts
    cdef Code code
    cdef Op op
    cdef bint merges

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        kernel_for(self.code, self, task)


cdef inline void merge_scalars(
    number* _tag,
    Rows out,
    ConstRows values,
    const index_t[::1] runs,
    const index_t[::1] order,
    bint ordered,
    Py_ssize_t first,
    Py_ssize_t last,
) noexcept nogil:
    cdef Py_ssize_t run, k = runs[first], stop, end = runs[last]
    cdef Total[number] total
    for run in range(first, last):
        stop = runs[run + 1]
        if ordered and k + SCALARS_AHEAD < end:
            prefetch(&values[0, order[k + SCALARS_AHEAD], 0])
        if stop == k + 1:
            memcpy(&out[0, run, 0], &values[0, order[k] if ordered else k, 0], sizeof(number))
            k = stop
            continue
        total.clear()
        while k < stop:
            total.fold(SUM, <number*>&values[0, order[k] if ordered else k, 0])
            k += 1
        total.store(<number*>&out[0, run, 0])


cdef inline void fold_scalars(
    number* _tag,
    Op op,
    Work job,
    Rows out,
    ConstRows values,
    const index_t[::1] runs,
    const index_t[::1] order,
    Py_ssize_t slab,
    Py_ssize_t first,
    Py_ssize_t last,
) noexcept nogil:
    cdef Py_ssize_t run, k, end = runs[last]
    cdef bint ordered = job.order.given
    cdef Total[number] total
    cdef number* target
    for run in range(first, last):
        target = <number*>&out[slab, job.targets.at(run) if job.targets.given else run, 0]
        total.load(target)
        for k in range(runs[run], runs[run + 1]):
            if ordered and k + SCALARS_AHEAD < end:
                prefetch(&values[slab, order[k + SCALARS_AHEAD], 0])
            total.fold(op, <number*>&values[slab, order[k] if ordered else k, 0])
        total.store(target)


cdef inline void fold_rows(
    number* tag,
    Op op,
    Work job,
    Rows out,
    ConstRows values,
    const index_t[::1] runs,
    const index_t[::1] order,
    Py_ssize_t slab,
    Py_ssize_t first,
    Py_ssize_t last,
) noexcept nogil:
    cdef Tile totals
    cdef Py_ssize_t most = sizeof(Tile) // wide_size(tag) * sizeof(number)
    cdef Py_ssize_t offset = 0, end = runs[last], size, width, ahead, run, start, stop, k
    cdef bint ordered = job.order.given
    cdef number* target
    while offset < values.shape[2]:
        size = min(most, values.shape[2] - offset)
        width = size // sizeof(number)
        ahead = rows_ahead(size)
        for run in range(first, last):
            start, stop = runs[run], runs[run + 1]
            target = <number*>&out[slab, job.targets.at(run) if job.targets.given else run, offset]
            if job.merges:
                memset(&totals, 0, width * wide_size(tag))
            else:
                widen_row(&totals, target, width)
            for k in range(start, stop):
                if ordered and k + ahead < end:
                    prefetch_row(&values[slab, order[k + ahead], offset], size)
                fold_row(
                    op, &totals, <number*>&values[slab, order[k] if ordered else k, offset], width
                )
            if job.merges and stop == start + 1:
                memcpy(target, &values[slab, order[start] if ordered else start, offset], size)
            else:
                narrow_row(target, &totals, width)
        offset += size


cdef void reduce_part(
    number* tag, Work job, const index_t[::1] runs, const index_t[::1] order, Py_ssize_t task
) noexcept nogil:
    cdef Py_ssize_t slab = task // job.parts, part = task % job.parts
    cdef Py_ssize_t first = job.runs.first_row(part, job.parts)
    cdef Py_ssize_t last = job.runs.first_row(part + 1, job.parts)
    cdef bint scalars = job.values.shape[2] == sizeof(number)
    if number not in signed_integer and job.op == SUM:
        if not scalars:
            fold_rows(tag, SUM, job, job.out, job.values, runs, order, slab, first, last)
        elif not job.merges:
            fold_scalars(tag, SUM, job, job.out, job.values, runs, order, slab, first, last)
        elif job.order.given:
            merge_scalars(tag, job.out, job.values, runs, order, True, first, last)
        else:
            merge_scalars(tag, job.out, job.values, runs, order, False, first, last)
    elif scalars:
        fold_scalars(tag, job.op, job, job.out, job.values, runs, order, slab, first, last)
    else:
        fold_rows(tag, job.op, job, job.out, job.values, runs, order, slab, first, last)


cdef void kernel(number* tag, Work job, Py_ssize_t task) noexcept nogil:
    if job.runs.is_wide:
        reduce_part[number, int64_t](tag, job, job.runs.wide, job.order.wide, task)
    else:
        reduce_part[number, int32_t](tag, job, job.runs.narrow, job.order.narrow, task)


cdef int launch(Op op, bint merges, out, values, runs, order, targets) except -1:
    cdef Work job = Work.__new__(Work)
    job.out = as_rows(out)
    job.values = as_rows(values)
    job.runs = as_indices(runs)
    job.order = as_indices(order)
    job.targets = as_indices(targets)
    job.op = op
    job.merges = merges
    job.code = code_of(values.dtype)
    if op == SUM and not merges:
        job.code = code_for_addition(job.code)
    elif op == SUM or op == PROD:
        job.code = without_sign(job.code)
    job.parts = task_count(job.values.shape[1] * (1.5 + 0.08 * job.values.shape[2]))
    return job.run(job.parts * job.out.shape[0])


def fold_runs(str op, out, values, runs, order=None, targets=None):
    """out[:, targets[r]] = op(out[:, targets[r]], *values[:, order[runs[r]:runs[r + 1]]])

    `out` and `values` are rows of one dtype, as `buffers.as_rows` takes them. `runs` and `order`
    have one width, and the targets are distinct. Half types round once for each run.
    """
    launch(op_named(op), False, out, values, runs, order, targets)


def merge_runs(out, values, runs, order=None):
    """out[r] = sum(values[order[runs[r]:runs[r + 1]]]), where a run of one keeps its bits"""
    launch(SUM, True, out, values, runs, order, None)
