from typing import Any

from numpy.typing import NDArray

def spmm(
    out: NDArray[Any],
    data: NDArray[Any],
    indices: NDArray[Any],
    indptr: NDArray[Any],
    dense: NDArray[Any],
    max_row: int = 0,
    in_order: bool = False,
) -> bool: ...
def is_scattered(indices: NDArray[Any], indptr: NDArray[Any]) -> bool: ...
def pad_rows(out: NDArray[Any], rows: NDArray[Any]) -> None: ...
