"""Scatter-reduce: combine rows of values into the rows that an index names, in input order."""

from cython cimport floating
from libc.string cimport memcpy, memmove
from libcpp.atomic cimport atomic

from sptensor._core.buffers cimport (
    ANY, HALF_DTYPES, ConstRows, Indices, Rows, as_indices, as_indptr, as_rows, bytes_of,
    bytes_to_fill, check_length, code_in, fill_rows, index_t, require,
)
from sptensor._core.dtypes cimport (
    COMPLEX32, COMPLEX64, COMPLEX128, FLOAT32, FLOAT64, INT32, INT64, UINT8, UINT16, Code,
    code_for_addition, without_sign,
)
from sptensor._core.elements cimport (
    PROD, SUM, Op, fold_row, narrow_row, number, op_named, summand, wide_size, widen_row,
)
from sptensor._core.intrinsics cimport prefetch, prefetch_far, prefetch_far_row, prefetch_once
from sptensor._core.runtime.threads cimport Job, OwnerJob, share, should_stop, task_count
from sptensor._core.tuning cimport (
    L2_BYTES, LARGE_L2_BYTES, MAX_SCATTER_ROWS_AHEAD, POLL_STEPS, SCATTER_BYTES_AHEAD,
    SCATTER_INPUT_AHEAD, SCATTER_TARGETS_AHEAD, SPECIALISED, clear_ns, rows_ahead, scatter_ns,
)

include "../by_dtype.pxi"


cdef enum:
    BLOCK = 1024


# The entries that a task is about to fold: row sources[k] of the values into row targets[k].
cdef struct Queue:
    size_t targets[2 * BLOCK + 2 * MAX_SCATTER_ROWS_AHEAD]
    size_t sources[2 * BLOCK + 2 * MAX_SCATTER_ROWS_AHEAD]
    Py_ssize_t length


# The rows that a task works on, which may be some of the columns, or a private copy.
cdef struct Window:
    char* totals
    const char* values
    Py_ssize_t total_stride, value_stride, width
    size_t rows
    # Whether the totals stay in cache. Not prefetching them then gains 1.2x for 2 columns.
    bint cached


# One task of `scatter_bins`: a range of rows within one bin, and a range of bytes in their values.
cdef struct Piece:
    int64_t row, rows, offset, size, is_private


cdef class Work(OwnerJob):
    cdef Rows out
    cdef ConstRows values
    cdef Indices index, starts, cuts
    cdef Py_ssize_t slab_tasks
    cdef Code code
    cdef Op op
    cdef bint rounds_to_single, is_binned, failed

    cdef int prepare(self, str op, out, values, bint widens_half_types) except -1:
        self.op = op_named(op)
        self.code = code_in(values)
        cdef int totals = 1 << <int>self.code
        if totals & HALF_DTYPES and widens_half_types:
            totals = 1 << <int>(COMPLEX64 if self.code == COMPLEX32 else FLOAT32)
        elif self.op == SUM and (self.code == FLOAT64 or self.code == COMPLEX128):
            totals |= 1 << <int>(FLOAT32 if self.code == FLOAT64 else COMPLEX64)
        self.values = as_rows(values)
        cdef Py_ssize_t width = self.values.shape[2] // values.itemsize
        self.out = as_rows(out, code_in(out, totals), ANY, width, self.values.shape[0])
        require(out.size > 0 and values.size > 0, "values and a result")
        if self.op == SUM:
            self.code = code_for_addition(self.code)
        elif self.op == PROD:
            self.code = without_sign(self.code)
        self.rounds_to_single = self.code == FLOAT64 and self.out.shape[2] < self.values.shape[2]
        return 0

    cdef void work_on_part(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t slabs = self.out.shape[0], group = self.slab_of(task), slab
        cdef Py_ssize_t groups = 1 if self.alone else self.slab_tasks
        for slab in range(share(slabs, group, groups), share(slabs, group + 1, groups)):
            kernel_for(self.code, self, slab * self.parts + self.part_of(task))


cdef class BinnedWork(Work):
    cdef const uint16_t[::1] keys, positions
    cdef const int32_t[:, ::1] bin_starts
    cdef const int64_t[:, ::1] pieces
    cdef ConstRows initial
    cdef uint8_t[:, ::1] buffers
    cdef Py_ssize_t chunk
    cdef int shift
    cdef atomic[Py_ssize_t] taken
    cdef bint carried, fills

    cdef void work(self, Py_ssize_t worker) noexcept nogil:
        kernel_for(self.code, self, worker)


cdef void enqueue(
    Queue* queue,
    Work job,
    const index_t[::1] index,
    Py_ssize_t part,
    Py_ssize_t start,
    Py_ssize_t stop,
) noexcept nogil:
    cdef Py_ssize_t length = queue.length, k
    cdef size_t low, span, target
    if job.cuts.given and not job.alone:
        # The last part takes whatever is out of range too, so that it is noticed.
        low = job.cuts.at(part - 1) if part else 0
        span = (job.cuts.at(part) if part < job.cuts.length else 0) - low
        for k in range(start, stop):
            target = index[k]
            queue.targets[length] = target
            queue.sources[length] = k
            length += target - low < span
        queue.length = length
        return
    for k in range(stop - start):
        queue.targets[length + k] = index[start + k]
        queue.sources[length + k] = start + k
    queue.length += stop - start


cdef void enqueue_from_bin(
    Queue* queue, BinnedWork job, const Piece* piece, size_t origin, size_t start, size_t stop
) noexcept nogil:
    """Take the entries of a piece from part of the chunk that begins at `origin`."""
    cdef const uint16_t* keys = &job.keys[0]
    cdef const uint16_t* positions
    cdef size_t length = queue.length, rows = piece.rows, target, k
    cdef uint16_t low = <uint16_t>piece.row
    if job.carried:
        for k in range(stop - start):
            queue.targets[length + k] = <uint16_t>(keys[start + k] - low)
            queue.sources[length + k] = start + k
        queue.length += stop - start
        return
    positions = &job.positions[0]
    for k in range(start, stop):
        target = <uint16_t>(keys[k] - low)
        queue.targets[length] = target
        queue.sources[length] = origin + positions[k]
        length += target < rows
    queue.length = length


cdef inline bint fold_queue(
    number* tag,
    Op op,
    Work job,
    Window window,
    const Queue* queue,
    Py_ssize_t count,
    Py_ssize_t source_ahead,
    Py_ssize_t width,
) noexcept nogil:
    cdef Py_ssize_t k, c
    cdef Py_ssize_t target_size = min(width * wide_size(tag), 2048)
    cdef Py_ssize_t source_size = min(width * <Py_ssize_t>sizeof(number), 2048)
    cdef Py_ssize_t target_ahead = min(rows_ahead(target_size), source_ahead)
    cdef bint rounds_to_single = job.rounds_to_single
    cdef const char* source
    cdef char* target
    cdef number* row
    for k in range(count):
        source = window.values + queue.sources[k + source_ahead] * window.value_stride
        if source_size <= 32:
            prefetch_far(source)
        else:
            prefetch_far_row(source, source_size)
        if not window.cached:
            target = window.totals + queue.targets[k + target_ahead] * window.total_stride
            prefetch_far_row(target, target_size)
        if queue.targets[k] >= window.rows:
            return False
        target = window.totals + queue.targets[k] * window.total_stride
        row = <number*>(window.values + queue.sources[k] * window.value_stride)
        if number is double:
            if rounds_to_single:
                for c in range(width):
                    (<float*>target)[c] = <float>((<float*>target)[c] + row[c])
                continue
        fold_row(op, target, row, width)
    return True


cdef inline bint fold_by_width(
    number* tag, Work job, Window window, const Queue* queue, Py_ssize_t count, Py_ssize_t ahead
) noexcept nogil:
    cdef Py_ssize_t width = window.width
    if job.op != SUM:
        return fold_queue(tag, job.op, job, window, queue, count, ahead, width)
    # Common widths are unrolled. In cache, that gains from 1.7x for 2 columns to 1.1x for 32.
    if number in floating and SPECIALISED:
        if width == 2:
            return fold_queue(tag, SUM, job, window, queue, count, ahead, 2)
        if width == 3:
            return fold_queue(tag, SUM, job, window, queue, count, ahead, 3)
        if width == 4:
            return fold_queue(tag, SUM, job, window, queue, count, ahead, 4)
        if width == 8:
            return fold_queue(tag, SUM, job, window, queue, count, ahead, 8)
        if width == 16:
            return fold_queue(tag, SUM, job, window, queue, count, ahead, 16)
        if width == 32:
            return fold_queue(tag, SUM, job, window, queue, count, ahead, 32)
    return fold_queue(tag, SUM, job, window, queue, count, ahead, width)


cdef bint drain(
    number* tag, Work job, const Window* window, Queue* queue, bint is_last
) noexcept nogil:
    """Fold the queue's entries, but for the last few, which are only prefetched until `is_last`."""
    cdef Py_ssize_t row_bytes = window.width * sizeof(number)
    cdef Py_ssize_t ahead = min(
        2 + SCATTER_BYTES_AHEAD // row_bytes, <Py_ssize_t>MAX_SCATTER_ROWS_AHEAD
    )
    cdef Py_ssize_t count = queue.length if is_last else queue.length - ahead, k
    if count <= 0:
        return True
    if is_last:
        for k in range(count, count + ahead):
            queue.targets[k] = queue.sources[k] = 0
    if not fold_by_width(tag, job, window[0], queue, count, ahead):
        return False
    queue.length -= count
    memmove(queue.targets, queue.targets + count, queue.length * sizeof(size_t))
    memmove(queue.sources, queue.sources + count, queue.length * sizeof(size_t))
    return True


cdef bint fold_rows(
    number* tag, Work job, Py_ssize_t slab, Py_ssize_t part, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Queue queue
    cdef Window window = Window(
        <char*>&job.out[slab, 0, 0],
        <const char*>&job.values[slab, 0, 0],
        job.out.strides[1],
        job.values.strides[1],
        job.values.shape[2] // sizeof(number),
        job.out.shape[1],
        job.out.shape[1] * job.out.shape[2] <= L2_BYTES,
    )
    cdef Py_ssize_t end
    queue.length = 0
    while start < stop:
        end = min(stop, start + BLOCK)
        if job.index.is_wide:
            enqueue[int64_t](&queue, job, job.index.wide, part, start, end)
        else:
            enqueue[int32_t](&queue, job, job.index.narrow, part, start, end)
        start = end
        if not drain(tag, job, &window, &queue, start == stop):
            return False
    return True


cdef inline bint fold_scalars(
    number* _tag,
    Op op,
    Rows out,
    ConstRows values,
    const index_t[::1] index,
    Py_ssize_t slab,
    Py_ssize_t start,
    Py_ssize_t stop,
) noexcept nogil:
    cdef char* targets = <char*>&out[slab, 0, 0]
    cdef Py_ssize_t k, target
    while start + SCATTER_INPUT_AHEAD < stop and out.shape[1] * out.shape[2] > LARGE_L2_BYTES:
        prefetch_once(&index[start + SCATTER_INPUT_AHEAD])
        prefetch_once(&values[slab, start + SCATTER_INPUT_AHEAD, 0])
        for k in range(start, start + 8):
            prefetch_far(targets + <size_t>index[k + SCATTER_TARGETS_AHEAD] * out.strides[1])
            target = index[k]
            if <size_t>target >= <size_t>out.shape[1]:
                return False
            fold_row(op, &out[slab, target, 0], <number*>&values[slab, k, 0], 1)
        start += 8
    for k in range(start, stop):
        target = index[k]
        if <size_t>target >= <size_t>out.shape[1]:
            return False
        fold_row(op, &out[slab, target, 0], <number*>&values[slab, k, 0], 1)
    return True


cdef inline bint fold_part(number* tag, Op op, Work job, Py_ssize_t task) noexcept nogil:
    cdef Py_ssize_t slab = job.slab_of(task), part = job.part_of(task)
    cdef Py_ssize_t start = job.slice_for(task).start, stop = job.slice_for(task).stop, end
    cdef bint by_rows = job.values.shape[2] != sizeof(number) or job.rounds_to_single
    cdef bint in_range = True
    if job.starts.given:
        start, stop = job.starts.at(part), job.starts.at(part + 1)
    while in_range and start < stop:
        end = min(start + 64 * POLL_STEPS // (job.values.shape[2] + 64) + BLOCK, stop)
        if by_rows or (job.cuts.given and not job.alone):
            in_range = fold_rows(tag, job, slab, part, start, end)
        elif job.index.is_wide:
            in_range = fold_scalars[number, int64_t](
                tag, op, job.out, job.values, job.index.wide, slab, start, end
            )
        else:
            in_range = fold_scalars[number, int32_t](
                tag, op, job.out, job.values, job.index.narrow, slab, start, end
            )
        start = stop if end == stop or job.is_cancelled() else end
    return in_range


cdef inline void fold_carried_scalars(
    number* _tag,
    Op op,
    Window window,
    const uint16_t* keys,
    uint16_t low,
    Py_ssize_t start,
    Py_ssize_t stop,
    Py_ssize_t ahead,
) noexcept nogil:
    """Skip the queue, which gains 1.4x for 4 M float64 values into as many rows."""
    cdef const number* values = <const number*>window.values
    cdef Py_ssize_t stride = window.total_stride, k
    cdef uint16_t key
    while start + 8 <= stop:
        prefetch_far(keys + start + ahead)
        prefetch_far(values + start + ahead)
        for k in range(8):
            key = keys[start + k] - low
            fold_row(op, window.totals + key * stride, values + start + k, 1)
        start += 8
    for k in range(start, stop):
        fold_row(op, window.totals + <uint16_t>(keys[k] - low) * stride, values + k, 1)


cdef void fold_bin(number* tag, BinnedWork job, const Piece* piece, Window window) noexcept nogil:
    cdef Queue queue
    cdef Py_ssize_t chunks = job.bin_starts.shape[0], b = piece.row >> job.shift, steps = 0
    cdef Py_ssize_t chunk, origin, start, stop, end, ahead
    cdef const uint16_t* keys = &job.keys[0]
    cdef bint scalars = job.carried and window.width == 1 and not job.rounds_to_single
    queue.length = 0
    for chunk in range(chunks):
        origin = chunk * job.chunk
        start, stop = origin + job.bin_starts[chunk, b], origin + job.bin_starts[chunk, b + 1]
        if should_stop(job, &steps, (stop - start) * (1 + window.width // 16)):
            return
        prefetch(&job.bin_starts[min(chunk + 4, chunks - 1), b])
        # From here to the same bin of the next chunk.
        ahead = job.chunk + job.bin_starts[min(chunk + 1, chunks - 1), b] - job.bin_starts[chunk, b]
        if scalars and job.op == SUM:
            fold_carried_scalars(tag, SUM, window, keys, piece.row, start, stop, ahead)
        elif scalars:
            fold_carried_scalars(tag, job.op, window, keys, piece.row, start, stop, ahead)
        while start < stop and not scalars:
            end = min(stop, start + BLOCK)
            prefetch_far_row(keys + start + ahead, (end - start) * sizeof(uint16_t))
            if not job.carried:
                prefetch_far_row(&job.positions[start] + ahead, (end - start) * sizeof(uint16_t))
            enqueue_from_bin(&queue, job, piece, origin, start, end)
            if queue.length >= BLOCK:
                drain(tag, job, &window, &queue, False)
            start = end
    drain(tag, job, &window, &queue, True)


cdef void fold_piece(number* tag, BinnedWork job, const Piece* piece, char* buffer) noexcept nogil:
    cdef Py_ssize_t width = piece.size // sizeof(number), rows = piece.rows, row
    cdef Py_ssize_t itemsize = job.out.shape[2] * sizeof(number) // job.values.shape[2]
    cdef Py_ssize_t size = width * itemsize, stride = job.out.strides[1]
    cdef bint widens = itemsize < wide_size(tag) and not job.rounds_to_single
    cdef Py_ssize_t private_size = width * wide_size(tag) if widens else size
    cdef char* out = <char*>&job.out[0, piece.row, piece.offset // sizeof(number) * itemsize]
    cdef const char* values = <const char*>&job.values[0, 0, piece.offset]
    cdef Window window = Window(out, values, stride, job.values.strides[1], width, rows, False)
    if piece.is_private:
        window.totals, window.total_stride = buffer, private_size
    if job.fills:
        fill_rows(out, rows, stride, &job.initial[0, 0, 0], size)
    for row in range(rows if piece.is_private else 0):
        if widens:
            widen_row(buffer + row * private_size, <number*>(out + row * stride), width)
        else:
            memcpy(buffer + row * size, out + row * stride, size)
    fold_bin(tag, job, piece, window)
    for row in range(rows if piece.is_private else 0):
        if widens:
            narrow_row(<number*>(out + row * stride), buffer + row * private_size, width)
        else:
            memcpy(out + row * stride, buffer + row * size, size)


cdef void fold_pieces(number* tag, BinnedWork job, Py_ssize_t worker) noexcept nogil:
    cdef Py_ssize_t piece = job.taken.fetch_add(1)
    while piece < job.pieces.shape[0] and not job.is_cancelled():
        fold_piece(tag, job, <const Piece*>&job.pieces[piece, 0], <char*>&job.buffers[worker, 0])
        piece = job.taken.fetch_add(1)


cdef void kernel(number* tag, Work job, Py_ssize_t task) noexcept nogil:
    cdef bint in_range = True
    if job.is_binned:
        fold_pieces(tag, <BinnedWork>job, task)
    elif number in summand and job.op == SUM:
        in_range = fold_part(tag, SUM, job, task)
    else:
        in_range = fold_part(tag, job.op, job, task)
    if not in_range:
        job.failed = True


def scatter(str op, out, index, values, starts=None, cuts=None):
    """out[:, index[k]] = op(out[:, index[k]], values[:, k]) for each k in turn

    Both are rows, as `buffers.as_rows` takes them, and neither is empty. `out` has the values'
    accumulator dtype, or for a sum of double-precision values may be single. Slabs run in
    parallel, and so do parts: either ranges of k that `starts` delimits and that share no target,
    or ranges of targets divided at the ascending, positive `cuts`, each of which reads all of k.
    Returns False, with `out` partly written, if an index is out of range.
    """
    cdef Work job = Work.__new__(Work)
    job.prepare(op, out, values, True)
    job.index = as_indices(index, job.values.shape[1])
    job.starts = as_indices(None) if starts is None else as_indptr(starts, job.index.length)
    require(starts is None or cuts is None, "either starts or cuts")
    job.cuts = as_indices(cuts)
    job.parts = job.starts.length - 1 if job.starts.given else job.cuts.length + 1
    job.slab_tasks = job.out.shape[0]
    job.length = job.index.length
    if job.cuts.given:
        job.run_parts(job.slab_tasks * job.parts, job.slab_tasks * job.parts)
        return not job.failed
    if job.slab_tasks > 1:
        each = scatter_ns(job.index.length, job.values.shape[2])
        job.slab_tasks = min(job.slab_tasks, task_count(job.slab_tasks * each))
    job.run(job.slab_tasks * job.parts)
    return not job.failed


cdef int check_bins(BinnedWork job, Code code, Py_ssize_t size, Py_ssize_t out_size) except -1:
    """Check that the bins and the pieces lie within the arrays. The sizes are of one element."""
    cdef Py_ssize_t chunks = job.bin_starts.shape[0], bins = job.bin_starts.shape[1] - 1, k
    cdef bint is_half = HALF_DTYPES >> code & 1
    cdef const Piece* piece
    require(job.chunk > 0 and 0 <= job.shift <= 16 and job.buffers.shape[0] > 0, "bins and threads")
    check_length(job.out.shape[0], 1)
    check_length(bins, ((job.out.shape[1] - 1) >> job.shift) + 1)
    require(
        chunks > 0
        and (chunks - 1) * job.chunk + job.bin_starts[chunks - 1, bins] <= job.keys.shape[0],
        "a key for each entry",
    )
    for k in range(job.pieces.shape[0]):
        piece = <const Piece*>&job.pieces[k, 0]
        require(
            0 <= piece.row < piece.row + piece.rows <= job.out.shape[1]
            and 0 <= piece.offset < piece.offset + piece.size <= job.values.shape[2],
            "pieces within the result",
        )
        require(
            (piece.rows * (piece.size // size) * out_size << is_half) <= job.buffers.shape[1]
            if piece.is_private
            else not is_half,
            "a buffer for the totals of a piece",
        )
    return 0


def scatter_bins(
    str op, out, values, keys, positions, starts, shift, chunk, pieces, initial, buffers
):
    """Do `scatter` on one slab, for entries that `binning.partition` has put into bins.

    `values` are the items that it carried, or else its items are the `positions`. Each row of
    `pieces` is a task, with the fields of `Piece`. A private piece is folded in a copy, as `out`
    must be if it has a half type. With carried values, each piece is a whole bin.
    `initial` is None, or a row of one number that replaces those of `out` first. Each thread takes
    a row of `buffers`, with room for the totals of any private piece. The result is always True.
    """
    cdef BinnedWork job = BinnedWork.__new__(BinnedWork)
    job.prepare(op, out, values, False)
    job.is_binned, job.carried, job.fills = True, positions is None, initial is not None
    bytes_of(keys, UINT16, job.values.shape[1])
    if job.carried:
        bytes_of(values)
    else:
        bytes_of(positions, UINT16, len(keys))
    bytes_of(starts, INT32)
    bytes_of(pieces, INT64, 5 * len(pieces))
    bytes_to_fill(buffers, UINT8)
    job.keys, job.positions, job.bin_starts, job.pieces = keys, positions, starts, pieces
    job.shift, job.chunk, job.buffers = shift, chunk, buffers
    if job.fills:
        job.initial = as_rows(initial, code_in(out), 1, job.out.shape[2] // out.itemsize, 1)
    check_bins(job, code_in(values), values.itemsize, out.itemsize)
    job.run(len(buffers))
    return True


cdef class Fill(Job):
    cdef Rows out
    cdef ConstRows row
    cdef Py_ssize_t tasks

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t start = share(self.out.shape[1], task, self.tasks)
        cdef Py_ssize_t count = share(self.out.shape[1], task + 1, self.tasks) - start
        cdef Py_ssize_t size = self.out.shape[2]
        if count:
            fill_rows(&self.out[0, start, 0], count, size, &self.row[0, 0, 0], size)


def fill(out, value):
    """out[:] = value, for a contiguous vector and an array of one element of its dtype"""
    cdef Fill job = Fill.__new__(Fill)
    bytes_to_fill(out)
    job.out = as_rows(out, ANY, ANY, 1, 1)
    job.row = as_rows(value, code_in(out), 1, 1, 1)
    job.tasks = task_count(clear_ns(out.nbytes))
    job.run(job.tasks)
