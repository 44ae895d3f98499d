"""Which of SciPy's solves `accelerate` takes over.

A weight multiplies the size of a call, before that is compared with MIN_ACCELERATED_ENTRIES.
"""

# For each entry. On a grid we gain from about 2,000.
DIRECT_WEIGHT = 4
# We are at 0.8 of SuperLU on a chain with 5,000 entries, and at 1.3 with 9,000.
MIN_ENTRIES_OF_DOMINANT_BAND = 1 << 13
# Without a dominant diagonal, our solves may need refining, and are then at 0.3 of SuperLU's. So
# this is only for `spsolve`, where we are at 0.87 on small blocks with 32,000 entries.
MIN_ENTRIES_OF_BAND = 1 << 16
# SuperLU is up to 3 times as fast on a denser matrix.
MAX_DENSITY = 0.1
# For each entry. We gain 7x even with 40.
TRIANGULAR_WEIGHT = 1000
# For each unknown. With 100, we gain 2x on ten steps of `cg`, or 1.07x with a LinearOperator.
ITERATIVE_WEIGHT = 256
