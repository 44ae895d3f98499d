"""Creating empty, diagonal and random arrays, and extracting triangles and nonzeros."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sptensor._arguments.formats import check_format_name, storage_format
from sptensor._arguments.shapes import as_integer, as_shape, as_size
from sptensor._arguments.values import as_values, optional_dtype, unbroadcast
from sptensor._arrays.base import sparray
from sptensor._arrays.docstrings import from_template
from sptensor._arrays.gate import as_cpu_storage
from sptensor._arrays.holder import FORMAT_CLASSES, wrap_as
from sptensor._backend.cpu.arrays import as_contiguous, cast_indices, copy_array
from sptensor._backend.transfer import to_device
from sptensor._core.dtypes import kind
from sptensor._core.storage import Coordinates
from sptensor._ops.construct import random
from sptensor._ops.indexing.diagonals import Band, triangle
from sptensor._ops.shape.reshape import as_matrix
from sptensor._structure import empty
from sptensor._structure.convert import scalar_entries
from sptensor._structure.filters import drop_zeros
from sptensor._structure.promote import result_dtype
from sptensor._typing import Array, DType, Shape

_FLOAT64 = np.dtype(np.float64)
# The default `dtype` of `diags_array`, for which None has another meaning.
_INTEGERS_AS_FLOATS: Any = object()

_TRIANGLE_DOC = """
Parameters
----------
A : sparse array or array_like
    An array with at least one axis. A vector counts as one row, and keeps its shape.
k : int, default: 0
    The offset of the $end diagonal to keep: 0 for the main one, positive above it and
    negative below it.
format : {"coo", "csr", "csc", "bsr", "dia", "dok", "lil"}, optional
    The format of the result, by default COO whatever the format of `A`.

Returns
-------
sparray
    A copy with the shape and dtype of `A`, holding the entries with ``column - row $sign k``.
    Explicit zeros are kept, and so are duplicates unless the change of format sums them.
"""


def zeros(shape: Any, dtype: Any = None, *, format: str = "coo", device: object = None) -> sparray:
    """Return an array with no stored entries.

    Parameters
    ----------
    shape : int or tuple of int
        The shape of the result.
    dtype : dtype, optional
        The dtype of the result, by default float64.
    format : {"coo", "csr", "csc", "bsr", "dia", "dok", "lil"}, default: "coo"
        COO takes any number of axes, and its memory does not depend on the shape. CSR takes one or
        two axes and stores a pointer for each row. CSC takes two, with a pointer for each column.
    device : str or int, optional
        "cpu", "cuda", "cuda:N" or the number of a GPU. By default, the CPU.

    Returns
    -------
    sparray
        An array whose elements are all zero.

    Examples
    --------
    >>> zeros((10**9, 10**9, 3), "float32")
    <coo_array: shape=(1000000000, 1000000000, 3), dtype=float32, nnz=0, device=cpu>
    """
    sizes, target_dtype = (
        as_shape("zeros", "argument #1 'shape'", shape),
        optional_dtype("zeros", dtype),
    )
    storage = empty.empty_storage(
        "zeros", storage_format("zeros", format) or "coo", sizes, target_dtype or _FLOAT64
    )
    return wrap_as("zeros", to_device("zeros", storage, device), format)


def _banded(
    function: str, bands: list[Band], shape: Shape, dtype: DType, format: str | None
) -> sparray:
    format = "csr" if format is None else format
    check_format_name(function, "'format'", format)
    return FORMAT_CLASSES[format]._from_bands(function, bands, shape, dtype)


def eye_array(
    m: int, n: int | None = None, *, k: int = 0, dtype: Any = float, format: str | None = None
) -> sparray:
    """Return a matrix with ones on one diagonal and zeros elsewhere.

    Parameters
    ----------
    m : int
        The number of rows.
    n : int, optional
        The number of columns, by default `m`.
    k : int, default: 0
        The offset of the diagonal: 0 for the main one, positive above it and negative below it.
        A diagonal outside the matrix gives no entries.
    dtype : dtype, default: float
        The dtype of the result.
    format : {"coo", "csr", "csc", "bsr", "dia", "dok", "lil"}, optional
        The format of the result. The default is CSR, where SciPy gives DIA.

    Returns
    -------
    sparray
        A matrix of shape ``(m, n)``.

    See Also
    --------
    diags_array : Any values, on any number of diagonals.

    Examples
    --------
    >>> eye_array(2, 3, k=1, dtype=int).toarray()
    array([[0, 1, 0],
           [0, 0, 1]])
    """
    function = "eye_array"
    rows = as_size(function, "argument #1 'm'", m)
    shape = rows, rows if n is None else as_size(function, "argument #2 'n'", n)
    one = np.ones(1, optional_dtype(function, dtype))
    band = as_integer(function, "'k'", k), one
    return _banded(function, [band], shape, one.dtype, format)


def diags_array(
    diagonals: Any,
    /,
    *,
    offsets: Any = 0,
    shape: Any = None,
    format: str | None = None,
    dtype: Any = _INTEGERS_AS_FLOATS,
) -> sparray:
    """Return a matrix with the given diagonals.

    Parameters
    ----------
    diagonals : array_like or sequence of array_like
        The values of one diagonal if `offsets` is an int, and otherwise one vector for each
        offset. A single number fills its diagonal. Values beyond a diagonal's end are ignored.
    offsets : int or sequence of int, default: 0
        Distinct offsets: 0 is the main diagonal, those above it are positive and those below it
        negative.
    shape : tuple of int, optional
        The numbers of rows and columns. By default, the square that the first diagonal just fits.
    format : {"coo", "csr", "csc", "bsr", "dia", "dok", "lil"}, optional
        The format of the result. The default is CSR, where SciPy gives DIA.
    dtype : dtype or None, optional
        The dtype of the result. If it is left out, integers and bools become float64, as in
        SciPy. None keeps the common dtype of the diagonals.

    Returns
    -------
    sparray
        A matrix with its own copy of the values. Zeros on the diagonals are not stored.

    Raises
    ------
    ValueError
        If the offsets repeat or differ in number from the diagonals, or a diagonal is too short
        or lies outside the shape.

    See Also
    --------
    eye_array : Ones on one diagonal.
    sparray.diagonal, sparray.setdiag : Read or write a diagonal of an existing array.

    Examples
    --------
    >>> diags_array([1, -2, 1], offsets=[-1, 0, 1], shape=(3, 3)).toarray()
    array([[-2.,  1.,  0.],
           [ 1., -2.,  1.],
           [ 0.,  1., -2.]])
    >>> diags_array([4, 5], offsets=1, dtype=None).toarray()
    array([[0, 4, 0],
           [0, 0, 5],
           [0, 0, 0]])
    """
    function, what = "diags_array", "argument #1 'diagonals'"
    target_dtype = None if dtype is _INTEGERS_AS_FLOATS else optional_dtype(function, dtype)
    if not np.iterable(offsets):
        diagonals, offsets = [diagonals], [offsets]
    ks = [as_integer(function, "'offsets'", k) for k in offsets]
    bands = [np.atleast_1d(as_values(function, what, band, target_dtype)) for band in diagonals]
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
    trimmed = []
    for k, band in zip(ks, bands, strict=True):
        length = min(sizes[0] + k, sizes[1] - k, *sizes)
        if length < 0 or 1 != len(band) < length:
            raise ValueError(
                f"{function}: offset {k} with {len(band)} values does not fit the shape {sizes}"
            )
        values = unbroadcast(band[:length])
        as_floats = dtype is _INTEGERS_AS_FLOATS and kind(band.dtype) in "biu"
        trimmed.append((k, values.astype(_FLOAT64) if as_floats else values))
    common_dtype = result_dtype(*(values for _, values in trimmed))
    return _banded(function, trimmed, sizes, common_dtype, format)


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
    """Return an array with random values at distinct, uniformly random positions.

    Parameters
    ----------
    shape : tuple of int
        The shape of the result. The product of the sizes may exceed ``2**63``.
    density : float, default: 0.01
        The fraction of the elements that are stored, from 0 to 1. The number of entries is
        rounded to the nearest integer.
    format : {"coo", "csr", "csc", "bsr", "dia", "dok", "lil"}, default: "coo"
        The format of the result.
    dtype : dtype, optional
        The dtype of the result, by default float64.
    rng : numpy.random.Generator or seed, optional
        The source of randomness. A generator or a seed gives the array that SciPy gives for it.
        By default NumPy's global generator seeds a new one; a ``RandomState`` also only seeds one.
    data_sampler : callable, optional
        Called as ``data_sampler(size=nnz)`` to draw the values. By default floats, and both parts
        of complex numbers, are uniform in [0, 1), and integers over their whole range.
    random_state : numpy.random.Generator or seed, optional
        SciPy's older name for `rng`. Give at most one of the two.

    Returns
    -------
    sparray
        An array without duplicates. The entries of a COO result need not be sorted.

    Raises
    ------
    ValueError
        If `density` is outside [0, 1], or `data_sampler` returns another shape than ``(nnz,)``.

    Examples
    --------
    >>> random_array((100, 200), density=0.05, format="csr", rng=0)
    <csr_array: shape=(100, 200), dtype=float64, nnz=1000, device=cpu>

    Normally distributed values:

    >>> rng = np.random.default_rng(0)
    >>> random_array((10, 10, 10), rng=rng, data_sampler=rng.standard_normal).nnz
    10
    """
    function = "random_array"
    sizes = as_shape(function, "argument #1 'shape'", shape)
    target_dtype = optional_dtype(function, dtype) or _FLOAT64
    storage_format(function, format)
    if not 0 <= density <= 1:
        raise ValueError(f"{function}: 'density' is {density}, but must be from 0 to 1")
    if rng is not None and random_state is not None:
        raise TypeError(f"{function}: give 'rng' or 'random_state', not both")
    generator = random.as_generator(function, random_state if rng is None else rng)
    coords, count = random.distinct_positions(function, sizes, float(density), generator)
    if data_sampler is None:
        data = random.random_values(count, target_dtype, generator)
    else:
        data = as_contiguous(
            as_values(function, "the sampler's result", data_sampler(size=count), target_dtype)
        )
        if data.shape != (count,):
            raise ValueError(
                f"{function}: asked for {count} values, the sampler gave shape {data.shape}"
            )
    return wrap_as(function, Coordinates(data.view(), coords, sizes), format)


def _triangle(function: str, array: Any, k: int, format: str | None, upper: bool) -> sparray:
    storage = as_cpu_storage(function, "argument #1 'A'", array)
    offset = as_integer(function, "argument #2 'k'", k)
    if not storage.shape:
        raise ValueError(f"{function}: argument #1 'A' has no axes")
    kept = triangle(function, storage, offset, upper, storage_format(function, format) or "coo")
    return wrap_as(function, kept, format)


@from_template(_TRIANGLE_DOC, end="highest", sign="<=")
def tril(A: Any, k: int = 0, format: str | None = None) -> sparray:
    """Return the entries on and below a diagonal of the last two axes.

    $template

    See Also
    --------
    triu : The upper triangle.

    Examples
    --------
    >>> a = csr_array([[1, 2, 3], [4, 5, 6]])
    >>> tril(a).toarray()
    array([[1, 0, 0],
           [4, 5, 0]])
    >>> tril(a, k=-1, format="csr")
    <csr_array: shape=(2, 3), dtype=int64, nnz=1, device=cpu>
    """
    return _triangle("tril", A, k, format, upper=False)


@from_template(_TRIANGLE_DOC, end="lowest", sign=">=")
def triu(A: Any, k: int = 0, format: str | None = None) -> sparray:
    """Return the entries on and above a diagonal of the last two axes.

    $template

    See Also
    --------
    tril : The lower triangle.

    Examples
    --------
    >>> triu(csr_array([[1, 2, 3], [4, 5, 6]]), k=1).toarray()
    array([[0, 2, 3],
           [0, 0, 6]])
    """
    return _triangle("triu", A, k, format, upper=True)


def find(A: Any) -> tuple[Array, ...]:
    """Return the indices and the values of the nonzero elements.

    Duplicates are summed first, and explicit zeros are left out. The elements come in C order, that
    is row by row, whatever the format.

    Parameters
    ----------
    A : sparse array or array_like
        An array of any rank. A vector counts as one row.

    Returns
    -------
    tuple of ndarray
        An int64 index array for each axis, and then the values: ``(rows, columns, values)`` for a
        matrix. All are copies.

    See Also
    --------
    sparray.nonzero : The indices alone.

    Examples
    --------
    >>> rows, columns, values = find(csc_array([[0, 7], [8, 0]]))
    >>> rows, columns, values
    (array([0, 1]), array([1, 0]), array([7, 8]))
    """
    entries = drop_zeros(
        scalar_entries(as_matrix("find", as_cpu_storage("find", "argument #1 'A'", A)))
    )
    coords = [cast_indices(x, np.dtype(np.int64), copy=True) for x in entries.coords]
    return *coords, copy_array(entries.data)
