"""Writing groups and datasets to a new or an old Zarr store, in a folder or a zip file."""

import json
import os
import posixpath
import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from sptensor._arguments.extras import require
from sptensor._io.access.atomic import atomic_folder, atomic_write, check_key
from sptensor._io.access.progress import progress_bar
from sptensor._io.containers.archive import new_zip
from sptensor._io.containers.datasets import ALL_CHUNKS
from sptensor._io.containers.edits import Edit, Node, Plan, copy_entries
from sptensor._io.containers.zarr import NODE_FILES, exact_lookup, is_store, zip_root

_CHUNK_ELEMENTS = 1 << 18


class _Store:
    """The metadata of an old store. `listing(path)` gives the names in one of its folders."""

    def __init__(self, listing: Callable[[str], list[str]], read: Callable[[str], bytes]) -> None:
        self._listing, self._read = listing, read

    def document(self, path: str, name: str) -> Any:
        is_there = name in self._listing(path)
        return json.loads(self._read(posixpath.join(path, name))) if is_there else None

    def find(self, path: str) -> Node | None:
        if not (names := self._listing(path)):
            return None
        documents = (self.document(path, name) for name in NODE_FILES)
        metadata: dict[str, Any] = next(filter(None, documents), {})
        attributes = metadata.get("attributes") or self.document(path, ".zattrs") or {}
        if "shape" in metadata:
            return Node(attributes, tuple(metadata["shape"]), [])
        if not metadata:
            raise ValueError(f"{path!r} is a folder, but not a Zarr group")
        return Node(attributes, None, [x for x in names if x[0] != "." and x != "zarr.json"])


def _folder_store(folder: str) -> _Store:
    root = Path(folder).resolve()
    has = exact_lookup(root)

    def listing(path: str) -> list[str]:
        check_key(path)
        if os.path.lexists(root / path) and not has(path):
            raise ValueError(f"this system takes {path!r} for another name that is in use")
        if (root / path).resolve() != root / path:
            raise ValueError(f"{path!r} is a link, which is not followed")
        if (root / path).is_file():
            raise ValueError(f"{path!r} is a file, not a Zarr group")
        return os.listdir(root / path) if (root / path).exists() else []

    if not root.is_dir():
        raise ValueError("it is a file, but a Zarr store is a folder")
    return _Store(listing, lambda key: (root / key).read_bytes())


def _zip_store(archive: zipfile.ZipFile) -> tuple[_Store, str]:
    """Also return the prefix of its keys, since a zipped folder has its name in front."""
    keys = archive.namelist()
    if (folder := zip_root(keys)) is None:
        raise ValueError("it is a zip file, but not a Zarr store")
    root = posixpath.join(folder, "")

    def listing(path: str) -> list[str]:
        prefix = posixpath.join(root + path, "")
        return [*{x[len(prefix) :].partition("/")[0] for x in keys if x.startswith(prefix)} - {""}]

    return _Store(listing, lambda key: archive.read(root + key)), root


def write_tree(path: str, plan: Plan, adds: bool, progress: bool) -> None:
    """A new store has format 2, which more programs open."""
    is_zipped = path.lower().endswith(".zip")
    if not is_zipped and os.path.isdir(path) and not is_store(path) and os.listdir(path):
        raise FileExistsError(f"write: {path} is not a Zarr store, so it is not replaced")
    with ExitStack() as stack:
        old, root, archive = _Store(lambda _: [], lambda _: b""), "", None
        if adds and is_zipped:
            old, root = _zip_store(archive := stack.enter_context(zipfile.ZipFile(path)))
        elif adds:
            old = _folder_store(path)
        edit = plan(old.find)
        files = _encode(edit, 3 if old.document("", "zarr.json") else 2, progress)
        files |= _consolidated(old, edit, files)

        def keeps(key: str) -> bool:
            return key not in files and not _is_removed(edit, key)

        if not is_zipped:
            return atomic_folder(path, files, keeps if adds else None)
        with atomic_write(path, archive) as stream, new_zip(stream, compressed=False) as new:
            if archive:
                copy_entries(
                    archive, new, lambda x: not x.startswith(root) or keeps(x[len(root) :])
                )
            for key in sorted(files):
                new.writestr(zipfile.ZipInfo(root + key), files[key])


def _is_removed(edit: Edit, key: str) -> bool:
    return any(f"{key}/".startswith(f"{path}/") for path in edit.removed)


def _encode(edit: Edit, format: int, progress: bool) -> dict[str, bytes]:
    """Return the files of the added nodes."""
    zarr, files = require("zarr", "zarr"), dict[str, Any]()
    # Zstandard has a checksum of its own, so format 2 needs no codec that readers may lack.
    zstd = {"level": 1, "checksum": True}
    codecs = [zarr.codecs.ZstdCodec(**zstd), zarr.codecs.Crc32cCodec()]
    with progress_bar("write", progress, edit.nbytes, "B") as advance:
        for path, (attributes, array) in edit.added.items():
            store = zarr.storage.MemoryStore(own := dict[str, Any]())
            if array is None:
                zarr.create_group(store, zarr_format=format, attributes=attributes)
            else:
                zarr.create_array(
                    store,
                    shape=array.shape,
                    # By name, since Zarr does not know Windows' uintc for a uint32.
                    dtype=str if array.dtype == object else array.dtype.str,
                    chunks=(min(max(len(array), 1), _CHUNK_ELEMENTS),),
                    compressors=codecs if format == 3 else {"id": "zstd", **zstd},
                    zarr_format=format,
                    attributes={**attributes, ALL_CHUNKS: True},
                    config={"write_empty_chunks": True},
                )[...] = array
                advance(array.nbytes)
            files |= {posixpath.join(path, key): file.to_bytes() for key, file in own.items()}
    return files


def _consolidated(old: _Store, edit: Edit, files: dict[str, bytes]) -> dict[str, bytes]:
    """Return the updated consolidated metadata of each group above the edit that has any."""
    changed = {}
    added = {
        key: json.loads(contents)
        for key, contents in files.items()
        if posixpath.basename(key) in (*NODE_FILES, ".zattrs")
    }
    above = {path[:at] for path in edit.added for at, x in enumerate(path) if x == "/"}
    for group in sorted({"", *above} - {*edit.added}):
        prefix = posixpath.join(group, "")
        for name in ".zmetadata", "zarr.json":
            document = old.document(group, name) or {}
            holder = document if name == ".zmetadata" else document.get("consolidated_metadata")
            if not holder:
                continue
            entries = holder["metadata"].items()
            entries = {key: x for key, x in entries if not _is_removed(edit, prefix + key)}
            for key in (key for key in added if key.startswith(prefix)):
                entries[key.removeprefix(prefix).removesuffix("/zarr.json")] = added[key]
            # Zarr needs the children of each group to be side by side.
            order = sorted(entries, key=lambda key: (key.count("/"), key.split("/")))
            holder["metadata"] = {key: entries[key] for key in order}
            changed[prefix + name] = json.dumps(document, indent=2).encode()
    return changed
