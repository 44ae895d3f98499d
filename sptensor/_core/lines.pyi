from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

def measure(new_indptr: NDArray[Any], indptr: NDArray[Any], lines: NDArray[Any]) -> int: ...
def copy_lines(
    outs: Sequence[NDArray[Any]],
    arrays: Sequence[NDArray[Any]],
    new_indptr: NDArray[Any],
    indptr: NDArray[Any],
    lines: NDArray[Any],
) -> None: ...
def find(
    found: NDArray[Any],
    coords: Sequence[NDArray[Any]],
    wanted: Sequence[NDArray[Any]],
    indptr: NDArray[Any] | None = None,
    lines: NDArray[Any] | None = None,
) -> None: ...
