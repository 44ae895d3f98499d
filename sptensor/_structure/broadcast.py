"""Broadcasting shapes of any size, and sparse arrays to them."""

import math
from collections.abc import Sequence

import numpy as np

from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.allocate import check_fits
from sptensor._backend.cpu.arrays import as_contiguous
from sptensor._backend.cpu.dense import flat_index, unflatten
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.storage import Coordinates, coordinate_dtype, to_coordinates
from sptensor._typing import AnyStorage, Array, Shape


def common_shape(function: str, *shapes: Shape) -> Shape:
    """As np.broadcast_shapes, but also for shapes that are too large for a dense array."""
    if shapes.count(shapes[0]) == len(shapes):
        return shapes[0]
    result = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if size != 1 and result[axis] not in (1, size):
                listed = " and ".join(map(str, shapes))
                raise ValueError(f"{function}: the shapes {listed} do not broadcast together")
            result[axis] = result[axis] if size == 1 else size
    return tuple(result)


def can_broadcast(given: Shape, shape: Shape) -> bool:
    """Whether an array of the `given` shape broadcasts to `shape`."""
    pairs = zip(given[::-1], shape[::-1], strict=False)
    return len(given) <= len(shape) and all(size in (1, wanted) for size, wanted in pairs)


def repeated(function: str, vector: Array, times: int) -> Array:
    """As np.repeat, but a MemoryError names `function`."""
    out = allocate.empty(function, (len(vector) * times,), vector.dtype)
    out.reshape(len(vector), times)[...] = vector[:, None]
    return out


def broadcast_to(function: str, storage: AnyStorage, shape: Shape) -> AnyStorage:
    """Broadcast to a compatible shape, storing every copy of every entry."""
    if storage.shape == shape:
        return storage
    entries = to_coordinates(storage)
    data, new_axes = entries.data, len(shape) - len(storage.shape)
    sizes, old_sizes = (
        shape[: new_axes + len(entries.coords)],
        (1,) * new_axes + entries.sparse_shape,
    )
    dtype, tail = coordinate_dtype(sizes), shape[len(sizes) :]
    grown = [axis for axis, size in enumerate(sizes) if old_sizes[axis] != size or axis < new_axes]
    copies = math.prod(sizes[axis] for axis in grown)
    if not copies * len(data):
        return Coordinates(
            np.empty((0, *tail), data.dtype), [np.empty(0, dtype)] * len(sizes), shape
        )
    entry_bytes = math.prod(tail) * data.itemsize + len(sizes) * dtype.itemsize
    check_fits(function, copies * len(data), entry_bytes)

    # If only leading axes grow, whole copies follow one another, which keeps the order.
    leading = all(axis in grown or sizes[axis] == 1 for axis in range(max(grown, default=0)))
    grid = (copies, len(data)) if leading else (len(data), copies)

    def expand(array: Array, by_copy: bool, rest: Shape = ()) -> Array:
        out = allocate.empty(function, (copies * len(data), *rest), array.dtype)
        out.reshape(*grid, *rest)[...] = array[:, None] if by_copy == leading else array[None]
        return out

    copy_coords = unflatten(np.arange(copies), [sizes[axis] for axis in grown]) if grown else []
    by_axis = {
        **dict(enumerate(entries.coords, new_axes)),
        **dict(zip(grown, copy_coords, strict=True)),
    }
    coords = [expand(by_axis[k].astype(dtype, copy=False), k in grown) for k in range(len(sizes))]
    order = CANONICAL if leading and entries.known_order == CANONICAL else None
    return Coordinates(expand(data, False, tail), coords, shape, order)


def broadcast_dense_rows(dense: Array, coords: Sequence[Array], count: int) -> tuple[Array, Array]:
    """Return (rows, index): rows[index[k]] is what `dense` broadcasts to at the k-th position.

    `dense` has an axis for each of `coords`, and then those of a row.
    """
    varies = [dense.shape[k] != 1 and dense.strides[k] != 0 for k in range(len(coords))]
    array = dense[(*(slice(None) if flag else 0 for flag in varies), ...)]
    used = [index for index, flag in zip(coords, varies, strict=True) if flag]
    sizes, row = array.shape[: len(used)], array.shape[len(used) :]
    if used and not array.flags.c_contiguous and math.prod(sizes) > count:
        return as_contiguous(array[tuple(used)]), np.arange(count)
    return as_contiguous(array).reshape(math.prod(sizes), *row), flat_index(used, sizes, count)
