"""Rearranging arrays. The entries move, and the fill value stays."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from sptensor._api.axes import moved_order, swapped_order, with_new_axes
from sptensor._arguments.shapes import as_axes, as_axis, as_shape, is_integer, squeezed_axes
from sptensor._arguments.values import as_values, optional_dtype
from sptensor._core.storage import Coordinates, to_coordinates
from sptensor._interop import numpy_composites as composites
from sptensor._ops.shape import reshape as reshaping
from sptensor._ops.shape.concatenate import join
from sptensor._structure.broadcast import can_broadcast, common_shape
from sptensor._structure.convert import transpose
from sptensor._typing import Shape
from sptensor.array_api._array import (
    Array,
    constant,
    convert,
    from_dense,
    is_sparse,
    new,
    to_dense,
    unshared,
    with_fill,
)
from sptensor.array_api._declare import handles, standard
from sptensor.array_api._elementwise import astype
from sptensor.array_api._zeros import Coords, concatenated


@standard(np.broadcast_to)
def broadcast_to(x: Any, /, shape: Any) -> Array:
    """Broadcast to a shape. Element-wise work, sums and extremes do not store the copies.

    >>> xp.broadcast_to(x, (10**9, 2, 3)).nnz
    3000000000
    """
    x, shape = convert("broadcast_to", x), as_shape("broadcast_to", "'shape'", shape)
    if not can_broadcast(x.shape, shape):
        raise ValueError(f"broadcast_to: the shape {x.shape} does not broadcast to {shape}")
    return unshared(x, x._compact, shape, x._zeros)


@standard(returns="tuple of int")
def broadcast_shapes(*shapes: Any) -> Shape:
    """Return the shape to which these broadcast.

    >>> xp.broadcast_shapes((2, 1), (3,))
    (2, 3)
    """
    return common_shape("broadcast_shapes", (), *(as_shape("", "a shape", x) for x in shapes))


@standard(np.broadcast_arrays, returns="tuple of Array")
def broadcast_arrays(*arrays: Any) -> tuple[Array, ...]:
    """Broadcast arrays to one shape.

    >>> xp.broadcast_arrays(x, x[0])[1].toarray()
    array([[0, 2, 0],
           [0, 2, 0]])
    """
    converted = [convert("broadcast_arrays", x) for x in arrays]
    shape = common_shape("broadcast_arrays", (), *(x.shape for x in converted))
    return tuple(broadcast_to(x, shape) for x in converted)


@standard(np.reshape)
def reshape(x: Any, /, shape: Any, *, copy: bool | None = None) -> Array:
    """Give the elements a new shape, in C order.

    >>> xp.reshape(x, (3, -1)).toarray()
    array([[0, 2],
           [0, 3],
           [0, 1]])
    """
    x = convert("reshape", x)
    shape = reshaping.as_new_shape("reshape", "'shape'", shape, x.shape)
    zeros, old, own = x._zeros, x.shape, shape
    if [n for n in shape if n != 1] == [n for n in x.shape if n != 1]:
        # Only axes of size 1 come or go, so what is broadcast can stay so.
        def adapted(compact: Shape) -> Shape:
            sizes = (size for size, full in zip(compact, x.shape, strict=True) if full != 1)
            return tuple(1 if n == 1 else next(sizes) for n in shape)

        entries = reshaping.reshape("reshape", x._compact, adapted(x._stored.shape))
        if zeros:
            old, own = zeros.shape, adapted(zeros.shape)
    else:
        entries = reshaping.reshape("reshape", x._entries("reshape"), shape)

    def source(coords: Coords) -> Coords:
        points = Coordinates(np.empty(len(coords[0]) if coords else 1), coords, own)
        return to_coordinates(reshaping.reshape("reshape", points, old)).coords

    zeros = zeros and zeros.rearranged(own, source)
    if copy is False:
        return new(entries, x._fill, shape, zeros)
    return unshared(x, entries, shape, zeros)


@handles(np.ravel)
def ravel(x: Any) -> Array:
    return reshape(x, -1)


@standard(np.transpose)
def permute_dims(x: Any, /, axes: Any = None) -> Array:
    """Put the axes in another order.

    >>> xp.permute_dims(x, (1, 0)).toarray()
    array([[0, 3],
           [2, 0],
           [0, 1]])
    """
    x = convert("permute_dims", x)
    order = as_axes("permute_dims", "'axes'", range(x.ndim)[::-1] if axes is None else axes, x.ndim)
    if len(order) != x.ndim:
        raise ValueError(f"permute_dims: 'axes' is {axes}, but the array has {x.ndim} dimensions")
    if zeros := x._zeros:
        sizes = tuple(zeros.shape[axis] for axis in order)
        zeros = zeros.rearranged(sizes, lambda coords: [coords[k] for k in np.argsort(order)])
    return unshared(x, transpose(x._compact, order), tuple(x.shape[axis] for axis in order), zeros)


@standard(np.moveaxis)
def moveaxis(x: Any, source: Any, destination: Any, /) -> Array:
    """Move some axes, and keep the order of the others.

    >>> xp.moveaxis(x, 0, -1).shape
    (3, 2)
    """
    x = convert("moveaxis", x)
    return permute_dims(x, moved_order(x.ndim, source, destination))


@handles(np.swapaxes)
def swapaxes(x: Any, axis1: int, axis2: int) -> Array:
    return permute_dims(x, swapped_order(x.ndim, axis1, axis2))


@standard(np.matrix_transpose)
def matrix_transpose(x: Any, /) -> Array:
    """Exchange the last two axes.

    >>> xp.matrix_transpose(x).shape
    (3, 2)
    """
    return swapaxes(convert("matrix_transpose", x), -1, -2)


@standard()
def expand_dims(x: Any, /, axis: Any = 0) -> Array:
    """Insert axes of size 1.

    >>> xp.expand_dims(x, 1).shape
    (2, 1, 3)
    """
    return with_new_axes(convert("expand_dims", x), axis)


@standard(np.squeeze)
def squeeze(x: Any, /, axis: Any = None) -> Array:
    """Remove axes of size 1.

    >>> xp.squeeze(x[:1], 0).shape
    (3,)
    """
    x = convert("squeeze", x)
    axes = squeezed_axes(x.shape, axis)
    return reshape(x, [size for k, size in enumerate(x.shape) if k not in axes])


@standard()
def flip(x: Any, /, axis: Any = None) -> Array:
    """Reverse the elements along axes.

    >>> xp.flip(x, axis=1).toarray()
    array([[0, 2, 0],
           [1, 0, 3]])
    """
    return composites.flip(convert("flip", x), axis)


@standard()
def roll(x: Any, /, shift: Any, axis: Any = None) -> Array:
    """Move the elements along axes, and bring those that fall off back at the start.

    >>> xp.roll(x, 1, axis=1).toarray()
    array([[0, 0, 2],
           [1, 3, 0]])
    """
    return composites.roll(convert("roll", x), shift, axis)


@standard()
def repeat(x: Any, repeats: Any, /, axis: Any = None) -> Array:
    """Repeat each element along an axis.

    >>> xp.repeat(x, 2, axis=1).toarray()
    array([[0, 0, 2, 2, 0, 0],
           [3, 3, 0, 0, 1, 1]])
    """
    return composites.repeat(convert("repeat", x), repeats, axis)


@standard()
def tile(x: Any, repetitions: Any, /) -> Array:
    """Repeat the whole array along each axis.

    >>> xp.tile(x, (1, 2)).toarray()
    array([[0, 2, 0, 0, 2, 0],
           [3, 0, 1, 3, 0, 1]])
    """
    return composites.tile(convert("tile", x), repetitions)


@standard(np.concatenate)
def concat(arrays: Sequence[Any], /, axis: Any = 0, *, dtype: Any = None) -> Array:
    """Join arrays along an axis. The result has the fill value that covers the most elements.

    >>> xp.concat([x, xp.ones((1, 3), dtype=xp.int64)]).toarray()
    array([[0, 2, 0],
           [3, 0, 1],
           [1, 1, 1]])
    """
    blocks = [
        convert("concat", x) if is_sparse(x) else from_dense(to_dense("concat", x)) for x in arrays
    ]
    if not blocks:
        raise ValueError("concat: there must be at least one array")
    if axis is None:
        blocks, axis = list(map(ravel, blocks)), 0
    axis = as_axis("concat", "'axis'", axis, blocks[0].ndim)
    dtype = optional_dtype("concat", dtype) or np.result_type(*(x.dtype for x in blocks))
    blocks = [astype(x, dtype, copy=False) for x in blocks]
    # Fills are compared as bytes, so that NaN equals NaN and -0.0 differs from 0.0.
    covered: Counter[bytes] = Counter()
    for x in blocks:
        covered[np.array(x._fill).tobytes()] += x.size - x.nnz
    fill = np.frombuffer(covered.most_common(1)[0][0], dtype)[0]
    blocks = [with_fill("concat", x, fill) for x in blocks]
    entries = join("concat", [x._entries("concat") for x in blocks], axis)
    if not any(x._zeros for x in blocks):
        return new(entries, fill)
    parts, sizes = [x._unstored for x in blocks], [x.shape[axis] for x in blocks]
    return new(entries, fill, zeros=concatenated(parts, sizes, axis, dtype))


@standard(np.stack)
def stack(arrays: Sequence[Any], /, axis: int = 0, *, dtype: Any = None) -> Array:
    """Join arrays of one shape along a new axis.

    >>> xp.stack([x, x]).shape
    (2, 2, 3)
    """
    blocks = [expand_dims(x, axis) if is_sparse(x) else np.expand_dims(x, axis) for x in arrays]
    return concat(blocks, axis, dtype=dtype)


@standard(*filter(None, [getattr(np, "unstack", None)]), returns="tuple of Array")
def unstack(x: Any, /, *, axis: int = 0) -> tuple[Array, ...]:
    """Split an array into its slices along an axis.

    >>> xp.unstack(x)[1].toarray()
    array([3, 0, 1])
    """
    return tuple(moveaxis(x, axis, 0))


@handles(np.pad)
def pad(x: Any, pad_width: Any, mode: str = "constant", **options: Any) -> Array:
    x = convert("pad", x)
    if mode == "constant":
        given = as_values("pad", "'constant_values'", options.pop("constant_values", 0), x.dtype)
        values = np.broadcast_to(given, (x.ndim, 2))
    elif mode not in composites.PATTERNED_MODES:
        raise ValueError(f"pad: the mode {mode!r} needs a dense array")
    if any(value not in (None, "even") for value in options.values()):
        raise TypeError(f"pad: the mode {mode!r} does not take {list(options)}")
    result = composites.pad_axes(
        x, pad_width, mode, lambda axis, end, shape: constant(values[axis, end], shape)
    )
    return x.copy() if result is x else result


@handles(np.lib.stride_tricks.sliding_window_view)
def sliding_window_view(x: Any, window_shape: Any, axis: Any = None, **_: Any) -> Array:
    """Each entry is stored once for each window that it lies in."""
    windows = as_shape("sliding_window_view", "'window_shape'", window_shape)
    axes = range(x.ndim) if axis is None else [axis] if is_integer(axis) else axis
    for k, width in [(range(x.ndim)[k], n) for k, n in zip(axes, windows, strict=True)]:
        count = x.shape[k] - width + 1
        if count < 1:
            raise ValueError(f"sliding_window_view: the window {width} exceeds axis {k}")
        x = stack([composites.along(x, k, slice(n, n + count)) for n in range(width)], -1)
    return x
