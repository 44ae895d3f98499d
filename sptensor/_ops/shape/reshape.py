"""Reshaping, by recomputing the coordinates of the entries."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sptensor._arguments.shapes import MAX_AXIS_SIZE, as_integer, as_shape
from sptensor._backend.cpu.dense import flat_index, unflatten
from sptensor._core.storage import Compressed, Coordinates, coordinate_dtype, to_coordinates
from sptensor._structure import empty
from sptensor._structure.convert import sparsify_tail, transpose
from sptensor._typing import AnyStorage, Array, Shape


def as_new_shape(function: str, what: str, given: Any, shape: Shape) -> Shape:
    """Return a shape with as many elements as `shape`, working out a size given as -1."""
    sizes = [as_integer(function, what, n) for n in (given if np.iterable(given) else [given])]
    size, known = math.prod(shape), math.prod(n for n in sizes if n >= 0)
    unknown = [axis for axis, n in enumerate(sizes) if n < 0]
    if len(unknown) == 1 and known and not size % known:
        sizes[unknown[0]] = size // known
    elif unknown or known != size:
        raise ValueError(f"{function}: {what} is {given}, which does not fit the shape {shape}")
    return as_shape(function, what, sizes)


def reshape(function: str, storage: AnyStorage, shape: Shape, fortran: bool = False) -> AnyStorage:
    """Return COO storage that shares the values, or `storage` if it has the shape already."""
    if shape == storage.shape:
        return storage
    if 0 in shape:
        return empty.empty_storage(function, "coo", shape, storage.data.dtype)
    entries = to_coordinates(storage)
    if fortran:
        transposed = transpose(
            sparsify_tail(entries, len(storage.shape)), _reversed_axes(storage.shape)
        )
        return transpose(reshape(function, transposed, shape[::-1]), _reversed_axes(shape))

    # The dense tail keeps as many of its last axes as hold the elements of some last new axes.
    starts = {math.prod(shape[axis:]): axis for axis in range(len(shape) + 1)}
    sparse = len(entries.coords)
    while math.prod(storage.shape[sparse:]) not in starts:
        sparse += 1
    entries = sparsify_tail(entries, sparse)
    sizes = shape[: starts[math.prod(storage.shape[sparse:])]]
    count, dtype = len(entries.data), coordinate_dtype(sizes)
    old = [axis for axis, size in enumerate(entries.sparse_shape) if size != 1]
    new = [axis for axis, size in enumerate(sizes) if size != 1]
    found: dict[int, Array] = {}
    for before, after in _axis_groups(old, storage.shape, new, shape):
        own, wanted = [storage.shape[k] for k in before], [shape[k] for k in after]
        coords = _reindex([entries.coords[k] for k in before], own, wanted)
        found.update(zip(after, coords, strict=True))
    coords = [
        found[axis].astype(dtype, copy=False) if axis in found else np.zeros(count, dtype)
        for axis in range(len(sizes))
    ]
    data = entries.data.reshape(count, *shape[len(sizes) :])
    return Coordinates(data, coords, shape, entries.known_order)


def _reversed_axes(shape: Shape) -> tuple[int, ...]:
    return tuple(reversed(range(len(shape))))


def _axis_groups(
    old: list[int], old_shape: Shape, new: list[int], new_shape: Shape
) -> Iterator[tuple[list[int], list[int]]]:
    """Pair the shortest runs of old and new axes that have equally many elements.

    Each pair is reshaped by itself, which keeps the flat offsets small.
    """
    while old:
        i = j = 1
        have, want = old_shape[old[0]], new_shape[new[0]]
        while have != want:
            if have < want:
                have, i = have * old_shape[old[i]], i + 1
            else:
                want, j = want * new_shape[new[j]], j + 1
        yield old[:i], new[:j]
        old, new = old[i:], new[j:]


def _reindex(coords: list[Array], sizes: Sequence[int], wanted: Sequence[int]) -> list[Array]:
    if math.prod(sizes) <= MAX_AXIS_SIZE:
        flat = flat_index(coords, sizes, len(coords[0]))
        # A divisor must fit the offsets' dtype.
        return unflatten(flat if max(wanted) < 2**31 else flat.astype(np.int64, copy=False), wanted)
    offsets = coords[0].astype(object)
    for index, size in zip(coords[1:], sizes[1:], strict=True):
        offsets = offsets * size + index.astype(object)
    return unflatten(offsets, wanted)


def with_axis(function: str, storage: AnyStorage, axis: int) -> AnyStorage:
    """Return the storage with a new axis of size 1 at position `axis`."""
    shape = (*storage.shape[:axis], 1, *storage.shape[axis:])
    if storage.data.ndim > 1 or not storage.shape:
        return reshape(function, storage, shape)
    # This gains 2.2x over `reshape`, for stacking 100 small arrays.
    entries = to_coordinates(storage)
    coords = list(entries.coords)
    coords.insert(axis, np.zeros(len(entries.data), coords[0].dtype))
    return Coordinates(entries.data, coords, shape, entries.known_order)


def as_matrix(function: str, storage: AnyStorage) -> AnyStorage:
    """Return a vector or a scalar as one row, in its own format."""
    shape = (1, 1, *storage.shape)[-2:]
    if len(storage.shape) >= 2:
        return storage
    if isinstance(storage, Compressed):
        parts = storage.data, storage.indices, storage.indptr
        return Compressed("csr", *parts, shape, storage.known_order)
    return reshape(function, storage, shape)
