"""Scaling each line of an array to a norm of one."""

import numpy as np

from sptensor._backend.cpu.arrays import round_to
from sptensor._backend.cpu.ufuncs import evaluate
from sptensor._core.dtypes import accumulator, kind
from sptensor._ops.reduce.groups import ReductionGroups
from sptensor._ops.reduce.sums import TOTAL_DTYPES
from sptensor._structure.coalesce import coalesce
from sptensor._structure.convert import merged_scalars
from sptensor._typing import AnyStorage, Array

NORMS = ("l1", "l2", "max")
_DOUBLE = np.dtype(np.float64)


def normalize(function: str, storage: AnyStorage, norm: str, axes: tuple[int, ...]) -> AnyStorage:
    storage = coalesce(storage)
    dtype = storage.data.dtype if kind(storage.data.dtype) in "fc" else _DOUBLE
    if not storage.data.size:
        return storage.with_data(storage.data.astype(dtype))
    # Making a tail sparse keeps the values in their order.
    groups = ReductionGroups(function, merged_scalars(storage), axes)
    values = groups.values.astype(accumulator(dtype), copy=False)
    with np.errstate(all="ignore"):
        norms = _norms(groups, values, norm)
        limits = np.finfo(values.dtype)
        is_extreme = (norms > limits.max) | (norms < np.sqrt(limits.tiny / limits.eps))
        if groups.stored()[is_extreme].any() and _norms(groups, values, "max")[is_extreme].any():
            # The norms may have overflowed or underflowed. Scaling a line changes no result.
            values = groups.rescaled(values)[0]
            norms = _norms(groups, values, norm)
        values = _divided(groups, values, norms)
    return storage.with_data(round_to(values, dtype).reshape(storage.data.shape))


def _norms(groups: ReductionGroups, values: Array, norm: str) -> Array:
    if norm == "l2":
        wide = TOTAL_DTYPES[values.dtype.kind]
        zeros = np.zeros(groups.count, wide)
        return np.sqrt(groups.total("squares", wide, centres=zeros, values=values).real)
    op = "sum" if norm == "l1" else "max"
    return groups.total(op, _DOUBLE, values=evaluate(np.absolute, values))


def _divided(groups: ReductionGroups, values: Array, norms: Array) -> Array:
    if values.dtype.kind == "c":
        # Complex division would round twice, and let one infinite part spoil both.
        out = np.empty_like(values)
        out.real, out.imag = (_divided(groups, x, norms) for x in (values.real, values.imag))
        return out
    divisors = np.where(norms == 0, 1, norms).astype(values.dtype)
    return evaluate(np.divide, values, divisors, index=groups.labels, runs=groups.runs)
