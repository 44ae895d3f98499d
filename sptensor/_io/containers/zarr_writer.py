"""Writing groups and datasets to a Zarr store, in a folder or a zip file."""

import os
import zipfile
from collections.abc import Mapping
from typing import Any

from sptensor._arguments.extras import require
from sptensor._io.access import streams
from sptensor._io.access.atomic import atomic_folder
from sptensor._io.access.progress import progress_bar
from sptensor._io.containers.archive import new_zip
from sptensor._io.containers.zarr import is_store

_CHUNK_ELEMENTS = 1 << 18


def write_tree(function: str, path: str, nodes: Mapping[str, Any], progress: bool) -> None:
    """As `hdf5_writer.write_tree`, in format 2, which every release of anndata opens."""
    zarr, files = require("zarr", "zarr"), dict[str, Any]()
    is_zipped = path.lower().endswith(".zip")
    if not is_zipped and os.path.exists(path) and not is_store(path) and os.listdir(path):
        raise FileExistsError(f"{function}: {path} is not a Zarr store, so it is not replaced")
    root = zarr.create_group(zarr.storage.MemoryStore(files), zarr_format=2)
    total = sum(array.nbytes for _, array in nodes.values() if array is not None)
    with progress_bar(function, progress, total, "B") as advance:
        for name, (attributes, array) in nodes.items():
            if array is None:
                node = root.require_group(name) if name else root
            else:
                node = root.create_array(
                    name,
                    shape=array.shape,
                    dtype=str if array.dtype == object else array.dtype,
                    chunks=(min(max(len(array), 1), _CHUNK_ELEMENTS),),
                    config={"write_empty_chunks": True},
                )
                node[...] = array
                advance(array.nbytes)
            node.attrs.update(attributes)
    if not is_zipped:
        atomic_folder(path, {key: file.as_numpy_array().data for key, file in files.items()})
        return
    with (
        streams.open_stream(function, path, "write") as stream,
        new_zip(stream, compressed=False) as archive,
    ):
        for key in sorted(files):
            archive.writestr(zipfile.ZipInfo(key), files[key].to_bytes())
