"""Parsing and checking a subscript, by NumPy's rules for basic and fancy indexing."""

import operator
import reprlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sptensor._arguments.indices import as_integers, checked_copy
from sptensor._arguments.shapes import is_integer
from sptensor._backend.cpu.dense import from_dense
from sptensor._core.storage import require_cpu
from sptensor._ops.construct import foreign, parse
from sptensor._structure.broadcast import common_shape
from sptensor._structure.convert import scalar_entries
from sptensor._structure.filters import drop_zeros
from sptensor._typing import AnyStorage, Array, Shape


def checked_integer(function: str, index: int, axis: int, size: int) -> int:
    if not -size <= index < size:
        raise IndexError(f"{function}: the index is {index}, but axis {axis} has size {size}")
    return index % size


def as_position(function: str, keys: tuple[Any, ...], shape: Shape) -> tuple[int, ...] | None:
    """Return the position, counting from 0, if there is an integer for each axis."""
    if len(keys) != len(shape) or not all(map(is_integer, keys)):
        return None
    return tuple(
        [checked_integer(function, int(k), axis, shape[axis]) for axis, k in enumerate(keys)]
    )


class FancyIndices(NamedTuple):
    """Index arrays that vary together: point k is at (indices[0][k], indices[1][k], ...).

    They address the array's `axes`, and in C order fill the `result_axes`.
    """

    axes: tuple[int, ...]
    indices: list[Array]
    result_axes: tuple[int, ...]


class Subscript(NamedTuple):
    """What a key selects.

    Each axis of the array is in one set of fancy indices, or has a span: the range of positions
    that a slice or an integer selects.
    """

    shape: Shape
    spans: dict[int, range]
    # The result's axis for each span that has one. Axes that nothing fills have size 1 or 0.
    result_axes: dict[int, int]
    fancy_indices: list[FancyIndices]
    # How many axes the key addressed with arrays.
    array_count: int

    def points(self) -> list[Array] | None:
        """Return the selected coordinates, if one set of fancy indices addresses every axis."""
        sets = self.fancy_indices
        return sets[0].indices if len(sets) == 1 and not self.spans else None


def _as_item(function: str, item: Any) -> Any:
    """Return None, Ellipsis, a slice, an int, an index array, or a mask, dense or as storage."""
    if item is None or item is ... or type(item) in (int, slice):
        return item
    if is_integer(item):
        return int(item)
    if isinstance(item, AnyStorage) or foreign.is_sparse(item):
        mask = parse.borrow(function, "the mask", item)
        require_cpu(function, mask)
        if mask.data.dtype.kind == "b":
            return mask
    else:
        require_cpu(function, item)
        try:
            array = np.asarray(item)
            if array.dtype.kind == "b":
                return array
            array = as_integers(function, "an index", array if array.dtype.kind in "iu" else item)
            return array if array.ndim else int(array)
        except (TypeError, ValueError):
            if hasattr(type(item), "__index__") and not isinstance(item, np.ndarray):
                return operator.index(item)
    raise IndexError(
        f"{function}: an index is an integer, a slice, None, ..., or an array of integers or "
        f"bools, but got {reprlib.repr(item)}"
    )


def _axes_indexed(item: Any) -> int:
    if item is None or item is ...:
        return 0
    is_index = type(item) in (int, slice) or (type(item) is np.ndarray and item.dtype.kind != "b")
    return 1 if is_index else len(item.shape)


def _checked_array(function: str, index: Array, axis: int, size: int) -> Array:
    """Return a bounds-checked copy of an index array, with negative indices wrapped."""
    if (flat := checked_copy(index, size)) is not None:
        return flat.reshape(index.shape)
    index = index.copy()
    low, high = int(index.min()), int(index.max())
    if low < -size or high >= size:
        wrong = low if low < -size else high
        raise IndexError(
            f"{function}: the index holds {wrong} at position {np.argmax(index == wrong)}, "
            f"but axis {axis} has size {size}"
        )
    signed = index.astype(np.int64, copy=False)
    signed[signed < 0] += size
    return signed


def _true_positions(function: str, mask: Any, axis: int, shape: Shape) -> Sequence[Array]:
    sizes = shape[axis : axis + len(mask.shape)]
    if mask.shape != sizes:
        raise IndexError(
            f"{function}: the mask has shape {mask.shape}, but the axes from {axis} have {sizes}"
        )
    entries = from_dense(mask) if type(mask) is np.ndarray else drop_zeros(scalar_entries(mask))
    return entries.coords


def _try_points(function: str, key: Any, shape: Shape) -> Subscript | None:
    """The fast path for a vector of integers for each axis: 2x for reading 20 elements of CSR."""
    if type(key) is not tuple or len(key) != len(shape) or not key:
        return None
    for index in key:
        if type(index) is not np.ndarray or index.dtype.kind != "i" or index.shape != key[0].shape:
            return None
    if key[0].ndim != 1 or len(key[0]) < 2:
        return None
    indices = [_checked_array(function, index, axis, shape[axis]) for axis, index in enumerate(key)]
    return Subscript(
        key[0].shape, {}, {}, [FancyIndices(tuple(range(len(key))), indices, (0,))], len(key)
    )


def as_subscript(function: str, key: Any, shape: Shape) -> Subscript:
    """Parse a key by NumPy's rules. A sparse mask of ours is given as its storage."""
    if (points := _try_points(function, key, shape)) is not None:
        return points
    items = [_as_item(function, item) for item in (key if isinstance(key, tuple) else (key,))]
    skipped = len(shape) - sum(map(_axes_indexed, items))
    ellipses = sum([item is ... for item in items])
    if skipped < 0 or ellipses > 1:
        got = f"{len(shape) - skipped} indices" if skipped < 0 else "more than one ellipsis"
        raise IndexError(f"{function}: got {got}, but the shape {shape} takes one for each axis")

    sizes: list[int] = []
    spans, result_axes = {}, {}
    arrays: dict[int, Array] = {}
    scalar_masks: list[Shape] = []
    advanced: list[int] = []
    block = axis = 0
    for number, item in enumerate(items if ellipses else [*items, ...]):
        if item is None:
            sizes.append(1)
        elif item is ... or type(item) is slice:
            for _ in range(skipped if item is ... else 1):
                spans[axis] = range(shape[axis]) if item is ... else range(shape[axis])[item]
                result_axes[axis] = len(sizes)
                sizes.append(len(spans[axis]))
                axis += 1
        else:
            block = block if advanced else len(sizes)
            advanced.append(number)
            if type(item) is int:
                at = checked_integer(function, item, axis, shape[axis])
                spans[axis] = range(at, at + 1)
            elif type(item) is np.ndarray and item.dtype.kind != "b":
                arrays[axis] = _checked_array(function, item, axis, shape[axis])
            elif item.shape:
                arrays.update(enumerate(_true_positions(function, item, axis, shape), axis))
            else:
                scalar_masks.append((int(item if type(item) is np.ndarray else item.data.any()),))
            axis += _axes_indexed(item)
    if not arrays and not scalar_masks:
        return Subscript(tuple(sizes), spans, result_axes, [], 0)

    try:
        common = common_shape(function, *scalar_masks, *(index.shape for index in arrays.values()))
    except ValueError as error:
        raise IndexError(*error.args) from None
    # NumPy puts the fancy indices' axes where those stood if they are adjacent, and else first.
    if advanced[-1] - advanced[0] >= len(advanced):
        block = 0
    result_axes = {
        axis: result_axis + len(common) * (result_axis >= block)
        for axis, result_axis in result_axes.items()
    }
    sizes[block:block] = common
    fancy_indices = _independent_sets(arrays, common, block, spans)
    return Subscript(tuple(sizes), spans, result_axes, fancy_indices, len(arrays))


def _independent_sets(
    arrays: dict[int, Array], common: Shape, block: int, spans: dict[int, range]
) -> list[FancyIndices]:
    """Split index arrays into sets that vary independently, as np.ix_'s do.

    The sets need not be broadcast against each other. An array of one element becomes a span.
    """
    sets: list[tuple[set[int], list[int]]] = []
    for axis, index in arrays.items():
        if index.size == 1:
            spans[axis] = range(index.item(), index.item() + 1)
            continue
        varying = {k for k, n in enumerate(index.shape, len(common) - index.ndim) if n != 1}
        axes = [axis]
        for other in [other for other in sets if other[0] & varying]:
            sets.remove(other)
            varying, axes = varying | other[0], other[1] + axes
        sets.append((varying, sorted(axes)))
    fancy_indices = []
    for varying, axes in sets:
        indices = [arrays[axis] for axis in axes]
        if any(index.shape != indices[0].shape for index in indices):
            indices = list(np.broadcast_arrays(*indices))
        result_axes = tuple(block + k for k in sorted(varying))
        fancy_indices.append(
            FancyIndices(tuple(axes), [index.ravel() for index in indices], result_axes)
        )
    return fancy_indices
