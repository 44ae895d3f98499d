"""Reading an array, or its labels, from a file of any format."""

from typing import Any

import numpy as np

from sptensor._arguments.indices import as_integers
from sptensor._arrays.base import sparray
from sptensor._io.access import streams
from sptensor._io.access.arguments import check_name
from sptensor._io.containers.members import ArrayInfo, Member
from sptensor._io.labels import labels_of
from sptensor._io.sources import all_members, choose, naming_the_file, open_members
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

    Notes
    -----
    **Formats.** These are read besides the ones that have a function of their own:

    - AnnData in its old and new encodings, in HDF5 or in Zarr 2 or 3, which may be zipped.
    - 10x's .h5 of versions 2 and 3, as CSC, and its folders with ``matrix.mtx`` or
      ``matrix.mtx.gz``, as COO. Both are features by barcodes. A prefix, as in GEO's
      ``GSM1_matrix.mtx.gz``, is the member's name.
    - MATLAB 4 to 7.3. A struct's field is named as in "Problem/A", and a cell's item as in "C/1".
    - Binsparse 0.1 in HDF5: the predefined formats, with structure and iso values, and no fill but
      zero.
    - .npz with members such as ``adj_indptr``, whose prefix is the name. It is CSR, unless only CSC
      fits the shape.
    - Edge lists named .txt, .csv, .tsv, .edges, .edgelist, .el or ``out.*``.
    - svmlight, named .svm, .svmlight or .libsvm, or told by its contents.

    AnnData without "X" needs a `name`, unless it holds just one matrix. For HDF5 filters such as
    Blosc, import hdf5plugin first. With `rows`, an .npz file that is compressed, or that another
    library saved, is still read through once for its checksum.

    **svmlight** is held in memory whole. It has the member "qid" if there are query ids. If any
    line has several labels or none, "y" is a matrix with a one in column k for the label k. Empty
    columns at the end are not recorded, and `~sparray.resize` restores them. Indices start at 1,
    unless the file holds an index 0 or scikit-learn's comment ``# Column indices are zero-based``.
    scikit-learn counts from 0 by default, but writes that comment only if it is given a
    ``comment``. A file whose first column is empty then reads one column to the left, as in
    scikit-learn's own reader, so dump with ``zero_based=False`` or a comment.

    **Text** follows these rules, in `mmread`, `read_tns` and `read_edges` too:

    - Lines end in LF, CRLF or CR, and hold up to 1,048,576 bytes. Blank lines and indents are
      ignored, and spaces or tabs separate tokens. A token that starts with ``%`` or ``#`` begins a
      comment.
    - The encoding is ASCII, UTF-8, or UTF-16 with a byte-order mark. Comments may hold other bytes.
    - Reals are correctly rounded, half types by way of float64. ``+1.5``, ``.01``, ``12.``,
      ``2.5D+02``, ``inf`` and ``nan`` are read. One too large for the dtype is refused, and one too
      small rounds to zero.
    - Integers and indices are exact, in any spelling such as ``3e+05``. A fraction, or a value that
      the dtype cannot hold, is refused.
    - The rank is from 1 to 64. Arrays grow with the entries found, so a false count in a header
      costs no memory.

    **Damage.** Every checksum of what is read is verified. A chunk that was never written holds the
    fill value, and costs nothing in a dense array of zeros. But it is an error if one is missing
    from sparse indices in HDF5 or from a store that sptensor wrote, or if fill values would take
    over 256 MB and 16 times what was written. Links to other files and HDF5's soft links are not
    followed.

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
            _, member = choose(members, name)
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
    # Read each run of consecutive rows as one range, and then put the rows in the order asked for.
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

    Notes
    -----
    "X" and the layers have the names of obs for rows and of var for columns. Members of obsm and
    varm have them for rows alone, and those of obsp and varp for both axes. 10x's ATAC features are
    peaks, such as "chr1:10-20".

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
        name, member = choose(members, name)
        return labels_of(members, name, member.info.shape)
