from typing import Any

from numpy.typing import NDArray

def top(
    positions: NDArray[Any],
    pointers: NDArray[Any],
    values: NDArray[Any],
    runs: NDArray[Any],
    largest: bool,
) -> None: ...
def ranked(
    ranks: NDArray[Any], lengths: NDArray[Any], values: NDArray[Any], runs: NDArray[Any]
) -> None: ...
