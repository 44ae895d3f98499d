from typing import Any

from numpy.typing import NDArray

def sddmm(
    out: NDArray[Any],
    left: NDArray[Any],
    rows: NDArray[Any],
    right: NDArray[Any],
    columns: NDArray[Any],
) -> None: ...
