"""Further functions of NumPy, each a few calls of the standard's."""

import math
from functools import partial
from typing import Any

import numpy as np

from sptensor._arguments.shapes import as_shape
from sptensor._interop import numpy_composites as composites
from sptensor._interop.numpy_composites import at_least
from sptensor.array_api import _reductions
from sptensor.array_api._array import Array, convert
from sptensor.array_api._creation import asarray
from sptensor.array_api._declare import HANDLERS, handles, standard
from sptensor.array_api._indexing import diagonal, nonzero
from sptensor.array_api._manipulation import concat, flip, ravel, reshape
from sptensor.array_api._products import tensordot, vecdot


@standard()
def diff(x: Any, /, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Array:
    """Return the differences of neighbours along an axis.

    >>> xp.diff(x).toarray()
    array([[ 2, -2],
           [-3,  1]])
    """
    return composites.diff(convert("diff", x), n, axis, prepend, append)


@handles(np.vstack)
def _vstack(tup: Any, *, dtype: Any = None) -> Array:
    return concat([at_least(2, convert("vstack", x)) for x in tup], dtype=dtype)


@handles(np.kron)
def _kron(a: Any, b: Any) -> Array:
    a, b = (at_least(max(np.ndim(a), np.ndim(b)), convert("kron", x)) for x in (a, b))
    outer = reshape(a, [n for size in a.shape for n in (size, 1)])
    inner = reshape(b, [n for size in b.shape for n in (1, size)])
    return reshape(outer * inner, [m * n for m, n in zip(a.shape, b.shape, strict=True)])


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


HANDLERS |= composites.COMPOSITES | {
    np.asarray: asarray,
    np.asanyarray: asarray,
    np.ptp: lambda x, *args, **options: np.max(x, *args, **options) - np.min(x, *args, **options),
    np.trace: lambda x, *args, **options: _reductions.sum(diagonal(x, *args, **options), -1),
    np.inner: lambda a, b: tensordot(a, b, (-1, -1)) if np.ndim(a) and np.ndim(b) else a * b,
    np.vdot: lambda a, b: vecdot(ravel(a), ravel(b)),
    np.flatnonzero: lambda x: nonzero(ravel(x))[0],
    np.flipud: partial(flip, axis=0),
    np.fliplr: partial(flip, axis=1),
    np.atleast_1d: lambda x: at_least(1, x).copy(),
    np.atleast_2d: lambda x: at_least(2, x).copy(),
    np.append: lambda a, values, axis=None: concat([a, values], axis),
}
