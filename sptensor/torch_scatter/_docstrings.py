"""The descriptions of the arguments and results that many functions share."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

_PARAMETERS = {
    "src": "Tensor\n    The values.",
    "index": """Tensor of int
    The group of each value, counted from 0. It broadcasts to `src`: a vector lies along `dim`,
    and any other index along the leading axes.""",
    "indptr": """Tensor of int
    Where each group starts along the last axis of `indptr`, and where the last one ends. Its other
    axes broadcast to the leading axes of `src`. Values outside all the groups take no part.""",
    "dim": "int, default: -1\n    The axis along which to group.",
    "out": "Tensor, optional\n    A tensor to update in place, which sets the number of groups.",
    "dim_size": """int, optional
    The number of groups. By default, the largest index plus one.""",
    "reduce": 'str, default: "sum"\n    The name of the reduction.',
    "eps": "float, default: 1e-12\n    A number added to each sum before its logarithm is taken.",
    "unbiased": "bool, default: True\n    Whether to divide by one less than the group's size.",
}
COO_INDEX = """Tensor of int
    The group of each value along the last axis of `index`, counted from 0. Its other axes
    broadcast to the leading axes of `src`."""
OVERWRITTEN = "Tensor, optional\n    A tensor to overwrite with the result."
GATHERED = "Tensor\n    The shape of `src`, but with a slice for each member of each group."

_REDUCED = (
    "Tensor\n    The shape of `src`, but with one slice for each group. It is `out` if given."
)
_POSITIONS = """Tensor of int64
    Where along the axis each extreme first occurs, which is where its gradient goes. It is the
    length of that axis if the group is empty, or if `out` kept its value."""


def documented(returns: str = _REDUCED, **own: str) -> Callable[[F], F]:
    """Return a decorator that puts the parameters and results before a docstring's examples."""

    def decorate(function: F) -> F:
        signature, texts = inspect.signature(function), _PARAMETERS | own
        parameters = "\n".join(f"{name} : {texts[name]}" for name in signature.parameters)
        is_pair = getattr(signature.return_annotation, "__origin__", None) is tuple
        results = f"{returns}\n{_POSITIONS}" if is_pair else returns
        sections = f"Parameters\n----------\n{parameters}\n\nReturns\n-------\n{results}\n\n"
        text = inspect.cleandoc(function.__doc__ or "")
        function.__doc__ = text.replace("Examples\n", sections + "Examples\n")
        return function

    return decorate
