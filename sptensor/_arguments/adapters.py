"""How lower layers read another library's dense arrays, without knowing the library."""

from typing import Any, Protocol


class Adapter(Protocol):
    """Access to one library's arrays, beyond what NumPy's protocols and DLPack offer."""

    def owns(self, value: object) -> bool: ...

    def is_dense(self, value: Any) -> bool: ...

    def is_writable(self, value: Any) -> bool: ...

    def to_array(self, function: str, what: object, value: Any) -> Any:
        """Convert a CPU array to a NumPy array."""

    def for_dlpack(self, function: str, what: object, value: Any) -> Any:
        """Prepare a GPU array for export by DLPack."""

    def current_stream(self, gpu: int) -> int:
        """Return the CUDA stream on which the library is working."""


ADAPTERS: list[Adapter] = []  # Filled by `_ops.construct`.


def adapter_for(value: object) -> Adapter | None:
    for adapter in ADAPTERS:
        if adapter.owns(value):
            return adapter
    return None
