"""How lower layers read another library's dense arrays, without knowing the library."""

from typing import Any, NamedTuple, Protocol

from sptensor._typing import DType, Shape


class Memory(NamedTuple):
    """An array in a block of `size` bytes that `owner` keeps alive. Offsets count bytes."""

    owner: object
    start: int
    size: int
    offset: int
    shape: Shape
    strides: Shape
    dtype: DType


class Adapter(Protocol):
    """Access to one library's arrays, beyond what NumPy's protocols and DLPack offer."""

    def owns(self, value: object) -> bool: ...

    def is_dense(self, value: Any) -> bool: ...

    def is_writable(self, value: Any) -> bool: ...

    def to_array(self, function: str, what: object, value: Any) -> Any:
        """Convert a CPU array to a NumPy array."""

    def resolved(self, function: str, what: object, value: Any) -> Any:
        """Return a GPU array whose memory holds its values, with no operation pending."""

    def memory(self, value: Any) -> Memory:
        """Describe a resolved GPU array, in less time than DLPack takes."""

    def allocate(self, like: Any, size: int) -> Memory:
        """Return bytes on the GPU of `like`, from the library's own allocator."""

    def mark_written(self, value: Any) -> None:
        """Tell the library that the array changes."""

    def current_stream(self, gpu: int) -> int:
        """Return the CUDA stream on which the library is working."""


ADAPTERS: list[Adapter] = []  # Filled by `_ops.construct`.


def adapter_for(value: object) -> Adapter | None:
    for adapter in ADAPTERS:
        if adapter.owns(value):
            return adapter
    return None
