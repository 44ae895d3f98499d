"""Sums, moments and counts over axes, and the steps that all reductions share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sptensor._arguments.shapes import as_axes
from sptensor._arguments.values import optional_dtype
from sptensor._arrays.docstrings import from_template
from sptensor._arrays.gate import write_to_out
from sptensor._arrays.holder import ArrayBase, unwrap, wrap
from sptensor._core.kernels.compress import count_nonzero
from sptensor._core.storage import no_kernel, require_cpu
from sptensor._ops.reduce import moments, sums
from sptensor._ops.shape.reshape import reshape
from sptensor._structure.coalesce import coalesce
from sptensor._typing import AnyStorage, DType, Operand, Shape

# Adding an int to this gives an np.int64 in less time than calling that class.
_NO_ELEMENTS = np.int64(0)

_VARIANCE_DOC = """
Parameters
----------
axis : int or tuple of int, optional
    The axes to reduce. Negative ones count from the end. By default, all axes.
dtype : dtype, optional
    The dtype that the result is cast to. By default, bool and integers give float64, floats
    keep their dtype, and complex dtypes give that of their real part.
out : ndarray or sparse array, optional
    An array of the result's shape to overwrite and return. It keeps its dtype and format.
ddof : float, default 0
    The divisor is the number of elements minus `ddof`. Use 1 for a sample.
keepdims : bool, default False
    Keep the reduced axes with size 1, so that the result broadcasts against this array.

Returns
-------
scalar, ndarray or coo_array
    A NumPy scalar if every axis is reduced, a dense array if one remains, and a `coo_array`
    if more remain. Axes kept by `keepdims` do not count as remaining.

Warns
-----
RuntimeWarning
    If the reduced axes have no more than `ddof` elements.
"""

_TRUTH_DOC = """
Parameters
----------
axis : int or tuple of int, optional
    The axes to reduce. Negative ones count from the end. By default, all axes.
out : ndarray or sparse array, optional
    An array of the result's shape to overwrite and return. It keeps its dtype and format.
keepdims : bool, default False
    Keep the reduced axes with size 1, so that the result broadcasts against this array.

Returns
-------
scalar, ndarray or coo_array
    A NumPy scalar if every axis is reduced, a dense array if one remains, and a `coo_array`
    if more remain. Axes kept by `keepdims` do not count as remaining. The dtype is bool.
"""


def keepdims_shape(shape: Shape, axes: tuple[int, ...]) -> Shape:
    return tuple([1 if axis in axes else size for axis, size in enumerate(shape)])


def reduce_axes(
    function: str,
    array: ArrayBase | AnyStorage,
    axis: Any,
    out: Any,
    keepdims: bool,
    reduce: Callable[[AnyStorage, tuple[int, ...]], Operand],
) -> Any:
    """Call ``reduce(storage, sorted_axes)`` on the CPU, then apply `keepdims` and `out`."""
    storage = require_cpu(function, unwrap(array))
    axes = as_axes(function, "argument #1 'axis'", axis, len(storage.shape))
    result = reduce(storage, tuple(sorted(axes)))
    if keepdims:
        shape = keepdims_shape(storage.shape, axes)
        if isinstance(result, np.ndarray):
            result = result.reshape(shape)
        else:
            result = reshape(function, result, shape)
    return write_to_out(function, result, out)


def _sum_by_merging(
    storage: AnyStorage, axis: Any, dtype: DType | None, out: Any, keepdims: bool
) -> Any:
    """Sum on a backend without axis reductions, by dropping axes and merging duplicates."""
    axes = as_axes("sum", "argument #1 'axis'", axis, len(storage.shape))
    if out is not None or (keepdims and len(storage.shape) - len(axes) > 1):
        raise no_kernel("sum")
    result = sums.sum_by_merging("sum", storage, axes, dtype)
    if isinstance(result, AnyStorage):
        return wrap(result)
    return result.reshape(keepdims_shape(storage.shape, axes)) if keepdims else result


def _variance(
    function: str,
    array: ArrayBase,
    axis: Any,
    dtype: Any,
    out: Any,
    ddof: float,
    keepdims: bool,
    root: bool,
) -> Any:
    dtype = optional_dtype(function, dtype)

    def reduce(storage: AnyStorage, axes: tuple[int, ...]) -> Operand:
        return moments.variance(function, storage, axes, dtype, ddof, root)

    return reduce_axes(function, array, axis, out, keepdims, reduce)


class Reductions(ArrayBase):
    """Sums, moments and counts."""

    __slots__ = ()

    def sum(
        self, axis: Any = None, dtype: Any = None, out: Any = None, *, keepdims: bool = False
    ) -> Any:
        """Return the sum of the elements over the given axes.

        Parameters
        ----------
        axis : int or tuple of int, optional
            The axes to reduce. Negative ones count from the end. By default, all axes.
        dtype : dtype, optional
            The dtype of the result, to which the elements are cast before they are added. By
            default, bool and signed integers give int64, unsigned integers give uint64, and other
            dtypes are kept.
        out : ndarray or sparse array, optional
            An array of the result's shape to overwrite and return. It keeps its dtype and format.
        keepdims : bool, default False
            Keep the reduced axes with size 1, so that the result broadcasts against this array.

        Returns
        -------
        scalar, ndarray or coo_array
            A NumPy scalar if every axis is reduced, a dense array if one remains, and a `coo_array`
            if more remain. Axes kept by `keepdims` do not count as remaining.

        Raises
        ------
        ValueError
            If an axis is out of range or repeated, or `out` has the wrong shape.

        See Also
        --------
        mean, count_nonzero, trace

        Notes
        -----
        Duplicates count as the element that they add up to, and this array is not changed. Floats
        are added in double precision and rounded once. The result is the same on any number of
        threads.

        The cost grows with the number of entries plus the size of a dense result. On a GPU, `out`
        is not supported, nor is `keepdims` with a sparse result.

        Examples
        --------
        >>> a = csr_array([[1, 0, 2], [0, 0, 4]])
        >>> a.sum()
        np.int64(7)
        >>> a.sum(axis=0)
        array([1, 0, 6])
        >>> a.sum(axis=1, keepdims=True)
        array([[3],
               [4]])

        With two or more axes left, the result is sparse:

        >>> coo_array(np.ones((2, 3, 4))).sum(axis=0)
        <coo_array: shape=(3, 4), dtype=float64, nnz=12, device=cpu>
        """
        storage, dtype = self._storage, optional_dtype("sum", dtype)
        if storage.backend.sum_to_vector:
            return _sum_by_merging(storage, axis, dtype, out, keepdims)
        return reduce_axes(
            "sum", storage, axis, out, keepdims, lambda x, axes: sums.total("sum", x, axes, dtype)
        )

    def mean(
        self, axis: Any = None, dtype: Any = None, out: Any = None, *, keepdims: bool = False
    ) -> Any:
        """Return the mean of the elements over the given axes, unstored zeros included.

        Parameters
        ----------
        axis : int or tuple of int, optional
            The axes to reduce. Negative ones count from the end. By default, all axes.
        dtype : dtype, optional
            The dtype that the result is cast to. By default, bool and integers give float64, and
            other dtypes are kept.
        out : ndarray or sparse array, optional
            An array of the result's shape to overwrite and return. It keeps its dtype and format.
        keepdims : bool, default False
            Keep the reduced axes with size 1, so that the result broadcasts against this array.

        Returns
        -------
        scalar, ndarray or coo_array
            A NumPy scalar if every axis is reduced, a dense array if one remains, and a `coo_array`
            if more remain. Axes kept by `keepdims` do not count as remaining.

        Warns
        -----
        RuntimeWarning
            If the reduced axes have no elements. The mean is then NaN.

        See Also
        --------
        sum, var, std

        Notes
        -----
        The mean is computed in double precision, whatever `dtype` is. For the mean of the stored
        values alone, use ``a.data.mean()``.

        Examples
        --------
        >>> a = csr_array([[1, 0, 2], [0, 0, 6]])
        >>> a.mean()
        np.float64(1.5)
        >>> a.mean(axis=1)
        array([1., 2.])
        """
        dtype = optional_dtype("mean", dtype)
        return reduce_axes(
            "mean", self, axis, out, keepdims, lambda x, axes: sums.mean("mean", x, axes, dtype)
        )

    @from_template(_VARIANCE_DOC)
    def var(
        self,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: float = 0,
        *,
        keepdims: bool = False,
    ) -> Any:
        """Return the variance of the elements over the given axes, unstored zeros included.

        $template

        See Also
        --------
        std, mean

        Notes
        -----
        It uses the two-pass algorithm in double precision: first the means, and then the squared
        distances from them. That stays accurate when the mean is large. Duplicates are added up
        first, and the array is never made dense.

        Examples
        --------
        >>> a = csr_array([[1.0, 0.0], [3.0, 0.0]])
        >>> a.var(axis=0)
        array([1., 0.])
        >>> a.var(axis=0, ddof=1)
        array([2., 0.])
        """
        return _variance("var", self, axis, dtype, out, ddof, keepdims, root=False)

    @from_template(_VARIANCE_DOC)
    def std(
        self,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: float = 0,
        *,
        keepdims: bool = False,
    ) -> Any:
        """Return the standard deviation over the given axes, unstored zeros included.

        $template

        See Also
        --------
        var : The square of this result, and how it is computed.

        Examples
        --------
        >>> csr_array([[4.0, 1.0], [0.0, 1.0]]).std(axis=0)
        array([2., 0.])
        """
        return _variance("std", self, axis, dtype, out, ddof, keepdims, root=True)

    def count_nonzero(self, axis: Any = None, *, keepdims: bool = False) -> Any:
        """Return the number of nonzero elements over the given axes.

        Duplicates are added up first, and explicit zeros do not count. NaN is nonzero.

        Parameters
        ----------
        axis : int or tuple of int, optional
            The axes to reduce. Negative ones count from the end. By default, all axes.
        keepdims : bool, default False
            Keep the reduced axes with size 1, so that the result broadcasts against this array.

        Returns
        -------
        scalar, ndarray or coo_array
            A NumPy scalar if every axis is reduced, a dense array if one remains, and a `coo_array`
            if more remain. Axes kept by `keepdims` do not count as remaining. The dtype is int64.

        See Also
        --------
        nnz : The number of stored entries.
        nonzero : Where the nonzero elements are.

        Examples
        --------
        >>> csr_array([[1, 0, 2], [0, 0, 4]]).count_nonzero(axis=1)
        array([2, 1])
        >>> a = coo_array(([5, -5, 1], ([0, 0, 2],)))
        >>> a.count_nonzero(), a.nnz
        (np.int64(1), 3)
        """
        if axis is None and not keepdims:
            storage = self._storage  # This route gains 3.6x for 500 entries.
            if (data := storage.small_values) is None:
                data = coalesce(require_cpu("count_nonzero", storage)).data
            return _NO_ELEMENTS + count_nonzero(data)
        return reduce_axes("count_nonzero", self, axis, None, keepdims, sums.count_nonzero_along)

    @from_template(_TRUTH_DOC)
    def any(self, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
        """Return whether any element is nonzero over the given axes.

        Duplicates are added up first. NaN is nonzero.

        $template

        See Also
        --------
        all, count_nonzero

        Examples
        --------
        >>> csr_array([[1, 0, 2], [0, 0, 4]]).any(axis=0)
        array([ True, False,  True])
        """
        return reduce_axes("any", self, axis, out, keepdims, sums.any_along)

    @from_template(_TRUTH_DOC)
    def all(self, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
        """Return whether every element is nonzero over the given axes.

        Unstored elements are zero, so one of them makes the answer False. Duplicates are added up
        first. NaN is nonzero.

        $template

        See Also
        --------
        any, count_nonzero

        Examples
        --------
        >>> csr_array([[1, 0, 2], [0, 0, 4]]).all(axis=0)
        array([False, False,  True])
        """
        return reduce_axes("all", self, axis, out, keepdims, sums.all_along)
