from typing import Any

from numpy.typing import NDArray

def reduce(
    op: str,
    out: NDArray[Any],
    values: NDArray[Any],
    groups: NDArray[Any] | tuple[Any, ...],
    tables: int,
    record: NDArray[Any] | None = None,
    missing: int = -1,
) -> bool: ...
def softmax(
    out: NDArray[Any],
    values: NDArray[Any],
    groups: NDArray[Any] | tuple[Any, ...],
    tables: int,
    size: int,
    weights: NDArray[Any] | None = None,
) -> bool: ...
def divide(out: NDArray[Any], values: NDArray[Any], divisors: NDArray[Any]) -> None: ...
