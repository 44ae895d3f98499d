from typing import Any

from numpy.typing import NDArray

def add_to_dense(
    out: NDArray[Any],
    data: NDArray[Any],
    indices: NDArray[Any],
    indptr: NDArray[Any],
    clears: bool,
    before: NDArray[Any] | None = None,
) -> None: ...
def diagonal(
    out: NDArray[Any],
    data: NDArray[Any],
    indices: NDArray[Any],
    indptr: NDArray[Any],
    offset: int,
    ascends: bool,
) -> None: ...
