"""Sorting, quantiles and the positions of extremes. In a sorted line, the fills lie together."""

from functools import partial
from typing import Any

import numpy as np

from sptensor._arguments.shapes import as_axis
from sptensor._backend.cpu.arrays import take
from sptensor._core.dtypes import accumulator, kind
from sptensor._core.storage import Coordinates
from sptensor._interop.numpy_composites import as_fractions
from sptensor._ops.reduce import ordering, selection
from sptensor._ops.reduce.minmax import group_positions
from sptensor.array_api._array import Array, convert, from_dense, new, to_dense
from sptensor.array_api._declare import handles, standard
from sptensor.array_api._lines import Lines
from sptensor.array_api._manipulation import flip, ravel, reshape, stack
from sptensor.array_api._zeros import SignedZeros


@standard(np.sort)
@np.errstate(invalid="ignore")
def sort(x: Any, /, axis: Any = -1, *, descending: bool = False, stable: Any = True) -> Array:
    """Sort along an axis. NaN comes last.

    >>> xp.sort(1 - x).toarray()
    array([[-1,  1,  1],
           [-2,  0,  1]])
    """
    x = convert("sort", x)
    x, axis = (ravel(x), 0) if axis is None else (x, as_axis("sort", "'axis'", axis, x.ndim))
    if descending:
        return flip(sort(flip(x, axis), axis), axis)
    lines = Lines("sort", x, axis, in_full=True)
    keys = lines.values.astype(accumulator(lines.dtype), copy=False)
    order = ordering.argsort(keys, lines.owners, lines.count)
    # How many entries of each line sort before its fills.
    split = lines.tally(np.array([lines.fill]).astype(keys.dtype).searchsorted(keys, "right") == 0)
    labels, values, *coords = (
        take(k, order) for k in (lines.owners, lines.values, *lines.entries.coords)
    )
    ranks = np.arange(len(order)) - take(np.cumsum(lines.stored()) - lines.stored(), labels)
    ranks += np.where(ranks < take(split, labels), 0, take(lines.unstored_wrapped(), labels))
    coords[axis] = ranks.astype(coords[axis].dtype)
    zeros = x._zeros
    if zeros and zeros.shape[axis] > 1:
        # -0.0 and 0.0 keep their order, stored or not. Only a dense sort can follow their signs.
        if zeros.fit_table(len(values), x.shape):
            dense = x.toarray()
            dense = np.take_along_axis(dense, argsort(dense, axis).toarray(), axis)
            dense = dense[tuple(map(slice, lines.entries.shape))]
            values, zeros = dense[tuple(coords)], SignedZeros.from_table(dense)
        else:
            zeros = SignedZeros.lost(x._fill, lines.entries.shape)
    return new(Coordinates(values, coords, lines.entries.shape), x._fill, x.shape, zeros)


@standard(np.argsort)
def argsort(x: Any, /, axis: Any = -1, *, descending: bool = False, stable: Any = True) -> Array:
    """Return the positions that sort along an axis. This works on the dense equivalent.

    >>> xp.argsort(x).toarray()
    array([[0, 2, 1],
           [1, 2, 0]])
    """
    dense = to_dense("argsort", x)
    dense, axis = (dense.ravel(), 0) if axis is None else (dense, axis)
    axis = as_axis("argsort", "'axis'", axis, max(dense.ndim, 1))
    rows = np.moveaxis(np.atleast_1d(dense), axis, -1)[..., :: -1 if descending else 1]
    length = max(rows.shape[-1], 1)
    lines = np.arange(rows.size) // length
    order = ordering.argsort(rows.ravel(), lines, rows.size // length) - lines * length
    order = order.reshape(rows.shape)
    return from_dense(np.moveaxis(length - 1 - order[..., ::-1] if descending else order, -1, axis))


@np.errstate(all="ignore")
def _quantile(
    function: str,
    skip_nan: bool,
    x: Any,
    q: Any,
    axis: Any = None,
    *,
    method: str = "linear",
    keepdims: bool = False,
) -> Array:
    lines = Lines(function, x, axis, keepdims, in_full=True)
    fractions = to_dense(function, q) / 1  # Integers become floats.
    if not fractions.size:
        raise ValueError(f"{function}: 'q' must hold numbers from 0 to 1")
    given = q if type(q) in (int, float) else fractions.ravel()
    _, dtype = selection.as_quantiles(function, given, method, lines.dtype)
    values, runs, _ = selection.lines_of(lines)
    if skip_nan and (nans := lines.nans()) is not None:
        values, runs = values[values == values], runs - np.append([0], lines.tally(nans).cumsum())
    fill_is_nan = lines.fill != lines.fill
    lengths = np.diff(runs) + (0.0 if fill_is_nan else lines.unstored())
    results = selection.run_quantiles(values, runs, lengths.clip(1), lines.fill, fractions, method)
    undefined = (lengths == 0) | ((lines.unstored() > 0) & (fill_is_nan and not skip_nan))
    if undefined.any():
        results = [np.where(undefined, np.nan, result) for result in results]
        dtype = dtype if kind(dtype) == "f" else np.dtype(np.float64)
    arrays = [lines.to_array(result, dtype) for result in results]
    shape = fractions.shape + arrays[0].shape
    return reshape(stack(arrays), shape) if fractions.ndim else arrays[0]


def _median(
    function: str, skip_nan: bool, x: Any, axis: Any = None, *, keepdims: bool = False
) -> Array:
    return _quantile(function, skip_nan, x, 0.5, axis, keepdims=keepdims)


def _position(op: str, x: Any, axis: Any, keepdims: bool) -> Array:
    function = f"arg{op}"
    x = convert(function, x)
    if axis is None:
        return reshape(_position(op, ravel(x), 0, False), (1,) * x.ndim * keepdims)
    lines = Lines(function, x, as_axis(function, "'axis'", axis, x.ndim), keepdims)
    return lines.to_array(group_positions(op, lines, lines.fill))


@standard(np.argmin)
def argmin(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    """Return the position of the first least element along an axis.

    >>> xp.argmin(x, axis=1).toarray()
    array([0, 1])
    """
    return _position("min", x, axis, keepdims)


@standard(np.argmax)
def argmax(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    """Return the position of the first greatest element along an axis.

    >>> xp.argmax(x, axis=1).toarray()
    array([1, 0])
    """
    return _position("max", x, axis, keepdims)


@handles(np.nanpercentile)
def _nanpercentile(a: Any, q: Any, *args: Any, **options: Any) -> Array:
    return _quantile("nanpercentile", True, a, as_fractions("nanpercentile", q), *args, **options)


handles(np.median)(partial(_median, "median", False))
handles(np.nanmedian)(partial(_median, "nanmedian", True))
handles(np.quantile)(partial(_quantile, "quantile", False))
handles(np.nanquantile)(partial(_quantile, "nanquantile", True))
