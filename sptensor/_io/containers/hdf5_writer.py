"""Writing groups and datasets to an HDF5 file, through h5py."""

from collections.abc import Mapping
from typing import Any

from sptensor._arguments.extras import require
from sptensor._io.access import streams
from sptensor._io.access.progress import progress_bar


def write_tree(function: str, path: str, nodes: Mapping[str, Any], progress: bool) -> None:
    """Write each node, which is its attributes and either an array or None for a group."""
    h5py = require("h5py", "hdf5")
    total = sum(array.nbytes for _, array in nodes.values() if array is not None)
    with (
        streams.open_stream(function, path, "write") as stream,
        progress_bar(function, progress, total, "B") as advance,
        h5py.File(stream, "w") as file,
    ):
        for name, (attributes, array) in nodes.items():
            if array is None:
                node = file.require_group(name or "/")
            else:
                dtype = h5py.string_dtype() if array.dtype == object else array.dtype
                node = file.create_dataset(name, data=array, dtype=dtype)
                advance(array.nbytes)
            node.attrs.update(attributes)
