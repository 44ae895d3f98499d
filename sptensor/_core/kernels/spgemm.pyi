from typing import Any

from numpy.typing import NDArray

SEMIRINGS: tuple[str, ...]

class Work:
    multiplications: NDArray[Any]
    total: int
    heaviest: int
    def __init__(
        self,
        left: tuple[NDArray[Any], ...],
        right: tuple[NDArray[Any], ...],
        shape: tuple[int, ...],
        algebra: tuple[Any, ...] | None = None,
    ) -> None: ...
    def count(self, threads: int, longest: int, is_hashed: bool, is_sorted: bool) -> int: ...
    def fill(
        self,
        data: NDArray[Any],
        indices: NDArray[Any],
        indptr: NDArray[Any],
        keep_zeros: bool = False,
        scipy_order: bool = False,
    ) -> int: ...
    def fill_dense(self, out: NDArray[Any], threads: int, is_upper: bool) -> None: ...
    def overflows(self) -> bool: ...
