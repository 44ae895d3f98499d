"""How many entries fall in each cell of a grid over an array's first two axes."""

from collections.abc import Sequence

import numpy as np

from sptensor._core.storage import to_coordinates
from sptensor._tuning.operations import DENSITY_CHUNK_ENTRIES
from sptensor._typing import AnyStorage, Array, Shape

# The colours of the emptiest and the fullest cell. Even one entry must show against white.
LIGHTEST_COLOUR, DARKEST_COLOUR = (140, 184, 226), (8, 40, 96)


def sides(shape: Shape) -> Shape:
    """Return the rows and columns that are pictured. A vector is one row."""
    return tuple(max(size, 1) for size in (1, 1, *shape[:2])[-2:])


def binned(storage: AnyStorage, max_cells: Sequence[int]) -> tuple[Array, Shape]:
    """Return the counts, with later axes added up, and the rows and columns that a cell spans."""
    missing, (height, width) = max(2 - len(storage.shape), 0), sides(storage.shape)
    # Cells of one size, since a mixture would draw stripes that are not in the data.
    steps = -(-height // max_cells[0]), -(-width // max_cells[1])
    cells = -(-height // steps[0]), -(-width // steps[1])
    coords = [storage.backend.to_host(index) for index in to_coordinates(storage).coords[:2]]
    sparse_cells = [cells[axis] if 0 <= axis - missing < len(coords) else 1 for axis in (0, 1)]
    counts = np.zeros(sparse_cells, np.int64)
    count = len(storage.data) if storage.data.size else 0
    for start in range(0, count, DENSITY_CHUNK_ENTRIES):
        flat = np.zeros(min(count - start, DENSITY_CHUNK_ENTRIES), np.intp)
        for axis, index in enumerate(coords, missing):
            flat *= cells[axis]
            flat += index[start : start + DENSITY_CHUNK_ENTRIES] // steps[axis]
        counts += np.bincount(flat, minlength=counts.size).reshape(counts.shape)
    # An entry lies in every cell along a dense axis.
    return np.broadcast_to(counts, cells), steps
