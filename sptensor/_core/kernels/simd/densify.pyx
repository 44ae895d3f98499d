"""CSR to dense: adding the entries into a matrix, or extracting one diagonal."""

from libc.string cimport memcpy, memset

from sptensor._core.buffers cimport (
    Indices, as_indices, as_indptr, bytes_of, bytes_to_fill, check_length, code_in, index_t,
    require,
)
from sptensor._core.dtypes cimport Code, without_sign
from sptensor._core.elements cimport SUM, Total, number, summand
from sptensor._core.runtime.threads cimport Job, share, task_count
from sptensor._core.tuning cimport L1_BYTES, MAX_LINEAR_SEARCH, clear_ns, csr_pass_ns, search_ns

include "../by_dtype.pxi"


cdef class Work(Job):
    cdef char* out
    cdef const char* data
    cdef const char* before
    cdef Indices indices, indptr
    cdef Py_ssize_t rows, width, offset, tasks
    cdef Code code
    cdef bint clears, is_diagonal, ascends, failed

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        kernel_for(self.code, self, task)


cdef inline void fill_rows(
    summand* out, Work job, const index_t[::1] indices, Py_ssize_t first, Py_ssize_t last
) noexcept nogil:
    cdef summand* data = <summand*>job.data
    cdef Py_ssize_t size = job.width * sizeof(summand), stop, row, k
    cdef Total[summand] total
    cdef summand* target
    while first < last:
        stop = min(first + 1 + L1_BYTES // size, last)
        if job.before != NULL:
            memcpy(job.out + first * size, job.before + first * size, (stop - first) * size)
        elif job.clears:
            memset(job.out + first * size, 0, (stop - first) * size)
        for row in range(first, stop):
            for k in range(job.indptr.at(row), job.indptr.at(row + 1)):
                if <size_t>indices[k] >= <size_t>job.width:
                    job.failed = True
                    return
                target = out + row * job.width + indices[k]
                total.load(target)
                total.fold(SUM, data + k)
                total.store(target)
        first = stop


cdef inline void fill_diagonal(
    summand* out, Work job, const index_t[::1] indices, Py_ssize_t first, Py_ssize_t last
) noexcept nogil:
    cdef Py_ssize_t position, wanted, start, stop, k
    cdef Total[summand] total
    for position in range(first, last):
        wanted = position + max(job.offset, 0)
        start, stop = job.indptr.at(wanted - job.offset), job.indptr.at(wanted - job.offset + 1)
        if job.ascends and stop - start > MAX_LINEAR_SEARCH:
            start = job.indices.first_at_least(wanted, start, stop)
            stop = job.indices.first_at_least(wanted + 1, start, stop)
        total.clear()
        for k in range(start, stop):
            if indices[k] == wanted:
                total.fold(SUM, <summand*>job.data + k)
        total.store(out + position)


cdef void fill(summand* out, Work job, const index_t[::1] indices, Py_ssize_t task) noexcept nogil:
    cdef Py_ssize_t first = share(job.rows, task, job.tasks)
    cdef Py_ssize_t last = share(job.rows, task + 1, job.tasks)
    if job.is_diagonal:
        fill_diagonal(out, job, indices, first, last)
    else:
        fill_rows(out, job, indices, first, last)


cdef void kernel(number* _tag, Work job, Py_ssize_t task) noexcept nogil:
    if number in summand:
        if job.indices.is_wide:
            fill[number, int64_t](<number*>job.out, job, job.indices.wide, task)
        else:
            fill[number, int32_t](<number*>job.out, job, job.indices.narrow, task)


cdef Work job_for(out, data, indices, indptr):
    cdef Work job = Work.__new__(Work)
    cdef Code code = code_in(data)
    job.indices = as_indices(indices)
    job.indptr = as_indptr(indptr, job.indices.length)
    job.data = bytes_of(data, code, job.indices.length)
    job.out = bytes_to_fill(out, code)
    job.code = without_sign(code)
    return job


def add_to_dense(out, data, indices, indptr, bint clears, before=None):
    """out[i, indices[k]] += data[k] for row i's entries in turn; `out` is not empty

    First `out` becomes a copy of `before`, or zeros if `clears` is set. Half types round each sum.
    """
    cdef Work job = job_for(out, data, indices, indptr)
    job.rows = job.indptr.length - 1
    require(out.size > 0, "a result that is not empty")
    check_length(len(out) if out.ndim > 1 else 1, job.rows)
    job.width = out.size // job.rows
    job.clears = clears
    if before is not None:
        job.before = bytes_of(before, code_in(out), out.size)
    job.tasks = min(task_count(csr_pass_ns(len(data), job.rows) + clear_ns(out.nbytes)), job.rows)
    job.run(job.tasks)
    require(not job.failed, "a column of the result for each index")


def diagonal(out, data, indices, indptr, Py_ssize_t offset, bint ascends):
    """Fill `out` with the elements at (i, i + offset). `ascends` says that rows are sorted."""
    cdef Work job = job_for(out, data, indices, indptr)
    job.rows = out.size
    require(not job.rows or job.rows - job.indptr.length < min(offset, 0), "a row for each element")
    job.is_diagonal, job.offset, job.ascends = True, offset, ascends
    job.tasks = task_count(search_ns(job.rows) if ascends else csr_pass_ns(len(data), job.rows))
    job.run(job.tasks)
