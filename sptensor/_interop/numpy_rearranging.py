"""NumPy's functions that move, repeat or remove elements, built from indexing and joining."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from sptensor._api.axes import broadcast_to
from sptensor._api.conversion import asarray
from sptensor._api.creation import zeros
from sptensor._api.stacking import concatenate
from sptensor._arguments.indices import as_integers
from sptensor._arguments.messages import dense_advice
from sptensor._arguments.shapes import as_axes, as_axis, as_integer, as_shape, as_size
from sptensor._arguments.values import as_array
from sptensor._arrays.base import sparray
from sptensor._arrays.coo import coo_array
from sptensor._arrays.gate import as_cpu_storage
from sptensor._arrays.holder import unwrap, wrap
from sptensor._core.storage import Coordinates, coordinate_dtype
from sptensor._ops.indexing.parse import as_subscript
from sptensor._ops.reduce.ordering import distinct, search
from sptensor._structure.convert import scalar_entries
from sptensor._structure.filters import filter_entries
from sptensor._typing import Array

PATTERNED_MODES = "edge", "reflect", "symmetric", "wrap"


def _along(a: Any, axis: int, index: Any) -> Any:
    return a[(*[slice(None)] * axis, index)]


def _with_axis(function: str, a: Any, axis: Any) -> tuple[sparray, int]:
    """Return the array and its axis. With None, that is the only one of the flattened array."""
    array = asarray(a).ravel() if axis is None else asarray(a)
    return array, as_axis(function, "'axis'", 0 if axis is None else axis, array.ndim)


def _resized(shape: tuple[int, ...], axis: int, size: int) -> tuple[int, ...]:
    return *shape[:axis], size, *shape[axis + 1 :]


def flip(m: sparray, axis: Any = None) -> sparray:
    axes = as_axes("flip", "'axis'", axis, m.ndim)
    return (
        m[tuple(slice(None, None, -1 if k in axes else 1) for k in range(m.ndim))]
        if axes
        else m.copy()
    )


def roll(a: sparray, shift: Any, axis: Any = None) -> sparray:
    if axis is None:
        return roll(a.ravel(), shift, 0).reshape(a.shape)
    result = a.copy()
    for steps, given in np.broadcast(np.array(shift, object), axis):
        along = as_axis("roll", "'axis'", given, a.ndim)
        cut = -as_integer("roll", "'shift'", steps) % max(a.shape[along], 1)
        parts = _along(result, along, slice(cut, None)), _along(result, along, slice(cut))
        result = concatenate(parts, along)
    return result


def pad(
    array: sparray, pad_width: Any, mode: str = "constant", constant_values: Any = 0
) -> sparray:
    if mode not in ("constant", *PATTERNED_MODES) or np.any(constant_values):
        raise TypeError(
            "pad: a sparse array can be padded with zeros, or in the modes 'edge', 'reflect', "
            f"'symmetric' and 'wrap'; {dense_advice(array.shape, array.dtype)}"
        )
    widths = np.broadcast_to(as_integers("pad", "'pad_width'", pad_width), (array.ndim, 2))
    result = array.tocoo(copy=True)
    for axis, pair in enumerate(widths.tolist()):
        sizes = as_shape("pad", "'pad_width'", pair)
        if any(sizes) and mode == "constant":
            before, after = (zeros(_resized(result.shape, axis, n), array.dtype) for n in sizes)
            result = concatenate([before, result, after], axis).tocoo()
        elif any(sizes):
            result = pad_by_pattern(result, axis, sizes, mode).tocoo()
    return result


def pad_by_pattern(x: Any, axis: int, widths: Sequence[int], mode: str) -> Any:
    """Pad one axis with copies of the array's own slices. `x` may also have a fill value."""
    if not x.shape[axis]:
        raise ValueError(f"pad: axis {axis} is empty, so the mode {mode!r} has nothing to repeat")

    def after(a: Any, width: int) -> Any:
        if mode == "edge" or a.shape[axis] == 1:
            period = _along(a, axis, slice(-1, None))
        else:
            backward = {
                "wrap": slice(0),
                "symmetric": slice(None, None, -1),
                "reflect": slice(-2, 0, -1),
            }
            parts = [_along(_along(a, axis, backward[mode]), axis, slice(width))]
            parts.append(_along(a, axis, slice(width - parts[0].shape[axis])))
            period = np.concatenate(parts, axis)
        times = -(-width // max(period.shape[axis], 1))
        return _along(np.tile(period, _resized((1,) * a.ndim, axis, times)), axis, slice(width))

    before = np.flip(after(np.flip(x, axis), widths[0]), axis)
    return np.concatenate([before, x, after(x, widths[1])], axis)


def _spread(a: sparray, times: list[int], is_inner: bool) -> sparray:
    """Repeat each element, or else the whole of each axis, so many times along that axis."""
    step = 1 if is_inner else -1
    single = [n for size in a.shape for n in (size, 1)[::step]]
    many = [n for pair in zip(a.shape, times, strict=True) for n in pair[::step]]
    shape = [size * count for size, count in zip(a.shape, times, strict=True)]
    return broadcast_to(a.reshape(single), many).reshape(shape, copy=True)


def repeat(a: Any, repeats: Any, axis: Any = None) -> sparray:
    array, along = _with_axis("repeat", a, axis)
    counts = as_integers("repeat", "'repeats'", repeats)
    if counts.size != 1:
        return _along(array, along, np.repeat(np.arange(array.shape[along]), counts))
    times = _resized((1,) * array.ndim, along, as_size("repeat", "'repeats'", counts.item()))
    return _spread(array, list(times), is_inner=True)


def tile(A: Any, reps: Any) -> sparray:
    array, times = asarray(A), as_shape("tile", "'reps'", reps)
    array = array.reshape((1,) * (len(times) - array.ndim) + array.shape)
    return _spread(array, [1] * (array.ndim - len(times)) + list(times), is_inner=False)


def array_split(ary: sparray, indices_or_sections: Any, axis: int = 0) -> list[sparray]:
    along = as_axis("split", "'axis'", axis, ary.ndim)
    if np.ndim(indices_or_sections):
        cuts = [0, *as_integers("split", "the indices", indices_or_sections).tolist(), None]
    elif (parts := as_integer("split", "the number of sections", indices_or_sections)) > 0:
        size, larger = divmod(ary.shape[along], parts)
        cuts = [k * size + min(k, larger) for k in range(parts + 1)]
    else:
        raise ValueError(f"split: the number of sections is {parts}, but must be 1 or more")
    return [_along(ary, along, slice(*pair)) for pair in pairwise(cuts)]


def split(ary: sparray, indices_or_sections: Any, axis: int = 0) -> list[sparray]:
    parts = array_split(ary, indices_or_sections, axis)
    if not np.ndim(indices_or_sections) and parts[0].shape != parts[-1].shape:
        raise ValueError(
            f"split: {ary.shape[axis]} does not divide into {len(parts)} equal sections"
        )
    return parts


def delete(arr: Any, obj: Any, axis: Any = None) -> sparray:
    array, along = _with_axis("delete", arr, axis)
    entries = scalar_entries(as_cpu_storage("delete", "the array", array))
    result = wrap(without_slices(entries, along, unwrap(obj))[0].unshared(array._storage))
    return result.asformat(array.format if array.format in ("csr", "csc") else None)


def without_slices(
    entries: Coordinates, axis: int, key: Any
) -> tuple[Coordinates, Callable[[Array], Array]]:
    """Remove what `key` selects along an axis. Also return the map from new indices to old."""
    subscript = as_subscript("delete", (key,), (entries.shape[axis],))
    index = entries.coords[axis].astype(np.int64)
    if subscript.fancy_indices:
        gone = distinct(subscript.fancy_indices[0].indices[0])[0]
        count, before, upto = len(gone), search(gone, index), search(gone, index, "right")
    else:
        span = subscript.spans[0][:: 1 if subscript.spans[0].step > 0 else -1]
        count, start, step = len(span), span[0] if span else 0, span.step if span[1:] else 1
        before, upto = (np.clip((x - start) // step + 1, 0, count) for x in (index - 1, index))

    def source(new: Array) -> Array:
        new = new.astype(np.int64)
        if subscript.fancy_indices:
            return new + (gone - np.arange(count)).searchsorted(new, "right")
        passed = (new - start) // (step - 1) + 1 if step > 1 else count * (new >= start)
        return new + np.clip(passed, 0, count)

    shape = _resized(entries.shape, axis, entries.shape[axis] - count)
    coords = [*entries.coords[:axis], index - before, *entries.coords[axis + 1 :]]
    coords = [x.astype(coordinate_dtype(shape), copy=False) for x in coords]
    return filter_entries(Coordinates(entries.data, coords, shape), before == upto), source


def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> sparray:
    array = asarray(a)
    along, order = as_axis("diff", "'axis'", axis, array.ndim), as_size("diff", "'n'", n)
    if order and (prepend is not None or append is not None):
        edge = _resized(array.shape, along, 1)
        parts = [
            asarray(np.asarray(x) if np.isscalar(x) else x)
            for x in (prepend, array, append)
            if x is not None
        ]
        array = concatenate([x if x.ndim else broadcast_to(x, edge) for x in parts], along)
    if order and not array.shape[along]:
        return array.copy()
    for _ in range(min(order, array.shape[along])):
        later, earlier = _along(array, along, slice(1, None)), _along(array, along, slice(-1))
        array = later != earlier if array.dtype == bool else later - earlier
    return array


def outer(a: Any, b: Any) -> Any:
    first, second = (
        (x if isinstance(x, sparray) else as_array("outer", "an operand", x)).ravel()
        for x in (a, b)
    )
    return first[:, None] * second[None]


def diag(v: sparray, k: int = 0) -> Any:
    if v.ndim == 2:
        return v.diagonal(k)
    if v.ndim != 1:
        raise ValueError(f"diag: the array must have one or two axes, but the shape is {v.shape}")
    entries, offset = v.tocoo(copy=True), as_integer("diag", "'k'", k)
    shape = as_shape("diag", "the result's shape", (len(v) + abs(offset),) * 2)
    flat = scalar_entries(entries._storage)
    index = flat.coords[0].astype(np.int64)
    return coo_array((flat.data, (index + max(-offset, 0), index + max(offset, 0))), shape)


def argwhere(a: sparray) -> Any:
    return np.stack(a.nonzero(), axis=1) if a.ndim else np.argwhere(a.toarray())
