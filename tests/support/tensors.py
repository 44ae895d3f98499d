"""Tensors to differentiate, and comparisons of gradients. Import this only if PyTorch is there."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode


def leaf(*shape, device="cpu", dtype=torch.float64, seed=0):
    values = torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(seed))
    return values.to(device).requires_grad_()


def assert_same_with_gradients(ours, theirs, *leaves):
    torch.testing.assert_close(ours, theirs)
    grad = leaf(*ours.shape, device=ours.device, dtype=ours.dtype, seed=9)
    torch.testing.assert_close(*(torch.autograd.grad(y, leaves, grad) for y in (ours, theirs)))


def check_both_derivatives(function, *leaves):
    assert torch.autograd.gradcheck(function, leaves)
    assert torch.autograd.gradgradcheck(function, leaves, fast_mode=True)


def operator_calls(function):
    """Return each of our operators that a function and its backward pass call, with arguments."""
    calls = []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            if operator.namespace == "sptensor":
                calls.append((operator, args))
            return operator(*args, **kwargs or {})

    with Recorder():
        function().square().sum().backward()
    return calls
