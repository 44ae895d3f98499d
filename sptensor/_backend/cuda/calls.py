"""The CUDA implementation of `protocol.Call`, which borrows other libraries' arrays."""

from contextlib import ExitStack
from typing import Any, Self

from sptensor._arguments.adapters import Adapter, Memory, adapter_for
from sptensor._arguments.values import as_values
from sptensor._backend.cuda import arrays, binding
from sptensor._backend.cuda.arrays import GpuArray
from sptensor._backend.protocol import Backend
from sptensor._core.checks import Arg
from sptensor._core.dtypes import supported_dtype
from sptensor._core.storage import Storage, backend_of, gpu_of
from sptensor._typing import DType


def _upload_values(function: str, what: object, value: Any, dtype: DType | None) -> GpuArray:
    """Copy values from the host to the current GPU."""
    on_host = as_values(function, what, value, dtype)
    arrays.check_dtype(function, on_host.dtype)
    return arrays.upload(on_host)


class Call:
    """Makes a GPU current, and synchronizes our stream with those of the arrays' owners.

    Our stream waits for theirs before it reads. On exit, theirs must wait for ours, or they
    could read what we are still writing, or reuse memory that we are still reading.
    """

    def __init__(self, function: str, gpu: int, backend: Backend) -> None:
        self.function = function
        self._device = arrays.Device(gpu)
        self.backend = backend
        # The streams, other than ours, of the libraries that we know.
        self._their_streams: set[int] = set()
        self._has_unknown_stream = False
        self._contexts = ExitStack()

    def __enter__(self) -> Self:
        self._contexts.enter_context(self._device)
        return self

    def __exit__(self, *error: object) -> None:
        with self._contexts:
            if self._has_unknown_stream:
                arrays.synchronize()
            for stream in self._their_streams:
                binding.follow(stream, arrays.stream())

    def _wait_for(self, adapter: Adapter) -> None:
        if (stream := adapter.current_stream(self._device.id)) != arrays.stream():
            binding.follow(arrays.stream(), stream)
            self._their_streams.add(stream)

    def allocate_like(self, value: Any) -> None:
        adapter = adapter_for(value)
        assert adapter is not None
        self._wait_for(adapter)
        held: list[Memory] = []

        def allocate(size: int) -> Memory:
            memory = adapter.allocate(value, size)
            if self._their_streams:  # Once freed, it may be reused on their stream at once.
                held.append(memory)
            return memory

        self._contexts.enter_context(arrays.allocating(allocate, self._device.id))

    def borrow(self, what: object, value: Any) -> Any:
        """Return an array on this GPU as CuPy's, without a copy, and other values unchanged."""
        if not isinstance(value, arrays.ndarray):
            if gpu_of(value) is None or isinstance(value, Storage):
                return value
            value = self._from_other_library(what, value)
        if value.size and any(step % value.itemsize for step in (value.data.ptr, *value.strides)):
            raise ValueError(f"{self.function}: {what} is not aligned, so a GPU cannot read it")
        return value

    def _from_other_library(self, what: object, value: Any) -> GpuArray:
        if (adapter := adapter_for(value)) is not None:
            memory = adapter.memory(adapter.resolved(self.function, what, value))
            arrays.check_dtype(self.function, memory.dtype)
            self._wait_for(adapter)
            return arrays.view_of(memory, self._device.id)
        self._has_unknown_stream = True  # DLPack does not tell us theirs.
        try:
            return arrays.from_dlpack(value)
        except (BufferError, TypeError) as error:
            raise TypeError(f"{self.function}: {what} cannot come by DLPack: {error}") from None

    def values(self, what: object, value: Any, dtype: DType | None = None) -> GpuArray:
        """Return an array on this GPU with a supported dtype, in any layout."""
        if isinstance(value, Storage):
            raise TypeError(f"{self.function}: {what} must be a dense array")
        if gpu_of(value) is None:
            return _upload_values(self.function, what, value, dtype)
        array = self.borrow(what, value)
        supported_dtype(self.function, what, array.dtype)
        return array if dtype is None else arrays.cast_dense(array, dtype)

    def writable(self, out: Arg) -> GpuArray:
        """Return the output array. An unknown library's array may be immutable, as JAX's is."""
        adapter = adapter_for(out.value)
        if not isinstance(out.value, arrays.ndarray) and adapter is None:
            raise TypeError(
                f"{self.function}: {out} must be a CuPy array or a PyTorch tensor, "
                f"not {type(out.value).__name__}"
            )
        if adapter is not None and not adapter.is_writable(out.value):
            raise ValueError(
                f"{self.function}: {out} is read-only, as it is a negated or conjugated view"
            )
        array = self.values(out, out.value)
        steps = zip(array.shape, array.strides, strict=True)
        if array.size and any(size > 1 and not step for size, step in steps):
            raise ValueError(f"{self.function}: {out} is read-only, as it is broadcast")
        if adapter is not None:
            adapter.mark_written(out.value)
        return array


def as_gpu_values(function: str, what: object, value: Any, dtype: DType | None = None) -> GpuArray:
    """Return any library's GPU array as a CuPy array."""
    gpu = gpu_of(value)
    assert gpu is not None
    with Call(function, gpu, backend_of(value)) as call:
        return call.values(what, value, dtype)
