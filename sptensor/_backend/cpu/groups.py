"""Grouping the positions of an index by its values, and dividing rows among threads."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sptensor._backend.cpu.sort import argsort_entries, compress_rows, distinct_positions
from sptensor._core.kernels.indices import UNSORTED, expand_indptr, find_row_splits, order_of
from sptensor._core.runtime import pages
from sptensor._core.storage import index_dtype
from sptensor._tuning.backend import (
    INDEX_SAMPLE_BITS,
    MAX_ROW_PIECES,
    MAX_UNSPLIT_ENTRIES,
    MIN_RADIX_SORT_SIZE,
    MIN_ROW_PIECE_SIZE,
)
from sptensor._typing import Array


class Groups(NamedTuple):
    """The index equals targets[g] at the ascending positions order[runs[g]:runs[g + 1]]."""

    targets: Array
    runs: Array
    # None if the index is already sorted.
    order: Array | None


def is_sorted(index: Array) -> bool:
    return order_of((index,), len(index)) != UNSORTED


def sorted_sample(index: Array) -> Array:
    return np.sort(index[:: len(index) >> INDEX_SAMPLE_BITS | 1])


def balanced_cuts(index: Array, parts: int) -> Array:
    """Return the rows at which to divide an index into parts with about as many entries each."""
    sample = sorted_sample(index)
    return sample[np.arange(1, parts) * len(sample) // parts]


def split_long_rows(indptr: Array, count: int) -> tuple[Array, Array] | None:
    """Split the rows that would hold up one thread, or return None if there are none.

    Returns the pointers from pieces to entries, and the pointers from rows to pieces.
    """
    if count <= MAX_UNSPLIT_ENTRIES:
        return None
    splits = find_row_splits(indptr, max(MIN_ROW_PIECE_SIZE, count // MAX_ROW_PIECES))
    if not splits:
        return None
    after = indptr.searchsorted(np.array(splits, indptr.dtype), "right")
    added = np.bincount(after, minlength=len(indptr)).cumsum()
    return np.insert(indptr, after, splits), np.arange(len(indptr)) + added


def group_coordinates(
    coords: Sequence[Array], sizes: Sequence[int]
) -> tuple[list[Array], Array, Array | None]:
    """Group trusted coordinates, as (distinct positions, runs, order) in the sense of `Groups`."""
    count, order = len(coords[0]), None
    if not count:
        return list(coords), np.zeros(1, np.int32), None
    if order_of(tuple(coords), count) != UNSORTED:
        distinct, runs = distinct_positions(coords)
    else:
        distinct, _, runs, order = argsort_entries(coords, sizes, distinct=True)
    return distinct, np.arange(count + 1, dtype=index_dtype(count)) if runs is None else runs, order


def group(index: Array, size: int) -> Groups:
    (targets,), runs, order = group_coordinates([index], [size])
    return Groups(targets, runs, order)


def argsort_with_indptr(index: Array, size: int) -> tuple[Array, Array | None]:
    """Group a trusted index with a run for every row, used or not, as (runs, order)."""
    if is_sorted(index):
        return compress_rows(index, size), None
    if len(index) < MIN_RADIX_SORT_SIZE:
        order = index.argsort(kind="stable").astype(np.int32)
        return compress_rows(index[order], size), order
    entries = argsort_entries([index], [size], distinct=False, compress=True)
    assert entries.indptr is not None
    return entries.indptr, entries.order


def run_labels(runs: Array, order: Array | None = None) -> Array:
    """Return, for each position of the original index, the number of its run."""
    numbers = pages.empty(int(runs[-1]), index_dtype(len(runs)))
    expand_indptr(numbers, runs)
    if order is not None:
        numbers[order] = numbers.copy()
    return numbers
