"""Diagonals and triangles."""

from collections.abc import Sequence

import numpy as np

from sptensor._core import pages
from sptensor._core.order import CANONICAL
from sptensor._core.storage import Compressed, Coordinates, coordinate_dtype, index_dtype
from sptensor._ops import adopt, allocate, formats
from sptensor._ops.canonical import line_of_each
from sptensor._ops.dense import to_dense
from sptensor._ops.filters import keep, without_zeros
from sptensor._ops.formats import AnyStorage, to_coordinates, widen_sparse
from sptensor._ops.matching import values_at
from sptensor._ops.operands import Operand
from sptensor._ops.reductions import total
from sptensor._typing import Array, DType, Shape


def diagonal_length(rows: int, columns: int, k: int) -> int:
    return max(min(rows + min(k, 0), columns - max(k, 0)), 0)


def diagonal_positions(length: int, k: int, dtype: DType) -> tuple[Array, Array]:
    row, column = (max(-k, 0), max(k, 0)) if length else (0, 0)
    return np.arange(row, row + length, dtype=dtype), np.arange(
        column, column + length, dtype=dtype
    )


def diagonal_entries(storage: AnyStorage, k: int, first: int, second: int) -> Coordinates:
    """Return the k-th diagonal of two axes as the last axis, as np.diagonal does."""
    shape = storage.shape
    entries = widen_sparse(to_coordinates(storage), len(shape))
    entries = keep(entries, entries.coords[second] - entries.coords[first] == k)
    others = [axis for axis in range(len(shape)) if axis not in (first, second)]
    sizes = (*(shape[axis] for axis in others), diagonal_length(shape[first], shape[second], k))
    coords = [entries.coords[axis] for axis in (*others, first if k > 0 else second)]
    dtype = coordinate_dtype(sizes)
    return Coordinates(entries.data.copy(), [x.astype(dtype, copy=False) for x in coords], sizes)


def diagonal(function: str, storage: AnyStorage, k: int, first: int, second: int) -> Operand:
    """Return a dense vector for a matrix, and storage for an array of more axes."""
    if isinstance(storage, Compressed) and storage.order == CANONICAL:
        k = k if first == 0 else -k
        length = diagonal_length(storage.shape[0], storage.shape[1], k)
        return values_at(
            storage, diagonal_positions(length, k, coordinate_dtype(storage.shape)), length
        )
    entries = diagonal_entries(storage, k, first, second)
    return to_dense(entries, function=function) if len(entries.shape) == 1 else entries


def trace(
    function: str, storage: AnyStorage, k: int, first: int, second: int, dtype: DType | None
) -> Operand:
    if isinstance(storage, Compressed) and storage.order == CANONICAL:
        found = diagonal(function, storage, k, first, second)
        assert isinstance(found, np.ndarray)
        entries = Coordinates(found[None], (), found.shape, CANONICAL)
    else:
        entries = diagonal_entries(storage, k, first, second)
    return total(function, entries, (len(entries.shape) - 1,), dtype)


def triangle(function: str, storage: AnyStorage, k: int, upper: bool, format: str) -> AnyStorage:
    """Keep the entries on and to one side of the k-th diagonal of the last two axes."""
    if isinstance(storage, Compressed) and storage.format == format and len(storage.shape) == 2:
        rows, columns = line_of_each(storage, storage.shape), storage.indices
        rows, columns = (columns, rows) if format == "csc" else (rows, columns)
    else:
        storage = widen_sparse(to_coordinates(storage), len(storage.shape))
        rows, columns = (0, *storage.coords)[-2:]  # type: ignore[assignment]
    kept = keep(storage, columns - rows >= k if upper else columns - rows <= k)
    return formats.convert(function, kept.copy() if kept is storage else kept, format)


def banded(
    function: str, bands: Sequence[tuple[int, Array]], shape: Shape, dtype: DType, format: str
) -> AnyStorage:
    """Return a matrix with each band's values, or one value, along its diagonal, but no zeros."""
    if format == "csc":
        flipped = banded(function, [(-k, x) for k, x in bands], shape[::-1], dtype, "csr")
        return formats.transpose(flipped, (1, 0))
    (rows, columns), width = shape, coordinate_dtype(shape)
    bands = sorted(
        [band for band in bands if diagonal_length(rows, columns, band[0])], key=lambda x: x[0]
    )
    if not bands:
        return adopt.empty(function, format, shape, dtype)
    spans = [(max(-k, 0), max(-k, 0) + diagonal_length(rows, columns, k)) for k, _ in bands]
    top, bottom = spans[-1][0], spans[0][1]
    count = sum(stop - start for start, stop in spans)
    if (bottom - top) * len(bands) > 4 * count or (format == "coo" and rows > 4 * count):
        pieces = [
            diagonal_positions(b - a, k, width) for (k, _), (a, b) in zip(bands, spans, strict=True)
        ]
        values = [np.broadcast_to(x, b - a) for (_, x), (a, b) in zip(bands, spans, strict=True)]
        coords = map(np.concatenate, zip(*pieces, strict=True))
        entries = Coordinates(np.concatenate(values, dtype=dtype), coords, shape)
        return formats.convert(function, without_zeros(entries), format)

    # Each row gets a slot for every band. Those outside the matrix hold zeros, and are dropped.
    grid = (bottom - top, len(bands))
    data = allocate.zeros(function, grid, dtype)
    indices = allocate.empty(function, grid, coordinate_dtype([columns]))
    for slot, ((k, band), (start, stop)) in enumerate(zip(bands, spans, strict=True)):
        data[start - top : stop - top, slot] = band
        indices[start - top : stop - top, slot] = np.arange(start + k, stop + k, dtype=width)
    indptr = allocate.new_indptr(rows, data.size)
    indptr[top:bottom] = np.arange(0, data.size, len(bands), dtype=index_dtype(data.size))
    indptr[bottom:] = data.size
    parts = data.reshape(-1), pages.seal(indices).reshape(-1), indptr
    return formats.convert(
        function, without_zeros(Compressed("csr", *parts, shape, CANONICAL)), format
    )
