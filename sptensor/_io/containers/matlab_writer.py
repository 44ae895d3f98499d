"""Writing one sparse variable to a MAT-file of any version. The others are copied as bytes."""

import re
import struct
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from sptensor._arguments.values import changed_by_cast
from sptensor._core.storage import to_coordinates
from sptensor._io.access.atomic import atomic_write
from sptensor._io.containers import hdf5_writer, matlab_elements
from sptensor._io.containers.edits import Edit, Find, check_replaceable
from sptensor._io.containers.matlab_elements import HEADER_BYTES
from sptensor._io.containers.trees import MATLAB_NUMBERS
from sptensor._structure.coalesce import coalesce
from sptensor._structure.convert import to_compressed
from sptensor._typing import AnyStorage

_NEW_HEADER = b"MATLAB 5.0 MAT-file, written by sptensor".ljust(116) + bytes(8) + b"\0\1IM"
# Where the header says at which byte the data of MATLAB's objects start.
_SUBSYSTEM = slice(116, 124)
_VERSION_7_3 = (b"\0\2IM", b"\2\0MI")


def write(path: str, storage: AnyStorage, name: str, adds: bool, progress: bool) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,62}", name):
        raise ValueError(
            f"write: argument #3 'name' is {name!r}, which no MATLAB variable can have"
        )
    contents = _NEW_HEADER
    if adds:
        with open(path, "rb") as file:
            is_hdf5 = file.read(HEADER_BYTES)[-4:] in _VERSION_7_3
            file.seek(0)
            contents = b"" if is_hdf5 else file.read()
        if is_hdf5:
            plan = partial(_edit_7_3, name, _as_matlab_holds(storage))
            return hdf5_writer.write_tree(path, plan, adds, progress, is_matlab=True)
    # Sizes are int32, and a variable's bytes are counted in uint32. An entry takes up to 20.
    most_bytes = 20 * len(storage.data) + 4 * storage.shape[1]
    if max(storage.shape) >= 2**31 or most_bytes >= 2**32 - 2**20:
        raise ValueError("write: argument #2 'a' is too large for MATLAB's version 5")
    rewrite = _format_4 if matlab_elements.is_format_4(contents) else _format_5
    pieces = rewrite(contents, name, _as_matlab_holds(storage))
    with atomic_write(path) as stream:
        stream.writelines(pieces)


def _as_matlab_holds(storage: AnyStorage) -> Any:
    """MATLAB's sparse matrices are CSC, and logical or double."""
    matrix = coalesce(to_compressed("write", storage, "csc"))
    data = matrix.data
    if data.dtype != bool:
        data = data.astype(complex if data.dtype.kind == "c" else float, copy=False)
    if matrix.data.dtype.kind in "iu" and changed_by_cast(matrix.data, data).any():
        raise ValueError(
            "write: argument #2 'a' holds an integer that MATLAB's doubles would round"
        )
    return matrix.with_data(data)


def _others(
    contents: bytes, start: int, variables: Iterator[tuple[str, bool, int]], name: str
) -> dict[int, memoryview]:
    """Return the bytes of each variable but `name`, by where they start."""
    kept = {}
    for own, is_matrix, end in variables:
        if own != name:
            kept[start] = memoryview(contents)[start:end]
        elif not is_matrix:
            raise ValueError(f"its variable {name!r} is not a matrix of numbers")
        start = end
    return kept


def _format_5(contents: bytes, name: str, matrix: Any) -> list[Any]:
    order, header = matlab_elements.byte_order(contents), bytearray(contents[:HEADER_BYTES])
    kept = _others(contents, HEADER_BYTES, matlab_elements.variables(contents), name)
    subsystem = kept.pop(struct.unpack(f"{order}Q", header[_SUBSYSTEM])[0], b"")
    pieces = [header, *kept.values(), *matlab_elements.sparse_variable(name, matrix, order)]
    if subsystem:
        header[_SUBSYSTEM] = struct.pack(f"{order}Q", sum(map(len, pieces)))
    return [*pieces, subsystem]


def _format_4(contents: bytes, name: str, matrix: Any) -> list[Any]:
    """A sparse matrix is a table of row, column and value, whose last line is the shape."""
    # A variable starts with its type, whose thousands are 0 if little-endian and 1 if big-endian.
    order = "<" if int.from_bytes(contents[:4], "little") < 1000 else ">"
    kept = _others(contents, 0, _variables_4(contents, order), name)
    entries, width = to_coordinates(matrix), 3 + (matrix.data.dtype.kind == "c")
    table = np.zeros((width, len(entries.data) + 1), f"{order}f8")
    table[:, :-1] = [*entries.coords, entries.data.real, entries.data.imag][:width]
    table[:2, :-1] += 1
    table[:2, -1] = matrix.shape
    fields = 2 + 1000 * (order == ">"), table.shape[1], width, 0, len(name) + 1
    return [*kept.values(), struct.pack(f"{order}5i", *fields), f"{name}\0".encode(), table.data]


def _variables_4(contents: bytes, order: str) -> Iterator[tuple[str, bool, int]]:
    end = 0
    while end < len(contents):
        header = contents[end : end + 20].ljust(20, b"\xff")
        type, rows, columns, is_complex, length = struct.unpack(f"{order}5I", header)
        precision, kind = divmod(type - 1000 * (order == ">"), 10)
        name = contents[end + 20 : end + 20 + length].partition(b"\0")[0].decode("latin-1")
        size = dict(enumerate((8, 4, 4, 2, 2, 1))).get(precision, 0)
        end += 20 + length + rows * columns * size * (2 if is_complex and kind != 2 else 1)
        if not size or not name or kind > 2 or end > len(contents):
            raise ValueError("it is damaged, or is not a MAT-file")
        yield name, kind != 1, end


def _edit_7_3(name: str, matrix: Any, find: Find) -> Edit:
    if node := find(name):
        if not node.text("MATLAB_class").startswith(MATLAB_NUMBERS):
            raise ValueError(f"its variable {name!r} is not a matrix of numbers")
        if "MATLAB_empty" not in node.attributes:
            check_replaceable(name, node, ("data", "ir", "jc"))
    data, kind = matrix.data, matrix.data.dtype.kind
    attributes: dict[str, Any] = {
        "MATLAB_class": np.bytes_("logical" if kind == "b" else "double"),
        "MATLAB_sparse": np.uint64(matrix.shape[0]),
    }
    if kind == "b":
        data, attributes["MATLAB_int_decode"] = data.view(np.uint8), np.int32(1)
    elif kind == "c":
        data = data.view([("real", "f8"), ("imag", "f8")])
    edit = Edit([name] if node else [], {name: (attributes, None)})
    edit.added[f"{name}/jc"] = {}, matrix.indptr.astype(np.uint64)
    if len(data):  # A matrix of zeros has only its pointers.
        edit.added[f"{name}/ir"] = {}, matrix.indices.astype(np.uint64)
        edit.added[f"{name}/data"] = {}, data
    return edit
