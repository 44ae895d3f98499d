"""How many entries fall in each cell of a grid over an array's first two axes."""

from typing import NamedTuple

import numpy as np

from sptensor._ops.formats import AnyStorage, to_coordinates
from sptensor._ops.transfer import on_host
from sptensor._typing import Array

# The colours of the emptiest and the fullest cell. Even one entry must show against white.
PALEST, DARKEST = (140, 184, 226), (8, 40, 96)
_BLOCK = 1 << 20


class Grid(NamedTuple):
    """counts[i, j] is for the `steps` rows and columns from (i, j) * steps on, within `shape`."""

    counts: Array
    steps: tuple[int, int]
    shape: tuple[int, int]


def binned(storage: AnyStorage, most_cells: int) -> Grid:
    """Count in at most so many cells a side. A vector is one row, and later axes are added up."""
    missing = max(2 - len(storage.shape), 0)
    height, width = (max(size, 1) for size in ((1,) * missing + storage.shape)[:2])
    # Cells of one size, since a mixture would draw stripes that are not in the data.
    steps = -(-height // most_cells), -(-width // most_cells)
    cells = -(-height // steps[0]), -(-width // steps[1])
    coords = [on_host(index) for index in to_coordinates(storage).coords[:2]]
    sparse_cells = [cells[axis] if 0 <= axis - missing < len(coords) else 1 for axis in (0, 1)]
    counts = np.zeros(sparse_cells, np.int64)
    count = len(storage.data) if storage.data.size else 0
    for start in range(0, count, _BLOCK):
        flat = np.zeros(min(count - start, _BLOCK), np.intp)
        for axis, index in enumerate(coords, missing):
            flat *= cells[axis]
            flat += index[start : start + _BLOCK] // steps[axis]
        counts += np.bincount(flat, minlength=counts.size).reshape(counts.shape)
    # An entry lies in every cell along a dense axis.
    return Grid(np.broadcast_to(counts, cells), steps, (height, width))
