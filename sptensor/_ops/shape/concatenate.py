"""Concatenating arrays along an axis, and assembling them from blocks."""

from collections.abc import Sequence
from itertools import accumulate, chain, groupby
from typing import Any

import numpy as np

from sptensor._arguments.shapes import as_shape
from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.arrays import take
from sptensor._backend.cpu.entries import true_positions
from sptensor._backend.cpu.groups import run_labels
from sptensor._backend.cpu.ufuncs import evaluate
from sptensor._core.kernels import gather
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.storage import (
    Compressed,
    Coordinates,
    coordinate_dtype,
    index_dtype,
    to_coordinates,
)
from sptensor._structure import convert
from sptensor._structure.convert import sparsify_tail
from sptensor._structure.lookup import take_major
from sptensor._structure.promote import cast_storage, result_dtype
from sptensor._tuning.operations import SMALL_BLOCK_ENTRIES
from sptensor._typing import AnyStorage, Array, DType, Operand, Shape


def _concatenate_arrays(
    function: str, arrays: Sequence[Array], dtype: DType, offsets: Sequence[int] | None = None
) -> Array:
    """Concatenate the arrays, adding to each its own offset."""
    lengths = list(map(len, arrays))
    out = allocate.empty(function, (sum(lengths), *arrays[0].shape[1:]), dtype)
    if out.size < SMALL_BLOCK_ENTRIES * len(arrays):
        np.concatenate(arrays, out=out)
        if offsets and any(offsets):
            out += np.repeat(np.array(offsets).astype(dtype), lengths)
        return out
    start = 0
    for array, offset in zip(arrays, offsets or [0] * len(arrays), strict=True):
        part = out[start : start + len(array)]
        if not offset and array.dtype == dtype:
            gather.copy(part, array)
        elif len(array):
            evaluate(np.add, array, dtype.type(offset), out=part)
        start += len(array)
    return out


def cast_blocks(blocks: Sequence[Operand], dtype: DType | None) -> list[Operand]:
    dtype = dtype or result_dtype(*blocks)
    return [
        x.astype(dtype, copy=False) if isinstance(x, np.ndarray) else cast_storage(x, dtype)
        for x in blocks
    ]


def _dense_entries(blocks: Sequence[Any], corners: Sequence[Shape], shape: Shape) -> Coordinates:
    """Return the nonzeros of dense blocks at their corners, in one pass over all of them."""
    values = np.concatenate(blocks, axis=None)
    sizes, starts = (
        np.fromiter(chain.from_iterable(rows), np.int64).reshape(len(blocks), -1).T
        for rows in ([block.shape for block in blocks], corners)
    )
    runs = np.concatenate([[0], sizes.prod(axis=0).cumsum()])
    found = true_positions(values.astype(bool))
    owners = take(run_labels(runs), found)
    offsets, coords = found - runs[owners], []
    for axis in reversed(range(len(shape))):
        offsets, index = np.divmod(offsets, sizes[axis][owners]) if axis else (offsets, offsets)
        coords.append((index + starts[axis][owners]).astype(coordinate_dtype(shape)))
    return Coordinates(take(values, found), coords[::-1], shape)


def place_blocks(
    function: str, blocks: Sequence[Operand], corners: Sequence[Shape], shape: Shape
) -> Coordinates:
    """Return COO storage with each block at its corner. Blocks share a dtype and never overlap."""
    shape = as_shape(function, "the result's shape", shape)
    parts: list[Coordinates] = []
    part_corners: list[Shape] = []
    start = 0
    for kind, group in groupby(blocks, type):
        run: list[Any] = list(group)
        own, start = corners[start : start + len(run)], start + len(run)
        if kind is np.ndarray:
            parts.append(_dense_entries(run, own, shape))
            part_corners.append((0,) * len(shape))
        else:
            parts += map(to_coordinates, run)
            part_corners += own
    ranks = {len(part.coords) for part in parts}
    shapes = {part.shape for part in parts}
    sparse = max(*ranks, *(k + 1 for x in shapes for k, n in enumerate(x) if n != shape[k]), 0)
    if ranks != {sparse}:
        parts = [sparsify_tail(part, sparse) for part in parts]
    dtype = coordinate_dtype(shape[:sparse])
    coords = [
        _concatenate_arrays(
            function, [part.coords[k] for part in parts], dtype, [at[k] for at in part_corners]
        )
        for k in range(sparse)
    ]
    return Coordinates(
        _concatenate_arrays(function, [x.data for x in parts], parts[0].data.dtype), coords, shape
    )


def join(
    function: str, blocks: Sequence[Operand], axis: int, format: str | None = None
) -> AnyStorage:
    """Join blocks of one dtype. By default the result has the format that they share, if any."""
    first = blocks[0]
    others = first.shape[:axis], first.shape[axis + 1 :]
    shapes = [block.shape for block in blocks]
    for own in dict.fromkeys(shapes):
        if len(own) != len(first.shape) or (own[:axis], own[axis + 1 :]) != others:
            raise ValueError(
                f"{function}: array {shapes.index(own)} has shape {own} and array 0 "
                f"{first.shape}, but they may differ only along axis {axis}"
            )
    *starts, length = accumulate([own[axis] for own in shapes], initial=0)
    shape = as_shape(function, "the result's shape", (*others[0], length, *others[1]))
    if (compressed := _all_compressed(blocks, format)) is not None:
        return _join_compressed(function, compressed, starts, shape, axis)
    before, after = (0,) * axis, (0,) * len(others[1])
    corners = [(*before, start, *after) for start in starts]
    return convert.convert(
        function, place_blocks(function, blocks, corners, shape), format or "coo"
    )


def _all_compressed(blocks: Sequence[Operand], format: str | None) -> list[Compressed] | None:
    """Return the blocks if they share a compressed format, and `format` allows it."""
    if not isinstance(blocks[0], Compressed):
        return None
    own = format or blocks[0].format
    compressed = [x for x in blocks if isinstance(x, Compressed) and x.format == own]
    return compressed if len(compressed) == len(blocks) else None


def _join_compressed(
    function: str, blocks: list[Compressed], starts: list[int], shape: Shape, axis: int
) -> Compressed:
    """Join without going through COO: 3x to 4x for two CSR matrices of 1 M entries."""
    first = blocks[0]
    minor = first.minor_axis
    *firsts, count = accumulate([len(block.data) for block in blocks], initial=0)
    data = _concatenate_arrays(function, [block.data for block in blocks], first.data.dtype)
    width, offsets = coordinate_dtype([shape[minor]]), starts if axis == minor else None
    indices = _concatenate_arrays(function, [block.indices for block in blocks], width, offsets)
    pointers = [first.indptr[:1], *(block.indptr[1:] for block in blocks)]
    indptr = _concatenate_arrays(function, pointers, index_dtype(count), [0, *firsts])
    if axis == minor and len(blocks) > 1:
        # Each CSR row or CSC column of the result is that of every block in turn.
        interleaved = np.arange(len(indptr) - 1).reshape(len(blocks), first.major_size).T.ravel()
        (data, indices), indptr = take_major(function, [data, indices], indptr, interleaved)
        indptr = indptr[:: len(blocks)].copy()
    order = CANONICAL if all(block.known_order == CANONICAL for block in blocks) else None
    return Compressed(first.format, data, indices, indptr, shape, order)


def grid(
    function: str, rows: list[list[Operand | None]], dtype: DType | None, format: str | None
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
    blocks, width = cast_blocks(list(cells.values()), dtype), len(rows[0])
    if len(cells) == len(rows) * width and _all_compressed(blocks, format):
        # The result is the same either way, so join in the order that makes fewer strips: 2.4x for
        # 50 x 2 blocks.
        if width < len(rows):
            axis, groups = 0, [blocks[k::width] for k in range(width)]
        else:
            axis, groups = 1, [blocks[k : k + width] for k in range(0, len(blocks), width)]
        strips = [join(function, group, axis) for group in groups]
        return join(function, strips, 1 - axis) if len(strips) > 1 else strips[0]
    tops, lefts = (
        list(accumulate([found.get(k, 0) for k in range(count)], initial=0))
        for found, count in zip(sizes, (len(rows), width), strict=True)
    )
    corners = [(tops[i], lefts[j]) for i, j in cells]
    entries = place_blocks(function, blocks, corners, (tops[-1], lefts[-1]))
    return convert.convert(function, entries, format or "coo")
