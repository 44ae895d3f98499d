"""Validating and converting the formats that only other libraries save: BSR, DIA and GCXS."""

import math

import numpy as np

from sptensor._arguments.indices import as_integers
from sptensor._backend.cpu import entries
from sptensor._backend.cpu.dense import unflatten
from sptensor._core.checks import Arg
from sptensor._core.storage import Compressed, Coordinates, to_coordinates
from sptensor._ops.construct import validate
from sptensor._structure import convert
from sptensor._typing import Array, Shape


def _csr_coordinates(
    function: str, indices: Arg, indptr: Arg, count: int, grid: Shape
) -> list[Array]:
    """Validate a CSR pattern of `count` entries, and return their rows and columns as int64."""
    placeholders = Arg(np.empty(count, bool), "data", 0)
    storage = validate.compressed(function, "csr", placeholders, indices, indptr, grid, copy=False)
    return [index.astype(np.int64) for index in to_coordinates(storage).coords]


def _as_csr(function: str, data: Array, coords: list[Array], shape: Shape) -> Compressed:
    entries = validate.coordinates(function, Arg(data, "data", 0), Arg(coords, "coords", 0), shape)
    return convert.to_compressed(function, entries, "csr")


def from_bsr(function: str, data: Array, indices: Arg, indptr: Arg, shape: Shape) -> Compressed:
    """Convert SciPy's BSR format: compressed rows of dense blocks."""
    block = data.shape[1:]
    if (
        not len(shape) == len(block) == 2
        or 0 in block
        or shape[0] % block[0]
        or shape[1] % block[1]
    ):
        raise ValueError(f"{function}: blocks of shape {block} do not tile the shape {shape}")
    grid = shape[0] // block[0], shape[1] // block[1]
    row, col = _csr_coordinates(function, indices, indptr, len(data), grid)
    entry, i, j = np.indices(data.shape).reshape(3, -1) if data.size else np.empty((3, 0), int)
    coords = [row[entry] * block[0] + i, col[entry] * block[1] + j]
    return _as_csr(function, data.reshape(-1), coords, shape)


def from_dia(function: str, data: Array, offsets: Array, shape: Shape) -> Compressed:
    """Convert SciPy's DIA format, in which data[k, j] is at row j - offsets[k] and column j."""
    offsets = as_integers(function, "'offsets'", offsets)
    if len(shape) != 2 or data.ndim != 2 or offsets.shape != data.shape[:1]:
        raise ValueError(
            f"{function}: 'data' of shape {data.shape} and 'offsets' of shape {offsets.shape} "
            f"are not the diagonals of a matrix of shape {shape}"
        )
    data = data[:, : shape[1]]
    diagonal, col = np.nonzero(data)
    row = col - offsets.astype(np.int64)[diagonal]
    inside = entries.true_positions((row >= 0) & (row < shape[0]))
    return _as_csr(function, data[diagonal[inside], col[inside]], [row[inside], col[inside]], shape)


def from_gcxs(
    function: str, data: Array, indices: Arg, indptr: Arg, shape: Shape, compressed_axes: Array
) -> Coordinates:
    """Convert pydata/sparse's GCXS format: CSR whose rows are `compressed_axes`, flattened."""
    major = as_integers(function, "'compressed_axes'", compressed_axes).reshape(-1).tolist()
    minor = [axis for axis in range(len(shape)) if axis not in major]
    if sorted(major + minor) != list(range(len(shape))) or not major or not minor:
        raise ValueError(f"{function}: 'compressed_axes' is {major}, but the shape is {shape}")
    sizes = [[shape[axis] for axis in axes] for axes in (major, minor)]
    grid = tuple(map(math.prod, sizes))
    if max(grid) >= 2**63 or data.ndim == 0:
        raise ValueError(f"{function}: 'data' and 'indices' cannot describe the shape {shape}")
    row, col = _csr_coordinates(function, indices, indptr, len(data), grid)
    index_by_axis = dict(
        zip(major + minor, unflatten(row, sizes[0]) + unflatten(col, sizes[1]), strict=True)
    )
    coords = Arg([index_by_axis[axis] for axis in range(len(shape))], "coords", 0)
    return validate.coordinates(function, Arg(data, "data", 0), coords, shape)
