"""Recognising arrays in a tree of groups: those of AnnData, 10x, MATLAB 7.3 and Binsparse."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Protocol

import numpy as np

from sptensor._io.containers import binsparse
from sptensor._io.containers.datasets import Dataset, attribute_text
from sptensor._io.containers.members import Member, compressed_member, dense_member, shape_from
from sptensor._typing import Array

_PARTS = ("data", "indices", "indptr")
# The prefixes of MATLAB's numeric classes.
MATLAB_NUMBERS = ("double", "single", "logical", "int", "uint")


class Tree(Protocol):
    def paths(self) -> list[str]:
        """Return the path of every node. The root's is empty."""

    def attributes(self, path: str) -> Mapping[str, Any] | None:
        """Return a node's attributes, or None if there is no such node."""

    def rank(self, path: str) -> int | None:
        """Return a dataset's number of axes, or 0 if not numeric. None means no dataset."""

    def dataset(self, path: str) -> Dataset: ...

    def strings(self, path: str, field: str | int | None = None) -> Array:
        """Return a vector of text as StringDType, or a table's `field`, by name or position."""


class TreeMembers:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree

    def is_anndata(self) -> bool:
        try:
            return self.tree.attributes("obs") is not None
        except Exception:  # It is there, but is damaged or a link.
            return True

    def is_dense(self, path: str) -> bool:
        return bool(self._rank(path))

    def _rank(self, path: str) -> int | None:
        try:
            return self.tree.rank(path)
        except Exception:  # `find` raises it again, for this member alone.
            return None

    def names(self) -> list[str]:
        """Return the paths that may be members. Dense arrays count only as matrices."""
        return [path for path in self.tree.paths() if self._rank(path) in (None, 2)]

    def find(self, name: str) -> Member | None:
        tree, path = self.tree, name.strip("/")
        if (attributes := tree.attributes(path)) is None:
            # AnnData once wrote "raw.X".
            return self.find(path.replace("/", ".", 1)) if path.startswith("raw/") else None
        if (rank := tree.rank(path)) is not None:
            return _dense(tree.dataset(path), attributes) if rank else None

        def child(part: str) -> Dataset:
            return tree.dataset(f"{path}/{part}".lstrip("/"))

        def has(part: str) -> bool:
            return tree.rank(f"{path}/{part}".lstrip("/")) is not None

        if "binsparse" in attributes:
            descriptor = attributes["binsparse"]
            return binsparse.member(
                descriptor if isinstance(descriptor, dict) else attribute_text(descriptor), child
            )
        if "MATLAB_sparse" in attributes:
            return _matlab_sparse(attributes, child, has("ir"))
        encoding = attribute_text(
            attributes.get("encoding-type", attributes.get("h5sparse_format", ""))
        )
        if encoding.removesuffix("_matrix") in ("csr", "csc"):
            format, sizes = encoding[:3], attributes.get("shape", attributes.get("h5sparse_shape"))
        elif not encoding and has("barcodes") and has("indptr"):
            format, sizes = "csc", child("shape")  # 10x: features by barcodes.
        else:
            return None
        data, indices, indptr = map(child, _PARTS)
        return compressed_member(
            format, shape_from(f"the shape of {path!r}", sizes), data, indices, indptr
        )


def _matlab_values(attributes: Mapping[str, Any], values: Array) -> Array:
    return values != 0 if attribute_text(attributes["MATLAB_class"]) == "logical" else values


def _matlab_sparse(attributes: Mapping[str, Any], child: Any, has_entries: bool) -> Member:
    indptr = child("jc")
    shape = shape_from(
        "the shape", [np.asarray(attributes["MATLAB_sparse"]).item(), indptr.length() - 1]
    )
    # A matrix of zeros has only its pointers.
    data, indices = (
        child(name) if has_entries else Dataset(name, (0,), np.dtype(dtype), None)
        for name, dtype in (("data", float), ("ir", int))
    )
    return compressed_member(
        "csc", shape, data, indices, indptr, partial(_matlab_values, attributes)
    )


def _dense(dataset: Dataset, attributes: Mapping[str, Any]) -> Member | None:
    if "MATLAB_class" not in attributes:
        return dense_member(dataset)
    is_numeric = attribute_text(attributes["MATLAB_class"]).startswith(MATLAB_NUMBERS)
    if not is_numeric or "MATLAB_empty" in attributes:
        return None
    # MATLAB stores the transpose.
    stored = dense_member(dataset, partial(_matlab_values, attributes))
    info = stored.info._replace(shape=dataset.shape[::-1])
    return Member(
        info,
        lambda progress: stored.load(progress).T.asformat("csr" if len(info.shape) == 2 else "coo"),
    )
