"""Order statistics along axes: the k extreme entries, medians and quantiles."""

import math
from typing import Any

import numpy as np

from sptensor._arguments.messages import relabel_errors, warn
from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.arrays import cast_indices, round_to, take
from sptensor._backend.cpu.groups import argsort_with_indptr
from sptensor._core.dtypes import accumulator, kind
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.runtime.tier import selection
from sptensor._core.storage import Compressed, Coordinates, index_dtype
from sptensor._ops.reduce.groups import ReductionGroups
from sptensor._structure.convert import merged_scalars
from sptensor._typing import AnyStorage, Array, DType, Operand

# How each method of `quantile` rounds a position to the one or two ranks that it reads.
METHODS: dict[str, list[np.ufunc]] = {
    "linear": [np.floor, np.ceil],
    "lower": [np.floor],
    "higher": [np.ceil],
    "midpoint": [np.floor, np.ceil],
    "nearest": [np.rint],
}
_INT64, _DOUBLE = np.dtype(np.int64), np.dtype(np.float64)
_MAX_KEY = 2**63 - 1


def ordered_dtype(dtype: DType) -> DType:
    """Return the kernels' dtype that holds a real one."""
    if kind(dtype) == "f":
        return accumulator(dtype)
    return np.dtype(np.uint64) if kind(dtype) == "u" else _INT64


def check_real(function: str, dtype: DType) -> None:
    if kind(dtype) == "c":
        raise TypeError(f"{function}: complex numbers have no order, but the dtype is {dtype}")


def lines_of(groups: ReductionGroups) -> tuple[Array, Array, Array | None]:
    """Return the values with each group's together, their runs, and where they came from."""
    if groups.runs is not None:
        return groups.values, groups.runs, None
    assert groups.labels is not None
    runs, order = argsort_with_indptr(groups.labels, groups.count)
    return groups.values if order is None else take(groups.values, order), runs, order


def topk(function: str, storage: AnyStorage, k: int, axis: int, largest: bool) -> AnyStorage:
    """Keep the k extreme entries of each line. Canonical order puts a line's lowest index first."""
    check_real(function, storage.data.dtype)
    entries = merged_scalars(storage)
    values, runs, order = lines_of(ReductionGroups(function, entries, (axis,)))
    pointers = np.zeros(len(runs), _INT64)
    np.minimum(np.diff(runs), min(k, len(values))).cumsum(out=pointers[1:])
    kept = allocate.empty(function, (int(pointers[-1]),), _INT64)
    selection.top(
        kept, pointers, values.astype(ordered_dtype(values.dtype), copy=False), runs, largest
    )
    if order is not None:
        kept = np.sort(take(order, kept))
    data = take(entries.data, kept)
    if isinstance(entries, Coordinates):
        return Coordinates(data, [take(x, kept) for x in entries.coords], entries.shape, CANONICAL)
    indptr = cast_indices(kept.searchsorted(entries.indptr), index_dtype(len(kept)))
    parts = data, take(entries.indices, kept), indptr
    return Compressed(entries.format, *parts, entries.shape, CANONICAL)


def order_statistics(values: Array, runs: Array, lengths: Array, ranks: Array) -> Array:
    """Return the elements of rank ranks[i, j] in run i, padded with zeros to lengths[i].

    A run with NaN gives NaN. `ranks` is overwritten.
    """
    dtype = ordered_dtype(values.dtype)
    if ranks.size:
        selection.ranked(ranks, lengths, values.astype(dtype, copy=False), runs)
    if dtype.kind == "f":
        return (ranks ^ (ranks >> 63 & _MAX_KEY)).view(_DOUBLE)
    return ranks if dtype.kind == "i" else (ranks ^ ~_MAX_KEY).view(dtype)


def interpolate(low: Array, high: Array, share: Any) -> Array:
    """Go a `share` of the way from low to high, from the nearer end, as NumPy does."""
    low, high = low.astype(_DOUBLE, copy=False), high.astype(_DOUBLE, copy=False)
    with np.errstate(all="ignore"):
        step = high - low
        between = np.where(share < 0.5, low + step * share, high - step * (1 - share))
        between = np.where(np.isfinite(step), between, low * (1 - share) + high * share)
    return np.where((share == 0) | (low == high), low, between)


def _order_statistics_with_fill(
    values: Array, runs: Array, lengths: Array, ranks: Array, fill: Any
) -> Array:
    """As `order_statistics`, but pad with `fill`. Its copies lie together in a sorted run."""
    if fill == 0 and not np.signbit(fill):
        return order_statistics(values, runs, lengths, ranks)
    stored = np.maximum(np.diff(runs), 1, dtype=_INT64)
    below = np.diff(np.append([0], np.cumsum(values < fill))[runs])[:, None]
    among_entries = np.where(ranks < below, ranks, ranks - (lengths - np.diff(runs))[:, None])
    found = order_statistics(values, runs, stored, among_entries.clip(0, stored[:, None] - 1))
    is_fill = (ranks >= below) & (among_entries < below) & (found == found)
    return np.where(is_fill, found.dtype.type(fill), found)


def run_quantiles(
    values: Array, runs: Array, lengths: Any, fill: Any, q: Array, method: str
) -> list[Array]:
    """Return each quantile of the runs, which are padded with `fill`.

    `lengths` is positive: one for all runs or one for each, in floats, as int64 may be too small.
    """
    position = q.reshape(-1, 1).astype(_DOUBLE) * (lengths - 1)
    ranks = np.concatenate([rounding(position) for rounding in METHODS[method]])
    # Ranks must fit int64, so a huge run is shortened by leaving out fills. The entries can only
    # sort into its first and last len(values) places, and every rank between those is a fill.
    middle = len(values) + 1
    shortened = np.minimum(lengths, 2 * middle + 1)
    from_end = np.maximum(lengths - ranks, 1)
    ranks = np.where(ranks <= middle, ranks, np.maximum(shortened - from_end, middle))
    table = np.empty((len(runs) - 1, len(ranks)), _INT64)
    table[...] = ranks.T.astype(_INT64)
    sizes = np.full(len(table), shortened.astype(_INT64))
    found = _order_statistics_with_fill(values, runs, sizes, table, fill).T
    if len(METHODS[method]) == 1:
        return [row.copy() for row in found]
    shares = position % 1 if method == "linear" else np.full(len(position), 0.5)
    return [
        interpolate(low, high, share) if share.any() else low.copy()
        for low, high, share in zip(found[: q.size], found[q.size :], shares, strict=True)
    ]


def as_quantiles(function: str, q: Any, method: object, dtype: DType) -> tuple[Array, DType]:
    """Check the arguments of `quantile`, and return `q` and the dtype that NumPy would."""
    check_real(function, dtype)
    if not isinstance(method, str) or method not in METHODS:
        names = ", ".join(map(repr, METHODS))
        raise ValueError(f"{function}: 'method' is {method!r}, but must be one of {names}")
    fractions = np.asarray(q)
    if fractions.dtype.kind not in "fiu" or fractions.ndim > 1:
        raise TypeError(f"{function}: 'q' must be a number or a vector of numbers, not {q!r}")
    if not ((fractions >= 0) & (fractions <= 1)).all():
        raise ValueError(f"{function}: 'q' is {q}, but must be from 0 to 1")
    is_weak = type(q) in (int, float) or fractions.dtype == dtype
    if len(METHODS[method]) == 1 or (kind(dtype) == "f" and is_weak):
        return fractions, dtype
    return fractions, np.result_type(
        accumulator(dtype), fractions.dtype, 1.0 if kind(dtype) == "f" else _DOUBLE
    )


def quantiles(
    function: str, storage: AnyStorage, axes: tuple[int, ...], q: Array, method: str, dtype: DType
) -> list[Operand]:
    """Return each quantile, with the unstored zeros counted."""
    length = math.prod(storage.shape[axis] for axis in axes)
    groups = ReductionGroups(function, merged_scalars(storage), axes, all_groups=not length)
    if not length:
        warn(f"{function}: there are too few elements", RuntimeWarning)
        nans = np.full(groups.count, np.nan, dtype if kind(dtype) == "f" else _DOUBLE)
        return [groups.result(nans.copy()) for _ in q.flat]
    with relabel_errors(function):
        values, runs, _ = lines_of(groups)
    results = run_quantiles(values, runs, float(length), 0, q, method)
    return [groups.result(round_to(result, dtype)) for result in results]
