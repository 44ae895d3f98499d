from typing import Any

from numpy.typing import NDArray

def spmm(
    out: NDArray[Any],
    data: NDArray[Any],
    indices: NDArray[Any],
    indptr: NDArray[Any],
    dense: NDArray[Any],
) -> None: ...
