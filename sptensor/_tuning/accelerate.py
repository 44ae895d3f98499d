"""Thresholds of `accelerate`, below which SciPy's own method is quicker.

`asv_bench/never_slower.py` checks them. A pair has the entries needed on one thread and on several.
The two differ only where our result is SciPy's to the bit, so none depends on the threads.
"""

from math import inf

# Checking SciPy's arrays and building its result have a fixed cost. Leaving smaller calls to SciPy
# gains 2x for a sum or a conversion of 1,000 entries.
MIN_ACCELERATED_ENTRIES = 1 << 14
# SciPy is quickest at products with a dense array, so this many multiplications count as one entry.
PRODUCTS_PER_ENTRY = 8

NEVER = inf, inf

# NumPy's loops do the work on either side. We are at 0.35 of SciPy for 30,000 entries and at 0.9
# for 2 M, or 1.5 on two threads.
TO_MAP_VALUES = inf, 1 << 20
TO_COPY = inf, 1 << 21
# If every entry passes, we are at 0.8 for 140,000.
TO_COMPARE_WITH_SCALAR = 1 << 19, 1 << 19
# Scaling short lines of bool or complex numbers is at 0.35 to 0.9, and so is left to SciPy.
TO_SCALE_LINES = 1 << 17, 1 << 17

# A bound on how long the kernels that run on one thread keep Ctrl-C waiting.
MAX_ENTRIES_IN_ONE_TASK = 1 << 24

# Our threaded merge has no branches. SciPy's is twice as fast where its own are predicted: for
# banded or equal patterns, or if one operand has this many times the other's entries.
TO_MERGE = inf, 1 << 19
MAX_MERGE_IMBALANCE = 3

# SciPy's counting sort is hard to beat while its writes stay in cache: 0.8 for a stencil, or 1.2 on
# two threads. With 2 M random entries we gain 1.8x on one.
TO_TRANSPOSE_BANDED = inf, 1 << 20
TO_TRANSPOSE_SCATTERED = 1 << 20, 1 << 19
# So does ours for COO, on one thread. The radix sort takes over for scattered or long rows, from so
# many entries. With fewer, long rows are at 0.9 and other dtypes than real floats from 0.5.
MIN_ENTRIES_TO_RADIX_SORT = 1 << 19
# In such rows we are also at 0.9 for a sum of two patterns, and for totals other than float64.
LONG_ROW = 48
# For other dtypes, and in place, shorter rows are left to SciPy: 0.5 for 5 entries a row.
MIN_ROW_TO_SORT = 16
TO_SORT = 1 << 17, 1 << 17

# On one thread `toarray` is at 0.9. COO has twice the indices to check.
TO_DENSIFY_COO = inf, 1 << 19
# NumPy finds the extremes of longer rows with SIMD, three times as fast as we do for 100 entries.
# For integers and bool it is faster at any length.
MAX_ROW_FOR_EXTREMES = 12
# The means of shorter rows are at 0.7 to 0.9.
MIN_ROW_FOR_MEANS = 4

# In entries of the result. Copying whole rows is at 0.7 of SciPy for 50,000, and at 1.0 for 1 M.
# So is any selection with int64 indices, which we narrow and widen again.
TO_TAKE_LINES = 1 << 21, 1 << 19
TO_SELECT = 1 << 18, 1 << 18
# We check all of `indptr`, so SciPy selects a few rows of many: 3x for 10,000 of 1 M short rows.
MAX_POINTERS_PER_SELECTED_ENTRY = 2

# Checking both operands of a sparse product needs so many multiplications for each of their entries
# to pay: 0.5 to 0.9 for a diagonal factor, and 1.1 to 1.5 for the square of a stencil.
TO_MULTIPLY_SPARSE = 1 << 17, 1 << 17
MIN_MULTIPLICATIONS_PER_ENTRY = 2
# For other dtypes than real floats, the square of a stencil is at 0.7 to 0.9.
MIN_OTHER_MULTIPLICATIONS_PER_ENTRY = 4

# CSR times a vector gains 1.05 to 1.3x on one thread. CSC does only by unrolling long columns, or
# by prefetching a matrix that is not in cache.
TO_SCATTER_LONG_COLUMNS = 1 << 19, 1 << 19
TO_SCATTER = 1 << 21, 1 << 21
LONG_COLUMN = 32
# CSC and COO times fewer columns than this are at 0.5 to 0.9, and so is COO that is not in order.
MIN_WIDTH_TO_SCATTER = 16
# With short lines they are at 0.7 to 0.9 for any number of columns, up to 140,000 entries.
TO_SCATTER_SHORT_LINES = 1 << 18, 1 << 18
# Integers and bool times fewer columns than this are at 0.45 to 0.9.
MIN_WIDTH_FOR_INTEGERS = 4
# With int64 indices, CSR times a narrower matrix is at 0.9, and banded CSC times any from 0.7.
MIN_WIDTH_FOR_WIDE_INDICES = 4
# Threads share a scatter through partial results. With so many entries for each partial and for
# each of its elements, they cost one thread under 5%.
MIN_ENTRIES_PER_PARTIAL = 1 << 16
ENTRIES_PER_PARTIAL_ROW = 16

# Indices count as scattered if most are further than this from those of the next row.
MAX_LOCAL_DISTANCE = 1 << 10

# Checked before a method's handler is called, which keeps a small call cheap.
_FUNCTIONS = "sqrt log1p expm1 sign rint floor ceil trunc sin tan sinh tanh arcsin arctan arcsinh"
MIN_ENTRIES_BY_METHOD: dict[str, tuple[float, float]] = {
    name: needed
    for names, needed in {
        f"{_FUNCTIONS} arctanh __neg__ __abs__ __truediv__ power": TO_MAP_VALUES,
        "copy": TO_COPY,
        "__eq__ __ne__ __lt__ __le__ __gt__ __ge__ maximum minimum": TO_COMPARE_WITH_SCALAR,
        "multiply": TO_SCALE_LINES,
        "tocsr tocsc": (1 << 16, 1 << 16),
        "sort_indices": TO_SORT,
        "__getitem__": (1 << 17, 1 << 17),
        "tocoo": (1 << 20, 1 << 18),
        "toarray": (inf, 1 << 18),
        "min max nanmin nanmax": (1 << 16, 1 << 16),
        "count_nonzero getnnz": (1 << 21, 1 << 21),
    }.items()
    for name in names.split()
}

# PyG's steps pay from so many elements of messages. The second number is how many edges each node
# must have before any count, since our work on the nodes is no quicker than PyG's.
PYG_NEEDS = {
    "propagate": (3 << 14, 0.9),
    "propagate extremes": (3 << 15, 1.5),
    "scatter extremes": (1 << 19, 3),
    "extremes with gradient": (1 << 15, 0),
    "softmax": (1 << 14, 0),
    "gcn_norm without loops": (1 << 13, 0),
    # Sums and gathers gain 1.2 to 4x for narrow rows. PyTorch has a quick way for wide ones, where
    # we are at 0.7 to 1.1 until they outgrow the cache, and then at 1.8.
    "narrow rows": (1 << 18, 3),
    "wide rows": (1 << 23, 2),
}
PYG_WIDE_ROW_BYTES = 80
# For each handler, the position of a tensor, and the elements that it needs for a closer look.
PYG_FIRST_LOOK = {
    "propagate": (1, 1 << 10),
    "edge_updater": (1, 1 << 10),
    "index_select": (2, 1 << 11),
    "scatter": (0, 1 << 15),
    "softmax": (0, 1 << 14),
    "gcn_norm": (0, 1 << 9),
}
