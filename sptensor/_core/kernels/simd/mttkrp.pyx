"""MTTKRP, a matricised sparse tensor times the Khatri-Rao product of dense factors, and its
adjoint, which samples a CP model at the tensor's entries.
"""

from cython cimport floating
from libcpp.vector cimport vector

from sptensor._core.buffers cimport (
    ANY, FLOATING_DTYPES, HALF_DTYPES, ConstRows, Indices, Rows, as_indptr, as_rows, bytes_of,
    bytes_to_fill, code_in, index_bytes, require,
)
from sptensor._core.dtypes cimport Code, without_sign
from sptensor._core.elements cimport Tile, dot_rows, multiply_rows, number, unrounded
from sptensor._core.intrinsics cimport prefetch_row
from sptensor._core.runtime.threads cimport Job, share, task_count
from sptensor._core.tuning cimport L2_BYTES, SPECIALISED, row_product_ns, rows_ahead

include "../by_dtype.pxi"


cdef extern from "tile.h":
    """
    // Room for the columns of any tile, which fits in the registers.
    enum { TILE_DOUBLES = sptensor::vector_registers * sptensor::vector_bytes / sizeof(double) };
    static_assert(sizeof(sptensor::Tile<uint8_t>) <= TILE_DOUBLES * sizeof(double));
    static_assert(sizeof(sptensor::Tile<double>) <= TILE_DOUBLES * sizeof(double));
    """
    enum: TILE_DOUBLES


cdef struct Factor:
    const char* rows
    const void* index
    bint is_wide
    bint is_cached


cdef vector[Factor] as_factors(matrices, indices, Code code, Py_ssize_t count, Py_ssize_t width):
    cdef vector[Factor] factors
    require(len(matrices) > 1 and width > 0, "two or more factors that are not empty")
    for matrix, index in zip(matrices, indices, strict=True):
        factors.push_back(Factor(
            bytes_of(matrix, code, len(matrix) * width), index_bytes(index, count),
            index.itemsize == 8, matrix.nbytes <= L2_BYTES,
        ))
    return factors


cdef class Work(Job):
    cdef Rows out
    cdef ConstRows data
    cdef Indices indptr
    cdef vector[Factor] factors
    cdef Py_ssize_t tasks
    cdef Code code

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        kernel_for(self.code, self, task)


cdef inline const char* row_of(const Factor* factor, Py_ssize_t k, Py_ssize_t step) noexcept nogil:
    if factor.is_wide:
        return factor.rows + (<int64_t*>factor.index)[k] * step
    return factor.rows + (<int32_t*>factor.index)[k] * step


cdef void multiply(
    number* _tag, Work job, Py_ssize_t task, Py_ssize_t column, Py_ssize_t width
) noexcept nogil:
    cdef double buffer[TILE_DOUBLES]
    cdef number* product = <number*>buffer
    cdef number* data = <number*>&job.data[0, 0, 0]
    cdef number* left
    cdef number* right
    cdef Tile[number] tile
    cdef const Factor* factors = job.factors.data()
    cdef Py_ssize_t count = job.factors.size(), step = job.out.shape[2]
    cdef Py_ssize_t offset = column * sizeof(number), size = width * sizeof(number)
    cdef Py_ssize_t ahead = rows_ahead(count * size), last_ahead = job.data.shape[1] - ahead
    cdef Py_ssize_t first = job.indptr.first_row(task, job.tasks), row, k, f
    for row in range(first, job.indptr.first_row(task + 1, job.tasks)):
        tile.start(tile.vectors_in(width), width)
        for k in range(job.indptr.at(row), job.indptr.at(row + 1)):
            for f in range(count):
                if k < last_ahead and not factors[f].is_cached:
                    prefetch_row(row_of(factors + f, k + ahead, step) + offset, size)
            left = <number*>(row_of(factors, k, step) + offset)
            for f in range(1, count):
                right = <number*>(row_of(factors + f, k, step) + offset)
                multiply_rows(product, left, right, width)
                left = product
            tile.add_scaled(data + k, product)
        tile.store(<number*>&job.out[0, row, offset])


cdef inline void multiply_two(
    floating* out, Work job, Py_ssize_t task, Py_ssize_t width, int vectors
) noexcept nogil:
    """The same for two real factors whose rows fit one tile, with the product in registers.

    That gains 1.5 to 1.8x at ranks 16 and 32 on 0.3 M entries, of which constant widths give 1.1
    to 1.2x.
    """
    cdef floating* data = <floating*>&job.data[0, 0, 0]
    cdef Factor left = job.factors[0], right = job.factors[1]
    cdef Tile[floating] tile
    cdef Py_ssize_t size = width * sizeof(floating), ahead = rows_ahead(2 * size), row, k
    cdef Py_ssize_t last_ahead = job.data.shape[1] - ahead
    for row in range(
        job.indptr.first_row(task, job.tasks), job.indptr.first_row(task + 1, job.tasks)
    ):
        tile.start(vectors, width)
        for k in range(job.indptr.at(row), job.indptr.at(row + 1)):
            if k < last_ahead and not left.is_cached:
                prefetch_row(row_of(&left, k + ahead, size), size)
            if k < last_ahead and not right.is_cached:
                prefetch_row(row_of(&right, k + ahead, size), size)
            tile.add_scaled_product(
                data + k, <floating*>row_of(&left, k, size), <floating*>row_of(&right, k, size)
            )
        tile.store(out + row * width)


cdef void kernel(number* tag, Work job, Py_ssize_t task) noexcept nogil:
    cdef Tile[number] tile
    cdef Py_ssize_t columns = job.out.shape[2] // sizeof(number), column = 0, width
    cdef number* out
    if number is float or number is double:
        if SPECIALISED and job.factors.size() == 2 and tile.take(columns) == columns:
            out = <number*>&job.out[0, 0, 0]
            if columns == tile.width_of(4):
                multiply_two(out, job, task, tile.width_of(4), 4)
            elif columns == tile.width_of(8):
                multiply_two(out, job, task, tile.width_of(8), 8)
            else:
                multiply_two(out, job, task, columns, tile.vectors_in(columns))
            return
    if number in unrounded:
        while column < columns and not (column and job.is_cancelled()):
            width = tile.take(columns - column)
            multiply(tag, job, task, column, width)
            column += width


def mttkrp(out, data, indices, indptr, matrices):
    """out[i] = sum(data[k] * prod(m[j[k]] for m, j in zip(matrices, indices)) for row i's k)

    All values have one dtype, which is not a half type, and are C-contiguous and not empty.
    O(nnz * width * factors + out.size), with no scratch.
    """
    cdef Work job = Work.__new__(Work)
    cdef Code code = code_in(data, ~HALF_DTYPES)
    cdef Py_ssize_t count = len(data), width = out.size // len(out)
    job.factors = as_factors(matrices, indices, code, count, width)
    bytes_of(data, code, count)
    bytes_to_fill(out, code)
    job.data, job.out = as_rows(data), as_rows(out, code, ANY, width, 1)
    job.indptr = as_indptr(indptr, count, len(out))
    job.code = without_sign(code)
    job.tasks = task_count(row_product_ns(len(data) * len(matrices), job.out.shape[2]))
    job.run(job.tasks)


cdef enum:
    BLOCK = 256  # The columns whose products are held at a time.


cdef class Sampling(Job):
    cdef char* out
    cdef vector[Factor] factors
    cdef Py_ssize_t count, width, tasks
    cdef bint is_double

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        if self.is_double:
            sample_task(<double*>self.out, self, task)
        else:
            sample_task(<float*>self.out, self, task)


cdef inline void sample_range(
    floating* out, Sampling job, Py_ssize_t task, Py_ssize_t count, Py_ssize_t width
) noexcept nogil:
    cdef floating product[BLOCK]
    cdef floating total, part
    cdef const floating* left
    cdef const Factor* factors = job.factors.data()
    cdef Py_ssize_t step = width * sizeof(floating), size = min(step, 1024), k, f, column, columns
    cdef Py_ssize_t stop = share(job.count, task + 1, job.tasks), ahead = rows_ahead(count * size)
    for k in range(share(job.count, task, job.tasks), stop):
        for f in range(count):
            if k + ahead < stop and not factors[f].is_cached:
                prefetch_row(row_of(factors + f, k + ahead, step), size)
        total, column = 0, 0
        while column < width:
            columns = min(width - column, <Py_ssize_t>BLOCK)
            left = <floating*>row_of(factors, k, step) + column
            for f in range(1, count - 1):
                multiply_rows(
                    &product[0], <floating*>left, <floating*>row_of(factors + f, k, step) + column,
                    columns,
                )
                left = product
            dot_rows(
                &part, <floating*>left, <floating*>row_of(factors + count - 1, k, step) + column,
                columns,
            )
            total += part
            column += columns
        out[k] = total


cdef void sample_task(floating* out, Sampling job, Py_ssize_t task) noexcept nogil:
    sample_range(out, job, task, job.factors.size(), job.width)


def sample(out, indices, matrices):
    """out[k] = sum(prod(m[j[k]] for m, j in zip(matrices, indices)))

    All values are float32 or all float64, and are C-contiguous and not empty.
    O(len(out) * width * factors), with no scratch.
    """
    cdef Sampling job = Sampling.__new__(Sampling)
    cdef Code code = code_in(out, FLOATING_DTYPES)
    job.count, job.width, job.is_double = len(out), matrices[0][0].size, out.itemsize == 8
    job.out = bytes_to_fill(out, code, job.count)
    job.factors = as_factors(matrices, indices, code, job.count, job.width)
    job.tasks = task_count(row_product_ns(job.count * len(matrices), job.width * out.itemsize))
    job.run(job.tasks)
