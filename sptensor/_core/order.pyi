from typing import Any

from numpy.typing import NDArray

UNSORTED: int
SORTED: int
CANONICAL: int

def order_of(
    coords: tuple[NDArray[Any], ...], length: int, indptr: NDArray[Any] | None = None
) -> int: ...
