"""Adding, dropping, moving and broadcasting axes."""

import math
from functools import partial
from typing import Any

import numpy as np

from sptensor._arguments.shapes import as_axes, as_axis, as_shape
from sptensor._arrays.base import sparray
from sptensor._arrays.gate import as_storage, on_cpu
from sptensor._arrays.holder import wrap
from sptensor._backend import transfer
from sptensor._ops.construct import parse
from sptensor._structure import broadcast
from sptensor._structure.coalesce import coalesce_before_copying


def _as_array(function: str, value: Any) -> sparray:
    """Do as `asarray` does, on any device, but with errors that name `function`."""
    if isinstance(value, sparray):
        return value
    make = partial(parse.from_array, function, "argument #1")
    return wrap(transfer.construct(function, value, None, make, lambda x: x))


def permute_dims(A: Any, axes: Any = None, copy: bool = False) -> sparray:
    """Return a `coo_array` with the axes permuted, or by default reversed.

    If no axis moves, the array keeps its format. Without `copy`, values may be shared.
    """
    function, what = "permute_dims", "argument #2 'axes'"
    array = _as_array(function, A)
    if axes is not None:
        if not np.iterable(axes):
            raise TypeError(f"{function}: {what} must be a sequence of axes, not {axes!r}")
        axes = as_axes(function, what, axes, array.ndim)
        if len(axes) != array.ndim:
            raise ValueError(f"{function}: {what} is {axes}, not an order of {array.ndim} axes")
    return _permuted(array, axes, copy)


def _permuted(array: sparray, axes: Any, copy: bool) -> sparray:
    moved = array.transpose(axes)
    if moved._storage is array._storage:
        return array.copy() if copy else array
    return moved.tocoo(copy=copy)


def swapaxes(A: Any, axis1: int, axis2: int) -> sparray:
    """Return a copy with two axes exchanged."""
    array = _as_array("swapaxes", A)
    first = as_axis("swapaxes", "argument #2 'axis1'", axis1, array.ndim)
    second = as_axis("swapaxes", "argument #3 'axis2'", axis2, array.ndim)
    axes = list(range(array.ndim))
    axes[first], axes[second] = second, first
    return _permuted(array, axes, copy=True)


def moveaxis(a: Any, source: Any, destination: Any) -> sparray:
    """Return the `transpose` that takes some axes to new places and keeps the rest in order."""
    array = _as_array("moveaxis", a)
    sources = as_axes("moveaxis", "argument #2 'source'", source, array.ndim)
    places = as_axes("moveaxis", "argument #3 'destination'", destination, array.ndim)
    if len(sources) != len(places):
        raise ValueError(
            f"moveaxis: 'source' has {len(sources)} axes, but 'destination' has {len(places)}"
        )
    moved, rest = (
        dict(zip(places, sources, strict=True)),
        (k for k in range(array.ndim) if k not in sources),
    )
    return array.transpose([moved[k] if k in moved else next(rest) for k in range(array.ndim)])


def expand_dims(A: Any, /, axis: Any = 0) -> sparray:
    """Return a copy, as a `coo_array`, with an axis of size 1 at each place that `axis` gives."""
    array = _as_array("expand_dims", A)
    on_cpu("expand_dims", array)
    given = axis if isinstance(axis, tuple | list) else [axis]
    ndim = array.ndim + len(given)
    axes = as_axes("expand_dims", "argument #2 'axis'", given, ndim)
    sizes = iter(array.shape)
    return array.reshape([1 if k in axes else next(sizes) for k in range(ndim)], copy=True)


def squeeze(a: Any, axis: Any = None) -> sparray:
    """Return the `reshape` without some axes of size 1, or by default without all of them."""
    array = _as_array("squeeze", a)
    on_cpu("squeeze", array)
    return array.squeeze(axis)


def broadcast_to(array: Any, shape: Any) -> sparray:
    """Return a `coo_array` that stores each copy of each entry, unless the shape is its own.

    Examples
    --------
    >>> broadcast_to(coo_array([0, 5]), (2, 2)).toarray()
    array([[0, 5],
           [0, 5]])
    """
    function = "broadcast_to"
    storage = as_storage(function, "argument #1 'array'", array)
    wanted = as_shape(function, "argument #2 'shape'", shape)
    if not broadcast.reaches(storage.shape, wanted):
        raise ValueError(f"{function}: the shape {storage.shape} does not broadcast to {wanted}")
    storage = coalesce_before_copying(
        storage, math.prod(wanted) // max(math.prod(storage.shape), 1)
    )
    return wrap(broadcast.broadcast_to(function, storage, wanted))
