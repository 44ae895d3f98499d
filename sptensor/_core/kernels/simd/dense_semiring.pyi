from typing import Any

from numpy.typing import NDArray

class Work:
    def __init__(
        self,
        left: tuple[NDArray[Any], ...] | NDArray[Any],
        right: NDArray[Any],
        shape: tuple[int, ...],
        algebra: tuple[Any, ...],
        cuts: NDArray[Any],
        threads: int,
    ) -> None: ...
    def fill_dense(self, out: NDArray[Any]) -> None: ...
    def count(self) -> int: ...
    def fill(self, data: NDArray[Any], indices: NDArray[Any], indptr: NDArray[Any]) -> int: ...
    def overflows(self) -> bool: ...
