"""Rebuilding an HDF5 file without its unused space, which HDF5 forgets when a file is closed."""

import math
import os
from typing import Any, BinaryIO

import numpy as np

from sptensor._arguments.extras import require
from sptensor._io.containers import hdf5_text
from sptensor._io.containers.hdf5_checks import CheckedStream


def repack_if_wasteful(stream: BinaryIO, old_size: int, freed: int, libver: Any) -> None:
    """Repack if a quarter of the file is free, or its size has just passed a power of 1.25.

    The second rule bounds the holes that earlier writes have left, which HDF5 cannot count.
    """
    import shutil
    import tempfile

    h5py, size = require("h5py", "hdf5"), stream.seek(0, os.SEEK_END)
    if freed < size // 4 and int(math.log(size, 1.25)) <= int(math.log(old_size, 1.25)):
        return
    with tempfile.TemporaryFile(dir=os.path.dirname(stream.name)) as packed:
        with h5py.File(CheckedStream(stream), "r") as old:
            block = old.userblock_size
            is_ordered = bool(old["/"].id.get_create_plist().get_link_creation_order())
            options = {"libver": libver, "userblock_size": block, "track_order": is_ordered}
            try:
                with h5py.File(packed, "w", **options) as new:
                    _copy_objects(old, new)
            except (ValueError, TypeError, KeyError, RuntimeError, OSError):
                return  # Something cannot be copied exactly, so the holes stay.
        packed.seek(block)
        stream.seek(block)
        shutil.copyfileobj(packed, stream, 1 << 20)
        stream.truncate()


def _copy_objects(old: Any, new: Any) -> None:
    h5py = require("h5py", "hdf5")
    h5a, h5o = h5py.h5a, h5py.h5o
    names = ["/"]
    old.visit(names.append)
    by_address = {h5o.get_info(old[name].id).addr: name for name in names}
    if h5o.get_info(old["/"].id).rc > 1:
        raise ValueError("the root has a second name")

    def repointed(value: Any) -> Any:
        """HDF5 does not carry references over, so each is made anew."""
        if isinstance(value, h5py.RegionReference):
            raise TypeError("a reference to a region")
        if isinstance(value, h5py.Reference) and value:
            return new[by_address[h5o.get_info(old[value].id).addr]].ref
        if isinstance(value, np.ndarray) and value.dtype.names:
            for field in value.dtype.names:
                repointed(value[field])
        elif isinstance(value, np.ndarray) and value.dtype == object:
            for at in np.ndindex(value.shape):
                value[at] = repointed(value[at])
        return value

    def has_references(item: Any) -> bool:
        return bool(item.get_type().detect_class(h5py.h5t.REFERENCE))

    for key in old.attrs:
        source = old.attrs.get_id(key)
        target = h5a.create(new["/"].id, source.name, source.get_type().copy(), source.get_space())
        if source.shape is not None:
            values = np.empty(source.shape, source.dtype)
            layout = None if values.dtype.hasobject else source.get_type()
            source.read(values, layout)
            target.write(values, layout)
    # Hard links stay shared only within one call of H5Ocopy, which cannot write to the root. So
    # copy everything into a temporary group, and then move it up.
    holder = os.urandom(8).hex()
    h5o.copy(old.id, b"/", new.id, holder.encode())
    for name in old:
        new.move(f"{holder}/{name}", name)
    del new[holder]
    for name in names:
        node = old[name]
        if hdf5_text.is_sealed(node):  # Its text has moved.
            hdf5_text.seal(new[name], hdf5_text.verified(node, node[...]))
        if isinstance(node, h5py.Dataset) and has_references(node.id) and node.size:
            new[name][...] = repointed(node[...])
        for key in node.attrs:
            if has_references(source := node.attrs.get_id(key)) and source.shape is not None:
                source.read(values := np.empty(source.shape, source.dtype))
                new[name].attrs.get_id(key).write(repointed(values))
