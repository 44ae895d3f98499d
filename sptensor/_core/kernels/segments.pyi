from typing import Any

from numpy.typing import NDArray

def fold_runs(
    op: str,
    out: NDArray[Any],
    initial: NDArray[Any],
    values: NDArray[Any],
    runs: NDArray[Any],
    order: NDArray[Any] | None,
    targets: NDArray[Any] | None,
) -> None: ...
def merge_runs(
    out: NDArray[Any], values: NDArray[Any], runs: NDArray[Any], order: NDArray[Any] | None = None
) -> None: ...
