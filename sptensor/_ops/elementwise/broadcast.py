"""Element-wise work that broadcasts sparse arrays without storing their copies."""

import math
from typing import Any

import numpy as np

from sptensor._arguments.messages import dense_advice
from sptensor._arguments.values import is_python_value
from sptensor._backend.cpu.allocate import check_fits
from sptensor._backend.cpu.arrays import take
from sptensor._backend.cpu.dense import to_dense
from sptensor._backend.cpu.groups import run_labels
from sptensor._backend.cpu.ufuncs import evaluate
from sptensor._core.dtypes import kind
from sptensor._core.scalars import store_all
from sptensor._core.storage import Coordinates, coordinate_dtype, to_coordinates
from sptensor._structure import empty, union
from sptensor._structure.broadcast import broadcast_dense_rows, broadcast_to, common_shape
from sptensor._structure.coalesce import coalesce
from sptensor._structure.convert import scalar_entries
from sptensor._structure.filters import drop_zeros, filter_entries
from sptensor._structure.lookup import locate, match, values_at
from sptensor._typing import AnyStorage, Array, Operand, Shape

# The ufuncs for which zero is an absorbing element: one zero operand makes the result zero.
ZERO_ABSORBING = {np.multiply, np.logical_and, np.bitwise_and}


def fill_message(function: str, storage: AnyStorage) -> str:
    return (
        f"{function}: the result would not be zero where nothing is stored; "
        f"{dense_advice(storage.shape, storage.data.dtype)}"
    )


def positions_in(storage: AnyStorage, pattern: Coordinates) -> list[Array]:
    """Return where the pattern's positions lie in an array that broadcasts to its shape."""
    own = pattern.coords[len(pattern.shape) - len(storage.shape) :]
    pairs = zip(own, storage.shape, strict=True)
    return [np.zeros(len(index), np.int32) if size == 1 else index for index, size in pairs]


def _apply(ufunc: np.ufunc, x: Any, y: Any, **options: Any) -> Array:
    with np.errstate(all="ignore"):
        return evaluate(ufunc, x, y, **options)


def unpaired(ufunc: np.ufunc, a: Coordinates, b: Coordinates) -> tuple[Coordinates, Coordinates]:
    """Return the nonzero elements of ufunc(a, 0) and ufunc(0, b), for canonical scalar entries."""
    x, y = a.data.dtype.type(0), b.data.dtype.type(0)
    if ufunc in ZERO_ABSORBING:  # Only a product with infinity or NaN is left.
        a, b = (filter_entries(own, _nonzero_times_zero(ufunc, own.data)) for own in (a, b))
    left, right = _apply(ufunc, a.data, y), _apply(ufunc, x, b.data)
    return drop_zeros(a.with_data(left)), drop_zeros(b.with_data(right))


def _nonzero_times_zero(ufunc: np.ufunc, values: Array) -> Array:
    if ufunc is np.multiply and kind(values.dtype) in "fc":
        return ~evaluate(np.isfinite, values)
    return np.zeros(len(values), bool)


def broadcast_size(storage: AnyStorage, shape: Shape) -> int:
    """Return how many values there would be after broadcasting to `shape`."""
    return storage.data.size * math.prod(shape) // max(math.prod(storage.shape), 1)


def combine(
    function: str,
    ufunc: np.ufunc,
    a: Coordinates,
    b: Coordinates,
    alone: tuple[Coordinates, Coordinates],
    shape: Shape,
) -> Coordinates:
    """Return the nonzero elements of ufunc(a, b). `alone` is what `unpaired` gives for them."""
    result = at_overlaps(function, ufunc, a, b, shape)
    for entries in alone:
        if len(entries.data):
            expanded = scalar_entries(broadcast_to(function, entries, shape))
            result = union.overlay(expanded, coalesce(result))
    return drop_zeros(result)


def at_overlaps(
    function: str, ufunc: np.ufunc, first: Coordinates, second: Coordinates, shape: Shape
) -> Coordinates:
    """Return ufunc(first, second) where both have an entry."""
    swapped = second.shape == shape
    a, b = (second, first) if swapped else (first, second)
    if a.shape != shape:  # A stored zero would be paired along a whole axis, to no effect.
        a, b = drop_zeros(a), drop_zeros(b)
    if not len(a.data) or not len(b.data) or 0 in shape:
        dtype = ufunc(first.data[:0], second.data[:0]).dtype
        return to_coordinates(empty.empty_storage(function, "coo", shape, dtype))
    if a.shape == shape:
        partners = locate(b, positions_in(b, a), len(a.data))
        paired = partners >= 0
        a, partners = filter_entries(a, paired), partners[paired]
    else:
        a, partners = _pair_entries(function, a, b, shape)
    # A complex product rounds differently with its operands exchanged.
    if swapped and (ufunc not in ZERO_ABSORBING or kind(a.data.dtype) == "c"):
        return a.with_data(_apply(ufunc, take(b.data, partners), a.data))
    return a.with_data(_apply(ufunc, a.data, b.data, index=partners))


def _pair_entries(
    function: str, a: Coordinates, b: Coordinates, shape: Shape
) -> tuple[Coordinates, Array]:
    """Return `a` with each entry repeated for every partner in `b`, and the partners' numbers."""
    left, right = (
        {axis: x.coords[axis] for axis in range(-len(x.shape), 0) if x.shape[axis] != 1}
        for x in (a, b)
    )
    shared = [axis for axis in left if axis in right]
    first, second = (
        [own[axis] for axis in shared] or [np.zeros(len(x.data), np.int32)]
        for x, own in ((a, left), (b, right))
    )
    runs, partners = match(function, first, second, tuple(shape[axis] for axis in shared) or (1,))
    sources, dtype = run_labels(runs), coordinate_dtype(shape)
    columns = {axis: take(index, partners) for axis, index in right.items() if axis not in left}
    columns |= {axis: take(index, sources) for axis, index in left.items()}
    zeros = np.zeros(len(partners), dtype)
    coords = [columns.get(axis, zeros).astype(dtype, copy=False) for axis in range(-len(shape), 0)]
    return Coordinates(take(a.data, sources), coords, shape), partners


def where(function: str, condition: Any, x: Any, y: Any) -> Operand:
    """np.where of storages, dense arrays and scalars."""
    # Python numbers are checked, since NumPy would let one that is too large wrap around.
    if numbers := [value for value in (x, y) if is_python_value(value)]:
        dtype = np.result_type(*(v.data if isinstance(v, AnyStorage) else v for v in (x, y)))
        store_all(function, "a choice", numbers, dtype)
    operands = condition, x, y
    shape = common_shape(function, *(getattr(value, "shape", ()) for value in operands))
    sparse = [isinstance(value, AnyStorage) for value in operands]
    is_zero_filled = [
        s or (not np.ndim(v) and v == 0) for s, v in zip(sparse, operands, strict=True)
    ]
    if not is_zero_filled[2] or not (is_zero_filled[1] or sparse[0]):
        if shape and not any(isinstance(value, np.ndarray) for value in operands):
            raise TypeError(fill_message(function, operands[sparse.index(True)]))
        check_fits(function, math.prod(shape), 1)
        return np.where(*(to_dense(v) if s else v for s, v in zip(sparse, operands, strict=True)))

    # The result is zero outside the patterns of the sources.
    sources = [_nonzero_pattern(y)] if sparse[2] else []
    if sparse[0] and sparse[1] and x.shape != shape:
        both = common_shape(function, condition.shape, x.shape)
        sources.append(
            at_overlaps(
                function, np.logical_and, _nonzero_pattern(condition), _nonzero_pattern(x), both
            )
        )
    elif sparse[1] or not is_zero_filled[1]:
        sources.append(_nonzero_pattern(x if sparse[1] else condition))
    pattern = to_coordinates(empty.empty_storage(function, "coo", shape, np.dtype(bool)))
    for marks in sources:
        pattern = union.overlay(pattern, scalar_entries(broadcast_to(function, marks, shape)))
    return drop_zeros(
        pattern.with_data(np.where(*(_values_at_pattern(v, pattern) for v in operands)))
    )


def at_entries(function: str, ufunc: np.ufunc, a: AnyStorage, b: AnyStorage) -> Coordinates:
    """Return ufunc(a, b) at the positions that `a` stores, as if `b` were dense."""
    shape = common_shape(function, a.shape, b.shape)
    entries = scalar_entries(broadcast_to(function, coalesce(a), shape))
    return entries.with_data(evaluate(ufunc, entries.data, _values_at_pattern(b, entries)))


def _nonzero_pattern(storage: AnyStorage) -> Coordinates:
    entries = drop_zeros(scalar_entries(storage))
    return entries.with_data(np.ones(len(entries.data), bool))


def _values_at_pattern(operand: Any, pattern: Coordinates) -> Any:
    count = len(pattern.data)
    if isinstance(operand, AnyStorage):
        return values_at(scalar_entries(operand), positions_in(operand, pattern), count)
    if not np.ndim(operand):
        return operand
    if not count:
        return np.empty(0, operand.dtype)
    return take(*broadcast_dense_rows(operand, pattern.coords[-operand.ndim :], count))
