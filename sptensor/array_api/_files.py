"""npz files, which keep the fill value."""

from typing import Any

from sptensor._io.access import streams
from sptensor._io.containers import npz
from sptensor._io.containers.archive import Archive
from sptensor.array_api._array import Array, convert


def save_npz(file: streams.File, x: Any, compressed: bool = True) -> None:
    """Save an array with its fill value. `sptensor.save_npz` does the same for an `Array`.

    Parameters
    ----------
    file : path or binary file
        Where to write. A path gets the suffix ``.npz`` if it lacks it.
    x : Array or array_like
        The array.
    compressed : bool, default True
        Whether to compress the members.

    Examples
    --------
    >>> import io
    >>> import sptensor.array_api as xp
    >>> xp.save_npz(io.BytesIO(), xp.ones((10**9, 10**9)))
    """
    npz.save_npz(file, convert("save_npz", x), compressed)


def load_npz(file: streams.File) -> Array:
    """Load an array saved by sptensor, SciPy or pydata/sparse, with any fill value.

    Parameters
    ----------
    file : path or binary file
        What to read.

    Returns
    -------
    Array
        The validated array.

    Examples
    --------
    >>> import io
    >>> import sptensor.array_api as xp
    >>> file = io.BytesIO()
    >>> xp.save_npz(file, xp.asarray([1.0, xp.nan], fill_value=xp.nan))
    >>> xp.load_npz(io.BytesIO(file.getvalue()))
    <Array: shape=(2,), dtype=float64, nnz=1, fill_value=nan>
    """
    return npz.load_file(file, load_array)


def load_array(function: str, archive: Archive) -> Array:
    entries, fill, signs = npz.load_with_fill(function, archive)
    array = Array(entries, fill)
    if signs is not None:
        array.__setstate__({"signs": signs})
    return array
