"""Scatter: combining rows of dense values by an index."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import numpy as np

from sptensor import _gpu
from sptensor._core.checks import Arg
from sptensor._core.dtypes import kind, supported
from sptensor._core.tier import scatter
from sptensor._ops import accumulate, devices, grouped
from sptensor._ops.indices import for_kernels
from sptensor._ops.shapes import as_axis, as_size
from sptensor._ops.targets import Targets, as_targets
from sptensor._ops.values import as_values, check_writable, is_python_value, plain
from sptensor._plans import ScatterPlan, index_of
from sptensor._typing import Array

Out = TypeVar("Out")
_ON_CPU = nullcontext()


def _call(function: str, index: Any, values: Any) -> AbstractContextManager[_gpu.calls.Call | None]:
    """Return the context of a call on a GPU, or one that gives None on the CPU."""
    if not devices.on_any_gpu(index_of(index), values):
        return _ON_CPU
    return devices.gpu_call(function, Arg(index_of(index), "index", 1), Arg(values, "values", 2))


def _targets(
    function: str, what: str, index: Any, call: _gpu.calls.Call | None, any_rank: bool = False
) -> Targets:
    given = index._targets if isinstance(index, ScatterPlan) else index
    if call:
        return _gpu.targets.as_targets(call, what, given, any_rank)
    return as_targets(function, what, given, any_rank=any_rank)


def _index_and_values(
    function: str, index: Any, values: Any, call: _gpu.calls.Call | None, axis: object = 0
) -> tuple[Any, Array, int]:
    targets, what = _targets(function, "argument #1 'index'", index, call), "argument #2 'values'"
    array = call.values(what, values) if call else as_values(function, what, values)
    along = as_axis(function, "argument #5 'axis'", axis, array.ndim) if array.ndim else 0
    if array.shape[along : along + 1] != targets.index.shape:
        raise ValueError(
            f"{function}: argument #1 'index' has length {len(targets.index)}, so argument #2 "
            f"'values' must have that size along axis {along}, but it has shape {array.shape}"
        )
    return targets, array if call else plain(array), along


def _rows(targets: Targets, size: object, position: int) -> int:
    what = f"argument #{position} 'size'"
    given = None if size is None else as_size(targets.function, what, size)
    return targets.rows(given, "'size' is {}")


def sparse_to_dense(
    index: Any,
    values: Any,
    size: int | None = None,
    *,
    like: Any = None,
    deterministic: bool = True,
) -> Array:
    """Return zeros with ``values[i]`` added to row ``index[i]``, in the order of `i`.

    Parameters
    ----------
    index : 1-D array of int, or ScatterPlan
        Rows, from 0. A negative one is an IndexError.
    values : array_like
        One row for each index. The result has its dtype and its other axes.
    size : int, optional
        The number of rows. By default, the largest index plus one.
    like : array, optional
        Take the number of rows from ``like.shape[0]`` instead.
    deterministic : bool
        As for `scatter_add`.

    Examples
    --------
    >>> sparse_to_dense([2, 0, 2], [[1, 2], [3, 4], [5, 6]])
    array([[3, 4],
           [0, 0],
           [6, 8]])
    """
    if like is None and (out := scatter.try_small_sum(index, values, size)) is not None:
        return out
    function = "sparse_to_dense"
    with _call(function, index, values) as call:
        targets, array, _ = _index_and_values(function, index, values, call)
        rows = _rows(targets, size, 3) if like is None else _rows_like(targets, size, like)
        if not call:
            return grouped.total(targets, array, rows)
        targets.check(rows)
        return _gpu.scatter.total(targets, array, rows, deterministic)


def _rows_like(targets: Targets, size: object, like: Any) -> int:
    function = targets.function
    if size is not None:
        raise ValueError(f"{function}: give argument #3 'size' or argument #4 'like', not both")
    shape = np.shape(like)
    if not shape:
        raise ValueError(f"{function}: argument #4 'like' must have at least 1 dimension")
    return targets.rows(shape[0], "'like' has {} rows")


def scatter_add(
    out: Out, index: Any, values: Any, *, axis: int = 0, deterministic: bool = True
) -> Out:
    """Add ``values[i]`` to ``out[index[i]]`` in the order of `i`, and return `out`.

    It gives the bits of ``np.add.at``, except that half types round once. After an error `out`
    is untouched.

    Parameters
    ----------
    out : ndarray
        On a GPU, a CuPy array or a PyTorch tensor.
    index : array of int, tuple of such arrays, or ScatterPlan
        Positions along `axis`, from 0. A negative one is an IndexError. The arrays of a tuple are
        broadcast together and address consecutive axes.
    values : array_like
        Broadcast to the shape that indexing `out` would give. It may overlap `out`.
    axis : int
    deterministic : bool
        False lets a GPU add with atomics, in an order that differs from run to run. The CPU
        ignores it.

    Examples
    --------
    >>> scatter_add(np.zeros((2, 3)), [0, 2, 0], [1, 2, 4], axis=1)
    array([[5., 0., 2.],
           [5., 0., 2.]])
    """
    if scatter.try_small_add(out, index, values, axis):
        return out
    function = "scatter_add"
    parts = index if isinstance(index, tuple) else (index,)
    if devices.on_any_gpu(out, values, *map(index_of, parts)):
        indices = [Arg(index_of(part), "index", 2) for part in parts]
        args = Arg(out, "out", 1), *indices, Arg(values, "values", 3)
        with devices.gpu_call(function, *args) as call:
            _add(call.writable(args[0]), parts, values, axis, call, deterministic)
    else:
        check_writable(function, Arg(out, "out", 1))
        _add(np.asarray(out), parts, values, axis, None, deterministic)
    return out


def _add(
    target: Array,
    parts: tuple[Any, ...],
    values: Any,
    axis: int,
    call: _gpu.calls.Call | None,
    deterministic: bool,
) -> None:
    function = "scatter_add"
    dtype = supported(function, "argument #1 'out'", target.dtype)
    axis = as_axis(function, "argument #4 'axis'", axis, target.ndim)
    axes = _addressed_axes(function, target, parts, axis, call)
    try:
        entries = np.broadcast_shapes(*(targets.given.shape for targets in axes))
    except ValueError:
        shapes = " and ".join(str(targets.given.shape) for targets in axes)
        raise ValueError(
            f"{function}: argument #2 'index' has arrays of shapes {shapes}, which do not broadcast"
        ) from None
    shape = (*target.shape[:axis], *entries, *target.shape[axis + len(axes) :])
    array = _addends(function, values, dtype, shape, target, call)
    if array.size and call:
        _gpu.scatter.add_into(target, axis, axes, entries, array, deterministic)
    elif array.size:
        coords = [_spread(targets, entries) for targets in axes]
        accumulate.add_into(target, axis, coords, array, axes[0].groups if len(axes) == 1 else None)


def _addressed_axes(
    function: str, out: Array, parts: tuple[Any, ...], axis: int, call: _gpu.calls.Call | None
) -> list[Any]:
    """Return the checked `Targets` of each axis that the parts of an index address."""
    if not 0 < len(parts) <= out.ndim - axis:
        raise IndexError(
            f"{function}: argument #2 'index' addresses {len(parts)} axes from axis {axis} on, "
            f"but 'out' has shape {out.shape}"
        )
    axes = [_targets(function, "argument #2 'index'", part, call, any_rank=True) for part in parts]
    for along, targets in enumerate(axes, axis):
        bound = f"'out' has size {{}} along axis {along}" if along else "'out' has {} rows"
        targets.check(targets.rows(out.shape[along], bound))
    return axes


def _spread(targets: Targets, shape: tuple[int, ...]) -> Array:
    if targets.given.shape != shape:
        return for_kernels(np.broadcast_to(targets.index.reshape(targets.given.shape), shape))
    return targets.index


def _addends(
    function: str,
    values: Any,
    dtype: Any,
    shape: tuple[int, ...],
    out: Array,
    call: _gpu.calls.Call | None,
) -> Array:
    what = "argument #3 'values'"
    checked = is_python_value(values) and kind(dtype) in "biu"
    if call and devices.gpu_of(values) is not None:
        array = call.values(what, values)
    else:
        array = as_values(function, what, values, dtype if checked else None)
    wanted = accumulate.dtype_for_adding(function, dtype, array)
    if call:
        array = _gpu.arrays.apart_from(call.values(what, array, wanted), out)
    else:
        array = array.astype(wanted, copy=np.may_share_memory(array, out))
    broadcast_to = _gpu.arrays.broadcast_to if call else np.broadcast_to
    try:
        return array if array.shape == shape else broadcast_to(array, shape)
    except ValueError:
        raise ValueError(
            f"{function}: {what} has shape {array.shape}, which does not broadcast to {shape}"
        ) from None


def scatter_reduce(
    index: Any, values: Any, op: str, *, size: int | None = None, axis: int = 0, fill: Any = 0
) -> Array:
    """Reduce the slices of `values` along `axis` that share an index.

    Parameters
    ----------
    index : 1-D array of int, or ScatterPlan
    values : array_like
    op : {"sum", "prod", "mean", "min", "max", "argmin", "argmax"}
        The result has the dtype of `values`, except that the mean of integers is float64 and
        positions are int64. NaN wins every comparison. "argmin" and "argmax" give the position
        along `axis` of the first extreme, or -1 for an empty group.
    size : int, optional
        The number of groups. By default, the largest index plus one.
    axis : int
    fill : scalar
        The result for an empty group, except with "argmin" and "argmax".

    Examples
    --------
    >>> scatter_reduce([0, 0, 2], [-7, -4, -9], "max")
    array([-4,  0, -9])
    """
    function = "scatter_reduce"
    if not isinstance(op, str) or op not in grouped.OPS:
        names = ", ".join(map(repr, grouped.OPS))
        raise ValueError(f"{function}: argument #3 'op' is {op!r}, but must be one of {names}")
    op = grouped.OPS[grouped.OPS.index(op)]  # Kernels take no subclass of str.
    with _call(function, index, values) as call:
        targets, array, axis = _index_and_values(function, index, values, call, axis)
        rows = _rows(targets, size, 4)
        targets.check(rows)
        reduce = _gpu.scatter.reduce if call else grouped.reduce
        return reduce(op, targets, array, rows, axis, fill)


def scatter_softmax(index: Any, values: Any, *, size: int | None = None) -> Array:
    """Return the softmax of `values` over each group of rows that share an index.

    The result has the shape and dtype of `values`; integers give float64.

    Examples
    --------
    >>> scatter_softmax([0, 1, 0], [1000.0, -3.0, 1000.0])
    array([0.5, 1. , 0.5])
    """
    function = "scatter_softmax"
    devices.all_on_cpu(function, Arg(index_of(index), "index", 1), Arg(values, "values", 2))
    targets, array, _ = _index_and_values(function, index, values, None)
    if kind(array.dtype) == "c":
        raise TypeError(f"{function}: argument #2 'values' must be real, but is {array.dtype}")
    rows = _rows(targets, size, 3)
    targets.check(rows)
    return grouped.softmax(targets, array, rows)
