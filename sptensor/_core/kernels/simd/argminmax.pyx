"""Segmented argmin and argmax: the position of the first extreme in each run of rows."""

cimport cython
from libc.string cimport memcpy

from sptensor._core.buffers cimport (
    ANY, ConstRows, Indices, Rows, as_indices, as_indptr, as_rows, code_in, optional_indices,
    require,
)
from sptensor._core.dtypes cimport Code
from sptensor._core.elements cimport MAX, MIN, Op, beats, number, op_named
from sptensor._core.intrinsics cimport prefetch_row
from sptensor._core.runtime.threads cimport SlabJob
from sptensor._core.tuning cimport arg_reduce_ns, rows_ahead

include "../by_dtype.pxi"

cdef enum:
    TILE = 256


@cython.final
cdef class Work(SlabJob):
    cdef Rows out
    cdef ConstRows values
    cdef Indices runs, order, targets
    cdef Code code
    cdef Op op
    cdef bint failed

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        kernel_for(self.code, self, task)

    cdef inline Py_ssize_t source(self, Py_ssize_t k) noexcept nogil:
        return self.order.at(k) if self.order.given else k


cdef inline void update_best(
    Op op, number* best, int64_t* positions, number* row, int64_t position, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t c
    cdef bint wins
    for c in range(width):
        wins = beats(op, row + c, best + c)
        positions[c] = position if wins else positions[c]
        best[c] = row[c] if wins else best[c]


cdef void kernel(number* _tag, Work job, Py_ssize_t task) noexcept nogil:
    cdef number best[TILE]
    cdef int64_t positions[TILE]
    cdef Py_ssize_t slab = job.slab_of(task), part = job.part_of(task)
    cdef Py_ssize_t first = job.runs.first_row(part, job.parts)
    cdef Py_ssize_t last = job.runs.first_row(part + 1, job.parts), end = job.runs.at(last)
    cdef Py_ssize_t columns = job.values.shape[2] // sizeof(number), column = 0
    cdef Py_ssize_t width, offset, size, ahead, run, start, k, c
    cdef number* row
    while column < columns:
        width = min(<Py_ssize_t>TILE, columns - column)
        offset, size = column * sizeof(number), width * sizeof(number)
        ahead = rows_ahead(size)
        for run in range(first, last):
            start = job.runs.at(run)
            if <size_t>job.targets.at(run) >= <size_t>job.out.shape[1]:
                job.failed = True
                return
            for k in range(start, job.runs.at(run + 1)):
                if k + ahead < end:
                    prefetch_row(&job.values[slab, job.source(k + ahead), offset], size)
                row = <number*>&job.values[slab, job.source(k), offset]
                if k == start:
                    for c in range(width):
                        best[c] = row[c]
                        positions[c] = job.source(k)
                elif job.op == MIN:
                    update_best(MIN, best, positions, row, job.source(k), width)
                elif job.op == MAX:
                    update_best(MAX, best, positions, row, job.source(k), width)
            memcpy(&job.out[slab, job.targets.at(run), 8 * column], positions, 8 * width)
        column += width


def arg_reduce_segments(str op, out, values, runs, order, targets):
    """out[:, targets[r]] = the position, among order[runs[r]:runs[r + 1]], of the first extreme

    `op` is "min" or "max", `out` is int64, and no run is empty.
    """
    cdef Work job = Work.__new__(Work)
    job.op = op_named(op)
    require(job.op == MIN or job.op == MAX, "'min' or 'max'")
    job.code = code_in(values)
    job.values = as_rows(values)
    cdef Py_ssize_t width = job.values.shape[2] // values.itemsize
    job.out = as_rows(out, dtypes.INT64, ANY, width, job.values.shape[0])
    job.order = optional_indices(order, job.values.shape[1])
    job.targets = as_indices(targets)
    job.runs = as_indptr(runs, job.values.shape[1], job.targets.length)
    job.run_slabs(job.out.shape[0], arg_reduce_ns(job.values.shape[1], job.values.shape[2]))
    require(not job.failed, "a row of the result for each target")
