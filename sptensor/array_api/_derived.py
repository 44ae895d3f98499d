"""Further functions of NumPy, each a few calls of the standard's."""

import math
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from sptensor._arguments.shapes import as_axis, as_shape, is_integer
from sptensor._core.dtypes import kind
from sptensor.array_api import _reductions
from sptensor.array_api._array import HANDLERS, Array, convert
from sptensor.array_api._creation import asarray
from sptensor.array_api._docstrings import handles
from sptensor.array_api._indexing import diagonal, nonzero
from sptensor.array_api._manipulation import along, concat, flip, moveaxis, ravel, reshape, stack
from sptensor.array_api._products import tensordot, vecdot


def _at_least(ndim: int, x: Any) -> Array:
    x = convert("atleast", x)
    return x[(*[None] * max(ndim - x.ndim, 0), ...)]


def _joined(ndim: int, axis: int, arrays: Any) -> Array:
    blocks = [_at_least(ndim, x) for x in arrays]
    return concat(blocks, min(axis, blocks[0].ndim - 1))


@handles(np.array_split)
def _array_split(x: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    axis, cuts = as_axis("split", "'axis'", axis, x.ndim), indices_or_sections
    if is_integer(cuts):
        if cuts < 1:
            raise ValueError(f"split: there must be at least one section, not {cuts}")
        size, longer = divmod(x.shape[axis], cuts)
        cuts = [k * size + min(k, longer) for k in range(1, cuts)]
    return [x[along(axis, slice(*ends))] for ends in pairwise([0, *cuts, None])]


@handles(np.split)
def _split(x: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    parts = _array_split(x, indices_or_sections, axis)
    if is_integer(indices_or_sections) and parts[0].shape[axis] != parts[-1].shape[axis]:
        raise ValueError(f"split: {x.shape[axis]} elements do not make {len(parts)} equal sections")
    return parts


@handles(np.kron)
def _kron(a: Any, b: Any) -> Array:
    a, b = (_at_least(max(np.ndim(a), np.ndim(b)), x) for x in (a, b))
    outer = reshape(a, [n for size in a.shape for n in (size, 1)])
    inner = reshape(b, [n for size in b.shape for n in (1, size)])
    return reshape(outer * inner, [m * n for m, n in zip(a.shape, b.shape, strict=True)])


@handles(np.array_equal)
def _equal(a: Any, b: Any, equal_nan: bool = False) -> bool:
    a, b = convert("array_equal", a), convert("array_equal", b)
    if a.shape != b.shape:
        return False
    return bool(_reductions.all((a == b) | ((a != a) & (b != b)) if equal_nan else a == b))


@handles(np.average)
def _average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Array:
    if weights is None:
        return _reductions.mean(a, axis, keepdims=keepdims)
    a, weights = convert("average", a), convert("average", weights)
    if weights.shape != a.shape:
        if not is_integer(axis) or weights.shape != (a.shape[axis],):
            raise ValueError(f"average: 'weights' has shape {weights.shape}, and 'a' {a.shape}")
        weights = moveaxis(weights[(..., *[None] * (a.ndim - 1))], 0, axis)
    least = () if kind(a.dtype) in "fc" else (float,)
    weights = weights.astype(np.result_type(a.dtype, weights.dtype, *least), copy=False)
    total = _reductions.sum(weights, axis, keepdims=keepdims)
    if not _reductions.all(total):
        raise ZeroDivisionError("average: the weights sum to zero")
    return _reductions.sum(a * weights, axis, keepdims=keepdims) / total


@handles(np.unravel_index)
def _unravel_index(indices: Any, shape: Any) -> tuple[Any, ...]:
    sizes = as_shape("unravel_index", "'shape'", shape)
    if indices.dtype.kind not in "iu":
        raise TypeError(f"unravel_index: the indices must be integers, not {indices.dtype}")
    if indices.size and not 0 <= int(indices.min()) <= int(indices.max()) < math.prod(sizes):
        raise ValueError(f"unravel_index: an index is out of range for the shape {sizes}")
    rest, found = indices.astype(np.intp), []
    for size in reversed(sizes):
        rest, index = divmod(rest, size)
        # As in NumPy, one index gives scalars. xarray and Dask go on to subscript with them.
        found.append(index if index.ndim else index.fill_value)
    return tuple(reversed(found))


HANDLERS |= {
    np.asarray: asarray,
    np.asanyarray: asarray,
    np.shape: lambda x: x.shape,
    np.ndim: lambda x: x.ndim,
    np.size: lambda x, axis=None: x.size if axis is None else x.shape[axis],
    np.iscomplexobj: lambda x: np.iscomplexobj(x.fill_value),
    np.isrealobj: lambda x: np.isrealobj(x.fill_value),
    np.allclose: lambda *args, **options: bool(_reductions.all(np.isclose(*args, **options))),
    np.ptp: lambda x, *args, **options: np.max(x, *args, **options) - np.min(x, *args, **options),
    np.trace: lambda x, *args, **options: _reductions.sum(diagonal(x, *args, **options), -1),
    np.inner: lambda a, b: tensordot(a, b, (-1, -1)) if np.ndim(a) and np.ndim(b) else a * b,
    np.vdot: lambda a, b: vecdot(ravel(a), ravel(b)),
    np.flatnonzero: lambda x: nonzero(ravel(x))[0],
    np.argwhere: lambda x: stack(nonzero(x), 1),
    np.flipud: partial(flip, axis=0),
    np.fliplr: partial(flip, axis=1),
    np.atleast_1d: partial(_at_least, 1),
    np.atleast_2d: partial(_at_least, 2),
    np.append: lambda a, values, axis=None: concat([a, values], axis),
    np.vstack: partial(_joined, 2, 0),
    np.hstack: partial(_joined, 1, 1),
}
