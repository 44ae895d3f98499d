"""Putting entries in order and merging duplicates."""

from collections.abc import Sequence
from typing import TypeVar, cast

import numpy as np

from sptensor import _gpu
from sptensor._core import coordinates, counting, pages
from sptensor._core.order import CANONICAL, SORTED, UNSORTED
from sptensor._core.storage import Compressed, Coordinates, coordinate_dtype, index_dtype
from sptensor._core.tier import segments
from sptensor._ops.devices import beside
from sptensor._ops.sort import Sorted, distinct_positions, sort_entries
from sptensor._ops.values import as_rows, copy_of, take
from sptensor._typing import Array

S = TypeVar("S", bound=Coordinates | Compressed)


def merge(values: Array, runs: Array | None, order: Array | None) -> Array:
    """Return a new array with the sum of each run of values[order]."""
    if runs is None:
        return copy_of(values) if order is None else take(values, order)
    if not isinstance(values, np.ndarray):
        return _gpu.fold.merge(values, runs, order)
    out = pages.empty((len(runs) - 1, *values.shape[1:]), values.dtype)
    if out.size:
        segments.merge_runs(as_rows(out), as_rows(values), runs, order)
    return out


def sorted_values(entries: Sorted, values: Array) -> Array:
    if not entries.carried:
        return merge(values, entries.runs, entries.items)
    return entries.items if entries.runs is None else merge(entries.items, entries.runs, None)


def line_of_each(storage: Compressed, sizes: Sequence[int]) -> Array:
    """Return the row (or for CSC the column) of each entry, as wide as `sizes` call for."""
    if storage.on_gpu:
        return _gpu.indices.expand(storage.indptr, len(storage.data), coordinate_dtype(sizes))
    lines = pages.empty(len(storage.data), coordinate_dtype(sizes))
    coordinates.expand(lines, storage.indptr)
    return lines


def try_flip(storage: Compressed) -> Compressed | None:
    """Return a small matrix in the other compressed format, and None for any other."""
    if storage.on_gpu or len(storage.shape) != 2:
        return None
    parts = counting.try_flip(storage.data, storage.indices, storage.indptr, storage.line_length)
    if parts is None:
        return None
    order = CANONICAL if storage.known_order == CANONICAL else None
    return Compressed("csr" if storage.format == "csc" else "csc", *parts, storage.shape, order)


def _sort_lines(storage: Compressed, distinct: bool) -> Compressed:
    flipped = try_flip(storage)
    if (back := flipped and try_flip(flipped)) and (not distinct or back.order == CANONICAL):
        return back
    sizes = storage.lines, storage.line_length
    coords = line_of_each(storage, sizes[:1]), storage.indices
    entries = sort_entries(coords, sizes, storage.data, distinct=distinct, compress=True)
    assert entries.indptr is not None
    data = sorted_values(entries, storage.data)
    order = CANONICAL if distinct else None
    return Compressed(storage.format, data, entries.coords[0], entries.indptr, storage.shape, order)


def sort_indices(storage: Compressed) -> Compressed:
    return _sort_lines(storage, distinct=False) if storage.order == UNSORTED else storage


def coalesce(storage: S) -> S:
    """Return sorted storage with no duplicates: the same object if it is so already."""
    if storage.order == CANONICAL:
        return storage
    if isinstance(storage, Compressed):
        return cast(S, _sort_lines(storage, distinct=True))
    coords: list[Array] = []
    if not storage.coords:
        count = len(storage.data)
        whole = beside(np.array([0, count], index_dtype(count)), storage.data)
        data = merge(storage.data, whole, None)
    elif storage.order == SORTED:
        coords, runs = distinct_positions(storage.coords)
        data = merge(storage.data, runs, None)
    else:
        entries = sort_entries(
            storage.coords,
            storage.sparse_shape,
            storage.data,
            distinct=True,
            last_is_sorted=storage.permuted,
        )
        coords, data = entries.coords, sorted_values(entries, storage.data)
    return cast(S, Coordinates(data, coords, storage.shape, CANONICAL))


def for_copying(storage: S, copies: int) -> S:
    """Merge any duplicates, if that is cheap beside making so many copies of each entry."""
    if copies <= 8 or copies * storage.data.size <= 1 << 16:
        return storage
    merged = coalesce(storage)
    return merged if len(merged.data) < len(storage.data) else storage


def true_positions(mask: Array) -> Array:
    """np.flatnonzero of a contiguous mask, in the narrowest index dtype."""
    if not isinstance(mask, np.ndarray):
        return _gpu.indices.true_positions(mask)
    positions = pages.empty(int(np.count_nonzero(mask)), index_dtype(mask.size))
    coordinates.locate_true(positions, mask.reshape(-1))
    return positions
