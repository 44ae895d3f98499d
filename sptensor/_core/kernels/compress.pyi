from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

class Compressor:
    total: int
    def __init__(self, mask: NDArray[Any], tasks: int) -> None: ...
    def fill_positions(self, positions: NDArray[Any]) -> None: ...
    def fill(
        self,
        outs: Sequence[NDArray[Any]],
        arrays: Sequence[NDArray[Any]],
        new_indptr: NDArray[Any] | None = None,
        indptr: NDArray[Any] | None = None,
    ) -> None: ...

def count_nonzero(values: NDArray[Any]) -> int: ...
