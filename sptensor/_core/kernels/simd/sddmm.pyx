"""SDDMM, the sampled dense-dense matrix product: dot products of chosen pairs of rows."""

from cython cimport floating

from sptensor._core.buffers cimport (
    ANY, ConstRows, Indices, Rows, as_indices, as_rows, bytes_of, bytes_to_fill, check_length,
    code_in, index_t, require,
)
from sptensor._core.dtypes cimport Code, without_sign
from sptensor._core.elements cimport dot_rows, number, summand
from sptensor._core.intrinsics cimport prefetch_row
from sptensor._core.runtime.threads cimport Job, share, task_count
from sptensor._core.tuning cimport LARGE_L2_BYTES, SPECIALISED, row_product_ns, rows_ahead

include "../by_dtype.pxi"


cdef class Work(Job):
    cdef Rows out
    cdef ConstRows left, right
    cdef Indices rows, columns
    cdef Py_ssize_t tasks
    cdef Code code

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        kernel_for(self.code, self, task)


cdef inline void multiply_range(
    summand* out,
    ConstRows left,
    ConstRows right,
    const index_t[::1] rows,
    const index_t[::1] columns,
    Py_ssize_t start,
    Py_ssize_t stop,
    Py_ssize_t row_bytes,
) noexcept nogil:
    cdef Py_ssize_t width = row_bytes // sizeof(summand), size = min(row_bytes, 1024), k
    cdef Py_ssize_t ahead = rows_ahead(size), last_ahead = 0
    if (left.shape[1] + right.shape[1]) * row_bytes > LARGE_L2_BYTES:
        last_ahead = stop - ahead
    for k in range(start, stop):
        if k < last_ahead:
            prefetch_row(&right[0, columns[k + ahead], 0], size)
        dot_rows(out + k, <summand*>&left[0, rows[k], 0], <summand*>&right[0, columns[k], 0], width)


cdef void multiply(
    summand* out, Work job, const index_t[::1] rows, const index_t[::1] columns, Py_ssize_t task
) noexcept nogil:
    """Common widths get unrolled loops: 1.1 to 1.3x for 16 to 128 float32 columns."""
    cdef Py_ssize_t start = share(rows.shape[0], task, job.tasks), size = job.left.shape[2]
    cdef Py_ssize_t stop = share(rows.shape[0], task + 1, job.tasks)
    if summand in floating and SPECIALISED and size == 64:
        multiply_range(out, job.left, job.right, rows, columns, start, stop, 64)
    elif summand in floating and SPECIALISED and size == 128:
        multiply_range(out, job.left, job.right, rows, columns, start, stop, 128)
    elif summand in floating and SPECIALISED and size == 256:
        multiply_range(out, job.left, job.right, rows, columns, start, stop, 256)
    elif summand in floating and SPECIALISED and size == 512:
        multiply_range(out, job.left, job.right, rows, columns, start, stop, 512)
    else:
        multiply_range(out, job.left, job.right, rows, columns, start, stop, size)


cdef void kernel(number* _tag, Work job, Py_ssize_t task) noexcept nogil:
    cdef number* out = <number*>&job.out[0, 0, 0]
    if number in summand:
        if job.rows.is_wide:
            multiply[number, int64_t](out, job, job.rows.wide, job.columns.wide, task)
        else:
            multiply[number, int32_t](out, job, job.rows.narrow, job.columns.narrow, task)


def sddmm(out, left, rows, right, columns):
    """out[k] = sum(left[rows[k]] * right[columns[k]])

    The values have one dtype and are not empty, and the indices have one width. It is quickest
    if `rows` ascend. O(len(out) * width).
    """
    cdef Work job = Work.__new__(Work)
    cdef Code code = code_in(out)
    job.rows = as_indices(rows)
    bytes_of(columns, code_in(rows), job.rows.length)
    bytes_to_fill(out, code, job.rows.length)
    job.out, job.columns = as_rows(out), as_indices(columns)
    job.left, job.right = as_rows(left, code, ANY, ANY, 1), as_rows(right, code, ANY, ANY, 1)
    check_length(job.right.shape[2], job.left.shape[2])
    require(job.left.shape[2] > 0, "rows that are not empty")
    job.code = without_sign(code)
    job.tasks = task_count(row_product_ns(job.rows.length, job.left.shape[2]))
    job.run(job.tasks)
