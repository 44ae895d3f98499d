"""Diagonal (DIA) format, in which data[k, j] is at row j - offsets[k] and column j."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sptensor._arguments.extras import require
from sptensor._arguments.formats import affordable_format, check_compressible
from sptensor._arguments.indices import as_integers
from sptensor._arguments.values import as_values
from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.arrays import copy_array
from sptensor._core.checks import Arg, check_dim
from sptensor._core.dtypes import accumulator
from sptensor._core.runtime.pages import seal
from sptensor._core.runtime.tier import structured
from sptensor._core.storage import coordinate_dtype, to_coordinates
from sptensor._ops.construct import export, validate
from sptensor._ops.indexing.diagonals import Band, banded, diagonal_length
from sptensor._ops.indexing.resize import resize
from sptensor._structure.coalesce import coalesce
from sptensor._structure.convert import sparsify_tail
from sptensor._tuning.structure import affords_table
from sptensor._typing import AnyStorage, Array, DType, Shape


class Diagonals:
    """Parts of `data` that lie outside the matrix are ignored, and missing columns are zero."""

    def __init__(self, data: Array, offsets: Array, shape: Shape) -> None:
        largest = max(*shape, *map(abs, offsets.tolist()))
        self.offsets = seal(offsets.astype(coordinate_dtype([largest + 1])))
        self.data, self.shape, self.dtype = data, shape, data.dtype
        self.nbytes = data.nbytes + self.offsets.nbytes

    @property
    def nnz(self) -> int:
        return sum(len(values) for _, values in self._bands())

    def _bands(self) -> list[Band]:
        return [
            (k, line[max(k, 0) :][: diagonal_length(self.shape[0], self.shape[1], k)])
            for k, line in zip(self.offsets.tolist(), self.data, strict=True)
        ]

    def with_data(self, data: Array) -> Diagonals:
        return Diagonals(data, self.offsets, self.shape)

    def copy(self) -> Diagonals:
        return self.with_data(copy_array(self.data))

    def to_storage(self, function: str) -> AnyStorage:
        """Zeros are dropped, as in SciPy, since they may only pad a diagonal."""
        format = affordable_format("csr", self.shape, self.data.size)
        covered = self.shape[0], min(self.shape[1], self.data.shape[1])
        storage = banded(function, self._bands(), covered, self.dtype, format)
        return storage if covered == self.shape else resize(function, storage, self.shape)

    def like(self, function: str, storage: AnyStorage) -> Diagonals:
        return from_storage(function, storage)

    def merged(self, function: str) -> Diagonals:
        return self

    def transposed(self, function: str) -> Diagonals:
        bands = [(-k, values) for k, values in self._bands()]
        return from_bands(function, bands, self.shape[::-1], self.dtype)

    def aligned_with(self, function: str, other: Diagonals) -> Diagonals:
        """Add zeros, until `data` also has a place for all that `other` stores."""
        offsets = np.union1d(self.offsets, other.offsets)
        width = max(self.data.shape[1], other.data.shape[1])
        if width == self.data.shape[1] and np.array_equal(offsets, self.offsets):
            return self
        data = allocate.zeros(function, (len(offsets), width), self.dtype)
        data[offsets.searchsorted(self.offsets), : self.data.shape[1]] = self.data
        return Diagonals(data, offsets, self.shape)

    def times_dense(self, out: Array, dense: Array, transposes: bool = False) -> bool:
        return structured.dia_times_dense(out, self.data, self.offsets, dense, transposes)

    def to_scipy(self, copy: bool | None) -> Any:
        shares = export.shares(copy) and self.data.flags.writeable
        data = self.data.astype(accumulator(self.dtype), copy=not shares)
        # SciPy may narrow the offsets, so those far outside the matrix are left out.
        inside = abs(self.offsets) <= max(self.shape)
        parts = (data.view() if inside.all() else data[inside]), self.offsets[inside]
        return require("scipy.sparse", "scipy").dia_array(parts, shape=self.shape)


def from_parts(
    function: str,
    data: Arg,
    offsets: Arg,
    shape: Shape,
    dtype: DType | None = None,
    copy: bool | None = None,
) -> Diagonals:
    """Validate what users give."""
    check_compressible(function, "dia", shape)
    lines = np.atleast_2d(as_values(function, data, data.value, dtype))
    ks = np.atleast_1d(as_integers(function, offsets, offsets.value, floats=True))
    check_dim(function, Arg(lines, data.name, data.position), 2)
    check_dim(function, Arg(ks, offsets.name, offsets.position), 1)
    if len(lines) != len(ks):
        raise ValueError(
            f"{function}: {data} has {len(lines)} diagonals, but {offsets} has {len(ks)}"
        )
    seen = set()
    for position, k in enumerate(ks.tolist()):
        # The limit keeps an offset plus an index within int64.
        if k in seen or abs(k) > max(*shape, 2**62):
            problem = "a second time" if k in seen else "which is too large"
            raise ValueError(f"{function}: {offsets} holds {k} at position {position}, {problem}")
        seen.add(k)
    return Diagonals(validate.values(function, data, lines, None, copy), ks, shape)


def from_bands(function: str, bands: Sequence[Band], shape: Shape, dtype: DType) -> Diagonals:
    width = max((max(k, 0) + len(values) for k, values in bands if len(values)), default=0)
    data = allocate.zeros(function, (len(bands), width), dtype)
    for line, (k, values) in zip(data, bands, strict=True):
        line[max(k, 0) :][: len(values)] = values
    return Diagonals(data, np.array([k for k, _ in bands], np.int64), shape)


def from_storage(function: str, storage: AnyStorage) -> Diagonals:
    """Store each diagonal that has an entry, by ascending offset. Duplicates are merged."""
    shape = storage.shape
    check_compressible(function, "dia", shape)
    entries = sparsify_tail(to_coordinates(coalesce(storage)), 2)
    rows, columns = entries.coords
    ks = np.subtract(columns, rows, dtype=np.intp)
    if affords_table(sum(shape), len(ks)):  # 3.4x over sorting, for 5 diagonals of 90,000.
        ks += shape[0]
        is_used = np.zeros(sum(shape), bool)
        is_used[ks] = True
        offsets, lines = np.flatnonzero(is_used) - shape[0], (is_used.cumsum() - 1)[ks]
    else:
        offsets, lines = np.unique(ks, return_inverse=True)
    width = int(columns.max(initial=-1)) + 1
    data = allocate.zeros(function, (len(offsets), width), entries.data.dtype)
    data.reshape(-1)[lines * width + columns] = entries.data
    return Diagonals(data, offsets, shape)
