"""Reductions over axes."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from sptensor import _gpu
from sptensor._core.storage import Coordinates
from sptensor._methods.arguments import as_axes, delivered, on_cpu, optional_dtype
from sptensor._ops import extremes, reductions, ufuncs
from sptensor._ops.canonical import coalesce
from sptensor._ops.devices import no_kernel
from sptensor._ops.formats import AnyStorage
from sptensor._ops.operands import Operand
from sptensor._ops.reshape import reshape
from sptensor._typing import DType, Shape
from sptensor._wrapping import wrap

if TYPE_CHECKING:
    from sptensor._base import sparray


def _kept(shape: Shape, axes: tuple[int, ...]) -> Shape:
    return tuple([1 if axis in axes else size for axis, size in enumerate(shape)])


def reduced(
    function: str,
    array: sparray,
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
    return delivered(function, result, out)


def sum(
    self: sparray, axis: Any = None, dtype: Any = None, out: Any = None, *, keepdims: bool = False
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
    if self._storage.on_gpu:
        return _sum_on_gpu(self._storage, axis, wanted, out, keepdims)
    return reduced(
        "sum", self, axis, out, keepdims, lambda x, axes: reductions.total("sum", x, axes, wanted)
    )


def _sum_on_gpu(
    storage: AnyStorage, axis: Any, dtype: DType | None, out: Any, keepdims: bool
) -> Any:
    axes = as_axes("sum", "argument #1 'axis'", axis, len(storage.shape))
    if out is not None or (keepdims and len(storage.shape) - len(axes) > 1):
        raise no_kernel("sum")
    result = _gpu.reductions.sum_over(
        "sum", storage, axes, dtype or reductions.sum_dtype(storage.data.dtype)
    )
    if isinstance(result, Coordinates):
        return wrap(result)
    return result.reshape(_kept(storage.shape, axes)) if keepdims else result


def mean(
    self: sparray, axis: Any = None, dtype: Any = None, out: Any = None, *, keepdims: bool = False
) -> Any:
    """Return the mean of all elements, stored or not. The rest is as for `sum`."""
    wanted = optional_dtype("mean", dtype)
    return reduced(
        "mean", self, axis, out, keepdims, lambda x, axes: reductions.mean("mean", x, axes, wanted)
    )


def var(
    self: sparray,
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
    return _spread("var", self, axis, dtype, out, ddof, keepdims)


def std(
    self: sparray,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    *,
    keepdims: bool = False,
) -> Any:
    """Return the square root of `var`."""
    return _spread("std", self, axis, dtype, out, ddof, keepdims)


def _spread(
    function: str, array: sparray, axis: Any, dtype: Any, out: Any, ddof: float, keepdims: bool
) -> Any:
    wanted = optional_dtype(function, dtype)

    def reduce(storage: AnyStorage, axes: tuple[int, ...]) -> Operand:
        return reductions.variance(function, storage, axes, wanted, ddof, root=function == "std")

    return reduced(function, array, axis, out, keepdims, reduce)


def _nonzeros(function: str, array: sparray, axis: Any, out: Any, keepdims: bool) -> Any:
    return reduced(
        function, array, axis, out, keepdims, lambda x, axes: reductions.nonzeros(function, x, axes)
    )


def count_nonzero(self: sparray, axis: Any = None, *, keepdims: bool = False) -> Any:
    """Return how many elements are not zero. Unlike `nnz`, it is not a count of entries."""
    if axis is None and not keepdims:
        return np.int64(ufuncs.count_nonzero(coalesce(on_cpu("count_nonzero", self)).data))
    return _nonzeros("count_nonzero", self, axis, None, keepdims)


def any_(self: sparray, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    """Return whether any element is not zero. The rest is as for `sum`."""
    return _nonzeros("any", self, axis, out, keepdims)


def all_(self: sparray, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    """Return whether no element is zero. The rest is as for `sum`."""
    return _nonzeros("all", self, axis, out, keepdims)


def extreme(op: str, summary: str) -> Callable[..., Any]:
    def method(
        self: sparray,
        axis: Any = None,
        out: Any = None,
        *,
        explicit: bool = False,
        keepdims: bool = False,
    ) -> Any:
        return reduced(
            op, self, axis, out, keepdims, lambda x, axes: extremes.extreme(op, x, axes, explicit)
        )

    method.__name__ = op
    method.__doc__ = f"""Return the {summary}: a `coo_array` if an axis is left.

    With `explicit`, only stored entries count, and a group that has none gives zero. The other
    parameters are as for `sum`.
    """
    return method


def place_of(op: str) -> Callable[..., Any]:
    function = f"arg{op}"

    def method(
        self: sparray,
        axis: Any = None,
        out: Any = None,
        *,
        explicit: bool = False,
        keepdims: bool = False,
    ) -> Any:
        def reduce(storage: AnyStorage, axes: tuple[int, ...]) -> Operand:
            if len(axes) < len(storage.shape):
                return extremes.places(function, op, storage, axes, explicit)
            place = extremes.place_of_all(function, op, storage, explicit)
            # A Python int holds any offset.
            return np.array(place, np.int64 if keepdims or out is not None else object)

        return reduced(function, self, axis, out, keepdims, reduce)

    method.__name__ = function
    method.__doc__ = f"""Return where the first {op}imum is, as a dense array or an int.

    Along several axes, that is its offset among them in C order. With `explicit`, only stored
    entries count. The other parameters are as for `sum`.
    """
    return method
