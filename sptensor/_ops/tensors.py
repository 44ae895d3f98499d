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


def check_detached(function: str, what: object, tensor: Any) -> None:
    if tensor.requires_grad:
        raise ValueError(
            f"{function}: {what} requires a gradient, which would be lost; "
            "call detach(), or use sptensor.torch"
        )


def to_array(function: str, what: object, tensor: Any) -> Any:
    """Return a CPU tensor as a NumPy array, and a GPU's ready for DLPack."""
    check_detached(function, what, tensor)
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
