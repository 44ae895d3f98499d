from typing import Any

from numpy.typing import NDArray

def by_runs(
    out: NDArray[Any],
    values: NDArray[Any],
    runs: NDArray[Any],
    order: NDArray[Any] | None,
    targets: NDArray[Any],
) -> None: ...
def by_table(out: NDArray[Any], values: NDArray[Any], index: NDArray[Any]) -> None: ...
