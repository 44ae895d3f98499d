"""Sorting, quantiles and the positions of extremes. In a sorted line, the fills lie together."""

from functools import partial
from typing import Any

import numpy as np

from sptensor._arguments.shapes import as_axis
from sptensor._backend.cpu.arrays import take
from sptensor._core.dtypes import accumulator, kind
from sptensor._core.storage import Coordinates
from sptensor._interop.numpy_composites import as_fractions
from sptensor._ops.reduce import ordering
from sptensor._ops.reduce.selection import METHODS, check_real
from sptensor._typing import Array as Dense
from sptensor.array_api import _reductions
from sptensor.array_api._array import Array, convert, from_dense, new, to_dense
from sptensor.array_api._declare import handles, standard
from sptensor.array_api._elementwise import astype, without_nan
from sptensor.array_api._fills import differs
from sptensor.array_api._lines import Lines
from sptensor.array_api._manipulation import flip, ravel, reshape, stack
from sptensor.array_api._zeros import SignedZeros

_INT64 = np.dtype(np.int64)


@np.errstate(invalid="ignore")
def _sorted(lines: Lines) -> tuple[Dense, Dense, Dense]:
    """Return the permutation that sorts the entries by line and value, and each line's start in it.

    Also return each line's *split*: the number of its entries that sort before its fills.
    """
    values = lines.values.astype(accumulator(lines.dtype), copy=False)
    fill = np.array([lines.fill]).astype(values.dtype)
    order = ordering.argsort(values, lines.labels, len(lines.stored))
    return order, lines.starts, lines.count(fill.searchsorted(values, "right") == 0)


@standard(np.sort)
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
    order, starts, split = _sorted(lines)
    labels, values, *coords = (
        take(k, order) for k in (lines.labels, lines.values, *lines.entries.coords)
    )
    ranks = np.arange(len(order)) - take(starts, labels)
    ranks += np.where(ranks < take(split, labels), 0, take(lines.unstored_wrapped, labels))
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


class _Ranked:
    """The sorted lines of an array, for order statistics.

    A line is its first `split` entries, its fills, its other entries, and last its `nans`. `counts`
    leaves out NaN. A line is `undefined` if its result is NaN. The last of `values` is the fill.
    """

    def __init__(self, function: str, x: Any, axis: Any, keepdims: bool, skip_nan: bool) -> None:
        self.lines = lines = Lines(function, x, axis, keepdims, in_full=True)
        check_real(function, lines.dtype)
        order, self.starts, self.split = _sorted(lines)
        self.values = np.concatenate([take(lines.values, order), np.array([lines.fill])])
        mask = lines.nan_entries()
        self.nans = 0 if mask is None else lines.count(mask)
        stored = lines.stored - self.nans
        fills = 0.0 if lines.fill != lines.fill else lines.unstored
        self.counts = stored + fills
        self.undefined = self.counts == 0
        if not skip_nan:
            self.undefined |= (stored < lines.stored) | (fills < lines.unstored)

    def at(self, ranks: Dense) -> Dense:
        """Return the element of each line at a rank, which is a float, as int64 may not hold it."""
        from_end = np.maximum(self.counts - ranks, 1) + self.nans
        after = self.lines.stored - self.split
        index = np.where(from_end <= after, self.starts + self.lines.stored - from_end, -1)
        index = np.where(ranks < self.split, self.starts + ranks, index)
        return self.values[np.where(self.undefined, -1, index).astype(_INT64)]

    def result(self, results: Dense, keeps_dtype: bool = False) -> Array:
        dtype = self.lines.dtype
        if self.undefined.any():
            results = np.where(self.undefined, np.nan, results)
        is_own = kind(dtype) == "f" or (keeps_dtype and not self.undefined.any())
        return self.lines.result(results, dtype if is_own else np.dtype(np.float64))

    def quantile(self, q: float, method: str) -> Array:
        exact = q * (self.counts - 1)
        if method in ("lower", "higher", "nearest"):
            rounding = {"lower": np.floor, "higher": np.ceil, "nearest": np.rint}[method]
            return self.result(self.at(rounding(exact)), keeps_dtype=True)
        low = self.at(np.floor(exact)).astype(np.float64)
        high = self.at(np.ceil(exact)).astype(np.float64)
        share = exact % 1 if method == "linear" else 0.5
        between = (low + high) / 2 if method == "midpoint" else low + (high - low) * share
        return self.result(np.where(low == high, low, between))


@np.errstate(all="ignore")
def _median(
    function: str, skip_nan: bool, x: Any, axis: Any = None, *, keepdims: bool = False
) -> Array:
    return _Ranked(function, x, axis, keepdims, skip_nan).quantile(0.5, "midpoint")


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
    fractions = to_dense(function, q) / 1  # Integers become floats.
    if not ((fractions >= 0) & (fractions <= 1)).all() or not fractions.size:
        raise ValueError(f"{function}: 'q' must hold numbers from 0 to 1")
    if method not in METHODS:
        raise ValueError(f"{function}: 'method' is {method!r}, but must be one of {METHODS}")
    x = convert(function, x)
    if method in ("linear", "midpoint") and type(q) not in (int, float) and kind(x.dtype) == "f":
        x = astype(x, np.result_type(x.dtype, fractions.dtype), copy=False)  # As NumPy promotes.
    ranked = _Ranked(function, x, axis, keepdims, skip_nan)
    results = [ranked.quantile(float(fraction), method) for fraction in fractions.flat]
    return reshape(stack(results), fractions.shape + results[0].shape)


def _position(op: str, x: Any, axis: Any, keepdims: bool) -> Array:
    """Return the first entry that is its line's extreme, or the first fill if that is sooner."""
    function = f"arg{op}"
    x = convert(function, x)
    if axis is None:
        return reshape(_position(op, ravel(x), 0, False), (1,) * x.ndim * keepdims)
    lines = Lines(function, x, as_axis(function, "'axis'", axis, x.ndim), keepdims)
    best = _reductions.extremes(op, lines)
    offsets = lines.entries.coords[axis].astype(_INT64)
    values, wanted = lines.values.astype(best.dtype, copy=False), take(best, lines.labels)
    hits = (values == wanted) | (values != values)
    found = lines.total("min", _INT64, np.where(hits, offsets, lines.length), lines.length)
    fill_wins = ~differs(best, best.dtype.type(lines.fill), signed=False)
    if (fill_wins & (lines.stored > 0)).any():
        return lines.result(np.where(fill_wins, np.minimum(found, lines.first_gaps), found))
    return lines.result(np.where(fill_wins, 0, found))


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


def _nan_position(op: str, x: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    if _reductions.any(_reductions.all(x != x, axis)):
        raise ValueError(f"nanarg{op}: a line holds only NaN")
    loser = np.inf if op == "min" else -np.inf
    return _position(op, without_nan(f"nanarg{op}", x, loser), axis, keepdims)


@handles(np.nanpercentile)
def _nanpercentile(a: Any, q: Any, *args: Any, **options: Any) -> Array:
    return _quantile("nanpercentile", True, a, as_fractions("nanpercentile", q), *args, **options)


handles(np.median)(partial(_median, "median", False))
handles(np.nanmedian)(partial(_median, "nanmedian", True))
handles(np.quantile)(partial(_quantile, "quantile", False))
handles(np.nanquantile)(partial(_quantile, "nanquantile", True))
handles(np.nanargmin)(partial(_nan_position, "min"))
handles(np.nanargmax)(partial(_nan_position, "max"))
