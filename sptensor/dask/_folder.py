"""A Dask array as a folder with an npz file for each chunk."""

import os
import shutil
import struct
import zipfile
import zlib
from contextlib import suppress
from functools import partial
from typing import IO, Any

from sptensor._api.creation import zeros
from sptensor._arguments.values import as_dtype
from sptensor._arrays.base import sparray
from sptensor._arrays.holder import wrap
from sptensor._io.access.arguments import sparse_storage
from sptensor._io.access.streams import path_of
from sptensor._io.containers.npz import load_array, load_file, save_npz
from sptensor._typing import Shape
from sptensor.dask import _manifest
from sptensor.dask._graphs import array_from_tasks, chunk_grid, da, dask, known_chunks

Folder = str | bytes | os.PathLike[Any]


def save(folder: Folder, x: Any, compressed: bool = True) -> None:
    """Compute a Dask array, and save it as a folder with an .npz file for each chunk.

    Each chunk is written by the worker that computes it. An array that was saved in the folder
    before stays whole until the new one is complete, so an array may be saved over its own source.
    Other files in the folder are left alone.

    Parameters
    ----------
    folder : path
        A local path, which is created if necessary. Every worker must see it under the same path.
    x : dask.array.Array
        The array, with chunks of known sizes. Dense chunks are saved as COO.
    compressed : bool, default: True
        Whether to compress the chunks, as in `sptensor.save_npz`.

    Raises
    ------
    TypeError
        If `x` is not a Dask array.
    ValueError
        If the sizes of the chunks are unknown, or the computed chunks have other shapes than those
        or differ in dtype.

    See Also
    --------
    load : Open such a folder.

    Notes
    -----
    This writes a new subfolder, replaces ``sptensor.json``, and only then deletes the old
    subfolder. A killed save leaves a ``chunks-*`` subfolder that ``sptensor.json`` does not name,
    which you may delete.

    **Format version 1.** Every later release opens it, and a release refuses a version newer than
    its own. The chunk at place (2, 0) is the file ``2.0.npz`` of `sptensor.save_npz`, and with no
    axes it is ``0.npz``. ``sptensor.json`` is an object with these members:

    - ``version``: 1.
    - ``directory``: the subfolder, ``chunks-`` and 16 hexadecimal digits.
    - ``format``: "coo", "csr" or "csc"; "coo" also if the chunks differ.
    - ``dtype``: the name of every chunk's dtype.
    - ``chunks``: for each axis, a list of the chunks' sizes.
    - ``checksums``: for each chunk in C order, the CRC-32 of its members' CRC-32s, taken in the
      archive's order as little-endian 32-bit integers.

    Examples
    --------
    >>> import os, tempfile, sptensor
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(folder, from_sparse(sptensor.eye_array(4), (2, -1)))
    ...     "sptensor.json" in os.listdir(folder)
    True
    """
    root = as_path("save", folder)
    if not isinstance(x, da.Array):
        raise TypeError(
            f"save: argument #2 'x' must be a Dask array, not {type(x).__name__}; "
            "call from_sparse() first"
        )
    chunks = known_chunks("save", "argument #2 'x'", x)
    as_dtype("save", "the dtype of argument #2 'x'", x.dtype)
    name = _manifest.new_directory()
    directory = os.path.join(root, name)
    os.makedirs(directory)
    try:
        blocks, write = x.to_delayed().flat, dask.delayed(_write_chunk)
        tasks = [
            write(block, _chunk_path(directory, position), shape, compressed)
            for block, (position, shape) in zip(blocks, chunk_grid(chunks), strict=True)
        ]
        formats, dtypes, checksums = zip(*dask.compute(*tasks), strict=True)
        # Take the dtype from the computed chunks, as `x.dtype` is only Dask's inference.
        if len(set(dtypes)) > 1:
            raise ValueError(f"save: argument #2 'x' has chunks of dtypes {sorted(set(dtypes))}")
        format = formats[0] if len(set(formats)) == 1 else "coo"
        old = _directory_in_use(root)
        _manifest.write(root, _manifest.Manifest(name, format, dtypes[0], chunks, checksums))
    except BaseException:
        if _directory_in_use(root) != name:  # An interrupt may come just after the replacement.
            shutil.rmtree(directory, ignore_errors=True)
        raise
    if old:
        shutil.rmtree(os.path.join(root, old), ignore_errors=True)


def load(folder: Folder) -> Any:
    """Open a folder that `save` wrote, as a Dask array.

    Only the folder's manifest is read now. Each chunk is read and validated when it is needed, so
    the array may be larger than memory.

    Parameters
    ----------
    folder : path
        A local path. Every worker must see the folder under the same path.

    Returns
    -------
    dask.array.Array
        An array with the saved shape, dtype and chunk sizes, whose chunks are sparse.

    Raises
    ------
    FileNotFoundError
        If there is no such folder.
    ValueError
        If no save finished there, the manifest is invalid, or a chunk is missing. Computing raises
        it too, if a chunk is damaged or the folder has been saved over since.

    See Also
    --------
    save : Write such a folder.

    Examples
    --------
    >>> import tempfile, sptensor
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(folder, from_sparse(sptensor.eye_array(4), (2, -1)))
    ...     (load(folder) @ np.arange(4)).compute()
    array([0., 1., 2., 3.])
    """
    root = as_path("load", folder)
    manifest = _manifest.read("load", root)
    directory = os.path.join(root, manifest.directory)
    present = set(os.listdir(directory) if os.path.isdir(directory) else ())
    name = f"load-sparse-{dask.base.tokenize(root, tuple(manifest))}"
    tasks = {}
    for (position, shape), checksum in zip(
        chunk_grid(manifest.chunks), manifest.checksums, strict=True
    ):
        path = _chunk_path(directory, position)
        if os.path.basename(path) not in present:
            raise ValueError(f"load: the chunk {path} is missing")
        tasks[name, *position] = (partial(_read_chunk, path, shape, manifest.dtype, checksum),)
    meta = zeros((0,) * len(manifest.chunks), manifest.dtype, format=manifest.format)
    return array_from_tasks(name, tasks, manifest.chunks, meta)


def as_path(function: str, folder: object, name: str = "folder") -> str:
    path = path_of(folder)
    if path is None:
        raise TypeError(
            f"{function}: argument #1 {name!r} must be a path, not {type(folder).__name__}"
        )
    if not path or "://" in path:
        raise ValueError(f"{function}: argument #1 {name!r} is {path!r}, but must be a local path")
    return os.path.realpath(path)  # A worker may have another working directory.


def _chunk_path(directory: str, position: tuple[int, ...]) -> str:
    return os.path.join(directory, f"{'.'.join(map(str, position or [0]))}.npz")


def _directory_in_use(root: str) -> str | None:
    with suppress(OSError, ValueError):
        return _manifest.read("save", root).directory
    return None


def _checksum(file: str | IO[bytes]) -> int:
    """Return the CRC-32 of an archive's member checksums, which `load_npz` itself verifies."""
    with zipfile.ZipFile(file) as archive:
        return zlib.crc32(b"".join(struct.pack("<I", x.CRC) for x in archive.infolist()))


def _write_chunk(chunk: Any, path: str, shape: Shape, compressed: bool) -> tuple[str, str, int]:
    what = f"the chunk for {os.path.basename(path)}"
    array = wrap(sparse_storage("save", what, chunk))
    if array.shape != shape:
        raise ValueError(f"save: {what} has shape {array.shape}, but 'x.chunks' says {shape}")
    save_npz(path, array, compressed)
    return array.format, array.dtype.name, _checksum(path)


def _read_chunk(path: str, shape: Shape, dtype: str, checksum: int) -> sparray:
    try:
        with open(path, "rb") as file:
            chunk, found = load_file(file, load_array), _checksum(file)
    except FileNotFoundError:
        raise ValueError(
            f"load: the chunk {path} is missing: the folder was saved over since it was loaded, "
            "or this worker cannot see it"
        ) from None
    if (chunk.shape, chunk.dtype.name) != (shape, dtype):
        raise ValueError(
            f"load: {path} has shape {chunk.shape} and dtype {chunk.dtype}, "
            f"but {_manifest.NAME} says {shape} and {dtype}"
        )
    if found != checksum:
        raise ValueError(
            f"load: {path} is not the chunk that was saved there: its checksum differs"
        )
    return chunk
