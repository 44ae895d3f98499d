"""Which method factorises a matrix, and when its answer is accepted. A change alters rounding."""

# SuperLU is faster on a matrix with fewer entries.
MIN_ENTRIES = 1000
# It is up to 2 times as fast on chains and trees, whose rows have about three entries, unless they
# are symmetric and long.
MIN_ENTRIES_PER_ROW = 3.2
MIN_ROWS_OF_SYMMETRIC_TREE = 10_000
# It also answers where a larger share of the entries has no mirror image. With a weak diagonal
# that is a circuit or a process model, which takes us longer to match and order than it to solve.
MAX_UNMATCHED_SHARE = 0.5
MAX_UNMATCHED_SHARE_IF_WEAK = 0.25
# These gain 1.2x to 1.6x over its defaults on such matrices.
SUPERLU_OPTIONS = {"panel_size": 4, "relax": 1}

# LAPACK takes a band this full and this narrow. In a wider one it would call threaded BLAS.
MIN_SHARE_OF_BAND = 0.4
MAX_BANDWIDTH = 16
# Its solves are checked if the largest entries of rows differ by a larger factor.
MAX_UNCHECKED_ROW_RATIO = 100

# The rest are multiples of the dtype's epsilon. Triangles that differ by so much are symmetric,
# and solves are checked if they differ by more than the second.
MAX_ASYMMETRY = 256
MAX_UNCHECKED_ASYMMETRY = 4
# The componentwise backward error at which refinement stops. SuperLU's is mostly from 5 to 500.
MAX_BACKWARD_ERROR = 16
# What is accepted if it stops falling, provided that it is under 1 beside the largest unknown.
MAX_STALLED_ERROR = 1000
