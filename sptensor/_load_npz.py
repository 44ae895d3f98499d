"""`load_npz`, which stands above `_io` because a file may hold an Array of `array_api`."""

from typing import Any

from sptensor._arrays.base import sparray
from sptensor._io.access import streams
from sptensor._io.containers import npz
from sptensor._io.containers.archive import Archive


def load_npz(
    file: streams.File, *, mmap_mode: str | None = None, progress: bool = False
) -> sparray:
    """Load and validate an array saved by sptensor, SciPy or pydata/sparse.

    Nothing is ever unpickled.

    Parameters
    ----------
    file : path or binary file object
        The .npz file. A file object is left open.
    mmap_mode : {None, "r"}, optional
        "r" memory-maps an uncompressed file, given by its path, so the values are read-only. The
        indices are still read once to validate them, but checksums are not verified. The file must
        not be changed in place while the array is in use; saving over its path is safe.
    progress : bool, default: False
        Whether to show a progress bar, which needs tqdm.

    Returns
    -------
    sparray
        The array, in the format that was saved. BSR and DIA that SciPy saved become CSR, and
        pydata/sparse's GCXS becomes COO.

    Raises
    ------
    ValueError
        If the file is damaged, holds no valid sparse array, has a fill value other than zero, has
        a newer format version than this release reads, or is compressed and `mmap_mode` is "r".

    See Also
    --------
    save_npz : Write such a file.

    Notes
    -----
    Long double is refused. `sptensor.array_api.load_npz` takes any fill value. Under `mmap_mode`,
    members that another library left unaligned, or stored at another width, are copied.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save_npz(f"{folder}/eye.npz", eye_array(3), compressed=False)
    ...     print(load_npz(f"{folder}/eye.npz", mmap_mode="r").sum())
    3.0
    """
    return npz.load_file(file, _load_as_saved, mmap_mode, progress)


def _load_as_saved(function: str, archive: Archive) -> Any:
    if not npz.has_fill(archive):
        return npz.load_array(function, archive)
    from sptensor.array_api._files import load_array  # Only such a file pays for this import.

    return load_array(function, archive)
