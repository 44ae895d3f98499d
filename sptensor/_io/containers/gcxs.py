"""Validating and converting pydata/sparse's GCXS format."""

import math

import numpy as np

from sptensor._arguments.indices import as_integers
from sptensor._backend.cpu.dense import unflatten
from sptensor._core.checks import Arg
from sptensor._core.storage import Coordinates, to_coordinates
from sptensor._ops.construct import validate
from sptensor._typing import Array, Shape


def _csr_coordinates(
    function: str, indices: Arg, indptr: Arg, count: int, grid: Shape
) -> list[Array]:
    """Validate a CSR pattern of `count` entries, and return their rows and columns as int64."""
    placeholders = Arg(np.empty(count, bool), "data", 0)
    storage = validate.compressed(function, "csr", placeholders, indices, indptr, grid, copy=False)
    return [index.astype(np.int64) for index in to_coordinates(storage).coords]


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
