"""What only PyTorch's private functions can tell about a tensor."""

import sys
from typing import Any

from sptensor._ops.construct.tensors import DERIVATIVE_CHECKS


def has_tangent(tensor: Any) -> bool:
    """Whether it is a dual tensor of forward-mode differentiation."""
    torch = sys.modules["torch"]
    # Sparse tensors can have none. The level is given, as a compiled graph does not record it.
    return tensor.layout == torch.strided and torch._unpack_dual(tensor, 0)[1] is not None


def is_transformed(tensor: Any) -> bool:
    """Whether `torch.func` has wrapped it. The wrapper has no memory of its own."""
    return bool(sys.modules["torch"]._C._functorch.is_functorch_wrapped_tensor(tensor))


def _check_detached(function: str, what: object, tensor: Any) -> None:
    if is_transformed(tensor):
        raise ValueError(
            f"{function}: {what} is inside a torch.func transform, which cannot follow this "
            "function; use sptensor.torch"
        )
    in_forward_mode = sys.modules["torch"].autograd.forward_ad._current_level >= 0
    if tensor.requires_grad or (in_forward_mode and has_tangent(tensor)):
        problem = "requires a gradient" if tensor.requires_grad else "has a tangent"
        raise ValueError(
            f"{function}: {what} {problem}, which would be lost; "
            "call detach(), or use sptensor.torch"
        )


def is_differentiated(tensor: Any) -> bool:
    torch = sys.modules["torch"]
    while torch._C._functorch.is_batchedtensor(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return tensor.requires_grad or is_transformed(tensor) or has_tangent(tensor)


def is_stored_values(tensor: Any) -> bool:
    return tensor._base is not None and tensor._base.layout != sys.modules["torch"].strided


def outside_transforms() -> Any:
    """Return a context in which `torch.func` wraps no tensor."""
    return sys.modules["torch"]._C._DisableFuncTorch()


DERIVATIVE_CHECKS.append(_check_detached)
