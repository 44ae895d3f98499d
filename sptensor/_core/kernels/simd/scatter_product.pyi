from typing import Any

from numpy.typing import NDArray

def scatter_product(
    out: NDArray[Any],
    data: NDArray[Any],
    rows: NDArray[Any],
    dense: NDArray[Any],
    shape: tuple[int, ...],
    *,
    columns: NDArray[Any] | None = None,
    indptr: NDArray[Any] | None = None,
    cuts: NDArray[Any] | None = None,
    band: int | None = None,
    prefetches: bool = False,
) -> None: ...
def add_partials(out: NDArray[Any], partials: NDArray[Any]) -> None: ...
