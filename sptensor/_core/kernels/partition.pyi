from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

def count(
    counts: NDArray[Any], coords: Sequence[NDArray[Any]], bits: Sequence[int], base: int, shift: int
) -> None: ...
def accumulate(starts: NDArray[Any], counts: NDArray[Any]) -> None: ...
def place(
    keys: NDArray[Any],
    items: NDArray[Any],
    cursors: NDArray[Any],
    coords: Sequence[NDArray[Any]],
    bits: Sequence[int],
    base: int,
    shift: int,
    values: NDArray[Any] | None,
    routes: NDArray[Any] | None = None,
) -> None: ...
