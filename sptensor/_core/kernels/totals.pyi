from typing import Any

from numpy.typing import NDArray

def by_runs(
    op: str,
    totals: NDArray[Any],
    values: NDArray[Any],
    runs: NDArray[Any],
    centres: NDArray[Any] | None = None,
) -> None: ...
def by_labels(
    op: str,
    slabs: NDArray[Any],
    values: NDArray[Any],
    labels: NDArray[Any],
    centres: NDArray[Any] | None = None,
) -> None: ...
def add_labelled_rows(totals: NDArray[Any], values: NDArray[Any], labels: NDArray[Any]) -> None: ...
