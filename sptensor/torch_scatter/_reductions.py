"""Each reduction, by our kernels where they are the faster and otherwise by PyTorch's operators.

An index has the form that `_index.grouping` gives it, and `dim` is not negative.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from sptensor._interop.torch_operators import in_forward_mode, is_transforming, needs_grad
from sptensor._tuning.backend import MAX_TORCH_SCATTER_ELEMENTS, MAX_TORCH_SCATTER_ROWS
from sptensor.cuda import is_available
from sptensor.torch import _scatter
from sptensor.torch._promotion import at_least_float32
from sptensor.torch_scatter._index import aligned, checked, resized

R = TypeVar("R")

_HALVES = (torch.float16, torch.bfloat16)


def run(
    function: str,
    reduction: Callable[..., R],
    src: Tensor,
    index: Tensor,
    dim: int,
    size: int,
    *options: Any,
) -> R:
    """Return ``reduction(src, index, dim, size, *options)``, or a clear error for a bad index."""
    if not src.is_cpu or torch.compiler.is_dynamo_compiling():
        return reduction(src, checked(function, index, size), dim, size, *options)
    try:  # On the CPU every route checks as it goes.
        return reduction(src, index, dim, size, *options)
    except (IndexError, RuntimeError):
        checked(function, index, size)
        raise


def has_kernel(src: Tensor, index: Tensor) -> bool:
    """Whether our kernels take a call. On a GPU they only beat PyTorch's deterministic scatter."""
    if index.ndim != 1:
        return False
    if src.is_cpu:
        return src.is_floating_point() or (
            _is_large(src.numel(), index.numel()) and src.dtype != torch.bool
        )
    return (
        src.is_cuda
        and torch.are_deterministic_algorithms_enabled()
        and src.is_floating_point()
        and _is_large(src.numel(), index.numel())
        and _has_gpu_kernels()
    )


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _has_gpu_kernels() -> bool:
    return is_available()


def _is_large(elements: int, rows: int) -> bool:
    """Whether a call repays the way to our kernels. Compiled code must not depend on its size."""
    return torch.compiler.is_dynamo_compiling() or (
        elements > MAX_TORCH_SCATTER_ELEMENTS
        and (rows > MAX_TORCH_SCATTER_ROWS or elements > 16 * MAX_TORCH_SCATTER_ELEMENTS)
    )


def widened(src: Tensor) -> Tensor:
    """Return half types as float32, so that a result is rounded only once."""
    return src.float() if src.dtype in _HALVES else src


def expanded(index: Tensor, src: Tensor, dim: int) -> Tensor:
    return index if index.shape == src.shape else aligned(index, src.ndim, dim).expand_as(src)


def spread(groups: Tensor, index: Tensor, dim: int, size: int = 0) -> Tensor:
    """Return the value of each element's group. `size` is not used, but `run` passes it."""
    if index.ndim != 1:
        shape = resized(groups, dim, index.shape[dim])
        return groups.gather(dim, index.expand(shape))
    rows = index.shape[0]
    if groups.is_cpu and _is_large(math.prod(resized(groups, dim, rows)), rows):
        return _scatter.gather(index, groups, dim)
    return groups.index_select(dim, index)


def total(src: Tensor, index: Tensor, dim: int, size: int) -> Tensor:
    is_half = src.dtype in _HALVES
    if (is_half or _is_large(src.numel(), index.numel())) and has_kernel(src, index):
        sums = _scatter.reduce(index, src, "sum", size, dim)
        return sums if sums.dtype == src.dtype else sums.to(src.dtype)
    if is_half:
        return total(src.float(), index, dim, size).to(src.dtype)
    return src.new_zeros(resized(src, dim, size)).scatter_add_(dim, expanded(index, src, dim), src)


def add_into(function: str, out: Tensor, src: Tensor, index: Tensor, dim: int) -> Tensor:
    size = out.shape[dim]
    # A separate result costs a pass over `out`, which pays only if `src` is the larger.
    if src.dtype in _HALVES or (
        _is_large(src.numel(), index.numel())
        and 2 * size <= src.shape[dim]
        and has_kernel(src, index)
    ):
        return out.add_(run(function, total, widened(src), index, dim, size))
    return out.scatter_add_(dim, expanded(checked(function, index, size), src, dim), src)


def counts(
    src: Tensor, index: Tensor, dim: int, size: int, dtype: torch.dtype = torch.int64
) -> Tensor:
    """Return the number of elements in each group, in a shape that broadcasts to a result."""
    ones = torch.ones_like(index, dtype=dtype)
    if index.ndim == 1:
        return aligned(ones.new_zeros(size).scatter_add_(0, index, ones), src.ndim, dim)
    return ones.new_zeros(resized(index, dim, size)).scatter_add_(dim, index, ones)


def divided(sums: Tensor, divisors: Tensor, rounding: str) -> Tensor:
    """Divide by counts, in a precision that holds them. Only integers are rounded."""
    if sums.is_floating_point() or sums.is_complex():
        return sums / divisors
    return sums.div(divisors, rounding_mode=rounding)


def mean(
    src: Tensor, index: Tensor, dim: int, size: int, rounding: str, start: Tensor | None = None
) -> Tensor:
    """Return the sum of each group, plus `start`, divided by its count."""
    is_real = src.is_floating_point()
    is_exact = src.dtype not in _HALVES and src.shape[dim] <= 2**24  # Whether it holds any count.
    if (
        start is None
        and is_real
        and (not is_exact or _is_large(src.numel(), index.numel()))
        and has_kernel(src, index)
    ):
        return _scatter.reduce(index, src, "mean", size, dim)
    if start is None and is_real and is_exact:
        return total(src, index, dim, size) / counts(src, index, dim, size, src.dtype).clamp_(min=1)
    sums = total(
        at_least_float32(src) if is_real or src.is_complex() else src.long(), index, dim, size
    )
    divisors = counts(src, index, dim, size).clamp_(min=1)
    return divided(sums if start is None else sums + start, divisors, rounding).to(src.dtype)


def product(src: Tensor, index: Tensor, dim: int, size: int) -> Tensor:
    if in_forward_mode():  # PyTorch's operator would give a tangent of zero.
        raise NotImplementedError("scatter_mul: forward-mode derivatives are not supported")
    wide = widened(src)
    ones = wide.new_ones(resized(src, dim, size))
    products = ones.scatter_reduce_(dim, expanded(index, src, dim), wide, "prod")
    if needs_grad(products):  # Its gradient needs the result, which the caller may change.
        return products.to(src.dtype, copy=True)
    return products if wide is src else products.to(src.dtype)


def extreme(src: Tensor, index: Tensor, dim: int, size: int, op: str) -> Tensor:
    """Return each group's "min" or "max", with its gradient going to the first occurrence."""
    is_differentiated = (src.requires_grad and torch.is_grad_enabled()) or is_transforming()
    if (is_differentiated or _is_large(src.numel(), index.numel())) and has_kernel(src, index):
        return _scatter.reduce(index, src, op, size, dim)
    if is_differentiated:
        return extreme_and_position(src, index, dim, size, op)[0]
    return _torch_extreme(src, expanded(index, src, dim), dim, size, op)


def _torch_extreme(src: Tensor, index: Tensor, dim: int, size: int, op: str) -> Tensor:
    zeros = src.new_zeros(resized(src, dim, size))
    return zeros.scatter_reduce_(dim, index, src, "a" + op, include_self=False)


def extreme_and_position(
    src: Tensor, index: Tensor, dim: int, size: int, op: str
) -> tuple[Tensor, Tensor]:
    """Also return the first position of each extreme, or the length of `dim` if there is none."""
    if has_kernel(src, index):
        return _scatter.reduce_recording(index, src, op, size, dim)
    count, plain, index = src.shape[dim], src.detach(), expanded(index, src, dim)
    values = _torch_extreme(plain, index, dim, size, op)
    holds = plain == values.gather(dim, index)
    if src.is_floating_point():
        holds |= plain.isnan()
    steps = aligned(torch.arange(count, device=src.device), src.ndim, dim)
    positions = torch.full_like(values, count, dtype=torch.int64)
    positions.scatter_reduce_(dim, index, steps.where(holds, count), "amin")
    if not src.is_floating_point():
        return values, positions
    if not count:
        return values + src.sum(dim, keepdim=True), positions  # Zeros, with a gradient.
    picked = src.gather(dim, positions.clamp(max=count - 1))
    return picked.masked_fill_(positions == count, 0), positions


def improve(out: Tensor, values: Tensor, positions: Tensor, count: int, op: str) -> Tensor:
    """Write into `out` the extremes that beat its own values, and return their positions."""
    keeps = (out <= values if op == "min" else out >= values) | (positions == count)
    if out.is_floating_point():
        keeps |= out.isnan()
    out.copy_(out.where(keeps, values))
    return positions.masked_fill(keeps, count)
