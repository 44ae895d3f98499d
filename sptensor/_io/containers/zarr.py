"""Zarr stores of formats 2 and 3, in a folder or a zip file, as trees of groups and datasets."""

import json
import os
import posixpath
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

import numpy as np

from sptensor._arguments.extras import require
from sptensor._io.access import streams
from sptensor._io.containers.archive import check_directory
from sptensor._io.containers.datasets import ALL_CHUNKS, Dataset, as_strings
from sptensor._io.containers.zarr_chunks import ZarrDataset
from sptensor._typing import Array

NODE_FILES = ("zarr.json", ".zarray", ".zgroup")


class Tree:
    """`files(prefix)` gives the size of each file under a node, and `open(key)` a file or None."""

    def __init__(
        self,
        store: Any,
        root: str,
        files: Callable[[str], dict[str, int]],
        open: Callable[[str], IO[bytes] | None],
    ) -> None:
        self._store, self._root, self._files, self._open = store, root, files, open

    def _read(self, key: str) -> bytes | None:
        if (file := self._open(key)) is None:
            return None
        with file:
            return file.read()

    def _key(self, *parts: str) -> str:
        return "/".join(filter(None, (self._root, *parts)))

    def _metadata(self, path: str) -> dict[str, Any] | None:
        if {".", ".."} & {*path.split("/")}:
            return None
        found = (self._read(self._key(path, name)) for name in NODE_FILES)
        return next((json.loads(text) for text in found if text is not None), None)

    def paths(self) -> list[str]:
        parts = map(posixpath.split, self._files(self._root))
        folders = {folder for folder, name in parts if name in NODE_FILES}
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
            dtype = np.dtype(str(metadata.get("dtype") or metadata["data_type"]))
        except (TypeError, ValueError, SyntaxError):
            return 0
        return len(metadata["shape"]) if dtype.kind in "biufc" else 0

    def dataset(self, path: str) -> Dataset:
        if not self.rank(path):
            raise ValueError(f"it has no dataset of numbers at {path!r}")
        return self._dataset(path, False)

    def strings(self, path: str, field: str | int | None = None) -> Array:
        if self.rank(path) is None:
            raise ValueError(f"it has no dataset {path!r}")
        return as_strings(path, self._dataset(path, True).read_objects(), field)

    def _holds_every_chunk(self, path: str) -> bool:
        if (self.attributes(path) or {}).get(ALL_CHUNKS):
            return True
        # Stores from earlier versions of sptensor have every chunk too, but lack the attribute.
        # Unlike anndata's they have no "uns", and a group's first attribute is its encoding.
        has = [
            self._read(self._key(x)) is not None
            for x in ("varp/.zgroup", "uns/.zgroup", ".zmetadata")
        ]
        return (
            has == [True, False, False]
            and [*(self.attributes(posixpath.dirname(path)) or ())][:1] == ["encoding-type"]
            and (self.attributes("obs") or {}).get("column-order") == []
            and ALL_CHUNKS not in (self.attributes("obs/_index") or [ALL_CHUNKS])
        )

    def _dataset(self, path: str, is_text: bool) -> Dataset:
        metadata = self._metadata(path) or {}
        codecs = [metadata.get(name) for name in ("codecs", "compressor", "filters")]
        if "pickle" in json.dumps(codecs):
            raise ValueError(f"{path!r} holds Python objects, which are never unpickled")
        zarr, key = require("zarr", "zarr"), self._key(path)
        try:
            node = zarr.open_array(
                self._store, path=key, mode="r", zarr_format=metadata["zarr_format"]
            )
        except (ValueError, KeyError) as error:  # Such as for a codec that is not installed.
            raise ValueError(f"Zarr cannot open {path!r}: {error}") from None
        return ZarrDataset(
            path,
            node,
            is_text,
            lambda: {x.removeprefix(f"{key}/"): size for x, size in self._files(key).items()},
            lambda name: self._open(self._key(path, name)),
            partial(self._holds_every_chunk, path),
        )


def exact_lookup(root: Path) -> Callable[[str], bool]:
    """Return a test of whether a key is in a folder, letter for letter.

    The system's own test may ignore case, or take the key for a drive, a device or another path.
    """
    names_in = cache(lambda path: {*os.listdir(path)} if path.is_dir() else ())

    def has(key: str) -> bool:
        parts = PurePosixPath(key).parts
        return all(part in names_in(root.joinpath(*parts[:k])) for k, part in enumerate(parts))

    return has


def _folder_tree(folder: str) -> Tree:
    root = Path(folder).resolve()
    has = exact_lookup(root)

    def inside(path: Path) -> Path:
        if not path.resolve().is_relative_to(root):
            key = path.relative_to(root).as_posix()
            raise ValueError(f"'{key}' is a link to another file, which is not followed")
        return path

    def files(prefix: str, is_array: bool | None = None) -> dict[str, int]:
        """List files by size. Links and unreadable folders are errors only within an array."""
        if is_array is None:
            is_array = bool(prefix or tree.rank(""))
        sizes = {}
        with os.scandir(inside(root / prefix)) as entries:
            for entry in entries:
                key = posixpath.join(prefix, entry.name)
                if entry.is_symlink() and is_array and inside(root / key).is_dir():
                    raise ValueError(f"{key!r} is a link to a folder, which is not followed")
                if entry.is_file():
                    sizes[key] = entry.stat().st_size
                elif entry.is_dir(follow_symlinks=False) and (
                    is_array or os.access(entry, os.R_OK)
                ):
                    sizes |= files(key, is_array)
        return sizes

    def open(key: str) -> IO[bytes] | None:
        return inside(root / key).open("rb") if has(key) and (root / key).is_file() else None

    tree = Tree(require("zarr", "zarr").storage.LocalStore(root, read_only=True), "", files, open)
    return tree


def is_store(folder: str) -> bool:
    return any(os.path.isfile(os.path.join(folder, name)) for name in NODE_FILES)


def zip_root(keys: Iterable[str]) -> str | None:
    """Return the folder of a zip file that is a store's root, or None. It may be empty."""
    folders = (folder for folder, name in map(posixpath.split, keys) if name in NODE_FILES)
    return min(folders, key=len, default=None)


@contextmanager
def open_tree(source: streams.File) -> Iterator[Tree]:
    if (path := streams.path_of(source)) is None:
        raise ValueError("a zipped Zarr store must be given by its path")
    if os.path.isdir(path):
        yield _folder_tree(path)
        return
    with zipfile.ZipFile(path) as archive:
        check_directory(archive)
        sizes = {x.filename: x.compress_size for x in archive.filelist if not x.is_dir()}
        if sum(sizes.values()) > os.path.getsize(path):
            raise ValueError("its members claim more bytes than the file holds")
        if (root := zip_root(sizes)) is None:
            raise ValueError("it is a zip file, but neither an .npz file nor a Zarr store")

        def files(prefix: str) -> dict[str, int]:
            return {k: size for k, size in sizes.items() if k.startswith(f"{prefix}/".lstrip("/"))}

        # A ZipStore opens on first use, and cannot be closed before that.
        opening = require("zarr", "zarr").storage.ZipStore.open(path, mode="r")
        with require("zarr.core.sync", "zarr").sync(opening) as store:
            yield Tree(store, root, files, lambda key: archive.open(key) if key in sizes else None)
