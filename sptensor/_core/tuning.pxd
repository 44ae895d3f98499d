# The thresholds and cost models of the compiled code. None of them changes a result, except that
# MAX_STENCIL_ROW, MIN_INTERLEAVED_ROW, MIN_VECTORISED_BLOCK_WIDTH and SWEEP_PIECE_BYTES choose the
# order of addition in products. Those of Python code are in _tuning/.


cdef extern from "tuning.h" namespace "sptensor" nogil:
    const bint SPECIALISED
    const int SPMV_ENTRIES_AHEAD
    const int MAX_STENCIL_ROW


# Cache sizes. They are assumed, not measured, so a route follows from the operands. Prefetching
# an operand that stays in cache only costs instructions, so kernels compare its size with these.
cdef enum:
    L1_BYTES = 1 << 15
    L2_BYTES = 1 << 18
    LARGE_L2_BYTES = 1 << 20
    L3_BYTES = 1 << 24

# Prefetch distances. Each is about a memory latency's worth of its loop's iterations.
cdef enum:
    # Scattering 4 M float64 into 1 M gains 1.7x by prefetching, and 1.3x of that from fetching the
    # input without displacing the targets from the cache.
    SCATTER_TARGETS_AHEAD = 56
    SCATTER_INPUT_AHEAD = 256
    # Rows of values are prefetched this far ahead, but no further than the scatter's queue holds.
    SCATTER_BYTES_AHEAD = 12288
    MAX_SCATTER_ROWS_AHEAD = 128
    SEGMENT_SCALARS_AHEAD = 48
    # 1.4x for taking a third of 500,000 CSR rows of 5 entries.
    CSR_ROWS_AHEAD = 12
    # Into the L2 cache: the values and indices of a product, and the vector elements they name.
    PRODUCT_INPUT_AHEAD = 640
    PRODUCT_SCALARS_AHEAD = 200

# Where one algorithm gives way to another.
cdef enum:
    # Up to here, checking a scatter's arguments in Python would take longer than the sum.
    SMALL_SCATTER_BYTES = 1 << 16
    # A larger result is worth allocating on huge pages, which the general path does.
    SMALL_SCATTER_RESULT_BYTES = 1 << 20
    # Larger bins would not stay in cache until they are folded, so they are written with
    # non-temporal stores: 1.9x for 4 M float64 values into as many rows.
    MAX_CACHED_BINS_BYTES = 1 << 22
    # Up to so many entries, a call's overhead outweighs its work, and small-call fast paths apply.
    # At 8,000 entries they still gain 1.2x for `diagonal`, 1.3x for columns of CSR, 3x for `max`.
    SMALL_ENTRIES = 1 << 13
    # A dense result of up to this size skips the general kernel's setup: 2x for 100 x 100 with 500
    # entries, where `toarray` would otherwise be slower than SciPy's.
    SMALL_DENSE_SIZE = 1 << 15
    # `diagonal` scans a sorted row up to this length, which gains 1.3x for 5 entries. Binary search
    # gains 2x for 200.
    MAX_LINEAR_SEARCH = 32
    # Up to here, rank sort replaces further passes of radix sort: 2x on the whole sort of 2 M
    # random entries. It must not exceed 128.
    MAX_RANK_SORT = 96
    # The counters of a digit this wide fit in the L1 cache.
    RADIX_BITS = 11
    # A merge of this many keys is cut into interleaved streams: 1.3x for adding two CSR matrices
    # of 2.5 M entries.
    MIN_STREAMED_KEYS = 128
    # The values for so many steps of a merge are prefetched together: 1.1x for 4 M entries.
    MERGE_PREFETCH_STEPS = 32

# A banded matrix is transposed by one counting sort: 2.3x over the radix sort for a 5-point stencil
# of 490,000 rows, but 1.9x slower for 3 M random entries. It counts as banded if sampled windows of
# entries each write to at most MAX_BAND_STREAMS regions of the result, of ENTRIES_PER_STREAM each.
cdef enum:
    BAND_WINDOWS = 4
    BAND_WINDOW_SIZE = 1 << 10
    MAX_BAND_STREAMS = 128
    ENTRIES_PER_STREAM = 256

# Sharing out SpGEMM. These keep the serial work small on many cores.
cdef enum:
    # Rows differ in work, so each thread takes many pieces to balance the load.
    SPGEMM_PIECES_PER_THREAD = 32
    # Pieces are made of blocks of rows, so that cutting them need not look at every row.
    SPGEMM_BLOCKS_PER_THREAD = 128
    # A heavy row is cut into ranges of columns, so that it is not serial work: 1.25x on two threads
    # for a vector times 1 M entries. Every range visits all the right rows that the row uses, so it
    # needs so many terms from each. With far more, extra ranges even out columns of unequal use.
    MIN_TERMS_PER_RANGE = 64
    MIN_TERMS_FOR_SPARE_RANGE = 1024
    SPGEMM_RANGES_PER_THREAD = 4

# Memory.
cdef enum:
    # From here malloc may return a freed block to the system, and its pages then fault again. So
    # such blocks are cached: 1.3x for COO to CSR, 6 M entries. The other two bound the memory held.
    MIN_CACHED_BYTES = 1 << 17
    MAX_CACHED_BLOCKS = 32
    MAX_CACHED_BYTES = 1 << 27
    # Aligned huge pages gain 1.4x for CSR to CSC, 8 M entries. This bounds the memory that an
    # array's last one may leave unused.
    MAX_HUGE_PAGE_WASTE = 1 << 19
    # From here a growing array grows by mremap: 1.3x for mmread, 2 M entries.
    MIN_MAPPED_BYTES = 1 << 19

# Threads. Times are in nanoseconds.
cdef enum:
    # Less work than this does not repay waking a thread.
    GRAIN_NS = 12_000
    # The same for a thread that finds no idle core. Beside a spinning process, this gains 1.3x for
    # scatter_add of 20,000 rows of 8, which would otherwise be slower than on one thread.
    SHARED_GRAIN_NS = 150_000
    # When threads already outnumber the cores, as while both NumPy's and SciPy's BLAS spin, a
    # worker pushes one of them onto the caller's core, where it stays. Doing less work than this
    # alone gains 1.13x for a whole fit of scikit-learn's LogisticRegression.
    MIN_CROWDED_NS = 30_000_000
    # With many tasks to each thread, one that starts late or runs slowly holds nobody up.
    TASKS_PER_THREAD = 16
    # Ctrl-C is noticed between tasks, which cache misses can make far slower than this estimate.
    MAX_TASK_NS = 2_000_000
    # Taking the GIL can cost a switch interval of 5 ms, so signals are not looked for more often.
    POLL_NS = 100_000_000
    # Steps of a few nanoseconds each that a long task takes between two looks at the clock.
    POLL_STEPS = 1 << 18


cdef inline Py_ssize_t rows_ahead(Py_ssize_t row_bytes) noexcept nogil:
    """The prefetch distance for rows, which keeps about 4 kB in flight whatever their size.

    On graphs of 0.4 to 4 M entries and 16 to 128 columns, prefetching gains 1.2 to 1.6x in SpMM and
    message passing, and 1.1 to 1.4x in SDDMM.
    """
    return 2 + 4096 // (row_bytes + 64)


# Sparse times dense.
cdef enum:
    # A larger matrix or dense operand does not stay in the L3 cache, and is prefetched. For the
    # matrix that gains 1.2x in SpMV with 4 M entries.
    MAX_CACHED_OPERAND_BYTES = L3_BYTES // 2
    # A longer vector's elements are prefetched, unless the indices of neighbouring rows are within
    # this distance. For 2 M elements and 4 M random entries: 2.8x in CSR, 1.6x in CSC, 1.3x in COO.
    MAX_CACHED_VECTOR_BYTES = 3 * LARGE_L2_BYTES
    MAX_LOCAL_DISTANCE = 1 << 10
    # Rows of this mean length are summed in two independent chains of additions: 1.2 to 1.35x for
    # CSR times 8 to 16 columns, with 370 entries a row.
    MIN_INTERLEAVED_ROW = 32
    # How far ahead BSR's SpMV prefetches its blocks: 1.3x for 8 M float64 values.
    BLOCK_BYTES_AHEAD = 2048
    # From this width, a block's row is a SIMD dot product: 1.3x for 8 M values in 16 x 16 blocks.
    MIN_VECTORISED_BLOCK_WIDTH = 8
    # DIA's SpMV fills a piece of the result that fits the L1 cache: 1.2x for 5 diagonals of 2 M.
    # It sums up to so many diagonals in registers (1.6x for 27 of 300,000) and prefetches (1.15x).
    DIAGONAL_PIECE_BYTES = 4096
    MAX_TILED_DIAGONALS = 32
    DIAGONAL_BYTES_AHEAD = 1024
    # The solvers work on pieces of a few vectors at once, which all stay in the L1 cache.
    SWEEP_PIECE_BYTES = 4096


# Cost models: roughly the nanoseconds that one thread would take. They decide only the number of
# threads and tasks. Each is a cost per entry, per row or per byte, times the number of those.

cdef inline double clear_ns(double size) noexcept:
    return 0.04 * size


cdef inline double copy_ns(double size) noexcept:
    return 0.05 * size


cdef inline double gather_ns(double rows, double row_bytes) noexcept:
    return rows * (1.5 + 0.1 * row_bytes)


cdef inline double scan_ns(double elements) noexcept:
    return 0.5 * elements


cdef inline double csr_pass_ns(double entries, double rows) noexcept:
    return entries + rows


cdef inline double search_ns(double searches) noexcept:
    return 15 * searches


cdef inline double ufunc_ns(double elements) noexcept:
    return 0.8 * elements


cdef inline double ufunc_reduce_ns(double elements) noexcept:
    return 0.3 * elements


cdef inline double merge_ns(double entries) noexcept:
    return 3 * entries


cdef inline double scatter_ns(double rows, double row_bytes) noexcept:
    return rows * (1 + 0.06 * row_bytes)


cdef inline double segment_reduce_ns(double rows, double row_bytes) noexcept:
    return rows * (1.5 + 0.08 * row_bytes)


cdef inline double arg_reduce_ns(double rows, double row_bytes) noexcept:
    return rows * (3 + 0.15 * row_bytes)


cdef inline double selection_ns(double entries, double segments) noexcept:
    return 2 * entries + 20 * segments


cdef inline double segment_total_ns(double entries, double segments) noexcept:
    return 0.3 * entries + 4 * segments


cdef inline double label_total_ns(double elements) noexcept:
    return elements


cdef inline double spmm_ns(double entries, double row_bytes, bint is_stencil) noexcept:
    return entries * ((0.3 if is_stencil else 0.8) + 0.03 * row_bytes)


cdef inline double sweep_ns(double vector_bytes, double vectors) noexcept:
    return 0.015 * vector_bytes * vectors


cdef inline double scatter_product_ns(double entries, double row_bytes) noexcept:
    return entries * (1 + row_bytes / 64)


cdef inline double row_product_ns(double rows, double row_bytes) noexcept:
    return rows * (2 + 0.03 * row_bytes)


cdef inline double read_ns(double size) noexcept:
    return size / 8


cdef inline double parse_ns(double size) noexcept:
    return size


cdef inline double print_ns(double entries) noexcept:
    return 40 * entries
