"""How lower layers read another library's dense arrays, without knowing the library."""

from typing import Any, Protocol


class Adapter(Protocol):
    """What NumPy's protocols and DLPack do not tell about one library's arrays."""

    def owns(self, value: object) -> bool: ...

    def is_dense(self, value: Any) -> bool: ...

    def is_writable(self, value: Any) -> bool: ...

    def to_array(self, function: str, what: object, value: Any) -> Any:
        """Return an array that is on the CPU as NumPy's."""

    def for_dlpack(self, function: str, what: object, value: Any) -> Any:
        """Return an array that is on a GPU, ready to be exported."""

    def current_stream(self, gpu: int) -> int:
        """Return the CUDA stream on which the library is working."""


ADAPTERS: list[Adapter] = []  # Filled by `_ops.construct`.


def adapter_for(value: object) -> Adapter | None:
    for adapter in ADAPTERS:
        if adapter.owns(value):
            return adapter
    return None
