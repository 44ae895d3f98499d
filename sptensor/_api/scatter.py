"""Scatter: combining rows of values by an index."""

from __future__ import annotations

from typing import Any, TypeVar

from sptensor._api.plans import ScatterPlan, index_array
from sptensor._arrays.gate import as_cpu_storage, is_sparse
from sptensor._arrays.holder import wrap
from sptensor._backend import devices
from sptensor._backend.cpu.grouped import softmax
from sptensor._backend.cpu.scatter_reduce import OPS
from sptensor._backend.protocol import Call
from sptensor._core.checks import Arg
from sptensor._core.dtypes import kind
from sptensor._core.small_scatter import try_small_add, try_small_sum
from sptensor._core.storage import no_kernel, require_cpu
from sptensor._ops.scatter import moments, sparse
from sptensor._ops.scatter.add import add_at
from sptensor._ops.scatter.index import index_and_values, row_count, row_count_like
from sptensor._typing import AnyStorage, Array

Out = TypeVar("Out")
_OPS = (*OPS, *moments.OPS)


def _open_call(function: str, index: Any, values: Any) -> Call:
    return devices.open_call(
        function, Arg(index_array(index), "index", 1), Arg(values, "values", 2)
    )


def _dense_or_storage(function: str, what: str, values: Any) -> Any:
    return as_cpu_storage(function, what, values) if is_sparse(values) else values


def _unwrap_plan(index: Any) -> Any:
    """Return a plan's `ScatterIndex`, or any other index unchanged."""
    return index._index if isinstance(index, ScatterPlan) else index


def sparse_to_dense(
    index: Any,
    values: Any,
    size: int | None = None,
    *,
    like: Any = None,
    deterministic: bool = True,
) -> Array:
    """Sum the rows of `values` that share an index, into a new dense array.

    Starting from zeros, ``values[i]`` is added to row ``index[i]`` in the order of ``i``. So the
    result has the same bits on any number of threads and on a GPU.

    Parameters
    ----------
    index : 1-D array_like of int, or ScatterPlan
        The target row of each row of `values`, counted from 0, in any order.
    values : array_like or sparse array
        One row for each index, with any further axes.
    size : int, optional
        The number of rows of the result. By default, the largest index plus one, or a plan's size.
    like : array, optional
        Take the number of rows from ``like.shape[0]`` instead of from `size`.
    deterministic : bool, default: True
        False lets a GPU add with atomics, in an order that differs from run to run. The CPU
        ignores it.

    Returns
    -------
    ndarray
        An array of shape ``(size, *values.shape[1:])`` with the dtype of `values`; for bool the
        sum is a logical OR. On a GPU it is a CuPy array.

    Raises
    ------
    IndexError
        If an index is negative, or not less than the number of rows.
    ValueError
        If `index` and `values` differ in length, or both `size` and `like` are given.

    See Also
    --------
    scatter_add : Add into an existing array.
    scatter_reduce : Other reductions, along any axis.

    Examples
    --------
    >>> sparse_to_dense([2, 0, 2], [[1, 2], [3, 4], [5, 6]])
    array([[3, 4],
           [0, 0],
           [6, 8]])
    >>> sparse_to_dense([1, 1], [0.5, 2.0], size=4)
    array([0. , 2.5, 0. , 0. ])
    """
    if like is None and (out := try_small_sum(index, values, size)) is not None:
        return out
    values = _dense_or_storage("sparse_to_dense", "argument #2 'values'", values)
    with _open_call("sparse_to_dense", index, values) as call:
        targets, array, _ = index_and_values(call, _unwrap_plan(index), values)
        rows = row_count(targets, size, 3) if like is None else row_count_like(targets, size, like)
        if isinstance(array, AnyStorage):
            return sparse.dense_sums(call, targets, array, rows)
        return call.backend.scatter_sum(targets, array, rows, deterministic)


def scatter_add(
    out: Out, index: Any, values: Any, *, axis: int = 0, deterministic: bool = True
) -> Out:
    """Add ``values[i]`` to ``out[index[i]]`` in place, in the order of ``i``.

    Unlike ``out[index] += values``, a repeated index adds every one of its values. The result has
    the bits of ``np.add.at`` on any number of threads, except that the half-precision dtypes are
    summed in single precision and rounded once. After an error `out` is untouched.

    Parameters
    ----------
    out : ndarray
        The writable array to add into. On a GPU, a CuPy array or a PyTorch tensor.
    index : array_like of int, tuple of such arrays, or ScatterPlan
        Positions along `axis`, counted from 0, in an array of any rank. The arrays of a tuple are
        broadcast together, and address consecutive axes from `axis` on.
    values : array_like or sparse array
        What to add. It is broadcast to the shape that indexing `out` would give, and may overlap
        `out`.
    axis : int, default: 0
        The axis of `out` that `index` addresses.
    deterministic : bool, default: True
        False lets a GPU add with atomics, in an order that differs from run to run. The CPU
        ignores it.

    Returns
    -------
    ndarray
        `out` itself.

    Raises
    ------
    IndexError
        If an index is beyond its axis, or is negative: -1 usually means "no label", so it does not
        count from the end.
    TypeError
        If `values` is an array of floats and `out` holds integers, or is complex and `out` is real.
    ValueError
        If `out` is read-only, or the shapes do not broadcast.

    See Also
    --------
    sparse_to_dense : Add into a new array of zeros.
    ScatterPlan : Prepare an index that is used many times.

    Notes
    -----
    The values of one row are added one after another. If a single row gets most of them, more
    threads help only by sharing its columns. A Python number that an integer `out` cannot hold is
    refused.

    Scratch is at most 16 bytes for each index and about 0.5 MB for each thread, plus a
    single-precision accumulator for half types. Beyond that, values are copied if they must be cast
    or their rows are not contiguous, and so are the touched rows of an `out` that is unaligned,
    big-endian or strided on several axes.

    Examples
    --------
    >>> scatter_add(np.zeros((2, 3)), [0, 2, 0], [1, 2, 4], axis=1)
    array([[5., 0., 2.],
           [5., 0., 2.]])

    Count pairs of indices:

    >>> scatter_add(np.zeros((2, 3), int), ([0, 1, 1], [2, 0, 0]), 1)
    array([[0, 0, 1],
           [2, 0, 0]])
    """
    if try_small_add(out, index, values, axis):
        return out
    values = _dense_or_storage("scatter_add", "argument #3 'values'", values)
    parts = index if isinstance(index, tuple) else (index,)
    target, indices = Arg(out, "out", 1), [Arg(index_array(part), "index", 2) for part in parts]
    with devices.open_call("scatter_add", target, *indices, Arg(values, "values", 3)) as call:
        add_at(
            call, call.writable(target), [*map(_unwrap_plan, parts)], values, axis, deterministic
        )
    return out


def scatter_reduce(
    index: Any, values: Any, op: str, *, size: int | None = None, axis: int = 0, fill: Any = 0
) -> Any:
    """Reduce the slices of `values` that share an index.

    Parameters
    ----------
    index : 1-D array_like of int, or ScatterPlan
        The group of each slice of `values` along `axis`, counted from 0, in any order.
    values : array_like or sparse array
        The array to reduce. The unstored elements of a sparse one count as zeros.
    op : {"sum", "prod", "mean", "var", "median", "min", "max", "argmin", "argmax"}
        The reduction. NaN wins every comparison. "argmin" and "argmax" give the position along
        `axis` of the first extreme, or -1 for an empty group. "var" divides by the group's size.
    size : int, optional
        The number of groups. By default, the largest index plus one, or a plan's size.
    axis : int, default: 0
        The axis of `values` that `index` labels.
    fill : scalar, default: 0
        The result for an empty group, except with "argmin" and "argmax". It takes no part in other
        groups.

    Returns
    -------
    ndarray or sparray
        An array shaped as `values`, but with length `size` along `axis`, and sparse if that is. It
        has the dtype that NumPy's function of the same name gives: so the sum and product of
        integers or bools have 64 bits. On a GPU it is a CuPy array.

    Raises
    ------
    IndexError
        If an index is negative, or not less than `size`.
    ValueError
        If `op` is unknown, or the length of `index` is not that of `values` along `axis`.

    See Also
    --------
    scatter_add : Add into an existing array.
    sptensor.torch.scatter : The same with a gradient.

    Notes
    -----
    Sums, means and variances are added in 64 bits and rounded once, so they are accurate for groups
    of any size. For the dtype and bits of ``np.add.at``, use `sparse_to_dense`. Results have the
    same bits on any number of threads.

    Complex numbers are ordered as in NumPy. Sparse `values` must be on the CPU, and the result has
    their format. The cost then follows the entries, except with "argmin", "argmax" or a nonzero
    `fill`, whose results have few zeros.

    Examples
    --------
    >>> scatter_reduce([0, 0, 2], [-7, -4, -9], "max")
    array([-4,  0, -9])
    >>> scatter_reduce([0, 0, 2], [-7, -4, -9], "argmax")
    array([ 1, -1,  2])
    >>> scatter_reduce([0, 0, 2], [-7, -4, -9], "mean", fill=np.nan)
    array([-5.5,  nan, -9. ])
    """
    function = "scatter_reduce"
    if not isinstance(op, str) or op not in _OPS:
        names = ", ".join(map(repr, _OPS))
        raise ValueError(f"{function}: argument #3 'op' is {op!r}, but must be one of {names}")
    op = _OPS[_OPS.index(op)]  # The kernels need a plain str, not a subclass.
    values = _dense_or_storage(function, "argument #2 'values'", values)
    with _open_call(function, index, values) as call:
        targets, array, axis = index_and_values(call, _unwrap_plan(index), values, axis)
        rows = row_count(targets, size, 4)
        targets.check(rows)
        if isinstance(array, AnyStorage):
            return wrap(sparse.reduce(op, targets, array, rows, axis, fill))
        if op in moments.OPS:
            return moments.reduce(op, targets, require_cpu(function, array), rows, axis, fill)
        return call.backend.scatter_reduce(op, targets, array, rows, axis, fill)


def scatter_softmax(index: Any, values: Any, *, size: int | None = None, axis: int = 0) -> Array:
    """Return the softmax of `values` over each group of slices that share an index.

    Each position on the other axes is treated separately. A group's maximum is subtracted before
    the exponential, so large values do not overflow. The result is accurate for groups of any size.

    Parameters
    ----------
    index : 1-D array_like of int, or ScatterPlan
        The group of each slice of `values` along `axis`, counted from 0, in any order.
    values : array_like
        Real scores on the CPU.
    size : int, optional
        The number of groups. By default, the largest index plus one, or a plan's size.
    axis : int, default: 0
        The axis of `values` that `index` labels.

    Returns
    -------
    ndarray
        Weights that sum to 1 over each group, with the shape and dtype of `values`. Integers and
        bools give float64.

    Raises
    ------
    IndexError
        If an index is negative, or not less than `size`.
    TypeError
        If `values` is complex.

    See Also
    --------
    sptensor.torch.scatter_softmax : The same with a gradient.

    Examples
    --------
    >>> scatter_softmax([0, 1, 0], [1000.0, -3.0, 1000.0])
    array([0.5, 1. , 0.5])
    >>> scatter_softmax([0, 1, 0], [[2.0, 7.0, 2.0]], axis=1)
    array([[0.5, 1. , 0.5]])
    """
    function = "scatter_softmax"
    call = _open_call(function, index, values)
    if not call.backend.HAS_SOFTMAX:
        raise no_kernel(function)
    targets, array, axis = index_and_values(call, _unwrap_plan(index), values, axis, 4)
    if kind(array.dtype) == "c":
        raise TypeError(f"{function}: argument #2 'values' must be real, but is {array.dtype}")
    floats = array if kind(array.dtype) == "f" else array.astype("f8")
    return softmax(targets, floats, row_count(targets, size, 3), axis)
