"""Matrix Market files."""

from typing import Any

import numpy as np

from sptensor._arguments.shapes import as_size
from sptensor._arguments.values import as_values, changed_by_cast
from sptensor._arrays.gate import is_sparse
from sptensor._arrays.holder import wrap
from sptensor._backend.cpu.arrays import as_contiguous
from sptensor._backend.cpu.dense import from_dense
from sptensor._core.storage import Coordinates
from sptensor._io.access import streams
from sptensor._io.access.arguments import sparse_storage
from sptensor._io.text import symmetry
from sptensor._io.text.entries import Entries, EntryLayout
from sptensor._io.text.matrix_market_header import FIELDS, Header, read_header
from sptensor._io.text.reader import Lines, read_lines
from sptensor._io.text.symmetry import SYMMETRIES, can_declare, has_symmetry, lower_triangle
from sptensor._io.text.writer import (
    comment_lines,
    printable_entries,
    printed_dtype,
    without_duplicates,
    write_entries,
)
from sptensor._structure import coalesce
from sptensor._typing import Array

# Seventeen significant digits tell any two doubles apart.
_MAX_DIGITS = 17
# SciPy's "AUTO" looks for symmetry only below this size.
_AUTO_SYMMETRY_LIMIT = 100


def mminfo(source: streams.File) -> tuple[int, int, int, str, str, str]:
    r"""Read the header of a Matrix Market file, without its entries.

    Parameters
    ----------
    source : path or file object
        A path that ends in .gz, .bz2 or .xz is decompressed. A file object may be binary or text,
        and is left open.

    Returns
    -------
    rows : int
        The number of rows.
    columns : int
        The number of columns, which is 1 for a vector.
    entries : int
        The number of entry lines in a coordinate file, or of all elements in an array file.
    format : str
        "coordinate" for a sparse matrix, or "array" for a dense one.
    field : str
        The kind of value, such as "real", "integer", "complex" or "pattern".
    symmetry : str
        "general", "symmetric", "skew-symmetric" or "hermitian".

    Raises
    ------
    ValueError
        If the header is malformed, or has more than two axes.

    See Also
    --------
    mmread : Read the whole file.

    Examples
    --------
    >>> import io
    >>> mminfo(io.StringIO("%%MatrixMarket matrix coordinate real symmetric\n2 2 1\n2 1 1.5\n"))
    (2, 2, 1, 'coordinate', 'real', 'symmetric')
    """
    with read_lines("mminfo", source) as lines:
        header = read_header(lines)
        if len(header.shape) > 2:
            raise lines.error(f"the shape {header.shape} is not a matrix's", header.size_line)
    rows, columns = (*header.shape, 1)[:2]
    return rows, columns, header.entries, header.format, header.field, header.symmetry


def mmread(source: streams.File, *, spmatrix: bool = False, progress: bool = False) -> Any:
    r"""Read a Matrix Market file.

    Parameters
    ----------
    source : path or file object
        A path that ends in .gz, .bz2 or .xz is decompressed. A file object may be binary or text,
        and is left open.
    spmatrix : bool, default: False
        Accepted for programs written for SciPy. It must be False.
    progress : bool, default: False
        Whether to show a progress bar, which needs tqdm.

    Returns
    -------
    coo_array or ndarray
        The coordinate format gives a `coo_array` with the file's entries in order, duplicates
        included, followed by the mirror images that a symmetry implies. The array format gives a
        NumPy array in Fortran order. The dtype follows the field: float64, int64, uint64 or
        complex128, and float64 ones for "pattern".

    Raises
    ------
    ValueError
        If the file is malformed, or declares a symmetry and holds a position on both sides of the
        diagonal. The message gives the file, the line and the cause.

    See Also
    --------
    mminfo : Read only the header.
    mmwrite : Write such a file.

    Notes
    -----
    A "vector" is 1-D, and taco's "tensor" has any rank. A file with a symmetry may hold each entry
    on either side of the diagonal. `read` gives the rules for text.

    Examples
    --------
    >>> import io
    >>> text = "%%MatrixMarket matrix coordinate real symmetric\n2 2 1\n2 1 1.5\n"
    >>> mmread(io.StringIO(text)).toarray()
    array([[0. , 1.5],
           [1.5, 0. ]])
    """
    if spmatrix:
        raise ValueError("mmread: 'spmatrix' must be False, as sptensor has no matrix classes")
    with read_lines("mmread", source, progress) as lines:
        return read_matrix(lines)


def read_matrix(lines: Lines) -> Any:
    header = read_header(lines)
    if header.format == "array":
        return _read_array(lines, header)
    return wrap(read_coordinates(lines, header, coordinate_layout(header)))


def coordinate_layout(header: Header) -> EntryLayout:
    tokens = {"pattern": 0, "complex": 2}.get(header.field, 1)
    dtype = FIELDS[header.field]
    return EntryLayout(
        len(header.shape), header.shape, dtype, tokens, header.entries, header.size_line
    )


def read_coordinates(lines: Lines, header: Header, layout: EntryLayout) -> Coordinates:
    entries = Entries(lines, layout)
    if header.symmetry != "general":
        _check_negation(lines, header, entries.values.view())
        if position := symmetry.find_mirrored_pair(entries, header.shape[0]):
            i, j = (index + layout.base for index in position)
            raise lines.error(
                f"a {header.symmetry} file holds one triangle, but this has entries at both "
                f"({i}, {j}) and ({j}, {i}); if it holds the whole matrix, call it general",
                header.size_line,
            )
        symmetry.mirror_entries(entries, header.symmetry)
    return entries.finish()


def _read_array(lines: Lines, header: Header) -> Array:
    layout, size = coordinate_layout(header), header.shape[0]
    layout.rank = 0
    if header.symmetry != "general":
        layout.count = symmetry.triangle_size(size, header.symmetry)
    values = Entries(lines, layout).values.finish()
    if header.symmetry != "general":
        _check_negation(lines, header, values)
        return symmetry.unpack_triangle("mmread", values, size, header.symmetry)
    try:
        return values.reshape(header.shape, order="F")
    except ValueError:
        raise lines.error(f"NumPy cannot hold the shape {header.shape}", header.size_line) from None


def _check_negation(lines: Lines, header: Header, values: Array) -> None:
    if header.symmetry == "skew-symmetric" and symmetry.negation_overflows(values):
        raise lines.error(
            f"the matrix is skew-symmetric, but {values.dtype} cannot hold a value's negative",
            header.size_line,
        )


def mmwrite(
    target: streams.File,
    a: Any,
    comment: str | None = None,
    field: str | None = None,
    precision: int | None = None,
    symmetry: str | None = "AUTO",
    *,
    progress: bool = False,
) -> None:
    """Write a matrix or a vector as a Matrix Market file.

    Parameters
    ----------
    target : path or file object
        A path is replaced atomically. One that ends in .gz, .bz2 or .xz is compressed, and any
        other gets ".mtx" if it lacks it. A file object may be binary or text, and is left open.
    a : sparse array or array_like
        An array with one or two axes, on the CPU. A sparse array is written in the coordinate
        format, and a dense one in the array format.
    comment : str, optional
        Text for the header. Each of its lines becomes a comment.
    field : {"real", "integer", "unsigned-integer", "complex", "pattern"}, optional
        The kind of value to write, by default that of the dtype. One that would change a value is
        refused. "pattern" writes only positions, always in the coordinate format.
    precision : int, optional
        The number of significant digits. By default, the fewest that read back to the same bits.
    symmetry : {"AUTO", None, "general", "symmetric", "skew-symmetric", "hermitian"}
        With a symmetry, only the lower triangle is written. None looks for one, and "AUTO", the
        default, does so below 100 rows. A named one is checked, unless `a` is sparse and has
        nothing above its diagonal: then `a` is taken to be the lower triangle. Real "hermitian"
        and any symmetry of a pattern are written as "symmetric".
    progress : bool, default: False
        Whether to show a progress bar, which needs tqdm.

    Raises
    ------
    ValueError
        If `a` does not have one or two axes, `field` cannot hold one of its values, or it lacks
        the named `symmetry`.

    See Also
    --------
    mmread : Read such a file.
    write_tns : A text format for any rank.
    save_npz : A binary format that also keeps the format and the dtype.

    Notes
    -----
    Bools are written as integers. Narrow dtypes are widened exactly to 64 bits, after their
    duplicates are merged. The payload of a NaN is not kept.

    Examples
    --------
    >>> import io
    >>> file = io.StringIO()
    >>> mmwrite(file, coo_array([[0, 0.1, 0], [2, 0, 0]]), comment="two entries")
    >>> print(file.getvalue(), end="")
    %%MatrixMarket matrix coordinate real general
    %two entries
    2 3 2
    1 2 0.1
    2 1 2
    """
    comments = comment_lines("mmwrite", "%", comment) or ["%"]
    digits = 0
    if precision is not None:
        digits = min(max(as_size("mmwrite", "'precision'", precision), 1), _MAX_DIGITS)
    if field is not None and field not in tuple(FIELDS):
        raise ValueError(f"mmwrite: 'field' is {field!r}, but must be one of {', '.join(FIELDS)}")
    matrix = _as_matrix(a, field)
    dtype = (matrix.data if isinstance(matrix, Coordinates) else matrix).dtype
    if field != "pattern":
        field = next(name for name in FIELDS if FIELDS[name] == dtype)
    symmetry, shape = _choose_symmetry(matrix, field, symmetry), matrix.shape
    if symmetry != "general":
        matrix = lower_triangle(matrix, symmetry)

    if isinstance(matrix, Coordinates):
        format, sizes = "coordinate", (*shape, len(matrix.data))
        coords, values = matrix.coords, None if field == "pattern" else matrix.data
    else:
        format, sizes, coords, values = "array", shape, (), as_contiguous(matrix.T).reshape(-1)
    object_type = "matrix" if len(shape) == 2 else "vector"
    banner = f"%%MatrixMarket {object_type} {format} {field} {symmetry}"
    header = [banner, *comments, " ".join(map(str, sizes))]
    if streams.compressor_of(target) is None:
        target = streams.with_suffix(target, ".mtx")
    write_entries("mmwrite", target, header, coords, values, progress, digits=digits)


def _as_matrix(a: Any, field: str | None) -> Array | Coordinates:
    """Return `a` as it will be read back, with the dtype of `field`."""
    what = "argument #2 'a'"
    matrix: Array | Coordinates
    if is_sparse(a):
        matrix = printable_entries(sparse_storage("mmwrite", what, a))
    else:
        matrix = np.asarray(as_values("mmwrite", what, a))
        matrix = matrix.astype(printed_dtype(matrix.dtype), copy=False)
    if len(matrix.shape) not in (1, 2):
        raise ValueError(
            f"mmwrite: {what} has shape {matrix.shape}, but must have 1 or 2 dimensions; "
            "see write_tns and save_npz"
        )
    if field == "pattern":
        matrix = (
            without_duplicates(matrix) if isinstance(matrix, Coordinates) else from_dense(matrix)
        )
        return matrix.with_data(np.ones(len(matrix.data)))
    if field is None:
        return matrix
    if not isinstance(matrix, Coordinates):
        return _cast_to_field(matrix, field)
    if matrix.data.dtype != FIELDS[field]:
        matrix = without_duplicates(matrix)
    return matrix.with_data(_cast_to_field(matrix.data, field))


def _cast_to_field(values: Array, field: str) -> Array:
    dtype = FIELDS[field]
    if values.dtype == dtype:
        return values
    with np.errstate(invalid="ignore"):
        cast = (values if dtype.kind == "c" else values.real).astype(dtype)
    changed = changed_by_cast(values, cast)
    if dtype.kind in "fc":
        changed &= ~np.isnan(values.real) | (values.imag != cast.imag)
    if changed.any():
        raise ValueError(
            f"mmwrite: argument #2 'a' holds {values[changed][0]}, "
            f"which the field {field} cannot hold"
        )
    return cast


def _choose_symmetry(matrix: Array | Coordinates, field: str, symmetry: object) -> str:
    shape = matrix.shape
    square = shape == (shape[0],) * 2
    if symmetry is None or symmetry == "AUTO":
        if square and (symmetry is None or shape[0] < _AUTO_SYMMETRY_LIMIT):
            if isinstance(matrix, Coordinates):
                matrix = coalesce.coalesce(matrix)
            for name in SYMMETRIES[1 : 4 if field == "complex" else 3]:
                if has_symmetry(matrix, name, bitwise=True):
                    return name
        return "general"
    name = str(symmetry).lower()
    if name not in SYMMETRIES:
        choices = ", ".join(SYMMETRIES)
        raise ValueError(f"mmwrite: 'symmetry' is {symmetry!r}, but must be one of {choices}")
    # The format has "hermitian" only for complex values, and no negatives in a pattern.
    if name != "general" and (field == "pattern" or (name == "hermitian" and field != "complex")):
        name = "symmetric"
    if name == "general" or (square and can_declare(matrix, name)):
        return name
    raise ValueError(f"mmwrite: 'symmetry' is {symmetry!r}, but argument #2 'a' is not so")
