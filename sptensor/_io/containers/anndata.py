"""Planning how one matrix and its labels go into a new or an old AnnData file."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sptensor._io.containers.edits import Edit, Find, Node, Plan, check_replaceable
from sptensor._structure.coalesce import coalesce
from sptensor._structure.convert import compressed_format, to_compressed
from sptensor._typing import AnyStorage, Array

# What the rows and the columns of a matrix are, in each place.
AXES: dict[str, tuple[str, str | None]] = {
    "X": ("obs", "var"),
    "layers": ("obs", "var"),
    "obsm": ("obs", None),
    "varm": ("var", None),
    "obsp": ("obs", "obs"),
    "varp": ("var", "var"),
}
_GROUPS = [*AXES][1:]
# Zarr keeps a group's metadata under these names.
_NO_KEYS = ("", ".", "..", "zarr.json", ".zgroup", ".zarray", ".zattrs", ".zmetadata")


def _encoding(type: str, version: str = "0.1.0") -> dict[str, Any]:
    return {"encoding-type": type, "encoding-version": version}


def plan(
    storage: AnyStorage,
    name: str,
    labels: list[Array | None],
    stored_names: Callable[[str], Array],
) -> Plan:
    """Check the arguments. `stored_names(axis)` reads an old file's "obs" or "var" names."""
    place, *key = name.split("/")
    is_valid = place in AXES and len(key) == (place != "X") and not {*key} & {*_NO_KEYS}
    if not is_valid or "\\" in name:
        raise ValueError(
            f"write: argument #3 'name' is {name!r}, but must be 'X', or as in 'layers/counts' a "
            f"key in one of {', '.join(_GROUPS)}"
        )
    lengths = dict(zip(AXES[place], storage.shape, strict=True))
    if tuple(map(lengths.get, AXES[place])) != storage.shape:
        raise ValueError(f"write: a matrix in {place} is square, but 'a' has shape {storage.shape}")
    names: dict[str, Array] = {}
    for axis, given in zip(AXES[place], labels, strict=True):
        if given is None:
            continue
        if axis is None:
            raise ValueError(f"write: {place} has no names for columns, so labels[1] must be None")
        if (names.setdefault(axis, given) != given).any():
            raise ValueError(f"write: both axes of {place} are {axis}, but their 'labels' differ")
    matrix = coalesce(to_compressed("write", storage, compressed_format(storage)))

    def edit_for(find: Find) -> Edit:
        edit, root = Edit([], {}), find("")
        if root is None or not root.children:
            _start(edit, lengths, names)
        else:
            _check_place(edit, find, name)
            for axis in filter(None, lengths):
                _fit_axis(edit, find, axis, lengths[axis], names.get(axis), stored_names)
        edit.added[name] = {**_encoding(f"{matrix.format}_matrix"), "shape": [*matrix.shape]}, None
        for part in ("data", "indices", "indptr"):
            edit.added[f"{name}/{part}"] = {}, getattr(matrix, part)
        return edit

    return edit_for


def _numbering(length: int) -> Array:
    return np.fromiter(map(str, range(length)), object, length)


def _index(names: Array | None, length: int) -> tuple[dict[str, Any], Array]:
    return _encoding("string-array", "0.2.0"), _numbering(length) if names is None else names


def _start(edit: Edit, lengths: dict[Any, int], names: dict[str, Array]) -> None:
    edit.added[""] = _encoding("anndata"), None
    edit.added.update({group: (_encoding("dict"), None) for group in _GROUPS})
    frame = {**_encoding("dataframe", "0.2.0"), "_index": "_index", "column-order": []}
    for axis in ("obs", "var"):
        edit.added[axis] = frame, None
        edit.added[f"{axis}/_index"] = _index(names.get(axis), lengths.get(axis, 0))


def _check_place(edit: Edit, find: Find, name: str) -> None:
    for frame in find("obs"), find("var"):
        if frame is None:
            raise ValueError("it is not an AnnData file, since it lacks 'obs' or 'var'")
        if frame.shape is not None or not frame.text("_index"):
            raise ValueError("it has the encoding of anndata before 0.7, which cannot be added to")
    if place := name.rpartition("/")[0]:
        if (group := find(place)) is None:
            edit.added[place] = _encoding("dict"), None
        elif group.shape is not None:
            raise ValueError(f"{place!r} is not a group")
    if node := find(name):
        check_replaceable(name, node)
        edit.removed.append(name)


def _members_along(find: Find, axis: str) -> list[str]:
    found = ["X"] * bool(find("X")) + ["raw"] * (axis == "obs" and _children(find, "raw") != [])
    for place in (place for place in _GROUPS if axis in AXES[place]):
        found += [f"{place}/{key}" for key in _children(find, place)]
    return found


def _children(find: Find, path: str) -> list[str]:
    return node.children if (node := find(path)) else []


def _fit_axis(
    edit: Edit,
    find: Find,
    axis: str,
    length: int,
    names: Array | None,
    stored_names: Callable[[str], Array],
) -> None:
    """Check `length` and `names` against the file's. Only the default "0", "1", ... may change."""
    frame: Any = find(axis)
    index = f"{axis}/{frame.text('_index')}"
    # The index is a dataset, or a group if it is nullable or categorical.
    nodes = (find(index + part) for part in ("", "/values", "/codes"))
    if (held := next((x.shape[0] for x in nodes if x and x.shape), None)) is None:
        raise ValueError(f"it is damaged: it has no names at {index!r}")
    if held == length and names is None:
        return
    stored = stored_names(axis)
    is_default = (stored == _numbering(held)).all()
    if held != length:
        # An axis may change its length if only the replaced matrix uses it.
        members = _members_along(find, axis)
        is_free = members == edit.removed[:1] if members else not held
        if not (is_free and is_default and len(frame.children) == 1):
            raise ValueError(f"its {axis} has length {held}, but 'a' has {length} along that axis")
    elif not (differing := np.flatnonzero(stored != names)).size:
        return
    elif not is_default:
        assert names is not None
        at = differing[0]
        raise ValueError(
            f"its {axis} has {stored[at]!r} at position {at}, but 'labels' has {names[at]!r}"
        )
    # anndata requires the data frames in obsm and varm to have the index of obs and var.
    for path in axis, *(f"{axis}m/{key}" for key in _children(find, f"{axis}m")):
        table: Node | None = find(path)
        if table and table.text("_index"):
            edit.removed.append(index := f"{path}/{table.text('_index')}")
            edit.added[index] = _index(names, length)
