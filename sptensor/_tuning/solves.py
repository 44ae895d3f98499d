"""Which of SciPy's solves `accelerate` takes over.

Each weight says how many entries, against MIN_ACCELERATED_ENTRIES, one of a solve counts as.
"""

DIRECT_WEIGHT = 4
TRIANGULAR_WEIGHT = 1000
ITERATIVE_WEIGHT = 16
