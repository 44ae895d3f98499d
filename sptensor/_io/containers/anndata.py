"""The groups and datasets of a new AnnData file that holds one matrix."""

from typing import Any

import numpy as np

from sptensor._structure.coalesce import coalesce
from sptensor._structure.convert import to_compressed
from sptensor._typing import AnyStorage

# What the rows and the columns of a matrix are, in each place.
_AXES = {
    "X": ("obs", "var"),
    "layers": ("obs", "var"),
    "obsm": ("obs", None),
    "varm": ("var", None),
    "obsp": ("obs", "obs"),
    "varp": ("var", "var"),
}


def _encoding(type: str, version: str = "0.1.0") -> dict[str, Any]:
    return {"encoding-type": type, "encoding-version": version}


def nodes(storage: AnyStorage, name: str) -> dict[str, Any]:
    place, *key = name.split("/")
    if place not in _AXES or len(key) != (place != "X") or key in ([""], ["."], [".."]):
        raise ValueError(
            f"write: argument #3 'name' is {name!r}, but must be 'X', or as in 'layers/counts' a "
            f"key in one of {', '.join([*_AXES][1:])}"
        )
    lengths = dict(zip(_AXES[place], storage.shape, strict=True))
    if tuple(map(lengths.get, _AXES[place])) != storage.shape:
        raise ValueError(f"write: a matrix in {place} is square, but 'a' has shape {storage.shape}")
    matrix = coalesce(to_compressed("write", storage, "csc" if storage.format == "csc" else "csr"))
    result: dict[str, Any] = {"": (_encoding("anndata"), None)}
    result |= {group: (_encoding("dict"), None) for group in [*_AXES][1:]}
    for axis in ("obs", "var"):
        frame = {**_encoding("dataframe", "0.2.0"), "_index": "_index", "column-order": []}
        labels = np.arange(lengths.get(axis, 0)).astype(str).astype(object)
        result |= {
            axis: (frame, None),
            f"{axis}/_index": (_encoding("string-array", "0.2.0"), labels),
        }
    result[name] = {**_encoding(f"{matrix.format}_matrix"), "shape": [*matrix.shape]}, None
    for part in ("data", "indices", "indptr"):
        result[f"{name}/{part}"] = {}, getattr(matrix, part)
    return result
