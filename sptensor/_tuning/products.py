"""Thresholds and cost models of the matrix and tensor products.

Whatever changes the order of addition follows from the operands alone, never from the number of
threads, so that results repeat to the bit.
"""

from sptensor._core.runtime.cpu import L2_BYTES

# Dense operands

# With no more entries and rows, a product with a vector skips the choice of route: 1.3x for CSR
# and 1.4x for COO, with 1,000 entries.
MAX_SMALL_PRODUCT = 1 << 13
# How often a matrix is taken to be multiplied, when finding once that it has no duplicates is
# weighed against checking that each product is finite: 1.15x for CSR times a vector with 1 M
# entries, five to a row, and 1.7x with 1,000.
EXPECTED_PRODUCTS = 16
# Bounds on memory. A broadcast operand is written out only if it has no more elements, or in SpMM
# no more than this multiple of the entries and the result together.
LARGE_BROADCAST = 1 << 18
MAX_BROADCAST_COPY_RATIO = 4
# A bound on complexity. From so many dense rows for each entry, only the rows in use are copied.
ROWS_PER_ENTRY_TO_GATHER = 4
# A bound on complexity. From so many bytes of dense rows, for each entry and in all, duplicates
# are merged first, so that the cost follows the distinct positions.
_MIN_ROW_BYTES_TO_MERGE = 1 << 12
_MIN_TOTAL_BYTES_TO_MERGE = 1 << 25


def is_worth_merging(entries: int, row_bytes: int) -> bool:
    """Whether to merge duplicates before each of the entries multiplies a dense row."""
    return row_bytes >= _MIN_ROW_BYTES_TO_MERGE and entries * row_bytes >= _MIN_TOTAL_BYTES_TO_MERGE


# SpMM. The gains are on two cores, for float32.

# From so many entries for each dense row, the rows are padded to whole SIMD vectors: 1.7x for CSR
# and 1.45x for CSC times 10 columns, 9 M entries. Rows that only need aligning gain 1.15 to 1.25x.
MIN_REUSES_TO_PAD = 32

# Partials let threads share a scatter: 1.5x for float64 CSC times a vector, 9 M entries. Each
# needs this much work, in multiplications, where an entry counts as so many besides its dense row.
MIN_WORK_PER_PARTIAL = 1 << 19
ENTRY_OVERHEAD = 8
# Bounds on the memory of all the partials together.
ENTRIES_PER_PARTIAL_ROW = 4
PARTIAL_ELEMENTS_PER_ENTRY = 2
# A scatter prefetches the elements of a longer vector. The gains are in _core/tuning.pxd.
MAX_CACHED_VECTOR_BYTES = 3 << 20

# COO is sorted by row first if the dense rows are this wide: 2.1x for 64 columns, 0.4 M entries.
MIN_ROW_BYTES_TO_SORT = 192
# A result with this many partials is scattered to anyway: 1.4x for 64 columns, 9 M entries.
MIN_PARTIALS_TO_SKIP_SORT = 8

# CSC with a larger result takes fewer partials if its columns are sorted and this long on average,
# and otherwise none unless the rows are narrow: 2x for 10 columns, 9 M entries, and 1.4x for 64
# columns, 4 M entries. Unsorted columns cannot be cut into ranges, so a much used result takes two:
# 1.8x for 20 float64 columns, 1 M entries.
CACHED_RESULT_BYTES = L2_BYTES
MIN_COLUMN_TO_DIVIDE = 64
MAX_NARROW_ROW_BYTES = 32
# Cache blocking: a wide result is filled one band of rows at a time, if a column has so many
# entries in each band. 1.7x for CSC times 50 columns, 9 M entries. With half as many, or with
# bands that do not fit the cache, it loses up to 1.6x.
MIN_ENTRIES_PER_BAND = 24
# The cost model that chooses between scattering CSC and converting it, in nanoseconds. An entry
# costs one, and one for each cache line of its dense row. With 64 columns and 4 M entries, ranges
# gain 1.4x over one thread, and converting 1.25x. With 50 columns and 9 M, converting is 4x slower.
SEARCH_NS = 15  # To find a range of rows in one column.
TRANSPOSE_NS = 6  # To move one entry from CSC to CSR.
# In a larger band, a scatter reads and writes rows in main memory, and is slower by this factor.
UNCACHED_BAND_BYTES = 16 * CACHED_RESULT_BYTES
UNCACHED_SCATTER_PENALTY = 1.6

# SpGEMM

# Converting an operand may make MAX_POINTERS_PER_ENTRY for each entry, and always so many in all.
# Beyond that only the rows and columns in use are numbered, which bounds the memory. The allowance
# gains 2x for squaring COO of 20,000 by 20,000 with 200 entries.
CHEAP_POINTERS = 1 << 16
# A bound on complexity: duplicates multiply the work, so from so many multiplications for each
# entry they are merged first.
MIN_USES_TO_MERGE = 256
# A bound on wasted time: before more multiplications than this, duplicates are merged and the
# result is checked to have a chance of fitting in memory.
LONG_PRODUCT = 1 << 30
# A bound on accuracy: a float32 sum of this many terms may be off by 0.4%, so a product with a
# longer row on its left is summed in float64.
MAX_SINGLE_PRECISION_TERMS = 1 << 18
# The cost model that sets the number of threads. It is low, since sharing out rows has a cost too.
MULTIPLICATION_NANOSECONDS = 0.5
# A product with fewer multiplications than columns sums its rows in a hash table, which spares
# clearing a slot for every column: 5x for a vector of 20 entries times 200,000 columns. The dense
# accumulator still wins up to this multiple of the longest row (3.5x for a vector of 4,000
# entries), and for so few columns (1.1x for 400 entries times 4,000 columns).
MAX_COLUMNS_PER_ROW_ENTRY = 8
SMALL_ACCUMULATOR_COLUMNS = 1 << 12
# A bound on memory: a result that keeps less than this share, after dropping zeros, is copied.
MIN_KEPT_SHARE = 0.75

# Kronecker product

# NumPy is slow along a shorter last axis, so such an outer product goes a column at a time: 3.7x
# for 45,000 entries times 3.
MIN_OUTER_PRODUCT_WIDTH = 8

# einsum: the contraction path. The unit of cost is one multiplication within a dense row.

# The path is a bound on complexity, since a poor order can cost more by a factor of a dimension.
# Contracting the factors in stages gains 8.5x for a Tucker core of rank 8, 0.3 M entries.

# To write a dense element, to multiply two sparse entries, to sort one, and to take any step.
ELEMENT_COST = 4
PRODUCT_COST = 30
SORT_COST = 60
STEP_COST = 1 << 19
# Sizes are upper bounds, unless a step seems to cost more than sorting the entries so many times.
# Then they are counted exactly. This bounds the share of the time that goes to counting.
MIN_SORTS_TO_COUNT_EXACTLY = 16
# Estimates are rough, so a longer route must promise to be this many times cheaper: contracting
# dense factors in stages, or splitting a term among its neighbours.
MIN_GAIN_FROM_STAGES = 2
MIN_GAIN_FROM_SPLIT = 4

# einsum: single steps

# Two dense factors are multiplied beforehand if so many entries use each row of their product: 12x
# for "ij,jk,kl->il" with k = 32 and l = 8, 0.4 M entries.
MIN_REUSES_TO_PRECONTRACT = 2
# Up to so many positions for each entry, flat offsets serve as join keys, which saves a sort: 2.4x
# for squaring a Laplacian of 1 M entries.
MAX_KEYS_PER_ENTRY = 2
# Up to so many rows for each entry, a dense result is written directly, empty rows included: 1.25x
# for MTTKRP of rank 8, 0.3 M entries.
MAX_DENSE_ROWS_PER_ENTRY = 4
# From so many elements, an outer product of rows takes repeated calls of the MTTKRP kernel. For
# "ijk,jb,kc->ibc" that gains 4x with 0.3 M entries, and with 80 it would lose 1.3x.
MIN_ELEMENTS_PER_KERNEL_CALL = 1 << 14
# A bound on memory. NumPy contracts about this many elements at a time.
EINSUM_CHUNK_ELEMENTS = 1 << 17

# Filtered products of dense factors

# The cost model that sets the number of threads: one multiplication within a tile of registers.
SCORE_TERM_NANOSECONDS = 0.03
# Blocks of so many rows stay in the L2 cache: 1.3x for the top 10 of 20,000 by 1,000 at rank 64.
MAX_SCORED_ROWS = 256
# A mask that keeps less than one element in so many is computed by SDDMM: 98x for one in 1,000 of
# 1,000 by 20,000 at rank 64.
MIN_ELEMENTS_PER_SAMPLE = 8

# Dense products of sparse operands

# A symmetric product is mirrored in bands of this many rows, which stay in cache: 2.8x for the
# mirroring of 1,500 by 1,500.
MIRROR_TILE = 128
