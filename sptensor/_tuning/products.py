"""Thresholds and cost models of the matrix and tensor products.

Whatever changes the order of addition follows from the operands alone, never from the number of
threads, so that results repeat to the bit.
"""

import math
from typing import Literal

from sptensor._core.runtime.cpu import L2_BYTES
from sptensor._tuning.operations import CACHE_LINE_BYTES, partial_count

# Dense operands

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
MIN_REUSES_TO_ALIGN = 32
# Aligned rows are padded to whole AVX2 vectors, so that the kernel has no remainder loop.
VECTOR_BYTES = 32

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
# Partials are combined in blocks of this many elements, which stay in cache and go to any thread.
PARTIAL_BLOCK_ELEMENTS = 2048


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
NARROW_ROW_BYTES = 32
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


def csc_spmm_route(
    work: float, workers: int, entries: int, columns: int, out_bytes: int, is_sorted: bool
) -> tuple[Literal["transpose", "ranges", "serial"], int]:
    """Return the quickest route for CSC times wide rows, and the bands of rows for cache blocking.

    The routes are converting to CSR, giving each thread a range of the result's rows, and
    scattering on one thread. All add in the order of the columns, so `workers` may sway the choice.
    """
    bands = 1
    if is_sorted:
        affordable = entries // (columns * _MIN_ENTRIES_PER_BAND)
        bands = max(min(out_bytes // CACHED_RESULT_BYTES, affordable), 1)
    serial = work * (_UNCACHED_SCATTER_PENALTY if out_bytes > _UNCACHED_BAND_BYTES * bands else 1)
    ranges = serial / workers + _SEARCH_NANOSECONDS * columns if is_sorted else math.inf
    if (work + _TRANSPOSE_NANOSECONDS * entries) / workers < min(serial, ranges):
        return "transpose", bands
    return "ranges" if ranges < serial else "serial", bands


# SpGEMM

# Converting an operand may make MAX_POINTERS_PER_ENTRY for each entry, and always so many in all.
# Beyond that, renumbering the rows and columns in use is cheaper.
CHEAP_POINTERS = 1 << 16
# From so many multiplications for each entry, a sort to look for duplicates costs little.
MIN_USES_TO_MERGE = 256
# More multiplications take seconds, so duplicates are merged and the result's size is bounded
# before they start.
LONG_PRODUCT = 1 << 30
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
