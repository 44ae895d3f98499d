from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

class Compressor:
    total: int
    def __init__(self, mask: NDArray[Any], tasks: int) -> None: ...
    def fill(
        self,
        outs: Sequence[NDArray[Any]],
        arrays: Sequence[NDArray[Any]],
        new_indptr: NDArray[Any] | None = None,
        indptr: NDArray[Any] | None = None,
    ) -> None: ...
