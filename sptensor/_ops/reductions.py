"""Sums, moments and counts over axes."""

import math

import numpy as np

from sptensor._core.dtypes import kind
from sptensor._core.storage import Compressed
from sptensor._ops.canonical import coalesce
from sptensor._ops.cautions import warn
from sptensor._ops.collapse import Collapse
from sptensor._ops.formats import AnyStorage
from sptensor._ops.operands import Operand, rounded, with_dtype
from sptensor._ops.ufuncs import count_nonzero, is_nonzero
from sptensor._typing import Array, DType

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
        storage = with_dtype(storage, dtype)
    storage, wide = _for_adding(storage, dtype), TOTAL_DTYPES[kind(dtype)]
    if len(axes) == len(storage.shape) and storage.data.size < _FEW:
        return rounded(np.asarray(np.add.reduce(storage.data, None, wide)), dtype)
    groups = Collapse(function, storage, axes)
    return groups.result(rounded(groups.total("sum", wide), dtype))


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
    groups = Collapse(function, storage, axes, _is_empty(function, storage, axes))
    if skip_nan:
        missing = np.isnan(groups.values)
        sums = groups.total("sum", wide, values=np.where(missing, np.zeros((), own), groups.values))
        means = _divide(sums, float(groups.length) - groups.total("sum", _DOUBLE, values=missing))
    else:
        means = _divide(groups.total("sum", wide), groups.length)
    return groups.result(rounded(means, dtype or (own if kind(own) in "fc" else wide)))


def variance(
    function: str, storage: AnyStorage, axes: Axes, dtype: DType | None, ddof: float, root: bool
) -> Operand:
    """In two passes: the means, and then the squared distances from them."""
    own = storage.data.dtype
    wide = TOTAL_DTYPES["c" if kind(own) == "c" else "f"]
    groups = Collapse(function, coalesce(storage), axes, _is_empty(function, storage, axes, ddof))
    means = _divide(groups.total("sum", wide), groups.length)
    squares = groups.total("squares", wide, centres=means).real
    with np.errstate(all="ignore"):
        unstored = float(groups.length) - groups.stored()
        spread = squares + np.where(unstored, unstored * (means * means.conj()).real, 0)
        spread /= max(float(groups.length) - ddof, 0)
    if dtype is None:
        dtype = np.abs(np.zeros(1, own)).dtype if kind(own) in "fc" else _DOUBLE
    return groups.result(rounded(np.sqrt(spread) if root else spread, dtype))


def nonzeros(function: str, storage: AnyStorage, axes: Axes) -> Operand:
    """Count them, or say whether there are "any" or they are "all", as `function` is named."""
    storage = coalesce(storage)
    length = math.prod([storage.shape[axis] for axis in axes])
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
            else np.bincount(storage.indices, None, storage.line_length)
        )
    else:
        groups = Collapse(function, storage, axes, function == "all" and not length)
        counts = (
            groups.stored()
            if found == storage.data.size
            else groups.total("sum", _INT64, values=is_nonzero(groups.values))
        )
    if function == "count_nonzero":
        results = counts.astype(_INT64, copy=False)
    else:
        results = np.asarray(counts > 0 if function == "any" else counts == length)
    return results if groups is None else groups.result(results)
