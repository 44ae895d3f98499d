"""Thresholds of `accelerate`, below which SciPy's own method is as quick."""

# Checking SciPy's arrays and building its result cost about as much as work on this many entries.
MIN_ACCELERATED_ENTRIES = 1 << 14
# SciPy's product with a dense array is its quickest loop, so its multiplications count for less.
PRODUCTS_PER_ENTRY = 8
# One thread copies as quickly as several, until the arrays outgrow the cache.
COPIES_PER_ENTRY = 128
# Indexing checks all of `indptr`, which must not outweigh the entries that it selects.
MAX_POINTERS_PER_SELECTED_ENTRY = 2
