"""Segmented reduction: each run of rows is reduced in order, by one thread."""

from cython cimport floating
from libc.string cimport memcpy, memset

from sptensor._core.buffers cimport (
    ANY, ConstRows, Indices, Rows, as_indices, as_indptr, as_rows, check_length, code_in, fill_rows,
    index_t, optional_indices, require,
)
from sptensor._core.dtypes cimport Code, code_for_addition, without_sign
from sptensor._core.elements cimport (
    PROD, SUM, Op, Tile, Total, fold_row, narrow_row, number, op_named, summand, wide_size,
    widen_row,
)
from sptensor._core.intrinsics cimport prefetch, prefetch_far_row
from sptensor._core.runtime.threads cimport SlabJob
from sptensor._core.tuning cimport SEGMENT_SCALARS_AHEAD, SPECIALISED, rows_ahead, segment_reduce_ns

include "../by_dtype.pxi"


cdef enum:
    TOTALS = 512  # The doubles in a block of running totals.


cdef class Work(SlabJob):
    cdef Rows out
    cdef ConstRows values, initial
    cdef Indices runs, order, targets
    cdef Code code
    cdef Op op
    cdef bint merges, fills

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        kernel_for(self.code, self, task)
        if self.fills:
            self.fill_gaps(self.slab_of(task), self.part_of(task))

    cdef void fill_gaps(self, Py_ssize_t slab, Py_ssize_t part) noexcept nogil:
        """Fill the rows before each of a part's targets, and those after the last of all."""
        cdef Py_ssize_t first = self.runs.first_row(part, self.parts), run, start, stop
        cdef Py_ssize_t last = self.runs.first_row(part + 1, self.parts) + (part + 1 == self.parts)
        cdef Py_ssize_t stride = self.out.strides[1], size = self.out.shape[2]
        cdef const void* row = &self.initial[0, 0, 0]
        for run in range(first, last):
            start = self.targets.at(run - 1) + 1 if run else 0
            stop = self.targets.at(run) if run < self.targets.length else self.out.shape[1]
            if start < stop:
                fill_rows(&self.out[slab, start, 0], stop - start, stride, row, size)


cdef inline void sum_duplicate_scalars(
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
        if ordered and k + SEGMENT_SCALARS_AHEAD < end:
            prefetch(&values[0, order[k + SEGMENT_SCALARS_AHEAD], 0])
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
    cdef Py_ssize_t run, row, k, end = runs[last]
    cdef bint ordered = job.order.given
    cdef Total[number] total
    cdef number* target
    for run in range(first, last):
        row = job.targets.at(run) if job.targets.given else run
        target = <number*>&out[slab, row, 0]
        total.load(<number*>&job.initial[slab, row, 0])
        for k in range(runs[run], runs[run + 1]):
            if ordered and k + SEGMENT_SCALARS_AHEAD < end:
                prefetch(&values[slab, order[k + SEGMENT_SCALARS_AHEAD], 0])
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
    cdef double totals[TOTALS]
    cdef Py_ssize_t max_size = sizeof(totals) // wide_size(tag) * sizeof(number)
    cdef Py_ssize_t offset = 0, end = runs[last], size, width, ahead, run, row, start, stop, k
    cdef bint ordered = job.order.given
    cdef number* target
    while offset < values.shape[2]:
        size = min(max_size, values.shape[2] - offset)
        width = size // sizeof(number)
        ahead = rows_ahead(size)
        for run in range(first, last):
            start, stop = runs[run], runs[run + 1]
            row = job.targets.at(run) if job.targets.given else run
            target = <number*>&out[slab, row, offset]
            if job.merges:
                memset(totals, 0, width * wide_size(tag))
            else:
                widen_row(totals, <number*>&job.initial[slab, row, offset], width)
            for k in range(start, stop):
                if ordered and k + ahead < end:
                    prefetch_far_row(&values[slab, order[k + ahead], offset], size)
                fold_row(
                    op, totals, <number*>&values[slab, order[k] if ordered else k, offset], width
                )
            if job.merges and stop == start + 1:
                memcpy(target, &values[slab, order[start] if ordered else start, offset], size)
            else:
                narrow_row(target, totals, width)
        offset += size


cdef inline void sum_in_registers(
    number* _tag,
    Work job,
    Rows out,
    ConstRows values,
    const index_t[::1] runs,
    const index_t[::1] order,
    Py_ssize_t slab,
    Py_ssize_t first,
    Py_ssize_t last,
    Py_ssize_t size,
) noexcept nogil:
    cdef Tile[number] tile
    cdef Py_ssize_t width = size // sizeof(number)
    cdef Py_ssize_t ahead = rows_ahead(size), run, row, start, stop, k
    cdef bint ordered = job.order.given
    cdef Py_ssize_t last_ahead = runs[last] - ahead if ordered else 0
    cdef number* target
    for run in range(first, last):
        start, stop = runs[run], runs[run + 1]
        row = job.targets.at(run) if job.targets.given else run
        target = <number*>&out[slab, row, 0]
        tile.start(tile.vectors_in(width), width)
        if not job.merges:
            tile.load(<number*>&job.initial[slab, row, 0])
        for k in range(start, stop):
            if k < last_ahead:
                prefetch_far_row(&values[slab, order[k + ahead], 0], size)
            tile.add(<number*>&values[slab, order[k] if ordered else k, 0])
        if job.merges and stop == start + 1:
            memcpy(target, &values[slab, order[start] if ordered else start, 0], size)
        else:
            tile.store(target)


cdef void reduce_part(
    number* tag, Work job, const index_t[::1] runs, const index_t[::1] order, Py_ssize_t task
) noexcept nogil:
    cdef Py_ssize_t slab = job.slab_of(task), part = job.part_of(task)
    cdef Py_ssize_t first = job.runs.first_row(part, job.parts)
    cdef Py_ssize_t last = job.runs.first_row(part + 1, job.parts)
    cdef Py_ssize_t size = job.values.shape[2], width = size // sizeof(number)
    cdef bint scalars = width == 1
    cdef Tile[number] tile
    cdef bint in_registers = not scalars and tile.take(width) == width
    if number in summand and job.op == SUM:
        # Totals in registers gain 1.2x for 500,000 rows of 64 float32. A constant size, which
        # unrolls the prefetches, accounts for 1.14x of that.
        if number in floating and SPECIALISED and in_registers and size == 128:
            sum_in_registers(tag, job, job.out, job.values, runs, order, slab, first, last, 128)
        elif number in floating and SPECIALISED and in_registers and size == 256:
            sum_in_registers(tag, job, job.out, job.values, runs, order, slab, first, last, 256)
        elif (number in floating or SPECIALISED) and in_registers:
            sum_in_registers(tag, job, job.out, job.values, runs, order, slab, first, last, size)
        elif not scalars:
            fold_rows(tag, SUM, job, job.out, job.values, runs, order, slab, first, last)
        elif not job.merges:
            fold_scalars(tag, SUM, job, job.out, job.values, runs, order, slab, first, last)
        elif job.order.given:
            sum_duplicate_scalars(tag, job.out, job.values, runs, order, True, first, last)
        else:
            sum_duplicate_scalars(tag, job.out, job.values, runs, order, False, first, last)
    elif scalars:
        fold_scalars(tag, job.op, job, job.out, job.values, runs, order, slab, first, last)
    else:
        fold_rows(tag, job.op, job, job.out, job.values, runs, order, slab, first, last)


cdef void kernel(number* tag, Work job, Py_ssize_t task) noexcept nogil:
    if job.runs.is_wide:
        reduce_part[number, int64_t](tag, job, job.runs.wide, job.order.wide, task)
    else:
        reduce_part[number, int32_t](tag, job, job.runs.narrow, job.order.narrow, task)


cdef int launch(Op op, out, initial, values, runs, order, targets) except -1:
    cdef Work job = Work.__new__(Work)
    job.code = code_in(values)
    job.values = as_rows(values)
    cdef Py_ssize_t slabs = job.values.shape[0], count = job.values.shape[1]
    cdef Py_ssize_t width = job.values.shape[2] // values.itemsize
    job.out = as_rows(out, job.code, ANY, width, slabs)
    job.order = as_indices(order)
    job.runs = as_indptr(runs, job.order.length if job.order.given else count)
    job.targets = optional_indices(targets, job.runs.length - 1)
    require(not job.order.given or job.order.is_wide == job.runs.is_wide, "indices of one width")
    if job.order.given:
        check_length(job.order.length, count)
    if not job.targets.given:
        check_length(job.out.shape[1], job.runs.length - 1)
    elif job.targets.length:
        require(
            job.targets.at(0) >= 0 and job.targets.at(job.targets.length - 1) < job.out.shape[1],
            "targets within the result",
        )
    job.op = op
    job.merges = initial is None
    if not job.merges:
        job.initial = as_rows(initial, job.code, job.out.shape[1], width, slabs)
        job.fills = initial is not out
        require(job.targets.given or not job.fills, "targets to fill between")
    if op == SUM and not job.merges:
        job.code = code_for_addition(job.code)
    elif op == SUM or op == PROD:
        job.code = without_sign(job.code)
    return job.run_slabs(
        job.out.shape[0], segment_reduce_ns(job.values.shape[1], job.values.shape[2])
    )


def reduce_segments(str op, out, initial, values, runs, order, targets):
    """out[:, targets[r]] = op(initial[:, targets[r]], *values[:, order[runs[r]:runs[r + 1]]])

    The first three are rows of one dtype, as `buffers.as_rows` takes them. `runs` and `order` have
    one width, and the targets ascend. Half types round once for each run. `initial` is `out`, or
    one row broadcast to its shape, which the other rows of `out` then get too.
    """
    launch(op_named(op), out, initial, values, runs, order, targets)


def sum_duplicates(out, values, runs, order=None):
    """out[r] = sum(values[order[runs[r]:runs[r + 1]]]), where a run of one keeps its bits"""
    launch(SUM, out, None, values, runs, order, None)
