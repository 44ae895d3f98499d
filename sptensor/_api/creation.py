"""Arrays with a simple pattern, and the parts of an array that have one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sptensor._arguments.formats import optional_format
from sptensor._arguments.shapes import as_integer, as_shape, as_size
from sptensor._arguments.values import as_values, optional_dtype, unbroadcast
from sptensor._arrays.base import sparray
from sptensor._arrays.gate import as_storage
from sptensor._arrays.holder import wrap
from sptensor._backend.cpu.arrays import as_contiguous, copy_array
from sptensor._backend.transfer import to_device
from sptensor._core.dtypes import kind
from sptensor._core.storage import Coordinates
from sptensor._ops.construct import random
from sptensor._ops.indexing.diagonals import banded, triangle
from sptensor._ops.shape.reshape import as_matrix
from sptensor._structure import convert, empty
from sptensor._structure.convert import scalar_entries
from sptensor._structure.filters import drop_zeros
from sptensor._structure.promote import result_dtype
from sptensor._typing import Array

_DOUBLE = np.dtype(np.float64)
_AS_FLOATS: Any = object()


def zeros(shape: Any, dtype: Any = None, *, format: str = "coo", device: object = None) -> sparray:
    """Return an array with no entries, by default of float64."""
    sizes, wanted = as_shape("zeros", "argument #1 'shape'", shape), optional_dtype("zeros", dtype)
    storage = empty.empty_storage(
        "zeros", optional_format("zeros", format) or "coo", sizes, wanted or _DOUBLE
    )
    return wrap(to_device("zeros", storage, device))


def eye_array(
    m: int, n: int | None = None, *, k: int = 0, dtype: Any = float, format: str | None = None
) -> sparray:
    """Return an `m` by `n` matrix with ones on its `k`-th diagonal, by default as a `csr_array`."""
    function = "eye_array"
    rows = as_size(function, "argument #1 'm'", m)
    shape = rows, rows if n is None else as_size(function, "argument #2 'n'", n)
    one = np.ones(1, optional_dtype(function, dtype))
    band = as_integer(function, "'k'", k), one
    return wrap(
        banded(function, [band], shape, one.dtype, optional_format(function, format) or "csr")
    )


def diags_array(
    diagonals: Any,
    /,
    *,
    offsets: Any = 0,
    shape: Any = None,
    format: str | None = None,
    dtype: Any = _AS_FLOATS,
) -> sparray:
    """Return a matrix with the given diagonals, by default as a `csr_array`.

    Parameters
    ----------
    diagonals : array_like, or a sequence of them
        One for each offset. A single number fills its diagonal.
    offsets : int or sequence of int
        0 is the main diagonal, and those above it are positive.
    shape : tuple of int, optional
        By default, the square that the first diagonal just fits.
    format : {"coo", "csr", "csc"}, optional
    dtype : dtype, optional
        Left out, integers become float64, as in SciPy. None keeps them.

    Examples
    --------
    >>> diags_array([1, -2, 1], offsets=[-1, 0, 1], shape=(3, 3)).toarray()
    array([[-2.,  1.,  0.],
           [ 1., -2.,  1.],
           [ 0.,  1., -2.]])
    """
    function, what = "diags_array", "argument #1 'diagonals'"
    wanted = None if dtype is _AS_FLOATS else optional_dtype(function, dtype)
    given, places = (diagonals, offsets) if np.iterable(offsets) else ([diagonals], [offsets])
    ks = [as_integer(function, "'offsets'", k) for k in places]
    bands = [np.atleast_1d(as_values(function, what, band, wanted)) for band in given]
    if (
        not bands
        or len(bands) != len(ks)
        or len(set(ks)) < len(ks)
        or any(x.ndim > 1 for x in bands)
    ):
        raise ValueError(f"{function}: {what} must hold a vector for each of some distinct offsets")
    sizes = as_shape(
        function, "'shape'", (len(bands[0]) + abs(ks[0]),) * 2 if shape is None else shape
    )
    if len(sizes) != 2:
        raise ValueError(f"{function}: 'shape' is {sizes}, but must have 2 sizes")
    fitted = []
    for k, band in zip(ks, bands, strict=True):
        length = min(sizes[0] + k, sizes[1] - k, *sizes)
        if length < 0 or 1 != len(band) < length:
            raise ValueError(
                f"{function}: offset {k} with {len(band)} values does not fit the shape {sizes}"
            )
        values = unbroadcast(band[:length])
        as_floats = dtype is _AS_FLOATS and kind(band.dtype) in "biu"
        fitted.append((k, values.astype(_DOUBLE) if as_floats else values))
    common = result_dtype(*(values for _, values in fitted))
    return wrap(banded(function, fitted, sizes, common, optional_format(function, format) or "csr"))


def random_array(
    shape: Any,
    *,
    density: float = 0.01,
    format: str | None = "coo",
    dtype: Any = None,
    rng: Any = None,
    data_sampler: Callable[..., Any] | None = None,
    random_state: Any = None,
) -> sparray:
    """Return an array with random values at distinct random positions.

    Parameters
    ----------
    shape : tuple of int
    density : float
        The share of the elements that are stored.
    format : {"coo", "csr", "csc"}
    dtype : dtype, optional
    rng : Generator or seed, optional
        It gives the array that SciPy gives. By default NumPy's global generator seeds a new one.
    data_sampler : callable, optional
        Called as ``data_sampler(size=nnz)`` for the values. By default floats are uniform in
        [0, 1), and integers over their whole range.
    random_state
        SciPy's older name for `rng`.
    """
    function = "random_array"
    sizes, wanted = (
        as_shape(function, "argument #1 'shape'", shape),
        optional_dtype(function, dtype) or _DOUBLE,
    )
    format = optional_format(function, format) or "coo"
    if not 0 <= density <= 1:
        raise ValueError(f"{function}: 'density' is {density}, but must be from 0 to 1")
    if rng is not None and random_state is not None:
        raise TypeError(f"{function}: give 'rng' or 'random_state', not both")
    generator = random.as_generator(function, random_state if rng is None else rng)
    coords, count = random.distinct_positions(function, sizes, float(density), generator)
    if data_sampler is None:
        data = random.random_values(count, wanted, generator)
    else:
        data = as_contiguous(
            as_values(function, "the sampler's result", data_sampler(size=count), wanted)
        )
        if data.shape != (count,):
            raise ValueError(
                f"{function}: asked for {count} values, the sampler gave shape {data.shape}"
            )
    return wrap(convert.convert(function, Coordinates(data.view(), coords, sizes), format))


def _triangle(function: str, array: Any, k: int, format: str | None) -> sparray:
    storage, offset = (
        as_storage(function, "argument #1 'A'", array),
        as_integer(function, "argument #2 'k'", k),
    )
    if not storage.shape:
        raise ValueError(f"{function}: argument #1 'A' has no axes")
    return wrap(
        triangle(
            function,
            storage,
            offset,
            function == "triu",
            optional_format(function, format) or "coo",
        )
    )


def tril(A: Any, k: int = 0, format: str | None = None) -> sparray:
    """Return the entries on and below the `k`-th diagonal of the last two axes.

    By default the result is a `coo_array`.
    """
    return _triangle("tril", A, k, format)


def triu(A: Any, k: int = 0, format: str | None = None) -> sparray:
    """Return the entries on and above the `k`-th diagonal of the last two axes.

    By default the result is a `coo_array`.
    """
    return _triangle("triu", A, k, format)


def find(A: Any) -> tuple[Array, ...]:
    """Return an index array for each axis and then the values, of the elements that are not zero.

    They come row by row, and the indices are int64. A vector counts as one row.

    Examples
    --------
    >>> [part.tolist() for part in find(csc_array([[0, 7], [8, 0]]))]
    [[0, 1], [1, 0], [7, 8]]
    """
    entries = drop_zeros(
        scalar_entries(as_matrix("find", as_storage("find", "argument #1 'A'", A)))
    )
    coords = [copy_array(x) if x.dtype == np.int64 else x.astype(np.int64) for x in entries.coords]
    return *coords, copy_array(entries.data)
