"""Moving arrays between devices, which happens only when a `device` argument asks for it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, cast

import numpy as np

from sptensor._arguments.adapters import adapter_for
from sptensor._backend import CPU, devices
from sptensor._backend.protocol import Backend
from sptensor._core.checks import Arg
from sptensor._core.storage import Compressed, Coordinates, Storage, gpu_of, on_any_gpu
from sptensor._typing import AnyStorage, DType, S


def to_device(function: str, storage: S, device: object) -> S:
    """Move storage to `device`, without a copy if it is already there or `device` is None."""
    if device is None:
        return storage
    return _move(function, storage, devices.parse_device(function, device))


def _move(function: str, storage: S, gpu: int | None) -> S:
    """Move storage to a usable GPU or to the CPU, without a copy if it is already there."""
    if storage.gpu == gpu:
        return storage
    # Going through the host needs no peer access, and no synchronization between two GPUs.
    parts = [storage.backend.to_host(part) for part in (storage.data, *storage.index_arrays)]
    if gpu is not None:
        with devices.call_on(function, gpu) as call:
            parts = [call.values("'data'", part) for part in parts]
    data, *indices = parts
    shape, order = storage.shape, storage.known_order
    if isinstance(storage, Coordinates):
        return cast(S, Coordinates(data, indices, shape, order))
    return cast(S, Compressed(storage.format, data, indices[0], indices[1], shape, order))


def _destination(function: str, args: list[Arg], device: object) -> int | None:
    """Return the GPU that `device` names, or by default the GPU that the arguments are on."""
    if device is None:
        return devices.common_gpu(function, args)
    return devices.parse_device(function, device)


def _accessible_value(function: str, arg: Arg, gpu: int | None) -> Any:
    """Return the argument's value, copied to the host if it is a dense array on another GPU."""
    if gpu_of(arg.value) in (None, gpu) or isinstance(arg.value, Storage):
        return arg.value
    with devices.open_call(function, arg) as call:
        return call.backend.to_host(call.borrow(arg, arg.value))


def axis_args(coords: Arg) -> list[Arg]:
    """Split coordinates into their arrays: one for each axis, or a single 2-D array."""
    if isinstance(coords.value, (tuple, list)):
        return [Arg(index, coords.name, coords.position) for index in coords.value]
    return [coords]


def join_axis_args(coords: Any, arrays: list[Any]) -> Any:
    """Undo `axis_args`: return `arrays` in the form that `coords` was given in."""
    return arrays if isinstance(coords, (tuple, list)) else arrays[0]


def arguments_on_device(
    function: str, args: list[Arg], device: object
) -> AbstractContextManager[tuple[Backend, list[Any]]]:
    """Make `device` current, or else that of the arguments, and give its backend and their values.

    The default is the arguments' own device. Dense arrays on the chosen device are yielded as the
    backend's array type, and all other dense arrays are on the host.
    """
    gpu = _destination(function, args, device)
    if gpu is None and device is None:
        return nullcontext((CPU, [arg.value for arg in args]))
    return _borrowed(function, args, gpu)


@contextmanager
def _borrowed(
    function: str, args: list[Arg], gpu: int | None
) -> Iterator[tuple[Backend, list[Any]]]:
    """As `arguments_on_device`, once the device is settled."""
    values = [_accessible_value(function, arg, gpu) for arg in args]
    with devices.call_on(function, gpu) as call:
        yield call.backend, [call.borrow(*pair) for pair in zip(args, values, strict=True)]


def construct(
    function: str,
    source: Any,
    device: object,
    make: Callable[[Any], AnyStorage],
    finish: Callable[[AnyStorage], AnyStorage],
    labels: Sequence[tuple[str, int]] | None = None,
    dtype: DType | None = None,
) -> AnyStorage:
    """Return finish(make(source)), on `device` or else on the device that `source` is on.

    With `labels`, the name and position of each part, `source` may be (data, coords) or
    (data, indices, indptr). The values are cast to `dtype` on their way to a GPU.
    """
    if device is None and not _is_on_gpu(source):
        return finish(make(source))
    if labels is None or np.isscalar(source[1]):
        args = [Arg(source, "arg1", 1)]
        gpu = _destination(function, args, device)
        # A sparse tensor cannot be borrowed whole, so `make` borrows its parts.
        whole = (adapter := adapter_for(source)) is None or adapter.is_dense(source)
        with _borrowed(function, args if whole else [], gpu) as (_, borrowed):
            return finish(_move(function, make(borrowed[0] if whole else source), gpu))
    parts = [Arg(part, *label) for part, label in zip(source, labels, strict=True)]
    args = parts if len(parts) == 3 else [parts[0], *axis_args(parts[1])]
    gpu = _destination(function, args, device)
    with _borrowed(function, args, gpu) as (_, (data, *indices)):
        if gpu is not None and gpu_of(data) is None:
            # The constructor moves the indices to the device of the values.
            data = devices.call_on(function, gpu).values(parts[0], data, dtype)
        rest = indices if len(parts) == 3 else [join_axis_args(parts[1].value, indices)]
        return finish(make((data, *rest)))


def _is_on_gpu(source: Any) -> bool:
    """Whether a constructor's first argument is on a GPU, or any of its parts is."""
    if not isinstance(source, tuple):
        return gpu_of(source) is not None
    has_axes = len(source) == 2 and isinstance(source[1], (tuple, list))
    return on_any_gpu(*source, *(source[1] if has_axes else ()))
