"""Products of a `Pattern` with values given apart, with heads and with other reductions than sums.

Without heads, values have shape (entries,) and dense operands (rows, features). With them, the
shapes are (entries, heads) and (rows, heads, features). All have one dtype and are contiguous.
"""

from collections.abc import Callable

import numpy as np

from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.products import empty_aligned
from sptensor._core.buffers import check_length, require
from sptensor._core.runtime.tier import edges, messages
from sptensor._core.storage import Compressed, Coordinates, require_cpu
from sptensor._ops.products.pattern import EdgeList, Pattern
from sptensor._tuning.backend import MAX_DEGREE_UNSORTED
from sptensor._typing import Array, Shape

PARTS = ("values", "dense", "out")


def _has_kernel(dense: Array) -> bool:
    return isinstance(dense, np.ndarray) and dense.ndim == 3 and dense.dtype.char in "fd"


def _each_head(
    pattern: Pattern, out: Array, product: Callable[..., Array], *operands: Array
) -> Array:
    """Fill `out` by a product that has no heads."""
    for head in range(out.shape[1]):
        out[:, head] = product(*(pattern.backend.as_contiguous(x[:, head]) for x in operands))
    return out


def _reduce(op: str, pattern: Pattern, out: Array, values: Array, dense: Array) -> Array:
    check_length(len(dense), pattern.storage.shape[1])
    by_rows = pattern.order((0,)), pattern.index(1, (0,)), pattern.indptr(0)
    messages.reduce_messages(op, out, values, *by_rows, dense)
    return out


def _is_best_unsorted(pattern: Pattern) -> bool:
    if not isinstance(pattern, EdgeList):
        return False
    limit = MAX_DEGREE_UNSORTED
    return pattern.count <= limit or np.bincount(pattern.index(0)).max() <= limit


def times_dense(function: str, pattern: Pattern, values: Array, dense: Array) -> Array:
    """SpMM, by rows whatever the format, or else in the order of a list of edges."""
    backend, shape = pattern.backend, pattern.storage.shape
    out = backend.empty(function, (shape[0], *dense.shape[1:]), dense.dtype, not pattern.count)
    if not (out.size and pattern.count):
        return out
    if _has_kernel(dense) and _is_best_unsorted(pattern):
        allocate.fill(out, 0)
        targets, sources = pattern.index(0), pattern.index(1)
        is_valid = edges.along_edges("sum", out, targets, sources, dense, None, values)
        require(is_valid, "a row of features for each edge")
        return out
    if _has_kernel(dense):
        return _reduce("sum", pattern, out, values, dense)
    if dense.ndim == 3:
        return _each_head(
            pattern, out, lambda *x: times_dense(function, pattern, *x), values, dense
        )
    values = pattern.values(values, (0,))
    by_rows = Compressed("csr", values, pattern.index(1, (0,)), pattern.indptr(0), shape)
    backend.csr_times_dense(out, by_rows, dense)
    return out


def sample(function: str, pattern: Pattern, left: Array, right: Array) -> Array:
    """SDDMM: left[i] @ right[j] for each entry (i, j), in their order."""
    backend, shape = pattern.backend, (pattern.count, *left.shape[1:-1])
    if not (left.size and pattern.count):
        return backend.empty(function, shape, left.dtype, zeroed=True)
    if left.ndim == 3 and not _has_kernel(left):
        out = backend.empty(function, shape, left.dtype)
        return _each_head(pattern, out, lambda *x: sample(function, pattern, *x), left, right)
    check_length(len(left), pattern.storage.shape[0])
    check_length(len(right), pattern.storage.shape[1])
    sides = (left, pattern.index(0)), (right, pattern.index(1))
    (left, rows), (right, columns) = pattern.storage.major_first(sides)
    if left.ndim == 2:
        entries = Coordinates(rows, (rows, columns), (len(left), len(right)))
        return backend.sddmm(function, entries, left, right.T, left.dtype)
    out = backend.empty(function, shape, left.dtype)
    messages.sample_heads(out, left, rows, right, columns)
    return out


def _check_kernel(function: str, dense: Array) -> None:
    if not _has_kernel(require_cpu(function, dense)):
        raise TypeError(f"{function}: the kernel takes float32 or float64, not {dense.dtype}")


def find_extremes(function: str, op: str, pattern: Pattern, values: Array, dense: Array) -> Array:
    """Return which entry gives each element its "min" or "max" message, or -1 if none does."""
    _check_kernel(function, dense)
    shape = pattern.storage.shape[0], *dense.shape[1:]
    out = allocate.empty(function, shape, np.dtype(np.int32))
    if out.size and pattern.count:
        return _reduce(f"arg{op}", pattern, out, values, dense)
    out[...] = -1
    return out


def select(
    function: str, pattern: Pattern, positions: Array, wanted: str, shape: Shape, *others: Array
) -> Array:
    """Return the messages at `positions` ("out"), or a gradient of theirs, from the other PARTS."""
    _check_kernel(function, others[1])
    # Aligned, since threads share the rows of "dense" and must not share cache lines.
    result, part = empty_aligned(shape, others[0].dtype), PARTS.index(wanted)
    has_work = positions.size and pattern.count
    if wanted != "out" or not has_work:
        allocate.fill(result, 0)
    if has_work:
        arrays = [*others[:part], result, *others[part:]]
        values, dense, out = arrays
        messages.select_messages(part, values, dense, out, positions, pattern.index(1))
    return result
