"""SpMV and SpMM for CSR: each row of the result is summed in registers by one thread."""

from cython cimport floating
from libc.stdlib cimport llabs
from libc.string cimport memcpy, memset

from sptensor._core.buffers cimport (
    ANY, ConstRows, Indices, Rows, as_indices, as_indptr, as_rows, bytes_of, check_length, code_in,
    index_t, require,
)
from sptensor._core.dtypes cimport Code, without_sign
from sptensor._core.elements cimport (
    GatheredDot, Tile, Total, add_product, multiply_short_rows, number, prefetch_four, summand,
)
from sptensor._core.intrinsics cimport prefetch_far, prefetch_row
from sptensor._core.runtime.threads cimport Job, share, task_count
from sptensor._core.tuning cimport (
    LARGE_L2_BYTES, MAX_CACHED_OPERAND_BYTES, MAX_CACHED_VECTOR_BYTES, MAX_LOCAL_DISTANCE,
    MAX_STENCIL_ROW, MIN_INTERLEAVED_ROW, PRODUCT_INPUT_AHEAD, PRODUCT_SCALARS_AHEAD, SPECIALISED,
    gather_ns, rows_ahead, spmm_ns,
)

include "../by_dtype.pxi"

cdef enum:
    PADDED_DOUBLES = 1 << 10  # The size of the buffer for the sums of padded rows.

# Rows `first` to `last` of the result, from `column` on. Their sums are stored `step` bytes apart.
cdef struct Block:
    Py_ssize_t first, last, column, step
    char* sums


cdef class Work(Job):
    cdef Rows out
    cdef ConstRows data, dense
    cdef Indices indices, indptr
    cdef Py_ssize_t tasks
    cdef Code code
    cdef bint prefetches_entries, prefetches_dense, is_stencil, interleaves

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


cdef inline void dot_each_row(
    floating* out,
    Work job,
    const index_t* indices,
    Py_ssize_t first,
    Py_ssize_t last,
    bint prefetches_entries,
    bint prefetches_dense,
) noexcept nogil:
    cdef floating* data = <floating*>&job.data[0, 0, 0]
    cdef floating* x = <floating*>&job.dense[0, 0, 0]
    cdef GatheredDot[floating] dot
    cdef Py_ssize_t row, k, stop = job.indptr.at(first)
    for row in range(first, last):
        k = stop
        stop = job.indptr.at(row + 1)
        dot.clear()
        while True:
            if prefetches_entries:
                prefetch_far(data + k + PRODUCT_INPUT_AHEAD)
                prefetch_far(indices + k + PRODUCT_INPUT_AHEAD)
            if prefetches_dense:
                prefetch_four(x, indices + k + PRODUCT_SCALARS_AHEAD)
            if k + 4 >= stop:
                break
            dot.add_four(data + k, indices + k, x)
            k += 4
        dot.add_first(stop - k, data + k, indices + k, x)
        out[row] = dot.sum()


cdef inline Py_ssize_t rows_followed_by(
    Work job, Py_ssize_t entries, Py_ssize_t first, Py_ssize_t last
) noexcept nogil:
    """The end of the rows in [first, last) whose loops may read `entries` past their last entry."""
    if job.indptr.at(last) + entries <= job.indices.length:
        return last
    return job.indptr.first_at_least(job.indices.length - entries + 1, first + 1, last + 1) - 1


cdef void times_real_vector(
    floating* out, Work job, const index_t* indices, Py_ssize_t first, Py_ssize_t last
) noexcept nogil:
    """SpMV by four entries at a time: 1.3 to 1.5x for 3 to 9 M entries, at 20 to 370 a row.

    It reads past the end of a row, so four more entries must follow.
    """
    cdef Py_ssize_t end
    if job.prefetches_dense:
        end = rows_followed_by(job, PRODUCT_SCALARS_AHEAD + 4, first, last)
        dot_each_row(out, job, indices, first, end, True, True)
        first = end
    if job.prefetches_entries:
        dot_each_row(out, job, indices, first, last, True, False)
    else:
        dot_each_row(out, job, indices, first, last, False, False)


cdef inline void times_columns(
    summand* _tag,
    Work job,
    const index_t[::1] indices,
    Block block,
    Py_ssize_t width,
    int vectors,
    bint interleaves,
) noexcept nogil:
    cdef summand* data = <summand*>&job.data[0, 0, 0]
    cdef const char* dense = <const char*>&job.dense[0, 0, block.column * sizeof(summand)]
    cdef Tile[summand] tile, odd
    cdef Py_ssize_t size = width * sizeof(summand), step = job.dense.strides[1], row, j, k
    cdef Py_ssize_t ahead = rows_ahead(size)
    cdef Py_ssize_t last_ahead = indices.shape[0] - ahead if job.prefetches_dense else 0
    cdef Py_ssize_t stop = job.indptr.at(block.first)
    for row in range(block.first, block.last):
        k = stop
        stop = job.indptr.at(row + 1)
        tile.start(vectors, width)
        if interleaves:
            odd.start(vectors, width)
            while k + 4 <= stop:
                prefetch_far(data + k + PRODUCT_INPUT_AHEAD)
                prefetch_far(&indices[k] + PRODUCT_INPUT_AHEAD)
                for j in range(0, 4, 2):
                    tile.add_scaled(data + k + j, <summand*>(dense + indices[k + j] * step))
                    odd.add_scaled(data + k + j + 1, <summand*>(dense + indices[k + j + 1] * step))
                k += 4
            odd.store(<summand*>block.sums)
            tile.add(<summand*>block.sums)
        for j in range(k, stop):
            if j < last_ahead:
                prefetch_row(dense + indices[j + ahead] * step, size)
            tile.add_scaled(data + j, <summand*>(dense + indices[j] * step))
        tile.store(<summand*>block.sums)
        block.sums += block.step


cdef void times_tile(
    summand* tag, Work job, const index_t[::1] index, Block block, Py_ssize_t width
) noexcept nogil:
    """Common widths get a loop of their own, compiled for that constant.

    That gains 1.7x for 2, 3, 24 and 40 columns and a mesh of 3 M entries, and 1.4x for 4 and 8
    columns and a graph of 0.4 M.
    """
    cdef Tile[summand] tile
    cdef int vectors = tile.vectors_in(width)
    if not SPECIALISED:
        times_columns(tag, job, index, block, width, vectors, False)
    elif summand in floating and job.interleaves and width == tile.width_of(1):
        times_columns(tag, job, index, block, tile.width_of(1), 1, True)
    elif summand in floating and job.interleaves and width == tile.width_of(2):
        times_columns(tag, job, index, block, tile.width_of(2), 2, True)
    elif summand in floating and width == 2:
        times_columns(tag, job, index, block, 2, tile.vectors_in(2), False)
    elif summand in floating and width == 3:
        times_columns(tag, job, index, block, 3, tile.vectors_in(3), False)
    elif summand in floating and width == tile.width_of(3):
        times_columns(tag, job, index, block, tile.width_of(3), 3, False)
    elif summand in floating and width == tile.width_of(5):
        times_columns(tag, job, index, block, tile.width_of(5), 5, False)
    elif summand in floating and vectors == 0:
        times_columns(tag, job, index, block, width, 0, False)
    elif summand in floating and vectors == 1:
        times_columns(tag, job, index, block, width, 1, False)
    elif summand in floating and vectors == 2:
        times_columns(tag, job, index, block, width, 2, False)
    elif summand in floating and vectors == 4:
        times_columns(tag, job, index, block, width, 4, False)
    elif summand in floating and vectors == 8:
        times_columns(tag, job, index, block, width, 8, False)
    else:
        times_columns(tag, job, index, block, width, vectors, False)


cdef void times_matrix(
    summand* tag, Work job, const index_t[::1] index, Py_ssize_t first, Py_ssize_t last
) noexcept nogil:
    cdef Tile[summand] tile
    cdef double padded[PADDED_DOUBLES]
    cdef Py_ssize_t columns = job.dense.shape[2] // sizeof(summand), offset, width, kept, row
    cdef Block block
    block.column = 0
    while block.column < columns and not (block.column and job.is_cancelled()):
        width, offset = tile.take(columns - block.column), block.column * sizeof(summand)
        kept = job.out.shape[2] - offset
        block.last = first
        while block.last < last:
            block.first = block.last
            if kept >= width * <Py_ssize_t>sizeof(summand):
                block.sums, block.step = <char*>&job.out[0, first, offset], job.out.strides[1]
                block.last = last
            else:
                block.sums, block.step = <char*>padded, width * sizeof(summand)
                block.last = min(block.first + 8 * PADDED_DOUBLES // block.step, last)
            times_tile(tag, job, index, block, width)
            if block.sums == <char*>padded:
                for row in range(block.first, block.last):
                    memcpy(&job.out[0, row, offset], block.sums, kept)
                    block.sums += block.step
        block.column += width


cdef void multiply(
    summand* tag, Work job, const index_t[::1] indices, Py_ssize_t task
) noexcept nogil:
    cdef Py_ssize_t first = job.indptr.first_row(task, job.tasks)
    cdef Py_ssize_t last = job.indptr.first_row(task + 1, job.tasks), end
    if job.dense.shape[2] != sizeof(summand):
        times_matrix(tag, job, indices, first, last)
        return
    if summand is float or summand is double:
        end = rows_followed_by(job, 4, first, last)
        while job.is_stencil and first < end:
            first = multiply_short_rows(
                <summand*>&job.out[0, 0, 0], <summand*>&job.data[0, 0, 0], &job.indices.narrow[0],
                &job.indptr.narrow[0], <summand*>&job.dense[0, 0, 0], first, end,
            )
            if first < end:
                times_real_vector(<summand*>&job.out[0, 0, 0], job, &indices[0], first, first + 1)
                first += 1
        times_real_vector(<summand*>&job.out[0, 0, 0], job, &indices[0], first, end)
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


cdef bint looks_scattered(Indices indices, Indices indptr) noexcept:
    """Whether most of a sample of rows have their middle index far from that of the next row."""
    cdef Py_ssize_t rows = indptr.length - 2, votes = 0, start, middle, stop, row, k
    for k in range(32 if rows > 0 else 0):
        row = k * 2654435761LL % rows
        start, middle, stop = indptr.at(row), indptr.at(row + 1), indptr.at(row + 2)
        if start < middle < stop:
            start, stop = indices.at((start + middle) // 2), indices.at((middle + stop) // 2)
            votes += 1 if llabs(stop - start) > MAX_LOCAL_DISTANCE else -1
    return votes >= 0


def is_scattered(indices, indptr):
    """Whether neighbouring rows mostly use distant columns, unlike those of a band or a mesh."""
    return looks_scattered(as_indices(indices), as_indptr(indptr, len(indices)))


cdef inline Py_ssize_t padded_size(Py_ssize_t size) noexcept:
    return (size + 31) & -32


def spmm(out, data, indices, indptr, dense, bint in_order=False):
    """out[i] = sum(data[k] * dense[indices[k]] for k in range(indptr[i], indptr[i + 1]))

    All have one dtype, and none is empty. Vectors and the rows of matrices are contiguous. The rows
    of `dense` may be padded as by `pad_rows`. For a matrix, `in_order` adds each row's entries
    one after another, as a scatter does. O(nnz * width + out.size).
    """
    cdef Work job = Work.__new__(Work)
    cdef Code code = code_in(data)
    job.indices = as_indices(indices)
    job.indptr = as_indptr(indptr, job.indices.length)
    bytes_of(data, code, job.indices.length)
    job.data = as_rows(data, code, job.indices.length)
    job.out = as_rows(out, code, job.indptr.length - 1, ANY, 1)
    job.dense = as_rows(dense, code, ANY, ANY, 1)
    job.code = without_sign(code)
    cdef Py_ssize_t entries = job.indices.length, row_bytes = job.dense.shape[2]
    cdef Py_ssize_t dense_bytes = job.dense.shape[1] * row_bytes
    require(dense_bytes > 0, "a dense operand that is not empty")
    if row_bytes != job.out.shape[2]:
        check_length(row_bytes, padded_size(job.out.shape[2]))
    if row_bytes == job.data.shape[2]:
        bytes_of(out)
        bytes_of(dense)
        job.is_stencil = (
            not (job.indices.is_wide or job.indptr.is_wide) and looks_like_a_stencil(job.indptr)
        )
        job.prefetches_entries = entries * (row_bytes + 4) > MAX_CACHED_OPERAND_BYTES
        if dense_bytes > MAX_CACHED_VECTOR_BYTES and looks_scattered(job.indices, job.indptr):
            job.prefetches_dense, job.is_stencil = True, False
    else:
        # Out-of-order execution overlaps the misses of narrow rows, until they reach main memory.
        job.prefetches_dense = dense_bytes > LARGE_L2_BYTES if row_bytes > 64 else (
            dense_bytes > MAX_CACHED_OPERAND_BYTES and looks_scattered(job.indices, job.indptr)
        )
        job.interleaves = not in_order and entries >= MIN_INTERLEAVED_ROW * job.out.shape[1]
    job.tasks = task_count(spmm_ns(entries + job.indptr.length, row_bytes, job.is_stencil))
    job.run(job.tasks)


cdef class Pad(Job):
    cdef Rows out
    cdef ConstRows rows
    cdef Py_ssize_t tasks

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t count = self.out.shape[1], size = self.rows.shape[2], row
        for row in range(share(count, task, self.tasks), share(count, task + 1, self.tasks)):
            if size < self.out.shape[2]:
                memset(&self.out[0, row, self.out.shape[2] - 32], 0, 32)
            memcpy(&self.out[0, row, 0], &self.rows[0, row, 0], size)


def pad_rows(out, rows):
    """Copy `rows` to `out`, whose rows are padded with zeros to the next multiple of 32 bytes."""
    cdef Pad job = Pad.__new__(Pad)
    job.rows = as_rows(rows, ANY, ANY, ANY, 1)
    job.out = as_rows(out, code_in(rows), job.rows.shape[1], ANY, 1)
    require(job.rows.shape[2] > 0, "rows that are not empty")
    check_length(job.out.shape[2], padded_size(job.rows.shape[2]))
    job.tasks = task_count(gather_ns(job.out.shape[1], job.out.shape[2]))
    job.run(job.tasks)
