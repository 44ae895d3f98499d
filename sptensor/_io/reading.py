"""Reading an array, or its labels, from a file of any format."""

from typing import Any

import numpy as np

from sptensor._arguments.indices import as_integers
from sptensor._arrays.base import sparray
from sptensor._io.access import streams
from sptensor._io.access.arguments import check_name
from sptensor._io.containers.members import ArrayInfo, Member
from sptensor._io.labels import labels_of
from sptensor._io.sources import all_members, choose, choose_name, naming_the_file, open_members
from sptensor._typing import Array


def read(
    source: streams.File, name: str | None = None, *, rows: Any = None, progress: bool = False
) -> sparray:
    """Read and validate a sparse array from a file of any format that sptensor knows.

    Those are AnnData's .h5ad and Zarr stores, 10x's .h5 and folders, MATLAB's .mat, Binsparse,
    .npz, Matrix Market, .tns, svmlight and edge lists. HDF5 needs h5py, Zarr needs zarr, and
    MATLAB's version 4 SciPy.

    Parameters
    ----------
    source : path or file object
        A binary format is told by its contents, and a text format by its header or suffix. A file
        object is left open.
    name : str, optional
        The member to read, such as "layers/counts". By default AnnData's "X", or else the only
        sparse member. svmlight has the matrix "X", the default, and the targets "y".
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
    read_labels : Read the names of the rows and columns.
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
        names is under "". A member that cannot be read is left out, with a warning of the cause.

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
        held, _ = all_members("list_arrays", members)
    return {name: member.info for name, member in held.items()}


def read_labels(source: streams.File, name: str | None = None) -> tuple[Array | None, ...]:
    """Read the names along each axis of the array that `read` gives.

    AnnData's are its ``obs_names`` and ``var_names``, or ``raw.var_names`` for "raw/X". 10x's are
    the features' symbols, which may repeat, and the barcodes. The matrix of such a file is not
    read. Other formats have no names.

    Parameters
    ----------
    source : path or file object
        A file or folder of any format that `read` takes.
    name : str, optional
        The member, as in `read`.

    Returns
    -------
    tuple
        For each axis, a NumPy array of ``StringDType``, or None if the file has no names for it, as
        for the columns of "obsm/X_pca".

    Raises
    ------
    ValueError
        If the file is damaged or has no such member, or a name is missing.

    See Also
    --------
    read : Read the array.
    write : Store an array with its labels.

    Examples
    --------
    >>> import h5py, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write(f"{folder}/a.h5ad", csr_array([[1, 0]]), labels=(["cell"], ["CD4", "CD8A"]))
    ...     cells, genes = read_labels(f"{folder}/a.h5ad")
    >>> genes.tolist()
    ['CD4', 'CD8A']
    """
    check_name("read_labels", 2, name)
    with open_members("read_labels", source) as members, naming_the_file("read_labels", source):
        name, member = choose_name(members, name)
        return labels_of(members, name, member.info.shape)
