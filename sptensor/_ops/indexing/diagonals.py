"""Reading diagonals, traces and triangles, and building a banded matrix."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.allocate import check_fits
from sptensor._backend.cpu.arrays import as_contiguous
from sptensor._backend.cpu.dense import to_dense
from sptensor._core.dtypes import accumulator
from sptensor._core.kernels.compress import count_nonzero
from sptensor._core.kernels.csr import from_diagonals
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.runtime import pages
from sptensor._core.runtime.tier import densify, scatter
from sptensor._core.storage import (
    Compressed,
    Coordinates,
    coordinate_dtype,
    index_dtype,
    to_coordinates,
)
from sptensor._ops.reduce.sums import TOTAL_DTYPES, total
from sptensor._structure import convert, empty
from sptensor._structure.convert import sparsify_tail
from sptensor._structure.filters import drop_zeros, filter_entries
from sptensor._tuning.operations import MIN_VALUES_FOR_REDUCTION_KERNEL
from sptensor._typing import AnyStorage, Array, DType, Operand, Shape

# A diagonal's offset, and its values from its first element on.
Band = tuple[int, Array]

# The dtypes that a sum keeps, each with the dtype in which it is added.
_TRACE_DTYPES = {dtype: TOTAL_DTYPES[dtype.kind] for dtype in map(np.dtype, "pdfDF")}
_MAX_SINGLE = float(np.finfo(np.float32).max)


def diagonal_length(rows: int, columns: int, k: int) -> int:
    return max(min(rows + min(k, 0), columns - max(k, 0)), 0)


def diagonal_positions(length: int, k: int, dtype: DType) -> tuple[Array, Array]:
    row, column = (max(-k, 0), max(k, 0)) if length else (0, 0)
    rows = np.arange(row, row + length, dtype=dtype)
    return rows, np.arange(column, column + length, dtype=dtype)


def diagonal_entries(storage: AnyStorage, k: int, first: int, second: int) -> Coordinates:
    """Return the k-th diagonal of two axes as the last axis, as np.diagonal does."""
    shape = storage.shape
    entries = sparsify_tail(to_coordinates(storage), len(shape))
    entries = filter_entries(entries, entries.coords[second] - entries.coords[first] == k)
    others = [axis for axis in range(len(shape)) if axis not in (first, second)]
    sizes = (*(shape[axis] for axis in others), diagonal_length(shape[first], shape[second], k))
    coords = [entries.coords[axis] for axis in (*others, first if k > 0 else second)]
    dtype = coordinate_dtype(sizes)
    return Coordinates(entries.data.copy(), [x.astype(dtype, copy=False) for x in coords], sizes)


def try_small_diagonal(
    storage: AnyStorage, k: object, first: object, second: object
) -> Array | None:
    """The fast path of `diagonal` for a main diagonal, from unchecked arguments.

    It gains 1.8x for 100 x 100, where the general route is slower than SciPy.
    """
    if not (type(k) is type(first) is type(second) is int and k == first == 0 and second == 1):
        return None
    data = storage.small_values
    if data is None or not isinstance(storage, Compressed) or len(storage.shape) != 2:
        return None
    rows, columns = storage.shape
    out = pages.empty(rows if rows < columns else columns, data.dtype)
    densify.diagonal(out, data, storage.indices, storage.indptr, 0, True)
    return out


def try_small_trace(storage: AnyStorage, k: object, first: object, second: object) -> Any:
    """The fast path of `trace` for a main diagonal, from unchecked arguments, with the same bits.

    For 100 x 100 it gains 1.4x to 2x for CSR and 4x for COO, where SciPy is otherwise faster.
    """
    if not (type(k) is type(first) is type(second) is int and k == first == 0 and second == 1):
        return None
    data, shape = storage.data, storage.sparse_shape
    wide = _TRACE_DTYPES.get(data.dtype)
    if wide is None or type(data) is not np.ndarray or len(shape) != 2 or data.ndim != 1:
        return None
    length = min(shape)
    if not length or length + len(data) >= MIN_VALUES_FOR_REDUCTION_KERNEL:
        return None
    if isinstance(storage, Compressed):
        terms = pages.empty(length, data.dtype)
        densify.diagonal(terms, data, storage.indices, storage.indptr, 0, bool(storage.known_order))
    else:
        terms = data[storage.coords[0] == storage.coords[1]]
    result = np.add.reduce(terms, None, wide)
    if wide is data.dtype:
        return result
    return data.dtype.type(result) if abs(result) < _MAX_SINGLE else None  # An overflow would warn.


def diagonal(function: str, storage: AnyStorage, k: int, first: int, second: int) -> Operand:
    """Return a dense vector for a matrix, and storage for an array of more axes."""
    shape, data = storage.shape, storage.data
    if isinstance(storage, Compressed):
        out = pages.empty(diagonal_length(shape[first], shape[second], k), data.dtype)
        if len(out):
            offset = k if first == storage.major_axis else -k
            densify.diagonal(
                out, data, storage.indices, storage.indptr, offset, bool(storage.known_order)
            )
        return out
    if len(shape) == 2 and data.ndim == 1 and accumulator(data.dtype) is data.dtype:
        # Adding straight into the result gains 3x for 500 entries.
        rows, columns = storage.coords[first], storage.coords[second]
        out = allocate.zeros(
            function, (diagonal_length(shape[first], shape[second], k),), data.dtype
        )
        found = (columns - rows == k).nonzero()[0]
        if len(found):
            scatter.scatter("sum", out, (rows if k > 0 else columns)[found], data[found])
        return out
    entries = diagonal_entries(storage, k, first, second)
    return to_dense(entries, function=function) if len(shape) == 2 else entries


def trace(
    function: str, storage: AnyStorage, k: int, first: int, second: int, dtype: DType | None
) -> Operand:
    if isinstance(storage, Compressed):
        found = diagonal(function, storage, k, first, second)
        assert isinstance(found, np.ndarray)
        if dtype is None and found.dtype == np.float64:
            return np.asarray(np.add.reduce(found))
        entries = Coordinates(found[None], (), found.shape, CANONICAL)
    else:
        entries = diagonal_entries(storage, k, first, second)
    return total(function, entries, (len(entries.shape) - 1,), dtype)


def triangle(function: str, storage: AnyStorage, k: int, upper: bool, format: str) -> AnyStorage:
    """Keep the entries on and to one side of the k-th diagonal of the last two axes."""
    # CSR that stays CSR is filtered as it is, which gains 1.6x for 1 M entries.
    if storage.major_axis is None or storage.format != format:
        storage = sparsify_tail(to_coordinates(storage), len(storage.shape))
    last = len(storage.shape) - 1
    rows, columns = storage.indices_along(last - 1) if last else 0, storage.indices_along(last)
    kept = filter_entries(storage, columns - rows >= k if upper else columns - rows <= k)
    return convert.convert(function, kept.copy() if kept is storage else kept, format)


def banded(
    function: str, bands: Sequence[Band], shape: Shape, dtype: DType, format: str
) -> AnyStorage:
    """Return a matrix with each band's values, or one value, along its diagonal, but no zeros."""
    if format == "csc":
        transposed = banded(function, [(-k, x) for k, x in bands], shape[::-1], dtype, "csr")
        return convert.transpose(transposed, (1, 0))
    rows, columns = shape
    measured = [(k, diagonal_length(rows, columns, k), x) for k, x in bands]
    parts = [
        (k, length, as_contiguous(x.astype(dtype, copy=False)))
        for k, length, x in measured
        if length
    ]
    nonzeros = [count_nonzero(x) for *_, x in parts]
    has_zeros = any(0 < n < len(x) for n, (*_, x) in zip(nonzeros, parts, strict=True))
    parts = list(compress(parts, nonzeros))
    parts.sort(key=lambda part: part[0])
    count = sum([length for _, length, _ in parts])
    if not count:
        return empty.empty_storage(function, format, shape, dtype)
    check_fits(function, count, dtype.itemsize + 8)
    result: AnyStorage
    if format == "coo":
        pieces = [diagonal_positions(length, k, coordinate_dtype(shape)) for k, length, _ in parts]
        data = np.concatenate([np.broadcast_to(x, length) for _, length, x in parts])
        result = Coordinates(data, map(np.concatenate, zip(*pieces, strict=True)), shape)
    else:  # Filling CSR directly gains 10x over converting, for 3 bands of 500,000.
        data, indices = pages.empty(count, dtype), pages.empty(count, coordinate_dtype([columns]))
        indptr = allocate.empty(function, (rows + 1,), index_dtype(count))
        from_diagonals(data, indices, indptr, parts)
        result = Compressed("csr", data, indices, indptr, shape, CANONICAL)
    return drop_zeros(result) if has_zeros else result
