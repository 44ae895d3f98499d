"""Thresholds and cost models of the matrix and tensor products.

Whatever changes the order of addition follows from the operands alone, never from the number of
threads, so that results repeat to the bit.
"""

import math
from typing import Literal

from sptensor._core.runtime.cpu import IS_INTEL, L2_BYTES
from sptensor._tuning.operations import CACHE_LINE_BYTES, partial_count
from sptensor._typing import Array

# Dense operands

# With no more entries and rows, choosing a route would take as long as a product with a vector.
MAX_SMALL_PRODUCT = 1 << 13
# How often a matrix is taken to be multiplied. Checking that a product is finite adds 9% with five
# entries to a row, and finding once that the matrix has no duplicates spares that.
EXPECTED_PRODUCTS = 16
# A broadcast operand with no more elements is copied, and so treated exactly as any other.
LARGE_BROADCAST = 1 << 18
# SpMM also copies a larger one, up to this multiple of the entries and the result together.
MAX_BROADCAST_COPY_RATIO = 4
# With about this many dense rows for each entry or more, gathering the rows in use is cheaper
# than copying the whole operand.
ROWS_PER_ENTRY_TO_GATHER = 4
# From so many bytes of dense rows, for each entry and in all, sorting the entries costs little.
_MIN_ROW_BYTES_TO_MERGE = 1 << 12
_MIN_TOTAL_BYTES_TO_MERGE = 1 << 25


def is_worth_merging(entries: int, row_bytes: int) -> bool:
    """Whether to merge duplicates before each of the entries multiplies a dense row."""
    return row_bytes >= _MIN_ROW_BYTES_TO_MERGE and entries * row_bytes >= _MIN_TOTAL_BYTES_TO_MERGE


# SpMM: aligned rows

# From so many entries for each dense row, copying those rows costs little beside the product.
_MIN_REUSES_TO_ALIGN = 32
# Aligned rows are padded to whole AVX2 vectors, so that the kernel has no remainder loop.
VECTOR_BYTES = 32
# An operand that exceeds the L3 cache is copied a slab of columns at a time. More of a slab stays
# in cache, and each of its rows is one pair of cache lines. That repays the copy much sooner.
SLAB_BYTES = 2 * CACHE_LINE_BYTES
# On a Xeon, whose L3 cache is little quicker than memory, it does not.
SLABS_PAY = not IS_INTEL
_MIN_BYTES_FOR_SLABS = 1 << 25
_MIN_REUSES_FOR_SLABS = 4
# Of fewer rows, the columns that the kernel takes at a time stay in cache where they are.
_MIN_ROWS_FOR_SLABS = 1 << 16


def is_worth_aligning(entries: int, out_rows: int, dense: Array) -> bool:
    """Whether to pad and align the rows of the matrix `dense`."""
    return (
        entries >= _MIN_REUSES_TO_ALIGN * (len(dense) + out_rows)
        and dense.dtype.char in "fd"
        and 2 * dense.shape[1] * dense.itemsize > VECTOR_BYTES
    )


def is_worth_slabs(entries: int, out_rows: int, dense: Array) -> bool:
    """Whether to copy the matrix `dense` in slabs, if its rows are read at random."""
    return (
        dense.nbytes >= _MIN_BYTES_FOR_SLABS
        and len(dense) >= _MIN_ROWS_FOR_SLABS
        and entries >= _MIN_REUSES_FOR_SLABS * (len(dense) + out_rows)
        and dense.shape[1] * dense.itemsize > VECTOR_BYTES
    )


# SpMM: partial results

# An entry costs as much as this many multiplications, besides those of its dense row.
_ENTRY_OVERHEAD = 8
# Fewer multiplications do not repay a task.
_MIN_MULTIPLICATIONS_PER_PARTIAL = 1 << 19
# Clearing and combining the partials must cost little beside the product, and their memory must
# follow the entries. So all the partials together have at most a row for every four entries, and
# two elements for each entry.
_ENTRIES_PER_PARTIAL_ROW = 4
_PARTIAL_ELEMENTS_PER_ENTRY = 2
# Out-of-order execution overlaps the misses of updating a shorter vector.
MAX_CACHED_VECTOR_BYTES = 3 << 20


def spmm_partials(entries: int, out_rows: int, out_size: int) -> int:
    """Return the number of partials into which to scatter the products of COO or CSC entries."""
    tasks = entries * (out_size // out_rows + _ENTRY_OVERHEAD) // _MIN_MULTIPLICATIONS_PER_PARTIAL
    if tasks < 2:
        return 1
    by_rows = entries // (_ENTRIES_PER_PARTIAL_ROW * out_rows)
    return partial_count(min(tasks, by_rows, _PARTIAL_ELEMENTS_PER_ENTRY * entries // out_size))


# SpMM: COO

# From this width, sorting the entries by row costs less than updating the result at random,
MIN_ROW_BYTES_TO_SORT = 192
# unless the result is small enough to have this many partials.
MIN_PARTIALS_TO_SKIP_SORT = 8

# SpMM: CSC

# A result that fits the L2 cache, or has rows as narrow as this, is cheap to update at random.
CACHED_RESULT_BYTES = L2_BYTES
_NARROW_ROW_BYTES = 32
# Rows up to this width do not gain from bands.
_MAX_UNBANDED_ROW_BYTES = CACHE_LINE_BYTES
# Sorted columns of this mean length can also be divided by ranges of rows, and so need fewer
# partials. A partial costs a pass over the result, and a range a search in each column. The sum is
# least for about the square root of a row's entries, after dividing those by a factor that is
# larger for wide rows, whose partials leave the cache.
_MIN_COLUMN_TO_DIVIDE = 64
_NARROW_PARTIAL_FACTOR, _WIDE_PARTIAL_FACTOR = 4, 16
# So many tasks for each thread balance well enough even if they do not divide evenly.
_TASKS_PER_THREAD = 3
# Fewer of a column's entries in a band of rows do not repay the visit.
_MIN_ENTRIES_PER_BAND = 16
# In a larger band, rows miss the cache. A scatter then reads them and writes them back, where a
# product by rows only reads, and is slower by this factor.
_UNCACHED_BAND_BYTES = 16 * CACHED_RESULT_BYTES
_UNCACHED_SCATTER_PENALTY = 1.6
# For one thread to find its rows in one column, and for one entry to go from CSC to CSR.
_SEARCH_NANOSECONDS = 15
_TRANSPOSE_NANOSECONDS = 6
# From so many entries in a column for each range of rows, one more search costs little.
MIN_ENTRIES_FOR_SPARE_RANGE = 64


def spmm_nanoseconds(entries: int, row_bytes: int) -> float:
    """Estimate one thread's time: a nanosecond for each entry, and for each of its cache lines."""
    return entries * (1 + row_bytes / CACHE_LINE_BYTES)


def csc_spmm_partials(entries: int, columns: int, out: Array, is_sorted: bool) -> int:
    """Return the number of partials for CSC times a matrix, whose result exceeds the L2 cache."""
    most, row_bytes = spmm_partials(entries, len(out), out.size), out.nbytes // len(out)
    if not is_sorted or entries < _MIN_COLUMN_TO_DIVIDE * columns:
        return most if row_bytes <= _NARROW_ROW_BYTES else 1
    is_wide = row_bytes > _MAX_UNBANDED_ROW_BYTES
    factor = _WIDE_PARTIAL_FACTOR if is_wide else _NARROW_PARTIAL_FACTOR
    count = min(most, partial_count(math.isqrt(entries // (factor * len(out)))))
    # Two long tasks are slow beside a busy core, where ranges alone adapt.
    return 1 if is_wide and count == 2 else count


def csc_spmm_bands(entries: int, columns: int, out: Array) -> int:
    """Return the number of bands of rows for cache blocking, for sorted columns."""
    if out.nbytes <= _MAX_UNBANDED_ROW_BYTES * len(out):
        return 1
    affordable = entries // (columns * _MIN_ENTRIES_PER_BAND)
    return max(min(out.nbytes // CACHED_RESULT_BYTES, affordable), 1)


def csc_spmm_ranges(work: float, workers: int, partials: int, columns: int, bands: int) -> int:
    """Return the number of ranges of rows into which to divide each of several partials."""
    even = workers // math.gcd(workers, partials)
    wanted = min(even, -(-_TASKS_PER_THREAD * workers // partials))
    if workers > 1 and bands > 1:
        wanted = max(wanted, 2)  # Each thread then has half as much of a partial to keep in cache.
    return max(min(wanted, int(work / (_SEARCH_NANOSECONDS * columns))), 1)


def csc_spmm_route(
    work: float, workers: int, entries: int, columns: int, band_bytes: int, is_sorted: bool
) -> Literal["transpose", "ranges", "serial"]:
    """Return the quickest route for CSC times wide rows, without partials.

    The routes are converting to CSR, giving each thread a range of the result's rows, and
    scattering on one thread. All add in the order of the columns, so `workers` may sway the choice.
    """
    serial = work * (_UNCACHED_SCATTER_PENALTY if band_bytes > _UNCACHED_BAND_BYTES else 1)
    ranges = serial / workers + _SEARCH_NANOSECONDS * columns if is_sorted else math.inf
    if (work + _TRANSPOSE_NANOSECONDS * entries) / workers < min(serial, ranges):
        return "transpose"
    return "ranges" if ranges < serial else "serial"


# SpGEMM

# Converting an operand may make MAX_POINTERS_PER_ENTRY for each entry, and always so many in all.
# Beyond that, renumbering the rows and columns in use is cheaper.
CHEAP_POINTERS = 1 << 16
# From so many multiplications for each entry, a sort to look for duplicates costs little.
MIN_USES_TO_MERGE = 256
# More multiplications take seconds, so duplicates are merged and the result's size is bounded
# before they start.
LONG_PRODUCT = 1 << 30
# Added one by one in float32, this many terms may lose 0.4%, and 2**24 stop adding up. A product
# with a longer row on its left is added in float64.
MAX_SINGLE_PRECISION_TERMS = 1 << 18
# Set low, because sharing out the rows costs as much as a small product.
MULTIPLICATION_NANOSECONDS = 0.5
# A dense accumulator, with a slot for every column, is quicker than a hash table until clearing it
# costs more than the product. It is also used up to this multiple of the longest row, and always
# for so few columns.
MAX_COLUMNS_PER_ROW_ENTRY = 8
SMALL_ACCUMULATOR_COLUMNS = 1 << 12
# Views keep the memory of dropped zeros, so a result is copied if less than this share is left.
MIN_KEPT_SHARE = 0.75

# Kronecker product

# NumPy is slow along a shorter last axis, so such an outer product goes a column at a time.
MIN_OUTER_PRODUCT_WIDTH = 8

# einsum: the contraction path. The unit of cost is one multiplication within a dense row.

# To write a dense element, to multiply two sparse entries, to sort one, and to take any step.
ELEMENT_COST = 4
PRODUCT_COST = 30
SORT_COST = 60
STEP_COST = 1 << 19
# A step that costs more than sorting the entries so many times deserves an exact count.
MIN_SORTS_TO_COUNT_EXACTLY = 16
# Estimates are rough, so a longer route must promise to be this many times cheaper: contracting
# dense factors in stages, or splitting a term among its neighbours.
MIN_GAIN_FROM_STAGES = 2
MIN_GAIN_FROM_SPLIT = 4

# einsum: single steps

# Two dense factors are multiplied beforehand if so many entries use each row of their product.
MIN_REUSES_TO_PRECONTRACT = 2
# Up to so many positions for each entry, flat offsets serve as join keys, which saves a sort.
MAX_KEYS_PER_ENTRY = 2
# Up to so many rows for each entry, a dense result is written directly, empty rows included.
MAX_DENSE_ROWS_PER_ENTRY = 4
# Fewer elements do not repay a call of the MTTKRP kernel.
MIN_ELEMENTS_PER_KERNEL_CALL = 1 << 14
# NumPy contracts about this many elements at a time, so that its temporaries stay in cache.
EINSUM_CHUNK_ELEMENTS = 1 << 17

# Filtered products of dense factors

# One multiplication within a tile of registers.
SCORE_TERM_NANOSECONDS = 0.03
# A block of rows repays packing the right factor, and at common ranks stays in the L2 cache.
MAX_SCORED_ROWS = 256
# A mask that keeps less than one element in so many is computed by a dot product for each.
MIN_ELEMENTS_PER_SAMPLE = 8
# So are this few rows, which do not repay transposing the right factor.
MAX_SAMPLED_ROWS = 2

# Dense products of sparse operands

# A symmetric product is mirrored in bands of this many rows, whose columns stay in the L1 cache.
MIRROR_TILE = 128
