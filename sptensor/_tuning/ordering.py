"""How much effort a factorisation spends on its ordering. A change here changes its rounding."""

# A smaller graph takes minimum degree about a millisecond, and gets no second try.
MIN_NODES_TO_SPLIT = 5000
# The parts, share and margin of `CompressedGraph.minimum_degree`. Halves that stop early take 0.55
# to 0.7 of the time on two cores, for about the same fill.
HALVES = (2, 0.1, 3.0)
# Layers that go on nearly to their borders match METIS on large 7-point grids, in a tenth of its
# time. On other meshes they lose, so they are a second try, made where the factorisation is long.
LAYERS = (4, 0.0, 1.5)
MIN_SECONDS_PER_EDGE_FOR_LAYERS = 1.2e-6

# A real Cholesky factorisation's speed on two cores.
OPERATIONS_PER_SECOND = 70e9
# METIS leaves about this share of minimum degree's operations on 3-D meshes.
METIS_SHARE = 0.55
METIS_SECONDS_PER_NODE = 4.5e-6
METIS_SECONDS_PER_EDGE = 0.35e-6
# METIS cannot be interrupted, so a longer call gets a process of its own, which takes 50 ms.
MAX_METIS_SECONDS_IN_PROCESS = 0.3
