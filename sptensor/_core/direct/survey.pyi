from typing import Any

from numpy.typing import NDArray

class Survey:
    diagonal: NDArray[Any]
    largest: NDArray[Any]
    is_weak: NDArray[Any]
    is_finite: bool
    unmatched: int
    single_rows: int
    symmetric_gap: float
    hermitian_gap: float
    least_hermitian: tuple[int, int]
    def __init__(
        self, data: NDArray[Any], indices: NDArray[Any], indptr: NDArray[Any], size: int
    ) -> None: ...
