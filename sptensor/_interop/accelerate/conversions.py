"""Handlers of constructors, conversions, and the methods that reorder entries in place."""

from math import inf
from typing import Any

import numpy as np

from sptensor._arguments.shapes import is_shape
from sptensor._backend.cpu.arrays import cast_indices, copy_array
from sptensor._backend.cpu.dense import from_dense, to_dense
from sptensor._backend.cpu.entries import expand_indptr
from sptensor._core.interceptor import Declined, require_entries
from sptensor._core.kernels import gather
from sptensor._core.kernels.compress import count_nonzero
from sptensor._core.kernels.indices import CANONICAL, UNSORTED
from sptensor._core.runtime.threads import uninterrupted
from sptensor._core.runtime.tier import guarded
from sptensor._core.storage import Compressed
from sptensor._interop.accelerate.arrays import (
    ARGUMENTS,
    MALFORMED,
    NO_GAIN,
    WARNS,
    as_scipy,
    assemble,
    borrow,
    buffers,
    checked,
    class_like,
    is_matrix,
    own_buffers,
    require,
    require_copy_flag,
    require_dtype,
    trimmed,
    view,
)
from sptensor._interop.accelerate.samples import is_scattered, shows_duplicates
from sptensor._structure import coalesce, convert
from sptensor._tuning import accelerate as tuning
from sptensor._tuning.structure import affords_pointers
from sptensor._typing import AnyStorage, Array, DType

_TO_RADIX_SORT = (tuning.MIN_ENTRIES_TO_RADIX_SORT,) * 2
_NOTHING_TO_DO = Declined("nothing to do")


def _as_dtype(dtype: Any) -> DType:
    try:
        return require_dtype(np.dtype(dtype))
    except (TypeError, ValueError):
        raise Declined(ARGUMENTS) from None


def _casts_silently(values: Array, dtype: Any) -> bool:
    """Whether SciPy's cast gives no warning. If we cast and then declined, it would come twice."""
    if dtype is None or np.can_cast(values.dtype, dtype := _as_dtype(dtype)):
        return True
    if values.dtype.kind != "f" or dtype.kind != "f":
        return values.dtype.kind in "biu"
    try:
        with np.errstate(all="raise"):
            values.astype(dtype)
    except FloatingPointError:
        return False
    return True


def construct(a: Any, arg1: Any, shape: Any, dtype: Any, copy: Any, *, maxprint: Any) -> None:
    """Handle a dense matrix, and for the compressed formats ``(data, (row, col))``."""
    require_copy_flag(copy)
    if isinstance(arg1, tuple):
        require(a.format != "coo" and arg1[0].size, NO_GAIN)
        require_entries(arg1[0].size, tuning.MIN_ENTRIES_BY_METHOD["tocsr"])
        lines = shape[a.format == "csc"] if is_shape(shape) and len(shape) == 2 else inf
        if arg1[0].dtype.kind != "f" or arg1[0].size >= tuning.LONG_ROW * lines:
            require_entries(arg1[0].size, _TO_RADIX_SORT)
        require(_casts_silently(arg1[0], dtype), WARNS)
        require(type(arg1[1]) in (tuple, list, np.ndarray))
        require(all(type(index) is np.ndarray and index.dtype.kind in "iu" for index in arg1[1]))
        source = class_like(a, "coo")(arg1, shape=shape, dtype=dtype)
        result = source.asformat(a.format)
    else:
        require(type(arg1) in (np.ndarray, np.matrix) and arg1.ndim == 2 and arg1.size)
        require(shape is None or (is_shape(shape) and tuple(shape) == arg1.shape))
        require_dtype(arg1.dtype)
        require(dtype is None or _as_dtype(dtype) == arg1.dtype)
        entries = convert.convert("", from_dense(np.asarray(arg1)), a.format)
        result = as_scipy(entries, type(a)((1, 1)))
    type(a).__init__(a, result, maxprint=maxprint)
    if a.format == "coo" or isinstance(arg1, tuple):
        a.has_canonical_format = True


def _require_same_zeros(given: AnyStorage, merged: AnyStorage) -> None:
    """Decline if SciPy's sum of duplicates may be -0.0. Ours starts from 0.0, and never is."""
    values, count = given.data, len(merged.data)
    if values.dtype.kind in "fc" and count < len(values):
        parts, sums = (x.view(values.real.dtype) for x in (values, merged.data))
        if count_nonzero(sums) < len(sums):
            require(not np.signbit(parts[parts == 0]).any(), "negative zeros")


def _sorting_needs(entries: int, lines: int) -> tuple[float, float]:
    return tuning.TO_SORT if entries >= tuning.MIN_ROW_TO_SORT * lines else tuning.NEVER


def _by_counting(format: str, a: Any) -> Compressed:
    (data, rows, columns), shape = buffers(a), a.shape
    if format == "csc":
        rows, columns, shape = columns, rows, shape[::-1]
    if (parts := guarded.compress(data, rows, columns, *shape)) is None:
        raise Declined(MALFORMED)
    return Compressed(format, *trimmed(*parts), a.shape)


def _converted(format: str, a: Any) -> Compressed:
    data, first, second = buffers(a)
    entries, axis = len(data), int(format == "csc")
    lines, width = a.shape[axis], a.shape[1 - axis]
    require(affords_pointers(lines, entries), NO_GAIN)
    is_large = entries >= tuning.MIN_ENTRIES_TO_RADIX_SORT
    scatters = is_large and is_scattered(second if a.format == "coo" and axis else first, width)
    if a.format != "coo" or a.has_canonical_format:
        require_entries(
            entries, tuning.TO_TRANSPOSE_SCATTERED if scatters else tuning.TO_TRANSPOSE_BANDED
        )
    elif not scatters:
        can_count = data.dtype.kind == "f" and width <= entries <= tuning.MAX_ENTRIES_IN_ONE_TASK
        if can_count and entries < tuning.LONG_ROW * lines:
            return _by_counting(format, a)
        require_entries(entries, _TO_RADIX_SORT)
        require_entries(entries, _sorting_needs(entries, lines))
    storage = borrow(a)
    trusts_flag = a.format == "coo" and a.has_canonical_format
    require(not trusts_flag or storage.order == CANONICAL, MALFORMED)
    converted = convert.to_compressed("", storage, format)
    if a.format == "coo":
        _require_same_zeros(storage, converted)
    return converted


def to_compressed(format: str, a: Any, copy: Any) -> Any:
    converted = _converted(format, a)
    result = as_scipy(converted, a, bound=len(a.data))
    # Set only the flags that SciPy sets. Any other would go stale if the program edits the indices.
    if a.format != "coo":
        result.has_sorted_indices = True
    elif not a.has_canonical_format:
        result.has_canonical_format = True
    return result


def tocoo(a: Any, copy: Any) -> Any:
    require_copy_flag(copy)
    minor = buffers(a)[1]
    require(minor.itemsize == 4 or not is_matrix(a), "the index dtype")
    require(minor.itemsize == 8 or max(a.shape) < 2**31, "the index dtype")
    storage = checked(view(a), narrow=False)
    assert isinstance(storage, Compressed)
    data, minor = (copy_array(x) if copy else x for x in (a.data, minor))
    coords = expand_indptr(storage.indptr, len(data), minor.dtype), minor
    by_rows = a.format == "csr"
    result = assemble(class_like(a, "coo"), data, coords if by_rows else coords[::-1], a.shape)
    result.has_canonical_format = by_rows and a.has_canonical_format
    return result


def toarray(a: Any, order: Any, out: Any) -> Any:
    require(out is None and (order is None or (type(order) is str and order in ("C", "F"))))
    require_entries(a.data.size, tuning.TO_DENSIFY_COO if a.format == "coo" else (0, 0))
    # Ours would be a view, which cannot be resized. Filling SciPy's order instead is at 0.8.
    require(order == "C" or (order is None and a.format != "csc"), NO_GAIN)
    return to_dense(borrow(a))


def _replace_entries(a: Any, result: AnyStorage) -> None:
    """Give a COO array new buffers. The other formats are written in place, as SciPy's are."""
    if a.format == "coo":
        a.data, *coords = own_buffers(result, a.row.dtype, [a])
        a.coords = tuple(coords)
        return
    targets = a.data, a.indices, a.indptr
    require(all(target.flags.writeable for target in targets), WARNS)
    sources = result.data, *(cast_indices(x, a.indices.dtype) for x in result.index_arrays)
    with uninterrupted():
        for target, source in zip(targets, sources, strict=True):
            if not np.may_share_memory(target, source):
                gather.copy(target[: len(source)], source)


def sum_duplicates(a: Any) -> Declined | None:
    if a.has_canonical_format:
        return _NOTHING_TO_DO
    if a.format != "coo":
        entries = len(buffers(a)[0])
        needed = tuning.NEVER if a.has_sorted_indices else _sorting_needs(entries, len(a.indptr))
        require_entries(entries, needed)
    storage = borrow(a)
    require(a.format == "coo" or not a.has_sorted_indices or storage.order != UNSORTED, MALFORMED)
    # SciPy adds the duplicates of a COO array with NumPy, which warns of overflow.
    merged = coalesce.coalesce(storage)
    require(a.format != "coo" or merged is storage or np.isfinite(merged.data).all(), WARNS)
    _require_same_zeros(storage, merged)
    _replace_entries(a, merged)
    if a.format != "coo":
        a.prune()
    a.has_canonical_format = True
    return None


def sort_indices(a: Any) -> Declined | None:
    if a.has_sorted_indices:
        return _NOTHING_TO_DO
    data, indices, indptr = buffers(a)
    require_entries(len(data), _sorting_needs(len(data), len(indptr)))
    require(not shows_duplicates(indices, indptr), "duplicates")
    storage = borrow(a)
    assert isinstance(storage, Compressed)
    result = coalesce.sort_indices(storage)
    require(result.order == CANONICAL, "duplicates")  # SciPy's sort is not stable.
    _replace_entries(a, result)
    a.has_sorted_indices = True
    return None
