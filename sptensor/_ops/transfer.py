"""Moving arrays between devices, which happens only when a `device` argument asks for it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeVar, cast

import numpy as np

from sptensor import _gpu
from sptensor._core.checks import Arg
from sptensor._core.storage import Compressed, Coordinates, Storage
from sptensor._ops import devices
from sptensor._typing import Array

S = TypeVar("S", bound=Coordinates | Compressed)


def on_host(array: Array) -> Array:
    """Return one of our own dense arrays as NumPy's: itself, if it is."""
    return array if isinstance(array, np.ndarray) else _gpu.arrays.download(array)


def moved(function: str, storage: S, gpu: int | None) -> S:
    """Return the storage on a GPU that works, or on the CPU: itself, if it is there already."""
    if storage.gpu == gpu:
        return storage
    # By way of the host, which needs neither peer access nor streams of two devices in step.
    parts = [on_host(part) for part in (storage.data, *storage.index_arrays)]
    if gpu is not None:
        _gpu.arrays.check_dtype(function, storage.data.dtype)
        with _gpu.arrays.Device(gpu):
            parts = [_gpu.arrays.upload(part) for part in parts]
    data, *indices = parts
    shape, order = storage.shape, storage.known_order
    if isinstance(storage, Coordinates):
        return cast(S, Coordinates(data, indices, shape, order))
    return cast(S, Compressed(storage.format, data, indices[0], indices[1], shape, order))


def destination(function: str, args: list[Arg], device: object) -> int | None:
    """Return the GPU that `device` names, or without one, that which the arguments are on."""
    if device is None:
        return devices.common_gpu(function, args)
    return devices.gpu_named(function, device)


def _within_reach(function: str, arg: Arg, gpu: int | None) -> Any:
    if devices.gpu_of(arg.value) in (None, gpu) or isinstance(arg.value, Storage):
        return arg.value
    with devices.gpu_call(function, arg) as call:
        return _gpu.arrays.download(call.borrow(arg, arg.value))


def axis_args(coords: Arg) -> list[Arg]:
    """Return the arrays that coordinates come in: one for each axis, or one for all."""
    if isinstance(coords.value, tuple | list):
        return [Arg(index, coords.name, coords.position) for index in coords.value]
    return [coords]


def rejoined(coords: Any, arrays: list[Any]) -> Any:
    """Return `arrays`, which stand for the `axis_args` of `coords`, in the form that it has."""
    return arrays if isinstance(coords, tuple | list) else arrays[0]


def gathered(function: str, args: list[Arg], gpu: int | None) -> AbstractContextManager[list[Any]]:
    """Make `gpu` current, and give each dense argument as CuPy's there or else on the host."""
    values = [_within_reach(function, arg, gpu) for arg in args]
    return nullcontext(values) if gpu is None else _borrowed(function, args, values, gpu)


@contextmanager
def _borrowed(function: str, args: list[Arg], values: list[Any], gpu: int) -> Iterator[list[Any]]:
    with _gpu.calls.Call(function, gpu) as call:
        yield [call.borrow(arg, value) for arg, value in zip(args, values, strict=True)]
