from typing import Any

from numpy.typing import NDArray

class Band:
    is_found: bool
    is_complete: bool
    growth: float
    def __init__(
        self, data: NDArray[Any], indices: NDArray[Any], indptr: NDArray[Any], size: int, most: int
    ) -> None: ...
    def solve(self, out: NDArray[Any], b: NDArray[Any], is_transposed: bool) -> None: ...
