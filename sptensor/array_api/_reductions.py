"""Sums, products, means, variances and extremes. Unstored elements count as the fill value."""

from functools import partial
from typing import Any

import numpy as np

from sptensor._arguments.messages import relabel_errors
from sptensor._arguments.shapes import as_axis
from sptensor._arguments.values import optional_dtype
from sptensor._core.dtypes import kind
from sptensor._interop.numpy_composites import skipping_nan
from sptensor._ops.reduce import sums
from sptensor._ops.reduce.minmax import group_extremes
from sptensor._ops.reduce.moments import variances
from sptensor._typing import Array as Dense
from sptensor.array_api._array import Array, convert, from_dense, new, storing_all_but, to_dense
from sptensor.array_api._declare import HANDLERS, handles, standard
from sptensor.array_api._elementwise import astype, without_nan
from sptensor.array_api._lines import Lines
from sptensor.array_api._manipulation import broadcast_to, ravel
from sptensor.array_api._zeros import SignedZeros

_DOUBLE = np.dtype(np.float64)
# Integer results wrap as NumPy's do. But NumPy sums narrow integers in 64 bits so that they never
# wrap, and only a sparse array has enough elements to defeat that. From this many on, it raises.
MIN_CHECKED_LENGTH = 2**31


def check_not_wrapped(function: str, results: Any, estimates: Any) -> None:
    """Raise if integer results are far from `estimates`, the same results computed in floats."""
    if np.any(abs(estimates - results) > 2.0 ** (8 * results.dtype.itemsize - 1)):
        raise OverflowError(
            f"{function}: the result is too large for {results.dtype}; cast to float64 first"
        )


def _is_checked(lines: Lines, dtype: Any) -> bool:
    """Whether a sum or product is in 64-bit integers, and so long that it must not wrap."""
    is_wide = kind(lines.dtype) in "biu" and (dtype is None or lines.dtype.itemsize == 8)
    return is_wide and lines.length * lines.copies >= MIN_CHECKED_LENGTH


def _cast_first(function: str, x: Any, dtype: Any) -> Array:
    x, dtype = convert(function, x), optional_dtype(function, dtype)
    return x if dtype is None else astype(x, dtype, copy=False)


@standard(np.sum)
@np.errstate(all="ignore")
def sum(x: Any, /, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """Add the elements along axes.

    >>> xp.sum(x + 1, axis=0).toarray()
    array([5, 4, 3])
    """
    lines = Lines("sum", _cast_first("sum", x, dtype), axis, keepdims)
    wide = sums.TOTAL_DTYPES[kind(lines.dtype)]
    totals = sums.group_sums(lines, wide, lines.values, lines.fill)
    if kind(wide) in "fc":
        totals = totals if lines.copies == 1 else sums.scaled(totals, float(lines.copies))
    else:
        totals *= np.uint64(lines.copies % 2**64).astype(wide)
    if _is_checked(lines, dtype):
        estimates = sums.group_sums(lines, _DOUBLE, lines.values, lines.fill) * float(lines.copies)
        check_not_wrapped("sum", totals[lines.existing], estimates[lines.existing])
    return lines.to_array(totals, sums.sum_dtype(lines.dtype) if dtype is None else lines.dtype)


@standard(np.prod)
@np.errstate(all="ignore")
def prod(x: Any, /, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """Multiply the elements along axes.

    >>> xp.prod(x + 1, axis=0).toarray()
    array([4, 3, 2])
    """
    x = _cast_first("prod", x, dtype)
    if x._zeros:
        return _prod_of_signed_zeros(x, x._zeros, axis, keepdims)
    lines = Lines("prod", x, axis, keepdims, in_full=True)
    products = sums.group_products(lines)
    if _is_checked(lines, dtype):
        estimates = sums.float_products(lines, _DOUBLE)
        check_not_wrapped("prod", products[lines.existing], estimates[lines.existing])
    return lines.to_array(products, sums.sum_dtype(lines.dtype) if dtype is None else lines.dtype)


def _prod_of_signed_zeros(x: Array, zeros: SignedZeros, axis: Any, keepdims: bool) -> Array:
    """Multiply as if every unstored zero were the fill, and then correct the signs."""
    entries, is_real = x._compact, kind(x.dtype) == "f"
    if not is_real and zeros.fit_table(len(entries.data), x.shape):
        return prod(storing_all_but("prod", x, x._fill), axis, keepdims=keepdims)
    result = prod(new(entries, x._fill, x.shape), axis, keepdims=keepdims)
    if not is_real or not zeros.fit_table(len(entries.data)):
        stored, fill = result._stored, result._fill
        return new(stored, fill, result.shape, SignedZeros.lost(fill, stored.shape))
    # Each zero of the other sign negates its line's product. The table also has signs at the
    # positions of entries, which are undone by counting them a second time.
    flips = np.signbit(zeros.to_table()) != np.signbit(x._fill)
    covered = entries.with_data(SignedZeros.from_table(flips).at(entries.coords).copy())
    for marks in broadcast_to(from_dense(flips), x.shape), new(covered, np.False_, x.shape):
        is_odd = sum(marks, axis, np.uint8, keepdims=keepdims) % 2
        result = result * (1 - 2 * astype(is_odd, np.int8)).astype(x.dtype)
    return result


@np.errstate(all="ignore")
def _mean(
    function: str,
    x: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    skip_nan: bool = False,
) -> Array:
    lines = Lines(function, x, axis, keepdims)
    dtype = optional_dtype(function, dtype) or sums.mean_dtype(lines.dtype)
    return lines.to_array(sums.group_means(lines, skip_nan), dtype)


@standard(np.mean)
def mean(x: Any, /, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """Return the mean along axes.

    >>> xp.mean(x, axis=0).toarray()
    array([1.5, 1. , 0.5])
    """
    return _mean("mean", x, axis, dtype, keepdims=keepdims)


def _variance(
    function: str,
    x: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    correction: float = 0.0,
    ddof: float = 0,
    keepdims: bool = False,
    root: bool = False,
    skip_nan: bool = False,
) -> Array:
    if correction and ddof:
        raise ValueError(f"{function}: give 'correction' or 'ddof', but not both")
    lines = Lines(function, x, axis, keepdims)
    ddof = float(correction or ddof) / lines.copies
    results = variances(lines, lines.length, ddof, root, lines.fill, skip_nan)
    return lines.to_array(
        results, optional_dtype(function, dtype) or sums.variance_dtype(lines.dtype)
    )


@standard(np.var)
def var(
    x: Any,
    /,
    axis: Any = None,
    dtype: Any = None,
    *,
    correction: float = 0.0,
    ddof: float = 0,
    keepdims: bool = False,
) -> Array:
    """Return the variance along axes.

    >>> xp.var(x, axis=0).toarray()
    array([2.25, 1.  , 0.25])
    """
    return _variance("var", x, axis, dtype, correction=correction, ddof=ddof, keepdims=keepdims)


@standard(np.std)
def std(
    x: Any,
    /,
    axis: Any = None,
    dtype: Any = None,
    *,
    correction: float = 0.0,
    ddof: float = 0,
    keepdims: bool = False,
) -> Array:
    """Return the standard deviation along axes.

    >>> xp.std(x, axis=0).toarray()
    array([1.5, 1. , 0.5])
    """
    return _variance(
        "std", x, axis, dtype, correction=correction, ddof=ddof, keepdims=keepdims, root=True
    )


def _extreme(op: str, x: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    lines = Lines(op, x, axis, keepdims)
    return lines.to_array(group_extremes(op, lines, lines.fills()), lines.dtype, of_fills=True)


@standard(np.min, np.amin)
def min(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    """Return the least element along axes.

    >>> xp.min(1 - x, axis=1).toarray()
    array([-1, -2])
    """
    return _extreme("min", x, axis, keepdims=keepdims)


@standard(np.max, np.amax)
def max(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    """Return the greatest element along axes.

    >>> xp.max(x, axis=1).toarray()
    array([2, 3])
    """
    return _extreme("max", x, axis, keepdims=keepdims)


def _has(function: str, value: bool, x: Any, axis: Any, keepdims: bool) -> tuple[Lines, Dense]:
    """Return the lines, and which of them have an element whose truth is `value`."""
    lines = Lines(function, _cast_first(function, x, bool), axis, keepdims)
    among_entries = lines.tally(lines.values == value) > 0
    return lines, among_entries | ((lines.unstored() > 0) & (lines.fill == value))


@standard(np.any)
def any(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    """Return whether some element along axes is nonzero.

    >>> xp.any(x > 1, axis=0).toarray()
    array([ True,  True, False])
    """
    lines, found = _has("any", True, x, axis, keepdims)
    return lines.to_array(found)


@standard(np.all)
def all(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    """Return whether every element along axes is nonzero.

    >>> xp.all(x < 2, axis=0).toarray()
    array([False, False,  True])
    """
    lines, found = _has("all", False, x, axis, keepdims)
    return lines.to_array(~found)


@standard(np.count_nonzero)
def count_nonzero(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    """Count the nonzero elements along axes.

    >>> xp.count_nonzero(x, axis=1).toarray()
    array([1, 2])
    """
    with relabel_errors("count_nonzero"):
        return sum(_cast_first("count_nonzero", x, bool), axis, keepdims=keepdims)


def _cumulative(
    function: str, ufunc: np.ufunc, x: Any, axis: Any, dtype: Any, include_initial: bool
) -> Array:
    dense = np.atleast_1d(to_dense(function, x))
    if axis is None and dense.ndim > 1:
        raise ValueError(f"{function}: 'axis' must be given for the shape {dense.shape}")
    axis = as_axis(function, "'axis'", axis or 0, dense.ndim)
    with np.errstate(all="ignore"):
        totals = ufunc.accumulate(dense, axis, optional_dtype(function, dtype))
    if include_initial:
        totals = np.insert(totals, 0, ufunc.identity, axis)
    return from_dense(totals)


@standard(*filter(None, [getattr(np, "cumulative_sum", None)]))
def cumulative_sum(
    x: Any, /, *, axis: Any = None, dtype: Any = None, include_initial: bool = False
) -> Array:
    """Return the running sum along an axis. This works on the dense equivalent.

    >>> xp.cumulative_sum(x, axis=1).toarray()
    array([[0, 2, 2],
           [3, 3, 4]])
    """
    return _cumulative("cumulative_sum", np.add, x, axis, dtype, include_initial)


@standard(*filter(None, [getattr(np, "cumulative_prod", None)]))
def cumulative_prod(
    x: Any, /, *, axis: Any = None, dtype: Any = None, include_initial: bool = False
) -> Array:
    """Return the running product along an axis. This works on the dense equivalent.

    >>> xp.cumulative_prod(x + 1, axis=1).toarray()
    array([[1, 3, 3],
           [4, 4, 8]])
    """
    return _cumulative("cumulative_prod", np.multiply, x, axis, dtype, include_initial)


def _running(cumulative: Any, x: Any, axis: Any = None, dtype: Any = None) -> Array:
    return cumulative(ravel(x) if axis is None else x, axis=axis, dtype=dtype)


HANDLERS |= skipping_nan(without_nan, "sum", "cumsum", "prod", "cumprod", "argmin", "argmax")
handles(np.cumsum)(partial(_running, cumulative_sum))
handles(np.cumprod)(partial(_running, cumulative_prod))
handles(np.nanmean)(partial(_mean, "nanmean", skip_nan=True))
handles(np.nanvar)(partial(_variance, "nanvar", skip_nan=True))
handles(np.nanstd)(partial(_variance, "nanstd", root=True, skip_nan=True))
handles(np.nanmin)(partial(_extreme, "nanmin"))
handles(np.nanmax)(partial(_extreme, "nanmax"))
