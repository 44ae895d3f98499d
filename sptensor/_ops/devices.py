"""The choice of device. A GPU is known by its number, and the CPU as None."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace

import numpy as np

from sptensor import _gpu
from sptensor._core.checks import Arg, check_same_device, device_name
from sptensor._core.storage import Storage
from sptensor._core.storage import gpu_of as gpu_of
from sptensor._core.storage import on_any_gpu as on_any_gpu
from sptensor._gpu import runtime
from sptensor._typing import Array

# These have no device of their own, and go wherever the arrays are.
_ANYWHERE = (type(None), list, tuple, range, int, float, complex, np.generic)


def gpu_named(function: str, device: object) -> int | None:
    """Return the GPU that a `device` argument asks for, which is known to work."""
    name = device_name(device)
    if name == "cpu":
        return None
    prefix, _, number = name.partition(":")
    if prefix != "cuda" or not number.isdecimal():
        raise ValueError(f"{function}: 'device' is {device!r}, but must be 'cpu' or a CUDA device")
    if str(device) == "cuda":
        runtime.require(function, None)
        return _gpu.arrays.current_gpu()
    runtime.require(function, int(number))
    return int(number)


def name_of(gpu: int | None) -> str:
    return "cpu" if gpu is None else f"cuda:{gpu}"


def common_gpu(function: str, args: Sequence[Arg]) -> int | None:
    """Return the GPU that the arguments are on, which is known to work. They may not be mixed."""
    if not on_any_gpu(*[arg.value for arg in args]):
        return None
    placed = [(gpu_of(arg.value), arg) for arg in args if not isinstance(arg.value, _ANYWHERE)]
    if len({gpu for gpu, _ in placed}) > 1:
        stand_ins = (
            Arg(SimpleNamespace(shape=(), device=name_of(gpu)), arg.name, arg.position)
            for gpu, arg in placed
        )
        check_same_device(function, *stand_ins)
    gpu = placed[0][0]
    runtime.require(function, gpu)
    return gpu


def gpu_call(function: str, *args: Arg) -> _gpu.calls.Call:
    """Return the context for a call with at least one argument on a GPU."""
    gpu = common_gpu(function, args)
    assert gpu is not None
    return _gpu.calls.Call(function, gpu)


def no_kernel(function: str) -> NotImplementedError:
    return NotImplementedError(
        f'{function}: there is no GPU kernel for this; call to_device("cpu") first'
    )


def cpu_only(function: str, storage: Storage) -> None:
    if storage.on_gpu:
        raise no_kernel(function)


def all_on_cpu(function: str, *args: Arg) -> None:
    """Refuse mixed devices, and then a GPU."""
    if common_gpu(function, args) is not None:
        raise no_kernel(function)


def beside(array: Array, neighbour: Array) -> Array:
    """Return a NumPy array on the device of `neighbour`."""
    if isinstance(neighbour, np.ndarray):
        return array
    with _gpu.arrays.device_of(neighbour):
        return _gpu.arrays.upload(array)
