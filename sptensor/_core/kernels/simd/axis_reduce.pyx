"""Axis reductions, in double precision or 64-bit integers whatever the values are.

Values are widened a block at a time, so the reductions are compiled for four types, not sixteen.
"""

cimport cython
from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
)

from sptensor._core cimport dtypes, elements
from sptensor._core.buffers cimport (
    Indices, as_indices, as_indptr, bytes_of, bytes_to_fill, check_length, code_in, index_t,
    require,
)
from sptensor._core.dtypes cimport Code
from sptensor._core.elements cimport complex128
from sptensor._core.runtime.threads cimport Job, share, task_count, workers
from sptensor._core.tuning cimport POLL_STEPS, label_total_ns, segment_total_ns


cdef extern from "axis_reduce.h" namespace "sptensor" nogil:
    enum Reduction:
        ADD
        MINIMUM
        MAXIMUM
        NAN_MINIMUM
        NAN_MAXIMUM
        SQUARES
        COUNT

    void as_totals[W, T](W* out, const T* x, Py_ssize_t count)
    void fold_into[W, T](Reduction op, W* total, const T* x, const W* centre)
    void fold_span[W](Reduction op, W* total, const W* x, Py_ssize_t count, const W* centre)


ctypedef fused total_t:
    int64_t
    uint64_t
    double
    complex128

cdef enum:
    BLOCK = 1024

# Sets of dtypes: those of totals, and those of the values that each kind of total holds.
cdef enum:
    INTEGER_TOTALS = 1 << <int>Code.INT64 | 1 << <int>Code.UINT64
    INEXACT_TOTALS = 1 << <int>Code.FLOAT64 | 1 << <int>Code.COMPLEX128
    COMPLEX = 1 << <int>Code.COMPLEX32 | 1 << <int>Code.COMPLEX64 | 1 << <int>Code.COMPLEX128
    IN_UINT64 = (2 << <int>Code.UINT64) - 1
    IN_INT64 = (2 << <int>Code.INT64) - 1 - (1 << <int>Code.UINT64)

cdef tuple OPS = ("sum", "min", "max", "nanmin", "nanmax", "squares", "tally")


@cython.final
cdef class Work(Job):
    cdef char* totals
    cdef const char* values
    cdef const char* centres
    cdef Indices labels, runs
    cdef Py_ssize_t count, width, size, groups, partial_size, tasks
    cdef Code code, total_code
    cdef Reduction op
    cdef bint failed

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        if self.total_code == dtypes.FLOAT64:
            choose_op(<double*>self.totals, self, task)
        elif self.total_code == dtypes.INT64:
            choose_op(<int64_t*>self.totals, self, task)
        elif self.total_code == dtypes.UINT64:
            choose_op(<uint64_t*>self.totals, self, task)
        elif self.total_code == dtypes.COMPLEX128:
            choose_op(<complex128*>self.totals, self, task)


cdef total_t* widen(total_t* buffer, Work job, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    cdef char* x = <char*>job.values + start * job.size
    cdef Code code = job.code
    if code == job.total_code:
        return <total_t*>x
    if total_t is complex128:
        if code == dtypes.COMPLEX64:
            as_totals(buffer, <elements.complex64*>x, count)
        elif code == dtypes.COMPLEX32:
            as_totals(buffer, <elements.complex32*>x, count)
    elif code == dtypes.BOOL:
        as_totals(buffer, <elements.boolean*>x, count)
    elif code == dtypes.UINT8:
        as_totals(buffer, <uint8_t*>x, count)
    elif code == dtypes.UINT16:
        as_totals(buffer, <uint16_t*>x, count)
    elif code == dtypes.UINT32:
        as_totals(buffer, <uint32_t*>x, count)
    elif code == dtypes.INT8:
        as_totals(buffer, <int8_t*>x, count)
    elif code == dtypes.INT16:
        as_totals(buffer, <int16_t*>x, count)
    elif code == dtypes.INT32:
        as_totals(buffer, <int32_t*>x, count)
    elif total_t is double:
        if code == dtypes.UINT64:
            as_totals(buffer, <uint64_t*>x, count)
        elif code == dtypes.INT64:
            as_totals(buffer, <int64_t*>x, count)
        elif code == dtypes.FLOAT16:
            as_totals(buffer, <elements.float16*>x, count)
        elif code == dtypes.BFLOAT16:
            as_totals(buffer, <elements.bfloat16*>x, count)
        elif code == dtypes.FLOAT32:
            as_totals(buffer, <float*>x, count)
    return buffer


cdef inline void fold_runs(total_t* totals, Reduction op, Work job, Py_ssize_t task) noexcept nogil:
    cdef total_t buffer[BLOCK]
    cdef total_t* block = buffer
    cdef total_t* centres = <total_t*>job.centres
    cdef Py_ssize_t first = job.runs.first_row(task, job.tasks)
    cdef Py_ssize_t last = job.runs.first_row(task + 1, job.tasks), end = job.runs.at(last)
    cdef Py_ssize_t low = 0, high = 0, run, start, stop, count
    for run in range(first, last):
        start, stop = job.runs.at(run), job.runs.at(run + 1)
        # Blocks count from the start of the run, so its sum does not depend on the tasks.
        while start < stop:
            count = min(stop - start, <Py_ssize_t>BLOCK)
            if start + count > high:
                low = start
                high = start + count if count > BLOCK // 8 else min(start + BLOCK, end)
                block = widen(&buffer[0], job, low, high - low)
            fold_span(op, totals + run, block + (start - low), count, centres + run)
            start += count


cdef inline void fold_scalars(
    total_t* totals, Reduction op, Work job, const index_t* labels, Py_ssize_t start,
    Py_ssize_t stop,
) noexcept nogil:
    cdef total_t buffer[BLOCK]
    cdef total_t* block = buffer
    cdef total_t* centres = <total_t*>job.centres
    cdef const float* floats = <float*>job.values
    cdef Py_ssize_t count, k
    cdef size_t groups = job.groups, label
    # float32 is added with no buffer: 1.2x for the column sums of 1 M entries.
    if total_t is double and op == ADD and job.code == dtypes.FLOAT32:
        while start + 4 <= stop:
            for k in range(4):
                label = labels[start + k]
                if label >= groups:
                    job.failed = True
                    return
                fold_into(op, totals + label, floats + start + k, centres)
            start += 4
    while start < stop:
        count = min(stop - start, <Py_ssize_t>BLOCK)
        if op != COUNT:
            block = widen(&buffer[0], job, start, count)
        for k in range(count):
            label = labels[start + k]
            if label >= groups:
                job.failed = True
                return
            fold_into(op, totals + label, block + k, centres + label)
        start += count


cdef inline void fold_rows(
    total_t* totals, Reduction op, Work job, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef total_t buffer[BLOCK]
    cdef total_t* block
    cdef total_t* centres = <total_t*>job.centres
    cdef Py_ssize_t width = job.width, entry, column, at, count, k
    for entry in range(start, stop):
        if <size_t>job.labels.at(entry) >= <size_t>job.groups:
            job.failed = True
            return
        column = 0
        while column < width:
            count = min(width - column, <Py_ssize_t>BLOCK)
            block = widen(&buffer[0], job, entry * width + column, count)
            at = job.labels.at(entry) * width + column
            for k in range(count):
                fold_into(op, totals + at + k, block + k, centres + at + k)
            column += count


cdef inline void fold(total_t* totals, Reduction op, Work job, Py_ssize_t task) noexcept nogil:
    cdef Py_ssize_t start = share(job.count, task, job.tasks)
    cdef Py_ssize_t stop = share(job.count, task + 1, job.tasks), end
    if job.runs.given:
        fold_runs(totals, op, job, task)
        return
    totals += task * job.partial_size
    while start < stop and not job.is_cancelled():
        end = min(start + POLL_STEPS // job.width + 1, stop)
        if job.width != 1:
            fold_rows(totals, op, job, start, end)
        elif job.labels.is_wide:
            fold_scalars(totals, op, job, <int64_t*>job.labels.start(), start, end)
        else:
            fold_scalars(totals, op, job, <int32_t*>job.labels.start(), start, end)
        start = end


cdef void choose_op(total_t* totals, Work job, Py_ssize_t task) noexcept nogil:
    if job.op == ADD:
        fold(totals, ADD, job, task)
    elif job.op == MINIMUM:
        fold(totals, MINIMUM, job, task)
    elif job.op == MAXIMUM:
        fold(totals, MAXIMUM, job, task)
    elif total_t is double and job.op == SQUARES:
        fold(totals, SQUARES, job, task)
    elif total_t is int64_t and job.op == COUNT:
        fold(totals, COUNT, job, task)
    elif total_t is double or total_t is complex128:
        fold(totals, job.op, job, task)


cdef Work job_for(str op, totals, values, centres):
    cdef Work job = Work.__new__(Work)
    job.op = <Reduction><int>OPS.index(op)
    if job.op == COUNT:
        job.total_code, job.code = code_in(totals, 1 << <int>Code.INT64), code_in(values)
    else:
        job.total_code = code_in(totals, INEXACT_TOTALS | (job.op <= MAXIMUM) * INTEGER_TOTALS)
        job.code = code_in(values, dtypes_held_by(job.total_code))
    job.totals = bytes_to_fill(totals)
    job.values = bytes_of(values)
    job.size = values.itemsize
    job.count = len(values)
    job.centres = bytes_of(centres, job.total_code) if job.op == SQUARES else job.totals
    return job


cdef int dtypes_held_by(Code total) noexcept:
    if total == dtypes.FLOAT64:
        return ~COMPLEX
    if total == dtypes.INT64:
        return IN_INT64
    if total == dtypes.UINT64:
        return IN_UINT64
    return COMPLEX if total == dtypes.COMPLEX128 else 0


def by_segment(str op, totals, values, runs, centres=None):
    """totals[r] = op(totals[r], *values[runs[r]:runs[r + 1]]), for scalar values

    Complex values need complex128 totals. Real ones may have float64 totals, or for "sum", "min"
    and "max" 64-bit integers that hold them. "tally" counts the values, and needs int64 totals.
    "squares" adds the squared distances from centres[r].
    """
    cdef Work job = job_for(op, totals, values, centres)
    check_length(values.size, job.count)
    job.runs = as_indptr(runs, job.count, totals.size)
    if job.op == SQUARES:
        check_length(centres.size, totals.size)
    job.labels = as_indices(None)
    job.tasks = task_count(segment_total_ns(job.count, job.runs.length))
    job.run(job.tasks)


def by_label(str op, partials, values, labels, centres=None):
    """As `by_segment`, but row k of the values is reduced into row labels[k].

    Each of the `partials` is a flat copy of the totals, and takes an equal share of the entries.
    """
    cdef Work job = job_for(op, partials, values, centres)
    job.runs = as_indices(None)
    job.tasks, job.partial_size = partials.shape
    size = min(job.partial_size, centres.size) if job.op == SQUARES else job.partial_size
    require(job.tasks > 0 and values.size > 0, "partials and values that are not empty")
    job.labels = as_indices(labels, job.count)
    job.width = values.size // job.count
    job.groups = size // job.width
    job.run(job.tasks, workers(label_total_ns(values.size)))
    require(not job.failed, "a total for each label")
