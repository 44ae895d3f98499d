"""Dense arrays on a GPU: making, moving, copying and casting them.

New arrays are allocated on the current device, and work is queued on CuPy's current stream there.
"""

import math
import warnings
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import cupy  # type: ignore[import-not-found, import-untyped, unused-ignore]
import numpy as np

from sptensor._arguments.adapters import Memory
from sptensor._backend.cuda import binding
from sptensor._core.dtypes import kind
from sptensor._typing import Array, DType, Shape

GpuArray = Any
P = ParamSpec("P")
R = TypeVar("R")

Device = cupy.cuda.Device
ndarray = cupy.ndarray
broadcast_to = cupy.broadcast_to
from_dlpack = cupy.from_dlpack

_MAX_BYTES = 1 << 56  # More than any GPU has. Beyond it, CuPy's byte count could overflow.


def on_its_device(function: Callable[P, R]) -> Callable[P, R]:
    """Run a function on the GPU of its first argument, an array or a sequence of arrays."""

    @wraps(function)
    def run(*args: P.args, **options: P.kwargs) -> R:
        first: Any = args[0]
        with (first if isinstance(first, ndarray) else first[0]).device:
            return function(*args, **options)

    return run


def device_of(array: GpuArray) -> AbstractContextManager[Any]:
    """Return a context in which the array's GPU is the current one."""
    return array.device


def current_gpu() -> int:
    return cupy.cuda.runtime.getDevice()


def stream() -> int:
    return cupy.cuda.get_current_stream().ptr


def synchronize() -> None:
    cupy.cuda.get_current_stream().synchronize()


def check_dtype(function: str, dtype: DType) -> None:
    if dtype.itemsize == 4 and kind(dtype) == "c":
        raise TypeError(f"{function}: {dtype} cannot go on a GPU, as CuPy has no such dtype")


def scratch(size: int) -> GpuArray:
    """Allocate scratch that may be freed while in use: CuPy reuses it only on the same stream."""
    return cupy.empty(size, np.uint8)


def uninitialised(shape: int | Shape, dtype: Any) -> GpuArray:
    return cupy.empty(shape, dtype)


def empty(function: str, shape: Shape, dtype: DType, zeroed: bool = False) -> GpuArray:
    """Allocate a result. If it is too large, raise a MemoryError that gives its shape."""
    too_large = f"{function}: an array of shape {shape} and dtype {dtype} is too large for the GPU"
    if math.prod(max(size, 1) for size in shape) * dtype.itemsize > _MAX_BYTES:
        raise MemoryError(too_large)
    try:
        return cupy.zeros(shape, dtype) if zeroed else cupy.empty(shape, dtype)
    except MemoryError as error:
        raise MemoryError(f"{too_large} ({error})") from None


def upload(array: Array) -> GpuArray:
    """Copy directly. `cupy.array` would stage the bytes in its pinned pool, and keep the block."""
    out = uninitialised(array.shape, array.dtype)
    if out.size:
        out.set(np.asarray(array, order="C"))
        synchronize()  # If the source is pinned, the copy has only been queued.
    return out


def view_of(memory: Memory, gpu: int) -> GpuArray:
    """Return an array on another library's memory."""
    pointer = _pointer_to(memory, gpu)
    return ndarray(memory.shape, memory.dtype, pointer, memory.strides)


def _pointer_to(memory: Memory, gpu: int) -> Any:
    block = cupy.cuda.UnownedMemory(memory.start, memory.size, memory.owner, gpu)
    return cupy.cuda.MemoryPointer(block, memory.offset)


def allocating(allocate: Callable[[int], Memory], gpu: int) -> AbstractContextManager[Any]:
    """Return a context in which this thread's new arrays get their memory from `allocate`."""
    return cupy.cuda.using_allocator(lambda size: _pointer_to(allocate(size), gpu))


def to_host(array: GpuArray) -> Array:
    """Return the array in host memory, without a copy if it is already there."""
    if isinstance(array, np.ndarray):
        return array
    with array.device:
        return array.get()


@on_its_device
def copy_array(array: GpuArray) -> GpuArray:
    return array.copy(order="C")


def as_contiguous(array: GpuArray) -> GpuArray:
    return array if array.flags.c_contiguous else copy_array(array)


def _byte_bounds(array: GpuArray) -> tuple[int, int]:
    extents = [(size - 1) * step for size, step in zip(array.shape, array.strides, strict=True)]
    start = array.data.ptr
    low = start + sum(extent for extent in extents if extent < 0)
    return low, start + sum(extent for extent in extents if extent > 0) + array.itemsize


def overlaps(array: GpuArray, others: Iterable[GpuArray]) -> bool:
    """Compare address ranges, since CuPy's may_share_memory misses views imported by DLPack."""
    if not array.size:
        return False
    start, stop = _byte_bounds(array)
    spans = (_byte_bounds(other) for other in others if isinstance(other, ndarray) and other.size)
    return any(start < high and low < stop for low, high in spans)


def is_writable(array: GpuArray) -> bool:
    return True  # CuPy has no read-only arrays.


def to_device_of(array: Array, neighbour: GpuArray) -> GpuArray:
    with neighbour.device:
        return upload(array)


@on_its_device
def zeros_like(array: GpuArray) -> GpuArray:
    return empty("zeros_like", array.shape, array.dtype, zeroed=True)


@on_its_device
def cast_dense(array: GpuArray, dtype: DType) -> GpuArray:
    """Cast the array as NumPy would, without a copy if it already has that dtype."""
    if array.dtype == dtype:
        return array
    check_dtype("astype", dtype)
    if kind(array.dtype) == "c" and kind(dtype) not in "bc":
        message = "Casting complex values to real discards the imaginary part"
        warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=2)
    out = uninitialised(array.shape, dtype)
    binding.cast(stream(), out, as_contiguous(array))
    return out


@on_its_device
def take(array: GpuArray, order: GpuArray) -> GpuArray:
    out = uninitialised((len(order), *array.shape[1:]), array.dtype)
    if out.size:
        binding.take(stream(), out, array, order)
    return out


@on_its_device
def nonzero_rows(array: GpuArray) -> GpuArray:
    """Return, for each row of a contiguous array, whether it has a nonzero element."""
    mask = uninitialised(len(array), np.bool_)
    if len(mask):
        binding.mark_nonzero(stream(), mask, array)
    return mask
