"""Sums, moments and counts over axes."""

import math
from collections.abc import Callable

import numpy as np

from sptensor._arguments.messages import warn
from sptensor._backend.cpu.arrays import round_to
from sptensor._backend.cpu.ufuncs import count_nonzero, is_nonzero
from sptensor._core.dtypes import kind
from sptensor._core.storage import Compressed, Coordinates, to_coordinates
from sptensor._ops.reduce.groups import ReductionGroups
from sptensor._structure.coalesce import coalesce
from sptensor._structure.convert import sparsify_tail
from sptensor._structure.filters import drop_zeros
from sptensor._structure.promote import cast_storage
from sptensor._typing import AnyStorage, Array, DType, Operand

Axes = tuple[int, ...]

_INT64, _DOUBLE = np.dtype(np.int64), np.dtype(np.float64)
TOTAL_DTYPES = {"b": _INT64, "i": _INT64, "u": np.dtype("u8"), "f": _DOUBLE, "c": np.dtype("c16")}
_FEW = 1 << 14


def _for_adding(storage: AnyStorage, dtype: DType) -> AnyStorage:
    """Merge duplicates if their own sum might wrap, or be an OR, where a total would not."""
    own = storage.data.dtype
    return storage if own == dtype or kind(own) in "fc" else coalesce(storage)


def sum_dtype(dtype: DType) -> DType:
    return dtype if kind(dtype) in "fc" else TOTAL_DTYPES[kind(dtype)]


def total(function: str, storage: AnyStorage, axes: Axes, dtype: DType | None) -> Operand:
    own = storage.data.dtype
    if dtype is None:
        dtype = sum_dtype(own)
    elif kind(dtype) != kind(own) or dtype.itemsize < own.itemsize:
        storage = cast_storage(storage, dtype)
    storage, wide = _for_adding(storage, dtype), TOTAL_DTYPES[kind(dtype)]
    if len(axes) == len(storage.shape) and storage.data.size < _FEW:
        return round_to(np.asarray(np.add.reduce(storage.data, None, wide)), dtype)
    groups = ReductionGroups(function, storage, axes)
    return groups.result(round_to(groups.total("sum", wide), dtype))


def total_by_merging(
    function: str, storage: AnyStorage, axes: Axes, dtype: DType | None
) -> Operand:
    """`total` with no reduction kernel: without these axes, a group's entries are duplicates."""
    backend, dtype = storage.backend, dtype or sum_dtype(storage.data.dtype)
    entries = sparsify_tail(to_coordinates(cast_storage(storage, dtype)), max(axes, default=-1) + 1)
    # In double precision, since a long sum in single precision would stall.
    wide = TOTAL_DTYPES[kind(dtype)] if kind(dtype) in "fc" else dtype
    coords = [index for axis, index in enumerate(entries.coords) if axis not in axes]
    shape = tuple(size for axis, size in enumerate(entries.shape) if axis not in axes)
    terms = Coordinates(backend.cast_dense(entries.data, wide), coords, shape)
    if len(shape) <= 1:
        return backend.cast_dense(backend.to_dense(terms, function=function), dtype)
    return drop_zeros(cast_storage(coalesce(terms), dtype)).unshared(storage)


def _divide(sums: Array, divisors: int | float | Array) -> Array:
    # By parts, since complex division would spread one infinite part over both.
    parts = sums.view(_DOUBLE).reshape(len(sums), sums.itemsize // 8)
    with np.errstate(all="ignore"):
        parts /= divisors[:, None] if isinstance(divisors, np.ndarray) else float(divisors)
    return sums


def _is_empty(function: str, storage: AnyStorage, axes: Axes, ddof: float = 0) -> bool:
    """Whether every group has too few elements, and so gives NaN even with nothing stored."""
    empty = math.prod([storage.shape[axis] for axis in axes]) <= ddof
    if empty:
        warn(f"{function}: there are too few elements", RuntimeWarning)
    return empty


def mean(
    function: str, storage: AnyStorage, axes: Axes, dtype: DType | None, skip_nan: bool = False
) -> Operand:
    own = storage.data.dtype
    wide = TOTAL_DTYPES["c" if kind(own) == "c" else "f"]
    storage = coalesce(storage) if skip_nan else _for_adding(storage, wide)
    groups = ReductionGroups(function, storage, axes, _is_empty(function, storage, axes))
    if skip_nan:
        missing = np.isnan(groups.values)
        sums = groups.total("sum", wide, values=np.where(missing, np.zeros((), own), groups.values))
        means = _divide(sums, float(groups.length) - groups.total("sum", _DOUBLE, values=missing))
    else:
        means = _divide(groups.total("sum", wide), groups.length)
    return groups.result(round_to(means, dtype or (own if kind(own) in "fc" else wide)))


def variance(
    function: str, storage: AnyStorage, axes: Axes, dtype: DType | None, ddof: float, root: bool
) -> Operand:
    """In two passes: the means, and then the squared distances from them."""
    own = storage.data.dtype
    wide = TOTAL_DTYPES["c" if kind(own) == "c" else "f"]
    groups = ReductionGroups(
        function, coalesce(storage), axes, _is_empty(function, storage, axes, ddof)
    )
    means = _divide(groups.total("sum", wide), groups.length)
    squares = groups.total("squares", wide, centres=means).real
    with np.errstate(all="ignore"):
        unstored = float(groups.length) - groups.stored()
        spread = squares + np.where(unstored, unstored * (means * means.conj()).real, 0)
        spread /= max(float(groups.length) - ddof, 0)
    if dtype is None:
        dtype = np.abs(np.zeros(1, own)).dtype if kind(own) in "fc" else _DOUBLE
    return groups.result(round_to(np.sqrt(spread) if root else spread, dtype))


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
    groups, found = None, count_nonzero(storage.data)
    if len(axes) == len(storage.shape):
        counts = np.array(found, _INT64)
    elif (
        isinstance(storage, Compressed)
        and found == len(storage.data) < _FEW
        and len(axes) == 1
        and storage.shape[1 - axes[0]] < 2**31
    ):
        by_lines, indptr = axes[0] == (storage.format == "csr"), storage.indptr
        counts = (
            indptr[1:] - indptr[:-1]
            if by_lines
            else np.bincount(storage.indices, None, storage.minor_size)
        )
    else:
        groups = ReductionGroups(function, storage, axes, all_groups)
        counts = (
            groups.stored()
            if found == storage.data.size
            else groups.total("sum", _INT64, values=is_nonzero(groups.values))
        )
    return finish(counts) if groups is None else groups.result(finish(counts))
