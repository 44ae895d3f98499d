"""Writing groups and datasets to a new HDF5 file, or to a copy of an old one, through h5py."""

import struct
from functools import partial
from typing import Any, BinaryIO

import numpy as np

from sptensor._arguments.extras import require
from sptensor._io.access.atomic import atomic_write
from sptensor._io.access.lock import exclude_hdf5_writers
from sptensor._io.access.progress import progress_bar
from sptensor._io.containers.edits import Edit, Node, Plan
from sptensor._io.containers.hdf5_repack import repack_if_wasteful
from sptensor._typing import Array

# The format of HDF5 1.10 is the first with checksums on all of its headers and chunk indexes.
_CHECKSUMMED = ("v110", "latest")
_CHUNK_BYTES = 1 << 17


def write_tree(path: str, plan: Plan, adds: bool, progress: bool, is_matlab: bool = False) -> None:
    h5py = require("h5py", "hdf5")
    libver = None if is_matlab else _CHECKSUMMED  # Older MATLAB has HDF5 1.8.
    # Without a cache of chunks, a full disk is an error at once, and not as the file is closed.
    options = {"libver": libver, "rdcc_nbytes": 0}
    if not adds:
        with atomic_write(path) as new:
            with h5py.File(new, "w", **options) as file:
                _apply(file, plan(lambda _: None), progress)
                has_heap = _load_heap(file)
            if has_heap:
                _fill_heap(new)
        return
    if not h5py.is_hdf5(path):
        open(path, "rb").close()
        raise ValueError("it is not an HDF5 file")
    with open(path, "rb") as old:
        exclude_hdf5_writers(old)
        with h5py.File(old, "r") as file:
            edit = plan(partial(_find, file))
        # A copy of the bytes keeps what HDF5's own copying would not, such as references.
        with atomic_write(path) as new:
            size = _copy(old, new)
            with h5py.File(new, "r+", **options) as file:
                has_heap = _load_heap(file)
                _apply(file, edit, progress)
                freed = file.id.get_freespace()
            if edit.removed and repack_if_wasteful(new, size, freed, libver) and has_heap:
                _fill_heap(new)


def _load_heap(file: Any) -> bool:
    """Whether AnnData's root has text in a heap. Once that is read, HDF5 adds new text to it."""
    return isinstance(file.attrs.get("encoding-type"), str)


def _fill_heap(stream: BinaryIO) -> None:
    """Fill the free end of the heap that a file starts with, which has no checksum, with ones.

    A damaged length sends HDF5 there. It loops for ever over zeros, but refuses ones.
    """
    stream.seek(0)
    head = stream.read(1 << 17)
    if (start := head.find(b"GCOL\1")) < 0:
        return
    at, end = start + 16, start + struct.unpack_from("<Q", head, start + 8)[0]
    while at + 16 <= end <= len(head):
        number, size = struct.unpack_from("<H6xQ", head, at)
        if number == 0:
            stream.seek(at + 16)
            stream.write(b"\xff" * (end - at - 16))
            return
        at += 16 + size + -size % 8


def _copy(old: BinaryIO, new: BinaryIO) -> int:
    import shutil

    old.seek(0)
    shutil.copyfileobj(old, new, 1 << 20)
    return new.tell()


def _find(file: Any, path: str) -> Node | None:
    h5py, node = require("h5py", "hdf5"), file
    for name in filter(None, path.split("/")):
        if not isinstance(node, h5py.Group):
            raise ValueError(f"{node.name[1:]!r} is not a group")
        if (link := node.get(name, getlink=True)) is None:
            return None
        if not isinstance(link, h5py.HardLink):
            raise ValueError(f"{name!r} is a link to {link.path!r}, which is not followed")
        node = node[name]
    if isinstance(node, h5py.Group):
        return Node(node.attrs, None, [*node], h5py.h5o.get_info(node.id).rc > 1)
    return Node(node.attrs, getattr(node, "shape", None) or (), [])


def _apply(file: Any, edit: Edit, progress: bool) -> None:
    for name in edit.removed:
        del file[name]
    with progress_bar("write", progress, edit.nbytes, "B") as advance:
        for name, (attributes, array) in edit.added.items():
            if array is None:
                node = file.require_group(name or "/")
            else:
                node = _create_dataset(file, name, array)
                advance(array.nbytes)
            node.attrs.update(attributes)


def _create_dataset(file: Any, name: str, array: Array) -> Any:
    if array.dtype == object:
        # Fletcher-32 covers only strings of one length, so they are padded if that is affordable.
        encoded, string = [x.encode() for x in array], require("h5py", "hdf5").string_dtype
        lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
        width = int(lengths.max(initial=1))
        if width * len(array) > 16 * lengths.sum() + (1 << 24):
            return file.create_dataset(name, data=array, dtype=string())
        array = np.array(encoded, string(length=width))
    if not len(array):
        return file.create_dataset(name, data=array)
    count = -(-array.nbytes // _CHUNK_BYTES)  # Chunks are stored whole, so they are made even.
    return file.create_dataset(name, data=array, chunks=(-(-len(array) // count),), fletcher32=True)
