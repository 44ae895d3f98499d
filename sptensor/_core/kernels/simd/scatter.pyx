"""Scatter-reduce: combine rows of values into the rows that an index names, in input order."""

from cython cimport floating
from libc.string cimport memmove

from sptensor._core.buffers cimport ConstRows, Indices, Rows, as_indices, as_rows, index_t
from sptensor._core.dtypes cimport FLOAT64, Code, code_for_addition, code_of, without_sign
from sptensor._core.elements cimport (
    MAX, MIN, PROD, SUM, Op, fold_row, number, op_named, summand, wide_size,
)
from sptensor._core.intrinsics cimport prefetch, prefetch_once, prefetch_row
from sptensor._core.runtime.threads cimport OwnerJob, share, task_count
from sptensor._core.tuning cimport (
    L2_BYTES, MAX_SCATTER_ROWS_AHEAD, POLL_STEPS, SCATTER_BYTES_AHEAD, SCATTER_INPUT_AHEAD,
    SCATTER_TARGETS_AHEAD, SPECIALISED, rows_ahead, scatter_ns,
)

include "../by_dtype.pxi"

cdef enum:
    BLOCK = 1024


# The entries that a task is about to fold: row sources[k] of the values into row targets[k].
cdef struct Queue:
    size_t targets[BLOCK + 2 * MAX_SCATTER_ROWS_AHEAD]
    size_t sources[BLOCK + 2 * MAX_SCATTER_ROWS_AHEAD]
    Py_ssize_t length


cdef class Work(OwnerJob):
    cdef Rows out
    cdef ConstRows values
    cdef Indices index, order, starts, cuts
    cdef Py_ssize_t slab_tasks
    cdef Code code
    cdef Op op
    cdef bint rounds_to_single, failed

    cdef void work_on_part(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t slabs = self.out.shape[0], group = self.slab_of(task), slab
        cdef Py_ssize_t groups = 1 if self.alone else self.slab_tasks
        for slab in range(share(slabs, group, groups), share(slabs, group + 1, groups)):
            kernel_for(self.code, self, slab * self.parts + self.part_of(task))


cdef void enqueue(
    Queue* queue,
    Work job,
    const index_t[::1] index,
    Py_ssize_t part,
    Py_ssize_t start,
    Py_ssize_t stop,
) noexcept nogil:
    cdef Py_ssize_t length = queue.length, k
    cdef size_t low, span, target
    if job.cuts.given and not job.alone:
        # The last part takes whatever is out of range too, so that it is noticed.
        low = job.cuts.at(part - 1) if part else 0
        span = (job.cuts.at(part) if part < job.cuts.length else 0) - low
        for k in range(start, stop):
            target = index[k]
            queue.targets[length] = target
            queue.sources[length] = k
            length += target - low < span
        queue.length = length
        return
    for k in range(stop - start):
        queue.targets[length + k] = index[start + k]
        queue.sources[length + k] = start + k
    if job.order.given:
        for k in range(stop - start):
            queue.sources[length + k] = job.order.at(start + k)
    queue.length += stop - start


cdef inline bint fold_queue(
    number* tag,
    Op op,
    Work job,
    Rows out,
    ConstRows values,
    Py_ssize_t slab,
    const Queue* queue,
    Py_ssize_t count,
    Py_ssize_t source_ahead,
    Py_ssize_t width,
) noexcept nogil:
    cdef Py_ssize_t k, c
    cdef Py_ssize_t target_size = min(width * wide_size(tag), 2048)
    cdef Py_ssize_t source_size = min(width * <Py_ssize_t>sizeof(number), 2048)
    cdef Py_ssize_t target_ahead = min(rows_ahead(target_size), source_ahead)
    cdef bint rounds_to_single = job.rounds_to_single
    cdef char* targets = <char*>&out[slab, 0, 0]
    cdef const char* sources = <const char*>&values[slab, 0, 0]
    cdef const char* source
    cdef size_t target
    cdef number* row
    cdef float* total
    cdef bint cached = out.shape[1] * out.shape[2] <= L2_BYTES
    for k in range(count):
        source = sources + queue.sources[k + source_ahead] * values.strides[1]
        if source_size <= 64:
            prefetch(source)
        else:
            prefetch_row(source, source_size)
        if not cached:
            prefetch_row(targets + queue.targets[k + target_ahead] * out.strides[1], target_size)
        target = queue.targets[k]
        if target >= <size_t>out.shape[1]:
            return False
        row = <number*>&values[slab, queue.sources[k], 0]
        if number is double:
            if rounds_to_single:
                total = <float*>&out[slab, target, 0]
                for c in range(width):
                    total[c] = <float>(total[c] + row[c])
                continue
        fold_row(op, &out[slab, target, 0], row, width)
    return True


cdef bint fold_by_width(
    number* tag, Work job, Py_ssize_t slab, const Queue* queue, Py_ssize_t count, Py_ssize_t ahead
) noexcept nogil:
    cdef Py_ssize_t width = job.values.shape[2] // sizeof(number)
    if job.op != SUM:
        return fold_queue(tag, job.op, job, job.out, job.values, slab, queue, count, ahead, width)
    # Common widths get unrolled: looping over a few columns costs more than adding them.
    if number in floating and SPECIALISED:
        if width == 2:
            return fold_queue(tag, SUM, job, job.out, job.values, slab, queue, count, ahead, 2)
        if width == 3:
            return fold_queue(tag, SUM, job, job.out, job.values, slab, queue, count, ahead, 3)
        if width == 4:
            return fold_queue(tag, SUM, job, job.out, job.values, slab, queue, count, ahead, 4)
        if width == 8:
            return fold_queue(tag, SUM, job, job.out, job.values, slab, queue, count, ahead, 8)
        if width == 16:
            return fold_queue(tag, SUM, job, job.out, job.values, slab, queue, count, ahead, 16)
        if width == 32:
            return fold_queue(tag, SUM, job, job.out, job.values, slab, queue, count, ahead, 32)
        if width == 64:
            return fold_queue(tag, SUM, job, job.out, job.values, slab, queue, count, ahead, 64)
    return fold_queue(tag, SUM, job, job.out, job.values, slab, queue, count, ahead, width)


cdef bint fold_rows(
    number* tag,
    Work job,
    Py_ssize_t slab,
    Py_ssize_t part,
    Py_ssize_t start,
    Py_ssize_t stop,
) noexcept nogil:
    cdef Queue queue
    cdef Py_ssize_t ahead = min(
        2 + SCATTER_BYTES_AHEAD // job.values.shape[2], <Py_ssize_t>MAX_SCATTER_ROWS_AHEAD
    )
    cdef Py_ssize_t end, count, k
    queue.length = 0
    while start < stop:
        end = min(stop, start + BLOCK)
        if job.index.is_wide:
            enqueue[int64_t](&queue, job, job.index.wide, part, start, end)
        else:
            enqueue[int32_t](&queue, job, job.index.narrow, part, start, end)
        start = end
        count = max(queue.length - ahead, 0)
        if start == stop:
            count = queue.length
            for k in range(count, count + ahead):
                queue.targets[k] = queue.sources[k] = 0
        if not fold_by_width(tag, job, slab, &queue, count, ahead):
            return False
        queue.length -= count
        memmove(queue.targets, queue.targets + count, queue.length * sizeof(size_t))
        memmove(queue.sources, queue.sources + count, queue.length * sizeof(size_t))
    return True


cdef inline bint fold_scalars(
    number* _tag,
    Op op,
    Rows out,
    ConstRows values,
    const index_t[::1] index,
    Py_ssize_t slab,
    Py_ssize_t start,
    Py_ssize_t stop,
) noexcept nogil:
    cdef char* targets = <char*>&out[slab, 0, 0]
    cdef Py_ssize_t k, target
    while start + SCATTER_INPUT_AHEAD < stop and out.shape[1] * out.shape[2] > L2_BYTES:
        prefetch_once(&index[start + SCATTER_INPUT_AHEAD])
        prefetch_once(&values[slab, start + SCATTER_INPUT_AHEAD, 0])
        for k in range(start, start + 8):
            prefetch(targets + <size_t>index[k + SCATTER_TARGETS_AHEAD] * out.strides[1])
            target = index[k]
            if <size_t>target >= <size_t>out.shape[1]:
                return False
            fold_row(op, &out[slab, target, 0], <number*>&values[slab, k, 0], 1)
        start += 8
    for k in range(start, stop):
        target = index[k]
        if <size_t>target >= <size_t>out.shape[1]:
            return False
        fold_row(op, &out[slab, target, 0], <number*>&values[slab, k, 0], 1)
    return True


cdef inline bint fold_part(number* tag, Op op, Work job, Py_ssize_t task) noexcept nogil:
    cdef Py_ssize_t slab = job.slab_of(task), part = job.part_of(task)
    cdef Py_ssize_t start = job.slice_for(task).start, stop = job.slice_for(task).stop, end
    cdef bint by_rows = (
        job.values.shape[2] != sizeof(number) or job.order.given or job.rounds_to_single
    )
    cdef bint in_range = True
    if job.starts.given:
        start, stop = job.starts.at(part), job.starts.at(part + 1)
    while in_range and start < stop:
        end = min(start + 64 * POLL_STEPS // (job.values.shape[2] + 64) + BLOCK, stop)
        if by_rows or (job.cuts.given and not job.alone):
            in_range = fold_rows(tag, job, slab, part, start, end)
        elif job.index.is_wide:
            in_range = fold_scalars[number, int64_t](
                tag, op, job.out, job.values, job.index.wide, slab, start, end
            )
        else:
            in_range = fold_scalars[number, int32_t](
                tag, op, job.out, job.values, job.index.narrow, slab, start, end
            )
        start = stop if end == stop or job.is_cancelled() else end
    return in_range


cdef void kernel(number* tag, Work job, Py_ssize_t task) noexcept nogil:
    cdef bint in_range
    if number in summand and job.op == SUM:
        in_range = fold_part(tag, SUM, job, task)
    elif number in floating and SPECIALISED and job.op == MAX:
        in_range = fold_part(tag, MAX, job, task)
    elif number in floating and SPECIALISED and job.op == MIN:
        in_range = fold_part(tag, MIN, job, task)
    else:
        in_range = fold_part(tag, job.op, job, task)
    if not in_range:
        job.failed = True


def scatter(str op, out, index, values, order=None, starts=None, cuts=None):
    """out[:, index[k]] = op(out[:, index[k]], values[:, order[k]]) for each k in turn

    Both are rows, as `buffers.as_rows` takes them, and neither is empty. `out` has the values'
    accumulator dtype, or for a sum of double-precision values may be single. Slabs run in
    parallel, and so do parts: either ranges of k that `starts` delimits and that share no target,
    or ranges of targets divided at the ascending, positive `cuts`, each of which reads all of k.
    Returns False, with `out` partly written, if an index is out of range.
    """
    cdef Work job = Work.__new__(Work)
    job.out = as_rows(out)
    job.values = as_rows(values)
    job.index = as_indices(index)
    job.order = as_indices(order)
    job.starts = as_indices(starts)
    job.cuts = as_indices(cuts)
    job.op = op_named(op)
    job.code = code_of(values.dtype)
    if job.op == SUM:
        job.code = code_for_addition(job.code)
    elif job.op == PROD:
        job.code = without_sign(job.code)
    job.rounds_to_single = job.code == FLOAT64 and job.out.shape[2] < job.values.shape[2]
    job.parts = job.starts.length - 1 if job.starts.given else job.cuts.length + 1
    job.slab_tasks = job.out.shape[0]
    job.length = job.index.length
    if job.cuts.given:
        job.run_parts(job.slab_tasks * job.parts, job.slab_tasks * job.parts)
        return not job.failed
    if job.slab_tasks > 1:
        each = scatter_ns(job.index.length, job.values.shape[2])
        job.slab_tasks = min(job.slab_tasks, task_count(job.slab_tasks * each))
    job.run(job.slab_tasks * job.parts)
    return not job.failed
