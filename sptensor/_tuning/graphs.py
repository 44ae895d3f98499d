"""Thresholds of the graph algorithms."""

# An edge costs SciPy's searches more than an entry costs its methods, so it counts as this many
# towards the threshold of `accelerate`: 2x for a grid of 14,000 edges.
ENTRIES_PER_EDGE = 3
# A search with a `limit` may end at once, and then checking the graph is most of our time. Leaving
# fewer of them to SciPy gains 1.3x to 2x for one search on a grid of 10,000 to 100,000 nodes.
MIN_LIMITED_SEARCHES = 8
