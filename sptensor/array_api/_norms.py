"""The vector and matrix norms of `numpy.linalg`."""

import numbers
from typing import Any

import numpy as np

from sptensor._api.norm import norm as zero_filled_norm
from sptensor._arguments.shapes import as_axes
from sptensor._ops.reduce.sums import double_dtype, variance_dtype
from sptensor.array_api._array import Array, convert
from sptensor.array_api._docstrings import handles
from sptensor.array_api._elementwise import astype
from sptensor.array_api._manipulation import expand_dims, squeeze


@handles(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    axes = as_axes("norm", "'axis'", axis, x.ndim)
    if len(axes) == 1 or (ord is None and axis is None):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2:
        raise ValueError(f"norm: a norm takes one axis or two, but got {len(axes)}")
    if ord in (None, "fro", "f"):
        return vector_norm(x, axis=axes, keepdims=keepdims)
    if ord in (1, -1, np.inf, -np.inf):
        sums = vector_norm(x, axis=axes[ord not in (1, -1)], keepdims=True, ord=1)
        return vector_norm(sums, axis=axes, keepdims=keepdims, ord=np.inf * ord)
    if ord not in (2, -2, "nuc"):
        raise ValueError(f"norm: 'ord' is {ord!r}, which is not an order for matrices")
    if ord == 2 and x.ndim == 2 and x.fill_value == 0:
        result = zero_filled_norm(x, 2)
    else:  # These need the singular values of the dense equivalent.
        result = np.linalg.norm(x.toarray().astype(double_dtype(x.dtype)), ord, axes)
    found = convert("norm", result, dtype=variance_dtype(x.dtype))
    return expand_dims(found, axes) if keepdims else found


@handles(np.linalg.matrix_norm)
def matrix_norm(x: Array, /, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    return norm(x, ord, (-2, -1), keepdims)


@handles(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Array:
    if not isinstance(ord, numbers.Real):
        raise ValueError(f"norm: 'ord' is {ord!r}, which is not an order for vectors")
    axes, order = as_axes("norm", "'axis'", axis, x.ndim), float(ord)
    magnitudes = abs(x.astype(double_dtype(x.dtype), copy=False))
    if order in (0, 1):
        result = (magnitudes if order else magnitudes != 0).sum(axes, float, keepdims=True)
    else:
        extreme, start = (np.max, 0) if order > 0 else (np.min, np.inf)
        result = extreme(magnitudes, axes, keepdims=True, initial=start)
    if order not in (0, 1, np.inf, -np.inf):
        # Powers may overflow or vanish although the norm does not. Then take them of ratios.
        is_extreme = abs(np.log2(result) * max(abs(order), 1)) > np.finfo(float).maxexp / 2
        scales = np.where(is_extreme & (result > 0) & (result < np.inf), result, 1)
        sums = ((magnitudes / scales) ** order).sum(axes, keepdims=True)
        result = scales * sums ** (1 / order)
    return astype(result if keepdims else squeeze(result, axes), variance_dtype(x.dtype))
