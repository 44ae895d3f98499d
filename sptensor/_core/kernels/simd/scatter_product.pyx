"""SpMV and SpMM for CSC and COO: each entry adds a scaled dense row to a row of the result."""

from cython cimport floating
from libc.string cimport memcpy, memset

from sptensor._core.buffers cimport (
    ANY, HALF_DTYPES, ConstRows, Indices, Rows, as_indices, as_rows, bytes_of, bytes_to_fill,
    check_indptr, check_length, code_in, index_t, require,
)
from sptensor._core.dtypes cimport Code, without_sign
from sptensor._core.elements cimport (
    SUM, Tile, Total, add_four_scaled, add_product, fold_row, number, prefetch_four, unrounded,
)
from sptensor._core.intrinsics cimport prefetch, prefetch_far, prefetch_row
from sptensor._core.runtime.threads cimport (
    OwnerJob, Slice, share, should_stop, task_count, workers
)
from sptensor._core.tuning cimport (
    L1_BYTES, LARGE_L2_BYTES, MAX_CACHED_VECTOR_BYTES, POLL_STEPS, PRODUCT_INPUT_AHEAD,
    PRODUCT_SCALARS_AHEAD, SPECIALISED, SPMV_ENTRIES_AHEAD, copy_ns, rows_ahead, scatter_product_ns,
)

include "../by_dtype.pxi"

cdef enum:
    PANEL = 512  # Cache blocking: this many columns finish a band of result rows at a time.


cdef class Work(OwnerJob):
    cdef Rows out, total
    cdef ConstRows data, dense
    cdef Indices rows, columns, indptr, cuts
    cdef Py_ssize_t band, adding_tasks
    cdef Code code
    cdef bint prefetches

    cdef void work_on_part(self, Py_ssize_t task) noexcept nogil:
        cdef Slice rows
        # A partial is cleared by the thread that uses it, which then has it in cache.
        if self.out.shape[0] > 1 and not self.adding_tasks:
            rows = self.rows_of(task)
            memset(
                self.partial_of(task) + rows.start * self.out.shape[2],
                0,
                (rows.stop - rows.start) * self.out.shape[2],
            )
        kernel_for(self.code, self, task)

    cdef char* partial_of(self, Py_ssize_t task) noexcept nogil:
        return <char*>&self.out[task // (self.cuts.length + 1), 0, 0]

    cdef Slice rows_of(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t parts = 1 if self.alone else self.cuts.length + 1, part = task % parts
        return Slice(
            self.cuts.at(part - 1) if part else 0,
            self.cuts.at(part) if part < parts - 1 else self.out.shape[1],
        )


cdef inline void add_scalar(unrounded* target, unrounded* weight, unrounded* x) noexcept nogil:
    cdef Total[unrounded] total
    total.load(target)
    add_product(total, weight, x)
    total.store(target)


cdef inline void times_vector(
    unrounded* out,
    Work job,
    const index_t[::1] rows,
    const index_t[::1] columns,
    Py_ssize_t partial,
    bint prefetches,
) noexcept nogil:
    cdef unrounded* data = <unrounded*>&job.data[0, 0, 0]
    cdef unrounded* vector = <unrounded*>&job.dense[0, 0, 0]
    cdef unrounded x
    cdef Py_ssize_t partials = job.out.shape[0], steps = 0, start, stop, j, k
    cdef Py_ssize_t last_ahead = rows.shape[0] - PRODUCT_SCALARS_AHEAD - 4
    if job.columns.given:
        start = share(rows.shape[0], partial, partials)
        stop = share(rows.shape[0], partial + 1, partials)
        while start < stop and not job.is_cancelled():
            for k in range(start, min(start + POLL_STEPS, stop)):
                if prefetches and k < last_ahead:
                    prefetch_far(out + rows[k + PRODUCT_SCALARS_AHEAD])
                    prefetch_far(vector + columns[k + PRODUCT_SCALARS_AHEAD])
                add_scalar(out + rows[k], data + k, vector + columns[k])
            start += POLL_STEPS
        return
    cdef Py_ssize_t first = job.indptr.first_row(partial, partials)
    stop = job.indptr.at(first)
    for j in range(first, job.indptr.first_row(partial + 1, partials)):
        x = vector[j]
        start = stop
        stop = job.indptr.at(j + 1)
        if should_stop(job, &steps, stop - start):
            return
        while start + 4 <= stop:  # Unrolling gains 1.1 to 1.2x for 1 to 9 M entries.
            prefetch(data + start + SPMV_ENTRIES_AHEAD)
            prefetch(&rows[start] + SPMV_ENTRIES_AHEAD)
            if prefetches and start < last_ahead:
                prefetch_four(out, &rows[start + PRODUCT_SCALARS_AHEAD])
            add_four_scaled(out, &rows[start], data + start, &x)
            start += 4
        if prefetches and start < last_ahead:
            prefetch_four(out, &rows[start + PRODUCT_SCALARS_AHEAD])
        for k in range(start, stop):
            add_scalar(out + rows[k], data + k, &x)


cdef inline void csc_times_tile(
    unrounded* _tag,
    Work job,
    Rows out,
    const index_t[::1] rows,
    Py_ssize_t task,
    Py_ssize_t column,
    Py_ssize_t width,
    int vectors,
    bint unrolls,
) noexcept nogil:
    cdef unrounded* data = <unrounded*>&job.data[0, 0, 0]
    cdef Tile[unrounded] tile
    cdef Py_ssize_t cursors[PANEL]
    cdef Slice owned = job.rows_of(task)
    cdef Py_ssize_t partial = task // (job.cuts.length + 1), low = owned.start, high = owned.stop
    cdef Py_ssize_t offset = column * sizeof(unrounded), size = width * sizeof(unrounded)
    cdef Slice span = job.slice_for(task)
    cdef Py_ssize_t first = max(job.indptr.first_row(partial, out.shape[0]), span.start)
    cdef Py_ssize_t last = min(job.indptr.first_row(partial + 1, out.shape[0]), span.stop)
    cdef Py_ssize_t band_bytes = min(job.band, high - low) * out.shape[2]
    cdef Py_ssize_t ahead = rows_ahead(size)
    cdef Py_ssize_t last_ahead = 0, count, limit, i, j, k, stop, row
    cdef char* targets = job.partial_of(task) + offset
    cdef Py_ssize_t step = out.strides[1], steps = 0
    if band_bytes > (MAX_CACHED_VECTOR_BYTES if unrolls else LARGE_L2_BYTES):
        last_ahead = rows.shape[0] - ahead
    while first < last:
        count = min(<Py_ssize_t>PANEL, last - first)
        for j in range(count):
            k, stop = job.indptr.at(first + j), job.indptr.at(first + j + 1)
            if k < stop and rows[k] < low:
                k = stop if rows[stop - 1] < low else job.rows.first_at_least(low, k, stop)
            cursors[j] = k
        limit = low
        while limit < high:
            limit += min(job.band, high - limit)
            for j in range(count):
                k, stop = cursors[j], job.indptr.at(first + j + 1)
                if k == stop or rows[k] >= limit:
                    continue
                tile.start(vectors, width)
                tile.load(<unrounded*>&job.dense[0, first + j, offset])
                while unrolls and not last_ahead and k + 4 <= stop and rows[k + 3] < limit:
                    prefetch_far(data + k + PRODUCT_INPUT_AHEAD)
                    prefetch_far(&rows[k] + PRODUCT_INPUT_AHEAD)
                    for i in range(4):
                        tile.add_scaled_to(data + k + i, <unrounded*>(targets + rows[k + i] * step))
                    k += 4
                while k < stop:
                    row = rows[k]
                    if row >= limit:
                        break
                    if k < last_ahead and low <= rows[k + ahead] < high:
                        prefetch_row(targets + rows[k + ahead] * step, size)
                    tile.add_scaled_to(data + k, <unrounded*>(targets + row * step))
                    k += 1
                if should_stop(job, &steps, k - cursors[j]):
                    return
                cursors[j] = k
        first += count


cdef inline void coo_times_tile(
    unrounded* _tag,
    Work job,
    Rows out,
    ConstRows dense,
    const index_t[::1] rows,
    const index_t[::1] columns,
    Py_ssize_t partial,
    Py_ssize_t column,
    Py_ssize_t width,
    int vectors,
) noexcept nogil:
    cdef unrounded* data = <unrounded*>&job.data[0, 0, 0]
    cdef Tile[unrounded] tile
    cdef Py_ssize_t offset = column * sizeof(unrounded), size = width * sizeof(unrounded), k
    cdef Py_ssize_t random_bytes = (out.shape[1] + dense.shape[1]) * out.shape[2], last_ahead = 0
    cdef Py_ssize_t ahead = rows_ahead(2 * size)
    cdef Py_ssize_t stop = share(rows.shape[0], partial + 1, out.shape[0])
    if random_bytes > 4 * LARGE_L2_BYTES:
        last_ahead = stop - ahead
    for k in range(share(rows.shape[0], partial, out.shape[0]), stop):
        if k & (POLL_STEPS - 1) == 0 and job.is_cancelled():
            return
        if k < last_ahead:
            prefetch_row(&out[partial, rows[k + ahead], offset], size)
            prefetch_row(&dense[0, columns[k + ahead], offset], size)
        tile.start(vectors, width)
        tile.load(<unrounded*>&dense[0, columns[k], offset])
        tile.add_scaled_to(data + k, <unrounded*>&out[partial, rows[k], offset])


cdef void multiply(
    unrounded* tag, Work job, const index_t[::1] rows, const index_t[::1] columns, Py_ssize_t task
) noexcept nogil:
    """For CSC, common widths get a loop of their own, compiled for that constant.

    With 9 M entries that gains 1.5x for 8 or 16 float32 columns, and 1.1 to 1.2x for 24 to 40.
    """
    cdef Tile[unrounded] tile
    cdef Py_ssize_t total = job.dense.shape[2] // sizeof(unrounded), at = 0, width
    cdef int vectors
    cdef bint whole
    if total == 1:
        if unrounded in floating and job.prefetches:
            times_vector(<unrounded*>job.partial_of(task), job, rows, columns, task, True)
        else:
            times_vector(<unrounded*>job.partial_of(task), job, rows, columns, task, False)
        return
    while at < total and not (at and job.is_cancelled()):
        width = tile.take(total - at)
        vectors = tile.vectors_in(width)
        whole = SPECIALISED and tile.is_whole(width)
        if job.columns.given:
            coo_times_tile(tag, job, job.out, job.dense, rows, columns, task, at, width, vectors)
        elif unrounded in floating and whole and vectors == 1:
            csc_times_tile(tag, job, job.out, rows, task, at, tile.width_of(1), 1, True)
        elif unrounded in floating and whole and vectors == 2:
            csc_times_tile(tag, job, job.out, rows, task, at, tile.width_of(2), 2, True)
        elif unrounded in floating and whole and vectors == 3:
            csc_times_tile(tag, job, job.out, rows, task, at, tile.width_of(3), 3, False)
        elif unrounded in floating and whole and vectors == 4:
            csc_times_tile(tag, job, job.out, rows, task, at, tile.width_of(4), 4, False)
        elif unrounded in floating and whole and vectors == 5:
            csc_times_tile(tag, job, job.out, rows, task, at, tile.width_of(5), 5, False)
        else:
            csc_times_tile(tag, job, job.out, rows, task, at, width, vectors, False)
        at += width


cdef void add_rows(unrounded* _tag, Work job, Py_ssize_t task) noexcept nogil:
    """Add a block of rows at a time to the first partial, and copy it from there while in cache."""
    cdef Py_ssize_t size = job.out.shape[2], kept = job.total.shape[2], count, partial, row
    cdef Py_ssize_t first = share(job.out.shape[1], task, job.adding_tasks)
    cdef Py_ssize_t last = share(job.out.shape[1], task + 1, job.adding_tasks)
    while first < last:
        count = min(L1_BYTES // (2 * size) + 1, last - first)
        for partial in range(1, job.out.shape[0]):
            fold_row(
                SUM, &job.out[0, first, 0], <unrounded*>&job.out[partial, first, 0],
                count * size // sizeof(unrounded),
            )
        if kept == size:
            memcpy(&job.total[0, first, 0], &job.out[0, first, 0], count * size)
        else:
            for row in range(first, first + count):
                memcpy(&job.total[0, row, 0], &job.out[0, row, 0], kept)
        first += count


cdef void kernel(number* tag, Work job, Py_ssize_t task) noexcept nogil:
    if number in unrounded:
        if job.adding_tasks:
            add_rows[number](tag, job, task)
        elif job.rows.is_wide:
            multiply[number, int64_t](tag, job, job.rows.wide, job.columns.wide, task)
        else:
            multiply[number, int32_t](tag, job, job.rows.narrow, job.columns.narrow, task)


cdef Rows as_partials(array, Code code):
    cdef Rows out = as_rows(array, code)
    require(
        out.shape[0] and out.shape[2] and (out.shape[1] == 1 or out.strides[1] == out.shape[2]),
        "partial results that are each contiguous and not empty",
    )
    return out


def scatter_product(
    out, data, rows, dense, tuple shape, *,
    columns=None, indptr=None, cuts=None, band=None, prefetches=False,
):
    """out[s, rows[k]] += data[k] * dense[columns[k]] for each k in turn, in a matrix of `shape`

    If `out` has several partial results s, they are cleared first, share the entries evenly and run
    in parallel. Give either `columns`, with the dtype of `rows`, or `indptr`. With `indptr`, sorted
    `rows` and a matrix `dense`, `cuts` may also divide the rows into ranges that run in parallel,
    each `band` rows at a time. All values have one dtype, which is not a half type, and none is
    empty. For a vector, `prefetches` suits targets that miss the cache.
    O(nnz * width + columns * bands).
    """
    cdef Work job = Work.__new__(Work)
    cdef Code code = code_in(data, ~HALF_DTYPES)
    cdef Py_ssize_t k
    job.rows = as_indices(rows)
    bytes_of(data, code, job.rows.length)
    bytes_of(dense, code)
    job.data, job.dense = as_rows(data), as_rows(dense, code, shape[1], ANY, 1)
    job.out = as_partials(out, code)
    check_length(job.out.shape[1], shape[0])
    check_length(job.out.shape[2], job.dense.shape[2])
    require((columns is None) != (indptr is None), "either columns or an indptr")
    if indptr is None:
        bytes_of(columns, code_in(rows), job.rows.length)
    else:
        check_indptr(indptr, job.rows.length, job.dense.shape[1])
    job.columns, job.indptr, job.cuts = as_indices(columns), as_indices(indptr), as_indices(cuts)
    if job.cuts.length:
        require(job.indptr.given and dense.size > len(dense), "an indptr and a matrix for cuts")
        for k in range(check_indptr(cuts, job.out.shape[1])):
            require(job.cuts.at(k) <= job.cuts.at(k + 1), "ascending cuts")
    job.band = band or job.out.shape[1]
    require(job.band > 0, "a positive band")
    job.code = without_sign(code)
    job.length = job.indptr.length - 1
    job.prefetches = prefetches
    cdef Py_ssize_t threads = workers(scatter_product_ns(job.rows.length, job.dense.shape[2]))
    if job.cuts.length and job.out.shape[0] == 1:
        job.run_parts(job.cuts.length + 1, threads)
    else:
        job.run(job.out.shape[0] * (job.cuts.length + 1), threads)


def add_partials(out, partials):
    """out[:] = the sum of partials[s] for each s in turn, which overwrites partials[0]

    `out` and each partial are contiguous. The partials' rows may be padded.
    """
    cdef Work job = Work.__new__(Work)
    cdef Code code = code_in(out, ~HALF_DTYPES)
    bytes_to_fill(out)
    job.out = as_partials(partials, code)
    job.total = as_rows(out, code, job.out.shape[1], ANY, 1)
    require(job.total.shape[2] <= job.out.shape[2], "partials as wide as their sum")
    job.code = without_sign(code)
    job.adding_tasks = task_count(copy_ns(partials.nbytes + out.nbytes))
    job.run(job.adding_tasks)
