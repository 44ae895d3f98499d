"""Questions about a tensor that need PyTorch's private functions. This does not import PyTorch.

`torch.func` has no public test for its wrappers, and no public way to suspend a transform; its
`debug_unwrap` is documented as undefined inside one.
"""

import ctypes
import sys
from contextlib import suppress
from typing import Any

from sptensor._core.runtime import threads
from sptensor._ops.construct.tensors import DERIVATIVE_CHECKS


def has_tangent(tensor: Any, level: int | None = 0) -> bool:
    """Whether `tensor` is a dual tensor of forward-mode differentiation.

    `level=None` means the current level. That is quicker, but a compiled graph does not track it.
    """
    torch = sys.modules["torch"]
    if tensor.layout != torch.strided:
        return False
    return torch.autograd.forward_ad.unpack_dual(tensor, level=level).tangent is not None


def is_transformed(tensor: Any) -> bool:
    """Whether `torch.func` has wrapped `tensor`. The wrapper has no memory of its own."""
    return bool(sys.modules["torch"]._C._functorch.is_functorch_wrapped_tensor(tensor))


def is_legacy_batched(tensor: Any) -> bool:
    """Whether `tensor` is a batch of the older vmap, which ``is_grads_batched=True`` uses."""
    return bool(sys.modules["torch"]._C._functorch.is_legacy_batchedtensor(tensor))


def _check_detached(function: str, what: object, tensor: Any) -> None:
    """Raise ValueError if reading `tensor` as a plain array would lose a derivative."""
    if is_transformed(tensor):
        raise ValueError(
            f"{function}: {what} is inside a torch.func transform, which cannot follow this "
            "function; use sptensor.torch"
        )
    if tensor.requires_grad or has_tangent(tensor, level=None):
        problem = "requires a gradient" if tensor.requires_grad else "has a tangent"
        raise ValueError(
            f"{function}: {what} {problem}, which would be lost; "
            "call detach(), or use sptensor.torch"
        )


def is_differentiated(tensor: Any) -> bool:
    """Whether a derivative is being taken with respect to `tensor`. `vmap` alone takes none."""
    torch = sys.modules["torch"]
    while torch._C._functorch.is_batchedtensor(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return tensor.requires_grad or is_transformed(tensor) or has_tangent(tensor)


def is_stored_values(tensor: Any) -> bool:
    """Whether `tensor` is a view of the values of a sparse tensor."""
    return tensor._base is not None and tensor._base.layout != sys.modules["torch"].strided


def share_threads() -> None:
    """Let the kernels in `threads.with_team` run on PyTorch's OpenMP threads, if it has any."""
    if sys.platform != "linux":
        return
    with suppress(OSError, AttributeError):
        # A symbol is also sought in what the library links to.
        library = ctypes.CDLL(sys.modules["torch"]._C.__file__)
        entries = library.GOMP_parallel, library.omp_get_max_threads, library.omp_in_parallel
        threads.set_team(*(ctypes.cast(entry, ctypes.c_void_p).value or 0 for entry in entries))


def outside_transforms() -> Any:
    """Return a context in which `torch.func` wraps no tensor."""
    return sys.modules["torch"]._C._DisableFuncTorch()


DERIVATIVE_CHECKS.append(_check_detached)
