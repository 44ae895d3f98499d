"""Arrays made of other arrays. The parts may be sparse or dense."""

from collections.abc import Iterable
from itertools import accumulate
from typing import Any

import numpy as np

from sptensor._base import sparray
from sptensor._core.checks import Arg
from sptensor._methods.arguments import as_storage, optional_dtype, optional_format
from sptensor._ops import formats, joining
from sptensor._ops.devices import all_on_cpu, on_any_gpu
from sptensor._ops.diagonals import banded
from sptensor._ops.formats import AnyStorage
from sptensor._ops.kronecker import kronecker
from sptensor._ops.operands import promoted
from sptensor._ops.reshape import as_matrix, reshape
from sptensor._ops.shapes import as_axis
from sptensor._wrapping import unwrap, wrap


def _blocks(function: str, arrays: Iterable[Any], dtype: Any) -> list[AnyStorage]:
    if isinstance(arrays, sparray) or not np.iterable(arrays):
        raise TypeError(f"{function}: argument #1 must be a sequence of arrays")
    given = list(map(unwrap, arrays))
    if on_any_gpu(*given):
        all_on_cpu(function, *(Arg(array, f"arrays[{k}]", 1) for k, array in enumerate(given)))
    blocks = [as_storage(function, f"array {k}", array) for k, array in enumerate(given)]
    if not blocks:
        raise ValueError(f"{function}: argument #1 must hold at least one array")
    return joining.with_one_dtype(blocks, optional_dtype(function, dtype))


def concatenate(arrays: Iterable[Any], axis: int | None = 0, *, dtype: Any = None) -> sparray:
    """Join arrays along an axis, or for None end to end. They keep a format that they all have.

    Examples
    --------
    >>> concatenate([coo_array([1, 0]), coo_array([0, 2])]).toarray()
    array([1, 0, 0, 2])
    """
    function = "concatenate"
    blocks = _blocks(function, arrays, dtype)
    if axis is None:
        blocks, axis = [wrap(block).reshape(-1)._storage for block in blocks], 0
    axis = as_axis(function, "argument #2 'axis'", axis, len(blocks[0].shape))
    return wrap(joining.concatenate(function, blocks, axis))


def stack(arrays: Iterable[Any], axis: int = 0, *, dtype: Any = None) -> sparray:
    """Join arrays of one shape along a new axis, into a `coo_array`."""
    blocks = _blocks("stack", arrays, dtype)
    axis = as_axis("stack", "argument #2 'axis'", axis, len(blocks[0].shape) + 1)
    slices = [reshape("stack", x, (*x.shape[:axis], 1, *x.shape[axis:])) for x in blocks]
    return wrap(joining.concatenate("stack", slices, axis))


def _stacked(
    function: str, blocks: Iterable[Any], axis: int, format: str | None, dtype: Any
) -> sparray:
    matrices = [as_matrix(function, block) for block in _blocks(function, blocks, dtype)]
    return wrap(joining.concatenate(function, matrices, axis, optional_format(function, format)))


def vstack(blocks: Iterable[Any], format: str | None = None, dtype: Any = None) -> sparray:
    """Join arrays along axis 0. A vector counts as one row.

    By default the result is CSR or CSC if all of them are, and otherwise COO.
    """
    return _stacked("vstack", blocks, 0, format, dtype)


def hstack(blocks: Iterable[Any], format: str | None = None, dtype: Any = None) -> sparray:
    """Join arrays along axis 1. The rest is as for `vstack`."""
    return _stacked("hstack", blocks, 1, format, dtype)


def _matrix(function: str, what: str, block: Any) -> AnyStorage:
    matrix = as_matrix(function, as_storage(function, what, block))
    if len(matrix.shape) != 2:
        raise ValueError(f"{function}: {what} must be a matrix, but has shape {matrix.shape}")
    return matrix


def block_array(blocks: Any, *, format: str | None = None, dtype: Any = None) -> sparray:
    """Join rows of matrices, in which None stands for zeros. The format is as for `vstack`.

    Examples
    --------
    >>> block_array([[eye_array(1), None], [None, [[2, 3]]]]).toarray()
    array([[1., 0., 0.],
           [0., 2., 3.]])
    """
    function = "block_array"
    rows = list(blocks) if np.iterable(blocks) else []
    listed = all(isinstance(row, list | tuple | np.ndarray) for row in rows)
    if not listed or len({len(row) for row in rows}) != 1:
        raise ValueError(f"{function}: argument #1 'blocks' must be rows of as many blocks each")
    cells = [
        [None if x is None else _matrix(function, f"block {i, j}", x) for j, x in enumerate(row)]
        for i, row in enumerate(rows)
    ]
    wanted = optional_dtype(function, dtype)
    return wrap(joining.grid(function, cells, wanted, optional_format(function, format)))


def block_diag(mats: Iterable[Any], format: str | None = None, dtype: Any = None) -> sparray:
    """Lay matrices along the diagonal of a larger one, by default a `coo_array`."""
    function = "block_diag"
    given = enumerate(_blocks(function, mats, dtype))
    blocks = [_matrix(function, f"array {k}", block) for k, block in given]
    edges = (accumulate([block.shape[axis] for block in blocks], initial=0) for axis in (0, 1))
    *corners, shape = zip(*edges, strict=True)
    entries = joining.placed(function, blocks, corners, shape)
    return wrap(formats.convert(function, entries, optional_format(function, format) or "coo"))


def kron(A: Any, B: Any, format: str | None = None) -> sparray:
    """Return the Kronecker product of two arrays of any rank, by default as a `coo_array`."""
    a, b = as_storage("kron", "argument #1 'A'", A), as_storage("kron", "argument #2 'B'", B)
    return wrap(
        formats.convert("kron", kronecker("kron", a, b), optional_format("kron", format) or "coo")
    )


def kronsum(A: Any, B: Any, format: str | None = None) -> sparray:
    """Return ``kron(I, A) + kron(B, I)`` for square matrices, by default as a `csr_array`."""
    function = "kronsum"
    a, b = as_storage(function, "argument #1 'A'", A), as_storage(function, "argument #2 'B'", B)
    if any(len(x.shape) != 2 or x.shape[0] != x.shape[1] for x in (a, b)):
        raise ValueError(
            f"{function}: 'A' and 'B' must be square, but have shapes {a.shape} and {b.shape}"
        )
    dtype = promoted(a, b)
    like_a, like_b = (
        banded(function, [(0, np.ones(1, dtype))], x.shape, dtype, "coo") for x in (a, b)
    )
    total = wrap(kronecker(function, like_b, a)) + wrap(kronecker(function, b, like_a))
    return total.asformat(optional_format(function, format))
