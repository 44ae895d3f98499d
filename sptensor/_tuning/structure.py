"""Thresholds of the primitives on storage: conversion, coalescing, lookup and union."""

# A bound on memory: an `indptr` may have so many pointers per entry, or so many in any case. Beyond
# that, its cost would follow the shape and not the stored entries.
MAX_POINTERS_PER_ENTRY = 16
ALWAYS_AFFORDABLE_POINTERS = 1 << 24

# A direct-address table of up to so many slots per entry replaces a sort or a binary search: 8x for
# finding 500,000 positions in COO of 1,000 x 1,000. So does a small table, however few the entries
# are: 1.5x for 20 rows of COO with 5,000 rows and 100 entries.
MAX_TABLE_SLOTS_PER_ENTRY = 8
ALWAYS_AFFORDABLE_TABLE_SLOTS = 1 << 14

# A bound on memory: duplicates are merged before each entry is copied more often than this, into a
# result of more than this size.
MAX_UNCOALESCED_COPIES = 8
MAX_UNCOALESCED_RESULT_SIZE = 1 << 16

# Different patterns nearly always differ in their last indices, so those are compared first: 1.1x
# for a + a.T with 1 M entries.
PATTERN_PROBE_SIZE = 16
# Up to here, CSR's indices are sorted by transposing twice: 2.7x over the radix sort for 500.
MAX_ENTRIES_TO_TRANSPOSE_TWICE = 1 << 13

# A bound on Ctrl-C's delay. It must not stop an assignment to DOK or LIL half way, so one of more
# writes than this goes to a copy, unless the array has over so many entries for each write.
MAX_UNINTERRUPTED_WRITES = 1 << 19
MAX_COPIED_ENTRIES_PER_WRITE = 8


def affords_table(size: int, entries: int) -> bool:
    """Whether a direct-address table of `size` slots is cheap compared with the entries."""
    return size <= MAX_TABLE_SLOTS_PER_ENTRY * entries + ALWAYS_AFFORDABLE_TABLE_SLOTS


def affords_pointers(major_size: int, entries: int) -> bool:
    """Whether an `indptr` for `major_size` rows or columns is cheap compared with the entries."""
    return major_size <= max(MAX_POINTERS_PER_ENTRY * entries, ALWAYS_AFFORDABLE_POINTERS)
