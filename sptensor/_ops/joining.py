"""Laying arrays side by side."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from sptensor._core import gather
from sptensor._core.order import CANONICAL
from sptensor._core.storage import Compressed, Coordinates, coordinate_dtype, index_dtype
from sptensor._ops import allocate, formats
from sptensor._ops.formats import AnyStorage, to_coordinates, widen_sparse
from sptensor._ops.matching import take_lines
from sptensor._ops.operands import promoted, with_dtype
from sptensor._ops.shapes import as_shape
from sptensor._ops.ufuncs import evaluate
from sptensor._typing import Array, DType, Shape


def _chained(
    function: str, arrays: Sequence[Array], dtype: DType, offsets: Sequence[int] | None = None
) -> Array:
    """np.concatenate, adding its offset to each array."""
    out = allocate.empty(function, (sum(map(len, arrays)), *arrays[0].shape[1:]), dtype)
    start = 0
    for array, offset in zip(arrays, offsets or [0] * len(arrays), strict=True):
        part = out[start : start + len(array)]
        if not offset and array.dtype == dtype:
            gather.copy(part, array)
        elif len(array):
            evaluate(np.add, array, dtype.type(offset), out=part)
        start += len(array)
    return out


def with_one_dtype(blocks: Sequence[AnyStorage], dtype: DType | None) -> list[AnyStorage]:
    dtype = dtype or promoted(*blocks)
    return [with_dtype(block, dtype) for block in blocks]


def placed(
    function: str, blocks: Sequence[AnyStorage], corners: Sequence[Shape], shape: Shape
) -> Coordinates:
    """Return COO storage with each block at its corner. They have one dtype and do not overlap."""
    shape = as_shape(function, "the result's shape", shape)
    cut = [k + 1 for block in blocks for k, size in enumerate(block.shape) if size != shape[k]]
    sparse = max(*cut, *(len(block.sparse_shape) for block in blocks), 0)
    parts = [widen_sparse(to_coordinates(block), sparse) for block in blocks]
    dtype = coordinate_dtype(shape[:sparse])
    coords = [
        _chained(function, [part.coords[k] for part in parts], dtype, [at[k] for at in corners])
        for k in range(sparse)
    ]
    return Coordinates(
        _chained(function, [x.data for x in parts], parts[0].data.dtype), coords, shape
    )


def concatenate(
    function: str, blocks: Sequence[AnyStorage], axis: int, format: str | None = None
) -> AnyStorage:
    """Join blocks of one dtype. By default the result has their format if they share one."""
    first = blocks[0]
    others = first.shape[:axis], first.shape[axis + 1 :]
    for number, block in enumerate(blocks):
        if (
            len(block.shape) != len(first.shape)
            or (block.shape[:axis], block.shape[axis + 1 :]) != others
        ):
            raise ValueError(
                f"{function}: array {number} has shape {block.shape} and array 0 {first.shape}, "
                f"but they may differ only along axis {axis}"
            )
    *starts, length = accumulate([block.shape[axis] for block in blocks], initial=0)
    shape = as_shape(function, "the result's shape", (*others[0], length, *others[1]))
    lines = [x for x in blocks if isinstance(x, Compressed) and x.format == first.format]
    alike = len(lines) == len(blocks)
    if alike and format in (None, first.format):
        return _joined_lines(function, lines, starts, shape, axis)
    corners = [(0,) * axis + (start,) + (0,) * len(others[1]) for start in starts]
    return formats.convert(function, placed(function, blocks, corners, shape), format or "coo")


def _joined_lines(
    function: str, blocks: list[Compressed], starts: list[int], shape: Shape, axis: int
) -> Compressed:
    first = blocks[0]
    minor = 0 if first.format == "csc" else len(shape) - 1
    *firsts, count = accumulate([len(block.data) for block in blocks], initial=0)
    data = _chained(function, [block.data for block in blocks], first.data.dtype)
    width, offsets = coordinate_dtype([shape[minor]]), starts if axis == minor else None
    indices = _chained(function, [block.indices for block in blocks], width, offsets)
    pointers = [first.indptr[:1], *(block.indptr[1:] for block in blocks)]
    indptr = _chained(function, pointers, index_dtype(count), [0, *firsts])
    if axis == minor and len(blocks) > 1:
        # Each line of the result is that line of every block in turn.
        picks = np.arange(len(indptr) - 1).reshape(len(blocks), first.lines).T.ravel()
        (data, indices), indptr = take_lines(function, [data, indices], indptr, picks)
        indptr = indptr[:: len(blocks)].copy()
    order = CANONICAL if all(block.known_order == CANONICAL for block in blocks) else None
    return Compressed(first.format, data, indices, indptr, shape, order)


def grid(
    function: str, rows: list[list[AnyStorage | None]], dtype: DType | None, format: str | None
) -> AnyStorage:
    """Join rows of matrices, in which None is zeros of the size that its row and column have."""
    cells = {(i, j): x for i, row in enumerate(rows) for j, x in enumerate(row) if x is not None}
    sizes: tuple[dict[int, int], dict[int, int]] = {}, {}
    for cell, block in cells.items():
        for axis, name in enumerate(("rows", "columns")):
            if sizes[axis].setdefault(cell[axis], block.shape[axis]) != block.shape[axis]:
                raise ValueError(
                    f"{function}: block {cell} has {block.shape[axis]} {name}, "
                    f"but its neighbours have {sizes[axis][cell[axis]]}"
                )
    if not cells:
        raise ValueError(f"{function}: argument #1 'blocks' must hold at least one array")
    blocks, width = with_one_dtype(list(cells.values()), dtype), len(rows[0])
    own = blocks[0].format
    whole = len(cells) == len(rows) * width and all(block.format == own for block in blocks)
    if whole and own != "coo" and format in (None, own):
        strips = [
            concatenate(function, blocks[k : k + width], 1) for k in range(0, len(blocks), width)
        ]
        return concatenate(function, strips, 0) if len(strips) > 1 else strips[0]
    tops, lefts = (
        list(accumulate([found.get(k, 0) for k in range(count)], initial=0))
        for found, count in zip(sizes, (len(rows), width), strict=True)
    )
    corners = [(tops[i], lefts[j]) for i, j in cells]
    entries = placed(function, blocks, corners, (tops[-1], lefts[-1]))
    return formats.convert(function, entries, format or "coo")
