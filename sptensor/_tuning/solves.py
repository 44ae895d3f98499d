"""Which of SciPy's solves `accelerate` takes over.

A weight multiplies the size of a call, before that is compared with MIN_ACCELERATED_ENTRIES.
"""

# For each entry. On a grid we gain from about 2,000, and on a band from 4,000.
DIRECT_WEIGHT = 4
# SuperLU is up to 3 times as fast on a denser matrix.
MAX_DENSITY = 0.1
# For each entry. We gain 7x even with 40.
TRIANGULAR_WEIGHT = 1000
# For each unknown. Below 1,000 the gain is about 1.4x, and a call that ends at once loses as much.
ITERATIVE_WEIGHT = 16
# With a LinearOperator, `cg` gains only 1.05x there.
OPERATOR_WEIGHT = 2
