"""The vector and matrix norms of `numpy.linalg`."""

from typing import Any

import numpy as np

from sptensor._api.norm import norm as zero_filled_norm
from sptensor._arguments.shapes import as_axes
from sptensor._ops.reduce import norms
from sptensor._ops.reduce.sums import double_dtype, variance_dtype
from sptensor.array_api._array import Array, convert, new
from sptensor.array_api._declare import handles
from sptensor.array_api._elementwise import astype
from sptensor.array_api._fills import without_fill
from sptensor.array_api._manipulation import expand_dims


@handles(np.linalg.norm)
def norm(x: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    axes = norms.norm_axes(ord, axis, x.ndim)
    if not norms.needs_singular_values(ord, axes):
        return _norms_by(norms.norms, x, ord, axes, keepdims)
    if ord == 2 and x.ndim == 2 and x.fill_value == 0:
        found = zero_filled_norm(x, 2)
    else:
        found = np.linalg.norm(x.toarray().astype(double_dtype(x.dtype)), ord, axes)
    result = convert("norm", found, dtype=variance_dtype(x.dtype))
    return expand_dims(result, axes) if keepdims else result


@handles(np.linalg.vector_norm)
def vector_norm(x: Array, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Array:
    return _norms_by(norms.vector_norms, x, ord, as_axes("norm", "'axis'", axis, x.ndim), keepdims)


def _norms_by(operation: Any, x: Array, ord: Any, axes: tuple[int, ...], keepdims: bool) -> Array:
    wide = astype(x, double_dtype(x.dtype), copy=False)
    found = operation(wide._compact, wide._fill, x.shape, ord, axes)
    shape = tuple(size for k, size in enumerate(x.shape) if k not in axes)
    result = new(without_fill(found.entries(), found.fill), found.fill, shape)
    result = astype(result, variance_dtype(x.dtype), copy=False)
    return expand_dims(result, axes) if keepdims else result
