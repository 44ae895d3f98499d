"""Finding entries: those of given rows, those at given positions, and those with equal keys."""

import math
from collections.abc import Sequence

import numpy as np

from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.allocate import check_fits
from sptensor._backend.cpu.arrays import take
from sptensor._backend.cpu.dense import flat_index
from sptensor._backend.cpu.groups import argsort_with_indptr, group_coordinates
from sptensor._core.kernels.csr import RowLengths, find_entries, gather_major
from sptensor._core.runtime import pages
from sptensor._core.storage import index_dtype
from sptensor._structure.coalesce import coalesce
from sptensor._structure.indices import index_parts, split_major
from sptensor._tuning.structure import MAX_TABLE_SLOTS_PER_ENTRY, affords_table
from sptensor._typing import AnyStorage, Array, Shape


class TooManyEntries(Exception):
    """A result would have more entries than the caller's `max_entries`."""


def take_major(
    function: str,
    arrays: Sequence[Array],
    indptr: Array,
    major: Array,
    max_entries: float = math.inf,
) -> tuple[list[Array], Array]:
    """Gather the rows (for CSC, columns) `major` of each array, and return their `indptr` too."""
    lengths = RowLengths(indptr, major)
    count = lengths.total
    if count > max_entries:
        raise TooManyEntries
    check_fits(function, count, sum(array[:1].nbytes for array in arrays))
    outs = [allocate.empty(function, (count, *array.shape[1:]), array.dtype) for array in arrays]
    new_indptr = pages.empty(len(major) + 1, index_dtype(count))
    lengths.fill(new_indptr)
    gather_major(outs, arrays, new_indptr, indptr, major)
    return outs, new_indptr


def locate(storage: AnyStorage, positions: Sequence[Array], count: int) -> Array:
    """Return the entry of canonical storage at each of `count` trusted positions, or -1."""
    entries, sizes = len(storage.data), storage.sparse_shape
    dtype = index_dtype(entries)
    if not positions or not entries or not count:
        return np.full(count, min(entries, 1) - 1, dtype)
    (listed, indptr), (major, rest) = index_parts(storage), split_major(storage, positions)
    if indptr is None and math.prod(sizes) <= MAX_TABLE_SLOTS_PER_ENTRY * count:
        table = np.full(math.prod(sizes), -1, dtype)
        table[flat_index(listed, sizes, entries)] = np.arange(entries, dtype=dtype)
        return take(table, flat_index(positions, sizes, count))
    found = pages.empty(count, dtype)
    find_entries(found, listed, rest, *(() if storage.major_axis is None else (indptr, major)))
    return found


def values_at(storage: AnyStorage, positions: Sequence[Array], count: int) -> Array:
    """Return the value, or dense tail, at each of `count` trusted positions."""
    storage = coalesce(storage)
    if not len(storage.data):
        return np.zeros((count, *storage.data.shape[1:]), storage.data.dtype)
    found = locate(storage, positions, count)
    values = storage.data.take(found, axis=0)
    values[found < 0] = 0
    return values


def match(
    function: str,
    left: Sequence[Array],
    right: Sequence[Array],
    sizes: Shape,
    max_entries: float = math.inf,
) -> tuple[Array, Array]:
    """Join two sets of entries on equal coordinates. `right` must not be empty.

    Returns (runs, partners): left entry k is paired with partners[runs[k]:runs[k + 1]].
    """
    count = len(left[0])
    if affords_table(math.prod(sizes), count + len(right[0])):
        runs, order = argsort_with_indptr(flat_index(right, sizes, len(right[0])), math.prod(sizes))
        major = flat_index(left, sizes, count)
    else:
        distinct, runs, order = group_coordinates(right, sizes)
        major = pages.empty(count, index_dtype(len(runs)))
        find_entries(major, distinct, left)
        # An empty run goes first, for the entries with no partner.
        runs = np.concatenate([runs[:1], runs])
        major += 1
    order = np.arange(len(right[0]), dtype=runs.dtype) if order is None else order
    (partners,), pointers = take_major(function, [order], runs, major, max_entries)
    return pointers, partners
