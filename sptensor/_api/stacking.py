"""Stacking, block matrices and Kronecker products. The inputs may be sparse or dense."""

import math
from collections.abc import Iterable
from itertools import accumulate
from typing import Any

import numpy as np

from sptensor._arguments.formats import STORAGE_FORMATS, storage_format
from sptensor._arguments.shapes import as_axis, as_shape
from sptensor._arguments.values import as_values, is_python_value, optional_dtype
from sptensor._arrays.base import sparray
from sptensor._arrays.docstrings import from_template
from sptensor._arrays.gate import as_cpu_storage, cpu_storage
from sptensor._arrays.holder import unwrap, wrap, wrap_as
from sptensor._backend.cpu.dense import from_dense
from sptensor._backend.devices import each_on_cpu
from sptensor._core.storage import to_coordinates
from sptensor._ops.indexing.diagonals import banded
from sptensor._ops.products.kron import kronecker
from sptensor._ops.shape.concatenate import cast_blocks, grid, join, place_blocks
from sptensor._ops.shape.reshape import as_matrix, reshape, with_axis
from sptensor._structure.promote import result_dtype
from sptensor._tuning.operations import MANY_BLOCKS, SMALL_BLOCK_ENTRIES
from sptensor._typing import AnyStorage, DType, Operand

_STACK_DOC = """
format : {"coo", "csr", "csc", "bsr", "dia", "dok", "lil"}, optional
    The format of the result. By default CSR or CSC if all the blocks have that format, and
    otherwise COO.
dtype : dtype, optional
    The dtype of the result, by default the common dtype of the blocks.

Returns
-------
sparray
    A new array with the elements of each block in turn.

Raises
------
ValueError
    If there are no blocks, or their shapes do not match.
"""


def _as_block(function: str, what: str, value: Any, count: int, dtype: DType | None) -> Operand:
    """Convert one of `count` blocks. Among many blocks, a small dense one stays dense."""
    if dtype is not None and is_python_value(value):
        value = as_values(function, what, value, dtype)
    if isinstance(value, sparray):
        return (
            cpu_storage(function, value)
            if value.format in STORAGE_FORMATS
            else value.tocoo()._storage
        )
    if count < MANY_BLOCKS or not (type(value) is np.ndarray or is_python_value(value)):
        return as_cpu_storage(function, what, value)
    array = as_values(function, what, value)
    return array if array.size < SMALL_BLOCK_ENTRIES else from_dense(array)


def _as_blocks(function: str, arrays: Iterable[Any], dtype: Any) -> list[Operand]:
    if isinstance(arrays, sparray) or not np.iterable(arrays):
        raise TypeError(f"{function}: argument #1 must be a sequence of arrays")
    given = list(arrays)
    each_on_cpu(function, "arrays", [*map(unwrap, given)])
    dtype = optional_dtype(function, dtype)
    blocks = [_as_block(function, f"array {k}", x, len(given), dtype) for k, x in enumerate(given)]
    if not blocks:
        raise ValueError(f"{function}: argument #1 must hold at least one array")
    return cast_blocks(blocks, dtype)


def _in_format(function: str, storage: AnyStorage, format: str | None) -> sparray:
    storage_format(function, format)
    return wrap_as(function, storage, format)


def _flatten(function: str, block: Operand) -> Operand:
    if isinstance(block, np.ndarray):
        return block.ravel()
    shape = as_shape(function, "the flattened shape", math.prod(block.shape))
    return reshape(function, block, shape)


def _at_least_2d(function: str, block: Operand) -> Operand:
    if len(block.shape) >= 2:
        return block
    return block.reshape(1, -1) if isinstance(block, np.ndarray) else as_matrix(function, block)


def concatenate(arrays: Iterable[Any], axis: int | None = 0, *, dtype: Any = None) -> sparray:
    """Join arrays along an existing axis.

    Parameters
    ----------
    arrays : sequence of sparse array or array_like
        At least one array. Their shapes may differ only along `axis`.
    axis : int or None, default: 0
        The axis to join along. None flattens each array in C order and joins them end to end.
    dtype : dtype, optional
        The dtype of the result, by default the common dtype of the arrays.

    Returns
    -------
    sparray
        A new array: CSR or CSC if all the arrays have that format, and otherwise COO. Flattened
        matrices give COO. Duplicates are kept, except in an array that has to be cast.

    Raises
    ------
    ValueError
        If there are no arrays, or their shapes do not match.

    See Also
    --------
    stack : Join along a new axis.
    vstack, hstack : Join rows or columns, in a format of your choice.

    Examples
    --------
    >>> concatenate([coo_array([1, 0]), coo_array([0, 2])]).toarray()
    array([1, 0, 0, 2])
    >>> concatenate([eye_array(2), eye_array(2, 3)], axis=1)
    <csr_array: shape=(2, 5), dtype=float64, nnz=4, device=cpu>
    """
    function = "concatenate"
    blocks = _as_blocks(function, arrays, dtype)
    if axis is None:
        blocks, axis = [_flatten(function, block) for block in blocks], 0
    axis = as_axis(function, "argument #2 'axis'", axis, len(blocks[0].shape))
    return wrap(join(function, blocks, axis))


def stack(arrays: Iterable[Any], axis: int = 0, *, dtype: Any = None) -> sparray:
    """Join arrays of one shape along a new axis.

    Parameters
    ----------
    arrays : sequence of sparse array or array_like
        At least one array. All must have the same shape.
    axis : int, default: 0
        The position of the new axis in the result; -1 puts it last.
    dtype : dtype, optional
        The dtype of the result, by default the common dtype of the arrays.

    Returns
    -------
    coo_array
        A new array with one more axis, whose length is the number of arrays.

    Raises
    ------
    ValueError
        If there are no arrays, or their shapes differ.

    See Also
    --------
    concatenate : Join along an existing axis.

    Examples
    --------
    >>> stack([coo_array([1, 0, 2]), [0, 3, 0]], axis=1).toarray()
    array([[1, 0],
           [0, 3],
           [2, 0]])
    """
    blocks = _as_blocks("stack", arrays, dtype)
    axis = as_axis("stack", "argument #2 'axis'", axis, len(blocks[0].shape) + 1)
    for number, block in enumerate(blocks):
        if block.shape != blocks[0].shape:
            raise ValueError(
                f"stack: array {number} has shape {block.shape}, but array 0 has {blocks[0].shape}"
            )
    key = (*[slice(None)] * axis, None)
    slices = [x[key] if isinstance(x, np.ndarray) else with_axis("stack", x, axis) for x in blocks]
    return wrap(join("stack", slices, axis))


def _stack_matrices(
    function: str, blocks: Iterable[Any], axis: int, format: str | None, dtype: Any
) -> sparray:
    matrices = [_at_least_2d(function, block) for block in _as_blocks(function, blocks, dtype)]
    return wrap_as(
        function, join(function, matrices, axis, storage_format(function, format)), format
    )


@from_template(_STACK_DOC)
def vstack(blocks: Iterable[Any], format: str | None = None, dtype: Any = None) -> sparray:
    """Join arrays vertically, along axis 0.

    Parameters
    ----------
    blocks : sequence of sparse array or array_like
        At least one array. Their shapes may differ only along axis 0. A vector counts as one row.
    $template

    See Also
    --------
    hstack : Join along axis 1.
    block_array : Join a grid of blocks.

    Notes
    -----
    CSR blocks are the cheapest to join, as their buffers are simply laid end to end. Every call
    copies all the entries, so collect the blocks in a list and join them once.

    Examples
    --------
    >>> vstack([csr_array([[1, 0], [0, 2]]), [3, 4]]).toarray()
    array([[1, 0],
           [0, 2],
           [3, 4]])
    """
    return _stack_matrices("vstack", blocks, 0, format, dtype)


@from_template(_STACK_DOC)
def hstack(blocks: Iterable[Any], format: str | None = None, dtype: Any = None) -> sparray:
    """Join arrays horizontally, along axis 1.

    Parameters
    ----------
    blocks : sequence of sparse array or array_like
        At least one array. Their shapes may differ only along axis 1. A vector counts as one row,
        so vectors give a matrix of one row.
    $template

    See Also
    --------
    vstack : Join along axis 0.
    block_array : Join a grid of blocks.

    Notes
    -----
    CSC blocks are the cheapest to join, as their buffers are simply laid end to end. Every call
    copies all the entries, so collect the blocks in a list and join them once.

    Examples
    --------
    >>> hstack([csr_array([[1, 0], [0, 2]]), [[3], [4]]]).toarray()
    array([[1, 0, 3],
           [0, 2, 4]])
    """
    return _stack_matrices("hstack", blocks, 1, format, dtype)


def _as_matrix_block(function: str, what: str, block: Operand) -> Operand:
    matrix = _at_least_2d(function, block)
    if len(matrix.shape) != 2:
        raise ValueError(f"{function}: {what} must be a matrix, but has shape {matrix.shape}")
    return matrix


def block_array(blocks: Any, *, format: str | None = None, dtype: Any = None) -> sparray:
    """Assemble a matrix from a grid of blocks.

    Parameters
    ----------
    blocks : sequence of sequences
        The rows of the grid, all of one length. Each block is a sparse or dense matrix, or None
        for zeros of the size that its neighbours give it. A vector counts as one row. A row or
        column of the grid that holds only None has size 0.
    format : {"coo", "csr", "csc", "bsr", "dia", "dok", "lil"}, optional
        The format of the result. By default CSR or CSC if all the blocks have that format and
        none is None, and otherwise COO.
    dtype : dtype, optional
        The dtype of the result, by default the common dtype of the blocks.

    Returns
    -------
    sparray
        A new matrix.

    Raises
    ------
    ValueError
        If the grid is ragged or holds no array, or if blocks in one row differ in height or
        blocks in one column in width.

    See Also
    --------
    block_diag : Blocks along the diagonal only.
    vstack, hstack : One column or one row of blocks.

    Examples
    --------
    >>> block_array([[eye_array(1), None], [None, [[2, 3]]]]).toarray()
    array([[1., 0., 0.],
           [0., 2., 3.]])
    """
    function = "block_array"
    rows = list(blocks) if np.iterable(blocks) else []
    is_nested = all(isinstance(row, (list, tuple, np.ndarray)) for row in rows)
    if not is_nested or len({len(row) for row in rows}) != 1:
        raise ValueError(f"{function}: argument #1 'blocks' must be rows of as many blocks each")
    cells: list[list[Operand | None]] = [[None] * len(row) for row in rows]
    given = [(i, j, x) for i, row in enumerate(rows) for j, x in enumerate(row) if x is not None]
    target_dtype = optional_dtype(function, dtype)
    for i, j, value in given:
        what = f"block ({i}, {j})"
        block = _as_block(function, what, value, len(given), target_dtype)
        cells[i][j] = _as_matrix_block(function, what, block)
    return wrap_as(
        function, grid(function, cells, target_dtype, storage_format(function, format)), format
    )


def block_diag(mats: Iterable[Any], format: str | None = None, dtype: Any = None) -> sparray:
    """Lay matrices along the diagonal of a larger one.

    Parameters
    ----------
    mats : sequence of sparse array or array_like
        At least one matrix, square or not. A vector counts as one row, and a number as a 1 by 1
        matrix.
    format : {"coo", "csr", "csc", "bsr", "dia", "dok", "lil"}, optional
        The format of the result, by default COO.
    dtype : dtype, optional
        The dtype of the result, by default the common dtype of the matrices.

    Returns
    -------
    sparray
        A new matrix whose height and width are the sums of those of `mats`.

    See Also
    --------
    block_array : Blocks anywhere in a grid.

    Examples
    --------
    >>> block_diag([csr_array([[1, 2]]), [[3], [4]], 5]).toarray()
    array([[1, 2, 0, 0],
           [0, 0, 3, 0],
           [0, 0, 4, 0],
           [0, 0, 0, 5]])
    """
    function = "block_diag"
    given = enumerate(_as_blocks(function, mats, dtype))
    blocks = [_as_matrix_block(function, f"array {k}", block) for k, block in given]
    offsets = (accumulate([block.shape[axis] for block in blocks], initial=0) for axis in (0, 1))
    *corners, shape = zip(*offsets, strict=True)
    entries = place_blocks(function, blocks, corners, shape)
    return _in_format(function, to_coordinates(entries), format)


def kron(A: Any, B: Any, format: str | None = None) -> sparray:
    """Return the Kronecker product of two arrays of any rank.

    The result is made of copies of `B`, each scaled by one element of `A`.

    Parameters
    ----------
    A, B : sparse array or array_like
        The factors. As in `numpy.kron`, the one of lower rank gets leading axes of length 1.
    format : {"coo", "csr", "csc", "bsr", "dia", "dok", "lil"}, optional
        The format of the result, by default COO.

    Returns
    -------
    sparray
        An array with the common dtype of the factors. The length of each axis is the product of
        their lengths along it.

    See Also
    --------
    kronsum : The Kronecker sum.

    Notes
    -----
    The result stores one entry for each pair of the factors' entries, so time and memory grow as
    ``A.nnz * B.nnz``. Duplicates are summed first if they would be copied many times.

    Examples
    --------
    >>> kron(csr_array([[1, 0], [0, 10]]), [[1, 2]]).toarray()
    array([[ 1,  2,  0,  0],
           [ 0,  0, 10, 20]])
    """
    a, b = (
        as_cpu_storage("kron", "argument #1 'A'", A),
        as_cpu_storage("kron", "argument #2 'B'", B),
    )
    return _in_format("kron", to_coordinates(kronecker("kron", a, b)), format)


def kronsum(A: Any, B: Any, format: str | None = None) -> sparray:
    """Return the Kronecker sum of two square matrices.

    That is ``kron(eye_array(n), A) + kron(B, eye_array(m))``. It turns two one-dimensional
    difference operators into the operator on their two-dimensional grid.

    Parameters
    ----------
    A : sparse array or array_like
        A matrix of shape ``(m, m)``.
    B : sparse array or array_like
        A matrix of shape ``(n, n)``.
    format : {"coo", "csr", "csc", "bsr", "dia", "dok", "lil"}, optional
        The format of the result. The default is CSR, or COO for a result with over ``2**24`` rows
        and few entries.

    Returns
    -------
    sparray
        A matrix of shape ``(m * n, m * n)``, with the common dtype of `A` and `B`.

    Raises
    ------
    ValueError
        If `A` or `B` is not a square matrix.

    See Also
    --------
    kron : The Kronecker product.

    Examples
    --------
    The five-point Laplacian on a 2 by 2 grid:

    >>> line = csr_array([[2, -1], [-1, 2]])
    >>> kronsum(line, line).toarray()
    array([[ 4, -1, -1,  0],
           [-1,  4,  0, -1],
           [-1,  0,  4, -1],
           [ 0, -1, -1,  4]])
    """
    function = "kronsum"
    a, b = (
        as_cpu_storage(function, "argument #1 'A'", A),
        as_cpu_storage(function, "argument #2 'B'", B),
    )
    if any(len(x.shape) != 2 or x.shape[0] != x.shape[1] for x in (a, b)):
        raise ValueError(
            f"{function}: 'A' and 'B' must be square, but have shapes {a.shape} and {b.shape}"
        )
    dtype = result_dtype(a, b)
    as_shape(function, "the result's shape", (a.shape[0] * b.shape[0],) * 2)

    def identity(like: AnyStorage, factor: AnyStorage) -> AnyStorage:
        # If the other factor has no entries, an empty matrix gives the same product.
        one = np.full(1, len(factor.data) > 0, dtype)
        return banded(function, [(0, one)], like.shape, dtype, "coo")

    terms = kronecker(function, identity(b, a), a), kronecker(function, b, identity(a, b))
    total = unwrap(wrap(terms[0]) + wrap(terms[1]))
    return _in_format(function, total, format)
