"""Reductions and softmax over the groups of rows that share an index. See include/grouped.h.

Arrays are contiguous, (slab, row, column), of one real float dtype, and not empty. Sums are added
in double precision and rounded once.

`groups` is (targets, runs, order) as in `Groups`, and then nothing is written for an empty group.
Or it is an index with the group of each row. That is sorted here if `tables` is 0. Otherwise the
rows are divided into that many parts, each with a table of all the groups, so `tables` decides the
order of addition. An entry returns False, with results partly written, if a group is out of range.
"""

from libc.stdint cimport int32_t, int64_t
from libcpp cimport bool

from sptensor._core cimport dtypes
from sptensor._core.buffers cimport (
    FLOATING_DTYPES, Indices, as_indptr, bytes_of, bytes_to_fill, check_length, code_in,
    index_bytes, index_t, require,
)
from sptensor._core.elements cimport bfloat16, float16
from sptensor._core.index_array cimport IndexArray, as_index_array
from sptensor._core.runtime.threads cimport Job, share, task_count, workers
from sptensor._core.tuning cimport segment_reduce_ns

import numpy as np

from sptensor._core.runtime import pages


cdef extern from "grouped.h" namespace "sptensor::grouped" nogil:
    enum Algorithm:
        TOTAL, MEAN, MINIMUM, MAXIMUM, ARGMIN, ARGMAX, SOFTMAX, SOFTMAX_TANGENT

    enum Phase:
        FIND_PEAKS, SHARE_PEAKS, ACCUMULATE, FINISH, MAP_ROWS, ALL_PHASES

    const Py_ssize_t MAX_COLUMNS

    struct Operands:
        Algorithm algorithm
        char* out
        const char* values
        const char* weights
        int64_t* positions
        int64_t* counts
        Py_ssize_t count, size, width, missing
        IndexArray index, runs, order
        Py_ssize_t parts, table_bytes
        Phase phase
        void* job
        bool (*is_cancelled)(void* job) noexcept nogil

    Py_ssize_t slot_size[T](const T* tag, Algorithm algorithm, Py_ssize_t width)
    bool compute[T](
        const T* tag, Operands o, Py_ssize_t slab, Py_ssize_t first, Py_ssize_t last, char* slots
    )
    void divide_rows "sptensor::grouped::divide"[T](
        const T* tag, Operands o, const int64_t* divisors, Py_ssize_t first, Py_ssize_t last
    )


cdef int FLOATS = FLOATING_DTYPES | 1 << <int>dtypes.FLOAT16 | 1 << <int>dtypes.BFLOAT16
cdef object BYTE = np.dtype("u1"), INT32 = np.dtype("i4")
cdef dict REDUCTIONS = {"sum": TOTAL, "mean": MEAN, "min": MINIMUM, "max": MAXIMUM}


cdef bool is_cancelled(void* job) noexcept nogil:
    return (<Job>job).is_cancelled()


cdef int counting_sort(
    const index_t* index, Py_ssize_t count, size_t size, int32_t* runs, int32_t* order
) noexcept nogil:
    """Returns -1 for an index out of range, 0 for one that is sorted already, and otherwise 1.

    `runs` has size + 2 zeros, and `order` has room for a copy of the index after its own end.
    """
    cdef int32_t* copy = order + count
    cdef size_t group, previous = 0
    cdef Py_ssize_t k
    cdef int descends = 0
    for k in range(count):
        group = index[k]
        if group >= size:
            return -1
        descends |= group < previous
        copy[k] = previous = group
        runs[group + 2] += 1
    for group in range(size):  # To sort, each group's end starts as its beginning.
        runs[group + 2] += runs[group + 1]
    if not descends:
        for group in range(size):
            runs[group + 1] = runs[group + 2]
        return 0
    for k in range(count):
        order[runs[copy[k] + 1]] = k
        runs[copy[k] + 1] += 1
    return 1


cdef class Work(Job):
    cdef Operands o
    cdef dtypes.Code code
    cdef Py_ssize_t slabs, slab_tasks
    cdef Indices pointers
    cdef object scratch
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

    cdef bint sort(self, index) except -1:
        cdef Py_ssize_t count = self.o.count, size = self.o.size
        require(count < 2**31 and size < 2**31, "under 2**31 rows and groups to sort")
        cdef char* start = index_bytes(index, count)
        runs, self.scratch = pages.empty(size + 2, INT32, True), pages.empty(2 * count, INT32)
        cdef int32_t* ends = <int32_t*>bytes_to_fill(runs)
        cdef int32_t* order = <int32_t*>bytes_to_fill(self.scratch)
        cdef int state = (
            counting_sort(<int64_t*>start, count, size, ends, order)
            if index.itemsize == 8
            else counting_sort(<int32_t*>start, count, size, ends, order)
        )
        if state < 0:
            return False
        self.pointers = as_indptr(runs[: size + 1], count)
        self.o.runs.start, self.o.order.start = ends, order if state else NULL
        return True

    cdef int make_tables(self, index, Py_ssize_t parts) except -1:
        require(self.o.width <= MAX_COLUMNS, "rows that are narrow enough for a table")
        require(0 < parts <= 1024 and (parts == 1 or self.slabs == 1), "parts of only one slab")
        index_bytes(index, self.o.count)
        self.o.index, self.o.parts = as_index_array(index), parts
        cdef Py_ssize_t slot = slot_size(<float*>NULL, self.o.algorithm, self.o.width)
        if self.code == dtypes.FLOAT64:
            slot = slot_size(<double*>NULL, self.o.algorithm, self.o.width)
        # Python's integers cannot overflow. No two tables share a cache line.
        self.o.table_bytes = (<object>self.o.size * slot + 127) // 64 * 64
        self.scratch = pages.empty(<object>self.o.table_bytes * parts * self.slab_tasks, BYTE)
        self.tables = bytes_to_fill(self.scratch)
        if parts > 1:
            self.o.phase = FIND_PEAKS if self.o.algorithm == SOFTMAX else ACCUMULATE
        return 0

    cdef bint launch(self, groups, Py_ssize_t size, Py_ssize_t tables) except -1:
        cdef double each = segment_reduce_ns(self.o.count, 4 * self.o.width)
        if self.o.algorithm == SOFTMAX or self.o.algorithm == SOFTMAX_TANGENT:
            each *= 3
        require(size > 0, "a group")
        self.o.size, self.o.phase = size, ALL_PHASES
        if tables:
            threads = workers(each * self.slabs)
            self.slab_tasks = min(self.slabs, threads)
            self.make_tables(groups, tables)
            self.run(tables * self.slab_tasks, threads)
            return not self.failed
        if isinstance(groups, tuple):
            targets, runs, order = groups
            self.pointers = as_indptr(runs, self.o.count, len(targets))
            if order is not None:
                index_bytes(order, self.o.count)
            self.o.index, self.o.runs = as_index_array(targets), as_index_array(runs)
            self.o.order = as_index_array(order)
        elif not self.sort(groups):
            return False
        self.o.parts = task_count(each)
        self.slab_tasks = min(self.slabs, task_count(each * self.slabs))
        self.run(self.o.parts * self.slab_tasks)
        return not self.failed

    cdef Py_ssize_t next_round(self) noexcept nogil:
        cdef bint maps_rows = self.o.algorithm == SOFTMAX or self.o.algorithm == SOFTMAX_TANGENT
        if self.failed or <int>self.o.phase >= <int>(MAP_ROWS if maps_rows else FINISH):
            return 0
        self.o.phase = <Phase>(<int>self.o.phase + 1)
        return self.o.parts

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t batch = task // self.o.parts, part = task % self.o.parts
        cdef Py_ssize_t slab = share(self.slabs, batch, self.slab_tasks), first = part, last = 0
        cdef char* slots = self.tables + batch * self.o.table_bytes
        cdef bint in_range = False
        if self.tables == NULL:
            first = self.pointers.first_row(part, self.o.parts)
            last = self.pointers.first_row(part + 1, self.o.parts)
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


def reduce(str op, out, values, groups, Py_ssize_t tables, record=None, Py_ssize_t missing=-1):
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
        job.o.algorithm = ARGMIN if op == "min" else ARGMAX
        job.o.positions = <int64_t*>bytes_to_fill(record, dtypes.INT64, out.size)
    job.o.missing = missing
    return job.launch(groups, out.shape[1], tables)


def softmax(out, values, groups, Py_ssize_t tables, Py_ssize_t size, weights=None):
    """out = the softmax of `values` within each group

    With `weights`, which are a softmax, `out` is its derivative in the direction of `values`.
    """
    cdef Work job = Work.__new__(Work)
    job.prepare(SOFTMAX if weights is None else SOFTMAX_TANGENT, out, values)
    check_length(out.shape[1], job.o.count)
    if weights is not None:
        job.o.weights = bytes_of(weights, job.code, values.size)
    return job.launch(groups, size, tables)


cdef class Division(Work):
    cdef const int64_t* divisors

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t first = share(self.slabs * self.o.count, task, self.o.parts)
        cdef Py_ssize_t last = share(self.slabs * self.o.count, task + 1, self.o.parts)
        if self.code == dtypes.FLOAT32:
            divide_rows(<float*>NULL, self.o, self.divisors, first, last)
        elif self.code == dtypes.FLOAT64:
            divide_rows(<double*>NULL, self.o, self.divisors, first, last)
        elif self.code == dtypes.FLOAT16:
            divide_rows(<float16*>NULL, self.o, self.divisors, first, last)
        elif self.code == dtypes.BFLOAT16:
            divide_rows(<bfloat16*>NULL, self.o, self.divisors, first, last)


def divide(out, values, divisors):
    """out[:, g] = values[:, g] / divisors[g], for int64 divisors"""
    cdef Division job = Division.__new__(Division)
    job.prepare(MEAN, out, values)
    check_length(out.shape[1], job.o.count)
    job.divisors = <const int64_t*>bytes_of(divisors, dtypes.INT64, job.o.count)
    job.o.phase = ALL_PHASES
    job.o.parts = task_count(segment_reduce_ns(job.slabs * job.o.count, 4 * job.o.width))
    job.run(job.o.parts)
