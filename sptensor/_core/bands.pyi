from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

def interleave(
    data: NDArray[Any],
    indices: NDArray[Any],
    indptr: NDArray[Any],
    bands: Sequence[tuple[int, int, NDArray[Any]]],
) -> None: ...
