"""Medians and quantiles."""

from __future__ import annotations

from typing import Any

import numpy as np

from sptensor._arguments.shapes import as_axes
from sptensor._arrays.gate import cpu_storage, write_to_out
from sptensor._arrays.holder import ArrayBase
from sptensor._arrays.reductions import keepdims_shape
from sptensor._core.storage import require_cpu
from sptensor._ops.reduce import selection
from sptensor._ops.shape.concatenate import join
from sptensor._ops.shape.reshape import reshape, with_axis
from sptensor._structure.empty import empty_storage


def _quantile(
    function: str, array: ArrayBase, q: Any, axis: Any, out: Any, method: Any, keepdims: bool
) -> Any:
    storage = cpu_storage(function, array)
    axes = tuple(sorted(as_axes(function, "'axis'", axis, len(storage.shape))))
    require_cpu(function, q)
    fractions, dtype = selection.as_quantiles(function, q, method, storage.data.dtype)
    parts: list[Any] = selection.quantiles(function, storage, axes, fractions, method, dtype)
    kept = tuple(size for k, size in enumerate(storage.shape) if k not in axes)
    shape = (*fractions.shape, *(keepdims_shape(storage.shape, axes) if keepdims else kept))
    if len(kept) <= 1:
        return write_to_out(
            function, np.array(parts, parts[0].dtype if parts else dtype).reshape(shape), out
        )
    if not parts:
        return write_to_out(function, empty_storage(function, "coo", shape, dtype), out)
    result = (
        join(function, [with_axis(function, x, 0) for x in parts], 0) if parts[1:] else parts[0]
    )
    return write_to_out(function, reshape(function, result, shape), out)


class Quantiles(ArrayBase):
    """Order statistics, in which the unstored zeros count."""

    __slots__ = ()

    def median(self, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
        """Return the median of the elements, the unstored zeros included.

        Parameters
        ----------
        axis : int or tuple of int, optional
            The axes to reduce. By default, all of them.
        out : ndarray or sparse array, optional
            An array of the result's shape, to overwrite and return.
        keepdims : bool, default False
            Whether the reduced axes stay, with size 1.

        Returns
        -------
        scalar, ndarray or coo_array
            Dense if at most one axis is left, and otherwise sparse. Integers and bools give
            float64. NaN in a line gives NaN.

        See Also
        --------
        quantile : Any other order statistic.

        Examples
        --------
        >>> csr_array([[1, 0, 2], [0, 0, 4]]).median(axis=1)
        array([1., 0.])
        """
        return _quantile("median", self, 0.5, axis, out, "linear", keepdims)

    def quantile(
        self,
        q: Any,
        axis: Any = None,
        out: Any = None,
        *,
        method: str = "linear",
        keepdims: bool = False,
    ) -> Any:
        """Return quantiles of the elements, the unstored zeros included.

        Parameters
        ----------
        q : float or 1-D array_like of float
            The quantiles, from 0 to 1. A vector of them adds a first axis to the result.
        axis : int or tuple of int, optional
            The axes to reduce. By default, all of them.
        out : ndarray or sparse array, optional
            An array of the result's shape, to overwrite and return.
        method : {"linear", "lower", "higher", "midpoint", "nearest"}, default "linear"
            What to give between two elements, as in `numpy.quantile`.
        keepdims : bool, default False
            Whether the reduced axes stay, with size 1.

        Returns
        -------
        scalar, ndarray or coo_array
            Dense if at most one of the array's axes is left, and otherwise sparse. NaN in a line
            gives NaN.

        Examples
        --------
        >>> csr_array([0, 0, 0, 4, 8]).quantile([0.5, 0.875])
        array([0., 6.])
        """
        return _quantile("quantile", self, q, axis, out, method, keepdims)
