"""Sums, products, means and counts of nonzeros over axes."""

import math
from collections.abc import Callable

import numpy as np

from sptensor._arguments.messages import warn
from sptensor._backend.cpu.arrays import round_to
from sptensor._backend.cpu.ufuncs import any_exceeds, is_nonzero
from sptensor._core.dtypes import accumulator, kind
from sptensor._core.kernels.compress import count_nonzero
from sptensor._core.storage import Coordinates, to_coordinates
from sptensor._ops.reduce.groups import ReductionGroups
from sptensor._ops.reduce.selection import lines_of
from sptensor._structure.coalesce import coalesce
from sptensor._structure.convert import merged_scalars, sparsify_tail
from sptensor._structure.filters import drop_zeros
from sptensor._structure.promote import cast_storage
from sptensor._tuning.operations import MIN_VALUES_FOR_REDUCTION_KERNEL
from sptensor._typing import AnyStorage, Array, DType, Operand

Axes = tuple[int, ...]

_INT64, _DOUBLE = np.dtype(np.int64), np.dtype(np.float64)
TOTAL_DTYPES = {"b": _INT64, "i": _INT64, "u": np.dtype("u8"), "f": _DOUBLE, "c": np.dtype("c16")}
# Up to this magnitude, no sum of doubles or of their squares overflows.
_HUGE = 2.0**400


def _merge_for_sum(storage: AnyStorage, dtype: DType) -> AnyStorage:
    """Merge duplicates if their own sum might wrap, or be an OR, where a total would not."""
    input_dtype = storage.data.dtype
    return storage if input_dtype == dtype or kind(input_dtype) in "fc" else coalesce(storage)


def sum_dtype(dtype: DType) -> DType:
    return dtype if kind(dtype) in "fc" else TOTAL_DTYPES[kind(dtype)]


def double_dtype(dtype: DType) -> DType:
    """Return the dtype in which means and variances are computed."""
    return TOTAL_DTYPES["c" if kind(dtype) == "c" else "f"]


def variance_dtype(dtype: DType) -> DType:
    return np.abs(np.zeros(1, dtype)).dtype if kind(dtype) in "fc" else _DOUBLE


def total(function: str, storage: AnyStorage, axes: Axes, dtype: DType | None) -> Operand:
    input_dtype = storage.data.dtype
    if dtype is None:
        dtype = sum_dtype(input_dtype)
    elif kind(dtype) != kind(input_dtype) or dtype.itemsize < input_dtype.itemsize:
        storage = cast_storage(storage, dtype)
    storage, wide = _merge_for_sum(storage, dtype), TOTAL_DTYPES[kind(dtype)]
    if len(axes) == len(storage.shape) and storage.data.size < MIN_VALUES_FOR_REDUCTION_KERNEL:
        return round_to(np.asarray(np.add.reduce(storage.data, None, wide)), dtype)
    groups = ReductionGroups(function, storage, axes)
    return groups.result(round_to(groups.total("sum", wide), dtype))


def sum_by_merging(function: str, storage: AnyStorage, axes: Axes, dtype: DType | None) -> Operand:
    """Sum on a GPU: by its `sum_to_vector`, or else by dropping the axes and merging duplicates."""
    backend, dtype = storage.backend, dtype or sum_dtype(storage.data.dtype)
    kept = [axis for axis in range(len(storage.shape)) if axis not in axes]
    if len(kept) <= 1 and backend.sum_to_vector:
        return backend.sum_to_vector(
            function, cast_storage(storage, dtype), min(kept, default=None)
        )
    entries = sparsify_tail(to_coordinates(cast_storage(storage, dtype)), max(axes, default=-1) + 1)
    # In double precision, since a long sum in single precision would stop growing.
    wide = TOTAL_DTYPES[kind(dtype)] if kind(dtype) in "fc" else dtype
    coords = [index for axis, index in enumerate(entries.coords) if axis not in axes]
    shape = tuple(entries.shape[axis] for axis in kept)
    terms = Coordinates(backend.cast_dense(entries.data, wide), coords, shape)
    return drop_zeros(cast_storage(coalesce(terms), dtype)).unshared(storage)


def divide(sums: Array, divisors: int | float | Array) -> Array:
    if type(divisors) is int and divisors > 0 and sums.dtype is _DOUBLE:
        sums /= float(divisors)  # Nothing can warn. No `errstate`: 1.3x for a mean of 500 entries.
        return sums
    # Real and imaginary parts separately: in complex division, one infinite part spoils both.
    parts = sums.view(_DOUBLE).reshape(len(sums), sums.itemsize // 8)
    with np.errstate(all="ignore"):
        parts /= divisors[:, None] if isinstance(divisors, np.ndarray) else float(divisors)
    return sums


def may_have_overflowed(results: Array, values: Array) -> bool:
    return (
        values.dtype in (_DOUBLE, TOTAL_DTYPES["c"])
        and int(np.count_nonzero(np.isfinite(results))) < len(results)
        and values.size > 0
        and any_exceeds(values.view(_DOUBLE), _HUGE)
    )


def _group_means(groups: ReductionGroups, values: Array, counts: float | Array) -> Array:
    """Return each group's sum over its count, even if the sum is too large for a double."""
    wide = double_dtype(values.dtype)
    means = divide(groups.total("sum", wide, values=values), counts)
    if not may_have_overflowed(means, values):
        return means
    small = divide(values.flatten(), _HUGE).reshape(values.shape)
    again = divide(groups.total("sum", wide, values=small), counts / _HUGE)
    return np.where(np.isfinite(means), means, again)


def warn_if_too_few(function: str, storage: AnyStorage, axes: Axes, ddof: float = 0) -> bool:
    """Whether every group has too few elements, and so gives NaN even with nothing stored."""
    empty = math.prod([storage.shape[axis] for axis in axes]) <= ddof
    if empty:
        warn(f"{function}: there are too few elements", RuntimeWarning)
    return empty


def mean(
    function: str, storage: AnyStorage, axes: Axes, dtype: DType | None, skip_nan: bool = False
) -> Operand:
    input_dtype = storage.data.dtype
    wide = double_dtype(input_dtype)
    storage = coalesce(storage) if skip_nan else _merge_for_sum(storage, wide)
    groups = ReductionGroups(function, storage, axes, warn_if_too_few(function, storage, axes))
    if skip_nan:
        missing = np.isnan(groups.values)
        counts = float(groups.length) - groups.total("sum", _DOUBLE, values=missing)
        known = np.where(missing, np.zeros((), input_dtype), groups.values)
        means = _group_means(groups, known, counts)
    else:
        means = _group_means(groups, groups.values, groups.length)
    return groups.result(
        round_to(means, dtype or (input_dtype if kind(input_dtype) in "fc" else wide))
    )


def product(function: str, storage: AnyStorage, axes: Axes, dtype: DType | None) -> Operand:
    """A group with an unstored element gives zero, or NaN if it also has infinity or NaN."""
    dtype = dtype or sum_dtype(storage.data.dtype)
    length = math.prod([storage.shape[axis] for axis in axes])
    groups = ReductionGroups(function, merged_scalars(storage), axes, all_groups=not length)
    values, runs, _ = lines_of(groups)
    values, stored = values.astype(dtype).astype(accumulator(dtype)), np.diff(runs)
    results, used = np.full(len(stored), not length, values.dtype), np.flatnonzero(stored)
    with np.errstate(all="ignore"):
        is_partial = stored < min(length, len(values) + 1)
        values[np.repeat(is_partial, stored)] *= values.dtype.type(0)
        results[used] = np.multiply.reduceat(values, runs[used], dtype=values.dtype)
    return groups.result(round_to(results, dtype))


def count_nonzero_along(storage: AnyStorage, axes: Axes) -> Operand:
    return _from_counts("count_nonzero", storage, axes, lambda n: n.astype(_INT64, copy=False))


def any_along(storage: AnyStorage, axes: Axes) -> Operand:
    return _from_counts("any", storage, axes, lambda n: np.asarray(n > 0))


def all_along(storage: AnyStorage, axes: Axes) -> Operand:
    length = math.prod([storage.shape[axis] for axis in axes])
    return _from_counts("all", storage, axes, lambda n: np.asarray(n == length), not length)


def _from_counts(
    function: str,
    storage: AnyStorage,
    axes: Axes,
    finish: Callable[[Array], Array],
    all_groups: bool = False,
) -> Operand:
    """Return `finish` of the number of nonzero elements in each group."""
    storage = coalesce(storage)
    groups, nonzeros = None, count_nonzero(storage.data)
    if len(axes) == len(storage.shape):
        counts = np.array(nonzeros, _INT64)
    elif (
        storage.major_axis is not None
        and nonzeros == len(storage.data) < MIN_VALUES_FOR_REDUCTION_KERNEL
        and len(axes) == 1
        and (size := storage.shape[1 - axes[0]]) < 2**31
    ):
        indices, indptr = storage.index_arrays
        is_by_index = axes[0] == storage.major_axis
        counts = np.bincount(indices, None, size) if is_by_index else indptr[1:] - indptr[:-1]
    else:
        groups = ReductionGroups(function, storage, axes, all_groups)
        counts = (
            groups.stored()
            if nonzeros == storage.data.size
            else groups.total("sum", _INT64, values=is_nonzero(groups.values))
        )
    return finish(counts) if groups is None else groups.result(finish(counts))
