from typing import Any

from numpy.typing import NDArray

def scatter(
    op: str,
    out: NDArray[Any],
    index: NDArray[Any],
    values: NDArray[Any],
    starts: NDArray[Any] | None = None,
    cuts: NDArray[Any] | None = None,
) -> bool: ...
def scatter_bins(
    op: str,
    out: NDArray[Any],
    values: NDArray[Any],
    keys: NDArray[Any],
    positions: NDArray[Any] | None,
    starts: NDArray[Any],
    shift: int,
    chunk: int,
    pieces: NDArray[Any],
    initial: NDArray[Any] | None,
    buffers: NDArray[Any],
) -> bool: ...
def fill(out: NDArray[Any], value: NDArray[Any]) -> None: ...
