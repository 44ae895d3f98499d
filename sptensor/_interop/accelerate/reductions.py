"""Handlers of reductions."""

from typing import Any

import numpy as np

from sptensor._backend.cpu.arrays import round_to
from sptensor._backend.cpu.ufuncs import is_nonzero, reduce_all
from sptensor._core.interceptor import require_entries
from sptensor._core.kernels import compress
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.storage import Coordinates, index_dtype
from sptensor._interop.accelerate.arrays import (
    MALFORMED,
    NO_GAIN,
    WARNS,
    as_dense,
    assemble,
    borrow,
    buffers,
    checked,
    class_like,
    is_matrix,
    merged_in_place,
    own_buffers,
    owned,
    require,
    require_dtype,
    view,
)
from sptensor._ops.reduce import minmax
from sptensor._ops.reduce.groups import ReductionGroups
from sptensor._ops.reduce.sums import TOTAL_DTYPES, sum_dtype
from sptensor._structure.coalesce import coalesce
from sptensor._tuning.accelerate import LONG_ROW, MAX_ROW_FOR_EXTREMES, MIN_ROW_FOR_MEANS, NEVER
from sptensor._typing import AnyStorage, Array, DType


def _as_axis(axis: Any) -> int:
    require(axis is not None, NO_GAIN)
    require(type(axis) is int and -2 <= axis < 2)
    return int(axis % 2)


def _is_within_lines(a: Any, axis: int) -> bool:
    """Whether the reduction is of each CSR row or CSC column, and so reads no indices."""
    return bool(a.format == ("csc", "csr")[axis])


def _groups(a: Any, axis: int) -> ReductionGroups:
    storage = view(a) if _is_within_lines(a, axis) else checked(view(a), narrow=False)
    return ReductionGroups("", storage, (axis,))


def _along(a: Any, axis: int, vector: Array) -> Array:
    return as_dense(a, np.expand_dims(vector, axis)) if is_matrix(a) else owned(vector)


def _total(a: Any, axis: Any, dtype: Any, out: Any, own: DType, averages: bool) -> Any:
    require(out is None and (dtype is None or dtype is own or dtype is own.type))
    if axis is None:
        storage = view(a)
        # SciPy's sum would first merge duplicates, in place.
        require(averages or a.has_canonical_format, "duplicates or unsorted indices")
        groups = ReductionGroups("", storage, (0, 1))
    else:
        groups = _groups(a, _as_axis(axis))
    totals = groups.dense(groups.total("sum", TOTAL_DTYPES[own.kind]))
    with np.errstate(all="ignore"):
        totals = round_to(np.asarray(totals / groups.length if averages else totals), own)
    require(np.isfinite(totals).all(), WARNS)
    return totals[()] if axis is None else _along(a, _as_axis(axis), totals)


def total(a: Any, axis: Any, dtype: Any, out: Any) -> Any:
    # SciPy uses NumPy's sum for these, or a product with ones, which we may take in turn.
    is_within = axis is not None and _is_within_lines(a, _as_axis(axis))
    if not is_within or (a.dtype.char not in "d?" and a.data.size >= LONG_ROW * len(a.indptr)):
        require_entries(a.data.size, NEVER)
    return _total(a, axis, dtype, out, sum_dtype(require_dtype(a.dtype)), averages=False)


def mean(a: Any, axis: Any, dtype: Any, out: Any) -> Any:
    require(np.geterr()["under"] == "ignore", WARNS)  # SciPy divides each value.
    is_within = axis is not None and _is_within_lines(a, _as_axis(axis))
    if is_within and a.data.size < MIN_ROW_FOR_MEANS * len(a.indptr):
        require_entries(a.data.size, NEVER)
    own = a.dtype if require_dtype(a.dtype).kind in "fc" else np.dtype(np.float64)
    return _total(a, axis, dtype, out, own, averages=True)


def getnnz(a: Any, axis: Any) -> Array:
    require(not _is_within_lines(a, _as_axis(axis)), NO_GAIN)
    groups = _groups(a, _as_axis(axis))
    return owned(groups.dense(groups.stored()))


def count_nonzero(a: Any, axis: Any) -> Array:
    require(not _is_within_lines(a, _as_axis(axis)), NO_GAIN)
    groups = _groups(merged_in_place(a), _as_axis(axis))
    counts = groups.total("sum", np.dtype(np.int64), values=is_nonzero(groups.values))
    return owned(groups.dense(counts))


def _for_extremes(a: Any, axis: int, out: Any) -> AnyStorage:
    require(out is None)
    require(buffers(a)[0].dtype.kind != "c", "complex numbers")
    if _is_within_lines(a, axis):
        a.sum_duplicates()  # As SciPy's method does.
    storage = borrow(a)
    # If the flag is wrongly set, SciPy treats duplicates as separate elements.
    trusts_flag = (a.format == "coo" or _is_within_lines(a, axis)) and a.has_canonical_format
    require(not trusts_flag or storage.order == CANONICAL, MALFORMED)
    return coalesce(storage)


def extreme(op: str, a: Any, axis: Any, out: Any, *, explicit: Any) -> Any:
    axis = _as_axis(axis)
    longest = MAX_ROW_FOR_EXTREMES if a.dtype.kind == "f" else 0
    if _is_within_lines(a, axis) and a.data.size > longest * len(a.indptr):
        require_entries(a.data.size, NEVER)
    found = minmax.extreme(op, _for_extremes(a, axis, out), (axis,), bool(explicit))
    assert isinstance(found, Coordinates)
    data, *coords = own_buffers(found, index_dtype(*found.shape), [a])
    shape = list(found.shape)
    if is_matrix(a):
        coords.insert(axis, np.zeros_like(coords[0]))
        shape.insert(axis, 1)
    return assemble(class_like(a, "coo"), data, coords, tuple(shape))


def arg_extreme(op: str, a: Any, axis: Any, out: Any, *, explicit: Any) -> Array:
    axis = _as_axis(axis)
    storage = _for_extremes(a, axis, out)
    # SciPy has its own rules for a stored zero that ties with unstored ones, and for NaN.
    require(compress.count_nonzero(storage.data) == len(storage.data), "stored zeros")
    require(not np.isnan(reduce_all(np.maximum, storage.data)), "NaN")
    return _along(a, axis, minmax.arg_minmax("", op, storage, (axis,), bool(explicit)))
