""".npz files in SciPy's layout, extended for the arrays that SciPy cannot hold."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sptensor._arguments.formats import STORAGE_FORMATS, check_format_name
from sptensor._arguments.messages import relabel_errors
from sptensor._arguments.shapes import as_shape
from sptensor._arrays.base import sparray
from sptensor._arrays.converted.structured import _structured_array
from sptensor._arrays.holder import FORMAT_CLASSES, wrap, wrap_as
from sptensor._core.checks import Arg
from sptensor._core.dtypes import dtype_by_name, supported_dtype
from sptensor._io.access import streams
from sptensor._io.access.arguments import sparse_storage
from sptensor._io.containers import gcxs
from sptensor._io.containers.archive import Archive, read_archive, write_archive
from sptensor._ops.construct import foreign, validate
from sptensor._structure.coalesce import coalesce
from sptensor._typing import Array, DType, Shape

VERSION = 1

# This prefix on the `format` member makes SciPy refuse a file that it would misread.
_EXTENDED_PREFIX = "sptensor_"
# The .npy format has no name for these dtypes, so their bits are saved as integers.
_SAVED_AS: dict[str, DType] = {"bfloat16": np.dtype(np.uint16), "complex32": np.dtype(np.uint32)}


def save_npz(
    file: streams.File, matrix: Any, compressed: bool = True, *, progress: bool = False
) -> None:
    """Save a sparse array exactly: its format, shape, dtype, entries and their order.

    Parameters
    ----------
    file : path or binary file object
        A path is replaced atomically, and gets ".npz" if it lacks it. A file object is left open.
    matrix : sparse array or array_like
        An array of any rank, on the CPU. A dense one is saved as COO. SciPy can open the file too,
        unless the array has a half-precision dtype, a dense tail or no axes. It reads DOK as COO,
        and LIL as CSR.
    compressed : bool, default: True
        Whether to compress, at zlib's fastest level. An uncompressed file is faster to save and
        load, and can be memory-mapped.
    progress : bool, default: False
        Whether to show a progress bar, which needs tqdm.

    See Also
    --------
    load_npz : Load such a file. Every later release of sptensor can.
    mmwrite, write_tns : Text formats.

    Notes
    -----
    **Format version 1** is a zip archive of .npy members, stored or deflated:

    - ``sptensor_version``: 1.
    - ``format``: "coo", "csr", "csc", "bsr" or "dia", as bytes. It has the prefix ``sptensor_``
      where SciPy cannot hold the array, as with a fill value other than zero.
    - ``dtype``, only with that prefix: the dtype's name, as bytes.
    - ``sptensor_format``, only for BSR, DIA, DOK and LIL: the format to restore, as bytes.
    - ``shape``: int64 sizes, the dense tail included.
    - ``data``: values of shape ``(nnz, *tail)``, or the blocks or diagonals. bfloat16 is stored as
      uint16, and complex32 as uint32 with the real part in the low half.
    - ``indices`` and ``indptr`` for CSR, CSC and BSR; ``offsets`` for DIA; ``row`` and ``col`` for
      COO with two sparse axes; ``coords`` of shape ``(sparse_ndim, nnz)`` for any other COO.
    - ``fill_value``, only for a `sptensor.array_api.Array`: one number.
    - ``signs``, only for an Array whose unstored zeros differ in sign: uint8 that broadcasts to its
      shape, with bit 0 set for a negative real part and bit 1 for an imaginary one. It is empty if
      they were too many to list.
    - ``_is_array``: True, so that SciPy gives an array and not a matrix.

    Stored members start at multiples of 64 bytes. A large one has the extra field 0x7073 in the
    zip's directory, so that a part can be verified: a block size as uint64, then as uint32 the
    member's running CRC-32 at the start of each block of its data.

    Examples
    --------
    >>> import io
    >>> file = io.BytesIO()
    >>> save_npz(file, csr_array([[0, 3], [0, 0]], dtype="float16"))
    >>> load_npz(file)
    <csr_array: shape=(2, 2), dtype=float16, nnz=1, device=cpu>
    """
    _check_binary("save_npz", file)
    fill, signs = None, dict[str, Array]()
    if foreign.is_array_api(matrix):
        fill, signs = matrix.fill_value, matrix.__getstate__() or {}
        matrix = wrap(matrix._entries("save_npz"))
    given = matrix if isinstance(matrix, sparray) else None
    if isinstance(given, _structured_array):
        array: sparray = given
    else:
        entries = matrix if given is None else given._as_entries()
        array = wrap(sparse_storage("save_npz", "argument #2 'matrix'", entries))
    data, dtype = array.data, array.dtype.name
    scipy_can_read = dtype not in (*_SAVED_AS, "float16") and array.ndim and not array.dense_ndim
    scipy_can_read = scipy_can_read and not fill  # It would take the fill value for zero.
    members = {
        "format": [
            np.array(array.format if scipy_can_read else _EXTENDED_PREFIX + array.format, "S")
        ],
        "sptensor_version": [np.array(VERSION, np.int64)],
        "shape": [np.array(array.shape, np.int64)],
        "_is_array": [np.array(True)],
        "data": [data.view(_SAVED_AS.get(dtype, data.dtype))],
    }
    if not scipy_can_read:
        members["dtype"] = [np.array(dtype, "S")]
    if given is not None and given.format not in STORAGE_FORMATS:
        members["sptensor_format"] = [np.array(given.format, "S")]
    if fill is not None:
        members["fill_value"] = [np.array(fill.item())]
        members |= {name: [own] for name, own in signs.items()}
    members |= _index_members(array)
    with streams.open_stream("save_npz", streams.with_suffix(file, ".npz"), "write") as stream:
        write_archive("save_npz", stream, members, compressed, progress)


def _index_members(array: Any) -> dict[str, list[Array]]:
    if isinstance(array, _structured_array):
        return {name: [getattr(array, name)] for name in array._index_names}
    if array.format != "coo":
        return {"indices": [array.indices], "indptr": [array.indptr]}
    coords = array.coords
    if len(coords) == 2:
        return {"row": [coords[0]], "col": [coords[1]]}
    if len(coords) > 2:
        return {"coords": list(coords)}
    return {"coords": [coords[0][None] if coords else np.empty((0, array.nnz), np.int32)]}


def has_fill(archive: Archive) -> bool:
    """Whether the file was saved from an Array of `sptensor.array_api`."""
    return "fill_value" in archive and "sptensor_version" in archive


def load_with_fill(function: str, archive: Archive) -> tuple[sparray, Any, Array | None]:
    """Return the entries, and if the file has them, the fill value and the signs of its zeros."""
    array = _load(function, archive)
    with relabel_errors(function):
        storage = array._storage
    fill = read_scalar(archive, "fill_value") if "fill_value" in archive else None
    return wrap(storage), fill, archive.read("signs") if "signs" in archive else None


def load_file(
    file: streams.File,
    load: Callable[[str, Archive], Any],
    mmap_mode: str | None = None,
    progress: bool = False,
) -> Any:
    _check_binary("load_npz", file)
    if mmap_mode not in (None, "r"):
        raise ValueError(f"load_npz: 'mmap_mode' is {mmap_mode!r}, but must be None or 'r'")
    if mmap_mode and streams.path_of(file) is None:
        raise ValueError("load_npz: with 'mmap_mode', argument #1 'file' must be a path")
    with streams.open_stream("load_npz", file, "read") as stream:
        try:
            with read_archive("load_npz", stream, mmap_mode == "r", progress) as archive:
                return load("load_npz", archive)
        except (ValueError, TypeError, OverflowError) as error:
            cause = str(error).removeprefix("load_npz: ")
            raise ValueError(f"load_npz: {streams.name_of(file)}: {cause}") from None


def _check_binary(function: str, file: object) -> None:
    if streams.is_text(file):
        raise TypeError(f"{function}: argument #1 'file' must be open in binary mode")


def load_array(function: str, archive: Archive) -> sparray:
    """Return the array in the format that sptensor has noted. SciPy's BSR and DIA become CSR."""
    array = _load(function, archive)
    if "fill_value" in archive and (fill := read_scalar(archive, "fill_value")) != 0:
        raise ValueError(f"its fill value is {fill}, not 0; use sptensor.array_api.load_npz")
    format = read_scalar(archive, "sptensor_format") if "sptensor_format" in archive else None
    if format is not None:
        check_format_name(function, "'sptensor_format'", format)
    if format == array.format:
        return array
    with relabel_errors(function):
        storage = array._storage
    if isinstance(array, _structured_array):
        storage, format = coalesce(storage), format or "csr"
    return wrap_as(function, storage, format)


def _load(function: str, archive: Archive) -> sparray:
    """Return the array in the format of the file's members."""

    def index(name: str) -> Arg:
        return Arg(archive.read(name, sealed=True), name, 0)

    format = read_format(archive)
    shape = _read_shape(function, archive)
    values = _read_values(function, archive, format.startswith(_EXTENDED_PREFIX))
    format = format.removeprefix(_EXTENDED_PREFIX)
    data = Arg(values, "data", 0)

    if format in ("csr", "csc"):
        indices, indptr = index("indices"), index("indptr")
        return wrap(validate.compressed(function, format, data, indices, indptr, shape, copy=False))
    if (cls := FORMAT_CLASSES.get(format)) and issubclass(cls, _structured_array):
        parts = map(index, cls._index_names)
        return cls._from_layout(cls._from_parts(function, data, *parts, shape, copy=False))
    if format == "gcxs" and len(shape) > 1:
        axes = archive.read("compressed_axes")
        return wrap(
            gcxs.from_gcxs(function, values, index("indices"), index("indptr"), shape, axes)
        )
    if format == "gcxs":
        coords = Arg([index("indices").value], "indices", 0)
    elif format != "coo":
        raise ValueError(f"its format is {format!r}, not coo, csr, csc, bsr, dia or gcxs")
    elif "coords" in archive:
        coords = index("coords")
    else:
        coords = Arg([index("row").value, index("col").value], "coords", 0)
    return wrap(validate.coordinates(function, data, coords, shape, copy=False))


def read_scalar(archive: Archive, name: str) -> Any:
    member = archive.read(name)
    if member.size != 1:
        raise ValueError(f"'{name}' must be one value, but has shape {member.shape}")
    value = member.item()
    return value.decode("latin-1") if isinstance(value, bytes) else value


def read_format(archive: Archive) -> str:
    if "sptensor_version" in archive:
        version = read_scalar(archive, "sptensor_version")
        if version != VERSION:
            raise ValueError(
                f"it has format version {version!r}, but this release of sptensor reads only "
                f"version {VERSION}; upgrade sptensor"
            )
    if "format" in archive:
        return str(read_scalar(archive, "format"))
    # Older releases of pydata/sparse name no format.
    if "fill_value" in archive:
        return "coo" if "coords" in archive else "gcxs"
    raise ValueError(f"it holds no sparse array, only the members {list(archive)[:8]}")


def _read_shape(function: str, archive: Archive) -> Shape:
    sizes = archive.read("shape")
    if sizes.ndim != 1:
        raise ValueError(f"'shape' must be a vector, but has shape {sizes.shape}")
    return as_shape(function, "'shape'", sizes.tolist())


def _read_values(function: str, archive: Archive, is_extended: bool) -> Array:
    data = archive.read("data")
    data = data.astype(supported_dtype(function, "'data'", data.dtype), copy=False)
    name = read_scalar(archive, "dtype") if is_extended else data.dtype.name
    if data.dtype.name != (_SAVED_AS[name].name if name in _SAVED_AS else name):
        raise ValueError(f"'dtype' is {name!r}, but 'data' holds {data.dtype}")
    if name == "bool" and data.view(np.uint8).max(initial=0) > 1:
        return data.view(np.uint8) != 0
    if (dtype := dtype_by_name(name)) is not None:
        return data if data.dtype == dtype else data.view(dtype)
    raise ValueError(f"the dtype {name} needs ml_dtypes 0.6 or later")
