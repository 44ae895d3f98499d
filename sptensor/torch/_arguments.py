"""Checking tensor arguments, and viewing their memory as NumPy or CuPy arrays."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from sptensor._backend import devices
from sptensor._core.checks import Arg, check_same_device
from sptensor._ops.construct import tensors

_INNER_FUNCTIONS = re.compile(r"^(scatter|scatter_reduce|sampled_matmul)(?=: )")


def check_dense(function: str, **given: Any) -> None:
    """Require dense tensors on one device."""
    # An `Arg` is made only for an error, because torch.compile cannot trace one.
    for position, (name, value) in enumerate(given.items(), 1):
        if not isinstance(value, torch.Tensor) or value.layout != torch.strided:
            arg, kind = Arg(value, name, position), getattr(value, "layout", type(value).__name__)
            raise TypeError(f"{function}: {arg} must be a dense tensor, not {kind}")
    if len({value.device for value in given.values()}) > 1:
        check_same_device(function, *map(Arg, given.values(), given, range(1, len(given) + 1)))


@contextmanager
def as_array_views(function: str, **given: torch.Tensor) -> Iterator[list[Any]]:
    """Yield NumPy or CuPy views. On a GPU, PyTorch's stream then waits for the block's work."""
    args = [
        Arg(tensors.memory_of(function, repr(name), tensor.detach()), name, position)
        for position, (name, tensor) in enumerate(given.items(), 1)
    ]
    try:
        with devices.open_call(function, *args) as call:
            yield [call.borrow(arg, arg.value) for arg in args]
    except Exception as error:
        relabel_error(error, function)
        raise


def relabel_error(error: Exception, function: str) -> None:
    """Replace an inner function's name in an error message with the one the user called."""
    if error.args and isinstance(error.args[0], str):
        error.args = (_INNER_FUNCTIONS.sub(function, error.args[0]), *error.args[1:])
