from typing import Any

from numpy.typing import NDArray

def by_segment(
    op: str,
    totals: NDArray[Any],
    values: NDArray[Any],
    runs: NDArray[Any],
    centres: NDArray[Any] | None = None,
) -> None: ...
def by_label(
    op: str,
    partials: NDArray[Any],
    values: NDArray[Any],
    labels: NDArray[Any],
    centres: NDArray[Any] | None = None,
) -> None: ...
