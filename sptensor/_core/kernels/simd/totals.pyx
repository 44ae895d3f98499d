"""Sums of groups of rows of integers, added in 64 bits. include/totals.h computes them.

Arrays are contiguous, and (slab, row, column). The values are bools or integers of under 64 bits,
and `out` is int64 or uint64.
"""

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libcpp cimport bool

from sptensor._core cimport dtypes
from sptensor._core.buffers cimport (
    Indices, as_indptr, bytes_of, bytes_to_fill, check_length, code_in, index_bytes, require
)
from sptensor._core.elements cimport boolean
from sptensor._core.index_array cimport IndexArray, as_index_array
from sptensor._core.runtime.threads cimport Job, share, task_count
from sptensor._core.tuning cimport POLL_STEPS, segment_reduce_ns


cdef extern from "totals.h" namespace "sptensor" nogil:
    struct Summation:
        char* out
        const char* values
        Py_ssize_t width

    void sum_runs[T](
        const T* tag, Summation s, IndexArray runs, IndexArray order, IndexArray targets,
        Py_ssize_t first, Py_ssize_t last,
    )
    bool add_to_table[T, I](
        const T* tag, Summation s, size_t rows, const I* index, Py_ssize_t start, Py_ssize_t stop,
    )


ctypedef fused narrow_t:
    boolean
    uint8_t
    uint16_t
    uint32_t
    int8_t
    int16_t
    int32_t

cdef int SIGNED = (
    1 << <int>dtypes.BOOL | 1 << <int>dtypes.INT8 | 1 << <int>dtypes.INT16 | 1 << <int>dtypes.INT32
)
cdef int UNSIGNED = 1 << <int>dtypes.UINT8 | 1 << <int>dtypes.UINT16 | 1 << <int>dtypes.UINT32


cdef class Work(Job):
    cdef Summation first_slab
    cdef Py_ssize_t slabs, rows, count, out_stride, value_stride, slab_tasks, parts
    cdef dtypes.Code code
    # By runs.
    cdef Indices pointers
    cdef IndexArray runs, order, targets
    # By a table.
    cdef IndexArray index
    cdef bint failed

    def __cinit__(self, out, values):
        self.code = code_in(values, SIGNED | UNSIGNED)
        self.first_slab.values = bytes_of(values)
        self.first_slab.out = bytes_to_fill(
            out, dtypes.INT64 if SIGNED >> self.code & 1 else dtypes.UINT64
        )
        require(out.ndim == values.ndim == 3 and out.size > 0, "three axes, and a result to fill")
        self.slabs, self.rows, self.first_slab.width = out.shape
        check_length(len(values), self.slabs)
        check_length(values.shape[2], self.first_slab.width)
        self.count = values.shape[1]
        self.out_stride, self.value_stride = out.nbytes // self.slabs, values.nbytes // self.slabs

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        if self.code == dtypes.BOOL:
            kernel(<boolean*>NULL, self, task)
        elif self.code == dtypes.UINT8:
            kernel(<uint8_t*>NULL, self, task)
        elif self.code == dtypes.UINT16:
            kernel(<uint16_t*>NULL, self, task)
        elif self.code == dtypes.UINT32:
            kernel(<uint32_t*>NULL, self, task)
        elif self.code == dtypes.INT8:
            kernel(<int8_t*>NULL, self, task)
        elif self.code == dtypes.INT16:
            kernel(<int16_t*>NULL, self, task)
        elif self.code == dtypes.INT32:
            kernel(<int32_t*>NULL, self, task)


cdef void sum_in_table(narrow_t* tag, Work job) noexcept nogil:
    cdef Summation s = job.first_slab
    cdef Py_ssize_t step = POLL_STEPS // s.width + 1, start = 0, stop
    while start < job.count and not job.is_cancelled():
        stop = min(start + step, job.count)
        if not (
            add_to_table(tag, s, job.rows, <int64_t*>job.index.start, start, stop)
            if job.index.is_wide
            else add_to_table(tag, s, job.rows, <int32_t*>job.index.start, start, stop)
        ):
            job.failed = True
            return
        start = stop


cdef void kernel(narrow_t* tag, Work job, Py_ssize_t task) noexcept nogil:
    if job.index.start != NULL:
        sum_in_table(tag, job)
        return
    cdef Py_ssize_t group = task // job.parts, part = task % job.parts, slab
    cdef Py_ssize_t first = job.pointers.first_row(part, job.parts)
    cdef Py_ssize_t last = job.pointers.first_row(part + 1, job.parts)
    cdef Summation s = job.first_slab
    for slab in range(
        share(job.slabs, group, job.slab_tasks), share(job.slabs, group + 1, job.slab_tasks)
    ):
        s.out = job.first_slab.out + slab * job.out_stride
        s.values = job.first_slab.values + slab * job.value_stride
        sum_runs(tag, s, job.runs, job.order, job.targets, first, last)


def by_runs(out, values, runs, order, targets):
    """out[:, targets[r]] = sum(values[:, order[runs[r]:runs[r + 1]]])"""
    cdef Work job = Work(out, values)
    job.pointers = as_indptr(runs, job.count, len(targets))
    if order is not None:
        index_bytes(order, job.count)
    job.runs, job.order = as_index_array(runs), as_index_array(order)
    job.targets = as_index_array(targets)
    require(
        not len(targets) or 0 <= job.targets[0] <= job.targets[len(targets) - 1] < job.rows,
        "ascending targets within the result",
    )
    cdef double each = segment_reduce_ns(job.count, job.first_slab.width * values.itemsize)
    job.parts = task_count(each)
    job.slab_tasks = min(job.slabs, task_count(each * job.slabs))
    job.run(job.parts * job.slab_tasks)


def by_table(out, values, index):
    """out[0, r] += sum(values[0, index == r]), for one slab"""
    cdef Work job = Work(out, values)
    check_length(job.slabs, 1)
    index_bytes(index, job.count)
    job.index = as_index_array(index)
    job.run(1)
    require(not job.failed, "a row of the result for each index")
