"""Writing to what a subscript selects."""

import math
from typing import Any, cast

import numpy as np

from sptensor._core import scalars
from sptensor._core.dtypes import kind
from sptensor._core.order import CANONICAL
from sptensor._core.storage import Compressed, Coordinates, coordinate_dtype
from sptensor._ops import foreign, formats, forms, select, unions
from sptensor._ops.broadcast import broadcast_to, reaches
from sptensor._ops.canonical import S, coalesce
from sptensor._ops.dense import flat_index, from_dense
from sptensor._ops.devices import cpu_only
from sptensor._ops.diagonals import diagonal_positions
from sptensor._ops.filters import keep, sift, without_zeros
from sptensor._ops.formats import AnyStorage, scalar_entries, to_coordinates
from sptensor._ops.groups import runs_of
from sptensor._ops.matching import locate
from sptensor._ops.operands import Operand, is_operand, with_dtype
from sptensor._ops.reshape import reshape
from sptensor._ops.subscripts import Subscript, as_subscript
from sptensor._ops.values import as_values, copy_of, is_python_value, take
from sptensor._typing import Array, DType, Shape


def as_assigned(function: str, what: str, value: Any, dtype: DType) -> Operand:
    """Return a dense array or storage of this dtype. Numbers are checked, and arrays cast."""
    if isinstance(value, np.generic | int | float | complex) or not is_operand(value):
        return scalars.store(function, what, value, dtype)
    if is_python_value(value):
        return as_values(function, what, value, dtype)
    given: Operand
    if isinstance(value, Coordinates | Compressed) or foreign.is_sparse(value):
        given = forms.from_array(function, what, value)
        cpu_only(function, given)
    else:
        given = as_values(function, what, value)
    own = given.dtype if isinstance(given, np.ndarray) else given.data.dtype
    if kind(own) == "c" and kind(dtype) != "c":
        raise TypeError(f"{function}: {what} has dtype {own}, whose numbers {dtype} cannot hold")
    if not isinstance(given, np.ndarray):
        return with_dtype(given, dtype)
    if not given.ndim:
        return scalars.store(function, what, given, dtype)
    return given.astype(dtype, copy=False)


def assign_diagonal(
    function: str, storage: AnyStorage, k: int, length: int, value: Operand
) -> AnyStorage:
    """Assign to the first `length` elements of the k-th diagonal of the last two axes."""
    shape = storage.shape
    rows, columns = diagonal_positions(length, k, coordinate_dtype(shape))
    if (
        len(shape) > 2
        or storage.data.ndim > 1
        or not isinstance(value, np.ndarray)
        or value.ndim > 1
    ):
        return assign(function, storage, as_subscript(function, (..., rows, columns), shape), value)
    values = np.empty(length, value.dtype)
    values[...] = value
    if isinstance(storage, Compressed):
        return _at_points(function, storage, [rows, columns], values)
    row, column = storage.coords
    rest = keep(storage, (column - row != k) | ((row if k > 0 else column) >= length))
    return _extended(rest, without_zeros(Coordinates(values, (rows, columns), shape, CANONICAL)))


def _at_points(
    function: str, storage: Compressed, positions: list[Array], values: Array
) -> Compressed:
    """Assign a value to each position, of which the last wins if one is repeated."""
    storage = coalesce(storage)
    found = locate(storage, positions, len(values))
    stored = found >= 0
    if stored.all():
        storage = _writable(storage)
        storage.data[found] = values
        return storage
    (added, *coords), _ = sift([values, *positions], ~stored)
    coords, runs, order = runs_of(coords, storage.shape)
    added = take(added, runs[1:] - 1 if order is None else order[runs[1:] - 1])
    dtype = coordinate_dtype(storage.shape)
    coords = [index.astype(dtype, copy=False) for index in coords]
    new = without_zeros(Coordinates(added, coords, storage.shape, CANONICAL))
    if stored.any():
        storage = storage.with_data(copy_of(storage.data)) if len(new.data) else _writable(storage)
        storage.data[found[stored]] = values[stored]
    if not len(new.data):
        return storage
    return unions.overlay(storage, formats.to_compressed(function, new, storage.format))


def _writable(storage: S) -> S:
    writable = storage.data.flags.writeable
    return storage if writable else cast(S, storage.with_data(copy_of(storage.data)))


def assign(function: str, storage: AnyStorage, subscript: Subscript, value: Operand) -> AnyStorage:
    """Return storage with `value` in the selection: the same object, if the pattern stays.

    As in SciPy, COO forgets the entries that become zero, and the other formats keep them.
    """
    own = _fitting(function, value.shape, subscript.shape)
    if 0 in subscript.shape:
        return storage
    if not isinstance(value, np.ndarray):
        given = scalar_entries(reshape(function, without_zeros(scalar_entries(value)), own))
    elif isinstance(storage, Compressed) and (points := subscript.points()) is not None:
        values = np.empty(subscript.shape, value.dtype)
        values[...] = value.reshape(own)
        return _at_points(function, storage, points, values.reshape(-1))
    else:
        given = from_dense(value.reshape(own))
    nonzeros = to_coordinates(broadcast_to(function, given, subscript.shape))
    new = _in_place_of(subscript, nonzeros, storage.shape)
    if isinstance(storage, Coordinates) and storage.data.ndim == 1:
        return _replaced(function, storage, subscript, new)

    storage, sparse, count = coalesce(storage), len(storage.sparse_shape), len(new.data)
    found = locate(storage, new.coords[:sparse], count)
    if count and found.min() < 0:
        (*missing,), _ = sift(new.coords[:sparse], found < 0)
        rows = len(missing[0]) if missing else 1
        blank = np.zeros((rows, *storage.data.shape[1:]), storage.data.dtype)
        dtype = coordinate_dtype(storage.sparse_shape)
        added = Coordinates(blank, [x.astype(dtype, copy=False) for x in missing], storage.shape)
        storage = unions.overlay(
            storage, coalesce(formats.convert(function, added, storage.format))
        )
        found = locate(storage, new.coords[:sparse], count)
    storage = _writable(storage)
    values = new.data.copy() if np.may_share_memory(new.data, storage.data) else new.data
    has_zeros = len(nonzeros.data) < math.prod(subscript.shape)
    cleared = _stored_in(function, storage, subscript) if has_zeros else slice(0)
    try:
        storage.data.reshape(-1)[cleared] = 0
    finally:  # Ctrl-C must not come between the two writes.
        storage.data[(found, *new.coords[sparse:])] = values
    return storage


def _fitting(function: str, given: Shape, shape: Shape) -> Shape:
    """Return the shape to give a value so that it reaches `shape`."""
    own = given
    while len(own) > len(shape) and own[0] == 1:
        own = own[1:]
    if not reaches(own, shape):
        # SciPy also lets a column stand for a row.
        if [size for size in own if size != 1] != [size for size in shape if size != 1]:
            raise ValueError(
                f"{function}: the value has shape {given}, but must broadcast to {shape}"
            )
        own = shape
    return own


def _in_place_of(subscript: Subscript, value: Coordinates, shape: Shape) -> Coordinates:
    """Move the entries of a value from the selection's coordinates to the array's."""
    for picks in subscript.picks:
        sizes = [shape[axis] for axis in picks.axes]
        _, runs, order = runs_of(picks.indices, sizes)
        if len(runs) <= len(picks.indices[0]):
            # As in NumPy, the last of the picks of one position wins.
            wins = np.zeros(len(picks.indices[0]), bool)
            wins[runs[1:] - 1 if order is None else order[runs[1:] - 1]] = True
            value = keep(value, take(wins, _numbers(value, picks.places)))
    count, dtype, coords = len(value.data), coordinate_dtype(shape), {}
    for picks in subscript.picks:
        numbers = _numbers(value, picks.places)
        for axis, index in zip(picks.axes, picks.indices, strict=True):
            coords[axis] = take(index, numbers).astype(dtype, copy=False)
    for axis, span in subscript.spans.items():
        if len(span) == 1:
            coords[axis] = np.full(count, span.start, dtype)
        else:
            coords[axis] = (
                value.coords[subscript.places[axis]].astype(dtype) * span.step + span.start
            )
    return Coordinates(value.data, [coords[axis] for axis in range(len(shape))], shape)


def _numbers(value: Coordinates, places: tuple[int, ...]) -> Array:
    coords, sizes = [value.coords[k] for k in places], [value.shape[k] for k in places]
    return flat_index(coords, sizes, len(value.data))


def _stored_in(function: str, storage: AnyStorage, subscript: Subscript) -> Array:
    """Return the offsets into the flattened values of what is stored in the selection."""
    if isinstance(storage, Coordinates):
        offsets = storage.with_data(np.arange(storage.data.size).reshape(storage.data.shape))
        return select.from_coordinates(function, offsets, subscript).data
    if (points := subscript.points()) is not None:
        found = locate(storage, points, len(points[0]))
        return found[found >= 0]
    return select.from_lines(function, storage, subscript, None).data


def _replaced(
    function: str, storage: Coordinates, subscript: Subscript, new: Coordinates
) -> Coordinates:
    outside = np.ones(len(storage.data), bool)
    outside[_stored_in(function, storage, subscript)] = False
    return _extended(keep(storage, outside), new)


def _extended(rest: Coordinates, new: Coordinates) -> Coordinates:
    """Add entries at positions that have none."""
    if not len(new.data):
        return rest
    if rest.known_order == CANONICAL:
        return unions.overlay(rest, coalesce(new))
    data, *coords = map(
        np.concatenate, zip((rest.data, *rest.coords), (new.data, *new.coords), strict=True)
    )
    return Coordinates(data, coords, rest.shape)
