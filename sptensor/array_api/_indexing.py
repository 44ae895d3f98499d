"""Reading and writing elements by NumPy's rules of indexing."""

import math
import operator
from typing import Any

import numpy as np

from sptensor._arguments.shapes import as_axis, as_integer
from sptensor._arguments.values import as_values
from sptensor._arrays.holder import unwrap
from sptensor._backend.cpu import arrays
from sptensor._interop import numpy_composites as composites
from sptensor._ops.indexing import getitem, setitem
from sptensor._ops.indexing.diagonals import diagonal_entries
from sptensor._ops.indexing.parse import Subscript, as_position, as_subscript
from sptensor._structure.convert import scalar_entries
from sptensor._structure.filters import drop_zeros
from sptensor._structure.lookup import locate
from sptensor._typing import Shape
from sptensor.array_api._array import (
    Array,
    constant,
    convert,
    from_dense,
    is_sparse,
    new,
    rearranged,
    to_dense,
    unshared,
    with_fill,
)
from sptensor.array_api._declare import handles, standard
from sptensor.array_api._elementwise import astype, where
from sptensor.array_api._fills import differs, entries_of_dense
from sptensor.array_api._manipulation import broadcast_to, ravel, reshape
from sptensor.array_api._zeros import Coords

_GET, _SET = "Array[key]", "Array[key] = value"


def _as_item(item: Any) -> Any:
    """Convert one item of a key. A mask with the fill False stays sparse."""
    if not isinstance(item, Array):
        return unwrap(item)
    is_sparse_mask = item.dtype == bool and item.ndim and not item._fill
    return item._entries(_GET) if is_sparse_mask else item.toarray()


def _subscript(function: str, x: Array, key: Any) -> Subscript:
    keys = key if isinstance(key, tuple) else (key,)
    return as_subscript(function, tuple(map(_as_item, keys)), x.shape)


def _is_colon(key: Any) -> bool:
    return isinstance(key, slice) and key == slice(None)


def _is_mostly_true(key: Any) -> bool:
    """Whether `key` is a vector mask with the fill True, whose positions are too many to list."""
    return (
        isinstance(key, Array)
        and key.dtype == bool
        and key.ndim == 1 <= key.size
        and bool(key._fill)
    )


def _mostly_true_mask(x: Array, key: Any) -> tuple[Array, int] | None:
    """Return the mask and its axis, if the key is a mostly true mask after only colons."""
    keys = key if isinstance(key, tuple) else (key,)
    axis = len(keys) - 1
    if 0 <= axis < x.ndim and _is_mostly_true(keys[axis]) and all(map(_is_colon, keys[:axis])):
        return keys[axis], axis
    return None


def _is_whole_mask(x: Array, key: Any) -> bool:
    return isinstance(key, Array) and key.dtype == bool and key.shape == x.shape != ()


@handles(operator.getitem)
def select(x: Array, key: Any) -> Array:
    entries = x._compact
    # One element needs no subscript: 1.9x for a matrix of 300,000 entries.
    if (position := as_position(_GET, key if type(key) is tuple else (key,), x.shape)) is not None:
        at = [np.array([k % n]) for k, n in zip(position, entries.shape, strict=True)]
        found = locate(entries, at, 1)[0]
        return constant(x._unstored.at(at)[0] if found < 0 else entries.data[found])
    # To select by a mask with the fill True is to delete by its opposite, which is sparse.
    if _is_whole_mask(x, key) and key._fill:
        return delete(x, ravel(~key))
    if masked := _mostly_true_mask(x, key):
        mask, axis = masked
        return delete(x, ~mask, axis)
    if isinstance(key, Array) and key.dtype == bool and not key.size and key.ndim <= x.ndim:
        # For NumPy, an empty axis of a mask matches an axis of any size.
        key = constant(np.False_, tuple(n or x.shape[k] for k, n in enumerate(key.shape)))
    subscript = _subscript(_GET, x, key)
    shape = subscript.shape
    if 0 in shape:
        return constant(x._fill, shape)
    zeros = x._zeros and x._zeros.selected(subscript)
    if not x.nnz:
        return new(constant(x._fill, shape)._stored, x._fill, shape, zeros)
    if entries.shape != x.shape:
        subscript = _for_compact(subscript, entries.shape)
    return unshared(x, getitem.from_coordinates(_GET, entries, subscript), shape, zeros)


def _for_compact(subscript: Subscript, compact_shape: Shape) -> Subscript:
    """Adapt a subscript to entries that broadcast: along an axis of size 1, it takes index 0."""
    single = [axis for axis, size in enumerate(compact_shape) if size == 1]
    ones = {subscript.result_axes.get(axis) for axis in single}
    sizes = tuple(1 if k in ones else size for k, size in enumerate(subscript.shape))
    spans = {k: range(1) if k in single else span for k, span in subscript.spans.items()}
    fancy_indices = [
        own._replace(
            indices=[at * (k not in single) for k, at in zip(own.axes, own.indices, strict=True)]
        )
        for own in subscript.fancy_indices
    ]
    return subscript._replace(shape=sizes, spans=spans, fancy_indices=fancy_indices)


@handles(np.delete)
def delete(x: Any, obj: Any, axis: Any = None) -> Array:
    x, axis = composites.with_axis("delete", convert("delete", x), axis)
    if _is_mostly_true(obj):
        return composites.along(x, axis, ~obj)
    if isinstance(obj, Array) and obj._fill:
        obj = obj.toarray()
    entries, old_index = composites.delete_slices(x._entries("delete"), axis, obj)
    return rearranged(
        x, entries, entries.shape, lambda at: [*at[:axis], old_index(at[axis]), *at[axis + 1 :]]
    )


@handles(operator.setitem)
def assigned(x: Array, key: Any, value: Any) -> Array:
    """Return `x` with `value` in the selection. Arrays that share its values do not change."""
    if is_sparse(value):
        value = astype(value, x.dtype, copy=False)
    else:
        value = from_dense(as_values(_SET, "the value", value, x.dtype))
    if _is_whole_mask(x, key) and not value.ndim:
        return where(key, value, x)
    is_fill = not value.ndim and not differs(np.array([value._fill]), x._fill, signed=False)[0]
    if is_fill and (masked := _mostly_true_mask(x, key)):
        mask, axis = masked
        if len(mask) != x.shape[axis]:
            raise IndexError(
                f"{_SET}: the mask has {len(mask)} elements, but axis {axis} has {x.shape[axis]}"
            )
        return where(mask[(..., *[None] * (x.ndim - axis - 1))], value, x)
    subscript = _subscript(_SET, x, key)
    extra = value.shape[: max(value.ndim - len(subscript.shape), 0)]
    if extra and math.prod(extra) == 1:
        value = reshape(value, value.shape[len(extra) :])
    whole = broadcast_to(value, subscript.shape)
    if not whole.size:
        return x
    # Replacing every element needs no merge: 70x for x[...] = y, with 300,000 entries each.
    is_forward = all(span.step > 0 for span in subscript.spans.values())
    if not subscript.fancy_indices and is_forward and whole.size == x.size:
        return whole if whole.shape == x.shape else reshape(whole, x.shape)
    old, zeros = x._entries(_SET), x._zeros
    value = with_fill(_SET, value if value.ndim else whole, x._fill)
    given = value._entries(_SET)
    # If zeros differ in sign, those of a large selection are deferred, and a small one is stored.
    if (zeros or value._zeros) and whole.size > len(old.data):
        zeros = x._unstored.assigned(x.shape, subscript, value._unstored)
    elif zeros or value._zeros:
        given = entries_of_dense(np.ones(value.shape, bool), False).with_data(
            value.toarray().ravel()
        )
    # `assign` drops zeros, which here are ordinary values. So it is given each value's index.
    values = np.concatenate([np.array([x._fill]), old.data, given.data])
    numbers = np.arange(len(values))
    old, given = (
        old.with_data(numbers[1 : len(old.data) + 1]),
        given.with_data(numbers[len(old.data) + 1 :]),
    )
    merged = drop_zeros(scalar_entries(setitem.assign(_SET, old, subscript, given)))
    return new(merged.with_data(arrays.take(values, merged.data)), x._fill, zeros=zeros)


@standard()
def take(x: Any, indices: Any, /, axis: Any = None) -> Array:
    """Return the slices at some positions along an axis.

    >>> xp.take(x, [2, 0], axis=1).toarray()
    array([[0, 0],
           [1, 3]])
    """
    return composites.take(convert("take", x), indices, axis)


@standard(np.take_along_axis)
def take_along_axis(x: Any, indices: Any, /, axis: int = -1) -> Array:
    """Return elements of each line along an axis, at positions of its own.

    >>> xp.take_along_axis(x, xp.asarray([[1], [0]]), axis=1).toarray()
    array([[2],
           [3]])
    """
    x, index = convert("take_along_axis", x), to_dense("take_along_axis", indices)
    if index.ndim != x.ndim:
        raise ValueError(f"take_along_axis: 'indices' has shape {index.shape}, and 'x' {x.shape}")
    axis = as_axis("take_along_axis", "'axis'", axis, x.ndim)
    key = list(np.indices([1 if k == axis else n for k, n in enumerate(x.shape)], sparse=True))
    key[axis] = index
    return x[tuple(key)]


@standard(np.nonzero, returns="tuple of Array")
def nonzero(x: Any, /) -> tuple[Array, ...]:
    """Return, for each axis, the indices of the nonzero elements.

    >>> xp.nonzero(x)[1].toarray()
    array([1, 0, 2])
    """
    mask = astype(convert("nonzero", x), bool, copy=False)
    if not mask.ndim:
        raise ValueError("nonzero: the array must have an axis")
    coords = drop_zeros(with_fill("nonzero", mask, np.False_)._entries("nonzero")).coords
    return tuple(convert("nonzero", index.astype(np.int64)) for index in coords)


@handles(np.diagonal)
def diagonal(x: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    first, second = (as_axis("diagonal", "an axis", axis, x.ndim) for axis in (axis1, axis2))
    if first == second:
        raise ValueError("diagonal: 'axis1' and 'axis2' must differ")
    offset = as_integer("diagonal", "'offset'", offset)
    entries = diagonal_entries(x._entries("diagonal"), offset, first, second)
    order = np.argsort([*(k for k in range(x.ndim) if k not in (first, second)), first, second])

    def source(coords: Coords) -> Coords:
        steps = coords[-1].astype(np.int64)
        own = *coords[:-1], steps + max(-offset, 0), steps + max(offset, 0)
        return [own[k] for k in order]

    return rearranged(x, entries, entries.shape, source)
