"""Scatter: combining rows of dense values by an index."""

from __future__ import annotations

from typing import Any, TypeVar

from sptensor._api.plans import ScatterPlan, index_of
from sptensor._backend import devices
from sptensor._backend.cpu.scatter_reduce import OPS, softmax
from sptensor._backend.protocol import Call
from sptensor._core.checks import Arg
from sptensor._core.dtypes import kind
from sptensor._core.small_scatter import try_small_add, try_small_sum
from sptensor._core.storage import no_kernel
from sptensor._ops.scatter.add import add_at
from sptensor._ops.scatter.index import index_and_values, row_count, row_count_like
from sptensor._typing import Array

Out = TypeVar("Out")


def _open(function: str, index: Any, values: Any) -> Call:
    return devices.open_call(function, Arg(index_of(index), "index", 1), Arg(values, "values", 2))


def _given(index: Any) -> Any:
    return index._targets if isinstance(index, ScatterPlan) else index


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
    if like is None and (out := try_small_sum(index, values, size)) is not None:
        return out
    with _open("sparse_to_dense", index, values) as call:
        targets, array, _ = index_and_values(call, _given(index), values)
        rows = row_count(targets, size, 3) if like is None else row_count_like(targets, size, like)
        return call.backend.scatter_sum(targets, array, rows, deterministic)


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
    if try_small_add(out, index, values, axis):
        return out
    parts = index if isinstance(index, tuple) else (index,)
    target, indices = Arg(out, "out", 1), [Arg(index_of(part), "index", 2) for part in parts]
    with devices.open_call("scatter_add", target, *indices, Arg(values, "values", 3)) as call:
        add_at(call, call.writable(target), [*map(_given, parts)], values, axis, deterministic)
    return out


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
    if not isinstance(op, str) or op not in OPS:
        names = ", ".join(map(repr, OPS))
        raise ValueError(f"{function}: argument #3 'op' is {op!r}, but must be one of {names}")
    op = OPS[OPS.index(op)]  # Kernels take no subclass of str.
    with _open(function, index, values) as call:
        targets, array, axis = index_and_values(call, _given(index), values, axis)
        rows = row_count(targets, size, 4)
        targets.check(rows)
        return call.backend.scatter_reduce(op, targets, array, rows, axis, fill)


def scatter_softmax(index: Any, values: Any, *, size: int | None = None) -> Array:
    """Return the softmax of `values` over each group of rows that share an index.

    The result has the shape and dtype of `values`; integers give float64.

    Examples
    --------
    >>> scatter_softmax([0, 1, 0], [1000.0, -3.0, 1000.0])
    array([0.5, 1. , 0.5])
    """
    function = "scatter_softmax"
    call = _open(function, index, values)
    if not call.backend.HAS_SOFTMAX:
        raise no_kernel(function)
    targets, array, _ = index_and_values(call, _given(index), values)
    if kind(array.dtype) == "c":
        raise TypeError(f"{function}: argument #2 'values' must be real, but is {array.dtype}")
    rows = row_count(targets, size, 3)
    targets.check(rows)
    return softmax(targets, array, rows)
