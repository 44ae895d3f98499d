"""Which method factorises a matrix, and when its answer is accepted. A change alters rounding."""

# SuperLU is faster on a matrix with fewer entries.
MIN_ENTRIES = 2000
# It also answers where a larger share of the entries has no mirror image.
MAX_UNMATCHED_SHARE = 0.5

# The rest are multiples of the dtype's epsilon. Triangles that differ by so much are symmetric,
# and solves are checked if they differ by more than the second.
MAX_ASYMMETRY = 256
MAX_UNCHECKED_ASYMMETRY = 4
# The componentwise backward error at which refinement stops. SuperLU's is mostly from 5 to 500.
MAX_BACKWARD_ERROR = 16
