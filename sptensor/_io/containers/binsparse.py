"""Version 0.1 of the Binsparse specification: its predefined matrix and vector formats."""

import json
import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from sptensor._arrays.base import sparray
from sptensor._arrays.holder import wrap
from sptensor._core.checks import Arg
from sptensor._core.storage import Coordinates, to_coordinates
from sptensor._io.access.progress import progress_bar
from sptensor._io.containers.datasets import Dataset
from sptensor._io.containers.edits import Edit, Find, Node, Plan, check_replaceable
from sptensor._io.containers.members import (
    ArrayInfo,
    Member,
    compressed_member,
    shape_from,
    sparsified,
)
from sptensor._io.text import symmetry
from sptensor._ops.construct import validate
from sptensor._structure.coalesce import coalesce
from sptensor._structure.convert import convert
from sptensor._typing import AnyStorage, Array, DType, Shape

_VERSION = "0.1.0"
_DENSE = ("DVEC", "DMAT", "DMATR", "DMATC")
_SPARSE = ("CVEC", "CSR", "CSC", "DCSR", "DCSC", "COO", "COOR", "COOC")
_PART = re.compile(r"values|fill_value|(indices|pointers_to)_\d+")
_BY_COLUMNS = ("DMATC", "CSC", "DCSC", "COOC")
_VALUE_TYPE = re.compile(
    r"(iso\[)?(complex\[(?=float))?(u?int(?:8|16|32|64)|float(?:32|64)|bint8)\]*"
)
_STRUCTURE = re.compile(r"(symmetric|skew_symmetric|hermitian)_(lower|upper)")


class _Values:
    """A dataset of values, and how its declared type says to read it."""

    def __init__(self, dataset: Dataset, declared: str) -> None:
        if not (match := _VALUE_TYPE.fullmatch(declared)):
            raise ValueError(f"the type of {dataset.name!r} is {declared!r}, which Binsparse lacks")
        self.dataset, self.is_iso, self.parts = dataset, bool(match[1]), 2 if match[2] else 1
        self._part = np.dtype(match[3].replace("bint8", "bool"))
        self.dtype: DType = np.promote_types(self._part, "c8") if match[2] else self._part
        if dataset.dtype.kind == "c" and match[2]:
            self._part, self.parts = self.dtype, 1
        if not np.can_cast(dataset.dtype, self._part) and match[3] != "bint8":
            raise ValueError(
                f"{dataset.name!r} holds {dataset.dtype}, but is declared as {declared}"
            )

    def convert(self, stored: Array) -> Array:
        return stored.astype(self._part, copy=False).view(self.dtype)

    def read(self, count: int, advance: Any) -> Array:
        self.dataset.length(self.parts * (1 if self.is_iso else count))
        values = self.convert(self.dataset.read(advance))
        return values.repeat(count) if self.is_iso else values


def member(descriptor: Any, child: Callable[[str], Dataset]) -> Member:
    fields = json.loads(descriptor) if isinstance(descriptor, str) else descriptor
    fields = fields.get("binsparse", fields)
    if missing := {"version", "format", "shape", "data_types"} - {*fields}:
        raise ValueError(
            f"its Binsparse descriptor has no {min(missing)!r}; custom formats are not read"
        )
    if str(fields["version"]).split(".")[0] != "0":
        raise ValueError(f"it has Binsparse version {fields['version']}, not {_VERSION}")
    if (layout := fields["format"]) not in _DENSE + _SPARSE:
        raise ValueError(
            f"its Binsparse format is {layout!r}, not one of {', '.join(_DENSE + _SPARSE)}"
        )
    shape = shape_from("'shape'", fields["shape"], 1 if layout.endswith("VEC") else 2)
    values = _Values(child("values"), fields["data_types"]["values"])
    if fields.get("fill") and layout not in _DENSE and (fill := child("fill_value").read()).any():
        raise ValueError(f"its fill value is {fill[0]}, but unstored elements are always 0 here")
    last = "indices_0" if layout == "CVEC" else "indices_1"
    count = math.prod(shape) if layout in _DENSE else child(last).length()
    if (stated := fields.get("number_of_stored_values", count)) != count:
        raise ValueError(f"'number_of_stored_values' is {stated}, but it has {count}")
    format = "dense" if layout in _DENSE else layout.lower() if layout in ("CSR", "CSC") else "coo"
    structure = fields.get("structure", "general")
    has_plain_values = structure == "general" and values.parts == 1 and not values.is_iso
    if format in ("csr", "csc") and has_plain_values:
        pointers = child("pointers_to_1")
        return compressed_member(
            format, shape, values.dataset, child(last), pointers, values.convert
        )

    def load(progress: bool) -> sparray:
        step = -1 if layout in _BY_COLUMNS else 1
        if layout not in _DENSE:
            child(last).check()
        elif values.is_iso:
            values.dataset.check_backing(count * values.dtype.itemsize, 0)
        with progress_bar("read", progress, values.dataset.nbytes, "B") as advance:
            data = values.read(count, advance)
        if layout in _DENSE:
            array = sparsified(data.reshape(shape, order="F" if step < 0 else "C"))
            return array if structure == "general" else wrap(_mirrored(array._storage, structure))
        coords = _stored_coords(layout, child, data, shape[::step])[::step]
        storage: AnyStorage = validate.coordinates(
            "read", Arg(data, "values", 0), Arg(coords, "indices", 0), shape
        )
        storage = storage if structure == "general" else _mirrored(storage, structure)
        return wrap(convert("read", storage, format))

    return Member(ArrayInfo(shape, values.dtype, format, count), load)


def _stored_coords(
    layout: str, child: Callable[[str], Dataset], data: Array, sizes: Shape
) -> list[Array]:
    """Return the coordinates, with the major axis first."""
    if layout.startswith(("COO", "CVEC")):
        return [child(f"indices_{axis}").read() for axis in range(len(sizes))]
    used = child("indices_0") if layout.startswith("D") else None
    grid = (used.length() if used else sizes[0], sizes[1])
    indices, pointers = (
        Arg(child(name).read(), name, 0) for name in ("indices_1", "pointers_to_1")
    )
    matrix = validate.compressed(
        "read", "csr", Arg(data, "values", 0), indices, pointers, grid, copy=False
    )
    major, minor = to_coordinates(matrix).coords
    return [used.read()[major] if used else major, minor]


def _mirrored(storage: AnyStorage, structure: object) -> Coordinates:
    if not (match := _STRUCTURE.fullmatch(str(structure))):
        raise ValueError(f"its structure is {structure!r}, which Binsparse lacks")
    if storage.shape != storage.shape[:1] * 2:
        raise ValueError(f"it is {structure}, but has the shape {storage.shape}")
    entries, name = to_coordinates(storage), match[1].replace("_", "-")
    row, col = entries.coords
    if (is_wrong := row < col if match[2] == "lower" else row > col).any():
        position = int(row[is_wrong][0]), int(col[is_wrong][0])
        raise ValueError(f"it is {structure}, but has an entry at {position}")
    if name == "skew-symmetric" and symmetry.negation_overflows(entries.data):
        raise ValueError(
            f"it is {structure}, but {entries.data.dtype} cannot hold a value's negative"
        )
    return symmetry.with_mirror_images(entries, name)


def plan(storage: AnyStorage, name: str) -> Plan:
    """Plan a group for a matrix or vector with scalar entries. The root's name is empty."""
    if name and ({"", ".", ".."} & {*name.split("/")}):
        raise ValueError(f"write: argument #3 'name' is {name!r}, which no group can have")
    storage = coalesce(to_coordinates(storage) if len(storage.shape) == 1 else storage)
    layout = {"csr": "CSR", "csc": "CSC", "coo": "COOR"}[storage.format]
    parts = ("indices_0", "indices_1") if layout == "COOR" else ("indices_1", "pointers_to_1")
    arrays, data = dict(zip(parts, storage.index_arrays, strict=False)), storage.data
    types = {part: array.dtype.name for part, array in arrays.items()}
    types["values"] = {"b": "bint8", "c": f"complex[{data.real.dtype}]"}.get(
        data.dtype.kind, data.dtype.name
    )
    arrays["values"] = data.view(np.uint8 if data.dtype == bool else data.real.dtype)
    fields = {
        "version": _VERSION,
        "format": "CVEC" if len(storage.shape) == 1 else layout,
        "shape": storage.shape,
        "number_of_stored_values": len(data),
        "data_types": types,
    }
    # A string of fixed length is stored in the group's header, and so is covered by its checksum.
    group = {"binsparse": np.bytes_(json.dumps({"binsparse": fields}))}, None
    added = {name: group, **{f"{name}/{part}": ({}, array) for part, array in arrays.items()}}
    return lambda find: Edit(_replaced(find, name), added)


def _replaced(find: Find, name: str) -> list[str]:
    """Return the paths to delete before the group is written."""
    if (root := find("")) is None:
        return []
    if root.text("encoding-type") == "anndata":
        raise ValueError("it is an AnnData file, so its name must end in .h5ad to add to it")
    if any({"barcodes", "indptr"} <= {*children} for children in _grandchildren(find, root)):
        raise ValueError("it is a 10x file, whose readers expect nothing else in it")
    if (node := find(name)) is None:
        return []
    own = [*filter(_PART.fullmatch, node.children)]
    parts = [f"{name}/{part}" for part in own]
    if "binsparse" in node.attributes:
        # Only the matrix's datasets go, since the group may hold more. But a group with several
        # hard links is unlinked instead, so that its other names keep the old matrix.
        parts = [part for part in parts if (x := find(part)) and x.shape is not None]
        if node.is_shared:
            check_replaceable(name, node, own)
        return [name] if node.is_shared else parts
    if name:
        check_replaceable(name, node)
        return [name]
    if parts:
        raise ValueError(f"it has {parts[0][1:]!r} for something else, so give a name")
    return []


def _grandchildren(find: Find, root: Node) -> Iterator[list[str]]:
    for name in root.children:
        with suppress(ValueError):  # It is a link.
            yield node.children if (node := find(name)) else []
