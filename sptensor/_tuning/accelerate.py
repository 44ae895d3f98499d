"""Thresholds of `accelerate`, below which SciPy's own method is quicker."""

# Checking SciPy's arrays and building its result have a fixed cost. Leaving smaller calls to SciPy
# gains 2x for a sum or a conversion of 1,000 entries.
MIN_ACCELERATED_ENTRIES = 1 << 14
# SciPy is quickest at products with a dense array and at copies, so this many multiplications or
# copied entries count as one entry: 2.5x for a product with a vector and 2x for a copy, at 16,000
# entries. Our copy is 2.2x as fast as SciPy's at 6 M.
PRODUCTS_PER_ENTRY = 8
COPIES_PER_ENTRY = 128
# We check all of `indptr`, so SciPy selects a few rows of many: 3x for 10,000 of 1 M short rows.
MAX_POINTERS_PER_SELECTED_ENTRY = 2
