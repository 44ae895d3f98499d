"""Checking tensor arguments, and viewing their memory as NumPy or CuPy arrays."""

import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from sptensor._arguments.shapes import MAX_AXIS_SIZE, as_size
from sptensor._backend import devices
from sptensor._backend.protocol import Call
from sptensor._core.checks import Arg, check_same_device, check_size
from sptensor._ops.construct import tensors

_INNER_FUNCTIONS = re.compile(r"^(scatter|matmul)(?=: )")
_REDUCTIONS = ("sum", "mean", "min", "max")


def check_dense(function: str, first: int = 1, /, **given: Any) -> None:
    """Require dense tensors on one device. They are the arguments from position `first` on."""
    # An `Arg` is made only for an error, because torch.compile cannot trace one.
    for position, (name, value) in enumerate(given.items(), first):
        if not isinstance(value, Tensor) or value.layout != torch.strided:
            arg, kind = Arg(value, name, position), getattr(value, "layout", type(value).__name__)
            raise TypeError(f"{function}: {arg} must be a dense tensor, not {kind}")
    if len({value.device for value in given.values()}) > 1:
        check_same_device(function, *map(Arg, given.values(), given, itertools.count(first)))


def check_shape(function: str, name: str, position: int, x: Tensor, shape: Sequence[int]) -> None:
    if x.shape != tuple(shape):
        check_size(function, Arg(x, name, position), tuple(shape))


def check_reduction(function: str, what: str, op: object) -> None:
    if not isinstance(op, str) or op not in _REDUCTIONS:
        names = ", ".join(map(repr, _REDUCTIONS))
        raise ValueError(f"{function}: {what} is {op!r}, but must be one of {names}")


@contextmanager
def kernel_call(function: str, *given: Tensor) -> Iterator[Call]:
    """Open a call on the tensors' device. On a GPU, its memory comes from PyTorch."""
    try:
        with devices.open_call(
            function, *(Arg(x, "tensor", k) for k, x in enumerate(given, 1))
        ) as call:
            call.allocate_like(given[0])
            yield call
    except Exception as error:
        relabel_error(error, function)
        raise


def array_views(call: Call, **given: Tensor) -> list[Any]:
    return [
        call.borrow(name, tensors.memory_of(call.function, repr(name), tensor.detach()))
        for name, tensor in given.items()
    ]


def value_arrays(call: Call, **given: tuple[Tensor, Sequence[int]]) -> list[Any]:
    """Return contiguous arrays, after checking that they have one dtype and these shapes."""
    dtype = next(iter(given.values()))[0].dtype
    for name, (tensor, shape) in given.items():
        check_shape(call.function, name, 0, tensor, shape)
        if tensor.dtype != dtype:
            raise TypeError(f"{call.function}: {name!r} has dtype {tensor.dtype}, not {dtype}")
    views = array_views(call, **{name: tensor for name, (tensor, _) in given.items()})
    pairs = zip(given, views, strict=True)
    return [call.backend.as_contiguous(call.values(repr(name), view)) for name, view in pairs]


def relabel_error(error: Exception, function: str) -> None:
    """Replace an inner function's name in an error message with the one the user called."""
    if error.args and isinstance(error.args[0], str):
        error.args = (_INNER_FUNCTIONS.sub(function, error.args[0]), *error.args[1:])


def checked_size(function: str, position: int, size: Any) -> int:
    # Converting a size that is already valid would make torch.compile specialise on it.
    is_integer = isinstance(size, (int, torch.SymInt)) and not isinstance(size, bool)
    if is_integer and 0 <= size <= MAX_AXIS_SIZE:
        return size
    return as_size(function, f"argument #{position} 'size'", size)
