from typing import Any

from numpy.typing import NDArray

def checksum(array: NDArray[Any]) -> int: ...

class Glance:
    singles: float
    hollow: float
    dominant: float
    border: float
    unmatched: float
    reach: int
    def __init__(self, data: NDArray[Any], indices: NDArray[Any], indptr: NDArray[Any]) -> None: ...
    def sums_to_zero(self) -> bool: ...
