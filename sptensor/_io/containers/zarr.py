"""Zarr stores of formats 2 and 3, in a folder or a zip file, as trees of groups and datasets."""

import json
import math
import os
import posixpath
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from sptensor._arguments.extras import require
from sptensor._io.access import streams
from sptensor._io.containers.hdf5 import MAX_RATIO
from sptensor._io.containers.members import Dataset, as_strings
from sptensor._typing import Array

_NODE_FILES = ("zarr.json", ".zarray", ".zgroup")


class _Dataset(Dataset):
    def __init__(self, name: str, node: Any, chunk_sizes: Callable[[], list[int]], is_text: bool) -> None:
        super().__init__(name, node.shape, node.dtype, node.chunks[0] if node.ndim else 1, is_text)
        self._node, self._chunk_sizes, self._is_checked = node, chunk_sizes, False

    def check(self) -> None:
        if self._is_checked:
            return
        node, sizes = self._node, self._chunk_sizes()
        chunk_bytes = math.prod(node.chunks) * self.dtype.itemsize
        self.check_backing(max(self.nbytes, chunk_bytes), MAX_RATIO * sum(sizes))
        self._is_checked = True

    def lacks_chunks(self) -> bool:
        node = self._node
        return len(self._chunk_sizes()) * (node.shards or node.chunks)[0] < self.shape[0]

    def read_into(self, out: Array, start: int) -> None:
        out[...] = self._node[start : start + len(out)]


class Tree:
    """`files(prefix)` gives the size of each file under a node, and `read(key)` a file or None."""

    def __init__(
        self,
        store: Any,
        root: str,
        files: Callable[[str], dict[str, int]],
        read: Callable[[str], bytes | None],
    ) -> None:
        self._store, self._root, self._files, self._read = store, root, files, read

    def _key(self, *parts: str) -> str:
        return "/".join(filter(None, (self._root, *parts)))

    def _metadata(self, path: str) -> dict[str, Any] | None:
        if {".", ".."} & {*path.split("/")}:
            return None
        found = (self._read(self._key(path, name)) for name in _NODE_FILES)
        return next((json.loads(text) for text in found if text is not None), None)

    def paths(self) -> list[str]:
        parts = map(posixpath.split, self._files(self._root))
        folders = {folder for folder, name in parts if name in _NODE_FILES}
        return sorted(folder.removeprefix(self._root).strip("/") for folder in folders)

    def attributes(self, path: str) -> Mapping[str, Any] | None:
        if (metadata := self._metadata(path)) is None:
            return None
        return metadata.get("attributes") or json.loads(
            self._read(self._key(path, ".zattrs")) or "{}"
        )

    def rank(self, path: str) -> int | None:
        if "shape" not in (metadata := self._metadata(path) or {}):
            return None
        try:
            is_numeric = (
                np.dtype(str(metadata.get("dtype") or metadata["data_type"])).kind in "biufc"
            )
        except (TypeError, ValueError, SyntaxError):
            return 0
        return len(metadata["shape"]) if is_numeric else 0

    def dataset(self, path: str) -> Dataset:
        if not self.rank(path):
            raise ValueError(f"it has no dataset of numbers at {path!r}")
        return self._dataset(path, False)

    def strings(self, path: str, field: str | int | None = None) -> Array:
        if self.rank(path) is None:
            raise ValueError(f"it has no dataset {path!r}")
        dataset = self._dataset(path, True)
        dataset.check()
        return as_strings(path, np.asarray(dataset._node[...]), field)

    def _dataset(self, path: str, is_text: bool) -> _Dataset:
        metadata = self._metadata(path) or {}
        codecs = [metadata.get(name) for name in ("codecs", "compressor", "filters")]
        if "pickle" in json.dumps(codecs):
            raise ValueError(f"{path!r} holds Python objects, which are never unpickled")
        zarr, key = require("zarr", "zarr"), self._key(path)

        def chunk_sizes() -> list[int]:
            files = self._files(key).items()
            return [size for name, size in files if name[-1].isdigit()]

        node = zarr.open_array(self._store, path=key, mode="r", zarr_format=metadata["zarr_format"])
        return _Dataset(path, node, chunk_sizes, is_text)


def _folder_tree(folder: str) -> Tree:
    root = Path(folder).resolve()

    def inside(path: Path) -> Path:
        if not path.resolve().is_relative_to(root):
            raise ValueError(
                f"'{path.relative_to(root)}' is a link to another file, which is not followed"
            )
        return path

    def files(prefix: str) -> dict[str, int]:
        walk = os.walk(inside(root / prefix))
        paths = [inside(Path(at, name)) for at, folders, names in walk for name in folders + names]
        return {str(x.relative_to(root)): x.stat().st_size for x in paths if x.is_file()}

    def read(key: str) -> bytes | None:
        return inside(root / key).read_bytes() if (root / key).is_file() else None

    return Tree(require("zarr", "zarr").storage.LocalStore(root, read_only=True), "", files, read)


def is_store(folder: str) -> bool:
    return any(os.path.isfile(os.path.join(folder, name)) for name in _NODE_FILES)


@contextmanager
def open_tree(source: streams.File) -> Iterator[Tree]:
    if (path := streams.path_of(source)) is None:
        raise ValueError("a zipped Zarr store must be given by its path")
    if os.path.isdir(path):
        if not is_store(path):
            raise ValueError("it is a folder, but not a Zarr store")
        yield _folder_tree(path)
        return
    with zipfile.ZipFile(path) as archive:
        sizes = {x.filename: x.compress_size for x in archive.filelist if not x.is_dir()}
        if sum(sizes.values()) > os.path.getsize(path):
            raise ValueError("its members claim more bytes than the file holds")
        nodes = [name for name in sizes if posixpath.basename(name) in _NODE_FILES]
        if not nodes:
            raise ValueError("it is a zip file, but neither an .npz file nor a Zarr store")

        def files(prefix: str) -> dict[str, int]:
            return {k: size for k, size in sizes.items() if k.startswith(f"{prefix}/".lstrip("/"))}

        # A zipped folder has the folder's name in front.
        root = min(map(posixpath.dirname, nodes), key=len)
        with require("zarr", "zarr").storage.ZipStore(path, mode="r") as store:
            yield Tree(store, root, files, lambda key: archive.read(key) if key in sizes else None)
