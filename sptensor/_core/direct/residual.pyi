from typing import Any

from numpy.typing import NDArray

def residual(
    out: NDArray[Any],
    data: NDArray[Any],
    indices: NDArray[Any],
    indptr: NDArray[Any],
    x: NDArray[Any],
    b: NDArray[Any],
    floors: NDArray[Any],
) -> float: ...
