"""Vector and matrix norms."""

import numbers
from typing import Any

import numpy as np

from sptensor._arguments.extras import require
from sptensor._arguments.messages import dense_advice, relabel_errors
from sptensor._arguments.shapes import as_axes
from sptensor._arrays.base import sparray
from sptensor._arrays.coo import coo_array
from sptensor._arrays.gate import as_cpu_storage, wrap_result
from sptensor._arrays.holder import wrap
from sptensor._arrays.reductions import keepdims_shape
from sptensor._backend.cpu.groups import group, run_labels
from sptensor._core.dtypes import accumulator, kind
from sptensor._ops.construct.foreign import is_array_api
from sptensor._ops.reduce.groups import ReductionGroups
from sptensor._structure.coalesce import coalesce
from sptensor._structure.convert import scalar_entries
from sptensor._structure.promote import cast_storage
from sptensor._tuning.operations import MAX_GRAM_SIDE
from sptensor._tuning.structure import affords_table


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    """Return a vector or matrix norm, as `numpy.linalg.norm` defines it.

    Parameters
    ----------
    x : sparse array
        An array of any rank.
    ord : number or "fro", optional
        For vectors, any order, by default 2. For matrices, "fro" by default, or 1, -1, inf, -inf
        or 2. The last needs SciPy, and an array of two axes.
    axis : int or pair of int, optional
        The axis that holds the vectors, or the two that hold the matrices. By default, `x` is one
        vector or matrix; without `ord` it may have any rank, and counts as one vector.
    keepdims : bool, default: False
        Whether those axes stay in the result, with size 1.

    Returns
    -------
    scalar, ndarray or sparse array
        The norms, which are dense if at most one axis is left. They are float64 for integers, and
        float32 for the half types.

    Examples
    --------
    >>> from sptensor.linalg import norm
    >>> a = csr_array([[3, 0, -4], [0, 0, 1]])
    >>> norm(a, axis=1), norm(a, np.inf)
    (array([5., 1.]), np.float64(7.0))
    """
    if is_array_api(x) and (x.fill_value != 0 or ord in (-2, "nuc")):
        result = np.linalg.norm(x, ord, axis, keepdims)
        return result.toarray()[()] if sum(size != 1 for size in result.shape) <= 1 else result
    storage = as_cpu_storage("norm", "argument #1 'x'", x)
    dtype = accumulator(storage.data.dtype) if kind(storage.data.dtype) in "fc" else np.dtype(float)
    array = wrap(cast_storage(coalesce(storage), dtype))
    axes = as_axes("norm", "argument #3 'axis'", axis, array.ndim)
    is_frobenius = ord is None or (len(axes) == 2 and ord in ("fro", "f"))
    with relabel_errors("norm"):
        if len(axes) not in (1, 2) and (axis is not None or ord is not None):
            raise ValueError(f"norm: a norm takes one axis or two, but got {len(axes)}")
        if is_frobenius or (len(axes) == 1 and isinstance(ord, numbers.Real)):
            return _vector_norm(array, 2 if is_frobenius else ord, axes, keepdims)
        if len(axes) == 2 and ord in (1, -1, np.inf, -np.inf):
            sums = _without_idle_lines(abs(array), axes).sum(
                axes[ord not in (1, -1)], keepdims=True
            )
            return _extreme(sums, ord, axes, keepdims)
        if ord == 2 and array.ndim == 2:
            largest = _largest_singular_value(_without_idle_lines(array, axes))
            return largest.reshape(1, 1) if keepdims else largest
    if len(axes) == 2 and ord in (2, -2, "nuc"):
        raise NotImplementedError(
            f"norm: the order {ord!r} needs a dense decomposition here; "
            f"{dense_advice(array.shape, dtype)}"
        )
    what = "vectors" if len(axes) == 1 else "matrices"
    raise ValueError(f"norm: argument #2 'ord' is {ord!r}, which is not an order for {what}")


def _without_idle_lines(array: sparray, axes: tuple[int, ...]) -> sparray:
    """Keep at most one empty slice along each long axis. More would not change the norm."""
    for axis in axes:
        if not affords_table(array.shape[axis], array._storage.data.size):
            entries = scalar_entries(array._storage)
            used, runs, order = group(entries.coords[axis], array.shape[axis])
            coords, shape = list(entries.coords), list(array.shape)
            coords[axis], shape[axis] = run_labels(runs, order), len(used) + 1
            array = coo_array((entries.data, coords), tuple(shape))
    return array


def _extreme(magnitudes: Any, sign: float, axes: tuple[int, ...], keepdims: bool) -> Any:
    result = (magnitudes.max if sign > 0 else magnitudes.min)(axes, keepdims=keepdims)
    is_vector = isinstance(result, sparray) and magnitudes.ndim - len(axes) <= 1
    return result.toarray() if is_vector else result


def _vector_norm(array: sparray, order: Any, axes: tuple[int, ...], keepdims: bool) -> Any:
    """Powers may overflow or vanish although the norm does not. Then take them of ratios."""
    with np.errstate(over="ignore", under="ignore", divide="ignore"):
        result = _unscaled_norm(array, order, axes, keepdims)
    if order in (0, 1, np.inf, -np.inf) or not array.nnz:
        return result
    if not isinstance(result, sparray) and _has_moderate_powers(result, order):
        return result
    stored = np.abs(array._storage.data)
    if _has_moderate_powers(stored[stored != 0], order):
        return result
    entries = scalar_entries(array._storage)
    lines = ReductionGroups("norm", entries, axes)
    labels = np.zeros(len(entries.data), np.int32) if lines.labels is None else lines.labels
    magnitudes = np.abs(entries.data).astype(float)
    scales = lines.total(
        "max" if order > 0 else "min", magnitudes.dtype, -np.inf * order, None, magnitudes
    )
    is_ordinary = np.isfinite(scales) & (scales > 0)
    with np.errstate(all="ignore"):
        sums = lines.total("sum", scales.dtype, values=(magnitudes / scales[labels]) ** order)
        norms = np.where(is_ordinary, scales * sums ** (1 / order), np.maximum(scales, 0))
        if order < 0:  # One unstored zero makes the norm zero.
            norms[(lines.stored() < float(lines.length)) & (norms == norms)] = 0
        result = wrap_result(lines.result(norms.astype(stored.dtype)))
    return result.reshape(keepdims_shape(array.shape, axes)) if keepdims else result


def _has_moderate_powers(magnitudes: Any, order: float) -> bool:
    """Whether the powers of these magnitudes stay far from the limits of their dtype."""
    limit = 2.0 ** (np.finfo(magnitudes.dtype).maxexp / 2 / max(abs(order), 1))
    return bool(magnitudes.min(initial=1) >= 1 / limit and magnitudes.max(initial=1) <= limit)


def _unscaled_norm(array: sparray, order: Any, axes: tuple[int, ...], keepdims: bool) -> Any:
    if order == 2:
        squares = (array if array.dtype.kind == "f" else abs(array)) ** 2
        return np.sqrt(squares.sum(axes, keepdims=keepdims))
    magnitudes, order = abs(array), float(order)
    if abs(order) == np.inf:
        return _extreme(magnitudes, order, axes, keepdims)
    if order in (0, 1):
        return (magnitudes if order else magnitudes.sign()).sum(axes, keepdims=keepdims)
    # A sparse power leaves out the unstored zeros. With a negative order, one makes the norm zero.
    magnitudes.eliminate_zeros()
    sums = (magnitudes**order).sum(axes, keepdims=keepdims)
    if order > 0:
        return sums ** (1 / order)
    is_full = _extreme(magnitudes, -1, axes, keepdims) != 0
    if isinstance(sums, sparray):
        return sums ** (1 / order) * is_full
    return np.power(sums, 1 / order, out=np.zeros_like(sums), where=is_full)[()]


def _largest_singular_value(matrix: sparray) -> Any:
    scale = abs(matrix).max() if matrix.nnz else np.finfo(matrix.dtype).dtype.type(0)
    if not 0 < scale < np.inf:
        return scale
    matrix = (matrix / scale).astype(matrix.dtype, copy=False)  # Both methods square the elements.
    if min(matrix.shape) > MAX_GRAM_SIDE:
        svds = require("scipy.sparse.linalg", "scipy").svds
        return scale * svds(matrix, 1, rng=0, return_singular_vectors=False)[0]
    wide = matrix if matrix.shape[0] <= matrix.shape[1] else matrix.T
    return scale * np.sqrt(np.linalg.eigvalsh((wide @ wide.conj().T).toarray())[-1])
