"""SpMV and SpMM for CSR: each row of the result is summed in registers by one thread."""

from cython cimport floating

from sptensor._core.buffers cimport ConstRows, Indices, Rows, as_indices, as_rows, index_t
from sptensor._core.dtypes cimport Code, code_of, without_sign
from sptensor._core.elements cimport (
    GatheredDot, Tile, Total, add_product, multiply_short_rows, number, summand,
)
from sptensor._core.intrinsics cimport prefetch, prefetch_row
from sptensor._core.runtime.threads cimport Job, task_count
from sptensor._core.tuning cimport (
    MAX_STENCIL_ROW, SPECIALISED, SPMV_ENTRIES_AHEAD, rows_ahead, spmm_ns, spmm_prefetches,
)

include "../by_dtype.pxi"


cdef class Work(Job):
    cdef Rows out
    cdef ConstRows data, dense
    cdef Indices indices, indptr
    cdef Py_ssize_t tasks
    cdef Code code
    cdef bint prefetches, is_stencil

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        kernel_for(self.code, self, task)


cdef inline void times_vector(
    summand* _tag,
    Work job,
    Rows out,
    const index_t[::1] indices,
    Py_ssize_t first,
    Py_ssize_t last,
) noexcept nogil:
    cdef summand* data = <summand*>&job.data[0, 0, 0]
    cdef summand* x = <summand*>&job.dense[0, 0, 0]
    cdef Total[summand] total
    cdef Py_ssize_t row, k
    for row in range(first, last):
        total.clear()
        for k in range(job.indptr.at(row), job.indptr.at(row + 1)):
            add_product(total, data + k, x + indices[k])
        total.store(<summand*>&out[0, row, 0])


cdef void times_real_vector(
    floating* out, Work job, const index_t[::1] indices, Py_ssize_t first, Py_ssize_t last
) noexcept nogil:
    """SpMV four entries at a time. It reads past a row, so four more entries must follow."""
    cdef floating* data = <floating*>&job.data[0, 0, 0]
    cdef floating* x = <floating*>&job.dense[0, 0, 0]
    cdef GatheredDot[floating] even, odd
    cdef Py_ssize_t row, k, stop = job.indptr.at(first)
    for row in range(first, last):
        k = stop
        stop = job.indptr.at(row + 1)
        even.clear()
        odd.clear()
        while True:
            prefetch(data + k + SPMV_ENTRIES_AHEAD)
            prefetch(&indices[k] + SPMV_ENTRIES_AHEAD)
            if k + 8 >= stop:
                break
            even.add_four(data + k, &indices[k], x)
            odd.add_four(data + k + 4, &indices[k + 4], x)
            k += 8
        if k + 4 < stop:
            odd.add_four(data + k, &indices[k], x)
            k += 4
        even.add_first(stop - k, data + k, &indices[k], x)
        even.add(odd)
        out[row] = even.sum()


cdef inline void times_columns(
    summand* _tag,
    Work job,
    ConstRows dense,
    const index_t[::1] indices,
    Py_ssize_t first,
    Py_ssize_t last,
    Py_ssize_t column,
    Py_ssize_t width,
    int vectors,
) noexcept nogil:
    cdef summand* data = <summand*>&job.data[0, 0, 0]
    cdef Tile[summand] tile
    cdef Py_ssize_t offset = column * sizeof(summand), size = width * sizeof(summand)
    cdef Py_ssize_t ahead = rows_ahead(size), row, k
    cdef Py_ssize_t last_ahead = indices.shape[0] - ahead if job.prefetches else 0
    for row in range(first, last):
        tile.start(vectors, width)
        for k in range(job.indptr.at(row), job.indptr.at(row + 1)):
            if k < last_ahead:
                prefetch_row(&dense[0, indices[k + ahead], offset], size)
            tile.add_scaled(data + k, <summand*>&dense[0, indices[k], offset])
        tile.store(<summand*>&job.out[0, row, offset])


cdef void times_matrix(
    summand* tag, Work job, const index_t[::1] index, Py_ssize_t first, Py_ssize_t last
) noexcept nogil:
    cdef Tile[summand] tile
    cdef Py_ssize_t columns = job.dense.shape[2] // sizeof(summand), at = 0, width
    cdef int vectors
    while at < columns and not (at and job.is_cancelled()):
        width = tile.take(columns - at)
        vectors = tile.vectors_in(width)
        if not SPECIALISED:
            times_columns(tag, job, job.dense, index, first, last, at, width, vectors)
        elif summand in floating and width == 2:
            times_columns(tag, job, job.dense, index, first, last, at, 2, tile.vectors_in(2))
        elif summand in floating and width == 3:
            times_columns(tag, job, job.dense, index, first, last, at, 3, tile.vectors_in(3))
        elif summand in floating and width == tile.width_of(2):
            times_columns(tag, job, job.dense, index, first, last, at, tile.width_of(2), 2)
        elif summand in floating and width == tile.width_of(3):
            times_columns(tag, job, job.dense, index, first, last, at, tile.width_of(3), 3)
        elif summand in floating and width == tile.width_of(5):
            times_columns(tag, job, job.dense, index, first, last, at, tile.width_of(5), 5)
        elif summand in floating and vectors == 0:
            times_columns(tag, job, job.dense, index, first, last, at, width, 0)
        elif summand in floating and vectors == 1:
            times_columns(tag, job, job.dense, index, first, last, at, width, 1)
        elif summand in floating and vectors == 2:
            times_columns(tag, job, job.dense, index, first, last, at, width, 2)
        elif summand in floating and vectors == 4:
            times_columns(tag, job, job.dense, index, first, last, at, width, 4)
        elif summand in floating and vectors == 8:
            times_columns(tag, job, job.dense, index, first, last, at, width, 8)
        else:
            times_columns(tag, job, job.dense, index, first, last, at, width, vectors)
        at += width


cdef void multiply(
    summand* tag, Work job, const index_t[::1] indices, Py_ssize_t task
) noexcept nogil:
    cdef Py_ssize_t first = job.indptr.first_row(task, job.tasks)
    cdef Py_ssize_t last = job.indptr.first_row(task + 1, job.tasks), end
    if job.dense.shape[2] != sizeof(summand):
        times_matrix(tag, job, indices, first, last)
        return
    if summand is float or summand is double:
        end = job.indptr.first_at_least(indices.shape[0] - 3, first + 1, last + 1) - 1
        while job.is_stencil and first < end:
            first = multiply_short_rows(
                <summand*>&job.out[0, 0, 0], <summand*>&job.data[0, 0, 0], &job.indices.narrow[0],
                &job.indptr.narrow[0], <summand*>&job.dense[0, 0, 0], first, end,
            )
            if first < end:
                times_real_vector(<summand*>&job.out[0, 0, 0], job, indices, first, first + 1)
                first += 1
        times_real_vector(<summand*>&job.out[0, 0, 0], job, indices, first, end)
        first = end
    times_vector(tag, job, job.out, indices, first, last)


cdef void kernel(number* tag, Work job, Py_ssize_t task) noexcept nogil:
    if number in summand:
        if job.indices.is_wide:
            multiply[number, int64_t](tag, job, job.indices.wide, task)
        else:
            multiply[number, int32_t](tag, job, job.indices.narrow, task)


cdef bint looks_like_a_stencil(Indices indptr) noexcept:
    """Whether most of a sample of rows are short, and as long as the two after them."""
    cdef Py_ssize_t rows = indptr.length - 3, alike = 0, length, row, k
    for k in range(16 if rows > 0 else 0):
        row = k * 2654435761LL % rows  # Any regular step might match the grid's.
        length = indptr.at(row + 1) - indptr.at(row)
        alike += (
            length <= MAX_STENCIL_ROW
            and indptr.at(row + 2) == indptr.at(row) + 2 * length
            and indptr.at(row + 3) == indptr.at(row) + 3 * length
        )
    return alike > 8


def spmm(out, data, indices, indptr, dense):
    """out[i] = sum(data[k] * dense[indices[k]] for k in range(indptr[i], indptr[i + 1]))

    All have one dtype and are C-contiguous, and none is empty. O(nnz * width + out.size).
    """
    cdef Work job = Work.__new__(Work)
    job.out = as_rows(out)
    job.data = as_rows(data)
    job.dense = as_rows(dense)
    job.indices = as_indices(indices)
    job.indptr = as_indices(indptr)
    job.code = without_sign(code_of(data.dtype))
    job.prefetches = spmm_prefetches(dense.nbytes, job.dense.shape[2])
    job.is_stencil = (
        job.dense.shape[2] == job.data.shape[2]
        and not (job.indices.is_wide or job.indptr.is_wide)
        and looks_like_a_stencil(job.indptr)
    )
    cdef Py_ssize_t steps = job.indices.length + job.indptr.length
    job.tasks = task_count(spmm_ns(steps, job.dense.shape[2], job.is_stencil))
    job.run(job.tasks)
