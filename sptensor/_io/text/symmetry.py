"""Converting between a square matrix and the triangle of it that a file holds."""

import numpy as np

from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.arrays import take
from sptensor._backend.cpu.entries import true_positions
from sptensor._core.kernels import gather
from sptensor._core.storage import Coordinates
from sptensor._io.text.entries import Entries
from sptensor._structure import coalesce, filters
from sptensor._typing import Array

SYMMETRIES = ("general", "symmetric", "skew-symmetric", "hermitian")


def _reflect(values: Array, symmetry: str) -> Array:
    """Replace values, in place, with those that the symmetry implies across the diagonal."""
    if symmetry == "skew-symmetric" or (symmetry == "hermitian" and values.dtype.kind == "c"):
        part = values if symmetry == "skew-symmetric" else values.imag
        # Unlike negation, this leaves a zero positive.
        np.subtract(part.dtype.type(0), part, out=part)
    return values


def negation_overflows(values: Array) -> bool:
    """Whether the dtype cannot hold the negative of some value."""
    if values.dtype.kind == "i":
        return bool(values.min(initial=0) == np.iinfo(values.dtype).min)
    return values.dtype.kind not in "fc" and bool(values.any())


def triangle_size(size: int, symmetry: str) -> int:
    return size * (size + (-1 if symmetry == "skew-symmetric" else 1)) // 2


def find_mirrored_pair(entries: Entries, size: int) -> tuple[int, int] | None:
    """Return a position (i, j) below the diagonal that is stored along with (j, i), if any."""
    row, col = (column.view() for column in entries.coords)
    if not ((row < col).any() and (row > col).any()):
        return None
    # Sorting a quarter at a time needs less memory. (i, j) and (j, i) fall in the same quarter.
    for part in range(4):
        positions = true_positions(((row ^ col) & 3 == part) & (row != col))
        i, j = take(row, positions), take(col, positions)
        # Merging bools takes their OR, so this finds which sides each position has.
        folded = [np.maximum(i, j), np.minimum(i, j)]
        sides = coalesce.coalesce(Coordinates(np.stack([i > j, i < j], 1), folded, (size, size, 2)))
        if len(both := np.flatnonzero(sides.data.all(axis=1))):
            return int(sides.coords[0][both[0]]), int(sides.coords[1][both[0]])
    return None


def mirror_entries(entries: Entries, symmetry: str) -> None:
    """Append the mirror image of each entry that is off the diagonal, in place.

    Unlike `with_mirror_images` this holds no second copy. It gains 1.1x for reading 1 M entries.
    """
    (row, col), values, count = entries.coords, entries.values, entries.values.length
    positions = true_positions(row.view() != col.view())
    if len(positions):
        entries.resize(count + len(positions))
        for target, source in ((row, col), (col, row), (values, values)):
            gather.gather(target.view()[count:], source.view()[:count], positions)
        _reflect(values.view()[count:], symmetry)


def with_mirror_images(entries: Coordinates, symmetry: str) -> Coordinates:
    """Return the entries, followed by the mirror image of each that is off the diagonal."""
    row, col = entries.coords
    positions = true_positions(row != col)
    coords = [
        np.concatenate([own, take(other, positions)]) for own, other in ((row, col), (col, row))
    ]
    data = np.concatenate([entries.data, _reflect(take(entries.data, positions), symmetry)])
    return Coordinates(data, coords, entries.shape)


def unpack_triangle(function: str, packed: Array, size: int, symmetry: str) -> Array:
    """Return the full matrix, from its lower triangle packed column by column."""
    out = allocate.zeros(function, (size, size), packed.dtype).T
    start, skip_diagonal = 0, int(symmetry == "skew-symmetric")
    for j in range(size):
        stop = start + size - j - skip_diagonal
        out[j + skip_diagonal :, j] = packed[start:stop]
        out[j, j + 1 :] = _reflect(packed[start + 1 - skip_diagonal : stop], symmetry)
        start = stop
    return out


def lower_triangle(matrix: Array | Coordinates, symmetry: str) -> Array | Coordinates:
    """Return what a file holds: the entries, or a dense matrix's values column by column."""
    skip_diagonal = int(symmetry == "skew-symmetric")
    if isinstance(matrix, Coordinates):
        if skip_diagonal and negation_overflows(matrix.data):
            matrix = coalesce.coalesce(matrix)  # Only the sums are known to be negatable.
        return filters.filter_entries(matrix, matrix.coords[0] - skip_diagonal >= matrix.coords[1])
    return matrix.T[np.tri(len(matrix), k=-skip_diagonal, dtype=bool).T]


def has_symmetry(matrix: Array | Coordinates, symmetry: str, bitwise: bool) -> bool:
    """Whether the lower triangle of a square matrix reads back as the same values or bits."""
    if isinstance(matrix, Coordinates):
        matrix = coalesce.coalesce(matrix)
        matrix = matrix if bitwise else filters.drop_zeros(matrix)
        row, col = matrix.coords
        if np.count_nonzero(row < col) != np.count_nonzero(row > col):
            return False
        upper = filters.filter_entries(matrix, row < col)
        lower = filters.filter_entries(
            Coordinates(matrix.data, [col, row], matrix.shape), row > col
        )
        lower = coalesce.coalesce(lower)
        if not all(map(np.array_equal, upper.coords, lower.coords)):
            return False
        above, below, diagonal = upper.data, lower.data.copy(), matrix.data[row == col]
        implied_diagonal = diagonal[:0]
    else:
        off_diagonal = np.tri(len(matrix), k=-1, dtype=bool)
        above, below, diagonal = matrix.T[off_diagonal], matrix[off_diagonal], matrix.diagonal()
        implied_diagonal = np.zeros_like(diagonal)

    def same(a: Array, b: Array) -> bool:
        return a.tobytes() == b.tobytes() if bitwise else np.array_equal(a, b, equal_nan=True)

    if symmetry == "skew-symmetric" and (
        negation_overflows(below) or not same(diagonal, implied_diagonal)
    ):
        return False
    if symmetry == "hermitian" and diagonal.imag.any():
        return False
    return same(above, _reflect(below, symmetry))


def can_declare(matrix: Array | Coordinates, symmetry: str) -> bool:
    """Whether a square matrix has the symmetry, or is the sparse lower triangle of such a one."""
    if isinstance(matrix, Coordinates):
        row, col = matrix.coords
        if not (row < col).any():
            if symmetry == "skew-symmetric" and negation_overflows(matrix.data):
                return False
            matrix = filters.filter_entries(matrix, row == col)
    return has_symmetry(matrix, symmetry, bitwise=False)
