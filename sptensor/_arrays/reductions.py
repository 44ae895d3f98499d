"""Reductions over axes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sptensor._arguments.shapes import as_axes
from sptensor._arguments.values import optional_dtype
from sptensor._arrays.gate import on_cpu, write_to_out
from sptensor._arrays.holder import Holder, wrap
from sptensor._backend.cpu import ufuncs
from sptensor._core.storage import Compressed, Coordinates, no_kernel
from sptensor._ops.reduce import minmax, sums
from sptensor._ops.shape.reshape import reshape
from sptensor._structure.coalesce import coalesce
from sptensor._typing import AnyStorage, DType, Operand, Shape


def _kept(shape: Shape, axes: tuple[int, ...]) -> Shape:
    return tuple([1 if axis in axes else size for axis, size in enumerate(shape)])


def reduce_axes(
    function: str,
    array: Holder,
    axis: Any,
    out: Any,
    keepdims: bool,
    reduce: Callable[[AnyStorage, tuple[int, ...]], Operand],
) -> Any:
    storage = on_cpu(function, array)
    axes = as_axes(function, "argument #1 'axis'", axis, len(storage.shape))
    result = reduce(storage, tuple(sorted(axes)))
    if keepdims:
        shape = _kept(storage.shape, axes)
        if isinstance(result, np.ndarray):
            result = result.reshape(shape)
        else:
            result = reshape(function, result, shape)
    return write_to_out(function, result, out)


def _sum_by_merging(
    storage: AnyStorage, axis: Any, dtype: DType | None, out: Any, keepdims: bool
) -> Any:
    axes = as_axes("sum", "argument #1 'axis'", axis, len(storage.shape))
    if out is not None or (keepdims and len(storage.shape) - len(axes) > 1):
        raise no_kernel("sum")
    result = sums.total_by_merging("sum", storage, axes, dtype)
    if isinstance(result, Coordinates | Compressed):
        return wrap(result)
    return result.reshape(_kept(storage.shape, axes)) if keepdims else result


def _variance(
    function: str,
    array: Holder,
    axis: Any,
    dtype: Any,
    out: Any,
    ddof: float,
    keepdims: bool,
    root: bool,
) -> Any:
    wanted = optional_dtype(function, dtype)

    def reduce(storage: AnyStorage, axes: tuple[int, ...]) -> Operand:
        return sums.variance(function, storage, axes, wanted, ddof, root)

    return reduce_axes(function, array, axis, out, keepdims, reduce)


def _extreme(op: str, array: Holder, axis: Any, out: Any, explicit: bool, keepdims: bool) -> Any:
    return reduce_axes(
        op, array, axis, out, keepdims, lambda x, axes: minmax.extreme(op, x, axes, explicit)
    )


def _arg_reduction(
    op: str, array: Holder, axis: Any, out: Any, explicit: bool, keepdims: bool
) -> Any:
    function = f"arg{op}"

    def reduce(storage: AnyStorage, axes: tuple[int, ...]) -> Operand:
        if len(axes) < len(storage.shape):
            return minmax.arg_extreme(function, op, storage, axes, explicit)
        offset = minmax.arg_extreme_of_all(function, op, storage, explicit)
        # A Python int holds any offset.
        return np.array(offset, np.int64 if keepdims or out is not None else object)

    return reduce_axes(function, array, axis, out, keepdims, reduce)


class Reductions(Holder):
    __slots__ = ()

    def sum(
        self, axis: Any = None, dtype: Any = None, out: Any = None, *, keepdims: bool = False
    ) -> Any:
        """Return the sum over some axes: dense if at most one is left, and otherwise sparse.

        Parameters
        ----------
        axis : int or tuple of int, optional
            By default, all.
        dtype : dtype, optional
            The elements are cast to it first. By default, integers widen to 64 bits.
        out : ndarray or sparse array, optional
            An array of the result's shape to overwrite and return.
        keepdims : bool
            Keep the reduced axes, with size 1. They do not count as left.

        Examples
        --------
        >>> csr_array([[1, 0, 2], [0, 0, 4]]).sum(axis=0)
        array([1, 0, 6])
        """
        wanted = optional_dtype("sum", dtype)
        if not self._storage.backend.HAS_AXIS_REDUCTIONS:
            return _sum_by_merging(self._storage, axis, wanted, out, keepdims)
        return reduce_axes(
            "sum", self, axis, out, keepdims, lambda x, axes: sums.total("sum", x, axes, wanted)
        )

    def mean(
        self, axis: Any = None, dtype: Any = None, out: Any = None, *, keepdims: bool = False
    ) -> Any:
        """Return the mean of all elements, stored or not. The rest is as for `sum`."""
        wanted = optional_dtype("mean", dtype)
        return reduce_axes(
            "mean", self, axis, out, keepdims, lambda x, axes: sums.mean("mean", x, axes, wanted)
        )

    def var(
        self,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: float = 0,
        *,
        keepdims: bool = False,
    ) -> Any:
        """Return the variance, dividing by the number of elements less `ddof`. See `sum`.

        Examples
        --------
        >>> csr_array([[1.0, 0.0], [3.0, 0.0]]).var(axis=0, ddof=1)
        array([2., 0.])
        """
        return _variance("var", self, axis, dtype, out, ddof, keepdims, root=False)

    def std(
        self,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: float = 0,
        *,
        keepdims: bool = False,
    ) -> Any:
        """Return the square root of `var`."""
        return _variance("std", self, axis, dtype, out, ddof, keepdims, root=True)

    def count_nonzero(self, axis: Any = None, *, keepdims: bool = False) -> Any:
        """Return how many elements are not zero. Unlike `nnz`, it is not a count of entries."""
        if axis is None and not keepdims:
            return np.int64(ufuncs.count_nonzero(coalesce(on_cpu("count_nonzero", self)).data))
        return reduce_axes("count_nonzero", self, axis, None, keepdims, sums.count_nonzero_along)

    def any(self, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
        """Return whether any element is not zero. The rest is as for `sum`."""
        return reduce_axes("any", self, axis, out, keepdims, sums.any_along)

    def all(self, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
        """Return whether no element is zero. The rest is as for `sum`."""
        return reduce_axes("all", self, axis, out, keepdims, sums.all_along)

    def min(
        self, axis: Any = None, out: Any = None, *, explicit: bool = False, keepdims: bool = False
    ) -> Any:
        """Return the minimum: a `coo_array` if an axis is left."""
        return _extreme("min", self, axis, out, explicit, keepdims)

    def max(
        self, axis: Any = None, out: Any = None, *, explicit: bool = False, keepdims: bool = False
    ) -> Any:
        """Return the maximum: a `coo_array` if an axis is left."""
        return _extreme("max", self, axis, out, explicit, keepdims)

    def nanmin(
        self, axis: Any = None, out: Any = None, *, explicit: bool = False, keepdims: bool = False
    ) -> Any:
        """Return the minimum: a `coo_array` if an axis is left."""
        return _extreme("nanmin", self, axis, out, explicit, keepdims)

    def nanmax(
        self, axis: Any = None, out: Any = None, *, explicit: bool = False, keepdims: bool = False
    ) -> Any:
        """Return the maximum: a `coo_array` if an axis is left."""
        return _extreme("nanmax", self, axis, out, explicit, keepdims)

    def argmin(
        self, axis: Any = None, out: Any = None, *, explicit: bool = False, keepdims: bool = False
    ) -> Any:
        """Return where the first minimum is, as a dense array or an int."""
        return _arg_reduction("min", self, axis, out, explicit, keepdims)

    def argmax(
        self, axis: Any = None, out: Any = None, *, explicit: bool = False, keepdims: bool = False
    ) -> Any:
        """Return where the first maximum is, as a dense array or an int."""
        return _arg_reduction("max", self, axis, out, explicit, keepdims)
