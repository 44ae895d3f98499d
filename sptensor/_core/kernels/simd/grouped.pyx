"""Reductions and softmax over the groups of rows that share an index. See include/grouped.h.

Arrays are contiguous, (slab, row, column), of one real float dtype, and not empty. Sums are added
in double precision and rounded once.

`groups` is either an index with the group of each row, or (targets, runs, order) as in `Groups`.
The first keeps a table of all `size` groups, with threads only across slabs. The second shares the
groups among threads, and writes nothing for the empty ones. Each entry returns False, with its
results partly written, if a group is out of range.
"""

from libc.stdint cimport int64_t
from libcpp cimport bool

from sptensor._core cimport dtypes
from sptensor._core.buffers cimport (
    FLOATING_DTYPES, Indices, as_indptr, bytes_of, bytes_to_fill, check_length, code_in,
    index_bytes, require,
)
from sptensor._core.elements cimport bfloat16, float16
from sptensor._core.index_array cimport IndexArray, as_index_array
from sptensor._core.runtime.threads cimport Job, share, task_count, workers
from sptensor._core.tuning cimport segment_reduce_ns

from sptensor._core.runtime import pages


cdef extern from "grouped.h" namespace "sptensor::grouped" nogil:
    enum Algorithm:
        TOTAL, MEAN, MINIMUM, MAXIMUM, SOFTMAX, SOFTMAX_TANGENT

    struct Operands:
        Algorithm algorithm
        char* out
        const char* values
        const char* weights
        int64_t* positions
        int64_t* counts
        Py_ssize_t count, size, width, missing
        IndexArray index, runs, order
        void* job
        bool (*is_cancelled)(void* job) noexcept nogil

    Py_ssize_t slot_size[T](const T* tag, Algorithm algorithm, Py_ssize_t width)
    bool compute[T](
        const T* tag, Operands o, Py_ssize_t slab, Py_ssize_t first, Py_ssize_t last, char* slots
    )


cdef int FLOATS = FLOATING_DTYPES | 1 << <int>dtypes.FLOAT16 | 1 << <int>dtypes.BFLOAT16
cdef dict REDUCTIONS = {"sum": TOTAL, "mean": MEAN, "min": MINIMUM, "max": MAXIMUM}


cdef bool is_cancelled(void* job) noexcept nogil:
    return (<Job>job).is_cancelled()


cdef class Work(Job):
    cdef Operands o
    cdef dtypes.Code code
    cdef Py_ssize_t slabs, slab_tasks, parts, table_bytes
    cdef Indices pointers
    cdef char* tables
    cdef bint failed

    cdef int prepare(self, Algorithm algorithm, out, values) except -1:
        self.o.algorithm, self.o.job, self.o.is_cancelled = algorithm, <void*>self, is_cancelled
        self.code = code_in(values, FLOATS)
        self.o.values, self.o.out = bytes_of(values), bytes_to_fill(out, self.code)
        require(out.ndim == values.ndim == 3, "three axes")
        require(out.size > 0 and values.size > 0, "values and a result")
        self.slabs, self.o.count, self.o.width = values.shape
        check_length(len(out), self.slabs)
        check_length(out.shape[2], self.o.width)
        return 0

    cdef bint launch(self, groups, Py_ssize_t size) except -1:
        cdef double each = segment_reduce_ns(self.o.count, 4 * self.o.width)
        if self.o.algorithm == SOFTMAX or self.o.algorithm == SOFTMAX_TANGENT:
            each *= 3
        require(size > 0, "a group")
        self.o.size, self.parts = size, 1
        if isinstance(groups, tuple):
            targets, runs, order = groups
            self.pointers = as_indptr(runs, self.o.count, len(targets))
            if order is not None:
                index_bytes(order, self.o.count)
            self.o.index, self.o.runs = as_index_array(targets), as_index_array(runs)
            self.o.order = as_index_array(order)
            self.parts = task_count(each)
            self.slab_tasks = min(self.slabs, task_count(each * self.slabs))
        else:
            index_bytes(groups, self.o.count)
            self.o.index = as_index_array(groups)
            self.slab_tasks = min(self.slabs, workers(each * self.slabs))
            slot = slot_size(<float*>NULL, self.o.algorithm, self.o.width)
            if self.code == dtypes.FLOAT64:
                slot = slot_size(<double*>NULL, self.o.algorithm, self.o.width)
            # The tables lie a cache line apart. Python's integers cannot overflow.
            self.table_bytes = <object>size * slot + 64
            tables = pages.empty(<object>self.slab_tasks * self.table_bytes, "u1")
            self.tables = bytes_to_fill(tables)
        self.run(self.parts * self.slab_tasks)
        return not self.failed

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t batch = task // self.parts, part = task % self.parts, first = 0, last = 0
        cdef Py_ssize_t slab = share(self.slabs, batch, self.slab_tasks)
        cdef char* slots = self.tables + batch * self.table_bytes
        cdef bint in_range = False
        if self.tables == NULL:
            first = self.pointers.first_row(part, self.parts)
            last = self.pointers.first_row(part + 1, self.parts)
        for slab in range(slab, share(self.slabs, batch + 1, self.slab_tasks)):
            if self.code == dtypes.FLOAT32:
                in_range = compute(<float*>NULL, self.o, slab, first, last, slots)
            elif self.code == dtypes.FLOAT64:
                in_range = compute(<double*>NULL, self.o, slab, first, last, slots)
            elif self.code == dtypes.FLOAT16:
                in_range = compute(<float16*>NULL, self.o, slab, first, last, slots)
            elif self.code == dtypes.BFLOAT16:
                in_range = compute(<bfloat16*>NULL, self.o, slab, first, last, slots)
            if not in_range or (slab % 256 == 255 and self.is_cancelled()):
                self.failed = True
                return


def reduce(str op, out, values, groups, record=None, Py_ssize_t missing=-1):
    """out[:, g] = the "sum", "mean", "min" or "max" of the rows of group g, or 0 if it has none

    `record` is int64. For a mean it gets the divisor of each group. For an extreme it is shaped as
    `out`, and gets the first row that holds it, or `missing`.
    """
    cdef Work job = Work.__new__(Work)
    require(op in REDUCTIONS, "'sum', 'mean', 'min' or 'max'")
    job.prepare(REDUCTIONS[op], out, values)
    if record is not None and op == "mean":
        job.o.counts = <int64_t*>bytes_to_fill(record, dtypes.INT64, out.shape[1])
    elif record is not None:
        require(op != "sum" and job.o.count < 2**31, "an extreme of under 2**31 rows")
        job.o.positions = <int64_t*>bytes_to_fill(record, dtypes.INT64, out.size)
    job.o.missing = missing
    return job.launch(groups, out.shape[1])


def softmax(out, values, groups, Py_ssize_t size, weights=None):
    """out = the softmax of `values` within each group

    With `weights`, which are a softmax, `out` is its derivative in the direction of `values`.
    """
    cdef Work job = Work.__new__(Work)
    job.prepare(SOFTMAX if weights is None else SOFTMAX_TANGENT, out, values)
    check_length(out.shape[1], job.o.count)
    if weights is not None:
        job.o.weights = bytes_of(weights, job.code, values.size)
    return job.launch(groups, size)
