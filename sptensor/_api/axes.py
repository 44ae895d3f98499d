"""Adding, dropping, moving and broadcasting axes."""

import math
from functools import partial
from typing import Any

import numpy as np

from sptensor._arguments.shapes import as_axes, as_axis, as_shape
from sptensor._arrays.base import sparray
from sptensor._arrays.gate import as_cpu_storage, cpu_storage
from sptensor._arrays.holder import wrap
from sptensor._backend import transfer
from sptensor._ops.construct import foreign, parse
from sptensor._structure import broadcast
from sptensor._structure.coalesce import coalesce_before_copying


def _as_array(function: str, value: Any) -> sparray:
    """Convert like `asarray`, on any device, but with errors that name `function`."""
    if isinstance(value, sparray):
        return value
    make = partial(parse.from_array, function, "argument #1")
    return wrap(transfer.construct(function, value, None, make, lambda x: x))


def permute_dims(A: Any, axes: Any = None, copy: bool = False) -> sparray:
    """Permute the axes of an array.

    Parameters
    ----------
    A : sparse array or array_like
        The array.
    axes : sequence of int, optional
        Axis ``i`` of the result is axis ``axes[i]`` of `A`. By default the axes are reversed.
    copy : bool, default: False
        If False, the result may share its values with `A`, or be `A` itself.

    Returns
    -------
    sparray
        A `coo_array`, unless no axis moves: then the array keeps its format.

    Raises
    ------
    ValueError
        If `axes` is not a permutation of the axes of `A`.

    See Also
    --------
    sparray.transpose : The same, but it turns CSR into CSC and CSC into CSR at no cost.
    moveaxis, swapaxes : Name only the axes that move.

    Examples
    --------
    >>> permute_dims(zeros((2, 3, 4)), (2, 0, 1)).shape
    (4, 2, 3)
    """
    function, what = "permute_dims", "argument #2 'axes'"
    array = _as_array(function, A)
    if axes is not None:
        if not np.iterable(axes):
            raise TypeError(f"{function}: {what} must be a sequence of axes, not {axes!r}")
        axes = as_axes(function, what, axes, array.ndim)
        if len(axes) != array.ndim:
            raise ValueError(f"{function}: {what} is {axes}, not an order of {array.ndim} axes")
    return _permute(array, axes, copy)


def _permute(array: sparray, axes: Any, copy: bool) -> sparray:
    if array.ndim < 2 or (axes is not None and list(axes) == sorted(axes)):
        return array.copy() if copy else array
    return array.transpose(axes).tocoo(copy=copy)


def swapaxes(A: Any, axis1: int, axis2: int) -> sparray:
    """Return a copy of an array with two axes exchanged.

    Parameters
    ----------
    A : sparse array or array_like
        The array.
    axis1, axis2 : int
        The axes to exchange. Negative ones count from the end.

    Returns
    -------
    sparray
        A `coo_array`, unless the two axes are the same: then the copy has the format of `A`.

    See Also
    --------
    moveaxis, permute_dims : Reorder the axes without copying the values.

    Examples
    --------
    >>> swapaxes(zeros((2, 3, 4)), 0, -1).shape
    (4, 3, 2)
    """
    array = _as_array("swapaxes", A)
    return _permute(array, swapped_order(array.ndim, axis1, axis2), copy=True)


def swapped_order(ndim: int, axis1: Any, axis2: Any) -> list[int]:
    """Return the order of axes that `swapaxes` gives."""
    first = as_axis("swapaxes", "argument #2 'axis1'", axis1, ndim)
    second = as_axis("swapaxes", "argument #3 'axis2'", axis2, ndim)
    axes = list(range(ndim))
    axes[first], axes[second] = second, first
    return axes


def matrix_transpose(A: Any) -> sparray:
    """Exchange the last two axes of an array, as its attribute `mT` does.

    Parameters
    ----------
    A : sparse array or array_like
        An array with at least two axes.

    Returns
    -------
    sparray
        The transposed matrix, or batch of matrices. It may share the values.

    Examples
    --------
    >>> matrix_transpose(zeros((2, 3, 4))).shape
    (2, 4, 3)
    """
    return _as_array("matrix_transpose", A).mT


def moveaxis(a: Any, source: Any, destination: Any) -> sparray:
    """Move some axes to new positions, and keep the others in order.

    Parameters
    ----------
    a : sparse array or array_like
        The array.
    source : int or sequence of int
        The distinct axes to move.
    destination : int or sequence of int
        The position of each of them in the result.

    Returns
    -------
    sparray
        What `~sparray.transpose` gives for that order of axes. It may share its values with `a`.
        Exchanging the axes of CSR gives CSC, and the reverse.

    Raises
    ------
    ValueError
        If `source` and `destination` differ in length, or either repeats an axis.

    See Also
    --------
    permute_dims : Give the order of all the axes.

    Examples
    --------
    >>> moveaxis(zeros((2, 3, 4)), 0, -1).shape
    (3, 4, 2)
    """
    array = _as_array("moveaxis", a)
    return array.transpose(moved_order(array.ndim, source, destination))


def moved_order(ndim: int, source: Any, destination: Any) -> list[int]:
    """Return the order of axes that `moveaxis` gives."""
    sources = as_axes("moveaxis", "argument #2 'source'", source, ndim)
    destinations = as_axes("moveaxis", "argument #3 'destination'", destination, ndim)
    if len(sources) != len(destinations):
        raise ValueError(
            f"moveaxis: 'source' has {len(sources)} axes, but 'destination' has {len(destinations)}"
        )
    moved = dict(zip(destinations, sources, strict=True))
    rest = (k for k in range(ndim) if k not in sources)
    return [moved[k] if k in moved else next(rest) for k in range(ndim)]


def expand_dims(A: Any, /, axis: Any = 0) -> sparray:
    """Return a copy of an array with new axes of length 1.

    Parameters
    ----------
    A : sparse array or array_like
        The array.
    axis : int or tuple of int, default: 0
        The position of each new axis in the result. Negative ones count from its end.

    Returns
    -------
    coo_array
        The same elements, with one more axis for each in `axis`.

    See Also
    --------
    squeeze : Remove axes of length 1.

    Examples
    --------
    >>> expand_dims(coo_array([1, 0, 2]), axis=(0, -1)).shape
    (1, 3, 1)
    """
    array = _as_array("expand_dims", A)
    cpu_storage("expand_dims", array)
    return with_new_axes(array, axis)


def with_new_axes(a: Any, axis: Any) -> Any:
    """`expand_dims`, for a `sparray` or an `Array`."""
    new_axes = tuple(axis) if np.iterable(axis) else (axis,)
    ndim = a.ndim + len(new_axes)
    axes, sizes = as_axes("expand_dims", "argument #2 'axis'", new_axes, ndim), iter(a.shape)
    return a.reshape([1 if k in axes else next(sizes) for k in range(ndim)], copy=True)


def squeeze(a: Any, axis: Any = None) -> sparray:
    """Remove axes of length 1.

    Parameters
    ----------
    a : sparse array or array_like
        The array.
    axis : int or tuple of int, optional
        The axes to remove. By default, all of length 1.

    Returns
    -------
    sparray
        What `~sparray.reshape` gives for the new shape: a `coo_array` that may share its values
        with `a`, or `a` itself if no axis is removed.

    Raises
    ------
    ValueError
        If an axis in `axis` does not have length 1.

    See Also
    --------
    expand_dims : Insert axes of length 1.

    Examples
    --------
    >>> a = zeros((1, 3, 1))
    >>> squeeze(a).shape, squeeze(a, axis=0).shape
    ((3,), (3, 1))
    """
    array = _as_array("squeeze", a)
    cpu_storage("squeeze", array)
    return array.squeeze(axis)


def broadcast_to(array: Any, shape: Any) -> sparray:
    """Repeat an array to fill a shape, by NumPy's broadcasting rules.

    Unlike `numpy.broadcast_to` this does not make a view. Each copy of each entry is stored, so
    time and memory grow with the number of copies. Arithmetic broadcasts its operands without this
    call.

    Parameters
    ----------
    array : sparse array or array_like
        The array to repeat.
    shape : int or tuple of int
        The shape of the result. It may add leading axes, and lengthen axes of length 1.

    Returns
    -------
    sparray
        A `coo_array`. If `shape` is already that of `array`, the result keeps the format and
        shares the values instead.

    Raises
    ------
    ValueError
        If the array does not broadcast to `shape`.

    Examples
    --------
    >>> broadcast_to(coo_array([0, 5]), (2, 2)).toarray()
    array([[0, 5],
           [0, 5]])
    """
    function = "broadcast_to"
    storage = as_cpu_storage(function, "argument #1 'array'", array)
    new_shape = as_shape(function, "argument #2 'shape'", shape)
    if not broadcast.can_broadcast(storage.shape, new_shape):
        raise ValueError(f"{function}: the shape {storage.shape} does not broadcast to {new_shape}")
    copies = math.prod(new_shape) // max(math.prod(storage.shape), 1)
    storage = coalesce_before_copying(storage, copies)
    result = broadcast.broadcast_to(function, storage, new_shape)
    return wrap(result.unshared(storage) if foreign.is_sparse(array) else result)
