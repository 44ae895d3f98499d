"""Writing groups and datasets to a new HDF5 file, or to a copy of an old one, through h5py."""

import errno
from functools import partial
from typing import Any

from sptensor._arguments.extras import require
from sptensor._io.access.atomic import atomic_write
from sptensor._io.access.progress import progress_bar
from sptensor._io.access.system import system
from sptensor._io.containers import hdf5_text
from sptensor._io.containers.edits import Edit, Node, Plan
from sptensor._io.containers.hdf5 import linked
from sptensor._io.containers.hdf5_checks import CheckedStream
from sptensor._io.containers.hdf5_repack import repack_if_wasteful
from sptensor._typing import Array

# The format of HDF5 1.10 is the first with checksums on all of its headers and chunk indexes.
_CHECKSUMMED = ("v110", "latest")
_CHUNK_BYTES = 1 << 17


def write_tree(path: str, plan: Plan, adds: bool, progress: bool, is_matlab: bool = False) -> None:
    import shutil

    h5py = require("h5py", "hdf5")
    libver = None if is_matlab else _CHECKSUMMED  # Older MATLAB has HDF5 1.8.
    # Without a cache of chunks, a full disk is an error at once, and not as the file is closed.
    options = {"libver": libver, "rdcc_nbytes": 0}
    if not adds:
        with atomic_write(path) as new, h5py.File(new, "w", **options) as file:
            _apply(file, plan(lambda _: None), progress)
        return
    if (old := system.open_without_writers(path)) is None:  # Replacing it would lose their data.
        raise BlockingIOError(errno.EAGAIN, "It is open for writing elsewhere", path)
    with old:
        if not h5py.is_hdf5(path):
            raise ValueError("it is not an HDF5 file")
        with h5py.File(CheckedStream(old), "r") as file:
            edit = plan(partial(_find, file))
        # A copy of the bytes keeps what HDF5's own copying would not, such as references.
        with atomic_write(path, old) as new:
            old.seek(0)
            shutil.copyfileobj(old, new, 1 << 20)
            size = new.tell()
            with h5py.File(CheckedStream(new), "r+", **options) as file:
                # Reading a string loads its global heap. HDF5 then adds new strings to that one,
                # where it would otherwise grow the file by a heap at each write.
                file.attrs.get("encoding-type")
                _apply(file, edit, progress)
                freed = file.id.get_freespace()
            if edit.removed:
                repack_if_wasteful(new, size, freed, libver)


def _find(file: Any, path: str) -> Node | None:
    h5py, node = require("h5py", "hdf5"), file
    for name in filter(None, path.split("/")):
        if not isinstance(node, h5py.Group):
            raise ValueError(f"{node.name[1:]!r} is not a group")
        if (node := linked(node, name)) is None:
            return None
    if isinstance(node, h5py.Group):
        names = [x if isinstance(x, str) else x.decode(errors="replace") for x in node]
        return Node(node.attrs, None, names, h5py.h5o.get_info(node.id).rc > 1)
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
                if array.dtype == object and len(array):
                    hdf5_text.seal(node, map(str.encode, array))
                advance(array.nbytes)
            node.attrs.update(attributes)


def _create_dataset(file: Any, name: str, array: Array) -> Any:
    is_text = array.dtype == object
    options: dict[str, Any] = {"dtype": require("h5py", "hdf5").string_dtype()} if is_text else {}
    if len(array):
        count = -(-array.nbytes // _CHUNK_BYTES)  # Equal chunks leave the last one little padding.
        options["chunks"] = (-(-len(array) // count),)
        # HDF5 refuses Fletcher-32 on strings of variable length, but gzip has a checksum too.
        options |= {"compression": 1} if is_text else {"fletcher32": True}
    return file.create_dataset(name, data=array, **options)
