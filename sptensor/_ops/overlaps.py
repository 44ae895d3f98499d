"""Element-wise work that broadcasts sparse arrays without storing their copies."""

import math
from typing import Any

import numpy as np

from sptensor._core.storage import Compressed, Coordinates, coordinate_dtype
from sptensor._ops import adopt, unions
from sptensor._ops.allocate import check_room
from sptensor._ops.broadcast import broadcast_to, common_shape, dense_rows
from sptensor._ops.dense import to_dense
from sptensor._ops.filters import keep, without_zeros
from sptensor._ops.formats import AnyStorage, scalar_entries, to_coordinates
from sptensor._ops.groups import run_of_each
from sptensor._ops.matching import locate, match, values_at
from sptensor._ops.operands import Operand
from sptensor._ops.ufuncs import evaluate
from sptensor._ops.values import take
from sptensor._typing import Array, Shape


def _positions_in(storage: AnyStorage, pattern: Coordinates) -> list[Array]:
    """Return where the pattern's positions lie in an array that broadcasts to its shape."""
    own = pattern.coords[len(pattern.shape) - len(storage.shape) :]
    pairs = zip(own, storage.shape, strict=True)
    return [np.zeros(len(index), np.int32) if size == 1 else index for index, size in pairs]


def at_overlaps(
    function: str, ufunc: np.ufunc, first: AnyStorage, second: AnyStorage, shape: Shape
) -> Coordinates:
    """Return the nonzero results of a commutative ufunc where both arrays have an entry."""
    a, b = map(scalar_entries, (second, first) if second.shape == shape else (first, second))
    if not len(a.data) or not len(b.data):
        return to_coordinates(
            adopt.empty(function, "coo", shape, ufunc(a.data[:0], b.data[:0]).dtype)
        )
    if a.shape == shape:
        partners = locate(b, _positions_in(b, a), len(a.data))
        paired = partners >= 0
        a, partners = keep(a, paired), partners[paired]
    else:
        a, partners = _paired(function, a, b, shape)
    with np.errstate(all="ignore"):
        return without_zeros(a.with_data(evaluate(ufunc, a.data, b.data, picks=partners)))


def _paired(
    function: str, a: Coordinates, b: Coordinates, shape: Shape
) -> tuple[Coordinates, Array]:
    """Return `a` with an entry for each of its partners in `b`, and those."""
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
    sources, dtype = run_of_each(runs), coordinate_dtype(shape)
    columns = {axis: take(index, partners) for axis, index in right.items() if axis not in left}
    columns |= {axis: take(index, sources) for axis, index in left.items()}
    zeros = np.zeros(len(partners), dtype)
    coords = [columns.get(axis, zeros).astype(dtype, copy=False) for axis in range(-len(shape), 0)]
    return Coordinates(take(a.data, sources), coords, shape), partners


def where(function: str, condition: Any, x: Any, y: Any) -> Operand:
    """np.where of storages, dense arrays and scalars."""
    operands = condition, x, y
    shape = common_shape(function, *(getattr(value, "shape", ()) for value in operands))
    sparse = [isinstance(value, Coordinates | Compressed) for value in operands]
    vanishes = [s or (not np.ndim(v) and v == 0) for s, v in zip(sparse, operands, strict=True)]
    if not vanishes[2] or not (vanishes[1] or sparse[0]):
        if shape and not any(isinstance(value, np.ndarray) for value in operands):
            raise TypeError(
                f"{function}: the result would not be zero where nothing is stored; "
                "call toarray() first"
            )
        check_room(function, math.prod(shape), 1)
        return np.where(*(to_dense(v) if s else v for s, v in zip(sparse, operands, strict=True)))

    # The result is zero outside the patterns of these.
    sources = [v for v, s in zip((x, y), sparse[1:], strict=True) if s]
    sources += [] if vanishes[1] else [without_zeros(condition)]
    pattern = to_coordinates(adopt.empty(function, "coo", shape, np.dtype(bool)))
    for source in sources:
        marks = scalar_entries(source)
        marks = marks.with_data(np.ones(len(marks.data), bool))
        pattern = unions.overlay(pattern, scalar_entries(broadcast_to(function, marks, shape)))
    return without_zeros(pattern.with_data(np.where(*(_sample(v, pattern) for v in operands))))


def _sample(operand: Any, pattern: Coordinates) -> Any:
    count = len(pattern.data)
    if isinstance(operand, Coordinates | Compressed):
        return values_at(scalar_entries(operand), _positions_in(operand, pattern), count)
    if not np.ndim(operand):
        return operand
    if not count:
        return np.empty(0, operand.dtype)
    return take(*dense_rows(operand, pattern.coords[-operand.ndim :], count))
