"""Sums, products, means and counts of nonzeros over axes.

The functions that take `ReductionGroups` serve any fill value. Those that take storage call them
for a `sparray`.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sptensor._arguments.messages import warn
from sptensor._backend.cpu.arrays import round_to
from sptensor._backend.cpu.ufuncs import any_exceeds, is_nonzero
from sptensor._core.dtypes import accumulator, kind
from sptensor._core.kernels.compress import count_nonzero
from sptensor._core.storage import Coordinates, to_coordinates
from sptensor._ops.reduce.gaps import has_early_gaps, reduce_in_order
from sptensor._ops.reduce.groups import ReductionGroups
from sptensor._ops.reduce.ordering import blocks
from sptensor._structure.coalesce import coalesce
from sptensor._structure.convert import scalar_entries, sparsify_tail
from sptensor._structure.filters import drop_zeros
from sptensor._structure.promote import cast_storage
from sptensor._tuning.operations import CANCELLATION_RATIO, MIN_VALUES_FOR_REDUCTION_KERNEL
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


def mean_dtype(dtype: DType) -> DType:
    return dtype if kind(dtype) in "fc" else _DOUBLE


def variance_dtype(dtype: DType) -> DType:
    return np.abs(np.zeros(1, dtype)).dtype if kind(dtype) in "fc" else _DOUBLE


def _times(value: Any, counts: Array, dtype: DType) -> Array:
    """Return ``counts * value``, part by part. A count of zero gives zero, even for infinity."""
    parts = np.array([value], dtype).view(_DOUBLE)
    return np.where(counts[:, None] > 0, counts[:, None] * parts, 0).view(dtype)[:, 0]


def scaled(values: Any, factor: float) -> Array:
    """Multiply in double precision, part by part, so that an infinite part spoils no other."""
    values = np.ascontiguousarray(values, double_dtype(values.dtype))
    return (values.view(_DOUBLE) * factor).view(values.dtype)


def group_sums(groups: ReductionGroups, wide: DType, values: Array, fill: Any) -> Array:
    """Return each group's sum in `wide`: its `values`, plus `fill` for each unstored element."""
    sums = groups.total("sum", wide, values=values)
    if fill == 0:
        return sums
    if kind(wide) in "iu":
        return sums + groups.unstored_wrapped().view(wide) * wide.type(fill)
    fills = _times(fill, groups.unstored(), wide)
    sums += fills
    if fill != fill:
        return sums

    def in_order(scale: float) -> Array:
        own, each = scaled(values, scale), scaled(fill, scale)[0]
        return scaled(
            reduce_in_order(np.add, groups, own, lambda n: [_times(each, n, wide)]), 1 / scale
        )

    # Adding the fills last can cancel or overflow where NumPy's order would not. Such groups are
    # added again from first element to last, and for an overflow, scaled down.
    if (cancelled := abs(sums) < CANCELLATION_RATIO * abs(fills)).any():
        sums[cancelled] = in_order(1)[cancelled]
    if (overflowed := ~np.isfinite(sums) & (groups.stored() > 0)).any():
        sums[overflowed] = in_order(2.0**-128)[overflowed]
    return sums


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


def group_means(groups: ReductionGroups, skip_nan: bool) -> Array:
    """Return each group's mean in double precision, even if its sum is too large for that."""
    values, fill, wide = groups.values, groups.fill, double_dtype(groups.values.dtype)
    counts: Any = groups.length
    if skip_nan and fill != fill:
        counts, fill = groups.stored(), 0
    if skip_nan and (nans := groups.nans()) is not None:
        values = np.where(nans, np.zeros((), values.dtype), values)
        counts = 1.0 * counts - groups.tally(nans)
    means = divide(group_sums(groups, wide, values, fill), counts)
    if not (may_have_overflowed(means, values) or (fill and abs(wide.type(fill)) > _HUGE)):
        return means
    with np.errstate(all="ignore"):
        values, fill = scaled(values, 1 / _HUGE), scaled(wide.type(fill), 1 / _HUGE)[0]
    again = divide(group_sums(groups, wide, values, fill), counts / _HUGE)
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
    given = storage.data.dtype
    storage = coalesce(storage) if skip_nan else _merge_for_sum(storage, _DOUBLE)
    groups = ReductionGroups(function, storage, axes, warn_if_too_few(function, storage, axes))
    return groups.result(round_to(group_means(groups, skip_nan), dtype or mean_dtype(given)))


def _times_entries(groups: ReductionGroups, products: Array) -> Array:
    """Multiply each group's entries into `products`, in place."""
    for part in blocks(len(groups.values)):
        np.multiply.at(products, groups.owners[part], groups.values[part].astype(products.dtype))
    return products


def float_products(groups: ReductionGroups, dtype: DType) -> Array:
    """Return each group's product in a float or complex `dtype`."""
    is_real, limits = kind(dtype) == "f", np.finfo(dtype)
    fill = abs(np.float64(groups.fill)) if is_real else np.complex128(groups.fill)

    def copies(counts: Array) -> list[Array]:
        if is_real and fill in (0, 1):  # No power: 1.6x for the rows of 1 M entries.
            return [np.where(counts > 0, dtype.type(fill), dtype.type(1))]
        if not 0 < abs(fill) < np.inf or fill == 1:
            return [(fill**counts).astype(dtype)]
        # fill**count may overflow or underflow although the group's product does not. So it is
        # applied as four smaller factors.
        quarters = np.floor(counts / 4)
        power, rest = fill**quarters, counts - 4 * quarters
        powers = [np.where(rest > k, power * fill, power) for k in range(3)] + [power]
        if is_real:
            powers = [np.clip(power, limits.smallest_subnormal, limits.max) for power in powers]
        return [power.astype(dtype) for power in powers]

    values = groups.values.astype(dtype, copy=False)
    # Zeros may go first if no product can overflow before it meets one: 3x for 1 M entries.
    bits = np.log2(np.fmax.reduce(abs(values), initial=1)) + 1 if fill == 0 else np.inf
    if bits <= limits.maxexp and has_early_gaps(groups, int(limits.maxexp / bits)):
        products = _times_entries(groups, *copies(groups.unstored()))
    else:
        products = reduce_in_order(np.multiply, groups, values, copies)
    if is_real and np.signbit(np.float64(groups.fill)):
        products[groups.unstored_wrapped() % 2 == 1] *= -1
    return products


@np.errstate(all="ignore")
def group_products(groups: ReductionGroups) -> Array:
    """Return each group's product, in the dtype that accumulates it."""
    values, wide = groups.values, TOTAL_DTYPES[kind(groups.values.dtype)]
    if kind(wide) in "fc":
        return float_products(groups, accumulator(values.dtype))
    # Modulo 2**64, high powers of an integer repeat with a period that divides 2**62.
    exponents = min(groups.length, 2**62 + groups.length % 2**62) - groups.stored().astype(_INT64)
    return _times_entries(groups, wide.type(groups.fill) ** exponents.astype(wide))


def product(function: str, storage: AnyStorage, axes: Axes, dtype: DType | None) -> Operand:
    dtype = dtype or sum_dtype(storage.data.dtype)
    is_empty = any(not storage.shape[axis] for axis in axes)
    entries = cast_storage(scalar_entries(storage), dtype)
    groups = ReductionGroups(function, entries, axes, all_groups=is_empty)
    return groups.result(round_to(group_products(groups), dtype))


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
            else groups.tally(is_nonzero(groups.values))
        )
    return finish(counts) if groups is None else groups.result(finish(counts))
