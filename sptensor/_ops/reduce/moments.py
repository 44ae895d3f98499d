"""Variances and other central moments, by the two-pass algorithm in double precision.

Every variance in the library is computed here: of arrays with any fill, of the groups of a scatter,
and of Dask's chunks.
"""

from typing import Any

import numpy as np

from sptensor._backend.cpu.arrays import round_to
from sptensor._core.dtypes import kind
from sptensor._ops.reduce.groups import GroupedValues, ReductionGroups
from sptensor._ops.reduce.sums import (
    divide,
    double_dtype,
    may_have_overflowed,
    variance_dtype,
    warn_if_too_few,
)
from sptensor._structure.coalesce import coalesce
from sptensor._typing import AnyStorage, Array, DType, Operand

_DOUBLE = np.dtype(np.float64)
# The squares of smaller doubles may lose digits to underflow.
_TINY = 2.0**-400


def _moment_sums(
    groups: GroupedValues, lengths: Any, order: int, fill: Any, skip_nan: bool
) -> tuple[Array, Any, Array | None]:
    """Return each group's sum of (x - mean) ** order, and the number of elements that count.

    A group has `lengths` elements: its values, and copies of `fill`. A complex difference gives its
    modulus. If the sums would leave the range of doubles, each group is first divided by a power of
    two. The third result holds those exponents, or is None.
    """
    values, stored, wide = groups.values, groups.stored(), double_dtype(groups.values.dtype)
    counts, copies, skipped = lengths, 1.0 * lengths - stored, None  # Lengths may exceed int64.
    if skip_nan and fill != fill:
        counts, copies, fill = stored, 0 * copies, 0
    if skip_nan and (skipped := groups.nans()) is not None:
        values = np.where(skipped, np.zeros((), values.dtype), values)
        counts = 1.0 * counts - groups.tally(skipped)
    fills = np.where(copies, wide.type(fill), 0) if fill else None

    def power(differences: Array) -> Array:
        return (differences if wide is _DOUBLE else np.abs(differences)) ** order

    def two_passes(values: Array, fills: Array | None) -> tuple[Array, Array]:
        totals = groups.total("sum", wide, values=values)
        means = divide(totals if fills is None else totals + copies * fills, counts)
        if not values.size or (order == 2 and skipped is None):
            sums = groups.total("squares", wide, centres=means, values=values).real
        else:
            terms = power(values.astype(wide, copy=False) - groups.spread(means))
            terms = terms if skipped is None else np.where(skipped, 0, terms)
            sums = groups.total("sum", _DOUBLE, values=terms)
        each = power(-means if fills is None else fills - means)
        return means, sums + np.where(copies, copies * each, 0)

    means, sums = two_passes(values, fills)
    may_have_underflowed = (
        values.dtype == wide
        and np.count_nonzero(stored[(is_tiny := abs(sums) < _TINY**2)])
        and np.count_nonzero(stored[is_tiny & (abs(means) < _TINY)])
    )
    if not (may_have_underflowed or may_have_overflowed(sums, values)):
        return sums, counts, None
    values, exponents = groups.rescaled(values, 0 if fills is None else abs(fills))
    if fills is not None:
        fills = np.ldexp(fills[:, None].view(_DOUBLE), -exponents[:, None]).view(wide)[:, 0]
    return two_passes(values, fills)[1], counts, exponents


@np.errstate(all="ignore")
def variances(
    groups: GroupedValues,
    lengths: Any,
    ddof: float = 0,
    root: bool = False,
    fill: Any = 0,
    skip_nan: bool = False,
) -> Array:
    """Return the variance, or its `root`, of groups that `fill` pads to `lengths` elements.

    `lengths` is a number, or an array with one for each total. The result is float64.
    """
    sums, counts, exponents = _moment_sums(groups, lengths, 2, fill, skip_nan)
    freedom = np.maximum(counts - float(ddof), 0)
    results = sums / freedom
    if skip_nan and kind(groups.values.dtype) in "fc":  # NumPy's nanvar gives no infinity here.
        results = np.where(freedom, results, np.nan)
    results = np.sqrt(results) if root else results
    return results if exponents is None else np.ldexp(results, exponents * (1 if root else 2))


def variance(
    function: str,
    storage: AnyStorage,
    axes: tuple[int, ...],
    dtype: DType | None,
    ddof: float,
    root: bool,
) -> Operand:
    """Return the variance over `axes`, or its `root`."""
    all_groups = warn_if_too_few(function, storage, axes, ddof)
    groups = ReductionGroups(function, coalesce(storage), axes, all_groups)
    results = variances(groups, groups.length, ddof, root)
    return groups.result(round_to(results, dtype or variance_dtype(storage.data.dtype)))


@np.errstate(all="ignore")
def central_moment_sum(
    function: str,
    storage: AnyStorage,
    axes: tuple[int, ...],
    order: int,
    dtype: DType,
    skip_nan: bool,
) -> Operand:
    """Return the sum of (x - mean) ** order over `axes`."""
    groups = ReductionGroups(function, coalesce(storage), axes)
    sums, _, exponents = _moment_sums(groups, groups.length, order, 0, skip_nan)
    sums = sums if exponents is None else np.ldexp(sums, order * exponents)
    return groups.result(round_to(sums, dtype))
