"""FROSTT's .tns files, and the headers that ParTI and the Tensor Toolbox add to them."""

import re
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from sptensor._arguments.shapes import MAX_AXIS_SIZE, as_integer, as_shape
from sptensor._arguments.values import as_dtype
from sptensor._arrays.coo import coo_array
from sptensor._arrays.holder import wrap
from sptensor._core.storage import Coordinates
from sptensor._core.text.parser import MAX_AXES, whole_number
from sptensor._io.access.arguments import sparse_storage
from sptensor._io.access.streams import File
from sptensor._io.text import matrix_market, matrix_market_header
from sptensor._io.text.entries import Entries, EntryLayout, check_rank, read_sizes, smallest_shape
from sptensor._io.text.reader import Lines, quoted, read_lines
from sptensor._io.text.writer import comment_lines, printable_entries, write_entries
from sptensor._typing import Array, DType, Shape

HEADERS = ("parti", "toolbox")

# A first line that declares the shape and the base. To other programs it is a comment.
DECLARATION = re.compile(
    rb"# sptensor shape=(\d{1,19}(?:,\d{1,19})*) base=([01])\s*$", re.MULTILINE
)

_BASES = {b"indices-start-at-zero": 0, b"indices-start-at-one": 1}
_OTHER_TOOLBOX_TYPES = {
    b"tensor": "a dense tensor",
    b"matrix": "a dense matrix",
    b"ktensor": "the factors of a Kruskal tensor",
}


def read_tns(
    source: File,
    *,
    shape: Sequence[int] | None = None,
    base: int | None = None,
    dtype: Any = None,
    progress: bool = False,
) -> coo_array:
    r"""Read a sparse tensor from a text file in which each line holds indices and a value.

    The file has no header (FROSTT), or lines with the rank and the shape (ParTI), or "sptensor" and
    then the rank, the shape and the number of entries (Tensor Toolbox). The header of a Matrix
    Market coordinate file, such as taco's .ttx, is recognised too.

    Parameters
    ----------
    source : path or file object
        A path that ends in .gz, .bz2 or .xz is decompressed. A file object may be binary or text,
        and is left open.
    shape : tuple of int, optional
        The shape of the result. By default the one that the header or `write_tns`'s comment
        gives, or else the smallest that holds the entries.
    base : {1, 0}, optional
        The index of the first element along each axis. It is never guessed: by default it is 1,
        unless that comment says 0, or the header "sptensor indices-start-at-zero".
    dtype : dtype, optional
        The dtype of the result. By default float64, or int64 if all the values are integers and
        float64 would round one. Complex values, written as in ``1.5-2j``, need a complex dtype.
    progress : bool, default: False
        Whether to show a progress bar, which needs tqdm.

    Returns
    -------
    coo_array
        The file's entries in order, duplicates included.

    Raises
    ------
    ValueError
        If the file is malformed, or contradicts `shape` or `base`. The message gives the file, the
        line and the cause. Two columns of whole numbers could be an edge list, so they are
        refused unless the file or `shape` gives the vector's length.

    See Also
    --------
    write_tns : Write such a file.
    read_edges : Read an edge list.

    Examples
    --------
    >>> import io
    >>> read_tns(io.StringIO("1 1 2 0.5\n2 3 1 4\n"))
    <coo_array: shape=(2, 3, 2), dtype=float64, nnz=2, device=cpu>
    """
    base = None if base is None else as_base("read_tns", base)
    if shape is not None:
        shape = as_shape("read_tns", "'shape'", shape)
        _check_shape("read_tns", "'shape'", shape)
    if dtype is not None:
        dtype = as_dtype("read_tns", "'dtype'", dtype)
    with read_lines("read_tns", source, progress) as lines:
        return cast(coo_array, wrap(read_tensor(lines, shape, base, dtype)))


def read_tensor(
    lines: Lines, shape: Shape | None, base: int | None, dtype: DType | None
) -> Coordinates:
    declared = DECLARATION.match(lines.peek() or b"")
    header = (
        matrix_market_header.read_header(lines) if matrix_market_header.at_banner(lines) else None
    )
    if header is None:
        if declared and not _at_header(lines):
            shape, base = _declared_options(lines, declared, shape, base)
        base = _stated_base(lines, base)
        layout = _read_layout(lines, shape)
    elif header.format == "coordinate":
        layout = matrix_market.coordinate_layout(header)
    else:
        raise lines.error("the file holds a dense array, which mmread reads", header.size_line)
    if shape not in (None, layout.shape):
        raise lines.error(
            f"'shape' is {shape}, but the header has {layout.shape}", lines.number - 1
        )
    layout.base, layout.suggest_options = 1 if base is None else base, True
    if header is None:
        layout.dtype = dtype
        first, entries = lines.number, Entries(lines, layout).finish()
        if layout.shape is None and layout.rank == 1 and _could_be_ids(entries.data):
            raise lines.error(
                "two columns of whole numbers may be edges, or a vector's indices and values; "
                "call read_edges for edges, or for a vector pass shape= to read_tns",
                first,
            )
        return entries
    if dtype is not None and dtype != layout.dtype:
        if layout.value_tokens != 1 or header.symmetry != "general":
            raise lines.error(
                f"'dtype' is {dtype}, but a {header.field} {header.symmetry} Matrix Market file "
                f"is read as {layout.dtype}",
                header.size_line,
            )
        layout.dtype = dtype
    return matrix_market.read_coordinates(lines, header, layout)


def _could_be_ids(values: Array) -> bool:
    doubles = values.astype(complex)
    return bool((np.isfinite(doubles) & (doubles == abs(doubles.real).round())).all())


def _declared_options(
    lines: Lines, declared: re.Match[bytes], shape: Shape | None, base: int | None
) -> tuple[Shape, int]:
    """Return the shape and base of a declaration. The caller may ask for another shape."""
    sizes, stated = tuple(map(int, declared[1].split(b","))), int(declared[2])
    check_rank(lines, len(sizes), 1)
    if max(sizes) > MAX_AXIS_SIZE:
        raise lines.error("no axis can be longer than 2**63 - 1", 1)
    if base not in (None, stated):
        raise lines.error(f"'base' is {base}, but the file says that indices start at {stated}", 1)
    return shape or sizes, stated


def _stated_base(lines: Lines, base: int | None) -> int | None:
    """Return the base that the first line gives after "sptensor", or else the caller's."""
    tokens = [token.lower() for token in lines.tokens()]
    if len(tokens) < 2 or tokens[0] != b"sptensor":
        return base
    stated = _BASES.get(b" ".join(tokens[1:]))
    if stated is None:
        raise lines.error(
            "expected 'indices-start-at-zero', 'indices-start-at-one' or nothing after 'sptensor', "
            f"but found {quoted(b' '.join(tokens[1:]))}"
        )
    if base not in (None, stated):
        raise lines.error(f"'base' is {base}, but the header says that indices start at {stated}")
    return stated


def _at_header(lines: Lines) -> bool:
    tokens = lines.tokens()
    return len(tokens) == 1 or (len(tokens) > 1 and tokens[0].lower() == b"sptensor")


def _read_layout(lines: Lines, shape: Shape | None) -> EntryLayout:
    """Read the header if there is one."""
    tokens = lines.tokens()
    if not _at_header(lines):
        if shape is not None:
            return EntryLayout(len(shape), shape, None)
        if not tokens:
            raise lines.error("the file has no header and no entries; pass shape=")
        check_rank(lines, len(tokens) - 1, lines.number)
        return EntryLayout(len(tokens) - 1, None, None)

    word = tokens[0].lower()
    if word in _OTHER_TOOLBOX_TYPES:
        raise lines.error(f"the file holds {_OTHER_TOOLBOX_TYPES[word]}, not a sparse tensor")
    if word == b"sptensor":
        lines.skip()
    elif whole_number(word) is None:
        raise lines.error(
            "expected 'sptensor', a rank, or indices and a value separated by spaces or tabs, "
            f"but found {quoted(tokens[0])}"
        )
    (rank,) = read_sizes(lines, "the rank", 1)
    check_rank(lines, rank, lines.number - 1)
    layout = EntryLayout(rank, read_sizes(lines, f"a shape of {rank} sizes", rank), None)
    if word == b"sptensor":
        (layout.count,) = read_sizes(lines, "the number of entries", 1)
        layout.count_line = lines.number - 1
    return layout


def write_tns(
    target: File,
    a: Any,
    *,
    header: str | None = None,
    base: int = 1,
    comment: str | None = None,
    progress: bool = False,
) -> None:
    """Write a sparse tensor as a text file in which each line holds indices and a value.

    Values are written with the fewest digits that read back to the same bits.

    Parameters
    ----------
    target : path or file object
        A path is replaced atomically. One that ends in .gz, .bz2 or .xz is compressed. A file
        object may be binary or text, and is left open.
    a : sparse array or array_like
        An array with 1 to 64 axes, on the CPU. Each element of a dense tail gets its own line.
    header : {None, "parti", "toolbox"}, optional
        "parti" writes the rank and the shape. "toolbox" writes "sptensor", the rank, the shape and
        the number of entries. None writes no header, as in FROSTT's files. If the entries alone
        would not tell the shape or the base, a first comment does, as in
        ``# sptensor shape=4,5 base=1``.
    base : {1, 0}, default: 1
        The index of the first element along each axis.
    comment : str, optional
        Text for the top of the file. Each of its lines becomes a comment.
    progress : bool, default: False
        Whether to show a progress bar, which needs tqdm.

    See Also
    --------
    read_tns : Read such a file.
    save_npz : A binary format that also keeps the format and the dtype.

    Examples
    --------
    >>> import io
    >>> file = io.StringIO()
    >>> write_tns(file, coo_array(([0.5], ([0], [1], [2])), shape=(4, 4, 4)), header="parti")
    >>> print(file.getvalue(), end="")
    3
    4 4 4
    1 2 3 0.5
    """
    base = as_base("write_tns", base)
    if header is not None and header not in HEADERS:
        raise ValueError(f"write_tns: 'header' is {header!r}, not None, 'parti' or 'toolbox'")
    lines = comment_lines("write_tns", "#", comment)
    storage = sparse_storage("write_tns", "argument #2 'a'", a)
    _check_shape("write_tns", "argument #2 'a'", storage.shape)
    entries = printable_entries(storage)
    sizes = [str(len(entries.shape)), " ".join(map(str, entries.shape))]
    if header == "parti":
        lines += sizes
    elif header == "toolbox":
        lines += [
            "sptensor" + " indices-start-at-zero" * (not base),
            *sizes,
            str(len(entries.data)),
        ]
    elif _needs_declaration(entries, base, lines):
        lines.insert(0, f"# sptensor shape={','.join(map(str, entries.shape))} base={base}")
    write_entries(
        "write_tns", target, lines, entries.coords, entries.data, progress, base=base, joined=True
    )


def _needs_declaration(entries: Coordinates, base: int, comments: list[str]) -> bool:
    """Whether the entries alone would be misread. Only then, since some readers lack comments."""
    return (
        base == 0
        or len(entries.shape) == 1
        or not len(entries.data)
        or smallest_shape(entries.coords) != entries.shape
        or any(DECLARATION.match(line.encode()) for line in comments[:1])
    )


def as_base(function: str, base: object) -> int:
    if (number := as_integer(function, "'base'", base)) not in (0, 1):
        raise ValueError(f"{function}: 'base' is {base}, but must be 0 or 1")
    return number


def _check_shape(function: str, what: str, shape: Shape) -> None:
    if not 1 <= len(shape) <= MAX_AXES:
        raise ValueError(
            f"{function}: {what} has {len(shape)} dimensions, but must have from 1 to {MAX_AXES}"
        )
