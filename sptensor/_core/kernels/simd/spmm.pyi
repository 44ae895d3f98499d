from typing import Any

from numpy.typing import NDArray

def spmm(
    out: NDArray[Any],
    data: NDArray[Any],
    indices: NDArray[Any],
    indptr: NDArray[Any],
    dense: NDArray[Any],
    in_order: bool = False,
) -> None: ...
def is_scattered(indices: NDArray[Any], indptr: NDArray[Any]) -> bool: ...
def pad_rows(out: NDArray[Any], rows: NDArray[Any]) -> None: ...
