"""PyTorch's dense tensors as arrays and back, without copies."""

import sys
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np

from sptensor._typing import Array

# Neither library can hand these to the other, so they cross as integers of the same size.
_CARRIERS = {"bfloat16": "int16", "complex32": "int32"}


def is_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def has_tangent(tensor: Any) -> bool:
    """Whether it is a dual tensor of forward-mode differentiation."""
    torch = sys.modules["torch"]
    # Sparse tensors can have none. The level is given, as a compiled graph does not record it.
    return tensor.layout == torch.strided and torch._unpack_dual(tensor, 0)[1] is not None


def is_transformed(tensor: Any) -> bool:
    """Whether `torch.func` has wrapped it. The wrapper has no memory of its own."""
    return bool(sys.modules["torch"]._C._functorch.is_functorch_wrapped_tensor(tensor))


def check_detached(function: str, what: object, tensor: Any) -> None:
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


def to_array(function: str, what: object, tensor: Any) -> Any:
    """Return a CPU tensor as a NumPy array, and a GPU's ready for DLPack."""
    check_detached(function, what, tensor)
    return memory_of(function, what, tensor)


def memory_of(function: str, what: object, tensor: Any) -> Any:
    """`to_array`, for a tensor that is known to be detached."""
    name = str(tensor.dtype).removeprefix("torch.")
    dtype = getattr(import_module("ml_dtypes") if name in _CARRIERS else np, name, None)
    if dtype is None:
        raise TypeError(f"{function}: {what} has dtype {tensor.dtype}, which is not supported")
    tensor = tensor.resolve_conj().resolve_neg()
    if tensor.is_cuda:
        return tensor
    if name in _CARRIERS:
        return tensor.view(getattr(sys.modules["torch"], _CARRIERS[name])).numpy().view(dtype)
    return tensor.numpy()


def from_array(array: Array) -> Any:
    """Return a tensor over a plain NumPy or CuPy array. If that is read-only, no one may write."""
    torch, name = sys.modules["torch"], array.dtype.type.__name__
    if name in _CARRIERS:
        # Detached, or autograd would take it for a view and forbid changing it in place.
        return from_array(array.view(_CARRIERS[name])).view(getattr(torch, name)).detach()
    if not isinstance(array, np.ndarray):
        with array.device:
            return torch.from_dlpack(array)
    if not array.flags.writeable:  # PyTorch would warn, since it has no read-only tensors.
        unsealed = {**array.__array_interface__, "data": (array.ctypes.data, False)}
        array = np.asarray(SimpleNamespace(__array_interface__=unsealed, owner=array))
    return torch.from_numpy(array)
