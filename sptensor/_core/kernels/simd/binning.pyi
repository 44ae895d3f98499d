from typing import Any

from numpy.typing import NDArray

def partition(
    keys: NDArray[Any],
    items: NDArray[Any],
    starts: NDArray[Any],
    index: NDArray[Any],
    values: NDArray[Any] | None,
    size: int,
    shift: int,
    chunk: int,
    buffers: NDArray[Any],
) -> bool: ...
