"""Choosing the device of a call. A GPU is identified by its number, and the CPU by None."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from sptensor._backend import CPU, CUDA
from sptensor._backend.cpu.calls import Call as CpuCall
from sptensor._backend.cuda import runtime
from sptensor._backend.protocol import Call
from sptensor._core.checks import Arg, check_same_device, device_name
from sptensor._core.storage import UNKNOWN_GPU, gpu_of, no_dlpack, no_kernel, on_any_gpu
from sptensor._typing import Array

# These types have no device of their own, and may be mixed with arrays on any device.
_DEVICELESS_TYPES = (type(None), list, tuple, range, int, float, complex, np.generic)


def parse_device(function: str, device: object) -> int | None:
    """Return the GPU that a `device` argument names, after checking that it is usable."""
    name = device_name(device)
    if name == "cpu":
        return None
    prefix, _, number = name.partition(":")
    if prefix != "cuda" or not number.isdecimal():
        raise ValueError(f"{function}: 'device' is {device!r}, but must be 'cpu' or a CUDA device")
    if str(device) == "cuda":
        runtime.require(function, None)
        from sptensor._backend.cuda import arrays

        return arrays.current_gpu()
    runtime.require(function, int(number))
    return int(number)


def name_of(gpu: int | None) -> str:
    return "cpu" if gpu is None else f"cuda:{gpu}"


def common_gpu(function: str, args: Sequence[Arg]) -> int | None:
    """Return the usable GPU that all the arguments are on, or None. Mixed devices are an error."""
    if not on_any_gpu(*[arg.value for arg in args]):
        return None
    placed = [
        (gpu_of(arg.value), arg) for arg in args if not isinstance(arg.value, _DEVICELESS_TYPES)
    ]
    for gpu, arg in placed:
        if gpu == UNKNOWN_GPU:
            raise no_dlpack(function, arg)
    if len({gpu for gpu, _ in placed}) > 1:
        placeholders = (
            Arg(SimpleNamespace(shape=(), device=name_of(gpu)), arg.name, arg.position)
            for gpu, arg in placed
        )
        check_same_device(function, *placeholders)
    gpu = placed[0][0]
    runtime.require(function, gpu)
    return gpu


def open_call(function: str, *args: Arg) -> Call:
    """Return the context for a call on the device that all the arguments must be on."""
    for arg in args:
        if gpu_of(arg.value) is not None:
            return call_on(function, common_gpu(function, args))
    return _cpu_call(function)


@cache
def _cpu_call(function: str) -> Call:
    return CpuCall(function, CPU)


def call_on(function: str, gpu: int | None) -> Call:
    if gpu is None:
        return _cpu_call(function)
    from sptensor._backend.cuda import calls

    return calls.Call(function, gpu, CUDA)


def all_on_cpu(function: str, *args: Arg) -> None:
    """Raise an error if the arguments are on different devices, or else if they are on a GPU."""
    for arg in args:
        if gpu_of(arg.value) is not None:
            common_gpu(function, args)
            raise no_kernel(function)


def each_on_cpu(function: str, name: str, values: Sequence[object]) -> None:
    """As `all_on_cpu`, for a first argument that is a sequence of arrays."""
    if on_any_gpu(*values):
        all_on_cpu(function, *(Arg(x, f"{name}[{k}]", 1) for k, x in enumerate(values)))


def is_device_array(value: object) -> bool:
    """Whether `value` is on a GPU, and so must be read by DLPack and not by NumPy's protocols."""
    return gpu_of(value) is not None


def device_of(array: Array) -> str:
    return name_of(gpu_of(array))


def constructor_on(device: str, cls: type) -> Callable[..., Any]:
    """Return the callable with which a pickle rebuilds an instance on this device."""
    return cls if device == "cpu" else partial(cls, device=device)
