"""NumPy's functions that are composed of indexing, joining and arithmetic.

Each has one body for a `sparray` and an `Array` of `array_api`. It calls only what both classes
have, so the class of the operand decides the class, format and fill value of the result.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from sptensor._api.axes import with_new_axes
from sptensor._api.compare import allclose, array_equal
from sptensor._api.conversion import asarray
from sptensor._arguments.indices import as_integers
from sptensor._arguments.shapes import as_axes, as_axis, as_integer, as_shape, as_size
from sptensor._arguments.values import as_array
from sptensor._arrays.base import sparray
from sptensor._arrays.gate import is_sparse
from sptensor._arrays.reductions import keepdims_shape
from sptensor._core.dtypes import kind
from sptensor._core.storage import Coordinates, coordinate_dtype
from sptensor._ops.construct.foreign import is_array_api
from sptensor._ops.indexing.parse import as_subscript
from sptensor._ops.reduce.ordering import distinct, search
from sptensor._structure.filters import filter_entries
from sptensor._typing import Array, Shape

# The modes of `np.pad` that copy the array's own slices.
PATTERNED_MODES = "edge", "reflect", "symmetric", "wrap"
# For each reduction, a value that has no effect on it.
_NEUTRAL = {"sum": 0, "cumsum": 0, "prod": 1, "cumprod": 1, "argmin": np.inf, "argmax": -np.inf}


def _as_sparse(value: Any, *others: Any) -> Any:
    """Convert an operand to an Array if it or any of the others is one, and else to a sparray."""
    for x in value, *others:
        if is_array_api(x):
            return x.__array_namespace__().asarray(value)
    return asarray(np.asarray(value) if np.isscalar(value) else value)


def _as_indices(function: str, what: str, value: Any) -> Array:
    """Convert positions or counts, which may be sparse. As in NumPy, bools count as 0 and 1."""
    dense = _as_sparse(value).toarray() if is_sparse(value) else as_array(function, what, value)
    return dense.astype(np.intp) if dense.dtype == bool or not dense.size else dense


def along(a: Any, axis: int, index: Any) -> Any:
    """Index one axis."""
    return a[(*[slice(None)] * axis, index)]


def with_axis(function: str, array: Any, axis: Any) -> tuple[Any, int]:
    """Return the array and the checked axis. An axis of None flattens the array."""
    if axis is None:
        return array.ravel(), 0
    return array, as_axis(function, "'axis'", axis, array.ndim)


def _resized(shape: Shape, axis: int, size: int) -> Shape:
    return *shape[:axis], size, *shape[axis + 1 :]


def at_least(ndim: int, x: Any, *others: Any) -> Any:
    """Convert as `_as_sparse` does, and put axes of size 1 in front until there are `ndim`."""
    x = _as_sparse(x, *others)
    return x if x.ndim >= ndim else x.reshape((1,) * (ndim - x.ndim) + x.shape)


def size(a: Any, axis: Any = None) -> int:
    return math.prod(a.shape[k] for k in as_axes("size", "'axis'", axis, a.ndim))


def rollaxis(a: Any, axis: int, start: int = 0) -> Any:
    axis, start = as_axis("rollaxis", "'axis'", axis, a.ndim), start + a.ndim * (start < 0)
    return np.moveaxis(a, axis, start - (axis < start))


def take(a: Any, indices: Any, axis: Any = None) -> Any:
    array, axis = with_axis("take", _as_sparse(a), axis)
    return along(array, axis, _as_indices("take", "'indices'", indices)[()])


def flip(m: Any, axis: Any = None) -> Any:
    axes = as_axes("flip", "'axis'", axis, m.ndim)
    key = tuple(slice(None, None, -1 if k in axes else 1) for k in range(m.ndim))
    return m[key] if axes else m.copy()


def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return roll(a.ravel(), shift, 0).reshape(a.shape)
    result = a
    for steps, given in np.broadcast(np.array(shift, object), axis):
        k = as_axis("roll", "'axis'", given, a.ndim)
        cut = -as_integer("roll", "'shift'", steps) % max(a.shape[k], 1)
        parts = along(result, k, slice(cut, None)), along(result, k, slice(cut))
        result = np.concatenate(parts, k)
    return a.copy() if result is a else result


def hstack(tup: Any, *, dtype: Any = None) -> Any:
    first = next(filter(is_array_api, tup), None)
    arrays = [at_least(1, x, first) for x in tup]
    return np.concatenate(arrays, int(arrays[0].ndim > 1), dtype=dtype)


def pad_axes(
    array: Any, pad_width: Any, mode: str, constant: Callable[[int, int, Shape], Any]
) -> Any:
    """Pad each axis in turn. With no widths, the result is `array` itself.

    ``constant(axis, end, shape)`` makes the padding of the mode "constant", for the end 0 or 1.
    """
    widths = np.broadcast_to(as_integers("pad", "'pad_width'", pad_width), (array.ndim, 2))
    for axis, pair in enumerate(widths.tolist()):
        if not any(as_shape("pad", "'pad_width'", pair)):
            continue
        if mode == "constant":
            before, after = (
                constant(axis, end, _resized(array.shape, axis, pair[end])) for end in (0, 1)
            )
        else:
            before = flip(_continued(flip(array, axis), axis, pair[0], mode), axis)
            after = _continued(array, axis, pair[1], mode)
        array = np.concatenate([before, array, after], axis)
    return array


def _continued(a: Any, axis: int, width: int, mode: str) -> Any:
    """Return the `width` slices that follow the end of an axis, in one of `PATTERNED_MODES`."""
    if not a.shape[axis]:
        raise ValueError(f"pad: axis {axis} is empty, so the mode {mode!r} has nothing to repeat")
    if mode == "edge" or a.shape[axis] == 1:
        period = along(a, axis, slice(-1, None))
    else:
        # A period runs backward, if at all, and then forward. At most `width` of it is needed.
        steps = {"wrap": slice(0), "symmetric": slice(None, None, -1), "reflect": slice(-2, 0, -1)}
        backward = along(along(a, axis, steps[mode]), axis, slice(width))
        forward = along(a, axis, slice(width - backward.shape[axis]))
        period = np.concatenate([backward, forward], axis)
    times = -(-width // max(period.shape[axis], 1))
    return along(tile(period, _resized((1,) * a.ndim, axis, times)), axis, slice(width))


def _repeated(a: Any, times: Sequence[int], each_element: bool) -> Any:
    """Repeat each element, or else the whole axis, by broadcasting along a new axis beside it."""
    step = 1 if each_element else -1
    single = [n for length in a.shape for n in (length, 1)[::step]]
    many = [n for pair in zip(a.shape, times, strict=True) for n in pair[::step]]
    shape = [length * count for length, count in zip(a.shape, times, strict=True)]
    return np.broadcast_to(a.reshape(single), many).reshape(shape, copy=True)


def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    array, axis = with_axis("repeat", _as_sparse(a, repeats), axis)
    counts = as_integers("repeat", "'repeats'", _as_indices("repeat", "'repeats'", repeats))
    if counts.size != 1:
        return along(array, axis, np.repeat(np.arange(array.shape[axis]), counts.astype(np.intp)))
    times = _resized((1,) * array.ndim, axis, as_size("repeat", "'repeats'", counts.item()))
    return _repeated(array, times, each_element=True)


def tile(A: Any, reps: Any) -> Any:
    times = as_shape("tile", "'reps'", reps)
    array = at_least(len(times), A, reps)
    return _repeated(array, (1,) * (array.ndim - len(times)) + times, each_element=False)


def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    axis = as_axis("split", "'axis'", axis, ary.ndim)
    if np.ndim(indices_or_sections):
        cuts = [0, *_as_indices("split", "the indices", indices_or_sections).tolist(), None]
    elif (parts := as_integer("split", "the number of sections", indices_or_sections)) > 0:
        length, longer = divmod(ary.shape[axis], parts)
        cuts = [k * length + min(k, longer) for k in range(parts + 1)]
    else:
        raise ValueError(f"split: the number of sections is {parts}, but must be 1 or more")
    return [along(ary, axis, slice(*pair)) for pair in pairwise(cuts)]


def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    parts = array_split(ary, indices_or_sections, axis)
    if not np.ndim(indices_or_sections) and parts[0].shape != parts[-1].shape:
        raise ValueError(
            f"split: {ary.shape[axis]} does not divide into {len(parts)} equal sections"
        )
    return parts


def delete_slices(
    entries: Coordinates, axis: int, obj: Any
) -> tuple[Coordinates, Callable[[Array], Array]]:
    """Remove what `obj` selects along an axis. Also return the map from new indices to old.

    The cost follows the entries and `obj`, not the length of the axis.
    """
    if is_sparse(obj):  # A mask stays sparse.
        obj = _as_sparse(obj)
        obj = asarray(obj)._storage if obj.dtype == bool and obj.ndim else obj.toarray()
    if obj is None or obj is ...:
        raise IndexError(f"delete: 'obj' must be a slice, integers or a mask, not {obj}")
    is_mask = isinstance(obj, bool | np.generic | np.ndarray) and np.result_type(obj).kind == "b"
    if is_mask and np.ndim(obj) != 1:
        raise ValueError(f"delete: a mask must have one axis, but has shape {np.shape(obj)}")
    subscript = as_subscript("delete", (obj,), (entries.shape[axis],))
    # For each entry, count the deleted positions below its index, and those up to its index.
    index = entries.coords[axis].astype(np.int64)
    if subscript.fancy_indices:
        gone = distinct(subscript.fancy_indices[0].indices[0])[0]
        count, below, upto = len(gone), search(gone, index), search(gone, index, "right")
    else:
        span = subscript.spans[0][:: 1 if subscript.spans[0].step > 0 else -1]
        count, start, step = len(span), span[0] if span else 0, span.step if span[1:] else 1
        below, upto = (np.clip((x - start) // step + 1, 0, count) for x in (index - 1, index))

    def old_index(new: Array) -> Array:
        new = new.astype(np.int64)
        if subscript.fancy_indices:
            return new + (gone - np.arange(count)).searchsorted(new, "right")
        passed = (new - start) // (step - 1) + 1 if step > 1 else count * (new >= start)
        return new + np.clip(passed, 0, count)

    shape = _resized(entries.shape, axis, entries.shape[axis] - count)
    coords = [*entries.coords[:axis], index - below, *entries.coords[axis + 1 :]]
    coords = [x.astype(coordinate_dtype(shape), copy=False) for x in coords]
    return filter_entries(Coordinates(entries.data, coords, shape), below == upto), old_index


def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    array = _as_sparse(a, prepend, append)
    axis, order = as_axis("diff", "'axis'", axis, array.ndim), as_size("diff", "'n'", n)
    if order and (prepend is not None or append is not None):
        edge = _resized(array.shape, axis, 1)
        parts = [_as_sparse(x, array) for x in (prepend, array, append) if x is not None]
        array = np.concatenate([x if x.ndim else np.broadcast_to(x, edge) for x in parts], axis)
    if not order or not array.shape[axis]:
        return array.copy()
    for _ in range(min(order, array.shape[axis])):
        later, earlier = along(array, axis, slice(1, None)), along(array, axis, slice(-1))
        array = later != earlier if array.dtype == bool else later - earlier
    return array


def outer(a: Any, b: Any) -> Any:
    first, second = (
        (_as_sparse(x, a, b) if is_sparse(x) else as_array("outer", "an operand", x)).ravel()
        for x in (a, b)
    )
    return first[:, None] * second[None]


def argwhere(a: Any) -> Any:
    return np.stack(a.nonzero(), axis=1) if a.ndim else argwhere(a.reshape(1))[:, :0]


def as_fractions(function: str, percentages: Any) -> Any:
    """Divide by 100. A Python number stays one, so that it does not widen the result's dtype."""
    q: Any = percentages / 100 if np.isscalar(percentages) else np.divide(percentages, 100)  # type: ignore[operator]
    if not np.all((q >= 0) & (q <= 1)):
        raise ValueError(f"{function}: 'q' must hold numbers from 0 to 100")
    return q


def percentile(a: Any, q: Any, *args: Any, **options: Any) -> Any:
    return np.quantile(a, as_fractions("percentile", q), *args, **options)


def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    array = _as_sparse(a, weights)
    axes = as_axes("average", "'axis'", axis, array.ndim)
    if weights is None:
        result = array.mean(axis, keepdims=keepdims)
        total = result.dtype.type(size(array, axes))
    else:
        if is_sparse(weights) or is_array_api(array):
            weights = _as_sparse(weights, array)
        else:
            weights = as_array("average", "'weights'", weights)
        if weights.shape != array.shape:
            if axis is None or weights.shape != tuple(array.shape[k] for k in axes):
                raise (TypeError if axis is None else ValueError)(
                    f"average: 'weights' has shape {weights.shape}, which is neither the array's, "
                    f"{array.shape}, nor that of 'axis'"
                )
            others = tuple(k for k in range(array.ndim) if k not in axes)
            weights = weights.transpose(tuple(np.argsort(axes)))
            weights = weights.reshape(keepdims_shape(array.shape, others))
        least = () if kind(array.dtype) in "fc" else (float,)
        dtype = np.result_type(array.dtype, weights.dtype, *least)
        total = weights.sum(axes, dtype, keepdims=keepdims)
        # A sparray divided by a dense array stays sparse, but not one divided by a sparray.
        total = total.toarray() if isinstance(total, sparray) else total
        if not total.all():
            raise ZeroDivisionError("average: the weights sum to zero")
        weighted = (array.astype(dtype, copy=False) * weights).sum(axes, keepdims=keepdims)
        result = (weighted / total).astype(dtype, copy=False)
    if not returned:
        return result
    total = _as_sparse(total, result) if is_array_api(result) else total
    return result, np.broadcast_to(total, result.shape).copy()[()]


def skipping_nan(without_nan: Callable[..., Any], *names: str) -> dict[Any, Callable[..., Any]]:
    """Implement the `nan` forms of reductions. ``without_nan(function, a, value)`` replaces NaN."""

    def reduce(name: str, a: Any, axis: Any = None, *args: Any, **options: Any) -> Any:
        numbers = without_nan(f"nan{name}", a, _NEUTRAL[name])
        result = getattr(np, name)(numbers, axis, *args, **options)
        if name.startswith("arg") and np.isnan(a).all(axis).any():
            raise ValueError(f"nan{name}: a line holds only NaN")
        return result

    return {getattr(np, f"nan{name}"): partial(reduce, name) for name in names}


def _on_dtypes(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function that reads only the dtypes of its arguments."""
    return lambda *args, **options: function(
        *(np.empty(0, x.dtype) if is_sparse(x) else x for x in args), **options
    )


COMPOSITES: dict[Any, Callable[..., Any]] = {
    np.allclose: allclose,
    np.argwhere: argwhere,
    np.array_equal: array_equal,
    np.array_split: array_split,
    np.average: average,
    np.diff: diff,
    np.expand_dims: with_new_axes,
    np.flip: flip,
    np.hstack: hstack,
    np.linalg.matrix_norm: lambda x, keepdims=False, ord="fro": np.linalg.norm(
        x, ord, (-2, -1), keepdims
    ),
    np.ndim: lambda a: a.ndim,
    np.outer: outer,
    np.percentile: percentile,
    np.repeat: repeat,
    np.roll: roll,
    np.rollaxis: rollaxis,
    np.shape: lambda a: a.shape,
    np.size: size,
    np.split: split,
    np.take: take,
    np.tile: tile,
}
COMPOSITES |= {
    function: _on_dtypes(function)
    for function in (np.can_cast, np.common_type, np.iscomplexobj, np.isrealobj, np.result_type)
}
