"""A member of a file as a Dask array."""

import os
from functools import partial
from itertools import accumulate, pairwise, product
from typing import Any

import numpy as np

from sptensor._api.creation import zeros
from sptensor._arrays.base import sparray
from sptensor._io.access.arguments import check_name
from sptensor._io.containers.npz_members import NpzMembers
from sptensor._io.sources import choose, naming_the_file, open_members
from sptensor.dask._folder import Folder, as_path
from sptensor.dask._graphs import array_from_tasks, chunk_grid, dask
from sptensor.dask._split import chunks_by_stored_bytes, from_sparse


def read(source: Folder, name: str | None = None, *, chunks: Any = "auto") -> Any:
    """Open an array in a file as a Dask array, which may be larger than memory.

    A CSR, CSC or dense member of HDF5, Zarr or .npz is read and validated chunk by chunk, when it
    is needed. Any other is read now.

    Parameters
    ----------
    source : path
        A file of any format that `sptensor.read` takes. Every worker must see it under the same
        path.
    name : str, optional
        The member, as in `sptensor.read`.
    chunks : int, tuple, dict or str, default: "auto"
        As in `from_sparse`. Splitting the minor axis reads the file once more for each part.

    Returns
    -------
    dask.array.Array
        An array whose chunks are sparse.

    Raises
    ------
    ValueError
        If the file is damaged, or has no such member. Computing raises it too, if a chunk is
        damaged or the file has been replaced since.

    See Also
    --------
    load : Open a folder that `save` wrote.

    Examples
    --------
    >>> import tempfile, sptensor
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     sptensor.write(f"{folder}/a.npz", sptensor.eye_array(4, format="csr"))
    ...     read(f"{folder}/a.npz", chunks=(2, -1)).sum(axis=0).compute()
    array([1., 1., 1., 1.])
    """
    check_name("read", 2, name)
    path = as_path("read", source, "source")
    with open_members("read", path) as members, naming_the_file("read", path):
        name, member = choose(members, name)
        stamp = _stamp(path, name)
        whole = None if member.load_part else member.load(False)
        count = member.most_entries() if member.most_entries else member.info.nnz
    if whole is not None:
        return from_sparse(whole, chunks)
    shape, dtype, format, _ = member.info
    format = format if format != "dense" else "csr" if len(shape) == 2 else "coo"
    stored_bytes = count * (dtype.itemsize + 4)
    sizes = chunks_by_stored_bytes("read", "'chunks'", chunks, shape, dtype, format, stored_bytes)
    key = f"read-sparse-{dask.base.tokenize(path, name, stamp, sizes)}"
    bounds = product(*(pairwise(accumulate(lengths, initial=0)) for lengths in sizes))
    read_chunk = partial(_read_chunk, path, name, stamp)
    # An .npz member may have only a checksum of the whole. One task verifies that, by reading zero
    # rows, and every chunk's task depends on it.
    first = [f"verify-{key}"] if isinstance(members, NpzMembers) else []
    tasks: dict[Any, Any] = {x: (partial(read_chunk, ((0, 0),) * len(shape)),) for x in first}
    tasks |= {
        (key, *position): (partial(read_chunk, ranges), *first)
        for (position, _), ranges in zip(chunk_grid(sizes), bounds, strict=True)
    }
    return array_from_tasks(key, tasks, sizes, zeros((0,) * len(shape), dtype, format=format))


def _stamp(path: str, name: str) -> tuple[int, int]:
    """Return a size and a time that change when the member is replaced."""
    # Replacing a member of a Zarr store need not change the store's own folder.
    member = os.path.join(path, *name.split("/"))
    status = os.stat(member if os.path.isdir(member) else path)
    return status.st_size, status.st_mtime_ns


def _read_chunk(
    path: str,
    name: str,
    stamp: tuple[int, int],
    ranges: tuple[tuple[int, int], ...],
    verified: object = None,
) -> sparray:
    with open_members("read", path) as members, naming_the_file("read", path):
        if isinstance(members, NpzMembers):
            members.is_verified = verified is not None
        _, member = choose(members, name)
        if _stamp(path, name) != stamp or member.load_part is None:
            raise ValueError("it has changed since it was opened")
        major = int(member.info.format == "csc")
        start, stop = ranges[major]
        part = member.load_part(np.array([start]), np.array([stop]), False)
    ranges = (*ranges[:major], (0, stop - start), *ranges[major + 1 :])
    is_whole = all(bounds == (0, size) for bounds, size in zip(ranges, part.shape, strict=True))
    return part if is_whole else part[tuple(slice(*bounds) for bounds in ranges)]
