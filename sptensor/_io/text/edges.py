"""Edge lists: two ids and perhaps a weight on each line."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sptensor._arguments.shapes import as_shape
from sptensor._arrays.holder import wrap
from sptensor._core.storage import Coordinates
from sptensor._io.access.streams import File
from sptensor._io.text.edge_parser import read_labelled, read_numbered
from sptensor._io.text.reader import Lines, read_lines
from sptensor._io.text.symmetry import with_mirror_images
from sptensor._io.text.tns import as_base
from sptensor._structure.coalesce import coalesce
from sptensor._typing import Array


def read_edges(
    source: File,
    *,
    shape: Sequence[int] | None = None,
    base: int = 0,
    symmetric: bool = False,
    relabel: bool = False,
    progress: bool = False,
) -> Any:
    r"""Read a graph's adjacency matrix from a text file with an edge on each line.

    A line holds two ids and perhaps a weight, separated by spaces, tabs, commas or semicolons.
    Either every line has a weight or none does. Comments start with ``#`` or ``%``, and the first
    row may name the columns.

    Parameters
    ----------
    source : path or file object
        A path that ends in .gz, .bz2 or .xz is decompressed. A file object may be binary or text,
        and is left open.
    shape : tuple of two int, optional
        The shape of the result. By default, the smallest square that holds every id.
    base : {0, 1}, default: 0
        The id of the first row and column. SNAP counts from 0, and KONECT from 1.
    symmetric : bool, default: False
        Whether each edge also goes the other way. One that is listed both ways counts once.
    relabel : bool, default: False
        Whether to take any ids, text included, and number them in sorted order. `shape` and `base`
        must then be left out.
    progress : bool, default: False
        Whether to show a progress bar, which needs tqdm.

    Returns
    -------
    a : coo_array
        The weights as float64, which are ones if the file has none. The entries are the file's in
        order, duplicates included, unless `symmetric` merges them.
    ids : ndarray
        Only with `relabel`: the id of each row and column. They are int64 if all are whole
        numbers without leading zeros, and otherwise strings.

    Raises
    ------
    ValueError
        If the file is malformed, has further columns, or with `symmetric` gives an edge another
        weight in each direction. The message gives the file, the line and the cause.

    See Also
    --------
    read : Read a file of any format.

    Examples
    --------
    >>> import io
    >>> read_edges(io.StringIO("# A path\n0 1\n1 2\n"), symmetric=True).toarray()
    array([[0., 1., 0.],
           [1., 0., 1.],
           [0., 1., 0.]])
    >>> a, ids = read_edges(io.StringIO("from,to,km\nRome,Bern,690\n"), relabel=True)
    >>> ids.tolist(), a.toarray().tolist()
    (['Bern', 'Rome'], [[0.0, 0.0], [690.0, 0.0]])
    """
    function = "read_edges"
    base = as_base(function, base)
    if shape is not None:
        shape = as_shape(function, "'shape'", shape)
        if len(shape) != 2 or (symmetric and shape[0] != shape[1]):
            kind = "square matrix" if symmetric else "matrix"
            raise ValueError(f"{function}: 'shape' is {shape}, but must be a {kind}'s")
    if relabel and (shape is not None or base):
        raise ValueError(
            f"{function}: 'relabel' numbers the ids itself, so give no 'shape' or 'base'"
        )
    with read_lines(function, source, progress) as lines:
        entries, ids = (
            read_labelled(lines) if relabel else (read_numbered(lines, shape, base), None)
        )
        array = wrap(_undirected(lines, entries, ids, base) if symmetric else entries)
    return (array, ids) if relabel else array


def _undirected(lines: Lines, entries: Coordinates, ids: Array | None, base: int) -> Coordinates:
    """Merge the edges between each two nodes, and mirror them."""
    row, col = entries.coords
    # The weight of each direction, and how often it is listed.
    sides = np.zeros((len(row), 2, 2))
    sides[np.arange(len(row)), (row < col).view(np.int8)] = np.stack(
        [entries.data, np.ones(len(row))], 1
    )
    folded = [np.maximum(row, col), np.minimum(row, col)]
    pairs = coalesce(Coordinates(sides, folded, (*entries.shape, 2, 2)))
    (down, has_down), (up, has_up) = pairs.data.transpose(1, 2, 0)
    differs = (has_down * has_up > 0) & (down != up) & ~(np.isnan(down) & np.isnan(up))
    for k in np.flatnonzero(differs)[:1]:
        i, j = (int(x[k]) + base if ids is None else ids.item(x[k]) for x in pairs.coords)
        raise ValueError(
            f"{lines.prefix}: 'symmetric' is set, but the edge from {i!r} to {j!r} weighs "
            f"{down[k]} in all, and the other way {up[k]}"
        )
    lower = Coordinates(np.where(has_down > 0, down, up), pairs.coords, entries.shape)
    return with_mirror_images(lower, "symmetric")
