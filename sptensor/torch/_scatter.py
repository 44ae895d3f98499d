"""Scatter, its softmax, and the gather that is their gradient, as PyTorch operators."""

from typing import Any

import torch
from torch import Tensor

import sptensor
from sptensor import _gpu
from sptensor._ops import tensors
from sptensor._ops.shapes import LONGEST_AXIS, as_axis, as_size
from sptensor._ops.targets import as_targets
from sptensor._ops.values import plain, take
from sptensor._plans import ScatterPlan
from sptensor.torch._arguments import borrowed, check_dense

_OPS = ("sum", "mean", "min", "max")


def scatter(
    index: Tensor | ScatterPlan,
    values: Tensor,
    op: str = "sum",
    *,
    size: int | None = None,
    axis: int = 0,
) -> Tensor:
    """Reduce the slices of `values` along `axis` that share an index.

    It is `sptensor.scatter_reduce` with a gradient, and gives the same bits and errors.

    Parameters
    ----------
    index : 1-D tensor of int, or ScatterPlan
    values : Tensor
    op : {"sum", "mean", "min", "max"}
        An empty group gives zero. The gradient of an extreme goes to its first occurrence.
    size : int, optional
        The number of groups. By default, the largest index plus one.
    axis : int

    Examples
    --------
    >>> scatter(torch.tensor([0, 2, 0]), torch.tensor([1.0, 2.0, 4.0]), "mean")
    tensor([2.5000, 0.0000, 2.0000])
    """
    function = "scatter"
    if not isinstance(op, str) or op not in _OPS:
        names = ", ".join(map(repr, _OPS))
        raise ValueError(f"{function}: argument #3 'op' is {op!r}, but must be one of {names}")
    index, size = _index_and_size(function, index, values, size, 4)
    axis = as_axis(function, "argument #5 'axis'", axis, values.ndim)
    return _reduce(index, values, op, size, axis)


def scatter_softmax(
    index: Tensor | ScatterPlan, values: Tensor, *, size: int | None = None
) -> Tensor:
    """Return the softmax of `values` over each group of rows that share an index.

    Parameters
    ----------
    index : 1-D tensor of int, or ScatterPlan
    values : Tensor of a real floating dtype
    size : int, optional
        The number of groups. By default, the largest index plus one.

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
    return _softmax(index, values, size)


def _index_and_size(
    function: str, index: Any, values: Tensor, size: Any, position: int
) -> tuple[Tensor, int | None]:
    # Converting a size that is sound would make torch.compile specialise on it.
    if size is not None and not (
        isinstance(size, int | torch.SymInt) and 0 <= size <= LONGEST_AXIS
    ):
        size = as_size(function, f"argument #{position} 'size'", size)
    if isinstance(index, ScatterPlan):
        plan = index._targets
        state = plan.index, plan.index, plan.groups, plan.size, plan.fixed
        planned = type(plan)(function, "argument #1 'index'", *state)
        index, size = tensors.from_array(plan.index), planned.rows(size, "'size' is {}")
    check_dense(function, index=index, values=values)
    return index, size


def _resized(values: Tensor, axis: int, size: Any) -> list[int]:
    return [*values.shape[:axis], size, *values.shape[axis:][1:]]


def _widened(values: Tensor) -> Tensor:
    """Return half types in single precision, so that a formula rounds only at its end."""
    return values.to(torch.promote_types(values.dtype, torch.float32))


@torch.library.custom_op("sptensor::scatter", mutates_args=())
def _reduce(index: Tensor, values: Tensor, op: str, size: int | None, axis: int) -> Tensor:
    with borrowed("scatter", index=index, values=values) as arrays:
        result = sptensor.scatter_reduce(arrays[0], arrays[1], op, size=size, axis=axis)
        return tensors.from_array(result)


@_reduce.register_fake
def _reduce_shape(index: Tensor, values: Tensor, op: str, size: int | None, axis: int) -> Tensor:
    rows = torch.library.get_ctx().new_dynamic_size() if size is None else size
    dtype = torch.int64 if op.startswith("arg") else values.dtype
    if op == "mean" and not (dtype.is_floating_point or dtype.is_complex):
        dtype = torch.float64
    return values.new_empty(_resized(values, axis, rows), dtype=dtype)


def _reduce_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    index, values, ctx.op, _, ctx.axis = inputs
    ctx.save_for_backward(index, values if ctx.op in ("min", "max") else None)


def _reduce_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    (index, values), axis = ctx.saved_tensors, ctx.axis
    size, count = grad.shape[axis], index.shape[0]
    if ctx.op == "sum":
        result = _gather(index, grad, axis)
    elif ctx.op == "mean":
        counts = _reduce(index, torch.ones_like(index, dtype=torch.int64), "sum", size, 0)
        divisors = counts.clamp(min=1).reshape(size, *[1] * (grad.ndim - axis - 1))
        result = _gather(index, (_widened(grad) / divisors).to(grad.dtype), axis)
    elif ctx.op in ("min", "max"):
        places = _reduce(index, values.detach(), f"arg{ctx.op}", size, axis)
        # Empty groups have the place -1, and their gradient goes to a spare slice in front.
        padded = grad.new_zeros(_resized(grad, axis, count + 1)).scatter_(axis, places + 1, grad)
        result = padded.narrow(axis, 1, count)
    else:
        raise NotImplementedError(f"scatter: {ctx.op!r} has no gradient")
    return None, result, None, None, None


_reduce.register_autograd(_reduce_backward, setup_context=_reduce_context)


@torch.library.custom_op("sptensor::gather", mutates_args=())
def _gather(index: Tensor, values: Tensor, axis: int) -> Tensor:
    with borrowed("gather", index=index, values=values) as (given, array):
        adopt_index = _gpu.targets.from_array if index.is_cuda else as_targets
        targets = adopt_index("gather", "argument #1 'index'", given)
        targets.check(targets.rows(array.shape[axis], "'values' has {} slices"))
        if not axis:
            return tensors.from_array(take(plain(array), targets.index))
    return values.index_select(axis, index.long()).contiguous()


@_gather.register_fake
def _gather_shape(index: Tensor, values: Tensor, axis: int) -> Tensor:
    return values.new_empty(_resized(values, axis, index.shape[0]))


def _gather_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    index, values, ctx.axis = inputs
    ctx.size = values.shape[ctx.axis]
    ctx.save_for_backward(index)


def _gather_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return None, _reduce(ctx.saved_tensors[0], grad, "sum", ctx.size, ctx.axis), None


_gather.register_autograd(_gather_backward, setup_context=_gather_context)


@torch.library.custom_op("sptensor::scatter_softmax", mutates_args=())
def _softmax(index: Tensor, values: Tensor, size: int | None) -> Tensor:
    with borrowed("scatter_softmax", index=index, values=values) as arrays:
        return tensors.from_array(sptensor.scatter_softmax(arrays[0], arrays[1], size=size))


def _composed_softmax(index: Tensor, values: Tensor, size: int | None) -> Tensor:
    """Softmax from scatters and gathers, for a GPU, which has no kernel for it."""
    wide = _widened(values.detach()).contiguous()
    peaks = _reduce(index, wide, "max", size, 0)
    powers = (wide - _gather(index, peaks, 0)).exp_()
    totals = _reduce(index, powers, "sum", len(peaks), 0)
    return powers.div_(_gather(index, totals, 0)).to(values.dtype)


_softmax.register_kernel("cuda", _composed_softmax)


@_softmax.register_fake
def _softmax_shape(index: Tensor, values: Tensor, size: int | None) -> Tensor:
    return values.new_empty(values.shape)


def _softmax_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    index, _, ctx.size = inputs
    ctx.save_for_backward(index, output)


def _softmax_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    index, output = ctx.saved_tensors
    shares = _widened(output)
    weighted = shares * grad
    totals = _gather(index, _reduce(index, weighted, "sum", ctx.size, 0), 0)
    return None, torch.addcmul(weighted, shares, totals, value=-1).to(grad.dtype), None


_softmax.register_autograd(_softmax_backward, setup_context=_softmax_context)
