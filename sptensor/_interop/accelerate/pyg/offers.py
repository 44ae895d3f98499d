"""Which of PyG's calls are large enough to take, and the reasons for declining one."""

from typing import Any

import torch
from torch import Tensor

from sptensor._core.interceptor import ARGUMENTS, NO_GAIN, SMALL, Declined, TensorScreen, is_small
from sptensor._interop.accelerate.signatures import Call, Handler
from sptensor._interop.torch_steps import is_wide
from sptensor._tuning.accelerate import PYG_FIRST_LOOK, PYG_NEEDS

TOO_SMALL, NOT_FASTER, UNUSUAL = Declined(SMALL), Declined(NO_GAIN), Declined(ARGUMENTS)
TRACED = Declined("compiled, transformed or checkpointed")


def is_too_small(step: str, elements: int, nodes_per_edge: float = 0) -> bool:
    """Whether so many elements of messages are too few. With thresholds of zero, any will do."""
    needed, idle_edges = PYG_NEEDS[step]
    if elements * (1 - idle_edges * nodes_per_edge) >= needed:
        return False
    return not elements or is_small(0)


def step_for(function: str, op: str, x: Tensor) -> str:
    """Return the name of the threshold for a reduction in "propagate" or "scatter"."""
    if op in ("min", "max"):
        has_gradient = x.requires_grad and torch.is_grad_enabled()
        return "extremes with gradient" if has_gradient else f"{function} extremes"
    return function if function == "propagate" else "wide rows" if is_wide(x) else "narrow rows"


def offering(handler: Handler, original: Handler) -> Call:
    """Return a call of `handler`, which leaves it to PyG to raise any error."""

    def call(args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        try:
            return handler(original, *args, **options)
        except (LookupError, TypeError, ValueError, AttributeError, RuntimeError):
            return Declined("PyG may raise")

    return TensorScreen(call, Tensor, *PYG_FIRST_LOOK[handler.__name__])
