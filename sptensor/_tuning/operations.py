"""Thresholds of reductions, indexing, element-wise operations and concatenation."""

# Partial results: each task adds its share of the entries into a private copy of the output, and
# the copies are then combined. Their number sets the order of addition, so it follows from the
# operands alone, never from the number of threads.

# Enough tasks for a large machine. Each further partial costs a copy of the output.
MAX_PARTIALS = 64
# Partials lie at least this far apart to avoid false sharing, and SpMM aligns dense rows to it.
CACHE_LINE_BYTES = 64


def partial_count(affordable: int) -> int:
    """Round a number of partials down to a power of two, which divides evenly among threads."""
    return 1 << min(max(affordable, 1), MAX_PARTIALS).bit_length() - 1


# Reductions

# With fewer values, one NumPy call is quicker than setting up the groups and a kernel: 2.3x for
# `a.sum()` of 500 entries, and 1.9x to 2.5x for `count_nonzero` along an axis.
MIN_VALUES_FOR_REDUCTION_KERNEL = 1 << 14
# Partials let threads share a reduction by labels: 1.6x on two threads for CSR's column sums, 1 M
# entries. Each takes so many values, and so many for each of its elements, which bounds the memory
# and the work of clearing and combining them.
MIN_VALUES_PER_PARTIAL = 1 << 16
_VALUES_PER_PARTIAL_ELEMENT = 16
# A density plot bins this many entries at a time, which bounds its scratch memory.
DENSITY_CHUNK_ENTRIES = 1 << 20


def reduction_partials(values: int, out_size: int) -> int:
    """Return the number of partials for reducing `values` values to `out_size` elements."""
    affordable = values // (_VALUES_PER_PARTIAL_ELEMENT * out_size)
    if values > 2 * out_size:  # Two pay sooner: 1.4x for 0.8 M entries in 200,000 columns.
        affordable = max(affordable, 2)
    return partial_count(min(affordable, values // MIN_VALUES_PER_PARTIAL))


# Indexing

# A bound on memory. Repeated fancy indices multiply duplicates, so those are merged first if the
# selection would exceed MAX_SELECTION_GROWTH times the stored values, plus SMALL_SELECTION_ENTRIES.
MAX_SELECTION_GROWTH = 8
SMALL_SELECTION_ENTRIES = 1 << 16
# DOK and LIL look up each position of a selection up to this size, instead of converting entries:
# 1.8x to read 10 elements of a LIL row, and 4.6x to write them.
MAX_LISTED_POSITIONS = 1 << 12
# A bound on memory. `resize` makes a dense axis sparse if padding would grow the values by more
# than this factor, and to more than this size.
MAX_PADDING_GROWTH = 16
MAX_PADDED_VALUES = 1 << 24

# Element-wise operations

# Copying sparse operands out to their broadcast shape is quicker than pairing their entries: 1.6x
# for CSR with 1 M entries plus a row of 20, and 1.4x for 100 x 100 plus a full row. As a bound on
# memory, it may make so many copies for each value that is needed anyway, or so few in all.
MAX_BROADCAST_GROWTH = 4
SMALL_BROADCAST_COPIES = 1 << 14

# Concatenation

# Blocks with fewer entries are handled together, in one pass: 2.2x for stacking 1,000 CSR rows.
SMALL_BLOCK_ENTRIES = 1 << 10
# From this many blocks on, small dense ones are made sparse together, in one pass: 6.8x for
# `block_diag` of 1,000 blocks of 3 x 3. With two blocks, that would slow `vstack` by a third.
MANY_BLOCKS = 8

# Norms

# Up to this many rows or columns, the spectral norm comes from a dense Gram matrix, not ARPACK.
# That needs no SciPy, and is 1.8x as fast for 64 by 20,000 with 2% stored.
MAX_GRAM_SIDE = 64

# Fill values

# The commonest value of a dense array is looked for in a sample of about this many elements,
# which bounds the cost.
FILL_SAMPLE_SIZE = 1024
# Bound on recursion: the signs of unstored zeros are put in a table once they depend on more
# operations than this. Each takes up to five frames of Python's stack, which holds 1,000.
MAX_DEFERRED_STEPS = 100
# Bound on memory: that table may hold this many signs, and this many more for each entry. At a byte
# each, they take no more room in a file than 64 kB plus the entries of a float64 matrix.
MAX_LISTED_SIGNS = 1 << 16
MAX_LISTED_SIGNS_PER_ENTRY = 16
# A bound on Ctrl-C's delay: NumPy's slowest calls, such as binary searches, take 0.1 s for so many.
UNINTERRUPTED_BLOCK_SIZE = 1 << 16
# Bound on accuracy: a float sum this much smaller than its fills' part has cancelled, and is
# added again in order.
CANCELLATION_RATIO = 2.0**-20
