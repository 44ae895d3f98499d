"""Where the first minimum or maximum of each run of rows is."""

cimport cython
from libc.string cimport memcpy

from sptensor._core.buffers cimport ConstRows, Indices, Rows, as_indices, as_rows
from sptensor._core.dtypes cimport Code, code_of
from sptensor._core.elements cimport MIN, MAX, Op, beats, number, op_named, prefetch_row, rows_ahead
from sptensor._core.runtime.threads cimport Job, task_count, workers

include "../by_dtype.pxi"

cdef enum:
    TILE = 256


@cython.final
cdef class Work(Job):
    cdef Rows out
    cdef ConstRows values
    cdef Indices runs, order, targets
    cdef Py_ssize_t parts
    cdef Code code
    cdef Op op

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        kernel_for(self.code, self, task)

    cdef inline Py_ssize_t source(self, Py_ssize_t k) noexcept nogil:
        return self.order.at(k) if self.order.given else k


cdef inline void challenge(
    Op op, number* best, int64_t* places, number* row, int64_t place, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t c
    cdef bint wins
    for c in range(width):
        wins = beats(op, row + c, best + c)
        places[c] = place if wins else places[c]
        best[c] = row[c] if wins else best[c]


cdef void kernel(number* _tag, Work job, Py_ssize_t task) noexcept nogil:
    cdef number best[TILE]
    cdef int64_t places[TILE]
    cdef Py_ssize_t slab = task // job.parts, part = task % job.parts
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
            for k in range(start, job.runs.at(run + 1)):
                if k + ahead < end:
                    prefetch_row(&job.values[slab, job.source(k + ahead), offset], size)
                row = <number*>&job.values[slab, job.source(k), offset]
                if k == start:
                    for c in range(width):
                        best[c] = row[c]
                        places[c] = job.source(k)
                elif job.op == MIN:
                    challenge(MIN, best, places, row, job.source(k), width)
                else:
                    challenge(MAX, best, places, row, job.source(k), width)
            memcpy(&job.out[slab, job.targets.at(run), 8 * column], places, 8 * width)
        column += width


def arg_reduce_segments(str op, out, values, runs, order, targets):
    """out[:, targets[r]] = the position, among order[runs[r]:runs[r + 1]], of the first extreme

    `op` is "min" or "max", `out` is int64, and no run is empty.
    """
    cdef Work job = Work.__new__(Work)
    job.out = as_rows(out)
    job.values = as_rows(values)
    job.runs = as_indices(runs)
    job.order = as_indices(order)
    job.targets = as_indices(targets)
    job.op = op_named(op)
    job.code = code_of(values.dtype)
    cdef double each_slab = job.values.shape[1] * (3 + 0.15 * job.values.shape[2])
    job.parts = task_count(each_slab)
    job.run(job.parts * job.out.shape[0], workers(each_slab * job.out.shape[0]))
