"""SpGEMM, CSR times CSR: cutting the result into pieces, and sharing those among threads.

The rows are first measured. The symbolic phase then counts each piece's entries, and the numeric
phase fills them in. The size of a filtered product is known only once it is computed, so its pieces
go into batches, which are then collected. include/spgemm.h does the work on one piece.
"""

cimport cython
from libc.stdint cimport UINT32_MAX, int8_t, int64_t, uint32_t
from libc.string cimport memmove

from sptensor._core.buffers cimport HALF_DTYPES, Indices, as_indices
from sptensor._core.dtypes cimport Code, without_sign
from sptensor._core.elements cimport number, unrounded
from sptensor._core.runtime.threads cimport share, task_count, workers
from sptensor._core.tuning cimport (
    MIN_TERMS_FOR_SPARE_RANGE,
    MIN_TERMS_PER_RANGE,
    POLL_STEPS,
    SPGEMM_BLOCKS_PER_THREAD,
    SPGEMM_PIECES_PER_THREAD,
    SPGEMM_RANGES_PER_THREAD,
    csr_pass_ns,
)

import numpy as np

from sptensor._core.runtime import pages

include "by_dtype.pxi"
include "semiring.pxi"


cdef extern from "spgemm.h" namespace "sptensor" nogil:
    const int SPGEMM_LANES
    const int MAX_RUN_TERMS

    cppclass Product:
        Csr left, right, result
        Algebra* algebra
        Py_ssize_t columns, longest
        int64_t* multiplications
        int8_t* shifts
        bool is_hashed, keeps_zeros, has_scipy_order
        bool is_heavy(Py_ssize_t row)

    struct Workspace:
        uint32_t* stamps
        int64_t* keys
        char* sums
        ptrdiff_t* touched
        Py_ssize_t slots
        uint32_t stamp

    struct Piece:
        Py_ssize_t first, last, low, high, start, size
        int64_t* starts
        int64_t* stops

    struct Watch:
        void* job
        bool (*is_cancelled)(void*) noexcept nogil
        Py_ssize_t interval, steps
        bool has_stopped

    struct Load:
        int64_t total, heaviest

    Load measure_rows(Product p, int8_t* known, Py_ssize_t first, Py_ssize_t last)
    void find_cuts(
        Product p, Piece* ranges, Py_ssize_t count, Py_ssize_t first, Py_ssize_t last, Watch& watch
    )
    Py_ssize_t count_piece(Product& p, Workspace& workspace, Piece& piece, Watch& watch)
    void clear_sums[T](T* tag, Product& p, Workspace& workspace, Py_ssize_t count)
    Py_ssize_t fill_piece[T](T* tag, Product& p, Workspace& workspace, Piece& piece, Watch& watch)
    Py_ssize_t filter_piece[T](
        T* tag, Product& p, Workspace& workspace, Piece& piece, Watch& watch, Batch& batch
    )
    void fill_dense_piece[T](T* tag, Product& p, Piece& piece, bool is_upper, bool in_double)


cdef enum Phase:
    MEASURE
    CUT
    COUNT
    FILL
    FILTER
    COLLECT
    FILL_DENSE

# A row that is cut into `ranges` pieces, from this one on.
cdef struct CutRow:
    Py_ssize_t piece, ranges

cdef object INT8 = np.dtype(np.int8), INT64 = np.dtype(np.int64)


cdef inline Watch watch_for(Job job) noexcept nogil:
    return Watch(<void*>job, is_cancelled, POLL_STEPS, 0, False)


cdef inline Py_ssize_t padded(Py_ssize_t size) noexcept:
    """Whole pairs of cache lines, so that threads share none."""
    return (size + 127) & -128


@cython.final
cdef class Work(Job):
    """The product of two CSR matrices, each given as (data, indices, indptr).

    They have one dtype, which is not a half type. `shape` is (rows, inner, columns). `algebra`,
    which `read_algebra` describes, is None for the ordinary product. Making the job finds each
    row's `multiplications`, their `total` and the `heaviest`. Then call `count` and `fill`, or else
    `fill_dense`.
    """

    cdef readonly object multiplications
    cdef readonly int64_t total, heaviest
    cdef bint is_filtered, is_upper, in_double, lacks_memory
    cdef Algebra algebra
    cdef Product product
    cdef list arrays  # These own the memory behind the pointers.
    cdef Indices left_indptr
    cdef int8_t* known_shifts
    cdef Py_ssize_t rows, itemsize, tasks, block_rows, sums
    cdef vector[Load] blocks
    cdef vector[Piece] pieces
    cdef vector[Batch] batches
    cdef vector[CutRow] cut_rows
    cdef vector[Py_ssize_t] queue
    cdef atomic[Py_ssize_t] taken
    cdef vector[Workspace] workspaces
    cdef Py_ssize_t counted  # The entries of the result, or -1 before `count`.
    cdef Code code, kernel_code
    cdef Phase phase

    def __init__(self, tuple left, tuple right, tuple shape, tuple algebra=None):
        self.arrays = [left, right, algebra]
        cdef Code code = code_in(left[0], ~HALF_DTYPES)
        self.code, self.itemsize, self.product.algebra = code, left[0].itemsize, &self.algebra
        # Of the signed types only int64 is ever compared, by a semiring or a filter.
        self.kernel_code = code if code == dtypes.INT64 else without_sign(code)
        if algebra is not None:
            read_algebra(self.algebra, algebra, left[0], shape)
            bytes_of(right[1], dtypes.INT32)
            self.is_filtered = (
                self.algebra.keeps_only_mask()
                or self.algebra.topk > 0
                or self.algebra.threshold != NULL
            )
        self.product.left = as_csr(left[0], left[1], left[2], code)
        self.product.right = as_csr(right[0], right[1], right[2], code)
        self.product.columns, self.counted = shape[2], -1
        self.left_indptr = as_indices(left[2])
        self.rows = check_indptr(left[2], self.product.left.entries, shape[0])
        check_indptr(right[2], self.product.right.entries, shape[1])
        self.multiplications = pages.empty(self.rows, INT64)
        self.product.multiplications = <int64_t*>bytes_of(self.multiplications)
        self.product.shifts = <int8_t*>self.allocate(self.rows, False)
        if len(right[2]) <= self.product.left.entries:
            self.known_shifts = <int8_t*>self.allocate(len(right[2]), True)

        cdef double nanoseconds = csr_pass_ns(self.product.left.entries, self.rows)
        self.block_rows = self.rows // (SPGEMM_BLOCKS_PER_THREAD * workers(nanoseconds)) + 1
        self.blocks.resize(self.block_from(self.rows))
        self.phase, self.tasks = MEASURE, task_count(nanoseconds)
        self.run(self.tasks)
        for load in self.blocks:
            self.total += load.total
            self.heaviest = max(self.heaviest, load.heaviest)

    def count(self, Py_ssize_t threads, Py_ssize_t longest, bint is_hashed, bint is_sorted):
        """Return the number of entries in the result. Zeros count, unless it `is_filtered`.

        `longest` bounds the entries of a hashed row, and no row may then be heavy. If the right
        matrix `is_sorted`, threads may share a row.
        """
        if is_hashed:
            require(self.algebra.identity == NULL, "the ordinary product for a hash table")
            require(self.heaviest < self.product.columns, "no heavy row in a hash table")
            require(longest >= min(self.heaviest, self.product.right.entries), "room for each row")
        self.product.is_hashed = is_hashed
        self.product.longest = longest if is_hashed else min(self.heaviest, self.product.columns)
        cdef bint needs_whole_rows = self.is_filtered or self.algebra.has_mask()
        self.cut_into_pieces(threads, is_sorted and not needs_whole_rows, 1)
        if not self.cut_rows.empty():
            self.phase, self.tasks = CUT, threads * SPGEMM_PIECES_PER_THREAD
            self.run(self.tasks, threads)
        self.allocate_workspaces(min(threads, <Py_ssize_t>self.pieces.size()))
        self.batches.resize(self.pieces.size() if self.is_filtered else 0)
        self.run_phase(FILTER if self.is_filtered else COUNT)
        if self.lacks_memory:
            raise MemoryError("matmul: no room for the result")
        self.counted = 0
        for k in range(self.pieces.size()):
            self.pieces[k].start = self.counted
            self.counted += self.pieces[k].size
        return self.counted

    def fill(self, data, indices, indptr, bint keep_zeros=False, bint scipy_order=False):
        """Fill the result, whose indices are as wide as the right matrix's. Return its entries."""
        require(not scipy_order or self.cut_rows.empty(), "whole rows for SciPy's order")
        cdef bint is_wide = self.product.right.indices.is_wide
        self.product.result = as_result(
            data, indices, indptr, self.code, is_wide, self.rows, self.counted
        )
        self.product.keeps_zeros, self.product.has_scipy_order = keep_zeros, scipy_order
        self.run_phase(COLLECT if self.is_filtered else FILL)
        with nogil:
            self.close_gaps()
        return self.product.result.indptr[self.rows]

    def fill_dense(self, out, Py_ssize_t threads, bint is_upper):
        """Write the whole product, or its upper triangle. float32 may be summed in float64."""
        require(self.algebra.identity != NULL, "an algebra for a dense result")
        self.in_double = self.code == dtypes.FLOAT32 and code_in(out) == dtypes.FLOAT64
        cdef Code code = dtypes.FLOAT64 if self.in_double else self.code
        self.product.result.data = bytes_to_fill(out, code, self.rows * self.product.columns)
        if self.in_double:
            require(self.algebra.semiring == PLUS_TIMES, "plus_times for wider sums")
            self.algebra.identity = NULL
        self.cut_into_pieces(threads, False, 1 + self.product.columns // 8)
        self.workspaces.resize(threads)
        self.is_upper = is_upper
        self.run_phase(FILL_DENSE)

    def overflows(self):
        """Whether an integer term has left its dtype's range, other than towards the identity."""
        return self.algebra.overflows.load()

    cdef char* allocate(self, Py_ssize_t size, bint zeroed) except NULL:
        self.arrays.append(pages.empty(size, INT8, zeroed))
        return bytes_of(self.arrays[len(self.arrays) - 1])

    cdef int allocate_workspaces(self, Py_ssize_t threads) except -1:
        """Allocate each thread's accumulator. The thread clears it, and only if it gets a piece."""
        cdef Py_ssize_t slots = self.product.columns, sums, keys = 0
        if self.product.is_hashed:
            slots = sums = keys = 4 << (<object>self.product.longest).bit_length()
        else:
            sums = max(slots, SPGEMM_LANES * min(self.product.longest, MAX_RUN_TERMS))
        self.sums = sums
        cdef Py_ssize_t keys_at = padded(slots * sizeof(uint32_t))
        cdef Py_ssize_t sums_at = keys_at + padded(keys * sizeof(int64_t))
        cdef Py_ssize_t touched_at = sums_at + padded(sums * self.itemsize)
        cdef Py_ssize_t size = touched_at + padded((self.product.longest + 1) * sizeof(ptrdiff_t))
        cdef char* memory = <char*>padded(<Py_ssize_t>self.allocate(threads * size + 128, False))
        for _ in range(threads):
            self.workspaces.push_back(Workspace(
                <uint32_t*>memory, <int64_t*>(memory + keys_at), memory + sums_at,
                <ptrdiff_t*>(memory + touched_at), slots, UINT32_MAX,
            ))
            memory += size
        return 0

    # Scheduling

    cdef inline Py_ssize_t block_from(self, Py_ssize_t row) noexcept nogil:
        return (row + self.block_rows - 1) // self.block_rows

    cdef int cut_into_pieces(self, Py_ssize_t threads, bint may_cut, int64_t row_cost) except -1:
        """Make pieces of similar work. A row with more than that is alone, and is queued first.

        Besides its multiplications, each row costs as much as `row_cost` of them.
        """
        require(threads > 0 and self.pieces.empty(), "some threads, and a job that has not run")
        cdef Py_ssize_t first = 0, row = 0, stop, k
        cdef int64_t load = 0, work, cost = self.total + row_cost * self.rows
        cdef int64_t enough = cost // (threads * SPGEMM_PIECES_PER_THREAD) + 1
        cdef vector[Py_ssize_t] others
        while threads > 1 and row < self.rows:
            # This loop is serial, so it steps over a whole block of rows unless that has much work.
            stop = min(row + self.block_rows, self.rows)
            work = self.blocks[row // self.block_rows].total
            if row % self.block_rows or work > enough:
                stop, work = row + 1, self.product.multiplications[row]
            load += work + row_cost * (stop - row)
            if work > enough:
                self.add_rows(others, first, row)
                self.add_ranges(row, self.range_count(row, threads) if may_cut else 1)
                first, load = stop, 0
            elif load >= enough:
                self.add_rows(others, first, stop)
                first, load = stop, 0
            row = stop
        self.add_rows(others, first, self.rows)
        for k in others:
            self.queue.push_back(k)
        return 0

    cdef Py_ssize_t range_count(self, Py_ssize_t row, Py_ssize_t threads) noexcept:
        """Return into how many ranges of columns to cut a heavy row, so that threads share it."""
        cdef int64_t work = self.product.multiplications[row]
        cdef int64_t terms = work // self.product.left.length(row)
        cdef int64_t wanted = work // (self.total // threads + 1) + 1
        if not self.product.is_heavy(row) or 2 * work < self.total // threads:
            return 1
        cdef int64_t ranges = max(
            min(wanted, terms // MIN_TERMS_PER_RANGE),
            min(SPGEMM_RANGES_PER_THREAD * wanted, terms // MIN_TERMS_FOR_SPARE_RANGE),
        )
        return min(max(ranges, 1), self.product.columns)

    cdef int add_rows(self, vector[Py_ssize_t]& queue, Py_ssize_t first, Py_ssize_t last) except -1:
        if first < last:
            queue.push_back(self.pieces.size())
            self.pieces.push_back(Piece(first, last, 0, self.product.columns, 0, 0, NULL, NULL))
        return 0

    cdef int add_ranges(self, Py_ssize_t row, Py_ssize_t ranges) except -1:
        if ranges == 1:
            return self.add_rows(self.queue, row, row + 1)
        cdef Py_ssize_t columns = self.product.columns, length = self.product.left.length(row), k
        cdef int64_t* cuts = <int64_t*>self.allocate((ranges + 1) * length * sizeof(int64_t), False)
        self.cut_rows.push_back(CutRow(self.pieces.size(), ranges))
        for k in range(ranges):
            self.queue.push_back(self.pieces.size())
            self.pieces.push_back(Piece(
                row, row + 1, share(columns, k, ranges), share(columns, k + 1, ranges), 0, 0,
                cuts + k * length, cuts + (k + 1) * length,
            ))
        return 0

    cdef int run_phase(self, Phase phase) except -1:
        self.phase = phase
        self.taken.store(0)
        return self.run(self.workspaces.size())

    # Tasks

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        if self.phase == MEASURE:
            self.measure(task)
        elif self.phase == CUT:
            self.cut(task)
        else:
            kernel_for(self.kernel_code, self, task)

    cdef void measure(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t start = self.block_from(self.left_indptr.first_row(task, self.tasks))
        cdef Py_ssize_t stop = self.block_from(self.left_indptr.first_row(task + 1, self.tasks))
        cdef Py_ssize_t block, first
        for block in range(start, stop):
            first = block * self.block_rows
            self.blocks[block] = measure_rows(
                self.product, self.known_shifts, first, min(first + self.block_rows, self.rows)
            )

    cdef void cut(self, Py_ssize_t task) noexcept nogil:
        cdef Watch watch = watch_for(self)
        cdef Py_ssize_t length
        for row in self.cut_rows:
            length = self.product.left.length(self.pieces[row.piece].first)
            find_cuts(
                self.product, &self.pieces[row.piece], row.ranges,
                share(length, task, self.tasks), share(length, task + 1, self.tasks), watch,
            )

    cdef void close_gaps(self) noexcept nogil:
        """Close the gaps that pieces leave behind them when they drop zeros."""
        cdef Csr result = self.product.result
        cdef char* indices = <char*>result.indices.start
        cdef Py_ssize_t size = self.itemsize, width = 8 if result.indices.is_wide else 4
        cdef Py_ssize_t end = 0, start, last, row
        for piece in self.pieces:
            start = piece.start
            if start > end:
                memmove(result.data + end * size, result.data + start * size, piece.size * size)
                memmove(indices + end * width, indices + start * width, piece.size * width)
                # Only a row's last range of columns sets its end.
                last = piece.last if piece.high == self.product.columns else piece.first
                for row in range(piece.first + 1, last + 1):
                    result.indptr.put(row, result.indptr[row] - (start - end))
            end += piece.size


cdef void kernel(number* tag, Work job, Py_ssize_t thread) noexcept nogil:
    """Take pieces through the current phase until none is left."""
    cdef Workspace workspace = job.workspaces[thread]
    cdef Watch watch = watch_for(job)
    cdef size_t turn = job.taken.fetch_add(1), k
    cdef Piece* piece
    if number in unrounded or number is int64_t:
        if job.phase in (FILL, FILTER) and turn < job.queue.size():
            clear_sums(tag, job.product, workspace, job.sums)
        while turn < job.queue.size() and not watch.has_stopped:
            k = job.queue[turn]
            piece = &job.pieces[k]
            if job.phase == COUNT:
                piece.size = count_piece(job.product, workspace, piece[0], watch)
            elif job.phase == FILL:
                piece.size = fill_piece(tag, job.product, workspace, piece[0], watch)
            elif job.phase == FILTER:
                piece.size = filter_piece(
                    tag, job.product, workspace, piece[0], watch, job.batches[k]
                )
                if piece.size < 0:
                    job.lacks_memory = watch.has_stopped = True
                    job.taken.store(job.queue.size())
            elif job.phase == COLLECT:
                job.batches[k].move_to(job.product.result, job.itemsize, piece.first, piece.start)
            elif job.phase == FILL_DENSE:
                fill_dense_piece(tag, job.product, piece[0], job.is_upper, job.in_double)
            turn = job.taken.fetch_add(1)
    job.workspaces[thread] = workspace
