"""Edge lists: two ids and perhaps a weight on each line."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sptensor._arguments.shapes import as_shape
from sptensor._arrays.holder import wrap
from sptensor._core.storage import Coordinates, coordinate_dtype
from sptensor._io.access.arguments import as_columns, as_flag
from sptensor._io.access.streams import File
from sptensor._io.tables import delimited
from sptensor._io.tables.delimited import COMMENT, TEXT_COMMENT, Columns
from sptensor._io.tables.edge_header import ASK_HEADER, Header
from sptensor._io.tables.encode import encode
from sptensor._io.text.entries import EntryLayout
from sptensor._io.text.reader import Lines, quoted, read_lines
from sptensor._io.text.symmetry import with_mirror_images
from sptensor._io.text.tns import as_base
from sptensor._structure.coalesce import coalesce
from sptensor._typing import Shape


def read_edges(
    source: File,
    *,
    columns: Sequence[str] | Sequence[int] | None = None,
    header: bool | None = None,
    shape: Sequence[int] | None = None,
    base: int | None = None,
    symmetric: bool | None = None,
    relabel: bool = False,
    progress: bool = False,
) -> Any:
    r"""Read a graph's adjacency matrix from a text file with an edge on each line.

    A line holds two ids and perhaps a weight, separated by spaces, tabs, commas or semicolons.
    What the file declares is followed, and what is ambiguous is refused. `relabel` and further
    columns need pyarrow, from the ``tables`` extra.

    Parameters
    ----------
    source : path or file object
        A path that ends in .gz, .bz2 or .xz is decompressed. A file object is left open.
    columns : sequence of str or of int, optional
        The source, the target and any weight, by name or by position from 0. By default, those
        that the header names in a usual way, or else the only two or three.
    header : bool, optional
        Whether the first row is a header or a title, rather than an edge. A row of
        numbers, such as the ``0,1,2`` that pandas writes for unnamed columns, needs True.
    shape : tuple of two int, optional
        By default what KONECT's header says, or else the smallest square that holds every id.
    base : {0, 1}, optional
        The id of the first row and column: by default 1 under KONECT's header, and otherwise 0.
    symmetric : bool, optional
        Whether each edge also goes the other way. One that is listed both ways counts once. By
        default, whether KONECT's or SNAP's header, or Gephi's ``Type`` column, says so.
    relabel : bool, default: False
        Whether to take any ids, text included, and number them in sorted order.
    progress : bool, default: False
        Whether to show a progress bar, which needs tqdm.

    Returns
    -------
    a : coo_array
        The weights, or else ones, as float64, or as int64 if that would round an integer. The
        entries are the file's in order, duplicates included, unless `symmetric` merges them.
    ids : ndarray
        Only with `relabel`: the id of each row and column, as int64 if all are plain integers and
        otherwise as strings. For a bipartite KONECT graph, a pair: the rows' and the columns'.

    Raises
    ------
    ValueError
        If the file is malformed, or with `symmetric` gives an edge another weight each way. If it
        is ambiguous, the message names the argument that settles it.

    See Also
    --------
    from_table : Label each axis on its own, as for users and items.

    Notes
    -----
    The separator is the one that splits most of the first hundred rows alike, unless a first line
    such as ``sep=|`` sets it. Blanks around a field are dropped unless they are inside quotes.

    - KONECT's ``% sym``, ``% asym`` or ``% bip`` gives the symmetry, the shape and the number of
      edges. A column of times is left out.
    - Usual names in a header are such as "source", "to", "user_id" and "weight".
    - networkx's ``{'weight': 2.5}`` gives that weight, and ``{}`` gives 1.
    - A spreadsheet's ``#N/A`` or ``#REF!`` between commas or semicolons is refused, not skipped as
      a comment.
    - With text ids, a first row that may be a header, such as ``a,b``, is taken for an edge if one
      of its ids comes again. Otherwise `header` must be given.

    With `relabel`, ids are text: ``007`` is not ``7``, and ``#python`` is no comment. A comment is
    then a whole line that starts with ``#`` or ``%`` and a blank. The file must be UTF-8 or UTF-16,
    and is held in memory.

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
    base = None if base is None else as_base(function, base)
    if shape is not None and len(shape := as_shape(function, "'shape'", shape)) != 2:
        raise ValueError(f"{function}: 'shape' is {shape}, but must be a matrix's")
    if relabel and (shape is not None or base):
        raise ValueError(f"{function}: 'relabel' numbers the ids, so give no 'shape' or 'base'")
    columns, header = as_columns(function, columns), as_flag(function, "'header'", header)
    with read_lines(function, source, progress) as lines:
        entries, ids = read_graph(lines, columns, header, shape, base, symmetric, relabel)
    return (wrap(entries), ids) if relabel else wrap(entries)


def read_graph(
    lines: Lines,
    columns: Any = None,
    has_header: bool | None = None,
    shape: Shape | None = None,
    base: int | None = None,
    symmetric: bool | None = None,
    relabel: bool = False,
) -> tuple[Coordinates, Any]:
    header = Header(lines, columns, has_header, relabel)
    base = int(bool(header.konect)) if base is None else base
    layout = EntryLayout(2, shape, None, len(header.columns) - 2, count_line=2, base=base)
    layout.suggest_options, layout.explain = True, _explain
    if header.konect and header.konect[3]:
        layout.count, *sizes = map(int, header.konect.groups()[2:])
        # Some files count the distinct sources and targets instead of the nodes.
        if header.is_bipartite or len({*sizes}) == 1:
            layout.shape = shape or as_shape(lines.prefix, "the header's shape", sizes)
    if not relabel and header.columns == (*range(header.width),):
        entries, ids = delimited.parse_numbers(lines, header.dialect, layout), None
    else:
        wanted = (*header.columns, *header.type_column)
        table = Columns(lines, header.dialect, wanted, TEXT_COMMENT if relabel else COMMENT)
        if relabel:
            entries, ids = _relabelled(lines, table, header, layout.count)
        else:
            entries, ids = table.numbers(header.columns, layout).finish(), None
        if symmetric is None and header.type_column:
            kinds = {kind.lower() for kind in table.text(wanted[-1]).unique().to_pylist()}
            if len(kinds) > 1:
                raise ValueError(f"{lines.prefix}: its edges are {sorted(kinds)}; pass symmetric=")
            symmetric = kinds == {"undirected"}
    if not (shape or header.is_bipartite):
        entries = Coordinates(entries.data, entries.coords, (max(entries.shape),) * 2)
    if header.is_undirected if symmetric is None else symmetric:
        if header.is_bipartite or entries.shape[0] != entries.shape[1]:
            raise ValueError(f"{lines.prefix}: a symmetric graph must be a square, with one side")
        if not header.is_multigraph:
            entries = _merge_directions(lines, entries, ids, base)
        entries = with_mirror_images(entries, "symmetric")
    return entries, ids


def _relabelled(lines: Lines, table: Columns, header: Header, count: int | None) -> tuple[Any, Any]:
    """Return the entries, and the ids that their rows and columns stand for."""
    ends, weights = table.ids(*header.columns[:2]), header.columns[2:]
    data = table.values(weights[0], integers=False) if weights else np.ones(len(ends[0]))
    if count not in (None, len(data)):
        raise lines.error(f"the header calls for {count} entries, but there are {len(data)}", 2)
    axes = [ends[:1], ends[1:]] if header.is_bipartite else [ends]
    codes, ids = zip(*map(encode, axes), strict=True)
    shape = len(ids[0]), len(ids[-1])
    row, col = (x.astype(coordinate_dtype(shape), copy=False) for axis in codes for x in axis)
    if header.doubtful and len(data) and not header.konect:
        # A column's name does not come again as an id, except where the whole header is repeated.
        is_doubtful = np.isin(ids[0].astype("T"), header.doubtful)
        is_other = (row != row[0]) | (col != col[0]) | header.has_names
        recurs = (is_other & (is_doubtful[row] | is_doubtful[col])).any()
        if is_other.any() and recurs == header.has_names:
            raise ValueError(f"{lines.prefix}: {[*header.doubtful]} may be ids; {ASK_HEADER}")
    return Coordinates(data, [row, col], shape), ids if header.is_bipartite else ids[0]


def _merge_directions(lines: Lines, entries: Coordinates, ids: Any, base: int) -> Coordinates:
    """Return the lower triangle, in which an edge that is listed both ways counts once."""
    (row, col), data = entries.coords, entries.data
    # Give each entry a dense tail of (direction, [weight, 1]). Coalescing then sums the weight and
    # the count of each direction.
    sides = np.zeros((len(row), 2, 2), data.dtype)
    sides[np.arange(len(row)), (row < col).view(np.int8)] = np.stack([data, np.ones_like(data)], 1)
    folded = [np.maximum(row, col), np.minimum(row, col)]
    pairs = coalesce(Coordinates(sides, folded, (*entries.shape, 2, 2)))
    (down, has_down), (up, has_up) = pairs.data.transpose(1, 2, 0)
    differs = (has_down * has_up > 0) & (down != up) & ~(np.isnan(down) & np.isnan(up))
    for k in np.flatnonzero(differs)[:1]:
        i, j = (int(x[k]) + base if ids is None else ids.item(x[k]) for x in pairs.coords)
        raise ValueError(
            f"{lines.prefix}: the graph is symmetric, but the edge from {i!r} to {j!r} weighs "
            f"{down[k]} in all, and the other way {up[k]}; pass symmetric=False to keep both"
        )
    return Coordinates(np.where(has_down > 0, down, up), pairs.coords, entries.shape)


def _explain(cause: str, field: int, tokens: list[bytes]) -> str | None:
    if field < 2 and cause[:3] != "too" and not tokens[field].isdigit():
        return f"the id {quoted(tokens[field])} is no index; pass relabel=True to take any ids"
    return delimited.explain_value(cause, field, tokens)
