from typing import Any

from numpy.typing import NDArray

def arg_reduce_segments(
    op: str,
    out: NDArray[Any],
    values: NDArray[Any],
    runs: NDArray[Any],
    order: NDArray[Any] | None,
    targets: NDArray[Any],
) -> None: ...
