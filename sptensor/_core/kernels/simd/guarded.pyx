"""SpMV, sums and COO to CSR on another library's buffers, checking each index as it is used."""

from cython cimport floating
from libc.stdint cimport INT32_MAX, int32_t, int64_t
from libc.string cimport memset

from sptensor._core.buffers cimport (
    FLOATING_DTYPES, INDEX_DTYPES, INEXACT_DTYPES, Indices, as_indices, as_indptr, bytes_of,
    bytes_to_fill, code_in, index_t, require,
)
from sptensor._core.dtypes cimport Code
from sptensor._core.elements cimport inexact
from sptensor._core.runtime.threads cimport Job, task_count, workers
from sptensor._core.tuning cimport scatter_product_ns, spmm_ns

from sptensor._core.runtime.pages import empty

include "../by_inexact_dtype.pxi"


cdef extern from "guarded.h" namespace "sptensor" nogil:
    enum: MAX_UNROLLED_ROW
    enum GuardedLoop:
        GATHER
        GATHER_RUNS
        SCATTER
    bint guarded_product[T, I](
        GuardedLoop loop, T* out, T* values, I* index, I* indptr, T* x, size_t entries,
        size_t limit, size_t first, size_t last,
    )
    Py_ssize_t guarded_compress[T, I](
        T* values, I* index, I* indptr, int32_t* marks, T* given, I* rows, I* columns,
        size_t entries, size_t height, size_t width,
    ) except +
    cppclass Lines[T, I]:
        T* values
        I* index
        I* indptr
        size_t entries
    Py_ssize_t guarded_add[T, I](
        Lines[T, I] out, Lines[T, I] a, Lines[T, I] b, T sign, size_t height
    )


cdef class Work(Job):
    cdef char* out
    cdef char* data
    cdef char* x
    cdef Indices indices, indptr
    cdef Py_ssize_t limit, tasks
    cdef Code code
    cdef GuardedLoop loop
    cdef bint failed

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        kernel_for(self.code, self, task)


cdef void kernel(inexact* _tag, Work job, Py_ssize_t task) noexcept nogil:
    cdef inexact* out = <inexact*>job.out
    cdef size_t first = job.indptr.first_row(task, job.tasks), entries = job.indices.length
    cdef size_t last = job.indptr.first_row(task + 1, job.tasks)
    cdef bint holds
    if job.loop == SCATTER:
        out += task * job.limit
        memset(out, 0, job.limit * sizeof(inexact))
    if job.indices.is_wide:
        holds = guarded_product(
            job.loop, out, <inexact*>job.data, &job.indices.wide[0], &job.indptr.wide[0],
            <inexact*>job.x, entries, job.limit, first, last,
        )
    else:
        holds = guarded_product(
            job.loop, out, <inexact*>job.data, &job.indices.narrow[0], &job.indptr.narrow[0],
            <inexact*>job.x, entries, job.limit, first, last,
        )
    if not holds:
        job.failed = True


cdef Work prepare(out, data, indices, indptr, x):
    cdef Work job = Work.__new__(Work)
    job.code = code_in(data, INEXACT_DTYPES)
    job.indices = as_indices(indices)
    require(job.indices.length > 0, "some entries")
    bytes_of(indptr, code_in(indices))
    job.indptr = as_indptr(indptr, job.indices.length)
    job.data = bytes_of(data, job.code, job.indices.length)
    job.x, job.out = bytes_of(x, job.code, len(x)), bytes_to_fill(out, job.code)
    return job


cdef bint has_runs(Indices indptr) noexcept:
    """Whether most of a sample of rows are short, and as long as the two after them."""
    cdef Py_ssize_t rows = indptr.length - 3, alike = 0, row, k
    cdef size_t start, length
    for k in range(16 if rows > 0 else 0):
        row = k * 2654435761LL % rows  # Any regular step might match the grid's.
        start = indptr.at(row)
        length = indptr.at(row + 1) - start
        alike += (
            length <= MAX_UNROLLED_ROW
            and <size_t>indptr.at(row + 2) == start + 2 * length
            and <size_t>indptr.at(row + 3) == start + 3 * length
        )
    return alike > 8


def csr_times_vector(out, data, indices, indptr, x):
    """out[i] = sum(data[k] * x[indices[k]] for k in range(indptr[i], indptr[i + 1]))

    Returns False if `indptr` falls or an index is out of range. O(nnz + rows).
    """
    cdef Work job = prepare(out, data, indices, indptr, x)
    bytes_to_fill(out, job.code, job.indptr.length - 1)
    job.limit, job.loop = len(x), GATHER_RUNS if has_runs(job.indptr) else GATHER
    job.tasks = task_count(spmm_ns(job.indices.length + job.indptr.length, x.itemsize, False))
    job.run(job.tasks)
    return not job.failed


def csc_times_vector(partials, data, indices, indptr, x):
    """The product with `x`, as the sum of the rows of `partials`, which share the columns evenly.

    Returns False if `indptr` falls or an index is out of range. O(nnz + columns + partials.size).
    """
    cdef Work job = prepare(partials, data, indices, indptr, x)
    bytes_of(x, job.code, job.indptr.length - 1)
    job.tasks, job.limit = partials.shape
    require(job.tasks > 0, "a partial result")
    job.loop = SCATTER
    job.run(job.tasks, workers(scatter_product_ns(job.indices.length, x.itemsize)))
    return not job.failed


cdef Py_ssize_t compress_as(
    floating* given, rows, columns, Py_ssize_t width, tuple out
) except -2:
    cdef floating* values = <floating*>bytes_of(out[0])
    cdef char* index = bytes_of(out[1])
    cdef char* indptr = bytes_of(out[2])
    cdef size_t entries = len(rows), height = len(out[2]) - 2
    cdef char* major = bytes_of(rows)
    cdef char* minor = bytes_of(columns, code_in(rows), entries)
    cdef bint is_wide = rows.itemsize == 8
    table = empty(width, "i4", True)
    cdef int32_t* marks = <int32_t*>bytes_of(table)
    with nogil:
        if is_wide:
            return guarded_compress(
                values, <int64_t*>index, <int64_t*>indptr, marks, given, <int64_t*>major,
                <int64_t*>minor, entries, height, width,
            )
        return guarded_compress(
            values, <int32_t*>index, <int32_t*>indptr, marks, given, <int32_t*>major,
            <int32_t*>minor, entries, height, width,
        )


def compress(data, rows, columns, Py_ssize_t height, Py_ssize_t width):
    """Return canonical (data, indices, indptr), or None if a coordinate is out of range.

    They are views of longer arrays. It runs on one thread, and does not look for Ctrl-C.
    O(nnz log(longest row) + height + width).
    """
    cdef Code code = code_in(data, FLOATING_DTYPES)
    cdef Py_ssize_t entries = len(data), kept = -1
    cdef char* given = bytes_of(data, code, entries)
    bytes_of(rows, code_in(rows, INDEX_DTYPES), entries)
    require(0 < min(entries, height, width), "some entries, rows and columns")
    require(max(entries, height, width) < INT32_MAX and len(rows) == entries, "sizes within int32")
    kind = rows.dtype
    out = empty(entries + 8, data.dtype), empty(entries + 8, kind), empty(height + 2, kind, True)
    if code == dtypes.FLOAT32:
        kept = compress_as(<float*>given, rows, columns, width, out)
    elif code == dtypes.FLOAT64:
        kept = compress_as(<double*>given, rows, columns, width, out)
    return None if kept < 0 else (out[0][:kept], out[1][:kept], out[2][:height + 1])


cdef Py_ssize_t add_as(floating sign, index_t _tag, tuple matrices) except -2:
    cdef Lines[floating, index_t] sides[3]
    cdef Code code = code_in(matrices[0][0]), index_code = code_in(matrices[0][1])
    cdef Py_ssize_t height = len(matrices[0][2]) - 1, k
    for k, (data, indices, indptr) in enumerate(matrices):
        sides[k].entries = len(data)
        sides[k].values = <floating*>bytes_of(data, code, len(data))
        sides[k].index = <index_t*>bytes_of(indices, index_code, len(data))
        sides[k].indptr = <index_t*>bytes_of(indptr, index_code, height + 1)
    with nogil:
        return guarded_add(sides[0], sides[1], sides[2], sign, height)


def add(tuple a, tuple b, double sign):
    """Return a + sign * b without its zeros, or None unless both are canonical.

    Each is (data, indices, indptr), and the result has views of longer arrays. It runs on one
    thread, and does not look for Ctrl-C. O(nnz + rows).
    """
    data, indices, indptr = a
    cdef Code code = code_in(data, FLOATING_DTYPES), index_code = code_in(indices, INDEX_DTYPES)
    cdef Py_ssize_t size = len(data) + len(b[0]), kept = -1
    require(size < INT32_MAX and len(indptr) > 0, "sizes within int32")
    out = empty(size, data.dtype), empty(size, indices.dtype), empty(len(indptr), indices.dtype)
    if code == dtypes.FLOAT32 and index_code == dtypes.INT32:
        kept = add_as(<float>sign, <int32_t>0, (out, a, b))
    elif code == dtypes.FLOAT32 and index_code == dtypes.INT64:
        kept = add_as(<float>sign, <int64_t>0, (out, a, b))
    elif code == dtypes.FLOAT64 and index_code == dtypes.INT32:
        kept = add_as(sign, <int32_t>0, (out, a, b))
    elif code == dtypes.FLOAT64 and index_code == dtypes.INT64:
        kept = add_as(sign, <int64_t>0, (out, a, b))
    return None if kept < 0 else (out[0][:kept], out[1][:kept], out[2])
