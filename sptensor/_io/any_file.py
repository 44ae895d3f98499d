"""Reading and writing an array in a file of any format."""

from typing import Any

import numpy as np

from sptensor._arguments.indices import as_integers
from sptensor._arrays.base import sparray
from sptensor._core.dtypes import accumulator
from sptensor._core.storage import Coordinates
from sptensor._io import anndata, binsparse, hdf5, matlab, streams
from sptensor._io.arguments import sparse_storage
from sptensor._io.matrix_market import mmwrite
from sptensor._io.members import ArrayInfo, Member
from sptensor._io.npz import save_npz
from sptensor._io.sources import all_members, choose, naming_the_file, open_members
from sptensor._io.tns import write_tns
from sptensor._structure.convert import sparsify_tail
from sptensor._structure.promote import cast_storage
from sptensor._typing import Array

_BINSPARSE_SUFFIXES = (".h5", ".hdf5", ".bsp")
_ANNDATA_SUFFIXES = (".h5ad", ".zarr", ".zarr.zip")


def check_name(function: str, position: int, name: object) -> None:
    if not isinstance(name, str | None):
        raise TypeError(
            f"{function}: argument #{position} 'name' must be a str, not {type(name).__name__}"
        )


def read(
    source: streams.File, name: str | None = None, *, rows: Any = None, progress: bool = False
) -> sparray:
    """Read and validate a sparse array from a file of any format that sptensor knows.

    Those are AnnData's .h5ad and Zarr stores, 10x's .h5, MATLAB's .mat, Binsparse, .npz, Matrix
    Market, .tns and edge lists. HDF5 needs h5py, Zarr needs zarr, and MATLAB's version 4 SciPy.

    Parameters
    ----------
    source : path or file object
        A binary format is told by its contents, and a text format by its header or suffix. A file
        object is left open.
    name : str, optional
        The member to read, such as "layers/counts". By default AnnData's "X", or else the only
        sparse member.
    rows : slice or array_like, optional
        Read ``a[rows]``, for positions or a mask. Of a CSR or dense member in HDF5, Zarr or .npz,
        only what those rows need is read. Other members are read whole first.
    progress : bool, default: False
        Whether to show a progress bar, which needs tqdm.

    Returns
    -------
    sparray
        The array in its stored format, dtype and orientation. A dense matrix becomes CSR.

    Raises
    ------
    ValueError
        If the file is damaged, or has no such member. The message gives the file and the cause, and
        lists the members if one must be chosen.
    IndexError
        If one of `rows` is out of range.

    See Also
    --------
    list_arrays : Say what a file holds.
    write : Write such a file.
    read_edges, read_tns, load_npz : One format each, with more options.
    sptensor.dask.read : Open a file that is larger than memory.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write(f"{folder}/a.npz", csr_array([[1, 0], [0, 2], [3, 0]]))
    ...     read(f"{folder}/a.npz", rows=[2, 0]).toarray()
    array([[3, 0],
           [1, 0]])
    """
    check_name("read", 2, name)
    with open_members("read", source, progress) as members:
        with naming_the_file("read", source):
            member = choose(members, name)
        wanted = None if rows is None else _as_rows(rows, member.info.shape)
        with naming_the_file("read", source):
            return member.load(progress) if wanted is None else _read_rows(member, wanted, progress)


def _as_rows(rows: Any, shape: tuple[int, ...]) -> slice | Array:
    """Return a slice with the step 1, or else checked positions from 0."""
    if not shape:
        raise IndexError("read: 'rows' is given, but the array has no axes")
    size = shape[0]
    if isinstance(rows, slice):
        span = range(size)[rows]
        if span.step == 1:
            return slice(span.start, span.start + len(span))
        return np.arange(span.start, span.stop, span.step)
    if np.ndim(rows) != 1:
        raise TypeError("read: 'rows' must be a slice, or a vector of positions or bools")
    if np.asarray(rows).dtype == bool:
        if len(rows) != size:
            raise IndexError(f"read: 'rows' is a mask of {len(rows)} rows, but there are {size}")
        return np.flatnonzero(rows)
    positions = as_integers("read", "'rows'", rows)
    for k in np.flatnonzero((positions < -size) | (positions >= size))[:1]:
        raise IndexError(f"read: 'rows' holds {positions[k]} at position {k}, but there are {size}")
    return positions.astype(np.int64) % max(size, 1)


def _read_rows(member: Member, rows: slice | Array, progress: bool) -> sparray:
    if member.load_part is None or member.info.format == "csc":
        return member.load(progress)[rows]
    if isinstance(rows, slice):
        return member.load_part(np.array([rows.start]), np.array([rows.stop]), progress)
    distinct, places = np.unique(rows, return_inverse=True)
    starts = distinct[np.diff(distinct, prepend=-2) > 1]
    stops = distinct[np.diff(distinct, append=distinct[-1:] + 2) > 1] + 1
    part = member.load_part(starts, stops, progress)
    return part if np.array_equal(distinct, rows) else part[places]


def list_arrays(source: streams.File) -> dict[str, ArrayInfo]:
    """Say which sparse arrays and dense matrices a file holds.

    For HDF5, Zarr and CSR or CSC in .npz, this reads only their descriptions.

    Parameters
    ----------
    source : path or file object
        A file of any format that `read` takes.

    Returns
    -------
    dict
        For each name that `read` takes, a named tuple of ``shape``, ``dtype``, ``format`` and
        ``nnz``. The format is "dense" for a dense matrix. The only array of a format that has no
        names is under "".

    Raises
    ------
    ValueError
        If the file is damaged.

    See Also
    --------
    read : Read one of them.

    Examples
    --------
    >>> import io
    >>> file = io.BytesIO()
    >>> np.savez(file, adj_data=[1.0], adj_indices=[1], adj_indptr=[0, 1, 1], adj_shape=[2, 2])
    >>> list_arrays(io.BytesIO(file.getvalue()))
    {'adj': ArrayInfo(shape=(2, 2), dtype=dtype('float64'), format='csr', nnz=1)}
    """
    with open_members("list_arrays", source) as members, naming_the_file("list_arrays", source):
        return {name: member.info for name, member in all_members(members).items()}


def write(target: Any, a: Any, name: str | None = None, *, progress: bool = False) -> None:
    """Write a sparse array as a new file, in the format that the suffix names.

    Parameters
    ----------
    target : path
        It is replaced atomically, whatever it held. The suffixes are .h5ad, .zarr and .zarr.zip for
        AnnData; .h5, .hdf5 and .bsp for Binsparse; .mat for MATLAB's version 5; .npz; and .mtx and
        .tns, which may be followed by .gz, .bz2 or .xz.
    a : sparse array or array_like
        The array, on the CPU. AnnData and MATLAB take a matrix, and Binsparse also a vector. These
        three merge duplicates and widen half types, and MATLAB holds only doubles and bools.
    name : str, optional
        For AnnData, "X" by default or a key such as "layers/counts". For MATLAB the variable, by
        default "A". For Binsparse a group, by default the root.
    progress : bool, default: False
        Whether to show a progress bar, which needs tqdm.

    Raises
    ------
    ValueError
        If the suffix is unknown, or the format cannot hold the array or the name.

    See Also
    --------
    read : Read such a file.
    mmwrite, write_tns, save_npz : One format each, with more options.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write(f"{folder}/a.mtx.gz", eye_array(3))
    ...     read(f"{folder}/a.mtx.gz")
    <coo_array: shape=(3, 3), dtype=float64, nnz=3, device=cpu>
    """
    path = check_target(target, name)
    suffix = streams.suffixes(path)[0]
    if suffix == ".tns":
        write_tns(path, a, header="parti", progress=progress)  # The header keeps the shape.
    elif suffix in (".mtx", ".npz"):
        (mmwrite if suffix == ".mtx" else save_npz)(path, a, progress=progress)
    else:
        _write_named(path, a, name, progress)


def check_target(target: Any, name: str | None) -> str:
    """Return the path of a file that `write` can make."""
    check_name("write", 3, name)
    if (path := streams.path_of(target)) is None:
        raise TypeError(f"write: argument #1 'target' must be a path, not {type(target).__name__}")
    path, (suffix, compression) = path.rstrip("/"), streams.suffixes(path)
    if path.lower().endswith((*_ANNDATA_SUFFIXES, *_BINSPARSE_SUFFIXES, ".mat")):
        return path
    if suffix not in (".mtx", ".tns") and (suffix, compression) != (".npz", ""):
        raise ValueError(
            f"write: {path}: the name must end in .h5ad, .zarr, .zarr.zip, .h5, .mat or .npz, or "
            "in .mtx or .tns and perhaps .gz, .bz2 or .xz"
        )
    if name:
        raise ValueError(f"write: argument #3 'name' is {name!r}, but a {suffix} file has no names")
    return path


def _write_named(path: str, a: Any, name: str | None, progress: bool) -> None:
    lowered, storage = path.lower(), sparse_storage("write", "argument #2 'a'", a)
    is_binsparse, rank = lowered.endswith(_BINSPARSE_SUFFIXES), len(storage.shape)
    if rank != 2 and not (rank == 1 and is_binsparse):
        raise ValueError(
            f"write: argument #2 'a' has shape {storage.shape}, but {path} can hold only a "
            f"matrix{' or a vector' * is_binsparse}; .npz and .tns hold any"
        )
    if isinstance(storage, Coordinates):
        storage = sparsify_tail(storage, rank)
    storage = cast_storage(storage, accumulator(storage.data.dtype))
    if lowered.endswith(".mat"):
        matlab.write(path, storage, name or "A")
    elif is_binsparse:
        hdf5.write_tree("write", path, binsparse.nodes(storage, (name or "").strip("/")), progress)
    elif lowered.endswith(".h5ad"):
        hdf5.write_tree("write", path, anndata.nodes(storage, name or "X"), progress)
    else:
        from sptensor._io import zarr

        zarr.write_tree("write", path, anndata.nodes(storage, name or "X"), progress)
