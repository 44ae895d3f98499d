"""The data elements of MATLAB's format 5, which versions 5 to 7 write.

SciPy's reader trusts their type codes and counts, and so crashes on some damaged files.
"""

import math
import struct
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sptensor._arrays.base import sparray
from sptensor._arrays.holder import wrap
from sptensor._core.checks import Arg
from sptensor._ops.construct import validate
from sptensor._typing import Array

HEADER_BYTES, _MATRIX, _COMPRESSED = 128, 14, 15
# NumPy's dtypes for the format's data types, such as miINT8, and its classes, such as mxSPARSE.
_INTEGERS = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 12: "i8", 13: "u8"}
_TYPES = {**_INTEGERS, 7: "f4", 9: "f8"}
_CELL, _STRUCT, _SPARSE, _OPAQUE = 1, 2, 5, 17
_CLASSES = dict(
    enumerate(["f8", "f8", "f4", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"], _SPARSE)
)
_COMPLEX, _LOGICAL = 1 << 11, 1 << 9


class _Element(NamedTuple):
    type: int
    data: memoryview
    order: str

    def numbers(self) -> Array:
        if self.type not in _TYPES:
            raise ValueError(f"it is damaged: an element of numbers has the type {self.type}")
        return np.frombuffer(self.data, self.order + _TYPES[self.type])

    def children(self) -> Iterator["_Element"]:
        rest = self.data
        while rest:
            type, size = np.frombuffer(rest, f"{self.order}u4", 2).tolist()
            start, end = 8, 8 + size + (type != _COMPRESSED) * (-size % 8)
            if type >> 16:  # Up to four bytes share a word with their tag.
                type, size, start, end = type & 0xFFFF, type >> 16, 4, 8
            if start + size > min(end, len(rest)):
                raise ValueError(f"it is damaged: an element claims {size} bytes that it lacks")
            yield _Element(type, rest[start : start + size], self.order)
            rest = rest[end:]


def is_format_4(contents: bytes) -> bool:
    """Format 5 starts with text, and format 4 with a small integer."""
    return 0 in contents[:4]


def byte_order(contents: bytes) -> str:
    order = {b"IM": "<", b"MI": ">"}.get(contents[HEADER_BYTES - 2 : HEADER_BYTES])
    if order is None:
        raise ValueError("it is damaged, or is not a MAT-file: its header gives no byte order")
    return order


def variables(contents: bytes) -> Iterator[tuple[str, bool, int]]:
    """Yield each variable's name, whether it is a matrix of numbers, and where it ends."""
    order, end = byte_order(contents), HEADER_BYTES
    for element in _Element(0, memoryview(contents)[end:], order).children():
        size, head = len(element.data), element.data
        end += 8 + size + (element.type != _COMPRESSED) * (-size % 8)
        if element.type == _COMPRESSED:
            head = memoryview(zlib.decompressobj().decompress(head[: 1 << 16], 1 << 12)[8:])
        elif element.type != _MATRIX:
            raise ValueError(f"it is damaged: a variable has the type {element.type}")
        parts = _Element(0, head, order).children()
        kind = next(parts).numbers()[0] & 0xFF
        rank = 0 if kind == _OPAQUE else len(next(parts).numbers())  # An object has no sizes.
        yield bytes(next(parts).data).decode("latin-1"), kind in _CLASSES and rank == 2, end


def sparse_variable(name: str, matrix: Any, order: str) -> list[bytes]:
    """Return the pieces of the element for a CSC matrix of bools, doubles or complex doubles."""
    data, kind = matrix.data, matrix.data.dtype.kind
    flags = _SPARSE | {"b": _LOGICAL, "c": _COMPLEX}.get(kind, 0)
    values = [(2, data)] if kind == "b" else [(9, data.real), (9, data.imag)][: 1 + (kind == "c")]
    fields = [(6, [flags, max(len(data), 1)]), (5, matrix.shape), (1, [*name.encode()])]
    pieces: list[Any] = []
    for type, numbers in [*fields, (5, matrix.indices), (5, matrix.indptr), *values]:
        array = np.ascontiguousarray(numbers, order + _TYPES[type]).view(np.uint8)
        pieces += struct.pack(f"{order}II", type, len(array)), array, bytes(-len(array) % 8)
    pieces.insert(0, struct.pack(f"{order}II", _MATRIX, sum(map(len, pieces))))
    # Level 0 adds zlib's checksum at the cost of a copy. Level 1 is 30 times as slow.
    packer = zlib.compressobj(0)
    pieces = [*map(packer.compress, pieces), packer.flush()]
    return [struct.pack(f"{order}II", _COMPRESSED, sum(map(len, pieces))), *pieces]


def matrices(contents: bytes) -> Iterator[tuple[str, Any]]:
    """Yield the sparse and dense matrices, with those in structs and cells, by their paths."""
    order = byte_order(contents)
    for element in _Element(0, memoryview(contents)[HEADER_BYTES:], order).children():
        if element.type == _COMPRESSED:
            (element,) = _Element(0, memoryview(zlib.decompress(element.data)), order).children()
        yield from _within(element, "")


def _within(element: _Element, path: str) -> Iterator[tuple[str, Any]]:
    if element.type != _MATRIX:
        raise ValueError(f"it is damaged: a variable has the type {element.type}")
    parts = [*element.children()]
    flags = int(parts[0].numbers()[0]) if parts else 0
    if (kind := flags & 0xFF) not in (_CELL, _STRUCT, *_CLASSES):
        return
    _, sizes, name, *parts = parts
    shape, path = tuple(sizes.numbers().tolist()), path or bytes(name.data).decode("latin-1")
    if kind == _CELL:
        for number, item in enumerate(parts, 1):
            yield from _within(item, f"{path}/{number}")
    elif kind == _STRUCT:
        length, names, *parts = parts
        fields = np.frombuffer(names.data, f"S{max(length.numbers()[0], 1)}")
        for k, item in enumerate(parts):
            place = path if math.prod(shape) == 1 else f"{path}/{k // len(fields) + 1}"
            field = fields[k % len(fields)].partition(b"\0")[0].decode("latin-1")
            yield from _within(item, f"{place}/{field}")
    elif path and len(shape) == 2:
        if min(shape) < 0 or len(parts) != 1 + 2 * (kind == _SPARSE) + bool(flags & _COMPLEX):
            raise ValueError(
                f"it is damaged: {path!r} has the shape {shape} and {len(parts)} parts"
            )
        if kind == _SPARSE:
            yield path, _sparse(path, flags, shape, parts)
        else:
            yield path, _values(flags, parts, slice(None)).reshape(shape, order="F")


def _values(flags: int, parts: list[_Element], used: slice) -> Array:
    """Numbers may be stored in a narrower type than their class."""
    dtype = np.dtype(bool if flags & _LOGICAL else _CLASSES[flags & 0xFF])
    values = parts[0].numbers()[used].astype(np.promote_types(dtype, "c8") if parts[1:] else dtype)
    for part in parts[1:]:
        values.imag = part.numbers()[used].reshape(len(values))
    return values


def _sparse(path: str, flags: int, shape: tuple[int, ...], parts: list[_Element]) -> sparray:
    indices, indptr = parts[0].numbers(), parts[1].numbers()
    used = slice(max(int(indptr[-1]), 0))  # There may be room for more entries.
    # MATLAB writes the values of a logical matrix as bytes, but may call them doubles.
    if flags & _LOGICAL and len(parts[2].data) < 8 * used.stop and parts[2].type == 9:
        parts[2] = parts[2]._replace(type=2)
    data = Arg(_values(flags, parts[2:], used), f"{path}/pr", 0)
    rows, pointers = Arg(indices[used], f"{path}/ir", 0), Arg(indptr, f"{path}/jc", 0)
    return wrap(validate.compressed("read", "csc", data, rows, pointers, shape))
