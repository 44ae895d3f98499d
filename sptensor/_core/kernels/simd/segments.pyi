from typing import Any

from numpy.typing import NDArray

def reduce_segments(
    op: str,
    out: NDArray[Any],
    initial: NDArray[Any],
    values: NDArray[Any],
    runs: NDArray[Any],
    order: NDArray[Any] | None,
    targets: NDArray[Any] | None,
) -> None: ...
def sum_duplicates(
    out: NDArray[Any], values: NDArray[Any], runs: NDArray[Any], order: NDArray[Any] | None = None
) -> None: ...
