"""The formats that are filled an element at a time: dictionary of keys, and list of lists."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from sptensor._arguments.formats import check_compressible
from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.arrays import as_contiguous
from sptensor._backend.cpu.dense import from_dense, to_dense
from sptensor._core.builders import HashTable, RowLists, SortedRows
from sptensor._core.checks import Arg
from sptensor._core.storage import Compressed, Coordinates, coordinate_dtype, to_coordinates
from sptensor._ops.construct import validate
from sptensor._ops.indexing import getitem, setitem
from sptensor._ops.indexing.parse import Subscript
from sptensor._structure import convert
from sptensor._structure.coalesce import coalesce
from sptensor._tuning.operations import MAX_LISTED_POSITIONS
from sptensor._tuning.structure import (
    MAX_COPIED_ENTRIES_PER_WRITE,
    MAX_UNINTERRUPTED_WRITES,
    affords_pointers,
)
from sptensor._typing import AnyStorage, Array, Operand, Shape


def _as_positions(coords: Sequence[Array], shape: Shape) -> Array:
    """Return a row of int64 for each position, given index arrays that broadcast to `shape`."""
    positions = np.empty((*shape, len(coords)), np.int64)
    for axis, index in enumerate(coords):
        positions[..., axis] = index
    return positions.reshape(math.prod(shape), len(coords))


def _positions_of(entries: Coordinates) -> Array:
    return _as_positions(entries.coords, entries.data.shape)


class Dictionary(HashTable):
    """Dictionary of keys (DOK) format."""

    @classmethod
    def like(cls, function: str, storage: AnyStorage) -> Dictionary:
        given = convert.sparsify_tail(to_coordinates(storage), len(storage.shape))
        merged = coalesce(given)
        entries = given if len(merged.data) == len(given.data) else merged
        table = cls(storage.shape, storage.data.dtype, len(entries.data))
        table.put(_positions_of(entries), entries.data, keeps_zeros=True, is_new=True)
        return table

    def copy(self, room: int = 0) -> Dictionary:
        table = Dictionary(self.shape, self.dtype, self.nnz + room)
        table.put(*self.entries(), keeps_zeros=True, is_new=True)
        return table

    def to_coordinates(self) -> Coordinates:
        """Return the entries in the order of their insertion."""
        (positions, values), dtype = self.entries(), coordinate_dtype(self.shape)
        return Coordinates(values, [index.astype(dtype) for index in positions.T], self.shape)

    def to_storage(self, function: str) -> AnyStorage:
        entries, ndim = self.to_coordinates(), len(self.shape)
        if ndim == 1 or (ndim == 2 and affords_pointers(self.shape[0], self.nnz)):
            return convert.to_compressed(function, entries, "csr")
        return entries

    def entries_near(self, function: str, subscript: Subscript) -> Coordinates:
        """Return some entries, among them all that the subscript selects."""
        return self.to_coordinates()

    def prefers_listing(self, count: int) -> bool:
        """Whether looking up `count` positions one by one is cheaper than filtering the entries."""
        return count <= max(MAX_LISTED_POSITIONS, self.nnz)


class ByRows:
    """List of lists (LIL) format."""

    shape: Shape
    flatten: Any

    @staticmethod
    def like(function: str, storage: AnyStorage) -> Rows:
        check_compressible(function, "lil", storage.shape)
        matrix = coalesce(convert.to_compressed(function, storage, "csr"))
        return Rows(matrix.shape, matrix.data, matrix.indices, matrix.indptr)

    def copy(self) -> Rows:
        return self.like("copy", self.to_storage("copy"))

    def _validated(self, function: str, rows: Array) -> Compressed:
        data, indices, indptr = self.flatten(rows)
        parts = Arg(data, "data", 0), Arg(indices, "rows", 0), Arg(indptr, "rows", 0)
        return validate.compressed(function, "csr", *parts, (len(rows), self.shape[1]), copy=False)

    def to_storage(self, function: str) -> Compressed:
        return self._validated(function, np.arange(self.shape[0], dtype=np.int64))

    def entries_near(self, function: str, subscript: Subscript) -> Coordinates:
        """Return the entries of the rows that the subscript selects."""
        if 0 in subscript.spans:
            rows = np.sort(_as_array(subscript.spans[0]))
        else:
            rows = np.unique(next(x.indices[0] for x in subscript.fancy_indices if 0 in x.axes))
        part, dtype = self._validated(function, rows.astype(np.int64)), coordinate_dtype(self.shape)
        coords = np.repeat(rows, np.diff(part.indptr)), part.indices
        return Coordinates(part.data, [index.astype(dtype) for index in coords], self.shape)

    def prefers_listing(self, count: int) -> bool:
        return count <= MAX_LISTED_POSITIONS


class Rows(ByRows, SortedRows):
    """LIL in compiled vectors, 2x as fast as lists for 50,000 of `a[i, j] += 1` and `tocsr`."""

    def to_lists(self, function: str) -> Lists:
        allocate.check_fits(function, self.shape[0], 2 * sys.getsizeof([]))
        return Lists(self.shape, *self.flatten(np.arange(self.shape[0], dtype=np.int64)))


class Lists(ByRows, RowLists):
    """LIL in Python's lists, once users have asked for those."""

    @property
    def nnz(self) -> int:
        return sum(map(len, self.rows))

    @property
    def nbytes(self) -> int:
        lists = sum(map(sys.getsizeof, self.rows)) + sum(map(sys.getsizeof, self.data))
        return self.rows.nbytes + self.data.nbytes + lists


Builder = Dictionary | Rows | Lists


def _as_array(span: range) -> Array:
    return np.array(span, np.int64) if len(span) < 2 else np.arange(len(span)) * span.step + span[0]


def _selected_positions(subscript: Subscript, ndim: int) -> Array:
    """List the positions that a subscript selects, in the order of the result's elements."""
    shape, coords = subscript.shape, {}
    if 0 in shape:
        return np.empty((0, ndim), np.int64)

    def along(index: Array, result_axes: Sequence[int | None]) -> Array:
        return index.reshape([size if k in result_axes else 1 for k, size in enumerate(shape)])

    for axis, span in subscript.spans.items():
        coords[axis] = along(_as_array(span), [subscript.result_axes.get(axis)])
    for fancy in subscript.fancy_indices:
        for axis, index in zip(fancy.axes, fancy.indices, strict=True):
            coords[axis] = along(index, fancy.result_axes)
    return _as_positions([coords[axis] for axis in range(ndim)], shape)


def select(function: str, builder: Builder, subscript: Subscript) -> Operand:
    """Look up each position of a small selection. For a large one, filter the entries."""
    if not builder.prefers_listing(math.prod(subscript.shape)):
        return getitem.select(function, builder.entries_near(function, subscript), subscript)
    values = builder.take(_selected_positions(subscript, len(builder.shape)))
    values = values.reshape(subscript.shape)
    return from_dense(values) if subscript.shape else values


def assign(function: str, builder: Builder, subscript: Subscript, value: Operand) -> Builder:
    """Write `value`, which has the builder's dtype, to a selection. A zero removes its entry.

    Return the builder that holds the result, which is a new one only after a long assignment.
    """
    shape = subscript.shape
    if builder.prefers_listing(math.prod(shape)):
        value = setitem.match_rank(function, value, shape)
        values = value if isinstance(value, np.ndarray) else to_dense(value, function=function)
        values = as_contiguous(np.broadcast_to(values, shape)).reshape(-1)
        return _put(builder, _selected_positions(subscript, len(builder.shape)), values)
    old = builder.entries_near(function, subscript)
    new = to_coordinates(coalesce(setitem.assign(function, old, subscript, value)))
    return _put(builder, _positions_of(new), new.data, _positions_of(old))


def _put(
    builder: Builder, positions: Array, values: Array, removed: Array | None = None
) -> Builder:
    """Write in place, or to a copy if that takes so long that Ctrl-C must be able to stop it."""
    writes = len(positions) + (0 if removed is None else len(removed))
    is_new = (
        writes > MAX_UNINTERRUPTED_WRITES
        and not isinstance(builder, Lists)  # Users hold those lists.
        and builder.nnz <= MAX_COPIED_ENTRIES_PER_WRITE * writes
    )
    if is_new:
        builder = builder.copy(len(values)) if isinstance(builder, Dictionary) else builder.copy()
    builder.put(positions, values, removed=removed, is_new=is_new)
    return builder
