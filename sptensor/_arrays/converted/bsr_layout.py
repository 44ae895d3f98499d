"""Block sparse row (BSR) format: CSR whose entries are dense blocks of one shape."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sptensor._arguments.extras import require
from sptensor._arguments.formats import check_compressible
from sptensor._arguments.shapes import as_shape
from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.arrays import as_contiguous, cast_indices, copy_array, take
from sptensor._core.checks import Arg, check_dim
from sptensor._core.dtypes import accumulator
from sptensor._core.kernels import blocks as kernels
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.runtime.tier import structured
from sptensor._core.storage import (
    Compressed,
    Coordinates,
    coordinate_dtype,
    index_dtype,
    require_cpu,
    to_coordinates,
)
from sptensor._ops.construct import export, validate
from sptensor._structure import convert
from sptensor._structure.coalesce import coalesce, sort_indices
from sptensor._structure.filters import drop_zeros
from sptensor._structure.promote import cast_storage
from sptensor._typing import AnyStorage, Array, DType, Shape

# SciPy chooses blocks that are at least this full.
_MIN_FILL = 0.7


class Blocks:
    """`grid` has the shape of the grid of blocks, and its values are the blocks themselves."""

    def __init__(self, grid: Compressed) -> None:
        self.grid, self.data, self.dtype = grid, grid.data, grid.data.dtype
        self.blocksize: Shape = grid.data.shape[1:]
        self.shape: Shape = grid.shape[0] * self.blocksize[0], grid.shape[1] * self.blocksize[1]
        self.nnz = grid.data.size
        self.nbytes = grid.data.nbytes + grid.indices.nbytes + grid.indptr.nbytes

    def with_data(self, data: Array) -> Blocks:
        return Blocks(self.grid.with_data(data))

    def copy(self) -> Blocks:
        return Blocks(self.grid.copy())

    def to_storage(self, function: str) -> Compressed:
        """Zeros are dropped, since they may only pad a block."""
        return drop_zeros(self.padded(function))

    def padded(self, function: str) -> Compressed:
        """Return CSR with an entry for each element of each block."""
        grid, count = self.grid, self.nnz
        parts = (
            allocate.empty(function, (count,), self.dtype),
            allocate.empty(function, (count,), coordinate_dtype(self.shape[1:])),
            allocate.empty(function, (self.shape[0] + 1,), index_dtype(count)),
        )
        kernels.expand(parts, (grid.data, grid.indices, grid.indptr))
        return Compressed("csr", *parts, self.shape, CANONICAL if grid.order == CANONICAL else None)

    def like(self, function: str, storage: AnyStorage) -> Blocks:
        check_compressible(function, "bsr", storage.shape)
        return from_storage(function, storage, tuple(map(math.gcd, self.blocksize, storage.shape)))

    def merged(self, function: str) -> Blocks:
        is_merged = self.grid.order == CANONICAL
        return self if is_merged else self.like(function, self.padded(function))

    def as_entries(self, function: str) -> Coordinates:
        """Return canonical COO storage of the grid, with a block as each entry's dense tail."""
        grid = to_coordinates(self.merged(function).grid)
        return Coordinates(grid.data, grid.coords, (*grid.shape, *self.blocksize), CANONICAL)

    def sorted(self) -> Blocks:
        return Blocks(self._rearranged(sort_indices))

    def transposed(self, function: str) -> Blocks:
        def transpose(grid: Compressed) -> Compressed:
            return convert.to_compressed(function, convert.transpose(grid, (1, 0)), "csr")

        grid = self._rearranged(transpose)
        return Blocks(grid.with_data(as_contiguous(grid.data.swapaxes(1, 2))))

    def _rearranged(self, move: Callable[[Compressed], Compressed]) -> Compressed:
        """Apply `move` to the blocks' positions and then gather, as CSR kernels move scalars."""
        count = len(self.data)
        moved = move(self.grid.with_data(np.arange(count, dtype=index_dtype(count))))
        return moved.with_data(take(self.data, moved.data))

    def times_dense(self, out: Array, dense: Array) -> bool:
        grid = self.grid
        return structured.bsr_times_dense(out, grid.data, grid.indices, grid.indptr, dense)

    def to_scipy(self, copy: bool | None) -> Any:
        grid = cast_storage(self.merged("to_scipy").grid, accumulator(self.dtype))
        parts = export.exported_values(grid, self.grid, copy), *export.exported_indices(grid, copy)
        return require("scipy.sparse", "scipy").bsr_array(parts, shape=self.shape)

    def to_torch(self, copy: bool | None) -> Any:
        return export.matrix_to_torch(
            "bsr", self.merged("to_torch").grid, self.grid, self.shape, copy
        )


def as_blocksize(function: str, value: Any) -> Shape | None:
    if value is None:
        return None
    blocksize = as_shape(function, "'blocksize'", value)
    if len(blocksize) != 2 or 0 in blocksize:
        raise ValueError(f"{function}: 'blocksize' is {value}, but must be two positive sizes")
    return blocksize


def _grid_shape(function: str, shape: Shape, blocksize: Shape) -> Shape:
    check_compressible(function, "bsr", shape)
    if 0 in blocksize or shape[0] % blocksize[0] or shape[1] % blocksize[1]:
        raise ValueError(f"{function}: blocks of shape {blocksize} do not tile the shape {shape}")
    return shape[0] // blocksize[0], shape[1] // blocksize[1]


def from_parts(
    function: str,
    data: Arg,
    indices: Arg,
    indptr: Arg,
    shape: Shape | None,
    dtype: DType | None = None,
    copy: bool | None = None,
) -> Blocks:
    """Validate what users give, as for CSR."""
    blocks = validate.values(function, data, require_cpu(function, data.value), dtype, copy)
    check_dim(function, Arg(blocks, data.name, data.position), 3)
    sizes = _grid_shape(function, (0, 0) if shape is None else shape, blocks.shape[1:])
    placeholders = Arg(np.empty(len(blocks), bool), data.name, data.position)
    grid = validate.compressed(
        function, "csr", placeholders, indices, indptr, shape and sizes, None, copy, floats=True
    )
    if copy is None and grid.order != CANONICAL:
        blocks = copy_array(blocks)  # SciPy would reorder them.
    result = Blocks(grid.with_data(blocks))
    as_shape(function, "the shape", result.shape)
    return result


def from_entries(entries: Coordinates) -> Blocks:
    """The inverse of `as_entries`."""
    entries, shape = coalesce(entries), entries.sparse_shape
    indices = cast_indices(entries.coords[1], coordinate_dtype(shape[1:]))
    indptr = entries.backend.compress_rows(entries.coords[0], shape[0])
    return Blocks(Compressed("csr", entries.data, indices, indptr, shape, CANONICAL))


def from_storage(function: str, storage: AnyStorage, blocksize: Shape | None = None) -> Blocks:
    """Store each block that has an entry. Duplicates are merged."""
    check_compressible(function, "bsr", storage.shape)
    matrix = coalesce(convert.to_compressed(function, storage, "csr"))
    blocksize = blocksize or _estimate_blocksize(function, matrix)
    shape = _grid_shape(function, matrix.shape, blocksize)
    indptr = _count_blocks(function, matrix, blocksize)
    count = int(indptr[-1])
    blocks = allocate.empty(function, (count, *blocksize), matrix.data.dtype)
    parts = blocks, np.empty(count, coordinate_dtype(shape[1:])), indptr
    kernels.gather((matrix.data, *matrix.index_arrays), parts, blocksize)
    return Blocks(Compressed("csr", *parts, shape, CANONICAL))


def _count_blocks(function: str, matrix: Compressed, blocksize: Shape) -> Array:
    """Return the `indptr` of the blocks."""
    counts = allocate.zeros(function, (matrix.shape[0] // blocksize[0] + 1,), matrix.indptr.dtype)
    kernels.gather((matrix.data, *matrix.index_arrays), (None, None, counts), blocksize)
    np.cumsum(counts, out=counts)
    return cast_indices(counts, index_dtype(int(counts[-1])))


def _estimate_blocksize(function: str, matrix: Compressed) -> Shape:
    """Choose square blocks as SciPy does."""

    def fill(side: int) -> float:
        if not len(matrix.data) or any(size % side for size in matrix.shape):
            return 0
        return len(matrix.data) / side**2 / int(_count_blocks(function, matrix, (side, side))[-1])

    two, three = fill(2), fill(3)
    if min(two, three) > (1 + _MIN_FILL) / 2:
        return (6, 6) if fill(6) > _MIN_FILL else (3, 3)
    # Blocks of four are never fuller than blocks of two.
    fills = {4: fill(4) if two > _MIN_FILL else 0, 3: three, 2: two, 1: 1}
    return (next(side for side, found in fills.items() if found > _MIN_FILL),) * 2
