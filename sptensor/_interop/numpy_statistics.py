"""NumPy's functions that summarise elements, in which the unstored zeros count."""

from typing import Any

import numpy as np

from sptensor._api.axes import broadcast_to
from sptensor._api.conversion import asarray
from sptensor._api.products import matmul
from sptensor._api.stacking import concatenate
from sptensor._arguments.messages import dense_advice, warn
from sptensor._arguments.values import as_array, optional_dtype
from sptensor._arrays.base import sparray
from sptensor._arrays.gate import cpu_storage
from sptensor._arrays.reductions import reduce_axes
from sptensor._core.dtypes import accumulator, kind
from sptensor._ops.reduce import sums
from sptensor._ops.reduce.ordering import distinct
from sptensor._structure.convert import scalar_entries


def median(
    a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False
) -> Any:
    return asarray(a).median(axis, out, keepdims=keepdims)


def quantile(
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Any:
    return asarray(a).quantile(q, axis, out, method=method, keepdims=keepdims)


def prod(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> Any:
    wanted = optional_dtype("prod", dtype)
    return reduce_axes(
        "prod",
        asarray(a),
        axis,
        out,
        keepdims,
        lambda x, axes: sums.product("prod", x, axes, wanted),
    )


def unique(
    ar: sparray,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Any = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    if return_index or return_inverse or axis is not None:
        raise TypeError(
            "unique: a sparse array gives only its values and their counts; "
            f"{dense_advice(ar.shape, ar.dtype)}"
        )
    stored = scalar_entries(cpu_storage("unique", ar)).data
    zeros = ar.size - len(stored)
    elements = np.append(stored, np.zeros(min(zeros, 1), ar.dtype)).astype(accumulator(ar.dtype))
    values, runs, _ = distinct(elements, equal_nan)
    counts = np.diff(runs)
    if return_counts and zeros:
        counts = counts.astype(np.intp if ar.size < 2**63 else object)
        counts[values == 0] += zeros - 1
    return (values.astype(ar.dtype), counts) if return_counts else values.astype(ar.dtype)


def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    arrays = [asarray(x) for x in (m, y) if x is not None]
    if any(x.ndim > 2 for x in arrays):
        raise ValueError("cov: an array has more than two axes")
    rows = [x.reshape(1, -1) if x.ndim < 2 else x if rowvar else x.T for x in arrays]
    wide = np.dtype(complex if any(kind(x.dtype) == "c" for x in rows) else float)
    x = (concatenate(rows) if rows[1:] else rows[0]).astype(wide)
    x.sum_duplicates()
    count, ddof = x.shape[1], int(not bias) if ddof is None else ddof
    weights = None
    for given in fweights, aweights:
        if given is not None:
            given = as_array("cov", "an array of weights", given).astype(float, copy=False)
            if given.shape != (count,) or not (given >= 0).all():
                raise ValueError(f"cov: weights must be {count} numbers, of which none is negative")
            weights = given if weights is None else weights * given
    total = count if weights is None else weights.sum()
    divisor = total - ddof * (
        1 if aweights is None else (weights * np.asarray(aweights)).sum() / total
    )
    if divisor <= 0:
        warn("cov: there are too few observations", RuntimeWarning)
    with np.errstate(all="ignore"):
        # Subtracting the means' product would cancel most digits of a variable with few zeros, so
        # those are centred first. That at most doubles their entries.
        sums = x.sum(1) if weights is None else x @ weights
        shifts = np.where(2 * x.count_nonzero(1) > count, sums / total, 0)
        if shifts.any():
            x = x - broadcast_to(asarray(shifts[:, None]), x.shape)
        weighted = x if weights is None else x * weights
        means = weighted.sum(1) / total
        result = matmul(weighted, x.conj(copy=False).T, out=np.empty((len(x), len(x)), wide))
        result -= total * np.outer(means, means.conj())
        result /= max(divisor, 0)
    return result.astype(optional_dtype("cov", dtype) or wide, copy=False).squeeze()
