"""Vector and matrix norms."""

from typing import Any

import numpy as np

from sptensor._arguments.extras import require
from sptensor._arguments.messages import dense_advice, relabel_errors
from sptensor._arrays.base import sparray
from sptensor._arrays.coo import coo_array
from sptensor._arrays.gate import as_cpu_storage, wrap_result
from sptensor._arrays.holder import wrap
from sptensor._arrays.reductions import keepdims_shape
from sptensor._backend.cpu.arrays import round_to
from sptensor._backend.cpu.groups import group, run_labels
from sptensor._core.dtypes import accumulator, kind
from sptensor._ops.construct.foreign import is_array_api
from sptensor._ops.reduce import norms
from sptensor._structure.coalesce import coalesce
from sptensor._structure.convert import scalar_entries
from sptensor._structure.promote import cast_storage
from sptensor._tuning.operations import MAX_GRAM_SIDE
from sptensor._tuning.structure import affords_pointers, affords_table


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
        float32 for the half types. A sparse result is COO, except that a finite negative order
        gives a matrix as CSR, unless it has far more rows than entries.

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
    given = storage.data.dtype
    dtype: Any = accumulator(given) if kind(given) in "fc" else np.dtype(float)
    array = wrap(cast_storage(coalesce(storage), dtype))
    axes = norms.norm_axes(ord, axis, array.ndim)
    if not norms.needs_singular_values(ord, axes):
        groups, values, _ = norms.norms(array._storage, 0, array.shape, ord, axes)
        result = wrap_result(groups.result(round_to(values, np.finfo(dtype).dtype)))
        is_matrix = result.ndim == 2 and not keepdims
        if is_matrix and len(axes) == 1 and -np.inf < (ord or 0) < 0:
            result = result.tocsr() if affords_pointers(len(result), result.nnz) else result
    elif ord == 2 and array.ndim == 2:
        with relabel_errors("norm"):
            result = _largest_singular_value(_without_empty_lines(array))
    else:
        raise NotImplementedError(
            f"norm: the order {ord!r} needs a dense decomposition here; "
            f"{dense_advice(array.shape, dtype)}"
        )
    return result.reshape(keepdims_shape(array.shape, axes)) if keepdims and axes else result


def _without_empty_lines(matrix: sparray) -> sparray:
    """Shorten a very long axis to its used rows or columns, which keeps the singular values."""
    for axis in 0, 1:
        if not affords_table(matrix.shape[axis], matrix._storage.data.size):
            entries = scalar_entries(matrix._storage)
            used, runs, order = group(entries.coords[axis], matrix.shape[axis])
            coords, shape = list(entries.coords), list(matrix.shape)
            coords[axis], shape[axis] = run_labels(runs, order), len(used) + 1
            matrix = coo_array((entries.data, coords), tuple(shape))
    return matrix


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
