"""Central moments: sums of powers of each element's deviation from the mean of its group."""

import numpy as np

from sptensor._backend.cpu.arrays import round_to
from sptensor._core.dtypes import kind
from sptensor._ops.reduce.groups import ReductionGroups
from sptensor._ops.reduce.sums import group_means
from sptensor._structure.coalesce import coalesce
from sptensor._typing import AnyStorage, Array, DType, Operand

_DOUBLE = np.dtype(np.float64)


def central_moment_sum(
    function: str,
    storage: AnyStorage,
    axes: tuple[int, ...],
    order: int,
    dtype: DType,
    skip_nan: bool,
) -> Operand:
    """Return the sum of (x - mean) ** order over `axes`. A complex difference gives its modulus."""
    groups = ReductionGroups(function, coalesce(storage), axes)
    values = groups.values
    counts: float | Array = float(groups.length)
    wide = np.dtype(np.complex128) if kind(values.dtype) == "c" else _DOUBLE
    missing = None
    if skip_nan and (is_nan := np.isnan(values)).any():
        missing, values = is_nan, np.where(is_nan, np.zeros((), values.dtype), values)
        counts = counts - groups.total("sum", _DOUBLE, values=missing)

    def power(differences: Array) -> Array:
        return (differences if wide is _DOUBLE else np.abs(differences)) ** order

    with np.errstate(all="ignore"):
        means = group_means(groups, values, np.maximum(counts, 1))
        if not values.size or (order == 2 and missing is None):
            sums = groups.total("squares", wide, centres=means).real
        else:
            terms = power(values.astype(wide) - groups.spread(means))
            terms = terms if missing is None else np.where(missing, 0, terms)
            sums = groups.total("sum", _DOUBLE, values=terms)
        unstored = float(groups.length) - groups.stored()
        sums = sums + np.where(unstored, unstored * power(-means), 0)
    return groups.result(round_to(sums, dtype))
