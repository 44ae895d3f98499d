"""Tensors as the arguments of our operations."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from sptensor._backend import devices
from sptensor._core.checks import Arg, check_same_device
from sptensor._ops.construct import tensors

_WORKERS = re.compile(r"^(scatter|scatter_reduce|sampled_matmul)(?=: )")


def check_dense(function: str, **given: Any) -> None:
    """Require dense tensors on one device. Only errors make an `Arg`: it stops torch.compile."""
    for position, (name, value) in enumerate(given.items(), 1):
        if not isinstance(value, torch.Tensor) or value.layout != torch.strided:
            arg, kind = Arg(value, name, position), getattr(value, "layout", type(value).__name__)
            raise TypeError(f"{function}: {arg} must be a dense tensor, not {kind}")
    if len({value.device for value in given.values()}) > 1:
        check_same_device(function, *map(Arg, given.values(), given, range(1, len(given) + 1)))


@contextmanager
def borrowed(function: str, **given: torch.Tensor) -> Iterator[list[Any]]:
    """Give NumPy's or CuPy's views. On a GPU, PyTorch's stream then waits for the work done."""
    args = [
        Arg(tensors.memory_of(function, repr(name), tensor.detach()), name, position)
        for position, (name, tensor) in enumerate(given.items(), 1)
    ]
    try:
        with devices.open_call(function, *args) as call:
            yield [call.borrow(arg, arg.value) for arg in args]
    except Exception as error:
        rename(error, function)
        raise


def rename(error: Exception, function: str) -> None:
    """Make an error from a function that does the work name the one that the user called."""
    if error.args and isinstance(error.args[0], str):
        error.args = (_WORKERS.sub(function, error.args[0]), *error.args[1:])
