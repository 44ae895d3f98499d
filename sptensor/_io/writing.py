"""Writing an array to a file of any format."""

from typing import Any

from sptensor._core.dtypes import accumulator
from sptensor._core.storage import Coordinates
from sptensor._io.access import streams
from sptensor._io.access.arguments import check_name, sparse_storage
from sptensor._io.containers import anndata, binsparse, hdf5_writer, matlab
from sptensor._io.containers.npz import save_npz
from sptensor._io.text.matrix_market import mmwrite
from sptensor._io.text.tns import write_tns
from sptensor._structure.convert import sparsify_tail
from sptensor._structure.promote import cast_storage

_BINSPARSE_SUFFIXES = (".h5", ".hdf5", ".bsp")
_ANNDATA_SUFFIXES = (".h5ad", ".zarr", ".zarr.zip")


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
        hdf5_writer.write_tree(
            "write", path, binsparse.nodes(storage, (name or "").strip("/")), progress
        )
    elif lowered.endswith(".h5ad"):
        hdf5_writer.write_tree("write", path, anndata.nodes(storage, name or "X"), progress)
    else:
        from sptensor._io.containers import zarr_writer

        zarr_writer.write_tree("write", path, anndata.nodes(storage, name or "X"), progress)
