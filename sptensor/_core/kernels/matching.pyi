from typing import Any

from numpy.typing import NDArray

def assign(
    out: NDArray[Any],
    costs: NDArray[Any],
    indices: NDArray[Any],
    indptr: NDArray[Any],
    columns: int,
    prices: NDArray[Any] | None = None,
) -> bool: ...
def match(
    partners: NDArray[Any],
    owners: NDArray[Any],
    indices: NDArray[Any],
    indptr: NDArray[Any],
    columns: int,
) -> None: ...
