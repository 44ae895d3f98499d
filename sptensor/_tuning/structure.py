"""Thresholds of the primitives on storage: conversion, coalescing, lookup and union."""

# An `indptr` is affordable with up to 16 pointers per entry, or up to 2**24 pointers in any case.
# Beyond that, its cost would follow the shape and not the stored entries.
MAX_POINTERS_PER_ENTRY = 16
ALWAYS_AFFORDABLE_POINTERS = 1 << 24

# A direct-address table beats a sort or a binary search with up to 8 slots per entry. A small
# table is cheaper than setting up a sort, however few the entries are.
MAX_TABLE_SLOTS_PER_ENTRY = 8
ALWAYS_AFFORDABLE_TABLE_SLOTS = 1 << 14

# Coalescing first pays only if each entry is then copied many times, into a large result.
MAX_UNCOALESCED_COPIES = 8
MAX_UNCOALESCED_RESULT_SIZE = 1 << 16

# Different patterns nearly always differ in their last indices, so those are compared first.
PATTERN_PROBE_SIZE = 16
# Up to here, transposing twice is the quickest way to sort or pick along the minor axis.
MAX_ENTRIES_TO_TRANSPOSE_TWICE = 1 << 13

# Ctrl-C must not stop an assignment to DOK or LIL half way, so a long one goes to a copy instead.
# That is from about a quarter of a second, unless the copy would cost over 8 times as much.
MAX_UNINTERRUPTED_WRITES = 1 << 19
MAX_COPIED_ENTRIES_PER_WRITE = 8


def affords_table(size: int, entries: int) -> bool:
    """Whether a direct-address table of `size` slots is cheap compared with the entries."""
    return size <= MAX_TABLE_SLOTS_PER_ENTRY * entries + ALWAYS_AFFORDABLE_TABLE_SLOTS


def affords_pointers(major_size: int, entries: int) -> bool:
    """Whether an `indptr` for `major_size` rows or columns is cheap compared with the entries."""
    return major_size <= max(MAX_POINTERS_PER_ENTRY * entries, ALWAYS_AFFORDABLE_POINTERS)
