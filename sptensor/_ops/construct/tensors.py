"""Converting dense PyTorch tensors to NumPy or CuPy arrays and back, without copying."""

import sys
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np

from sptensor._arguments.adapters import ADAPTERS, Memory
from sptensor._typing import Array, DType

# PyTorch and NumPy cannot exchange these dtypes, so they are viewed as integers of the same size.
_INTEGER_VIEWS = {"bfloat16": "int16", "complex32": "int32"}

# Filled by `_interop.torch`, because the checks need PyTorch's private functions.
DERIVATIVE_CHECKS: list[Callable[[str, object, Any], None]] = []


def is_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def check_detached(function: str, what: object, tensor: Any) -> None:
    """Raise ValueError for a tensor whose derivative would be lost."""
    for check in DERIVATIVE_CHECKS:
        check(function, what, tensor)


def to_array(function: str, what: object, tensor: Any) -> Any:
    """Return a CPU tensor as a NumPy array, or a GPU tensor with nothing pending."""
    check_detached(function, what, tensor)
    return memory_of(function, what, tensor)


@cache
def _numpy_dtype(dtype: object) -> DType | None:
    name = str(dtype).removeprefix("torch.")
    found = getattr(import_module("ml_dtypes") if name in _INTEGER_VIEWS else np, name, None)
    return found and np.dtype(found)


def memory_of(function: str, what: object, tensor: Any) -> Any:
    """Like `to_array`, for a tensor that is known to be detached."""
    if (dtype := _numpy_dtype(tensor.dtype)) is None:
        raise TypeError(f"{function}: {what} has dtype {tensor.dtype}, which is not supported")
    tensor = tensor.resolve_conj().resolve_neg()
    if tensor.is_cuda:
        return tensor
    if integers := _INTEGER_VIEWS.get(dtype.type.__name__):
        return tensor.view(getattr(sys.modules["torch"], integers)).numpy().view(dtype)
    return tensor.numpy()


def _on_storage_of(owner: Any, array: Any) -> Any:
    """Return a tensor on PyTorch's own memory, which ``record_stream`` can then protect."""
    storage, size = owner.untyped_storage(), array.itemsize
    tensor = owner.new_empty(0, dtype=getattr(sys.modules["torch"], array.dtype.name))
    offset = (array.data.ptr - storage.data_ptr()) // size if array.size else 0
    return tensor.set_(storage, offset, array.shape, [step // size for step in array.strides])


def from_array(array: Array) -> Any:
    """Return a tensor that views a NumPy or CuPy array. Never write to it if that is read-only."""
    torch, name = sys.modules["torch"], array.dtype.type.__name__
    if name in _INTEGER_VIEWS:
        # Detached, or autograd would take it for a view and forbid changing it in place.
        return from_array(array.view(_INTEGER_VIEWS[name])).view(getattr(torch, name)).detach()
    if not isinstance(array, np.ndarray):
        if is_tensor(owner := getattr(array.data.mem, "_owner", None)):
            return _on_storage_of(owner, array)
        with array.device:
            return torch.from_dlpack(array)
    if not array.flags.writeable:  # PyTorch would warn, since it has no read-only tensors.
        writable = {**array.__array_interface__, "data": (array.ctypes.data, False)}
        array = np.asarray(SimpleNamespace(__array_interface__=writable, owner=array))
    return torch.from_numpy(array)


def coo_tensor(indices: Any, values: Any, shape: Sequence[int], is_coalesced: bool) -> Any:
    """Return a sparse tensor of trusted parts.

    In PyTorch 2.11, `sparse_coo_tensor` warns of unchecked parts even when told not to check them.
    """
    torch = sys.modules["torch"]
    options = {"dtype": values.dtype, "layout": torch.sparse_coo, "device": values.device}
    return torch.ops.aten._sparse_coo_tensor_with_dims_and_tensors.default(
        len(indices), values.ndim - 1, shape, indices, values, is_coalesced=is_coalesced, **options
    )


def wait_for_gpu(tensor: Any) -> None:
    """Wait for PyTorch's stream, if the tensor is on a GPU."""
    if tensor.is_cuda:
        sys.modules["torch"].cuda.current_stream(tensor.device).synchronize()


class _TensorAdapter:
    """Lets the argument checks accept tensors without knowing about PyTorch."""

    owns = staticmethod(is_tensor)
    to_array = staticmethod(to_array)
    resolved = staticmethod(to_array)

    def memory(self, value: Any) -> Memory:
        storage, size, dtype = value.untyped_storage(), value.itemsize, _numpy_dtype(value.dtype)
        assert dtype is not None
        block = storage.data_ptr(), storage.nbytes(), value.storage_offset() * size
        strides = tuple([step * size for step in value.stride()])
        return Memory(value, *block, tuple(value.shape), strides, dtype)

    def allocate(self, like: Any, size: int) -> Memory:
        torch = sys.modules["torch"]
        try:
            return self.memory(like.new_empty(size, dtype=torch.uint8))
        except torch.OutOfMemoryError as error:
            raise MemoryError(str(error)) from None

    def mark_written(self, value: Any) -> None:
        sys.modules["torch"].autograd.graph.increment_version(value)

    def is_dense(self, value: Any) -> bool:
        return bool(value.layout == sys.modules["torch"].strided)

    def is_writable(self, value: Any) -> bool:
        return not (value.is_neg() or value.is_conj())

    def current_stream(self, gpu: int) -> int:
        return int(sys.modules["torch"].cuda.current_stream(gpu).cuda_stream)


ADAPTERS.append(_TensorAdapter())
