"""Minima and maxima over axes, and their indices."""

from __future__ import annotations

from typing import Any

import numpy as np

from sptensor._arrays.docstrings import from_template
from sptensor._arrays.holder import ArrayBase
from sptensor._arrays.reductions import reduce_axes
from sptensor._ops.reduce import minmax
from sptensor._typing import AnyStorage, Operand

_EXTREME_DOC = """
Parameters
----------
axis : int or tuple of int, optional
    The axes to reduce. Negative ones count from the end. By default, all axes.
out : ndarray or sparse array, optional
    An array of the result's shape to overwrite and return. It keeps its dtype and format.
explicit : bool, default False
    Consider only the stored entries, explicit zeros included. Where nothing is stored, the
    result is zero.
keepdims : bool, default False
    Keep the reduced axes with size 1, so that the result broadcasts against this array.

Returns
-------
scalar, ndarray or coo_array
    A `coo_array` if an axis remains. Otherwise a NumPy scalar, or with `keepdims` a dense
    array of one element. The dtype is this array's.

Raises
------
ValueError
    If a reduced axis has size 0.
"""

_ARG_DOC = """
Unstored elements count as zero, and duplicates are added up first. Of equal elements the
first is chosen, and as in NumPy, NaN is chosen before any number.

Parameters
----------
axis : int or tuple of int, optional
    The axes to reduce. Negative ones count from the end. By default, all axes.
out : ndarray or sparse array, optional
    An array of the result's shape to overwrite and return. It keeps its dtype and format.
explicit : bool, default False
    Consider only the stored entries, explicit zeros included. Where a row or other slice
    has none, its index is 0.
keepdims : bool, default False
    Keep the reduced axes with size 1, so that the result broadcasts against this array.

Returns
-------
int or ndarray
    A Python int if every axis is reduced, and otherwise a dense int64 array. Over several
    axes, the index is an offset into those axes flattened in C order, which
    `numpy.unravel_index` turns into coordinates.

Raises
------
ValueError
    If a reduced axis has size 0, or if `explicit` is set, every axis is reduced and nothing
    is stored.
"""


def _extreme(op: str, array: ArrayBase, axis: Any, out: Any, explicit: bool, keepdims: bool) -> Any:
    storage, is_plain = array._storage, axis is None and out is None and not keepdims
    if is_plain and (best := minmax.try_small_extreme(op, storage)) is not None:
        return best  # 4.9x for 500 entries.
    return reduce_axes(
        op, storage, axis, out, keepdims, lambda x, axes: minmax.extreme(op, x, axes, explicit)
    )


def _arg_reduction(
    op: str, array: ArrayBase, axis: Any, out: Any, explicit: bool, keepdims: bool
) -> Any:
    function = f"arg{op}"

    def reduce(storage: AnyStorage, axes: tuple[int, ...]) -> Operand:
        if len(axes) < len(storage.shape):
            return minmax.arg_minmax(function, op, storage, axes, explicit)
        offset = minmax.arg_minmax_flat(function, op, storage, explicit)
        # The object dtype gives a Python int, since the offset may not fit in int64.
        return np.array(offset, np.int64 if keepdims or out is not None else object)

    return reduce_axes(function, array, axis, out, keepdims, reduce)


class MinMax(ArrayBase):
    """Minima and maxima, and their indices."""

    __slots__ = ()

    @from_template(_EXTREME_DOC)
    def min(
        self, axis: Any = None, out: Any = None, *, explicit: bool = False, keepdims: bool = False
    ) -> Any:
        """Return the minimum of the elements over the given axes.

        Unstored elements count as zero, and duplicates are added up first. If any element is NaN,
        so is its minimum.

        $template

        See Also
        --------
        nanmin : Ignore NaN.
        argmin : Where the minimum is.
        minimum : The element-wise minimum of two arrays.

        Examples
        --------
        >>> a = csr_array([[1, 0, 2], [-3, 0, -4]])
        >>> a.min()
        np.int64(-4)
        >>> a.min(axis=1).toarray()
        array([ 0, -4])
        >>> a.min(axis=1, explicit=True).toarray()
        array([ 1, -4])
        """
        return _extreme("min", self, axis, out, explicit, keepdims)

    @from_template(_EXTREME_DOC)
    def max(
        self, axis: Any = None, out: Any = None, *, explicit: bool = False, keepdims: bool = False
    ) -> Any:
        """Return the maximum of the elements over the given axes.

        Unstored elements count as zero, and duplicates are added up first. If any element is NaN,
        so is its maximum.

        $template

        See Also
        --------
        nanmax : Ignore NaN.
        argmax : Where the maximum is.
        maximum : The element-wise maximum of two arrays.

        Examples
        --------
        >>> a = csr_array([[1, 0, 2], [-3, 0, -4]])
        >>> a.max()
        np.int64(2)
        >>> a.max(axis=1).toarray()
        array([2, 0])
        >>> a.max(axis=1, explicit=True).toarray()
        array([ 2, -3])
        """
        return _extreme("max", self, axis, out, explicit, keepdims)

    @from_template(_EXTREME_DOC)
    def nanmin(
        self, axis: Any = None, out: Any = None, *, explicit: bool = False, keepdims: bool = False
    ) -> Any:
        """Return the minimum of the elements over the given axes, ignoring NaN.

        Unstored elements count as zero, and duplicates are added up first. The result is NaN only
        where every element considered is NaN.

        $template

        See Also
        --------
        min : Propagate NaN.

        Examples
        --------
        >>> a = csr_array([[np.nan, 2, 5], [np.nan, 0, -1]])
        >>> a.nanmin(axis=1).toarray()
        array([ 2., -1.])
        """
        return _extreme("nanmin", self, axis, out, explicit, keepdims)

    @from_template(_EXTREME_DOC)
    def nanmax(
        self, axis: Any = None, out: Any = None, *, explicit: bool = False, keepdims: bool = False
    ) -> Any:
        """Return the maximum of the elements over the given axes, ignoring NaN.

        Unstored elements count as zero, and duplicates are added up first. The result is NaN only
        where every element considered is NaN.

        $template

        See Also
        --------
        max : Propagate NaN.

        Examples
        --------
        >>> a = csr_array([[np.nan, 2, 5], [np.nan, 0, -1]])
        >>> a.nanmax(axis=1).toarray()
        array([5., 0.])
        """
        return _extreme("nanmax", self, axis, out, explicit, keepdims)

    @from_template(_ARG_DOC)
    def argmin(
        self, axis: Any = None, out: Any = None, *, explicit: bool = False, keepdims: bool = False
    ) -> Any:
        """Return the index of the minimum over the given axes.

        $template

        See Also
        --------
        min, argmax

        Examples
        --------
        >>> a = csr_array([[1, 0, 2], [-3, 0, -4]])
        >>> a.argmin()
        5
        >>> a.argmin(axis=1)
        array([1, 2])
        >>> a.argmin(axis=1, explicit=True)
        array([0, 2])
        """
        return _arg_reduction("min", self, axis, out, explicit, keepdims)

    @from_template(_ARG_DOC)
    def argmax(
        self, axis: Any = None, out: Any = None, *, explicit: bool = False, keepdims: bool = False
    ) -> Any:
        """Return the index of the maximum over the given axes.

        $template

        See Also
        --------
        max, argmin

        Examples
        --------
        >>> a = csr_array([[1, 0, 2], [-3, 0, -4]])
        >>> a.argmax()
        2
        >>> a.argmax(axis=1)
        array([2, 1])
        >>> a.argmax(axis=1, explicit=True)
        array([2, 0])
        """
        return _arg_reduction("max", self, axis, out, explicit, keepdims)
