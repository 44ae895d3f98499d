"""HDF5 files as trees of groups and datasets, through h5py. Only hard links are followed."""

import io
import math
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np

from sptensor._arguments.extras import require
from sptensor._core.runtime import threads
from sptensor._io.access import streams
from sptensor._io.containers.archive import MAX_DEFLATE_RATIO
from sptensor._io.containers.members import Dataset, as_strings
from sptensor._typing import Array

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
# The highest ratio of Zstandard, which is above that of the other usual filters.
MAX_RATIO = 1 << 15

_DEFLATE, _SHUFFLE, _FLETCHER32, _LZF = 1, 2, 3, 32000
_MIN_BYTES_PER_THREAD = 1 << 17


class _Dataset(Dataset):
    def __init__(self, name: str, node: Any, file_size: int, is_text: bool = False) -> None:
        dtype = self._stored_dtype = node.dtype
        if dtype.names == ("real", "imag") and dtype[0] == dtype[1] and dtype[0].kind == "f":
            dtype = np.dtype(f"c{2 * dtype[0].itemsize}")  # MATLAB's complex numbers.
            self._stored_dtype = np.dtype(
                [(part, f"f{dtype.itemsize // 2}") for part in ("real", "imag")]
            )
        super().__init__(name, node.shape or (), dtype, node.chunks and node.chunks[0], is_text)
        self._node, self._file_size, self._is_checked = node, file_size, False
        self._layout = node.id.get_create_plist()
        self._filters = [self._layout.get_filter(k)[0] for k in range(self._layout.get_nfilters())]

    def check(self) -> None:
        if self._is_checked or not self.nbytes:
            return
        node, ratio = self._node, MAX_RATIO
        if node.is_virtual or self._layout.get_external_count():
            raise ValueError(f"{self.name!r} is kept in another file, which is not followed")
        if {*self._filters} <= {_DEFLATE, _SHUFFLE, _FLETCHER32, _LZF}:
            ratio = MAX_DEFLATE_RATIO if self._filters else 1
        stored = min(node.id.get_storage_size(), self._file_size)
        chunk_bytes = math.prod(node.chunks or [0]) * self.dtype.itemsize
        self.check_backing(max(self.nbytes, chunk_bytes), ratio * stored)
        # HDF5 would give zeros for what was never written.
        chunks = node.id.get_num_chunks() if node.chunks else stored * self.shape[0]
        if len(self.shape) == 1 and chunks * self.chunk < self.shape[0]:
            raise ValueError(f"{self.name!r} was not written in full")
        self._is_checked = True

    def read_into(self, out: Array, start: int) -> None:
        node, h5t = self._node, require("h5py", "hdf5").h5t
        is_inflated_here = (
            self._filters in ([_DEFLATE], [_SHUFFLE, _DEFLATE])
            and out.ndim == 1
            and out.dtype.kind in "iuf"
            and node.id.get_type() == h5t.py_create(out.dtype)
        )
        if not is_inflated_here:
            node.read_direct(out.view(self._stored_dtype), np.s_[start : start + len(out)])
            return
        # HDF5 inflates on one thread. zlib releases the GIL.
        firsts = range(start - start % self.chunk, start + len(out), self.chunk)
        count = min(threads.available(), len(firsts), out.nbytes // _MIN_BYTES_PER_THREAD + 1)
        inflate = partial(self._inflate, out, start, list(reversed(firsts)))
        if count == 1:
            return inflate()
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(count - 1) as pool:
            helpers = [pool.submit(inflate) for _ in range(count - 1)]
            inflate()
            for helper in helpers:
                helper.result()

    def _inflate(self, out: Array, start: int, firsts: list[int]) -> None:
        """Take chunks from a list that threads share, and fill their parts of `out`."""
        size = out.itemsize
        while True:
            try:
                first = firsts.pop()
            except IndexError:
                return
            skipped, raw = self._node.id.read_direct_chunk((first,))
            applied = [name for k, name in enumerate(self._filters) if not skipped >> k & 1]
            if _DEFLATE in applied:
                raw = zlib.decompress(raw, bufsize=self.chunk * size)
            if len(raw) != self.chunk * size:
                raise ValueError(f"a chunk of {self.name!r} has {len(raw)} bytes")
            part = out[max(first - start, 0) : first - start + self.chunk]
            used = slice(max(start - first, 0), max(start - first, 0) + len(part))
            if _SHUFFLE not in applied:
                part[...] = np.frombuffer(raw, out.dtype)[used]
                continue
            for byte, plane in enumerate(np.frombuffer(raw, np.uint8).reshape(size, -1)):
                part.view(np.uint8)[byte::size] = plane[used]


class Tree:
    """Items of MATLAB's cells and struct arrays are children named 1, 2, ..., as in version 5."""

    def __init__(self, file: Any) -> None:
        self._file, self._h5py = file, require("h5py", "hdf5")
        self._items: dict[Any, Array | None] = {}

    def _references(self, node: Any) -> Array | None:
        """Return the items of a cell or struct array: references, or dicts of them by field."""
        if node not in self._items:
            kind, items = np.asarray(node.attrs.get("MATLAB_class", "")).astype(str).item(), None
            if kind == "cell" and node.dtype == self._h5py.ref_dtype:
                items = self._whole(node.name, node).ravel()
            elif kind == "struct" and isinstance(node, self._h5py.Group):
                # A struct array's fields are references that have no class of their own.
                fields = {name: self._linked(node, name) for name in node}
                if fields and all(
                    isinstance(x, self._h5py.Dataset) and "MATLAB_class" not in x.attrs
                    and self._h5py.check_ref_dtype(x.dtype)
                    for x in fields.values()
                ):
                    columns = (self._whole(name, x).ravel() for name, x in fields.items())
                    rows = zip(*columns, strict=True)
                    items = np.array([dict(zip(fields, row, strict=True)) for row in rows])
            else:
                return None
            self._items[node] = items
        return self._items[node]

    def _linked(self, group: Any, name: str) -> Any:
        link = group.get(name, getlink=True) if isinstance(group, self._h5py.Group) else None
        if link is not None and not isinstance(link, self._h5py.HardLink):
            path = f"{group.name}/{name}".lstrip("/")
            raise ValueError(f"{path!r} is a link to {link.path!r}, which is not followed")
        return None if link is None else group[name]

    def _child(self, node: Any, name: str) -> Any:
        if isinstance(node, dict):
            item = node.get(name)
        elif (items := self._references(node)) is None:
            return self._linked(node, name)
        else:
            item = items[int(name) - 1] if name.isdecimal() and 0 < int(name) <= len(items) else None
        return self._file[item] if isinstance(item, self._h5py.Reference) else item

    def _names(self, node: Any) -> list[str]:
        if isinstance(node, dict):
            return [*node]
        if (items := self._references(node)) is not None:
            return [str(k + 1) for k in range(len(items))]
        names = node if isinstance(node, self._h5py.Group) else ()
        return sorted(x for x in names if isinstance(x, str) and x not in ("#refs#", "#subsystem#"))

    def _node(self, path: str) -> Any:
        node = self._file
        for name in filter(None, path.split("/")):
            if (node := self._child(node, name)) is None:
                break
        return node

    def paths(self) -> list[str]:
        paths, seen = [""], {hash(self._file["/"])}
        waiting = [(self._file, "", name) for name in reversed(self._names(self._file))]
        while waiting:
            parent, prefix, name = waiting.pop()
            # A damaged node is listed all the same, and gives its error when it is asked for.
            with suppress(OSError, KeyError, RuntimeError, TypeError, ValueError):
                link = parent.get(name, getlink=True) if isinstance(parent, self._h5py.Group) else None
                if isinstance(link, self._h5py.SoftLink | self._h5py.ExternalLink):
                    continue
                if not isinstance(node := self._child(parent, name), dict):
                    if hash(node) in seen:
                        continue
                    seen.add(hash(node))
                waiting += [(node, f"{prefix}{name}/", x) for x in reversed(self._names(node))]
            paths.append(prefix + name)
        return paths

    def attributes(self, path: str) -> Mapping[str, Any] | None:
        node = self._node(path)
        return None if node is None else getattr(node, "attrs", {})

    def rank(self, path: str) -> int | None:
        node = self._node(path)
        if not isinstance(node, self._h5py.Dataset):
            return None
        is_numeric = node.dtype.kind in "biufc" or node.dtype.names == ("real", "imag")
        return node.ndim if is_numeric else 0

    def _dataset(self, path: str, node: Any, is_text: bool) -> _Dataset:
        if not isinstance(node, self._h5py.Dataset):
            raise ValueError(f"it has no dataset {path!r}")
        return _Dataset(path, node, self._file.id.get_filesize(), is_text)

    def _whole(self, path: str, node: Any) -> Array:
        self._dataset(path, node, True).check()
        return np.asarray(node[()])

    def dataset(self, path: str) -> Dataset:
        return self._dataset(path, self._node(path), False)

    def strings(self, path: str, field: str | int | None = None) -> Array:
        return as_strings(path, self._whole(path, self._node(path)), field)


def has_signature(stream: Any, start: int) -> bool:
    """Look at the start, and after a user block, whose size is a power of two from 512."""
    # A compressed stream seeks by decompressing.
    is_plain = isinstance(getattr(stream, "raw", stream), io.FileIO | io.BytesIO)
    for offset in 0, *(1 << k for k in range(9, 40 if is_plain else 14)):
        stream.seek(start + offset)
        if (found := stream.read(len(_SIGNATURE))) in (_SIGNATURE, b""):
            return bool(found)
    return False


@contextmanager
def open_tree(source: streams.File) -> Iterator[Tree]:
    with require("h5py", "hdf5").File(streams.path_of(source) or source, "r") as file:
        yield Tree(file)
