"""HDF5 files as trees of groups and datasets, through h5py. Only hard links are followed."""

import io
import itertools
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from sptensor._arguments.extras import require
from sptensor._io.access import streams
from sptensor._io.access.pool import in_threads
from sptensor._io.containers import hdf5_text
from sptensor._io.containers.archive import MAX_DEFLATE_RATIO
from sptensor._io.containers.chunk_headers import decoded_size
from sptensor._io.containers.datasets import (
    ALL_CHUNKS,
    MAX_RATIO,
    Box,
    Dataset,
    as_strings,
    attribute_text,
)
from sptensor._io.containers.hdf5_checks import CheckedStream, LzfChecker
from sptensor._typing import Array

_SIGNATURE = b"\x89HDF\r\n\x1a\n"

_DEFLATE, _SHUFFLE, _FLETCHER32, _LZF = 1, 2, 3, 32000
# The filters of hdf5plugin that may crash on wrong sizes in a chunk's header.
_TRUSTING = {307: "bzip2", 32001: "blosc", 32004: "hdf5-lz4", 32008: "bitshuffle", 32015: "zstd"}


class _Dataset(Dataset):
    def __init__(self, name: str, node: Any, file_size: int, is_text: bool = False) -> None:
        dtype = self._stored_dtype = node.dtype
        if dtype.names == ("real", "imag") and dtype[0] == dtype[1] and dtype[0].kind == "f":
            dtype = np.dtype(f"c{2 * dtype[0].itemsize}")  # MATLAB's complex numbers.
            self._stored_dtype = np.dtype(
                [(part, f"f{dtype.itemsize // 2}") for part in ("real", "imag")]
            )
        super().__init__(name, node.shape or (), dtype, node.chunks, is_text)
        self._node, self._file_size = node, file_size
        self._layout = node.id.get_create_plist()
        self._filters = [self._layout.get_filter(k)[0] for k in range(self._layout.get_nfilters())]

    @property
    def fill(self) -> Any:
        if self._layout.get_fill_time() == require("h5py", "hdf5").h5d.FILL_TIME_NEVER:
            return np.zeros((), self.dtype)
        return self._as_dtype(self._node.fillvalue)

    def _as_dtype(self, stored: Any) -> Array:
        values = np.asarray(stored, self._stored_dtype)
        return values if values.dtype == self.dtype else values.view(self.dtype)

    def survey(self) -> tuple[int, int]:
        node, ratio = self._node, MAX_RATIO
        if node.is_virtual or self._layout.get_external_count():
            raise ValueError(f"{self.name!r} is kept in another file, which is not followed")
        if {*self._filters} <= {_DEFLATE, _SHUFFLE, _FLETCHER32, _LZF}:
            ratio = MAX_DEFLATE_RATIO if self._filters else 1
        stored = min(node.id.get_storage_size(), self._file_size)
        count = node.id.get_num_chunks() if node.chunks else self.chunk_count * bool(stored)
        if count < self.chunk_count and node.attrs.get(ALL_CHUNKS):
            raise ValueError(f"it is damaged: a chunk of {self.name!r} is missing")
        return count, ratio * stored

    def written_corners(self) -> Any:
        corners: list[Any] = []
        if self._node.chunks:
            self._node.id.chunk_iter(lambda chunk: corners.append(chunk.chunk_offset))
        return corners

    @contextmanager
    def _decoding(self, box: Box) -> Iterator[None]:
        """Check the chunks that HDF5 is about to decode, and name a filter that it lacks."""
        if self._filters and self._filters[-1] in _TRUSTING:
            self._check_headers(box)
        elif self._filters[-1:] == [_LZF] and self._has_one_codec():
            for raw in self._filtered_chunks(box):
                if not self._lzf.is_whole(raw):
                    raise ValueError(f"it is damaged: a chunk of {self.name!r} has a wrong length")
        try:
            yield
        except OSError:
            for k, code in enumerate(self._filters):
                if not require("h5py", "hdf5").h5z.filter_avail(code):
                    title = self._layout.get_filter(k)[3].decode("latin-1").partition(";")[0]
                    raise ValueError(
                        f"{self.name!r} needs the HDF5 filter {code} ({title or 'unnamed'}), which "
                        "is not loaded; install hdf5plugin, and import it before reading"
                    ) from None
            raise

    def _check_headers(self, box: Box) -> None:
        codec, last = _TRUSTING[self._filters[-1]], len(self._filters) - 1
        if codec == "bitshuffle" and not any(self._layout.get_filter(last)[2][4:5]):
            return  # It only shuffles, and adds no header.
        for raw in self._filtered_chunks(box):
            size = decoded_size(self.name, codec, raw, self.dtype.itemsize)
            if self._has_one_codec() and size != self.chunk_bytes and (size or codec != "zstd"):
                raise ValueError(f"it is damaged: a chunk of {self.name!r} claims {size} bytes")

    @cached_property
    def _lzf(self) -> LzfChecker:
        return LzfChecker(self.chunk_bytes)

    def _has_one_codec(self) -> bool:
        """Whether undoing the last filter must give `chunk_bytes` bytes."""
        return {*self._filters[:-1]} <= {_SHUFFLE} and not self.dtype.hasobject

    def _filtered_chunks(self, box: Box) -> Iterator[bytes]:
        """Yield the stored chunks in a box that went through the last filter."""
        last = len(self._filters) - 1
        box += tuple(slice(0, size) for size in self.shape[len(box) :])
        axes = (
            range(x.start - x.start % n, x.stop, n) for x, n in zip(box, self.chunks, strict=True)
        )
        for corner in itertools.product(*axes):
            if self.lacks_chunks() and not self._node.id.get_chunk_info_by_coord(corner).size:
                continue
            skipped, raw = self._node.id.read_direct_chunk(corner)
            # HDF5 has an option to store partial chunks at the edges unfiltered.
            is_edge = any(map(int.__gt__, map(int.__add__, corner, self.chunks), self.shape))
            if not (skipped >> last & 1 or (is_edge and len(raw) == self.chunk_bytes)):
                yield raw

    def read_box(self, box: Box) -> Array:
        with self._decoding(box):
            return self._as_dtype(self._node[box])

    def read_into(self, out: Array, start: int) -> None:
        node, stop = self._node, start + len(out)
        if self.dtype.kind not in "biufc":
            return super().read_into(out, start)
        if self.lacks_chunks():
            out[...] = self.fill  # With FILL_TIME_NEVER, HDF5 would leave these rows unset.
        elif (
            self._filters in ([_DEFLATE], [_SHUFFLE, _DEFLATE])
            and out.ndim == 1
            and out.dtype.kind in "iuf"
            and node.id.get_type() == require("h5py", "hdf5").h5t.py_create(out.dtype)
        ):
            # HDF5 inflates on one thread. Two gain 1.5x to 1.6x for 2 M gzipped entries.
            # A partial chunk at the end is left to HDF5, which alone knows if it is filtered.
            edge = max(min(stop, self.shape[0] - self.shape[0] % self.chunk), start)
            if start < edge:
                firsts = range(start - start % self.chunk, edge, self.chunk)
                in_threads(partial(self._inflate, out[: edge - start], start), firsts)
            out, start = out[edge - start :], edge
        if start < stop:
            with self._decoding((slice(start, stop),)):
                node.read_direct(out.view(self._stored_dtype), np.s_[start:stop])

    def _inflate(self, out: Array, start: int, first: int) -> None:
        """Decode the chunk that begins at row `first` into `out`, which begins at row `start`."""
        skipped, raw = self._node.id.read_direct_chunk((first,))
        applied = [name for k, name in enumerate(self._filters) if not skipped >> k & 1]
        if _DEFLATE in applied:
            raw = zlib.decompress(raw, bufsize=self.chunk_bytes)
        if len(raw) != self.chunk_bytes:
            raise ValueError(f"it is damaged: a chunk of {self.name!r} has {len(raw)} bytes")
        part = out[max(first - start, 0) : first - start + self.chunk]
        used = slice(max(start - first, 0), max(start - first, 0) + len(part))
        if _SHUFFLE not in applied:
            part[...] = np.frombuffer(raw, out.dtype)[used]
            return
        # The shuffle filter stores the first byte of every element, then the second, and so on.
        for byte, plane in enumerate(np.frombuffer(raw, np.uint8).reshape(out.itemsize, -1)):
            part.view(np.uint8)[byte :: out.itemsize] = plane[used]


def linked(group: Any, name: str) -> Any:
    """Return a group's child, or None. Raise if it is a soft or an external link."""
    h5py = require("h5py", "hdf5")
    link = group.get(name, getlink=True) if isinstance(group, h5py.Group) else None
    if link is not None and not isinstance(link, h5py.HardLink):
        path = f"{group.name}/{name}".lstrip("/")
        raise ValueError(f"{path!r} is a link to {link.path!r}, which is not followed")
    return None if link is None else group[name]


class Tree:
    """Items of MATLAB's cells and struct arrays are children named 1, 2, ..., as in version 5."""

    def __init__(self, file: Any) -> None:
        self._file, self._h5py = file, require("h5py", "hdf5")
        self._items: dict[Any, Array | None] = {}

    def _references(self, node: Any) -> Array | None:
        """Return the items of a cell or struct array: references, or dicts of them by field."""
        if node not in self._items:
            kind, items = attribute_text(node.attrs.get("MATLAB_class", "")), None
            if kind == "cell" and node.dtype == self._h5py.ref_dtype:
                items = self._whole(node.name, node).ravel()
            elif kind == "struct" and isinstance(node, self._h5py.Group):
                # A struct array's fields are references that have no class of their own.
                fields = {name: linked(node, name) for name in node}
                if fields and all(
                    isinstance(x, self._h5py.Dataset)
                    and "MATLAB_class" not in x.attrs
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

    def _child(self, node: Any, name: str) -> Any:
        if isinstance(node, dict):
            item = node.get(name)
        elif (items := self._references(node)) is None:
            return linked(node, name)
        else:
            is_item = name.isdecimal() and 0 < int(name) <= len(items)
            item = items[int(name) - 1] if is_item else None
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
            if name == "." or (node := self._child(node, name)) is None:
                return None
        return node

    def paths(self) -> list[str]:
        paths, seen = [""], {hash(self._file["/"])}
        waiting = [(self._file, "", name) for name in reversed(self._names(self._file))]
        while waiting:
            parent, prefix, name = waiting.pop()
            # A damaged node is listed all the same, and gives its error when it is asked for.
            with suppress(OSError, KeyError, RuntimeError, TypeError, ValueError):
                is_group = isinstance(parent, self._h5py.Group)
                link = parent.get(name, getlink=True) if is_group else None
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
        return self._dataset(path, node, True).read_objects()

    def dataset(self, path: str) -> Dataset:
        return self._dataset(path, self._node(path), False)

    def strings(self, path: str, field: str | int | None = None) -> Array:
        node = self._node(path)
        return as_strings(path, hdf5_text.verified(node, self._whole(path, node)), field)


def has_signature(stream: Any, start: int) -> bool:
    """Look at the start, and after a user block, whose size is a power of two from 512."""
    # A compressed stream seeks by decompressing, so it is searched only near its start.
    is_plain = isinstance(getattr(stream, "raw", stream), io.FileIO | io.BytesIO)
    for offset in 0, *(1 << k for k in range(9, 40 if is_plain else 14)):
        stream.seek(start + offset)
        if (found := stream.read(len(_SIGNATURE))) in (_SIGNATURE, b""):
            return bool(found)
    return False


@contextmanager
def open_tree(source: streams.File) -> Iterator[Tree]:
    h5py = require("h5py", "hdf5")
    with ExitStack() as stack:
        if (path := streams.path_of(source)) is not None:
            # Opening by path takes HDF5's lock. If this process has the file open for writing,
            # the flush lets the stream below see what it wrote.
            stack.enter_context(h5py.File(path, "r")).flush()
            source = stack.enter_context(open(path, "rb"))
        yield Tree(stack.enter_context(h5py.File(CheckedStream(source), "r")))
