from typing import Any

from numpy.typing import NDArray

def sort_buckets(
    keys: NDArray[Any],
    items: NDArray[Any],
    starts: NDArray[Any],
    sizes: NDArray[Any],
    floor: int,
    ceiling: int,
) -> None: ...
