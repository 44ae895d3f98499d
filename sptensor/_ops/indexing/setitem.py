"""Writing to what a subscript selects."""

import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from sptensor._arguments.values import as_values, is_python_value, unbroadcast
from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.arrays import as_contiguous, copy_array, take
from sptensor._backend.cpu.dense import flat_index, from_dense
from sptensor._backend.cpu.entries import compress
from sptensor._backend.cpu.groups import group_coordinates
from sptensor._core import scalars
from sptensor._core.dtypes import kind
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.storage import (
    Compressed,
    Coordinates,
    coordinate_dtype,
    require_cpu,
    to_coordinates,
)
from sptensor._ops.construct import foreign, frames, parse
from sptensor._ops.construct.operands import is_operand
from sptensor._ops.indexing import getitem
from sptensor._ops.indexing.diagonals import diagonal_positions
from sptensor._ops.indexing.parse import Subscript, as_subscript
from sptensor._ops.shape.reshape import reshape
from sptensor._structure import convert, union
from sptensor._structure.broadcast import broadcast_to, can_broadcast
from sptensor._structure.coalesce import coalesce
from sptensor._structure.convert import scalar_entries, sparsify_tail
from sptensor._structure.filters import drop_zeros, filter_entries
from sptensor._structure.lookup import locate
from sptensor._structure.promote import cast_storage
from sptensor._typing import AnyStorage, Array, DType, Operand, S, Shape


def as_assigned(function: str, what: str, value: Any, dtype: DType) -> Operand:
    """Return a dense array or storage of this dtype. Numbers are checked, and arrays cast."""
    if isinstance(value, (np.generic, int, float, complex)) or not is_operand(value):
        return scalars.store(function, what, value, dtype)
    if is_python_value(value):
        return as_values(function, what, value, dtype)
    given: Operand
    if (
        isinstance(value, AnyStorage)
        or foreign.is_sparse(value)
        or frames.has_sparse_columns(value)
    ):
        given = parse.borrow(function, what, value)
        require_cpu(function, given)
    else:
        given = as_values(function, what, value)
    source = given.dtype if isinstance(given, np.ndarray) else given.data.dtype
    if kind(source) == "c" and kind(dtype) != "c":
        raise TypeError(f"{function}: {what} has dtype {source}, whose numbers {dtype} cannot hold")
    if not isinstance(given, np.ndarray):
        return cast_storage(given, dtype)
    if not given.ndim:
        return scalars.store(function, what, given, dtype)
    return as_values(function, what, given, dtype)


def assign_diagonal(
    function: str, storage: AnyStorage, k: int, length: int, value: Operand
) -> AnyStorage:
    """Assign to the first `length` elements of the k-th diagonal of the last two axes."""
    shape, dtype = storage.shape, coordinate_dtype(storage.shape)
    # A matrix's diagonal from a dense vector needs no broadcasting: 2x to 3x for 100 x 100.
    vector = value if len(shape) == 2 and isinstance(value, np.ndarray) and value.ndim < 2 else None
    if isinstance(storage, Compressed) or (storage.data.ndim > 1 and len(storage.data)):
        # Listing the diagonal's positions is cheap: the pointers or a dense tail are as long.
        points = diagonal_positions(length, k, dtype)
        if isinstance(storage, Compressed) and vector is not None:
            return _assign_points(function, storage, list(points), np.full(length, vector))
        return assign(function, storage, as_subscript(function, (..., *points), shape), value)
    if vector is not None and not np.count_nonzero(unbroadcast(vector)):
        return _drop_diagonal(storage, k, length) if len(storage.data) else storage
    if vector is not None:
        points = diagonal_positions(length, k, dtype)
        new = drop_zeros(Coordinates(np.full(length, vector), points, shape, CANONICAL))
    else:
        sizes = (*shape[:-2], length)
        given = _nonzeros(match_rank(function, value, sizes))
        given = to_coordinates(broadcast_to(function, given, sizes))
        if not len(given.data) and not len(storage.data):
            return storage
        *batch, along = (index.astype(dtype, copy=False) for index in given.coords)
        new = Coordinates(given.data, [*batch, along + max(-k, 0), along + max(k, 0)], shape)
    if storage.data.ndim > 1:
        return _clear_and_write(function, storage, new, None)
    return _add_entries(_drop_diagonal(storage, k, length), new)


def _drop_diagonal(storage: Coordinates, k: int, length: int) -> Coordinates:
    row, column = storage.coords[-2:]
    return filter_entries(storage, (column - row != k) | ((row if k > 0 else column) >= length))


def _assign_points(
    function: str, storage: Compressed, positions: list[Array], values: Array
) -> Compressed:
    """Assign a value to each position. Where a position repeats, the last value wins.

    This gains 4x over the general route for 20 elements, and 1.2x for 100,000.
    """
    storage = coalesce(storage)
    found = locate(storage, positions, len(values))
    stored = found >= 0
    if stored.all():
        storage = _writable(storage)
        storage.data[found] = values
        return storage
    (added, *coords), _ = compress([values, *positions], ~stored)
    coords, runs, order = group_coordinates(coords, storage.shape)
    added = take(added, runs[1:] - 1 if order is None else order[runs[1:] - 1])
    dtype = coordinate_dtype(storage.shape)
    coords = [index.astype(dtype, copy=False) for index in coords]
    new = drop_zeros(Coordinates(added, coords, storage.shape, CANONICAL))
    if stored.any():
        storage = (
            storage.with_data(copy_array(storage.data)) if len(new.data) else _writable(storage)
        )
        storage.data[found[stored]] = values[stored]
    if not len(new.data):
        return storage
    return union.overlay(storage, convert.to_compressed(function, new, storage.format))


def _writable(storage: S) -> S:
    writable = storage.data.flags.writeable
    return storage if writable else cast(S, storage.with_data(copy_array(storage.data)))


def assign(function: str, storage: AnyStorage, subscript: Subscript, value: Operand) -> AnyStorage:
    """Return storage with `value` in the selection: the same object, if the pattern is unchanged.

    As in SciPy, COO drops the entries that become zero, and the other formats keep them.
    """
    value = match_rank(function, value, subscript.shape)
    if 0 in subscript.shape:
        return storage
    if isinstance(storage, Compressed):
        if isinstance(value, np.ndarray) and (points := subscript.points()) is not None:
            return _assign_points(
                function, storage, points, np.full(subscript.shape, value).ravel()
            )
    elif storage.data.ndim > 1 and (done := _try_assign_tails(function, storage, subscript, value)):
        return done
    given = _nonzeros(value)
    has_zeros = len(given.data) < math.prod(given.shape)
    subscript, new = _broadcast_index(function, subscript, given, storage.shape)
    if isinstance(storage, Coordinates) and storage.data.ndim == 1:
        return _replace_selection(function, storage, subscript, new)
    return _clear_and_write(function, storage, new, subscript if has_zeros else None)


def _clear_and_write(function: str, storage: S, new: Coordinates, cleared: Subscript | None) -> S:
    """Zero what is stored in a selection, and then write single elements."""
    sparse = len(storage.sparse_shape)
    storage, found = _ensure_entries(function, storage, new.coords[:sparse], len(new.data))
    values = new.data.copy() if np.may_share_memory(new.data, storage.data) else new.data
    offsets = slice(0) if cleared is None else _selected_offsets(function, storage, cleared)
    try:
        storage.data.reshape(-1)[offsets] = 0
    finally:  # Ctrl-C must not come between the two writes.
        storage.data[(found, *new.coords[sparse:])] = values
    return storage


def _ensure_entries(
    function: str, storage: S, positions: Sequence[Array], count: int
) -> tuple[S, Array]:
    """Return writable, canonical storage with an entry at each position, and their numbers."""
    storage = coalesce(storage)
    found = locate(storage, positions, count)
    if count and found.min() < 0:
        missing, _ = compress(positions, found < 0)
        if missing and storage.data.ndim > 1:  # Many elements may lie in one new tail.
            missing, _, _ = group_coordinates(missing, storage.sparse_shape)
        rows = len(missing[0]) if missing else 1
        blank = allocate.empty(function, (rows, *storage.data.shape[1:]), storage.data.dtype, True)
        dtype = coordinate_dtype(storage.sparse_shape)
        added = Coordinates(blank, [x.astype(dtype, copy=False) for x in missing], storage.shape)
        blanks = coalesce(convert.convert(function, added, storage.format))
        storage = union.overlay(storage, cast(S, blanks))
        found = locate(storage, positions, count)
    return _writable(storage), found


def _try_assign_tails(
    function: str, storage: Coordinates, subscript: Subscript, value: Operand
) -> Coordinates | None:
    """Assign a block of the dense tail at a time, if the subscript only slices the tail.

    That gains 2.4x over single elements, for 2,000 rows of 64.
    """
    sparse, tail = len(storage.coords), range(len(storage.coords), len(storage.shape))
    if not sparse or any(axis not in subscript.spans for axis in tail):
        return None
    result_axes = [subscript.result_axes.get(axis) for axis in tail]
    lead = min([k for k in result_axes if k is not None], default=len(subscript.shape))
    if isinstance(value, np.ndarray):
        compact = unbroadcast(value)
        numbers = from_dense(np.asarray(compact.astype(bool).any(tuple(range(lead, compact.ndim)))))
        rows = compact[numbers.coords] if lead else compact[None][: len(numbers.data)].copy()
        own_shape = compact.shape
    elif len(value.sparse_shape) <= lead:
        numbers = drop_zeros(sparsify_tail(coalesce(to_coordinates(value)), lead))
        rows, own_shape = numbers.data, value.shape
    else:
        return None
    rows = rows.reshape(len(rows), *(1 if k is None else own_shape[k] for k in result_axes))
    block: list[Any] = [getitem.as_slice(subscript.spans[axis]) for axis in tail]

    # Apply the sparse part of the subscript to the rows' numbers, not to the rows themselves.
    spans = {axis: span for axis, span in subscript.spans.items() if axis < sparse}
    kept = {axis: k for axis, k in subscript.result_axes.items() if axis < sparse}
    leading = subscript._replace(shape=subscript.shape[:lead], spans=spans, result_axes=kept)
    numbers = Coordinates(np.arange(len(rows)), numbers.coords, own_shape[:lead])
    leading, new = _broadcast_index(function, leading, numbers, storage.sparse_shape)
    storage, found = _ensure_entries(function, storage, new.coords, len(new.data))
    values = rows.copy() if len(rows) == 1 else take(as_contiguous(rows), new.data)
    cleared: Array | slice = slice(0)
    if len(rows) < math.prod(own_shape[:lead]):
        pattern = np.empty(len(storage.data), bool), storage.coords, storage.sparse_shape
        cleared = _selected_offsets(function, Coordinates(*pattern, CANONICAL), leading)
    try:
        storage.data[cleared, *block] = 0
    finally:  # Ctrl-C must not come between the two writes.
        storage.data[found, *block] = values
    return storage


def match_rank(function: str, value: Operand, shape: Shape) -> Operand:
    """Return the value with as many axes as `shape`, to which it broadcasts."""
    own_shape = given = value.shape
    while len(own_shape) > len(shape) and own_shape[0] == 1:
        own_shape = own_shape[1:]
    if not can_broadcast(own_shape, shape):
        # SciPy also lets a column stand for a row.
        if [size for size in own_shape if size != 1] != [size for size in shape if size != 1]:
            raise ValueError(
                f"{function}: the value has shape {given}, but must broadcast to {shape}"
            )
        own_shape = shape
    own_shape = (1,) * (len(shape) - len(own_shape)) + own_shape
    return (
        value.reshape(own_shape)
        if isinstance(value, np.ndarray)
        else reshape(function, value, own_shape)
    )


def _nonzeros(value: Operand) -> Coordinates:
    """Return the elements that are not zero, once along any axis that only repeats them."""
    if isinstance(value, np.ndarray):
        return from_dense(unbroadcast(value))
    return drop_zeros(scalar_entries(value))


def _drop_repeated_points(
    function: str, subscript: Subscript, value: Coordinates, shape: Shape
) -> tuple[Subscript, Coordinates]:
    """Keep each point of the fancy indices once, with its value. As in NumPy, the last wins."""
    sizes, sets = list(subscript.shape), list(subscript.fancy_indices)
    for number, fancy in enumerate(sets):
        distinct, runs, order = group_coordinates(
            fancy.indices, [shape[axis] for axis in fancy.axes]
        )
        count = len(runs) - 1
        if count == len(fancy.indices[0]):
            continue
        first, own_shape = fancy.result_axes[0], list(value.shape)
        if any(own_shape[k] != 1 for k in fancy.result_axes):
            full_shape = tuple(
                sizes[k] if k in fancy.result_axes else n for k, n in enumerate(own_shape)
            )
            value = to_coordinates(broadcast_to(function, value, full_shape))
            ranks = np.full(len(fancy.indices[0]), -1)
            ranks[runs[1:] - 1 if order is None else order[runs[1:] - 1]] = np.arange(count)
            ranks = take(ranks, _point_numbers(value, fancy.result_axes))
            coords = list(value.coords)
            for k in fancy.result_axes:
                own_shape[k], coords[k] = 1, np.zeros_like(coords[k])
            own_shape[first], coords[first] = count, ranks.astype(coords[first].dtype)
            value = filter_entries(Coordinates(value.data, coords, tuple(own_shape)), ranks >= 0)
        for k in fancy.result_axes:
            sizes[k] = count if k == first else 1
        sets[number] = fancy._replace(indices=distinct)
    return subscript._replace(shape=tuple(sizes), fancy_indices=sets), value


def _broadcast_index(
    function: str, subscript: Subscript, value: Coordinates, shape: Shape
) -> tuple[Subscript, Coordinates]:
    """Return the subscript without repeats, and the value's entries where they go in `shape`."""
    if subscript.fancy_indices:
        subscript, value = _drop_repeated_points(function, subscript, value, shape)
    value = to_coordinates(broadcast_to(function, value, subscript.shape))
    count, dtype, coords = len(value.data), coordinate_dtype(shape), {}
    for fancy in subscript.fancy_indices:
        numbers = _point_numbers(value, fancy.result_axes)
        for axis, index in zip(fancy.axes, fancy.indices, strict=True):
            coords[axis] = take(index, numbers).astype(dtype, copy=False)
    for axis, span in subscript.spans.items():
        if len(span) == 1:
            coords[axis] = np.full(count, span.start, dtype)
        else:
            coords[axis] = (
                value.coords[subscript.result_axes[axis]].astype(dtype) * span.step + span.start
            )
    return subscript, Coordinates(value.data, [coords[axis] for axis in range(len(shape))], shape)


def _point_numbers(value: Coordinates, result_axes: tuple[int, ...]) -> Array:
    coords, sizes = [value.coords[k] for k in result_axes], [value.shape[k] for k in result_axes]
    return flat_index(coords, sizes, len(value.data))


def _selected_offsets(function: str, storage: AnyStorage, subscript: Subscript) -> Array:
    """Return the offsets into the flattened values of what is stored in the selection."""
    if isinstance(storage, Coordinates):
        offsets = storage.with_data(np.arange(storage.data.size).reshape(storage.data.shape))
        return getitem.from_coordinates(function, offsets, subscript).data
    if (points := subscript.points()) is not None:
        found = locate(storage, points, len(points[0]))
        return found[found >= 0]
    return getitem.from_compressed(function, storage, subscript, None).data


def _replace_selection(
    function: str, storage: Coordinates, subscript: Subscript, new: Coordinates
) -> Coordinates:
    outside = np.ones(len(storage.data), bool)
    outside[_selected_offsets(function, storage, subscript)] = False
    return _add_entries(filter_entries(storage, outside), new)


def _add_entries(rest: Coordinates, new: Coordinates) -> Coordinates:
    """Add entries at positions that have none."""
    if not len(new.data):
        return rest
    if rest.known_order == CANONICAL:
        return union.overlay(rest, coalesce(new))
    data, *coords = map(
        np.concatenate, zip((rest.data, *rest.coords), (new.data, *new.coords), strict=True)
    )
    return Coordinates(data, coords, rest.shape)
