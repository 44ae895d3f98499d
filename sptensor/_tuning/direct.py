"""Which method factorises a matrix, and when its answer is accepted. A change alters rounding."""

# SuperLU is faster on a matrix with fewer entries.
MIN_ENTRIES = 1000
# It is up to 2 times as fast on chains and trees, whose rows have about three entries, unless they
# are symmetric and long.
MIN_ENTRIES_PER_ROW = 3.2
MIN_ROWS_OF_SYMMETRIC_TREE = 10_000
# A pattern is unsymmetric if a larger share of entries has no mirror image. With a weak diagonal
# that is a circuit or a process model, which SuperLU solves before we could match and order it.
MAX_UNMATCHED_SHARE = 0.5
MAX_UNMATCHED_SHARE_IF_WEAK = 0.25
# It is also faster on a small, nearly dense matrix with a weak diagonal.
MAX_DENSE_ROWS, MIN_DENSE_SHARE = 300, 0.1
# Narrow, unrelaxed panels gain 1.2x to 1.6x over its defaults on thin patterns.
MAX_ENTRIES_PER_ROW_FOR_THIN_PANELS = 10

# A band this full and this narrow is factorised up to 7 times as fast as by SuperLU.
MIN_SHARE_OF_BAND = 0.25
MAX_DIAGONALS = 32
# Its solves are checked if elimination makes a row grow by more.
MAX_UNCHECKED_GROWTH = 16

# The rest are multiples of the dtype's epsilon. Triangles that differ by so much are symmetric,
# and solves are checked if they differ by more than the second.
MAX_ASYMMETRY = 256
MAX_UNCHECKED_ASYMMETRY = 4
# The componentwise backward error at which refinement stops. SuperLU's is mostly from 5 to 500.
MAX_BACKWARD_ERROR = 16
# What is accepted if it stops falling, provided that it is under 1 beside the largest unknown.
MAX_STALLED_ERROR = 1000
# SuperLU's factors are checked if the rows differ in size by more than this factor.
MAX_SPREAD_OF_ROWS = 1000
# Factors are kept if their backward error has this share of the digits. Asking for more would
# factorise bayer10 twice, for no gain.
UNREFINED_DIGITS = 0.6
