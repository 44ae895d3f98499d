"""Making arrays. A constant array stores nothing, whatever its shape."""

from typing import Any

import numpy as np

from sptensor._api.creation import eye_array
from sptensor._arguments.shapes import as_integer, as_shape
from sptensor._arguments.values import as_values, optional_dtype
from sptensor._ops.indexing.diagonals import triangle
from sptensor.array_api._array import (
    Array,
    check_device,
    constant,
    convert,
    is_sparse,
    new,
    with_fill,
)
from sptensor.array_api._declare import standard
from sptensor.array_api._manipulation import broadcast_arrays, reshape


@standard()
def asarray(
    obj: Any,
    /,
    dtype: Any = None,
    *,
    device: object = None,
    copy: bool | None = None,
    fill_value: Any = None,
) -> Array:
    """Convert a dense array, or a sparse one of sptensor, SciPy, PyTorch or pydata/sparse.

    A dense array or an `Array` keeps its elements, and those equal to `fill_value` are left out.
    Another sparse array keeps its entries, and its unstored elements become `fill_value` if that is
    given. Values are shared with an array of sptensor unless it has duplicates, which are summed,
    and with another library's only if `copy` is False.

    >>> xp.asarray([1.0, xp.nan, 3.0], fill_value=xp.nan)
    <Array: shape=(3,), dtype=float64, nnz=2, fill_value=nan>
    >>> xp.asarray(st.csr_array([[0, 5], [0, 0]]), fill_value=-1).toarray()
    array([[-1,  5],
           [-1, -1]])
    """
    check_device("asarray", device)
    x = convert("asarray", obj, fill_value, optional_dtype("asarray", dtype), copy)
    if copy is False and x is not obj:
        given = getattr(obj, "data", None) if is_sparse(obj) else None
        if not isinstance(given, np.ndarray) or (x.nnz and not np.may_share_memory(given, x.data)):
            raise ValueError("asarray: 'copy' is False, but this conversion copies the values")
    return x


@standard()
def from_dlpack(x: Any, /, *, device: object = None, copy: bool | None = None) -> Array:
    """Convert an array that speaks DLPack.

    >>> xp.from_dlpack(np.eye(3))
    <Array: shape=(3, 3), dtype=float64, nnz=3, fill_value=0.0>
    """
    if isinstance(x, Array):
        return asarray(x, device=device, copy=copy)
    if copy is False:
        raise BufferError("from_dlpack: 'copy' is False, but a dense array must be copied")
    return asarray(np.from_dlpack(x), device=device)


def _full(function: str, shape: Any, value: Any, dtype: Any, device: object) -> Array:
    check_device(function, device)
    fill = as_values(function, "'fill_value'", value, optional_dtype(function, dtype))
    if fill.ndim:
        raise TypeError(f"{function}: 'fill_value' must be a number, not an array")
    return constant(fill[()], as_shape(function, "'shape'", shape))


def _like(function: str, x: Any, value: Any, dtype: Any, device: object, shape: Any) -> Array:
    x = convert(function, x)
    dtype, shape = x.dtype if dtype is None else dtype, x.shape if shape is None else shape
    return _full(function, shape, value, dtype, device)


@standard(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, *, device: object = None) -> Array:
    """Return an array whose elements all have one value.

    >>> xp.full((10**9, 10**9), xp.nan)
    <Array: shape=(1000000000, 1000000000), dtype=float64, nnz=0, fill_value=nan>
    """
    return _full("full", shape, fill_value, dtype, device)


@standard(np.full_like)
def full_like(
    x: Any, /, fill_value: Any, dtype: Any = None, *, device: object = None, shape: Any = None
) -> Array:
    """Return an array like `x` whose elements all have one value.

    >>> xp.full_like(x, 7)
    <Array: shape=(2, 3), dtype=int64, nnz=0, fill_value=7>
    """
    return _like("full_like", x, fill_value, dtype, device, shape)


def _constant_pair(name: str, value: float) -> tuple[Any, Any]:
    """Return a function such as `ones`, and its `ones_like`."""

    def shaped(shape: Any, dtype: Any = None, *, device: object = None) -> Array:
        return _full(name, shape, value, dtype, device)

    def like(x: Any, /, dtype: Any = None, *, device: object = None, shape: Any = None) -> Array:
        return _like(f"{name}_like", x, value, dtype, device, shape)

    for function, suffix, argument in ((shaped, "", "(2, 3)"), (like, "_like", "x / 2")):
        function.__name__ = function.__qualname__ = name + suffix
        function.__doc__ = (
            f"Return an array{suffix and ' like `x`'} whose elements are all {value:g}.\n\n"
            f">>> xp.{name}{suffix}({argument})\n"
            f"<Array: shape=(2, 3), dtype=float64, nnz=0, fill_value={value}>"
        )
        standard(getattr(np, name + suffix))(function)
    return shaped, like


empty, empty_like = _constant_pair("empty", 0.0)
zeros, zeros_like = _constant_pair("zeros", 0.0)
ones, ones_like = _constant_pair("ones", 1.0)


@standard(np.arange)
def arange(
    start: Any, /, stop: Any = None, step: Any = 1, *, dtype: Any = None, device: object = None
) -> Array:
    """Return evenly spaced values below `stop`. They are all stored.

    >>> xp.arange(1, 7, 2).toarray()
    array([1, 3, 5])
    """
    return asarray(np.arange(start, stop, step, dtype=dtype), device=device)


@standard()
def linspace(
    start: Any,
    stop: Any,
    /,
    num: int,
    *,
    dtype: Any = None,
    device: object = None,
    endpoint: bool = True,
) -> Array:
    """Return `num` evenly spaced values. They are all stored.

    >>> xp.linspace(0, 1, 3).toarray()
    array([0. , 0.5, 1. ])
    """
    return asarray(np.linspace(start, stop, num, endpoint, dtype=dtype), device=device)


@standard()
def eye(
    n_rows: int, n_cols: Any = None, /, *, k: int = 0, dtype: Any = None, device: object = None
) -> Array:
    """Return a matrix with ones on a diagonal.

    >>> xp.eye(2, 3, k=1).toarray()
    array([[0., 1., 0.],
           [0., 0., 1.]])
    """
    dtype = float if dtype is None else dtype
    return asarray(eye_array(n_rows, n_cols, k=k, dtype=dtype, format="coo"), device=device)


@standard(np.meshgrid, returns="tuple of Array")
def meshgrid(*arrays: Any, indexing: str = "xy") -> tuple[Array, ...]:
    """Broadcast vectors to a grid, each along its own axis.

    >>> xp.meshgrid(x[0], x[1])[0].toarray()
    array([[0, 2, 0],
           [0, 2, 0],
           [0, 2, 0]])
    """
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: 'indexing' is {indexing!r}, but must be 'xy' or 'ij'")
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    shapes = [[-1 if k == axis else 1 for k in range(len(arrays))] for axis in axes]
    return broadcast_arrays(*map(reshape, arrays, shapes))


def _triangle(function: str, x: Any, k: int, upper: bool) -> Array:
    x, k = convert(function, x), as_integer(function, "'k'", k)
    if x.ndim < 2:
        raise ValueError(f"{function}: the array must have two axes, but has shape {x.shape}")
    zero = x.dtype.type(0)
    x = with_fill(function, x, zero)
    entries = triangle(function, x._entries(function), k, upper, "coo")
    return new(entries, zero, zeros=x._zeros and x._zeros.triangle(x.shape, k, upper, zero))


@standard(np.tril)
def tril(x: Any, /, k: int = 0) -> Array:
    """Set the elements above a diagonal of the last two axes to zero.

    >>> xp.tril(x).toarray()
    array([[0, 0, 0],
           [3, 0, 0]])
    """
    return _triangle("tril", x, k, upper=False)


@standard(np.triu)
def triu(x: Any, /, k: int = 0) -> Array:
    """Set the elements below a diagonal of the last two axes to zero.

    >>> xp.triu(x).toarray()
    array([[0, 2, 0],
           [0, 0, 1]])
    """
    return _triangle("triu", x, k, upper=True)
