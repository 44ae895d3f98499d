"""A dense product at a sparse pattern's positions only."""

import numpy as np

from sptensor._core.tier import sampled
from sptensor._ops import allocate
from sptensor._ops.canonical import coalesce
from sptensor._ops.formats import AnyStorage, to_coordinates, widen_sparse
from sptensor._ops.operands import promoted
from sptensor._ops.times_dense import LARGE_BROADCAST
from sptensor._ops.values import plain
from sptensor._typing import Array, DType


def positions(function: str, pattern: AnyStorage, a: Array, b: Array) -> AnyStorage:
    """Return each of the pattern's positions once, if its shape is that of a @ b."""
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != len(b) or pattern.shape != (len(a), b.shape[1]):
        raise ValueError(
            f"{function}: argument #1 'pattern' has shape {pattern.shape}, but 'a' and 'b' have "
            f"shapes {a.shape} and {b.shape}; they must be (m, n), (m, k) and (k, n)"
        )
    if pattern.data.ndim > 1:
        pattern = widen_sparse(to_coordinates(pattern), 2)
    return coalesce(pattern)


def sampled_product(function: str, pattern: AnyStorage, a: Array, b: Array) -> AnyStorage:
    pattern = positions(function, pattern, a, b)
    rows, columns = to_coordinates(pattern).coords
    sides = [(a, rows), (b.T, columns)]
    (left, rows), (right, columns) = sides[::-1] if pattern.format == "csc" else sides
    return pattern.with_data(dot_rows(function, left, rows, right, columns, promoted(a, b)))


def dot_rows(
    function: str, left: Array, rows: Array, right: Array, columns: Array, dtype: DType
) -> Array:
    """Return the dot product of left[rows[k]] and right[columns[k]] for each k."""
    if not len(rows) or not left.size:
        return np.zeros(len(rows), dtype)
    if rows.dtype != columns.dtype:
        rows, columns = rows.astype(np.int64), columns.astype(np.int64)
    out = allocate.empty(function, rows.shape, dtype)
    if not _is_broadcast(left) and not _is_broadcast(right):
        sampled.sampled(out, *_ready(left, rows, dtype), *_ready(right, columns, dtype))
        return out
    # The rows of a broadcast operand are written out for a few entries at a time.
    step = max(LARGE_BROADCAST // left.shape[1], 1)
    for start in range(0, len(out), step):
        part = slice(start, start + step)
        first, second = _ready(left, rows[part], dtype), _ready(right, columns[part], dtype)
        sampled.sampled(out[part], *first, *second)
    return out


def _is_broadcast(matrix: Array) -> bool:
    return 0 in matrix.strides and matrix.size > LARGE_BROADCAST and not matrix.flags.forc


def _ready(matrix: Array, index: Array, dtype: DType) -> tuple[Array, Array]:
    if 4 * len(index) < len(matrix):
        matrix, index = matrix[index], np.arange(len(index), dtype=index.dtype)
    return plain(matrix).astype(dtype, copy=False), index
