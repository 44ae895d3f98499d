"""The names along the axes of a member: AnnData's indexes, and 10x's features and barcodes."""

import re
from typing import TypeAlias

import numpy as np

from sptensor._io.containers.anndata import AXES
from sptensor._io.containers.datasets import attribute_text
from sptensor._io.containers.tenx_folder import TenxFolder
from sptensor._io.containers.trees import Tree, TreeMembers
from sptensor._io.sources import Members
from sptensor._typing import Array, Shape

Labels: TypeAlias = tuple[Array | None, ...]

# An AnnData may be a group of a larger file, as in MuData. Early ones have "raw.X" and "raw.var".
_ANNDATA_PATH = re.compile(
    r"(?P<root>(?:[^/]+/)*?)(?P<raw>raw[/.])?(?P<place>X$|(?:layers|(?:obs|var)[mp]?)(?=/[^/]+$))"
)
# The data frames that name the axes of an array in each place. A column has its own frame.
_FRAMES = {**AXES, "obs": ("obs",), "var": ("var",)}


def is_tenx(members: Members, name: str) -> bool:
    """Whether a member is a matrix of features by barcodes."""
    if isinstance(members, TenxFolder):
        return members.label_path(name, "barcodes") is not None
    return isinstance(members, TreeMembers) and all(
        members.tree.rank(f"{name}/{part}".lstrip("/")) is not None
        for part in ("barcodes", "indptr")
    )


def labels_of(members: Members, name: str, shape: Shape) -> Labels:
    found: list[Array | None] = []
    if isinstance(members, TenxFolder):
        found = [members.labels(name, role) for role in ("features", "barcodes")]
    elif isinstance(members, TreeMembers):
        found = (_tenx_labels if is_tenx(members, name) else _anndata_labels)(members.tree, name)
    labels = tuple(found + [None] * len(shape))[: len(shape)]
    for axis, names in enumerate(labels):
        if names is not None and len(names) != shape[axis]:
            raise ValueError(
                f"it has {len(names)} names for axis {axis}, but the array has shape {shape}"
            )
    return labels


def _tenx_labels(tree: Tree, group: str) -> list[Array | None]:
    def first_of(*parts: str) -> Array | None:
        paths = (f"{group}/{part}".lstrip("/") for part in parts)
        return next((tree.strings(x) for x in paths if tree.rank(x) is not None), None)

    return [first_of("features/name", "gene_names", "features/id", "genes"), first_of("barcodes")]


def _anndata_labels(tree: Tree, path: str) -> list[Array | None]:
    match = _ANNDATA_PATH.match(path)
    if match is None or tree.attributes(f"{match['root']}obs") is None:
        return []
    root, raw = match["root"], match["raw"] or ""
    if raw and tree.attributes(f"{root}raw.var") is not None:
        raw = "raw."
    frames = {"obs": f"{root}obs", "var": f"{root}{raw}var"}
    return [frame_index(tree, frames[axis]) for axis in _FRAMES[match["place"]] if axis]


def frame_index(tree: Tree, frame: str) -> Array | None:
    """Return the index of one of AnnData's data frames."""
    if tree.rank(frame) is not None:
        return tree.strings(frame, 0)  # Before version 0.7, a frame was one table.
    if "_index" not in (attributes := tree.attributes(frame) or {}):
        return None
    column = attribute_text(attributes["_index"])
    path = f"{frame}/{column}"
    if tree.rank(f"{path}/mask"):  # A nullable column.
        _check_none_missing(path, tree.dataset(f"{path}/mask").read())
        return _as_text(tree, f"{path}/values")
    # A categorical column, as stored from version 0.8 and in version 0.7.
    for categories, codes in (
        (f"{path}/categories", f"{path}/codes"),
        (f"{frame}/__categories/{column}", path),
    ):
        if tree.attributes(categories) is not None:
            positions = tree.dataset(codes).read()
            _check_none_missing(path, positions < 0)
            return _as_text(tree, categories).take(positions)  # NumPy 2.0.0's [] fails on text.
    return _as_text(tree, path)


def _as_text(tree: Tree, path: str) -> Array:
    if tree.rank(f"{path}/values") is not None:  # Categories may be of a nullable dtype.
        path = f"{path}/values"
    return tree.dataset(path).read().astype("T") if tree.rank(path) == 1 else tree.strings(path)


def _check_none_missing(path: str, is_missing: Array) -> None:
    for position in np.flatnonzero(is_missing)[:1]:
        raise ValueError(f"{path!r} has no name at position {position}")
