"""Matrix products and other contractions. These name the axes, and `_contraction` does the sums."""

from typing import Any

import numpy as np

from sptensor._arguments.values import optional_dtype
from sptensor._core.dtypes import kind
from sptensor._ops.products.einsum import labels as labelling
from sptensor.array_api._array import Array, convert, is_sparse, to_dense
from sptensor.array_api._contraction import contract
from sptensor.array_api._declare import handles, standard
from sptensor.array_api._manipulation import moveaxis


def _operands(function: str, *values: Any) -> list[Any]:
    return [convert(function, x) if is_sparse(x) else to_dense(function, x) for x in values]


@standard()
def matmul(x1: Any, x2: Any, /) -> Array:
    """Return the matrix product, with any leading axes as batches.

    >>> xp.matmul(x + 1, xp.matrix_transpose(x)).toarray()
    array([[ 6,  4],
           [ 2, 14]])
    """
    a, b = _operands("matmul", x1, x2)
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError(f"matmul: the shapes {a.shape} and {b.shape} do not match")
    return contract("matmul", [a, b], labelling.for_matmul(a.ndim, b.ndim))


@standard(np.tensordot)
def tensordot(x1: Any, x2: Any, /, axes: Any = 2) -> Array:
    """Sum the products of the elements over pairs of axes.

    >>> xp.tensordot(x, x, axes=([0], [0])).toarray()
    array([[9, 0, 3],
           [0, 4, 0],
           [3, 0, 1]])
    """
    a, b = _operands("tensordot", x1, x2)
    return contract("tensordot", [a, b], labelling.from_axes("tensordot", axes, a.shape, b.shape))


@standard()
def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Array:
    """Return the dot products along an axis, with `x1` conjugated.

    >>> xp.vecdot(x, x).toarray()
    array([ 4, 10])
    """
    a, b = (moveaxis(x, axis, -1) for x in (x1, x2))
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"vecdot: the axis has the sizes {a.shape[-1]} and {b.shape[-1]}")
    return einsum("...i,...i->...", np.conj(a) if kind(a.dtype) == "c" else a, b)


@handles(np.einsum)
def einsum(*args: Any, optimize: Any = False, dtype: Any = None) -> Array:
    subscripts, operands = labelling.split_arguments("einsum", *args)
    dtype = optional_dtype("einsum", dtype)
    labelling.check_optimize("einsum", optimize, len(operands))
    arrays = [x if dtype is None else x.astype(dtype) for x in _operands("einsum", *operands)]
    shapes = [x.shape for x in arrays]
    return contract("einsum", arrays, labelling.from_subscripts("einsum", subscripts, shapes))


@handles(np.dot)
def dot(a: Any, b: Any) -> Array:
    a, b = _operands("dot", a, b)
    return tensordot(a, b, (-1, -min(b.ndim, 2))) if a.ndim and b.ndim else convert("dot", a) * b
