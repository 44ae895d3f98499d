from typing import Any

from numpy.typing import NDArray

def scatter(
    op: str,
    out: NDArray[Any],
    index: NDArray[Any],
    values: NDArray[Any],
    order: NDArray[Any] | None = None,
    starts: NDArray[Any] | None = None,
    cuts: NDArray[Any] | None = None,
) -> bool: ...
