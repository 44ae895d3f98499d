"""SpMV and SpMM for BSR and DIA. One thread sums each row of the result, in a fixed order."""

from cython cimport floating
from libc.string cimport memset
from libcpp.atomic cimport atomic

from sptensor._core.buffers cimport (
    INEXACT_DTYPES, Indices, as_indices, as_indptr, bytes_of, bytes_to_fill, code_in, require
)
from sptensor._core.dtypes cimport Code
from sptensor._core.elements cimport SUM, Tile, Total, add_product, complex64, dot_rows, inexact
from sptensor._core.intrinsics cimport prefetch_row
from sptensor._core.runtime.threads cimport Job, share, task_count
from sptensor._core.tuning cimport (
    BLOCK_BYTES_AHEAD, DIAGONAL_BYTES_AHEAD, DIAGONAL_PIECE_BYTES, MAX_TILED_DIAGONALS,
    MIN_VECTORISED_BLOCK_WIDTH, SPECIALISED, spmm_ns,
)

include "../by_inexact_dtype.pxi"


cdef extern from "diagonals.h" namespace "sptensor" nogil:
    Py_ssize_t multiply_diagonals[T](
        T* out, const char** values, const char** x, Py_ssize_t count, Py_ssize_t first,
        Py_ssize_t last, Py_ssize_t bytes_ahead,
    )


cdef extern from "<cmath>" namespace "std" nogil:
    bint isunordered(float x, float y)
    bint isunordered(double x, double y)


# It adds values[row] * x[row] to each row from `first` up to `last`.
cdef struct Diagonal:
    const char* values
    const char* x
    Py_ssize_t first, last


cdef class Work(Job):
    cdef char* out
    cdef const char* data
    cdef const char* dense
    # For DIA, `indices` holds the offsets, and `width` is the length of a row of `data`.
    cdef Indices indices, indptr
    cdef Py_ssize_t height, width, rows, inner, columns, tasks
    cdef Code code
    cdef bint transposes
    cdef atomic[bint] has_nan

    def __cinit__(self, out, data, dense):
        self.code = code_in(data, INEXACT_DTYPES)
        self.data, self.out = bytes_of(data), bytes_to_fill(out, self.code)
        require(out.size > 0, "a result that is not empty")
        self.height, self.width = data.shape[data.ndim - 2], data.shape[data.ndim - 1]
        self.rows, self.inner, self.columns = len(out), len(dense), out.size // len(out)
        self.dense = bytes_of(dense, self.code, self.inner * self.columns)
        self.has_nan.store(False)
        self.tasks = task_count(spmm_ns(data.size + self.rows, out.nbytes // len(out), True))

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        kernel_for(self.code, self, task)


cdef inline void blocks_times_vector(
    inexact* out, Work job, Py_ssize_t first, Py_ssize_t last, Py_ssize_t height, Py_ssize_t width
) noexcept nogil:
    cdef inexact* block
    cdef inexact* x
    cdef inexact term
    cdef Total[inexact] totals[4]
    cdef Total[inexact] part
    cdef Py_ssize_t row, top, lines, r, c, k
    for row in range(first, last):
        for top in range(0, height, 4):
            lines = min(height - top, 4)
            for r in range(lines):
                totals[r].clear()
            for k in range(job.indptr.at(row), job.indptr.at(row + 1)):
                block = <inexact*>job.data + (k * height + top) * width
                x = <inexact*>job.dense + job.indices.at(k) * width
                prefetch_row(<char*>block + BLOCK_BYTES_AHEAD, lines * width * sizeof(inexact))
                # Each block has its own partial sum, which shortens the chain of additions.
                for r in range(lines):
                    if width >= MIN_VECTORISED_BLOCK_WIDTH:
                        dot_rows(&term, block + r * width, x, width)
                    else:
                        part.clear()
                        for c in range(width):
                            add_product(part, block + r * width + c, x + c)
                        part.store(&term)
                    totals[r].fold(SUM, &term)
            for r in range(lines):
                totals[r].store(out + row * height + top + r)


cdef Diagonal diagonal_of(Work job, Py_ssize_t k, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t shift = -job.indices.at(k) if job.transposes else job.indices.at(k)
    cdef Py_ssize_t start = 0 if job.transposes else shift
    cdef Diagonal diagonal
    diagonal.first = max(-shift, 0)
    diagonal.last = min(job.rows, job.inner - shift, job.width - start)
    if diagonal.first < diagonal.last:
        diagonal.values = job.data + (k * job.width + start) * size
        diagonal.x = job.dense + shift * size
    return diagonal


cdef void diagonals_times_vector(
    inexact* out, Work job, Py_ssize_t top, Py_ssize_t last
) noexcept nogil:
    cdef const char* values[MAX_TILED_DIAGONALS]
    cdef const char* x[MAX_TILED_DIAGONALS]
    cdef Py_ssize_t stop, count, row, k
    cdef Diagonal line
    cdef Total[inexact] total
    while top < last:
        stop = min(top + DIAGONAL_PIECE_BYTES // <Py_ssize_t>sizeof(inexact), last)
        if inexact in floating:
            # Sum in registers, to the same bits, unless a diagonal begins or ends in this piece.
            count = 0
            for k in range(job.height):
                line = diagonal_of(job, k, sizeof(inexact))
                if max(line.first, top) < min(line.last, stop):
                    if line.first > top or line.last < stop or count == MAX_TILED_DIAGONALS:
                        break
                    values[count], x[count] = line.values, line.x
                    count += 1
            else:
                top = multiply_diagonals(out, values, x, count, top, stop, DIAGONAL_BYTES_AHEAD)
        memset(out + top, 0, (stop - top) * sizeof(inexact))
        for k in range(job.height if top < stop else 0):
            line = diagonal_of(job, k, sizeof(inexact))
            for row in range(max(line.first, top), min(line.last, stop)):
                total.load(out + row)
                add_product(total, <inexact*>line.values + row, <inexact*>line.x + row)
                total.store(out + row)
        top = stop


cdef inline void row_times_columns(
    inexact* out, Work job, Py_ssize_t row, Py_ssize_t column, Py_ssize_t count, int vectors
) noexcept nogil:
    cdef inexact* data = <inexact*>job.data
    cdef inexact* dense = <inexact*>job.dense + column
    cdef Py_ssize_t width = job.width, step = job.columns, other, at, c, k
    cdef Tile[inexact] tile
    tile.start(vectors, count)
    if job.indptr.given:
        for k in range(job.indptr.at(row // job.height), job.indptr.at(row // job.height + 1)):
            at, other = (k * job.height + row % job.height) * width, job.indices.at(k) * width
            for c in range(width):
                tile.add_scaled(data + at + c, dense + (other + c) * step)
    else:
        for k in range(job.height):
            other = row - job.indices.at(k) if job.transposes else row + job.indices.at(k)
            at = row if job.transposes else other
            if 0 <= other < job.inner and at < width:
                tile.add_scaled(data + k * width + at, dense + other * step)
    tile.store(out + row * step + column)


cdef void times_matrix(inexact* out, Work job, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef Tile[inexact] tile
    cdef Py_ssize_t row, column, count
    cdef int vectors
    for row in range(first, last):
        column = 0
        while column < job.columns:
            count = tile.take(job.columns - column)
            vectors = tile.vectors_in(count)
            # A constant count of vectors gains 1.6x for 3 x 3 blocks times 4 columns, 1.2x for 32.
            if inexact in floating and SPECIALISED and vectors == 0:
                row_times_columns(out, job, row, column, count, 0)
            elif inexact in floating and SPECIALISED and vectors == 1:
                row_times_columns(out, job, row, column, count, 1)
            elif inexact in floating and SPECIALISED and vectors == 2:
                row_times_columns(out, job, row, column, count, 2)
            elif inexact in floating and SPECIALISED and vectors == 4:
                row_times_columns(out, job, row, column, count, 4)
            elif inexact in floating and SPECIALISED and vectors == 8:
                row_times_columns(out, job, row, column, count, 8)
            else:
                row_times_columns(out, job, row, column, count, vectors)
            column += count


cdef void multiply(inexact* out, Work job, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    """Fill some rows of the result, which for BSR are rows of blocks."""
    # Compiling for a fixed side gains 1.7x to 2.4x in SpMV, for 8 M float64 values.
    cdef Py_ssize_t side = job.height if job.height == job.width else 0
    if not job.indptr.given:
        if job.columns > 1:
            times_matrix(out, job, first, last)
        else:
            diagonals_times_vector(out, job, first, last)
    elif job.columns > 1:
        times_matrix(out, job, first * job.height, last * job.height)
    elif SPECIALISED and side == 2:
        blocks_times_vector(out, job, first, last, 2, 2)
    elif SPECIALISED and side == 3:
        blocks_times_vector(out, job, first, last, 3, 3)
    elif SPECIALISED and side == 4:
        blocks_times_vector(out, job, first, last, 4, 4)
    elif inexact in floating and SPECIALISED and side == 5:
        blocks_times_vector(out, job, first, last, 5, 5)
    elif inexact in floating and SPECIALISED and side == 6:
        blocks_times_vector(out, job, first, last, 6, 6)
    else:
        blocks_times_vector(out, job, first, last, job.height, job.width)


cdef inline bint any_nan(const floating* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t found = 0, half = count // 2, k
    for k in range(count - half):  # One comparison tests two values.
        found += isunordered(values[k], values[k + half])
    return found != 0


cdef void kernel(inexact* _tag, Work job, Py_ssize_t task) noexcept nogil:
    cdef Py_ssize_t first, last, stop, size, row_bytes = job.columns * sizeof(inexact)
    cdef const char* piece
    if job.indptr.given:
        first = job.indptr.first_row(task, job.tasks)
        last = job.indptr.first_row(task + 1, job.tasks)
        row_bytes *= job.height
    else:
        first, last = share(job.rows, task, job.tasks), share(job.rows, task + 1, job.tasks)
    # A piece at a time, so that it is still in the cache when it is checked for NaN.
    while first < last:
        stop = min(first + max(DIAGONAL_PIECE_BYTES // row_bytes, 1), last)
        multiply(<inexact*>job.out, job, first, stop)
        piece, size = job.out + first * row_bytes, (stop - first) * row_bytes
        if inexact is float or inexact is complex64:
            if any_nan(<const float*>piece, size // sizeof(float)):
                job.has_nan.store(True)
        elif any_nan(<const double*>piece, size // sizeof(double)):
            job.has_nan.store(True)
        first = stop


def bsr_times_dense(out, blocks, indices, indptr, dense):
    """out[:] = a @ dense, in one of BLAS's dtypes. Return whether the result holds a NaN."""
    require(blocks.ndim == 3 and 0 not in blocks.shape[1:], "blocks that are matrices")
    cdef Work job = Work(out, blocks, dense)
    require(job.rows % job.height == job.inner % job.width == 0, "blocks that tile the matrix")
    job.indices = as_indices(indices, len(blocks))
    job.indptr = as_indptr(indptr, len(blocks), job.rows // job.height)
    job.run(job.tasks)
    return job.has_nan.load()


def dia_times_dense(out, data, offsets, dense, bint transposes):
    """The same for a or its transpose, where a[j - offsets[k], j] is data[k, j]."""
    require(data.ndim == 2, "a row for each diagonal")
    cdef Work job = Work(out, data, dense)
    job.indices, job.indptr = as_indices(offsets, len(data)), as_indices(None)
    job.transposes = transposes
    job.run(job.tasks)
    return job.has_nan.load()
