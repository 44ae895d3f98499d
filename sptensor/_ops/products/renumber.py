"""Dropping the rows or columns that a product does not use, and renumbering the rest."""

import numpy as np

from sptensor._core.storage import Compressed, Coordinates, coordinate_dtype, to_coordinates
from sptensor._structure.lookup import take_major
from sptensor._typing import AnyStorage, Array


def renumbered(function: str, matrix: AnyStorage, axis: int, used: Array) -> AnyStorage:
    """Keep the rows or columns whose ascending indices are `used`."""
    shape = (len(used), matrix.shape[1]) if axis == 0 else (matrix.shape[0], len(used))
    if isinstance(matrix, Compressed) and axis == matrix.major_axis:
        parts, indptr = take_major(function, [matrix.data, matrix.indices], matrix.indptr, used)
        return Compressed(
            matrix.format, parts[0], parts[1], indptr, shape, matrix.known_order or None
        )
    entries = to_coordinates(matrix)
    coords = list(entries.coords)
    ranks = used.searchsorted(coords[axis])
    is_used = np.append(used, [-1])[ranks] == coords[axis]
    coords[axis], dtype = ranks, coordinate_dtype(shape)
    kept = [index[is_used].astype(dtype) for index in coords]
    return Coordinates(entries.data[is_used], kept, shape)


def used_indices(matrix: AnyStorage, axis: int) -> Array:
    return np.unique(matrix.indices_along(axis))
