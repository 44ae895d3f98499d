"""Writing an array to a file of any format."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from sptensor._core.dtypes import accumulator
from sptensor._core.storage import Coordinates
from sptensor._io import label_text
from sptensor._io.access import streams
from sptensor._io.access.arguments import check_name, sparse_storage
from sptensor._io.access.lock import one_writer
from sptensor._io.containers import anndata, binsparse, hdf5_writer, matlab_writer
from sptensor._io.containers.npz import save_npz
from sptensor._io.containers.trees import TreeMembers
from sptensor._io.labels import frame_index
from sptensor._io.sources import UNRELATED_ERRORS, open_members
from sptensor._io.text.matrix_market import mmwrite
from sptensor._io.text.tns import write_tns
from sptensor._structure.coalesce import coalesce
from sptensor._structure.convert import sparsify_tail, to_compressed
from sptensor._structure.promote import cast_storage
from sptensor._typing import AnyStorage, Array

_BINSPARSE_SUFFIXES = (".h5", ".hdf5", ".bsp")
_ANNDATA_SUFFIXES = (".h5ad", ".zarr", ".zarr.zip")


def write(
    target: Any,
    a: Any,
    name: str | None = None,
    *,
    labels: Any = None,
    overwrite: bool = False,
    progress: bool = False,
) -> None:
    """Write a sparse array to a file, in the format that the suffix names.

    If the file exists and can hold several members, this one is added or replaced and all else is
    kept. Either way the write is atomic.

    Parameters
    ----------
    target : path
        The suffixes are .h5ad, .zarr and .zarr.zip for AnnData; .h5, .hdf5 and .bsp for Binsparse;
        .mat for MATLAB; .npz; and .mtx and .tns, which may be followed by .gz, .bz2 or .xz. A new
        file has Zarr's format 2 or MATLAB's version 5, and an old one keeps its own.
    a : sparse array or array_like
        The array, on the CPU. AnnData and MATLAB take a matrix, and Binsparse also a vector. These
        three merge duplicates and widen half types, and MATLAB holds only doubles and bools.
    name : str, optional
        For AnnData, "X" by default or a key such as "layers/counts". For MATLAB the variable, by
        default "A". For Binsparse a group, by default the root. For an .npz file that already has
        named members, the prefix of a CSR matrix, as "adj" is in "adj_indptr".
    labels : tuple, optional
        For each axis, a sequence of names or None. Only AnnData has a place for them, where they
        are the names of obs and var, and default to "0", "1" and so on. Numbers and dates become
        text. In an existing file they must equal its names, unless those are the default.
    overwrite : bool, default: False
        Whether to start a new file, and so drop everything that `target` holds.
    progress : bool, default: False
        Whether to show a progress bar, which needs tqdm.

    Raises
    ------
    ValueError
        If the suffix is unknown, the format cannot hold the array, the name or the labels, or the
        array cannot join what the file holds. The file is then unchanged.

    See Also
    --------
    read : Read such a file.
    mmwrite, write_tns, save_npz : One format each, with more options.

    Notes
    -----
    **Adding a member** copies the file, or hard-links the files of a Zarr folder. Threads and
    processes that write to one container take turns, if the file system has locks. These are
    refused:

    - a file that is damaged or is not what its suffix says, and a `name` that holds something other
      than a matrix or passes through a link;
    - in AnnData, a shape that does not fit obs and var, unless only the replaced matrix used that
      axis, and the encoding before anndata 0.7;
    - an .h5 file that is 10x's or AnnData's;
    - in .npz, a `name` if it holds one unnamed array, and no `name` if it holds named ones.

    **Atomic writes.** Here and in the other writers, a path is written as a hidden file or folder
    beside it, which takes its place when it is complete and flushed with ``fsync``. A failure
    leaves at most a stray ``.NAME.*.tmp`` and ``.NAME.lock``. Symbolic links are followed, other
    hard links keep the old contents, and pipes and devices are written directly. The mode, group
    and Linux ACLs stay, as does the owner if root writes. If you are not in the file's group it
    moves to yours, and nobody gains a right by that. Linux exchanges two Zarr folders in one step,
    and elsewhere the path is absent between two renames. A folder that is not a Zarr store is never
    replaced.

    **On Windows** the ACL stays too. A file that is open or mapped, by any program, cannot be
    replaced: that raises PermissionError, and the file is unchanged. A name in a Zarr folder must
    be one that a file can have, and must differ from the others by more than case.

    **Checksums.**

    - HDF5 has Fletcher-32 on data, and the checksummed headers of HDF5 1.10, which readers
      therefore need. AnnData's text attributes and MATLAB 7.3's headers are not covered.
    - Labels in HDF5 have the attribute ``sptensor_crc32``, with a CRC-32 of their pointers into
      HDF5's heaps, and one of their text joined by NULs. The second is ignored once another program
      has changed the pointers, as rewriting a label does.
    - Zarr has Zstandard's checksum on each chunk, and in format 3 also CRC-32C. The attribute
      ``sptensor_all_chunks`` says that no chunk is left out. A folder's JSON is not covered.
    - MATLAB 5 has Adler-32, and version 4 has none. Zip files have CRC-32.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write(f"{folder}/a.mtx.gz", eye_array(3))
    ...     read(f"{folder}/a.mtx.gz")
    <coo_array: shape=(3, 3), dtype=float64, nnz=3, device=cpu>
    """
    path = check_target(target, name)
    if not isinstance(overwrite, bool | np.bool_):
        raise TypeError(f"write: 'overwrite' must be a bool, not {type(overwrite).__name__}")
    is_unlabelled = isinstance(labels, tuple | list) and all(x is None for x in labels)
    if labels is not None and not is_unlabelled and not holds_labels(path):
        raise ValueError(
            f"write: {path} has no place for 'labels'; only .h5ad, .zarr and .zarr.zip have"
        )
    suffix = streams.suffixes(path)[0]
    if suffix == ".tns":
        write_tns(path, a, header="parti", progress=progress)  # The header keeps the shape.
    elif suffix == ".mtx":
        mmwrite(path, a, progress=progress)
    else:
        with one_writer(path):
            adds = not overwrite and _has_contents(path)
            with _advising_overwrite(path, adds):
                _write_member(path, a, name, labels, adds, progress)


def holds_labels(path: str) -> bool:
    """Whether `write` can store labels in a file of this name."""
    return path.lower().rstrip("/" + os.sep).endswith(_ANNDATA_SUFFIXES)


def check_target(target: Any, name: str | None) -> str:
    """Return the path of a file that `write` can make."""
    check_name("write", 3, name)
    if name and not label_text.is_storable(name):
        raise ValueError(f"write: argument #3 'name' is {name!r}, with a NUL or invalid UTF-8")
    if (path := streams.path_of(target)) is None:
        raise TypeError(f"write: argument #1 'target' must be a path, not {type(target).__name__}")
    path, (suffix, compression) = path.rstrip("/" + os.sep), streams.suffixes(path)
    if path.lower().endswith((*_ANNDATA_SUFFIXES, *_BINSPARSE_SUFFIXES, ".mat")):
        return path
    if suffix not in (".mtx", ".tns") and (suffix, compression) != (".npz", ""):
        raise ValueError(
            f"write: {path}: the name must end in .h5ad, .zarr, .zarr.zip, .h5, .mat or .npz, or "
            "in .mtx or .tns and perhaps .gz, .bz2 or .xz"
        )
    if name and suffix != ".npz":
        raise ValueError(f"write: argument #3 'name' is {name!r}, but a {suffix} file has no names")
    return path


def _has_contents(path: str) -> bool:
    """Whether there is anything to add to. `tempfile` makes empty files and folders."""
    if os.path.isdir(path):
        return path.lower().endswith(".zarr") and bool(os.listdir(path))
    return os.path.isfile(path) and os.path.getsize(path) > 0


@contextmanager
def _advising_overwrite(path: str, adds: bool) -> Iterator[None]:
    """Add the path, and the advice to overwrite, to errors that an existing file causes."""
    try:
        yield
    except UNRELATED_ERRORS:
        raise
    except Exception as error:
        cause = str(error).removeprefix(f"write: {path}: ")
        is_about_arguments = cause.startswith(("write: ", "save_npz: "))
        if not adds or is_about_arguments or getattr(error, "errno", None):
            raise
        if type(error) is not ValueError:
            cause = f"it is damaged, or is not what its suffix says ({cause or repr(error)})"
        raise ValueError(
            f"write: {path}: {cause}. It is unchanged; overwrite=True starts a new file, and drops "
            "all that this one holds"
        ) from None


def _write_member(
    path: str, a: Any, name: str | None, labels: Any, adds: bool, progress: bool
) -> None:
    lowered = path.lower()
    if lowered.endswith(".npz"):
        if adds:
            from sptensor._io.containers import npz_writer

            return npz_writer.add(path, a, name, partial(_as_csr, path, a), progress)
        if name:
            raise ValueError(
                f"write: argument #3 'name' is {name!r}, but a new .npz file has no names"
            )
        return save_npz(path, a, progress=progress)
    storage = _as_matrix(path, a)
    if lowered.endswith(".mat"):
        return matlab_writer.write(path, storage, name or "A", adds, progress)
    if lowered.endswith(_BINSPARSE_SUFFIXES):
        plan = binsparse.plan(storage, (name or "").strip("/"))
    else:
        names = label_text.as_text(labels, storage.shape)
        plan = anndata.plan(storage, name or "X", names, partial(_stored_names, path))
    if lowered.endswith((".zarr", ".zip")):
        from sptensor._io.containers import zarr_writer

        return zarr_writer.write_tree(path, plan, adds, progress)
    return hdf5_writer.write_tree(path, plan, adds, progress)


def _stored_names(path: str, axis: str) -> Array:
    with open_members("write", path) as members:
        assert isinstance(members, TreeMembers)
        return np.array(frame_index(members.tree, axis), object)


def _as_csr(path: str, a: Any) -> AnyStorage:
    return coalesce(to_compressed("write", _as_matrix(path, a), "csr"))


def _as_matrix(path: str, a: Any) -> AnyStorage:
    """Return storage with scalar entries, and a dtype that other programs have."""
    storage = sparse_storage("write", "argument #2 'a'", a)
    is_binsparse, rank = path.lower().endswith(_BINSPARSE_SUFFIXES), len(storage.shape)
    if rank != 2 and not (rank == 1 and is_binsparse):
        raise ValueError(
            f"write: argument #2 'a' has shape {storage.shape}, but {path} can hold only a "
            f"matrix{' or a vector' * is_binsparse}; .tns and an .npz of one array hold any"
        )
    if isinstance(storage, Coordinates):
        storage = sparsify_tail(storage, rank)
    return cast_storage(storage, accumulator(storage.data.dtype))
