"""Bringing the operands of a product to one dtype, and guarding them until the backward pass."""

from collections.abc import Sequence

import torch
from torch import Tensor

from sptensor._backend.cpu.arrays import copy_array
from sptensor._interop.torch import is_differentiated, is_stored_values
from sptensor._interop.torch_operators import Operator, define
from sptensor._ops.construct import tensors


def _copy_kernel(tensor: Tensor) -> Tensor:
    if not tensor.is_cpu:
        return tensor.clone(memory_format=torch.contiguous_format)
    return tensors.from_array(copy_array(tensors.memory_of("copy", "an operand", tensor.detach())))


# An operator of our own, because torch.compile would optimise clone() away.
_copy: Operator = define(
    "copy",
    _copy_kernel,
    shape=lambda tensor: tensor.new_empty(tensor.shape),
    backward=lambda ctx, saved, grad: (grad,),
    tangent=lambda ctx, saved, tangent: tangent.clone(),
    batched=lambda dims, tensor: (_copy(tensor), dims[0]),
)


def promoted(values: Tensor | None, factors: Sequence[Tensor]) -> list[Tensor]:
    """Return the values, if any, and the factors in one dtype, and safe from later writes.

    Each operand's gradient needs the others as they are now, and PyTorch does not notice a write
    through one of our arrays. So whatever may share memory with one is copied.
    """
    operands = [*factors] if values is None else [values, *factors]
    dtype = operands[0].dtype
    for operand in operands[1:]:
        dtype = torch.promote_types(dtype, operand.dtype)
    results = []
    for k, x in enumerate(operands):
        if x.dtype != dtype:
            x = x.to(dtype)
        elif torch.is_grad_enabled():
            is_values, others = values is not None and k == 0, operands[:k] + operands[k + 1 :]
            x = _copy(x) if _needs_copy(x, is_values, others) else x
        results.append(x)
    return results


def _needs_copy(x: Tensor, is_values: bool, others: list[Tensor]) -> bool:
    """Whether `x` may share memory with a sparse array, and a gradient may need it later."""
    if torch.compiler.is_compiling():
        return is_values and not x.requires_grad
    may_be_shared = is_stored_values(x) or (is_values and x.grad_fn is None)
    return may_be_shared and any(map(is_differentiated, others))


def at_least_float32(values: Tensor) -> Tensor:
    """Return half types in single precision, so that a formula rounds only at its end."""
    return values.to(torch.promote_types(values.dtype, torch.float32))
