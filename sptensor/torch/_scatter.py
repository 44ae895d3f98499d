"""Scatter, its softmax, and the gather that is their gradient, as PyTorch operators."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from sptensor._api.plans import ScatterPlan
from sptensor._arguments.shapes import as_axis
from sptensor._backend.cpu import grouped
from sptensor._backend.cpu.scatter_index import ScatterIndex, as_scatter_index
from sptensor._backend.cpu.scatter_reduce import OPS
from sptensor._backend.protocol import Call
from sptensor._core.storage import backend_of
from sptensor._interop.torch import outside_transforms
from sptensor._interop.torch_operators import (
    define,
    is_eager,
    needs_grad,
    untraced_property,
)
from sptensor._ops.construct import tensors
from sptensor._ops.scatter.index import index_and_values, row_count
from sptensor.torch import _memos
from sptensor.torch._arguments import (
    array_views,
    check_dense,
    check_reduction,
    checked_size,
    kernel_call,
    relabel_error,
)
from sptensor.torch._promotion import at_least_float32

_INDEX = "argument #1 'index'"
_RECORDED = ("mean", "min", "max")  # Their derivatives need what `reduce_recording` gives.
_FLOATS = (torch.float32, torch.float64, torch.bfloat16, torch.float16)
_NUMPY_DTYPES = (torch.float32, torch.float64, torch.int64, torch.int32)


def scatter(
    index: Tensor | ScatterPlan,
    values: Tensor,
    op: str = "sum",
    *,
    size: int | None = None,
    axis: int = 0,
) -> Tensor:
    """Reduce the slices of `values` that share an index, with gradients.

    This is `sptensor.scatter_reduce` on tensors, and gives the same values and errors. Sums and
    means are accurate for groups of any size.

    Parameters
    ----------
    index : 1-D Tensor of int, or sptensor.ScatterPlan
        The group of each slice of `values` along `axis`, counted from 0. A plan is validated and
        sorted only once, for the backward passes too.
    values : Tensor
        The dense tensor to reduce, on the same device.
    op : {"sum", "mean", "min", "max"}, default: "sum"
        The reduction. An empty group gives zero. The gradient of a minimum or maximum goes to its
        first occurrence, whereas PyTorch shares it among ties.
    size : int, optional
        The number of groups. By default, the largest index plus one. It must be given if ``vmap``
        maps over `index`.
    axis : int, default: 0
        The axis of `values` that `index` labels.

    Returns
    -------
    Tensor
        A tensor shaped as `values`, but with length `size` along `axis`. It has the dtype of
        `values`, except that of integers or bools the sum is int64 and the mean float64.

    Raises
    ------
    IndexError
        If an index is negative, or not less than `size`.

    See Also
    --------
    scatter_softmax : Normalise within each group.

    Notes
    -----
    Derivatives of any order work in reverse and forward mode, and with ``torch.func``.
    ``torch.compile`` traces the call without breaking its graph.

    Examples
    --------
    >>> values = torch.tensor([1.0, 2.0, 4.0], requires_grad=True)
    >>> means = scatter(torch.tensor([0, 2, 0]), values, "mean")
    >>> means.tolist()
    [2.5, 0.0, 2.0]
    >>> means.sum().backward()
    >>> values.grad
    tensor([0.5000, 1.0000, 0.5000])
    """
    function = "scatter"
    check_reduction(function, "argument #3 'op'", op)
    index, size = _index_and_size(function, index, values, size, 4)
    axis = as_axis(function, "argument #5 'axis'", axis, values.ndim)
    return reduce(index, values, op, size, axis)


def scatter_softmax(
    index: Tensor | ScatterPlan, values: Tensor, *, size: int | None = None, axis: int = 0
) -> Tensor:
    """Return the softmax of `values` over each group of slices that share an index, with gradients.

    Each position on the other axes is treated separately. Large values do not overflow, and the
    result and its derivatives are accurate for groups of any size.

    Parameters
    ----------
    index : 1-D Tensor of int, or sptensor.ScatterPlan
        The group of each slice of `values` along `axis`, counted from 0.
    values : Tensor
        Scores of a real floating-point dtype, on the same device.
    size : int, optional
        The number of groups. By default, the largest index plus one.
    axis : int, default: 0
        The axis of `values` that `index` labels.

    Returns
    -------
    Tensor
        Weights that sum to 1 over each group, with the shape and dtype of `values`.

    Raises
    ------
    IndexError
        If an index is negative, or not less than `size`.
    TypeError
        If `values` does not have a real floating-point dtype.

    See Also
    --------
    scatter : Reduce each group.
    sptensor.scatter_softmax : The same on NumPy's arrays.

    Examples
    --------
    >>> scatter_softmax(torch.tensor([0, 1, 0]), torch.tensor([1000.0, -3.0, 1000.0]))
    tensor([0.5000, 1.0000, 0.5000])
    """
    function = "scatter_softmax"
    index, size = _index_and_size(function, index, values, size, 3)
    if not values.is_floating_point():
        raise TypeError(
            f"{function}: argument #2 'values' must be real floats, but is {values.dtype}"
        )
    axis = as_axis(function, "argument #4 'axis'", axis, max(values.ndim, 1))
    return _softmax(index, values, size, axis)


def _plan_tensors(plan: ScatterPlan) -> tuple[Tensor, int, bool]:
    targets = plan._index
    with outside_transforms():
        (index,), memo = _memos.remember([targets.index], ["plan"])
    if "plan" not in memo:
        groups: Any = targets.groups
        backend = backend_of(targets.index)
        # The memo is dropped when the index array dies, so it must not hold a view of that array.
        if groups.targets is not None and backend.overlaps(groups.targets, [targets.index]):
            groups = groups._replace(targets=backend.copy_array(groups.targets))
        memo["plan"] = type(targets), groups, targets.size
    return index, targets.size, targets.fixed


ScatterPlan._tensors = untraced_property(_plan_tensors)  # type: ignore[attr-defined]


def _planned(function: str, index: Tensor, given: Any) -> Any:
    """Return the array of an index, or its `ScatterIndex` again if it came from a plan."""
    if plan := (_memos.recall([index], ["plan"]) or {}).get("plan"):
        kind, groups, size = plan
        return kind(function, "", given, given, groups, size)
    return given


def _kernel_operands(call: Call, index: Tensor, values: Tensor) -> tuple[Any, Any]:
    given, array = array_views(call, index=index, values=values)
    return _planned(call.function, index, given), array


def _array(function: str, tensor: Tensor) -> Any:
    if tensor.dtype in _NUMPY_DTYPES:
        return tensor.numpy(force=True)
    return tensors.memory_of(function, "a tensor", tensor.detach())


def _tensor(result: Any) -> Tensor:
    """As `from_array`, but quicker for a new array of ours."""
    return (
        torch.from_numpy(result)
        if result.itemsize > 4 or result.dtype.char == "f"
        else tensors.from_array(result)
    )


def _cpu_index(function: str, index: Tensor) -> ScatterIndex:
    if index.dtype is torch.int64:  # A plan's is narrower, so this one need not be looked up.
        given = index.numpy(force=True)
        if given.ndim == 1 and given.flags.carray:
            return ScatterIndex(function, _INDEX, given, given)
    return as_scatter_index(function, _INDEX, _planned(function, index, _array(function, index)))


def _are_cpu_floats(index: Tensor, values: Tensor, axis: int) -> bool:
    """Whether `grouped` can take these. The general route also words the errors of shape."""
    return (
        values.is_cpu
        and values.dtype in _FLOATS
        and index.ndim == 1
        and axis < values.ndim
        and index.numel() == values.shape[axis] < 2**31
    )


def _index_and_size(
    function: str, index: Any, values: Tensor, size: Any, position: int
) -> tuple[Tensor, int | None]:
    if size is not None:
        size = checked_size(function, position, size)
    if isinstance(index, ScatterPlan):
        plan, (index, rows, is_fixed) = index._index, index._tensors  # type: ignore[attr-defined]
        if size is not None and (size != rows if is_fixed else size < rows):
            index_of = backend_of(plan.index).as_scatter_index
            index_of(function, "argument #1 'index'", plan).rows(size, "'size' is {}")
        size = rows if size is None else size
    check_dense(function, index=index, values=values)
    return index, size


def _shape_with_size(values: Tensor, axis: int, size: Any) -> list[int]:
    return [*values.shape[:axis], size, *values.shape[axis:][1:]]


def _align_to_axis(vector: Tensor, axis: int, ndim: int) -> Tensor:
    return vector.reshape(vector.shape[0], *[1] * (ndim - axis - 1))


def reduce(index: Tensor, values: Tensor, op: str, size: int | None, axis: int) -> Tensor:
    """Reduce the groups of slices along `axis`, which is not negative, with derivatives."""
    if op in _RECORDED and needs_grad(values):
        return reduce_recording(index, values, op, size, axis)[0]  # One pass, and not two.
    return _reduce(index, values, op, size, axis)


def _reduce_floats(
    index: Tensor, values: Tensor, op: str, size: int | None, axis: int, records: bool
) -> tuple[Any, Any]:
    targets, array = _cpu_index("scatter", index), _array("scatter", values)
    return grouped.reduce_floats(op, targets, array, _rows(targets, size, 4), axis, records)


def _rows(targets: ScatterIndex, size: int | None, position: int) -> int:
    if size is not None and size >= 0:
        return targets.rows(size, "'size' is {}")
    return row_count(targets, size, position)


def _reduce_kernel(index: Tensor, values: Tensor, op: str, size: int | None, axis: int) -> Tensor:
    if op not in OPS:
        raise ValueError(f"scatter: there is no reduction {op!r}")
    if op in ("sum", "mean", "min", "max") and _are_cpu_floats(index, values, axis):
        return _tensor(_reduce_floats(index, values, op, size, axis, False)[0])
    with kernel_call("scatter", values, index) as call:
        targets, array, axis = index_and_values(call, *_kernel_operands(call, index, values), axis)
        targets.check(rows := row_count(targets, size, 4))
        result = tensors.from_array(call.backend.scatter_reduce(op, targets, array, rows, axis, 0))
    is_unsigned_total = op in ("sum", "prod") and result.dtype == torch.uint64
    return result.view(torch.int64) if is_unsigned_total else result  # As torch.sum has it.


def _reduce_shape(index: Tensor, values: Tensor, op: str, size: int | None, axis: int) -> Tensor:
    rows = torch.library.get_ctx().new_dynamic_size() if size is None else size
    dtype = torch.int64 if op.startswith("arg") else values.dtype
    if op in ("sum", "prod", "mean") and not (dtype.is_floating_point or dtype.is_complex):
        dtype = torch.float64 if op == "mean" else torch.int64
    return values.new_empty(_shape_with_size(values, axis, rows), dtype=dtype)


def _reduce_save(
    ctx: Any, output: Tensor, index: Tensor, values: Tensor, op: str, size: int | None, axis: int
) -> tuple[Tensor, ...]:
    ctx.op, ctx.size, ctx.axis = op, output.shape[axis], axis
    if op not in _RECORDED:
        return (index,)
    return index, reduce_recording(index, values.detach(), op, ctx.size, axis)[1]


def _reduce_backward(ctx: Any, saved: Sequence[Tensor], grad: Tensor) -> tuple[Tensor | None, ...]:
    if ctx.op == "sum":
        result = gather(saved[0], grad, ctx.axis)
    elif ctx.op == "mean":
        result = _mean_gradient(saved[0], saved[1], grad, ctx.axis)
    elif ctx.op in ("min", "max"):
        result = _extreme_gradient(saved[0].shape[0], saved[1], grad, ctx.axis)
    else:
        raise NotImplementedError(f"scatter: {ctx.op!r} has no gradient")
    return None, result, None, None, None


def _is_last_derivative(*given: Tensor) -> bool:
    """Whether a gradient may come from a kernel that has no derivatives of its own."""
    return is_eager(*given) and not needs_grad(*given)


def _mean_gradient(index: Tensor, divisors: Tensor, grad: Tensor, axis: int) -> Tensor:
    if grad.dtype in _FLOATS and _is_last_derivative(divisors, grad):
        targets, array = _cpu_index("scatter", index), _array("scatter", grad)
        return _tensor(grouped.repeat_groups(targets, array, axis, divisors.numpy()))
    quotients = at_least_float32(grad) / _align_to_axis(divisors, axis, grad.ndim)
    return gather(index, quotients.to(grad.dtype), axis)


def _extreme_gradient(count: int, positions: Tensor, grad: Tensor, axis: int) -> Tensor:
    if _is_last_derivative(positions, grad):
        array = _array("scatter", grad)
        return _tensor(grouped.place_extremes(positions.numpy(), array, count, axis))
    # The gradient of the empty groups goes to a spare slice at the end.
    zeros = grad.new_zeros(()).expand(_shape_with_size(grad, axis, count + 1))
    return zeros.scatter(axis, positions, grad).narrow(axis, 0, count)


def _reduce_tangent(ctx: Any, saved: Sequence[Tensor], _: None, tangent: Tensor, *__: None) -> Any:
    index, axis = saved[0], ctx.axis
    if ctx.op in ("sum", "mean"):
        return reduce(index, tangent, ctx.op, ctx.size, axis)
    if ctx.op in ("min", "max"):
        spare = tangent.new_zeros(_shape_with_size(tangent, axis, 1))
        return torch.cat([tangent, spare], axis).gather(axis, saved[1])
    if ctx.op in ("argmin", "argmax"):
        return None
    raise NotImplementedError(f"scatter: {ctx.op!r} has no tangent")


def _reduce_batched(
    dims: Any, index: Tensor, values: Tensor, op: str, size: int | None, axis: int
) -> tuple[Tensor, int] | None:
    if dims[0] is None:
        return _reduce(index, values.movedim(dims[1], 0), op, size, axis + 1), 0
    if size is None:
        raise ValueError("scatter: argument #4 'size' must be given when vmap maps over 'index'")
    return None


_reduce = define(
    "scatter",
    _reduce_kernel,
    shape=_reduce_shape,
    save=_reduce_save,
    backward=_reduce_backward,
    tangent=_reduce_tangent,
    batched=_reduce_batched,
)


def _recording_kernel(
    index: Tensor, values: Tensor, op: str, size: int | None, axis: int
) -> tuple[Tensor, Tensor]:
    """Return means and their divisors, or extremes and their first positions.

    An empty group has the divisor 1, and the length of the index as its position.
    """
    if _are_cpu_floats(index, values, axis):
        array, record = _reduce_floats(index, values, op, size, axis, True)
        return _tensor(array), torch.from_numpy(record)
    result = _reduce_kernel(index, values, op, size, axis)
    if op == "mean":
        ones = torch.ones_like(index, dtype=torch.int64)
        return result, _reduce_kernel(index, ones, "sum", result.shape[axis], 0).clamp_(min=1)
    positions = _reduce_kernel(index, values, f"arg{op}", result.shape[axis], axis)
    return result, positions.masked_fill_(positions < 0, len(index))


def _recording_shape(
    index: Tensor, values: Tensor, op: str, size: int | None, axis: int
) -> tuple[Tensor, Tensor]:
    result = _reduce_shape(index, values, op, size, axis)
    shape = result.shape[axis : axis + 1] if op == "mean" else result.shape
    return result, result.new_empty(shape, dtype=torch.int64)


def _recording_save(
    ctx: Any, output: Any, index: Tensor, values: Tensor, op: str, size: int | None, axis: int
) -> tuple[Tensor, ...]:
    ctx.op, ctx.size, ctx.axis = op, output[0].shape[axis], axis
    return index, output[1]


def _recording_batched(
    dims: Any, index: Tensor, values: Tensor, op: str, size: int | None, axis: int
) -> Any:
    if dims[0] is not None:
        return _reduce_batched(dims, index, values, op, size, axis)
    results = reduce_recording(index, values.movedim(dims[1], 0), op, size, axis + 1)
    return results, (0, None if op == "mean" else 0)


reduce_recording = define(
    "scatter_recording",
    _recording_kernel,
    shape=_recording_shape,
    save=_recording_save,
    backward=_reduce_backward,
    tangent=lambda *args: (_reduce_tangent(*args), None),
    batched=_recording_batched,
)


def _gather_kernel(index: Tensor, values: Tensor, axis: int) -> Tensor:
    if values.is_cpu:
        targets, array = _cpu_index("scatter", index), _array("scatter", values)
        targets.rows(array.shape[axis], "'values' has {} slices")
        return _tensor(grouped.repeat_groups(targets, array, axis))
    with kernel_call("scatter", values, index) as call:
        backend, (given, array) = call.backend, _kernel_operands(call, index, values)
        targets = backend.as_scatter_index("scatter", _INDEX, given)
        targets.check(targets.rows(array.shape[axis], "'values' has {} slices"))
        if not axis:
            return tensors.from_array(backend.take(backend.as_contiguous(array), targets.index))
    return values.index_select(axis, index.long()).contiguous()


def _gather_shape(index: Tensor, values: Tensor, axis: int) -> Tensor:
    return values.new_empty(_shape_with_size(values, axis, index.shape[0]))


def _gather_save(
    ctx: Any, output: Tensor, index: Tensor, values: Tensor, axis: int
) -> tuple[Tensor, ...]:
    ctx.size, ctx.axis = values.shape[axis], axis
    return (index,)


def _gather_backward(ctx: Any, saved: Sequence[Tensor], grad: Tensor) -> tuple[Tensor | None, ...]:
    return None, reduce(saved[0], grad, "sum", ctx.size, ctx.axis), None


def _gather_tangent(ctx: Any, saved: Sequence[Tensor], _: None, tangent: Tensor, __: None) -> Any:
    return gather(saved[0], tangent, ctx.axis)


def _gather_batched(
    dims: Any, index: Tensor, values: Tensor, axis: int
) -> tuple[Tensor, int] | None:
    return (gather(index, values.movedim(dims[1], 0), axis + 1), 0) if dims[0] is None else None


gather = define(
    "gather",
    _gather_kernel,
    shape=_gather_shape,
    save=_gather_save,
    backward=_gather_backward,
    tangent=_gather_tangent,
    batched=_gather_batched,
)


def _softmax_kernel(index: Tensor, values: Tensor, size: int | None, axis: int = 0) -> Tensor:
    function = "scatter_softmax"
    if index.ndim == 1 and index.shape != values.shape[axis : axis + 1]:
        raise ValueError(
            f"{function}: {_INDEX} has length {len(index)}, but must label axis {axis} of "
            f"argument #2 'values', which has shape {tuple(values.shape)}"
        )
    if not values.is_cpu:
        weights = _composed_softmax(index, values.transpose(0, axis), size)
        return weights.transpose(0, axis).contiguous()
    targets, array = _cpu_index(function, index), _array(function, values)
    return _tensor(grouped.softmax(targets, array, _rows(targets, size, 3), axis))


def _composed_softmax(index: Tensor, values: Tensor, size: int | None) -> Tensor:
    """Compute softmax from scatters and gathers, for a backend without a softmax kernel."""
    wide = at_least_float32(values.detach()).contiguous()
    try:
        maxima = reduce(index, wide, "max", size, 0)
    except Exception as error:
        relabel_error(error, "scatter_softmax")
        raise
    exponentials = (wide - gather(index, maxima, 0)).exp_()
    totals = reduce(index, exponentials, "sum", len(maxima), 0)
    return exponentials.div_(gather(index, totals, 0)).to(values.dtype)


def _softmax_shape(index: Tensor, values: Tensor, size: int | None, axis: int = 0) -> Tensor:
    return values.new_empty(values.shape)


def _softmax_save(
    ctx: Any, output: Tensor, index: Tensor, values: Tensor, size: int | None, axis: int = 0
) -> tuple[Tensor, ...]:
    ctx.size, ctx.axis = size, axis
    return index, output


def _softmax_tangent(ctx: Any, saved: Sequence[Tensor], _: None, tangent: Tensor, *__: None) -> Any:
    (index, output), axis = saved, ctx.axis
    weights = at_least_float32(output)
    totals = reduce(index, weights * tangent, "sum", ctx.size, axis)
    return gather(index, totals.neg_(), axis).add_(tangent).mul_(weights).to(output.dtype)


def _softmax_backward(ctx: Any, saved: Sequence[Tensor], grad: Tensor) -> tuple[Tensor | None, ...]:
    # The Jacobian is symmetric, so the gradient is a tangent.
    function, (index, output) = "scatter_softmax", saved
    if not _is_last_derivative(output, grad):
        return None, _softmax_tangent(ctx, saved, None, grad), None, None
    targets, weights = _cpu_index(function, index), _array(function, output)
    size = _rows(targets, ctx.size, 3)
    result = grouped.softmax(targets, _array(function, grad), size, ctx.axis, weights)
    return None, _tensor(result), None, None


def _softmax_batched(
    dims: Any, index: Tensor, values: Tensor, size: int | None, axis: int = 0
) -> tuple[Tensor, int] | None:
    if dims[0] is not None or values.ndim < 2:
        return None
    return _softmax(index, values.movedim(dims[1], 0), size, axis + 1), 0


_softmax = define(
    "scatter_softmax",
    _softmax_kernel,
    shape=_softmax_shape,
    save=_softmax_save,
    backward=_softmax_backward,
    tangent=_softmax_tangent,
    batched=_softmax_batched,
)
